//! The values in Debezium's events that do not mean what they say, and the look of an envelope on a plain route.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;

use super::TablePlan;
use super::builder::Builder;
use super::paths::{Bank, Sink, without_wrapper};
use crate::config::{Mode, Route, Source};
use crate::decode::{self, Container, Scalar, Visitor, Want};

/// Stands for a large value that did not change, and that the source's log therefore lacks.
const UNAVAILABLE: &str = "__debezium_unavailable_value";
/// The same for a binary column in JSON, and for a `uuid[]` column.
const UNAVAILABLE_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
const UNAVAILABLE_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";
/// The same for an `hstore` column, which comes as JSON text.
const UNAVAILABLE_HSTORE: &str = r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#;

/// Whether the whole value is the placeholder, in the form that it has for the column's type.
fn is_unavailable(scalar: Scalar<'_>) -> bool {
    match scalar {
        Scalar::Text(text) => [UNAVAILABLE, UNAVAILABLE_BASE64, UNAVAILABLE_HSTORE].contains(&text),
        Scalar::Bytes(bytes) => bytes == UNAVAILABLE.as_bytes(),
        Scalar::Json(json) if json.len() < 400 => {
            let forms = [UNAVAILABLE, UNAVAILABLE_BASE64, UNAVAILABLE_UUID];
            serde_json::from_str::<[&str; 1]>(json).is_ok_and(|[only]| forms.contains(&only))
                || serde_json::from_str::<Vec<u8>>(json).is_ok_and(|numbers| numbers == UNAVAILABLE.as_bytes())
                || json.replace(' ', "") == UNAVAILABLE_HSTORE
        }
        _ => false,
    }
}

fn has_unavailable_part(json: &str) -> bool {
    let as_numbers = "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,";
    [UNAVAILABLE, UNAVAILABLE_BASE64, UNAVAILABLE_UUID, as_numbers].iter().any(|form| json.contains(form))
}

/// A log of events stores them as they came. A part of one would overwrite what an upsert has kept.
fn is_logged(plan: &TablePlan, column: usize, json: &str) -> bool {
    let Source::Message(path) = &plan.columns[column].source else { return false };
    json.starts_with('{') && (plan.mode != Mode::Upsert || without_wrapper(path).is_empty())
}

/// A decimal that carries its own scale needs no schema.
fn variable_decimal<'d>(json: &str, digits: &'d mut String) -> Option<Scalar<'d>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Parts {
        scale: i32,
        value: String,
    }
    let Parts { scale, value } = serde_json::from_str(json).ok().filter(|_| json.starts_with('{'))?;
    decode::decimal(&BASE64_STANDARD.decode(value).ok()?, scale, digits)
}

pub(super) fn fill(
    route: &Route,
    builder: &mut Builder<'_>,
    sink: Sink,
    scalar: Scalar<'_>,
    is_typed: bool,
    place: impl FnOnce() -> String,
) {
    let converter = &builder.plan.columns[sink.column].converter;
    // "1234" is a number, and also valid base64.
    let may_be_encoded = matches!(scalar, Scalar::Text(_)) && converter.sql_type.is_numeric() && !is_typed;
    let mut digits = String::new();
    let scalar = match scalar {
        Scalar::Json(json) if converter.sql_type.is_numeric() => variable_decimal(json, &mut digits).unwrap_or(scalar),
        _ => scalar,
    };
    let found = match scalar {
        Scalar::Json(json) if is_logged(builder.plan, sink.column, json) => Ok(scalar),
        _ if is_unavailable(scalar) => match (sink.bank, builder.plan.mode) {
            (Bank::Row, Mode::Upsert) => return builder.omit(sink),
            _ => Err("Debezium's placeholder for an unavailable value, which only an upsert's row can pass over"),
        },
        Scalar::Json(json) if has_unavailable_part(json) => {
            Err("a part of it is Debezium's placeholder for an unavailable value")
        }
        _ if may_be_encoded && converter.base64_scale.is_none() && route.decimals.is_none() => Err(
            "with no schema, text may be digits or base64: set decimals = \"text\" on the route, or the column's `base64_scale`",
        ),
        _ => Ok(scalar),
    };
    builder.fill(sink, found, place);
}

/// Notes which of an envelope's keys a document has near its top, or that the whole of it is in a string.
#[derive(Default)]
pub(super) struct EnvelopeSpotter {
    depth: usize,
    schema: bool,
    payload: bool,
    op: bool,
    image: bool,
    is_in_string: bool,
}

impl EnvelopeSpotter {
    pub fn hint(&self) -> Option<&'static str> {
        Some(match self {
            Self { op: true, image: true, .. } => {
                "the message looks enveloped: set envelope = \"debezium\" on the route"
            }
            Self { schema: true, payload: true, .. } => {
                "the message looks enveloped: set envelope = \"connect\" on the route"
            }
            Self { is_in_string: true, .. } => "the message is JSON in a string: have the producer encode it only once",
            _ => return None,
        })
    }
}

impl Visitor for EnvelopeSpotter {
    fn scalar(&mut self, value: Scalar<'_>) {
        self.is_in_string |= self.depth == 0 && value.holds_json();
    }

    fn open(&mut self, container: Container) -> Want {
        self.depth += 1;
        Want { members: container == Container::Object && self.depth <= 2, text: false }
    }

    fn key(&mut self, name: &str) {
        self.schema |= self.depth == 1 && name == "schema";
        self.payload |= self.depth == 1 && name == "payload";
        self.op |= name == "op";
        self.image |= name == "after" || name == "before";
    }

    fn close(&mut self) {
        self.depth -= 1;
    }
}
