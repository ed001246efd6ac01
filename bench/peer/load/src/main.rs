//! A load client on the stock `zenoh` crate.
//!
//! Usage: `load COMMAND connect=ENDPOINT [NAME=VALUE]...`
//!
//! A command prepares itself, prints `ready` and waits for a line (or the end)
//! of its input. It then does the timed work and prints one line of JSON, and
//! it closes its sessions when the input ends. A driver can therefore measure
//! the server over the timed work alone. Each module lists its own settings.

mod declare;
mod get;
mod put;
mod route;
mod samples;
mod settings;

use std::io::{BufWriter, Write};

use settings::Settings;
use zenoh::Result;

/// Named figures, printed as a JSON object.
type Report = Vec<(&'static str, f64)>;

/// Tells the driver that the timed work can start, and waits for its word.
fn ready() -> Result<()> {
    println!("ready");
    std::io::stdin().read_line(&mut String::new())?;
    Ok(())
}

/// Prints the figures, and waits until the driver has taken its own.
fn finish(report: Report) -> Result<()> {
    let fields: Vec<_> = report.iter().map(|(k, v)| format!("\"{k}\":{v}")).collect();
    println!("{{{}}}", fields.join(","));
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    Ok(())
}

/// Prints `count` samples as lines of key, nanoseconds and value, so that
/// servers that do not speak Zenoh can be given the same data.
fn print(settings: &Settings) -> Result<()> {
    let samples = samples::Samples::new(settings)?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    for n in 0..settings.get("count", 1)? {
        write!(out, "{} {} ", samples.key(n), samples.nanos(n).unwrap_or(0))?;
        out.write_all(&samples.value(n))?;
        out.write_all(b"\n")?;
    }
    Ok(out.flush()?)
}

fn main() -> Result<()> {
    zenoh::init_log_from_env_or("error");
    let mut args = std::env::args().skip(1);
    let command = args.next().unwrap_or_default();
    let settings = Settings::parse(args)?;
    match command.as_str() {
        "put" => put::run(&settings),
        "get" => get::run(&settings),
        "await" => get::await_newest(&settings),
        "route" => route::run(&settings),
        "declare" => declare::run(&settings),
        "print" => print(&settings),
        _ => Err("usage: load put|get|await|route|declare|print NAME=VALUE...".into()),
    }
}
