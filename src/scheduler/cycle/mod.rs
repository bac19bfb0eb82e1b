//! One cycle in one tree (section C): claims are settled, each queue's head is found, and the heads take their turns.

mod claims;
mod evidence;
mod heads;
mod order;
mod turns;

use std::sync::Arc;

pub(super) use heads::nomination_if_due;
use turns::Chosen;

use super::{
    context::{CycleContext, CycleRun},
    pruning::Pruning,
    trace::DecisionTrace,
    view::TreeView,
};
use crate::{
    model::{AdmissionEvidence, AdmissionRule, Event, Grant, Preempted, Seq, WorkloadKey},
    state::{Charge, Draft, NodeId, Slot, TreeId},
};

/// Runs one cycle in one tree, and records what it decides.
pub fn run_cycle(draft: &mut Draft<'_>, tree: TreeId, pruning: Pruning, trace: &mut DecisionTrace) {
    let mut run = CycleRun::new(pruning, trace);
    claims::lapse(draft, tree);
    claims::hand_over(draft, tree, &mut run);
    let served = claims::serve(draft, tree, &mut run);
    // Rule C11.
    if served.is_empty() || !draft.state().policy().fair_sharing {
        let view = TreeView::new(draft.state(), tree, draft.now(), draft.stamp());
        for choice in choose(view, &served, &mut run) {
            take_effect(draft, tree, choice);
        }
    }
    draft.set_recheck_time(tree, run.recheck.time());
}

/// A head that gets its way.
pub(super) struct Choice {
    workload: WorkloadKey,
    attempt: u32,
    grant: Arc<Grant>,
    usage: Charge,
    evidence: AdmissionEvidence,
    /// Their `decision` is not yet known.
    victims: Vec<Preempted>,
}

/// The heads that get their way, in order (rules C1 to C8). `served` are the claimants that this cycle has admitted.
pub(super) fn choose(view: TreeView<'_>, served: &[Slot], run: &mut CycleRun<'_>) -> Vec<Choice> {
    let TreeView { state, book, tree, .. } = view;
    let served: Vec<_> = served.iter().filter_map(|slot| state.workloads().seat(*slot)).collect();
    let may_have_head =
        |node: &NodeId| !book.queue(*node).line.is_empty() && served.iter().all(|seat| seat.place.node != *node);
    let mut queues = tree.node_ids().filter(may_have_head).peekable();
    if queues.peek().is_none() {
        return Vec::new();
    }
    let mut base = book.planned.clone();
    for seat in &served {
        base.remove(tree, &seat.charge);
    }
    let mut context = CycleContext::new(view, base, run);
    let heads = heads::find(&mut context, queues);
    if heads.is_empty() {
        return Vec::new();
    }
    turns::play(&mut context, heads).into_iter().map(|chosen| choice(&mut context, chosen)).collect()
}

fn choice(context: &mut CycleContext<'_>, Chosen { nomination, ours, rival }: Chosen<'_>) -> Choice {
    let view = context.view;
    let workload = nomination.workload;
    let grant = Arc::new(nomination.grant(&view));
    let evidence = evidence::of_victims(&view, &mut context.scratch, &nomination);
    let victims = nomination.victims.iter().zip(evidence).map(|(victim, evidence)| {
        let preempted = view.workload(victim.candidate.slot);
        Preempted {
            workload: preempted.key().clone(),
            attempt: preempted.attempt,
            cluster_queue: view.queue_name(victim.candidate.queue),
            by: workload.key().clone(),
            by_cluster_queue: grant.cluster_queue.clone(),
            reason: victim.reason,
            decision: Seq::default(),
            stop_by: preempted.stop_by(view.now),
            evidence: Some(evidence),
        }
    });
    Choice {
        workload: workload.key().clone(),
        attempt: workload.attempt.saturating_add(1),
        usage: nomination.usage.clone(),
        evidence: AdmissionEvidence {
            rule: AdmissionRule::Fit,
            borrowing_height: nomination.height,
            ours: Some(ours),
            rival,
        },
        victims: victims.collect(),
        grant,
    }
}

/// Admits a chosen head, or gives it a claim and preempts its victims (rule C9).
fn take_effect(draft: &mut Draft<'_>, tree: TreeId, choice: Choice) {
    let Choice { workload, attempt, grant, usage, evidence, victims } = choice;
    let book = draft.state().tree(tree);
    if victims.is_empty() && book.present.fits(&book.tree, &usage) {
        draft.record(Event::WorkloadAdmitted { workload, attempt, grant, evidence: Some(Box::new(evidence)) });
        return;
    }
    let rule = if victims.is_empty() { AdmissionRule::RoomComing } else { AdmissionRule::Preemption };
    let evidence = Box::new(AdmissionEvidence { rule, ..evidence });
    let decision = draft.record(Event::QuotaClaimed { workload, grant, evidence });
    for victim in victims {
        draft.record(Event::WorkloadPreempted(Box::new(Preempted { decision, ..victim })));
    }
}
