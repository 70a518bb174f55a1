//! From what a message has to what a column stores. Every format and both write paths go through here.

mod number;
mod text;
mod time;

use std::borrow::Cow;

use jiff::tz::TimeZone;

use super::SqlType;
use crate::config::Epoch;
use crate::decode::{self, Scalar};

pub use time::Moment;
pub(super) use time::check_format;

/// A value that is known to fit its column.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Bit(bool),
    Integer(i64),
    Float(f64),
    /// In units of the column's last decimal place.
    Decimal(i128),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Guid(u128),
    Moment(Moment),
}

impl Value<'_> {
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
            plain => plain.clone(),
        }
    }
}

/// What is wrong with a value, without the value.
pub(super) type Problem = &'static str;

#[derive(Clone, Debug)]
pub(super) struct Converter {
    pub sql_type: SqlType,
    pub epoch: Option<Epoch>,
    /// A number is a time of day even if it is more than a day, and never an instant.
    pub counts_from_midnight: bool,
    pub date_format: Option<String>,
    pub base64_scale: Option<i32>,
    pub time_zone: Option<TimeZone>,
}

impl Converter {
    #[inline(always)]
    pub fn convert<'a>(&self, scalar: Scalar<'a>) -> Result<Value<'a>, Problem> {
        match (scalar, self.base64_scale) {
            (Scalar::Null, _) => Ok(Value::Null),
            (Scalar::Text(_), Some(scale)) => self.convert_encoded(scalar, scale),
            _ => self.convert_plain(scalar),
        }
    }

    /// Only number columns have a `base64_scale`, so the result borrows nothing.
    fn convert_encoded(&self, base64: Scalar<'_>, scale: i32) -> Result<Value<'static>, Problem> {
        let (bytes, mut digits) = (text::binary(base64, None)?, String::new());
        let number = decode::decimal(&bytes, scale, &mut digits).filter(|_| !bytes.is_empty());
        match self.convert_plain(number.ok_or("not a decimal in base64")?)? {
            Value::Integer(number) => Ok(Value::Integer(number)),
            Value::Float(number) => Ok(Value::Float(number)),
            Value::Decimal(units) => Ok(Value::Decimal(units)),
            _ => Err("not a number column"),
        }
    }

    #[inline(always)]
    fn convert_plain<'a>(&self, scalar: Scalar<'a>) -> Result<Value<'a>, Problem> {
        let integer = |min: i64, max: i64| number::whole(scalar, min, max).map(Value::Integer);
        let decimal = |scale, min, max| number::rounded(scalar, scale, min, max).map(Value::Decimal);
        match self.sql_type {
            SqlType::Bit => number::bit(scalar).map(Value::Bit),
            SqlType::TinyInt => integer(0, u8::MAX.into()),
            SqlType::SmallInt => integer(i16::MIN.into(), i16::MAX.into()),
            SqlType::Int => integer(i32::MIN.into(), i32::MAX.into()),
            SqlType::BigInt => integer(i64::MIN, i64::MAX),
            SqlType::Real => number::real(scalar).map(|real| Value::Float(real.into())),
            SqlType::Float => number::float(scalar).map(Value::Float),
            SqlType::Decimal { precision, scale } => {
                let max = number::POWERS_OF_TEN[usize::from(precision)] - 1;
                decimal(scale, -max, max)
            }
            SqlType::SmallMoney => decimal(4, i32::MIN.into(), i32::MAX.into()),
            SqlType::Money => decimal(4, i64::MIN.into(), i64::MAX.into()),
            SqlType::Text(column) => text::fitted(scalar, column).map(Value::Text),
            SqlType::Xml => text::xml(scalar).map(|xml| Value::Text(xml.into())),
            SqlType::Json => text::of(scalar).map(Value::Text),
            SqlType::Binary { length } => text::binary(scalar, length).map(Value::Bytes),
            SqlType::Guid => text::guid(scalar).map(Value::Guid),
            SqlType::Unsupported => Err("this type cannot be written; leave the field out with `skip = true`"),
            _ => time::convert(scalar, self).map(Value::Moment),
        }
    }
}
