//! The borrowers under each cohort, ranked once a cycle, with bounds that rule most searches out.
//!
//! Taking victims only lowers usage. So what is measured here, before any is taken, bounds every later share.

use std::{cell::OnceCell, cmp::Reverse, rc::Rc};

use rustc_hash::FxHashMap;

use super::{judge::Judge, search::Contested};
use crate::state::{NodeId, PairId, Share, VictimOrder};

pub(super) type RivalCache = FxHashMap<(NodeId, Contested), Rc<Rivals>>;

/// Greater goes first as a target (rule FP4).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TargetRank {
    pub standing: Share,
    pub is_cohort: bool,
    /// Whether its first candidate is in the preemptor's queue, and that candidate's place.
    pub first: Reverse<Option<(bool, VictimOrder)>>,
}

/// The children of one cohort that are over quota in a contested pair.
pub(super) struct Rivals {
    /// Each with the best rank that it could have, the best first.
    pub ranked: Vec<(TargetRank, NodeId)>,
    /// Of all the workloads under them.
    pub lowest_priority: i32,
    /// Over all their workloads, and over those that rule H7 does not protect.
    reach: [OnceCell<Reach>; 2],
}

/// The highest shares among the rivals that have a workload to lose. `None` if none has.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Reach {
    pub initial: Option<Share>,
    /// After losing it.
    pub last: Option<Share>,
    pub projected: Option<Share>,
}

impl Judge<'_> {
    pub fn rivals(&mut self, cohort: NodeId, contested: &[PairId]) -> Rc<Rivals> {
        let key = (cohort, Contested::from_slice(contested));
        if let Some(rivals) = self.rivals.get(&key) {
            return rivals.clone();
        }
        let (tree, book) = (self.tree, self.book);
        let (mut ranked, mut lowest_priority) = (Vec::new(), i32::MAX);
        for &child in &tree[cohort].children {
            if !self.base.over_quota(tree, child, contested.iter().copied()) {
                continue;
            }
            let (first, lowest) = match (&tree[child].queue, book.queue(child).running.keys().next()) {
                (None, _) => (None, self.rivals(child, contested).lowest_priority),
                (Some(queue), Some(first)) if queue.inactive.is_none() => (Some((false, *first)), first.priority),
                (Some(_), _) => continue,
            };
            lowest_priority = lowest_priority.min(lowest);
            let standing =
                if self.policy.fair_sharing { book.share(&self.base, child, self.policy.present) } else { Share::ZERO };
            ranked.push((TargetRank { standing, is_cohort: first.is_none(), first: Reverse(first) }, child));
        }
        ranked.sort_unstable_by_key(|(rank, _)| Reverse(*rank));
        let rivals = Rc::new(Rivals { ranked, lowest_priority, reach: Default::default() });
        self.rivals.insert(key, rivals.clone());
        rivals
    }

    /// Adds the queues at or below a rival whose workloads are exposed (rule CP1).
    pub fn exposed_queues(&mut self, rival: NodeId, contested: &[PairId], queues: &mut Vec<NodeId>) {
        if self.tree[rival].queue.is_some() {
            return queues.push(rival);
        }
        for (_, child) in &self.rivals(rival, contested).ranked {
            self.exposed_queues(*child, contested, queues);
        }
    }

    pub fn reach(&mut self, rivals: &Rivals, contested: &[PairId], unprotected: bool) -> Reach {
        *rivals.reach[usize::from(unprotected)].get_or_init(|| {
            let (tree, book, policy) = (self.tree, self.book, self.policy);
            let (mut reach, mut queues) = (Reach::default(), Vec::new());
            for &(rank, rival) in &rivals.ranked {
                // Without history, nobody further down can raise any of the figures.
                if !policy.historical && Some(rank.standing) <= reach.last {
                    break;
                }
                queues.clear();
                self.exposed_queues(rival, contested, &mut queues);
                queues.retain(|queue| {
                    !unprotected
                        || book.queue(*queue).running.values().rev().any(|it| self.protected_until(it).is_none())
                });
                for charge in queues
                    .iter()
                    .flat_map(|queue| book.queue(*queue).sizes.keys())
                    .filter(|charge| charge.uses_any(contested))
                {
                    self.base.remove(tree, charge);
                    reach.initial = reach.initial.max(Some(rank.standing));
                    reach.last = reach.last.max(Some(book.share(&self.base, rival, policy.present)));
                    reach.projected =
                        reach.projected.max(policy.historical.then(|| book.share(&self.base, rival, policy.projected)));
                    self.base.add(tree, charge);
                }
            }
            reach
        })
    }
}
