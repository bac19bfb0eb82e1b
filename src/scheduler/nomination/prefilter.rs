//! A bound that shows, without a nomination, that workloads cannot act. In a full tree that is so for most.
//!
//! Whichever flavor a resource group gets, the need holds at least what its fewest pods ask for in that flavor's cells.
//! A greater need only raises the preemptor's shares, and fewer contested flavor resources only leave fewer candidates.
//! So if one such cell of each flavor is short, and no victims could make room for that amount alone, then no
//! assignment fits or finds victims. Nor does that of any workload that asks for more, and has no better right.

use smallvec::SmallVec;

use super::{Nominee, flavors::may_preempt_for};
use crate::{
    model::Amount,
    scheduler::{
        context::CycleContext,
        preemption::{self, ProtectionWaiver, VictimRequest},
    },
    state::{CellId, LeastRequests, Preemptor, QuotaNodeId, ResourceGroupOptions, ResourceVector, WideAmount},
};

/// How many unobtainable amounts a prefilter remembers.
const MAX_REMEMBERED: usize = 8;

/// An amount in one cell, and who asks for it.
#[derive(Clone, Copy)]
struct CellRequest {
    cell: CellId,
    amount: Amount,
    preemptor: Preemptor,
    waiver: ProtectionWaiver,
}

impl CellRequest {
    /// Whether the other request must fail if this one does.
    fn rules_out(&self, other: &Self) -> bool {
        self.cell == other.cell
            && self.amount <= other.amount
            && self.waiver == other.waiver
            && other.preemptor.is_no_stronger_than(self.preemptor)
    }
}

/// Tests the workloads of one queue in one cycle. One failure rules out all larger requests.
pub(in crate::scheduler) struct Prefilter {
    queue: QuotaNodeId,
    unobtainable: SmallVec<[CellRequest; 3]>,
}

impl Prefilter {
    /// A prefilter that has tested nothing yet.
    pub fn new(queue: QuotaNodeId) -> Self {
        Self { queue, unobtainable: SmallVec::new() }
    }

    /// Whether a bound shows that a workload's nomination would neither fit nor find victims.
    pub fn cannot_act(&mut self, context: &mut CycleContext<'_>, nominee: Nominee<'_, '_>) -> bool {
        context.trace.begin_workload(nominee.workload.key());
        context.may_prune()
            && nominee.options.0.iter().any(|pod_set| {
                pod_set.groups.iter().any(|group| self.has_no_flavor(context, nominee, group, pod_set.min_count))
            })
    }

    fn has_no_flavor(
        &mut self,
        context: &mut CycleContext<'_>,
        Nominee { workload, waiver, .. }: Nominee<'_, '_>,
        group: &ResourceGroupOptions,
        pods: u32,
    ) -> bool {
        let preemptor = workload.as_preemptor();
        group.flavors.iter().filter(|flavor| flavor.mismatch.is_none()).all(|flavor| {
            flavor.cells.iter().zip(&group.per_pod).any(|(&cell, per_pod)| {
                let amount = per_pod.saturating_mul(pods.into());
                self.is_unobtainable(context, CellRequest { cell, amount, preemptor, waiver })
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
        let resource_groups = &view.queue(self.queue).resource_groups;
        let preemptor = bound.preemptor;
        bound.requests.iter().all(|request| {
            let mut is_out_of_reach = |cell: &CellId| {
                request.amount(node, *cell).is_none_or(|amount| {
                    self.is_unobtainable(context, CellRequest { cell: *cell, amount, preemptor, waiver })
                })
            };
            let mut groups = resource_groups.iter();
            groups.any(|flavors| flavors.iter().all(|cells| cells.iter().any(&mut is_out_of_reach)))
        })
    }

    fn is_unobtainable(&mut self, context: &mut CycleContext<'_>, request: CellRequest) -> bool {
        if self.unobtainable.iter().any(|known| known.rules_out(&request)) {
            return true;
        }
        let CellRequest { cell, amount, preemptor, waiver } = request;
        let tree = context.view.tree;
        if WideAmount::from(amount) <= context.base.available(tree, cell) {
            return false;
        }
        let queue = self.queue;
        let need = ResourceVector::single(tree, cell, amount);
        let contested = &tree.flavor_resource_ids;
        let is_unobtainable = WideAmount::from(amount) > tree[cell].potential
            || !may_preempt_for(context, queue, cell, amount)
            || preemption::is_hopeless(context, VictimRequest { preemptor, queue, contested, need: &need, waiver });
        if is_unobtainable {
            self.unobtainable.retain(|known| !request.rules_out(known));
            self.unobtainable.truncate(MAX_REMEMBERED - 1);
            self.unobtainable.push(request);
        }
        is_unobtainable
    }
}
