//! Records from files: the output of `kubectl get`, and saved watch streams.

use std::collections::HashSet;

use super::tracker::Tracker;
use crate::{
    engine::{Engine, ObservedEvents},
    kube::sighting::{Item, Observation, time},
    model::{
        Entry, Event, GapCause, Kind, LogMode, Millis, Object, Time,
        parse::{DocumentNode, Field, Problem, Problems, Report, documents},
    },
    state::State,
};

/// A watch begins with what exists. What was made this much earlier than it was first seen has a past.
const SKEW: Millis = Millis::SECOND.times(2);

const FIX: &str = "save them with `kubectl get workloads,clusterqueues,localqueues,cohorts,resourceflavors -A -o yaml`";

#[derive(Default)]
pub struct Saved {
    /// What stood when the files begin.
    listed: Vec<(Version, Observation)>,
    stream: Vec<Change>,
    /// Where the file that is being read begins in `stream`.
    file_start: usize,
}

/// An object's uid and resource version.
type Version = [Option<String>; 2];

struct Change {
    seen: Option<Time>,
    /// By which files are merged: `seen`, or else the latest time that the file has mentioned. `None` in the opening
    /// of a file without `seen`.
    order: Option<Time>,
    is_new: bool,
    deleted: bool,
    version: Version,
    sighting: Observation,
}

impl Saved {
    /// Returns why any object was skipped.
    pub fn read(&mut self, text: &str) -> Result<Vec<Problem>, Problems> {
        let (mut skipped, before) = (Vec::new(), self.listed.len() + self.stream.len());
        self.file_start = self.stream.len();
        documents(text)?.iter().for_each(|node| self.add(node, &mut skipped));
        if self.listed.len() + self.stream.len() == before {
            skipped.push(Problem::at_line(1, format!("none of Kueue's objects can be read here; {FIX}")));
            return Err(Problems(skipped));
        }
        Ok(skipped)
    }

    fn add(&mut self, node: &DocumentNode, skipped: &mut Vec<Problem>) {
        let report = Report::default();
        let root = Field::root(node, &report);
        if let Some(list) = root.below(&["items"]).or(Some(root.clone())).filter(Field::is_list) {
            return list.items(0, usize::MAX).iter().for_each(|item| self.add(item.node(), skipped));
        }
        let (object, kind) = root.below(&["object"]).zip(root.peek(&["type"])).unzip();
        let sighting = Observation::read(object.as_ref().map_or(node, Field::node)).unwrap_or_else(|problems| {
            skipped.extend(
                problems.into_iter().map(|it| Problem { message: format!("{}; it is skipped", it.message), ..it }),
            );
            None
        });
        let (Some(sighting), seen) = (sighting, time(&root, &["seen"])) else { return };
        let version = ["uid", "resourceVersion"]
            .map(|key| object.as_ref().unwrap_or(&root).peek(&["metadata", key]).map(Into::into));
        let (is_new, before) =
            (kind == Some("ADDED"), self.stream[self.file_start..].last().and_then(|change| change.order));
        let order = before.max(seen.or_else(|| last_time(&sighting).filter(|_| before.is_some() || !is_new)));
        match kind {
            None => self.listed.push((version, sighting)),
            Some("ADDED" | "MODIFIED" | "DELETED") => {
                self.stream.push(Change { seen, order, is_new, deleted: kind == Some("DELETED"), version, sighting })
            }
            Some(_) => {}
        }
    }

    /// Files may be of different kinds, and may overlap.
    fn merged(mut self) -> (Vec<Observation>, Vec<Change>, bool) {
        self.stream.sort_by_key(|change| change.order);
        let (mut versions, mut uids) = (HashSet::new(), HashSet::new());
        self.stream.retain(|it| it.version[1].is_none() || versions.insert((it.version.clone(), it.deleted)));
        let first = self.stream.iter().filter_map(|change| change.seen).min();
        let has_past = |change: &Change| match first.filter(|_| change.seen.is_some()) {
            Some(first) => change.sighting.created.is_some_and(|created| created + SKEW < first),
            None => change.order.is_none(),
        };
        let (opening, stream): (Vec<_>, Vec<_>) = self.stream.into_iter().partition(|change| {
            let is_first = change.version[0].clone().is_none_or(|uid| uids.insert(uid));
            change.is_new && is_first && has_past(change)
        });
        // A stream tells more of an object than a dump does. Of the others, nothing says when they became what they are.
        let dumped = self.listed.into_iter().filter(|([uid, _], _)| uid.clone().is_none_or(|uid| uids.insert(uid)));
        let dumped: Vec<Observation> = dumped.map(|(_, sighting)| sighting).collect();
        let is_guessed = !stream.is_empty()
            && dumped.iter().any(|it| matches!(&it.item, Item::Object(seen) if seen.object.key.node().is_some()));
        (dumped.into_iter().chain(opening.into_iter().map(|change| change.sighting)).collect(), stream, is_guessed)
    }

    /// The log, and what its reader should know.
    pub fn into_entries(self, supplied: Vec<Object>) -> (Vec<Entry>, Vec<String>) {
        let first_seen = self.stream.iter().filter_map(|change| change.seen).min();
        let (listed, stream, is_guessed) = self.merged();
        let began = first_seen.max(
            listed
                .iter()
                .filter(|it| first_seen.is_none() || matches!(it.item, Item::Workload(_)))
                .filter_map(last_time)
                .max(),
        );
        let began = began.or_else(|| stream.iter().find_map(|change| change.sighting.created)).unwrap_or_default();
        let mut tracker = Tracker::new(supplied);
        let first = tracker.first_facts(listed, began, None);
        let mut facts: Vec<ObservedEvents> =
            first.into_iter().map(|fact| ObservedEvents { at: fact.at.or(Some(began)), ..fact }).collect();
        for Change { seen, deleted, sighting, .. } in stream {
            let new = if deleted { tracker.deleted(sighting) } else { tracker.changed(sighting) };
            facts.extend(
                new.into_iter().map(|fact| ObservedEvents { at: seen.or(fact.source_time).or(Some(began)), ..fact }),
            );
        }

        let mut warnings = Vec::new();
        if !tracker.has(Kind::Configuration) {
            warnings.push("there is no Configuration, so fair sharing is taken to be off; give Kueue's ConfigMap with --from-file, or a Configuration with -f".into());
        }
        let has = |wanted: fn(&Event) -> bool| facts.iter().flat_map(|fact| &fact.events).any(wanted);
        if !has(|event| event.object().is_some_and(|key| key.kind == Kind::ClusterQueue)) {
            warnings.push(format!("no file has a ClusterQueue, so there is no quota and no share; {FIX}"));
        } else if !has(|event| event.workload().is_some()) {
            warnings.push(format!("no file has a Workload, so nothing is recorded as running; {FIX}"));
        }
        for event in facts.iter().flat_map(|fact| &fact.events) {
            if let Event::FeatureNotModelled { .. } = event {
                warnings.push(crate::render::sentences::event(event));
            }
        }
        let end = facts.iter().filter_map(|fact| fact.at).max().unwrap_or(began);
        let gap = ObservedEvents {
            at: Some(end),
            ..ObservedEvents::own(Event::GapRecorded { since: began, cause: GapCause::FilledIn })
        };
        facts.extend(is_guessed.then_some(gap));
        let mut engine = Engine::in_mode(State::default(), LogMode::Observing);
        (facts.into_iter().flat_map(|fact| engine.observe(end, fact)).collect(), warnings)
    }
}

/// The latest time that an object mentions.
fn last_time(sighting: &Observation) -> Option<Time> {
    let it = match &sighting.item {
        Item::Workload(it) => it,
        Item::Object(seen) => return sighting.created.max(seen.writer.as_ref().map(|(time, _)| *time)),
    };
    let reserved = it.reservation.as_ref().and_then(|reservation| reservation.time);
    let evicted = it.eviction.as_ref().map(|eviction| eviction.time);
    [Some(it.created), reserved, evicted, it.released, it.finished.map(|(time, _)| time)].into_iter().max()?
}
