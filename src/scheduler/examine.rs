//! The scheduler's judgement of one workload, for those who ask about it. Nothing takes effect.

use super::{Mode, Recorder, cycle::choose, judge::Judge};
use crate::{
    model::{Grant, Time, WorkloadKey},
    state::{Menu, Place, Stamp, State, Usage, Workload},
};

fn stamp(state: &State, cycle: u32) -> Stamp {
    Stamp { entry: state.seq().next(), cycle }
}

fn menu(state: &State, workload: &Workload, place: Place) -> Menu {
    state.menu(state.node_at(place), &workload.submission.pod_sets)
}

/// Judges a workload alone, wherever it stands in its line, as cycle 1. Then plays a whole cycle, as cycle 2.
pub fn examine(state: &State, now: Time, workload: &Workload, place: Place, recorder: &mut Recorder) {
    let (planned, menu) = (state.tree(place.tree).planned.clone(), menu(state, workload, place));
    let mut judge = Judge::new(state, place.tree, planned, (now, stamp(state, 1)), recorder);
    if !judge.nominate(workload, place.node, &menu).can_act() && judge.protection_mattered {
        judge.if_due(workload, place.node, &menu);
    }
    choose(state, place.tree, &[], (now, stamp(state, 2)), recorder);
}

/// What a workload would get if its turn came now, and in place of whom. `None` if it cannot start.
pub fn would_get(
    state: &State,
    now: Time,
    workload: &Workload,
    place: Place,
    recorder: &mut Recorder,
) -> Option<(Grant, Vec<WorkloadKey>)> {
    let planned = state.tree(place.tree).planned.clone();
    let mut judge = Judge::new(state, place.tree, planned, (now, stamp(state, 1)), recorder);
    let nomination = judge.nominate(workload, place.node, &menu(state, workload, place));
    let victims = nomination.victims.iter().map(|victim| state.workloads()[victim.candidate.slot].key().clone());
    nomination.can_act().then(|| (judge.grant(&nomination), victims.collect()))
}

/// Rule P2.
pub fn could_act(state: &State, now: Time, workload: &Workload, place: Place) -> bool {
    would_get(state, now, workload, place, &mut Recorder::default()).is_some()
}

/// Judges a workload as if nothing else ran, and returns whether it would fit.
pub fn examine_idle(state: &State, workload: &Workload, place: Place, recorder: &mut Recorder) -> bool {
    let idle = Usage::idle(&state.tree(place.tree).tree);
    let mut judge = Judge::new(state, place.tree, idle, (state.time(), stamp(state, 1)), recorder);
    judge.nominate(workload, place.node, &menu(state, workload, place)).mode == Mode::Fit
}
