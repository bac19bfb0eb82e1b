//! A bound that shows, without a nomination, that a workload cannot act. In a full tree that is so for most.
//!
//! Whichever flavor a resource group gets, the need holds at least what its fewest pods ask for in that flavor's cells.
//! A greater need only raises the preemptor's shares, and fewer contested flavor resources only leave fewer candidates.
//! So if one such cell of each flavor is short, and that amount alone finds no victim in any flavor resource, then no
//! assignment fits or finds victims.

use super::Nominee;
use crate::{
    model::Amount,
    scheduler::{
        context::CycleContext,
        preemption::{self, VictimRequest},
    },
    state::{CellId, ResourceGroupOptions, ResourceVector, WideAmount},
};

/// Whether a bound shows that a workload's nomination would neither fit nor find victims.
pub(in crate::scheduler) fn cannot_act<'a>(context: &mut CycleContext<'a>, nominee: Nominee<'a, '_>) -> bool {
    context.trace.begin_workload(nominee.workload.key());
    if !context.may_prune() {
        return false;
    }
    let mut pod_sets = nominee.options.0.iter();
    pod_sets.any(|pod_set| pod_set.groups.iter().any(|group| has_no_flavor(context, nominee, group, pod_set.min_count)))
}

fn has_no_flavor<'a>(
    context: &mut CycleContext<'a>,
    nominee: Nominee<'a, '_>,
    group: &ResourceGroupOptions,
    pods: u32,
) -> bool {
    group.flavors.iter().filter(|flavor| flavor.mismatch.is_none()).all(|flavor| {
        let mut amounts = flavor.cells.iter().zip(&group.per_pod);
        amounts.any(|(cell, per_pod)| is_unobtainable(context, nominee, *cell, per_pod.saturating_mul(pods.into())))
    })
}

fn is_unobtainable<'a>(context: &mut CycleContext<'a>, nominee: Nominee<'a, '_>, cell: CellId, amount: Amount) -> bool {
    let tree = context.view.tree;
    if WideAmount::from(amount) <= context.base.available(tree, cell) {
        return false;
    }
    let need = ResourceVector::single(tree, cell, amount);
    let Nominee { workload, queue, waiver, .. } = nominee;
    preemption::is_hopeless(
        context,
        VictimRequest { preemptor: workload, queue, contested: &tree.flavor_resource_ids, need: &need, waiver },
    )
}
