//! Works out the patches that hand a tree over or take it back, and what fairlog would do first. It changes nothing.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    annotations::{self, HOLD, SCHEDULE},
    cache::ClusterCache,
    controller::ClusterSettings,
    objects::ClusterObjects,
    pod_defaults::PodDefaults,
};
use crate::{
    daemon::wall,
    engine::{Engine, ObservedEvents, Origin},
    kube::{
        KubeError, Result,
        client::WatchUpdate,
        observation::Observation,
        record::{ClusterTracker, Recorder, cluster_title},
    },
    model::{Event, LogMode, Object, Phase, QueueName, QuotaNodeKey, WorkloadKey},
    render::words::some_of,
    state::{State, Workload},
};

/// Who is to schedule a tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// fairlog takes the tree over from Kueue.
    ToFairlog,
    /// Kueue takes the tree back.
    ToKueue,
}

/// A JSON merge patch for one ClusterQueue.
#[derive(Debug)]
pub struct QueuePatch {
    /// The ClusterQueue to patch.
    pub queue: QueueName,
    /// The patch.
    pub patch: Value,
}

/// What a running daemon says of its log.
#[derive(Debug)]
pub struct DaemonLog {
    /// The daemon's address.
    pub address: String,
    /// The message of the log's first entry, which names its cluster.
    pub title: Option<Arc<str>>,
    /// The Configuration in force.
    pub configuration: Option<Object>,
}

/// Under which Configuration a hand-over was played.
#[derive(Debug)]
pub enum PlayedUnder {
    /// The one that was given with `-f`.
    File,
    /// The own one of the daemon at this address.
    Daemons(String),
    /// Kueue's, which the daemon at this address follows.
    KueuesLikeDaemon(String),
    /// Kueue's, because no daemon of this cluster could be asked, for this reason.
    KueuesWithoutDaemon(String),
}

/// What handing one tree over, or taking it back, would mean.
#[derive(Debug)]
pub struct HandOver {
    /// The root of the tree.
    pub root: QuotaNodeKey,
    /// The tree's ClusterQueues.
    pub queues: Vec<QueueName>,
    /// The patches for the queues that are not yet as they must be.
    pub patches: Vec<QueuePatch>,
    /// How many of the tree's Workloads hold quota, which they keep.
    pub running: usize,
    /// How many of the tree's Workloads wait.
    pub waiting: usize,
    /// The Configuration on which the decisions rest.
    pub played_under: PlayedUnder,
    /// The admissions and preemptions with which fairlog would begin.
    pub decisions: Vec<Event>,
    /// The waiting Workloads that fairlog would not admit, each with the reason.
    pub withheld: Vec<(WorkloadKey, Arc<str>)>,
    /// What would be amiss with the cluster's objects.
    pub warnings: Vec<String>,
}

impl HandOver {
    /// Lists the cluster, and plays the change for the tree that has a ClusterQueue or a Cohort of this name.
    ///
    /// Without a Configuration in `settings`, that of `daemon` counts. Its error says why no daemon could be asked.
    pub async fn plan(
        settings: ClusterSettings,
        name: &str,
        direction: Direction,
        daemon: std::result::Result<DaemonLog, String>,
    ) -> Result<Self> {
        let ClusterSettings { cluster, config_map, configuration } = settings;
        let mut recorder = Recorder::list_all(cluster.clone(), (config_map.namespace(), config_map.name())).await?;
        let mut listed = std::mem::take(recorder.listed_mut());
        let mut cache = ClusterCache::default();
        for collection in PodDefaults::COLLECTIONS {
            let listing = cluster.list(&collection).await.map_err(|error| cluster.list_failure(&collection, &error))?;
            cache.update_pod_objects(collection.kind, WatchUpdate::Relisted(listing.items));
        }

        let mut objects = ClusterObjects::default();
        objects.amend_listed(&mut listed.clone());
        let (root, queues) = find_tree(&objects, name)?;
        let patch_of = |queue: &QueueName| {
            Some(QueuePatch { queue: queue.clone(), patch: patch(objects.raw_queue(queue)?, direction)? })
        };
        let patches: Vec<QueuePatch> = queues.iter().filter_map(patch_of).collect();
        listed.iter_mut().for_each(|observation| apply_patches(observation, &patches));

        cache.amend_listed(&mut listed);
        let (configuration, played_under) = match configuration {
            Some(given) => (Some(given), PlayedUnder::File),
            None => daemons_configuration(daemon, &listed, objects.configuration()),
        };
        let warnings = cache.objects.warnings().map(|notice| format!("{}: {}", notice.subject(), notice.message));
        let mut plan = Self {
            root,
            queues,
            patches,
            running: 0,
            waiting: 0,
            played_under,
            decisions: Vec::new(),
            withheld: Vec::new(),
            warnings: warnings.collect(),
        };
        plan.play(listed, cache, configuration);
        Ok(plan)
    }

    /// Does what a daemon with a new log would do in its first pass.
    fn play(&mut self, listed: Vec<Observation>, mut cache: ClusterCache, configuration: Option<Object>) {
        let now = wall();
        let mut engine = Engine::in_mode(State::default(), LogMode::Observing);
        let mut facts = ClusterTracker::new(Vec::new()).start_log(listed, now, None);
        facts.extend(configuration.map(|configuration| ObservedEvents::own(Event::applied(configuration))));
        facts.into_iter().for_each(|fact| drop(engine.observe(now, fact)));

        let state = engine.state();
        let scheduled = self.workloads(state).filter(|workload| !state.is_decided_by_kueue(workload));
        let steps: Vec<_> = scheduled.filter_map(|workload| cache.next_step(state, workload)).collect();
        steps.into_iter().flat_map(|step| step.facts).for_each(|fact| drop(engine.observe(now, fact)));

        let state = engine.state();
        let (waiting, running): (Vec<_>, Vec<_>) =
            self.workloads(state).partition(|workload| workload.phase() == Phase::Pending);
        let withheld = waiting.iter().filter(|workload| !state.is_decided_by_kueue(workload));
        let withheld =
            withheld.filter_map(|workload| Some((workload.key().clone(), workload.withheld.clone()?))).collect();
        (self.running, self.waiting, self.withheld) = (running.len(), waiting.len(), withheld);

        engine.schedule_handed_over_trees(true);
        let events =
            engine.decide(now, &Origin::fairlog(), Vec::new()).entry.into_iter().flat_map(|entry| entry.events);
        let is_in_tree = |event: &Event| match event {
            Event::WorkloadAdmitted { admission, .. } => self.queues.contains(&admission.cluster_queue),
            Event::WorkloadPreempted(preempted) => self.queues.contains(&preempted.cluster_queue),
            _ => false,
        };
        self.decisions = events.map(|(_, event)| event).filter(is_in_tree).collect();
    }

    fn workloads<'a>(&self, state: &'a State) -> impl Iterator<Item = &'a Workload> + use<'a> {
        let queues = self.queues.clone();
        state
            .workloads()
            .iter()
            .filter(move |workload| state.cluster_queue(workload).is_some_and(|queue| queues.contains(queue)))
    }
}

/// The Configuration that a daemon of the listed cluster has in place of Kueue's, if it has one.
fn daemons_configuration(
    daemon: std::result::Result<DaemonLog, String>,
    listed: &[Observation],
    kueues: Option<&Object>,
) -> (Option<Object>, PlayedUnder) {
    match daemon {
        Err(cause) => (None, PlayedUnder::KueuesWithoutDaemon(cause)),
        Ok(DaemonLog { address, title, .. })
            if title.as_deref() != listed.iter().find_map(cluster_title).as_deref() =>
        {
            let cause = format!("the daemon at {address} does not record this cluster");
            (None, PlayedUnder::KueuesWithoutDaemon(cause))
        }
        Ok(DaemonLog { address, configuration: Some(own), .. }) if Some(&own) != kueues => {
            (Some(own), PlayedUnder::Daemons(address))
        }
        Ok(DaemonLog { address, .. }) => (None, PlayedUnder::KueuesLikeDaemon(address)),
    }
}

/// The root and the queues of the tree that has a quota node of this name, which may be given with its kind.
fn find_tree(objects: &ClusterObjects, name: &str) -> Result<(QuotaNodeKey, Vec<QueueName>)> {
    let mut trees = objects.trees();
    let spellings = [name.into(), format!("Cohort/{name}"), format!("ClusterQueue/{name}")];
    let nodes = spellings.iter().filter_map(|spelling: &String| spelling.parse::<QuotaNodeKey>().ok());
    let mut roots: Vec<_> = nodes.map(|node| objects.root_of(&node)).filter(|root| trees.contains_key(root)).collect();
    roots.dedup();
    match &roots[..] {
        [root] => Ok((root.clone(), trees.remove(root).unwrap_or_default())),
        [] if trees.is_empty() => Err(KubeError::NoSuchTree("the cluster has no ClusterQueue".into())),
        [] => {
            let known = some_of(&trees.keys().collect::<Vec<_>>());
            Err(KubeError::NoSuchTree(format!(
                "no tree has a Cohort or a ClusterQueue named {name}; the roots are {known}"
            )))
        }
        _ => Err(KubeError::NoSuchTree(format!(
            "a Cohort and a ClusterQueue of different trees are named {name}; write Cohort/{name} or ClusterQueue/{name}"
        ))),
    }
}

/// The patch for one ClusterQueue, if it needs one. A queue that was really on hold stays so, in both directions.
fn patch(queue: &Value, direction: Direction) -> Option<Value> {
    let stop_policy = queue["spec"]["stopPolicy"].as_str().unwrap_or("None");
    let is_annotated = annotations::is_set(queue, SCHEDULE);
    let (annotations, stop_policy) = match (direction, stop_policy) {
        (Direction::ToFairlog, "None") => (json!({SCHEDULE: "true"}), "Hold"),
        (Direction::ToFairlog, _) if is_annotated => return None,
        (Direction::ToFairlog, "Hold") => (json!({SCHEDULE: "true", HOLD: "true"}), "Hold"),
        (Direction::ToFairlog, _) => (json!({SCHEDULE: "true"}), stop_policy),
        (Direction::ToKueue, _) if !is_annotated => return None,
        (Direction::ToKueue, "Hold") if !annotations::is_set(queue, HOLD) => {
            (json!({SCHEDULE: null, HOLD: null}), "None")
        }
        (Direction::ToKueue, _) => (json!({SCHEDULE: null, HOLD: null}), stop_policy),
    };
    Some(json!({"metadata": {"annotations": annotations}, "spec": {"stopPolicy": stop_policy}}))
}

/// Makes an observation of a ClusterQueue what it would be after its patch.
fn apply_patches(observation: &mut Observation, patches: &[QueuePatch]) {
    let Some(QuotaNodeKey::Queue(name)) = observation.as_object().and_then(|observed| observed.object.key.node())
    else {
        return;
    };
    let (Some(patch), Some(raw)) = (patches.iter().find(|patch| patch.queue == name), &observation.raw) else { return };
    let mut patched = (**raw).clone();
    patched["spec"]["stopPolicy"] = patch.patch["spec"]["stopPolicy"].clone();
    let mut annotations = raw["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.extend(patch.patch["metadata"]["annotations"].as_object().cloned().unwrap_or_default());
    annotations.retain(|_, value| !value.is_null());
    patched["metadata"]["annotations"] = annotations.into();
    if let Some(patched) = Observation::of_raw(patched) {
        *observation = patched;
    }
}
