//! Names what limits the daemon, and the setting that helps.

use serde::Serialize;

use super::{Line, Status};
use crate::config::{Config, Route};

/// Less lag than this, in seconds, is only what is in flight.
const KEEPING_UP: f64 = 5.0;
/// The share of the load from which one partition, or one key in it, counts as hot.
const HOT: f64 = 0.7;
/// Behind a slow database some worker is always busy. If none is for this share of the time, messages are not arriving.
const STARVED: f64 = 0.2;

#[derive(Debug, Default, Serialize)]
pub struct Diagnosis {
    pub limit: Limit,
    pub text: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    #[default]
    None,
    Trouble,
    NoDaemon,
    RateCap,
    Kafka,
    HotKey,
    HotPartition,
    Decoding,
    Database,
    Unknown,
}

impl Limit {
    fn because(self, text: impl Into<String>) -> Diagnosis {
        Diagnosis { limit: self, text: text.into() }
    }
}

/// How a partition's owner spent the window. Each time is a share of the window, summed over the workers.
#[derive(Clone, Copy, Default)]
pub(super) struct Effort {
    /// With no worker busy.
    pub idle: f64,
    pub decoding: f64,
    pub database: f64,
    pub is_capped: bool,
}

/// `hot_key` gives the commonest key of a partition, and its share.
pub(super) fn diagnose(
    config: &Config,
    status: &Status,
    hot_key: impl FnOnce(&Line) -> Option<(String, f64)>,
) -> Diagnosis {
    if let Some(stopped) = stopped(status) {
        return stopped;
    }
    let behind = || status.partitions.iter().filter(|line| is_behind(line));
    let Some(worst) = behind().max_by_key(|line| line.lag_messages) else {
        return Limit::None.because("The daemon is keeping up.");
    };
    let route = &config.routes[config.route_of(&worst.topic).unwrap_or(0)];
    match (worst.effort, route.max_rows_per_second, skew(status, worst).filter(|_| route.ordered)) {
        (Some(Effort { is_capped: true, .. }), Some(cap), _) => Limit::RateCap.because(format!(
            "The route of {} is capped at {cap} rows a second. Raise its max_rows_per_second.",
            worst.topic
        )),
        (Some(Effort { idle: STARVED.., .. }), ..) => Limit::Kafka.because(
            "Kafka is the limit: the workers wait for messages. Check the brokers, their quotas and the network, or raise \
             fetch.max.bytes and max.partition.fetch.bytes in kafka.properties.",
        ),
        (.., Some(share)) => hot(route, worst, share, hot_key(worst)),
        (None, ..) => Limit::Unknown.because(format!(
            "The group is behind, but the owner of {} has not told us why. Name its http.listen with --daemon HOST:PORT.",
            worst.label()
        )),
        (Some(Effort { decoding, database, .. }), ..) if decoding > database => Limit::Decoding.because(
            "Decoding is the limit. Give the daemon more cores, or start another instance in the group; database.workers \
             is also how many batches are decoded at once.",
        ),
        (Some(effort), ..) => database(route, effort, behind().count(), config.database.workers * status.instances),
    }
}

/// The last messages of a backlog are old, but no reason to change a setting.
fn is_behind(line: &Line) -> bool {
    let is_long = |seconds: Option<f64>| seconds.is_none_or(|seconds| seconds >= KEEPING_UP);
    line.lag_messages > 0 && is_long(line.lag_seconds) && is_long(line.seconds_to_catch_up)
}

fn stopped(status: &Status) -> Option<Diagnosis> {
    let troubles = || status.partitions.iter().filter_map(|line| line.trouble.as_ref());
    Some(match () {
        () if !status.obstacles.is_empty() => Limit::Trouble.because("Work waits for the reasons above."),
        () if status.partitions.iter().any(|line| line.is_halted) => {
            Limit::Trouble.because("A halted partition waits for `kafka2mssql offsets set`. The others go on.")
        }
        () if troubles().next().is_some() => {
            Limit::Trouble.because("A held partition resumes by itself once the cause above is gone.")
        }
        () if status.instances == 0 => {
            Limit::NoDaemon.because("No daemon is in the group. Start one with `kafka2mssql run`.")
        }
        () => return None,
    })
}

/// The share of its topic's load that this partition has, if that makes it hot. With no new messages, the load is the lag.
fn skew(status: &Status, line: &Line) -> Option<f64> {
    let siblings = || status.partitions.iter().filter(|other| other.topic == line.topic);
    let is_fed = siblings().any(|line| line.produced_per_second > 0.0);
    let load = |line: &Line| if is_fed { line.produced_per_second } else { line.lag_messages as f64 };
    Some(load(line) / siblings().map(load).sum::<f64>()).filter(|share| *share >= HOT && siblings().count() > 1)
}

fn hot(route: &Route, line: &Line, share: f64, key: Option<(String, f64)>) -> Diagnosis {
    let (limit, key) = match key.filter(|(_, share)| *share >= HOT) {
        Some((key, share)) => {
            (Limit::HotKey, format!(", and the key {key:?} is {:.0}% of its latest messages", share * 100.0))
        }
        None => (Limit::HotPartition, String::new()),
    };
    limit.because(format!(
        "One partition is the limit: {} carries {:.0}% of the load{key}. An ordered partition commits one batch at a time. \
         {}; or have the producer use more keys.",
        line.label(),
        share * 100.0,
        spreading(route)
    ))
}

fn database(route: &Route, Effort { decoding, database, .. }: Effort, behind: usize, workers: usize) -> Diagnosis {
    let remedy = match route.ordered && behind < workers {
        true => format!(
            "Most tables take one worker for each ordered partition, which leaves work for {behind} of {workers}. {}; or add \
             partitions",
            spreading(route)
        ),
        false => "If the server has cores to spare, raise database.workers".into(),
    };
    // A database that finishes nothing has all of it.
    let share = if database > 0.0 { 100.0 * database / (database + decoding) } else { 100.0 };
    Limit::Database.because(format!(
        "The database is the limit: it takes {share:.0}% of the workers' time. {remedy}. Otherwise look at the table's \
         indexes, triggers and locks, the log's disk, and the network."
    ))
}

fn spreading(route: &Route) -> &'static str {
    match route.tables.iter().any(|table| route.depends_on_order(table)) {
        true => "Its route needs the order, unless it has a `version` and no deletes",
        false => "Set ordered = false on the route, so that all workers share it",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOW: Effort = Effort { idle: 0.0, decoding: 0.1, database: 2.0, is_capped: false };

    /// Each partition is its lag and what is produced to it in a second. The route has a cap.
    fn limit(partitions: &[(i64, f64)], effort: Option<Effort>, key: f64) -> Limit {
        let toml = "kafka = { brokers = 'b', group = 'g' }\ndatabase.connection = 'c'\n\
                    route = [{ topic = 't', max_rows_per_second = 9, table = [{ name = 'T' }] }]";
        let line = |&(lag_messages, produced_per_second)| Line {
            topic: "t".into(),
            lag_messages,
            produced_per_second,
            lag_seconds: Some(60.0),
            effort,
            ..Line::default()
        };
        let status = Status { instances: 1, partitions: partitions.iter().map(line).collect(), ..Status::default() };
        diagnose(&Config::parse(toml, []).unwrap(), &status, |_| Some(("k".into(), key))).limit
    }

    #[test]
    fn the_owners_time_tells_each_limit_from_the_others() {
        let limit = |effort| limit(&[(900, 50.0), (800, 50.0)], effort, 1.0);
        assert_eq!(limit(Some(SLOW)), Limit::Database, "a cap that is not reached is no limit");
        assert_eq!(limit(Some(Effort::default())), Limit::Database, "a stalled database finishes nothing");
        assert_eq!(limit(Some(Effort { decoding: 3.0, ..SLOW })), Limit::Decoding);
        assert_eq!(limit(Some(Effort { idle: 0.6, ..SLOW })), Limit::Kafka);
        assert_eq!(limit(Some(Effort { idle: 0.6, is_capped: true, ..SLOW })), Limit::RateCap);
        assert_eq!(limit(None), Limit::Unknown);
    }

    #[test]
    fn the_end_of_a_backlog_is_not_behind() {
        let line = |seconds_to_catch_up| Line {
            lag_messages: 660,
            lag_seconds: Some(53.0),
            seconds_to_catch_up,
            ..Line::default()
        };
        assert_eq!([Some(0.4), Some(60.0), None].map(|seconds| is_behind(&line(seconds))), [false, true, true]);
    }

    #[test]
    fn a_partition_is_hot_by_what_it_is_sent_or_else_by_its_lag() {
        let limit = |partitions: [_; 2], key| limit(&partitions, Some(SLOW), key);
        assert_eq!(limit([(0, 95.0), (0, 5.0)], 0.9), Limit::None);
        assert_eq!(limit([(900, 95.0), (0, 5.0)], 0.9), Limit::HotKey);
        assert_eq!(limit([(900, 95.0), (0, 5.0)], 0.1), Limit::HotPartition);
        assert_eq!(limit([(900, 50.0), (0, 50.0)], 0.9), Limit::Database);
        assert_eq!(limit([(900, 0.0), (50, 0.0)], 0.1), Limit::HotPartition);
        assert_eq!(limit([(900, 0.0), (800, 0.0)], 0.9), Limit::Database);
    }
}
