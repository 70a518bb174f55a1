//! `offsets`: shows and moves checkpoints. Running daemons notice a move, since it changes the token.

use std::str::FromStr;

use anyhow::bail;
use clap::Subcommand;

use super::survey::{self, Place};
use super::terminal::{self, count, or_dash, print};
use crate::config::{ConfigError, Start};
use crate::daemon::{Context, random};
use crate::flow::{Checkpoint, Progress, Swap};
use crate::message::Position;
use crate::sql::{Blame, Seed};

/// A busy daemon moves a checkpoint many times a second, and can win that often.
const TRIES: usize = 200;

#[derive(Subcommand)]
pub enum Command {
    /// Show each partition's checkpoint beside its log
    Show,
    /// Move checkpoints, and so resume a halted partition
    Set {
        /// The topic whose checkpoints move
        #[arg(long)]
        topic: String,
        /// Without it, all of the topic's partitions
        #[arg(long)]
        partition: Option<i32>,
        /// earliest, latest, an offset, or a time such as 2025-03-04T10:00:00Z
        #[arg(long, value_name = "WHERE")]
        to: Destination,
        /// Go back although the route inserts, and so may store rows twice
        #[arg(long)]
        allow_duplicates: bool,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(Clone, Copy)]
pub enum Destination {
    Offset(i64),
    Found(Start),
}

impl FromStr for Destination {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse()
            .map(Self::Offset)
            .or_else(|_| text.parse().map(Self::Found))
            .map_err(|error| error + ", nor an offset")
    }
}

impl Command {
    pub async fn execute(&self, context: &Context) -> anyhow::Result<()> {
        let Self::Set { topic, partition, to, allow_duplicates, yes } = self else {
            super::require_schema(&context.database).await?;
            return show(&survey::places(context, context.config.topics()).await?);
        };
        let route =
            context.config.route_of(topic).ok_or_else(|| ConfigError(format!("no route reads the topic {topic}")))?;
        let may_repeat = *allow_duplicates || context.config.routes[route].plain_inserts().next().is_none();
        context.database.migrate().await?;
        let mut places = survey::places(context, [topic.as_str()]).await?;
        let is_chosen = |place: &Place| partition.is_none_or(|index| place.partition.index == index);
        // One checkpoint makes the topic known, and then neither `start` nor the guard against repeats applies.
        if survey::is_new(&places)
            && places.iter().any(|place| !is_chosen(place) && place.lag() > 0)
            && context.config.routes[route].start != Some(Start::Earliest)
        {
            bail!(ConfigError(format!(
                "{topic} is new to the group, so its other partitions would be read from their beginning: first set \
                 them all, without --partition"
            )));
        }
        places.retain(is_chosen);
        let partitions: Vec<_> = places.iter().map(|place| place.partition.clone()).collect();
        let offsets: Vec<i64> = match *to {
            _ if places.is_empty() => bail!(ConfigError(format!("Kafka has no such topic or partition: {topic}"))),
            Destination::Offset(offset) => vec![offset; places.len()],
            Destination::Found(start) => context.cluster.offsets(&partitions, start).await?.into_values().collect(),
        };

        for (place, &offset) in places.iter().zip(&offsets) {
            let Place { partition, earliest, end, .. } = place;
            if matches!(to, Destination::Offset(_)) && !(*earliest..=*end).contains(&offset) {
                bail!(ConfigError(format!("{partition} has the offsets from {earliest} to {end}, so not {offset}")));
            }
            let (skipped, repeated) = consequences(place, offset);
            let (from, skipped, repeated) =
                (or_dash(place.next()), count(skipped, "message"), count(repeated, "message"));
            print(format!(
                "{partition}: from {from} to {offset}, which would skip {skipped} and repeat {repeated}.\n"
            ))?;
        }
        places.iter().zip(&offsets).try_for_each(|(place, offset)| allow(place, *offset, may_repeat))?;
        terminal::confirm("Go ahead?", *yes)?;
        for (place, offset) in places.into_iter().zip(offsets) {
            set(context, place, offset, may_repeat).await?;
        }
        Ok(print("Done.\n")?)
    }
}

fn show(places: &[Place]) -> anyhow::Result<()> {
    let rows = places.iter().map(|place| {
        let checkpoint = or_dash(place.checkpoint.as_ref().map(|checkpoint| checkpoint.progress.next.offset));
        let (committed, note) = (
            or_dash(place.committed.map(|committed| committed.offset)),
            place.halt().map(|halt| format!("halted: {halt}")),
        );
        let [index, earliest, end, lag] =
            [place.partition.index.into(), place.earliest, place.end, place.lag()].map(|number| number.to_string());
        [place.partition.topic.to_string(), index, checkpoint, earliest, end, lag, committed, note.unwrap_or_default()]
    });
    Ok(print(terminal::table(
        ["TOPIC", "PARTITION", "CHECKPOINT", "EARLIEST", "END", "LAG", "IN KAFKA", "NOTE"],
        rows,
    ))?)
}

/// The offsets that would be skipped and repeated. Compaction and transaction markers make the messages fewer.
fn consequences(place: &Place, to: i64) -> (i64, i64) {
    let progress = match (&place.checkpoint, place.next()) {
        (Some(checkpoint), _) if checkpoint.is_for(place.topic_id.as_deref()) => checkpoint.progress.clone(),
        (None, Some(offset)) => at(offset),
        _ => at(place.earliest),
    };
    let ahead = |from: i64, to: i64| {
        progress.ahead.iter().map(|range| (range.end.min(to) - range.start.max(from)).max(0)).sum::<i64>()
    };
    let next = progress.next.offset;
    ((to - next).max(0) - ahead(next, to), (next.min(place.end) - to).max(0) + ahead(to, place.end))
}

fn at(offset: i64) -> Progress {
    Progress { next: Position::at(offset), ..Progress::default() }
}

fn allow(place: &Place, to: i64, may_repeat: bool) -> Result<(), ConfigError> {
    if may_repeat || consequences(place, to).1 == 0 {
        return Ok(());
    }
    Err(ConfigError(format!(
        "going back in {} would insert rows again: pass --allow-duplicates if that is what you want",
        place.partition
    )))
}

async fn set(context: &Context, mut place: Place, offset: i64, may_repeat: bool) -> anyhow::Result<()> {
    let (database, group) = (&context.database, &context.config.kafka.group);
    let (token, topic_id) = (random() as i64, place.topic_id.clone());
    let goes_back = consequences(&place, offset).1 > 0;
    for _ in 0..TRIES {
        let checkpoint = database.checkpoints(group).await?.remove(&place.partition);
        // A daemon may have passed the destination, and the end that we saw, while the operator was reading.
        if let Some(moved) = checkpoint.as_ref().filter(|new| place.checkpoint.as_ref() != Some(new)) {
            let Progress { next, ahead, .. } = &moved.progress;
            if !goes_back && next.offset >= offset && moved.is_for(topic_id.as_deref()) {
                return Ok(print(format!("{} has reached {offset} by itself, and is left alone.\n", place.partition))?);
            }
            place.end = place.end.max(ahead.last().map_or(next.offset, |range| range.end));
        }
        place.checkpoint = checkpoint;
        allow(&place, offset, may_repeat)?;
        match &place.checkpoint {
            Some(old) => {
                let new = Checkpoint { id: old.id, token, topic_id: topic_id.clone(), progress: at(offset) };
                match database.begin().await?.commit(&[Swap { expected: old.token, new }]).await {
                    Err(error) if error.blame == Blame::LostRace => {}
                    committed => return Ok(committed?),
                }
            }
            None => {
                let seed = Seed { partition: place.partition.clone(), topic_id: topic_id.clone(), offset, token };
                if database.create_checkpoints(group, &[seed]).await? {
                    return Ok(());
                }
            }
        }
    }
    bail!("{} moves too fast to be set: try again, or stop the daemon first", place.partition)
}
