//! The order in which the heads of a tree are handled (section O).
//!
//! Handling a head changes scratch usage only on its own path. So the tournament of rule O2 keeps a heap at
//! each cohort, and replays only that path.

use std::{cmp::Reverse, collections::BinaryHeap};

use rustc_hash::FxHashMap;

use super::{heads::Head, judge::Judge};
use crate::state::{NodeId, Seniority, Share, Tree};

/// Less goes first (rules O1, O3).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entrant {
    height: u32,
    over_quota: bool,
    standing: Share,
    seniority: Seniority,
    child: NodeId,
    queue: NodeId,
}

/// The highest cohort at which a head met another: its two children, and the other head's queue.
#[derive(Clone, Copy)]
pub(super) struct Match {
    pub ours: NodeId,
    pub theirs: NodeId,
    pub their_queue: NodeId,
}

pub(super) struct Tournament<'a> {
    heads: FxHashMap<NodeId, Head<'a>>,
    /// By cohort. Without fair sharing, or without a cohort, all heads meet at the root.
    contests: FxHashMap<NodeId, BinaryHeap<Reverse<Entrant>>>,
}

impl<'a> Tournament<'a> {
    pub fn new(judge: &mut Judge<'a>, heads: Vec<Head<'a>>) -> Self {
        let heads = heads.into_iter().map(|head| (head.nomination.queue, head)).collect();
        let mut tournament = Self { heads, contests: FxHashMap::default() };
        judge.tree.node_ids().rev().for_each(|node| tournament.enter(judge, node));
        tournament
    }

    pub fn head(&self, queue: NodeId) -> Option<&Head<'a>> {
        self.heads.get(&queue)
    }

    /// Takes the winner out. [`Self::replay`] must follow, once its turn is over.
    pub fn next(&mut self, judge: &Judge<'a>) -> Option<(Head<'a>, Option<Match>)> {
        let Reverse(winner) = *self.contests.get(&Tree::ROOT)?.peek()?;
        let mut last_match = None;
        for cohort in judge.tree.path(winner.queue).filter_map(|node| contest_of(judge, node)) {
            let contest = self.contests.get_mut(&cohort)?;
            let Reverse(ours) = contest.pop()?;
            if let Some(Reverse(theirs)) = contest.peek() {
                last_match = Some(Match { ours: ours.child, theirs: theirs.child, their_queue: theirs.queue });
            }
        }
        Some((self.heads.remove(&winner.queue)?, last_match))
    }

    pub fn replay(&mut self, judge: &mut Judge<'a>, queue: NodeId, successor: Option<Head<'a>>) {
        self.heads.extend(successor.map(|head| (queue, head)));
        let tree = judge.tree;
        tree.path(queue).for_each(|node| self.enter(judge, node));
    }

    /// Enters what a node puts forward, if anything, in the contest above it.
    fn enter(&mut self, judge: &mut Judge<'a>, child: NodeId) {
        let Some(cohort) = contest_of(judge, child) else { return };
        let queue = match judge.tree[child].queue {
            Some(_) => Some(child),
            None => self.contests.get(&child).and_then(BinaryHeap::peek).map(|Reverse(winner)| winner.queue),
        };
        let Some(Head { nomination, .. }) = queue.and_then(|queue| self.heads.get(&queue)) else { return };
        let (seniority, queue) = (nomination.workload.seniority(), nomination.queue);
        let mut entrant = Entrant { height: 0, over_quota: false, standing: Share::ZERO, seniority, child, queue };
        if judge.policy.fair_sharing {
            let pairs = nomination.usage.positive().map(|item| item.pair);
            (entrant.over_quota, entrant.standing) = judge.with(&nomination.usage, |judge| {
                (judge.scratch.over_quota(judge.tree, child, pairs), judge.standing(child, judge.policy.present))
            });
        } else {
            entrant.height = nomination.height;
        }
        self.contests.entry(cohort).or_default().push(Reverse(entrant));
    }
}

fn contest_of(judge: &Judge<'_>, node: NodeId) -> Option<NodeId> {
    let node = &judge.tree[node];
    node.parent.filter(|_| judge.policy.fair_sharing).or(node.queue.as_ref().map(|_| Tree::ROOT))
}
