use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::{Cluster, Topic, client_config};
use crate::wait::{PATIENCE, wait_for, wait_for_some};

/// A consumer group, seen as Kafka's own tools see it: without joining it.
pub struct Group {
    cluster: Cluster,
    name: String,
    onlooker: OnceLock<BaseConsumer>,
}

impl Group {
    pub(super) fn new(cluster: Cluster, name: &str) -> Self {
        Self { cluster, name: name.to_owned(), onlooker: OnceLock::new() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Each partition's committed offset, if it has one.
    #[track_caller]
    pub fn offsets(&self, topic: &Topic) -> Vec<Option<i64>> {
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(topic.name(), 0, topic.partitions() - 1);
        // A new broker has no coordinator until it is first asked for one.
        let offsets = wait_for_some("the group's offsets", || {
            self.onlooker().committed_offsets(partitions.clone(), PATIENCE).ok()
        });
        offsets.elements().iter().map(|each| each.offset().to_raw().filter(|&offset| offset >= 0)).collect()
    }

    /// The sum of the committed offsets: the messages that are done, where offsets have no gaps.
    #[track_caller]
    pub fn committed(&self, topic: &Topic) -> i64 {
        self.offsets(topic).into_iter().flatten().sum()
    }

    /// Commits an offset as another consumer, or an operator's reset, would. Waits for the group to be empty.
    #[track_caller]
    pub fn commit(&self, topic: &Topic, partition: i32, offset: i64) {
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(topic.name(), partition, Offset::Offset(offset)).expect("an offset");
        wait_for("the group to take a commit", || self.onlooker().commit(&offsets, CommitMode::Sync).is_ok());
    }

    /// The IDs of the members, or none during a rebalance. A member that is thrown out comes back with a new ID.
    ///
    /// Only the classic protocol shows members this way.
    #[track_caller]
    pub fn members(&self) -> BTreeSet<String> {
        let list = self.cluster.admin.inner().fetch_group_list(Some(&self.name), PATIENCE).expect("describe the group");
        let stable = list.groups().iter().filter(|group| group.state() == "Stable");
        stable.flat_map(|group| group.members()).map(|member| member.id().to_owned()).collect()
    }

    /// Joins as another program would, and stays until the result is dropped.
    #[track_caller]
    pub fn join(&self, topic: &Topic) -> BaseConsumer {
        let consumer = self.consumer();
        consumer.subscribe(&[topic.name()]).expect("subscribe");
        wait_for("an assignment", || {
            consumer.poll(Duration::from_millis(50));
            consumer.assignment().is_ok_and(|assigned| assigned.count() > 0)
        });
        consumer
    }

    fn onlooker(&self) -> &BaseConsumer {
        self.onlooker.get_or_init(|| self.consumer())
    }

    fn consumer(&self) -> BaseConsumer {
        let mut config = client_config(self.cluster.address());
        config.set("group.id", &self.name).set("enable.auto.commit", "false").create().expect("make a consumer")
    }
}
