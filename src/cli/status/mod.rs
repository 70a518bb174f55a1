//! `status`: where each partition stands, how fast it moves, and what limits it.

mod diagnosis;
mod reading;

use std::collections::{BTreeMap, HashMap};
use std::io::IsTerminal;
use std::time::Duration;

use clap::Args;
use serde::Serialize;

use super::survey::{self, Place};
use super::terminal::{self, or_dash, printable};
use crate::daemon::{Context, Snapshot};
use crate::kafka::{self, GroupMember};
use crate::message::{Chunk, Partition};
use diagnosis::Effort;
use reading::Reading;

/// Rates are measured over this long.
const WINDOW: Duration = Duration::from_secs(3);
const KEYS_SAMPLED: usize = 1_000;

#[derive(Args)]
pub struct Command {
    /// Go on showing it until interrupted
    #[arg(long)]
    watch: bool,
    /// Write one JSON object, or with --watch one to a line
    #[arg(long)]
    json: bool,
    /// The HTTP address of an instance to ask; give it several times for several. By default, http.listen
    #[arg(long, value_name = "HOST:PORT")]
    daemon: Vec<String>,
}

#[derive(Default, Serialize)]
struct Status {
    group: String,
    instances: usize,
    partitions: Vec<Line>,
    /// What keeps a daemon from its work.
    obstacles: Vec<String>,
    /// What keeps this command from seeing all.
    notes: Vec<String>,
    diagnosis: diagnosis::Diagnosis,
}

#[derive(Default, Serialize)]
struct Line {
    topic: String,
    partition: i32,
    owner: Option<String>,
    checkpoint: Option<i64>,
    lag_messages: i64,
    lag_seconds: Option<f64>,
    written_per_second: f64,
    produced_per_second: f64,
    /// `None` if it is not catching up.
    seconds_to_catch_up: Option<f64>,
    dead_letters: u64,
    /// Why it is held or halted.
    trouble: Option<String>,
    is_halted: bool,
    /// `None` if its owner has not answered.
    #[serde(skip)]
    effort: Option<Effort>,
}

impl Line {
    fn label(&self) -> String {
        format!("{}[{}]", self.topic, self.partition)
    }
}

impl Command {
    pub async fn execute(&self, context: &Context) -> anyhow::Result<()> {
        let mut before = Reading::now(context, &self.daemon).await?;
        loop {
            tokio::time::sleep(WINDOW).await;
            let now = Reading::now(context, &self.daemon).await?;
            let status = status(context, &before, &now).await;
            let text = if self.json {
                serde_json::to_string(&status)? + "\n"
            } else {
                let clear = if self.watch && std::io::stdout().is_terminal() { "\x1b[H\x1b[2J" } else { "" };
                format!("{clear}{}", render(&status))
            };
            if !terminal::is_read(text)? || !self.watch {
                return Ok(());
            }
            before = now;
        }
    }
}

async fn status(context: &Context, before: &Reading, now: &Reading) -> Status {
    let Context { config, database, .. } = context;
    let letters = match now.has_database {
        true => database.count_letters_by_partition(&config.kafka.group).await.unwrap_or_default(),
        false => Vec::new(),
    };
    let ages = ages(context, now.places.iter().filter(|place| now.told(&place.partition).is_none()));
    let lines = now.places.iter().map(|place| {
        let (line, partition) = (line(place, before, now), &place.partition);
        let dead_letters = letters.iter().find(|(other, _)| other == partition).map_or(0, |(_, letters)| *letters);
        Line { lag_seconds: line.lag_seconds.or(ages.get(partition).copied()), dead_letters, ..line }
    });
    let missing = config.topics().filter(|topic| !now.places.iter().any(|place| *place.partition.topic == **topic));
    let mut obstacles: Vec<String> = missing.map(kafka::no_such_topic).collect();
    obstacles.extend(now.members.iter().find_map(|member| member.objection(&config.kafka)));
    obstacles.extend(now.daemons.values().filter_map(|daemon| daemon.obstacle.clone()));
    obstacles.dedup();

    let (group, instances, notes) = (config.kafka.group.clone(), now.members.len(), now.gaps.clone());
    let status = Status { group, instances, partitions: lines.collect(), obstacles, notes, ..Status::default() };
    let place_of =
        |line: &Line| now.places.iter().find(|place| place.partition == Partition::new(&line.topic, line.partition));
    Status { diagnosis: diagnosis::diagnose(config, &status, |line| hot_key(context, place_of(line)?)), ..status }
}

/// As much of a partition's line as the two readings have.
fn line(place: &Place, before: &Reading, now: &Reading) -> Line {
    let (Place { partition, end, .. }, seconds) = (place, (now.at - before.at).as_secs_f64());
    let earlier = before.places.iter().find(|earlier| earlier.partition == *partition).unwrap_or(place);
    let produced = (end - earlier.end).max(0) as f64 / seconds;
    let (lag, gain) = (place.lag(), (earlier.lag() - place.lag()) as f64 / seconds);
    let (told, halt) = (now.told(partition), place.halt().filter(|_| now.has_database));
    let effort = told.and_then(|(address, told)| {
        let (before, now) = (before.daemons.get(address)?, &now.daemons[address]);
        let share = |spent: fn(&Snapshot) -> f64| (spent(now) - spent(before)) / seconds;
        Some(Effort {
            idle: share(|daemon| daemon.idle_seconds),
            decoding: share(|daemon| daemon.decode_seconds),
            database: share(|daemon| daemon.database_seconds),
            is_capped: told.is_capped,
        })
    });
    let trouble = told.and_then(|(_, told)| told.trouble.clone());
    Line {
        topic: partition.topic.to_string(),
        partition: partition.index,
        owner: now.members.iter().find(|member| member.partitions.contains(partition)).map(GroupMember::label),
        checkpoint: place.next(),
        lag_messages: lag,
        lag_seconds: (lag == 0).then_some(0.0).or(told.map(|(_, told)| told.lag_seconds)),
        written_per_second: (produced + gain).max(0.0),
        produced_per_second: produced,
        seconds_to_catch_up: (lag == 0).then_some(0.0).or((gain > 0.0).then(|| lag as f64 / gain)),
        dead_letters: 0,
        trouble: trouble.or(halt.map(|halt| format!("halted: {halt}. See `kafka2mssql offsets set --help`"))),
        is_halted: halt.is_some() || told.is_some_and(|(_, told)| told.is_halted),
        effort,
    }
}

/// Seconds since the first unwritten message of each partition was produced.
fn ages<'a>(context: &Context, places: impl Iterator<Item = &'a Place>) -> HashMap<Partition, f64> {
    let first = |place: &Place| place.next().unwrap_or(0).max(place.earliest);
    let wanted =
        places.filter(|place| place.lag() > 0).map(|place| (place.partition.clone(), first(place)..first(place) + 1));
    let chunks =
        tokio::task::block_in_place(|| kafka::sample(&context.config.kafka, wanted.collect())).unwrap_or_default();
    let age = |chunk: &Chunk| {
        Some(
            (jiff::Timestamp::now().as_millisecond().saturating_sub(chunk.messages().next()?.timestamp()?)).max(0)
                as f64
                / 1e3,
        )
    };
    chunks.iter().rev().filter_map(|chunk| Some((chunk.partition.clone(), age(chunk)?))).collect()
}

/// The commonest key among a partition's latest messages, and its share of them.
fn hot_key(context: &Context, place: &Place) -> Option<(String, f64)> {
    let chunks = survey::recent(context, std::slice::from_ref(place), KEYS_SAMPLED).ok()?;
    let (mut counts, mut total) = (HashMap::<&[u8], usize>::new(), 0);
    for message in chunks.iter().flat_map(Chunk::messages) {
        total += 1;
        message.key().into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
    }
    let (key, most) = counts.into_iter().max_by_key(|(_, count)| *count)?;
    Some((String::from_utf8_lossy(&key[..key.len().min(60)]).into_owned(), most as f64 / total as f64))
}

fn render(status: &Status) -> String {
    let time = |seconds: Option<f64>| {
        or_dash(seconds.map(|seconds| format!("{:#}", indicatif::HumanDuration(Duration::from_secs(seconds as u64)))))
    };
    let rows = status.partitions.iter().map(|line| {
        [
            line.label(),
            or_dash(line.owner.as_ref()),
            or_dash(line.checkpoint),
            line.lag_messages.to_string(),
            time(line.lag_seconds),
            format!("{:.0}", line.produced_per_second),
            format!("{:.0}", line.written_per_second),
            time(line.seconds_to_catch_up),
            line.dead_letters.to_string(),
        ]
    });
    let table = terminal::table(
        ["PARTITION", "OWNER", "CHECKPOINT", "LAG", "AGE", "IN/S", "OUT/S", "CAUGHT UP IN", "DEAD LETTERS"],
        rows,
    );
    // An outage holds every partition for the same reason.
    let mut troubles: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for (line, trouble) in status.partitions.iter().filter_map(|line| Some((line, line.trouble.as_deref()?))) {
        troubles.entry(trouble).or_default().push(line.label());
    }
    let troubles = troubles.iter().map(|(trouble, labels)| {
        format!("{} {} {trouble}", labels.join(", "), if labels.len() == 1 { "is" } else { "are" })
    });
    let notes =
        status.notes.iter().chain(&status.obstacles).cloned().chain(troubles).chain([status.diagnosis.text.clone()]);
    table + &notes.map(|note| format!("\n{}\n", printable(&note))).collect::<String>()
}
