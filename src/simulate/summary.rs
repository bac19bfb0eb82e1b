//! What a simulation gives: the state after each step, or a summary of the whole.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    api::{ReasonCount, SimulationSummary},
    model::{Entry, Event, Phase, PodSetAssignment, PreemptionReason, QuotaNodeKey, Time, WorkloadKey},
    render::sentences,
    review::{LedgerReport, never_fits},
    state::{State, WorkloadStatus},
};

/// The settled state after one step of a simulation.
#[derive(Debug, Serialize)]
pub struct StepReport<'a> {
    /// The time of the step.
    pub time: Time,
    /// The Admitted workloads, with what each got. Stopping workloads and claims are left out.
    pub admitted: BTreeMap<&'a WorkloadKey, &'a [PodSetAssignment]>,
    /// The preemptions since the step before.
    pub preempted: Vec<StepPreemption>,
    /// How many workloads are Pending.
    pub pending: usize,
    /// Under fair sharing, the shares that are not 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shares: Option<BTreeMap<&'a QuotaNodeKey, i64>>,
}

/// One preemption in a [`StepReport`].
#[derive(Debug, Serialize)]
pub struct StepPreemption {
    /// The victim.
    pub workload: WorkloadKey,
    /// The preemptor.
    pub by: WorkloadKey,
    /// Kueue's name for the reason.
    pub reason: PreemptionReason,
}

impl StepPreemption {
    /// The preemptions of an entry.
    pub fn of(entry: &Entry) -> impl Iterator<Item = Self> {
        entry.events.iter().filter_map(|(_, event)| {
            let Event::WorkloadPreempted(preempted) = event else { return None };
            Some(Self { workload: preempted.workload.clone(), by: preempted.by.clone(), reason: preempted.reason })
        })
    }
}

impl<'a> StepReport<'a> {
    /// Describes a state, with the preemptions that led to it.
    pub fn new(time: Time, state: &'a State, preempted: Vec<StepPreemption>) -> Self {
        let admitted = state.workloads().iter().filter_map(|workload| match &workload.status {
            WorkloadStatus::Admitted { admission, .. } => Some((workload.key(), &admission.pod_sets[..])),
            _ => None,
        });
        let shares =
            state.nodes().map(|node| (node.key(), node.share().share.rounded())).filter(|(_, share)| *share > 0);
        Self {
            time,
            admitted: admitted.collect(),
            preempted,
            pending: state.workloads().iter().filter(|workload| workload.phase() == Phase::Pending).count(),
            shares: state.policy().fair_sharing.then(|| shares.collect()),
        }
    }
}

/// How a policy fared. `report` must be by queue, and `state` the state at its end.
pub fn summarize(name: &str, report: LedgerReport, state: &State) -> SimulationSummary {
    let LedgerReport { from, to, items, total, pools } = report;
    let utilisation =
        total.resources.iter().filter_map(|(resource, usage)| Some((resource.clone(), usage.utilisation?))).collect();
    let mut queues = BTreeMap::new();
    for mut row in items {
        // The row without a name has the workloads whose queue does not exist.
        if let Some((_, queue)) = row.group.pop_first()
            && !queue.is_empty()
        {
            queues.insert(queue, row.into());
        }
    }
    // A workload that is held back, as for a dependency, will go on by itself.
    let stuck = state.workloads().iter().filter(|workload| workload.withheld.is_none()).filter_map(|workload| {
        Some((sentences::never_fits(&never_fits(state, workload)?), workload.key().to_string()))
    });
    SimulationSummary {
        name: name.into(),
        from,
        to,
        total: total.into(),
        utilisation,
        queues,
        never_fit: ReasonCount::tally(stuck),
        pools,
    }
}
