//! Reads `CREATE` and `ALTER TABLE`.

use super::{Change, Element, Parser, Statement};
use crate::engine::catalog::{COLLATION, Column, Constraint, Identity, Rule};
use crate::error::{Result, unsupported};

impl Parser<'_> {
    pub(super) fn create(&mut self) -> Result<Statement> {
        if self.eat("DATABASE") {
            return Ok(Statement::CreateDatabase(self.identifier()?));
        }
        if self.eat("SCHEMA") {
            return Ok(Statement::CreateSchema(self.identifier()?));
        }
        if self.eat("SYNONYM") {
            let name = self.identifier()?;
            self.expect("FOR")?;
            return Ok(Statement::Synonym { name, base: Some(self.name()?) });
        }
        if self.eat("TABLE") {
            return Ok(Statement::CreateTable { name: self.name()?, elements: self.in_parentheses(Self::elements)? });
        }
        let rule = if self.eat("UNIQUE") { Rule::UniqueIndex } else { Rule::Index };
        self.eat_any(&["CLUSTERED", "NONCLUSTERED"]);
        self.expect("INDEX")?;
        let index = self.identifier()?;
        self.expect("ON")?;
        let (name, columns) = (self.name()?, self.key_columns()?.ok_or_else(|| self.unexpected())?);
        if self.eat("INCLUDE") {
            self.key_columns()?;
        }
        let index = Element::Constraint(Constraint { id: 0, name: index, columns, rule });
        Ok(Statement::AlterTable { name, change: Change::Add(vec![index]) })
    }

    pub(super) fn alter_table(&mut self) -> Result<Statement> {
        let name = self.name()?;
        let change = if self.eat("ALTER COLUMN") {
            let mut column = self.column()?;
            column.nullable = self.eat("NULL") || !self.eat("NOT NULL");
            Change::AlterColumn(column)
        } else if self.eat("DROP COLUMN") {
            Change::DropColumn(self.identifier()?)
        } else if self.eat("DROP CONSTRAINT") {
            Change::DropConstraint(self.identifier()?)
        } else {
            self.expect("ADD")?;
            Change::Add(self.elements()?)
        };
        Ok(Statement::AlterTable { name, change })
    }

    fn elements(&mut self) -> Result<Vec<Element>> {
        let lists = self.list(|parser| match parser.constraint(None)? {
            Some(constraint) => Ok(vec![Element::Constraint(constraint)]),
            None => parser.column_with_constraints(),
        })?;
        Ok(lists.into_iter().flatten().collect())
    }

    fn column(&mut self) -> Result<Column> {
        let (name, ty) = (self.identifier()?, self.data_type(1)?);
        let named = self.eat("COLLATE") && !self.eat("DATABASE_DEFAULT");
        let collation = if named { self.identifier()? } else { COLLATION.into() };
        if !ty.kind.is_unicode() && !crate::engine::catalog::is_code_page_1252(&collation) {
            return Err(unsupported(format_args!("the code page of {collation}")));
        }
        Ok(Column { name, ty: ty.collated(&collation), collation, nullable: true, identity: None })
    }

    fn column_with_constraints(&mut self) -> Result<Vec<Element>> {
        let (mut column, mut elements) = (self.column()?, Vec::new());
        loop {
            if self.eat("NOT NULL") {
                column.nullable = false;
            } else if self.eat("IDENTITY") {
                let numbers = self.optional_list(Self::integer)?.unwrap_or(vec![1, 1]);
                let [seed, step] = numbers[..] else { return Err(self.unexpected()) };
                (column.identity, column.nullable) = (Some(Identity { next: seed.into(), step: step.into() }), false);
            } else if let Some(constraint) = self.constraint(Some(&column.name))? {
                elements.push(Element::Constraint(constraint));
            } else if !self.eat("NULL") {
                elements.insert(0, Element::Column(column));
                return Ok(elements);
            }
        }
    }

    fn constraint(&mut self, column: Option<&String>) -> Result<Option<Constraint>> {
        let name = if self.eat("CONSTRAINT") { self.identifier()? } else { String::new() };
        let mut columns: Vec<_> = column.cloned().into_iter().collect();
        let rule = if self.at_words("PRIMARY KEY") || self.at_words("UNIQUE") {
            let rule = if self.eat("UNIQUE") { Rule::Unique } else { Rule::PrimaryKey };
            self.eat("PRIMARY KEY");
            self.eat_any(&["CLUSTERED", "NONCLUSTERED"]);
            columns = self.key_columns()?.unwrap_or(columns);
            rule
        } else if self.eat("CHECK") {
            Rule::Check(format!("({})", self.in_parentheses(|parser| parser.expression_text(false))?))
        } else if self.eat("DEFAULT") {
            let text = self.expression_text(true)?;
            if self.eat("FOR") {
                columns = vec![self.identifier()?];
            }
            // As SQL Server spells the common ones in its catalog.
            Rule::Default(match text {
                _ if text.parse::<f64>().is_ok() => format!("(({text}))"),
                _ if text.ends_with("()") && !text.contains('\'') => format!("({})", text.to_lowercase()),
                _ => format!("({text})"),
            })
        } else if self.eat("FOREIGN KEY") || self.at_words("REFERENCES") {
            columns = self.key_columns()?.unwrap_or(columns);
            self.expect("REFERENCES")?;
            let parent = self.name()?;
            let (schema, parent_columns) = (parent.schema().into(), self.key_columns()?.unwrap_or_default());
            Rule::ForeignKey { schema, table: parent.object, columns: parent_columns }
        } else {
            return if name.is_empty() { Ok(None) } else { Err(self.unexpected()) };
        };
        if columns.is_empty() && !matches!(rule, Rule::Check(_)) {
            return Err(self.unexpected());
        }
        Ok(Some(Constraint { id: 0, name, columns, rule }))
    }

    fn key_columns(&mut self) -> Result<Option<Vec<String>>> {
        self.optional_list(|parser| {
            let name = parser.identifier();
            parser.eat_any(&["ASC", "DESC"]);
            name
        })
    }
}
