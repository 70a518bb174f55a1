//! What an operator sees.

use rig::wait_for;
use serde_json::Value;

use crate::support::*;

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn an_idle_daemon_is_healthy_and_ready_and_stops_on_sigterm() {
    let (rig, config) = numbers_rig(setup());
    let mut daemon = rig.start(&config);

    daemon.wait_until_ready();

    assert_eq!(daemon.status("/healthz"), Some(200));
    assert_eq!(daemon.status("/elsewhere"), Some(404));
    daemon.stop();
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn metrics_count_what_was_stored_and_parked() {
    let (rig, config) = numbers_rig(setup());
    let messages = [r#"[{"n":0},{"n":1}]"#, r#"{"n":"two"}"#, r#"{"n":2}"#];
    rig.topic.produce(messages);
    let daemon = rig.start(&config.property("max.poll.interval.ms", 123_000));
    wait_until_done(&rig, 3);

    let expected = [
        ("kafka2mssql_messages_total", 3),
        ("kafka2mssql_rows_total", 3),
        ("kafka2mssql_dead_letters_total", 1),
        ("kafka2mssql_message_bytes_total", messages.concat().len()),
        ("kafka2mssql_lag_messages", 0),
        ("kafka2mssql_lag_seconds", 0),
        ("kafka2mssql_buffered_bytes", 0),
        ("kafka2mssql_ready", 1),
        ("kafka2mssql_poll_gap_limit_seconds", 123),
    ];
    for (name, value) in expected {
        wait_for(&format!("{name} to be {value}"), || daemon.metric(name) == Some(value as f64));
    }
    let metrics = daemon.metrics();
    for stage in ["waiting", "decode", "load", "commit"] {
        assert!(metrics.value(&format!(r#"kafka2mssql_stage_seconds_count{{stage="{stage}"}}"#)) >= 1.0);
    }
    assert!(metrics.value("kafka2mssql_batch_rows_count") >= 1.0);
    assert!(metrics.value("kafka2mssql_poll_gap_max_seconds") > 0.0);
    assert!(metrics.samples().all(|(series, _)| series.starts_with("kafka2mssql_")), "{}", metrics.text);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn in_json_format_every_log_line_is_json_even_a_fatal_error() {
    let (rig, config) = numbers_rig(setup());
    rig.topic.produce([r#"{"n":0}"#, "not JSON"]);
    let missing_table = rig.config("[[route.table]]\nname = 'dbo.Absent'");

    for (config, code) in [(config, 0), (missing_table, 2)] {
        let log = rig.try_catch_up(&config.set("log.format", "json")).expect_code(code).log();

        assert_ne!(log, "");
        for line in log.lines() {
            let entry: Value = serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
            assert!(entry["timestamp"].is_string() && entry["level"].is_string(), "{line}");
        }
    }
}
