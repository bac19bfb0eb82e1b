//! The probes for Kubernetes, and the metrics for Prometheus.

use std::time::Duration;

use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::{
    daemon::{ReplicaRole, ReplicaStatus},
    http::{
        App,
        metrics::{OPEN_METRICS, render, role_name},
        problem::{ApiError, ApiResult},
    },
};

/// A writer that has been at one group of writes for longer than this counts as stuck.
const MAX_WRITER_BUSY_TIME: Duration = Duration::from_secs(10);

/// The routes of the probes and the metrics.
pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(healthz)).routes(routes!(readyz)).routes(routes!(metrics))
}

/// Answers while the process lives
#[utoipa::path(get, path = "/healthz", tag = "operations", security(()),
    responses((status = OK, description = "Alive", body = String)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Answers while the daemon takes requests. On a shared log, it also gives its role, its leader and its lag
#[utoipa::path(get, path = "/readyz", tag = "operations", security(()),
    responses((status = OK, description = "Ready", body = String)))]
async fn readyz(app: App) -> ApiResult<String> {
    if app.daemon.watchers.is_closed() {
        return Err(ApiError::busy("the daemon is stopping"));
    }
    let busy_for = app.daemon.health().writer_busy_for;
    if busy_for > MAX_WRITER_BUSY_TIME {
        return Err(ApiError::busy(format!("no write has been finished for {} seconds", busy_for.as_secs())));
    }
    let mut text = String::from("ok\n");
    if let Some(status) = replica_status(&app) {
        text += &format!("role: {}\n", role_name(&status.role));
        if let ReplicaRole::Follower(Some((_term, leader))) = &status.role {
            text += &format!("leader: {leader}\n");
        }
        text += &format!("lagSeconds: {:.3}\n", status.up_to_date_at.elapsed().as_secs_f64());
    }
    Ok(text)
}

/// Gives metrics for Prometheus. On an address other than loopback, this needs a token of any role
#[utoipa::path(get, path = "/metrics", tag = "operations", security(()),
    responses((status = OK, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text")))]
async fn metrics(app: App) -> ApiResult<Response> {
    let counters = app.daemon.counters.clone();
    let replica = replica_status(&app);
    let health = app.daemon.health();
    let text = app.query(move |review| render(review, counters, health, replica.as_ref())).await?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text).into_response())
}

fn replica_status(app: &App) -> Option<ReplicaStatus> {
    app.daemon.replica_status().map(|status| status.borrow().clone())
}
