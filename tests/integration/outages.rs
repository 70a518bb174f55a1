//! A failure that is not a message's fault holds the partition, and is retried.

use std::time::Duration;

use rig::stand_in::{Effect, Fault, On, Server};
use rig::{Broker, Signal, wait_for};

use crate::support::*;

/// Stores one message, scripts the fault, and checks that the next messages meet it and are still stored once.
#[track_caller]
fn assert_survives(on: On, times: u32, effect: Effect) {
    let (rig, config) = numbers_rig(setup().stand_in());
    rig.topic.produce(singles(0..1));
    let daemon = rig.start(&config);
    wait_until_done(&rig, 1);

    rig.db.stand_in().script(Fault { on, times, effect });
    rig.topic.produce([batch(1..100)]);
    wait_until_done(&rig, 2);
    rig.topic.produce([batch(100..200)]);
    wait_until_done(&rig, 3);

    assert_eq!(rig.db.stand_in().faults_left(), 0);
    daemon.stop();
    assert_stored_once(&rig, 0..200);
}

fn error(number: u32, message: &str) -> Effect {
    Effect::Error { number, message: message.to_owned() }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_commit_whose_reply_is_lost_is_not_repeated() {
    assert_survives(On::Commit, 1, Effect::LoseReply);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_commit_that_never_happened_is_repeated() {
    assert_survives(On::Commit, 2, Effect::Disconnect);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_slow_commit_is_waited_for() {
    assert_survives(On::Commit, 1, Effect::Stall(Duration::from_secs(2)));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_load_that_is_cut_off_is_repeated() {
    assert_survives(On::BulkLoad, 2, Effect::Disconnect);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_full_transaction_log_parks_nothing() {
    assert_survives(On::BulkLoad, 3, error(9002, "The transaction log is full."));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn an_unknown_error_parks_nothing() {
    assert_survives(On::BulkLoad, 2, error(47_999, "Something new went wrong."));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_deadlock_parks_nothing_whether_it_strikes_the_load_or_the_commit() {
    assert_survives(On::BulkLoad, 3, error(1205, "Transaction was deadlocked."));
    assert_survives(On::Commit, 3, error(1205, "Transaction was deadlocked."));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn azures_transient_errors_are_retried() {
    assert_survives(On::Commit, 2, error(40_197, "The service has encountered an error."));
    assert_survives(On::BulkLoad, 2, error(40_501, "The service is currently busy."));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_login_that_is_redirected_follows() {
    let (rig, config) = numbers_rig(setup().stand_in());
    let gateway = Server::start().unwrap();
    let effect = Effect::Redirect { host: "127.0.0.1".into(), port: rig.db.stand_in().port() };
    gateway.script(Fault { on: On::Login, times: u32::MAX, effect });
    rig.topic.produce(singles(0..5));

    rig.catch_up(&config.connection(&rig.db.connection_string().on_loopback(gateway.port())));

    assert_stored_once(&rig, 0..5);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_connection_that_goes_silent_is_given_up() {
    let (rig, config) = numbers_rig(setup().stand_in());
    let mut daemon = rig.start(&config.set("database.timeout", "3s"));
    daemon.wait_until_ready();

    let effect = Effect::Stall(Duration::from_secs(3_600));
    rig.db.stand_in().script(Fault { on: On::Statement("INSERT BULK".into()), times: 1, effect });
    rig.topic.produce(singles(0..5));

    wait_until_done(&rig, 5);
    assert!(daemon.metrics().value(r#"kafka2mssql_retries_total{cause="timeout"}"#) >= 1.0);
    assert_stored_once(&rig, 0..5);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_network_that_loses_the_reply_to_a_commit_doubles_nothing() {
    let (rig, config) = numbers_rig(setup());
    let proxy = rig.proxy();
    let daemon = rig.start(&config.via(&proxy));

    for round in 1..=2 {
        let db = rig.db.clone();
        proxy.lose_reply_when(move || db.count("dbo.Numbers") >= round * 50);
        rig.topic.produce([batch((round - 1) * 50..round * 50)]);
        wait_until_done(&rig, round as i64);
        assert_eq!(proxy.replies_lost(), round);
    }

    daemon.stop();
    assert_stored_once(&rig, 0..100);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn while_the_database_is_down_the_daemon_is_alive_but_not_ready() {
    let (rig, config) = numbers_rig(setup());
    let proxy = rig.proxy();
    rig.topic.produce(singles(0..1));
    let mut daemon = rig.start(&config.via(&proxy));
    wait_until_done(&rig, 1);

    proxy.refuse();
    rig.topic.produce(singles(1..31));
    wait_for("/readyz to be 503", || daemon.status("/readyz") == Some(503));
    wait_for("a retry to be counted", || daemon.metric("kafka2mssql_retries_total") > Some(0.0));
    wait_for("the lag to count the backlog", || daemon.metric("kafka2mssql_lag_messages") == Some(30.0));
    assert_eq!(daemon.status("/healthz"), Some(200));

    proxy.resume();
    wait_until_done(&rig, 31);
    daemon.wait_until_ready();
    assert_stored_once(&rig, 0..31);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_dropped_table_holds_its_partition_until_it_is_back() {
    let (rig, config) = numbers_rig(setup());
    let mut daemon = rig.start(&config);
    daemon.wait_until_ready();

    rig.db.sql("DROP TABLE dbo.Numbers");
    rig.topic.produce(singles(0..10));
    wait_for("/readyz to be 503", || daemon.status("/readyz") == Some(503));
    assert_eq!(rig.group.committed(&rig.topic), 0);

    rig.db.sql(NUMBERS);
    wait_until_done(&rig, 10);
    assert_stored_once(&rig, 0..10);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_backfill_that_is_stopped_early_fails() {
    let (rig, config) = numbers_rig(setup());
    let proxy = rig.proxy();
    proxy.refuse();
    let mut backfill = rig.command(&["run", "--until-caught-up"], &config.via(&proxy)).spawn();
    wait_for_trouble(&backfill, "the database cannot be reached");

    backfill.signal(Signal::TERM);

    backfill.wait().expect_code(1).expect_mention("before it had caught up");
}

#[test]
#[ignore = "needs Java and Maven: run `cargo xtask test`"]
fn a_start_while_the_servers_are_down_waits_for_each_and_is_not_ready() {
    let mut broker = Broker::start().unwrap();
    let (rig, config) = numbers_rig(setup().broker(&broker));
    rig.topic.produce(singles(0..10));
    let proxy = rig.proxy();
    proxy.refuse();
    broker.stop();

    let daemon = rig.start(&config.via(&proxy));
    wait_for_trouble(&daemon, "the database cannot be reached");
    assert_eq!(daemon.status("/healthz"), Some(200));
    proxy.resume();
    wait_for_trouble(&daemon, "kafka.brokers");
    broker.restart().unwrap();

    wait_until_done(&rig, 10);
    assert_stored_once(&rig, 0..10);
}

#[test]
#[ignore = "needs Java and Maven: run `cargo xtask test`"]
fn a_broker_that_crashes_and_comes_back_loses_and_doubles_nothing() {
    let mut broker = Broker::start().unwrap();
    let (rig, config) = numbers_rig(setup().broker(&broker));
    rig.topic.produce(singles(0..10));
    let daemon = rig.start(&config);
    wait_until_done(&rig, 10);

    broker.stop();
    wait_for("the outage to show", || daemon.metric("kafka2mssql_ready") == Some(0.0));
    broker.restart().unwrap();
    rig.topic.produce(singles(10..20));

    wait_until_done(&rig, 20);
    assert_stored_once(&rig, 0..20);
    let log = daemon.stop().log();
    assert!(log.lines().count() < 40, "the outage floods the log: {log}");
}
