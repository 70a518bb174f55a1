//! `check`: a dry run that writes nothing, joins no group, and reports every problem that it finds.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use clap::Args;

use super::survey::{self, Place};
use super::terminal::{self, count, print, printable};
use crate::config::{ConfigError, Envelope, Route, Source};
use crate::daemon::Context;
use crate::map::{ColumnPlan, Default, Plan, Role, SqlType, Verdict};
use crate::message::{Chunk, Partition, Stamp};
use crate::sql::Target;

const REASONS_SHOWN: usize = 5;

#[derive(Args)]
pub struct Command {
    /// Run this file through the mapping, as one message's value, instead of recent messages
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Try messages only for the route of this topic
    #[arg(long)]
    topic: Option<String>,
    /// How many recent messages to try for each route
    #[arg(long, default_value_t = 200)]
    messages: usize,
}

#[derive(std::default::Default)]
struct Report {
    problems: usize,
}

impl Report {
    fn say(&self, mark: &str, text: impl Display) {
        for line in text.to_string().lines() {
            let _ = print(format!("{mark:9}{}\n", printable(line)));
        }
    }

    fn problem(&mut self, text: impl Display) {
        self.problems += text.to_string().lines().count();
        self.say("PROBLEM", text);
    }

    fn tried<T>(&mut self, outcome: Result<T, impl Display>) -> Option<T> {
        outcome.map_err(|error| self.problem(error)).ok()
    }

    fn grants(&mut self, missing: Result<Vec<String>, impl Display>) {
        for grant in self.tried(missing).unwrap_or_default() {
            self.problem(format!("a permission is missing: {grant}"));
        }
    }
}

impl Command {
    pub async fn execute(&self, context: &Context) -> anyhow::Result<()> {
        let (config, mut report) = (&context.config, Report::default());
        let only = self
            .topic
            .as_ref()
            .map(|topic| config.route_of(topic).ok_or_else(|| ConfigError(format!("no route reads {topic}"))));
        let only = only.transpose()?;
        if self.file.is_some() && only.is_none() && config.routes.len() > 1 {
            bail!(ConfigError("--file needs --topic, since there are several routes".into()));
        }

        let reach = check_database(context, &mut report).await;
        let places = check_kafka(context, reach == Some(Reach::Checkpoints), &mut report).await;
        if let Some(registry) = &context.registry
            && report.tried(registry.ping().await).is_some()
        {
            report.say("ok", "the schema registry answers");
        }
        for (index, route) in config.routes.iter().enumerate().filter(|_| reach.is_some()) {
            print(format!("\nRoute of {}\n", route.topics.join(", ")))?;
            let target = report.tried(context.target(route).await);
            report.grants(context.database.missing_grants(route, target.as_ref()).await);
            let Some(target) = target else { continue };
            describe(context, &target, &report);
            let places: Vec<Place> =
                places.iter().filter(|place| config.route_of(&place.partition.topic) == Some(index)).cloned().collect();
            check_start(context, route, &target, &places, &mut report).await;
            if only.is_none_or(|only| only == index) {
                let chunks = match &self.file {
                    Some(file) => from_file(file, &route.topics[0]),
                    None => survey::recent(context, &places, self.messages),
                };
                let tried = async { try_messages(&target.plan, &chunks?, &mut report).await }.await;
                report.tried(tried.map_err(|error| format!("{error:#}")));
            }
        }
        if report.problems > 0 {
            bail!(ConfigError(format!("found {}", count(report.problems, "problem"))));
        }
        Ok(print("\nNo problems found. Constraints and triggers were not tried, since nothing was written.\n")?)
    }
}

/// How much of the database the other checks can look at.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Tables,
    Checkpoints,
}

async fn check_database(context: &Context, report: &mut Report) -> Option<Reach> {
    let database = &context.database;
    let may_create = report.tried(database.may_create_schema().await)?;
    report.say("ok", format!("logged in to the database at {}", database.label()));
    let Some(due) = report.tried(database.migrations_due().await) else { return Some(Reach::Tables) };
    match due {
        0 => report.grants(database.missing_bookkeeping_grants().await),
        _ if may_create => report.say("ok", "`run` will create or upgrade the schema kafka2mssql"),
        _ => report.problem("the schema kafka2mssql is missing, out of date or not granted to us: have a DBA run what `kafka2mssql migrate --print` gives"),
    }
    Some(if due == 0 { Reach::Checkpoints } else { Reach::Tables })
}

async fn check_kafka(context: &Context, has_checkpoints: bool, report: &mut Report) -> Vec<Place> {
    let topics = context.config.topics();
    let places =
        if has_checkpoints { survey::places(context, topics).await } else { survey::in_kafka(context, topics).await };
    let Some(places) = report.tried(places) else { return Vec::new() };
    for topic in context.config.topics() {
        let ours: Vec<&Place> = places.iter().filter(|place| *place.partition.topic == *topic).collect();
        let lag: i64 = ours.iter().map(|place| place.lag()).sum();
        match ours.len() {
            0 => report.problem(format!("topic {topic} does not exist: create it, or correct the route's `topic`")),
            partitions => report.say(
                "ok",
                format!(
                    "topic {topic} has {}, and {} to be read",
                    count(partitions, "partition"),
                    count(lag, "message")
                ),
            ),
        }
    }
    for place in places.iter().filter(|_| has_checkpoints) {
        if let Some(halt) = place.halt() {
            report.problem(format!("{} would halt: {halt}. See `kafka2mssql offsets set --help`", place.partition));
        }
    }
    places
}

async fn check_start(context: &Context, route: &Route, target: &Target, places: &[Place], report: &mut Report) {
    for topic in places.chunk_by(|a, b| a.partition.topic == b.partition.topic).filter(|_| route.start.is_none()) {
        let is_new_with_messages =
            topic.iter().all(|place| place.next().is_none()) && topic.iter().any(|place| place.lag() > 0);
        for (index, rule) in route.plain_inserts().filter(|_| is_new_with_messages) {
            if report.tried(context.database.has_rows(&target.plan.tables[index].table).await) == Some(true) {
                let (topic, table) = (&topic[0].partition.topic, &rule.name);
                report.problem(format!(
                    "{topic} is new to the group and {table} has rows: check kafka.group, or set the route's `start`"
                ));
            }
        }
    }
}

fn describe(context: &Context, target: &Target, report: &Report) {
    for (index, plan) in target.plan.tables.iter().enumerate() {
        let key: Vec<&str> = plan.key.iter().map(|column| plan.columns[*column].column.name.as_str()).collect();
        let on = if key.is_empty() { String::new() } else { format!(" on {}", key.join(", ")) };
        report.say("ok", format!("{}: {}{on}; {}", plan.table.label(), plan.mode.name(), target.write_path(index)));
        let rows = plan.columns.iter().map(|plan| {
            [
                plan.column.name.clone(),
                plan.column.declared.clone(),
                source(plan),
                takes(plan).into(),
                when_absent(plan).into(),
            ]
        });
        report.say("", terminal::table(["COLUMN", "TYPE", "FROM", "TAKES", "IF ABSENT"], rows));
        if let Some(grant) = context.database.grant_for_speed(plan) {
            report.say(
                "note",
                format!("its defaults cannot be read, which is slow where only some rows take one: {grant}"),
            );
        }
    }
}

fn source(plan: &ColumnPlan) -> String {
    match &plan.source {
        Source::Name => "the field of its name".into(),
        Source::Row(path) => format!("the row's {path}"),
        Source::Message(path) => format!("the message's {path}"),
        Source::Key(path) => format!("the key's {path}"),
        Source::Kafka(metadata) => format!("Kafka's {}", format!("{metadata:?}").to_lowercase()),
        Source::Header(name) => format!("the header {name:?}"),
        Source::Value(value) => format!("the constant {value}"),
        Source::NewId => "the server's NEWID()".into(),
        Source::Sql(expression) => format!("the server's {expression}"),
        Source::KeyOf(table) => format!("its parent's key in {table}"),
        Source::Skip if plan.column.role == Role::Ordinary => "nothing (skipped)".into(),
        Source::Skip => "the server".into(),
    }
}

fn takes(plan: &ColumnPlan) -> &'static str {
    match plan.column.sql_type {
        _ if !plan.fill.is_from_message() => "-",
        SqlType::Bit => "true, false, 0, 1",
        SqlType::TinyInt | SqlType::SmallInt | SqlType::Int | SqlType::BigInt => "whole numbers",
        SqlType::Real | SqlType::Float => "numbers, to the nearest float",
        SqlType::Decimal { .. } | SqlType::SmallMoney | SqlType::Money => "numbers, rounded to its scale",
        SqlType::Text(_) | SqlType::Json => "text, or any value as JSON",
        SqlType::Xml => "XML text",
        SqlType::Binary { .. } => "base64",
        SqlType::Guid => "GUID text",
        SqlType::Unsupported => "only null",
        _ => plan.temporal_forms(),
    }
}

fn when_absent(plan: &ColumnPlan) -> &'static str {
    match plan.column.default {
        _ if !plan.fill.is_from_message() => "-",
        _ if plan.is_required => "dead letter",
        Default::None if plan.column.is_nullable => "NULL",
        Default::None => "dead letter, if the row is new",
        _ => "its default",
    }
}

fn from_file(file: &Path, topic: &str) -> anyhow::Result<Vec<Chunk>> {
    let value = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let mut chunk = Chunk::new(Partition::new(topic, 0));
    chunk.push(
        Stamp { timestamp: Some(jiff::Timestamp::now().as_millisecond()), ..Stamp::default() },
        None,
        Some(&value),
        [],
    );
    Ok(vec![chunk])
}

async fn try_messages(plan: &Plan, chunks: &[Chunk], report: &mut Report) -> anyhow::Result<()> {
    let (mut good, mut rows, mut unknown) = (0, 0, BTreeSet::new());
    // By summary: how many, and one example.
    let mut parked: BTreeMap<String, (usize, String)> = BTreeMap::new();
    for chunk in chunks {
        plan.fetch_schemas(chunk).await?;
        let mapped = plan.map(chunk);
        for (index, message) in chunk.messages().enumerate() {
            let Verdict::Park(reason) = &mapped.verdicts[index] else {
                (good, rows) = (good + 1, rows + mapped.row_count(index));
                continue;
            };
            let example = || {
                format!(
                    "{} at offset {}: {}",
                    chunk.partition,
                    message.offset(),
                    reason.text.lines().next().unwrap_or_default()
                )
            };
            parked.entry(reason.summary.clone()).or_insert_with(|| (0, example())).0 += 1;
        }
        unknown.extend(mapped.unknown_names);
    }
    match good {
        0 if parked.is_empty() => report.say("note", "there are no messages to try; give one with --file"),
        0 => {}
        _ => report.say("ok", format!("{} would give {}", count(good, "message"), count(rows, "row"))),
    }
    if !unknown.is_empty() {
        let hint = if plan.route.envelope == Envelope::None { "" } else { " of the payload" };
        report.say(
            "note",
            format!("no table uses these fields{hint}: {}", unknown.into_iter().collect::<Vec<_>>().join(", ")),
        );
    }
    let mut parked: Vec<(usize, String)> = parked.into_values().collect();
    parked.sort_by(|a, b| b.cmp(a));
    for (messages, example) in parked.iter().take(REASONS_SHOWN) {
        report.problem(format!("{} would be parked like {example}", count(*messages, "message")));
    }
    if let rest @ [_, ..] = parked.get(REASONS_SHOWN..).unwrap_or_default() {
        report.problem(format!(
            "{} would be parked for other reasons",
            count(rest.iter().map(|(messages, _)| messages).sum::<usize>(), "message")
        ));
    }
    Ok(())
}
