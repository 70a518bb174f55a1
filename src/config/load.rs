//! Reads the settings from a TOML file and the environment.

use std::ops::Range;
use std::path::Path;

use config::{File, FileFormat};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::complaints::{every_complaint, explain};
use super::{Config, ConfigError};

const PREFIX: &str = "KAFKA2MSSQL_";
/// The keys in `route.table.columns.Name.value`. What lies deeper is part of a constant's JSON.
const DEEPEST_SETTING: usize = 5;

impl Config {
    /// Variables of the environment override the file.
    pub fn load(file: Option<&Path>) -> Result<Self, ConfigError> {
        Self::with_environment(&file.map(read_text).transpose()?.unwrap_or_default())
    }

    pub fn with_environment(toml: &str) -> Result<Self, ConfigError> {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self::parse(toml, variables)
    }

    pub fn parse(toml: &str, variables: impl IntoIterator<Item = (String, String)>) -> Result<Self, ConfigError> {
        let mut builder =
            config::Config::builder().add_source(File::from_str(&with_exact_numbers(toml), FileFormat::Toml));
        for (name, value) in variables {
            if let Some(key) = key_of_variable(&name) {
                builder =
                    builder.set_override(key, value).map_err(|_| ConfigError(format!("{name} names no setting")))?;
            }
        }
        let tree = builder.build().map_err(|error| ConfigError(explain("", error)))?;
        let mut config: Self = tree.clone().try_deserialize().map_err(|first| every_complaint(&tree, first))?;
        let unread = config.read_secret_files().err().map(|error| error.0);
        ConfigError::unless_empty(unread.into_iter().chain(config.problems()).collect())?;
        Ok(config)
    }
}

/// UTF-8, or what a byte order mark says.
pub(super) fn read_text(file: &Path) -> Result<String, ConfigError> {
    let bytes = std::fs::read(file).map_err(|error| ConfigError(format!("cannot read {}: {error}", file.display())))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => Err(ConfigError(format!("{} is not UTF-8: save it in that encoding", file.display()))),
    }
}

/// Puts quotes round the numbers that the library would round to a float or refuse as too large, so that a constant
/// keeps all its digits, and a group called 1.10 does not become 1.1.
fn with_exact_numbers(toml: &str) -> String {
    fn find(value: &Spanned<DeValue<'_>>, depth: usize, found: &mut Vec<(Range<usize>, String)>) {
        match value.get_ref() {
            DeValue::Float(number) => found.push((value.span(), number.as_str().into())),
            DeValue::Integer(number) if number.radix() == 10 && number.as_str().parse::<i64>().is_err() => {
                found.push((value.span(), number.as_str().into()));
            }
            _ if depth == DEEPEST_SETTING => {}
            DeValue::Array(values) => values.iter().for_each(|value| find(value, depth, found)),
            DeValue::Table(table) => table.values().for_each(|value| find(value, depth + 1, found)),
            _ => {}
        }
    }
    let (mut text, mut found) = (toml.to_owned(), Vec::new());
    // What is not TOML gets its error from the library.
    if let Ok(table) = DeTable::parse(toml) {
        table.get_ref().values().for_each(|value| find(value, 1, &mut found));
    }
    found.sort_by_key(|(span, _)| span.start);
    for (span, digits) in found.into_iter().rev() {
        text.replace_range(span, &format!("'{digits}'"));
    }
    text
}

/// `KAFKA2MSSQL_ROUTE__0__TOPIC` is `route[0].topic`. Names with no `__` are not ours: Kubernetes sets
/// `KAFKA2MSSQL_PORT` and the like when a service has our name.
fn key_of_variable(name: &str) -> Option<String> {
    let name = name.strip_prefix(PREFIX).filter(|name| name.contains("__"))?;
    let mut key = String::new();
    for part in name.split("__") {
        if part.parse::<u8>().is_ok() {
            key += &format!("[{part}]");
        } else {
            let is_column_name = key.ends_with(".columns");
            key += if key.is_empty() { "" } else { "." };
            key += &if is_column_name { part.to_owned() } else { part.to_lowercase() };
        }
    }
    Some(key)
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;
    use serde_json::json;

    use super::*;
    use crate::config::{Mode, Source};

    const MINIMAL: &str = r#"
        [kafka]
        brokers = "localhost:9092"
        group = "g"
        [database]
        connection = "Server=localhost;Password=hunter2"
        [[route]]
        topic = "t"
        [[route.table]]
        name = "dbo.T"
    "#;

    fn error(toml: &str) -> String {
        Config::parse(toml, []).unwrap_err().0
    }

    #[test]
    fn the_environment_overrides_the_file() {
        let variables = [
            ("KAFKA2MSSQL_DATABASE__PASSWORD", "007"),
            ("KAFKA2MSSQL_DATABASE__WORKERS", "9"),
            ("KAFKA2MSSQL_KAFKA__PROPERTIES__SASL_PASSWORD", "x"),
            ("KAFKA2MSSQL_ROUTE__0__TOPIC", "other"),
            ("KAFKA2MSSQL_ROUTE__0__TABLE__0__COLUMNS__Qty", "$.n"),
            ("KAFKA2MSSQL_SERVICE_HOST", "set by Kubernetes"),
        ];
        let config = Config::parse(MINIMAL, variables.map(|(name, value)| (name.into(), value.into()))).unwrap();
        assert_eq!(config.database.password.unwrap().expose_secret(), "007");
        assert_eq!(config.database.workers, 9);
        assert_eq!(config.kafka.properties.get("sasl.password"), Some("x"));
        assert_eq!(config.routes[0].topics, ["other"]);
        assert!(config.routes[0].tables[0].columns.contains_key("Qty"));
    }

    #[test]
    fn properties_may_be_written_with_or_without_quotes() {
        let toml = MINIMAL.replace("group =", "properties = { \"a.b\" = 1, c.d = true }\ngroup =");
        let properties = Config::parse(&toml, []).unwrap().kafka.properties;
        assert_eq!((properties.get("a.b"), properties.get("c.d")), (Some("1"), Some("true")));
    }

    #[test]
    fn an_unknown_key_is_named_with_the_known_ones() {
        let text = error(&MINIMAL.replace("name =", "nmae ="));
        assert!(text.contains("nmae") && text.contains("`name`"), "{text}");
        let text = error(&format!("{MINIMAL}columns.Id = {{ generated = \"newid\" }}"));
        assert!(text.contains("generated") && text.contains("`generate`") && text.contains("Id"), "{text}");
    }

    #[test]
    fn each_part_of_a_file_has_its_mistake_reported_once() {
        let slips =
            MINIMAL.replace("group", "groop").replace("topic =", "ordred = 1\ntopic =").replace("name =", "nmae =");
        let values = format!("{MINIMAL}mode = 'merge'\n[limits]\ndrain = 5\n[log]\nformat = 'xml'");
        let rules = format!("{}key = 'A'\nversion = 'B'", MINIMAL.replace("[database]", "[database]\nworkers = 0"));
        for (toml, expected) in [
            (slips, ["groop", "ordred", "nmae"]),
            (values, ["route[0].table[0].mode", "log.format", "limits.drain"]),
            (rules, ["workers", "`version`", "`key`"]),
        ] {
            let text = error(&toml);
            let is_each = text.lines().zip(expected).all(|(line, word)| line.contains(word));
            assert!(is_each && text.lines().count() == 3, "{text}");
        }
    }

    #[test]
    fn a_number_keeps_every_digit_that_was_written() {
        let columns =
            "columns = { A.value = 1_234_567_890.123456789010, B.value = 98765432109876543210, C.value = [1.5] }";
        let config = Config::parse(&format!("{}{columns}", MINIMAL.replace("\"g\"", "1.10")), []).unwrap();
        let values: Vec<_> = config.routes[0].tables[0].columns.values().map(|rule| rule.source.clone()).collect();
        let expected = [json!("1234567890.123456789010"), json!("98765432109876543210"), json!([1.5])];
        assert_eq!((config.kafka.group.as_str(), values), ("1.10", expected.map(Source::Value).into()));
    }

    #[test]
    fn words_may_be_in_any_case_and_a_time_needs_no_quotes() {
        let route = MINIMAL.replace("topic =", "format = 'JSON'\nstart = 2025-03-04 10:00:00+01:00\ntopic =");
        let toml = format!("\u{feff}{route}mode = 'Upsert'\ncolumns.Id.generate = 'NEWID'").replace('\n', "\r\n");
        let route = Config::parse(&toml, []).unwrap().routes.remove(0);
        assert_eq!(route.start, "2025-03-04T09:00:00Z".parse().ok());
        assert_eq!((route.tables[0].mode, &route.tables[0].columns["Id"].source), (Some(Mode::Upsert), &Source::NewId));
    }

    #[test]
    fn a_common_slip_is_named_with_its_key_and_its_fix() {
        for (right, wrong, key, fix) in [
            ("[[route]]", "[route]", "route:", "[[route]]"),
            ("[[route.table]]", "[route.table]", "table", "[[route.table]]"),
            ("[database]", "[database]\ntimeout = 30", "database.timeout", "\"30s\""),
            ("[database]", "[database]\nworkers = 2.5", "database.workers", "integer"),
            ("[database]", "[limits]\nmessage = 64\n[database]", "limits.message", "KiB"),
            ("topic =", "start = 2025-03-04\ntopic =", "start", "offset"),
            ("name =", "mode = 'merge'\nname =", "mode", "`upsert`"),
            ("name =", "columns.At.epoch = 'millis'\nname =", "At", "`ms`"),
        ] {
            let text = error(&MINIMAL.replace(right, wrong));
            assert!(text.contains(key) && text.contains(fix), "{text}");
        }
    }

    #[test]
    fn errors_never_quote_a_secret() {
        for broken in [
            MINIMAL.replace("hunter2\"", "hunter2"),
            MINIMAL.replace("hunter2", "hunter2\\q"),
            format!("database = \"hunter2\"\n{}", MINIMAL.replace("[database]", "").replace("connection", "#")),
            MINIMAL.replace("connection", "workers"),
        ] {
            let text = error(&broken);
            assert!(!text.contains("hunter2") && (text.contains("line") || text.contains("database")), "{text}");
        }
    }

    #[test]
    fn debug_output_hides_secrets() {
        let toml = MINIMAL.replace("group =", "properties = { \"ssl.key.pem\" = \"hunter2\" }\ngroup =");
        assert!(!format!("{:?}", Config::parse(&toml, []).unwrap()).contains("hunter2"));
    }
}
