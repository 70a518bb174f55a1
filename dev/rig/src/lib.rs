//! Drives the `kafka2mssql` binary from outside, as its users do.
//!
//! A [`Rig`] is one test's own database, topic and consumer group. Two variables say where those live:
//!
//! - `K2M_TEST_BROKERS`: the Kafka cluster. `cargo xtask test` starts a [`Broker`] and sets it.
//! - `K2M_TEST_SQL_SERVER`: an ADO.NET connection string without a database, for a login that may create databases.
//!   Without it, each rig starts a stand-in of its own.
//!
//! Every call blocks, and panics when it fails, because that is how a test fails.

mod authority;
mod config;
mod database;
pub mod example;
mod kafka;
mod metrics;
mod process;
mod provider;
mod proxy;
pub mod registry;
pub mod usage;
mod wait;

use std::path::PathBuf;
use std::{env, iter};

pub use authority::{Authority, Certificate};
pub use broker::{Broker, KAFKA_VERSION, free_port};
pub use config::Config;
pub use database::{ConnectionString, Database, DeadLetter, SqlError};
pub use kafka::{Cluster, Group, Message, Producer, Resource, Topic};
pub use metrics::Metrics;
pub use process::{Command, Daemon, Exit, Signal};
pub use provider::Provider;
pub use proxy::Proxy;
pub use stand_in;
pub use wait::{wait_for, wait_for_some};

/// What a [`Rig`] is to be made of.
pub struct Setup {
    binary: PathBuf,
    brokers: Option<String>,
    sql_server: Option<String>,
    partitions: i32,
}

impl Setup {
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        Self {
            binary: binary.into(),
            brokers: variable("K2M_TEST_BROKERS"),
            sql_server: variable("K2M_TEST_SQL_SERVER"),
            partitions: 1,
        }
    }

    pub fn partitions(self, partitions: i32) -> Self {
        Self { partitions, ..self }
    }

    /// Uses this broker instead of the shared one, for a test that stops it or needs other server properties.
    pub fn broker(self, broker: &Broker) -> Self {
        Self { brokers: Some(broker.address()), ..self }
    }

    /// Uses a stand-in even where there is a real server, for a test that scripts faults.
    pub fn stand_in(self) -> Self {
        Self { sql_server: None, ..self }
    }

    /// Fails instead of falling back on a stand-in, for a test in a `real_server` module.
    pub fn real_server(self) -> Self {
        assert!(self.sql_server.is_some(), "this test needs a real server: set K2M_TEST_SQL_SERVER");
        self
    }

    pub fn start(self) -> Rig {
        let brokers = self.brokers.expect("K2M_TEST_BROKERS is not set: run the tests with `cargo xtask test`");
        let name = format!("k2m_{}", iter::repeat_with(fastrand::lowercase).take(12).collect::<String>());
        let kafka = Cluster::connect(&brokers);
        Rig {
            db: match self.sql_server {
                Some(server) => Database::on_server(&server, &name),
                None => Database::on_stand_in(&name),
            },
            topic: kafka.create_topic(&name, self.partitions, &[]),
            group: kafka.group(&name),
            kafka,
            binary: self.binary,
        }
    }
}

/// A throwaway database, topic and consumer group. Dropping it deletes them.
pub struct Rig {
    pub db: Database,
    pub topic: Topic,
    pub group: Group,
    /// Makes further topics and groups.
    pub kafka: Cluster,
    binary: PathBuf,
}

impl Rig {
    /// A config with one route from the rig's topic. `route` is the TOML that follows the topic's name.
    pub fn config(&self, route: &str) -> Config {
        self.adopt(&format!("[[route]]\ntopic = \"{}\"\n{route}", self.topic.name()))
    }

    /// Any config, pointed at the rig's servers and group.
    pub fn adopt(&self, toml: &str) -> Config {
        Config::parse(toml)
            .set("kafka.brokers", self.kafka.address())
            .set("kafka.group", self.group.name())
            .connection(&self.db.connection_string())
    }

    /// The binary with these arguments, followed by `--config`.
    pub fn command(&self, arguments: &[&str], config: &Config) -> Command {
        Command::new(&self.binary, arguments).config(config)
    }

    /// Starts the daemon, without waiting for it to be ready.
    pub fn start(&self, config: &Config) -> Daemon {
        self.command(&["run"], config).spawn()
    }

    /// Runs the daemon with `--until-caught-up`, however that ends.
    #[track_caller]
    pub fn try_catch_up(&self, config: &Config) -> Exit {
        self.command(&["run", "--until-caught-up"], config).run()
    }

    /// Runs the daemon with `--until-caught-up`, and fails the test unless it exits 0.
    #[track_caller]
    pub fn catch_up(&self, config: &Config) -> Exit {
        self.try_catch_up(config).expect_code(0)
    }

    /// A proxy in front of the database, for [`Config::via`].
    pub fn proxy(&self) -> Proxy {
        Proxy::start(self.db.connection_string().address())
    }
}

/// Not by `eprintln!`, which the harness keeps quiet for a test that passes.
pub fn say_skipped(what: &str) {
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("skipped: {what}\n").as_bytes());
}
