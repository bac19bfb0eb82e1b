//! Reads dumps from `kubectl get` and saved watch streams, and merges them into one timeline.

use std::collections::{HashMap, HashSet};

use crate::{
    kube::observation::{ClusterPast, Observation, OwnerMetadata, OwnerWalk, Unreadable, time_at},
    model::{
        Millis, Time,
        parse::{DocumentNode, Field, Problem, ProblemReport},
    },
};

/// How far the clock of whoever saved a stream may be ahead of the cluster's.
const CLOCK_SKEW: Millis = Millis::SECOND.times(2);

/// The contents of all files that have been read. Files may hold different kinds, and may overlap.
#[derive(Default)]
pub(super) struct SavedObjects {
    dumped: Vec<DumpedObject>,
    events: Vec<SavedWatchEvent>,
    /// The `sort_time` of the last watch event in the file that is being read.
    file_time: Option<Time>,
    /// The objects of other kinds, by uid. Any of them may own a Workload.
    owners: HashMap<String, OwnerMetadata>,
    past: ClusterPast,
    unreadable: Vec<String>,
}

/// An object from a dump, which does not say when the object came to be as it is.
struct DumpedObject {
    uid: Option<String>,
    observation: Observation,
}

/// One event of a saved watch stream.
pub(super) struct SavedWatchEvent {
    pub event_type: WatchEventType,
    pub observation: Observation,
    /// When the event was received, if whoever saved the stream added a `seen` field.
    pub seen: Option<Time>,
    /// The time by which files are merged: `seen`, or else the latest time that the file has mentioned so far.
    /// It is `None` for the `ADDED` events that open a file without `seen`.
    sort_time: Option<Time>,
    uid: Option<String>,
    resource_version: Option<String>,
}

/// The `type` of a watch event that carries an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WatchEventType {
    Added,
    Modified,
    Deleted,
}

/// What existed when the files begin, and what happened from then on.
pub(super) struct SavedTimeline {
    pub initial: Vec<Observation>,
    pub events: Vec<SavedWatchEvent>,
    /// When the files begin.
    pub start: Time,
    /// Whether some ClusterQueue or Cohort is known only from a dump, and so is assumed not to change during `events`.
    pub assumes_constant_quota: bool,
    /// What saved Events and Jobs tell.
    pub past: ClusterPast,
    /// A phrase for each object that was skipped.
    pub unreadable: Vec<String>,
}

impl SavedObjects {
    /// How many objects and watch events have been read.
    pub fn count(&self) -> usize {
        self.dumped.len() + self.events.len()
    }

    /// Adds the documents of one file. Returns why any object was skipped.
    pub fn add_file(&mut self, documents: &[DocumentNode]) -> Vec<Problem> {
        self.file_time = None;
        let mut skipped = Vec::new();
        for document in documents {
            self.add(document, &mut skipped);
        }
        skipped
    }

    /// Adds an object, a watch event, or a list of either.
    fn add(&mut self, node: &DocumentNode, skipped: &mut Vec<Problem>) {
        let report = ProblemReport::default();
        let root = Field::root(node, &report);
        let list = root.below(&["items"]).unwrap_or_else(|| root.clone());
        if list.is_list() {
            for item in list.items(0, usize::MAX) {
                self.add(item.node(), skipped);
            }
        } else if let Some(object) = root.below(&["object"])
            && let Some(event_type) = root.peek(&["type"])
        {
            self.add_watch_event(event_type, &object, time_at(&root, &["seen"]), skipped);
        } else if let Some(observation) = self.read_or_skip(node, skipped) {
            self.dumped.push(DumpedObject { uid: metadata(&root, "uid"), observation });
        }
    }

    fn add_watch_event(
        &mut self,
        event_type: &str,
        object: &Field<'_>,
        seen: Option<Time>,
        skipped: &mut Vec<Problem>,
    ) {
        let Some(observation) = self.read_or_skip(object.node(), skipped) else { return };
        let event_type = match event_type {
            "ADDED" => WatchEventType::Added,
            "MODIFIED" => WatchEventType::Modified,
            "DELETED" => WatchEventType::Deleted,
            _ => return,
        };
        let opens_the_file = event_type == WatchEventType::Added && self.file_time.is_none();
        let time = if opens_the_file { seen } else { seen.or_else(|| observation.latest_time()) };
        self.file_time = self.file_time.max(time);
        self.events.push(SavedWatchEvent {
            event_type,
            observation,
            seen,
            sort_time: self.file_time,
            uid: metadata(object, "uid"),
            resource_version: metadata(object, "resourceVersion"),
        });
    }

    fn read_or_skip(&mut self, node: &DocumentNode, skipped: &mut Vec<Problem>) -> Option<Observation> {
        match Observation::read(node) {
            Ok(Some(observation)) => return Some(observation),
            Ok(None) => {
                let report = ProblemReport::default();
                let object = Field::root(node, &report);
                self.past.read(&object);
                self.owners.entry(metadata(&object, "uid")?).or_insert_with(|| OwnerMetadata::read(&object));
            }
            Err(problems) => {
                self.unreadable.push(Unreadable::new(node, &problems).0);
                for problem in problems {
                    skipped.push(Problem { message: format!("{}; it is skipped", problem.message), ..problem });
                }
            }
        }
        None
    }

    /// Gives each Workload the labels of those of its owners that the files hold.
    fn add_owner_labels(&mut self) {
        let dumped = self.dumped.iter_mut().map(|dumped| &mut dumped.observation);
        for observation in dumped.chain(self.events.iter_mut().map(|event| &mut event.observation)) {
            let Some(workload) = observation.as_workload() else { continue };
            let Some(owner) = workload.owner.clone() else { continue };
            let mut walk = OwnerWalk::new(workload.submission.labels.clone(), owner);
            while let Some(owner) = walk.next_owner() {
                walk.visit(self.owners.get(&owner.uid).cloned());
            }
            observation.add_labels(&walk.into_labels());
        }
    }

    /// Merges the files, and drops what more than one of them says.
    pub fn into_timeline(mut self) -> SavedTimeline {
        self.add_owner_labels();
        let first_seen = earliest_seen(&self.events);
        self.events.sort_by_key(|event| event.sort_time);
        drop_duplicates(&mut self.events);

        // A watch opens with an `ADDED` event for everything that already exists.
        let watch_start = earliest_seen(&self.events);
        let mut uids = HashSet::new();
        let mut is_first_mention = |uid: &Option<String>| uid.clone().is_none_or(|uid| uids.insert(uid));
        let mut preexisting = Vec::new();
        let mut events = Vec::new();
        for event in self.events {
            if is_first_mention(&event.uid) && event.adds_preexisting_object(watch_start) {
                preexisting.push(event.observation);
            } else {
                events.push(event);
            }
        }

        // A stream tells more about an object than a dump does, so a dump counts only for objects in no stream.
        let mut initial = Vec::new();
        for dumped in self.dumped {
            if is_first_mention(&dumped.uid) {
                initial.push(dumped.observation);
            }
        }
        let assumes_constant_quota = !events.is_empty() && initial.iter().any(is_quota_node);
        initial.extend(preexisting);
        let start = start_time(first_seen, &initial, &events);
        SavedTimeline { initial, events, start, assumes_constant_quota, past: self.past, unreadable: self.unreadable }
    }
}

impl SavedWatchEvent {
    /// Whether this is an `ADDED` event for an object that is older than the watch.
    fn adds_preexisting_object(&self, watch_start: Option<Time>) -> bool {
        if self.event_type != WatchEventType::Added {
            return false;
        }
        match watch_start {
            Some(start) if self.seen.is_some() => {
                self.observation.created.is_some_and(|created| created + CLOCK_SKEW < start)
            }
            _ => self.sort_time.is_none(),
        }
    }
}

fn metadata(object: &Field<'_>, key: &str) -> Option<String> {
    object.peek(&["metadata", key]).map(String::from)
}

fn earliest_seen(events: &[SavedWatchEvent]) -> Option<Time> {
    events.iter().filter_map(|event| event.seen).min()
}

/// Keeps the first event for each version of an object. A deletion may repeat the last version, and is kept too.
fn drop_duplicates(events: &mut Vec<SavedWatchEvent>) {
    let mut versions = HashSet::new();
    events.retain(|event| {
        let Some(resource_version) = &event.resource_version else { return true };
        versions.insert((event.uid.clone(), resource_version.clone(), event.event_type == WatchEventType::Deleted))
    });
}

fn is_quota_node(observation: &Observation) -> bool {
    observation.as_object().is_some_and(|observed| observed.object.key.node().is_some())
}

/// When the files begin: at the first `seen`, but not before anything that an initial Workload mentions. Without any
/// `seen`, the times of the other initial objects count too.
fn start_time(first_seen: Option<Time>, initial: &[Observation], events: &[SavedWatchEvent]) -> Time {
    let latest_mentioned = initial
        .iter()
        .filter(|observation| first_seen.is_none() || observation.is_workload())
        .filter_map(Observation::latest_time)
        .max();
    let first_created = || events.iter().find_map(|event| event.observation.created);
    first_seen.max(latest_mentioned).or_else(first_created).unwrap_or_default()
}
