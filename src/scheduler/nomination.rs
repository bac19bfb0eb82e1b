//! Works out what one pending workload would get: its flavors (section F), its number of pods (section R), and its
//! victims.

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::{
    context::CycleContext,
    preemption::{self, Purpose, Request, Victim, Waiver},
    trace::{AssignmentMode, FlavorTrial, FlavorVerdict, TraceStep},
    view::TreeView,
};
use crate::{
    model::{Admission, Amount, FlavorPreference, FlavorSearch, PodSet, PodSetAssignment, PreemptionPolicy},
    state::{
        CellId, FlavorOptions, FlavorResourceId, QuotaNodeId, ResourceGroupOptions, ResourceVector, WideAmount,
        Workload, figure,
    },
};

/// A workload that is to be judged.
#[derive(Clone, Copy)]
pub(super) struct Nominee<'a, 'm> {
    pub workload: &'a Workload,
    pub queue: QuotaNodeId,
    pub options: &'m FlavorOptions,
    pub waiver: Waiver,
}

impl<'a, 'm> Nominee<'a, 'm> {
    /// A workload that is judged with every protection in force.
    pub fn new(workload: &'a Workload, queue: QuotaNodeId, options: &'m FlavorOptions) -> Self {
        Self { workload, queue, options, waiver: Waiver::None }
    }
}

/// What a workload would get. It is large and often moved, so it comes in a box.
pub(super) struct Nomination<'a> {
    pub workload: &'a Workload,
    pub queue: QuotaNodeId,
    pub mode: AssignmentMode,
    /// How far up the tree it borrows (rule F11).
    pub height: u32,
    pub usage: ResourceVector,
    pub contested: SmallVec<[FlavorResourceId; 4]>,
    pub victims: Vec<Victim<'a>>,
    /// How many pods partial admission leaves out.
    cut: u32,
    /// The index of a pod set, and an amount that it was given.
    assigned: SmallVec<[(usize, CellId, Amount); 3]>,
}

impl<'a> Nomination<'a> {
    /// Whether the workload fits, or has victims that make it fit (rule P2).
    pub fn can_act(&self) -> bool {
        self.mode == AssignmentMode::Fit || !self.victims.is_empty()
    }

    fn count(&self, pod_set: &PodSet) -> u32 {
        pod_set.count - if pod_set.min_count.is_some() { self.cut } else { 0 }
    }

    /// The usage without its zero amounts (rule V1).
    pub fn need(&self) -> ResourceVector {
        self.usage.positive().copied().collect()
    }

    pub fn request<'s>(&'s self, need: &'s ResourceVector, waiver: Waiver) -> Request<'a, 's> {
        Request { preemptor: self.workload, queue: self.queue, contested: &self.contested, need, waiver }
    }

    /// Swaps the victims for cheaper ones, if there are any (rule W2).
    ///
    /// That never changes whether a workload can act, so it is put off until the victims themselves matter.
    pub fn choose_cheapest_victims(&mut self, context: &mut CycleContext<'a>) {
        let need = self.need();
        if let Some(cheaper) =
            preemption::find_cheaper_victims(context, self.request(&need, Waiver::None), &self.victims)
        {
            self.victims = cheaper;
        }
    }

    pub fn admission(&self, view: &TreeView<'_>) -> Admission {
        let pod_sets = self.workload.submission.pod_sets.iter().enumerate().map(|(index, pod_set)| {
            let own = self.assigned.iter().filter(|(of, _, _)| *of == index);
            let usage = own.map(|(_, cell, amount)| (view.tree.flavor_resource_of(*cell).clone(), *amount)).collect();
            PodSetAssignment { name: pod_set.name.clone(), count: self.count(pod_set), usage }
        });
        Admission { cluster_queue: view.queue_name(self.queue), pod_sets: pod_sets.collect() }
    }
}

/// Judges a workload alone, at its full count and then with fewer pods (rules C2, R1 and R2).
pub(super) fn nominate<'a>(context: &mut CycleContext<'a>, nominee: Nominee<'a, '_>) -> Box<Nomination<'a>> {
    context.trace.begin_workload(nominee.workload.key());
    let mut best = assign(context, nominee, 0);
    let largest_cut: u32 =
        nominee.workload.submission.pod_sets.iter().map(|pod_set| pod_set.count - pod_set.fewest()).sum();
    if best.can_act() || largest_cut == 0 {
        return best;
    }
    let mut low = 0;
    let mut high = largest_cut + 1;
    while low < high {
        let cut = low + (high - low) / 2;
        // The cut of 0 has just failed.
        let probe = (cut > 0).then(|| assign(context, nominee, cut));
        match probe {
            Some(probe) if probe.can_act() => {
                best = probe;
                high = cut;
            }
            _ => low = cut + 1,
        }
    }
    best
}

/// The nomination with `cut` pods fewer (rules F1 and F12).
fn assign<'a>(context: &mut CycleContext<'a>, nominee: Nominee<'a, '_>, cut: u32) -> Box<Nomination<'a>> {
    let workload = nominee.workload;
    let honours_protection = nominee.waiver == Waiver::None;
    context.trace.detail(|| TraceStep::Assigning { workload: workload.key().clone(), cut, honours_protection });
    let listed = 0..nominee.options.0.len();
    let (mut nomination, failed) = Assigner::new(context, nominee, cut).assign_in_order(listed.clone());
    if let Some(failed) = failed.filter(|failed| *failed > 0) {
        context
            .trace
            .detail(|| TraceStep::PodSetMovedFirst { pod_set: workload.submission.pod_sets[failed].name.clone() });
        let reordered = std::iter::once(failed).chain(listed.filter(|index| *index != failed));
        if let (second, None) = Assigner::new(context, nominee, cut).assign_in_order(reordered) {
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

/// What one pair can do for one pod set (rule F5).
#[derive(Debug, Clone, Copy)]
struct ResourceVerdict {
    kind: FlavorVerdict,
    height: u32,
    /// For the kind `Preempt`: the highest priority among the victims in the preemptor's queue.
    highest_victim_priority: i32,
}

impl ResourceVerdict {
    fn new(kind: FlavorVerdict, height: u32) -> Self {
        Self { kind, height, highest_victim_priority: 0 }
    }

    fn is_none(self) -> bool {
        self.kind < FlavorVerdict::Blocked
    }

    /// The greater is the better (rule F8).
    fn rank(self, preference: FlavorPreference) -> impl Ord + Copy {
        let class = match preference {
            FlavorPreference::PreemptionOverBorrowing => self.kind.min(FlavorVerdict::Preempt),
            FlavorPreference::BorrowingOverPreemption => self.kind,
        };
        (class, Reverse(self.height), self.kind, Reverse(self.highest_victim_priority))
    }
}

type ResourceVerdicts = SmallVec<[ResourceVerdict; 4]>;

/// Gives flavors to a workload's pod sets, one after the other.
struct Assigner<'a, 'c> {
    context: &'c mut CycleContext<'a>,
    options: &'c FlavorOptions,
    waiver: Waiver,
    nomination: Box<Nomination<'a>>,
    /// The need and the victims of the last trial. Most workloads contest one pair, and then that was their search.
    last_trial: Option<(ResourceVector, Vec<Victim<'a>>)>,
}

impl<'a, 'c> Assigner<'a, 'c> {
    fn new(context: &'c mut CycleContext<'a>, nominee: Nominee<'a, 'c>, cut: u32) -> Self {
        let nomination = Box::new(Nomination {
            workload: nominee.workload,
            queue: nominee.queue,
            mode: AssignmentMode::NoFit,
            height: 0,
            usage: ResourceVector::default(),
            contested: SmallVec::new(),
            victims: Vec::new(),
            cut,
            assigned: SmallVec::new(),
        });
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
            return (self.nomination, None);
        }
        self.nomination.mode = AssignmentMode::Preempt;
        let need = self.nomination.need();
        self.nomination.victims = match self.last_trial {
            Some((trial_need, victims)) if trial_need == need && self.context.may_prune() => victims,
            _ => {
                preemption::find_victims(self.context, self.nomination.request(&need, self.waiver), Purpose::Nomination)
            }
        };
        (self.nomination, None)
    }

    /// Returns whether the pod set got its flavors. One that did not contributes nothing (rule F11).
    fn assign_pod_set(&mut self, index: usize) -> bool {
        let tree = self.context.view.tree;
        let pod_set = &self.nomination.workload.submission.pod_sets[index];
        let options = &self.options.0[index];
        let count = self.nomination.count(pod_set);
        if let Some(resource) = options.uncovered.as_ref().filter(|_| count > 0) {
            self.context
                .trace
                .detail(|| TraceStep::ResourceNotCovered { pod_set: pod_set.name.clone(), resource: resource.clone() });
            return false;
        }
        let mut taken = SmallVec::<[(CellId, Amount, ResourceVerdict); 4]>::new();
        for group in &options.groups {
            let Some((cells, verdicts)) = self.pick_flavor(pod_set, group) else { return false };
            for ((cell, per_pod), verdict) in cells.iter().zip(&group.per_pod).zip(verdicts) {
                taken.push((*cell, per_pod.saturating_mul(count.into()), verdict));
            }
        }
        let nomination = &mut self.nomination;
        for (cell, amount, verdict) in taken {
            nomination.usage.add(tree, cell, amount);
            nomination.assigned.push((index, cell, amount));
            nomination.height = nomination.height.max(verdict.height);
            let flavor_resource = tree[cell].flavor_resource;
            if verdict.kind != FlavorVerdict::Fit && !nomination.contested.contains(&flavor_resource) {
                nomination.contested.push(flavor_resource);
            }
        }
        true
    }

    /// Picks a flavor for one resource group, and gives its cells with their verdicts (rules F9 and F10).
    fn pick_flavor<'m>(
        &mut self,
        pod_set: &PodSet,
        group: &'m ResourceGroupOptions,
    ) -> Option<(&'m [CellId], ResourceVerdicts)> {
        let queue = self.context.view.queue(self.nomination.queue);
        let fungibility = queue.spec.flavor_fungibility;
        let mut best = None;
        for offer in &group.flavors {
            if let Some(because) = &offer.mismatch {
                self.context.trace.detail(|| TraceStep::FlavorNotEligible {
                    pod_set: pod_set.name.clone(),
                    flavor: offer.name.clone(),
                    because: because.clone(),
                });
                continue;
            }
            let mut verdicts = ResourceVerdicts::new();
            for (cell, per_pod) in offer.cells.iter().zip(&group.per_pod) {
                let own = per_pod.saturating_mul(self.nomination.count(pod_set).into());
                let amount = own.saturating_add(self.nomination.usage.amount(*cell));
                let verdict = self.verdict(*cell, amount);
                self.note_verdict(pod_set, *cell, amount, verdict);
                verdicts.push(verdict);
                if verdict.is_none() && self.context.may_prune() {
                    break;
                }
            }
            let worst = verdicts.iter().copied().min_by_key(|verdict| verdict.rank(queue.preference))?;
            let stops_scan = worst.kind > FlavorVerdict::Blocked
                && (worst.kind == FlavorVerdict::Fit || fungibility.when_can_preempt == FlavorSearch::MayStopSearch)
                && (worst.height == 0 || fungibility.when_can_borrow == FlavorSearch::MayStopSearch);
            if stops_scan {
                return Some((&offer.cells[..], verdicts));
            }
            let rank = worst.rank(queue.preference);
            if !worst.is_none() && best.as_ref().is_none_or(|(best_rank, _, _)| rank > *best_rank) {
                best = Some((rank, &offer.cells, verdicts));
            }
        }
        best.map(|(_, cells, verdicts)| (&cells[..], verdicts))
    }

    /// Rules F5 and F6.
    fn verdict(&mut self, cell: CellId, amount: Amount) -> ResourceVerdict {
        let CycleContext { view, base, .. } = &*self.context;
        let tree = view.tree;
        let wanted = WideAmount::from(amount);
        if wanted > tree[cell].potential {
            return ResourceVerdict::new(FlavorVerdict::TooLarge, 0);
        }
        if wanted <= base.available(tree, cell) {
            return ResourceVerdict::new(FlavorVerdict::Fit, base.borrowing_height(tree, cell, amount));
        }
        let preemption = &view.queue(self.nomination.queue).spec.preemption;
        let is_worth_trying = wanted <= tree[cell].nominal
            || preemption.borrow_within_cohort.policy != PreemptionPolicy::Never
            || (view.policy.fair_sharing && preemption.reclaim_within_cohort != PreemptionPolicy::Never)
            || base.covered_below_root(tree, cell, amount);
        if is_worth_trying { self.trial(cell, amount) } else { ResourceVerdict::new(FlavorVerdict::MayNotPreempt, 0) }
    }

    /// A search for victims in which one pair is the whole need (rule F7).
    fn trial(&mut self, cell: CellId, amount: Amount) -> ResourceVerdict {
        let tree = self.context.view.tree;
        let Nomination { workload, queue, .. } = *self.nomination;
        let need = ResourceVector::single(tree, cell, amount);
        let request = Request {
            preemptor: workload,
            queue,
            contested: &[tree[cell].flavor_resource],
            need: &need,
            waiver: self.waiver,
        };
        let victims = preemption::find_victims(self.context, request, Purpose::Trial);
        let charges = victims.iter().map(|victim| &victim.candidate.resources);
        let height =
            self.context.scratch.without_all(tree, charges, |usage| usage.borrowing_height(tree, cell, amount));
        let in_own_queue = victims.iter().map(|victim| victim.candidate).filter(|candidate| candidate.queue == queue);
        let verdict = match in_own_queue.map(|candidate| candidate.order.priority).max() {
            Some(highest_victim_priority) => {
                ResourceVerdict { kind: FlavorVerdict::Preempt, height, highest_victim_priority }
            }
            None if victims.is_empty() => ResourceVerdict::new(FlavorVerdict::Blocked, height),
            None => ResourceVerdict::new(FlavorVerdict::Reclaim, height),
        };
        self.last_trial = Some((need, victims));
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
