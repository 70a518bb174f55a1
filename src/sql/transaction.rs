//! One transaction: rows, dead letters, and the checkpoints that make them count.

use futures_util::future::try_join_all;

use super::error::Stage;
use super::pool::Session;
use super::{Blame, Database, Letter, Load, SqlError, Target, parking, tsql};
use crate::flow::{Cause, Checkpoint, Progress, Swap};

/// Dropping it closes its connection, and so rolls it back.
pub struct Transaction<'a> {
    database: &'a Database,
    session: Session,
    target: Option<&'a Target>,
}

impl Database {
    pub async fn begin(&self) -> Result<Transaction<'_>, SqlError> {
        let transaction = Transaction { database: self, session: self.take().await?, target: None };
        transaction.step(async |session| session.batch(Stage::Own, tsql::BEGIN).await.map(drop)).await
    }

    /// Opens this many connections, and has each go through a transaction that writes nothing and loses its race.
    /// A missing permission then shows at start, and the first batch finds the server's caches warm.
    pub async fn rehearse(&self, target: &Target, connections: usize) -> Result<(), SqlError> {
        let nobodys = Checkpoint { id: -1, token: 0, topic_id: None, progress: Progress::default() };
        let (load, swaps) = (Load::new(target, false), [Swap { expected: 0, new: nobodys }]);
        for transaction in try_join_all((0..connections).map(|_| self.load(&load))).await? {
            transaction
                .commit(&swaps)
                .await
                .or_else(|error| if error.blame == Blame::LostRace { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }

    /// Begins a transaction and writes the rows.
    pub async fn load<'a>(&'a self, load: &Load<'a>) -> Result<Transaction<'a>, SqlError> {
        let transaction = Transaction { database: self, session: self.take().await?, target: Some(load.target) };
        transaction
            .step(async |session| {
                load.write(session, self.rows_per_statement).await?;
                // Our locks now keep each written table as it is, so a change cannot slip in after this.
                for (plan, stamp) in load.target.plan.tables.iter().zip(&load.target.stamps) {
                    if session.shape(&tsql::table_name(&plan.table)).await? != stamp.shape {
                        return Err(SqlError::new(
                            Blame::Altered,
                            Cause::Schema,
                            format!("{} was altered", plan.table.label()),
                        ));
                    }
                }
                Ok(())
            })
            .await
    }
}

impl Transaction<'_> {
    pub async fn park(self, group: &str, letters: &[Letter<'_>]) -> Result<Self, SqlError> {
        self.step(async |session| parking::park(session, group, letters).await).await
    }

    /// Loses the race if any of these dead letters is gone already.
    pub async fn remove_letters(self, ids: &[i64]) -> Result<Self, SqlError> {
        self.step(async |session| session.batch(Stage::Own, &tsql::letters::remove(ids)).await.map(drop)).await
    }

    /// One round trip, so that a frozen process never holds a checkpoint's lock. It returns once the commit is durable.
    pub async fn commit(self, swaps: &[Swap]) -> Result<(), SqlError> {
        let stamps = self.target.map_or(&[][..], |target| &target.stamps);
        let sql = tsql::books::commit(stamps, swaps, self.session.delays_durability);
        let done = self.step(async |session| session.batch(Stage::Own, &sql).await.map(drop)).await?;
        done.database.give_back(done.session);
        Ok(())
    }

    pub async fn roll_back(mut self) {
        let sql = tsql::roll_back(self.target.map(|target| &*target.plan));
        if !self.session.is_broken && self.session.batch(Stage::Own, &sql).await.is_ok() {
            self.database.give_back(self.session);
        }
    }

    /// Any error ends the transaction.
    pub(super) async fn step(
        mut self,
        work: impl AsyncFnOnce(&mut Session) -> Result<(), SqlError>,
    ) -> Result<Self, SqlError> {
        let Err(error) = self.database.naming_blocker(self.session.id, work(&mut self.session)).await else {
            return Ok(self);
        };
        match error.blame {
            Blame::Setup | Blame::Server => self.database.distrust_idle(&error),
            _ => self.roll_back().await,
        }
        Err(error)
    }
}
