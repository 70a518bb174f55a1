//! Logs and metrics.

pub mod metrics;

use std::hash::BuildHasher;
use std::io::{IsTerminal, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{Log, LogFormat};

const QUIET_FOR: Duration = Duration::from_secs(30);

/// Call it before making a Kafka client, or that one's warnings are lost.
pub fn start_logging(settings: &Log) {
    // No other library is heard: tiberius, for one, logs server errors, which can quote a message.
    let level = settings.level.parse().unwrap_or(Level::INFO);
    let filter = Targets::new().with_target("kafka2mssql", level).with_target("librdkafka", level);
    let is_terminal = std::io::stderr().is_terminal();
    let writer = move || {
        // A progress bar may be on the line. It draws itself again below.
        let _ = is_terminal.then(|| std::io::stderr().write_all(b"\r\x1b[2K"));
        std::io::stderr()
    };
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
    let lines = match settings.format {
        LogFormat::Text => lines.with_ansi(is_terminal).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    // Only a second call fails, and the first one's choice then stands.
    let _ = tracing_subscriber::registry().with(lines.with_filter(filter)).try_init();
}

/// Whether this has not been logged lately. Texts that differ only in their digits count as one.
pub fn is_news(text: &str) -> bool {
    static SAID: LazyLock<Mutex<HashMap<u64, Instant>>> = LazyLock::new(Mutex::default);
    let mut said = SAID.lock();
    said.retain(|_, at| at.elapsed() < QUIET_FOR);
    let key = said.hasher().hash_one(text.replace(|c: char| c.is_ascii_digit(), ""));
    let is_news = !said.contains_key(&key);
    said.entry(key).or_insert_with(Instant::now);
    is_news
}

/// Whether this name has never been logged for the topic. After a thousand names no more are.
pub fn is_first(topic: &str, name: &str) -> bool {
    static SAID: LazyLock<Mutex<HashMap<String, HashSet<String>>>> = LazyLock::new(Mutex::default);
    let mut said = SAID.lock();
    let names = said.entry(topic.into()).or_default();
    names.len() < 1_000 && names.insert(name.into())
}
