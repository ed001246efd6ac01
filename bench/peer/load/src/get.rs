//! `get` queries random keys of the series and checks the replies. `await`
//! waits until sample `written - 1` can be read, connecting when it can.
//!
//! | Setting | Meaning |
//! |---|---|
//! | `query` | a key expression to ask for in place of the random keys |
//! | `parameters` | the selector's parameters |
//! | `inflight` | how many queries are open at a time |
//! | `replies` | how many replies each query must have; any number if absent |
//! | `written` | how many samples were put; a reply must then be its key's newest |
//! | `check` | one reply in so many is compared with the series; 0 for none |
//! | `write` | `true` sends samples in order as payloads, and expects acknowledgements |

use std::{
    sync::{
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc, Arc,
    },
    time::{Duration, Instant},
};

use zenoh::{
    query::{ConsolidationMode, Reply},
    sample::Sample,
    Result, Session, Wait,
};

use crate::{
    samples::{mix, Samples},
    settings::Settings,
};

pub fn is_acknowledgement(sample: &Sample) -> bool {
    sample.payload().to_bytes().starts_with(br#"{"acks":"#)
}

/// What makes a reply right.
struct Check {
    samples: Samples,
    written: u64,
    every: u64,
    write: bool,
}

impl Check {
    fn passes(&self, sample: &Sample, position: u64) -> bool {
        if self.write {
            return is_acknowledgement(sample);
        }
        if self.every == 0 || position % self.every != 0 {
            return true;
        }
        let n = self
            .samples
            .identify(sample.key_expr(), &sample.payload().to_bytes());
        n.is_some_and(|n| n + self.samples.keys >= self.written)
    }
}

struct Outcome {
    replies: u64,
    wrong: u64,
    latency: Duration,
}

/// An open query. Zenoh drops it, with its callback, after the final reply.
struct Pending {
    check: Arc<Check>,
    replies: AtomicU64,
    wrong: AtomicU64,
    sent: Instant,
    done: mpsc::Sender<Outcome>,
}

impl Pending {
    fn take(&self, reply: Reply) {
        let position = self.replies.fetch_add(1, Relaxed);
        if reply
            .result()
            .is_ok_and(|sample| self.check.passes(sample, position))
        {
            return;
        }
        self.wrong.fetch_add(1, Relaxed);
        static TOLD: std::sync::Once = std::sync::Once::new();
        TOLD.call_once(|| match reply.result() {
            Ok(sample) => eprintln!("wrong value for {}", sample.key_expr()),
            Err(error) => eprintln!("error reply: {:?}", error.payload().try_to_string()),
        });
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let _ = self.done.send(Outcome {
            replies: *self.replies.get_mut(),
            wrong: *self.wrong.get_mut(),
            latency: self.sent.elapsed(),
        });
    }
}

pub fn run(settings: &Settings) -> Result<()> {
    let check = Arc::new(Check {
        samples: Samples::new(settings)?,
        written: settings.get("written", 0)?,
        every: settings.get("check", 1)?,
        write: settings.get("write", false)?,
    });
    let samples = &check.samples;
    let present = match check.written {
        0 => samples.keys,
        written => written.min(samples.keys),
    };
    let inflight: u64 = settings.get("inflight", 1)?;
    let (query, parameters) = (settings.text("query"), settings.text("parameters"));
    let timeout = settings.timeout()?;
    let session = settings.open()?;
    crate::ready()?;

    let (done, finished) = mpsc::channel();
    let mut outcomes = Vec::new();
    let mut pace = settings.pace()?;
    loop {
        if pace.done >= inflight {
            outcomes.push(finished.recv()?);
        }
        let Some(i) = pace.next() else { break };
        let n = if check.write { i } else { mix(i) % present };
        let mut selector = query.map_or_else(|| samples.key(n), str::to_owned);
        selector.extend(parameters.iter().flat_map(|parameters| ["?", parameters]));
        let mut get = session.get(selector).timeout(timeout);
        if check.write {
            get = get.payload(samples.value(n));
        }
        let pending = Pending {
            check: check.clone(),
            replies: AtomicU64::new(0),
            wrong: AtomicU64::new(0),
            sent: Instant::now(),
            done: done.clone(),
        };
        let get = get.consolidation(ConsolidationMode::None);
        get.callback(move |reply| pending.take(reply)).wait()?;
    }
    drop(done);
    outcomes.extend(finished);
    let seconds = pace.elapsed();

    let expected = settings
        .text("replies")
        .map(str::parse::<u64>)
        .transpose()?;
    let wrong = |o: &&Outcome| o.wrong > 0 || expected.is_some_and(|n| n != o.replies);
    outcomes.sort_by_key(|outcome| outcome.latency);
    let quantile = |q: f64| {
        let outcome = outcomes.get((outcomes.len().saturating_sub(1) as f64 * q) as usize);
        outcome.map_or(0.0, |outcome| outcome.latency.as_secs_f64())
    };
    crate::finish(vec![
        ("ops", outcomes.len() as f64),
        ("seconds", seconds),
        (
            "replies",
            outcomes.iter().map(|o| o.replies).sum::<u64>() as f64,
        ),
        ("wrong", outcomes.iter().filter(wrong).count() as f64),
        ("p50", quantile(0.5)),
        ("p99", quantile(0.99)),
        ("max", quantile(1.0)),
    ])
}

/// Asks for sample `n` until it is the answer.
pub fn until_readable(
    session: &Session,
    settings: &Settings,
    samples: &Samples,
    n: u64,
) -> Result<()> {
    let (start, timeout) = (Instant::now(), settings.timeout()?);
    let key = samples.key(n);
    while start.elapsed() < timeout {
        for reply in session.get(&key).timeout(timeout).wait()? {
            let value = reply.result().map(|sample| sample.payload().to_bytes());
            if value.is_ok_and(|value| samples.identify(&key, &value) == Some(n)) {
                return Ok(());
            }
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Err(format!("{key} did not become readable").into())
}

pub fn await_newest(settings: &Settings) -> Result<()> {
    let samples = Samples::new(settings)?;
    let (config, timeout) = (settings.config()?, settings.timeout()?);
    crate::ready()?;

    let start = Instant::now();
    let session = loop {
        match zenoh::open(config.clone()).wait() {
            Ok(session) => break session,
            Err(error) if start.elapsed() > timeout => return Err(error),
            Err(_) => std::thread::sleep(Duration::from_millis(2) + start.elapsed() / 100),
        }
    };
    until_readable(
        &session,
        settings,
        &samples,
        settings.get("written", 1)? - 1,
    )?;
    crate::finish(vec![
        ("ops", 1.0),
        ("seconds", start.elapsed().as_secs_f64()),
    ])
}
