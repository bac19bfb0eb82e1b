//! The ledger's result.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use utoipa::ToSchema;

use super::{Areas, Book, Dimension, Ledger, PoolOutcomes, Start, TOTAL};
use crate::{
    model::{
        Admission, CohortName, Figure, FlavorName, FlavorResource, Millis, QueueName, QuotaNodeKey, ResourceName, Time,
    },
    state::{State, WideAmount, to_float},
};

#[derive(Debug, Clone, PartialEq)]
pub struct UsageReport {
    pub from: Time,
    pub to: Time,
    pub by: Vec<String>,
    pub items: Vec<UsageRow>,
    pub total: UsageRow,
    pub pools: PoolOutcomes,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsageRow {
    /// Its value in each dimension. It is empty where there is none, as for a missing label.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(required = false)]
    pub group: BTreeMap<String, String>,
    /// Submitted in the span. Like `finished` and `stillWaiting`, it is 0 in a row for one flavor.
    pub workloads: usize,
    pub finished: usize,
    pub preemptions: usize,
    /// Every wait that an admission in the span ended, whether it began with a submission or after an eviction.
    pub waits: Waits,
    /// Those of `waits` that began with a submission.
    pub first_waits: Waits,
    /// Those of `waits` that began after a preemption or another eviction.
    pub waits_after_eviction: Waits,
    /// The waits so far of the workloads that are Pending at the end of the span.
    pub still_waiting: Waits,
    /// From submission to finish, of the workloads that ran to their end in the span. It is empty in a row for one flavor.
    pub turnaround: Waits,
    pub resources: BTreeMap<ResourceName, ResourceUsage>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Waits {
    pub count: usize,
    pub median_seconds: Figure,
    pub p95_seconds: Figure,
    pub longest_seconds: Figure,
}

/// Hours are amounts in natural units, times hours. Those of quota are absent where a row has no quota of its own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceUsage {
    pub used_hours: Figure,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nominal_hours: Option<Figure>,
    /// Nominal quota that the row did not use itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unused_hours: Option<Figure>,
    /// Use beyond the nominal quota.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub borrowed_hours: Option<Figure>,
    /// Spent in runs that ended in preemption.
    pub preempted_hours: Figure,
    /// The unsaved work that the span's preemptions put at risk: each victim's unsaved time, times what it held.
    pub unsaved_hours: Figure,
    /// Work that had to be done again. It is known only where a simulation is told what a preemption costs, and else 0.
    pub lost_hours: Figure,
    /// Used over nominal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub utilisation: Option<f64>,
    /// In the total, from 0 to 1. For one queue or cohort, from −1 (it got none of its due) to 1 (nothing was due).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fairness_error: Option<f64>,
    pub waits_by_size: Vec<SizeWaits>,
}

/// The waits of the workloads that got more than half of `upTo`, and at most that.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SizeWaits {
    pub up_to: Figure,
    #[serde(flatten)]
    pub waits: Waits,
}

impl Waits {
    /// Percentiles are by nearest rank.
    fn of(mut waits: Vec<Millis>) -> Self {
        waits.sort_unstable();
        let at = |percent: usize| {
            Figure(waits.get((waits.len() * percent).div_ceil(100).wrapping_sub(1)).map_or(0.0, |wait| wait.seconds()))
        };
        Self { count: waits.len(), median_seconds: at(50), p95_seconds: at(95), longest_seconds: at(100) }
    }
}

fn hours(resource: &ResourceName, area: WideAmount) -> Figure {
    resource.natural(to_float(area) / Millis::HOUR.0 as f64)
}

impl Ledger {
    /// Ends the span at `to`, when the state was as given.
    pub fn finish(mut self, to: Time, state: &State) -> UsageReport {
        self.now = to.max(self.now);
        self.fairness.close_interval(self.now, state);
        for mut tracked in std::mem::take(&mut self.live).into_values() {
            if tracked.run.is_none() {
                for book in [TOTAL, tracked.book] {
                    self.books[book].still_waiting.push(self.now - tracked.pending_since);
                }
            }
            self.end_run(&mut tracked);
        }
        for account in self.books.iter_mut().flat_map(|book| book.accounts.values_mut()) {
            account.advance(self.now);
        }

        let (by_flavor, mut items) =
            (self.by.iter().position(|dimension| *dimension == Dimension::Flavor), BTreeMap::new());
        for (group, book) in self.places.iter().map(|(group, book)| (group, &self.books[*book])) {
            let flavors: BTreeSet<Option<&FlavorName>> = match by_flavor {
                Some(_) => book.accounts.keys().map(|flavor_resource| Some(&flavor_resource.flavor)).collect(),
                None => [None].into(),
            };
            for flavor in flavors {
                let mut values = group.clone();
                by_flavor.zip(flavor).into_iter().for_each(|(place, flavor)| values[place] = flavor.to_string());
                let mut row = row(book, flavor, self.has_quota());
                row.group = self.by.iter().map(Dimension::to_string).zip(values.clone()).collect();
                self.add_fairness(&mut row);
                items.insert(values, row);
            }
        }
        let mut total = row(&self.books[TOTAL], None, true);
        for (resource, usage) in &mut total.resources {
            usage.fairness_error = self.fairness.error(resource);
        }
        let is_empty =
            |row: &UsageRow| row.resources.is_empty() && row.workloads + row.finished + row.still_waiting.count == 0;
        let items = items.into_values().filter(|row| !is_empty(row)).collect();
        UsageReport {
            from: self.from,
            to: self.now,
            by: self.by.iter().map(Dimension::to_string).collect(),
            items,
            total,
            pools: self.pools,
        }
    }

    fn add_fairness(&self, row: &mut UsageRow) {
        let node = match (row.group.get("queue"), row.group.get("cohort")) {
            _ if !self.has_quota() || self.by.contains(&Dimension::Flavor) => return,
            (Some(queue), _) => QuotaNodeKey::Queue(QueueName::trusted(queue.as_str())),
            (None, Some(cohort)) => QuotaNodeKey::Cohort(CohortName::trusted(cohort.as_str())),
            (None, None) => return,
        };
        for (resource, usage) in &mut row.resources {
            let split = self.fairness.splits.get(resource).and_then(|splits| splits.get(&node));
            let split = split.filter(|split| split.got + split.due > 0.0);
            usage.fairness_error = split.map(|split| (split.got - split.due) / split.got.max(split.due));
        }
    }
}

fn row(book: &Book, flavor: Option<&FlavorName>, has_quota: bool) -> UsageRow {
    let in_row = |flavor_resource: &FlavorResource| flavor.is_none_or(|flavor| *flavor == flavor_resource.flavor);
    let touches = |admission: &Admission| {
        flavor.is_none() || admission.usage().any(|(flavor_resource, _)| in_row(flavor_resource))
    };
    let mut sums = BTreeMap::<&ResourceName, (Areas, bool)>::new();
    for (flavor_resource, account) in book.accounts.iter().filter(|(flavor_resource, _)| in_row(flavor_resource)) {
        let ((sum, unlimited), areas) = (sums.entry(&flavor_resource.resource).or_default(), account.areas);
        *unlimited |= account.unlimited;
        *sum = Areas {
            nominal: sum.nominal.saturating_add(areas.nominal),
            used: sum.used.saturating_add(areas.used),
            unused: sum.unused.saturating_add(areas.unused),
            borrowed: sum.borrowed.saturating_add(areas.borrowed),
            preempted: sum.preempted.saturating_add(areas.preempted),
            unsaved: sum.unsaved.saturating_add(areas.unsaved),
            lost: sum.lost.saturating_add(areas.lost),
        };
    }
    let resources = sums.into_iter().map(|(resource, (areas, unlimited))| {
        let of_quota = |area| has_quota.then(|| if unlimited { Figure(f64::INFINITY) } else { hours(resource, area) });
        let usage = ResourceUsage {
            used_hours: hours(resource, areas.used),
            nominal_hours: of_quota(areas.nominal),
            unused_hours: of_quota(areas.unused),
            borrowed_hours: has_quota.then(|| hours(resource, areas.borrowed)),
            preempted_hours: hours(resource, areas.preempted),
            unsaved_hours: hours(resource, areas.unsaved),
            lost_hours: hours(resource, areas.lost),
            utilisation: (has_quota && !unlimited && areas.nominal > 0)
                .then(|| to_float(areas.used) / to_float(areas.nominal)),
            fairness_error: None,
            waits_by_size: waits_by_size(book, resource, in_row),
        };
        (resource.clone(), usage)
    });
    let whole = |count: usize| if flavor.is_none() { count } else { 0 };
    let waits = |is_counted: fn(&Start) -> bool| {
        let starts = book.starts.iter().filter(|start| is_counted(start) && touches(&start.admission));
        Waits::of(starts.map(|start| start.wait).collect())
    };
    UsageRow {
        group: BTreeMap::new(),
        workloads: whole(book.submitted),
        finished: whole(book.finished),
        preemptions: book.preemptions.iter().filter(|admission| touches(admission)).count(),
        waits: waits(|_| true),
        first_waits: waits(|start| start.is_first),
        waits_after_eviction: waits(|start| !start.is_first),
        turnaround: Waits::of(if flavor.is_none() { book.turnarounds.clone() } else { Vec::new() }),
        still_waiting: Waits::of(if flavor.is_none() { book.still_waiting.clone() } else { Vec::new() }),
        resources: resources.collect(),
    }
}

fn waits_by_size(book: &Book, resource: &ResourceName, in_row: impl Fn(&FlavorResource) -> bool) -> Vec<SizeWaits> {
    let mut sizes = BTreeMap::<u128, Vec<Millis>>::new();
    for Start { admission, wait, .. } in &book.starts {
        let own = admission
            .usage()
            .filter(|(flavor_resource, _)| flavor_resource.resource == *resource && in_row(flavor_resource));
        let size = resource.natural(own.map(|(_, amount)| *amount as f64).sum()).0.ceil() as u128;
        if size > 0 {
            sizes.entry(size.next_power_of_two()).or_default().push(*wait);
        }
    }
    sizes.into_iter().map(|(size, waits)| SizeWaits { up_to: Figure(size as f64), waits: Waits::of(waits) }).collect()
}
