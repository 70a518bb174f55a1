//! Each route's plan, read again when its tables may have changed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use tracing::info;

use super::Context;
use crate::sql::{SqlError, Target};

pub(super) struct Targets(Vec<Mutex<Entry>>);

#[derive(Default)]
struct Entry {
    target: Option<Arc<Target>>,
    /// `None` once it is in doubt.
    read_at: Option<Instant>,
}

impl Targets {
    pub fn new(routes: usize) -> Self {
        Self((0..routes).map(|_| Mutex::default()).collect())
    }

    pub async fn current(&self, context: &Context, route: usize) -> Result<Arc<Target>, SqlError> {
        self.no_older_than(context, route, Duration::MAX).await
    }

    /// The same `Arc` as before if nothing has changed.
    pub async fn no_older_than(&self, context: &Context, route: usize, age: Duration) -> Result<Arc<Target>, SqlError> {
        let mut entry = self.0[route].lock().await;
        if let Some(target) = entry.target.as_ref().filter(|_| entry.read_at.is_some_and(|at| at.elapsed() < age)) {
            return Ok(target.clone());
        }
        let fresh = context.target(&context.config.routes[route]).await?;
        entry.read_at = Some(Instant::now());
        if entry.target.take_if(|old| !old.is_same_as(&fresh)).is_some() {
            info!(topic = context.config.routes[route].topics[0], "a table has changed, and its plan with it");
        }
        Ok(entry.target.get_or_insert_with(|| Arc::new(fresh)).clone())
    }

    /// If a reading is under way, that one will do.
    pub fn doubt(&self, route: usize) {
        if let Ok(mut entry) = self.0[route].try_lock() {
            entry.read_at = None;
        }
    }

    /// Whether some other topic than this one has rows for the table with this catalog ID.
    pub async fn is_fed_by_another(&self, topic: &str, table: i32) -> bool {
        for entry in &self.0 {
            let Some(plan) = entry.lock().await.target.as_ref().map(|target| target.plan.clone()) else { continue };
            if plan.route.topics.iter().any(|other| other != topic)
                && plan.tables.iter().any(|plan| plan.table.id == table)
            {
                return true;
            }
        }
        false
    }
}
