//! Probes, and metrics for Prometheus.

use std::{collections::BTreeMap, sync::atomic::AtomicU64};

use axum::{
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use prometheus_client::{
    encoding::text::encode,
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    App,
    problem::{ApiError, ApiResult},
};
use crate::{
    daemon::{Counters, Labels, ReplicaRole, ReplicaStatus},
    review::{self, Review, waits_within_quota},
};

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(healthz)).routes(routes!(readyz)).routes(routes!(metrics))
}

/// Answers while the process lives
#[utoipa::path(get, path = "/healthz", tag = "operations", security(()), responses((status = OK, description = "Alive", body = String)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Answers while the daemon takes requests. On a shared log, it also gives its role, its leader and its lag
#[utoipa::path(get, path = "/readyz", tag = "operations", security(()), responses((status = OK, description = "Ready", body = String)))]
async fn readyz(State(app): State<App>) -> ApiResult<String> {
    if app.daemon.watchers.is_closed() {
        return Err(ApiError::busy("the daemon is stopping"));
    }
    let details = standing(&app).map(|ReplicaStatus { part, checked }| {
        let leader = if let ReplicaRole::Follower(Some((_, leader))) = &part {
            format!("leader: {leader}\n")
        } else {
            String::new()
        };
        format!("role: {}\n{leader}lagSeconds: {:.3}\n", role(&part), checked.elapsed().as_secs_f64())
    });
    Ok(format!("ok\n{}", details.unwrap_or_default()))
}

fn standing(app: &App) -> Option<ReplicaStatus> {
    app.daemon.standing().map(|standing| standing.borrow().clone())
}

fn role(part: &ReplicaRole) -> &'static str {
    match part {
        ReplicaRole::Leader => "leader",
        ReplicaRole::Follower(_) => "follower",
        ReplicaRole::CutOff => "cut-off",
    }
}

/// Gives metrics for Prometheus. On an address other than loopback, this needs a token of any role
#[utoipa::path(get, path = "/metrics", tag = "operations", security(()),
    responses((status = OK, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text")))]
async fn metrics(State(app): State<App>) -> ApiResult<Response> {
    let Counters { admissions, preemptions, preempted_resources, decide_seconds, commit_seconds, lag_seconds } =
        app.daemon.counters.clone();
    let standing = standing(&app);
    let text = app.ask(move |review| {
        let mut registry = Registry::with_prefix("fairlog");
        registry.register("admissions", "Admissions since the daemon started", admissions);
        registry.register("preemptions", "Preemptions since the daemon started, by the victim's queue", preemptions);
        registry.register("preempted_resources", "What preempted workloads had asked for", preempted_resources);
        registry.register("decide_duration_seconds", "The time to decide one entry", decide_seconds);
        registry.register("commit_duration_seconds", "The time to make one group of entries durable", commit_seconds);
        registry.register("recorder_lag_seconds", "For how long a watch on Kubernetes has been broken", lag_seconds);
        let mut gauges = gauges(review);
        if let Some(ReplicaStatus { part, checked }) = standing {
            for each in [ReplicaRole::Leader, ReplicaRole::Follower(None), ReplicaRole::CutOff].iter().map(role) {
                gauges.set(
                    ("role", "1 for this daemon's role on a shared log"),
                    &vec![("role", each.into())],
                    f64::from(each == role(&part)),
                );
            }
            gauges.set(
                ("log_lag_seconds", "Since it last knew that it had the whole log"),
                &Labels::new(),
                checked.elapsed().as_secs_f64(),
            );
        }
        for ((name, help), family) in gauges.0 {
            registry.register(name, help, family);
        }
        let mut text = String::new();
        encode(&mut text, &registry).map_err(|_| ApiError::bug())?;
        Ok(text)
    });
    Ok(([(header::CONTENT_TYPE, MEDIA_TYPE)], text.await?).into_response())
}

/// A name and its help.
type Metric = (&'static str, &'static str);

#[derive(Default)]
struct Gauges(BTreeMap<Metric, Family<Labels, Gauge<f64, AtomicU64>>>);

impl Gauges {
    /// Label values are validated names, which need no escaping.
    fn set(&mut self, metric: Metric, labels: &Labels, value: f64) {
        self.0.entry(metric).or_default().get_or_create(labels).set(value.min(f64::MAX));
    }
}

/// They are read from the state at each scrape, so that a deleted queue leaves nothing behind.
fn gauges(review: &Review<'_>) -> Gauges {
    let (state, mut gauges) = (review.latest(), Gauges::default());
    gauges.set(("log_events", "The events in the log"), &Labels::new(), state.seq().0 as f64);
    let free = review.reader.log().free_bytes().unwrap_or(0);
    gauges.set(("disk_free_bytes", "What is free on the store's disk"), &Labels::new(), free as f64);
    for pool in state.pools().keys().filter_map(|name| review::pool_view(state, name)) {
        for level in pool.levels {
            let labels = vec![("pool", pool.name.to_string()), ("level", level.name.to_string())];
            gauges.set(("pool_limit_seats", "What a level may use now"), &labels, level.limit as f64);
            gauges.set(("pool_nominal_seats", "What a level owns"), &labels, level.nominal as f64);
            gauges.set(("pool_demand_seats", "The high watermark of the last sample"), &labels, level.demand.high);
            gauges.set(
                ("pool_smoothed_demand_seats", "Demand, which rises at once and falls slowly"),
                &labels,
                level.smoothed_demand.0,
            );
        }
    }
    let node_view = review::QuotaNodeViews::new(state);
    for node in state.nodes() {
        let (view, labels) = (node_view.of(node), vec![("node", node.key().to_string())]);
        gauges.set(
            ("weighted_share", "The share, with history if the strategy counts it"),
            &labels,
            view.share.weighted_share as f64,
        );
        for flavor_resource in view.flavors {
            let labels = [
                labels.clone(),
                vec![
                    ("flavor", flavor_resource.flavor_resource.flavor.to_string()),
                    ("resource", flavor_resource.flavor_resource.resource.to_string()),
                ],
            ]
            .concat();
            gauges.set(
                ("nominal_quota", "A node's own quota, in cores, bytes or devices"),
                &labels,
                flavor_resource.nominal_quota.0,
            );
            gauges.set(
                ("resource_usage", "What Admitted and Stopping workloads hold"),
                &labels,
                flavor_resource.usage.0,
            );
            gauges.set(("resource_borrowing", "Usage beyond the node's quota"), &labels, flavor_resource.borrowing.0);
            gauges.set(
                ("resource_borrowing_history", "The moving average of borrowing"),
                &labels,
                flavor_resource.history.0,
            );
        }
        let Some(queue) = node.queue() else { continue };
        let labels = vec![("cluster_queue", queue.name.to_string())];
        gauges.set(("pending_workloads", "Workloads that wait"), &labels, view.workloads.pending as f64);
        let is_owed = f64::from(waits_within_quota(state, review.now, node));
        gauges.set(("waiting_within_quota", "1 if work waits that the queue's nominal quota covers"), &labels, is_owed);
        gauges.set(("admitted_workloads", "Workloads that run"), &labels, view.workloads.admitted as f64);
        gauges.set(
            ("stopping_workloads", "Evicted workloads that still hold quota"),
            &labels,
            view.workloads.stopping as f64,
        );
        for local in view.local_queues {
            let labels = [labels.clone(), vec![("local_queue", local.local_queue.to_string())]].concat();
            gauges.set(
                ("local_queue_fair_sharing_usage", "The usage by which LocalQueues are ordered"),
                &labels,
                local.figures.fair_sharing_usage.0,
            );
        }
        let longest = node.workloads().line.members().map(|slot| review.now - state.workloads()[slot].since).max();
        gauges.set(
            ("longest_wait_seconds", "The longest that any workload in the line has waited"),
            &labels,
            longest.unwrap_or_default().seconds(),
        );
    }
    gauges
}
