//! The scheduler's judgement of one workload, for those who ask about it. Nothing takes effect.

use super::{
    context::{CycleContext, CycleRun},
    cycle,
    nomination::{Nominee, nominate},
    preemption::Victim,
    pruning::Pruning,
    trace::{AssignmentMode, DecisionTrace},
    view::TreeView,
};
use crate::{
    model::{Admission, Cycle, Time, WorkloadKey},
    state::{CycleId, NodeLocation, State, TreeUsage, Workload},
};

/// What a workload would get if its turn came.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProspectiveAdmission {
    /// The flavors and counts that it would be admitted with.
    pub admission: Admission,
    /// The workloads that it would preempt.
    pub victims: Vec<WorkloadKey>,
}

fn view(state: &State, place: NodeLocation, now: Time, cycle: Cycle) -> TreeView<'_> {
    TreeView::new(state, place.tree, now, CycleId { entry: state.seq().next(), cycle })
}

/// Judges a workload alone on a given usage, wherever it stands in its line.
fn judge_alone<T>(
    view: TreeView<'_>,
    usage: TreeUsage,
    workload: &Workload,
    place: NodeLocation,
    trace: &mut DecisionTrace,
    judge: impl for<'a> FnOnce(&mut CycleContext<'a>, Nominee<'a, '_>) -> T,
) -> T {
    let options = view.state.options(view.state.node_at(place), &workload.submission.pod_sets);
    let mut run = CycleRun::new(Pruning::On, trace);
    judge(&mut CycleContext::new(view, usage, &mut run), Nominee::new(workload, place.node, &options))
}

/// Traces a workload's nomination, and whether it is due, as cycle 1. Then traces a whole cycle of its tree, as cycle 2.
pub fn examine(state: &State, now: Time, workload: &Workload, place: NodeLocation, trace: &mut DecisionTrace) {
    let planned = state.tree(place.tree).planned.clone();
    judge_alone(view(state, place, now, 1), planned, workload, place, trace, |context, nominee| {
        if !nominate(context, nominee).can_act() {
            cycle::nomination_if_due(context, nominee);
        }
    });
    cycle::choose(view(state, place, now, 2), &[], &mut CycleRun::new(Pruning::On, trace));
}

/// What a workload would get if its turn came now. `None` if it cannot start.
pub fn would_get(
    state: &State,
    now: Time,
    workload: &Workload,
    place: NodeLocation,
    trace: &mut DecisionTrace,
) -> Option<ProspectiveAdmission> {
    let planned = state.tree(place.tree).planned.clone();
    judge_alone(view(state, place, now, 1), planned, workload, place, trace, |context, nominee| {
        let mut nomination = nominate(context, nominee);
        nomination.choose_cheapest_victims(context);
        nomination.can_act().then(|| ProspectiveAdmission {
            admission: nomination.admission(&context.view),
            victims: Victim::keys(&nomination.victims, &context.view),
        })
    })
}

/// Whether a workload fits, or finds victims that make it fit (rule P2).
pub fn could_act(state: &State, now: Time, workload: &Workload, place: NodeLocation) -> bool {
    would_get(state, now, workload, place, &mut DecisionTrace::default()).is_some()
}

/// Whether a workload would fit if nothing else ran.
pub fn examine_idle(state: &State, workload: &Workload, place: NodeLocation, trace: &mut DecisionTrace) -> bool {
    let idle = TreeUsage::idle(&state.tree(place.tree).tree);
    judge_alone(view(state, place, state.time(), 1), idle, workload, place, trace, |context, nominee| {
        nominate(context, nominee).mode == AssignmentMode::Fit
    })
}
