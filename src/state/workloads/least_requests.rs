//! A lower bound on what several pending workloads of one ClusterQueue ask for.
//!
//! If not even this much can be had, none of the workloads can start, and the scheduler need not judge them one by one.

use smallvec::{SmallVec, smallvec};

use super::{
    flavor_options::FlavorOptions,
    workload::{Preemptor, Workload},
};
use crate::{
    model::{Amount, Millis},
    state::tree::{CellId, QuotaNode},
};

/// More requests than this are merged into a smaller one, which keeps the bound true and quick to test.
const MAX_REQUESTS: usize = 8;
/// Stands for the amount in a flavor that may not be used.
const NOT_ELIGIBLE: Amount = Amount::MAX;

/// For each cell of a queue, the least that a workload would need there if it got that cell's flavor.
#[derive(Debug, Clone)]
pub struct LeastRequest(SmallVec<[Amount; 3]>);

impl LeastRequest {
    /// The request of the pod set that has the most pods. Any one pod set gives a lower bound.
    fn of(options: &FlavorOptions, queue: &QuotaNode) -> Self {
        let mut amounts = smallvec![0; queue.cells.len()];
        let Some(pod_set) = options.0.iter().max_by_key(|pod_set| pod_set.min_count) else { return Self(amounts) };
        if pod_set.uncovered.is_some() && pod_set.min_count > 0 {
            amounts.fill(NOT_ELIGIBLE);
            return Self(amounts);
        }
        for group in &pod_set.groups {
            for flavor in &group.flavors {
                for (offset, per_pod) in flavor.cell_offsets.iter().zip(&group.per_pod) {
                    amounts[*offset as usize] = match flavor.mismatch {
                        Some(_) => NOT_ELIGIBLE,
                        None => per_pod.saturating_mul(pod_set.min_count.into()).min(NOT_ELIGIBLE - 1),
                    };
                }
            }
        }
        Self(amounts)
    }

    /// The amounts in the cells of one of the queue's flavors, or `None` if that flavor may not be used.
    pub(crate) fn in_flavor<'a>(
        &'a self,
        queue: &'a QuotaNode,
        cells: &'a [CellId],
    ) -> Option<impl Iterator<Item = (CellId, Amount)> + Clone + 'a> {
        let amounts = cells.iter().map(|cell| (*cell, self.0[cell.index() - queue.cells.start]));
        amounts.clone().all(|(_, amount)| amount != NOT_ELIGIBLE).then_some(amounts)
    }

    fn is_within(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(ours, theirs)| ours <= theirs)
    }

    fn lower_to(&mut self, other: &Self) {
        for (ours, theirs) in self.0.iter_mut().zip(&other.0) {
            *ours = (*ours).min(*theirs);
        }
    }
}

/// The best case among some pending workloads.
#[derive(Debug, Clone)]
pub struct LeastRequests {
    /// A preemptor that may take every victim that any of the workloads may take.
    pub preemptor: Preemptor,
    /// The least time within which one of the workloads is sure to give its quota back.
    pub shortest_stay: Millis,
    /// Each of the workloads asks for at least one of these.
    pub requests: SmallVec<[LeastRequest; 3]>,
}

impl LeastRequests {
    /// The bound for one workload.
    pub(in crate::state) fn of(workload: &Workload, options: &FlavorOptions, queue: &QuotaNode) -> Self {
        let stay = queue.queue.as_ref().and_then(|queue| queue.spec.longest_stay(&workload.submission));
        Self {
            preemptor: workload.as_preemptor(),
            shortest_stay: stay.unwrap_or(Millis::MAX),
            requests: smallvec![LeastRequest::of(options, queue)],
        }
    }

    /// Widens the bound to take in other workloads.
    pub(super) fn include(&mut self, other: &Self) {
        self.preemptor = self.preemptor.strongest(other.preemptor);
        self.shortest_stay = self.shortest_stay.min(other.shortest_stay);
        for request in &other.requests {
            if self.requests.iter().any(|known| known.is_within(request)) {
                continue;
            }
            self.requests.retain(|known| !request.is_within(known));
            match self.requests.get_mut(MAX_REQUESTS - 1) {
                Some(last) => last.lower_to(request),
                None => self.requests.push(request.clone()),
            }
        }
    }
}
