//! Our place in the consumer group, and the mirror of the checkpoints in Kafka's committed offsets.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::client::DefaultClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};
use tracing::{debug, warn};

use super::settings::{self, Role};
use super::{MIRROR_MARK, list};
use crate::config::{Config, ConfigError};
use crate::message::Partition;
use crate::telemetry::{self, metrics};

const POLL: Duration = Duration::from_millis(100);

pub enum Membership {
    Assigned(Vec<Partition>),
    Revoked(Vec<Partition>),
    /// The client cannot go on, as when another instance took our static identity.
    Ended(String),
}

/// Polls on a thread of its own, which shares nothing with the database.
pub struct Member {
    consumer: Arc<BaseConsumer<Context>>,
    thread: JoinHandle<()>,
}

struct Context {
    tell: Box<dyn Fn(Membership) + Send + Sync>,
    leaving: AtomicBool,
    /// The highest offsets that Kafka may have from us.
    mirrored: Mutex<HashMap<Partition, i64>>,
}

impl Member {
    /// `tell` runs inside the rebalance callback, so it must not block.
    pub fn join(config: &Config, tell: impl Fn(Membership) + Send + Sync + 'static) -> Result<Self, ConfigError> {
        let context = Context { tell: Box::new(tell), leaving: AtomicBool::new(false), mirrored: Mutex::default() };
        let consumer = Arc::new(settings::consumer(&config.kafka, Role::Member, context)?);
        let topics: Vec<&str> = config.topics().collect();
        consumer.subscribe(&topics).map_err(|error| ConfigError(format!("cannot subscribe: {error}")))?;
        metrics::POLL_GAP_LIMIT.with([]).set(settings::max_poll_interval(&config.kafka));
        let polled = consumer.clone();
        Ok(Self { consumer, thread: thread::spawn(move || poll(&polled)) })
    }

    /// Has Kafka's committed offset follow, without waiting for it.
    pub fn mirror(&self, partition: &Partition, offset: i64) {
        let offsets = list([(partition, Offset::Offset(offset))]);
        offsets.elements().iter_mut().for_each(|element| element.set_metadata(MIRROR_MARK));
        // This fails only for a partition that was just revoked, whose next owner mirrors it.
        if self.consumer.store_offsets(&offsets).is_err() {
            return;
        }
        let before = self.consumer.context().mirrored.lock().insert(partition.clone(), offset);
        if let Some(before) = before.filter(|before| offset < *before) {
            // librdkafka never sends a stored offset that lies below one that it has committed.
            let (consumer, partition) = (self.consumer.clone(), partition.clone());
            thread::spawn(move || {
                if let Err(error) = consumer.commit(&offsets, CommitMode::Sync) {
                    warn!(%partition, %error, "Kafka's offset is ahead of the checkpoint, and will be set back later");
                    consumer.context().mirrored.lock().entry(partition).and_modify(|last| *last = before.max(*last));
                }
            });
        }
    }

    /// Commits the last offsets and leaves the group. librdkafka would wait for a dead broker for ever.
    pub fn leave(&self, patience: Duration) {
        self.consumer.context().leaving.store(true, Ordering::Relaxed);
        let deadline = Instant::now() + patience;
        while !self.thread.is_finished() {
            if Instant::now() > deadline {
                return warn!("Kafka did not answer, so its committed offsets may lag the checkpoints");
            }
            thread::sleep(Duration::from_millis(5));
        }
    }
}

fn poll(consumer: &BaseConsumer<Context>) {
    let (mut last, mut longest) = (Instant::now(), Duration::ZERO);
    let gauge = metrics::POLL_GAP.with([]);
    while !consumer.context().leaving.load(Ordering::Relaxed) {
        longest = longest.max(last.elapsed());
        gauge.set(longest);
        last = Instant::now();
        if let Some(Err(KafkaError::MessageConsumptionFatal(code))) = consumer.poll(POLL) {
            let reason = consumer.client().fatal_error().map_or_else(|| code.to_string(), |(_, reason)| reason);
            return (consumer.context().tell)(Membership::Ended(reason));
        }
    }
    if consumer.close_queue().is_ok() {
        while !consumer.closed() {
            consumer.poll(Duration::from_millis(5));
        }
    }
}

impl ClientContext for Context {
    /// librdkafka repeats its complaint at each try to reach a broker that is down.
    fn log(&self, level: RDKafkaLogLevel, facility: &str, text: &str) {
        if matches!(level, RDKafkaLogLevel::Debug) || telemetry::is_news(text) {
            DefaultClientContext.log(level, facility, text);
        }
    }

    fn error(&self, _: KafkaError, reason: &str) {
        if telemetry::is_news(reason) {
            warn!("Kafka: {reason}");
        }
    }
}

impl ConsumerContext for Context {
    /// The group needs its partitions assigned, and so does `store_offsets`. They stay paused at their ends.
    fn rebalance(&self, consumer: &BaseConsumer<Self>, change: RDKafkaRespErr, changed: &mut TopicPartitionList) {
        let partitions: Vec<_> =
            changed.elements().iter().map(|element| Partition::new(element.topic(), element.partition())).collect();
        let ends = list(partitions.iter().map(|partition| (partition, Offset::End)));
        let cooperative = matches!(consumer.rebalance_protocol(), RebalanceProtocol::Cooperative);
        let done = if change == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let done = if cooperative { consumer.incremental_assign(&ends) } else { consumer.assign(&ends) };
            (self.tell)(Membership::Assigned(partitions));
            done.and_then(|()| consumer.pause(&ends))
        } else {
            (self.tell)(Membership::Revoked(partitions));
            if cooperative { consumer.incremental_unassign(&ends) } else { consumer.unassign() }
        };
        if let Err(error) = done {
            warn!(%error, "a rebalance was not carried out");
        }
    }

    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        if let Err(error) = result {
            debug!(%error, "Kafka's offsets were not committed this time");
        }
    }
}
