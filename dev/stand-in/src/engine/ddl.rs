//! Schemas and tables. Every change to a table builds it anew and passes its rows through the usual checks.

use super::Session;
use super::catalog::{Catalog, Constraint, Rule, Table, cannot_drop};
use super::rows::{Input, Writer};
use crate::error::{Error, Result, error, unsupported};
use crate::tsql::{Change, Element, Name};
use crate::values::time::{DAY, Moment, from_300ths, to_300ths};
use crate::values::{Value, same};

impl Session {
    pub(super) fn create_schema(&mut self, name: &str) -> Result<()> {
        self.write(false, |session, catalog| {
            if catalog.schema_id(name).is_some() {
                return Err(exists(name));
            }
            session
                .store
                .sqlite
                .execute("INSERT INTO schemas VALUES (?, ?)", (session.store.instance.next_id(), name))?;
            Ok(())
        })
    }

    /// With no `base`, drops it.
    pub(super) fn set_synonym(&mut self, name: &str, base: Option<&Name>) -> Result<()> {
        self.write(false, |Session { store, .. }, _| {
            let base = base.map(|base| format!("[{}].[{}]", base.schema(), base.object));
            match base {
                Some(base) => store
                    .sqlite
                    .execute("INSERT INTO synonyms VALUES (?, ?, ?)", (store.instance.next_id(), name, base))?,
                None => store.sqlite.execute("DELETE FROM synonyms WHERE name = ?", [name])?,
            };
            Ok(())
        })
    }

    pub(super) fn create_table(&mut self, name: &Name, elements: &[Element]) -> Result<()> {
        self.write(name.is_temporary(), |session, catalog| {
            let Some((_, schema)) = catalog.schemas.iter().find(|schema| same(&schema.1, name.schema())) else {
                let schema = name.schema();
                return Err(error!(
                    2760,
                    "The specified schema name \"{schema}\" either does not exist or you \
                     do not have permission to use it."
                ));
            };
            let (id, schema, name) = (session.store.instance.next_id(), schema.clone(), name.object.clone());
            let mut table = Table { id, schema, name, modified: 0, columns: Vec::new(), constraints: Vec::new() };
            session.add(&mut table, elements, catalog)?;
            session.build(table, catalog, Input::new(Vec::new(), Vec::new()))
        })
    }

    pub(super) fn alter_table(&mut self, name: &Name, change: &Change) -> Result<()> {
        self.write(name.is_temporary(), |session, catalog| {
            let missing = |_| {
                error!(
                    4902,
                    "Cannot find the object \"{name}\" because it does not exist or you do not have permissions."
                )
            };
            let mut table = catalog.table(name).map_err(missing)?.clone();
            let mut rows = session.store.query(&format!("SELECT * FROM {}", table.storage()), &[])?;
            let mut kept: Vec<_> = table.columns.iter().map(|column| column.ty).enumerate().collect();
            match change {
                Change::Add(elements) => {
                    session.add(&mut table, elements, catalog)?;
                    // Old rows get a new column's default only if it cannot be NULL.
                    for (at, column) in table.columns.iter().enumerate().skip(kept.len()) {
                        if column.nullable {
                            kept.push((at, column.ty));
                            rows.iter_mut().for_each(|row| row.push(Value::Null));
                        }
                    }
                }
                Change::AlterColumn(column) => {
                    let at = table.position(&column.name)?;
                    let old = std::mem::replace(&mut table.columns[at], column.clone());
                    (table.columns[at].name, table.columns[at].identity) = (old.name, old.identity);
                }
                Change::DropColumn(name) => {
                    if let Some(user) =
                        table.constraints.iter().find(|user| user.columns.iter().any(|column| same(column, name)))
                    {
                        return Err(error!(5074, "The object '{}' is dependent on column '{name}'.", user.name));
                    }
                    let at = table.position(name)?;
                    table.columns.remove(at);
                    kept = table.columns.iter().map(|column| column.ty).enumerate().collect();
                    rows.iter_mut().for_each(|row| drop(row.remove(at)));
                }
                Change::DropConstraint(name) => {
                    let at = table.constraints.iter().position(|constraint| same(&constraint.name, name));
                    table.constraints.remove(at.ok_or_else(|| error!(3728, "'{name}' is not a constraint."))?);
                }
            }
            session.build(table, catalog, Input::new(kept, rows))
        })
    }

    pub(super) fn drop_table(&mut self, name: &Name, if_exists: bool) -> Result<()> {
        self.write(name.is_temporary(), |session, catalog| match catalog.table(name) {
            Ok(table) if catalog.references_to(table).iter().any(|(child, _)| child.id != table.id) => Err(error!(
                3726,
                "Could not drop object '{name}' because it is referenced by a FOREIGN KEY constraint."
            )),
            Ok(table) => session.store.remove(table),
            Err(_) if if_exists => Ok(()),
            Err(_) => Err(cannot_drop("table", name)),
        })
    }

    fn add(&self, table: &mut Table, elements: &[Element], catalog: &Catalog) -> Result<()> {
        let (old_columns, old_constraints) = (table.columns.len(), table.constraints.len());
        for element in elements {
            match element {
                Element::Column(column) if table.position(&column.name).is_ok() => {
                    let (column, table) = (&column.name, &table.name);
                    return Err(error!(
                        2705,
                        "Column names in each table must be unique. Column name '{column}' in table '{table}' \
                         is specified more than once."
                    ));
                }
                Element::Column(column) => table.columns.push(column.clone()),
                Element::Constraint(constraint) => table.constraints.push(self.named(constraint, table)),
            }
        }
        for index in old_constraints..table.constraints.len() {
            let mut constraint = table.constraints[index].clone();
            for at in table.positions(&constraint.columns)? {
                if constraint.rule == Rule::PrimaryKey && at < old_columns && table.columns[at].nullable {
                    return Err(error!(
                        8111,
                        "Cannot define PRIMARY KEY constraint on nullable column in table '{}'.", table.name
                    ));
                }
                table.columns[at].nullable &= constraint.rule != Rule::PrimaryKey;
            }
            resolve_reference(&mut constraint, table, catalog)?;
            table.constraints[index] = constraint;
        }
        Ok(())
    }

    fn named(&self, constraint: &Constraint, table: &Table) -> Constraint {
        let mut constraint = Constraint { id: self.store.instance.next_id(), ..constraint.clone() };
        if constraint.name.is_empty() {
            let prefix = match constraint.rule {
                Rule::Default(_) => "DF",
                Rule::Check(_) => "CK",
                Rule::PrimaryKey => "PK",
                Rule::ForeignKey { .. } => "FK",
                _ => "UQ",
            };
            constraint.name = format!("{prefix}__{:.8}__{:016X}", table.name, constraint.id);
        }
        constraint
    }

    /// Replaces the table's storage and definition.
    fn build(&self, mut table: Table, catalog: &Catalog, rows: Input) -> Result<()> {
        for object in table.objects() {
            let mut others = catalog.objects().chain(table.objects()).filter(|other| other.id != object.id);
            if others.any(|other| same(other.name, object.name) && same(&other.table.schema, &table.schema)) {
                return Err(exists(object.name));
            }
        }
        // Even two changes within one tick of a datetime get different dates.
        let now = Moment::now().ticks.max(table.modified + from_300ths(1));
        table.modified = now - now % DAY + from_300ths(to_300ths(now % DAY));

        self.store.remove(&table)?;
        let columns: Vec<_> = (1..=table.columns.len()).map(|number| format!("column{number}")).collect();
        let mut sql = format!("CREATE TABLE {} ({});", table.storage(), columns.join(", "));
        for index in table.constraints.iter().filter(|constraint| constraint.rule.is_index()) {
            let key = |at: usize| {
                let (name, collate) = (&columns[at], table.columns[at].ty.collate());
                // A unique key allows one NULL, and SQLite's any number. Infinity is no column's value.
                if table.columns[at].nullable && index.rule.is_unique() {
                    format!("ifnull({name}, 9e999){collate}")
                } else {
                    format!("{name}{collate}")
                }
            };
            let keys: Vec<_> = table.positions(&index.columns)?.into_iter().map(key).collect();
            let unique = if index.rule.is_unique() { "UNIQUE" } else { "" };
            sql += &format!(
                "CREATE {unique} INDEX {}.i{} ON t{} ({});",
                table.home(),
                index.id,
                table.id,
                keys.join(", ")
            );
        }
        self.store.sqlite.execute_batch(&sql)?;
        self.store.save(&table)?;
        let writer =
            Writer { store: &self.store, catalog: &*self.store.read_catalog()?, table: &table, verb: "ALTER TABLE" };
        writer.insert(rows).map(drop)
    }
}

/// Makes sure that a foreign key points at a key, which is the primary one unless it says otherwise.
fn resolve_reference(constraint: &mut Constraint, child: &Table, catalog: &Catalog) -> Result<()> {
    let Constraint { name, columns: own, rule: Rule::ForeignKey { schema, table, columns }, .. } = constraint else {
        return Ok(());
    };
    if child.is_temporary() {
        return Err(unsupported("foreign keys on #temp tables"));
    }
    let parent =
        if same(&child.schema, schema) && same(&child.name, table) { Some(child) } else { catalog.find(schema, table) };
    let parent =
        parent.ok_or_else(|| error!(1767, "Foreign key '{name}' references invalid table '{schema}.{table}'."))?;
    let wanted = parent.positions(columns)?;
    let key = parent.constraints.iter().filter(|key| key.columns.len() == own.len()).find(|key| match wanted[..] {
        [] => key.rule == Rule::PrimaryKey,
        _ => key.rule.is_unique() && parent.positions(&key.columns).is_ok_and(|positions| positions == wanted),
    });
    let key = key.ok_or_else(|| {
        error!(
            1776,
            "There are no primary or candidate keys in the referenced table '{schema}.{table}' that \
             match the referencing column list in the foreign key '{name}'."
        )
    })?;
    columns.clone_from(&key.columns);
    Ok(())
}

fn exists(name: &str) -> Error {
    error!(2714, "There is already an object named '{name}' in the database.")
}
