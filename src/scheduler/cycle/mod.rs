//! One cycle in one tree (section C): claims are settled, each queue's head is found, and the heads take their turns.

mod backfill;
mod boosts;
mod claims;
mod evidence;
mod heads;
mod line;
mod order;
mod overtaking;
mod turns;

use std::sync::Arc;

pub(super) use heads::nomination_if_due;
use turns::ChosenHead;

use super::{
    context::{CycleContext, CycleRun},
    pruning::Pruning,
    trace::DecisionTrace,
    view::TreeView,
};
use crate::{
    model::{Admission, AdmissionEvidence, AdmissionRule, Event, Preempted, Seq, WorkloadKey},
    state::{EntryBuilder, QuotaNodeId, ResourceVector, Slot, TreeChange, TreeId},
};

/// Runs one cycle in one tree, and records what it decides. `change` is what has changed there since the last one.
pub fn run_cycle(
    builder: &mut EntryBuilder<'_>,
    tree: TreeId,
    change: &TreeChange,
    pruning: Pruning,
    trace: &mut DecisionTrace,
) {
    let mut run = CycleRun::new(pruning, trace);
    if let TreeChange::Lines(queues) = change
        && is_still_blocked(TreeView::new(builder.state(), tree, builder.now(), builder.cycle_id()), queues, &mut run)
    {
        return builder.bring_recheck_forward(tree, run.recheck.time());
    }
    claims::lapse(builder, tree, &mut run);
    claims::hand_over(builder, tree, &mut run);
    let served = claims::serve(builder, tree, &mut run);
    // With fair sharing, shares are compared afresh after every admission, so a served claim ends the cycle (rule C11).
    if served.is_empty() || !builder.state().policy().fair_sharing {
        let view = TreeView::new(builder.state(), tree, builder.now(), builder.cycle_id());
        let decisions = match boosts::first_able(view, &mut run) {
            Some(boosted) => vec![boosted],
            None => choose(view, &served, &mut run),
        };
        for decision in decisions {
            take_effect(builder, tree, decision);
        }
    }
    builder.end_cycle(tree, run.recheck.time(), !run.had_turns);
}

/// Whether no head could act in the last cycle, and none can in these queues, whose lines have changed since.
fn is_still_blocked(view: TreeView<'_>, queues: &[QuotaNodeId], run: &mut CycleRun<'_>) -> bool {
    let has_claim = |queue: &QuotaNodeId| view.tree_state.queue(*queue).claims > 0;
    if !view.tree_state.was_blocked || queues.iter().any(has_claim) {
        return false;
    }
    let mut context = CycleContext::new(view, view.tree_state.planned.clone(), run);
    context.may_skip_workloads() && heads::find(&mut context, queues.iter().copied()).is_empty()
}

/// What is to be recorded for a chosen head.
pub(super) struct HeadDecision {
    workload: WorkloadKey,
    attempt: u32,
    admission: Arc<Admission>,
    usage: ResourceVector,
    evidence: AdmissionEvidence,
    /// The `decision` of each is filled in once the claim has its number in the log.
    victims: Vec<Preempted>,
}

/// The heads that are chosen, in order (rules C1 to C8). `served` are the claimants that this cycle has admitted.
pub(super) fn choose(view: TreeView<'_>, served: &[Slot], run: &mut CycleRun<'_>) -> Vec<HeadDecision> {
    let TreeView { state, tree_state, tree, .. } = view;
    let served: Vec<_> = served.iter().filter_map(|slot| state.workloads().index_entry(*slot)).collect();
    let may_have_head = |node: &QuotaNodeId| {
        !tree_state.queue(*node).pending_queue.is_empty()
            && served.iter().all(|index_entry| index_entry.location.node != *node)
    };
    let mut queues = tree.node_ids().filter(may_have_head).peekable();
    if queues.peek().is_none() {
        return Vec::new();
    }
    let mut base = tree_state.planned.clone();
    for index_entry in &served {
        base.remove(tree, &index_entry.resources);
    }
    let mut context = CycleContext::new(view, base, run);
    let heads = heads::find(&mut context, queues);
    if heads.is_empty() {
        return Vec::new();
    }
    let chosen = turns::take_turns(&mut context, heads);
    let decisions = chosen.into_iter().map(|chosen| decision_for(&mut context, chosen)).collect();
    run.had_turns = true;
    decisions
}

fn decision_for(
    context: &mut CycleContext<'_>,
    ChosenHead { nomination, ours, rival }: ChosenHead<'_>,
) -> HeadDecision {
    let view = context.view;
    let workload = nomination.workload;
    let admission = Arc::new(nomination.admission(&view));
    let evidence = evidence::of_victims(&view, &mut context.scratch, &nomination);
    let victims = nomination.victims.iter().zip(evidence).map(|(victim, evidence)| {
        let preempted = view.workload(victim.candidate.slot);
        Preempted {
            workload: preempted.key().clone(),
            attempt: preempted.attempt,
            cluster_queue: view.queue_name(victim.candidate.queue),
            by: workload.key().clone(),
            by_cluster_queue: admission.cluster_queue.clone(),
            reason: victim.reason,
            decision: Seq::default(),
            stop_by: preempted.stop_by(view.now),
            evidence: Some(evidence),
        }
    });
    HeadDecision {
        workload: workload.key().clone(),
        attempt: workload.attempt.saturating_add(1),
        usage: nomination.usage.clone(),
        evidence: AdmissionEvidence {
            rule: AdmissionRule::Fit,
            borrowing_height: nomination.height,
            ours: Some(ours),
            rival,
            backfill: nomination.backfill.as_deref().cloned(),
        },
        victims: victims.collect(),
        admission,
    }
}

/// Admits a chosen head, or gives it a claim and preempts its victims (rule C9).
fn take_effect(builder: &mut EntryBuilder<'_>, tree: TreeId, decision: HeadDecision) {
    let HeadDecision { workload, attempt, admission, usage, evidence, victims } = decision;
    let tree_state = builder.state().tree(tree);
    if victims.is_empty() && tree_state.present.fits(&tree_state.tree, &usage) {
        builder.record(Event::WorkloadAdmitted { workload, attempt, admission, evidence: Some(Box::new(evidence)) });
        return;
    }
    let rule = if victims.is_empty() { AdmissionRule::RoomComing } else { AdmissionRule::Preemption };
    let evidence = Box::new(AdmissionEvidence { rule, backfill: None, ..evidence });
    let claim_seq = builder.record(Event::QuotaClaimed { workload, admission, evidence });
    for victim in victims {
        builder.record(Event::WorkloadPreempted(Box::new(Preempted { decision: claim_seq, ..victim })));
    }
}
