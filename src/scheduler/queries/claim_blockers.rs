//! Who must stop before a claim can be served.

use crate::{
    model::Time,
    state::{IndexEntry, State, TreeUsage, Workload, WorkloadStatus},
};

/// The Stopping workloads that a claimant waits for.
pub struct ClaimBlockers<'a> {
    /// The workloads whose quota would go to a flavor resource in which the claim does not fit yet.
    pub stopping: Vec<&'a Workload>,
    /// When all that hold any quota of the claim must have stopped. It is `None` if one of them has no deadline.
    pub latest: Option<Time>,
}

impl<'a> ClaimBlockers<'a> {
    /// The blockers of a workload's claim. Returns `None` unless the workload has one.
    pub fn of(state: &'a State, claimant: &Workload) -> Option<Self> {
        let WorkloadStatus::Claiming { .. } = claimant.status else { return None };
        let workloads = state.workloads();
        let IndexEntry { location, resources: claim, .. } = workloads.index_entry(workloads.find(claimant.key())?)?;
        let tree_state = state.tree(location.tree);
        let tree = &tree_state.tree;
        let lacking: Vec<_> = claim.positive().filter(|item| !tree_state.present.has_room_for(tree, item)).collect();
        let mut none_stopped = tree_state.present.clone();
        let mut all_stopped = tree_state.planned.clone();
        let mut blockers = Self { stopping: Vec::new(), latest: Some(state.time()) };
        for slot in tree_state.stopping.values() {
            let workload = &workloads[*slot];
            let held = &workloads.index_entry(*slot)?.resources;
            // Quota that a queue keeps for itself helps nobody else. That can depend on who else has stopped by then.
            let mut frees_room_in = |cell| {
                let balance = |usage: &TreeUsage| usage.balance(tree, cell);
                balance(&none_stopped) != none_stopped.without(tree, held, balance)
                    || balance(&all_stopped) != all_stopped.with(tree, held, balance)
            };
            if lacking.iter().any(|item| frees_room_in(item.cell)) {
                blockers.stopping.push(workload);
            }
            if claim.positive().any(|item| frees_room_in(item.cell)) {
                blockers.latest = match (blockers.latest, workload.deadline()) {
                    (Some(latest), Some(deadline)) => Some(latest.max(deadline)),
                    _ => None,
                };
            }
        }
        Some(blockers)
    }
}
