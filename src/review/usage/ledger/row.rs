//! What is added up for one row of a usage report.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    api::{DurationStats, ResourceUsage, SizeWaits, UsageRow},
    model::{Admission, Figure, FlavorName, FlavorResource, Millis, ResourceName, Time},
    state::{UNLIMITED, WideAmount, to_float},
};

/// The running totals of one row.
#[derive(Default)]
pub(super) struct RowTotals {
    pub submitted: usize,
    pub finished: usize,
    pub timed_out: usize,
    pub accounts: BTreeMap<FlavorResource, Account>,
    pub starts: Vec<AdmittedAfterWait>,
    /// The time from submission to finish of each workload that ran to its end.
    pub turnarounds: Vec<Millis>,
    /// What each victim held.
    pub preemptions: Vec<Arc<Admission>>,
    /// The wait so far of each workload that is Pending at the end.
    pub still_waiting: Vec<Millis>,
}

/// An admission, with the wait that it ended.
pub(super) struct AdmittedAfterWait {
    pub admission: Arc<Admission>,
    pub wait: Millis,
    pub is_first: bool,
}

/// One flavor resource of one row: its present quota and usage, and their integrals so far.
#[derive(Default)]
pub(super) struct Account {
    pub quota: WideAmount,
    pub usage: WideAmount,
    pub integrals: Integrals,
    /// The time up to which the integrals are complete.
    until: Time,
}

/// Amounts multiplied by milliseconds. They are exact.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Integrals {
    nominal: WideAmount,
    used: WideAmount,
    unused: WideAmount,
    borrowed: WideAmount,
    pub reserved: WideAmount,
    pub preempted: WideAmount,
    pub unsaved: WideAmount,
    pub lost: WideAmount,
    /// Whether the quota was unlimited for some of the time.
    unlimited: bool,
}

/// Adds an amount that was held for some time to an integral.
pub(super) fn integrate(integral: &mut WideAmount, amount: WideAmount, length: Millis) {
    *integral = integral.saturating_add(amount.saturating_mul(length.0.into()));
}

impl Account {
    /// Brings the integrals up to `now`. It must be called before the quota or the usage changes.
    pub fn advance(&mut self, now: Time) {
        let length = now - self.until;
        self.until = now;
        self.integrals.unlimited |= self.quota >= UNLIMITED && length > Millis::ZERO;
        integrate(&mut self.integrals.nominal, self.quota, length);
        integrate(&mut self.integrals.used, self.usage, length);
        integrate(&mut self.integrals.unused, (self.quota - self.usage).max(0), length);
        integrate(&mut self.integrals.borrowed, (self.usage - self.quota).max(0), length);
    }
}

impl Integrals {
    fn plus(self, other: Self) -> Self {
        Self {
            nominal: self.nominal.saturating_add(other.nominal),
            used: self.used.saturating_add(other.used),
            unused: self.unused.saturating_add(other.unused),
            borrowed: self.borrowed.saturating_add(other.borrowed),
            reserved: self.reserved.saturating_add(other.reserved),
            preempted: self.preempted.saturating_add(other.preempted),
            unsaved: self.unsaved.saturating_add(other.unsaved),
            lost: self.lost.saturating_add(other.lost),
            unlimited: self.unlimited || other.unlimited,
        }
    }

    fn in_hours(self, resource: &ResourceName, quota: RowQuota) -> ResourceUsage {
        let hours = |integral| resource.to_figure(to_float(integral) / Millis::HOUR.0 as f64);
        let mut usage = ResourceUsage {
            used_hours: hours(self.used),
            reserved_hours: (self.reserved > 0).then(|| hours(self.reserved)),
            preempted_hours: hours(self.preempted),
            unsaved_hours: hours(self.unsaved),
            lost_hours: hours(self.lost),
            ..ResourceUsage::default()
        };
        if quota == RowQuota::Known {
            let of_quota = |integral| if self.unlimited { Figure(f64::INFINITY) } else { hours(integral) };
            usage.nominal_hours = Some(of_quota(self.nominal));
            usage.unused_hours = Some(of_quota(self.unused));
            usage.borrowed_hours = Some(hours(self.borrowed));
            if !self.unlimited && self.nominal > 0 {
                usage.utilisation = Some(to_float(self.used) / to_float(self.nominal));
            }
        }
        usage
    }
}

/// Whether a row has quota of its own. Quota belongs to queues and cohorts, and cannot be split by anything finer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RowQuota {
    Known,
    Unknown,
}

impl RowTotals {
    /// The flavors in which the row has had quota or usage.
    pub fn flavors(&self) -> BTreeSet<&FlavorName> {
        self.accounts.keys().map(|flavor_resource| &flavor_resource.flavor).collect()
    }

    /// The row's figures, for one flavor or for all. Counts of workloads belong to no one flavor.
    pub fn report(&self, flavor: Option<&FlavorName>, quota: RowQuota) -> UsageRow {
        let is_in_row =
            |flavor_resource: &FlavorResource| flavor.is_none_or(|flavor| *flavor == flavor_resource.flavor);
        let touches_row = |admission: &Admission| {
            flavor.is_none() || admission.usage().any(|(flavor_resource, _)| is_in_row(flavor_resource))
        };
        let waits = |is_counted: fn(&AdmittedAfterWait) -> bool| {
            let starts = self.starts.iter().filter(|start| is_counted(start) && touches_row(&start.admission));
            duration_stats(starts.map(|start| start.wait).collect())
        };
        let mut row = UsageRow {
            preemptions: self.preemptions.iter().filter(|held| touches_row(held)).count(),
            waits: waits(|_| true),
            first_waits: waits(|start| start.is_first),
            waits_after_eviction: waits(|start| !start.is_first),
            ..UsageRow::default()
        };
        if flavor.is_none() {
            row.workloads = self.submitted;
            row.finished = self.finished;
            row.timed_out = self.timed_out;
            row.turnaround = duration_stats(self.turnarounds.clone());
            row.still_waiting = duration_stats(self.still_waiting.clone());
        }

        let mut by_resource = BTreeMap::<&ResourceName, Integrals>::new();
        for (flavor_resource, account) in self.accounts.iter().filter(|(flavor_resource, _)| is_in_row(flavor_resource))
        {
            let sum = by_resource.entry(&flavor_resource.resource).or_default();
            *sum = sum.plus(account.integrals);
        }
        for (resource, integrals) in by_resource {
            let waits_by_size = self.waits_by_size(resource, is_in_row);
            row.resources
                .insert(resource.clone(), ResourceUsage { waits_by_size, ..integrals.in_hours(resource, quota) });
        }
        row
    }

    fn waits_by_size(&self, resource: &ResourceName, is_in_row: impl Fn(&FlavorResource) -> bool) -> Vec<SizeWaits> {
        let mut by_size = BTreeMap::<u128, Vec<Millis>>::new();
        for AdmittedAfterWait { admission, wait, .. } in &self.starts {
            let amounts = admission
                .usage()
                .filter(|(flavor_resource, _)| flavor_resource.resource == *resource && is_in_row(flavor_resource));
            let size = resource.to_figure(amounts.map(|(_, amount)| *amount as f64).sum()).0.ceil() as u128;
            if size > 0 {
                by_size.entry(size.next_power_of_two()).or_default().push(*wait);
            }
        }
        by_size
            .into_iter()
            .map(|(size, waits)| SizeWaits { up_to: Figure(size as f64), waits: duration_stats(waits) })
            .collect()
    }
}

/// Percentiles by nearest rank.
fn duration_stats(mut lengths: Vec<Millis>) -> DurationStats {
    if lengths.is_empty() {
        return DurationStats::default();
    }
    lengths.sort_unstable();
    let percentile = |percent: usize| Figure(lengths[(lengths.len() * percent).div_ceil(100) - 1].seconds());
    DurationStats {
        count: lengths.len(),
        median_seconds: percentile(50),
        p95_seconds: percentile(95),
        longest_seconds: percentile(100),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let stats = duration_stats((1..=20).rev().map(|seconds| Millis::SECOND.times(seconds)).collect());
        assert_eq!([stats.median_seconds.0, stats.p95_seconds.0, stats.longest_seconds.0], [10.0, 19.0, 20.0]);
    }
}
