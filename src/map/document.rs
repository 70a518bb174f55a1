//! What a document means once it has been read: which tables take its rows, or which row it deletes.

use super::builder::{Builder, NO_PARENT};
use super::paths::{self, Spot};
use super::trie::Cursor;
use super::walk::{Gathered, Walk};
use super::{FaultKind, Plan, Reason, Verdict};
use crate::config::{Envelope, Source, Unmatched, WhenSource};
use crate::decode::{DecodeError, Reader};
use crate::message::Message;

/// Keys have schemas of their own, and are read while a value is.
pub(super) struct Keys<'p> {
    pub reader: Reader<'p>,
    pub identity: Cursor<'p, Spot>,
}

pub(super) fn undecodable(part: &str, error: &DecodeError) -> Reason {
    let kind = if matches!(error, DecodeError::TooDeep(_)) { FaultKind::Limit } else { FaultKind::Malformed };
    let text = format!("the {part} cannot be read: {error}");
    // Only what follows the error's own colon can quote the message.
    Reason { kind, summary: Vec::from_iter(text.split(": ").take(2)).join(": "), text }
}

pub(super) fn end_document<'p>(
    gathered: &mut Gathered<'p>,
    keys: &mut Keys<'p>,
    message: Message<'_>,
) -> Result<Verdict, Reason> {
    let unusable = |text: &str| Err(Reason::plain(FaultKind::NoMatch, text));
    let outcome = match (gathered.plan.route.envelope, gathered.operation.take().as_deref()) {
        _ if gathered.wrapped == Some(false) => {
            gathered.tables.iter_mut().for_each(Builder::discard_document);
            delete(gathered, keys, message, false)
        }
        (Envelope::Connect, _) if gathered.wrapped.is_none() => {
            unusable("the message has no `payload`, but envelope = \"connect\"")
        }
        (Envelope::None | Envelope::Connect, _) | (_, Some("c" | "r")) => keep_rows(gathered, message, false),
        (_, Some("u")) => keep_rows(gathered, message, true),
        (_, Some("d")) => {
            gathered.tables.iter_mut().for_each(Builder::discard_document);
            delete(gathered, keys, message, true)
        }
        (_, Some("t")) => {
            unusable("the source table was truncated, which is not carried out: empty the target by hand")
        }
        (_, Some(_)) => unusable("its `op` is not a change to a row"),
        (_, None) => unusable("the message has no `op`, but envelope = \"debezium\""),
    };
    gathered.wrapped = None;
    for table in &mut gathered.tables {
        table.begin_document();
        let from_value =
            table.plan.columns.iter().enumerate().filter(|(_, column)| matches!(column.source, Source::Message(_)));
        from_value.for_each(|(column, _)| table.forget(column));
    }
    outcome
}

/// Whether a table takes the message. A tombstone has no fields, so only a header can keep it from a table.
fn takes(table: &Builder<'_>, message: Message<'_>, has_value: bool) -> bool {
    table.plan.when.as_ref().is_none_or(|when| match &when.source {
        WhenSource::Message(_) => table.document.meets_when || !has_value,
        WhenSource::Header(name) => message
            .header(name)
            .flatten()
            .is_some_and(|value| when.equals.iter().any(|wanted| wanted.as_bytes() == value)),
    })
}

fn unmatched(plan: &Plan) -> Result<Verdict, Reason> {
    match plan.route.unmatched {
        Unmatched::Skip => Ok(Verdict::Unmatched),
        Unmatched::Park => Err(Reason::plain(
            FaultKind::NoMatch,
            "no table's `when` takes it; unmatched = \"skip\" would pass over it",
        )),
    }
}

fn keep_rows(gathered: &mut Gathered<'_>, message: Message<'_>, is_update: bool) -> Result<Verdict, Reason> {
    let mut is_taken = false;
    for index in 0..gathered.tables.len() {
        let (earlier, [table, ..]) = gathered.tables.split_at_mut(index) else { break };
        let parent = table.plan.parent.map(|parent| &mut earlier[parent]);
        table.document.meets_when =
            takes(table, message, true) && parent.as_ref().is_none_or(|parent| parent.document.meets_when);
        if !table.document.meets_when {
            table.discard_document();
            if let Some(parent) = parent {
                set_family(parent, index, false);
            }
            continue;
        }
        is_taken = true;
        table.end_document();
        match parent {
            Some(parent) if paths::inside(table.plan, parent.plan).is_none() => adopt(parent, table, index),
            None if !table.document.has_rows_path => table.fault(|plan| {
                Reason::at(
                    FaultKind::NoMatch,
                    &plan.table.label(),
                    &plan.rows.to_string(),
                    "there are no rows here (`rows`)",
                )
            }),
            _ => {}
        }
    }
    for index in (0..gathered.tables.len()).filter(|_| is_update) {
        let (deletes, children) = (gathered.plan.tables[index].deletes, &gathered.plan.tables[index].children);
        if deletes && gathered.tables[index].follow_key_change() {
            for &child in children {
                let child = &mut gathered.tables[child];
                child.rows.headers_since(child.document.start).iter_mut().for_each(|header| header.parent += 1);
            }
        }
    }
    if is_taken { Ok(Verdict::Rows) } else { unmatched(gathered.plan) }
}

fn set_family(parent: &mut Builder<'_>, child: usize, is_there: bool) {
    let bit = parent.plan.children.iter().position(|other| *other == child).map_or(0, |nth| 1 << nth);
    for header in parent.rows.headers_since(parent.document.start) {
        header.families = if is_there { header.families | bit } else { header.families & !bit };
    }
}

/// Rows that lie beside their parent belong to it if it is the only one.
fn adopt(parent: &mut Builder<'_>, child: &mut Builder<'_>, index: usize) {
    let (first, count) = (parent.document.start.rows, parent.rows.len() - parent.document.start.rows);
    set_family(parent, index, child.document.has_rows_path);
    let orphans = child.rows.headers_since(child.document.start);
    orphans.iter_mut().filter(|header| header.parent == NO_PARENT).for_each(|header| header.parent = first as u32);
    if count != 1 && !orphans.is_empty() {
        let problem = "its rows are not inside their parent's, so the message must have exactly one parent";
        child.fault(|plan| Reason::at(FaultKind::NoMatch, &plan.table.label(), &plan.rows.to_string(), problem));
    }
}

pub(super) fn delete<'p>(
    gathered: &mut Gathered<'p>,
    keys: &mut Keys<'p>,
    message: Message<'_>,
    has_value: bool,
) -> Result<Verdict, Reason> {
    let plan = gathered.plan;
    if !plan.tables.iter().any(|table| table.deletes) {
        return Ok(Verdict::Tombstone);
    }
    if let Some(key) = message.key() {
        let mut walk = Walk::new(&mut keys.identity, gathered, "the key's ");
        keys.reader.key(key, &mut walk).map_err(|error| undecodable("key", &error))?;
    }
    // Debezium's tombstone only repeats its delete event, which had the fields to say whose row it is.
    let is_echo = plan.route.envelope == Envelope::Debezium && !has_value;
    let mut is_taken = false;
    for table in gathered.tables.iter_mut().filter(|table| table.plan.deletes && takes(table, message, has_value)) {
        if !(is_echo && table.plan.when.as_ref().is_some_and(|when| matches!(when.source, WhenSource::Message(_)))) {
            table.delete();
        }
        is_taken = true;
    }
    if is_taken { Ok(Verdict::Rows) } else { unmatched(plan) }
}
