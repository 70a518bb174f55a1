//! How the machine shares workers and budget, in virtual time. The simulation shows that it loses nothing.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use super::*;

const BUDGET: usize = 1_000;
const TICK: Duration = Duration::from_millis(100);
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

/// Kafka with a backlog, and a database that writes one message of a batch, as one row, in two ticks.
struct Bench {
    machine: Machine<()>,
    now: Instant,
    /// The size of each partition's messages, and its checkpoint.
    partitions: BTreeMap<Partition, (usize, Checkpoint)>,
    /// In the order in which the one stream from Kafka serves them.
    fetching: Vec<(Partition, i64)>,
    /// Otherwise the first gets every fetch.
    takes_turns: bool,
    /// The messages in each partition.
    backlog: i64,
    stuck_route: Option<usize>,
    stuck: Vec<(BatchId, Instant)>,
}

impl Bench {
    /// The first route may have a cap.
    fn new(cap: u32) -> Self {
        let routes = [cap, 0].map(|cap| RouteSettings { ordered: true, max_rows_per_second: NonZeroU32::new(cap) });
        let machine = Machine::new(Settings { workers: 4, budget: BUDGET, batch: BUDGET, routes: routes.into() }, 1);
        let (partitions, fetching, stuck) = Default::default();
        Self {
            machine,
            now: Instant::now(),
            partitions,
            fetching,
            takes_turns: true,
            backlog: 1 << 40,
            stuck_route: None,
            stuck,
        }
    }

    fn assign(&mut self, route: usize, message_size: usize) -> Partition {
        let id = self.partitions.len() as i32;
        let partition = Partition::new("t", id);
        let checkpoint = Checkpoint { id, token: 0, topic_id: None, progress: Progress::default() };
        self.partitions.insert(partition.clone(), (message_size, checkpoint));
        self.tell(Event::Assigned { partition: partition.clone(), route });
        partition
    }

    fn written(&self, partition: &Partition) -> i64 {
        self.partitions[partition].1.progress.next.offset
    }

    fn run(&mut self, seconds: u64) {
        for _ in 0..seconds * 10 {
            self.now += TICK;
            for partition in self.partitions.keys().cloned().collect::<Vec<_>>() {
                self.tell(Event::Surveyed { partition, log: Log { topic_id: None, end: Some(self.backlog) } });
            }
            while let Some((batch, _)) = self.stuck.first().copied().filter(|(_, until)| *until <= self.now) {
                self.stuck.remove(0);
                let outcome = Outcome::Failed(Hold { cause: Cause::LockTimeout, text: String::new() });
                self.tell(Event::Finished { batch, rows: 0, outcome });
            }
            while self.fetch().is_some() {}
            self.machine.advance(self.now);
            self.obey();
        }
    }

    fn fetch(&mut self) -> Option<()> {
        self.fetching.retain(|(_, offset)| *offset < self.backlog);
        let (partition, offset) = self.fetching.first_mut()?;
        let (partition, bytes) = (partition.clone(), self.partitions[partition].0);
        self.machine.admits(bytes).then(|| *offset += 1)?;
        let (end, parcel) = (Position::at(*offset), Some(Parcel { messages: (), bytes, timestamp: None }));
        self.fetching.rotate_left(self.takes_turns.into());
        self.tell(Event::Fetched { partition, end, parcel });
        Some(())
    }

    fn tell(&mut self, event: Event<()>) {
        self.machine.handle(event, self.now);
        self.obey();
    }

    fn obey(&mut self) {
        while let Some(command) = self.machine.next_command() {
            match command {
                Command::Read(request) => {
                    let reading = Reading::Found(self.partitions[&request.partition].1.clone());
                    self.machine.handle(Event::Read { request, reading }, self.now);
                }
                Command::Fetch { partition, from } => self.fetching.push((partition, from.offset)),
                Command::Stop(stopped) => self.fetching.retain(|(partition, _)| *partition != stopped),
                Command::Write(Batch { id, is_early: true, .. }) => {
                    self.machine.handle(Event::Finished { batch: id, rows: 0, outcome: Outcome::Done }, self.now);
                }
                Command::Write(batch) if self.stuck_route == Some(batch.route) => {
                    self.stuck.push((batch.id, self.now + LOCK_TIMEOUT));
                }
                Command::Write(Batch { id, mut slices, .. }) => {
                    let Slice { partition, from, .. } = slices.remove(0);
                    let advance =
                        Advance { partition, from, to: Position::at(from + 1), parked_in_a_row: 0, timestamp: None };
                    self.machine.handle(Event::Loaded { batch: id, advances: vec![advance] }, self.now);
                }
                Command::Commit { batch, mut swaps } => {
                    let new = swaps.remove(0).new;
                    self.partitions.entry(Partition::new("t", new.id)).and_modify(|(_, old)| *old = new);
                    self.machine.handle(Event::Committed { batch }, self.now);
                    self.machine.handle(Event::Finished { batch, rows: 1, outcome: Outcome::Done }, self.now);
                }
                Command::Abandon { .. } | Command::Reconnect | Command::Mirror { .. } | Command::Report { .. } => {}
            }
        }
    }
}

#[test]
fn a_stuck_table_with_many_partitions_of_large_messages_leaves_budget_for_another_route() {
    let mut bench = Bench::new(0);
    bench.stuck_route = Some(0);
    (0..12).for_each(|_| drop(bench.assign(0, BUDGET / 5)));
    let healthy = bench.assign(1, 10);
    bench.run(120);

    let before = bench.written(&healthy);
    bench.run(60);
    // Alone it would write 300.
    assert!(bench.written(&healthy) - before > 250, "{}", bench.written(&healthy) - before);
}

#[test]
fn a_large_message_does_not_wait_for_a_capped_routes_backlog() {
    let mut bench = Bench::new(1);
    bench.assign(0, 1);
    bench.run(5);
    let large = bench.assign(1, BUDGET / 2);
    bench.run(10);
    assert!(bench.written(&large) > 0);
}

#[test]
fn a_capped_route_keeps_to_its_rate_and_its_partitions_take_turns() {
    let mut bench = Bench::new(1);
    let partitions = [(); 3].map(|()| bench.assign(0, 1));
    // Every partition then fits into every batch.
    bench.backlog = 30;
    bench.run(30);
    let written = partitions.map(|partition| bench.written(&partition));
    assert!(written.iter().all(|rows| (9..=10).contains(rows)), "{written:?}");
}

#[test]
fn a_stream_that_favours_one_partition_still_keeps_every_worker_busy() {
    let mut bench = Bench::new(0);
    bench.takes_turns = false;
    let partitions = [(); 3].map(|()| bench.assign(0, BUDGET / 5));
    bench.run(20);
    let written = partitions.map(|partition| bench.written(&partition));
    // Each would write 100 if it had a stream of its own.
    assert!(written.iter().all(|rows| *rows > 60), "{written:?}");
}
