//! What a simulation prints: a line for each step, or a summary of the whole.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    model::{
        Entry, Event, Figures, Phase, PodSetAssignment, PreemptionReason, QuotaNodeKey, ResourceName, Time, WorkloadKey,
    },
    review::{
        ledger::{LevelOutcome, PoolOutcomes, UsageReport, UsageRow},
        never_fits,
    },
    state::{State, WorkloadStatus},
};

/// How many examples of each reason a summary lists.
const EXAMPLES: usize = 10;

/// The settled state after one step.
#[derive(Debug, Serialize)]
pub struct StepReport<'a> {
    pub time: Time,
    /// Without Stopping workloads and claims.
    pub admitted: BTreeMap<&'a WorkloadKey, &'a [PodSetAssignment]>,
    /// Since the step before.
    pub preempted: Vec<StepPreemption>,
    pub pending: usize,
    /// Under fair sharing, those that are not 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shares: Option<BTreeMap<&'a QuotaNodeKey, i64>>,
}

#[derive(Debug, Serialize)]
pub struct StepPreemption {
    pub workload: WorkloadKey,
    pub by: WorkloadKey,
    pub reason: PreemptionReason,
}

impl StepPreemption {
    pub fn of(entry: &Entry) -> impl Iterator<Item = Self> {
        entry.events.iter().filter_map(|(_, event)| match event {
            Event::WorkloadPreempted(it) => {
                Some(Self { workload: it.workload.clone(), by: it.by.clone(), reason: it.reason })
            }
            _ => None,
        })
    }
}

impl<'a> StepReport<'a> {
    pub fn new(time: Time, state: &'a State, preempted: Vec<StepPreemption>) -> Self {
        let admitted = state.workloads().iter().filter_map(|workload| match &workload.status {
            WorkloadStatus::Admitted { admission, .. } => Some((workload.key(), &admission.pod_sets[..])),
            _ => None,
        });
        let shares =
            state.nodes().map(|node| (node.key(), node.share().share.rounded())).filter(|(_, share)| *share > 0);
        let pending = state.workloads().iter().filter(|workload| workload.phase() == Phase::Pending).count();
        Self {
            time,
            admitted: admitted.collect(),
            preempted,
            pending,
            shares: state.policy().fair_sharing.then(|| shares.collect()),
        }
    }
}

/// How one policy fared.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SimulationSummary {
    pub name: String,
    pub from: Time,
    pub to: Time,
    #[serde(flatten)]
    pub total: Outcomes,
    /// Used over all nominal quota.
    pub utilisation: BTreeMap<ResourceName, f64>,
    pub queues: BTreeMap<String, Outcomes>,
    /// Those still pending at the end that no waiting would admit.
    pub never_fit: Vec<Counted>,
    /// By pool and level, for the pools that had samples.
    #[schema(value_type = BTreeMap<String, BTreeMap<String, LevelOutcome>>)]
    pub pools: PoolOutcomes,
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outcomes {
    pub resource_hours: Figures,
    #[serde(flatten)]
    pub usage: UsageRow,
}

/// Rows or workloads that share a reason.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
pub struct Counted {
    pub reason: String,
    pub count: usize,
    /// The first few.
    pub examples: Vec<String>,
}

impl Counted {
    /// From pairs of a reason and an example, the commonest reason first.
    pub fn tally(cases: impl IntoIterator<Item = (String, String)>) -> Vec<Self> {
        let mut reasons = BTreeMap::<String, (usize, Vec<String>)>::new();
        for (reason, example) in cases {
            let (count, examples) = reasons.entry(reason).or_default();
            *count += 1;
            examples.extend((*count <= EXAMPLES).then_some(example));
        }
        let mut counted: Vec<Self> =
            reasons.into_iter().map(|(reason, (count, examples))| Self { reason, count, examples }).collect();
        counted.sort_by_key(|counted| std::cmp::Reverse(counted.count));
        counted
    }
}

impl From<UsageRow> for Outcomes {
    fn from(usage: UsageRow) -> Self {
        Self {
            resource_hours: usage
                .resources
                .iter()
                .map(|(resource, used)| (resource.clone(), used.used_hours))
                .collect(),
            usage,
        }
    }
}

impl SimulationSummary {
    /// `report` must be by queue, and `state` the one at its end.
    pub fn new(name: &str, report: UsageReport, state: &State) -> Self {
        let UsageReport { from, to, items, total, pools, .. } = report;
        let utilisation = total
            .resources
            .iter()
            .filter_map(|(resource, usage)| Some((resource.clone(), usage.utilisation?)))
            .collect();
        let queues = items
            .into_iter()
            .filter_map(|mut row| Some((row.group.pop_first().filter(|(_, name)| !name.is_empty())?.1, row.into())));
        let stuck = state
            .workloads()
            .iter()
            .filter_map(|workload| Some((never_fits(state, workload)?, workload.key().to_string())));
        Self {
            name: name.into(),
            from,
            to,
            total: total.into(),
            utilisation,
            queues: queues.collect(),
            never_fit: Counted::tally(stuck),
            pools,
        }
    }
}
