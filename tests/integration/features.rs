//! SQL Server's less common kinds of column, table and database.

use crate::support::*;

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn rows_follow_a_synonym_to_its_table_and_then_to_another() {
    let rig = setup().start();
    if rig.db.skips_on_babelfish("synonyms") {
        return;
    }
    rig.db.sql("CREATE TABLE dbo.Old (N int); CREATE TABLE dbo.New (N int); CREATE SYNONYM Live FOR dbo.Old");
    let config = rig.config("table = [{ name = 'Live' }]");
    let daemon = rig.start(&config);
    rig.topic.produce(singles(0..1));
    wait_until_done(&rig, 1);

    rig.db.sql("BEGIN TRANSACTION; DROP SYNONYM Live; CREATE SYNONYM Live FOR dbo.New; COMMIT");
    rig.topic.produce(singles(1..2));
    wait_until_done(&rig, 2);
    daemon.stop();

    assert_eq!([rig.db.sql("SELECT N FROM dbo.Old"), rig.db.sql("SELECT N FROM dbo.New")], [["0"], ["1"]]);
    rig.command(&["check"], &config).run().expect_code(0);
    rig.db.sql("DROP TABLE dbo.New");
    rig.command(&["check"], &config).run().expect_code(2).expect_mention("for which Live is a synonym");
}

mod real_server {
    use rig::Rig;

    use crate::support::*;

    /// The messages go into `dbo.T`, once by the direct path if it allows that, and once staged.
    #[track_caller]
    fn assert_stored(rig: &Rig, messages: &[&str], columns: &str, expected: &[&str]) {
        for mode in ["mode = 'insert'", "mode = 'insert_new'\nkey = 'N'"] {
            rig.topic.produce(messages.iter().copied());
            rig.catch_up(&rig.config(&format!("[[route.table]]\nname = 'dbo.T'\n{mode}")).set("database.workers", 1));
            assert_eq!(
                rig.db.sql(&format!("SELECT {columns} FROM dbo.T ORDER BY N; DELETE FROM dbo.T")),
                expected,
                "{mode}"
            );
        }
    }

    /// `None` on Babelfish, which lacks the feature.
    fn microsofts(feature: &str, script: &str) -> Option<Rig> {
        let rig = Some(setup().real_server().start()).filter(|rig| !rig.db.skips_on_babelfish(feature))?;
        rig.db.script(script);
        Some(rig)
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn a_rowversion_is_left_to_the_server_even_if_the_message_has_one() {
        let rig = setup().real_server().start();
        if rig.db.is_babelfish() {
            rig.db.sql("EXEC sp_babelfish_configure 'escape_hatch_rowversion', 'ignore'");
        }
        rig.db.sql("CREATE TABLE dbo.T (Version rowversion, N int)");

        let is_the_servers = "N, CASE WHEN CAST(Version AS bigint) > 0 THEN 'made' END";
        assert_stored(&rig, &[r#"{"n": 1, "version": "AAAAAAAAAAA="}"#], is_the_servers, &["1|made"]);
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn a_json_column_takes_an_object_or_its_text() {
        let Some(rig) = microsofts("the json type", "") else { return };
        if let Err(error) = rig.db.try_sql("CREATE TABLE dbo.T (N int, Doc json)") {
            return rig::say_skipped(&format!("the json type, which came with SQL Server 2025: {error}"));
        }

        let messages = [r#"{"n": 1, "doc": {"a":["é"]}}"#, r#"{"n": 2, "doc": "[1]"}"#, r#"{"n": 3}"#];
        assert_stored(&rig, &messages, "CAST(Doc AS nvarchar(max))", &[r#"{"a":["é"]}"#, "[1]", "NULL"]);
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn a_chinese_column_takes_what_its_code_page_has_and_no_more() {
        let rig = setup().real_server().start();
        rig.db.sql("CREATE TABLE dbo.T (N int, Name varchar(4) COLLATE Chinese_PRC_CI_AS)");

        let messages = [r#"{"n": 1, "name": "中国"}"#, r#"{"n": 2, "name": "㑇"}"#];
        assert_stored(&rig, &messages, "CAST(Name AS nvarchar(4))", &["中国"]);
        assert_reasons(&rig, &[(1, "code page"), (3, "code page")]);
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn period_columns_a_column_set_and_a_spatial_column_are_left_alone() {
        let script = "CREATE TABLE dbo.T (
            N int PRIMARY KEY, Rare int SPARSE, Others xml COLUMN_SET FOR ALL_SPARSE_COLUMNS, Place geography NULL,
            Since datetime2 GENERATED ALWAYS AS ROW START, Until datetime2 GENERATED ALWAYS AS ROW END HIDDEN,
            PERIOD FOR SYSTEM_TIME (Since, Until))";
        let Some(rig) = microsofts("period columns, column sets and spatial types", script) else { return };

        let message = r#"{"n": 1, "rare": 2, "since": "2001-01-01", "until": "2002-01-01"}"#;
        assert_stored(&rig, &[message], "N, Rare, YEAR(Until)", &["1|2|9999"]);
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn a_database_may_be_case_sensitive_and_in_any_code_page() {
        for collation in ["Latin1_General_CS_AS", "SQL_Latin1_General_CP850_BIN2", "Latin1_General_100_CS_AS_SC_UTF8"] {
            let script = format!(
                "ALTER DATABASE CURRENT COLLATE {collation}
                 GO
                 CREATE TABLE dbo.T (N int, Name varchar(4), name varchar(4))"
            );
            let Some(rig) = microsofts(collation, &script) else { return };

            let messages = [r#"{"n": 1, "Name": "Ø", "name": "ø"}"#, "junk"];
            assert_stored(&rig, &messages, "CAST(Name AS nvarchar(4)), CAST(name AS nvarchar(4))", &["Ø|ø"]);
            assert_reasons(&rig, &[(1, "JSON"), (3, "JSON")]);
        }
    }
}
