//! Submits, reads, watches and changes workloads.

mod bodies;
mod cancel;
mod change;
mod lookup;
mod read;
mod submit;

use utoipa_axum::{router::OpenApiRouter, routes};

use crate::http::App;

/// The routes of workloads.
pub(super) fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(submit::submit, read::list_workloads))
        .routes(routes!(read::get_workload, change::patch_workload, change::delete_workload))
        .routes(routes!(submit::dry_run_submission))
        .routes(routes!(change::finish))
        .routes(routes!(cancel::cancel))
        .routes(routes!(change::release))
        .routes(routes!(change::requeue))
        .routes(routes!(change::report_command))
        .routes(routes!(change::checkpoint))
        .routes(routes!(change::resize))
        .routes(routes!(change::boost))
        .routes(routes!(change::renew))
}
