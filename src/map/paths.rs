//! Compiles a plan's paths into what to do at each place of a message.

use super::TablePlan;
use super::trie::{Match, Trie, fold};
use crate::config::{Envelope, Path, Route, Source, Step, WhenSource};
use crate::decode::Container;

/// When two fields could fill one column, the higher rank wins. Two of one rank are ambiguous.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(super) enum Rank {
    #[default]
    Empty,
    Loose,
    Exact,
    Path,
}

/// Which of a table's values a field fills.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Bank {
    /// The open row's.
    Row,
    /// Those that all rows of the message share.
    Message,
    /// The key in a change event's `before`.
    Before,
    /// The key that the message's own key gives, for a delete.
    Identity,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sink {
    pub table: usize,
    pub column: usize,
    pub bank: Bank,
    pub rank: Rank,
    /// The field matches another column just as loosely.
    pub is_ambiguous: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Marker {
    /// A table's `rows`: one row, or an array of them.
    Rows(usize),
    /// An element of that array.
    Row(usize),
    /// An array on the way to a table's `rows`.
    Group(usize),
    /// One of a table's paths goes on inside, and needs this container for that.
    Passage(usize, Container),
    When(usize),
    /// Connect's `payload`, which is null in a tombstone that has a wrapper.
    Wrapped,
    /// Debezium's `op`.
    Operation,
    /// The data inside any envelope, where a field that nothing uses counts as unknown.
    Payload,
    /// A field that is left out on purpose.
    Known,
}

#[derive(Clone, Debug)]
enum Action {
    Fill(Sink),
    Mark(Marker),
}

/// What happens at one place.
#[derive(Debug)]
pub(super) struct Spot {
    pub sinks: Vec<Sink>,
    pub markers: Vec<Marker>,
}

impl Spot {
    /// The tables whose paths go on inside, but not through `found`. That is `None` for a plain value.
    pub fn blocked(&self, found: Option<Container>) -> impl Iterator<Item = usize> {
        let goes_on = move |table| found.is_some_and(|found| self.markers.contains(&Marker::Passage(table, found)));
        self.markers.iter().filter_map(move |marker| match *marker {
            Marker::Passage(table, _) if !goes_on(table) => Some(table),
            _ => None,
        })
    }

    pub fn is_only_passage(&self) -> bool {
        self.sinks.is_empty()
            && self.markers.iter().all(|marker| matches!(marker, Marker::Passage(..) | Marker::Group(_)))
    }
}

#[derive(Debug)]
pub(super) struct Paths {
    pub value: Trie<Spot>,
    /// For columns with `key`, if there are any.
    pub key: Option<Trie<Spot>>,
    pub identity: Trie<Spot>,
}

type Pattern = Vec<Match>;

#[derive(Default)]
struct Patterns(Vec<(Pattern, Action)>);

impl Paths {
    pub fn new(route: &Route, tables: &[TablePlan]) -> Self {
        let (mut value, mut key, mut identity) = (Patterns::default(), Patterns::default(), Patterns::default());
        let payloads = match route.envelope {
            Envelope::None => vec![named(&[])],
            Envelope::Connect => vec![named(&["payload"])],
            Envelope::Debezium => vec![named(&["after"]), named(&["payload", "after"])],
        };
        payloads.iter().for_each(|payload| value.mark(payload.clone(), Marker::Payload));
        if route.envelope != Envelope::None {
            value.mark(named(&["payload"]), Marker::Wrapped);
        }
        if route.envelope == Envelope::Debezium {
            value.mark(named(&["op"]), Marker::Operation);
            value.mark(named(&["payload", "op"]), Marker::Operation);
        }

        // For each table, the patterns of its rows.
        let mut places: Vec<Vec<Pattern>> = Vec::new();
        for (index, table) in tables.iter().enumerate() {
            let (bases, steps) = match table.parent.and_then(|parent| Some((parent, inside(table, &tables[parent])?))) {
                Some((parent, steps)) => (&places[parent], steps),
                None => (&payloads, without_last_wildcard(&table.rows)),
            };
            places.push(value.rows(index, bases, steps));
            for place in &places[index] {
                value.row_columns(index, table, place);
            }
            for (column, plan) in table.columns.iter().enumerate() {
                let sink = Sink { table: index, column, bank: Bank::Message, rank: Rank::Path, is_ambiguous: false };
                match &plan.source {
                    Source::Message(path) => tops(route, path).for_each(|top| value.fill(&top, &path.0, sink)),
                    Source::Key(path) => tops(route, path).for_each(|top| key.fill(&top, &path.0, sink)),
                    _ => {}
                }
            }
            if let Some(WhenSource::Message(path)) = table.when.as_ref().map(|when| &when.source) {
                tops(route, path).for_each(|top| value.mark(joined(&top, &path.0), Marker::When(index)));
            }
            if table.deletes {
                let wrappers =
                    if route.envelope == Envelope::None { vec![&[][..]] } else { vec![&[][..], &["payload"]] };
                for wrapper in wrappers {
                    identity.key_columns(route, index, table, &named(wrapper), Bank::Identity);
                    if route.envelope == Envelope::Debezium {
                        value.key_columns(route, index, table, &named(&[wrapper, &["before"]].concat()), Bank::Before);
                    }
                }
            }
        }
        Self { value: value.compile(), key: (!key.0.is_empty()).then(|| key.compile()), identity: identity.compile() }
    }
}

/// The steps from a parent's row to its child's rows, if they lie inside it.
pub(super) fn inside<'a>(child: &'a TablePlan, parent: &TablePlan) -> Option<&'a [Step]> {
    let steps = without_last_wildcard(&child.rows).strip_prefix(without_last_wildcard(&parent.rows))?;
    Some(steps.strip_prefix(&[Step::Each]).unwrap_or(steps))
}

fn without_last_wildcard(path: &Path) -> &[Step] {
    path.0.strip_suffix(&[Step::Each]).unwrap_or(&path.0)
}

fn inside_field<'a>(name: &str, steps: &'a [Step]) -> Option<&'a [Step]> {
    steps.strip_prefix(&[Step::Field(name.into())])
}

pub(super) fn without_wrapper(path: &Path) -> &[Step] {
    inside_field("payload", &path.0).unwrap_or(&path.0)
}

fn named(names: &[&str]) -> Pattern {
    names.iter().map(|name| Match::Exact((*name).into())).collect()
}

fn joined(base: &[Match], steps: &[Step]) -> Pattern {
    base.iter().cloned().chain(steps.iter().map(Match::from)).collect()
}

/// Where a path from the top of the document starts: there, or inside Connect's wrapper.
fn tops(route: &Route, path: &Path) -> impl Iterator<Item = Pattern> {
    let is_of_wrapper = |step: &Step| matches!(step, Step::Field(name) if name == "payload" || name == "schema");
    let may_be_wrapped = route.envelope != Envelope::None && path.0.first().is_some_and(|step| !is_of_wrapper(step));
    [named(&[])].into_iter().chain(may_be_wrapped.then(|| named(&["payload"])))
}

impl Patterns {
    fn mark(&mut self, pattern: Pattern, marker: Marker) {
        self.0.push((pattern, Action::Mark(marker)));
    }

    fn fill(&mut self, base: &[Match], steps: &[Step], sink: Sink) {
        self.passages(sink.table, base, steps);
        self.0.push((joined(base, steps), Action::Fill(sink)));
    }

    fn passages(&mut self, table: usize, base: &[Match], steps: &[Step]) {
        for (position, step) in steps.iter().enumerate().skip(1) {
            let container = if matches!(step, Step::Field(_)) { Container::Object } else { Container::Array };
            self.mark(joined(base, &steps[..position]), Marker::Passage(table, container));
        }
    }

    /// Returns the places of the table's rows.
    fn rows(&mut self, table: usize, bases: &[Pattern], steps: &[Step]) -> Vec<Pattern> {
        let mut places = Vec::new();
        for base in bases {
            self.passages(table, base, steps);
            for (position, _) in steps.iter().enumerate().filter(|(_, step)| **step == Step::Each) {
                self.mark(joined(base, &steps[..position]), Marker::Group(table));
            }
            let (one, each) = (joined(base, steps), joined(&joined(base, steps), &[Step::Each]));
            self.mark(one.clone(), Marker::Rows(table));
            self.mark(each.clone(), Marker::Row(table));
            places.extend([one, each]);
        }
        places
    }

    fn row_columns(&mut self, table: usize, plan: &TablePlan, place: &[Match]) {
        for (column, plan) in plan.columns.iter().enumerate() {
            let sink = Sink { table, column, bank: Bank::Row, rank: Rank::Path, is_ambiguous: false };
            match &plan.source {
                Source::Name => self.by_name(place, &plan.column.name, sink),
                // An array at `rows` holds the rows, so only an element of it can be a row that is an array.
                Source::Row(path)
                    if matches!(path.0[..], [Step::Index(_), ..]) && place.last() != Some(&Match::Each) => {}
                Source::Row(path) => self.fill(place, &path.0, sink),
                Source::Skip => self.mark([place, &[Match::Loose(fold(&plan.column.name))]].concat(), Marker::Known),
                _ => {}
            }
        }
    }

    fn key_columns(&mut self, route: &Route, table: usize, plan: &TablePlan, place: &[Match], bank: Bank) {
        let is_debezium = route.envelope == Envelope::Debezium;
        for &column in &plan.key {
            let sink = Sink { table, column, bank, rank: Rank::Path, is_ambiguous: false };
            let own_path = match &plan.columns[column].source {
                Source::Message(path) if is_debezium => inside_field("after", without_wrapper(path)),
                Source::Row(path) | Source::Message(path) => Some(&path.0[..]),
                Source::Key(path) if bank == Bank::Before => Some(without_wrapper(path)),
                _ => None,
            };
            let own_path = own_path.filter(|steps| !steps.is_empty());
            self.0.extend(own_path.map(|steps| (joined(place, steps), Action::Fill(sink))));
            // Debezium's fields have the source's names, and one that is like the column's may mean something else.
            let is_named = plan.columns[column].source == Source::Name;
            if !is_debezium || is_named || (own_path.is_none() && bank == Bank::Identity) {
                self.by_name(place, &plan.columns[column].column.name, sink);
            }
            if plan.key.len() == 1 && bank == Bank::Identity {
                self.0.push((place.to_vec(), Action::Fill(sink)));
            }
        }
    }

    fn by_name(&mut self, place: &[Match], name: &str, sink: Sink) {
        for (step, rank) in [(Match::Exact(name.into()), Rank::Exact), (Match::Loose(fold(name)), Rank::Loose)] {
            self.0.push(([place, &[step]].concat(), Action::Fill(Sink { rank, ..sink })));
        }
    }

    fn compile(&self) -> Trie<Spot> {
        Trie::new(&self.0, &|actions| {
            let (mut all, mut markers) = (Vec::new(), Vec::new());
            for action in actions {
                match action {
                    Action::Fill(sink) => all.push(sink),
                    Action::Mark(marker) if markers.contains(&marker) => {}
                    Action::Mark(marker) => markers.push(marker),
                }
            }
            let rivals = |sink: &Sink, rank| {
                all.iter()
                    .filter(|other| (other.table, other.bank, other.rank) == (sink.table, sink.bank, rank))
                    .count()
            };
            // A field that has one column's exact name is that column's alone.
            let sinks = all.iter().filter(|sink| sink.rank != Rank::Loose || rivals(sink, Rank::Exact) == 0);
            let sinks = sinks
                .map(|sink| Sink { is_ambiguous: sink.rank == Rank::Loose && rivals(sink, Rank::Loose) > 1, ..*sink });
            Spot { sinks: sinks.collect(), markers }
        })
    }
}
