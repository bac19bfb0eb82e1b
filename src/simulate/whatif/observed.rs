//! A what-if on Kueue's decisions: how good the model is, and where it is not Kueue.

use std::collections::{BTreeSet, HashMap};

use super::{changes::Plan, record::Record};
use crate::{
    api::{Agreement, SimulationSummary},
    model::{Millis, ResourceName, Seq, Spec, is_default},
};

/// Waits agree if they differ by at most this, or by a tenth.
const WAIT_TOLERANCE: Millis = Millis::SECOND.times(5);

pub(super) fn agreement(
    record: &Record,
    first_waits: &HashMap<Seq, Millis>,
    both: [&SimulationSummary; 2],
) -> Agreement {
    let (mut started, mut close) = (0.0, 0.0);
    for (submitted_seq, nature) in record.natures() {
        let waits = [nature.first_wait, first_waits.get(submitted_seq).copied()];
        started += f64::from(waits != [None; 2]);
        if let [Some(observed), Some(simulated)] = waits {
            close += f64::from((observed - simulated).0.abs() <= WAIT_TOLERANCE.0.max(observed.0 / 10));
        }
    }
    let queues: BTreeSet<&String> = both.iter().flat_map(|summary| summary.queues.keys()).collect();
    let overlap = |resource: &ResourceName| {
        let (least, most) = queues.iter().fold((0.0, 0.0), |(least, most), queue| {
            let hours = |summary: &SimulationSummary| Some(summary.queues.get(*queue)?.resource_hours.get(resource)?.0);
            let [observed, simulated] = both.map(|summary| hours(summary).unwrap_or(0.0));
            (least + observed.min(simulated), most + observed.max(simulated))
        });
        (most > 0.0).then(|| (resource.clone(), least / most))
    };
    Agreement {
        waits: (started > 0.0).then(|| close / started),
        hours: both.iter().flat_map(|summary| summary.total.resource_hours.keys()).filter_map(overlap).collect(),
    }
}

/// The settings of a what-if that Kueue lacks.
pub(super) fn not_in_kueue(plans: &[Plan]) -> BTreeSet<String> {
    let mut settings = BTreeSet::new();
    for object in plans.iter().flat_map(|plan| &plan.objects) {
        let uses = match &object.spec {
            Spec::Configuration(configuration) => vec![
                ("fairSharing.strategy: HistoricalBorrowing", configuration.is_historical()),
                (
                    "fairSharing.minAdmitDuration",
                    configuration.fair_sharing.as_ref().is_some_and(|it| it.min_admit_duration.is_some()),
                ),
                ("workProtection", configuration.work_protection.is_some_and(|it| it.enable != Some(false))),
            ],
            Spec::ResourceFlavor(flavor) => {
                vec![("spec.fairSharing.resourceWeights", !flavor.fair_sharing.resource_weights.is_empty())]
            }
            Spec::ClusterQueue(queue) => vec![("spec.workloadDefaults", !is_default(&queue.workload_defaults))],
            _ => Vec::new(),
        };
        let used = uses.into_iter().filter(|(_, is_used)| *is_used);
        settings.extend(used.map(|(field, _)| format!("{} {field}", object.key.kind)));
    }
    settings
}
