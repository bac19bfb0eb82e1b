//! What each LocalQueue has used, where its ClusterQueue orders its line by that (section A).

use std::collections::BTreeMap;

use super::{AverageStep, Smoothing, State, WideAmount, Workload, to_float};
use crate::model::{AdmissionFairSharing, LocalQueueKey, Millis, Phase, ResourceName, Sample, Time};

/// The Configuration's `admissionFairSharing`.
#[derive(Debug, Clone)]
pub struct AdmissionSharingPolicy {
    pub half_life: Millis,
    /// How much present usage counts beside what was consumed (rule A3).
    present: Smoothing,
    weights: BTreeMap<ResourceName, f64>,
}

impl AdmissionSharingPolicy {
    pub(super) fn new(settings: &AdmissionFairSharing) -> Self {
        let weights = settings.resource_weights.iter().map(|(resource, weight)| (resource.clone(), weight.0)).collect();
        let half_life = settings.usage_half_life_time;
        let present = if half_life == Millis::ZERO {
            Smoothing::ONLY_MEMORY
        } else {
            Smoothing::after(settings.usage_sampling_interval, half_life)
        };
        Self { half_life, present, weights }
    }
}

/// One resource of one LocalQueue.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct LocalQueueMeter {
    pub planned: WideAmount,
    pub present: WideAmount,
    pub consumed: Consumed,
    /// Up to when the area is counted.
    until: Time,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Consumed {
    /// The moving average of usage (rule A2).
    pub average: f64,
    /// Usage times milliseconds, since the last sample.
    pub area: u128,
}

pub type LocalQueueMeters = BTreeMap<LocalQueueKey, BTreeMap<ResourceName, LocalQueueMeter>>;
pub type LocalQueueHistory = BTreeMap<(LocalQueueKey, ResourceName), Consumed>;

/// A LocalQueue's usage by rule A4. It is never negative, so it sorts as its bits do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LocalQueueUsage(u64);

impl LocalQueueUsage {
    pub fn value(self) -> f64 {
        f64::from_bits(self.0)
    }
}

impl LocalQueueMeter {
    fn at(&self, now: Time) -> Consumed {
        let grown = self.present.unsigned_abs().saturating_mul((now - self.until).0.max(0) as u128);
        Consumed { area: self.consumed.area.saturating_add(grown), ..self.consumed }
    }
}

/// Adds a workload's grant to its LocalQueue's tabs, or with `sign` −1 takes it off.
pub(super) fn resources(tabs: &mut LocalQueueMeters, workload: &Workload, sign: WideAmount, now: Time) {
    let Some(admission) = workload.admission() else { return };
    let own = tabs.entry(workload.submission.local_queue()).or_default();
    for (flavor_resource, amount) in admission.usage() {
        let (tab, amount) =
            (own.entry(flavor_resource.resource.clone()).or_default(), sign * WideAmount::from(*amount));
        (tab.consumed, tab.until) = (tab.at(now), now);
        tab.planned += if workload.phase() == Phase::Stopping { 0 } else { amount };
        tab.present += if workload.phase() == Phase::Pending { 0 } else { amount };
    }
}

impl State {
    pub fn tabs(
        &self,
        local_queue: &LocalQueueKey,
    ) -> impl Iterator<Item = (&ResourceName, &LocalQueueMeter)> + use<'_> {
        self.tabs.get(local_queue).into_iter().flatten()
    }

    /// Rules A3 and A4. `now` picks the planned or the present usage.
    pub fn local_usage(&self, local_queue: &LocalQueueKey, now: fn(&LocalQueueMeter) -> WideAmount) -> LocalQueueUsage {
        let weight = self.objects.local_queue(local_queue).map_or(1.0, |spec| spec.fair_sharing.weight.to_f64());
        let Some(sharing) = self.policy.local_sharing.as_ref() else { return LocalQueueUsage(0) };
        let weighted = self.tabs(local_queue).map(|(resource, tab)| {
            let effective = resource.natural(sharing.present.mix(tab.consumed.average, to_float(now(tab))));
            sharing.weights.get(resource).unwrap_or(&1.0) * effective.0
        });
        let usage = if weight == 0.0 { f64::INFINITY } else { weighted.fold(0.0, |sum, part| sum + part) / weight };
        LocalQueueUsage(usage.to_bits())
    }

    /// The usage by which a workload's LocalQueue is ranked.
    pub fn rank_of_local_queue(&self, workload: &Workload) -> LocalQueueUsage {
        self.local_usage(&workload.submission.local_queue(), |tab| tab.planned)
    }

    /// Everything that is remembered as of `now`.
    pub(super) fn consumption(&self, now: Time) -> LocalQueueHistory {
        let all = self
            .tabs
            .iter()
            .flat_map(|(local, tabs)| tabs.iter().map(move |(resource, tab)| (local, resource, tab.at(now))));
        all.filter(|(_, _, consumed)| *consumed != Consumed::default())
            .map(|(local, resource, consumed)| ((local.clone(), resource.clone()), consumed))
            .collect()
    }

    /// Leaves only what is remembered, for the workloads to be charged afresh.
    pub(super) fn reset_tabs(&mut self, consumption: LocalQueueHistory) {
        self.tabs.clear();
        for ((local, resource), consumed) in consumption {
            self.tabs
                .entry(local)
                .or_default()
                .insert(resource, LocalQueueMeter { consumed, until: self.time, ..LocalQueueMeter::default() });
        }
    }

    /// `None` while nothing is recorded.
    pub(super) fn local_half_life(&self) -> Option<Millis> {
        self.policy
            .local_sharing
            .as_ref()
            .map(|sharing| sharing.half_life)
            .filter(|half_life| *half_life > Millis::ZERO)
    }

    /// Takes a sample into every LocalQueue's consumed amounts (rule A2).
    pub(super) fn fold_consumption(&mut self, sample: &Sample) {
        let step = AverageStep::new(sample.elapsed, self.local_half_life().unwrap_or_default(), self.rules);
        let sampled = sample.local_queues.iter();
        let updated: Vec<f64> = sampled
            .clone()
            .map(|(local, resource, area)| step.next(self.tab_mut(local, resource).consumed.average, *area))
            .collect();
        self.tabs.retain(|_, tabs| {
            tabs.retain(|_, tab| {
                tab.consumed = Consumed { average: step.next(tab.consumed.average, 0), area: 0 };
                tab.until = self.time;
                tab.consumed.average > 0.0 || tab.planned > 0 || tab.present > 0
            });
            !tabs.is_empty()
        });
        for ((local, resource, _), average) in sampled.zip(updated) {
            self.tab_mut(local, resource).consumed.average = average;
        }
    }

    fn tab_mut(&mut self, local_queue: &LocalQueueKey, resource: &ResourceName) -> &mut LocalQueueMeter {
        self.tabs.entry(local_queue.clone()).or_default().entry(resource.clone()).or_default()
    }
}
