//! The cluster's queues, flavors and other objects, and which of its trees are handed over.
//!
//! A ClusterQueue is *offered* if it has fairlog's annotation and Kueue holds it. A tree is *handed over* if all its queues
//! are offered. The log then has them without the hold, which is meant only for Kueue.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    annotations::{self, HOLD, RESOURCE_WEIGHTS, SCHEDULE},
    events::Notice,
    kueue_settings::UnsupportedSettings,
};
use crate::{
    daemon::wall,
    kube::{
        client::{ApiKind, WatchUpdate},
        observation::{Observation, ObservedResource},
        record::ClusterUpdate,
    },
    model::{
        Kind, Object, ObjectKey, Objects, QueueName, QuotaNodeKey, Spec, StopPolicy, Submission, parse::unused_weights,
    },
    render::words::some_of,
    state::MAX_TREE_DEPTH,
};

/// The fields of a ClusterQueue that only Kueue's own scheduler can honour, with what each asks for.
const UNSUPPORTED_QUEUE_FIELDS: [(&str, &str); 3] = [
    ("admissionChecksStrategy", "admission checks"),
    ("admissionChecks", "admission checks"),
    ("concurrentAdmissionPolicy", "concurrent admission"),
];

const BLOCK_ADMISSION: &str = "Kueue's Configuration sets waitForPodsReady.blockAdmission, but fairlog admits a Workload \
                               here without waiting for the pods of earlier ones.";

/// A hand-over patches one queue after another, so a tree must stay partly handed over for this long to be warned of.
const HAND_OVER_TIME: Duration = Duration::from_secs(5);
const PARTLY_HANDED_OVER: &str = "PartlyHandedOver";

/// One object as the cluster has it, with the settings of its annotations.
struct ClusterObject {
    observation: Observation,
    raw: Arc<Value>,
}

/// All objects of the cluster that describe quota.
#[derive(Default)]
pub(super) struct ClusterObjects {
    by_key: BTreeMap<ObjectKey, ClusterObject>,
    /// The same, as they are before any hand-over.
    objects: Objects,
    handed_over: BTreeSet<QueueName>,
    /// For each ClusterQueue of a tree that is only partly handed over, a sentence that says so.
    partly_handed_over: BTreeMap<QueueName, String>,
    /// For each ClusterQueue that is handed over and admits nothing, why that is.
    refusals: BTreeMap<QueueName, String>,
    unsupported: UnsupportedSettings,
    /// What is amiss with the objects' annotations, and with their trees.
    annotation_warnings: BTreeMap<ObjectKey, Vec<String>>,
    tree_warnings: BTreeSet<(ObjectKey, String)>,
    has_changed: bool,
    /// The notices that are new since they were last taken.
    notices: Vec<Notice>,
    /// The warnings of partly handed-over trees that have not been given yet, each with the time at which it is due.
    deferred: BTreeMap<(ObjectKey, String), (Instant, Notice)>,
}

impl ClusterObjects {
    /// Takes the notices that are new and due.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        let now = Instant::now();
        let due = self.deferred.extract_if(.., |_, (due, _)| *due <= now).map(|(_, (_, notice))| notice);
        self.notices.drain(..).chain(due).collect()
    }

    /// The warnings that have not been taken, whether or not they are due.
    pub fn warnings(&self) -> impl Iterator<Item = &Notice> {
        self.notices.iter().chain(self.deferred.values().map(|(_, notice)| notice)).filter(|notice| notice.is_warning)
    }

    /// Takes from a log which queues were handed over, so that only a change since then is announced.
    pub fn recall_hand_overs(&mut self, logged: &Objects) {
        let nodes = logged.of_kind(Kind::ClusterQueue).filter_map(|object| object.key.node());
        let handed_over = nodes.filter_map(|node| match node {
            QuotaNodeKey::Queue(name) => logged.queue(&name)?.handed_over.then_some(name),
            QuotaNodeKey::Cohort(_) => None,
        });
        self.handed_over = handed_over.collect();
    }

    /// Takes in a first list of the cluster, and rewrites its objects as the log should have them.
    pub fn amend_listed(&mut self, listed: &mut [Observation]) {
        listed.iter().for_each(|observation| self.insert(observation));
        self.find_hand_overs();
        listed.iter_mut().for_each(|observation| self.amend(observation));
    }

    /// Takes in updates, rewrites their objects as the log should have them, and adds an update for each other queue
    /// whose tree has changed hands. Returns whether anything has changed that could bear on a Workload.
    pub fn amend_updates(&mut self, updates: &mut Vec<ClusterUpdate>) -> bool {
        for (kind, update) in updates.iter() {
            match update {
                WatchUpdate::Changed(observation) => self.insert(observation),
                WatchUpdate::Deleted(observation) => {
                    observation.as_object().into_iter().for_each(|observed| self.remove(&observed.object.key));
                }
                WatchUpdate::Relisted(listed) => self.replace_all(*kind, listed),
                WatchUpdate::Disconnected { .. } | WatchUpdate::Reconnected => {}
            }
        }
        let has_changed = self.has_changed;
        let before = if has_changed { self.find_hand_overs() } else { self.handed_over.clone() };
        for (_, update) in updates.iter_mut() {
            match update {
                WatchUpdate::Changed(observation) => self.amend(observation),
                WatchUpdate::Relisted(listed) => listed.iter_mut().for_each(|observation| self.amend(observation)),
                WatchUpdate::Deleted(_) | WatchUpdate::Disconnected { .. } | WatchUpdate::Reconnected => {}
            }
        }
        for queue in before.symmetric_difference(&self.handed_over) {
            let Some(mut observation) = self.queue(queue).map(|queue| queue.observation.clone()) else { continue };
            self.amend(&mut observation);
            updates.push((ApiKind::Object(Kind::ClusterQueue), WatchUpdate::Changed(observation)));
        }
        has_changed
    }

    fn insert(&mut self, observation: &Observation) {
        let (Some(observed), Some(raw)) = (observation.as_object(), &observation.raw) else { return };
        let key = &observed.object.key;
        // Kueue writes a queue's status at every admission.
        if self.by_key.get(key).is_some_and(|known| differs_only_in_status(&known.raw, raw)) {
            return;
        }
        let (observation, warnings) = annotations::read(key.kind, observation, raw);
        let known_warnings = self.annotation_warnings.insert(key.clone(), warnings.clone()).unwrap_or_default();
        for warning in warnings.into_iter().filter(|warning| !known_warnings.contains(warning)) {
            self.notices.push(Notice::warning(raw, "InvalidAnnotation", warning));
        }
        if key.kind == Kind::Configuration {
            self.unsupported = UnsupportedSettings::read(raw);
        }
        self.objects.insert(observation.as_object().unwrap_or(observed).object.clone());
        self.by_key.insert(key.clone(), ClusterObject { observation, raw: raw.clone() });
        self.has_changed |= key.kind != Kind::Namespace;
    }

    fn remove(&mut self, key: &ObjectKey) {
        self.by_key.remove(key);
        self.objects.remove(key);
        self.annotation_warnings.remove(key);
        self.has_changed |= key.kind != Kind::Namespace;
    }

    fn replace_all(&mut self, kind: ApiKind, listed: &[Observation]) {
        let Some(kind) = kind.logged_as() else { return };
        let listed_keys: BTreeSet<_> =
            listed.iter().filter_map(Observation::as_object).map(|observed| &observed.object.key).collect();
        let known = self.objects.of_kind(kind).map(|object| object.key.clone());
        for key in known.filter(|key| !listed_keys.contains(key)).collect::<Vec<_>>() {
            self.remove(&key);
        }
        listed.iter().for_each(|observation| self.insert(observation));
    }

    /// Works out which queues are handed over, and what is amiss with them. Returns those that were until now.
    fn find_hand_overs(&mut self) -> BTreeSet<QueueName> {
        self.has_changed = false;
        let mut handed_over = BTreeSet::new();
        let was_partly_handed_over = std::mem::take(&mut self.partly_handed_over);
        let mut changes = Vec::new();
        let mut warnings = Vec::new();
        for (root, queues) in self.trees() {
            let others: Vec<_> = queues.iter().filter(|queue| !self.is_offered(queue)).cloned().collect();
            if others.is_empty() {
                let message = format!("The tree of {root} is handed over, so fairlog admits and preempts here.");
                let new = queues.iter().filter(|queue| !self.handed_over.contains(*queue));
                changes.extend(new.map(|queue| (queue.clone(), "HandedOver", message.clone())));
                handed_over.extend(queues);
                continue;
            }
            if !queues.iter().any(|queue| self.is_annotated(queue)) {
                let message = format!("The tree of {root} is Kueue's again, so Kueue admits and preempts here.");
                let returned = queues
                    .iter()
                    .filter(|queue| self.handed_over.contains(*queue) || was_partly_handed_over.contains_key(*queue));
                changes.extend(returned.map(|queue| (queue.clone(), "HandedBack", message.clone())));
                continue;
            }
            let warning = format!(
                "The tree of {root} is only partly handed over, so fairlog leaves it alone. Each of its ClusterQueues needs \
                 both `stopPolicy: Hold` and the annotation {SCHEDULE}=true, and that is not so for {}.",
                some_of(&others)
            );
            warnings.extend(queues.iter().map(|queue| (queue_key(queue), PARTLY_HANDED_OVER, warning.clone())));
            self.partly_handed_over.extend(queues.into_iter().map(|queue| (queue, warning.clone())));
        }
        self.refusals = handed_over.iter().filter_map(|queue| Some((queue.clone(), self.refusal(queue)?))).collect();
        for (queue, refusal) in &self.refusals {
            warnings.push((
                queue_key(queue),
                "Unsupported",
                format!("fairlog admits nothing here, because {refusal}."),
            ));
        }
        for queue in handed_over.iter().filter(|_| self.unsupported.blocks_admission) {
            warnings.push((queue_key(queue), "Unsupported", BLOCK_ADMISSION.into()));
        }
        for (flavor, clause) in unused_weights(self.objects.of_kind(Kind::ResourceFlavor), &self.objects) {
            warnings.push((flavor.clone(), "InvalidAnnotation", format!("In {RESOURCE_WEIGHTS}, {clause}")));
        }

        let now = wall();
        for (queue, reason, message) in changes {
            self.notices.push(Notice::normal(&self.by_key[&queue_key(&queue)].raw, reason, message).of_change_at(now));
        }
        let known_warnings = std::mem::take(&mut self.tree_warnings);
        for (key, reason, warning) in warnings {
            let notice = Notice::warning(&self.by_key[&key].raw, reason, warning.clone()).of_change_at(now);
            let warning = (key, warning);
            match (known_warnings.contains(&warning), reason) {
                (true, _) => {}
                (false, PARTLY_HANDED_OVER) => {
                    self.deferred.insert(warning.clone(), (Instant::now() + HAND_OVER_TIME, notice));
                }
                (false, _) => self.notices.push(notice),
            }
            self.tree_warnings.insert(warning);
        }
        self.deferred.retain(|warning, _| self.tree_warnings.contains(warning));
        std::mem::replace(&mut self.handed_over, handed_over)
    }

    /// The ClusterQueues under each root.
    pub fn trees(&self) -> BTreeMap<QuotaNodeKey, Vec<QueueName>> {
        let mut trees = BTreeMap::<_, Vec<_>>::new();
        for node in self.objects.of_kind(Kind::ClusterQueue).filter_map(|object| object.key.node()) {
            if let QuotaNodeKey::Queue(name) = &node {
                trees.entry(self.root_of(&node)).or_default().push(name.clone());
            }
        }
        trees
    }

    /// The highest Cohort above a quota node, or else the node itself. In a loop of Cohorts nothing is admitted anyway.
    pub fn root_of(&self, node: &QuotaNodeKey) -> QuotaNodeKey {
        let parent = |node: &QuotaNodeKey| self.objects.parent(node).cloned().map(QuotaNodeKey::Cohort);
        std::iter::successors(parent(node), parent).take(MAX_TREE_DEPTH).last().unwrap_or_else(|| node.clone())
    }

    fn queue(&self, name: &QueueName) -> Option<&ClusterObject> {
        self.by_key.get(&queue_key(name))
    }

    fn is_annotated(&self, name: &QueueName) -> bool {
        self.queue(name).is_some_and(|queue| annotations::is_set(&queue.raw, SCHEDULE))
    }

    /// `HoldAndDrain` keeps Kueue from admitting too, so an admin can drain one queue without losing its tree.
    fn is_offered(&self, name: &QueueName) -> bool {
        self.is_annotated(name) && self.objects.queue(name).is_some_and(|spec| spec.stop_policy != StopPolicy::None)
    }

    /// Why fairlog can admit nothing in a ClusterQueue, if that is so, as a clause.
    fn refusal(&self, name: &QueueName) -> Option<String> {
        let spec = &self.queue(name)?.raw["spec"];
        let is_given = |value: &Value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty());
        if let Some((_, feature)) = UNSUPPORTED_QUEUE_FIELDS.iter().find(|(field, _)| is_given(&spec[field])) {
            return Some(format!("the ClusterQueue {name} needs {feature}, which only Kueue's own scheduler can do"));
        }
        let mut flavors = self.objects.queue(name)?.resource_groups.iter().flat_map(|group| &group.flavors);
        let with_topology = flavors.find(|flavor| {
            let key = ObjectKey { kind: Kind::ResourceFlavor, name: flavor.name.as_str().into() };
            self.by_key.get(&key).is_some_and(|flavor| is_given(&flavor.raw["spec"]["topologyName"]))
        })?;
        Some(format!(
            "the ClusterQueue {name} lists the flavor {}, whose topology only Kueue's own scheduler can assign",
            with_topology.name
        ))
    }

    /// Gives an observed object the settings of its annotations, and takes the hold off a queue that is handed over.
    fn amend(&self, observation: &mut Observation) {
        let Some(known) = observation.as_object().and_then(|observed| self.by_key.get(&observed.object.key)) else {
            return;
        };
        *observation = known.observation.clone();
        if let ObservedResource::Object(observed) = &mut observation.resource
            && let Some(QuotaNodeKey::Queue(name)) = observed.object.key.node()
            && self.handed_over.contains(&name)
            && let Spec::ClusterQueue(spec) = &mut observed.object.spec
        {
            let spec = Arc::make_mut(spec);
            spec.handed_over = true;
            if spec.stop_policy == StopPolicy::Hold && real_hold(&known.raw).is_none() {
                spec.stop_policy = StopPolicy::None;
            }
        }
    }

    /// The ClusterQueue that a submission's LocalQueue points to, if that is handed over.
    pub fn handed_over_queue(&self, submission: &Submission) -> Option<&QueueName> {
        self.handed_over.get(&self.objects.local_queue(&submission.local_queue())?.cluster_queue)
    }

    /// Why the queue of a submission admits nothing, or cannot count what it asks for, as a clause.
    pub fn refusal_of(&self, submission: &Submission) -> Option<String> {
        if let Some(refusal) = self.handed_over_queue(submission).and_then(|queue| self.refusals.get(queue)) {
            return Some(refusal.clone());
        }
        let mut requests = submission.pod_sets.iter().flat_map(|pod_set| &pod_set.requests);
        let (resource, _) = requests.find(|(resource, _)| self.unsupported.transformed.contains(resource))?;
        Some(format!("Kueue's Configuration transforms {resource} before it is counted, which fairlog cannot do"))
    }

    /// Why the handed-over queue of a submission is on hold for fairlog too, as a clause. The log's queue does not tell.
    pub fn hold_of(&self, submission: &Submission) -> Option<String> {
        let name = self.handed_over_queue(submission)?;
        let cause = real_hold(self.raw_queue(name)?)?;
        (self.objects.queue(name)?.stop_policy == StopPolicy::Hold).then(|| format!("its ClusterQueue {name} {cause}"))
    }

    /// Why nobody schedules a submission, if Kueue holds its queue and the tree is only partly handed over.
    pub fn why_stranded(&self, submission: &Submission) -> Option<&String> {
        let name = &self.objects.local_queue(&submission.local_queue())?.cluster_queue;
        let warning = self.partly_handed_over.get(name)?;
        (self.objects.queue(name)?.stop_policy != StopPolicy::None).then_some(warning)
    }

    /// Kueue's own Configuration.
    pub fn configuration(&self) -> Option<&Object> {
        self.objects.get(&ObjectKey::configuration())
    }

    /// A ClusterQueue as the API server has it.
    pub fn raw_queue(&self, name: &QueueName) -> Option<&Value> {
        Some(&self.queue(name)?.raw)
    }
}

/// Why the hold of a ClusterQueue is meant for fairlog too, in words that can follow the queue's name.
fn real_hold(queue: &Value) -> Option<String> {
    if queue["metadata"]["deletionTimestamp"].is_null() {
        annotations::is_set(queue, HOLD).then(|| format!("has the annotation {HOLD}=true"))
    } else {
        Some("is being deleted".into())
    }
}

fn queue_key(name: &QueueName) -> ObjectKey {
    ObjectKey::from(&QuotaNodeKey::Queue(name.clone()))
}

fn differs_only_in_status(one: &Value, other: &Value) -> bool {
    let is_same = |pointer: &&str| one.pointer(pointer) == other.pointer(pointer);
    let metadata = ["/metadata/uid", "/metadata/labels", "/metadata/annotations", "/metadata/deletionTimestamp"];
    ["/spec", "/data", "/value", "/description"].iter().chain(&metadata).all(is_same)
}
