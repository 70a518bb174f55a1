//! What some sample messages have in them: their fields, and the kinds of value in each.

use jiff::fmt::temporal::Pieces;

use crate::decode::{Container, Scalar, Visitor, Want};

/// An object with more distinct names than this is a map, and is better stored whole.
const MAX_FIELDS: usize = 300;

#[derive(Debug, Default)]
pub struct Profile {
    /// In the order in which they were first seen.
    pub fields: Vec<(String, Profile)>,
    pub elements: Option<Box<Profile>>,
    pub kind: Option<Kind>,
    /// How many values it has had, apart from nulls and empty containers.
    pub filled: usize,
    /// Of any value's text, in UTF-16 units.
    longest: usize,
    whole_digits: usize,
    decimals: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Bool,
    Number,
    Float,
    Guid,
    Date,
    Time,
    LocalTime,
    Instant,
    Bytes,
    Text,
    Object,
    Array,
    /// Containers among other things, or a map.
    Json,
}

impl Profile {
    pub fn field(&self, name: &str) -> Option<&Self> {
        self.fields.iter().find(|(other, _)| other == name).map(|(_, field)| field)
    }

    pub fn has_only(&self, names: &[&str]) -> bool {
        self.fields.iter().all(|(name, _)| names.contains(&name.as_str()))
    }

    /// Its elements, if it is an array of objects.
    pub fn records(&self) -> Option<&Self> {
        self.elements.as_deref().filter(|elements| elements.kind == Some(Kind::Object))
    }

    /// With room to spare, since the sample is small.
    pub fn sql_type(&self) -> String {
        let decimals = self.decimals.max(2);
        match self.kind {
            Some(Kind::Bool) => "bit".into(),
            Some(Kind::Number) if self.decimals == 0 && self.whole_digits <= 18 => "bigint".into(),
            Some(Kind::Number) if self.whole_digits + decimals <= 16 && decimals <= 8 => {
                format!("decimal(19,{decimals})")
            }
            Some(Kind::Number) if self.whole_digits + self.decimals <= 38 => format!("decimal(38,{})", self.decimals),
            Some(Kind::Number | Kind::Float) => "float".into(),
            Some(Kind::Guid) => "uniqueidentifier".into(),
            Some(Kind::Date) => "date".into(),
            Some(Kind::Time) => "time".into(),
            Some(Kind::LocalTime) => "datetime2".into(),
            Some(Kind::Instant) => "datetimeoffset".into(),
            Some(Kind::Bytes) => "varbinary(max)".into(),
            Some(Kind::Text) | None if self.longest <= 1_000 => {
                format!(
                    "nvarchar({})",
                    [100, 400, 2_000].into_iter().find(|length| *length >= 2 * self.longest).unwrap_or(2_000)
                )
            }
            _ => "nvarchar(max)".into(),
        }
    }

    /// The unit in which its numbers would be times of this century.
    pub fn likely_epoch(&self) -> Option<&'static str> {
        let units = [(5, "days"), (10, "s"), (13, "ms"), (16, "us"), (19, "ns")];
        units
            .into_iter()
            .find(|(digits, _)| self.kind == Some(Kind::Number) && *digits == self.whole_digits)
            .map(|(_, unit)| unit)
    }

    fn note(&mut self, kind: Kind) {
        use Kind::*;
        self.kind = Some(match (self.kind.unwrap_or(kind), kind) {
            (old, new) if old == new => new,
            (Object | Array | Json, _) | (_, Object | Array | Json) => Json,
            (Number | Float, Number | Float) => Float,
            (Date | LocalTime, Date | LocalTime) => LocalTime,
            _ => Text,
        });
    }

    fn note_scalar(&mut self, value: Scalar<'_>) {
        let text = value.text().unwrap_or_default();
        let kind = match value {
            Scalar::Null => return,
            Scalar::Bool(_) => Kind::Bool,
            Scalar::Number(_) | Scalar::Integer(_) if !text.contains(['e', 'E']) => {
                let (whole, decimals) =
                    text.trim_start_matches('-').split_once('.').unwrap_or((text.trim_start_matches('-'), ""));
                (self.whole_digits, self.decimals) =
                    (self.whole_digits.max(whole.len()), self.decimals.max(decimals.len()));
                Kind::Number
            }
            Scalar::Number(_) | Scalar::Integer(_) | Scalar::Real(_) | Scalar::Float(_) => Kind::Float,
            Scalar::Bytes(_) => Kind::Bytes,
            Scalar::Time(_) => Kind::Time,
            _ if text.len() == 36 && uuid::Uuid::try_parse(&text).is_ok() => Kind::Guid,
            _ => match Pieces::parse(&*text).ok().filter(|_| text.contains('-')) {
                Some(pieces) if pieces.offset().is_some() => Kind::Instant,
                Some(pieces) if pieces.time().is_some() => Kind::LocalTime,
                Some(_) => Kind::Date,
                None => Kind::Text,
            },
        };
        (self.filled, self.longest) = (self.filled + 1, self.longest.max(text.encode_utf16().count()));
        self.note(kind);
    }
}

/// Adds each document that it hears to one profile.
#[derive(Default)]
pub struct Profiler {
    pub root: Profile,
    /// For each open container, the field in hand, or `None` in an array.
    path: Vec<Option<usize>>,
    /// Nothing has come since a container opened.
    is_empty: bool,
}

impl Profiler {
    /// A message that could not be read may have left containers open.
    pub fn restart(&mut self) {
        self.path.clear();
    }

    fn at(&mut self, depth: usize) -> &mut Profile {
        self.path[..depth].iter().fold(&mut self.root, |profile, step| match step {
            Some(field) => &mut profile.fields[*field].1,
            None => profile.elements.get_or_insert_default(),
        })
    }
}

impl Visitor for Profiler {
    fn scalar(&mut self, value: Scalar<'_>) {
        self.at(self.path.len()).note_scalar(value);
        self.is_empty = false;
    }

    fn open(&mut self, container: Container) -> Want {
        self.at(self.path.len()).note(if container == Container::Object { Kind::Object } else { Kind::Array });
        self.path.push(None);
        self.is_empty = true;
        Want { members: true, text: false }
    }

    fn key(&mut self, name: &str) {
        let depth = self.path.len() - 1;
        let object = self.at(depth);
        let known = object.fields.iter().position(|(other, _)| other == name);
        if known.is_none() && object.fields.len() < MAX_FIELDS {
            object.fields.push((name.into(), Profile::default()));
        } else if known.is_none() {
            object.kind = Some(Kind::Json);
        }
        self.path[depth] = Some(known.unwrap_or(object.fields.len() - 1));
    }

    fn close(&mut self) {
        self.path.pop();
        self.at(self.path.len()).filled += usize::from(!std::mem::take(&mut self.is_empty));
    }
}
