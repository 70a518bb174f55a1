//! Stores dead letters after all. A letter's rows go in, and the letter goes, in one transaction.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context as _, bail};

use crate::cli::terminal::{self, count, print, printable};
use crate::config::ConfigError;
use crate::daemon::Context;
use crate::map::{Mapped, Reason, Verdict};
use crate::sieve::Sieve;
use crate::sql::{Blame, Bytes, DeadLetter, Filter, Load, Target};

const REASONS_SHOWN: u64 = 5;
const DEADLOCKS_IN_A_ROW: usize = 10;

#[derive(Default)]
struct Replay {
    stored: usize,
    rows: usize,
    failed: u64,
    /// The value is not the letter's own, so the letter keeps its reason.
    is_corrected: bool,
    has_met_refusal: bool,
}

pub async fn replay(
    context: &Context,
    filter: &Filter,
    total: u64,
    value_file: Option<&Path>,
    force: bool,
) -> anyhow::Result<()> {
    let Context { config, database, .. } = context;
    let read = |file: &Path| std::fs::read(file).with_context(|| format!("cannot read {}", file.display()));
    let correction = value_file.map(read).transpose()?.map(Bytes);
    if correction.is_some() && total != 1 {
        bail!(ConfigError(format!("--value-file is for exactly one letter, but {total} match")));
    }
    if total == 0 && !filter.ids.is_empty() {
        bail!("no dead letter has that --id: see `kafka2mssql dead-letters list`");
    }
    // Every route is checked before any letter is replayed.
    let mut targets = Vec::new();
    for route in &config.routes {
        let mut letters = 0;
        for topic in route.topics.iter().filter(|topic| filter.topic.as_ref().is_none_or(|wanted| wanted == *topic)) {
            letters += database
                .count_letters(&config.kafka.group, &Filter { topic: Some(topic.clone()), ..filter.clone() })
                .await?
                .0;
        }
        if let Some(table) = route.tables.iter().find(|table| letters > 0 && !force && route.depends_on_order(table)) {
            let name = &table.name;
            bail!(ConfigError(format!(
                "an old message could undo newer changes in {name}: pass --force to replay it all the same"
            )));
        }
        targets.push(if letters > 0 { Some(context.target(route).await?) } else { None });
    }

    let (progress, started) = (terminal::progress(total, "letters"), Instant::now());
    let (mut replay, mut after) = (Replay { is_corrected: correction.is_some(), ..Replay::default() }, 0);
    loop {
        let mut letters = database.read_letters(&config.kafka.group, filter, after).await?;
        let Some(last) = letters.last_mut() else { break };
        (after, last.value) = (last.entry.id, correction.clone().or(last.value.take()));
        for letters in letters.chunk_by(|a, b| a.entry.topic == b.entry.topic) {
            let topic = &letters[0].entry.topic;
            match config.route_of(topic).and_then(|route| targets[route].as_ref()) {
                Some(target) => replay.store(context, target, letters).await?,
                None => {
                    letters.iter().for_each(|letter| replay.fail(letter, &format!("no route reads the topic {topic}")))
                }
            }
            progress.inc(letters.len() as u64);
        }
    }
    progress.finish_and_clear();

    let (stored, rows) = (count(replay.stored, "dead letter"), count(replay.rows, "row"));
    print(format!("Replayed {stored} as {rows} in {:.1} s.\n", started.elapsed().as_secs_f64()))?;
    if replay.failed > 0 {
        bail!("{} still cannot be stored: see `kafka2mssql dead-letters list`", count(replay.failed, "dead letter"));
    }
    Ok(())
}

impl Replay {
    async fn store(&mut self, context: &Context, target: &Target, letters: &[DeadLetter]) -> anyhow::Result<()> {
        let mut good: Vec<(&DeadLetter, Mapped)> = Vec::new();
        for letter in letters {
            let message = letter.message();
            target.plan.fetch_schemas(&message).await?;
            let mapped = target.plan.map(&message);
            match &mapped.verdicts[0] {
                Verdict::Park(reason) => self.refuse(context, letter, reason).await?,
                // Removing it would lose the message, perhaps for a slip in the mapping or the corrected value.
                _ if mapped.row_count(0) == 0 => self.fail(letter, "it would give no row; if that is right, purge it"),
                _ => good.push((letter, mapped)),
            }
        }
        let (mut sieve, mut rest, mut deadlocks) = (Sieve::default(), &good[..], 0);
        while !rest.is_empty() {
            let tried = &rest[..sieve.size().min(rest.len())];
            let mut load = Load::new(target, self.has_met_refusal);
            tried.iter().for_each(|(_, mapped)| load.add(mapped, 0));
            let ids: Vec<i64> = tried.iter().map(|(letter, _)| letter.entry.id).collect();
            match async { context.database.load(&load).await?.remove_letters(&ids).await?.commit(&[]).await }.await {
                Ok(()) => {
                    sieve.passed(tried.len());
                    (self.stored, self.rows) = (self.stored + tried.len(), self.rows + load.rows());
                }
                Err(error) if error.blame == Blame::Deadlock && deadlocks < DEADLOCKS_IN_A_ROW => {
                    deadlocks += 1;
                    continue;
                }
                Err(error) if !matches!(error.blame, Blame::Message(_) | Blame::Unexplained | Blame::LostRace) => {
                    return Err(error).context(format!("stopped after {}", count(self.stored, "dead letter")));
                }
                // Another replay has some of these. Whatever it leaves is still there for the next one.
                Err(error) if error.blame == Blame::LostRace && self.are_gone(context, &ids).await? => {}
                Err(error) => {
                    self.has_met_refusal = true;
                    if !sieve.failed(tried.len()) {
                        continue;
                    }
                    match error.blame {
                        Blame::Message(kind) => self.refuse(context, tried[0].0, &error.reason(kind)).await?,
                        // It may be what this letter was parked by hand for, and must not keep the others out.
                        Blame::Unexplained => self.fail(tried[0].0, &error.detail),
                        _ => {}
                    }
                }
            }
            (rest, deadlocks) = (&rest[tried.len()..], 0);
        }
        Ok(())
    }

    async fn are_gone(&self, context: &Context, ids: &[i64]) -> anyhow::Result<bool> {
        let filter = Filter { ids: ids.to_vec(), ..Filter::default() };
        Ok(context.database.count_letters(&context.config.kafka.group, &filter).await?.0 == 0)
    }

    async fn refuse(&mut self, context: &Context, letter: &DeadLetter, reason: &Reason) -> anyhow::Result<()> {
        // A letter that another replay has just stored is refused as a duplicate, but has not failed.
        if self.is_corrected || context.database.restate_letter(letter.entry.id, reason).await? {
            self.fail(letter, &reason.text);
        }
        Ok(())
    }

    fn fail(&mut self, letter: &DeadLetter, why: &str) {
        self.failed += 1;
        if self.failed <= REASONS_SHOWN {
            eprintln!("dead letter {}: {}", letter.entry.id, printable(why.lines().next().unwrap_or_default()));
        }
    }
}
