//! What the writer counts since the daemon started.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    gauge::Gauge,
    histogram::{Histogram, exponential_buckets},
};

use crate::{
    model::{Entry, Event},
    state::State,
};

pub type Labels = Vec<(&'static str, String)>;

/// A clone counts into the same figures.
#[derive(Debug, Clone)]
pub struct Counters {
    pub admissions: Family<Labels, Counter>,
    pub preemptions: Family<Labels, Counter>,
    pub preempted_resources: Family<Labels, Counter<f64, AtomicU64>>,
    pub decide_seconds: Histogram,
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
    /// `state` is one soon after the entry.
    pub(super) fn count(&self, entry: &Entry, state: &State) {
        for (_, event) in &entry.events {
            match event {
                Event::WorkloadAdmitted { admission, .. } => {
                    self.admissions.get_or_create(&vec![("cluster_queue", admission.cluster_queue.to_string())]).inc();
                }
                Event::WorkloadPreempted(preempted) => {
                    let labels = vec![
                        ("cluster_queue", preempted.cluster_queue.to_string()),
                        ("reason", preempted.reason.to_string()),
                    ];
                    self.preemptions.get_or_create(&labels).inc();
                    let victim = state.workload(&preempted.workload);
                    for (resource, amount) in victim.into_iter().flat_map(|victim| victim.submission.total_requests()) {
                        let labels = vec![labels[0].clone(), ("resource", resource.to_string())];
                        self.preempted_resources.get_or_create(&labels).inc_by(resource.natural(amount as f64).0);
                    }
                }
                _ => {}
            }
        }
    }
}
