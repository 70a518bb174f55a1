//! Brings the bookkeeping schema to this binary's version.

use super::error::Stage;
use super::pool::Session;
use super::{Blame, Database, SqlError, tsql};
use crate::config::Config;
use crate::flow::Cause;

/// Version `n` is the `n`th script, which records that number itself.
const SCRIPTS: &[&str] = &[include_str!("../../migrations/0001_bookkeeping.sql")];

/// All of the scripts and the grants, for a DBA to run with `sqlcmd` or SSMS.
pub fn script(config: Option<&Config>, user: Option<&str>) -> String {
    SCRIPTS.iter().map(|script| format!("{script}GO\n\n")).chain([tsql::books::grants(config, user)]).collect()
}

impl Database {
    /// Returns how many scripts were due. With none due it needs no DDL permission.
    pub async fn migrate(&self) -> Result<usize, SqlError> {
        if self.migrations_due().await? == 0 {
            return Ok(0);
        }
        // The lock ends with the session, which is not given back.
        let mut session = self.take().await?;
        session.batch(Stage::Own, tsql::books::LOCK_SCHEMA).await?;
        let due = due(&mut session).await?;
        for script in due {
            session.batch(Stage::Own, script).await.map_err(|error| match error.cause {
                Cause::Permission | Cause::Unknown => SqlError::new(
                    Blame::Setup,
                    Cause::Permission,
                    format!("cannot create the schema kafka2mssql: {}. Have a DBA run what `kafka2mssql migrate --print` gives", error.detail),
                ),
                _ => error,
            })?;
        }
        Ok(due.len())
    }

    pub async fn migrations_due(&self) -> Result<usize, SqlError> {
        self.with(async |session| Ok(due(session).await?.len())).await
    }
}

async fn due(session: &mut Session) -> Result<&'static [&'static str], SqlError> {
    let mut version = 0;
    for question in [tsql::books::HAS_SCHEMA, tsql::books::SCHEMA_VERSION] {
        version = session.batch(Stage::Own, question).await?.first_mut().map_or(0, |record| record.integer());
        if version == 0 {
            break;
        }
    }
    SCRIPTS.get(version as usize..).ok_or_else(|| {
        let text = format!("the schema kafka2mssql is at version {version}, newer than the {} that this binary knows: upgrade kafka2mssql", SCRIPTS.len());
        SqlError::new(Blame::Setup, Cause::Schema, text)
    })
}
