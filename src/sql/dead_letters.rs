//! Finds, reads and removes the messages that could not be stored.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::error::Stage;
use super::{Blame, Database, SqlError, tsql};
use crate::flow::Cause;
use crate::map::Reason;
use crate::message::{Chunk, Partition, Stamp};

const PAGE_LETTERS: usize = 2_000;
const PAGE_BYTES: i64 = 8 << 20;

/// Which of a group's dead letters. Each part that is set narrows it.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub ids: Vec<i64>,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub kind: Option<String>,
    /// Text that the reason has.
    pub reason: Option<String>,
    pub up_to_id: Option<i64>,
}

/// A dead letter without its message.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub id: i64,
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    /// In UTC.
    pub parked_at: String,
    pub kind: String,
    pub reason: String,
    pub bytes: i64,
}

#[derive(Clone, Debug, Serialize)]
pub struct DeadLetter {
    #[serde(flatten)]
    pub entry: Entry,
    pub timestamp: Option<i64>,
    pub key: Option<Bytes>,
    pub headers: Vec<(Bytes, Option<Bytes>)>,
    pub value: Option<Bytes>,
}

/// In JSON, a string if it is UTF-8, and else `{"base64": "..."}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "WrittenBytes", try_from = "WrittenBytes")]
pub struct Bytes(pub Vec<u8>);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum WrittenBytes {
    Text(String),
    Other { base64: String },
}

impl From<Bytes> for WrittenBytes {
    fn from(bytes: Bytes) -> Self {
        String::from_utf8(bytes.0)
            .map_or_else(|other| Self::Other { base64: BASE64_STANDARD.encode(other.as_bytes()) }, Self::Text)
    }
}

impl TryFrom<WrittenBytes> for Bytes {
    type Error = base64::DecodeError;

    fn try_from(written: WrittenBytes) -> Result<Self, Self::Error> {
        match written {
            WrittenBytes::Text(text) => Ok(Self(text.into())),
            WrittenBytes::Other { base64 } => BASE64_STANDARD.decode(base64).map(Self),
        }
    }
}

impl DeadLetter {
    /// The message as it was fetched.
    pub fn message(&self) -> Chunk {
        let mut chunk = Chunk::new(Partition::new(&self.entry.topic, self.entry.partition));
        let stamp = Stamp { offset: self.entry.offset, leader_epoch: None, timestamp: self.timestamp };
        let headers = self.headers.iter().map(|(name, value)| (&name.0[..], slice(value)));
        chunk.push(stamp, slice(&self.key), slice(&self.value), headers);
        chunk
    }
}

fn slice(bytes: &Option<Bytes>) -> Option<&[u8]> {
    bytes.as_ref().map(|bytes| &bytes.0[..])
}

impl Database {
    async fn on_letters(
        &self,
        sql: &str,
        group: &str,
        filter: &Filter,
    ) -> Result<Vec<super::driver::Record>, SqlError> {
        let texts =
            [&filter.topic, &filter.kind, &filter.reason].map(|text| text.as_deref().unwrap_or_default().into());
        let parameters = [&[group.into()][..], &texts].concat();
        self.with(async |session| session.query(Stage::DeadLetters, sql, &parameters).await).await
    }

    /// How many there are, and the highest ID among them.
    pub async fn count_letters(&self, group: &str, filter: &Filter) -> Result<(u64, i64), SqlError> {
        let mut found = self.on_letters(&tsql::letters::count(filter), group, filter).await?;
        Ok(found.first_mut().map_or((0, 0), |found| (found.integer() as u64, found.integer())))
    }

    pub async fn count_letters_by_partition(&self, group: &str) -> Result<Vec<(Partition, u64)>, SqlError> {
        let found = self.on_letters(tsql::letters::COUNT_BY_PARTITION, group, &Filter::default()).await?;
        let counts = found
            .into_iter()
            .map(|mut found| (Partition::new(&found.text(), found.integer() as i32), found.integer() as u64));
        Ok(counts.collect())
    }

    /// The next page of entries after this ID. It is empty at the end.
    pub async fn list_letters(&self, group: &str, filter: &Filter, after: i64) -> Result<Vec<Entry>, SqlError> {
        let found = self.on_letters(&tsql::letters::list(filter, after, PAGE_LETTERS), group, filter).await?;
        let entries = found.into_iter().map(|mut found| Entry {
            id: found.integer(),
            topic: found.text(),
            partition: found.integer() as i32,
            offset: found.integer(),
            parked_at: found.text() + "Z",
            kind: found.text(),
            reason: found.text(),
            bytes: found.integer(),
        });
        Ok(entries.collect())
    }

    /// The same with their messages, and only as many as fit in a few megabytes.
    pub async fn read_letters(
        &self,
        group: &str,
        filter: &Filter,
        mut after: i64,
    ) -> Result<Vec<DeadLetter>, SqlError> {
        loop {
            let (mut entries, mut bytes) = (self.list_letters(group, filter, after).await?, 0);
            entries.retain(|entry| {
                bytes += entry.bytes;
                bytes - entry.bytes < PAGE_BYTES
            });
            let Some(last) = entries.last() else { return Ok(Vec::new()) };
            after = last.id;
            let ids: Vec<i64> = entries.iter().map(|entry| entry.id).collect();
            let (mut letters, mut entries) = (Vec::new(), entries.into_iter());
            for mut found in self.on_letters(&tsql::letters::read(&ids), group, filter).await? {
                let id = found.integer();
                let Some(entry) = entries.find(|entry| entry.id == id) else { break };
                let (timestamp, key, value) =
                    (found.maybe_integer(), found.bytes().map(Bytes), found.bytes().map(Bytes));
                let headers = serde_json::from_str(&found.text()).map_err(|_| {
                    SqlError::new(
                        Blame::Setup,
                        Cause::Schema,
                        format!("the headers of dead letter {id} were edited, and cannot be read"),
                    )
                })?;
                letters.push(DeadLetter { entry, timestamp, key, headers, value });
            }
            // Otherwise someone else has removed the whole page in between.
            if !letters.is_empty() {
                return Ok(letters);
            }
        }
    }

    /// Removes one page, to keep the locks few, and returns how many that was.
    pub async fn purge_letters(&self, group: &str, filter: &Filter) -> Result<u64, SqlError> {
        let mut found = self.on_letters(&tsql::letters::purge(filter, PAGE_LETTERS), group, filter).await?;
        Ok(found.first_mut().map_or(0, |found| found.integer() as u64))
    }

    /// Returns whether the letter is still there.
    pub async fn restate_letter(&self, id: i64, reason: &Reason) -> Result<bool, SqlError> {
        let parameters = [id.into(), reason.kind.name().into(), reason.text.as_str().into()];
        let found =
            self.with(async |session| session.query(Stage::DeadLetters, tsql::letters::RESTATE, &parameters).await);
        Ok(found.await?.first_mut().is_some_and(|found| found.flag()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_keep_their_stored_form() {
        let stored = r#"[["trace","é"],["empty",null],[{"base64":"/w=="},{"base64":"AP8="}]]"#;
        let headers: Vec<(Bytes, Option<Bytes>)> = serde_json::from_str(stored).unwrap();
        assert_eq!(headers[2], (Bytes(vec![0xff]), Some(Bytes(vec![0, 0xff]))));
        assert_eq!(serde_json::to_string(&headers).unwrap(), stored);
    }
}
