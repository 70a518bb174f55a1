//! Reads and creates checkpoints. They move only in a [`super::Transaction`].

use std::collections::BTreeMap;
use std::ops::Range;

use super::error::Stage;
use super::{Blame, Database, SqlError, tsql};
use crate::flow::{Cause, Checkpoint, Progress};
use crate::message::{Partition, Position};

/// A partition's first checkpoint.
#[derive(Clone, Debug)]
pub struct Seed {
    pub partition: Partition,
    pub topic_id: Option<String>,
    pub offset: i64,
    pub token: i64,
}

impl Database {
    pub async fn checkpoints(&self, group: &str) -> Result<BTreeMap<Partition, Checkpoint>, SqlError> {
        let read =
            self.with(async |session| session.query(Stage::Own, tsql::books::CHECKPOINTS, &[group.into()]).await);
        let checkpoints = read.await?.into_iter().map(|mut record| {
            let partition = Partition::new(&record.text(), record.integer() as i32);
            let (id, token, topic_id) = (record.integer() as i32, record.integer(), record.maybe_text());
            let next =
                Position { offset: record.integer(), leader_epoch: record.maybe_integer().map(|epoch| epoch as i32) };
            let ahead = parse_ranges(&record.text(), next.offset).ok_or_else(|| {
                SqlError::new(
                    Blame::Setup,
                    Cause::Schema,
                    format!("the checkpoint of {partition} was edited, and cannot be read"),
                )
            })?;
            let progress = Progress { next, ahead, parked_in_a_row: record.integer() as u32 };
            Ok((partition, Checkpoint { id, token, topic_id, progress }))
        });
        checkpoints.collect()
    }

    /// Makes all of these checkpoints of one topic, or returns false because someone else has made one of them.
    pub async fn create_checkpoints(&self, group: &str, seeds: &[Seed]) -> Result<bool, SqlError> {
        let Some(first) = seeds.first() else { return Ok(true) };
        let created = self.with(async |session| {
            let sql = tsql::books::create_checkpoints(seeds, session.delays_durability);
            session.query(Stage::Own, &sql, &[group.into(), (*first.partition.topic).into()]).await
        });
        match created.await {
            Err(error) if error.is_duplicate_key() => Ok(false),
            created => created.map(|_| true),
        }
    }
}

fn parse_ranges(text: &str, next: i64) -> Option<Vec<Range<i64>>> {
    let mut end = next;
    let ranges = text.split_terminator(',').map(|range| {
        let (from, to) = range.split_once('-')?;
        let range = from.parse().ok()?..to.parse().ok()?;
        (std::mem::replace(&mut end, range.end) < range.start && !range.is_empty()).then_some(range)
    });
    ranges.collect::<Option<_>>().filter(|_| next >= 0)
}
