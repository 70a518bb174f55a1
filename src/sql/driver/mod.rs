//! One connection, on tiberius. Every request has a deadline.

mod address;
mod entra;
mod login;
mod wire;

use std::time::Duration;

use futures_util::FutureExt;
use tiberius::error::Error;
use tiberius::{Client, SqlBrowser, SqlBulkCopyOption, TokenRow};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

pub(super) use address::Address;
pub(super) use wire::{LONGEST_BULK_VALUE, Parameter, Record, encodes, loads_directly};

use super::error::{Blame, SqlError, Stage};
use crate::flow::Cause;
use crate::map::{SqlType, Value};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Notices a dead peer while a connection is idle or waits for a reply.
const KEEPALIVE: Duration = Duration::from_secs(30);

pub(super) struct Connection {
    client: Client<Compat<TcpStream>>,
    timeout: Duration,
    /// A request was cut short. Any other, even a rollback, could now wait for ever.
    pub is_broken: bool,
}

/// One row on its way into a bulk load.
pub(super) struct BulkRow<'a>(TokenRow<'a>);

impl<'a> BulkRow<'a> {
    #[inline(always)]
    pub fn push(&mut self, value: Value<'a>, sql_type: SqlType) {
        self.0.push(wire::encode(value, sql_type));
    }
}

impl Connection {
    pub async fn open(address: &Address, timeout: Duration) -> Result<Self, SqlError> {
        let client = log_in(address, CONNECT_TIMEOUT.min(timeout)).await;
        Ok(Self { client: client.map_err(|error| error.at(&address.label()))?, timeout, is_broken: false })
    }

    /// Runs in the session's own scope, where `#temp` tables, `SET` options and transactions last.
    pub async fn batch(&mut self, stage: Stage, sql: &str) -> Result<Vec<Record>, SqlError> {
        self.request(stage, async |client| Ok(records(client.simple_query(sql).await?.into_results().await?))).await
    }

    /// The only way for a message's text to reach the server, besides a bulk load.
    pub async fn query(
        &mut self,
        stage: Stage,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<Record>, SqlError> {
        let parameters: Vec<_> = parameters.iter().map(|parameter| &parameter.0 as &dyn tiberius::ToSql).collect();
        self.request(stage, async |client| Ok(records(client.query(sql, &parameters).await?.into_results().await?)))
            .await
    }

    /// Text that differs whenever a column's name, type, length or nullability does.
    pub async fn shape(&mut self, table: &str) -> Result<String, SqlError> {
        let columns = self.request(Stage::Own, async |client| client.column_metadata(table, &["*"]).await).await?;
        Ok(columns
            .iter()
            .map(|column| format!("{} {:?} {};", column.col_name, column.base.ty, column.base.is_nullable()))
            .collect())
    }

    /// Names come quoted. A NULL or a column left out takes the column's default.
    pub async fn bulk_load<'a, R>(
        &mut self,
        stage: Stage,
        table: &str,
        columns: &[impl AsRef<str>],
        rows: impl Iterator<Item = R>,
        fill: impl Fn(R, &mut BulkRow<'a>),
    ) -> Result<(), SqlError> {
        let columns: Vec<&str> = columns.iter().map(AsRef::as_ref).collect();
        // Without these the server skips constraints and triggers, and marks the constraints untrusted.
        let options = SqlBulkCopyOption::CheckConstraints | SqlBulkCopyOption::FireTriggers;
        let loaded = self.request(stage, async |client| {
            let mut load = client.bulk_insert_with_options(table, &columns, options, &[]).await?;
            for source in rows {
                let mut row = BulkRow(TokenRow::with_capacity(columns.len()));
                fill(source, &mut row);
                load.send(row.0).await?;
            }
            load.finalize().await.map(drop)
        });
        // A server that gives up in the middle of a load can lose its place in the stream.
        loaded.await.inspect_err(|_| self.is_broken = true)
    }

    async fn request<T>(
        &mut self,
        stage: Stage,
        request: impl AsyncFnOnce(&mut Client<Compat<TcpStream>>) -> Result<T, Error>,
    ) -> Result<T, SqlError> {
        self.is_broken = true;
        let reply = within(self.timeout, stage, request(&mut self.client)).await;
        self.is_broken = reply.as_ref().is_err_and(|error| error.number.is_none());
        reply
    }
}

async fn log_in(address: &Address, timeout: Duration) -> Result<Client<Compat<TcpStream>>, SqlError> {
    let config = address.config(None).await?;
    let reply = match within(timeout, Stage::Own, connect(config, None).map(Ok)).await? {
        Err(Error::Routing { host: node, port }) => {
            // Azure may name the node as `host\instance`. The port finds it, and the login repeats the whole name.
            let config = address.config(Some((node.split('\\').next().unwrap_or_default(), port))).await?;
            within(timeout, Stage::Own, connect(config, Some(&node)).map(Ok)).await?
        }
        other => other,
    };
    reply.map_err(|error| refusal(&error, address).unwrap_or_else(|| sorted(Stage::Own, error)))
}

async fn connect(mut config: tiberius::Config, node: Option<&str>) -> Result<Client<Compat<TcpStream>>, Error> {
    let socket = TcpStream::connect_named(&config).await?;
    socket2::SockRef::from(&socket).set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(KEEPALIVE))?;
    // Kerberos names a service by its port, for which tiberius would take that of SQL Server Browser.
    config.port(socket.peer_addr()?.port());
    node.iter().for_each(|node| config.host(node));
    Client::connect(config, socket.compat_write()).await
}

/// Failures to connect that waiting will not mend. tiberius tells most of them apart only by their text.
fn refusal(error: &Error, address: &Address) -> Option<SqlError> {
    let (cause, text) = match error {
        Error::Server(_) if address.lacks_password() => (
            Cause::Login,
            "the login failed, and it has no password: set KAFKA2MSSQL_DATABASE__PASSWORD, with two underscores before \
             PASSWORD, or database.password_file"
                .into(),
        ),
        Error::Io { message, .. } if message.contains("CA bundle") => {
            (Cause::Certificate, format!("TrustServerCertificateCA must name a PEM or DER certificate: {message}"))
        }
        Error::Protocol(said) if said.contains("encryption level") => {
            (Cause::Certificate, "the server does not offer encryption. Give it a certificate".into())
        }
        #[cfg(feature = "kerberos")]
        Error::Gssapi(said) if !said.contains("Cannot contact any KDC") => (
            Cause::Login,
            format!("Kerberos: {said}. Check the ticket or keytab, and that Server is the name in the SPN"),
        ),
        _ => return None,
    };
    Some(SqlError::new(Blame::Setup, cause, text))
}

async fn within<T>(
    timeout: Duration,
    stage: Stage,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, SqlError> {
    let reply = tokio::time::timeout(timeout, work).await.map_err(|_| SqlError::timeout(timeout))?;
    reply.map_err(|error| sorted(stage, error))
}

fn sorted(stage: Stage, error: Error) -> SqlError {
    match error {
        Error::Server(error) => SqlError::from_server(stage, error.code(), error.message()),
        Error::Tls(text) => SqlError::from_tls(&text),
        Error::Io { message, .. } => SqlError::unreachable(&message),
        other => SqlError::from_driver(stage, other.to_string()),
    }
}

fn records(results: Vec<Vec<tiberius::Row>>) -> Vec<Record> {
    results.into_iter().flatten().map(Record::new).collect()
}
