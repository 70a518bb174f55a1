//! Takes each message of a chunk through its decoder and its tables' builders.

use std::collections::BTreeSet;

use bytesize::ByteSize;

use super::builder::Builder;
use super::debezium::EnvelopeSpotter;
use super::document::{Keys, delete, end_document, undecodable};
use super::paths::{Bank, Rank, Sink, Spot};
use super::plan::{MILLISECOND, constant};
use super::rows::{Mark, Rows};
use super::trie::Cursor;
use super::walk::{Gathered, Walk};
use super::{FaultKind, Mapped, Plan, Reason, SqlType, Verdict};
use crate::config::{Envelope, Metadata, Source};
use crate::decode::{self, Reader, RegistryError, Scalar};
use crate::message::{Chunk, Message};

impl Plan {
    /// The registered schemas that mapping this chunk needs.
    fn schema_ids(&self, chunk: &Chunk) -> BTreeSet<u32> {
        if self.decoder.registry().is_none() {
            return BTreeSet::new();
        }
        let reads_keys = self.paths.key.is_some() || self.tables.iter().any(|table| table.deletes);
        let id = |bytes: Option<&[u8]>, is_key| self.decoder.schema_id(bytes?, is_key);
        let ids = chunk
            .messages()
            .flat_map(|message| [id(message.value(), false), id(message.key().filter(|_| reads_keys), true)]);
        let mut distinct = BTreeSet::new();
        distinct.extend(ids.flatten());
        distinct
    }

    pub async fn fetch_schemas(&self, chunk: &Chunk) -> Result<(), RegistryError> {
        let Some(registry) = self.decoder.registry() else { return Ok(()) };
        for id in self.schema_ids(chunk) {
            registry.fetch(id).await?;
        }
        Ok(())
    }

    pub fn has_schemas(&self, chunk: &Chunk) -> bool {
        self.decoder.registry().is_none_or(|registry| self.schema_ids(chunk).into_iter().all(|id| registry.has(id)))
    }

    /// Its schemas must have been fetched.
    pub fn map(&self, chunk: &Chunk) -> Mapped {
        let mut mapper = Mapper::new(self);
        let (weight, marks) = self.last_sizes.lock().clone();
        let times = (1.05 * chunk.weight() as f64 / weight as f64).min(4.0);
        mapper
            .gathered
            .tables
            .iter_mut()
            .zip(marks)
            .for_each(|(table, mark)| table.rows = Rows::sized_like(mark, times));

        let (mut verdicts, mut ends) = (
            Vec::with_capacity(chunk.messages().len()),
            Vec::with_capacity(chunk.messages().len() * self.tables.len()),
        );
        for message in chunk.messages() {
            verdicts.push(mapper.map(message));
            ends.extend(mapper.gathered.tables.iter().map(|table| table.rows.len() as u32));
        }
        let Gathered { tables, unknown_fields, unknown_names, .. } = mapper.gathered;
        *self.last_sizes.lock() = (chunk.weight(), tables.iter().map(|table| table.rows.mark()).collect());
        Mapped {
            verdicts,
            unknown_fields,
            unknown_names,
            tables: tables.into_iter().map(|table| table.rows).collect(),
            ends,
        }
    }
}

struct Mapper<'p> {
    gathered: Gathered<'p>,
    value: Cursor<'p, Spot>,
    key: Option<Cursor<'p, Spot>>,
    reader: Reader<'p>,
    keys: Keys<'p>,
    /// The columns that Kafka's own fields or the settings fill, with a constant's JSON text.
    outside: Vec<(Sink, String)>,
    /// Where each table stood before the message.
    marks: Vec<Mark>,
}

impl<'p> Mapper<'p> {
    fn new(plan: &'p Plan) -> Self {
        let mut outside = Vec::new();
        for (table, columns) in plan.tables.iter().map(|table| &table.columns).enumerate() {
            for (column, plan) in columns.iter().enumerate() {
                let sink = Sink { table, column, bank: Bank::Message, rank: Rank::Path, is_ambiguous: false };
                match &plan.source {
                    Source::Value(value) => outside.push((sink, value.to_string())),
                    Source::Kafka(_) | Source::Header(_) => outside.push((sink, String::new())),
                    _ => {}
                }
            }
        }
        Self {
            gathered: Gathered {
                plan,
                tables: plan.tables.iter().map(Builder::new).collect(),
                faults: Vec::new(),
                unknown_fields: 0,
                unknown_names: BTreeSet::new(),
                operation: None,
                wrapped: None,
            },
            value: Cursor::new(&plan.paths.value),
            key: plan.paths.key.as_ref().map(Cursor::new),
            reader: plan.decoder.reader(),
            keys: Keys { reader: plan.decoder.reader(), identity: Cursor::new(&plan.paths.identity) },
            outside,
            marks: Vec::new(),
        }
    }

    fn map(&mut self, message: Message<'_>) -> Verdict {
        self.marks.clear();
        for table in &mut self.gathered.tables {
            self.marks.push(table.rows.mark());
            table.begin_message();
        }
        self.gathered.faults.clear();
        (self.gathered.operation, self.gathered.wrapped) = (None, None);

        let outcome = self.read(message);
        let Gathered { tables, faults, .. } = &mut self.gathered;
        let reason = match outcome {
            Err(reason) => Some(reason),
            Ok(_) if tables.iter().any(|table| table.rows.has_overflowed()) => {
                Some(Reason::plain(FaultKind::Limit, "its rows would take more than 4 GiB"))
            }
            Ok(verdict) if faults.is_empty() && tables.iter().all(|table| table.faults.is_empty()) => return verdict,
            Ok(_) => Reason::join(tables.iter_mut().flat_map(|table| table.faults.drain(..)).chain(faults.drain(..))),
        };
        tables.iter_mut().zip(&self.marks).for_each(|(table, mark)| table.rows.rewind(*mark));
        reason.map_or(Verdict::Rows, |reason| Verdict::Park(Box::new(self.with_hint(reason, message))))
    }

    fn with_hint(&mut self, reason: Reason, message: Message<'_>) -> Reason {
        let may_be_enveloped = self.gathered.plan.route.envelope == Envelope::None
            && !matches!(reason.kind, FaultKind::Limit | FaultKind::Malformed);
        let mut spotter = EnvelopeSpotter::default();
        if let Some(value) = message.value().filter(|_| may_be_enveloped)
            && self.reader.value(value, &mut spotter, |_| {}).is_ok()
            && let Some(hint) = spotter.hint()
        {
            return Reason { kind: reason.kind, text: format!("{hint}\n{}", reason.text), summary: hint.into() };
        }
        reason
    }

    fn read(&mut self, message: Message<'_>) -> Result<Verdict, Reason> {
        let plan = self.gathered.plan;
        if message.size() > plan.max_message_bytes {
            let limit = ByteSize(plan.max_message_bytes as u64);
            return Err(Reason::plain(
                FaultKind::Limit,
                format!("the message is larger than {limit} (limits.message)"),
            ));
        }
        if message.value().is_none() && !plan.tables.iter().any(|table| table.deletes) {
            return Ok(Verdict::Tombstone);
        }
        self.fill_from_outside(message);
        if let (Some(cursor), Some(key)) = (&mut self.key, message.key()) {
            let mut walk = Walk::new(cursor, &mut self.gathered, "the key's ");
            self.keys.reader.key(key, &mut walk).map_err(|error| undecodable("key", &error))?;
        }
        let Some(value) = message.value() else {
            return delete(&mut self.gathered, &mut self.keys, message, false);
        };

        let mut outcome = None;
        let mut walk = Walk::new(&mut self.value, &mut self.gathered, "");
        let decoded = self.reader.value(value, &mut walk, |walk| {
            let ended = end_document(walk.gathered, &mut self.keys, message);
            // One document with rows, or with a fault, speaks for the message.
            if !matches!(outcome, Some(Err(_))) && (ended.is_err() || outcome != Some(Ok(Verdict::Rows))) {
                outcome = Some(ended);
            }
        });
        decoded.map_err(|error| undecodable("value", &error))?;
        outcome.unwrap_or(Ok(Verdict::Rows))
    }

    fn fill_from_outside(&mut self, message: Message<'_>) {
        for (sink, json) in &self.outside {
            let builder = &mut self.gathered.tables[sink.table];
            let column = &builder.plan.columns[sink.column];
            let raw = |bytes| match (bytes, column.column.sql_type) {
                (None, _) => Ok(Scalar::Null),
                (Some(bytes), SqlType::Binary { .. }) => Ok(Scalar::Bytes(bytes)),
                (Some(bytes), _) if decode::framed(bytes).is_some() && matches!(column.source, Source::Kafka(_)) => {
                    Err("not text; a binary column would take it, and { key = \"$\" } would decode it")
                }
                (Some(bytes), _) => {
                    str::from_utf8(bytes).map(Scalar::Text).map_err(|_| "not UTF-8; a binary column would take it")
                }
            };
            let (found, place) = match &column.source {
                Source::Value(value) => (Some(Ok(constant(value, json))), "its `value`"),
                Source::Header(name) => (message.header(name).map(raw), "its header"),
                Source::Kafka(Metadata::Key) => (message.key().map(|key| raw(Some(key))), "the key"),
                Source::Kafka(Metadata::Topic) => (Some(Ok(Scalar::Text(&message.partition().topic))), "the topic"),
                Source::Kafka(Metadata::Partition) => {
                    (Some(Ok(Scalar::Integer(message.partition().index.into()))), "the partition")
                }
                Source::Kafka(Metadata::Offset) => (Some(Ok(Scalar::Integer(message.offset()))), "the offset"),
                _ => (message.timestamp().map(|time| Ok(Scalar::counted(time, MILLISECOND, true))), "the timestamp"),
            };
            if let Some(found) = found {
                builder.fill(*sink, found, || place.into());
            }
        }
    }
}
