//! `route` sends one value again and again from a publisher to a subscriber,
//! each on a session of its own. `subscriber=ENDPOINT` attaches the subscriber
//! to another node. The clock stops when the last sample has arrived.

use std::{
    sync::{
        atomic::{AtomicU64, Ordering::Relaxed},
        Arc,
    },
    time::{Duration, Instant},
};

use zenoh::{bytes::ZBytes, qos::CongestionControl, Result, Wait};

use crate::{samples::Samples, settings::Settings};

/// Polls `done`, and reports whether it became true in time.
fn until(timeout: Duration, mut done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !done() {
        if start.elapsed() > timeout {
            return false;
        }
        std::thread::sleep(Duration::from_micros(500));
    }
    true
}

pub fn run(settings: &Settings) -> Result<()> {
    let samples = Samples::new(settings)?;
    let (key, value) = (samples.key(0), ZBytes::from(samples.value(0)));
    let timeout = settings.timeout()?;

    let mut config = settings.config()?;
    if let Some(endpoint) = settings.text("subscriber") {
        config.insert_json5("connect/endpoints", &format!("['{endpoint}']"))?;
    }
    let receiver = zenoh::open(config).wait()?;
    let received = Arc::new(AtomicU64::new(0));
    let (counter, size) = (received.clone(), value.len());
    let _subscriber = receiver
        .declare_subscriber(&key)
        .callback(move |sample| {
            counter.fetch_add(u64::from(sample.payload().len() == size), Relaxed);
        })
        .wait()?;

    let sender = settings.open()?;
    let publisher = sender.declare_publisher(&key);
    let publisher = publisher
        .congestion_control(CongestionControl::Block)
        .wait()?;
    if !until(timeout, || {
        publisher
            .matching_status()
            .wait()
            .is_ok_and(|s| s.matching())
    }) {
        return Err("the publisher never learnt of the subscriber".into());
    }
    crate::ready()?;

    let mut pace = settings.pace()?;
    for _ in pace.by_ref() {
        publisher.put(value.clone()).wait()?;
    }
    until(timeout, || received.load(Relaxed) >= pace.done);
    crate::finish(vec![
        ("ops", pace.done as f64),
        ("seconds", pace.elapsed()),
        ("wrong", pace.done.abs_diff(received.load(Relaxed)) as f64),
    ])
}
