//! What the servers and the daemons say at one moment.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};

use crate::cli::survey::{self, Place};
use crate::daemon::{Context, PartitionSnapshot, Snapshot};
use crate::kafka::GroupMember;
use crate::message::Partition;

const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Reading {
    pub at: Instant,
    pub places: Vec<Place>,
    pub members: Vec<GroupMember>,
    /// By their addresses.
    pub daemons: BTreeMap<String, Snapshot>,
    pub has_database: bool,
    /// Who did not answer.
    pub gaps: Vec<String>,
}

impl Reading {
    /// With no `named` daemons, it asks the one that the config would start, if that is running.
    pub async fn now(context: &Context, named: &[String]) -> anyhow::Result<Self> {
        let (Context { config, cluster, .. }, mut gaps) = (context, Vec::new());
        let patient = tokio::time::timeout(PATIENCE, survey::places(context, config.topics())).await;
        let places = match patient.unwrap_or_else(|_| Err(anyhow!("the database is slow to answer"))) {
            Ok(places) => places,
            Err(error) => {
                gaps.push(format!("Kafka's offsets stand in for the checkpoints here, because {error}"));
                survey::in_kafka(context, config.topics()).await?
            }
        };
        let (at, has_database, members) =
            (Instant::now(), gaps.is_empty(), cluster.members(&config.kafka.group).await?);
        let own = [config.http.listen.replace("0.0.0.0", "127.0.0.1").replace("[::]", "[::1]")];
        let mut daemons = BTreeMap::new();
        for address in if named.is_empty() { &own[..] } else { named } {
            match ask(address, &config.kafka.group).await {
                Ok(daemon) => drop(daemons.insert(address.clone(), daemon)),
                Err(_) if named.is_empty() => {}
                Err(error) => gaps.push(format!("The daemon at {address} is left out: {}", error.root_cause())),
            }
        }
        Ok(Self { at, places, members, daemons, has_database, gaps })
    }

    /// The address of the daemon that has this partition, and what it says of it.
    pub fn told(&self, partition: &Partition) -> Option<(&str, &PartitionSnapshot)> {
        let is_it = |told: &&PartitionSnapshot| *told.topic == *partition.topic && told.partition == partition.index;
        self.daemons.iter().find_map(|(address, daemon)| Some((&**address, daemon.partitions.iter().find(is_it)?)))
    }
}

async fn ask(address: &str, group: &str) -> anyhow::Result<Snapshot> {
    let url = format!("http://{}/status", address.trim_start_matches("http://").trim_end_matches('/'));
    let client = reqwest::Client::builder().no_proxy().timeout(PATIENCE).build()?;
    let daemon: Snapshot = client.get(url).send().await?.error_for_status()?.json().await?;
    ensure!(daemon.group == group, "it is in the group {:?}", daemon.group);
    Ok(daemon)
}
