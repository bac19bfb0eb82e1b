//! The gauges. They are read from the state at each scrape, so that a deleted queue leaves no series behind.

use std::{collections::BTreeMap, sync::atomic::AtomicU64};

use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use super::role_name;
use crate::{
    api::{PoolView, QuotaNodeView},
    daemon::{Health, MetricLabels, ReplicaRole, ReplicaStatus},
    model::QueueName,
    review::{self, QuotaNodeViews, Review, waits_within_quota},
    state::QuotaNodeRef,
};

/// The name of a gauge, without its prefix, and its help text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct GaugeName {
    name: &'static str,
    help: &'static str,
}

const fn gauge(name: &'static str, help: &'static str) -> GaugeName {
    GaugeName { name, help }
}

const LOG_EVENTS: GaugeName = gauge("log_events", "The events in the log");
const DISK_FREE_BYTES: GaugeName = gauge("disk_free_bytes", "What is free on the store's disk");
const WRITER_BUSY_SECONDS: GaugeName =
    gauge("writer_busy_seconds", "How long the writer has been at its present group of writes");
const CLOCK_SKEW_SECONDS: GaugeName = gauge("clock_skew_seconds", "How far the time of the log is ahead of the clock");
const ROLE: GaugeName = gauge("role", "1 for this daemon's role on a shared log");
const LOG_LAG_SECONDS: GaugeName =
    gauge("log_lag_seconds", "The time since this daemon last knew that it had the whole log");
const POOL_LIMIT_SEATS: GaugeName = gauge("pool_limit_seats", "What a level may use now");
const POOL_NOMINAL_SEATS: GaugeName = gauge("pool_nominal_seats", "What a level owns");
const POOL_DEMAND_SEATS: GaugeName = gauge("pool_demand_seats", "The high watermark of the last sample");
const POOL_SMOOTHED_DEMAND_SEATS: GaugeName =
    gauge("pool_smoothed_demand_seats", "Demand, which rises at once and falls slowly");
const WEIGHTED_SHARE: GaugeName = gauge("weighted_share", "The share, with history if the strategy counts it");
const NOMINAL_QUOTA: GaugeName = gauge("nominal_quota", "A node's own quota, in cores, bytes or devices");
const RESOURCE_USAGE: GaugeName = gauge("resource_usage", "What Admitted and Stopping workloads hold");
const RESOURCE_BORROWING: GaugeName = gauge("resource_borrowing", "Usage beyond the node's quota");
const RESOURCE_BORROWING_HISTORY: GaugeName = gauge("resource_borrowing_history", "The moving average of borrowing");
const PENDING_WORKLOADS: GaugeName = gauge("pending_workloads", "Workloads that wait");
const ADMITTED_WORKLOADS: GaugeName = gauge("admitted_workloads", "Workloads that run");
const STOPPING_WORKLOADS: GaugeName = gauge("stopping_workloads", "Evicted workloads that still hold quota");
const WAITING_WITHIN_QUOTA: GaugeName =
    gauge("waiting_within_quota", "1 if work waits that the queue's nominal quota covers");
const LONGEST_WAIT_SECONDS: GaugeName =
    gauge("longest_wait_seconds", "The longest that any workload in the pending queue has waited");
const LOCAL_QUEUE_FAIR_SHARING_USAGE: GaugeName =
    gauge("local_queue_fair_sharing_usage", "The usage by which LocalQueues are ordered");

/// The gauges of one scrape.
#[derive(Default)]
pub(super) struct Gauges(BTreeMap<GaugeName, Family<MetricLabels, Gauge<f64, AtomicU64>>>);

impl Gauges {
    /// Reads every gauge from the latest state.
    pub fn read(review: &Review<'_>, health: Health, replica: Option<&ReplicaStatus>) -> Self {
        let state = review.latest();
        let mut gauges = Self::default();
        gauges.set(LOG_EVENTS, &MetricLabels::new(), state.seq().0 as f64);
        gauges.set(DISK_FREE_BYTES, &MetricLabels::new(), review.reader.log().free_bytes().unwrap_or(0) as f64);
        gauges.set(WRITER_BUSY_SECONDS, &MetricLabels::new(), health.writer_busy_for.as_secs_f64());
        gauges.set(CLOCK_SKEW_SECONDS, &MetricLabels::new(), health.clock_skew.seconds());
        for pool in state.pools().keys().filter_map(|name| review::pool_view(state, name)) {
            gauges.add_pool(&pool);
        }
        let views = QuotaNodeViews::new(state);
        for node in state.nodes() {
            let view = views.of(node);
            gauges.add_quota_node(&view);
            if let Some(name) = node.queue_name() {
                gauges.add_cluster_queue(review, name, node, &view);
            }
        }
        if let Some(status) = replica {
            gauges.add_replica(status);
        }
        gauges
    }

    /// Adds the gauges to a registry, in the order of their names.
    pub fn register(self, registry: &mut Registry) {
        for (GaugeName { name, help }, family) in self.0 {
            registry.register(name, help, family);
        }
    }

    fn add_replica(&mut self, status: &ReplicaStatus) {
        let own_role = role_name(&status.role);
        for role in [ReplicaRole::Leader, ReplicaRole::Follower(None), ReplicaRole::CutOff].iter().map(role_name) {
            self.set(ROLE, &vec![("role", role.into())], f64::from(role == own_role));
        }
        self.set(LOG_LAG_SECONDS, &MetricLabels::new(), status.up_to_date_at.elapsed().as_secs_f64());
    }

    fn add_pool(&mut self, pool: &PoolView) {
        for level in &pool.levels {
            let labels = vec![("pool", pool.name.to_string()), ("level", level.name.to_string())];
            self.set(POOL_LIMIT_SEATS, &labels, level.limit as f64);
            self.set(POOL_NOMINAL_SEATS, &labels, level.nominal as f64);
            self.set(POOL_DEMAND_SEATS, &labels, level.demand.high);
            self.set(POOL_SMOOTHED_DEMAND_SEATS, &labels, level.smoothed_demand.0);
        }
    }

    fn add_quota_node(&mut self, view: &QuotaNodeView) {
        let node_label = ("node", view.node.to_string());
        self.set(WEIGHTED_SHARE, &vec![node_label.clone()], view.share.weighted_share as f64);
        for figures in &view.flavors {
            let labels = vec![
                node_label.clone(),
                ("flavor", figures.flavor_resource.flavor.to_string()),
                ("resource", figures.flavor_resource.resource.to_string()),
            ];
            self.set(NOMINAL_QUOTA, &labels, figures.nominal_quota.0);
            self.set(RESOURCE_USAGE, &labels, figures.usage.0);
            self.set(RESOURCE_BORROWING, &labels, figures.borrowing.0);
            self.set(RESOURCE_BORROWING_HISTORY, &labels, figures.history.0);
        }
    }

    fn add_cluster_queue(
        &mut self,
        review: &Review<'_>,
        name: &QueueName,
        queue: QuotaNodeRef<'_>,
        view: &QuotaNodeView,
    ) {
        let queue_label = ("cluster_queue", name.to_string());
        let labels = vec![queue_label.clone()];
        self.set(PENDING_WORKLOADS, &labels, view.workloads.pending as f64);
        self.set(ADMITTED_WORKLOADS, &labels, view.workloads.admitted as f64);
        self.set(STOPPING_WORKLOADS, &labels, view.workloads.stopping as f64);
        self.set(WAITING_WITHIN_QUOTA, &labels, f64::from(waits_within_quota(queue, review.now)));
        let longest_wait = queue.queued_workloads().map(|workload| review.now - workload.since).max();
        self.set(LONGEST_WAIT_SECONDS, &labels, longest_wait.unwrap_or_default().seconds());
        for local_queue in &view.local_queues {
            let labels = vec![queue_label.clone(), ("local_queue", local_queue.local_queue.to_string())];
            self.set(LOCAL_QUEUE_FAIR_SHARING_USAGE, &labels, local_queue.figures.fair_sharing_usage.0);
        }
    }

    /// Sets one series. Label values are validated names, which need no escaping.
    fn set(&mut self, gauge: GaugeName, labels: &MetricLabels, value: f64) {
        self.0.entry(gauge).or_default().get_or_create(labels).set(value.min(f64::MAX));
    }
}
