//! Turns what the libraries say of a file into what its author needs to hear.

use config::{ConfigError as Error, Map, Value};
use serde::de::DeserializeOwned;

use super::{ColumnRule, ConfigError, Database, Http, Kafka, Limits, Log, Route, SchemaRegistry, TableRule};

/// The libraries' complaints that do not say what to write.
const HINTS: [(&str, &str); 3] = [
    ("escape", "write text with backslashes in single quotes"),
    ("map, expected a sequence", "write [[route]] and [[route.table]] with double brackets, in that order"),
    ("expected a duration", "write it with its unit, such as \"30s\" or \"5min\""),
];

/// serde stops at its `first` complaint, so each part of the tree is read again on its own.
pub(super) fn every_complaint(tree: &config::Config, first: Error) -> ConfigError {
    let mut complaints = vec![explain("", first)];
    let mut hear = |complaint: Option<String>| complaints.extend(complaint.filter(|text| !complaints.contains(text)));
    hear(complaint::<Kafka>(tree, "kafka", ""));
    hear(complaint::<Database>(tree, "database", ""));
    hear(complaint::<SchemaRegistry>(tree, "schema_registry", ""));
    hear(complaint::<Http>(tree, "http", ""));
    hear(complaint::<Log>(tree, "log", ""));
    hear(complaint::<Limits>(tree, "limits", ""));
    for route in elements(tree, "route") {
        hear(complaint::<Route>(tree, &route, "table"));
        for table in elements(tree, &format!("{route}.table")) {
            hear(complaint::<TableRule>(tree, &table, "columns"));
            for (name, rule) in tree.get_table(&format!("{table}.columns")).unwrap_or_default() {
                hear(
                    rule.try_deserialize::<ColumnRule>()
                        .err()
                        .map(|error| explain(&format!("{table}.columns.{name}"), error)),
                );
            }
        }
    }
    ConfigError(complaints.join("\n"))
}

fn elements(tree: &config::Config, key: &str) -> Vec<String> {
    (0..tree.get_array(key).map_or(0, |array| array.len())).map(|nth| format!("{key}[{nth}]")).collect()
}

/// About the table at `key`, less the entry `inner`, which has its own turn.
fn complaint<Part: DeserializeOwned>(tree: &config::Config, key: &str, inner: &str) -> Option<String> {
    let own: Map<_, _> = tree.get_table(key).ok()?.into_iter().filter(|(name, _)| name != inner).collect();
    Value::from(own).try_deserialize::<Part>().err().map(|error| explain(key, error))
}

/// Starts with the setting's full name. The error's own key lies below `place`.
pub(super) fn explain(place: &str, error: Error) -> String {
    // The library leaves out the dot after an index.
    let below =
        |key: &str| format!("{place}.{}", key.replace(']', "].").replace("..", ".")).trim_matches('.').to_owned();
    match error {
        Error::At { error, key, .. } => explain(&below(&key.unwrap_or_default()), *error),
        Error::Type { key: Some(key), origin, unexpected, expected } => {
            explain(&below(&key), Error::Type { key: None, origin, unexpected, expected })
        }
        Error::NotFound(key) => format!("{} is missing", below(&key)),
        _ if place.is_empty() => without_values(&error),
        _ => format!("{place}: {}", without_values(&error)),
    }
}

/// The library's text without the source lines and values that it quotes, since any of them may be a secret.
fn without_values(error: &Error) -> String {
    let text = error.to_string();
    let is_quoted_source =
        |line: &&str| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|');
    let mut text = text.lines().filter(|line| !is_quoted_source(line)).collect::<Vec<_>>().join(": ");
    if let (Some(start), Some(end)) = (text.find("string \""), text.rfind("\", expected")) {
        text.replace_range(start..=end.max(start), "text");
    }
    if let Some((_, hint)) = HINTS.iter().find(|(complaint, _)| text.contains(complaint)) {
        text += &format!(" ({hint})");
    }
    text.replace("struct ", "the table ")
}
