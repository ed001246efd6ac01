//! `put` publishes samples, from number `from` on, with blocking congestion
//! control. The clock stops when the last one can be read back, unless
//! `confirm=false`. With `sync=KEY` it also waits for varve to acknowledge a
//! write to that key, which puts everything before it on disk.
//! `delete=true` deletes the samples' keys.

use std::time::Duration;

use zenoh::{
    bytes::Encoding,
    qos::CongestionControl,
    time::{Timestamp, NTP64},
    Result, Wait,
};

use crate::{get, samples::Samples, settings::Settings};

pub fn run(settings: &Settings) -> Result<()> {
    let samples = Samples::new(settings)?;
    let from: u64 = settings.get("from", 0)?;
    let delete = settings.get("delete", false)?;
    let encoding = match samples.json {
        true => Encoding::APPLICATION_JSON,
        false => Encoding::default(),
    };
    let session = settings.open()?;
    let clock_id = *session.new_timestamp().get_id();
    crate::ready()?;

    let mut pace = settings.pace()?;
    for n in pace.by_ref().map(|i| from + i) {
        let time = samples
            .nanos(n)
            .map(|ns| NTP64::from(Duration::from_nanos(ns)));
        let timestamp = time.map(|time| Timestamp::new(time, clock_id));
        if delete {
            let delete = session.delete(samples.key(n)).timestamp(timestamp);
            delete.congestion_control(CongestionControl::Block).wait()?;
        } else {
            let put = session.put(samples.key(n), samples.value(n));
            let put = put.encoding(encoding.clone()).timestamp(timestamp);
            put.congestion_control(CongestionControl::Block).wait()?;
        }
    }
    if !delete && settings.get("confirm", true)? {
        get::until_readable(&session, settings, &samples, from + pace.done - 1)?;
    }
    if let Some(key) = settings.text("sync") {
        let write = session.get(format!("{key}?_op=put;_acks=1")).payload("0");
        let reply = write.timeout(settings.timeout()?).wait()?.recv()?;
        if !reply.result().is_ok_and(get::is_acknowledgement) {
            return Err(format!("{key}: not acknowledged: {reply:?}").into());
        }
    }
    crate::finish(vec![("ops", pace.done as f64), ("seconds", pace.elapsed())])
}
