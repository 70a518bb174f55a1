//! The `dead-letters` commands.

use std::time::Duration;

use rig::stand_in::{Effect, Fault, On};
use rig::{Command, Config, Message, Rig, Setup, wait_for};
use serde_json::{Value, json};

use crate::support::*;

fn letters(rig: &Rig, config: &Config, arguments: &[&str]) -> Command {
    rig.command(&[&["dead-letters"], arguments].concat(), config)
}

/// Parks a message for each number by means of a wrong mapping. The config has the right one.
fn parked(setup: Setup, count: usize) -> (Rig, Config) {
    let (rig, config) = numbers_rig(setup);
    rig.topic.produce(singles(0..count));
    let wrong = rig.config(&format!("max_parked_in_a_row = {count}\n{NUMBERS_ROUTE}columns.N = '$.wrong'"));
    rig.catch_up(&wrong.set("database.workers", 1));
    assert_eq!(rig.db.count("kafka2mssql.dead_letters"), count);
    (rig, config)
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn each_filter_narrows_the_list_and_purge_asks_first() {
    let (rig, config) = numbers_rig(setup().partitions(2));
    let messages = [(0, "{"), (0, r#"{"n":"50%_off"}"#), (1, r#"{"n":1.5}"#)];
    rig.topic.produce(messages.map(|(partition, value)| Message::new(value).partition(partition)));
    rig.catch_up(&config.clone().set("database.workers", 1));
    let run = |arguments: &[&str]| letters(&rig, &config, arguments);
    let listed = |filter: &[&str]| {
        let table = run(&[&["list"], filter].concat()).run().expect_code(0).stdout;
        let place = |line: &str| line.split_whitespace().skip(2).take(2).collect::<Vec<_>>().join("@");
        let mut places: Vec<_> = table.lines().skip(1).map(place).collect();
        places.sort();
        places.join(" ")
    };

    assert_eq!(listed(&["--topic", rig.topic.name(), "--since", "1h", "--until", "2999-01-01T00:00Z"]), "0@0 0@1 1@0");
    assert_eq!(listed(&["--partition", "0", "--kind", "bad_value"]), "0@1");
    assert_eq!(listed(&["--partition", "0", "--limit", "1"]), "0@0");
    assert_eq!(listed(&["--reason", "%_OFF"]), "0@1");
    for nothing in [["--topic", "other"], ["--until", "1h"], ["--since", "2999-01-01T00:00Z"], ["--id", "99"]] {
        assert_eq!(listed(&nothing), "", "{nothing:?}");
    }

    run(&["purge"]).run().expect_code(1).expect_mention("Delete 3 dead letters for good?");
    run(&["purge"]).stdin("n\n").run().expect_code(1);
    letters(&rig, &config.clone().set("kafka.group", "other"), &["purge", "--yes"]).run().expect_code(0);
    assert_eq!(rig.db.dead_letters().len(), 3);
    run(&["purge", "--kind", "malformed"]).stdin("y\n").run().expect_code(0);
    run(&["purge", "--partition", "1", "--yes"]).run().expect_code(0);
    assert_reasons(&rig, &[(1, "50%_off")]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn empty_and_binary_keys_and_headers_survive_export_and_replay() {
    let (rig, config) = table_rig(
        "N int, K varbinary(9), H varbinary(9), At bigint",
        "columns = { K = { kafka = 'key' }, H = { header = 'h' }, At = { kafka = 'offset' } }",
    );
    let bad = || Message::new(r#"{"n":"x"}"#);
    rig.topic.produce([bad().key([0xFF, 0]).header("h", [0xFE, 0]), bad().key("").header("h", ""), Message::new("")]);
    rig.catch_up(&config.clone().set("database.workers", 1));
    let run = |arguments: &[&str]| letters(&rig, &config, arguments);

    let export = run(&["export"]).run().expect_code(0).stdout;
    let exported: Vec<Value> = export.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let parts: Vec<_> = exported.iter().map(|one| json!([one["key"], one["headers"], one["value"]])).collect();
    let expected = [
        json!([{"base64": "/wA="}, [["h", {"base64": "/gA="}]], r#"{"n":"x"}"#]),
        json!(["", [["h", ""]], r#"{"n":"x"}"#]),
        json!([null, [], ""]),
    ];
    assert_eq!(parts, expected);
    let ids: Vec<String> = exported.iter().map(|one| one["id"].to_string()).collect();
    assert_eq!(run(&["show", &ids[0], "--value"]).run().expect_code(0).stdout, r#"{"n":"x"}"#);
    run(&["show", &ids[0]]).run().expect_code(0).expect_mention("not a number").expect_mention("/wA=");
    run(&["show", "99"]).run().expect_code(1).expect_mention("no dead letter 99");

    let correct = |id: &str, value: &str| run(&["replay", "--id", id, "--value-file", "v"]).file("v", value).run();
    let before = rig.db.dead_letters();
    correct(&ids[0], r#"{"n":0.5}"#).expect_code(1).expect_mention("not a whole number");
    assert_eq!(rig.db.dead_letters(), before, "a wrong correction leaves the letter as it was");
    for id in &ids {
        correct(id, "{\"n\":7}\r\n").expect_code(0);
    }
    assert_eq!(rig.db.sql("SELECT * FROM dbo.T ORDER BY At"), ["7|0xFF00|0xFE00|0", "7|0x|0x|1", "7|NULL|NULL|2"]);
    assert_eq!(rig.db.dead_letters(), []);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_letter_that_is_still_refused_stays_with_its_new_reason_and_the_others_go_in() {
    let (rig, config) = parked(setup(), 10);
    rig.db.sql("DROP TABLE dbo.Numbers; CREATE TABLE dbo.Numbers (N int PRIMARY KEY)");
    rig.db.sql("INSERT INTO dbo.Numbers VALUES (4)");

    letters(&rig, &config, &["replay"]).run().expect_code(1).expect_mention("Replayed 9 dead letters");

    assert_eq!(rig.db.count("dbo.Numbers"), 10);
    assert_reasons(&rig, &[(4, "2627")]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_letter_that_meets_an_unknown_error_does_not_keep_the_others_out() {
    let (rig, config) = parked(setup().stand_in(), 2);
    // Both letters together, and then the first alone.
    let effect = Effect::Error { number: 6522, message: "A .NET Framework error occurred.".into() };
    rig.db.stand_in().script(Fault { on: On::BulkLoad, times: 2, effect });

    letters(&rig, &config, &["replay"]).run().expect_code(1).expect_mention(".NET Framework");

    assert_eq!(rig.db.sql("SELECT N FROM dbo.Numbers"), ["1"]);
    assert_eq!(rig.db.dead_letters().len(), 1);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_replay_outlasts_a_few_deadlocks_but_not_endless_ones() {
    let (rig, config) = parked(setup().stand_in(), 2);
    let effect = Effect::Error { number: 1205, message: "Chosen as the deadlock victim.".into() };
    rig.db.stand_in().script(Fault { on: On::BulkLoad, times: 15, effect });

    letters(&rig, &config, &["replay"]).run().expect_code(1).expect_mention("deadlock");
    letters(&rig, &config, &["replay"]).run().expect_code(0);

    assert_stored_once(&rig, 0..2);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_replay_that_is_killed_or_never_hears_of_its_commit_doubles_nothing() {
    let (rig, config) = parked(setup().stand_in(), 20);
    let (server, replay) = (rig.db.stand_in(), || letters(&rig, &config, &["replay"]));

    // Its rows are in, and its letters are not yet out.
    let on = On::Statement("DELETE FROM kafka2mssql.dead_letters".into());
    server.script(Fault { on, times: 1, effect: Effect::Stall(Duration::from_secs(3)) });
    let doomed = replay().spawn();
    wait_for("it to get that far", || server.faults_left() == 0);
    doomed.kill();
    server.script(Fault { on: On::Commit, times: 1, effect: Effect::LoseReply });
    replay().run().expect_code(1);
    replay().run().expect_code(0);

    assert_stored_once(&rig, 0..20);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_letter_that_would_give_no_row_stays() {
    let (rig, config) = parked(setup(), 1);
    let replay =
        |id| letters(&rig, &config, &["replay", "--id", id, "--value-file", "empty.json"]).file("empty.json", "[]");

    replay("1").run().expect_code(1).expect_mention("would give no row");
    letters(&rig, &config, &["replay", "--id", "2"])
        .run()
        .expect_code(1)
        .expect_mention("no dead letter has that --id");

    assert_eq!(rig.db.dead_letters()[0].value.as_deref(), Some(&br#"[{"n":0}]"#[..]));
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn replays_at_the_same_time_double_nothing() {
    let (rig, config) = parked(setup(), 2_100);

    let replays = [(); 3].map(|()| letters(&rig, &config, &["replay"]).spawn());

    replays.into_iter().for_each(|replay| drop(replay.wait().expect_code(0)));
    assert_stored_once(&rig, 0..2_100);
}
