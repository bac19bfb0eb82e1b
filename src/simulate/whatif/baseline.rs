//! A what-if on a record of Kueue: how well fairlog's rules reproduce the record, and where a policy is not Kueue's.

use std::collections::{BTreeSet, HashMap};

use super::{plan::Plan, recorded::RecordedWorkloads};
use crate::{
    api::{Agreement, SimulationSummary},
    model::{Millis, ResourceName, Seq, Spec, is_default},
};

/// Two waits agree if they differ by at most this, or by a tenth.
const WAIT_TOLERANCE: Millis = Millis::SECOND.times(5);

/// How near a run without changes came to the record. `first_waits` are those of that run.
pub(super) fn agreement(
    recorded: &RecordedWorkloads,
    first_waits: &HashMap<Seq, Millis>,
    observed: &SimulationSummary,
    simulated: &SimulationSummary,
) -> Agreement {
    let resources = observed.total.resource_hours.keys().chain(simulated.total.resource_hours.keys());
    let hours = resources.filter_map(|resource| Some((resource.clone(), overlap(resource, observed, simulated)?)));
    Agreement { waits: part_of_waits_that_agree(recorded, first_waits), hours: hours.collect() }
}

fn part_of_waits_that_agree(recorded: &RecordedWorkloads, first_waits: &HashMap<Seq, Millis>) -> Option<f64> {
    let mut started = 0;
    let mut agreeing = 0;
    for (submitted_seq, behaviour) in recorded.iter() {
        match (behaviour.first_wait, first_waits.get(submitted_seq)) {
            (None, None) => continue,
            (Some(observed), Some(simulated))
                if (observed - *simulated).0.abs() <= WAIT_TOLERANCE.0.max(observed.0 / 10) =>
            {
                agreeing += 1;
            }
            _ => {}
        }
        started += 1;
    }
    (started > 0).then(|| f64::from(agreeing) / f64::from(started))
}

/// The sum of the lesser of each queue's two figures of hours, divided by the sum of the greater.
fn overlap(resource: &ResourceName, observed: &SimulationSummary, simulated: &SimulationSummary) -> Option<f64> {
    let mut lesser = 0.0;
    let mut greater = 0.0;
    for queue in observed.queues.keys().chain(simulated.queues.keys()).collect::<BTreeSet<_>>() {
        let hours = |summary: &SimulationSummary| {
            summary.queues.get(queue).and_then(|usage| usage.resource_hours.get(resource)).map_or(0.0, |hours| hours.0)
        };
        lesser += hours(observed).min(hours(simulated));
        greater += hours(observed).max(hours(simulated));
    }
    (greater > 0.0).then(|| lesser / greater)
}

/// The settings of a what-if that Kueue lacks.
pub(super) fn not_in_kueue(plans: &[Plan]) -> BTreeSet<String> {
    let mut settings = BTreeSet::new();
    for object in plans.iter().flat_map(|plan| &plan.objects) {
        let mut note = |field: &str, is_used: bool| {
            if is_used {
                settings.insert(format!("{} {field}", object.key.kind));
            }
        };
        match &object.spec {
            Spec::Configuration(configuration) => {
                let min_admit_duration =
                    configuration.fair_sharing.as_ref().and_then(|sharing| sharing.min_admit_duration);
                note("fairSharing.strategy: HistoricalBorrowing", configuration.is_historical());
                note("fairSharing.minAdmitDuration", min_admit_duration.is_some());
                note("workProtection", configuration.work_protection.is_some_and(|block| block.enable != Some(false)));
            }
            Spec::ResourceFlavor(flavor) => {
                note("spec.fairSharing.resourceWeights", !flavor.fair_sharing.resource_weights.is_empty());
            }
            Spec::ClusterQueue(queue) => note("spec.workloadDefaults", !is_default(&queue.workload_defaults)),
            _ => {}
        }
    }
    settings
}
