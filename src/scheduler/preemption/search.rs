//! What the classical and the fair search for victims share (section V).

use std::{cmp::Reverse, iter::Peekable};

use super::protection::Waiver;
use crate::{
    model::{Millis, Preemption, PreemptionPolicy, PreemptionReason, Seq, Time, VictimRule, WorkloadKey},
    scheduler::{
        context::CycleContext,
        trace::{CandidateStep, CandidateVerdict, TraceStep},
        view::TreeView,
    },
    state::{Candidate, FlavorResourceId, QuotaNodeId, ResourceVector, VictimOrder, Workload},
};

/// One queue's candidates, each with its place in the order of rule V3.
pub(super) type CandidateList<'a, 's> = Peekable<Box<dyn Iterator<Item = (VictimOrder, &'a Candidate)> + 's>>;

/// What a search is given (rule V1).
#[derive(Clone, Copy)]
pub(in crate::scheduler) struct Request<'a, 's> {
    pub preemptor: &'a Workload,
    pub queue: QuotaNodeId,
    /// The pairs in which the need does not fit.
    pub contested: &'s [FlavorResourceId],
    pub need: &'s ResourceVector,
    pub waiver: Waiver,
}

impl Request<'_, '_> {
    /// How many times larger a candidate is than the need, in the contested pair where that is most; at least 1.
    pub fn relative_size(&self, candidate: &Candidate) -> f64 {
        let mut size: f64 = 1.0;
        for needed in self.need.among(self.contested).filter(|item| item.amount > 0) {
            if let Some(used) = candidate.resources.iter().find(|item| item.flavor_resource == needed.flavor_resource) {
                size = size.max(used.amount as f64 / needed.amount as f64);
            }
        }
        size
    }

    /// What preempting a candidate costs, in milliseconds (rule W1).
    pub fn cost(&self, candidate: &Candidate, now: Time) -> f64 {
        candidate.unsaved_time(now).0 as f64 * self.relative_size(candidate)
    }
}

#[derive(Clone, Copy)]
pub(in crate::scheduler) struct Victim<'a> {
    pub candidate: &'a Candidate,
    pub reason: PreemptionReason,
    pub rule: VictimRule,
}

impl<'a> Victim<'a> {
    pub fn in_own_queue(candidate: &'a Candidate) -> Self {
        Self { candidate, reason: PreemptionReason::InClusterQueue, rule: VictimRule::WithinClusterQueue }
    }

    pub fn keys(victims: &[Self], view: &TreeView<'_>) -> Vec<WorkloadKey> {
        victims.iter().map(|victim| view.workload(victim.candidate.slot).key().clone()).collect()
    }
}

/// What must hold for a search to stop (rule V4).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    Fit,
    FitWithoutBorrowing,
}

/// Narrows the candidates of a search for cheaper victims (rule W2).
#[derive(Clone, Copy)]
pub(super) struct CostCap {
    pub limit: Millis,
    pub includes_own_queue: bool,
}

pub(super) struct Search<'a, 's> {
    pub context: &'s mut CycleContext<'a>,
    pub view: TreeView<'a>,
    pub request: Request<'a, 's>,
    /// The preemption policies of the preemptor's queue.
    pub policies: &'a Preemption,
    /// Whether the preemptor stays within its queue's nominal quota (rule V7).
    pub within_nominal: bool,
    /// In the order taken. Their usage is out of the scratch usage while they are here.
    pub victims: Vec<Victim<'a>>,
    cost_cap: Option<CostCap>,
}

impl<'a, 's> Search<'a, 's> {
    pub fn new(context: &'s mut CycleContext<'a>, request: Request<'a, 's>, cost_cap: Option<CostCap>) -> Self {
        let view = context.view;
        let within_nominal =
            request.need.among(request.contested).all(|item| context.base.stays_within_nominal(view.tree, item));
        let policies = &view.queue(request.queue).spec.preemption;
        Self { context, view, request, policies, within_nominal, victims: Vec::new(), cost_cap }
    }

    /// Gives the victims, and puts their usage back.
    pub fn finish(self) -> Vec<Victim<'a>> {
        for victim in &self.victims {
            self.context.scratch.add(self.view.tree, &victim.candidate.resources);
        }
        self.context.trace.detail(|| TraceStep::SearchEnded { victims: Victim::keys(&self.victims, &self.view) });
        self.victims
    }

    pub fn may_reclaim(&self) -> bool {
        self.policies.reclaim_within_cohort != PreemptionPolicy::Never
    }

    /// Whether the preemptor's queue has `borrowWithinCohort`.
    pub fn may_outrank(&self) -> bool {
        self.policies.borrow_within_cohort.policy != PreemptionPolicy::Never
    }

    /// Whether `borrowWithinCohort` lets the preemptor take the place of a workload of this priority (rule CP3).
    pub fn outranks(&self, priority: i32) -> bool {
        let threshold = self.policies.borrow_within_cohort.max_priority_threshold;
        self.may_outrank()
            && priority < self.request.preemptor.priority
            && threshold.is_none_or(|threshold| priority <= threshold)
    }

    /// Whether the preemptor's queue already uses its nominal quota in a contested pair (rule CP6).
    pub fn is_queue_full(&self) -> bool {
        let mut contested = self.request.need.among(self.request.contested);
        contested.any(|item| self.context.base[item.cell] >= self.view.tree[item.cell].nominal)
    }

    fn policy_for(&self, queue: QuotaNodeId) -> PreemptionPolicy {
        if queue == self.request.queue {
            self.policies.within_cluster_queue
        } else {
            self.policies.reclaim_within_cohort
        }
    }

    /// The candidates of a queue (rules V2 and W2), in the order of rule V3.
    pub fn candidates(&self, queue: QuotaNodeId) -> impl Iterator<Item = &'a Candidate> + use<'a, 's> {
        let TreeView { tree_state, now, stamp, .. } = self.view;
        let Self { request, cost_cap, .. } = *self;
        let is_left_out = self.view.queue(queue).inactive.is_some()
            || (queue == request.queue && cost_cap.is_some_and(|cap| !cap.includes_own_queue));
        let policy = if is_left_out { PreemptionPolicy::Never } else { self.policy_for(queue) };
        let mut highest_priority = match policy {
            PreemptionPolicy::Never => i64::MIN,
            PreemptionPolicy::LowerPriority => i64::from(request.preemptor.priority) - 1,
            PreemptionPolicy::LowerOrNewerEqualPriority => request.preemptor.priority.into(),
            PreemptionPolicy::Any => i64::MAX,
        };
        let mut running = tree_state.queue(queue).running.values();
        std::iter::from_fn(move || {
            loop {
                // They come by rising priority, so the first that is too high ends the list.
                let candidate = running.next().filter(|next| i64::from(next.order.priority) <= highest_priority)?;
                let VictimOrder { priority, submitted_seq, admitted } = candidate.order;
                if !policy_allows(policy, request.preemptor, priority, submitted_seq)
                    || admitted.0 == stamp
                    || !candidate.resources.uses_any(request.contested)
                {
                    continue;
                }
                if cost_cap.is_none_or(|cap| request.cost(candidate, now) <= cap.limit.0 as f64) {
                    return Some(candidate);
                }
                // A workload is never taken in place of a costlier one of lower priority.
                highest_priority = priority.into();
            }
        })
    }

    /// The candidates of a queue in the order in which they are tried (rules V3 and A6).
    pub fn list(&self, queue: QuotaNodeId) -> CandidateList<'a, 's> {
        let list: Box<dyn Iterator<Item = _>> = if self.view.tree[queue].orders_by_usage() {
            // The places stay, and the workloads whose LocalQueue has used most take the first of them.
            let view = self.view;
            let places = self.candidates(queue).map(|candidate| candidate.order);
            let mut candidates: Vec<&Candidate> = self.candidates(queue).collect();
            candidates.sort_by_cached_key(|candidate| {
                Reverse(view.state.local_queue_usage_of(view.workload(candidate.slot)))
            });
            Box::new(places.zip(candidates))
        } else {
            Box::new(self.candidates(queue).map(|candidate| (candidate.order, candidate)))
        };
        list.peekable()
    }

    /// Whether a queue and each cohort between it and the preemptor's side are over quota, with the victims so far
    /// taken out (rule CP1). The preemptor's own queue is always exposed.
    pub fn is_exposed(&self, queue: QuotaNodeId) -> bool {
        if queue == self.request.queue {
            return true;
        }
        let tree = self.view.tree;
        let (_, their_side) = tree.sides(self.request.queue, queue);
        let levels = 1 + tree[queue].depth - tree[their_side].depth;
        tree.path(queue).take(levels as usize).all(|node| self.is_over_quota(node))
    }

    /// Whether a node is over quota in a contested pair of the need.
    pub fn is_over_quota(&self, node: QuotaNodeId) -> bool {
        let flavor_resources = self.request.need.among(self.request.contested).map(|item| item.flavor_resource);
        self.context.scratch.over_quota(self.view.tree, node, flavor_resources)
    }

    pub fn meets(&self, goal: Goal) -> bool {
        let scratch = &self.context.scratch;
        let tree = self.view.tree;
        scratch.fits(tree, self.request.need)
            && (goal == Goal::Fit || self.request.need.iter().all(|item| scratch.stays_within_nominal(tree, item)))
    }

    /// Looks at the scratch usage with the need added, which is how shares are measured (rule FP2).
    pub fn with_need<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> T {
        self.context.scratch.add(self.view.tree, self.request.need);
        let seen = look(self);
        self.context.scratch.remove(self.view.tree, self.request.need);
        seen
    }

    pub fn take(&mut self, victim: Victim<'a>) {
        self.context.scratch.remove(self.view.tree, &victim.candidate.resources);
        self.note(victim.candidate, || CandidateVerdict::Taken);
        self.victims.push(victim);
    }

    pub fn give_all_back(&mut self) {
        for victim in std::mem::take(&mut self.victims) {
            self.context.scratch.add(self.view.tree, &victim.candidate.resources);
            self.note(victim.candidate, || CandidateVerdict::GivenBack);
        }
    }

    /// Spares each victim without which the goal is still met (rule V5).
    pub fn fill_back(&mut self, goal: Goal) {
        for index in (0..self.victims.len().saturating_sub(1)).rev() {
            let candidate = self.victims[index].candidate;
            self.context.scratch.add(self.view.tree, &candidate.resources);
            if self.meets(goal) {
                self.victims.remove(index);
                self.note(candidate, || CandidateVerdict::Spared);
            } else {
                self.context.scratch.remove(self.view.tree, &candidate.resources);
            }
        }
    }

    /// A whole search among the candidates of the preemptor's own queue.
    pub fn search_own_queue(&mut self) {
        for (_, candidate) in self.list(self.request.queue) {
            self.take(Victim::in_own_queue(candidate));
            if self.meets(Goal::Fit) {
                return self.fill_back(Goal::Fit);
            }
        }
        self.give_all_back();
    }

    pub fn note(&mut self, candidate: &Candidate, verdict: impl FnOnce() -> CandidateVerdict) {
        let view = &self.view;
        self.context.trace.detail(|| {
            TraceStep::Candidate(CandidateStep {
                workload: view.workload(candidate.slot).key().clone(),
                cluster_queue: view.queue_name(candidate.queue),
                priority: candidate.order.priority,
                admitted_at: candidate.admitted_at,
                verdict: verdict(),
            })
        });
    }

    pub fn note_beginning(&mut self, trial: bool) {
        self.context.trace.detail(|| TraceStep::SearchBegan {
            trial,
            contested: self
                .request
                .contested
                .iter()
                .map(|flavor_resource| self.view.tree[*flavor_resource].clone())
                .collect(),
            within_nominal: self.within_nominal,
            cost_cap: self.cost_cap.map(|cap| cap.limit),
        });
    }

    /// Gives a first verdict to all who hold contested quota. A search meets few of them, and people ask about all.
    pub fn note_holders(&mut self) {
        if !self.context.trace.is_detailed() {
            return;
        }
        let TreeView { tree_state, tree, now, .. } = self.view;
        let request = self.request;
        for queue in tree.node_ids().filter(|node| !tree_state.queue(*node).running.is_empty()) {
            let policy = self.policy_for(queue);
            let is_exposed = self.is_exposed(queue);
            let mut listed = self.candidates(queue).peekable();
            for holder in
                tree_state.queue(queue).running.values().filter(|holder| holder.resources.uses_any(request.contested))
            {
                let is_listed = listed.next_if(|candidate| candidate.slot == holder.slot).is_some();
                let cost = request.cost(holder, now);
                let verdict = match self.cost_cap {
                    _ if !is_exposed => CandidateVerdict::NotBorrowing,
                    _ if !policy_allows(
                        policy,
                        request.preemptor,
                        holder.order.priority,
                        holder.order.submitted_seq,
                    ) =>
                    {
                        CandidateVerdict::ExcludedByPolicy { policy, same_queue: queue == request.queue }
                    }
                    _ if self.view.queue(queue).inactive.is_some() => continue,
                    Some(cap) if cost > cap.limit.0 as f64 => {
                        CandidateVerdict::AboveCostCap { cost: Millis(cost as i64), cap: cap.limit }
                    }
                    Some(_) if !is_listed => CandidateVerdict::NoSubstitute,
                    _ => CandidateVerdict::Listed,
                };
                self.note(holder, || verdict);
            }
        }
    }
}

/// Whether a policy lets a workload preempt another of this priority and age (rule V2).
pub(in crate::scheduler) fn policy_allows(
    policy: PreemptionPolicy,
    preemptor: &Workload,
    priority: i32,
    submitted_seq: Seq,
) -> bool {
    match policy {
        PreemptionPolicy::Never => false,
        PreemptionPolicy::LowerPriority => priority < preemptor.priority,
        PreemptionPolicy::LowerOrNewerEqualPriority => {
            priority < preemptor.priority || (priority == preemptor.priority && submitted_seq > preemptor.submitted_seq)
        }
        PreemptionPolicy::Any => true,
    }
}
