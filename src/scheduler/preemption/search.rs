//! What the classical and the fair search for victims share (section V).

use std::{cmp::Reverse, iter::Peekable};

use super::request::{Victim, VictimRequest, policy_allows};
use crate::{
    model::{Millis, PreemptionPolicy, PreemptionSettings},
    scheduler::{
        context::CycleContext,
        trace::{CandidateStep, CandidateVerdict, TraceStep},
        view::TreeView,
    },
    state::{Candidate, FlavorResourceId, QuotaNodeId, VictimOrder},
};

/// One queue's candidates, each with its rank in the order of rule V3.
pub(super) type CandidateList<'a, 's> = Peekable<Box<dyn Iterator<Item = (VictimOrder, &'a Candidate)> + 's>>;

/// What must hold for a search to stop (rule V4).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SearchGoal {
    Fit,
    FitWithoutBorrowing,
}

/// Narrows the candidates of a search for cheaper victims (rule W2).
#[derive(Clone, Copy)]
pub(super) struct CostCap {
    pub limit: Millis,
    pub includes_own_queue: bool,
}

/// One search for victims while it is under way.
pub(super) struct VictimSearch<'a, 's> {
    pub context: &'s mut CycleContext<'a>,
    pub view: TreeView<'a>,
    pub request: VictimRequest<'s>,
    /// The request's contested flavor resources, or more for a bound that must hold for greater needs too.
    pub may_be_contested: &'s [FlavorResourceId],
    /// The preemption policies of the preemptor's queue.
    pub policies: &'a PreemptionSettings,
    /// Whether the preemptor stays within its queue's nominal quota (rule V7). A boosted one has the same rights
    /// (rule T9).
    pub within_nominal: bool,
    /// In the order taken. Their usage is out of the scratch usage while they are here.
    pub victims: Vec<Victim<'a>>,
    pub cost_cap: Option<CostCap>,
}

impl<'a, 's> VictimSearch<'a, 's> {
    /// A search that has taken no victim yet.
    pub fn new(context: &'s mut CycleContext<'a>, request: VictimRequest<'s>, cost_cap: Option<CostCap>) -> Self {
        let view = context.view;
        let within_nominal = context.is_boosted
            || request.need.among(request.contested).all(|item| context.base.stays_within_nominal(view.tree, item));
        let policies = &view.queue(request.queue).spec.preemption;
        Self {
            context,
            view,
            request,
            may_be_contested: request.contested,
            policies,
            within_nominal,
            victims: Vec::new(),
            cost_cap,
        }
    }

    /// Gives the victims, and puts their usage back.
    pub fn finish(self) -> Vec<Victim<'a>> {
        for victim in &self.victims {
            self.context.scratch.add(self.view.tree, &victim.candidate.resources);
        }
        self.context.trace.detail(|| TraceStep::SearchEnded { victims: Victim::keys(&self.victims, &self.view) });
        self.victims
    }

    /// Whether the preemptor's queue may preempt in other queues at all.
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

    /// Whether the preemptor's queue already uses all its nominal quota in a contested flavor resource (rule CP6).
    pub fn is_queue_full(&self) -> bool {
        let mut contested = self.request.need.among(self.request.contested);
        contested.any(|item| self.context.base[item.cell] >= self.view.tree[item.cell].nominal)
    }

    /// The policy by which the preemptor may take a queue's workloads.
    pub fn policy_for(&self, queue: QuotaNodeId) -> PreemptionPolicy {
        if queue == self.request.queue {
            self.policies.within_cluster_queue
        } else {
            self.policies.reclaim_within_cohort
        }
    }

    /// The workloads of a queue that the preemptor may take: those that its policy allows, and that hold some of what
    /// is contested (rules V2 and W2).
    ///
    /// Lower priority comes first, and then those that were admitted later, because they have least to lose (rule V3).
    pub fn candidates(&self, queue: QuotaNodeId) -> impl Iterator<Item = &'a Candidate> + use<'a, 's> {
        let TreeView { tree_state, now, cycle_id, .. } = self.view;
        let Self { request, cost_cap, .. } = *self;
        let view = self.view;
        let spares_boosted = self.spares_boosted_in(queue);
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
            for candidate in running.by_ref() {
                let VictimOrder { priority, submitted_seq, admitted } = candidate.order;
                // They come by rising priority, so the first that is too high ends the list.
                if i64::from(priority) > highest_priority {
                    break;
                }
                let was_just_admitted = admitted.0 == cycle_id;
                if !policy_allows(policy, request.preemptor, priority, submitted_seq)
                    || was_just_admitted
                    || (spares_boosted && view.workload(candidate.slot).is_boosted_at(now))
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
            None
        })
    }

    /// Whether some workload is boosted, and the preemptor may take no such workload of a queue (rules T9 and T10).
    pub fn spares_boosted_in(&self, queue: QuotaNodeId) -> bool {
        (self.context.is_boosted || queue == self.request.queue) && self.view.has_boosts()
    }

    /// The candidates of a queue in the order in which they are tried (rules V3, A6 and T10).
    pub fn list(&self, queue: QuotaNodeId) -> CandidateList<'a, 's> {
        let by_usage = self.view.tree[queue].orders_by_usage();
        let list: Box<dyn Iterator<Item = _>> = if by_usage || self.view.has_boosts() {
            // The queue keeps its ranks against other queues. The workloads whose LocalQueue has used most take the first,
            // and boosted ones the last.
            let view = self.view;
            let ranks = self.candidates(queue).map(|candidate| candidate.order);
            let mut candidates: Vec<&Candidate> = self.candidates(queue).collect();
            candidates.sort_by_cached_key(|candidate| {
                let workload = view.workload(candidate.slot);
                (workload.is_boosted_at(view.now), by_usage.then(|| Reverse(view.state.local_queue_usage_of(workload))))
            });
            Box::new(ranks.zip(candidates))
        } else {
            Box::new(self.candidates(queue).map(|candidate| (candidate.order, candidate)))
        };
        list.peekable()
    }

    /// Whether a queue's workloads can be taken from outside. That is so while the queue, and each Cohort above it on
    /// its side, is over quota, with the victims so far taken out (rule CP1). The preemptor's own queue is always
    /// exposed.
    pub fn is_exposed(&self, queue: QuotaNodeId) -> bool {
        if queue == self.request.queue {
            return true;
        }
        let tree = self.view.tree;
        let (_, their_side) = tree.sides(self.request.queue, queue);
        let levels = 1 + tree[queue].depth - tree[their_side].depth;
        tree.path(queue).take(levels as usize).all(|node| self.is_over_quota(node))
    }

    /// Whether a quota node is over quota in a contested flavor resource, by the scratch usage.
    pub fn is_over_quota(&self, node: QuotaNodeId) -> bool {
        let flavor_resources = self.request.need.among(self.request.contested).map(|item| item.flavor_resource);
        self.context.scratch.over_quota(self.view.tree, node, flavor_resources)
    }

    /// Whether the victims so far are enough.
    pub fn meets(&self, goal: SearchGoal) -> bool {
        let scratch = &self.context.scratch;
        let tree = self.view.tree;
        scratch.fits(tree, self.request.need)
            && (goal == SearchGoal::Fit
                || self.request.need.iter().all(|item| scratch.stays_within_nominal(tree, item)))
    }

    /// Measures the scratch usage with the need added, as all shares are (rule FP2).
    pub fn with_need<T>(&mut self, measure: impl FnOnce(&mut Self) -> T) -> T {
        self.context.scratch.add(self.view.tree, self.request.need);
        let result = measure(self);
        self.context.scratch.remove(self.view.tree, self.request.need);
        result
    }

    /// Makes a candidate a victim, and takes its usage out.
    pub fn take(&mut self, victim: Victim<'a>) {
        self.context.scratch.remove(self.view.tree, &victim.candidate.resources);
        self.note(victim.candidate, || CandidateVerdict::Taken);
        self.victims.push(victim);
    }

    /// Forgets all victims, and puts their usage back.
    pub fn give_all_back(&mut self) {
        for victim in std::mem::take(&mut self.victims) {
            self.context.scratch.add(self.view.tree, &victim.candidate.resources);
            self.note(victim.candidate, || CandidateVerdict::GivenBack);
        }
    }

    /// Spares each victim without which the goal is still met (rule V5).
    ///
    /// A large victim that came late can make earlier ones needless. The last victim is always needed, because the goal
    /// was not met before it.
    pub fn spare_unneeded_victims(&mut self, goal: SearchGoal) {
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
            if self.meets(SearchGoal::Fit) {
                return self.spare_unneeded_victims(SearchGoal::Fit);
            }
        }
        self.give_all_back();
    }

    /// Notes a verdict on a candidate in the trace.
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
}
