//! What a search for victims is asked, and what it answers.

use super::protection::ProtectionWaiver;
use crate::{
    model::{PreemptionPolicy, PreemptionReason, Seq, Time, VictimRule, WorkloadKey},
    scheduler::view::TreeView,
    state::{Candidate, FlavorResourceId, Preemptor, QuotaNodeId, ResourceVector},
};

/// Why victims are sought.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::scheduler) enum SearchPurpose {
    /// To rank a flavor. The victims are then forgotten (rule F7).
    Trial,
    /// To make room for a workload's whole need.
    Nomination,
}

/// The room that a search for victims must make (rule V1).
#[derive(Clone, Copy)]
pub(in crate::scheduler) struct VictimRequest<'s> {
    pub preemptor: Preemptor,
    pub queue: QuotaNodeId,
    /// The flavor resources in which the need does not fit.
    pub contested: &'s [FlavorResourceId],
    pub need: &'s ResourceVector,
    pub waiver: ProtectionWaiver,
}

impl VictimRequest<'_> {
    /// How many times larger a candidate is than the need, in the contested flavor resource where that is most. It is
    /// at least 1.
    pub fn relative_size(&self, candidate: &Candidate) -> f64 {
        let mut size: f64 = 1.0;
        for needed in self.need.among(self.contested).filter(|item| item.amount > 0) {
            if let Some(used) = candidate.resources.iter().find(|item| item.flavor_resource == needed.flavor_resource) {
                size = size.max(used.amount as f64 / needed.amount as f64);
            }
        }
        size
    }

    /// What preempting a candidate costs, in milliseconds: its unsaved time, and more if it is larger than the need,
    /// because all of it stops (rule W1).
    pub fn cost(&self, candidate: &Candidate, now: Time) -> f64 {
        candidate.unsaved_time(now).0 as f64 * self.relative_size(candidate)
    }
}

/// A workload that a search has taken, and why it was allowed to.
#[derive(Clone, Copy)]
pub(in crate::scheduler) struct Victim<'a> {
    pub candidate: &'a Candidate,
    pub reason: PreemptionReason,
    pub rule: VictimRule,
}

impl<'a> Victim<'a> {
    /// A victim in the preemptor's own queue.
    pub fn in_own_queue(candidate: &'a Candidate) -> Self {
        Self { candidate, reason: PreemptionReason::InClusterQueue, rule: VictimRule::WithinClusterQueue }
    }

    /// The names of some victims.
    pub fn keys(victims: &[Self], view: &TreeView<'_>) -> Vec<WorkloadKey> {
        victims.iter().map(|victim| view.workload(victim.candidate.slot).key().clone()).collect()
    }
}

/// Whether a policy lets a workload preempt another that has this priority, and was submitted by this event (rule V2).
pub(in crate::scheduler) fn policy_allows(
    policy: PreemptionPolicy,
    preemptor: Preemptor,
    priority: i32,
    submitted_seq: Seq,
) -> bool {
    match policy {
        PreemptionPolicy::Never => false,
        PreemptionPolicy::LowerPriority => priority < preemptor.priority,
        PreemptionPolicy::LowerOrNewerEqualPriority => {
            priority < preemptor.priority || (priority == preemptor.priority && submitted_seq > preemptor.submitted_seq)
        }
        PreemptionPolicy::Any => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::Millis,
        state::{
            CellAmount,
            fixtures::{candidate, minute, workload},
        },
    };

    #[test]
    fn w1_cost_is_unsaved_time_multiplied_by_how_far_the_victim_exceeds_the_need() {
        let preemptor = workload("preemptor", 0, 9, 1);
        // The need against the victim's 8 GPUs, the victim's checkpoint interval, and the cost in minutes after an hour.
        for (needed, interval, cost) in [(8, None, 60), (16, None, 60), (2, None, 240), (2, Some(10), 40)] {
            let checkpoint_interval = interval.map(|minutes| Millis::MINUTE.times(minutes));
            let victim = Candidate { checkpoint_interval, ..candidate(8) };
            let need: ResourceVector =
                victim.resources.iter().map(|item| CellAmount { amount: needed, ..*item }).collect();
            let request = VictimRequest {
                preemptor: preemptor.as_preemptor(),
                queue: victim.queue,
                contested: &[FlavorResourceId::FIRST],
                need: &need,
                waiver: ProtectionWaiver::None,
            };
            assert_eq!(request.cost(&victim, minute(60)), Millis::MINUTE.times(cost).0 as f64);
        }
    }
}
