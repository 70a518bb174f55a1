//! One session's connection to SQLite, and its transaction.
//!
//! A SQLite transaction reads from one snapshot, and SQL Server's default sees each later commit. So SQLite's begins
//! only at the first write to a permanent table: from then on nobody else can commit. `#temp` tables that are
//! written before that are put back from a copy if the transaction rolls back.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::backup::Backup;
use rusqlite::{Connection, MAIN_DB, TEMP_DB};

use super::catalog::{Catalog, Table};
use super::functions;
use super::instance::{Database, Instance, Lock};
use crate::error::{Result, error, unsupported};
use crate::values::{Row, Value};

pub fn create(path: &Path) -> Result<()> {
    Ok(Connection::open(path)?.execute_batch(
        "PRAGMA synchronous = OFF;
         PRAGMA journal_mode = WAL;
         CREATE TABLE tables (id INTEGER PRIMARY KEY, definition);
         CREATE TABLE schemas (id INTEGER PRIMARY KEY, name);
         CREATE TABLE synonyms (id INTEGER PRIMARY KEY, name, base);
         INSERT INTO schemas VALUES (1, 'dbo'), (4, 'sys');",
    )?)
}

pub struct Store {
    pub sqlite: Connection,
    pub database: Arc<Database>,
    pub instance: Arc<Instance>,
    pub spid: u32,
    /// `@@TRANCOUNT`.
    pub depth: i64,
    /// The `#temp` tables as the transaction found them.
    temp_before: Option<Connection>,
    /// Shared with the functions that SQLite calls.
    catalog: Arc<Mutex<Arc<Catalog>>>,
}

impl Store {
    pub fn open(instance: &Arc<Instance>, database: Arc<Database>, spid: u32) -> Result<Self> {
        let sqlite = Connection::open(&database.path)?;
        sqlite.execute_batch(
            "PRAGMA synchronous = OFF;
             PRAGMA cache_size = -65536;
             PRAGMA temp_store = MEMORY;
             CREATE TABLE temp.tables (id INTEGER PRIMARY KEY, definition);",
        )?;
        let catalog = Arc::default();
        functions::register(&sqlite, Arc::clone(&catalog))?;
        Ok(Self { sqlite, database, instance: Arc::clone(instance), spid, depth: 0, temp_before: None, catalog })
    }

    pub fn query(&self, sql: &str, parameters: &[Value]) -> Result<Vec<Row>> {
        let mut statement = self.sqlite.prepare_cached(sql)?;
        let parameters = rusqlite::params_from_iter(parameters.iter().take(statement.parameter_count()));
        // The width comes from the row, because a cached statement learns of a rebuilt table only when it runs.
        let rows = statement
            .query_map(parameters, |row| (0..row.as_ref().column_count()).map(|index| row.get(index)).collect())?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    pub fn read_catalog(&self) -> Result<Arc<Catalog>> {
        let mut tables = Vec::new();
        let mut definitions = self
            .sqlite
            .prepare_cached("SELECT definition FROM main.tables UNION ALL SELECT definition FROM temp.tables")?;
        for definition in definitions.query_map([], |row| row.get::<_, String>(0))? {
            tables.push(serde_json::from_str(&definition?).map_err(unsupported)?);
        }
        let mut schemas = self.sqlite.prepare_cached("SELECT id, name FROM schemas")?;
        let schemas = schemas.query_map([], |row| row.try_into())?.collect::<rusqlite::Result<_>>()?;
        let mut synonyms = self.sqlite.prepare_cached("SELECT id, name, base FROM synonyms")?;
        let synonyms = synonyms.query_map([], |row| row.try_into())?.collect::<rusqlite::Result<_>>()?;
        let (database, databases) = (self.database.name.clone(), self.instance.database_names());
        let delays_durability = *self.instance.delays_durability.lock();
        let catalog = Arc::new(Catalog { database, databases, delays_durability, schemas, synonyms, tables });
        *self.catalog.lock() = Arc::clone(&catalog);
        Ok(catalog)
    }

    pub fn save(&self, table: &Table) -> Result<()> {
        let definition = serde_json::to_string(table).map_err(unsupported)?;
        self.sqlite.execute(&format!("REPLACE INTO {}.tables VALUES (?, ?)", table.home()), (table.id, definition))?;
        Ok(())
    }

    pub fn remove(&self, table: &Table) -> Result<()> {
        let (storage, home, id) = (table.storage(), table.home(), table.id);
        Ok(self
            .sqlite
            .execute_batch(&format!("DROP TABLE IF EXISTS {storage}; DELETE FROM {home}.tables WHERE id = {id}"))?)
    }

    /// Prepares for a statement that writes. [`Self::end_write`] must follow.
    pub fn begin_write(&mut self, temporary: bool, patience: Option<Duration>) -> Result<()> {
        let locked = !self.sqlite.is_autocommit();
        if !locked && !temporary {
            if !self.database.lock(Lock::Write, self.spid, patience) {
                return Err(error!(1222, "Lock request time out period exceeded."));
            }
            self.sqlite.execute_batch("BEGIN IMMEDIATE")?;
        } else if !locked && self.depth > 0 && self.temp_before.is_none() {
            let mut copy = Connection::open_in_memory()?;
            Backup::new_with_names(&self.sqlite, TEMP_DB, &mut copy, MAIN_DB)?.step(-1)?;
            self.temp_before = Some(copy);
        }
        Ok(self.sqlite.execute_batch("SAVEPOINT statement")?)
    }

    pub fn end_write(&mut self, keep: bool) -> Result<()> {
        self.sqlite.execute_batch(if keep {
            "RELEASE statement"
        } else {
            "ROLLBACK TO statement; RELEASE statement"
        })?;
        if self.depth == 0 { self.end_transaction(true) } else { Ok(()) }
    }

    pub fn end_transaction(&mut self, commit: bool) -> Result<()> {
        self.depth = 0;
        if !self.sqlite.is_autocommit() {
            self.sqlite.execute_batch(if commit { "COMMIT" } else { "ROLLBACK" })?;
        }
        self.database.unlock(self.spid, |lock| *lock == Lock::Write);
        if let Some(copy) = self.temp_before.take().filter(|_| !commit) {
            Backup::new_with_names(&copy, MAIN_DB, &mut self.sqlite, TEMP_DB)?.step(-1)?;
        }
        Ok(())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // Before the locks go, or the next writer would find SQLite busy.
        let _ = self.sqlite.execute_batch("ROLLBACK");
        self.database.unlock(self.spid, |_| true);
    }
}
