//! Which columns a run of rows has, and so which path they can take and what their statements must say.

use std::ops::Range;

use super::driver::{LONGEST_BULK_VALUE, loads_directly};
use crate::map::{ColumnPlan, Default, Fill, Operation, Role, Row, SqlType, TablePlan, Text, Value};

/// A staged row's flags are spread over `int` columns of this many bits.
pub(super) const FLAGS_IN_A_MASK: usize = 31;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Presence {
    Never,
    Always,
    /// Some rows lack it, and NULL means the same.
    AsNull,
    /// Some rows lack it, and this flag tells which have it.
    Flagged(usize),
}

pub(super) struct Layout {
    /// One for each column. Deletes do not count.
    pub presence: Vec<Presence>,
    /// The flag of the first child table, which says that the message has its rows. The others follow.
    pub first_family: usize,
    pub flags: usize,
    pub has_writes: bool,
    pub has_deletes: bool,
    pub has_amendments: bool,
    has_null_for_default: bool,
    has_long_values: bool,
}

impl Layout {
    pub fn of<'a>(plan: &TablePlan, rows: impl Iterator<Item = Row<'a>>) -> Self {
        let (mut counts, mut nulls) = (vec![0; plan.columns.len()], vec![false; plan.columns.len()]);
        let (mut writes, mut has_deletes, mut has_amendments, mut has_long_values) = (0, false, false, false);
        for row in rows {
            has_deletes |= row.operation() == Operation::Delete;
            has_amendments |= row.operation() == Operation::Amend;
            has_long_values |= row.may_exceed(LONGEST_BULK_VALUE) && row.values().any(|(_, value)| is_long(&value));
            if row.operation() != Operation::Delete {
                writes += 1;
                for (column, is_null) in row.presence() {
                    counts[column] += 1;
                    nulls[column] |= is_null;
                }
            }
        }
        let mut flags = 0;
        let presence = plan.columns.iter().enumerate().map(|(index, column)| match counts[index] {
            _ if plan.key.contains(&index) => Presence::Always,
            0 => Presence::Never,
            count if count == writes => Presence::Always,
            _ if column.column.default == Default::None && plan.key.is_empty() => Presence::AsNull,
            _ => {
                flags += 1;
                Presence::Flagged(flags - 1)
            }
        });
        let presence = presence.collect();
        let has_null_for_default =
            plan.columns.iter().zip(nulls).any(|(plan, null)| null && plan.column.default != Default::None);
        let families = if plan.key.is_empty() { 0 } else { plan.children.len() };
        Self {
            presence,
            first_family: flags,
            flags: flags + families,
            has_writes: writes > 0,
            has_deletes,
            has_amendments,
            has_null_for_default,
            has_long_values,
        }
    }

    /// The columns that any row has.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        (0..self.presence.len()).filter(|column| self.presence[*column] != Presence::Never)
    }

    pub fn masks(&self) -> usize {
        self.flags.div_ceil(FLAGS_IN_A_MASK)
    }

    /// A bulk load cannot tell NULL from absent, and takes both for the default.
    pub fn suits_direct_load(&self, plan: &TablePlan, code_page: Option<u32>) -> bool {
        let is_plain = |column| column_needs_staging(&plan.columns[column], code_page).is_none();
        table_needs_staging(plan).is_none()
            && (self.flags, self.has_null_for_default, self.has_long_values) == (0, false, false)
            && self.columns().next().is_some()
            && self.columns().all(is_plain)
    }

    /// Cuts the rows into stretches that one `INSERT` can take, each with the columns that it must leave out.
    pub fn stretches<'a>(&self, plan: &TablePlan, rows: impl Iterator<Item = Row<'a>>, longest: usize) -> Vec<Stretch> {
        let is_awkward = |column: &usize| {
            matches!(self.presence[*column], Presence::Flagged(_)) && inline_default(&plan.columns[*column]).is_none()
        };
        let awkward: Vec<usize> = self.columns().filter(is_awkward).collect();
        let mut stretches: Vec<Stretch> = Vec::new();
        for (seq, row) in rows.enumerate() {
            let left_out =
                || awkward.iter().copied().filter(|column| !row.presence().any(|(other, _)| other == *column));
            match stretches.last_mut() {
                Some(last) if last.rows.len() < longest && left_out().eq(last.left_out.iter().copied()) => {
                    last.rows.end += 1
                }
                _ => stretches.push(Stretch { rows: seq..seq + 1, left_out: left_out().collect() }),
            }
        }
        stretches
    }
}

pub(super) struct Stretch {
    pub rows: Range<usize>,
    pub left_out: Vec<usize>,
}

pub(super) fn is_long(value: &Value<'_>) -> bool {
    match value {
        Value::Text(text) => text.len() > LONGEST_BULK_VALUE,
        Value::Bytes(bytes) => bytes.len() > LONGEST_BULK_VALUE,
        _ => false,
    }
}

/// The default as it can stand in a `CASE`, unless it is unreadable or not allowed there. A user's function would need a
/// permission that the table's own call of it does not.
pub(super) fn inline_default(plan: &ColumnPlan) -> Option<&str> {
    match &plan.column.default {
        Default::None => Some("NULL"),
        Default::Hidden => None,
        Default::Expression(text) => {
            let lower = text.to_lowercase();
            (!["newsequentialid", "next value for", "].["].iter().any(|part| lower.contains(part))).then_some(text)
        }
    }
}

/// Why every batch for this table is staged, if it is.
pub(super) fn table_needs_staging(plan: &TablePlan) -> Option<String> {
    let computed = plan.columns.iter().find(|column| matches!(column.fill, Fill::Sql(_)));
    match computed {
        _ if !plan.key.is_empty() => Some("rows are matched on a key".into()),
        _ if plan.parent.is_some() || !plan.children.is_empty() => Some("children take their parent's key".into()),
        // Babelfish accepts the options that ask for these in a bulk load, and then skips them.
        _ if plan.table.has_triggers || !plan.table.foreign_keys.is_empty() => {
            Some("it has triggers or foreign keys".into())
        }
        Some(column) => Some(format!("the server works out {}", column.column.name)),
        None => None,
    }
}

/// Why a batch that has this column is staged, if it is.
pub(super) fn column_needs_staging(plan: &ColumnPlan, code_page: Option<u32>) -> Option<&'static str> {
    match plan.column.role {
        Role::Identity => Some("it keeps the message's identity value"),
        _ => (!loads_directly(&plan.column, code_page)).then_some("the driver cannot bulk load its type"),
    }
}

/// A type that the driver loads right and that the server converts to `sql_type` without loss.
pub(super) fn carrier(sql_type: SqlType) -> SqlType {
    let unicode = |length| SqlType::Text(Text { length, code_page: None });
    match sql_type {
        SqlType::Text(text) => unicode(text.length.filter(|length| *length <= 2_000)),
        SqlType::Xml | SqlType::Json | SqlType::Unsupported => unicode(None),
        SqlType::Decimal { precision, scale } => {
            SqlType::Decimal { precision: precision.max(scale + 1).min(38), scale }
        }
        SqlType::Time(_) => SqlType::Time(7),
        SqlType::DateTimeOffset(_) => SqlType::DateTimeOffset(7),
        SqlType::SmallDateTime => SqlType::DateTime,
        other => other,
    }
}
