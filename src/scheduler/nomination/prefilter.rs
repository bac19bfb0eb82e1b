//! A bound that shows, without a nomination, that workloads cannot act. In a full tree that is so for most.
//!
//! Whichever flavor a resource group gets, the need holds at least what its fewest pods ask for in that flavor's cells.
//! A greater need only raises the preemptor's shares. So if that much is short in each flavor, and no victims could make
//! room for it, then no assignment fits or finds victims. Nor does that of a workload that asks for more, and has no
//! better right.

use smallvec::SmallVec;

use super::{Nominee, flavors::may_preempt_for};
use crate::{
    model::Amount,
    scheduler::{
        context::CycleContext,
        preemption::{self, ProtectionWaiver, VictimRequest},
    },
    state::{CellId, FlavorResourceId, LeastRequests, Preemptor, QuotaNodeId, ResourceVector, WideAmount},
};

/// How many unobtainable requests a prefilter remembers.
const MAX_REMEMBERED: usize = 8;

/// The least that is asked of one flavor, and who asks for it.
struct FlavorRequest {
    need: ResourceVector,
    preemptor: Preemptor,
    waiver: ProtectionWaiver,
}

impl FlavorRequest {
    fn new(
        context: &CycleContext<'_>,
        amounts: impl Iterator<Item = (CellId, Amount)>,
        preemptor: Preemptor,
        waiver: ProtectionWaiver,
    ) -> Self {
        Self { need: ResourceVector::of_cells(context.view.tree, amounts), preemptor, waiver }
    }

    /// Whether the other request must fail if this one does.
    fn rules_out(&self, other: &Self) -> bool {
        self.waiver == other.waiver
            && other.preemptor.is_no_stronger_than(self.preemptor)
            && self.need.is_within(&other.need)
    }
}

/// Tests the workloads of one queue in one cycle. One failure rules out all larger requests.
pub(in crate::scheduler) struct Prefilter {
    queue: QuotaNodeId,
    unobtainable: SmallVec<[FlavorRequest; 2]>,
}

impl Prefilter {
    /// A prefilter that has tested nothing yet.
    pub fn new(queue: QuotaNodeId) -> Self {
        Self { queue, unobtainable: SmallVec::new() }
    }

    /// Whether a bound shows that a workload's nomination would neither fit nor find victims.
    pub fn cannot_act(&mut self, context: &mut CycleContext<'_>, nominee: Nominee<'_, '_>) -> bool {
        context.trace.begin_workload(nominee.workload.key());
        if !context.may_prune() {
            return false;
        }
        let preemptor = nominee.workload.as_preemptor();
        let node = &context.view.tree[self.queue];
        let pod_sets = nominee.options.0.iter();
        let mut groups = pod_sets.flat_map(|pod_set| pod_set.groups.iter().map(|group| (group, pod_set.min_count)));
        groups.any(|(group, pods)| {
            group.flavors.iter().filter(|flavor| flavor.mismatch.is_none()).all(|flavor| {
                let amounts = group.per_pod.iter().map(|per_pod| per_pod.saturating_mul(pods.into()));
                let amounts = flavor.cells(node).zip(amounts);
                self.is_unobtainable(context, FlavorRequest::new(context, amounts, preemptor, nominee.waiver))
            })
        })
    }

    /// Like [`Self::cannot_act`], for all the workloads within a bound.
    pub fn none_can_act(
        &mut self,
        context: &mut CycleContext<'_>,
        bound: &LeastRequests,
        waiver: ProtectionWaiver,
    ) -> bool {
        let view = context.view;
        let node = &view.tree[self.queue];
        let queue = self.queue;
        let is_drained = |(cell, amount)| {
            amount > 0 && view.tree.drain_time(queue, cell).is_some_and(|from| view.now + bound.shortest_stay > from)
        };
        bound.requests.iter().all(|request| {
            view.queue(queue).resource_groups.iter().any(|flavors| {
                let mut eligible = flavors.iter().filter_map(|cells| request.in_flavor(node, cells));
                eligible.all(|amounts| {
                    amounts.clone().any(is_drained)
                        || self.is_unobtainable(context, FlavorRequest::new(context, amounts, bound.preemptor, waiver))
                })
            })
        })
    }

    fn is_unobtainable(&mut self, context: &mut CycleContext<'_>, request: FlavorRequest) -> bool {
        if request.need.iter().any(|item| context.room_limit.is_exceeded(item.cell, item.amount)) {
            return true;
        }
        if context.room_limit.counts_as_free() {
            return false;
        }
        if self.unobtainable.iter().any(|known| known.rules_out(&request)) {
            return true;
        }
        let FlavorRequest { ref need, preemptor, waiver } = request;
        let (tree, queue) = (context.view.tree, self.queue);
        let mut short = SmallVec::<[FlavorResourceId; 4]>::new();
        for item in need.iter().filter(|item| !context.base.has_room_for(tree, item)) {
            if WideAmount::from(item.amount) > tree[item.cell].potential
                || !may_preempt_for(context, queue, item.cell, item.amount)
            {
                return true;
            }
            short.push(item.flavor_resource);
        }
        let least = VictimRequest { preemptor, queue, contested: &short, need, waiver };
        if short.is_empty() || !preemption::is_hopeless_with_any_greater_need(context, least) {
            return false;
        }
        self.unobtainable.retain(|known| !request.rules_out(known));
        self.unobtainable.truncate(MAX_REMEMBERED - 1);
        self.unobtainable.push(request);
        true
    }
}
