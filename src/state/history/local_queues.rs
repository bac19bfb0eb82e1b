//! What each LocalQueue has used, for the ClusterQueues that order their pending workloads by that (section A).

use std::collections::BTreeMap;

use super::average::{AverageStep, Smoothing, integrate};
use crate::{
    model::{Admission, AdmissionFairSharing, LocalQueueKey, Millis, Phase, ResourceName, Time, UsageSample},
    state::amount::{WideAmount, to_float},
};

/// The Configuration's `admissionFairSharing`.
#[derive(Debug, Clone)]
pub struct AdmissionSharingPolicy {
    /// The half-life of what a LocalQueue has consumed. With 0, nothing is recorded.
    pub half_life: Millis,
    /// How much present usage counts beside what was consumed (rule A3).
    present: Smoothing,
    weights: BTreeMap<ResourceName, f64>,
}

impl AdmissionSharingPolicy {
    /// Works out the weights that follow from the settings.
    pub(in crate::state) fn new(settings: &AdmissionFairSharing) -> Self {
        let weights = settings.resource_weights.iter().map(|(resource, weight)| (resource.clone(), weight.0)).collect();
        let half_life = settings.usage_half_life_time;
        let present = if half_life == Millis::ZERO {
            Smoothing::ONLY_MEMORY
        } else {
            Smoothing::after(settings.usage_sampling_interval, half_life)
        };
        Self { half_life, present, weights }
    }

    /// A LocalQueue's usage as one number: for each resource a mix of what it has consumed and of `usage_now`, summed
    /// with the resources' weights, and divided by the LocalQueue's own weight (rules A3 and A4).
    pub(in crate::state) fn usage<'a>(
        &self,
        meters: impl Iterator<Item = (&'a ResourceName, &'a LocalQueueMeter)>,
        local_queue_weight: f64,
        usage_now: impl Fn(&LocalQueueMeter) -> WideAmount,
    ) -> LocalQueueUsage {
        if local_queue_weight == 0.0 {
            return LocalQueueUsage(f64::INFINITY.to_bits());
        }
        let mut sum = 0.0;
        for (resource, meter) in meters {
            let effective = resource.to_figure(self.present.mix(meter.consumed.average, to_float(usage_now(meter))));
            sum += self.weights.get(resource).unwrap_or(&1.0) * effective.0;
        }
        LocalQueueUsage((sum / local_queue_weight).to_bits())
    }
}

/// A LocalQueue's weighted usage (rule A4). It is never negative, so it sorts as its bits do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LocalQueueUsage(u64);

impl LocalQueueUsage {
    /// The usage as a number, which is infinite for a LocalQueue of weight 0.
    pub fn value(self) -> f64 {
        f64::from_bits(self.0)
    }
}

/// Which workloads count as usage (rule K1).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UsageBasis {
    /// Admitted workloads and claims. The scheduling rules go by this.
    Planned,
    /// Admitted and Stopping workloads. Reports go by this.
    Present,
}

/// What a LocalQueue has consumed of one resource.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Consumed {
    /// The moving average of usage, as of the last usage sample (rule A2).
    pub average: f64,
    /// Usage times milliseconds, since the last sample.
    pub integral: u128,
}

/// What each LocalQueue has consumed of each resource.
pub type LocalQueueHistory = BTreeMap<(LocalQueueKey, ResourceName), Consumed>;

/// One resource of one LocalQueue, as reports show it.
#[derive(Debug, Clone, Copy)]
pub struct LocalQueueResourceStatus<'a> {
    /// The resource that the figures are about.
    pub resource: &'a ResourceName,
    /// What the LocalQueue's Admitted and Stopping workloads hold.
    pub present_usage: WideAmount,
    /// The moving average of that usage (rule A2).
    pub consumed: f64,
}

/// Measures one LocalQueue's usage of one resource.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct LocalQueueMeter {
    /// The usage of Admitted workloads and claims.
    pub planned: WideAmount,
    /// The usage of Admitted and Stopping workloads.
    pub present: WideAmount,
    /// The usage in the past, up to `counted_until`.
    pub consumed: Consumed,
    counted_until: Time,
}

impl LocalQueueMeter {
    /// The planned or the present usage.
    pub(in crate::state) fn usage(&self, basis: UsageBasis) -> WideAmount {
        match basis {
            UsageBasis::Planned => self.planned,
            UsageBasis::Present => self.present,
        }
    }

    fn consumed_at(&self, now: Time) -> Consumed {
        Consumed {
            integral: integrate(self.consumed.integral, self.present, now - self.counted_until),
            ..self.consumed
        }
    }

    fn change_usage(&mut self, change: WideAmount, phase: Phase, now: Time) {
        self.consumed = self.consumed_at(now);
        self.counted_until = now;
        if phase != Phase::Stopping {
            self.planned += change;
        }
        if phase != Phase::Pending {
            self.present += change;
        }
    }
}

/// The meters of all LocalQueues whose usage is recorded.
#[derive(Debug, Clone, Default)]
pub(in crate::state) struct LocalQueueMeters(BTreeMap<LocalQueueKey, BTreeMap<ResourceName, LocalQueueMeter>>);

impl LocalQueueMeters {
    /// Meters that know this history, and no workload yet.
    pub fn from_history(history: LocalQueueHistory, now: Time) -> Self {
        let mut meters = Self::default();
        for ((local_queue, resource), consumed) in history {
            let meter = LocalQueueMeter { consumed, counted_until: now, ..LocalQueueMeter::default() };
            meters.0.entry(local_queue).or_default().insert(resource, meter);
        }
        meters
    }

    /// The meters of one LocalQueue, in order of resource.
    pub fn of(&self, local_queue: &LocalQueueKey) -> impl Iterator<Item = (&ResourceName, &LocalQueueMeter)> + use<'_> {
        self.0.get(local_queue).into_iter().flatten()
    }

    /// Everything that has been consumed as of `now`.
    pub fn history(&self, now: Time) -> LocalQueueHistory {
        let mut history = LocalQueueHistory::new();
        for (local_queue, meters) in &self.0 {
            for (resource, meter) in meters {
                let consumed = meter.consumed_at(now);
                if consumed != Consumed::default() {
                    history.insert((local_queue.clone(), resource.clone()), consumed);
                }
            }
        }
        history
    }

    /// Begins to count the admission, or the claim, of a workload in this phase.
    pub fn add(&mut self, local_queue: LocalQueueKey, admission: &Admission, phase: Phase, now: Time) {
        for_each_amount(self.0.entry(local_queue).or_default(), admission, |meter, amount| {
            meter.change_usage(amount, phase, now);
        });
    }

    /// The reverse of [`Self::add`].
    pub fn remove(&mut self, local_queue: LocalQueueKey, admission: &Admission, phase: Phase, now: Time) {
        for_each_amount(self.0.entry(local_queue).or_default(), admission, |meter, amount| {
            meter.change_usage(-amount, phase, now);
        });
    }

    /// Takes a sample into every moving average, and forgets the meters that have nothing left to show (rule A2).
    pub fn fold_sample(&mut self, sample: &UsageSample, step: AverageStep, now: Time) {
        // The sampled averages follow from the old ones, so they are worked out before all the others decay.
        let mut sampled_averages = Vec::with_capacity(sample.local_queues.len());
        for (local_queue, resource, integral) in &sample.local_queues {
            sampled_averages.push(step.next(self.meter_mut(local_queue, resource).consumed.average, *integral));
        }
        self.0.retain(|_, meters| {
            meters.retain(|_, meter| {
                meter.consumed = Consumed { average: step.next(meter.consumed.average, 0), integral: 0 };
                meter.counted_until = now;
                meter.consumed.average > 0.0 || meter.planned > 0 || meter.present > 0
            });
            !meters.is_empty()
        });
        for ((local_queue, resource, _), average) in sample.local_queues.iter().zip(sampled_averages) {
            self.meter_mut(local_queue, resource).consumed.average = average;
        }
    }

    fn meter_mut(&mut self, local_queue: &LocalQueueKey, resource: &ResourceName) -> &mut LocalQueueMeter {
        self.0.entry(local_queue.clone()).or_default().entry(resource.clone()).or_default()
    }
}

fn for_each_amount(
    meters: &mut BTreeMap<ResourceName, LocalQueueMeter>,
    admission: &Admission,
    update: impl Fn(&mut LocalQueueMeter, WideAmount),
) {
    for (flavor_resource, amount) in admission.usage() {
        update(meters.entry(flavor_resource.resource.clone()).or_default(), WideAmount::from(*amount));
    }
}
