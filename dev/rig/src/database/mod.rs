//! A test's own database, and what is in it.

mod cell;
mod connection_string;
mod host;
mod session;

use std::sync::Arc;

use parking_lot::Mutex;
use tiberius::Row;

pub use self::connection_string::ConnectionString;
use self::host::Host;
use self::session::Session;
pub use self::session::SqlError;

/// A handle on a throwaway database. Clones share one session, and dropping the last drops the database.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    // Before `host`, because fields drop in order and a database in use cannot be dropped.
    session: Mutex<Session>,
    connection: ConnectionString,
    host: Host,
}

/// A row of `kafka2mssql.dead_letters`.
#[derive(Debug, PartialEq)]
pub struct DeadLetter {
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: String,
    pub reason: String,
}

impl Database {
    pub(crate) fn on_server(server: &str, name: &str) -> Self {
        Self::new(Host::real(server, name))
    }

    pub(crate) fn on_stand_in(name: &str) -> Self {
        Self::new(Host::stand_in(name))
    }

    fn new((host, connection): (Host, ConnectionString)) -> Self {
        Self(Arc::new(Shared { session: Mutex::new(Session::new(connection.clone())), connection, host }))
    }

    pub fn connection_string(&self) -> ConnectionString {
        self.0.connection.clone()
    }

    /// Whether the server is Babelfish, in which case it also says that `what` is skipped.
    pub fn skips_on_babelfish(&self, what: &str) -> bool {
        let is_babelfish = self.is_babelfish();
        if is_babelfish {
            crate::say_skipped(&format!("{what}, on Babelfish"));
        }
        is_babelfish
    }

    pub fn is_babelfish(&self) -> bool {
        self.try_sql("SELECT @@VERSION").is_ok_and(|version| version[0].contains("Babelfish"))
    }

    pub fn is_stand_in(&self) -> bool {
        matches!(self.0.host, Host::StandIn(_))
    }

    /// The server, to script faults on. They also strike this handle's own statements, if those match.
    #[track_caller]
    pub fn stand_in(&self) -> &stand_in::Server {
        let Host::StandIn(server) = &self.0.host else { panic!("this test needs `Setup::stand_in`") };
        server
    }

    /// Runs a batch. Each row comes back as its values joined by `|`, with `NULL` for a null.
    #[track_caller]
    pub fn sql(&self, batch: &str) -> Vec<String> {
        self.rows(batch).iter().map(line).collect()
    }

    /// Like [`sql`](Self::sql), for a batch that may fail.
    pub fn try_sql(&self, batch: &str) -> Result<Vec<String>, SqlError> {
        Ok(self.0.session.lock().run(batch)?.iter().map(line).collect())
    }

    /// Runs a script whose batches are parted by lines that say `GO`.
    #[track_caller]
    pub fn script(&self, script: &str) {
        let lines: Vec<_> = script.lines().collect();
        for batch in lines.split(|line| line.trim().eq_ignore_ascii_case("GO")).map(|batch| batch.join("\n")) {
            if !batch.trim().is_empty() {
                self.sql(&batch);
            }
        }
    }

    #[track_caller]
    pub fn count(&self, table: &str) -> usize {
        self.sql(&format!("SELECT COUNT(*) FROM {table}"))[0].parse().expect("a count")
    }

    #[track_caller]
    pub fn dead_letters(&self) -> Vec<DeadLetter> {
        let rows = self.rows(
            "SELECT topic, kafka_partition, kafka_offset, message_key, message_value, headers, reason \
             FROM kafka2mssql.dead_letters ORDER BY topic, kafka_partition, kafka_offset",
        );
        let letter = |row: &Row| DeadLetter {
            topic: row.get::<&str, _>(0).expect("a topic").to_owned(),
            partition: row.get(1).expect("a partition"),
            offset: row.get(2).expect("an offset"),
            key: row.get::<&[u8], _>(3).map(<[u8]>::to_vec),
            value: row.get::<&[u8], _>(4).map(<[u8]>::to_vec),
            headers: row.get::<&str, _>(5).expect("headers").to_owned(),
            reason: row.get::<&str, _>(6).expect("a reason").to_owned(),
        };
        rows.iter().map(letter).collect()
    }

    #[track_caller]
    fn rows(&self, batch: &str) -> Vec<Row> {
        match self.0.session.lock().run(batch) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}\nin: {batch}"),
        }
    }
}

fn line(row: &Row) -> String {
    row.cells().map(|(_, value)| cell::text(value)).collect::<Vec<_>>().join("|")
}
