//! Gives flavors to a workload's pod sets (section F).

use smallvec::SmallVec;

use super::{AssignedAmount, Nomination, Nominee, verdict::ResourceVerdict};
use crate::{
    model::{Amount, PodSet, PreemptionPolicy},
    scheduler::{
        context::CycleContext,
        preemption::{self, ProtectionWaiver, SearchPurpose, Victim, VictimRequest},
        trace::{AssignmentMode, FlavorTrial, FlavorVerdict, TraceStep},
    },
    state::{
        CellId, FlavorMismatch, FlavorOption, FlavorOptions, QuotaNodeId, ResourceGroupOptions, ResourceVector,
        WideAmount, figure,
    },
};

/// The nomination of a workload with `cut` pods fewer than it asks for.
///
/// Pod sets choose in order (rule F1). An earlier one may take the only flavor that a later one can use, so a pod set
/// that got none has one more chance, in which it chooses first (rule F12).
pub(super) fn assign<'a>(context: &mut CycleContext<'a>, nominee: Nominee<'a, '_>, cut: u32) -> Box<Nomination<'a>> {
    let workload = nominee.workload;
    let honours_protection = nominee.waiver == ProtectionWaiver::None;
    context.trace.detail(|| TraceStep::Assigning { workload: workload.key().clone(), cut, honours_protection });
    let pod_sets = &workload.submission.pod_sets;
    let (mut nomination, failed) = FlavorAssigner::new(context, nominee, cut).assign_in_order(0..pod_sets.len());
    if let Some(failed) = failed
        && failed > 0
    {
        context.trace.detail(|| TraceStep::PodSetMovedFirst { pod_set: pod_sets[failed].name.clone() });
        let reordered = std::iter::once(failed).chain((0..pod_sets.len()).filter(|index| *index != failed));
        if let (second, None) = FlavorAssigner::new(context, nominee, cut).assign_in_order(reordered) {
            nomination = second;
        }
    }
    let view = &context.view;
    context.trace.detail(|| TraceStep::Nominated {
        workload: workload.key().clone(),
        mode: nomination.mode,
        borrowing_height: nomination.height,
        victims: Victim::keys(&nomination.victims, view),
    });
    nomination
}

/// A workload may always preempt for what its queue, or a Cohort below the root, has quota for. Beyond that it would
/// preempt in order to borrow, which the queue must have asked for (rule F6).
pub(super) fn may_preempt_for(context: &CycleContext<'_>, queue: QuotaNodeId, cell: CellId, amount: Amount) -> bool {
    let CycleContext { view, base, .. } = context;
    let preemption = &view.queue(queue).spec.preemption;
    context.is_boosted
        || WideAmount::from(amount) <= view.tree[cell].nominal
        || preemption.borrow_within_cohort.policy != PreemptionPolicy::Never
        || (view.policy.fair_sharing && preemption.reclaim_within_cohort != PreemptionPolicy::Never)
        || base.covered_below_root(view.tree, cell, amount)
}

/// A flavor, with a verdict for each of its cells.
struct JudgedFlavor<'o> {
    option: &'o FlavorOption,
    verdicts: SmallVec<[ResourceVerdict; 4]>,
}

/// A search for victims in one flavor resource alone.
struct FinishedTrial<'a> {
    need: ResourceVector,
    victims: Vec<Victim<'a>>,
}

/// Gives flavors to a workload's pod sets, one after the other.
struct FlavorAssigner<'a, 'c> {
    context: &'c mut CycleContext<'a>,
    options: &'c FlavorOptions,
    waiver: ProtectionWaiver,
    nomination: Box<Nomination<'a>>,
    /// Most workloads need only one flavor resource, and then their last trial was already their whole search.
    last_trial: Option<FinishedTrial<'a>>,
}

impl<'a, 'c> FlavorAssigner<'a, 'c> {
    fn new(context: &'c mut CycleContext<'a>, nominee: Nominee<'a, 'c>, cut: u32) -> Self {
        let nomination = Nomination::unassigned(nominee, cut);
        Self { context, options: nominee.options, waiver: nominee.waiver, nomination, last_trial: None }
    }

    /// The nomination, and the index of the pod set that got no flavor, if one did not (rule F11).
    fn assign_in_order(mut self, order: impl Iterator<Item = usize>) -> (Box<Nomination<'a>>, Option<usize>) {
        for index in order {
            if !self.assign_pod_set(index) {
                return (self.nomination, Some(index));
            }
        }
        if self.nomination.contested.is_empty() {
            self.nomination.mode = AssignmentMode::Fit;
        } else {
            self.nomination.mode = AssignmentMode::Preempt;
            self.nomination.victims = self.victims_for_whole_need();
        }
        (self.nomination, None)
    }

    fn victims_for_whole_need(&mut self) -> Vec<Victim<'a>> {
        let need = self.nomination.need();
        if let Some(trial) = self.last_trial.take()
            && trial.need == need
            && self.context.may_prune()
        {
            return trial.victims;
        }
        preemption::find_victims(self.context, self.nomination.request(&need, self.waiver), SearchPurpose::Nomination)
    }

    /// Returns whether the pod set got its flavors. One that did not contributes nothing (rule F11).
    fn assign_pod_set(&mut self, pod_set_index: usize) -> bool {
        let tree = self.context.view.tree;
        let pod_set = &self.nomination.workload.submission.pod_sets[pod_set_index];
        let options = &self.options.0[pod_set_index];
        let count = self.nomination.pod_count(pod_set);
        if let Some(resource) = &options.uncovered
            && count > 0
        {
            self.context
                .trace
                .detail(|| TraceStep::ResourceNotCovered { pod_set: pod_set.name.clone(), resource: resource.clone() });
            return false;
        }
        let mut picked = SmallVec::<[(AssignedAmount, ResourceVerdict); 4]>::new();
        for group in &options.groups {
            let Some(flavor) = self.pick_flavor(pod_set, group) else { return false };
            for ((cell, per_pod), verdict) in
                flavor.option.cells(&tree[self.nomination.queue]).zip(&group.per_pod).zip(flavor.verdicts)
            {
                let amount = per_pod.saturating_mul(count.into());
                picked.push((AssignedAmount { pod_set_index, cell, amount }, verdict));
            }
        }
        let nomination = &mut self.nomination;
        for (assigned, verdict) in picked {
            let flavor_resource = tree[assigned.cell].flavor_resource;
            if verdict.kind != FlavorVerdict::Fit && !nomination.contested.contains(&flavor_resource) {
                nomination.contested.push(flavor_resource);
            }
            nomination.height = nomination.height.max(verdict.height);
            nomination.usage.add(tree, assigned.cell, assigned.amount);
            nomination.assigned.push(assigned);
        }
        true
    }

    /// Picks the first flavor of a resource group that is good enough to stop at, or else the first of the best. A
    /// flavor is as good as its worst resource (rules F9 and F10).
    fn pick_flavor<'o>(&mut self, pod_set: &PodSet, group: &'o ResourceGroupOptions) -> Option<JudgedFlavor<'o>> {
        let queue = self.context.view.queue(self.nomination.queue);
        let mut best = None;
        for flavor in &group.flavors {
            if let Some(because) = flavor.mismatch.clone().or_else(|| self.drain_in_the_way(flavor)) {
                self.context.trace.detail(|| TraceStep::FlavorNotEligible {
                    pod_set: pod_set.name.clone(),
                    flavor: flavor.name.clone(),
                    because,
                });
                continue;
            }
            let judged = self.judge_flavor(pod_set, flavor, &group.per_pod);
            let worst = judged.verdicts.iter().copied().min_by_key(|verdict| verdict.rank(queue.preference))?;
            if worst.stops_scan(queue.spec.flavor_fungibility) {
                return Some(judged);
            }
            let rank = worst.rank(queue.preference);
            if !worst.rules_flavor_out() && best.as_ref().is_none_or(|(best_rank, _)| rank > *best_rank) {
                best = Some((rank, judged));
            }
        }
        best.map(|(_, judged)| judged)
    }

    fn drain_in_the_way(&mut self, flavor: &FlavorOption) -> Option<FlavorMismatch> {
        let CycleContext { view, recheck, honours_drains, .. } = &mut *self.context;
        let Nomination { workload, queue, .. } = *self.nomination;
        let cell = flavor.cells(&view.tree[queue]).next().filter(|_| *honours_drains)?;
        view.drain_in_the_way(workload, queue, cell, recheck).map(|from| FlavorMismatch::Drained { from })
    }

    fn judge_flavor<'o>(&mut self, pod_set: &PodSet, flavor: &'o FlavorOption, per_pod: &[Amount]) -> JudgedFlavor<'o> {
        let count = self.nomination.pod_count(pod_set);
        let mut verdicts = SmallVec::new();
        for (cell, per_pod) in flavor.cells(&self.context.view.tree[self.nomination.queue]).zip(per_pod) {
            let of_earlier_pod_sets = self.nomination.usage.amount(cell);
            let amount = per_pod.saturating_mul(count.into()).saturating_add(of_earlier_pod_sets);
            let verdict = self.judge_resource(cell, amount);
            self.note_verdict(pod_set, cell, amount, verdict);
            verdicts.push(verdict);
            if verdict.rules_flavor_out() && self.context.may_prune() {
                break;
            }
        }
        JudgedFlavor { option: flavor, verdicts }
    }

    /// Whether an amount of one flavor resource fits, or what it would take (rule F5).
    fn judge_resource(&mut self, cell: CellId, amount: Amount) -> ResourceVerdict {
        let CycleContext { view, base, room_limit, .. } = &*self.context;
        let tree = view.tree;
        if WideAmount::from(amount) > tree[cell].potential {
            ResourceVerdict::new(FlavorVerdict::TooLarge, 0)
        } else if room_limit.is_exceeded(cell, amount) {
            ResourceVerdict::new(FlavorVerdict::Held, 0)
        } else if room_limit.counts_as_free() {
            ResourceVerdict::new(FlavorVerdict::Fit, 0)
        } else if WideAmount::from(amount) <= base.available(tree, cell) {
            ResourceVerdict::new(FlavorVerdict::Fit, base.borrowing_height(tree, cell, amount))
        } else if may_preempt_for(self.context, self.nomination.queue, cell, amount) {
            self.trial(cell, amount)
        } else {
            ResourceVerdict::new(FlavorVerdict::MayNotPreempt, 0)
        }
    }

    /// Searches for victims as if one flavor resource were the whole need, only to rank the flavor (rule F7).
    fn trial(&mut self, cell: CellId, amount: Amount) -> ResourceVerdict {
        let tree = self.context.view.tree;
        let Nomination { workload, queue, .. } = *self.nomination;
        let need = ResourceVector::single(tree, cell, amount);
        let contested = [tree[cell].flavor_resource];
        let request = VictimRequest {
            preemptor: workload.as_preemptor(),
            queue,
            contested: &contested,
            need: &need,
            waiver: self.waiver,
        };
        let victims = preemption::find_victims(self.context, request, SearchPurpose::Trial);
        let freed = victims.iter().map(|victim| &victim.candidate.resources);
        let height = self.context.scratch.without_all(tree, freed, |usage| usage.borrowing_height(tree, cell, amount));
        let in_own_queue = victims.iter().map(|victim| victim.candidate).filter(|candidate| candidate.queue == queue);
        let verdict = match in_own_queue.map(|candidate| candidate.order.priority).max() {
            Some(highest_victim_priority) => {
                ResourceVerdict { kind: FlavorVerdict::Preempt, height, highest_victim_priority }
            }
            None if victims.is_empty() => ResourceVerdict::new(FlavorVerdict::Blocked, height),
            None => ResourceVerdict::new(FlavorVerdict::Reclaim, height),
        };
        self.last_trial = Some(FinishedTrial { need, victims });
        verdict
    }

    fn note_verdict(&mut self, pod_set: &PodSet, cell: CellId, amount: Amount, verdict: ResourceVerdict) {
        let CycleContext { view, base, trace, .. } = &mut *self.context;
        trace.detail(|| {
            let flavor_resource = view.tree.flavor_resource_of(cell);
            TraceStep::FlavorTried(FlavorTrial {
                pod_set: pod_set.name.clone(),
                flavor_resource: flavor_resource.clone(),
                requested: figure(&flavor_resource.resource, amount.into()),
                amount,
                available: figure(&flavor_resource.resource, base.available(view.tree, cell)),
                potential: figure(&flavor_resource.resource, view.tree[cell].potential),
                verdict: verdict.kind,
                borrowing_height: verdict.height,
            })
        });
    }
}
