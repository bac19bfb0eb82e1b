//! The steps with which a trace begins a search for victims.

use super::{
    request::{SearchPurpose, policy_allows},
    search::VictimSearch,
};
use crate::{
    model::Millis,
    scheduler::{
        trace::{CandidateVerdict, TraceStep},
        view::TreeView,
    },
    state::Candidate,
};

/// Notes that a search begins.
pub(super) fn beginning(search: &mut VictimSearch<'_, '_>, purpose: SearchPurpose) {
    let tree = search.view.tree;
    search.context.trace.detail(|| TraceStep::SearchBegan {
        trial: purpose == SearchPurpose::Trial,
        contested: search.request.contested.iter().map(|flavor_resource| tree[*flavor_resource].clone()).collect(),
        within_nominal: search.within_nominal && !search.context.is_boosted,
        cost_cap: search.cost_cap.map(|cap| cap.limit),
    });
}

/// Gives a first verdict to all who hold contested quota. A search meets few of them, and people ask about all.
pub(super) fn first_verdicts(search: &mut VictimSearch<'_, '_>) {
    if !search.context.trace.is_detailed() {
        return;
    }
    let TreeView { tree_state, tree, .. } = search.view;
    let contested = search.request.contested;
    for queue in tree.node_ids().filter(|node| !tree_state.queue(*node).running.is_empty()) {
        let is_exposed = search.is_exposed(queue);
        let mut candidates = search.candidates(queue).peekable();
        for holder in tree_state.queue(queue).running.values().filter(|holder| holder.resources.uses_any(contested)) {
            let is_candidate = candidates.next_if(|candidate| candidate.slot == holder.slot).is_some();
            let verdict = if !is_exposed {
                CandidateVerdict::NotBorrowing
            } else if let Some(verdict) = excluded_by_policy(search, holder) {
                verdict
            } else if let Some(until) = search.view.workload(holder.slot).boosted_until
                && search.view.now < until
                && search.spares_boosted_in(queue)
            {
                CandidateVerdict::Boosted { until }
            } else if search.view.queue(queue).inactive.is_some() {
                continue;
            } else if let Some(verdict) = above_cost_cap(search, holder) {
                verdict
            } else if search.cost_cap.is_some() && !is_candidate {
                CandidateVerdict::NoSubstitute
            } else {
                CandidateVerdict::Listed
            };
            search.note(holder, || verdict);
        }
    }
}

fn excluded_by_policy(search: &VictimSearch<'_, '_>, holder: &Candidate) -> Option<CandidateVerdict> {
    let policy = search.policy_for(holder.queue);
    if policy_allows(policy, search.request.preemptor, holder.order.priority, holder.order.submitted_seq) {
        return None;
    }
    Some(CandidateVerdict::ExcludedByPolicy { policy, same_queue: holder.queue == search.request.queue })
}

fn above_cost_cap(search: &VictimSearch<'_, '_>, holder: &Candidate) -> Option<CandidateVerdict> {
    let cap = search.cost_cap?.limit;
    let cost = search.request.cost(holder, search.view.now);
    (cost > cap.0 as f64).then_some(CandidateVerdict::AboveCostCap { cost: Millis(cost as i64), cap })
}
