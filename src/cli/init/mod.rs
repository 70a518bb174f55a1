//! `init`: writes a first config from a sample of a topic.

mod draft;
mod profile;
mod sample;

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use clap::Args;

use super::rehearsal::{Rehearsal, by_offset};
use super::report::Report;
use super::terminal::{count, print, printable};
use crate::config::{Config, ConfigError, Envelope};
use crate::daemon::Context;
use draft::{Draft, Proposal, toml_text};
use sample::Sample;

#[derive(Args)]
pub struct Command {
    /// One or more, with commas between them
    #[arg(long, value_name = "HOST:PORT", default_value = "localhost:9092")]
    brokers: String,
    /// The topic to sample
    #[arg(long)]
    topic: String,
    /// If it does not exist, a CREATE TABLE is printed for review
    #[arg(long)]
    table: String,
    /// In ADO.NET or JDBC form; needed unless KAFKA2MSSQL_DATABASE__CONNECTION is set. Leave the password out, and set KAFKA2MSSQL_DATABASE__PASSWORD
    #[arg(long, value_name = "STRING")]
    connection: Option<String>,
    /// By default the topic's name, followed by "-to-sql"
    #[arg(long)]
    group: Option<String>,
    /// A librdkafka setting; give it several times for several
    #[arg(long, short = 'X', value_name = "NAME=VALUE", value_parser = property)]
    property: Vec<(String, String)>,
    /// Of the schema registry, for Avro and Protobuf
    #[arg(long, value_name = "URL")]
    registry: Option<String>,
}

fn property(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

impl Command {
    pub async fn execute(&self, file: Option<&Path>) -> anyhow::Result<()> {
        let file = file.map_or(PathBuf::from("kafka2mssql.toml"), Path::to_owned);
        if file.exists() {
            bail!(ConfigError(format!(
                "{} exists, and is left as it is: name another file with --config",
                file.display()
            )));
        }
        let context = Context::new(Config::with_environment(&self.text("", ""))?)?;
        let sample = Sample::take(&context, &self.topic).await?;
        let [format, envelope] =
            [format!("{:?}", sample.format), format!("{:?}", sample.envelope)].map(|word| word.to_lowercase());
        let sampled = count(sample.messages, "message");
        print(format!(
            "-- Sampled {sampled} of {}. Their format is {format}, and their envelope is {envelope}.\n\n",
            self.topic
        ))?;

        let mut route = format!("format = \"{format}\"\nenvelope = \"{envelope}\"\n");
        let exists = context.database.has_table(&self.table).await?;
        let (draft, proposal) = if exists {
            let table = &context.target(&context.config.routes[0]).await?.plan.tables[0].table;
            if sample.envelope != Envelope::Debezium && context.database.has_rows(table).await? {
                route += "# The table has rows, so say where to start: \"earliest\", \"latest\" or a time.\n# start = \"earliest\"\n";
            }
            let best = sample.drafts().into_iter().rev().max_by_key(|draft| draft.matches(table));
            let best = best.context("the messages have no fields")?;
            let proposal = best.fit(table);
            (best, proposal)
        } else {
            print(format!(
                "-- {} does not exist. The types fit the sample: review them, and then run this.\n",
                self.table
            ))?;
            let draft = sample.likeliest_draft();
            let proposal = draft.create(&self.table, sample.key().as_deref());
            (draft, proposal)
        };
        print(&proposal.report)?;
        if !draft.rows.0.is_empty() {
            let rows = printable(&draft.rows.to_string());
            print(format!(
                "\n-- Each element of {rows} is a row, so nothing is stored of a message in which that is empty.\n"
            ))?;
        }

        let text = self.text(&route, &table_settings(&draft, &proposal));
        // It may hold a password.
        let created = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&file);
        created
            .and_then(|mut created| created.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", file.display()))?;
        if exists {
            print("\n")?;
            let mut report = Report::default();
            let rehearsal = rehearse(&context, &text, &sample).await;
            report.tried(rehearsal).inspect(|rehearsal| rehearsal.tell_outcomes(&mut report));
        }
        Ok(print(format!("\n-- Wrote {0}. Next: kafka2mssql check --config {0}\n", file.display()))?)
    }

    fn text(&self, route_settings: &str, table_settings: &str) -> String {
        let [brokers, topic, table] = [&self.brokers, &self.topic, &self.table].map(|text| toml_text(text));
        let group = toml_text(&self.group.clone().unwrap_or_else(|| format!("{}-to-sql", self.topic)));
        let properties = self
            .property
            .iter()
            .map(|(name, value)| format!("properties.{} = {}\n", toml_text(name), toml_text(value)));
        let connection =
            self.connection.as_ref().map_or("# KAFKA2MSSQL_DATABASE__CONNECTION names the server.".into(), |text| {
                format!("connection = {}", toml_text(text))
            });
        let registry = self
            .registry
            .as_ref()
            .map_or(String::new(), |url| format!("[schema_registry]\nurl = {}\n\n", toml_text(url)));
        format!(
            "[kafka]\nbrokers = {brokers}\n# The checkpoints belong to this name, so keep it once rows are written.\ngroup = {group}\n{}\n\
             [database]\n{connection}\n# The password can come from KAFKA2MSSQL_DATABASE__PASSWORD, or from password_file.\n\n\
             {registry}[[route]]\ntopic = {topic}\n{route_settings}\n[[route.table]]\nname = {table}\n{table_settings}",
            properties.collect::<String>()
        )
    }
}

fn table_settings(draft: &Draft<'_>, proposal: &Proposal) -> String {
    format!(
        "# An object there is one row, and an array is one row for each element.\nrows = {}\n\n\
         # Only the exceptions: other columns take the field of their name, whatever its case and underscores.\n\
         [route.table.columns]\n{}",
        toml_text(&draft.rows.to_string()),
        proposal.columns.iter().map(|line| format!("{line}\n")).collect::<String>()
    )
}

/// A field of the right name may still have values that its column does not take.
async fn rehearse(context: &Context, config: &str, sample: &Sample) -> anyhow::Result<Rehearsal> {
    let target = context.target(&Config::with_environment(config)?.routes[0]).await?;
    Ok(Rehearsal::of(&target.plan, &sample.chunks, by_offset).await?)
}
