//! Turns observations of a cluster into the facts that the log does not have yet.

mod gaps;

use std::collections::{BTreeSet, HashMap, HashSet};

use uuid::Uuid;

use super::{
    gap,
    ordering::merge_by_time,
    workload_tracker::{EvictionNames, WorkloadTracker},
};
use crate::{
    engine::{ObservedEvents, Origin, check_objects},
    kube::{
        client::ApiKind,
        observation::{
            ClusterPast, EvictionCause, KueueEviction, KueueWorkload, LastWrite, Observation, ObservedObject,
            ObservedResource,
        },
    },
    model::{
        Event, GapCause, Kind, LocalName, Object, ObjectKey, Objects, Outcome, Phase, QueueName, Spec, Submission,
        Time, WorkloadKey,
    },
    review::{self, Result, Review},
};

/// The most features that a log names as not modelled.
const MAX_NOT_MODELLED: usize = 100;
const FOUND_AT_START: &str = "It was already there when the record began";
/// The placeholder for a name that the cluster no longer tells.
const UNKNOWN: &str = "unknown";

/// The objects and Workloads of a cluster, as far as they have been turned into facts.
#[derive(Default)]
pub(in crate::kube) struct ClusterTracker {
    objects: Objects,
    /// The objects that were given with `-f`, which override the cluster's.
    supplied: Vec<Object>,
    /// The Workloads that the cluster holds, by uid.
    workloads: HashMap<Uuid, WorkloadTracker>,
    /// The uid of the last Workload to have had each name.
    uid_by_key: HashMap<WorkloadKey, Uuid>,
    /// The Workloads that fairlog schedules. Their trackers stand still, and the scheduler logs what happens to them.
    scheduled: HashSet<Uuid>,
    /// Whether the scheduler logs the Configuration.
    leaves_configuration: bool,
    /// The features that have been logged as not modelled.
    not_modelled: BTreeSet<String>,
    /// What fills the gap before the next list of Workloads.
    past: ClusterPast,
    /// The Workloads that Kueue decided about in that gap, and that the log does not have.
    unlogged: Vec<(Uuid, WorkloadKey)>,
}

impl ClusterTracker {
    /// A tracker that has seen nothing. `supplied` objects override the cluster's.
    pub fn new(supplied: Vec<Object>) -> Self {
        Self { supplied, ..Self::default() }
    }

    /// Whether there is any object of a kind.
    pub fn has_any(&self, kind: Kind) -> bool {
        self.objects.of_kind(kind).next().is_some()
    }

    /// Loads the state at the end of an existing log.
    pub fn resume(&mut self, review: &Review<'_>) -> Result<()> {
        let state = review.latest();
        self.objects = state.objects().clone();
        self.not_modelled = review.not_modelled()?.into_iter().collect();
        for workload in state.workloads().iter() {
            let events = review::workload_events(review, workload.key(), state.seq())?;
            self.uid_by_key.insert(workload.key().clone(), workload.submission.uid);
            self.workloads.insert(workload.submission.uid, WorkloadTracker::resume(workload, &events));
        }
        Ok(())
    }

    /// Logs no more changes to the Configuration, because the scheduler does.
    pub fn leave_configuration(&mut self) {
        self.leaves_configuration = true;
    }

    /// Logs nothing more about a Workload that is live in the log, because the scheduler does.
    pub fn leave_workload(&mut self, uid: Uuid) {
        self.scheduled.insert(uid);
    }

    /// Goes on tracking a Workload that was left to the scheduler, from what the log now says of it. Returns the facts
    /// that lead from there to `on_cluster`, which is `None` if the Workload has been deleted.
    pub fn take_back_workload(
        &mut self,
        review: &Review<'_>,
        uid: Uuid,
        on_cluster: Option<&KueueWorkload>,
    ) -> Result<Vec<ObservedEvents>> {
        self.scheduled.remove(&uid);
        let state = review.latest();
        if let Some(tracker) = self.workloads.get_mut(&uid) {
            *tracker = match state.workload_by_uid(uid) {
                Some(workload) => {
                    WorkloadTracker::resume(workload, &review::workload_events(review, workload.key(), state.seq())?)
                }
                None => WorkloadTracker::finished(tracker.submission.clone()),
            };
        }
        Ok(match on_cluster {
            Some(observed) => self.advance_workload(observed),
            None => self.delete_workload(uid),
        })
    }

    /// Looks up a list's finished Workloads in the log. They stay on the cluster, and must not be logged twice.
    pub fn recall_finished(&mut self, review: &Review<'_>, listed: &[Observation]) -> Result<()> {
        for observation in listed {
            let ObservedResource::Workload(workload) = &observation.resource else { continue };
            let uid = workload.submission.uid;
            let is_finished_and_untracked = workload.finished.is_some() && !self.workloads.contains_key(&uid);
            if is_finished_and_untracked && review::workload_by_uid(review, uid)?.is_some() {
                self.workloads.insert(uid, WorkloadTracker::finished(workload.submission.clone()));
            }
        }
        Ok(())
    }

    /// Returns the first facts of a new log, which starts when the oldest listed Workload was created.
    ///
    /// Objects do not tell their past, so they are taken to have been as they are now since that start.
    pub fn start_log(&mut self, listed: Vec<Observation>, now: Time, title: Option<String>) -> Vec<ObservedEvents> {
        let (workloads, objects): (Vec<_>, Vec<_>) = listed.into_iter().partition(Observation::is_workload);
        let oldest = workloads.iter().filter_map(|workload| workload.created).min();
        let start = oldest.map_or(now, |oldest| oldest.min(now));
        let at_start = |origin, events| ObservedEvents { at: Some(start), source_time: None, origin, events };
        let object_events = self.observe_list(objects, &[]).into_iter().flat_map(|fact| fact.events).collect();
        let mut facts = vec![
            at_start(Origin { message: title.map(Into::into), ..Origin::fairlog() }, Vec::new()),
            at_start(Origin { message: Some(FOUND_AT_START.into()), ..Origin::fairlog() }, object_events),
        ];
        facts.extend(self.observe_list(workloads, &[ApiKind::Workload]));
        if oldest.is_some() {
            facts.push(gap(start, GapCause::FilledIn));
        }
        facts
    }

    /// Returns the facts that a list reveals, in the order in which they happened, each to be logged at its own time.
    ///
    /// The list holds everything of the `complete_kinds`, so anything of those kinds that it lacks has been deleted.
    pub fn observe_list(&mut self, listed: Vec<Observation>, complete_kinds: &[ApiKind]) -> Vec<ObservedEvents> {
        let mut object_facts = Vec::new();
        let mut listed_keys = BTreeSet::new();
        let mut workloads = Vec::new();
        for observation in listed {
            object_facts.extend(self.note_not_modelled(observation.not_modelled));
            match observation.resource {
                ObservedResource::Workload(workload) => workloads.push(workload),
                ObservedResource::Object(observed) => {
                    listed_keys.insert(observed.object.key.clone());
                    object_facts.extend(self.observe_object(observed));
                }
            }
        }
        object_facts.extend(self.delete_unlisted_objects(&listed_keys, complete_kinds));
        for object in self.supplied.clone() {
            object_facts.extend(self.apply_object(object, Origin::new("kube record -f"), None));
        }

        // All are tracked before any is advanced, because a preemptor may come after its victim in the list.
        let mut histories: Vec<_> = workloads.iter().map(|workload| self.track_workload(workload)).collect();
        let is_complete = complete_kinds.contains(&ApiKind::Workload);
        if is_complete {
            self.track_vanished_workloads();
        }
        for (workload, history) in workloads.iter().zip(&mut histories) {
            self.fill_missed_runs(workload.submission.uid, Some(workload));
            history.extend(self.advance_workload(workload));
        }
        if is_complete {
            let listed_uids = workloads.iter().map(|workload| workload.submission.uid).collect();
            histories.extend(self.delete_unlisted_workloads(&listed_uids));
            self.past = ClusterPast::default();
        }
        merge_by_time(object_facts.into_iter().map(|fact| vec![fact]).chain(histories))
    }

    /// Returns the facts that an added or modified object or Workload reveals.
    pub fn observe_change(&mut self, observation: Observation) -> Vec<ObservedEvents> {
        let mut facts = self.note_not_modelled(observation.not_modelled);
        match observation.resource {
            ObservedResource::Object(observed) => facts.extend(self.observe_object(observed)),
            ObservedResource::Workload(workload) => {
                facts.extend(self.track_workload(&workload));
                facts.extend(self.finish_replaced_slice(&workload));
                facts.extend(self.advance_workload(&workload));
            }
        }
        facts
    }

    /// Returns the facts of a deletion, given the last state of the object or Workload.
    pub fn observe_deletion(&mut self, observation: Observation) -> Vec<ObservedEvents> {
        match &observation.resource {
            ObservedResource::Object(observed) => self.delete_object(observed.object.key.clone()).into_iter().collect(),
            ObservedResource::Workload(workload) => {
                let uid = workload.submission.uid;
                let mut facts = self.observe_change(observation);
                facts.extend(self.delete_workload(uid));
                facts
            }
        }
    }

    /// Returns a fact for each feature that the log does not yet name as not modelled.
    pub fn note_not_modelled(&mut self, features: Vec<String>) -> Vec<ObservedEvents> {
        let mut facts = Vec::new();
        for feature in features {
            if self.not_modelled.len() < MAX_NOT_MODELLED && self.not_modelled.insert(feature.clone()) {
                facts.push(ObservedEvents::own(Event::FeatureNotModelled { feature }));
            }
        }
        facts
    }

    /// Whether the log's object of this key comes from elsewhere than the cluster.
    fn is_supplied(&self, key: &ObjectKey) -> bool {
        (self.leaves_configuration && key.kind == Kind::Configuration)
            || self.supplied.iter().any(|object| object.key == *key)
    }

    fn observe_object(&mut self, observed: ObservedObject) -> Option<ObservedEvents> {
        if self.is_supplied(&observed.object.key) {
            return None;
        }
        let message = change_of_hands(self.objects.get(&observed.object.key), &observed.object).map(Into::into);
        match observed.last_write {
            Some(LastWrite { time, manager }) => {
                self.apply_object(observed.object, Origin { actor: manager, message }, Some(time))
            }
            None => self.apply_object(observed.object, Origin { message, ..unknown_manager() }, None),
        }
    }

    fn apply_object(&mut self, object: Object, origin: Origin, source_time: Option<Time>) -> Option<ObservedEvents> {
        let previous = self.objects.get(&object.key).cloned();
        if previous.as_ref() == Some(&object) {
            return None;
        }
        self.objects.insert(object.clone());
        // Only a Cohort can make a tree too deep.
        if object.key.kind == Kind::Cohort
            && let Err(refusal) = check_objects(&self.objects)
        {
            self.objects.remove(&object.key);
            if let Some(previous) = previous {
                self.objects.insert(previous);
            }
            return self.note_not_modelled(vec![format!("{}: {refusal}", object.key)]).pop();
        }
        Some(ObservedEvents { at: None, source_time, origin, events: vec![Event::applied(object)] })
    }

    fn delete_object(&mut self, key: ObjectKey) -> Option<ObservedEvents> {
        if self.objects.get(&key).is_none() || self.is_supplied(&key) {
            return None;
        }
        self.objects.remove(&key);
        Some(ObservedEvents { origin: unknown_manager(), ..ObservedEvents::own(Event::ObjectDeleted { object: key }) })
    }

    fn delete_unlisted_objects(
        &mut self,
        listed: &BTreeSet<ObjectKey>,
        complete_kinds: &[ApiKind],
    ) -> Vec<ObservedEvents> {
        let is_complete = |kind| complete_kinds.iter().any(|complete| complete.logged_as() == Some(kind));
        let keys = self.objects.iter().map(|object| &object.key);
        let deleted: Vec<_> = keys.filter(|key| is_complete(key.kind) && !listed.contains(key)).cloned().collect();
        deleted.into_iter().filter_map(|key| self.delete_object(key)).collect()
    }

    /// Starts to track a Workload that is new, or whose request changed while it was pending.
    ///
    /// Returns the end of the workload that had its name until now, if there was one.
    fn track_workload(&mut self, observed: &KueueWorkload) -> Vec<ObservedEvents> {
        let submission = &observed.submission;
        let (time, why_replaced) = match self.workloads.get(&submission.uid) {
            _ if self.scheduled.contains(&submission.uid) => return Vec::new(),
            None => (Some(observed.created), "another Workload has taken its name"),
            Some(tracker) if tracker.phase == Phase::Pending && !is_same_request(&tracker.submission, submission) => {
                (None, "its queue or its pod sets were changed, so it is submitted again")
            }
            Some(_) => return Vec::new(),
        };
        let replaced_uid = self.uid_by_key.insert(submission.key.clone(), submission.uid);
        let replaced = replaced_uid.and_then(|uid| self.workloads.remove(&uid));
        let mut tracker = WorkloadTracker::submitted(submission.clone(), time);
        if let Some(earlier) = replaced.as_ref().filter(|replaced| replaced.submission.uid == submission.uid) {
            tracker.continue_from(earlier);
        }
        self.workloads.insert(submission.uid, tracker);
        let Some(mut replaced) = replaced else { return Vec::new() };
        replaced.finish(time, Outcome::Deleted, Some(why_replaced));
        replaced.take_facts()
    }

    fn advance_workload(&mut self, observed: &KueueWorkload) -> Vec<ObservedEvents> {
        if self.scheduled.contains(&observed.submission.uid) {
            return Vec::new();
        }
        let names = self.eviction_names(&observed.submission, observed.eviction.as_ref());
        let Some(tracker) = self.workloads.get_mut(&observed.submission.uid) else { return Vec::new() };
        tracker.advance(observed, &names);
        tracker.take_facts()
    }

    /// Ends an elastic job's slice before the next is admitted. Kueue writes the two in the other order, but never
    /// counts both against the quota.
    fn finish_replaced_slice(&mut self, new: &KueueWorkload) -> Vec<ObservedEvents> {
        let old_uid = new.replaces.as_ref().and_then(|key| self.uid_by_key.get(key));
        let old_uid = old_uid.filter(|uid| **uid != new.submission.uid && !self.scheduled.contains(uid));
        let (Some(old), Some(reservation)) = (old_uid.and_then(|uid| self.workloads.get_mut(uid)), &new.reservation)
        else {
            return Vec::new();
        };
        old.finish(reservation.time, Outcome::Deleted, Some(&format!("replaced by the slice {}", new.submission.key)));
        old.take_facts()
    }

    fn delete_workload(&mut self, uid: Uuid) -> Vec<ObservedEvents> {
        if self.scheduled.contains(&uid) {
            return Vec::new();
        }
        let Some(mut tracker) = self.workloads.remove(&uid) else { return Vec::new() };
        if self.uid_by_key.get(&tracker.submission.key) == Some(&uid) {
            self.uid_by_key.remove(&tracker.submission.key);
        }
        tracker.finish(None, Outcome::Deleted, None);
        tracker.take_facts()
    }

    /// Returns the facts of each deleted Workload, in order of uid so that the log does not depend on hashing.
    fn delete_unlisted_workloads(&mut self, listed: &HashSet<Uuid>) -> Vec<Vec<ObservedEvents>> {
        let mut deleted: Vec<Uuid> = self.workloads.keys().filter(|uid| !listed.contains(uid)).copied().collect();
        deleted.sort_unstable();
        // All are filled in before any is forgotten, because one may have preempted another.
        for uid in &deleted {
            self.fill_missed_runs(*uid, None);
            self.finish_from_past(*uid);
        }
        deleted.into_iter().map(|uid| self.delete_workload(uid)).collect()
    }

    /// Fills in what Kueue's message leaves out. Older versions do not name the queues, and a preemptor may be gone.
    fn eviction_names(&self, victim: &Submission, eviction: Option<&KueueEviction>) -> EvictionNames {
        let preemption = eviction.and_then(|eviction| match &eviction.cause {
            EvictionCause::Preempted(preemption) => Some(preemption),
            EvictionCause::Other(_) => None,
        });
        let preemptor_uid = preemption.and_then(|preemption| preemption.preemptor_uid);
        let preemptor = preemptor_uid.and_then(|uid| self.workloads.get(&uid)).map(|tracker| &tracker.submission);
        let victim_queue =
            preemption.and_then(|preemption| preemption.victim_queue.clone()).or_else(|| self.cluster_queue_of(victim));
        let preemptor_queue = preemption
            .and_then(|preemption| preemption.preemptor_queue.clone())
            .or_else(|| self.cluster_queue_of(preemptor?));
        EvictionNames {
            victim_queue: victim_queue.unwrap_or_else(|| QueueName::trusted(UNKNOWN)),
            preemptor: preemptor.map_or_else(|| unknown_workload(preemptor_uid), |preemptor| preemptor.key.clone()),
            preemptor_queue: preemptor_queue.unwrap_or_else(|| QueueName::trusted(UNKNOWN)),
        }
    }

    fn cluster_queue_of(&self, submission: &Submission) -> Option<QueueName> {
        Some(self.objects.local_queue(&submission.local_queue())?.cluster_queue.clone())
    }
}

/// Whether a Workload asks for what it was submitted with, or for fewer of the same pods.
fn is_same_request(submitted: &Submission, now: &Submission) -> bool {
    let has_not_grown = || submitted.pod_sets.iter().zip(&*now.pod_sets).all(|(was, is)| is.count <= was.count);
    submitted.queue == now.queue
        && (submitted.pod_sets == now.pod_sets
            || has_not_grown() && submitted.resized(&now.pod_counts()).pod_sets == now.pod_sets)
}

fn unknown_workload(uid: Option<Uuid>) -> WorkloadKey {
    let name = uid.map_or(UNKNOWN.into(), |uid| uid.to_string());
    WorkloadKey::new(UNKNOWN, &LocalName::trusted(name))
}

/// Words for a hand-over or a hand-back, whose changed fields are not those that the admin has set.
fn change_of_hands(before: Option<&Object>, after: &Object) -> Option<&'static str> {
    let is_handed_over = |object: &Object| matches!(&object.spec, Spec::ClusterQueue(spec) if spec.handed_over);
    match (is_handed_over(before?), is_handed_over(after)) {
        (false, true) => Some("Its tree is now handed over to fairlog"),
        (true, false) => Some("Its tree is no longer handed over to fairlog"),
        _ => None,
    }
}

fn unknown_manager() -> Origin {
    Origin::new("an unknown field manager")
}
