//! Generated values of every type end up as a plain parameterised `INSERT` would store them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fastrand::Rng;
use jiff::ToSpan;
use jiff::civil::{Date, date};
use rig::Setup;
use serde_json::json;

use crate::support::*;

const ROWS: usize = 60;
const WESTERN: &str = "aZ 0'\"\\%;é€ÿ\t\n";
const CYRILLIC: &str = "aZ Жщё";
const UNICODE: &str = "aZ 0'\"\\%;é€Ж雪\t\n";
/// In a bulk load Babelfish 4.2 takes `smallmoney` as unsigned, pads no text, and passes a time through a float.
const BABELFISH_MISREADS: [&str; 4] = ["smallmoney", "char(5)", "nchar(5)", "time(7)"];

/// One value, as a message has it and as T-SQL writes it.
struct Sample {
    json: String,
    sql: String,
}

struct Column {
    declared: String,
    sample: Box<dyn Fn(&mut Rng) -> Sample>,
}

fn column(declared: &str, sample: impl Fn(&mut Rng) -> Sample + 'static) -> Column {
    Column { declared: declared.into(), sample: Box::new(sample) }
}

fn number(digits: String) -> Sample {
    Sample { json: digits.clone(), sql: digits }
}

fn quoted(text: &str) -> Sample {
    Sample { json: json!(text).to_string(), sql: format!("N'{}'", text.replace('\'', "''")) }
}

/// Half of the time, one of the two ends.
fn within(random: &mut Rng, least: i128, greatest: i128) -> i128 {
    match random.u8(..4) {
        0 => least,
        1 => greatest,
        _ => random.i128(least..=greatest) / 10_i128.pow(random.u32(..=greatest.max(1).ilog10())),
    }
}

fn scaled(declared: &str, least: i128, greatest: i128, scale: usize) -> Column {
    column(declared, move |random| {
        let units = within(random, least, greatest);
        let digits = format!("{:01$}", units.abs(), scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let digits = format!("{}{whole}.{fraction}", if units < 0 { "-" } else { "" });
        number(digits.trim_end_matches('.').into())
    })
}

fn decimal(precision: u32, scale: usize, rest: &str) -> Column {
    let greatest = 10_i128.pow(precision) - 1;
    scaled(&format!("decimal({precision},{scale}){rest}"), -greatest, greatest, scale)
}

fn text(declared: &str, letters: &str, longest: i128) -> Column {
    let letters: Vec<char> = letters.chars().collect();
    column(declared, move |random| {
        quoted(&(0..within(random, 0, longest)).map(|_| letters[random.usize(..letters.len())]).collect::<String>())
    })
}

fn binary(declared: &str, longest: i128) -> Column {
    column(declared, move |random| {
        let bytes: Vec<u8> = (0..within(random, 0, longest)).map(|_| random.u8(..)).collect();
        let hex: String = bytes.iter().map(|byte| format!("{byte:02X}")).collect();
        Sample { json: json!(BASE64_STANDARD.encode(bytes)).to_string(), sql: format!("0x{hex}") }
    })
}

fn day(random: &mut Rng, first: Date, last: Date) -> Date {
    first + (within(random, 0, (last - first).get_days().into()) as i64).days()
}

/// With this many digits of a second. The unit tests cover rounding, in which engines differ.
fn clock(random: &mut Rng, digits: usize) -> String {
    let (second, fraction) = (within(random, 0, 86_399), format!(".{:07}", random.u32(..9_900_000)));
    let fraction = if digits == 0 { "" } else { &fraction[..=digits] };
    format!("{:02}:{:02}:{:02}{fraction}", second / 3_600, second / 60 % 60, second % 60)
}

fn stamp(declared: &str, first: Date, digits: usize) -> Column {
    column(declared, move |random| quoted(&format!("{}T{}", day(random, first, Date::MAX), clock(random, digits))))
}

fn with_offset(declared: &str, digits: usize) -> Column {
    column(declared, move |random| {
        let (day, clock) = (day(random, date(1, 1, 2), date(9999, 12, 30)), clock(random, digits));
        quoted(&format!("{day} {clock} {}", ["+00:00", "+14:00", "-14:00", "+05:45", "-03:30"][random.usize(..5)]))
    })
}

fn minutes(declared: &str) -> Column {
    column(declared, |random| {
        quoted(&format!("{} {}:00", day(random, date(1900, 1, 1), date(2079, 6, 6)), &clock(random, 0)[..5]))
    })
}

/// The types that a bulk load takes as they are. Many have another form on the wire if they forbid NULL.
fn plain_types() -> Vec<Column> {
    let either_way = ["", " NOT NULL"].into_iter().flat_map(|rest| {
        let named = |name: &str| format!("{name}{rest}");
        [
            scaled(&named("bit"), 0, 1, 0),
            scaled(&named("tinyint"), 0, 255, 0),
            scaled(&named("smallint"), i16::MIN.into(), i16::MAX.into(), 0),
            scaled(&named("int"), i32::MIN.into(), i32::MAX.into(), 0),
            scaled(&named("bigint"), i64::MIN.into(), i64::MAX.into(), 0),
            scaled(&named("smallmoney"), i32::MIN.into(), i32::MAX.into(), 4),
            scaled(&named("money"), i64::MIN.into(), i64::MAX.into(), 4),
            decimal(9, 2, rest),
            column(&named("real"), |random| number(format!("{}e{}", random.i16(..), random.i8(-30..30)))),
            column(&named("float"), |random| number(format!("{}e{}", random.i32(..), random.i16(-290..290)))),
            stamp(&named("datetime"), date(1753, 1, 1), 2),
            column(&named("uniqueidentifier"), |random| quoted(&uuid::Uuid::from_u128(random.u128(..)).to_string())),
        ]
    });
    let others = [
        decimal(1, 0, ""),
        decimal(10, 9, ""),
        decimal(19, 4, ""),
        decimal(28, 10, ""),
        decimal(38, 0, ""),
        decimal(38, 37, ""),
        decimal(38, 38, ""),
        text("char(5)", WESTERN, 5),
        text("varchar(20)", WESTERN, 20),
        text("varchar(8000)", WESTERN, 8_000),
        text("varchar(max)", WESTERN, 9_000),
        text("nchar(5)", UNICODE, 5),
        text("nvarchar(20)", "a😀", 10),
        text("nvarchar(2000)", UNICODE, 2_000),
        text("nvarchar(max)", UNICODE, 9_000),
        binary("binary(4)", 4),
        binary("varbinary(20)", 20),
        binary("varbinary(max)", 9_000),
        column("date", |random| quoted(&day(random, date(1, 1, 1), Date::MAX).to_string())),
        column("time(7)", |random| quoted(&clock(random, 6))),
        minutes("smalldatetime NOT NULL"),
        stamp("datetime2(0)", date(1, 1, 1), 0),
        stamp("datetime2(3)", date(1, 1, 1), 3),
        stamp("datetime2(7)", date(1, 1, 1), 6),
        with_offset("datetimeoffset(7)", 6),
    ];
    either_way.chain(others).collect()
}

/// The types that always go by way of a staging table, and a sparse column.
fn awkward_types() -> Vec<Column> {
    vec![
        decimal(9, 9, ""),
        decimal(9, 2, " SPARSE"),
        text("nvarchar(4000)", UNICODE, 4_000),
        text("nchar(2001)", UNICODE, 2_001),
        text("varchar(20) COLLATE Cyrillic_General_CI_AS", CYRILLIC, 20),
        text("nvarchar(20) COLLATE Latin1_General_BIN2", UNICODE, 20),
        text("varchar(20) COLLATE Japanese_CI_AS", "aｶ雪あ", 10),
        text("text", WESTERN, 100),
        text("ntext", UNICODE, 100),
        binary("image", 100),
        column("xml", |random| quoted(&format!("<a n=\"{}\">é雪 &amp;</a>", random.u8(..)))),
        column("time(0)", |random| quoted(&clock(random, 0))),
        column("time(3)", |random| quoted(&clock(random, 3))),
        minutes("smalldatetime"),
        with_offset("datetimeoffset(0)", 0),
        with_offset("datetimeoffset(3)", 3),
    ]
}

impl Column {
    fn parameter_type(&self) -> &str {
        match self.declared.split(' ').next().unwrap() {
            "text" | "ntext" => "nvarchar(max)",
            "image" => "varbinary(max)",
            name if name.contains("char") => "nvarchar(max)",
            name => name,
        }
    }

    /// Babelfish's catalog garbles a negative, very large or binary literal, so these are modest.
    fn default(&self, random: &mut Rng) -> String {
        match (self.parameter_type(), (self.sample)(random).sql) {
            ("nvarchar(max)", _) => "'it''s'".into(),
            (name, _) if name.contains("binary") => "CAST(7 AS varbinary(4))".into(),
            (name, text) if name.starts_with("datetimeoffset") => format!("CAST({text} AS {name})"),
            (_, text) if text.starts_with("N'") => text,
            (_, digits) => if digits.contains('.') { "0.5" } else { "1" }.into(),
        }
    }

    /// The driver reads money as a float, and needs to know the code page of text that is not Unicode.
    fn readable(&self, index: usize) -> String {
        match self.parameter_type() {
            "money" | "smallmoney" => format!("CAST(c{index} AS decimal(19,4))"),
            "nvarchar(max)" => format!("CAST(c{index} AS nvarchar(max))"),
            _ => format!("c{index}"),
        }
    }
}

#[track_caller]
fn assert_stored_as_by_insert(setup: Setup, columns: &[Column], has_defaults: bool) {
    let (rig, mut random) = (setup.start(), Rng::with_seed(1));
    // A table for every few columns keeps a row within SQL Server's 8,060 bytes.
    let tables: Vec<_> = columns.chunks(20).enumerate().collect();
    let (mut route, mut message) = (String::new(), Vec::new());
    for (table, columns) in &tables {
        let definitions = columns.iter().enumerate().map(|(index, column)| {
            let default =
                if has_defaults { format!(" DEFAULT {}", column.default(&mut random)) } else { String::new() };
            format!(", c{index} {}{default}", column.declared)
        });
        let definitions: String = definitions.collect();
        rig.db.sql(&format!("CREATE TABLE Loaded{table} (n int{definitions})"));
        rig.db.sql(&format!("CREATE TABLE Inserted{table} (n int{definitions})"));
        route += &format!("[[route.table]]\nname = 'Loaded{table}'\nrows = '$[{table}]'\n");

        let rows = (0..ROWS).map(|n| {
            let (mut fields, mut names, mut values, mut types, mut arguments) =
                (String::new(), String::new(), String::new(), String::new(), String::new());
            for (index, column) in columns.iter().enumerate() {
                let allows_null = !column.declared.ends_with("NOT NULL");
                let Sample { json, sql } = match random.u8(..8) {
                    0 if allows_null || has_defaults => continue,
                    1 if allows_null => number("null".into()),
                    _ => (column.sample)(&mut random),
                };
                fields += &format!(",\"c{index}\":{json}");
                names += &format!(", c{index}");
                values += &format!(", @c{index}");
                types += &format!(", @c{index} {}", column.parameter_type());
                arguments += &format!(", {sql}");
            }
            let insert = format!("INSERT INTO Inserted{table} (n{names}) VALUES (@n{values})");
            rig.db.sql(&format!("EXEC sp_executesql N'{insert}', N'@n int{types}', {n}{arguments}"));
            format!("{{\"n\":{n}{fields}}}")
        });
        message.push(format!("[{}]", rows.collect::<Vec<_>>().join(",")));
    }
    rig.topic.produce([format!("[{}]", message.join(","))]);

    rig.catch_up(&rig.config(&route).set("database.workers", 1));

    assert_eq!(rig.db.dead_letters().pop().map(|letter| letter.reason), None);
    let mut differences = Vec::new();
    for (table, columns) in tables {
        for (index, column) in columns.iter().enumerate() {
            if BABELFISH_MISREADS.iter().any(|name| column.declared.starts_with(name))
                && rig.db.skips_on_babelfish(&column.declared)
            {
                continue;
            }
            let read = |name| rig.db.sql(&format!("SELECT {} FROM {name}{table} ORDER BY n", column.readable(index)));
            let (loaded, inserted) = (read("Loaded"), read("Inserted"));
            assert_eq!((loaded.len(), inserted.len()), (ROWS, ROWS));
            let different = loaded.iter().zip(&inserted).find(|(loaded, inserted)| loaded != inserted);
            differences
                .extend(different.map(|(got, wanted)| format!("{}: {got:.60} for {wanted:.60}", column.declared)));
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn plain_types_are_loaded_as_insert_stores_them() {
    assert_stored_as_by_insert(setup(), &plain_types(), false);
}

mod real_server {
    use super::*;

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn awkward_types_are_staged_as_insert_stores_them() {
        assert_stored_as_by_insert(setup().real_server(), &awkward_types(), false);
    }

    /// A mix of values, nulls and absent fields sends a column with a default through staging, whatever its type.
    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn every_type_is_staged_beside_its_default_as_insert_stores_it() {
        assert_stored_as_by_insert(
            setup().real_server(),
            &plain_types().into_iter().chain(awkward_types()).collect::<Vec<_>>(),
            true,
        );
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn max_types_take_values_of_any_size_from_empty_to_megabytes() {
        let (rig, config) =
            table_rig("N int, Wide nvarchar(max), Narrow varchar(max), Old ntext, Bin varbinary(max), Img image", "");
        let sizes = [0, 1, 16_384, 32_767, 32_768, 65_535, 65_536, 3_000_000];
        let values = |size| {
            let cycled = |letters: &str| letters.chars().cycle().take(size).collect::<String>();
            (cycled("a雪😀"), cycled("abcdefg"), (0..=250).cycle().take(size).collect::<Vec<u8>>())
        };
        rig.topic.produce(sizes.map(|size| {
            let (wide, narrow, bytes) = values(size);
            let bytes = BASE64_STANDARD.encode(bytes);
            json!({"n": size, "wide": wide, "narrow": narrow, "old": narrow, "bin": bytes, "img": bytes}).to_string()
        }));

        rig.catch_up(&config.set("database.workers", 1));

        for size in sizes {
            let (wide, narrow, bytes) = values(size);
            let hex: String = bytes.iter().map(|byte| format!("{byte:02X}")).collect();
            let stored = rig.db.sql(&format!("SELECT Wide, Narrow, Old, Bin, Img FROM dbo.T WHERE N = {size}"));
            assert!(stored == [format!("{wide}|{narrow}|{narrow}|0x{hex}|0x{hex}")], "at the size {size}");
        }
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn an_alias_type_and_a_collation_set_the_limits_of_a_value() {
        let rig = setup().real_server().start();
        rig.db.script(
            "CREATE TYPE dbo.Code FROM nvarchar(3) NOT NULL
             GO
             CREATE TYPE dbo.Price FROM decimal(5,2)
             GO
             CREATE TABLE dbo.T (Code dbo.Code NOT NULL, Price dbo.Price, Name sysname NULL,
                 Russian varchar(3) COLLATE Cyrillic_General_CI_AS)",
        );
        rig.topic.produce([
            r#"{"code":"雪ab","price":1.005,"name":"x","russian":"Жук"}"#,
            r#"{"code":"four"}"#,
            r#"{"code":"a","price":1000}"#,
            r#"{"code":"a","russian":"é"}"#,
            r#"{"price":1}"#,
        ]);

        rig.catch_up(&rig.config("[[route.table]]\nname = 'dbo.T'").set("database.workers", 1));

        assert_eq!(
            rig.db.sql("SELECT Code, Price, Name, CAST(Russian AS nvarchar(3)) FROM dbo.T"),
            ["雪ab|1.01|x|Жук"]
        );
        assert_reasons(&rig, &[(1, "longer than"), (2, "range"), (3, "code page"), (4, "needs a value")]);
    }

    #[test]
    #[ignore = "needs Kafka and a real server: set K2M_TEST_SQL_SERVER and run `cargo xtask test`"]
    fn a_type_that_cannot_be_written_is_refused_at_start_only_if_it_needs_a_value() {
        let (rig, config) = table_rig("N int, Anything sql_variant NULL", "");
        rig.db.sql("CREATE TABLE dbo.Needy (N int, Anything sql_variant NOT NULL)");
        rig.topic.produce([r#"{"n":1}"#, r#"{"n":2,"anything":5}"#]);

        let refused = rig.try_catch_up(&rig.config("[[route.table]]\nname = 'dbo.Needy'")).expect_code(2);
        rig.catch_up(&config.set("database.workers", 1));

        assert!(refused.log().to_lowercase().contains("anything (sql_variant)"), "{}", refused.log());
        assert_eq!(rig.db.sql("SELECT N FROM dbo.T"), ["1"]);
        assert_reasons(&rig, &[(1, "cannot be written")]);
    }
}
