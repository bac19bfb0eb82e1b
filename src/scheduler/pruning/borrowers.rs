//! The borrowers under each cohort, ranked once a cycle.
//!
//! Taking victims only lowers usage. So what is measured here, before any victim is taken, bounds every later share.

use std::{cell::OnceCell, cmp::Reverse, rc::Rc};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::share_bounds::{BorrowerBound, MinRunTime, ShareBounds, ShareThreshold};
use crate::{
    model::PreemptionStrategy,
    scheduler::view::{RecheckTime, TreeView},
    state::{FlavorResourceId, QuotaNodeId, Share, TreeUsage, VictimOrder},
};

/// A quota node's rank as the target of a fair search. The greater goes first (rule FP4).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::scheduler) struct VictimQueueRank {
    pub share: Share,
    pub is_cohort: bool,
    /// The first candidate at or below the quota node. `None` stands for the best that it could be.
    pub first: Reverse<Option<FirstCandidate>>,
}

/// The rank of a queue's first candidate. The lesser goes first: other queues before the preemptor's (rule V3).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::scheduler) struct FirstCandidate {
    pub is_in_preemptors_queue: bool,
    pub order: VictimOrder,
}

/// The children of one cohort that are over quota in a contested flavor resource.
pub(in crate::scheduler) struct RankedBorrowers {
    /// Each with the best rank that it could have, the best first.
    pub ranked: Vec<(VictimQueueRank, QuotaNodeId)>,
    /// The lowest priority among all the workloads under them.
    pub lowest_priority: i32,
    contested: SmallVec<[FlavorResourceId; 4]>,
    bounds: OnceCell<ShareBounds>,
    bounds_past_min_run_time: OnceCell<ShareBounds>,
}

impl RankedBorrowers {
    /// The borrowers other than the preemptor's side.
    pub fn beside(&self, side: QuotaNodeId) -> impl Iterator<Item = QuotaNodeId> {
        self.ranked.iter().map(|(_, borrower)| *borrower).filter(move |borrower| *borrower != side)
    }
}

/// Ranks a cohort's borrowers when a search first asks for them. Every call must be given the cycle's base usage.
pub(in crate::scheduler) struct BorrowerIndex<'a> {
    view: TreeView<'a>,
    known: FxHashMap<QuotaNodeId, FxHashMap<SmallVec<[FlavorResourceId; 4]>, Rc<RankedBorrowers>>>,
    /// A copy of the base usage, from which one workload at a time is taken out.
    trial_usage: Option<TreeUsage>,
}

impl<'a> BorrowerIndex<'a> {
    /// An index in which nothing is ranked yet.
    pub fn new(view: TreeView<'a>) -> Self {
        Self { view, known: FxHashMap::default(), trial_usage: None }
    }

    /// The children of a Cohort that are over quota in any of the contested flavor resources.
    pub fn under(
        &mut self,
        base: &TreeUsage,
        cohort: QuotaNodeId,
        contested: &[FlavorResourceId],
    ) -> Rc<RankedBorrowers> {
        if let Some(borrowers) = self.known.get(&cohort).and_then(|known| known.get(contested)) {
            return borrowers.clone();
        }
        let TreeView { tree, tree_state, policy, .. } = self.view;
        let mut ranked = Vec::new();
        let mut lowest_priority = i32::MAX;
        for &child in &tree[cohort].children {
            if !base.over_quota(tree, child, contested.iter().copied()) {
                continue;
            }
            let is_cohort = tree[child].queue.is_none();
            let mut first = None;
            if is_cohort {
                lowest_priority = lowest_priority.min(self.under(base, child, contested).lowest_priority);
            } else if self.view.queue(child).inactive.is_none()
                && let Some(&order) = tree_state.queue(child).running.keys().next()
            {
                lowest_priority = lowest_priority.min(order.priority);
                first = Some(FirstCandidate { is_in_preemptors_queue: false, order });
            } else {
                continue;
            }
            let share = if policy.fair_sharing { tree_state.share(base, child, policy.present) } else { Share::ZERO };
            ranked.push((VictimQueueRank { share, is_cohort, first: Reverse(first) }, child));
        }
        ranked.sort_unstable_by_key(|(rank, _)| Reverse(*rank));
        let borrowers = Rc::new(RankedBorrowers {
            ranked,
            lowest_priority,
            contested: contested.into(),
            bounds: OnceCell::new(),
            bounds_past_min_run_time: OnceCell::new(),
        });
        self.known.entry(cohort).or_default().insert(contested.into(), borrowers.clone());
        borrowers
    }

    /// Adds the queues at or below a borrower whose workloads are exposed (rule CP1).
    pub fn exposed_queues(
        &mut self,
        base: &TreeUsage,
        borrower: QuotaNodeId,
        contested: &[FlavorResourceId],
        queues: &mut Vec<QuotaNodeId>,
    ) {
        if self.view.tree[borrower].queue.is_some() {
            return queues.push(borrower);
        }
        for (_, child) in &self.under(base, borrower, contested).ranked {
            self.exposed_queues(base, *child, contested, queues);
        }
    }

    /// The first position from `from` on whose borrower may have a candidate that passes, or else the end of the list.
    pub fn next_reachable(
        &mut self,
        base: &TreeUsage,
        borrowers: &RankedBorrowers,
        from: usize,
        strategy: PreemptionStrategy,
        threshold: &ShareThreshold,
        recheck: &mut RecheckTime,
    ) -> usize {
        let mut position = from;
        while let Some((rank, borrower)) = borrowers.ranked.get(position) {
            if threshold.rules_out_all_up_to(rank.share, strategy) {
                break;
            }
            let bounds = match threshold.min_run_time {
                MinRunTime::Ignored => &borrowers.bounds,
                MinRunTime::Honoured => &borrowers.bounds_past_min_run_time,
            };
            let bounds = bounds.get_or_init(|| self.bounds(base, borrowers, threshold.min_run_time, recheck));
            match bounds.skip(position, strategy, threshold, recheck) {
                Some(next) => position = next,
                None if *borrower == threshold.side => position += 1,
                None => return position,
            }
        }
        borrowers.ranked.len()
    }

    fn bounds(
        &mut self,
        base: &TreeUsage,
        borrowers: &RankedBorrowers,
        min_run_time: MinRunTime,
        recheck: &mut RecheckTime,
    ) -> ShareBounds {
        let mut usage = self.trial_usage.take().unwrap_or_else(|| base.clone());
        let mut queues = Vec::new();
        let mut bounds = Vec::with_capacity(borrowers.ranked.len());
        for (_, borrower) in &borrowers.ranked {
            queues.clear();
            self.exposed_queues(base, *borrower, &borrowers.contested, &mut queues);
            let victims = queues.iter().flat_map(|queue| self.view.tree_state.queue(*queue).victim_bounds());
            let victims = victims.filter(|victim| victim.resources.uses_any(&borrowers.contested));
            bounds.push(BorrowerBound::new(&self.view, &mut usage, *borrower, victims, min_run_time, recheck));
        }
        self.trial_usage = Some(usage);
        ShareBounds::new(&bounds)
    }
}
