//! The borrowers under each cohort, ranked once a cycle.
//!
//! Taking victims only lowers usage. So what is measured here, before any is taken, bounds every later share.

use std::{cell::OnceCell, cmp::Reverse, rc::Rc};

use rustc_hash::FxHashMap;

use super::{judge::Judge, reach::Reach, search::Contested};
use crate::state::{NodeId, PairId, Share, VictimOrder};

pub(super) type RivalCache = FxHashMap<NodeId, FxHashMap<Contested, Rc<Rivals>>>;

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
    pub reach: [OnceCell<Reach>; 2],
}

impl Rivals {
    pub fn beside(&self, side: NodeId) -> impl Iterator<Item = NodeId> {
        self.ranked.iter().map(|(_, rival)| *rival).filter(move |rival| *rival != side)
    }
}

impl Judge<'_> {
    pub fn rivals(&mut self, cohort: NodeId, contested: &[PairId]) -> Rc<Rivals> {
        if let Some(rivals) = self.rivals.get(&cohort).and_then(|known| known.get(contested)) {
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
        self.rivals.entry(cohort).or_default().insert(Contested::from_slice(contested), rivals.clone());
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
}
