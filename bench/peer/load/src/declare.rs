//! `declare` opens `clients` sessions that hold `each` declarations (half of
//! them subscribers, the rest queryables and publishers). It then times
//! declaring and withdrawing one more subscriber, again and again.

use std::any::Any;

use zenoh::{Result, Session, Wait};

use crate::settings::Settings;

/// Returns once the router has handled all that the session has sent.
fn barrier(session: &Session, settings: &Settings) -> Result<()> {
    let replies = session
        .get("nobody/answers")
        .timeout(settings.timeout()?)
        .wait()?;
    match replies.recv() {
        Ok(reply) => Err(format!("unexpected reply: {reply:?}").into()),
        Err(_) => Ok(()),
    }
}

pub fn run(settings: &Settings) -> Result<()> {
    let clients: u64 = settings.get("clients", 1)?;
    let mut held: Vec<Box<dyn Any>> = Vec::new();
    for client in 0..clients {
        let session = settings.open()?;
        for i in 0..settings.get("each", 100)? {
            let key = format!("fleet/{client}/topic/{i}");
            held.push(match i % 4 {
                0 => Box::new(session.declare_queryable(key).callback(drop).wait()?),
                1 => Box::new(session.declare_publisher(key).wait()?),
                _ => Box::new(session.declare_subscriber(key).callback(drop).wait()?),
            });
        }
        barrier(&session, settings)?;
        held.push(Box::new(session));
    }
    let session = settings.open()?;
    crate::ready()?;

    let mut pace = settings.pace()?;
    for n in pace.by_ref() {
        let key = format!("fleet/{}/extra/{n}", n % clients);
        session
            .declare_subscriber(key)
            .callback(drop)
            .wait()?
            .undeclare()
            .wait()?;
        if n % 100 == 99 {
            barrier(&session, settings)?;
        }
    }
    barrier(&session, settings)?;
    crate::finish(vec![("ops", pace.done as f64), ("seconds", pace.elapsed())])?;
    // Withdrawing every declaration one by one would take longer than the run.
    std::process::exit(0)
}
