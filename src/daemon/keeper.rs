//! The two tasks that keep the machine informed: one reads checkpoints, and one watches the topics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tracing::warn;

use super::board::Board;
use super::pump::Mailbox;
use super::{Context, seed};
use crate::config::Start;
use crate::flow::{Cause, Checkpoint, Event, Hold, Log, ReadRequest, Reading};
use crate::kafka::{self, ClusterError, Topic};
use crate::message::Partition;
use crate::sql::SqlError;
use crate::telemetry;

/// How fresh lag is, and how soon a recreated topic is noticed.
const SURVEY: Duration = Duration::from_secs(1);

pub(super) async fn read_checkpoints(
    context: Arc<Context>,
    mut inbox: mpsc::UnboundedReceiver<ReadRequest>,
    mailbox: Mailbox,
) {
    let mut requests = Vec::new();
    while inbox.recv_many(&mut requests, usize::MAX).await > 0 {
        let unread: Vec<Partition> =
            requests.iter().filter(|request| request.may_create).map(|request| request.partition.clone()).collect();
        let read = read(&context, &unread).await;
        let mirrored =
            if read.is_err() { context.cluster.committed(&unread).await.unwrap_or_default() } else { BTreeMap::new() };
        for request in requests.drain(..) {
            let reading = match &read {
                Ok(checkpoints) => checkpoints.get(&request.partition).cloned().map_or(Reading::Lost, Reading::Found),
                Err(error) => Reading::Failed {
                    hold: error
                        .downcast_ref()
                        .map_or_else(|| Hold { cause: Cause::Kafka, text: error.to_string() }, SqlError::hold),
                    mirrored: mirrored.get(&request.partition).map(|committed| committed.offset),
                },
            };
            mailbox.send(Event::Read { request, reading });
        }
    }
}

async fn read(context: &Context, may_create: &[Partition]) -> anyhow::Result<BTreeMap<Partition, Checkpoint>> {
    let read = || context.database.checkpoints(&context.config.kafka.group);
    let checkpoints = read().await?;
    let missing: Vec<Partition> =
        may_create.iter().filter(|partition| !checkpoints.contains_key(partition)).cloned().collect();
    if missing.is_empty() {
        return Ok(checkpoints);
    }
    seed::assigned(context, &missing).await?;
    Ok(read().await?)
}

pub(super) async fn watch_topics(context: Arc<Context>, mailbox: Mailbox, board: watch::Sender<Board>) {
    loop {
        let has_joined = board.borrow().has_joined;
        let obstacle = match survey(&context, &mailbox).await {
            Err(error) => Some(error.to_string()),
            Ok(()) if has_joined => None,
            // A consumer with another protocol keeps us out of the group.
            Ok(()) => context.stranger().await,
        };
        if let Some(text) = obstacle.as_ref().filter(|text| telemetry::is_news(text)) {
            warn!("{text}");
        }
        board.send_modify(|board| board.obstacle = obstacle);
        tokio::time::sleep(SURVEY).await;
    }
}

async fn survey(context: &Context, mailbox: &Mailbox) -> Result<(), ClusterError> {
    let topics = context.cluster.topics(context.config.topics()).await?;
    for missing in Topic::missing(&topics, context.config.topics()) {
        if telemetry::is_news(missing) {
            warn!("{}. It will be read once it does", kafka::no_such_topic(missing));
        }
    }
    // One partition with no leader fails this, and must not keep the others from starting.
    let ends = context.cluster.offsets(&Topic::all_partitions(&topics), Start::Latest).await;
    for topic in topics {
        for partition in topic.partitions {
            let end = ends.as_ref().ok().and_then(|ends| ends.get(&partition).copied());
            mailbox.send(Event::Surveyed { partition, log: Log { topic_id: topic.id.clone(), end } });
        }
    }
    ends.map(drop)
}
