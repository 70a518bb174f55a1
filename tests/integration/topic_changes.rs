//! Topics that appear, grow or are compacted need no operator.

use std::fs;

use rig::{Broker, wait_for};

use crate::support::*;

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_topic_that_appears_later_and_a_partition_that_is_added_are_read_from_their_beginning() {
    let (rig, _) = numbers_rig(setup());
    let name = format!("{}-late", rig.topic.name());
    let config = rig.adopt(&format!("[[route]]\ntopic = '{name}'\nstart = 'latest'\n{NUMBERS_ROUTE}"));
    let daemon = rig.start(&config.property("topic.metadata.refresh.interval.ms", 1000).set("database.workers", 1));
    wait_for("a warning", || daemon.log().contains("does not exist"));

    let topic = rig.kafka.create_topic(&name, 1, &[]);
    topic.produce(singles(0..4));
    wait_for("the new topic", || rig.group.committed(&topic) == 4);
    topic.grow_to(2);
    topic.produce(dealt(singles(4..10), 2));

    wait_for("the new partition", || rig.group.committed(&topic) == 10);
    assert_stored_once(&rig, 0..10);
}

#[test]
#[ignore = "needs Java and Maven: run `cargo xtask test`"]
fn the_gaps_that_compaction_leaves_are_passed_even_at_the_checkpoint() {
    let broker = Broker::start_with(&[("log.cleaner.backoff.ms", "100")]).unwrap();
    let (rig, _) = numbers_rig(setup().broker(&broker));
    let settings = [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    let topic = rig.kafka.create_topic("compacted", 1, &settings);
    let config = rig.adopt(&format!("[[route]]\ntopic = 'compacted'\n{NUMBERS_ROUTE}")).set("database.workers", 1);
    topic.produce([batch(0..1).key("a")]);
    rig.catch_up(&config);

    topic.produce([batch(777..778).key("b"), batch(1..2).key("c"), batch(777..778).key("b"), batch(2..3).key("b")]);
    let mut next = 3;
    wait_for("compaction", || {
        // Only a later message closes a segment, and only closed ones are compacted.
        topic.produce([batch(next..next + 1).key(next.to_string())]);
        next += 1;
        let files = fs::read_dir(broker.partition_folder("compacted", 0)).unwrap().map(|file| file.unwrap().path());
        let mut segments = files.filter(|path| path.extension().is_some_and(|extension| extension == "log"));
        segments.all(|path| fs::read(path).is_ok_and(|bytes| !String::from_utf8_lossy(&bytes).contains(":777}")))
    });

    rig.catch_up(&config);
    assert_stored_once(&rig, 0..next);
}
