//! What `check` and `init` tell of the database: missing permissions, and the path that rows will take.

use super::error::Stage;
use super::layout::{column_needs_staging, table_needs_staging};
use super::{Database, SqlError, Target, tsql};
use crate::config::Route;
use crate::map::{ColumnPlan, Default, TablePlan};

const BOOKKEEPING: [(&str, &[&str]); 3] = [
    ("kafka2mssql.schema_versions", &["SELECT"]),
    ("kafka2mssql.checkpoints", &["SELECT", "INSERT", "UPDATE"]),
    ("kafka2mssql.dead_letters", &["SELECT", "INSERT", "UPDATE", "DELETE"]),
];

impl Target {
    pub fn write_path(&self, table: usize) -> String {
        let plan = &self.plan.tables[table];
        if let Some(why) = table_needs_staging(plan) {
            return format!("staged, because {why}");
        }
        let written = plan.columns.iter().filter(|column| column.fill.is_from_message());
        let exceptions = written.filter_map(|column| match column_needs_staging(column, self.code_page) {
            Some(why) => Some(format!("has {} ({why})", tsql::quoted(&column.column.name))),
            None if column.column.default == Default::None => None,
            None => Some(format!(
                "has {} as NULL or in only some rows (it has a default)",
                tsql::quoted(&column.column.name)
            )),
        });
        match exceptions.collect::<Vec<_>>().join(", or ") {
            none if none.is_empty() => "direct bulk load".into(),
            some => format!("direct bulk load, but staged when a batch {some}"),
        }
    }
}

impl Database {
    pub async fn has_table(&self, name: &str) -> Result<bool, SqlError> {
        self.holds(tsql::catalog::EXISTS, [name]).await
    }

    pub async fn may_create_schema(&self) -> Result<bool, SqlError> {
        self.holds(tsql::catalog::MAY_CREATE, []).await
    }

    /// The `GRANT`s that the daemon lacks on its own schema.
    pub async fn missing_bookkeeping_grants(&self) -> Result<Vec<String>, SqlError> {
        let mut grants = Vec::new();
        for (table, permissions) in BOOKKEEPING {
            grants.extend(self.missing_grant(table, permissions.to_vec()).await?);
        }
        Ok(grants)
    }

    /// The same for a route's tables. Without a target, it cannot know of identity columns.
    pub async fn missing_grants(&self, route: &Route, target: Option<&Target>) -> Result<Vec<String>, SqlError> {
        let mut grants = Vec::new();
        for (index, table) in route.tables.iter().enumerate() {
            let (mut name, mut permissions) = (table.name.clone(), tsql::books::permissions(route, table));
            if let Some(Target { plan, stamps, .. }) = target {
                let plan = &plan.tables[index];
                permissions.extend(plan.columns.iter().any(ColumnPlan::keeps_identity).then_some("ALTER"));
                // A grant on a synonym is not one on the table, which is what we write to.
                if stamps[index].synonym.is_some() {
                    name = tsql::table_name(&plan.table);
                }
            }
            if self.has_table(&name).await? {
                grants.extend(self.missing_grant(&name, permissions).await?);
            }
        }
        Ok(grants)
    }

    /// The `GRANT` that would let rows with and without a column's default share a statement.
    pub fn grant_for_speed(&self, plan: &TablePlan) -> Option<String> {
        let is_hidden = |plan: &ColumnPlan| plan.fill.is_from_message() && plan.column.default == Default::Hidden;
        let grant = || tsql::books::grant(&["VIEW DEFINITION"], &tsql::table_name(&plan.table), self.user());
        plan.columns.iter().any(is_hidden).then(grant)
    }

    async fn missing_grant(&self, table: &str, permissions: Vec<&str>) -> Result<Option<String>, SqlError> {
        let mut missing = Vec::new();
        for permission in permissions {
            if !self.holds(tsql::catalog::MAY, [table, permission]).await? {
                missing.push(permission);
            }
        }
        Ok((!missing.is_empty()).then(|| tsql::books::grant(&missing, table, self.user())))
    }

    async fn holds<const COUNT: usize>(&self, question: &str, parameters: [&str; COUNT]) -> Result<bool, SqlError> {
        let answer = self.with(async |session| session.query(Stage::Own, question, &parameters.map(Into::into)).await);
        Ok(answer.await?.first_mut().is_some_and(|answer| answer.flag()))
    }
}
