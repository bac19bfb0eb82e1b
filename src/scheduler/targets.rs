//! Picks the queue to take the next victim from (rules FP3, FP4).
//!
//! A victim changes shares only on its own path. So each cohort keeps a heap, draws on its ranked rivals only
//! as far as they could come first, and measures again only the child that was last picked.

use std::{cmp::Reverse, collections::BinaryHeap, rc::Rc};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    rivals::{Rivals, TargetRank},
    search::{List, Search},
};
use crate::{
    model::PreemptionStrategy,
    state::{Candidate, NodeId, Slot, Tree, VictimOrder},
};

/// Whether a search may pass by the rivals that a bound shows to have no victim for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Leaping {
    Allowed,
    Forbidden,
    /// One that was passed by might have settled a tie between two cohorts above it, so the search must be redone.
    InDoubt,
}

/// The lists of one pass of a fair search.
pub(super) struct Targets<'a, 's> {
    strategy: PreemptionStrategy,
    /// The victims of earlier passes. What is left of each live list is what those passes set aside.
    taken: FxHashSet<Slot>,
    lists: FxHashMap<NodeId, List<'a, 's>>,
    contests: FxHashMap<NodeId, Contest>,
    /// Below the root.
    has_leapt: bool,
}

struct Contest {
    rivals: Rc<Rivals>,
    drawn: usize,
    heap: BinaryHeap<Entrant>,
    /// The child that was last picked, and is out of the heap until it is measured again.
    stale: Option<NodeId>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entrant {
    rank: TargetRank,
    child: NodeId,
    target: NodeId,
}

impl<'a: 's, 's> Targets<'a, 's> {
    pub fn new(search: &Search<'a, 's>, strategy: PreemptionStrategy) -> Self {
        let taken = search.victims.iter().map(|victim| victim.candidate.slot).collect();
        let (lists, contests) = Default::default();
        Self { strategy, taken, lists, contests, has_leapt: false }
    }

    pub fn pick(&mut self, search: &mut Search<'a, 's>) -> Option<NodeId> {
        let tree = search.judge.tree;
        let (_, target) = self.best(search, Tree::ROOT)?;
        for node in tree.path(target).filter(|node| !tree.path(search.queue).any(|ours| ours == *node)) {
            if let Some(contest) = tree[node].parent.and_then(|parent| self.contests.get_mut(&parent)) {
                contest.stale = contest.heap.pop().map(|entrant| entrant.child);
            }
        }
        Some(target)
    }

    pub fn next_candidate(&mut self, search: &Search<'a, 's>, queue: NodeId) -> Option<&'a Candidate> {
        self.list(search, queue).next().map(|(_, candidate)| candidate)
    }

    pub fn empty(&mut self, queue: NodeId) {
        let nothing: Box<dyn Iterator<Item = _>> = Box::new(std::iter::empty());
        self.lists.insert(queue, nothing.peekable());
    }

    fn list(&mut self, search: &Search<'a, 's>, queue: NodeId) -> &mut List<'a, 's> {
        let list = self.lists.entry(queue).or_insert_with(|| search.list(queue));
        while list.next_if(|(_, candidate)| self.taken.contains(&candidate.slot)).is_some() {}
        list
    }

    /// The target at or below a node, with the place of its first candidate.
    fn best(&mut self, search: &mut Search<'a, 's>, node: NodeId) -> Option<((bool, VictimOrder), NodeId)> {
        let tree = search.judge.tree;
        if tree[node].queue.is_some() {
            let (order, _) = self.list(search, node).peek()?;
            return Some(((node == search.queue, *order), node));
        }
        let our_child = tree.child_towards(node, search.queue);
        let ours = our_child.and_then(|child| self.entrant(search, child));
        let exhausted = our_child.filter(|_| ours.is_none());
        if !search.may_reclaim() || exhausted.is_some_and(|child| search.no_victim_beside(child, &[self.strategy])) {
            return ours.and_then(Entrant::choice);
        }
        let theirs = self.top_rival(search, node, our_child, ours.is_some());
        let tied = ours.zip(theirs).is_some_and(|(Entrant { rank: ours, .. }, Entrant { rank: theirs, .. })| {
            ours.is_cohort && theirs.is_cohort && ours.standing == theirs.standing
        });
        if tied && self.has_leapt {
            search.leaping = Leaping::InDoubt;
        }
        // The rivals come by falling share, and with our side exhausted ours cannot fall any more.
        let out_of_reach = |rival: &Entrant| {
            exhausted.is_some_and(|child| search.is_out_of_reach(child, rival.rank.standing, self.strategy))
        };
        ours.max(theirs.filter(|rival| !out_of_reach(rival))).and_then(Entrant::choice)
    }

    fn entrant(&mut self, search: &mut Search<'a, 's>, child: NodeId) -> Option<Entrant> {
        let (first, target) = self.best(search, child)?;
        let judge = &search.judge;
        let (standing, is_cohort) = (judge.standing(child, judge.policy.present), judge.tree[child].queue.is_none());
        Some(Entrant { rank: TargetRank { standing, is_cohort, first: Reverse(Some(first)) }, child, target })
    }

    fn top_rival(
        &mut self,
        search: &mut Search<'a, 's>,
        cohort: NodeId,
        our_child: Option<NodeId>,
        ours_may_fall: bool,
    ) -> Option<Entrant> {
        let mut contest = self.contests.remove(&cohort).unwrap_or_else(|| Contest {
            rivals: search.judge.rivals(cohort, search.contested),
            drawn: 0,
            heap: BinaryHeap::new(),
            stale: None,
        });
        loop {
            if let Some(side) = our_child {
                let place = self.first_worth_drawing(search, &contest, side, ours_may_fall);
                self.has_leapt |= place > contest.drawn && cohort != Tree::ROOT;
                contest.drawn = contest.drawn.max(place);
            }
            let Some(child) = contest.stale.take().or_else(|| contest.draw()) else { break };
            if Some(child) != our_child && search.judge.scratch.borrows(search.judge.tree, child) {
                contest.heap.extend(self.entrant(search, child));
            }
        }
        let top = contest.heap.peek().copied();
        self.contests.insert(cohort, contest);
        top
    }

    /// While our share may still fall, a rival is lost to us only if its turn is sure to come before our side's.
    fn first_worth_drawing(
        &self,
        search: &mut Search<'a, 's>,
        contest: &Contest,
        side: NodeId,
        ours_may_fall: bool,
    ) -> usize {
        let Contest { rivals, drawn, .. } = contest;
        // The victims of earlier passes have put their queues behind their ranks.
        if search.leaping != Leaping::Allowed || (ours_may_fall && !self.taken.is_empty()) {
            return *drawn;
        }
        let place = search.judge.next_within_reach((rivals, search.contested), *drawn, self.strategy, search.bar(side));
        if !ours_may_fall {
            return place;
        }
        let ours = search.judge.standing(side, search.judge.policy.present);
        place.min(rivals.ranked.partition_point(|(rank, _)| rank.standing > ours))
    }
}

impl Contest {
    /// The next rival, if it could come before all that are in the heap.
    fn draw(&mut self) -> Option<NodeId> {
        let (bound, child) = self.rivals.ranked.get(self.drawn)?;
        self.heap.peek().is_none_or(|top| *bound > top.rank).then(|| {
            self.drawn += 1;
            *child
        })
    }
}

impl Entrant {
    fn choice(self) -> Option<((bool, VictimOrder), NodeId)> {
        Some((self.rank.first.0?, self.target))
    }
}
