//! Tables as they really are: each row is the one that `INSERT` would have made.

mod real_server {
    use rig::{Config, Message, Rig, wait_for};

    use crate::support::*;

    /// `script` makes `dbo.T`, and `mapping` is the TOML that follows the table's name.
    fn scripted(script: &str, mapping: &str) -> (Rig, Config) {
        let rig = setup().real_server().start();
        rig.db.script(script);
        let config = rig.config(&format!("[[route.table]]\nname = 'dbo.T'\n{mapping}")).set("database.workers", 1);
        (rig, config)
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn an_identity_is_left_to_the_server_unless_it_is_listed() {
        let (rig, config) = scripted(
            "CREATE TABLE dbo.T (Id int IDENTITY(10, 5), N int)
             CREATE TABLE dbo.Kept (Id int IDENTITY PRIMARY KEY, N int)
             CREATE TABLE dbo.KeptToo (Id int IDENTITY PRIMARY KEY, N int)",
            "[[route.table]]\nname = 'dbo.Kept'\ncolumns.Id = '$.id'
             [[route.table]]\nname = 'dbo.KeptToo'\ncolumns.Id = '$.id'",
        );
        rig.topic.produce([r#"{"id":70,"n":1}"#, r#"{"id":70,"n":2}"#, r#"{"n":3}"#, r#"{"id":7,"n":4}"#]);

        rig.catch_up(&config);

        assert_eq!(rig.db.sql("SELECT N FROM dbo.T WHERE Id >= 10 AND Id % 5 = 0 ORDER BY Id"), ["1", "4"]);
        for table in ["Kept", "KeptToo"] {
            assert_eq!(rig.db.sql(&format!("SELECT Id, N FROM dbo.{table} ORDER BY N")), ["70|1", "7|4"]);
        }
        assert_reasons(&rig, &[(1, "2627"), (2, "needs a value")]);
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn an_exhausted_identity_holds_and_parks_nothing() {
        let (rig, config) = scripted("CREATE TABLE dbo.T (Id smallint IDENTITY(32766, 1), N int)", "");
        rig.topic.produce([batch(0..5)]);
        let daemon = rig.start(&config);

        wait_for("the hold to show", || daemon.get("/readyz").is_some_and(|(_, why)| why.contains("error")));

        assert_eq!((rig.db.count("dbo.T"), rig.db.dead_letters()), (0, vec![]));
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn absent_fields_and_nulls_mix_in_order_whatever_the_default() {
        let (rig, config) = scripted(
            "CREATE SEQUENCE dbo.Tickets START WITH 1000
             GO
             CREATE TABLE dbo.T (Id int IDENTITY, N int, Word nvarchar(9) DEFAULT 'it''s', Fresh uniqueidentifier DEFAULT NEWID(),
                 Rising uniqueidentifier DEFAULT NEWSEQUENTIALID(), Ticket bigint DEFAULT (NEXT VALUE FOR dbo.Tickets))",
            "",
        );
        const GUID: &str = "6F9619FF-8B86-D011-B42D-00C04FC964FF";
        let given = [("word", "w"), ("fresh", GUID), ("rising", GUID), ("ticket", "7")];
        // Each of the 81 rows has another mix of absent, null and given.
        let states = |n: usize| [1, 3, 9, 27].map(|place| n / place % 3);
        rig.topic.produce((0..81).map(|n| {
            let fields = given.iter().zip(states(n)).map(|((name, value), state)| match state {
                0 => String::new(),
                1 => format!(r#","{name}":null"#),
                _ => format!(r#","{name}":"{value}""#),
            });
            format!(r#"{{"n":{n}{}}}"#, fields.collect::<String>())
        }));

        rig.catch_up(&config);

        let rows = rig.db.sql("SELECT Word, Fresh, Rising, Ticket FROM dbo.T ORDER BY Id");
        let state =
            |(cell, (_, value)): (&str, (&str, &str))| usize::from(cell == "NULL") + 2 * usize::from(cell == value);
        let found: Vec<Vec<_>> = rows.iter().map(|row| row.split('|').zip(given).map(state).collect()).collect();
        assert_eq!(found, (0..81).map(states).collect::<Vec<_>>());
        assert_eq!(rig.db.count("dbo.T WHERE Word = 'it''s'"), 27);
        let distinct = "SELECT COUNT(DISTINCT Fresh), COUNT(DISTINCT Rising), COUNT(DISTINCT Ticket) FROM dbo.T";
        assert_eq!(rig.db.sql(distinct), ["28|28|28"], "each row gets a default of its own");
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn a_default_that_is_too_long_for_its_column_is_refused_and_not_cut() {
        let (rig, config) = scripted("CREATE TABLE dbo.T (N int, Code varchar(3) DEFAULT DB_NAME())", "");
        rig.topic.produce([r#"[{"n":1,"code":"a"},{"n":2}]"#, r#"{"n":3,"code":"b"}"#]);

        rig.catch_up(&config);

        assert_eq!(rig.db.sql("SELECT N, Code FROM dbo.T"), ["3|b"]);
        assert_reasons(&rig, &[(0, "dbo.T")]);
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn a_check_and_a_filtered_index_park_only_the_messages_that_break_them_and_the_log_quotes_none() {
        let (rig, config) = scripted(
            "CREATE TABLE dbo.T (N int CONSTRAINT positive CHECK (N > 0), Code varchar(20), Live bit)
             CREATE UNIQUE INDEX one_live ON dbo.T (Code) WHERE Live = 1",
            "",
        );
        let row = |n: i32, live: u8| format!(r#"{{"n":{n},"code":"private-4417","live":{live}}}"#);
        rig.topic.produce([row(1, 1), row(-2, 0), row(3, 0), row(4, 1), row(5, 0)]);

        let log = rig.catch_up(&config).log();

        assert_eq!(rig.db.sql("SELECT N FROM dbo.T ORDER BY N"), ["1", "3", "5"]);
        assert_reasons(&rig, &[(1, "positive"), (3, "one_live")]);
        assert!(log.contains("commonest reason") && !log.contains("private-4417"), "{log}");
        assert_eq!(rig.db.count("sys.check_constraints WHERE is_not_trusted = 1"), 0);
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn a_trigger_that_throws_raises_or_rolls_back_parks_only_its_message() {
        let (rig, config) = scripted(
            "CREATE TABLE dbo.T (N int)
             CREATE TABLE dbo.Later (N int)
             GO
             CREATE TRIGGER dbo.Guard ON dbo.T AFTER INSERT AS BEGIN
                 IF EXISTS (SELECT 1 FROM inserted WHERE N = 1) THROW 50002, 'one is private', 1;
                 IF EXISTS (SELECT 1 FROM inserted WHERE N = 3) RAISERROR('three is private', 16, 1);
                 IF EXISTS (SELECT 1 FROM inserted WHERE N = 5) ROLLBACK;
             END",
            "[[route.table]]\nname = 'dbo.Later'",
        );
        rig.topic.produce(singles(0..7));

        let log = rig.catch_up(&config).log();

        for table in ["T", "Later"] {
            assert_eq!(rig.db.sql(&format!("SELECT N FROM dbo.{table} ORDER BY N")), ["0", "2", "4", "6"]);
        }
        assert_reasons(&rig, &[(1, "one is private"), (3, "three is private"), (5, "3609")]);
        assert!(!log.contains("private"), "{log}");
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn an_instead_of_trigger_takes_the_rows() {
        let (rig, config) = scripted(
            &format!(
                "CREATE TABLE dbo.T (N int) {NUMBERS}
                 GO
                 CREATE TRIGGER dbo.Divert ON dbo.T INSTEAD OF INSERT AS INSERT INTO dbo.Numbers (N) SELECT N FROM inserted"
            ),
            "",
        );
        rig.topic.produce(batches(0..30, 10));

        rig.catch_up(&config);

        assert_eq!(rig.db.count("dbo.T"), 0);
        assert_stored_once(&rig, 0..30);
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn a_table_may_have_any_name_and_any_schema() {
        let rig = setup().real_server().start();
        rig.db.script(
            "CREATE SCHEMA [my schema]
             GO
             CREATE TABLE [my schema].[it's a.table] ([select] int, [unit price] int DEFAULT 5, [größe; --] int, seq int)",
        );
        let config = rig.config("[[route.table]]\nname = \"[my schema].[it's a.table]\"").set("database.workers", 1);

        // The first is loaded directly, and the second staged.
        for price in ["2", "null"] {
            rig.topic.produce([format!(r#"{{"select":1,"unit price":{price},"größe; --":3,"seq":4}}"#)]);
            rig.catch_up(&config);
        }

        assert_eq!(rig.db.sql("SELECT * FROM [my schema].[it's a.table] ORDER BY 2"), ["1|NULL|3|4", "1|2|3|4"]);
    }

    /// On SQL Server such a login cannot read the default's text either.
    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn select_and_insert_on_the_table_are_enough() {
        const PASSWORD: &str = "Only-for-this-test-5521";
        let (rig, config) = scripted("CREATE TABLE dbo.T (Id int IDENTITY, N int CHECK (N >= 0), M int DEFAULT 9)", "");
        let login = rig.group.name();
        rig.command(&["migrate"], &config).run().expect_code(0);
        rig.db.sql(&format!("CREATE LOGIN {login} WITH PASSWORD = '{PASSWORD}'"));
        rig.db.script(&format!(
            "CREATE USER {login} FOR LOGIN {login}
             GO
             GRANT SELECT, INSERT ON dbo.T TO {login}
             GRANT SELECT ON kafka2mssql.schema_versions TO {login}
             GRANT SELECT, INSERT, UPDATE ON kafka2mssql.checkpoints TO {login}
             GRANT SELECT, INSERT ON kafka2mssql.dead_letters TO {login}"
        ));
        let config = config.connection(&rig.db.connection_string().with("user id", login).with("password", PASSWORD));

        let exits = [r#"{"n":0}"#, r#"[{"n":1,"m":null},{"n":2},{"n":3,"m":3}]"#, r#"{"n":-1}"#].map(|message| {
            rig.topic.produce([message]);
            rig.try_catch_up(&config)
        });
        wait_for("its sessions to end", || rig.db.try_sql(&format!("DROP LOGIN {login}")).is_ok());

        exits.into_iter().for_each(|exit| drop(exit.expect_code(0)));
        assert_eq!(rig.db.sql("SELECT N, M FROM dbo.T ORDER BY Id"), ["0|9", "1|NULL", "2|9", "3|3"]);
        assert_reasons(&rig, &[(2, "547")]);
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn a_foreign_key_waits_for_a_parent_that_another_route_feeds_but_not_for_ever() {
        let (rig, alone) = scripted(
            "CREATE TABLE dbo.Parents (N int PRIMARY KEY)
             CREATE TABLE dbo.T (N int CONSTRAINT Has_Parent REFERENCES dbo.Parents (N))",
            "",
        );
        let parents = rig.kafka.create_topic(&format!("{}-parents", rig.topic.name()), 1, &[]);
        let both = |wait: &str| {
            let route = format!(
                "wait_for_parent = '{wait}'\n[[route.table]]\nname = 'dbo.T'
                 [[route]]\ntopic = '{}'\n[[route.table]]\nname = 'dbo.Parents'",
                parents.name()
            );
            rig.config(&route).set("database.workers", 1)
        };

        rig.topic.produce(singles(1..2));
        let daemon = rig.start(&both("1h"));
        wait_for("the wait to show", || daemon.get("/readyz").is_some_and(|(_, why)| why.contains("wait_for_parent")));
        parents.produce(singles(1..2));
        wait_until_done(&rig, 1);
        daemon.stop();

        rig.topic.produce(singles(2..4).chain(singles(1..2)));
        rig.catch_up(&both("1s"));
        rig.topic.produce(singles(4..5));
        let log = rig.catch_up(&alone).log();

        assert!(!log.contains("wait_for_parent"), "with no route to feed it, no parent can come: {log}");
        assert_eq!(rig.db.sql("SELECT N FROM dbo.T"), ["1", "1"]);
        assert_reasons(&rig, &[(1, "has_parent"), (2, "has_parent"), (4, "has_parent")]);
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn a_foreign_key_waits_for_a_parent_on_another_topic_of_its_own_route() {
        let (rig, _) = scripted("CREATE TABLE dbo.T (N int PRIMARY KEY, P int REFERENCES dbo.T (N))", "");
        let parents = rig.kafka.create_topic(&format!("{}-parents", rig.topic.name()), 1, &[]);
        let topics = [rig.topic.name(), parents.name()];
        let route = format!("[[route]]\ntopic = {topics:?}\nwait_for_parent = '1h'\ntable = [{{ name = 'dbo.T' }}]");
        rig.topic.produce([r#"{"n": 2, "p": 1}"#]);

        let daemon = rig.start(&rig.adopt(&route).set("database.workers", 1));
        wait_for_trouble(&daemon, "wait_for_parent");
        parents.produce(singles(1..2));

        wait_until_done(&rig, 1);
        assert_eq!(rig.db.sql("SELECT N, P FROM dbo.T ORDER BY N"), ["1|NULL", "2|1"]);
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn a_row_may_point_to_a_later_row_of_its_message_however_far() {
        let (rig, config) = scripted("CREATE TABLE dbo.T (N int PRIMARY KEY, P int REFERENCES dbo.T (N))", "");
        let rows: Vec<String> = (1..=30).map(|n| format!(r#"{{"n": {n}, "p": 30}}"#)).collect();
        let family = format!("[{}]", rows.join(","));
        rig.topic.produce(singles(0..1).chain([Message::tombstone("a"), family.into(), Message::tombstone("b")]));

        rig.catch_up(&config.set("database.rows_per_statement", 2));

        assert_eq!((rig.db.count("dbo.T"), rig.db.dead_letters()), (31, vec![]));
    }
}
