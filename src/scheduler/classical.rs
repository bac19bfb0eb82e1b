//! The search for victims without fair sharing (section CP).

use std::{cmp::Reverse, collections::BinaryHeap, rc::Rc};

use smallvec::SmallVec;

use super::{
    CandidateVerdict,
    rivals::Rivals,
    search::{Goal, Search, Victim},
};
use crate::{
    model::{PreemptionPolicy, PreemptionReason, VictimRule},
    state::{Candidate, NodeId},
};

/// Rule CP5.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Attempt {
    Borrowing,
    Strict,
    Owners,
}

/// The other queues that have exposed candidates (rules CP1, CP3).
#[derive(Default)]
struct Exposed {
    entitled: Vec<NodeId>,
    others: Vec<NodeId>,
}

impl<'a> Search<'a, '_> {
    pub fn classical(&mut self) {
        let exposed = self.exposed();
        if exposed.entitled.is_empty() && exposed.others.is_empty() {
            return self.own_queue_only();
        }
        // Rule CP6.
        let attempts: &[Attempt] = match (self.may_outrank(), self.is_full(), exposed.entitled.is_empty()) {
            (false, true, _) => &[Attempt::Borrowing],
            (false, false, true) => &[Attempt::Strict, Attempt::Borrowing],
            _ => &[Attempt::Borrowing, Attempt::Strict],
        };
        for attempt in attempts.iter().copied().chain(self.within_nominal.then_some(Attempt::Owners)) {
            let goal = if attempt == Attempt::Strict { Goal::FitWithoutBorrowing } else { Goal::Fit };
            if attempt == Attempt::Strict && !self.could_avoid_borrowing() {
                continue;
            }
            let parts = [(&exposed.entitled[..], true), (&exposed.others, false), (&[self.queue], false)];
            if parts.into_iter().any(|(queues, entitled)| self.walk(queues, entitled, attempt, goal)) {
                return self.fill_back(goal);
            }
            self.undo();
        }
    }

    fn may_outrank(&self) -> bool {
        self.preemption.borrow_within_cohort.policy != PreemptionPolicy::Never
    }

    fn outranks(&self, priority: i32) -> bool {
        let threshold = self.preemption.borrow_within_cohort.max_priority_threshold;
        self.may_outrank()
            && priority < self.preemptor.priority
            && threshold.is_none_or(|threshold| priority <= threshold)
    }

    fn is_full(&self) -> bool {
        self.need.among(self.contested).any(|item| self.judge.base[item.cell] >= self.judge.tree[item.cell].nominal)
    }

    /// Only victims in our own queue bring it back within its nominal quota, so they bound a strict attempt.
    fn could_avoid_borrowing(&self) -> bool {
        !self.judge.recorder.allows_shortcuts()
            || self.need.iter().all(|item| {
                let freed: i128 =
                    self.candidates(self.queue).map(|candidate| i128::from(candidate.charge.amount(item.cell))).sum();
                self.judge.base[item.cell] - freed + i128::from(item.amount) <= self.judge.tree[item.cell].nominal
            })
    }

    /// Our sides whose siblings may lose a workload to us, each with whether we are entitled there (rule CP2).
    fn open_sides(&mut self) -> SmallVec<[(NodeId, Rc<Rivals>, bool); 4]> {
        let (tree, mut sides) = (self.judge.tree, SmallVec::new());
        let cover = self.judge.base.cover(tree, self.queue, self.need);
        let by_priority = self.preemption.reclaim_within_cohort == PreemptionPolicy::LowerPriority;
        let guarded_may_fall =
            self.within_nominal || ((self.may_outrank() || !self.is_full()) && self.could_avoid_borrowing());
        let mut entitled = false;
        for side in tree.path(self.queue) {
            let Some(cohort) = tree[side].parent else { break };
            entitled |= cover == Some(side);
            let rivals = self.judge.rivals(cohort, self.contested);
            let reachable = !(by_priority && rivals.lowest_priority >= self.preemptor.priority)
                && (entitled || guarded_may_fall || self.outranks(rivals.lowest_priority));
            if reachable || !self.judge.recorder.allows_shortcuts() {
                sides.push((side, rivals, entitled));
            }
        }
        sides
    }

    /// In any other queue.
    pub fn nobody_exposed(&mut self) -> bool {
        self.open_sides().iter().all(|(side, rivals, _)| rivals.beside(*side).next().is_none())
    }

    fn exposed(&mut self) -> Exposed {
        let mut exposed = Exposed::default();
        if !self.may_reclaim() {
            return exposed;
        }
        for (side, rivals, entitled) in self.open_sides() {
            let queues = if entitled { &mut exposed.entitled } else { &mut exposed.others };
            for rival in rivals.beside(side) {
                self.judge.exposed_queues(rival, self.contested, queues);
            }
        }
        exposed.entitled.retain(|queue| self.candidates(*queue).next().is_some());
        exposed.others.retain(|queue| self.candidates(*queue).next().is_some());
        exposed
    }

    /// Goes through the candidates of some queues, merged in the order of rule V3, until the goal is met.
    fn walk(&mut self, queues: &[NodeId], entitled: bool, attempt: Attempt, goal: Goal) -> bool {
        let mut lists: Vec<_> = queues.iter().map(|queue| self.list(*queue)).collect();
        let firsts = lists.iter_mut().enumerate().filter_map(|(index, list)| Some(Reverse((list.peek()?.0, index))));
        let mut heap: BinaryHeap<_> = firsts.collect();
        while let Some(Reverse((_, index))) = heap.pop() {
            let Some((_, candidate)) = lists[index].next() else { continue };
            // Usage only falls, so a queue that is back within its quota stays there.
            if !self.is_exposed(candidate.queue) {
                self.note(candidate, || CandidateVerdict::NotBorrowing);
                continue;
            }
            heap.extend(lists[index].peek().map(|(order, _)| Reverse((*order, index))));
            match self.classify(candidate, entitled, attempt) {
                Some(victim) => self.take(victim),
                None => {
                    self.note(candidate, || CandidateVerdict::Guarded);
                    continue;
                }
            }
            if self.meets(goal) {
                return true;
            }
        }
        false
    }

    /// Rules CP3 and V6. `None` if this attempt may not take the candidate.
    fn classify(&self, candidate: &'a Candidate, entitled: bool, attempt: Attempt) -> Option<Victim<'a>> {
        let (reason, rule) = if candidate.queue == self.queue {
            return Some(Victim::own(candidate));
        } else if entitled && !self.within_nominal {
            (PreemptionReason::InCohortReclamation, VictimRule::WithinSubtreeQuota)
        } else if !entitled && self.outranks(candidate.order.priority) {
            (PreemptionReason::InCohortReclaimWhileBorrowing, VictimRule::Outranked)
        } else if entitled || attempt != Attempt::Borrowing {
            (PreemptionReason::InCohortReclamation, VictimRule::WithinNominalQuota)
        } else {
            return None;
        };
        Some(Victim { candidate, reason, rule })
    }
}
