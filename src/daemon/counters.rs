//! What the writer counts since the daemon started.

use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    gauge::Gauge,
    histogram::{Histogram, exponential_buckets},
};

use crate::model::{Entry, Event};

pub type Labels = Vec<(&'static str, String)>;

/// A clone counts into the same figures.
#[derive(Debug, Clone)]
pub struct Counters {
    pub admissions: Family<Labels, Counter>,
    pub preemptions: Family<Labels, Counter>,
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
            decide_seconds: seconds(),
            commit_seconds: seconds(),
            lag_seconds: Gauge::default(),
        }
    }
}

impl Counters {
    pub(super) fn count(&self, entry: &Entry) {
        for (_, event) in &entry.events {
            match event {
                Event::WorkloadAdmitted { grant, .. } => {
                    self.admissions.get_or_create(&vec![("cluster_queue", grant.cluster_queue.to_string())]).inc();
                }
                Event::WorkloadPreempted(preempted) => {
                    let labels = vec![
                        ("cluster_queue", preempted.cluster_queue.to_string()),
                        ("reason", preempted.reason.to_string()),
                    ];
                    self.preemptions.get_or_create(&labels).inc();
                }
                _ => {}
            }
        }
    }
}
