//! Keeps a recreated topic's messages from being taken for the old one's.
//!
//! librdkafka moves on to the new topic without a word, at the old offset. After a freeze or an outage it can get
//! there before the next survey does, so a batch is checked here before it is written.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::Context;
use crate::flow::{Batch, Cause, Hold, Outcome};
use crate::kafka::Topic;

/// librdkafka waits this long after a fetch from the deleted topic fails, so an answer that is younger will do.
const FRESH: Duration = Duration::from_millis(500);

/// For each route: when we last asked, and the answer.
pub(super) struct TopicIds(Vec<Mutex<(Option<Instant>, Vec<Topic>)>>);

impl TopicIds {
    pub fn new(routes: usize) -> Self {
        Self((0..routes).map(|_| Mutex::default()).collect())
    }

    /// `None` if the batch may be written.
    pub async fn objection<P>(&self, context: &Context, batch: &Batch<P>) -> Option<Outcome> {
        let needed_at = Instant::now();
        let (asked_at, topics) = &mut *self.0[batch.route].lock().await;
        if asked_at.is_none_or(|at| at + FRESH < needed_at) {
            let now = Instant::now();
            match context.cluster.topics(context.config.routes[batch.route].topics.iter().map(String::as_str)).await {
                Ok(answer) => (*asked_at, *topics) = (Some(now), answer),
                Err(error) => return Some(Outcome::Failed(Hold { cause: Cause::Kafka, text: error.to_string() })),
            }
        }
        let id_of = |name: &str| topics.iter().find(|topic| topic.name == name)?.id.as_deref();
        let stale = batch.slices.iter().find(|slice| {
            slice.topic_id.as_deref().zip(id_of(&slice.partition.topic)).is_some_and(|(ours, theirs)| ours != theirs)
        })?;
        Some(Outcome::Blocked(
            stale.partition.clone(),
            Hold { cause: Cause::Kafka, text: "the topic's ID changed".into() },
        ))
    }
}
