//! What the two searches for victims share (section V), and the limit that makes them settle (rule L1).

use std::{cmp::Reverse, iter::Peekable};

use smallvec::SmallVec;

use super::{CandidateStep, CandidateVerdict, Step, judge::Judge, targets::Leaping};
use crate::{
    model::{Preemption, PreemptionPolicy, PreemptionReason, VictimRule, WorkloadKey},
    state::{Candidate, Charge, NodeId, PairId, State, VictimOrder, Workload},
};

/// Rule L1.
pub const MAX_TRIES: u32 = 2;
const MAX_TRIES_WITHIN_NOMINAL: u32 = 4;

pub(super) type Contested = SmallVec<[PairId; 4]>;

/// One queue's candidates, each with its place in the order of rule V3.
pub(super) type List<'a, 's> = Peekable<Box<dyn Iterator<Item = (VictimOrder, &'a Candidate)> + 's>>;

#[derive(Clone, Copy)]
pub(super) struct Victim<'a> {
    pub candidate: &'a Candidate,
    pub reason: PreemptionReason,
    pub rule: VictimRule,
}

impl<'a> Victim<'a> {
    pub fn own(candidate: &'a Candidate) -> Self {
        Self { candidate, reason: PreemptionReason::InClusterQueue, rule: VictimRule::WithinClusterQueue }
    }

    pub fn keys(victims: &[Self], state: &State) -> Vec<WorkloadKey> {
        victims.iter().map(|victim| state.workloads()[victim.candidate.slot].key().clone()).collect()
    }
}

/// What must hold for a search to stop (rule V4).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    Fit,
    FitWithoutBorrowing,
}

pub(super) struct Search<'a, 's> {
    pub judge: &'s mut Judge<'a>,
    pub preemptor: &'a Workload,
    pub queue: NodeId,
    pub preemption: &'a Preemption,
    pub contested: &'s [PairId],
    pub need: &'s Charge,
    /// Rule V7.
    pub within_nominal: bool,
    pub leaping: Leaping,
    /// In the order taken. Their usage is out of the scratch copy while they are here.
    pub victims: Vec<Victim<'a>>,
}

impl<'a> Judge<'a> {
    /// Victims that make room for the whole need, or none (rule V1).
    pub fn search(
        &mut self,
        preemptor: &'a Workload,
        queue: NodeId,
        contested: &[PairId],
        need: &Charge,
        trial: bool,
    ) -> Vec<Victim<'a>> {
        let (tree, state) = (self.tree, self.state);
        let mut search = Search::new(self, preemptor, queue, contested, need);
        let (pairs, within_nominal) =
            (|| contested.iter().map(|pair| tree[*pair].clone()).collect(), search.within_nominal);
        search.judge.recorder.detail(|| Step::SearchBegan { trial, contested: pairs(), within_nominal });
        search.run();
        let victims = search.victims;
        victims.iter().for_each(|victim| self.scratch.add(tree, &victim.candidate.charge));
        self.recorder.detail(|| Step::SearchEnded { victims: Victim::keys(&victims, state) });
        victims
    }
}

impl<'a, 's> Search<'a, 's> {
    pub fn new(
        judge: &'s mut Judge<'a>,
        preemptor: &'a Workload,
        queue: NodeId,
        contested: &'s [PairId],
        need: &'s Charge,
    ) -> Self {
        let within_nominal = need.among(contested).all(|item| judge.base.stays_within_nominal(judge.tree, item));
        let preemption = &judge.queue(queue).spec.preemption;
        let may_leap = judge.recorder.allows_shortcuts() && !within_nominal;
        let leaping = if may_leap { Leaping::Allowed } else { Leaping::Forbidden };
        Self { judge, preemptor, queue, preemption, contested, need, within_nominal, leaping, victims: Vec::new() }
    }

    fn run(&mut self) {
        let tries = self.preemptor.tries;
        if tries >= if self.within_nominal { MAX_TRIES_WITHIN_NOMINAL } else { MAX_TRIES } {
            return self.judge.recorder.detail(|| Step::OutOfTries { tries });
        }
        if self.judge.recorder.is_detailed() {
            self.note_holders();
        }
        if self.judge.recorder.allows_shortcuts() && self.is_hopeless() {
            return;
        }
        if self.judge.policy.fair_sharing { self.fair() } else { self.classical() }
    }

    /// Whether no first victim can be found. Most searches end here, without a list having been made.
    pub fn is_hopeless(&mut self) -> bool {
        let nobody_elsewhere = if self.judge.policy.fair_sharing { Self::no_fair_victim } else { Self::nobody_exposed };
        self.candidates(self.queue).next().is_none() && (!self.may_reclaim() || nobody_elsewhere(self))
    }

    pub fn may_reclaim(&self) -> bool {
        self.preemption.reclaim_within_cohort != PreemptionPolicy::Never
    }

    fn policy_for(&self, queue: NodeId) -> PreemptionPolicy {
        if queue == self.queue { self.preemption.within_cluster_queue } else { self.preemption.reclaim_within_cohort }
    }

    /// The candidates of a queue (rule V2), in the order of rule V3.
    pub fn candidates(&self, queue: NodeId) -> impl Iterator<Item = &'a Candidate> + use<'a, 's> {
        let (policy, preemptor) = (self.policy_for(queue), self.preemptor);
        let (contested, stamp) = (self.contested, self.judge.stamp);
        let active = self.judge.queue(queue).inactive.is_none();
        // They come by rising priority, so the first that is too high ends the list.
        let low_enough = move |candidate: &&Candidate| match policy {
            _ if !active => false,
            PreemptionPolicy::LowerOrNewerEqualPriority => candidate.order.priority <= preemptor.priority,
            _ => allows(policy, preemptor, candidate),
        };
        self.judge.book.queue(queue).running.values().take_while(low_enough).filter(move |candidate| {
            allows(policy, preemptor, candidate)
                && candidate.order.admitted.0 != stamp
                && candidate.charge.uses_any(contested)
        })
    }

    pub fn list(&self, queue: NodeId) -> List<'a, 's> {
        let places = self.candidates(queue).map(|candidate| candidate.order);
        let list: Box<dyn Iterator<Item = _>> = if self.judge.tree[queue].orders_by_usage() {
            // Rule A6: the places stay, and those whose LocalQueue has used most take the first of them.
            let (state, mut candidates) = (self.judge.state, Vec::from_iter(self.candidates(queue)));
            candidates
                .sort_by_cached_key(|candidate| Reverse(state.rank_of_local_queue(&state.workloads()[candidate.slot])));
            Box::new(places.zip(candidates))
        } else {
            Box::new(self.candidates(queue).map(|candidate| (candidate.order, candidate)))
        };
        list.peekable()
    }

    /// The nodes above a queue, and the queue, that are not above ours.
    fn other_side(&self, queue: NodeId) -> impl Iterator<Item = NodeId> + use<'a> {
        let tree = self.judge.tree;
        let levels =
            if queue == self.queue { 0 } else { 1 + tree[queue].depth - tree[tree.sides(self.queue, queue).1].depth };
        tree.path(queue).take(levels as usize)
    }

    /// Rule CP1, with the victims so far taken out.
    pub fn is_exposed(&self, queue: NodeId) -> bool {
        self.other_side(queue).all(|node| self.over_quota(node))
    }

    /// In a contested pair of the need.
    pub fn over_quota(&self, node: NodeId) -> bool {
        self.judge.scratch.over_quota(self.judge.tree, node, self.need.among(self.contested).map(|item| item.pair))
    }

    pub fn meets(&self, goal: Goal) -> bool {
        let Judge { scratch, tree, .. } = &*self.judge;
        scratch.fits(tree, self.need)
            && (goal == Goal::Fit || self.need.iter().all(|item| scratch.stays_within_nominal(tree, item)))
    }

    pub fn take(&mut self, victim: Victim<'a>) {
        self.judge.scratch.remove(self.judge.tree, &victim.candidate.charge);
        self.note(victim.candidate, || CandidateVerdict::Taken);
        self.victims.push(victim);
    }

    pub fn undo(&mut self) {
        for victim in std::mem::take(&mut self.victims) {
            self.judge.scratch.add(self.judge.tree, &victim.candidate.charge);
            self.note(victim.candidate, || CandidateVerdict::GivenBack);
        }
    }

    /// Rule V5.
    pub fn fill_back(&mut self, goal: Goal) {
        for index in (0..self.victims.len().saturating_sub(1)).rev() {
            let candidate = self.victims[index].candidate;
            self.judge.scratch.add(self.judge.tree, &candidate.charge);
            if self.meets(goal) {
                self.victims.remove(index);
                self.note(candidate, || CandidateVerdict::Spared);
            } else {
                self.judge.scratch.remove(self.judge.tree, &candidate.charge);
            }
        }
    }

    /// A search among the candidates of the preemptor's own queue.
    pub fn own_queue_only(&mut self) {
        for (_, candidate) in self.list(self.queue) {
            self.take(Victim::own(candidate));
            if self.meets(Goal::Fit) {
                return self.fill_back(Goal::Fit);
            }
        }
        self.undo();
    }

    pub fn note(&mut self, candidate: &Candidate, verdict: impl FnOnce() -> CandidateVerdict) {
        if self.judge.recorder.is_detailed() {
            let step = CandidateStep {
                workload: self.judge.state.workloads()[candidate.slot].key().clone(),
                cluster_queue: self.judge.queue_name(candidate.queue),
                priority: candidate.order.priority,
                admitted_at: candidate.admitted_at,
                verdict: verdict(),
            };
            self.judge.recorder.detail(|| Step::Candidate(step));
        }
    }

    /// A search meets few of those who hold the contested quota, and people ask about all of them.
    fn note_holders(&mut self) {
        let (book, contested) = (self.judge.book, self.contested);
        let running = book.tree.node_ids().flat_map(|node| book.queue(node).running.values());
        for candidate in running.filter(|candidate| candidate.charge.uses_any(contested)) {
            let (policy, same_queue) = (self.policy_for(candidate.queue), candidate.queue == self.queue);
            if !self.is_exposed(candidate.queue) {
                self.note(candidate, || CandidateVerdict::NotBorrowing);
            } else if !allows(policy, self.preemptor, candidate) {
                self.note(candidate, || CandidateVerdict::ExcludedByPolicy { policy, same_queue });
            } else if self.judge.queue(candidate.queue).inactive.is_none() {
                self.note(candidate, || CandidateVerdict::Listed);
            }
        }
    }
}

fn allows(policy: PreemptionPolicy, preemptor: &Workload, candidate: &Candidate) -> bool {
    let VictimOrder { priority, age, .. } = candidate.order;
    match policy {
        PreemptionPolicy::Never => false,
        PreemptionPolicy::LowerPriority => priority < preemptor.priority,
        PreemptionPolicy::LowerOrNewerEqualPriority => {
            priority < preemptor.priority || (priority == preemptor.priority && age > preemptor.age)
        }
        PreemptionPolicy::Any => true,
    }
}
