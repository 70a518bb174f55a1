//! Values as tiberius sends and returns them, and the columns that its bulk load gets right.

use std::borrow::Cow;

use tiberius::numeric::Numeric;
use tiberius::time::{Date, DateTime, DateTime2, DateTimeOffset, SmallDateTime, Time};
use tiberius::{ColumnData, Uuid};

use crate::map::{Column, Moment, SqlType, Text, Value};

/// A bulk load refuses a `max` value above 65,535 bytes, and UTF-16 can double a text's size.
pub(in crate::sql) const LONGEST_BULK_VALUE: usize = 32_767;

pub(in crate::sql) fn loads_directly(column: &Column, database_code_page: Option<u32>) -> bool {
    match column.sql_type {
        _ if matches!(column.declared.as_str(), "text" | "ntext" | "image") => false,
        // It declares these with their length in bytes, which the server takes for another type or refuses.
        SqlType::Text(Text { code_page: None, length }) => length.is_none_or(|length| length <= 2_000),
        // It declares no collation.
        SqlType::Text(Text { code_page, .. }) => code_page == database_code_page && encodes(code_page),
        // It counts the zero before the point as a digit, and so can pick a size that the column does not have.
        SqlType::Decimal { precision, scale } => scale < precision || precision == 38,
        SqlType::Time(digits) | SqlType::DateTimeOffset(digits) => digits == 7,
        SqlType::SmallDateTime => !column.is_nullable,
        SqlType::Xml | SqlType::Json | SqlType::Unsupported => false,
        _ => true,
    }
}

/// It has no encoder for three code pages, and takes that of GB 18030 for 936.
pub(in crate::sql) fn encodes(code_page: Option<u32>) -> bool {
    !matches!(code_page, Some(437 | 850 | 936 | 65001))
}

/// The value has been made to fit `sql_type`, so no cast here loses anything.
#[inline(always)]
pub(super) fn encode(value: Value<'_>, sql_type: SqlType) -> ColumnData<'_> {
    match (value, sql_type) {
        (Value::Text(text), _) => ColumnData::String(Some(text)),
        (Value::Integer(number), SqlType::TinyInt) => ColumnData::U8(Some(number as u8)),
        (Value::Integer(number), SqlType::SmallInt) => ColumnData::I16(Some(number as i16)),
        (Value::Integer(number), SqlType::Int) => ColumnData::I32(Some(number as i32)),
        (Value::Integer(number), _) => ColumnData::I64(Some(number)),
        (Value::Decimal(units), SqlType::Decimal { scale, .. }) => {
            ColumnData::Numeric(Some(Numeric::new_with_scale(units, scale)))
        }
        (Value::Decimal(units), _) => ColumnData::Numeric(Some(Numeric::new_with_scale(units, 4))),
        (Value::Float(number), SqlType::Real) => ColumnData::F32(Some(number as f32)),
        (Value::Float(number), _) => ColumnData::F64(Some(number)),
        (Value::Bit(bit), _) => ColumnData::Bit(Some(bit)),
        (Value::Bytes(bytes), _) => ColumnData::Binary(Some(bytes)),
        (Value::Guid(guid), _) => ColumnData::Guid(Some(Uuid::from_u128(guid))),
        (Value::Moment(moment), _) => encode_moment(moment, sql_type),
        (Value::Null, _) => null(sql_type),
    }
}

fn encode_moment(Moment { day, tick, offset }: Moment, sql_type: SqlType) -> ColumnData<'static> {
    let time = |digits: u8| Time::new(tick / 10_u64.pow(7 - u32::from(digits)), digits);
    let (date, since_1900) = (Date::new(day as u32), day - Moment::DAY_OF_1900);
    match sql_type {
        SqlType::Time(digits) => ColumnData::Time(Some(time(digits))),
        SqlType::SmallDateTime => {
            ColumnData::SmallDateTime(Some(SmallDateTime::new(since_1900 as u16, (tick / 18_000) as u16)))
        }
        SqlType::DateTime => ColumnData::DateTime(Some(DateTime::new(since_1900, tick as u32))),
        SqlType::DateTime2(digits) => ColumnData::DateTime2(Some(DateTime2::new(date, time(digits)))),
        SqlType::DateTimeOffset(digits) => {
            ColumnData::DateTimeOffset(Some(DateTimeOffset::new(DateTime2::new(date, time(digits)), offset)))
        }
        _ => ColumnData::Date(Some(date)),
    }
}

fn null(sql_type: SqlType) -> ColumnData<'static> {
    match sql_type {
        SqlType::Bit => ColumnData::Bit(None),
        SqlType::TinyInt => ColumnData::U8(None),
        SqlType::SmallInt => ColumnData::I16(None),
        SqlType::Int => ColumnData::I32(None),
        SqlType::BigInt => ColumnData::I64(None),
        SqlType::Real => ColumnData::F32(None),
        SqlType::Float => ColumnData::F64(None),
        SqlType::Decimal { .. } | SqlType::SmallMoney | SqlType::Money => ColumnData::Numeric(None),
        SqlType::Text(_) | SqlType::Xml | SqlType::Json | SqlType::Unsupported => ColumnData::String(None),
        SqlType::Binary { .. } => ColumnData::Binary(None),
        SqlType::Guid => ColumnData::Guid(None),
        SqlType::Date => ColumnData::Date(None),
        SqlType::Time(_) => ColumnData::Time(None),
        SqlType::SmallDateTime => ColumnData::SmallDateTime(None),
        SqlType::DateTime => ColumnData::DateTime(None),
        SqlType::DateTime2(_) => ColumnData::DateTime2(None),
        SqlType::DateTimeOffset(_) => ColumnData::DateTimeOffset(None),
    }
}

#[derive(Clone)]
pub(in crate::sql) struct Parameter<'a>(pub(super) ColumnData<'a>);

impl<'a> Parameter<'a> {
    pub fn new(value: Value<'a>, sql_type: SqlType) -> Self {
        Self(encode(value, sql_type))
    }
}

impl<'a> From<&'a str> for Parameter<'a> {
    fn from(text: &'a str) -> Self {
        Self(ColumnData::String(Some(text.into())))
    }
}

impl From<i64> for Parameter<'_> {
    fn from(number: i64) -> Self {
        Self(ColumnData::I64(Some(number)))
    }
}

/// A row of a result, read from left to right. NULL reads as `None`.
pub(in crate::sql) struct Record(std::vec::IntoIter<ColumnData<'static>>);

impl Record {
    pub(super) fn new(row: tiberius::Row) -> Self {
        Self(row.into_iter())
    }

    pub fn maybe_integer(&mut self) -> Option<i64> {
        match self.0.next()? {
            ColumnData::Bit(bit) => bit.map(i64::from),
            ColumnData::U8(number) => number.map(i64::from),
            ColumnData::I16(number) => number.map(i64::from),
            ColumnData::I32(number) => number.map(i64::from),
            ColumnData::I64(number) => number,
            _ => None,
        }
    }

    pub fn integer(&mut self) -> i64 {
        self.maybe_integer().unwrap_or(0)
    }

    pub fn flag(&mut self) -> bool {
        self.integer() != 0
    }

    pub fn maybe_text(&mut self) -> Option<String> {
        match self.0.next()? {
            ColumnData::String(text) => text.map(Cow::into_owned),
            _ => None,
        }
    }

    pub fn text(&mut self) -> String {
        self.maybe_text().unwrap_or_default()
    }

    pub fn bytes(&mut self) -> Option<Vec<u8>> {
        match self.0.next()? {
            ColumnData::Binary(bytes) => bytes.map(Cow::into_owned),
            _ => None,
        }
    }
}
