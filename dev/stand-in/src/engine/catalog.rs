//! What tables there are. The definitions live in SQLite beside the rows, so that they roll back with them.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, error};
use crate::tsql::Name;
use crate::values::{Field, Type, same};

/// The collation of every database.
pub const COLLATION: &str = "SQL_Latin1_General_CP1_CI_AS";

pub fn is_code_page_1252(collation: &str) -> bool {
    let collation = collation.to_uppercase();
    (collation.starts_with("LATIN1_GENERAL_") || collation.contains("_CP1_")) && !collation.ends_with("UTF8")
}

/// One session's view at the start of a statement.
#[derive(Default)]
pub struct Catalog {
    pub database: String,
    pub databases: Vec<(i64, String)>,
    pub delays_durability: bool,
    pub schemas: Vec<(i64, String)>,
    /// Each with its table's name. They are in `dbo`, and only the catalog knows them.
    pub synonyms: Vec<(i64, String, String)>,
    /// The session's `#temp` tables too.
    pub tables: Vec<Table>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Table {
    pub id: i64,
    pub schema: String,
    pub name: String,
    /// A stored `datetime`.
    pub modified: i64,
    pub columns: Vec<Column>,
    pub constraints: Vec<Constraint>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    pub collation: String,
    pub nullable: bool,
    pub identity: Option<Identity>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Identity {
    pub next: i128,
    pub step: i128,
}

/// A constraint, a default or an index.
#[derive(Clone, Serialize, Deserialize)]
pub struct Constraint {
    pub id: i64,
    pub name: String,
    pub columns: Vec<String>,
    pub rule: Rule,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Rule {
    Default(String),
    Check(String),
    PrimaryKey,
    Unique,
    UniqueIndex,
    Index,
    ForeignKey { schema: String, table: String, columns: Vec<String> },
}

impl Rule {
    pub fn is_unique(&self) -> bool {
        matches!(self, Self::PrimaryKey | Self::Unique | Self::UniqueIndex)
    }

    pub fn is_index(&self) -> bool {
        self.is_unique() || *self == Self::Index
    }

    /// Its `type` in `sys.objects`, where plain indexes do not appear.
    pub fn object_type(&self) -> Option<&'static str> {
        match self {
            Self::Default(_) => Some("D "),
            Self::Check(_) => Some("C "),
            Self::PrimaryKey => Some("PK"),
            Self::Unique => Some("UQ"),
            Self::ForeignKey { .. } => Some("F "),
            Self::UniqueIndex | Self::Index => None,
        }
    }
}

/// A table or one of its constraints.
pub struct Object<'a> {
    pub id: i64,
    pub name: &'a str,
    pub kind: &'static str,
    pub table: &'a Table,
}

impl Catalog {
    pub fn find(&self, schema: &str, name: &str) -> Option<&Table> {
        self.tables.iter().find(|table| same(&table.name, name) && same(&table.schema, schema))
    }

    pub fn table(&self, name: &Name) -> Result<&Table> {
        self.find(name.schema(), &name.object).ok_or_else(|| error!(208, "Invalid object name '{name}'."))
    }

    pub fn schema_id(&self, name: &str) -> Option<i64> {
        self.schemas.iter().find(|schema| same(&schema.1, name)).map(|schema| schema.0)
    }

    pub fn objects(&self) -> impl Iterator<Item = Object<'_>> {
        self.tables.iter().flat_map(Table::objects)
    }

    /// The foreign keys that point at a table, each with the table that has it.
    pub fn references_to(&self, parent: &Table) -> Vec<(&Table, &Constraint)> {
        let all = self.tables.iter().flat_map(|child| child.constraints.iter().map(move |key| (child, key)));
        all.filter(|(_, key)| self.parent_of(key).is_some_and(|(table, _)| table.id == parent.id)).collect()
    }

    /// The table and columns that a foreign key points at.
    pub fn parent_of<'a>(&'a self, key: &'a Constraint) -> Option<(&'a Table, &'a [String])> {
        let Rule::ForeignKey { schema, table, columns } = &key.rule else { return None };
        Some((self.find(schema, table)?, columns))
    }
}

impl Table {
    pub fn is_temporary(&self) -> bool {
        self.name.starts_with('#')
    }

    /// The SQLite database that holds it.
    pub fn home(&self) -> &'static str {
        if self.is_temporary() { "temp" } else { "main" }
    }

    pub fn storage(&self) -> String {
        format!("{}.t{}", self.home(), self.id)
    }

    pub fn position(&self, name: &str) -> Result<usize> {
        self.columns.iter().position(|column| same(&column.name, name)).ok_or_else(|| no_column(name))
    }

    pub fn positions(&self, names: &[String]) -> Result<Vec<usize>> {
        names.iter().map(|name| self.position(name)).collect()
    }

    pub fn default_of(&self, column: &Column) -> Option<(i64, &str)> {
        self.constraints.iter().find_map(|constraint| match &constraint.rule {
            Rule::Default(text) if same(&constraint.columns[0], &column.name) => Some((constraint.id, text.as_str())),
            _ => None,
        })
    }

    pub fn fields(&self) -> Vec<Field> {
        let field = |Column { name, ty, nullable, identity, .. }: &Column| Field {
            name: name.clone(),
            ty: *ty,
            nullable: *nullable,
            identity: identity.is_some(),
        };
        self.columns.iter().map(field).collect()
    }

    pub fn objects(&self) -> impl Iterator<Item = Object<'_>> {
        let constraints = self.constraints.iter().filter_map(|constraint| {
            Some(Object {
                id: constraint.id,
                name: &constraint.name,
                kind: constraint.rule.object_type()?,
                table: self,
            })
        });
        std::iter::once(Object { id: self.id, name: &self.name, kind: "U ", table: self }).chain(constraints)
    }
}

pub fn no_column(name: &str) -> Error {
    error!(207, "Invalid column name '{name}'.")
}

pub fn cannot_drop(what: &str, name: impl std::fmt::Display) -> Error {
    error!(3701, "Cannot drop the {what} '{name}', because it does not exist or you do not have permission.")
}
