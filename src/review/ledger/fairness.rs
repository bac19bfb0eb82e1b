//! How far the split of hours was from the max-min fair split of what the teams asked for. `docs/usage.md` defines it.

use std::collections::BTreeMap;

use crate::{
    model::{QueueName, QuotaNodeKey, ResourceName, Time},
    state::{QuotaNodeRef, State, WideAmount, to_float},
};

/// Whether an amount is in use, or is waited for.
#[derive(Clone, Copy)]
pub(super) enum Demand {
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
pub(super) struct Split {
    pub got: f64,
    pub due: f64,
}

/// One child of a cohort over one interval. The first three fields are amounts multiplied by milliseconds.
#[derive(Debug, Clone, Copy, Default)]
struct Claimant {
    used: f64,
    asked: f64,
    quota: f64,
    weight: f64,
}

pub(super) struct Fairness {
    interval_start: Time,
    meters: BTreeMap<ResourceName, BTreeMap<QueueName, DemandMeter>>,
    pub splits: BTreeMap<ResourceName, BTreeMap<QuotaNodeKey, Split>>,
}

impl Fairness {
    pub fn new(from: Time) -> Self {
        Self { interval_start: from, meters: BTreeMap::new(), splits: BTreeMap::new() }
    }

    /// Adds to a queue's demand for a resource, or with a negative amount takes from it.
    pub fn change(
        &mut self,
        queue: &QueueName,
        resource: &ResourceName,
        demand: Demand,
        amount: WideAmount,
        now: Time,
    ) {
        let meter = self.meters.entry(resource.clone()).or_default().entry(queue.clone()).or_default();
        meter.advance(now);
        match demand {
            Demand::Used => meter.used += amount,
            Demand::Waiting => meter.waiting += amount,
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
                let mut interval =
                    Interval { resource, length, meters, splits: self.splits.entry(resource.clone()).or_default() };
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

    /// The part of all contested hours that went to the wrong node, from 0 to 1.
    pub fn error(&self, resource: &ResourceName) -> Option<f64> {
        let splits = self.splits.get(resource)?.values();
        let contested: f64 = splits.clone().map(|split| split.got).sum();
        (contested > 0.0).then(|| splits.map(|split| (split.got - split.due).abs()).sum::<f64>() / (2.0 * contested))
    }
}

/// One resource over one interval.
struct Interval<'a> {
    resource: &'a ResourceName,
    length: f64,
    meters: &'a BTreeMap<QueueName, DemandMeter>,
    splits: &'a mut BTreeMap<QuotaNodeKey, Split>,
}

impl Interval<'_> {
    /// Adds up the splits of every cohort at or below a node, and gives the node as its parent sees it.
    fn visit(&mut self, node: QuotaNodeRef<'_>) -> Claimant {
        let tree = &node.tree_state.tree;
        let cells = || node.cells().filter(|cell| tree.flavor_resource_of(*cell).resource == *self.resource);
        let own_quota = cells().map(|cell| to_float(tree[cell].nominal)).sum::<f64>() * self.length;
        let most_obtainable = cells().map(|cell| to_float(tree[cell].potential)).sum::<f64>() * self.length;
        let mut claimant = Claimant { quota: own_quota, weight: node.node().formula.weight, ..Claimant::default() };
        if let Some(meter) = node.queue().and_then(|queue| self.meters.get(&queue.name)) {
            claimant.used = meter.used_area;
            claimant.asked = meter.used_area + meter.waiting_area;
        }
        let children: Vec<Claimant> = node.children().map(|child| self.visit(child)).collect();
        for child in &children {
            claimant.used += child.used;
            claimant.asked += child.asked;
            claimant.quota += child.quota;
        }
        let is_contested =
            claimant.asked > claimant.used && children.iter().filter(|child| child.asked > 0.0).count() > 1;
        if is_contested {
            for ((child, own), due) in node.children().zip(&children).zip(max_min_shares(&children)) {
                let split = self.splits.entry(child.key().clone()).or_default();
                split.got += own.used;
                split.due += due;
            }
        }
        claimant.asked = claimant.asked.min(most_obtainable.max(claimant.used));
        claimant
    }
}

/// Divides what siblings used together: first each one's own quota, then the rest by weight. Nobody gets more than it
/// asked for.
fn max_min_shares(claimants: &[Claimant]) -> Vec<f64> {
    let mut due = vec![0.0; claimants.len()];
    let mut left: f64 = claimants.iter().map(|claimant| claimant.used).sum();
    let rounds: [fn(&Claimant) -> (f64, f64); 3] = [
        |claimant| (claimant.asked.min(claimant.quota), claimant.quota),
        |claimant| (claimant.asked, claimant.weight),
        // Nodes of weight 0 share what nobody else wants.
        |claimant| (claimant.asked, 1.0),
    ];
    for limit_and_weight in rounds {
        let mut wants: Vec<(usize, f64, f64)> = Vec::new();
        for (index, claimant) in claimants.iter().enumerate() {
            let (limit, weight) = limit_and_weight(claimant);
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
        let claimants: Vec<_> =
            rows.iter().map(|&[used, asked, quota, weight]| Claimant { used, asked, quota, weight }).collect();
        max_min_shares(&claimants)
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
