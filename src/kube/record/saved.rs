//! Records from files: the output of `kubectl get`, and saved watch streams.

use super::tracker::Tracker;
use crate::{
    engine::{Engine, Fact},
    kube::sighting::{Item, Sighting, time},
    model::{
        Entry, Event, Kind, LogMode, Millis, Object, Time,
        read::{Field, Node, Problem, Problems, Report, documents},
    },
    state::State,
};

/// A watch begins with what exists. What was made this much earlier than it was first seen has a past.
const SKEW: Millis = Millis::SECOND.times(2);

#[derive(Default)]
pub struct Saved {
    /// What stood when the files begin.
    listed: Vec<Sighting>,
    stream: Vec<Change>,
    /// The first and the last time at which anything was seen.
    seen: Option<(Time, Time)>,
}

struct Change {
    seen: Option<Time>,
    deleted: bool,
    sighting: Sighting,
}

impl Saved {
    /// Returns why any object was skipped.
    pub fn read(&mut self, text: &str) -> Result<Vec<Problem>, Problems> {
        let (mut skipped, before) = (Vec::new(), self.listed.len() + self.stream.len());
        documents(text)?.iter().for_each(|node| self.add(node, &mut skipped));
        if self.listed.len() + self.stream.len() == before {
            let fix =
                "save them with `kubectl get workloads,clusterqueues,localqueues,cohorts,resourceflavors -A -o yaml`";
            skipped.push(Problem::at_line(1, format!("none of Kueue's objects can be read here; {fix}")));
            return Err(Problems(skipped));
        }
        Ok(skipped)
    }

    fn add(&mut self, node: &Node, skipped: &mut Vec<Problem>) {
        let report = Report::default();
        let root = Field::root(node, &report);
        if let Some(list) = root.below(&["items"]).or(Some(root.clone())).filter(Field::is_list) {
            return list.items(0, usize::MAX).iter().for_each(|item| self.add(item.node(), skipped));
        }
        let (object, kind) = root.below(&["object"]).zip(root.peek(&["type"])).unzip();
        let sighting = Sighting::read(object.as_ref().map_or(node, Field::node)).unwrap_or_else(|problems| {
            skipped.extend(
                problems.into_iter().map(|it| Problem { message: format!("{}; it is skipped", it.message), ..it }),
            );
            None
        });
        let (Some(sighting), seen) = (sighting, time(&root, &["seen"])) else { return };
        if let Some(seen) = seen {
            self.seen = Some(self.seen.map_or((seen, seen), |(first, last)| (first.min(seen), last.max(seen))));
        }
        let has_past = match self.seen {
            Some((first, _)) => sighting.created.is_some_and(|created| created + SKEW < first),
            None => self.stream.is_empty(),
        };
        match kind {
            None => self.listed.push(sighting),
            Some("ADDED") if has_past => self.listed.push(sighting),
            Some("ADDED" | "MODIFIED" | "DELETED") => {
                self.stream.push(Change { seen, deleted: kind == Some("DELETED"), sighting })
            }
            Some(_) => {}
        }
    }

    /// The log, and what its reader should know.
    pub fn into_entries(self, supplied: Vec<Object>) -> (Vec<Entry>, Vec<String>) {
        let listed_until = self.listed.iter().filter_map(last_time).max();
        let began = self.seen.map(|(first, _)| first).max(listed_until);
        let began = began.or_else(|| self.stream.iter().find_map(|change| change.sighting.created)).unwrap_or_default();
        let mut tracker = Tracker::new(supplied);
        let first = tracker.first_facts(self.listed, began, None);
        let mut facts: Vec<Fact> = first.into_iter().map(|fact| Fact { at: fact.at.or(Some(began)), ..fact }).collect();
        for Change { seen, deleted, sighting } in self.stream {
            let new = if deleted { tracker.deleted(sighting) } else { tracker.changed(sighting) };
            facts.extend(new.into_iter().map(|fact| Fact { at: seen.or(fact.source_time).or(Some(began)), ..fact }));
        }

        let mut warnings = Vec::new();
        if !tracker.has(Kind::Configuration) {
            warnings.push("there is no Configuration, so fair sharing is taken to be off; give one with -f".into());
        }
        for event in facts.iter().flat_map(|fact| &fact.events) {
            if let Event::FeatureNotModelled { .. } = event {
                warnings.push(crate::review::words::event(event));
            }
        }
        let end = facts.iter().filter_map(|fact| fact.at).max().unwrap_or(began);
        let mut engine = Engine::in_mode(State::default(), LogMode::Observing);
        (facts.into_iter().flat_map(|fact| engine.observe(end, fact)).collect(), warnings)
    }
}

/// The latest time that an object mentions.
fn last_time(sighting: &Sighting) -> Option<Time> {
    let Item::Workload(it) = &sighting.item else { return sighting.created };
    let reserved = it.reservation.as_ref().and_then(|reservation| reservation.time);
    let evicted = it.eviction.as_ref().map(|eviction| eviction.time);
    [Some(it.created), reserved, evicted, it.released, it.finished.map(|(time, _)| time)].into_iter().max()?
}
