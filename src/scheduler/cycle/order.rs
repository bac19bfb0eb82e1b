//! The order in which the heads of a tree are handled (section O).
//!
//! Handling a head changes usage only on its own path to the root. So the tournament of rule O2 keeps a heap at each
//! cohort, and compares again only along that path. A queue whose head is not known yet stands in its heap with the
//! best rank that a head of it could have, and is examined only when that comes to the top.

use std::{cmp::Reverse, collections::BinaryHeap};

use rustc_hash::FxHashMap;

use super::heads::{self, Entrant, QueueHead};
use crate::{
    scheduler::{context::CycleContext, view::TreeView},
    state::{QueueOrder, QuotaNodeId, QuotaTree, ResourceVector, Share, TreeUsage},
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
    /// Whether this is only the best case for a queue whose head is not known.
    is_unexamined: bool,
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
    pub fn new(context: &mut CycleContext<'a>, usage: &mut TreeUsage, entrants: Vec<Entrant<'a>>) -> Self {
        let view = context.view;
        let mut tournament = Self { view, heads: FxHashMap::default(), contests: FxHashMap::default() };
        for entrant in entrants {
            match entrant {
                Entrant::Head(head) => tournament.enter_head(usage, head),
                Entrant::Unexamined(queue) => tournament.push(best_case(&view, usage, queue)),
            }
        }
        for cohort in view.tree.node_ids().rev().filter(|node| view.tree[*node].queue.is_none()) {
            tournament.enter_winner(context, usage, cohort);
        }
        tournament
    }

    /// A queue's head, unless that has had its turn.
    pub fn head(&self, queue: QuotaNodeId) -> Option<&QueueHead<'a>> {
        self.heads.get(&queue)
    }

    /// Takes the winner out, with the last contest in which it beat another. Returns `None` only when every head has
    /// had its turn. [`Self::update_path`] must follow once the turn is over.
    pub fn next(
        &mut self,
        context: &mut CycleContext<'a>,
        usage: &mut TreeUsage,
    ) -> Option<(QueueHead<'a>, Option<WonContest>)> {
        let view = self.view;
        let winner = self.leader(context, usage, QuotaTree::ROOT)?;
        let mut last_contest = None;
        for cohort in view.tree.path(winner.queue).filter_map(|node| contest_above(&view, node)) {
            let contest = self.contests.get_mut(&cohort).expect("a winner has entered every contest on its path");
            let Reverse(ours) = contest.pop().expect("a winner leads every contest on its path");
            if let Some(theirs) = self.leader(context, usage, cohort) {
                last_contest = Some(WonContest { ours: ours.child, theirs: theirs.child, their_queue: theirs.queue });
            }
        }
        Some((self.heads.remove(&winner.queue).expect("a contender stands for a head"), last_contest))
    }

    /// Plays the contests above a queue again, with the head that the queue now puts forward, if any.
    pub fn update_path(
        &mut self,
        context: &mut CycleContext<'a>,
        usage: &mut TreeUsage,
        queue: QuotaNodeId,
        successor: Option<QueueHead<'a>>,
    ) {
        if let Some(head) = successor {
            self.enter_head(usage, head);
        }
        let tree = self.view.tree;
        for cohort in tree.path(queue).skip(1) {
            self.enter_winner(context, usage, cohort);
        }
    }

    /// The best head at a contest. Queues are examined for as long as one of them could have a better one.
    fn leader(
        &mut self,
        context: &mut CycleContext<'a>,
        usage: &mut TreeUsage,
        cohort: QuotaNodeId,
    ) -> Option<Contender> {
        loop {
            let contest = self.contests.get_mut(&cohort)?;
            let Reverse(first) = *contest.peek()?;
            if !first.is_unexamined {
                return Some(first);
            }
            contest.pop();
            if let Some(head) = heads::examine(context, first.queue) {
                self.enter_head(usage, head);
            }
        }
    }

    /// Enters a queue's head in the contest above the queue.
    fn enter_head(&mut self, usage: &mut TreeUsage, head: QueueHead<'a>) {
        let queue = head.nomination.queue;
        self.push(contender(&self.view, usage, queue, &head));
        self.heads.insert(queue, head);
    }

    /// Enters the best head at a Cohort, if there is one, in the contest above the Cohort.
    fn enter_winner(&mut self, context: &mut CycleContext<'a>, usage: &mut TreeUsage, cohort: QuotaNodeId) {
        if contest_above(&self.view, cohort).is_some()
            && let Some(winner) = self.leader(context, usage, cohort)
        {
            self.push(contender(&self.view, usage, cohort, &self.heads[&winner.queue]));
        }
    }

    fn push(&mut self, contender: Contender) {
        if let Some(cohort) = contest_above(&self.view, contender.child) {
            self.contests.entry(cohort).or_default().push(Reverse(contender));
        }
    }
}

/// How a head competes, when it comes through `child`.
fn contender(view: &TreeView<'_>, usage: &mut TreeUsage, child: QuotaNodeId, head: &QueueHead<'_>) -> Contender {
    let nomination = &head.nomination;
    let (height, (over_quota, share)) = if view.policy.fair_sharing {
        (0, standing_with(view, usage, child, &nomination.usage))
    } else {
        (nomination.height, (false, Share::ZERO))
    };
    let queue_order = nomination.workload.queue_order();
    Contender { height, over_quota, share, queue_order, child, queue: nomination.queue, is_unexamined: false }
}

/// The best that any workload in a queue's line could do under fair sharing, where asking for more never helps.
fn best_case(view: &TreeView<'_>, usage: &mut TreeUsage, queue: QuotaNodeId) -> Contender {
    let bound = view.state.least_requests_in(view.location(queue)).expect("only a queue with a line is an entrant");
    let mut best = None;
    for request in &bound.requests {
        // A head gets some flavor of the first resource group that it asks for. The other groups could only add to that.
        let groups = view.queue(queue).resource_groups.iter();
        let mut by_group =
            groups.map(|flavors| flavors.iter().filter_map(|cells| request.in_flavor(&view.tree[queue], cells)));
        let asked_for =
            by_group.find(|flavors| flavors.clone().all(|mut amounts| amounts.any(|(_, amount)| amount > 0)));
        let mut consider = |resources: ResourceVector| {
            let standing = standing_with(view, usage, queue, &resources);
            best = Some(best.map_or(standing, |best: (bool, Share)| best.min(standing)));
        };
        match asked_for {
            Some(flavors) => flavors.for_each(|amounts| consider(ResourceVector::of_cells(view.tree, amounts))),
            None => consider(ResourceVector::default()),
        }
    }
    let (over_quota, share) = best.unwrap_or_default();
    Contender {
        height: 0,
        over_quota,
        share,
        queue_order: bound.preemptor.order(),
        child: queue,
        queue,
        is_unexamined: true,
    }
}

/// Whether a quota node would be over quota in some resources once it had them, and its share then (rule O3).
fn standing_with(
    view: &TreeView<'_>,
    usage: &mut TreeUsage,
    node: QuotaNodeId,
    resources: &ResourceVector,
) -> (bool, Share) {
    usage.with(view.tree, resources, |usage| {
        let over_quota = usage.over_quota(view.tree, node, resources.positive().map(|item| item.flavor_resource));
        (over_quota, view.effective_share(usage, node, view.policy.present))
    })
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
