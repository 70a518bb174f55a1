//! `status` shows where each partition stands, and names what limits it.

use rig::{Message, Rig, wait_for};

use crate::support::*;

fn status(rig: &Rig, config: &rig::Config, daemon: &rig::Daemon) -> serde_json::Value {
    let exit = rig.command(&["status", "--json", "--daemon", &daemon.address()], config).run();
    serde_json::from_str(&exit.expect_code(0).stdout).unwrap()
}

fn old(message: Message) -> Message {
    message.timestamp(jiff::Timestamp::now().as_millisecond() - 60_000)
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn status_shows_the_owner_the_dead_letters_and_why_a_partition_is_held() {
    let (rig, _) = numbers_rig(setup());
    let config = rig.config(&format!("max_parked_in_a_row = 1\n{NUMBERS_ROUTE}"));
    rig.topic.produce([r#"{"n": 1}"#, "junk", r#"{"n": "x"}"#]);
    let daemon = rig.start(&config);
    wait_for("the hold", || daemon.get("/readyz").is_some_and(|(_, body)| body.contains("held")));

    let status = status(&rig, &config, &daemon);

    let line = &status["partitions"][0];
    assert_eq!([&line["checkpoint"], &line["lag_messages"], &line["dead_letters"]], [2, 1, 1], "{status}");
    assert!(line["owner"].is_string() && line["trouble"].as_str().unwrap().contains("max_parked_in_a_row"), "{status}");
    assert_eq!(status["diagnosis"]["limit"], "trouble");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn status_names_a_hot_key() {
    let (rig, config) = numbers_rig(setup().partitions(3));
    let proxy = rig.proxy();
    let daemon = rig.start(&config.clone().via(&proxy));
    rig.topic.produce(dealt(singles(0..3), 3));
    wait_until_done(&rig, 3);
    proxy.stall();
    rig.topic.produce(singles(3..20_000).map(|message| old(message).key("big customer").partition(1)));

    let diagnosis = &status(&rig, &config, &daemon)["diagnosis"];

    assert_eq!(diagnosis["limit"], "hot_key", "{diagnosis}");
    assert!(["big customer", "ordered = false"].iter().all(|part| diagnosis["text"].as_str().unwrap().contains(part)));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn status_blames_a_database_that_is_stuck_on_one_small_message_and_not_a_cap_that_is_not_reached() {
    let (rig, _) = numbers_rig(setup());
    let (config, proxy) = (rig.config(&format!("max_rows_per_second = 1000000\n{NUMBERS_ROUTE}")), rig.proxy());
    let daemon = rig.start(&config.clone().via(&proxy));
    rig.topic.produce(singles(0..1));
    wait_until_done(&rig, 1);
    proxy.stall();
    rig.topic.produce(singles(1..2).map(old));

    assert_eq!(status(&rig, &config, &daemon)["diagnosis"]["limit"], "database");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn status_names_a_cap_that_is_reached() {
    let (rig, _) = numbers_rig(setup());
    let config = rig.config(&format!("max_rows_per_second = 10\n{NUMBERS_ROUTE}"));
    rig.topic.produce(singles(0..5_000).map(old));
    let daemon = rig.start(&config);
    wait_for("two batches", || rig.group.committed(&rig.topic) > 10);

    assert_eq!(status(&rig, &config, &daemon)["diagnosis"]["limit"], "rate_cap");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_consumer_that_was_left_in_the_group_is_named_until_it_goes() {
    let (rig, config) = numbers_rig(setup());
    rig.topic.produce(singles(0..3));
    let old_consumer = rig.group.join(&rig.topic);
    let daemon = rig.start(&config);

    wait_for_trouble(&daemon, "another consumer");
    rig.command(&["check"], &config).run().expect_code(0).expect_mention("another consumer");
    rig.command(&["status"], &config).run().expect_code(0).expect_mention("another consumer");
    drop(old_consumer);

    wait_until_done(&rig, 3);
    assert_stored_once(&rig, 0..3);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn status_names_a_missing_topic_and_a_daemon_that_does_not_answer() {
    let (rig, _) = numbers_rig(setup());
    let config = rig.config(&format!("{NUMBERS_ROUTE}[[route]]\ntopic = 'no-such-topic'\n{NUMBERS_ROUTE}"));
    let silent = rig.proxy();
    silent.refuse();

    let exit = rig.command(&["status", "--daemon", &format!("127.0.0.1:{}", silent.port())], &config).run();

    exit.expect_code(0).expect_mention("topic no-such-topic does not exist").expect_mention("is left out");
}
