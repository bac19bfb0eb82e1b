//! The metrics that are counted from the daemon's start.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    gauge::Gauge,
    histogram::{Histogram, exponential_buckets},
};

use crate::{
    model::{Entry, Event, Preempted, PreemptionReason},
    state::State,
};

/// The labels of one Prometheus series, as names and values.
pub type MetricLabels = Vec<(&'static str, String)>;

/// The daemon's counters and histograms. Clones share the same figures.
#[derive(Debug, Clone)]
pub struct Counters {
    /// Admissions, by ClusterQueue.
    pub admissions: Family<MetricLabels, Counter>,
    /// Preemptions, by the victim's ClusterQueue and the reason.
    pub preemptions: Family<MetricLabels, Counter>,
    /// The requests of preempted workloads, by ClusterQueue and resource.
    pub preempted_resources: Family<MetricLabels, Counter<f64, AtomicU64>>,
    /// How long the engine takes to decide one entry.
    pub decide_seconds: Histogram,
    /// How long a group of entries takes to become durable.
    pub commit_seconds: Histogram,
    /// For how long a watch on Kubernetes has been broken.
    pub lag_seconds: Gauge,
}

impl Default for Counters {
    fn default() -> Self {
        let seconds = || Histogram::new(exponential_buckets(0.000_05, 2.0, 18));
        Self {
            admissions: Family::default(),
            preemptions: Family::default(),
            preempted_resources: Family::default(),
            decide_seconds: seconds(),
            commit_seconds: seconds(),
            lag_seconds: Gauge::default(),
        }
    }
}

impl Counters {
    /// Gives every ClusterQueue its series at 0. Prometheus cannot see an increase in a series that was not there before.
    pub fn create_missing_series(&self, state: &State) {
        for queue in state.nodes() {
            let Some(name) = queue.queue_name() else { continue };
            let queue_label = || ("cluster_queue", name.to_string());
            self.admissions.get_or_create(&vec![queue_label()]).inc_by(0);
            for reason in PreemptionReason::ALL {
                self.preemptions.get_or_create(&vec![queue_label(), ("reason", reason.to_string())]).inc_by(0);
            }
            for status in queue.flavor_resources() {
                let labels = vec![queue_label(), ("resource", status.flavor_resource.resource.to_string())];
                self.preempted_resources.get_or_create(&labels).inc_by(0.0);
            }
        }
    }

    /// Counts the admissions and preemptions of a committed entry. `state` is from soon after the entry.
    pub(super) fn count(&self, entry: &Entry, state: &State) {
        for (_, event) in &entry.events {
            if let Event::WorkloadAdmitted { admission, .. } = event {
                self.admissions.get_or_create(&vec![("cluster_queue", admission.cluster_queue.to_string())]).inc();
            } else if let Event::WorkloadPreempted(preempted) = event {
                self.count_preemption(preempted, state);
            }
        }
    }

    fn count_preemption(&self, preempted: &Preempted, state: &State) {
        let queue_label = || ("cluster_queue", preempted.cluster_queue.to_string());
        self.preemptions.get_or_create(&vec![queue_label(), ("reason", preempted.reason.to_string())]).inc();
        let Some(victim) = state.workload(&preempted.workload) else { return };
        for (resource, amount) in victim.submission.total_requests() {
            let labels = vec![queue_label(), ("resource", resource.to_string())];
            self.preempted_resources.get_or_create(&labels).inc_by(resource.to_figure(amount as f64).0);
        }
    }
}
