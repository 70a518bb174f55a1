//! Writes messages that could not be stored into the dead letters, whole.

use jiff::Timestamp;

use super::driver::{BulkRow, Parameter, encodes};
use super::error::Stage;
use super::layout::is_long;
use super::pool::Session;
use super::{Bytes, SqlError, tsql};
use crate::map::{Moment, Reason, SqlType, Text, Value};
use crate::message::Message;

/// More than this are worth a bulk load's round trips.
const LETTERS_IN_A_STATEMENT: usize = 25;

const TEXT: SqlType = SqlType::Text(Text { length: None, code_page: None });
const BYTES: SqlType = SqlType::Binary { length: None };
const COLUMNS: [(&str, SqlType); 11] = [
    ("consumer_group", TEXT),
    ("topic", TEXT),
    ("kafka_partition", SqlType::Int),
    ("kafka_offset", SqlType::BigInt),
    ("kafka_timestamp", SqlType::BigInt),
    ("message_key", BYTES),
    ("message_value", BYTES),
    ("headers", TEXT),
    ("kind", TEXT),
    ("reason", TEXT),
    ("parked_at", SqlType::DateTime2(3)),
];

type Row<'a> = [Value<'a>; COLUMNS.len()];

/// A message on its way into the table.
#[derive(Clone, Copy)]
pub struct Letter<'a> {
    pub message: Message<'a>,
    pub reason: &'a Reason,
}

impl<'a> Letter<'a> {
    fn row(self, group: &'a str, now: Moment) -> Row<'a> {
        let Self { message, reason } = self;
        let text = |text: &'a str| Value::Text(text.into());
        let bytes = |bytes: Option<&'a [u8]>| bytes.map_or(Value::Null, |bytes| Value::Bytes(bytes.into()));
        let owned = |bytes: &[u8]| Bytes(bytes.to_vec());
        let headers: Vec<_> = message.headers().map(|(name, value)| (owned(name), value.map(owned))).collect();
        [
            text(group),
            text(&message.partition().topic),
            Value::Integer(message.partition().index.into()),
            Value::Integer(message.offset()),
            message.timestamp().map_or(Value::Null, Value::Integer),
            bytes(message.key()),
            bytes(message.value()),
            Value::Text(serde_json::json!(headers).to_string().into()),
            text(reason.kind.name()),
            text(&reason.text),
            Value::Moment(now),
        ]
    }
}

/// In their order, and inside the session's open transaction.
pub(super) async fn park(session: &mut Session, group: &str, letters: &[Letter<'_>]) -> Result<(), SqlError> {
    let now = Moment::from(Timestamp::now());
    let rows: Vec<Row<'_>> = letters.iter().map(|letter| letter.row(group, now)).collect();
    let suits_bulk_load = |row: &Row<'_>| !row.iter().any(is_long);
    for rows in rows.chunk_by(|a, b| suits_bulk_load(a) == suits_bulk_load(b)) {
        // `kind` is in the database's code page.
        if rows.len() > LETTERS_IN_A_STATEMENT && suits_bulk_load(&rows[0]) && encodes(session.code_page) {
            load(session, rows).await?;
            continue;
        }
        for rows in rows.chunks(LETTERS_IN_A_STATEMENT) {
            insert(session, rows).await?;
        }
    }
    Ok(())
}

fn typed<'a>(row: &'a Row<'_>) -> impl Iterator<Item = (Value<'a>, SqlType)> {
    row.iter().map(Value::borrowed).zip(COLUMNS.map(|(_, sql_type)| sql_type))
}

async fn load<'a>(session: &mut Session, rows: &'a [Row<'_>]) -> Result<(), SqlError> {
    session.batch(Stage::Own, &tsql::books::require_transaction()).await?;
    let fill = |row, out: &mut BulkRow<'a>| typed(row).for_each(|(value, sql_type)| out.push(value, sql_type));
    session.bulk_load(Stage::DeadLetters, tsql::letters::TABLE, &COLUMNS.map(|(name, _)| name), rows.iter(), fill).await
}

async fn insert(session: &mut Session, rows: &[Row<'_>]) -> Result<(), SqlError> {
    // tiberius sends a NULL binary parameter with no type, which not every server takes.
    let values = rows.iter().flat_map(typed).filter(|(value, _)| *value != Value::Null);
    let parameters: Vec<_> = values.map(|(value, sql_type)| Parameter::new(value, sql_type)).collect();
    let sql = tsql::letters::park(&COLUMNS.map(|(name, _)| name), rows.iter().map(|row| &row[..]));
    session.query(Stage::DeadLetters, &sql, &parameters).await.map(drop)
}
