//! The server's refusal parks only the guilty message, and a flood of bad messages holds its partition.

use rig::{Config, Daemon, Rig};

use crate::support::*;

fn limited(rig: &Rig, most: u32) -> Config {
    rig.config(&format!("max_parked_in_a_row = {most}\n[[route.table]]\nname = 'dbo.T'")).set("database.workers", 1)
}

#[track_caller]
fn wait_until_held_at(daemon: &Daemon, offset: i64) {
    let text = format!("offset {offset} cannot be stored");
    assert!(wait_for_trouble(daemon, &text).contains(&format!("--offset {offset}`")));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn one_refused_message_among_thousands_is_parked_and_the_rest_keep_their_order() {
    let (rig, config) = table_rig("Id int IDENTITY, N int PRIMARY KEY", "");
    rig.topic.produce(singles(0..1_777).chain([batch(1_776..1_780)]).chain(singles(1_777..3_000)));

    rig.catch_up(&config.set("database.workers", 1));

    assert!(rig.db.sql("SELECT N FROM dbo.T ORDER BY Id").into_iter().eq((0..3_000).map(|n| n.to_string())));
    assert_reasons(&rig, &[(1_777, "2627")]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn duplicates_are_no_flood() {
    let (rig, _) = table_rig("N int PRIMARY KEY", "");
    rig.topic.produce(singles(0..150).chain(singles(0..151)));

    rig.catch_up(&limited(&rig, 3));

    assert_eq!(rig.db.count("dbo.T"), 151);
    assert_reasons(&rig, &(150..300).map(|offset| (offset, "2627")).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_flood_holds_across_a_restart_and_ends_when_the_table_is_mended() {
    let (rig, _) = table_rig("N tinyint", "");
    let config = limited(&rig, 3);
    rig.topic.produce(singles(255..270));

    let daemon = rig.start(&config);
    wait_until_held_at(&daemon, 4);
    assert_eq!(daemon.metric(r#"kafka2mssql_dead_letters_total{kind="bad_value"}"#), Some(3.0));
    daemon.stop();
    let mut daemon = rig.start(&config);
    wait_until_held_at(&daemon, 4);
    rig.db.sql("DROP TABLE dbo.T; CREATE TABLE dbo.T (N int)");
    wait_until_done(&rig, 15);

    daemon.wait_until_ready();
    assert_eq!(rig.db.sql("SELECT COUNT(*), MIN(N), MAX(N) FROM dbo.T"), ["11|259|269"]);
    assert_reasons(&rig, &[(1, "range"), (2, "range"), (3, "range")]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn with_a_limit_of_zero_each_bad_message_holds_until_it_is_parked_by_hand() {
    let (rig, _) = table_rig("N int PRIMARY KEY", "");
    let config = limited(&rig, 0);
    rig.topic.produce([r#"{"n":1}"#, r#"{"n":"private"}"#, r#"{"n":1}"#, r#"{"n":2}"#]);
    let park = |offset: &str| {
        let arguments = ["dead-letters", "park", "--topic", rig.topic.name(), "--partition", "0", "--offset", offset];
        rig.command(&arguments, &config).run()
    };
    let daemon = rig.start(&config);

    wait_until_held_at(&daemon, 1);
    assert_eq!(rig.db.dead_letters(), []);
    park("2").expect_code(1).expect_mention("is at offset 1");
    park("1").expect_code(0);
    wait_until_held_at(&daemon, 2);
    park("2").expect_code(0);
    wait_until_done(&rig, 4);

    assert_eq!(rig.db.sql("SELECT N FROM dbo.T ORDER BY N"), ["1", "2"]);
    assert_reasons(&rig, &[(1, "dead-letters park"), (2, "dead-letters park")]);
    assert_eq!(rig.db.dead_letters()[0].value.as_deref(), Some(&br#"{"n":"private"}"#[..]));
    assert!(!daemon.stop().log().contains("private"));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_message_past_a_limit_is_parked_with_the_limits_name_and_replays_once_that_is_raised() {
    let (rig, config) = numbers_rig(setup());
    let nested = format!(r#"{{"n":500,"deep":{}{}}}"#, "[".repeat(128), "]".repeat(128));
    rig.topic.produce([batch(0..500), nested.into(), batch(501..502)]);

    rig.catch_up(&config.clone().set("limits.message", "2 KiB").set("database.workers", 1));
    assert_reasons(&rig, &[(0, "limits.message"), (1, "limits.nesting")]);

    rig.command(&["dead-letters", "replay"], &config.set("limits.nesting", 129)).run().expect_code(0);
    assert_stored_once(&rig, 0..502);
}
