//! How far the split of hours was from the max-min fair split of what the teams asked for. `docs/usage.md` defines it.

use std::collections::BTreeMap;

use crate::{
    api::ContestedHours,
    model::{Millis, QueueName, QuotaNodeKey, ResourceName, Time},
    state::{QuotaNodeRef, State, WideAmount, to_float},
};

/// Whether an amount is in use, or is waited for.
#[derive(Clone, Copy)]
pub(super) enum DemandKind {
    Used,
    Waiting,
}

/// One queue's demand for one resource.
#[derive(Default)]
struct DemandMeter {
    used: WideAmount,
    waiting: WideAmount,
    /// The two amounts multiplied by milliseconds, since the last interval was closed.
    used_area: f64,
    waiting_area: f64,
    until: Time,
}

impl DemandMeter {
    fn advance(&mut self, now: Time) {
        let elapsed = (now - std::mem::replace(&mut self.until, now)).0 as f64;
        self.used_area += to_float(self.used) * elapsed;
        self.waiting_area += to_float(self.waiting) * elapsed;
    }
}

/// What a node got and was due, as amounts multiplied by milliseconds, while it competed with a sibling.
#[derive(Debug, Clone, Copy, Default)]
struct GotAndDue {
    got: f64,
    due: f64,
}

/// One child of a cohort over one interval. The first three fields are amounts multiplied by milliseconds.
#[derive(Debug, Clone, Copy, Default)]
struct Sibling {
    used: f64,
    asked: f64,
    quota: f64,
    weight: f64,
}

/// Adds up what each queue and cohort got and was due, interval by interval.
pub(super) struct Fairness {
    interval_start: Time,
    meters: BTreeMap<ResourceName, BTreeMap<QueueName, DemandMeter>>,
    splits: BTreeMap<ResourceName, BTreeMap<QuotaNodeKey, GotAndDue>>,
}

impl Fairness {
    /// Begins at `from`, with no demand.
    pub fn new(from: Time) -> Self {
        Self { interval_start: from, meters: BTreeMap::new(), splits: BTreeMap::new() }
    }

    /// Adds to a queue's demand for a resource, or with a negative amount takes from it.
    pub fn change(
        &mut self,
        queue: &QueueName,
        resource: &ResourceName,
        demand: DemandKind,
        amount: WideAmount,
        now: Time,
    ) {
        let meter = self.meters.entry(resource.clone()).or_default().entry(queue.clone()).or_default();
        meter.advance(now);
        match demand {
            DemandKind::Used => meter.used += amount,
            DemandKind::Waiting => meter.waiting += amount,
        }
    }

    /// Compares what each node got since the last call with what it was due.
    pub fn close_interval(&mut self, now: Time, state: &State) {
        let length = (now - std::mem::replace(&mut self.interval_start, now)).0 as f64;
        for (resource, meters) in &mut self.meters {
            for meter in meters.values_mut() {
                meter.advance(now);
            }
            if meters.values().any(|meter| meter.waiting_area > 0.0) {
                let mut interval = FairnessInterval {
                    resource,
                    length,
                    meters,
                    splits: self.splits.entry(resource.clone()).or_default(),
                };
                for root in state.nodes().filter(|node| node.parent().is_none()) {
                    interval.visit(root);
                }
            }
            for meter in meters.values_mut() {
                meter.used_area = 0.0;
                meter.waiting_area = 0.0;
            }
        }
    }

    /// How far one queue or cohort was from its due, from −1 (it got none of it) to 1 (nothing was due).
    pub fn error_of(&self, node: &QuotaNodeKey, resource: &ResourceName) -> Option<f64> {
        let GotAndDue { got, due } = *self.splits.get(resource)?.get(node)?;
        (got + due > 0.0).then(|| (got - due) / got.max(due))
    }

    /// What one queue or cohort got and was due, if it ever competed.
    pub fn contested_hours(&self, node: &QuotaNodeKey, resource: &ResourceName) -> Option<ContestedHours> {
        let GotAndDue { got, due } = *self.splits.get(resource)?.get(node)?;
        let hours = |area: f64| resource.to_figure(area / Millis::HOUR.0 as f64);
        (got + due > 0.0).then(|| ContestedHours { got_hours: hours(got), due_hours: hours(due) })
    }

    /// The part of all contested hours that went to the wrong node, from 0 to 1.
    pub fn error(&self, resource: &ResourceName) -> Option<f64> {
        let splits = self.splits.get(resource)?.values();
        let contested: f64 = splits.clone().map(|split| split.got).sum();
        (contested > 0.0).then(|| splits.map(|split| (split.got - split.due).abs()).sum::<f64>() / (2.0 * contested))
    }
}

/// One resource over one interval.
struct FairnessInterval<'a> {
    resource: &'a ResourceName,
    length: f64,
    meters: &'a BTreeMap<QueueName, DemandMeter>,
    splits: &'a mut BTreeMap<QuotaNodeKey, GotAndDue>,
}

impl FairnessInterval<'_> {
    /// Adds up the splits of every cohort at or below a node, and gives the node as its parent sees it.
    fn visit(&mut self, node: QuotaNodeRef<'_>) -> Sibling {
        let of_resource = || node.flavor_resources().filter(|status| status.flavor_resource.resource == *self.resource);
        let own_quota = of_resource().map(|status| to_float(status.nominal_quota)).sum::<f64>() * self.length;
        let most_obtainable = of_resource().map(|status| to_float(status.potential)).sum::<f64>() * self.length;
        let mut sibling = Sibling { quota: own_quota, weight: node.weight(), ..Sibling::default() };
        if let Some(meter) = node.queue_name().and_then(|name| self.meters.get(name)) {
            sibling.used = meter.used_area;
            sibling.asked = meter.used_area + meter.waiting_area;
        }
        let children: Vec<Sibling> = node.children().map(|child| self.visit(child)).collect();
        for child in &children {
            sibling.used += child.used;
            sibling.asked += child.asked;
            sibling.quota += child.quota;
        }
        let is_contested =
            sibling.asked > sibling.used && children.iter().filter(|child| child.asked > 0.0).count() > 1;
        if is_contested {
            for ((child, own), due) in node.children().zip(&children).zip(max_min_shares(&children)) {
                let split = self.splits.entry(child.key().clone()).or_default();
                split.got += own.used;
                split.due += due;
            }
        }
        sibling.asked = sibling.asked.min(most_obtainable.max(sibling.used));
        sibling
    }
}

/// The most that a sibling gets in one round of [`max_min_shares`], and its weight in that round.
type LimitAndWeight = fn(&Sibling) -> (f64, f64);

/// Divides what siblings used together: first each one's own quota, then the rest by weight. Nobody gets more than it
/// asked for.
fn max_min_shares(siblings: &[Sibling]) -> Vec<f64> {
    let mut due = vec![0.0; siblings.len()];
    let mut left: f64 = siblings.iter().map(|sibling| sibling.used).sum();
    let rounds: [LimitAndWeight; 3] = [
        |sibling| (sibling.asked.min(sibling.quota), sibling.quota),
        |sibling| (sibling.asked, sibling.weight),
        // Nodes of weight 0 share what nobody else wants.
        |sibling| (sibling.asked, 1.0),
    ];
    for limit_and_weight in rounds {
        let mut wants: Vec<(usize, f64, f64)> = Vec::new();
        for (index, sibling) in siblings.iter().enumerate() {
            let (limit, weight) = limit_and_weight(sibling);
            if weight > 0.0 && limit > due[index] {
                wants.push((index, limit - due[index], weight));
            }
        }
        wants.sort_by(|(_, want, weight), (_, other_want, other_weight)| {
            (want / weight).total_cmp(&(other_want / other_weight))
        });
        let mut weights: f64 = wants.iter().map(|(_, _, weight)| weight).sum();
        for (index, want, weight) in wants {
            let given = want.min(left * (weight / weights.max(weight)));
            due[index] += given;
            left -= given;
            weights -= weight;
        }
    }
    due
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is what a team used, what it asked for, its quota and its weight.
    fn due(rows: &[[f64; 4]]) -> Vec<f64> {
        let siblings: Vec<_> =
            rows.iter().map(|&[used, asked, quota, weight]| Sibling { used, asked, quota, weight }).collect();
        max_min_shares(&siblings)
    }

    #[test]
    fn a_team_is_due_no_more_than_it_asked_for() {
        assert_eq!(due(&[[200.0, 500.0, 0.0, 1.0], [0.0, 1.0, 0.0, 1.0]]), [199.0, 1.0]);
    }

    #[test]
    fn own_quota_comes_first_and_the_rest_goes_by_weight() {
        assert_eq!(due(&[[16.0, 50.0, 0.0, 3.0], [0.0, 50.0, 4.0, 1.0]]), [9.0, 7.0]);
    }

    #[test]
    fn a_team_of_weight_0_is_due_only_what_nobody_else_wants() {
        assert_eq!(due(&[[8.0, 8.0, 0.0, 0.0], [0.0, 3.0, 0.0, 1.0]]), [5.0, 3.0]);
    }
}
