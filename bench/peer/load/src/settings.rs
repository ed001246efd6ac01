//! The `NAME=VALUE` arguments, and the sessions and pacing that they describe.

use std::{
    str::FromStr,
    time::{Duration, Instant},
};

use zenoh::{Config, Result, Session, Wait};

pub struct Settings(Vec<(String, String)>);

impl Settings {
    pub fn parse(args: impl Iterator<Item = String>) -> Result<Self> {
        let mut pairs = Vec::new();
        for arg in args {
            let (name, value) = arg
                .split_once('=')
                .ok_or(format!("{arg}: not NAME=VALUE"))?;
            pairs.push((name.to_owned(), value.to_owned()));
        }
        Ok(Self(pairs))
    }

    /// The last value given for `name`.
    pub fn text(&self, name: &str) -> Option<&str> {
        let pair = self.0.iter().rev().find(|(n, _)| n == name);
        pair.map(|(_, value)| value.as_str())
    }

    pub fn get<T: FromStr>(&self, name: &str, default: T) -> Result<T> {
        match self.text(name) {
            Some(text) => Ok(text
                .parse()
                .map_err(|_| format!("{name}: bad value {text}"))?),
            None => Ok(default),
        }
    }

    /// How long to wait for one answer: `timeout`, in seconds.
    pub fn timeout(&self) -> Result<Duration> {
        Ok(Duration::from_secs_f64(self.get("timeout", 120.0)?))
    }

    /// A client of `connect`, changed by each `cfg=KEY:JSON5`.
    pub fn config(&self) -> Result<Config> {
        let endpoint = self.text("connect").ok_or("connect=ENDPOINT is missing")?;
        let mut config = Config::default();
        config.insert_json5("mode", "'client'")?;
        config.insert_json5("connect/endpoints", &format!("['{endpoint}']"))?;
        config.insert_json5("scouting/multicast/enabled", "false")?;
        // A slow server slows this client down; it does not lose the link.
        config.insert_json5(
            "transport/link/tx/queue/congestion_control/block/wait_before_close",
            "600000000",
        )?;
        for (_, setting) in self.0.iter().filter(|(name, _)| name == "cfg") {
            let (key, value) = setting.split_once(':').ok_or("cfg takes KEY:JSON5")?;
            config.insert_json5(key, value)?;
        }
        Ok(config)
    }

    pub fn open(&self) -> Result<Session> {
        zenoh::open(self.config()?).wait()
    }

    /// Starts the clock on at most `count` operations in at most `seconds`,
    /// at `rate` a second if that is given.
    pub fn pace(&self) -> Result<Pace> {
        Ok(Pace {
            count: self.get("count", u64::MAX)?,
            seconds: self.get("seconds", f64::INFINITY)?,
            rate: self.get("rate", f64::INFINITY)?,
            done: 0,
            check_at: 0,
            start: Instant::now(),
        })
    }
}

/// Yields the number of each operation when it is due.
pub struct Pace {
    count: u64,
    seconds: f64,
    rate: f64,
    pub done: u64,
    check_at: u64,
    start: Instant,
}

impl Pace {
    pub fn elapsed(&self) -> f64 {
        self.start.elapsed().as_secs_f64()
    }
}

impl Iterator for Pace {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        if self.done == self.count {
            return None;
        }
        if self.done >= self.check_at {
            let elapsed = self.elapsed();
            if elapsed >= self.seconds {
                return None;
            }
            let early = self.done as f64 / self.rate - elapsed;
            if early > 0.0 {
                std::thread::sleep(Duration::from_secs_f64(early));
            }
            // Reading the clock costs a tenth of a put: do it once a millisecond.
            let per_milli = self.done as f64 / (elapsed * 1e3 + 1.0);
            self.check_at = self.done + (per_milli as u64).min(64);
        }
        self.done += 1;
        Some(self.done - 1)
    }
}
