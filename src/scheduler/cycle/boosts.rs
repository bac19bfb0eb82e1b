//! Lets a boosted workload go before all heads (rule T9).

use super::{HeadDecision, decision_for, evidence, turns::ChosenHead};
use crate::{
    model::{AdmissionRule, PreemptionReason, VictimRule},
    scheduler::{
        context::{CycleContext, CycleRun},
        nomination::{Nominee, nominate},
        trace::{TraceStep, TurnOutcome},
        view::TreeView,
    },
    state::Slot,
};

/// The decision for the first boosted workload of the tree that can act, if there is one.
pub(super) fn first_able(view: TreeView<'_>, run: &mut CycleRun<'_>) -> Option<HeadDecision> {
    // A workload that is spared for its boost may be a victim once that has ended.
    run.recheck.no_later_than(view.workload(view.state.boosted_at(view.now).next()?).boosted_until?);
    view.state.boosted_at(view.now).find_map(|slot| decide(view, slot, run))
}

fn decide(view: TreeView<'_>, slot: Slot, run: &mut CycleRun<'_>) -> Option<HeadDecision> {
    let TreeView { state, tree_state, .. } = view;
    let entry =
        state.workloads().index_entry(slot).filter(|entry| entry.is_queued && entry.location.tree == view.id)?;
    let (workload, queue) = (view.workload(slot), entry.location.node);
    let options = state.flavor_options(state.node_at(entry.location), &workload.submission.pod_sets);
    let mut context = CycleContext::new(view, tree_state.planned.clone(), run);
    context.is_boosted = true;
    let mut nomination =
        Some(nominate(&mut context, Nominee::new(workload, queue, &options))).filter(|it| it.can_act())?;
    nomination.prefer_cheaper_victims(&mut context);
    for victim in nomination.victims.iter_mut().filter(|victim| victim.candidate.queue != queue) {
        (victim.reason, victim.rule) = (PreemptionReason::InCohortReclaimWhileBorrowing, VictimRule::Boosted);
    }
    context.trace.note(|| TraceStep::Turn {
        workload: workload.key().clone(),
        cluster_queue: view.queue_name(queue),
        outcome: TurnOutcome::Chosen,
    });
    let ours = evidence::share_gain(&view, &mut context.scratch, queue, &nomination.usage);
    let mut decision = decision_for(&mut context, ChosenHead { nomination, ours, rival: None });
    decision.evidence.rule = AdmissionRule::Boosted;
    Some(decision)
}
