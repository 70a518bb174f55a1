//! `run`, with a progress bar and a summary for a run that ends.

use std::time::Instant;

use clap::Args;

use super::terminal::{self, count};
use crate::config::Config;
use crate::daemon;
use crate::telemetry::metrics;

#[derive(Args)]
pub struct Command {
    /// Exit once the messages that were in the topics at start are written
    #[arg(long)]
    until_caught_up: bool,
}

impl Command {
    pub async fn execute(&self, config: Config) -> anyhow::Result<()> {
        if !self.until_caught_up {
            return daemon::run(config, None).await;
        }
        let (bar, started) = (terminal::progress(0, "messages"), Instant::now());
        let show = |left: u64| {
            if let total @ 1.. = bar.length().unwrap_or(0).max(left) {
                bar.set_length(total);
                bar.set_position(total - left);
            }
        };
        let outcome = daemon::run(config, Some(&show)).await;
        bar.finish_and_clear();
        let [messages, rows, letters] =
            [metrics::MESSAGES.total(""), metrics::ROWS.total(""), metrics::DEAD_LETTERS.total("")]
                .map(|total| total as u64);
        if outcome.is_ok() || messages > 0 {
            let (messages, rows, letters) =
                (count(messages, "message"), count(rows, "row"), count(letters, "dead letter"));
            tracing::info!("{messages} gave {rows} and {letters} in {:.1} s", started.elapsed().as_secs_f64());
        }
        outcome
    }
}
