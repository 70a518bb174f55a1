//! Follows a document and hands each value to the tables that want it.

use std::collections::BTreeSet;

use super::builder::{Builder, NO_PARENT};
use super::fault::{MAX_FAULTS, quote};
use super::paths::{Bank, Marker, Spot};
use super::rows::Header;
use super::trie::Cursor;
use super::{FaultKind, Plan, Reason};
use crate::config::{Envelope, Step, UnknownFields};
use crate::decode::{Container, Scalar, Visitor, Want};

/// A map with keys of its own making would otherwise fill memory with names.
const MAX_UNKNOWN_NAMES: usize = 100;

/// What has been gathered from the messages so far.
pub(super) struct Gathered<'p> {
    pub plan: &'p Plan,
    pub tables: Vec<Builder<'p>>,
    /// Faults that belong to no one table.
    pub faults: Vec<Reason>,
    pub unknown_fields: u64,
    pub unknown_names: BTreeSet<String>,
    /// Debezium's `op`.
    pub operation: Option<String>,
    /// Whether Connect's wrapper has anything in it, if there is one.
    pub wrapped: Option<bool>,
}

pub(super) struct Walk<'w, 'p> {
    pub cursor: &'w mut Cursor<'p, Spot>,
    pub gathered: &'w mut Gathered<'p>,
    /// Of the outermost container inside which unknown fields count, while it is open.
    payload_depth: Option<usize>,
    /// Of the outermost container that is stored whole, so that all of its fields are used.
    stored_depth: Option<usize>,
    /// What a place is a part of, if not the value.
    origin: &'static str,
    is_typed: bool,
}

impl<'w, 'p> Walk<'w, 'p> {
    pub fn new(cursor: &'w mut Cursor<'p, Spot>, gathered: &'w mut Gathered<'p>, origin: &'static str) -> Self {
        cursor.reset();
        Self { cursor, gathered, payload_depth: None, stored_depth: None, origin, is_typed: false }
    }

    /// A value starts here. `scalar` is `None` for a container.
    #[inline(always)]
    fn begin(&mut self, spot: &Spot, depth: usize, scalar: Option<Scalar<'_>>, is_array: bool) {
        let is_null = matches!(scalar, Some(Scalar::Null));
        for marker in &spot.markers {
            match *marker {
                Marker::Rows(table) if !is_null => {
                    self.found_rows(table);
                    if !is_array {
                        self.open_row(table, depth);
                    }
                }
                Marker::Row(table) => self.open_row(table, depth),
                Marker::When(table) => {
                    let builder = &mut self.gathered.tables[table];
                    if let (Some(when), Some(text)) = (&builder.plan.when, scalar.and_then(Scalar::text)) {
                        builder.document.meets_when |= when.equals.iter().any(|wanted| *wanted == text);
                    }
                }
                Marker::Operation => {
                    self.gathered.operation = scalar.and_then(Scalar::text).map(Into::into);
                }
                Marker::Wrapped => self.gathered.wrapped = Some(!is_null),
                Marker::Payload => self.payload_depth = scalar.is_none().then_some(depth),
                Marker::Rows(_) | Marker::Group(_) | Marker::Passage(..) | Marker::Known => {}
            }
        }
    }

    fn found_rows(&mut self, table: usize) {
        let tables = &mut self.gathered.tables;
        tables[table].document.has_rows_path = true;
        if let Some(parent) = tables[table].plan.parent.map(|parent| &mut tables[parent])
            && let (Some((header, _)), Some(nth)) =
                (&mut parent.open, parent.plan.children.iter().position(|child| *child == table))
        {
            header.families |= 1 << nth;
        }
    }

    #[inline(always)]
    fn open_row(&mut self, table: usize, depth: usize) {
        let tables = &mut self.gathered.tables;
        let parent = tables[table].plan.parent.map(|parent| &tables[parent]).filter(|parent| parent.open.is_some());
        let header =
            Header { parent: parent.map_or(NO_PARENT, |parent| parent.rows.len() as u32), ..Header::default() };
        tables[table].open.get_or_insert((header, depth));
    }

    #[inline(always)]
    fn fill(&mut self, spot: &Spot, depth: usize, scalar: Scalar<'_>) {
        let Self { cursor, gathered, origin, is_typed, .. } = self;
        for &sink in &spot.sinks {
            let builder = &mut gathered.tables[sink.table];
            match sink.bank {
                // An object as a key names its columns, and is not itself the value of one.
                Bank::Identity if matches!(scalar, Scalar::Json(_)) => continue,
                Bank::Message => builder.document.has_message_field = true,
                _ => {}
            }
            let place = || format!("{origin}{}", cursor.place(depth));
            if gathered.plan.route.envelope == Envelope::Debezium {
                super::debezium::fill(&gathered.plan.route, builder, sink, scalar, *is_typed, place);
            } else {
                builder.fill(sink, Ok(scalar), place);
            }
        }
    }

    #[inline(always)]
    fn end(&mut self, spot: &Spot, depth: usize) {
        for marker in &spot.markers {
            if let Marker::Rows(table) | Marker::Row(table) = *marker {
                let builder = &mut self.gathered.tables[table];
                if builder.open.is_some_and(|(_, opened_at)| opened_at == depth) {
                    builder.end_row(self.payload_depth == Some(depth), || self.cursor.place(depth).to_string());
                }
            }
        }
    }

    /// What a path is after may well be in there, and must not pass for absent.
    #[cold]
    fn block(&mut self, spot: &Spot, depth: usize, found: Option<Container>) {
        let problem = match found {
            Some(Container::Object) => "a path needs an array here, and it is an object",
            Some(Container::Array) => "a path needs an object here, and it is an array",
            None => "a path goes on inside, and it is JSON in a string: have the producer encode it only once",
        };
        for table in spot.blocked(found) {
            let place = format!("{}{}", self.origin, self.cursor.place(depth));
            self.gathered.tables[table]
                .fault(|plan| Reason::at(FaultKind::BadValue, &plan.table.label(), &place, problem));
        }
    }

    /// A plain value where a path would go on. Producers write such things as `""` and `false` for "none".
    #[cold]
    fn dead_end(&mut self, spot: &Spot, depth: usize, value: Scalar<'_>) {
        if value.holds_json() {
            self.block(spot, depth, None);
        } else if !matches!(value, Scalar::Text("") | Scalar::Bool(false))
            && spot.is_only_passage()
            && let Some(Step::Field(name)) = self.cursor.place(depth).0.last()
        {
            self.unknown(name, true);
        }
    }

    fn unknown(&mut self, name: &str, is_new_here: bool) {
        if self.payload_depth.is_none() || self.stored_depth.is_some() {
            return;
        }
        let Gathered { plan, faults, unknown_fields, unknown_names, .. } = self.gathered;
        *unknown_fields += 1;
        if is_new_here && unknown_names.len() < MAX_UNKNOWN_NAMES {
            unknown_names.insert(quote(name));
        }
        if plan.route.unknown_fields == UnknownFields::Reject && faults.len() < MAX_FAULTS {
            let (place, problem) =
                (self.cursor.place(self.cursor.depth()), "no table uses it, and unknown_fields = \"reject\"");
            faults.push(Reason::at(FaultKind::UnknownField, "a field", &place.to_string(), problem));
        }
    }
}

impl Visitor for Walk<'_, '_> {
    #[inline(always)]
    fn scalar(&mut self, value: Scalar<'_>) {
        let Some(spot) = self.cursor.scalar() else { return };
        let depth = self.cursor.depth();
        if spot.markers.is_empty() {
            return self.fill(spot, depth, value);
        }
        self.begin(spot, depth, Some(value), false);
        if value != Scalar::Null && spot.blocked(None).next().is_some() {
            self.dead_end(spot, depth, value);
        }
        self.fill(spot, depth, value);
        self.end(spot, depth);
    }

    fn open(&mut self, container: Container) -> Want {
        let depth = self.cursor.depth();
        let Some((spot, members)) = self.cursor.open(container) else { return Want::default() };
        self.begin(spot, depth, None, container == Container::Array);
        let tables = &self.gathered.tables;
        let text = spot.sinks.iter().any(|sink| sink.bank != Bank::Row || tables[sink.table].open.is_some());
        if text {
            self.stored_depth.get_or_insert(depth);
        }
        // Only its members show whether a container of the wrong kind is empty.
        Want { members: members || spot.blocked(Some(container)).next().is_some(), text }
    }

    #[inline(always)]
    fn key(&mut self, name: &str) {
        let (is_known, is_new_here) = self.cursor.key(name);
        if !is_known {
            self.unknown(name, is_new_here);
        }
    }

    fn text(&mut self, json: &str) {
        if let Some((spot, ..)) = self.cursor.current() {
            self.fill(spot, self.cursor.depth() - 1, Scalar::Json(json));
        }
    }

    fn typed(&mut self) {
        self.is_typed = true;
    }

    fn close(&mut self) {
        let depth = self.cursor.depth() - 1;
        if let Some((spot, container, members)) = self.cursor.current() {
            for marker in spot.markers.iter().filter(|_| (container, members) == (Container::Array, 0)) {
                if let Marker::Group(table) = *marker {
                    self.found_rows(table);
                }
            }
            if members > 0 && spot.blocked(Some(container)).next().is_some() {
                self.block(spot, depth, Some(container));
            }
            self.end(spot, depth);
        }
        self.payload_depth.take_if(|opened_at| *opened_at == depth);
        self.stored_depth.take_if(|opened_at| *opened_at == depth);
        // The next document may have no schema.
        self.is_typed &= depth > 0;
        self.cursor.close();
    }
}
