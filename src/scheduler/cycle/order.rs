//! The order in which the heads of a tree are handled (section O).
//!
//! Handling a head changes usage only on its own path to the root. So the tournament of rule O2 keeps a heap at each
//! cohort, and compares again only along that path.

use std::{cmp::Reverse, collections::BinaryHeap};

use rustc_hash::FxHashMap;

use super::heads::QueueHead;
use crate::{
    scheduler::view::TreeView,
    state::{QueueOrder, QuotaNodeId, QuotaTree, Share, TreeUsage},
};

/// A head as it competes at one cohort. The lesser goes first (rules O1 and O3).
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Contender {
    height: u32,
    over_quota: bool,
    share: Share,
    queue_order: QueueOrder,
    /// The cohort's child that the head came through.
    child: QuotaNodeId,
    queue: QuotaNodeId,
}

/// The highest cohort at which a head met another: that cohort's two children, and the other head's queue.
#[derive(Clone, Copy)]
pub(super) struct WonContest {
    pub ours: QuotaNodeId,
    pub theirs: QuotaNodeId,
    pub their_queue: QuotaNodeId,
}

/// Gives the heads of a tree in the order of their turns.
///
/// With fair sharing, each Cohort puts forward the best of its children's heads: that of the child whose share would be
/// lowest with the head admitted (rules O2 and O3). Without it, those that borrow least go first (rule O1).
pub(super) struct Tournament<'a> {
    view: TreeView<'a>,
    heads: FxHashMap<QuotaNodeId, QueueHead<'a>>,
    /// The contenders at each cohort. Without fair sharing, or without a cohort, all heads meet at the root.
    contests: FxHashMap<QuotaNodeId, BinaryHeap<Reverse<Contender>>>,
}

impl<'a> Tournament<'a> {
    /// Enters all heads, from the leaves up. The usage is left as it was.
    pub fn new(view: TreeView<'a>, usage: &mut TreeUsage, heads: Vec<QueueHead<'a>>) -> Self {
        let heads = heads.into_iter().map(|head| (head.nomination.queue, head)).collect();
        let mut tournament = Self { view, heads, contests: FxHashMap::default() };
        for node in view.tree.node_ids().rev() {
            tournament.enter(usage, node);
        }
        tournament
    }

    /// A queue's head, unless that has had its turn.
    pub fn head(&self, queue: QuotaNodeId) -> Option<&QueueHead<'a>> {
        self.heads.get(&queue)
    }

    /// Takes the winner out, with the last contest in which it beat another. Returns `None` only when every head has
    /// had its turn. [`Self::update_path`] must follow once the turn is over.
    pub fn next(&mut self) -> Option<(QueueHead<'a>, Option<WonContest>)> {
        let view = self.view;
        if self.heads.is_empty() {
            return None;
        }
        let final_contest = self.contests.get(&QuotaTree::ROOT).and_then(BinaryHeap::peek);
        let Reverse(winner) = *final_contest.expect("while heads remain, one of them has reached the root");
        let mut last_contest = None;
        for cohort in view.tree.path(winner.queue).filter_map(|node| contest_above(&view, node)) {
            let contest = self.contests.get_mut(&cohort).expect("a winner has entered every contest on its path");
            let Reverse(ours) = contest.pop().expect("a winner leads every contest on its path");
            if let Some(Reverse(theirs)) = contest.peek() {
                last_contest = Some(WonContest { ours: ours.child, theirs: theirs.child, their_queue: theirs.queue });
            }
        }
        Some((self.heads.remove(&winner.queue).expect("a contender stands for a head"), last_contest))
    }

    /// Plays the contests above a queue again, with the head that the queue now puts forward, if any.
    pub fn update_path(&mut self, usage: &mut TreeUsage, queue: QuotaNodeId, successor: Option<QueueHead<'a>>) {
        if let Some(head) = successor {
            self.heads.insert(queue, head);
        }
        let tree = self.view.tree;
        for node in tree.path(queue) {
            self.enter(usage, node);
        }
    }

    /// Enters what a node puts forward, if anything, in the contest above it.
    fn enter(&mut self, usage: &mut TreeUsage, child: QuotaNodeId) {
        let view = &self.view;
        let Some(cohort) = contest_above(view, child) else { return };
        let queue = match view.tree[child].queue {
            Some(_) => Some(child),
            None => self.contests.get(&child).and_then(BinaryHeap::peek).map(|Reverse(winner)| winner.queue),
        };
        let Some(QueueHead { nomination, .. }) = queue.and_then(|queue| self.heads.get(&queue)) else { return };
        let queue_order = nomination.workload.queue_order();
        let mut contender =
            Contender { height: 0, over_quota: false, share: Share::ZERO, queue_order, child, queue: nomination.queue };
        if view.policy.fair_sharing {
            usage.with(view.tree, &nomination.usage, |usage| {
                contender.over_quota =
                    usage.over_quota(view.tree, child, nomination.usage.positive().map(|item| item.flavor_resource));
                contender.share = view.effective_share(usage, child, view.policy.present);
            });
        } else {
            contender.height = nomination.height;
        }
        self.contests.entry(cohort).or_default().push(Reverse(contender));
    }
}

/// The quota node at whose contest a node's head competes. Without fair sharing, Cohorts put nothing forward.
fn contest_above(view: &TreeView<'_>, node: QuotaNodeId) -> Option<QuotaNodeId> {
    let node = &view.tree[node];
    match node.parent {
        Some(parent) if view.policy.fair_sharing => Some(parent),
        _ if node.queue.is_some() => Some(QuotaTree::ROOT),
        _ => None,
    }
}
