//! Judges one pending workload: its flavors (section F) and its number of pods (section R).

use std::cmp::Reverse;

use smallvec::SmallVec;

use super::{
    FlavorTrial, FlavorVerdict, Mode, Step,
    judge::Judge,
    search::{Contested, Victim},
};
use crate::{
    model::{Amount, FlavorPreference, FlavorSearch, Grant, PodSet, PodSetGrant, PreemptionPolicy},
    state::{CellId, Charge, GroupMenu, Menu, NodeId, Total, Workload, figure},
};

/// What a workload would get. It is large and often moved, so it comes in a box.
pub(super) struct Nomination<'a> {
    pub workload: &'a Workload,
    pub queue: NodeId,
    pub mode: Mode,
    pub height: u32,
    pub usage: Charge,
    pub contested: Contested,
    pub victims: Vec<Victim<'a>>,
    cut: u32,
    /// By the index of the pod set.
    assigned: SmallVec<[(usize, CellId, Amount); 3]>,
}

impl Nomination<'_> {
    /// Rule P2.
    pub fn can_act(&self) -> bool {
        self.mode == Mode::Fit || !self.victims.is_empty()
    }

    fn count(&self, pod_set: &PodSet) -> u32 {
        pod_set.count - if pod_set.min_count.is_some() { self.cut } else { 0 }
    }
}

#[derive(Debug, Clone, Copy)]
struct Verdict {
    kind: FlavorVerdict,
    height: u32,
}

impl Verdict {
    fn is_none(self) -> bool {
        self.kind < FlavorVerdict::Blocked
    }

    /// Greater is better (rule F8).
    fn rank(self, preference: FlavorPreference) -> impl Ord + Copy {
        let height_first = preference == FlavorPreference::PreemptionOverBorrowing;
        let class = if height_first { self.kind.min(FlavorVerdict::Preempt) } else { self.kind };
        (class, Reverse(self.height), self.kind)
    }
}

type Verdicts = SmallVec<[Verdict; 4]>;

/// A trial's victims (rule F7). Most workloads contest one pair, and then the trial was their search.
struct Trial<'a> {
    need: Charge,
    victims: Vec<Victim<'a>>,
}

impl<'a> Judge<'a> {
    /// Rule C2.
    pub fn nominate(&mut self, workload: &'a Workload, queue: NodeId, menu: &Menu) -> Box<Nomination<'a>> {
        self.recorder.begin_workload(workload.key());
        let mut best = self.assign(workload, queue, menu, 0);
        let pod_sets = workload.submission.pod_sets.iter();
        let slack = pod_sets.filter_map(|pod_set| pod_set.count.checked_sub(pod_set.min_count?)).next().unwrap_or(0);
        if best.can_act() || slack == 0 {
            return best;
        }
        // Rule R2. The cut of 0 has just failed.
        let (mut low, mut high) = (0, slack + 1);
        while low < high {
            let cut = low + (high - low) / 2;
            match (cut > 0).then(|| self.assign(workload, queue, menu, cut)).filter(|probe| probe.can_act()) {
                Some(probe) => (best, high) = (probe, cut),
                None => low = cut + 1,
            }
        }
        best
    }

    fn assign(&mut self, workload: &'a Workload, queue: NodeId, menu: &Menu, cut: u32) -> Box<Nomination<'a>> {
        let honours_protection = self.protecting;
        self.recorder.detail(|| Step::Assigning { workload: workload.key().clone(), cut, honours_protection });
        let mut nomination = Box::new(Nomination {
            workload,
            queue,
            mode: Mode::NoFit,
            height: 0,
            usage: Charge::default(),
            contested: Contested::new(),
            victims: Vec::new(),
            cut,
            assigned: SmallVec::new(),
        });
        let mut trial = None;
        if (0..menu.0.len()).all(|index| self.assign_pod_set(&mut nomination, menu, index, &mut trial)) {
            nomination.mode = if nomination.contested.is_empty() { Mode::Fit } else { Mode::Preempt };
        }
        if nomination.mode == Mode::Preempt {
            let need: Charge = nomination.usage.positive().copied().collect();
            nomination.victims = match trial {
                Some(trial) if trial.need == need && self.recorder.allows_shortcuts() => trial.victims,
                _ => self.search(workload, queue, &nomination.contested, &need, false),
            };
        }
        let state = self.state;
        self.recorder.detail(|| Step::Nominated {
            workload: workload.key().clone(),
            mode: nomination.mode,
            borrowing_height: nomination.height,
            victims: Victim::keys(&nomination.victims, state),
        });
        nomination
    }

    /// Returns whether the pod set got its flavors. One that did not contributes nothing (rule F11).
    fn assign_pod_set(
        &mut self,
        nomination: &mut Nomination<'a>,
        menu: &Menu,
        index: usize,
        trial: &mut Option<Trial<'a>>,
    ) -> bool {
        let (pod_set, menu) = (&nomination.workload.submission.pod_sets[index], &menu.0[index]);
        let count = nomination.count(pod_set);
        if let Some(resource) = menu.uncovered.as_ref().filter(|_| count > 0) {
            self.recorder
                .detail(|| Step::ResourceNotCovered { pod_set: pod_set.name.clone(), resource: resource.clone() });
            return false;
        }
        let mut taken = SmallVec::<[(CellId, Amount, Verdict); 4]>::new();
        for group in &menu.groups {
            let Some((cells, verdicts)) = self.scan(nomination, pod_set, group, trial) else { return false };
            let amounts = group.per_pod.iter().map(|per_pod| per_pod.saturating_mul(count.into()));
            taken.extend(
                cells.iter().zip(amounts).zip(verdicts).map(|((cell, amount), verdict)| (*cell, amount, verdict)),
            );
        }
        for (cell, amount, verdict) in taken {
            nomination.usage.add(self.tree, cell, amount);
            nomination.assigned.push((index, cell, amount));
            nomination.height = nomination.height.max(verdict.height);
            let pair = self.tree[cell].pair;
            if verdict.kind != FlavorVerdict::Fit && !nomination.contested.contains(&pair) {
                nomination.contested.push(pair);
            }
        }
        true
    }

    /// Picks a flavor for one resource group (rules F9, F10).
    fn scan<'m>(
        &mut self,
        nomination: &Nomination<'a>,
        pod_set: &PodSet,
        group: &'m GroupMenu,
        trial: &mut Option<Trial<'a>>,
    ) -> Option<(&'m [CellId], Verdicts)> {
        let queue = self.queue(nomination.queue);
        let (fungibility, preference) = (queue.spec.flavor_fungibility, queue.preference);
        let mut best = None;
        for offer in &group.flavors {
            if let Some(because) = &offer.mismatch {
                let (pod_set, flavor) = (&pod_set.name, &offer.name);
                self.recorder.detail(|| Step::FlavorNotEligible {
                    pod_set: pod_set.clone(),
                    flavor: flavor.clone(),
                    because: because.clone(),
                });
                continue;
            }
            let mut verdicts = Verdicts::new();
            for (cell, per_pod) in offer.cells.iter().zip(&group.per_pod) {
                let own = per_pod.saturating_mul(nomination.count(pod_set).into());
                let amount = own.saturating_add(nomination.usage.amount(*cell));
                let verdict = self.verdict(nomination, *cell, amount, trial);
                self.note_trial(pod_set, *cell, amount, verdict);
                verdicts.push(verdict);
                if verdict.is_none() && self.recorder.allows_shortcuts() {
                    break;
                }
            }
            let worst = verdicts.iter().copied().min_by_key(|verdict| verdict.rank(preference))?;
            let stops = worst.kind > FlavorVerdict::Blocked
                && (worst.kind == FlavorVerdict::Fit || fungibility.when_can_preempt == FlavorSearch::MayStopSearch)
                && (worst.height == 0 || fungibility.when_can_borrow == FlavorSearch::MayStopSearch);
            if stops {
                return Some((&offer.cells[..], verdicts));
            }
            let rank = worst.rank(preference);
            if !worst.is_none() && best.as_ref().is_none_or(|(best_rank, _, _)| rank > *best_rank) {
                best = Some((rank, &offer.cells, verdicts));
            }
        }
        best.map(|(_, cells, verdicts)| (&cells[..], verdicts))
    }

    /// Rules F5 to F7.
    fn verdict(
        &mut self,
        nomination: &Nomination<'a>,
        cell: CellId,
        amount: Amount,
        trial: &mut Option<Trial<'a>>,
    ) -> Verdict {
        let (tree, wanted) = (self.tree, Total::from(amount));
        if wanted > tree[cell].potential {
            return Verdict { kind: FlavorVerdict::TooLarge, height: 0 };
        }
        if wanted <= self.base.available(tree, cell) {
            return Verdict { kind: FlavorVerdict::Fit, height: self.base.borrowing_height(tree, cell, amount) };
        }
        let preemption = &self.queue(nomination.queue).spec.preemption;
        let worth_trying = wanted <= tree[cell].nominal
            || preemption.borrow_within_cohort.policy != PreemptionPolicy::Never
            || (self.policy.fair_sharing && preemption.reclaim_within_cohort != PreemptionPolicy::Never)
            || self.base.covered_below_root(tree, cell, amount);
        if !worth_trying {
            return Verdict { kind: FlavorVerdict::MayNotPreempt, height: 0 };
        }
        let need = Charge::single(tree, cell, amount);
        let victims = self.search(nomination.workload, nomination.queue, &[tree[cell].pair], &need, true);
        victims.iter().for_each(|victim| self.scratch.remove(tree, &victim.candidate.charge));
        let height = self.scratch.borrowing_height(tree, cell, amount);
        victims.iter().for_each(|victim| self.scratch.add(tree, &victim.candidate.charge));
        let kind = match victims.iter().any(|victim| victim.candidate.queue == nomination.queue) {
            _ if victims.is_empty() => FlavorVerdict::Blocked,
            true => FlavorVerdict::Preempt,
            false => FlavorVerdict::Reclaim,
        };
        *trial = Some(Trial { need, victims });
        Verdict { kind, height }
    }

    fn note_trial(&mut self, pod_set: &PodSet, cell: CellId, amount: Amount, verdict: Verdict) {
        let (tree, base) = (self.tree, &self.base);
        self.recorder.detail(|| {
            let pair = tree.pair_of(cell);
            Step::FlavorTried(FlavorTrial {
                pod_set: pod_set.name.clone(),
                pair: pair.clone(),
                requested: figure(&pair.resource, amount.into()),
                available: figure(&pair.resource, base.available(tree, cell)),
                potential: figure(&pair.resource, tree[cell].potential),
                verdict: verdict.kind,
                borrowing_height: verdict.height,
            })
        });
    }

    pub fn grant(&self, nomination: &Nomination<'_>) -> Grant {
        let pod_sets = nomination.workload.submission.pod_sets.iter().enumerate().map(|(index, pod_set)| {
            let own = nomination.assigned.iter().filter(|(of, _, _)| *of == index);
            let usage = own.map(|(_, cell, amount)| (self.tree.pair_of(*cell).clone(), *amount)).collect();
            PodSetGrant { name: pod_set.name.clone(), count: nomination.count(pod_set), usage }
        });
        Grant { cluster_queue: self.queue_name(nomination.queue), pod_sets: pod_sets.collect() }
    }
}
