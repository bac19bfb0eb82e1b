//! Single changes that would admit a waiting workload. Each is tried on a copy of the state, and kept only if it works.

use std::{collections::BTreeSet, sync::Arc};

use super::{quota_remedy::least_quota, trial_runs::TrialRuns};
use crate::{
    api::{Remedy, RemedyChange, WaitExplanation},
    engine::Command,
    model::{
        Kind, LabelSelector, LocalQueueSpec, Object, ObjectKey, PreemptionPolicy, QueueSpec, QueueingStrategy, Spec,
        StopPolicy, Submission,
    },
    review::{error::Result, moments::Moment, reader::Review},
    state::{QuotaNodeRef, State, Workload},
};

type QueueEdit = fn(&mut QueueSpec);

/// The settings of a ClusterQueue that are tried, each as it would stand in the manifest.
const QUEUE_SETTINGS: [(&str, QueueEdit); 5] = [
    ("stopPolicy: None", |spec| spec.stop_policy = StopPolicy::None),
    ("namespaceSelector: {}", |spec| spec.namespace_selector = Some(LabelSelector::default())),
    ("queueingStrategy: BestEffortFIFO", |spec| spec.queueing_strategy = QueueingStrategy::BestEffortFIFO),
    ("reclaimWithinCohort: Any", |spec| spec.preemption.reclaim_within_cohort = PreemptionPolicy::Any),
    ("withinClusterQueue: LowerPriority", |spec| {
        spec.preemption.within_cluster_queue =
            spec.preemption.within_cluster_queue.max(PreemptionPolicy::LowerPriority);
    }),
];

/// Every single change that was tried and that admits a waiting workload.
pub(super) fn remedies(
    review: &Review<'_>,
    moment: &Moment,
    workload: &Workload,
    waiting: &WaitExplanation,
) -> Result<Vec<Remedy>> {
    let trials = TrialRuns { moment, workload, cancel: &review.cancel };
    let mut remedies = Vec::new();
    remedies.extend(fewer_pods(&trials)?);
    remedies.extend(resumed_local_queue(&trials)?);
    let Some(queue) = moment.state.queueing(workload).0 else { return Ok(remedies) };
    remedies.extend(least_quota(&trials, queue, &waiting.shortages)?);
    // Any change to the queue gives tries back (rule L2), so for a workload without tries every setting would seem to help.
    if waiting.shortages.iter().all(|shortage| !shortage.out_of_tries) {
        for (setting, edit) in QUEUE_SETTINGS {
            let change = RemedyChange::QueueSetting(queue.key().clone(), setting);
            remedies.extend(trials.with_queue_edit(change, queue, edit)?);
        }
    }
    remedies.extend(if workload.active { lowest_priority(&trials, queue)? } else { activated(&trials)? });
    Ok(remedies)
}

/// Finds by bisection the most pods that the workload's largest pod set could have.
fn fewer_pods(trials: &TrialRuns<'_>) -> Result<Option<Remedy>> {
    let pod_sets = trials.workload.submission.pod_sets.iter();
    let Some((index, largest)) = pod_sets.enumerate().max_by_key(|(_, pod_set)| pod_set.min_pods()) else {
        return Ok(None);
    };
    let mut least_untried = 1;
    let mut too_many = largest.min_pods();
    let mut best = None;
    while least_untried < too_many {
        let pods = least_untried + (too_many - least_untried) / 2;
        let change = RemedyChange::FewerPods {
            pod_set: largest.name.clone(),
            lowers_min_count: largest.min_count.is_some(),
            from: largest.min_pods(),
            to: pods,
        };
        match trials.run(change, with_fewest_pods(trials, index, pods), Vec::new())? {
            Some(remedy) => {
                least_untried = pods + 1;
                best = Some(remedy);
            }
            None => too_many = pods,
        }
    }
    Ok(best)
}

/// The state in which one pod set of the workload has another `minCount`, or else another count.
///
/// No command can change a pod set, so the state is made from an edited snapshot.
fn with_fewest_pods(trials: &TrialRuns<'_>, pod_set_index: usize, pods: u32) -> State {
    let mut pod_sets = trials.workload.submission.pod_sets.to_vec();
    let pod_set = &mut pod_sets[pod_set_index];
    match &mut pod_set.min_count {
        Some(min_count) => *min_count = pods,
        None => pod_set.count = pods,
    }
    let mut snapshot = trials.moment.state.snapshot();
    if let Some(workload) =
        snapshot.workloads.iter_mut().find(|other| other.submitted_seq == trials.workload.submitted_seq)
    {
        workload.submission = Arc::new(Submission { pod_sets: pod_sets.into(), ..(*workload.submission).clone() });
    }
    snapshot.into()
}

fn resumed_local_queue(trials: &TrialRuns<'_>) -> Result<Option<Remedy>> {
    let key = trials.workload.submission.local_queue();
    let local_queue = trials.moment.state.objects().local_queue(&key);
    let Some(stopped) = local_queue.filter(|spec| spec.stop_policy != StopPolicy::None) else { return Ok(None) };
    let object = Object {
        key: ObjectKey { kind: Kind::LocalQueue, name: key.as_str().into() },
        spec: Spec::LocalQueue(Arc::new(LocalQueueSpec { stop_policy: StopPolicy::None, ..(**stopped).clone() })),
    };
    trials.with_object(RemedyChange::ResumeLocalQueue(key), object)
}

fn activated(trials: &TrialRuns<'_>) -> Result<Option<Remedy>> {
    let target = trials.workload.key().clone().into();
    trials.with_command(RemedyChange::Activate, Command::Update { target, priority: None, active: Some(true) })
}

/// Finds by bisection the lowest priority that works, among those just above another workload's of the queue.
fn lowest_priority(trials: &TrialRuns<'_>, queue: QuotaNodeRef<'_>) -> Result<Option<Remedy>> {
    let workloads = queue.queued_workloads().chain(queue.admitted_workloads());
    let others = workloads.filter(|other| other.submitted_seq != trials.workload.submitted_seq);
    let just_above = others.map(|other| other.priority.saturating_add(1));
    let priorities = Vec::from_iter(BTreeSet::from_iter(just_above.filter(|above| *above > trials.workload.priority)));
    let try_priority = |priority| {
        let target = trials.workload.key().clone().into();
        let command = Command::Update { target, priority: Some(priority), active: None };
        trials.with_command(RemedyChange::Priority(priority), command)
    };
    let Some((&highest, mut untried)) = priorities.split_last() else { return Ok(None) };
    let Some(mut best) = try_priority(highest)? else { return Ok(None) };
    while !untried.is_empty() {
        let middle = untried.len() / 2;
        match try_priority(untried[middle])? {
            Some(remedy) => {
                best = remedy;
                untried = &untried[..middle];
            }
            None => untried = &untried[middle + 1..],
        }
    }
    Ok(Some(best))
}
