//! Why a workload was preempted, and what that cost.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{opinion::Opinion, verdicts::VerdictGroup};
use crate::{
    api::{events::PreemptionView, objects::ObjectChange},
    model::{Figure, Figures, FlavorResource, Millis, Time, WorkloadKey},
};

/// One preemption of a workload, explained.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PreemptionExplanation {
    /// The preemption as it was logged.
    #[serde(flatten)]
    pub preemption: PreemptionView,
    /// Each flavor resource in which room had to be made.
    pub room: Vec<FreedQuota>,
    /// The decision's other victims.
    pub others: Vec<WorkloadKey>,
    /// The workloads that held the same quota and were not taken, by the reason. It is empty if the replay goes differently.
    pub passed_over: Vec<VerdictGroup>,
    /// If Kueue or an older version of the rules took the decision: what the current rules make of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opinion: Option<Opinion>,
    /// The length of the run that the preemption ended, or `null` if the record lacks its start.
    pub ran: Option<Millis>,
    /// What that run had used.
    pub resource_hours: Figures,
    /// The time from the preemption to the workload's next admission, to its finish, or to the moment asked about.
    pub waited: Millis,
    /// Whether the workload has been admitted since.
    pub admitted_again: bool,
    /// Whether the workload finished without being admitted again.
    #[serde(skip)]
    pub ended_waiting: bool,
    /// The last five changes, in the day before, to the Configuration or to the queues and cohorts involved. The latest is first.
    pub recent_changes: Vec<ObjectChange>,
    /// How the scheduler came to this victim. `None` if today's scheduler would not take it.
    #[serde(skip)]
    pub choice: Option<VictimChoice>,
    /// The priorities of the two workloads, if the preemptor's was the higher.
    #[serde(skip)]
    pub outranking: Option<Outranking>,
}

/// The priorities of a victim and its preemptor at the preemption.
#[derive(Debug, Clone, Copy)]
pub struct Outranking {
    /// The victim's, which is the lower.
    pub victim: HeldPriority,
    /// The preemptor's.
    pub preemptor: HeldPriority,
}

/// A workload's priority at some moment.
#[derive(Debug, Clone, Copy)]
pub struct HeldPriority {
    /// The priority.
    pub value: i32,
    /// When the workload got this priority, and which it had until then. `None` if it has had no other.
    pub change: Option<(Time, i32)>,
}

/// How much of one flavor resource a preemptor needed, and how much its victims freed.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct FreedQuota {
    /// The flavor and the resource.
    #[serde(flatten)]
    pub flavor_resource: FlavorResource,
    /// What the preemptor needed.
    pub needed: Figure,
    /// What was free before any victim was taken.
    pub free: Figure,
    /// What all the victims held.
    pub freed: Figure,
}

/// Where a victim stood among the candidates of the search that took it.
#[derive(Debug)]
pub struct VictimChoice {
    /// The victim's priority.
    pub priority: i32,
    /// When the victim's run had begun.
    pub admitted_at: Time,
    /// How many candidates of the victim's queue came after it.
    pub candidates_behind: usize,
    /// Whether the victim's queue orders its workloads by the usage of their LocalQueues (rule A6).
    pub ordered_by_usage: bool,
    /// The cap on cost under which the victim was found, if a search for cheaper victims found it (rule W2).
    pub cost_cap: Option<Millis>,
    /// The highest cap on cost under which no victims were found.
    pub highest_failed_cap: Option<Millis>,
    /// The cheapest of the workloads that were left running and would have cost more than the victim.
    pub costlier: Option<CostlierVictim>,
}

/// A workload that would have cost more to stop than the victim did.
#[derive(Debug)]
pub struct CostlierVictim {
    /// The workload that was left running.
    pub workload: WorkloadKey,
    /// What stopping it would have cost (rule W1).
    pub cost: Millis,
}
