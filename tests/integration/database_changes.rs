//! What others do to the database while the daemon runs.

use std::time::Duration;

use rig::stand_in::{Effect, Fault, On};
use rig::wait_for;

use crate::support::*;

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn an_altered_table_is_followed_with_no_restart() {
    let (rig, config) = table_rig("N int, Price decimal(9, 2)", "");
    let _daemon = rig.start(&config.set("database.workers", 1));
    let mut sent = 0;
    let mut store = |message: &str| {
        rig.topic.produce([message]);
        sent += 1;
        wait_until_done(&rig, sent);
    };

    store(r#"{"n":1,"price":1.2345,"note":"early"}"#);
    rig.db.sql("ALTER TABLE dbo.T ADD Note nvarchar(9)");
    store(r#"{"n":2,"price":1.2345,"note":"late"}"#);
    rig.db.sql("ALTER TABLE dbo.T ADD CONSTRAINT Positive CHECK (N > 0)");
    store(r#"{"n":-3}"#);
    if rig.db.try_sql("ALTER TABLE dbo.T ALTER COLUMN Price decimal(11, 4)").is_err() {
        // Not every engine can alter a column.
        rig.db.script("ALTER TABLE dbo.T DROP COLUMN Price\nGO\nALTER TABLE dbo.T ADD Price decimal(11, 4)");
    }
    store(r#"{"n":4,"price":1.2345}"#);

    assert_eq!(rig.db.sql("SELECT N, Note FROM dbo.T ORDER BY N"), ["1|NULL", "2|late", "4|NULL"]);
    assert_eq!(rig.db.sql("SELECT Price FROM dbo.T WHERE N = 4"), ["1.2345"]);
    assert_eq!(rig.db.dead_letters().iter().map(|letter| letter.offset).collect::<Vec<_>>(), [2]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_restore_takes_a_quiet_partition_and_kafkas_offset_back_with_it() {
    let (rig, config) = numbers_rig(setup());
    rig.topic.produce(singles(0..5));
    let _daemon = rig.start(&config.set("database.workers", 1));
    wait_until_done(&rig, 5);
    let token = rig.db.sql("SELECT token FROM kafka2mssql.checkpoints").remove(0);
    rig.topic.produce(singles(5..10));
    wait_until_done(&rig, 10);

    // While the table is missing, the daemon cannot catch up before we have looked.
    rig.db.sql("DROP TABLE dbo.Numbers");
    rig.db.sql(&format!("UPDATE kafka2mssql.checkpoints SET next_offset = 5, token = {token}"));
    wait_until_done(&rig, 5);
    rig.db.sql(NUMBERS);

    wait_until_done(&rig, 10);
    assert_stored_once(&rig, 5..10);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_checkpoint_that_vanishes_halts_its_partition() {
    let (rig, config) = numbers_rig(setup());
    rig.topic.produce(singles(0..5));
    let daemon = rig.start(&config.set("database.workers", 1));
    wait_until_done(&rig, 5);

    rig.db.sql("DELETE FROM kafka2mssql.checkpoints");
    rig.topic.produce(singles(5..10));

    wait_for_trouble(&daemon, "the checkpoint is gone");
    assert_stored_once(&rig, 0..5);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn under_delayed_durability_each_commit_flushes_the_log() {
    let (rig, config) = numbers_rig(setup().stand_in());
    let server = rig.db.stand_in();
    server.claim_delayed_durability();
    rig.topic.produce(singles(0..1));
    let _daemon = rig.start(&config);
    wait_until_done(&rig, 1);

    server.script(Fault { on: On::Statement("sp_flush_log".into()), times: 2, effect: Effect::Stall(Duration::ZERO) });
    for n in 1..3 {
        rig.topic.produce(singles(n..n + 1));
        wait_until_done(&rig, n as i64 + 1);
    }

    assert_eq!(server.faults_left(), 0);
    assert_stored_once(&rig, 0..3);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_denied_permission_holds_and_names_the_remedy() {
    let (rig, config) = numbers_rig(setup().stand_in());
    let mut daemon = rig.start(&config);
    daemon.wait_until_ready();

    let effect = Effect::Error { number: 229, message: "The INSERT permission was denied.".into() };
    rig.db.stand_in().script(Fault { on: On::Statement("INSERT BULK".into()), times: 3, effect });
    rig.topic.produce(singles(0..5));

    wait_until_done(&rig, 5);
    assert!(daemon.log().contains("names the missing GRANT"), "{}", daemon.log());
    assert_stored_once(&rig, 0..5);
}

mod real_server {
    use super::*;

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn a_revoked_permission_holds_until_it_is_granted_again() {
        let (rig, config) = numbers_rig(setup().real_server());
        rig.command(&["migrate"], &config).run().expect_code(0);
        let (user, password) = (rig.group.name(), format!("Pw-1{}", fastrand::u64(..)));
        rig.db.sql(&format!("CREATE LOGIN {user} WITH PASSWORD = '{password}'"));
        rig.db.sql(&format!("CREATE USER {user} FOR LOGIN {user}"));
        rig.db.sql(&format!("GRANT SELECT, INSERT, UPDATE, DELETE ON SCHEMA::kafka2mssql TO {user}"));
        rig.db.sql(&format!("GRANT SELECT, INSERT ON dbo.Numbers TO {user}"));
        let connection = rig.db.connection_string().with("user id", user).with("password", &password);
        let mut daemon = rig.start(&config.connection(&connection).set("database.workers", 1));
        daemon.wait_until_ready();

        rig.db.sql(&format!("REVOKE INSERT ON dbo.Numbers FROM {user}"));
        rig.topic.produce(singles(0..5));
        wait_for_trouble(&daemon, "is held");
        assert_eq!(rig.db.count("dbo.Numbers"), 0);
        rig.db.sql(&format!("GRANT INSERT ON dbo.Numbers TO {user}"));

        wait_until_done(&rig, 5);
        daemon.stop();
        assert_stored_once(&rig, 0..5);
        wait_for("the login to be free", || rig.db.try_sql(&format!("DROP LOGIN {user}")).is_ok());
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn a_lock_time_out_holds_and_names_the_blocking_session() {
        let rig = setup().real_server().start();
        rig.db.sql("CREATE TABLE dbo.Numbers (N int NOT NULL PRIMARY KEY)");
        let mut daemon =
            rig.start(&rig.config(NUMBERS_ROUTE).set("database.workers", 1).set("database.lock_timeout", "3s"));
        daemon.wait_until_ready();

        let session = rig.db.sql("BEGIN TRANSACTION; INSERT INTO dbo.Numbers VALUES (2); SELECT @@SPID").remove(0);
        rig.topic.produce([batch(0..5)]);
        // Babelfish's `sysprocesses` calls any session a blocker that shares a lock, so it may name another.
        let which = if rig.db.skips_on_babelfish("which session blocks") { String::new() } else { session + " " };
        wait_for_trouble(&daemon, &format!("blocked by session {which}"));
        rig.db.sql("ROLLBACK");

        wait_until_done(&rig, 1);
        assert_stored_once(&rig, 0..5);
    }
}
