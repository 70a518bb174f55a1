//! Writes rows: straight into their table, or into a `#temp` table and on from there.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::driver::{BulkRow, LONGEST_BULK_VALUE, Parameter};
use super::error::Stage;
use super::layout::{self, FLAGS_IN_A_MASK, Layout, Presence};
use super::pool::Session;
use super::tsql::staging::{self, Staged};
use super::{SqlError, Target, tsql};
use crate::map::{Mapped, Row, SqlType, TablePlan, Value};

/// Enough to fill a columnstore's rowgroup, and few enough to finish well within a request's deadline.
const UNINDEXED_ROWS: usize = 204_800;
/// Each statement scans the whole staging table, so that holds only this many statements' rows.
const STATEMENTS_IN_A_WINDOW: usize = 10;
const STATEMENTS_IN_A_REQUEST: usize = 100;
const LONG_VALUES_IN_A_REQUEST: usize = 32;
/// A bulk load's three round trips then take longer than staging its rows would.
const FAR: Duration = Duration::from_millis(5);

/// The rows of one transaction.
pub struct Load<'a> {
    pub(super) target: &'a Target,
    tables: Vec<Vec<Entry<'a>>>,
    /// Those with rows.
    messages: usize,
    expects_refusal: bool,
}

#[derive(Clone, Copy)]
struct Entry<'a> {
    row: Row<'a>,
    /// An index into the parent table's entries. It never falls from one entry to the next.
    parent: usize,
}

/// For one table of a family, the entries that are staged together.
type Window = Vec<(usize, Range<usize>)>;

impl<'a> Load<'a> {
    /// A refused bulk load costs its connection, so rows that may well be refused are staged.
    pub fn new(target: &'a Target, expects_refusal: bool) -> Self {
        Self { target, expects_refusal, messages: 0, tables: target.plan.tables.iter().map(|_| Vec::new()).collect() }
    }

    /// Adds one message of a chunk that was mapped with the target's plan.
    pub fn add(&mut self, mapped: &'a Mapped, message: usize) {
        self.messages += usize::from(mapped.row_count(message) > 0);
        // Children first, while their parents' entries still end where this message's will begin.
        for (table, plan) in self.target.plan.tables.iter().enumerate().rev() {
            let rows = mapped.rows(message, table);
            match plan.parent {
                None => self.tables[table].extend(rows.map(|row| Entry { row, parent: 0 })),
                Some(parent) => {
                    let (first, parents) = (self.tables[parent].len(), mapped.parents(message, table, parent));
                    self.tables[table].extend(rows.zip(parents).map(|(row, nth)| Entry { row, parent: first + nth }));
                }
            }
        }
    }

    pub fn rows(&self) -> usize {
        self.tables.iter().map(Vec::len).sum()
    }

    /// Begins the transaction, and leaves it open.
    pub(super) async fn write(&self, session: &mut Session, rows_per_statement: usize) -> Result<(), SqlError> {
        let plans = &self.target.plan.tables;
        let mut roots = Vec::new();
        for (root, plan) in
            plans.iter().enumerate().filter(|(root, plan)| plan.parent.is_none() && !self.tables[*root].is_empty())
        {
            // Staging takes fewer round trips than a load for each statement.
            let is_far = session.round_trip > Some(FAR)
                && self.tables[root].len() > 2 * self.statement_rows(plan, rows_per_statement);
            let direct = (!self.expects_refusal && !is_far && layout::table_needs_staging(plan).is_none())
                .then(|| Layout::of(plan, rows(&self.tables[root])));
            let direct = direct.filter(|layout| layout.suits_direct_load(plan, self.target.code_page));
            // Made inside the transaction, a staging table would go with each rollback.
            for (table, _) in self.window(root, 0..0).into_iter().filter(|_| direct.is_none()) {
                let (name, definition) = staging::definition(plans, table);
                if !session.staging_tables.contains(&name) {
                    session.batch(Stage::Own, &definition).await?;
                    session.staging_tables.insert(name);
                }
            }
            roots.push((root, direct));
        }
        // A later table may point to an earlier one, so its rows have to go first.
        if self.tables.iter().flatten().all(|entry| entry.row.operation() == crate::map::Operation::Delete) {
            roots.reverse();
        }

        let asked = Instant::now();
        session.batch(Stage::Own, tsql::BEGIN).await?;
        session.round_trip = session.round_trip.into_iter().chain([asked.elapsed()]).min();
        for (root, direct) in roots {
            let (plan, entries) = (&plans[root], &self.tables[root]);
            let longest = self.statement_rows(plan, rows_per_statement);
            let written = async {
                if let Some(layout) = direct {
                    for entries in entries.chunks(longest) {
                        load_directly(session, plan, &layout, entries).await?;
                    }
                    return Ok(());
                }
                let size =
                    if plan.key.is_empty() { (longest * STATEMENTS_IN_A_WINDOW).min(UNINDEXED_ROWS) } else { longest };
                let mut start = 0;
                while start < entries.len() {
                    start =
                        self.stage(session, root, start..entries.len().min(start + size), rows_per_statement).await?;
                }
                Ok(())
            };
            written.await.map_err(|error: SqlError| error.at(&plan.table.label()))?;
        }
        Ok(())
    }

    /// A row may point to a later row of its message, which then has to be in the same statement. A message is always
    /// tried alone before it is parked, so only then is that worth a table lock.
    fn statement_rows(&self, TablePlan { table, .. }: &TablePlan, rows_per_statement: usize) -> usize {
        let is_whole = self.messages == 1 && table.foreign_keys.iter().any(|key| key.target_table == table.id);
        if table.is_indexed_rowstore && !is_whole { rows_per_statement } else { UNINDEXED_ROWS }
    }

    /// These entries of `table`, and their descendants. Parents come before their children.
    fn window(&self, table: usize, entries: Range<usize>) -> Window {
        let mut window = vec![(table, entries.clone())];
        for &child in &self.target.plan.tables[table].children {
            let [start, end] = [entries.start, entries.end]
                .map(|bound| self.tables[child].partition_point(|entry| entry.parent < bound));
            window.extend(self.window(child, start..end));
        }
        window
    }

    /// Writes as many of these entries as make a window, and returns where that ended.
    async fn stage(
        &self,
        session: &mut Session,
        root: usize,
        mut entries: Range<usize>,
        rows_per_statement: usize,
    ) -> Result<usize, SqlError> {
        let plans = &self.target.plan.tables;
        let (window, family) = loop {
            let window = self.window(root, entries.clone());
            let staged = window.iter().map(|(table, range)| {
                let (plan, entries) = (&plans[*table], &self.tables[*table][range.clone()]);
                let layout = Layout::of(plan, rows(entries));
                let stretches = layout.stretches(plan, rows(entries), self.statement_rows(plan, rows_per_statement));
                Staged::new(plans, *table, layout, stretches)
            });
            let family: Vec<Staged<'_>> = staged.collect();
            let scanned =
                |staged: &Staged<'_>| staged.stretches.len() * staged.stretches.last().map_or(0, |last| last.rows.end);
            if entries.len() == 1 || family.iter().all(|staged| scanned(staged) <= 2 * UNINDEXED_ROWS) {
                break (window, family);
            }
            entries.end -= entries.len() / 2;
        };

        for ((table, range), staged) in window.iter().zip(&family).filter(|((_, range), _)| !range.is_empty()) {
            let first_parent =
                window.iter().find(|(other, _)| Some(*other) == staged.plan.parent).map(|(_, range)| range.start);
            load_staging(session, staged, &self.tables[*table][range.clone()], first_parent).await?;
        }
        let mut turns = 1;
        if let Some(sql) = tsql::keyed::rank(&family) {
            turns = session.batch(Stage::Rows, &sql).await?.first_mut().map_or(1, |record| record.integer());
        }
        let mut statements = Vec::new();
        for turn in 1..=turns {
            statements.extend(tsql::apply(&family, (turns > 1).then_some(turn)));
            if turn == turns {
                statements.extend(family.iter().map(Staged::truncate));
            }
            if turn == turns || statements.len() >= STATEMENTS_IN_A_REQUEST {
                for statements in std::mem::take(&mut statements).chunks(2 * STATEMENTS_IN_A_REQUEST) {
                    session.batch(Stage::Rows, &statements.join("\n")).await?;
                }
            }
        }
        Ok(entries.end)
    }
}

fn rows<'a>(entries: &[Entry<'a>]) -> impl Iterator<Item = Row<'a>> {
    entries.iter().map(|entry| entry.row)
}

/// Pushes the row's value, or NULL, for each of `columns`.
#[inline(always)]
fn push_values<'a>(row: Row<'a>, columns: &[(usize, SqlType)], out: &mut BulkRow<'a>) {
    let mut values = row.reader();
    for &(column, sql_type) in columns {
        let value = values.take(column);
        out.push(if layout::is_long(&value) { Value::Null } else { value }, sql_type);
    }
}

async fn load_directly(
    session: &mut Session,
    plan: &TablePlan,
    layout: &Layout,
    entries: &[Entry<'_>],
) -> Result<(), SqlError> {
    let columns: Vec<_> = layout.columns().map(|column| (column, plan.columns[column].column.sql_type)).collect();
    let names: Vec<_> = layout.columns().map(|column| tsql::quoted(&plan.columns[column].column.name)).collect();
    session
        .bulk_load(Stage::Rows, &tsql::table_name(&plan.table), &names, rows(entries), |row, out| {
            push_values(row, &columns, out)
        })
        .await
}

async fn load_staging<'a>(
    session: &mut Session,
    staged: &Staged<'_>,
    entries: &[Entry<'a>],
    first_parent: Option<usize>,
) -> Result<(), SqlError> {
    let Staged { plan, layout, .. } = staged;
    let columns: Vec<_> =
        layout.columns().map(|column| (column, layout::carrier(plan.columns[column].column.sql_type))).collect();
    // In the order of `Staged::loaded_columns`.
    let fill = |(seq, Entry { row, parent }): (usize, Entry<'a>), out: &mut BulkRow<'a>| {
        out.push(Value::Integer(seq as i64), SqlType::Int);
        if let Some(first) = first_parent {
            out.push(Value::Integer((parent - first) as i64), SqlType::Int);
        }
        if !plan.key.is_empty() {
            out.push(Value::Integer(row.operation() as i64), SqlType::Int);
        }
        for mask in 0..layout.masks() {
            let present = row.presence().filter_map(|(column, _)| match layout.presence[column] {
                Presence::Flagged(flag) => Some(flag),
                _ => None,
            });
            let families =
                (layout.first_family..layout.flags).filter(|flag| row.has_family(flag - layout.first_family));
            let flags = present.chain(families).filter(|flag| flag / FLAGS_IN_A_MASK == mask);
            out.push(Value::Integer(flags.map(|flag| 1 << (flag % FLAGS_IN_A_MASK)).sum()), SqlType::Int);
        }
        push_values(row, &columns, out);
    };
    session
        .bulk_load(Stage::Rows, &staged.name, &staged.loaded_columns(), entries.iter().copied().enumerate(), fill)
        .await?;

    // Values that are too long for a bulk load went as NULL, and follow as parameters.
    let suspects = rows(entries).enumerate().filter(|(_, row)| row.may_exceed(LONGEST_BULK_VALUE));
    let long = suspects
        .flat_map(|(seq, row)| row.values().filter(|(_, value)| layout::is_long(value)).map(move |long| (seq, long)));
    let (places, values): (Vec<_>, Vec<_>) = long
        .map(|(seq, (column, value))| ((seq, column), Parameter::new(value, plan.columns[column].column.sql_type)))
        .unzip();
    for (places, values) in places.chunks(LONG_VALUES_IN_A_REQUEST).zip(values.chunks(LONG_VALUES_IN_A_REQUEST)) {
        session.query(Stage::Rows, &staged.fill_in(places), values).await?;
    }
    Ok(())
}
