//! A message that cannot be stored is kept whole, with the reason, and the rest go on.

use std::time::Duration;

use rig::stand_in::{Effect, Fault, On};
use rig::{DeadLetter, Message, wait_for};

use crate::support::*;

/// Ignores case, because some servers' catalogs give every name in lower case.
#[track_caller]
fn assert_reason_names(letter: &DeadLetter, name: &str) {
    assert!(letter.reason.to_lowercase().contains(&name.to_lowercase()), "no {name} in: {}", letter.reason);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_bad_message_is_parked_once_with_its_key_headers_and_reason() {
    let (rig, config) = table_rig("N int NOT NULL, Weight int", "");
    let value = r#"[{"n":1,"weight":5},{"n":2,"weight":"heavy"}]"#;
    let bad = Message::new(value).key([0xFF, 0, 1]).header("trace", "t-17").header("sender", "scales");
    rig.topic.produce([batch(0..1), bad, batch(3..4)]);

    rig.catch_up(&config);
    rig.catch_up(&config);

    assert_eq!(rig.db.sql("SELECT N FROM dbo.T ORDER BY N"), ["0", "3"], "its good row must not be stored either");
    let letters = rig.db.dead_letters();
    let [letter] = &letters[..] else { panic!("expected one dead letter: {letters:?}") };
    assert_eq!((letter.topic.as_str(), letter.partition, letter.offset), (rig.topic.name(), 0, 1));
    assert_eq!(letter.key.as_deref(), Some(&[0xFF, 0, 1][..]));
    assert_eq!(letter.value.as_deref(), Some(value.as_bytes()));
    assert_eq!(letter.headers, r#"[["trace","t-17"],["sender","scales"]]"#);
    for name in ["dbo.T", "Weight", "$[1]"] {
        assert_reason_names(letter, name);
    }
    assert_eq!(rig.group.committed(&rig.topic), 3);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_value_that_does_not_fit_is_never_cut_or_wrapped_and_the_reason_names_its_column() {
    let (rig, config) = table_rig("Needed int NOT NULL, Tiny tinyint, Code nvarchar(3), Cost decimal(4,2)", "");
    let cases = [
        (r#"{"needed":1,"tiny":256}"#, "Tiny"),
        (r#"{"needed":1,"tiny":7.5}"#, "Tiny"),
        (r#"{"needed":1,"code":"four"}"#, "Code"),
        (r#"{"needed":1,"cost":99.995}"#, "Cost"),
        (r#"{"needed":null}"#, "Needed"),
        (r#"{"tiny":1}"#, "Needed"),
    ];
    rig.topic.produce(cases.map(|(message, _)| message));

    rig.catch_up(&config);

    let letters = rig.db.dead_letters();
    assert_eq!((rig.db.count("dbo.T"), letters.len()), (0, cases.len()));
    for (letter, (_, column)) in letters.iter().zip(cases) {
        assert_reason_names(letter, column);
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn what_is_not_json_or_matches_no_column_is_parked_byte_for_byte() {
    let (rig, config) = table_rig("N int", "");
    // Past the 64 KiB at which a bulk load of varbinary(max) gives up.
    let large: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    let values =
        [br#"{"n":"#.to_vec(), br#"{"n":1} trailing"#.to_vec(), br#"{"other":1}"#.to_vec(), b"17".to_vec(), large];
    rig.topic.produce(values.clone());

    rig.catch_up(&config);

    let parked: Vec<_> = rig.db.dead_letters().into_iter().map(|letter| letter.value).collect();
    assert!(parked == values.map(Some), "lengths: {:?}", parked.iter().flatten().map(Vec::len).collect::<Vec<_>>());
    assert_eq!(rig.db.count("dbo.T"), 0);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_long_run_of_letters_of_all_sizes_is_kept_whole_in_order_and_dated() {
    let (rig, config) = table_rig("N int", "");
    let value = |nth: usize| vec![0xFF; if nth == 100 { 70_000 } else { nth }];
    let key = |nth: usize| (!nth.is_multiple_of(3)).then(|| vec![0xFE; nth % 2]);
    let message =
        |nth| key(nth).into_iter().fold(Message::new(value(nth)).header("nth", format!("é{nth}")), Message::key);
    rig.topic.produce((0..200).map(message));
    let stand_in = rig.db.is_stand_in().then(|| rig.db.stand_in());
    let effect = Effect::Stall(Duration::ZERO);
    stand_in.inspect(|server| server.script(Fault { on: On::BulkLoad, times: 1, effect }));

    rig.catch_up(&rig.config("max_parked_in_a_row = 200\n[[route.table]]\nname = 'dbo.T'"));

    assert!(stand_in.is_none_or(|server| server.faults_left() == 0), "no letter went in a bulk load");
    let letters = rig.db.dead_letters().into_iter().map(|letter| (letter.key, letter.value, letter.headers));
    assert!(letters.eq((0..200).map(|nth| (key(nth), Some(value(nth)), format!(r#"[["nth","é{nth}"]]"#)))));
    let offsets = rig.db.sql("SELECT kafka_offset FROM kafka2mssql.dead_letters ORDER BY id");
    assert!(offsets.into_iter().eq((0..200).map(|offset| offset.to_string())));
    let recent = ["dead-letters", "list", "--since", "10min", "--until", "0s", "--kind", "malformed"];
    rig.command(&recent, &config).run().expect_code(0).expect_mention("of 200 dead letters");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_message_that_is_bad_for_one_table_leaves_no_row_in_any() {
    let (rig, config) = table_rig("N int", "[[route.table]]\nname = 'dbo.Parts'\nrows = '$.parts'");
    rig.db.sql("CREATE TABLE dbo.Parts (Size int)");
    rig.topic.produce([r#"{"n":1,"parts":[{"size":"XL"}]}"#, r#"{"n":2,"parts":[{"size":20}]}"#]);

    rig.catch_up(&config);

    assert_eq!(rig.db.sql("SELECT N FROM dbo.T; SELECT Size FROM dbo.Parts"), ["2", "20"]);
    assert_eq!(rig.db.dead_letters().len(), 1);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_tombstone_is_counted_and_skipped() {
    let (rig, config) = numbers_rig(setup());
    rig.topic.produce([batch(0..1), Message::tombstone("a"), batch(1..2), Message::tombstone("b")]);
    let daemon = rig.start(&config);

    wait_until_done(&rig, 4);

    assert_stored_once(&rig, 0..2);
    let tombstones = r#"kafka2mssql_skipped_messages_total{cause="tombstone"}"#;
    wait_for("both to be counted", || daemon.metric(tombstones) == Some(2.0));
}
