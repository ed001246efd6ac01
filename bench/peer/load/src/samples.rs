//! An endless, repeatable series of samples. Sample `n` follows from `n`
//! alone and its value holds `n`, so any reply can be checked without state.
//!
//! | Setting | Meaning |
//! |---|---|
//! | `key` | a pattern; for key number i, `{i}` is i, `{hi}` and `{lo}` are i / `fan` and i % `fan`, `{hash}` is 16 hex digits |
//! | `keys` | how many key numbers there are; each round of that many samples uses each once |
//! | `shuffle` | `true` puts each round in random order |
//! | `size` | bytes in a value, at least 8 |
//! | `json` | `true` for sensor readings in place of random bytes |
//! | `start`, `step` | sample n is stamped within `step` ns after `start + n * step` |

use std::{fmt::Write as _, io::Write as _};

use zenoh::Result;

use crate::settings::Settings;

enum Part {
    Text(String),
    Number,
    High,
    Low,
    Hash,
}

pub struct Samples {
    pattern: Vec<Part>,
    pub keys: u64,
    fan: u64,
    shuffle: bool,
    size: usize,
    pub json: bool,
    start: u64,
    step: u64,
}

/// Scrambles `x` (the finalizer of SplitMix64).
pub fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// Permutes `0..n`: a bijection on the enclosing power of two, repeated until
/// it lands in range.
fn permute(mut i: u64, n: u64) -> u64 {
    let mask = n.next_power_of_two() - 1;
    let shift = mask.count_ones() / 2 + 1;
    loop {
        for round in 0..3 {
            i = i.wrapping_mul(mix(round) | 1).wrapping_add(round) & mask;
            i ^= i >> shift;
        }
        if i < n {
            return i;
        }
    }
}

impl Samples {
    pub fn new(settings: &Settings) -> Result<Self> {
        let pattern = settings.text("key").ok_or("key=PATTERN is missing")?;
        let pattern = pattern
            .split(['{', '}'])
            .enumerate()
            .map(|part| match part {
                (i, text) if i % 2 == 0 => Ok(Part::Text(text.to_owned())),
                (_, "i") => Ok(Part::Number),
                (_, "hi") => Ok(Part::High),
                (_, "lo") => Ok(Part::Low),
                (_, "hash") => Ok(Part::Hash),
                (_, name) => Err(format!("key: unknown field {name}")),
            });
        Ok(Self {
            pattern: pattern.collect::<std::result::Result<_, _>>()?,
            keys: settings.get("keys", 1)?.max(1),
            fan: settings.get("fan", 1000)?.max(1),
            shuffle: settings.get("shuffle", false)?,
            size: settings.get("size", 128)?.max(8),
            json: settings.get("json", false)?,
            start: settings.get("start", 0)?,
            step: settings.get("step", 1_000_000)?.max(1),
        })
    }

    pub fn key(&self, n: u64) -> String {
        let mut i = n % self.keys;
        if self.shuffle {
            i = permute(i, self.keys);
        }
        let mut key = String::with_capacity(64);
        for part in &self.pattern {
            let _ = match part {
                Part::Text(text) => key.write_str(text),
                Part::Number => write!(key, "{i}"),
                Part::High => write!(key, "{}", i / self.fan),
                Part::Low => write!(key, "{}", i % self.fan),
                Part::Hash => write!(key, "{:016x}", mix(i)),
            };
        }
        key
    }

    /// The sample's own time, if `start` was given.
    pub fn nanos(&self, n: u64) -> Option<u64> {
        (self.start > 0).then(|| self.start + n * self.step + mix(n) % self.step)
    }

    pub fn value(&self, n: u64) -> Vec<u8> {
        let mut value = Vec::with_capacity(self.size + 32);
        if self.json {
            self.reading(n, &mut value);
            return value;
        }
        value.extend(n.to_le_bytes());
        let seed = mix(n);
        while value.len() < self.size {
            value.extend(mix(seed.wrapping_add(value.len() as u64)).to_le_bytes());
        }
        value.truncate(self.size);
        value
    }

    /// A flat JSON object of drifting and noisy numbers, padded to `size`.
    fn reading(&self, n: u64, out: &mut Vec<u8>) {
        let (stream, round, noise) = (mix(n % self.keys), n / self.keys, mix(n));
        let level = 999 - (stream % 1000 + round / 20) % 1000;
        let heat = 2000 + stream % 1500 + noise % 40;
        let x = (stream >> 16) % 90_000 + round % 5000 + (noise >> 8) % 10;
        let y = (stream >> 40) % 90_000 + round % 3000 + (noise >> 16) % 10;
        let state = ["moving", "idle", "charging"][((stream % 3 + round / 300) % 3) as usize];
        let _ = write!(
            out,
            r#"{{"seq":{n},"level":0.{level:03},"temperature":{}.{:02},"x":{}.{:02},"y":{}.{:02},"state":"{state}","site":""#,
            heat / 100,
            heat % 100,
            x / 100,
            x % 100,
            y / 100,
            y % 100,
        );
        let site = b"north-warehouse-aisle-".iter().cycle();
        out.extend(site.take(self.size.saturating_sub(out.len() + 2)));
        out.extend(b"\"}");
    }

    /// The number of the sample that has exactly this key and value.
    pub fn identify(&self, key: &str, value: &[u8]) -> Option<u64> {
        let n = if self.json {
            let digits = value
                .strip_prefix(br#"{"seq":"#)?
                .split(|&b| b == b',')
                .next()?;
            std::str::from_utf8(digits).ok()?.parse().ok()?
        } else {
            u64::from_le_bytes(*value.first_chunk()?)
        };
        (self.key(n) == key && self.value(n) == value).then_some(n)
    }
}
