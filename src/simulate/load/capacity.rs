//! Works out how much of each resource a recorded cluster had.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    model::{Amount, FlavorName, FlavorResource, Objects, Quantity, ResourceName, Spec, quotas},
    simulate::trace::{CAPACITY_COHORT, Capacity, RecordedHistory, RecordedJob},
};

/// The quota of one flavor resource in a loaded log.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LoadedCapacity {
    /// The flavor, which is a partition or the whole cluster.
    pub flavor: FlavorName,
    /// The resource.
    pub resource: ResourceName,
    /// The quota that all accounts share.
    pub capacity: Quantity,
    /// Where that figure comes from.
    pub source: CapacitySource,
    /// The most that was in use at once.
    pub peak: Quantity,
}

/// Where the figure of a capacity comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum CapacitySource {
    /// The user gave it.
    Given,
    /// The file states it.
    Stated,
    /// The store had it, and no more was ever in use.
    Stored,
    /// It is the recorded peak, or the largest job if that ran for no time.
    Peak,
}

/// The figures that come before the recorded peak, in this order.
pub(super) struct KnownCapacity<'a> {
    pub given: &'a [Capacity],
    pub stated: &'a [Capacity],
    pub stored: &'a Objects,
}

impl KnownCapacity<'_> {
    /// The capacity of each flavor resource that a run held.
    pub fn of_runs(&self, runs: &[RecordedJob], flavor: impl Fn(&RecordedJob) -> FlavorName) -> Vec<LoadedCapacity> {
        let mut stored = BTreeMap::new();
        for object in self.stored.iter() {
            if let Spec::Cohort(cohort) = &object.spec {
                stored.extend(quotas(&cohort.resource_groups).map(|(key, quota)| (key, quota.nominal_quota)));
            }
        }
        let choose = |(key, meter): (FlavorResource, PeakMeter)| {
            let find = |list: &[Capacity]| Some(list.iter().rfind(|known| known.resource == key.resource)?.amount);
            let least = Quantity::of(&key.resource, meter.peak.max(meter.largest_run));
            let (capacity, source) = match (find(self.given), find(self.stated), stored.get(&key)) {
                (Some(given), _, _) => (given, CapacitySource::Given),
                (_, Some(stated), _) => (stated, CapacitySource::Stated),
                (_, _, Some(stored)) if *stored > least => (*stored, CapacitySource::Stored),
                _ => (least, CapacitySource::Peak),
            };
            let peak = Quantity::of(&key.resource, meter.peak);
            LoadedCapacity { flavor: key.flavor, resource: key.resource, capacity, source, peak }
        };
        peaks(runs, flavor).into_iter().map(choose).collect()
    }
}

/// The recorded peak of each resource.
pub fn recorded_peaks(history: &RecordedHistory) -> Vec<LoadedCapacity> {
    let known = KnownCapacity { given: &[], stated: &[], stored: &Objects::default() };
    known.of_runs(&history.jobs, |_| FlavorName::trusted(CAPACITY_COHORT))
}

#[derive(Default)]
struct PeakMeter {
    in_use: Amount,
    peak: Amount,
    largest_run: Amount,
}

/// What happens to a run's resources. Of two at one instant, the earlier in this order comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    GivenBack,
    HeldForNoTime,
    Taken,
}

fn peaks(runs: &[RecordedJob], flavor: impl Fn(&RecordedJob) -> FlavorName) -> BTreeMap<FlavorResource, PeakMeter> {
    let mut changes = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        match (run.start, run.end) {
            (None, _) => {}
            (Some(start), Some(end)) if end <= start => changes.push((start, Change::HeldForNoTime, index)),
            (Some(start), end) => {
                changes.push((start, Change::Taken, index));
                changes.extend(end.map(|end| (end, Change::GivenBack, index)));
            }
        }
    }
    changes.sort_unstable();
    let mut meters = BTreeMap::<FlavorResource, PeakMeter>::new();
    for (_, change, index) in changes {
        let flavor = flavor(&runs[index]);
        for (resource, amount) in &runs[index].requests {
            let meter =
                meters.entry(FlavorResource { flavor: flavor.clone(), resource: resource.clone() }).or_default();
            match change {
                Change::GivenBack => meter.in_use = meter.in_use.saturating_sub(*amount),
                Change::HeldForNoTime => {}
                Change::Taken => meter.in_use = meter.in_use.saturating_add(*amount),
            }
            meter.peak = meter.peak.max(meter.in_use);
            meter.largest_run = meter.largest_run.max(*amount);
        }
    }
    meters
}
