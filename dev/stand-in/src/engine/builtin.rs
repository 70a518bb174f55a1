//! T-SQL's functions that SQLite has nothing like.

use super::catalog::{Catalog, Object, is_code_page_1252};
use crate::error::{Result, unsupported};
use crate::tsql::Parser;
use crate::values::time::Moment;
use crate::values::{Kind, Type, Value, same};

pub fn result_type(name: &str, arguments: usize) -> Result<Type> {
    Ok(match (name, arguments) {
        ("NEWID" | "NEWSEQUENTIALID", 0) => Kind::Guid.into(),
        ("SYSDATETIME" | "SYSUTCDATETIME", 0) => Kind::DateTime2.into(),
        ("GETDATE" | "GETUTCDATE" | "CURRENT_TIMESTAMP", 0) => Kind::DateTime.into(),
        ("IDENT_INCR", 1) => Type::sized(Kind::Numeric, 38),
        ("SYSDATETIMEOFFSET", 0) => Kind::DateTimeOffset.into(),
        ("LEN", 1) | ("OBJECT_ID", 1 | 2) | ("SCHEMA_ID", 1) | ("DB_ID", 0 | 1) => Kind::Int.into(),
        ("COLLATIONPROPERTY", 2) | ("HAS_PERMS_BY_NAME", 3) => Kind::Int.into(),
        ("OBJECT_NAME" | "OBJECT_SCHEMA_NAME" | "TYPE_NAME" | "QUOTENAME", 1) | ("COL_NAME" | "PARSENAME", 2) => {
            Type::SYSNAME
        }
        ("SCHEMA_NAME", 0 | 1) | ("DB_NAME" | "SUSER_SNAME", 0) => Type::SYSNAME,
        _ => return Err(unsupported(format_args!("the function {name} with {arguments} arguments"))),
    })
}

pub fn call(name: &str, arguments: &[Value], catalog: &Catalog) -> Result<Value> {
    use Value::{Integer, Null, Text};
    let object = |id: &i64| catalog.objects().find(|object| object.id == *id && !object.table.is_temporary());
    let database_id = |name: &str| catalog.databases.iter().find(|entry| same(&entry.1, name)).map(|entry| entry.0);
    let ty = result_type(name, arguments.len())?;
    Ok(match (name, arguments) {
        _ if ty.kind == Kind::Guid => {
            Text(format!("{:X}", uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid()))
        }
        // The server's time zone is UTC.
        _ if ty.kind.is_temporal() => Moment::now().store(ty).into(),
        _ if arguments.contains(&Null) => Null,
        ("LEN", [Text(text)]) => Integer(text.trim_end_matches(' ').encode_utf16().count() as i64),
        ("OBJECT_ID", [Text(name)]) => {
            let synonym = catalog.synonyms.iter().find(|synonym| same(&synonym.1, name)).map(|synonym| synonym.0);
            synonym.or(find(name, catalog).map(|object| object.id)).into()
        }
        ("OBJECT_ID", [Text(name), Text(kind)]) => {
            find(name, catalog).filter(|object| same(object.kind.trim(), kind.trim())).map(|object| object.id).into()
        }
        ("OBJECT_NAME", [Integer(id)]) => {
            let synonym = catalog.synonyms.iter().find(|synonym| synonym.0 == *id).map(|synonym| &*synonym.1);
            synonym.or(object(id).map(|object| object.name)).map(str::to_owned).into()
        }
        ("OBJECT_SCHEMA_NAME", [Integer(id)]) => object(id).map(|object| object.table.schema.clone()).into(),
        ("COL_NAME", [Integer(id), Integer(number)]) => {
            let column =
                object(id).and_then(|object| object.table.columns.iter().zip(1..).find(|entry| entry.1 == *number));
            column.map(|(column, _)| column.name.clone()).into()
        }
        ("QUOTENAME", [Text(name)]) => Text(format!("[{}]", name.replace(']', "]]"))),
        ("PARSENAME", [Text(name), Integer(place)]) => {
            let parts = Parser::whole(name, Parser::name_parts).unwrap_or_default();
            parts
                .into_iter()
                .rev()
                .zip(1..)
                .find(|(part, at)| at == place && !part.is_empty())
                .map(|entry| entry.0)
                .into()
        }
        ("IDENT_INCR", [Text(name)]) => {
            let identity =
                find(name, catalog).and_then(|object| object.table.columns.iter().find_map(|column| column.identity));
            identity.map(|identity| identity.step.to_string()).into()
        }
        ("SCHEMA_ID", [Text(name)]) => catalog.schema_id(name).into(),
        ("SCHEMA_NAME", []) => Text("dbo".into()),
        ("SCHEMA_NAME", [Integer(id)]) => {
            catalog.schemas.iter().find(|entry| entry.0 == *id).map(|entry| entry.1.clone()).into()
        }
        ("TYPE_NAME", [Integer(id)]) => {
            Kind::all().find(|kind| i64::from(kind.id()) == *id).map(|kind| kind.name().to_owned()).into()
        }
        ("DB_NAME", []) => Text(catalog.database.clone()),
        ("DB_ID", []) => database_id(&catalog.database).into(),
        ("DB_ID", [Text(name)]) => database_id(name).into(),
        ("SUSER_SNAME", []) => Text(crate::USER.into()),
        ("COLLATIONPROPERTY", [Text(collation), Text(property)])
            if same(property, "CodePage") && is_code_page_1252(collation) =>
        {
            Integer(1252)
        }
        ("HAS_PERMS_BY_NAME", [Text(name), Text(class), _]) => {
            Integer((!same(class, "OBJECT") || find(name, catalog).is_some()).into())
        }
        _ => return Err(unsupported(format_args!("{name} of {arguments:?}"))),
    })
}

fn find<'a>(text: &str, catalog: &'a Catalog) -> Option<Object<'a>> {
    let mut parts = Parser::whole(text, Parser::name_parts).ok()?.into_iter().rev();
    let (name, schema) = (parts.next()?, parts.next().filter(|schema| !schema.is_empty()).unwrap_or("dbo".into()));
    // A #temp table is found only as tempdb..#name.
    let database = parts.next().unwrap_or(catalog.database.clone());
    if !same(&database, if name.starts_with('#') { "tempdb" } else { &catalog.database }) {
        return None;
    }
    catalog.objects().find(|object| same(object.name, &name) && same(&object.table.schema, &schema))
}
