//! Turns sightings of a cluster into the facts that the log does not have yet.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use uuid::Uuid;

use super::story::{Parties, Story};
use crate::{
    engine::{ObservedEvents, Origin, check_objects},
    kube::{
        sighting::{Item, Observation, SeenObject},
        workload::{Cause, KueueWorkload},
    },
    model::{
        Event, GapCause, Kind, LocalName, Object, ObjectKey, Objects, Outcome, Phase, QueueName, Submission, Time,
        WorkloadKey,
    },
    review::{self, Result, Review},
};

const MAX_FEATURES: usize = 100;
const UNKNOWN: &str = "unknown";

#[derive(Default)]
pub(super) struct Tracker {
    objects: Objects,
    /// They count in place of the cluster's.
    supplied: Vec<Object>,
    /// Of the Workloads that the cluster holds.
    stories: HashMap<Uuid, Story>,
    /// The last to have had each name.
    names: HashMap<WorkloadKey, Uuid>,
    not_modelled: BTreeSet<String>,
}

impl Tracker {
    pub fn new(supplied: Vec<Object>) -> Self {
        Self { supplied, ..Self::default() }
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.objects.of_kind(kind).next().is_some()
    }

    /// Takes up where a log ends.
    pub fn resume(&mut self, review: &Review<'_>) -> Result<()> {
        let state = review.latest();
        (self.objects, self.not_modelled) = (state.objects().clone(), review.not_modelled()?.into_iter().collect());
        for workload in state.workloads().iter() {
            let story = Story::resume(workload, &review::workload_events(review, workload.key(), state.seq())?);
            self.names.insert(workload.key().clone(), workload.submission.uid);
            self.stories.insert(workload.submission.uid, story);
        }
        Ok(())
    }

    /// A finished Workload stays on the cluster, and must not be logged again when it is listed again.
    pub fn recall_finished(&mut self, review: &Review<'_>, listed: &[Observation]) -> Result<()> {
        for Observation { item, .. } in listed {
            let Item::Workload(seen) = item else { continue };
            let uid = seen.submission.uid;
            if seen.finished.is_some()
                && !self.stories.contains_key(&uid)
                && review::workload_by_uid(review, uid)?.is_some()
            {
                self.stories.insert(uid, Story::finished(seen.submission.clone()));
            }
        }
        Ok(())
    }

    /// The facts of a new log. Objects have no past, so they are taken to have stood as they are from its start.
    pub fn first_facts(&mut self, listed: Vec<Observation>, now: Time, title: Option<String>) -> Vec<ObservedEvents> {
        let is_workload = |sighting: &Observation| matches!(sighting.item, Item::Workload(_));
        let (workloads, objects): (Vec<_>, Vec<_>) = listed.into_iter().partition(is_workload);
        let since = workloads.iter().filter_map(|sighting| sighting.created).min().map(|time| time.min(now));
        let first =
            |origin, events| ObservedEvents { at: Some(since.unwrap_or(now)), source_time: None, origin, events };
        let events = self.listed(objects, |_| false, false).into_iter().flat_map(|fact| fact.events).collect();
        let mut facts = vec![
            first(Origin { message: title.map(Into::into), ..Origin::fairlog() }, Vec::new()),
            first(Origin::fairlog(), events),
        ];
        facts.extend(self.listed(workloads, |_| false, true));
        facts.extend(since.map(|since| ObservedEvents::own(Event::GapRecorded { since, cause: GapCause::FilledIn })));
        facts
    }

    /// The facts of a whole list, in the order in which they happened, and each at its own time.
    ///
    /// Objects of the kinds that it `covers`, and with `workloads` also Workloads, are gone if it lacks them.
    pub fn listed(
        &mut self,
        listed: Vec<Observation>,
        covers: impl Fn(Kind) -> bool,
        workloads: bool,
    ) -> Vec<ObservedEvents> {
        let (mut facts, mut keys, mut seen) = (Vec::new(), BTreeSet::new(), Vec::new());
        for Observation { item, not_modelled, .. } in listed {
            facts.extend(self.note(not_modelled));
            match item {
                Item::Workload(workload) => seen.push(workload),
                Item::Object(object) => {
                    keys.insert(object.object.key.clone());
                    facts.extend(self.object(object));
                }
            }
        }
        let gone = self.objects.iter().map(|object| &object.key).filter(|key| covers(key.kind) && !keys.contains(key));
        for key in gone.cloned().collect::<Vec<_>>() {
            facts.extend(self.delete(key));
        }
        for object in self.supplied.clone() {
            facts.extend(self.apply(object, Origin::new("kube record -f"), None));
        }

        // All are named first, for a preemptor may come after its victim in the list.
        let mut stories: Vec<Vec<ObservedEvents>> = seen.iter().map(|workload| self.introduce(workload)).collect();
        for (workload, facts) in seen.iter().zip(&mut stories) {
            facts.extend(self.advance(workload));
        }
        let uids: HashSet<Uuid> = seen.iter().map(|workload| workload.submission.uid).collect();
        let mut gone: Vec<Uuid> = self.stories.keys().filter(|uid| workloads && !uids.contains(uid)).copied().collect();
        gone.sort_unstable();
        stories.extend(gone.into_iter().map(|uid| self.forget(uid)));
        in_order(facts.into_iter().map(|fact| vec![fact]).chain(stories))
    }

    pub fn changed(&mut self, Observation { item, not_modelled, .. }: Observation) -> Vec<ObservedEvents> {
        let mut facts = self.note(not_modelled);
        match item {
            Item::Object(object) => facts.extend(self.object(object)),
            Item::Workload(workload) => {
                facts.extend(self.introduce(&workload));
                facts.extend(self.advance(&workload));
            }
        }
        facts
    }

    pub fn deleted(&mut self, sighting: Observation) -> Vec<ObservedEvents> {
        match &sighting.item {
            Item::Object(seen) => self.delete(seen.object.key.clone()).into_iter().collect(),
            Item::Workload(workload) => {
                let uid = workload.submission.uid;
                [self.changed(sighting), self.forget(uid)].concat()
            }
        }
    }

    /// Each is logged once.
    pub fn note(&mut self, features: Vec<String>) -> Vec<ObservedEvents> {
        let is_new =
            |feature: &String| self.not_modelled.len() < MAX_FEATURES && self.not_modelled.insert(feature.clone());
        features
            .into_iter()
            .filter(is_new)
            .map(|feature| ObservedEvents::own(Event::FeatureNotModelled { feature }))
            .collect()
    }

    fn is_supplied(&self, key: &ObjectKey) -> bool {
        self.supplied.iter().any(|object| object.key == *key)
    }

    fn object(&mut self, SeenObject { object, writer, .. }: SeenObject) -> Option<ObservedEvents> {
        let (time, actor) = writer.unzip();
        let origin = actor.map_or_else(unknown_manager, |actor| Origin { actor, message: None });
        if self.is_supplied(&object.key) { None } else { self.apply(object, origin, time) }
    }

    fn apply(&mut self, object: Object, origin: Origin, source_time: Option<Time>) -> Option<ObservedEvents> {
        let before = self.objects.get(&object.key).cloned();
        if before.as_ref() == Some(&object) {
            return None;
        }
        self.objects.insert(object.clone());
        // Only a cohort can make a tree too deep.
        if object.key.kind == Kind::Cohort
            && let Err(refusal) = check_objects(&self.objects)
        {
            self.objects.remove(&object.key);
            before.into_iter().for_each(|before| self.objects.insert(before));
            return self.note(vec![format!("{}: {refusal}", object.key)]).pop();
        }
        Some(ObservedEvents { at: None, source_time, origin, events: vec![Event::applied(object)] })
    }

    fn delete(&mut self, object: ObjectKey) -> Option<ObservedEvents> {
        self.objects.get(&object).filter(|_| !self.is_supplied(&object))?;
        self.objects.remove(&object);
        Some(ObservedEvents { origin: unknown_manager(), ..ObservedEvents::own(Event::ObjectDeleted { object }) })
    }

    /// Begins a story if there is none. Returns the end of the one that it displaces.
    fn introduce(&mut self, seen: &KueueWorkload) -> Vec<ObservedEvents> {
        let (submission, uid) = (&seen.submission, seen.submission.uid);
        let asks_the_same = |story: &Story| {
            (&story.submission.queue, &story.submission.pod_sets) == (&submission.queue, &submission.pod_sets)
        };
        let (time, why) = match self.stories.get(&uid) {
            Some(story) if story.phase != Phase::Pending || asks_the_same(story) => return Vec::new(),
            Some(_) => (None, "its queue or its pod sets were changed, so it is submitted again"),
            None => (Some(seen.created), "another Workload has taken its name"),
        };
        let earlier = self.names.insert(submission.key.clone(), uid).and_then(|earlier| self.stories.remove(&earlier));
        let mut story = Story::begin(submission.clone(), seen.created);
        story.facts.iter_mut().for_each(|submitted| submitted.source_time = time);
        self.stories.insert(uid, story);
        earlier.map_or_else(Vec::new, |mut earlier| {
            earlier.finish(time, Outcome::Deleted, Some(why));
            earlier.facts
        })
    }

    fn advance(&mut self, seen: &KueueWorkload) -> Vec<ObservedEvents> {
        let parties = self.parties(seen);
        self.stories.get_mut(&seen.submission.uid).map_or_else(Vec::new, |story| {
            story.advance(seen, &parties);
            std::mem::take(&mut story.facts)
        })
    }

    fn forget(&mut self, uid: Uuid) -> Vec<ObservedEvents> {
        let Some(mut story) = self.stories.remove(&uid) else { return Vec::new() };
        if self.names.get(&story.submission.key) == Some(&uid) {
            self.names.remove(&story.submission.key);
        }
        story.finish(None, Outcome::Deleted, None);
        story.facts
    }

    /// Older versions of Kueue do not name the queues, and a preemptor may be long gone.
    fn parties(&self, seen: &KueueWorkload) -> Parties {
        let (by, by_queue, queue) = match seen.eviction.as_ref().map(|eviction| eviction.cause.clone()) {
            Some(Cause::Preempted { by, by_queue, queue, .. }) => (by, by_queue, queue),
            _ => (None, None, None),
        };
        let preemptor = by.and_then(|uid| self.stories.get(&uid)).map(|story| &story.submission);
        let queue_of = |named: Option<QueueName>, submission: Option<&Arc<Submission>>| {
            let local = submission.and_then(|submission| self.objects.local_queue(&submission.local_queue()));
            named.or(local.map(|local| local.cluster_queue.clone())).unwrap_or_else(|| QueueName::trusted(UNKNOWN))
        };
        let unknown =
            || WorkloadKey::new(UNKNOWN, &LocalName::trusted(by.map_or(UNKNOWN.into(), |uid| uid.to_string())));
        Parties {
            queue: queue_of(queue, Some(&seen.submission)),
            by: preemptor.map_or_else(unknown, |preemptor| preemptor.key.clone()),
            by_queue: queue_of(by_queue, preemptor),
        }
    }
}

fn unknown_manager() -> Origin {
    Origin::new("an unknown field manager")
}

/// Merges stories by Kueue's times, and keeps the order within each.
///
/// Those are whole seconds. Within one, room is given up before it is taken. A fact without a time goes with the next
/// of its story, or else last.
fn in_order(stories: impl Iterator<Item = Vec<ObservedEvents>>) -> Vec<ObservedEvents> {
    let mut placed = Vec::new();
    for mut story in stories {
        let mut next = None;
        for fact in story.iter_mut().rev() {
            next = fact.source_time.or(next);
            fact.at = next;
        }
        let mut place = (Time(i64::MIN), 0);
        for fact in story {
            let rank = match fact.events.first() {
                Some(Event::WorkloadAdmitted { .. }) => 3,
                Some(Event::WorkloadReleased { .. } | Event::WorkloadFinished { .. }) => 2,
                Some(Event::WorkloadPreempted(_) | Event::WorkloadEvicted { .. }) => 1,
                _ => 0,
            };
            place = place.max((fact.at.unwrap_or(Time(i64::MAX)), rank));
            placed.push((place, fact));
        }
    }
    placed.sort_by_key(|(place, _)| *place);
    placed.into_iter().map(|(_, fact)| fact).collect()
}
