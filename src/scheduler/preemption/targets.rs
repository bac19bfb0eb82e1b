//! Picks the queue that a fair search takes its next victim from, the *target queue* (rules FP3 and FP4).
//!
//! A victim changes shares only on its own path to the root. So each cohort keeps a heap of its children. It draws on
//! its ranked borrowers only as far as they could come first, and measures again only the child that was last picked.

use std::{cmp::Reverse, collections::BinaryHeap, rc::Rc};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    bounds,
    search::{CandidateList, VictimSearch},
};
use crate::{
    model::PreemptionStrategy,
    scheduler::pruning::{FirstCandidate, Pruning, RankedBorrowers, VictimQueueRank},
    state::{QuotaNodeId, QuotaTree, Slot},
};

/// A borrower that a bound skipped might have settled a tie between two cohorts above it. The search must be run again
/// without skipping.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct UnsafeSkip;

/// Picks the targets of one pass of a fair search, and keeps their lists of candidates.
pub(super) struct VictimQueuePicker<'a, 's> {
    strategy: PreemptionStrategy,
    /// Whether borrowers that have no victim for this search may be skipped.
    pruning: Pruning,
    /// The victims of earlier passes. All other candidates are those that the earlier passes set aside.
    taken: FxHashSet<Slot>,
    lists: FxHashMap<QuotaNodeId, CandidateList<'a, 's>>,
    contests: FxHashMap<QuotaNodeId, CompetingChildren>,
    has_skipped_below_root: bool,
}

/// The children of one cohort, other than the preemptor's side, as they compete to be the target.
struct CompetingChildren {
    borrowers: Rc<RankedBorrowers>,
    /// How many of the borrowers have been entered in the heap, or skipped.
    drawn: usize,
    heap: BinaryHeap<RankedChild>,
    /// The child that was last picked. It is out of the heap until it is measured again.
    picked: Option<QuotaNodeId>,
}

/// A Cohort's child with its rank, and the queue below it that would be the target.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RankedChild {
    rank: VictimQueueRank,
    child: QuotaNodeId,
    target: QuotaNodeId,
}

/// The target at or below a node.
struct TargetQueue {
    queue: QuotaNodeId,
    first: FirstCandidate,
}

/// The preemptor's side among the children of a cohort.
#[derive(Clone, Copy)]
struct OwnSide {
    child: QuotaNodeId,
    /// Whether that side still has candidates, so that its share may yet fall.
    has_candidates: bool,
}

impl<'a: 's, 's> VictimQueuePicker<'a, 's> {
    /// Begins a pass under one strategy.
    pub fn new(search: &VictimSearch<'a, 's>, strategy: PreemptionStrategy, pruning: Pruning) -> Self {
        Self {
            strategy,
            pruning,
            taken: search.victims.iter().map(|victim| victim.candidate.slot).collect(),
            lists: FxHashMap::default(),
            contests: FxHashMap::default(),
            has_skipped_below_root: false,
        }
    }

    /// The queue that loses a workload next: from the root down, always through the child with the highest share that
    /// still has candidates (rules FP3 and FP4). Returns `None` when there is no such queue.
    pub fn pick(&mut self, search: &mut VictimSearch<'a, 's>) -> Result<Option<QuotaNodeId>, UnsafeSkip> {
        let tree = search.view.tree;
        let Some(TargetQueue { queue, .. }) = self.target_under(search, QuotaTree::ROOT)? else { return Ok(None) };
        for node in tree.path(queue).filter(|node| !tree.path(search.request.queue).any(|ours| ours == *node)) {
            if let Some(contest) = tree[node].parent.and_then(|parent| self.contests.get_mut(&parent)) {
                contest.picked = contest.heap.pop().map(|ranked| ranked.child);
            }
        }
        Ok(Some(queue))
    }

    /// Leaves a queue without candidates for the rest of the pass.
    pub fn exclude(&mut self, queue: QuotaNodeId) {
        let nothing: Box<dyn Iterator<Item = _>> = Box::new(std::iter::empty());
        self.lists.insert(queue, nothing.peekable());
    }

    /// The candidates of a queue that this pass has not yet tried.
    pub fn list(&mut self, search: &VictimSearch<'a, 's>, queue: QuotaNodeId) -> &mut CandidateList<'a, 's> {
        self.lists.entry(queue).or_insert_with(|| {
            if self.taken.is_empty() {
                return search.list(queue);
            }
            let rest: Vec<_> =
                search.list(queue).filter(|(_, candidate)| !self.taken.contains(&candidate.slot)).collect();
            let rest: Box<dyn Iterator<Item = _>> = Box::new(rest.into_iter());
            rest.peekable()
        })
    }

    /// The target at or below a quota node, if any queue there still has candidates.
    fn target_under(
        &mut self,
        search: &mut VictimSearch<'a, 's>,
        node: QuotaNodeId,
    ) -> Result<Option<TargetQueue>, UnsafeSkip> {
        let tree = search.view.tree;
        let own_queue = search.request.queue;
        if tree[node].queue.is_some() {
            let Some((order, _)) = self.list(search, node).peek() else { return Ok(None) };
            let first = FirstCandidate { is_in_preemptors_queue: node == own_queue, order: *order };
            return Ok(Some(TargetQueue { queue: node, first }));
        }
        let own_child = tree.child_towards(node, own_queue);
        let ours = match own_child {
            Some(child) => self.rank_child(search, child)?,
            None => None,
        };
        let exhausted = if ours.is_none() { own_child } else { None };
        if !search.may_reclaim()
            || exhausted.is_some_and(|child| bounds::no_fair_victim_beside(search, child, &[self.strategy]))
        {
            return Ok(ours.and_then(RankedChild::target));
        }
        let own_side = own_child.map(|child| OwnSide { child, has_candidates: ours.is_some() });
        let mut theirs = self.top_borrower(search, node, own_side)?;
        if let Some(ours) = ours
            && let Some(theirs) = theirs
            && self.has_skipped_below_root
            && ours.rank.is_cohort
            && theirs.rank.is_cohort
            && ours.rank.share == theirs.rank.share
        {
            return Err(UnsafeSkip);
        }
        // The borrowers come by falling share, and the share of an exhausted side cannot fall any more.
        if let Some(child) = exhausted
            && search.context.may_prune()
        {
            let threshold = bounds::threshold(search, child);
            theirs = theirs.filter(|borrower| !threshold.rules_out_all_up_to(borrower.rank.share, self.strategy));
        }
        Ok(ours.max(theirs).and_then(RankedChild::target))
    }

    /// Measures a Cohort's child as it stands now. Returns `None` if it has no candidates.
    fn rank_child(
        &mut self,
        search: &mut VictimSearch<'a, 's>,
        child: QuotaNodeId,
    ) -> Result<Option<RankedChild>, UnsafeSkip> {
        let Some(target) = self.target_under(search, child)? else { return Ok(None) };
        let rank = VictimQueueRank {
            share: search.context.effective_share(child, search.view.policy.present),
            is_cohort: search.view.tree[child].queue.is_none(),
            first: Reverse(Some(target.first)),
        };
        Ok(Some(RankedChild { rank, child, target: target.queue }))
    }

    /// The child of a Cohort that ranks highest, other than the preemptor's side.
    fn top_borrower(
        &mut self,
        search: &mut VictimSearch<'a, 's>,
        cohort: QuotaNodeId,
        own_side: Option<OwnSide>,
    ) -> Result<Option<RankedChild>, UnsafeSkip> {
        let mut contest = self.contests.remove(&cohort).unwrap_or_else(|| CompetingChildren {
            borrowers: bounds::borrowers_under(search, cohort),
            drawn: 0,
            heap: BinaryHeap::new(),
            picked: None,
        });
        loop {
            if let Some(own_side) = own_side {
                let position = self.first_worth_drawing(search, &contest, own_side);
                self.has_skipped_below_root |= position > contest.drawn && cohort != QuotaTree::ROOT;
                contest.drawn = contest.drawn.max(position);
            }
            let Some(child) = contest.picked.take().or_else(|| contest.draw()) else { break };
            let is_own_side = own_side.is_some_and(|own_side| own_side.child == child);
            if !is_own_side
                && search.context.scratch.borrows(search.view.tree, child)
                && let Some(ranked) = self.rank_child(search, child)?
            {
                contest.heap.push(ranked);
            }
        }
        let top = contest.heap.peek().copied();
        self.contests.insert(cohort, contest);
        Ok(top)
    }

    /// The position of the first borrower that may not be skipped.
    ///
    /// A borrower that has no victim now may have one once the preemptor's side has lost a workload of its own. So while
    /// that side has candidates, only borrowers with a higher share are skipped: their turn would come first anyway.
    fn first_worth_drawing(
        &self,
        search: &mut VictimSearch<'a, 's>,
        contest: &CompetingChildren,
        own_side: OwnSide,
    ) -> usize {
        let CompetingChildren { borrowers, drawn, .. } = contest;
        // Once an earlier pass has taken victims, a borrower's share may be lower than its rank says.
        if self.pruning == Pruning::Off || (own_side.has_candidates && !self.taken.is_empty()) {
            return *drawn;
        }
        let threshold = bounds::threshold(search, own_side.child);
        let position = bounds::next_reachable(search, borrowers, *drawn, self.strategy, &threshold);
        if !own_side.has_candidates {
            return position;
        }
        let ours = search.context.effective_share(own_side.child, search.view.policy.present);
        position.min(borrowers.ranked.partition_point(|(rank, _)| rank.share > ours))
    }
}

impl CompetingChildren {
    /// The next borrower, if it could come before all that are in the heap.
    fn draw(&mut self) -> Option<QuotaNodeId> {
        let (bound, child) = self.borrowers.ranked.get(self.drawn)?;
        if self.heap.peek().is_some_and(|top| *bound <= top.rank) {
            return None;
        }
        self.drawn += 1;
        Some(*child)
    }
}

impl RankedChild {
    fn target(self) -> Option<TargetQueue> {
        Some(TargetQueue { queue: self.target, first: self.rank.first.0? })
    }
}
