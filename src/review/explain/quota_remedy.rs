//! The least nominal quota that would admit a waiting workload.

use std::collections::BTreeMap;

use super::trial_runs::TrialRuns;
use crate::{
    api::{QuotaIncrease, Remedy, RemedyChange, Shortage},
    model::{Amount, FlavorName, Quantity, ResourceName},
    review::error::Result,
    scheduler::FlavorTrial,
    state::{QuotaNodeRef, WideAmount},
};

/// How many flavors are tried. Each costs several copies of the whole state.
const FLAVORS_TRIED: usize = 4;
/// The least quota is sought among at most this many amounts, which takes one trial for each halving.
const MAX_QUOTA_STEPS: Amount = 1024;

/// The least nominal quota on one flavor with which the workload is admitted.
pub(super) fn least_quota(
    trials: &TrialRuns<'_>,
    queue: QuotaNodeRef<'_>,
    shortages: &[Shortage],
) -> Result<Option<Remedy>> {
    let mut by_flavor = BTreeMap::<&FlavorName, Vec<ShortQuota>>::new();
    for Shortage { trial, .. } in shortages {
        let short = by_flavor.entry(&trial.flavor_resource.flavor).or_default();
        // A later pod set's request includes that of the earlier ones.
        short.retain(|quota| quota.resource != trial.flavor_resource.resource);
        short.extend(ShortQuota::new(queue, trial));
    }
    // Others may take quota that only just makes room, so the second start is enough not to borrow at all.
    let starts: [fn(&ShortQuota) -> Amount; 2] = [|quota| quota.to_fit, |quota| quota.to_avoid_borrowing];
    for start in starts {
        for (flavor, short) in by_flavor.iter().take(FLAVORS_TRIED) {
            let search = QuotaSearch { trials, queue, flavor, short };
            if let Some(remedy) = search.lower_from(short.iter().map(start).collect())? {
                return Ok(Some(remedy));
            }
        }
    }
    Ok(None)
}

/// A queue's nominal quota in one resource of a flavor, and two amounts that it could be raised to.
struct ShortQuota {
    resource: ResourceName,
    nominal: Amount,
    /// Adds just what the workload is short of.
    to_fit: Amount,
    /// Covers all that the queue uses, and the workload too.
    to_avoid_borrowing: Amount,
}

impl ShortQuota {
    fn new(queue: QuotaNodeRef<'_>, trial: &FlavorTrial) -> Option<Self> {
        let status = queue.flavor_resource(&trial.flavor_resource)?;
        let nominal = status.nominal_quota;
        let requested = WideAmount::from(trial.amount);
        let to_fit = nominal + requested - queue.planned_balance(&trial.flavor_resource)?;
        Some(Self {
            resource: trial.flavor_resource.resource.clone(),
            nominal: nominal.try_into().ok()?,
            to_fit: to_fit.max(nominal).try_into().ok()?,
            to_avoid_borrowing: (status.planned_usage + requested).max(nominal).try_into().ok()?,
        })
    }

    /// By how much an amount is lowered at a time: by whole cores, bytes or devices, and by more in a wide range.
    fn step(&self, amount: Amount) -> Amount {
        let unit = Quantity::ONE.amount(&self.resource);
        let steps = (amount - self.nominal) / unit / MAX_QUOTA_STEPS;
        unit << steps.checked_ilog2().map_or(0, |bits| bits + 1)
    }
}

/// The search for the least quota on one flavor.
struct QuotaSearch<'a> {
    trials: &'a TrialRuns<'a>,
    queue: QuotaNodeRef<'a>,
    flavor: &'a FlavorName,
    short: &'a [ShortQuota],
}

impl QuotaSearch<'_> {
    /// If these quotas admit the workload, lowers each in turn by bisection, as far as it still does.
    fn lower_from(&self, mut amounts: Vec<Amount>) -> Result<Option<Remedy>> {
        let Some(mut remedy) = self.try_amounts(&amounts)? else { return Ok(None) };
        for (index, quota) in self.short.iter().enumerate() {
            let mut enough = amounts[index];
            let mut too_little = quota.nominal - 1;
            let step = quota.step(enough);
            // What just fits is usually the least, which one step less shows at once.
            let mut probe = enough - step;
            while probe > too_little {
                amounts[index] = probe;
                match self.try_amounts(&amounts)? {
                    Some(smaller) => {
                        remedy = smaller;
                        enough = probe;
                    }
                    None => too_little = probe,
                }
                probe = enough - ((enough - too_little) / step / 2).max(1) * step;
            }
            amounts[index] = enough;
        }
        Ok(Some(remedy))
    }

    fn try_amounts(&self, amounts: &[Amount]) -> Result<Option<Remedy>> {
        let mut increases = Vec::new();
        for (ShortQuota { resource, nominal, .. }, amount) in self.short.iter().zip(amounts) {
            if amount > nominal {
                let from = Quantity::of(resource, *nominal);
                increases.push(QuotaIncrease { resource: resource.clone(), from, to: Quantity::of(resource, *amount) });
            }
        }
        increases.sort_by(|left, right| left.resource.cmp(&right.resource));
        let change = RemedyChange::MoreQuota {
            queue: self.queue.key().clone(),
            flavor: self.flavor.clone(),
            increases: increases.clone(),
        };
        self.trials.with_queue_edit(change, self.queue, |spec| {
            let flavors = spec.resource_groups.iter_mut().flat_map(|group| &mut group.flavors);
            for quota in flavors.filter(|flavor| flavor.name == *self.flavor).flat_map(|flavor| &mut flavor.resources) {
                if let Some(increase) = increases.iter().find(|increase| increase.resource == quota.name) {
                    quota.nominal_quota = increase.to;
                }
            }
        })
    }
}
