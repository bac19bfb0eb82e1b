//! The metrics, as OpenMetrics text for Prometheus.
//!
//! Counters and histograms are kept by the daemon. Gauges are read from the state at each scrape.

mod gauges;

use gauges::Gauges;
use prometheus_client::{encoding::text::encode, registry::Registry};

use super::problem::{ApiError, ApiResult};
use crate::{
    daemon::{Counters, Health, ReplicaRole, ReplicaStatus},
    review::Review,
};

/// The media type of what [`render`] returns.
pub(super) const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The text of one scrape. `replica` is `None` unless the log is shared.
pub(super) fn render(
    review: &Review<'_>,
    counters: Counters,
    health: Health,
    replica: Option<&ReplicaStatus>,
) -> ApiResult<String> {
    let mut registry = Registry::with_prefix("fairlog");
    counters.create_missing_series(review.latest());
    register_counters(&mut registry, counters);
    Gauges::read(review, health, replica).register(&mut registry);
    let mut text = String::new();
    encode(&mut text, &registry).map_err(|_| ApiError::bug())?;
    Ok(text)
}

/// The name of a replica's role, in the metrics and in `/readyz`.
pub(super) fn role_name(role: &ReplicaRole) -> &'static str {
    match role {
        ReplicaRole::Leader => "leader",
        ReplicaRole::Follower(_) => "follower",
        ReplicaRole::CutOff => "cut-off",
    }
}

fn register_counters(registry: &mut Registry, counters: Counters) {
    let Counters { admissions, preemptions, preempted_resources, decide_seconds, commit_seconds, lag_seconds } =
        counters;
    registry.register("admissions", "Admissions since the daemon started", admissions);
    registry.register("preemptions", "Preemptions since the daemon started, by the victim's queue", preemptions);
    registry.register("preempted_resources", "What preempted workloads had asked for", preempted_resources);
    registry.register("decide_duration_seconds", "The time to decide one entry", decide_seconds);
    registry.register("commit_duration_seconds", "The time to make one group of entries durable", commit_seconds);
    registry.register("recorder_lag_seconds", "For how long a watch on Kubernetes has been broken", lag_seconds);
}
