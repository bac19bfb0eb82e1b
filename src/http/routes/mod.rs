//! The handlers of the REST API, a file for each group of calls.
//!
//! A handler's name is its `operationId` in the OpenAPI document, and its doc comment is its summary there.

mod backup;
mod events;
mod objects;
mod operations;
mod pools;
mod quota;
mod review;
mod sse;
mod tokens;
mod workloads;

use utoipa_axum::router::OpenApiRouter;

use super::App;

/// Every route of the API, with its description.
pub(super) fn all() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .merge(objects::routes())
        .merge(workloads::routes())
        .merge(quota::routes())
        .merge(events::routes())
        .merge(review::routes())
        .merge(pools::routes())
        .merge(tokens::routes())
        .merge(backup::routes())
        .merge(operations::routes())
}
