//! What handlers share, and how they run queries without blocking the writer or the threads that serve requests.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    extract::FromRequestParts,
    http::{Extensions, Method, StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use tokio::sync::oneshot;

use super::{
    ServerConfig,
    answer::Answer,
    auth::Caller,
    console::PostedManifests,
    limits::{ConcurrencyLimits, Permit, WorkKind},
    problem::{ApiError, ApiResult},
};
use crate::{
    daemon::Daemon,
    model::TokenName,
    render::AddSentences,
    review::{Cancel, Review, ReviewError, Visibility},
    simulate::Forecasts,
    state::State,
    store::throttle::set_nice,
};

/// A query that runs for longer than this is cancelled.
const MAX_QUERY_TIME: Duration = Duration::from_secs(600);
/// The nice value of a long query's thread.
const LONG_QUERY_NICENESS: i32 = 5;

/// The state that every handler gets. Clones are cheap, and share the daemon and the budgets.
#[derive(Clone)]
pub(super) struct App {
    /// The daemon whose log is served.
    pub daemon: Arc<Daemon>,
    /// The server's settings.
    pub config: Arc<ServerConfig>,
    /// The bounds on concurrent work.
    pub limits: Arc<ConcurrencyLimits>,
    /// The latest forecasts of when workloads will start.
    pub forecasts: Arc<Forecasts>,
    /// The manifests of the console's latest what-ifs.
    pub posted_manifests: Arc<PostedManifests>,
    /// Whose request this copy serves. `None` outside a handler, and on a route that needs no token.
    caller: Option<Caller>,
    /// The budget of this request's short queries.
    short_work: WorkKind,
}

/// Cancels a query when its handler is dropped, which happens when the client hangs up.
struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl App {
    /// The state of a server that has no request in flight yet.
    pub fn new(daemon: Arc<Daemon>, config: ServerConfig) -> Self {
        Self {
            daemon,
            config: Arc::new(config),
            limits: Arc::default(),
            forecasts: Arc::default(),
            posted_manifests: Arc::default(),
            caller: None,
            short_work: WorkKind::PointRead,
        }
    }

    /// A copy whose work counts against the budgets of one request's caller.
    pub fn for_request(&self, method: &Method, extensions: &Extensions) -> Self {
        let short_work = if method.is_safe() { WorkKind::PointRead } else { WorkKind::WritePreparation };
        Self { caller: extensions.get::<Caller>().cloned(), short_work, ..self.clone() }
    }

    /// Runs blocking work for a write that needs no log, such as parsing a large body.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.run(WorkKind::WritePreparation, |_, _| work()).await
    }

    /// Reads from the latest state only, which is cheaper than [`Self::query`].
    pub async fn query_state<T: Send + 'static>(
        &self,
        read: impl FnOnce(&State) -> T + Send + 'static,
    ) -> ApiResult<T> {
        self.run(self.short_work, |daemon, _| Ok(daemon.projections().peek(read)?)).await
    }

    /// Runs a short query on a consistent view of the log.
    pub async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Review<'_>) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.run_on_log(self.short_work, query).await
    }

    /// Runs a short query, and makes the JSON response in the query's thread, because it may be large.
    pub async fn query_as_json<T: AddSentences + Serialize>(
        &self,
        query: impl FnOnce(&Review<'_>) -> Result<T, ReviewError> + Send + 'static,
    ) -> ApiResult<Response> {
        self.query(|review| Ok(Answer(query(review)?).into_response())).await
    }

    /// Like [`Self::query_as_json`], for a list whose filters may make it go through much of the log.
    pub async fn scan_as_json<T: AddSentences + Serialize>(
        &self,
        query: impl FnOnce(&Review<'_>) -> Result<T, ReviewError> + Send + 'static,
    ) -> ApiResult<Response> {
        self.run_on_log(WorkKind::Scan, |review| Ok(Answer(query(review)?).into_response())).await
    }

    /// Runs a question or a report at a lower priority, and makes its response.
    pub async fn long_query<T: IntoResponse>(
        &self,
        kind: WorkKind,
        query: impl FnOnce(&Review<'_>) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<Response> {
        self.run_on_log(kind, |review| {
            // Taking the view holds a lock that all readers need, so the priority drops only afterwards.
            set_nice(LONG_QUERY_NICENESS);
            Ok(query(review)?.into_response())
        })
        .await
    }

    /// Whose workloads the caller may see.
    pub fn visibility(&self) -> Visibility {
        self.caller.as_ref().map(|caller| Visibility::of(caller.grant())).unwrap_or_default()
    }

    /// Runs a query on the log as the caller may see it.
    async fn run_on_log<T: Send + 'static>(
        &self,
        kind: WorkKind,
        query: impl FnOnce(&Review<'_>) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let visibility = self.visibility();
        self.run(kind, |daemon, cancel| query(&Review { visibility, ..daemon.review(cancel)? })).await
    }

    /// Waits for a permit from the caller's part of a budget.
    pub async fn permit(&self, kind: WorkKind) -> ApiResult<Permit> {
        self.limits.work(kind, self.token_name()).await
    }

    /// The name of the caller's token, if the route needs one.
    pub fn token_name(&self) -> Option<&TokenName> {
        self.caller.as_ref().map(|caller| &caller.grant().name)
    }

    /// Does `work`, but gives it up as soon as the caller's token is revoked.
    pub async fn unless_revoked<T>(&self, work: impl Future<Output = ApiResult<T>>) -> ApiResult<T> {
        let Some(caller) = self.caller.clone() else { return work.await };
        tokio::select! {
            // Work that is always ready, such as the next chunk of an export, must not hide a revocation.
            biased;
            () = caller.until_revoked(self.clone()) => {
                Err(ApiError::new(StatusCode::UNAUTHORIZED, "the token was revoked while this call was under way"))
            }
            result = work => result,
        }
    }

    /// Runs `work` as [`Self::run_in_thread`] does, unless the caller's token is revoked first.
    async fn run<T: Send + 'static>(
        &self,
        kind: WorkKind,
        work: impl FnOnce(&Daemon, Cancel) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.unless_revoked(self.run_in_thread(kind, work)).await
    }

    /// Waits for a permit, and runs `work` off the threads that serve requests.
    async fn run_in_thread<T: Send + 'static>(
        &self,
        kind: WorkKind,
        work: impl FnOnce(&Daemon, Cancel) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let permit = self.permit(kind).await?;
        let daemon = self.daemon.clone();
        let cancel = Cancel::default();
        let _cancel_on_drop = CancelOnDrop(cancel.clone());
        let (sender, receiver) = oneshot::channel();
        let task = move || {
            // Nobody receives if the client has left.
            let _ = sender.send(work(&daemon, cancel));
            drop(permit);
        };
        if matches!(kind, WorkKind::Question | WorkKind::Report) {
            // A thread cannot raise its priority again, so a long query does not use one of the pool's.
            std::thread::spawn(task);
        } else {
            tokio::task::spawn_blocking(task);
        }
        match tokio::time::timeout(MAX_QUERY_TIME, receiver).await {
            Ok(Ok(result)) => result,
            Ok(Err(_panicked)) => Err(ApiError::bug()),
            Err(_timed_out) => Err(ReviewError::Cancelled.into()),
        }
    }
}

/// Gives a handler the server's state, with the caller of its request.
impl FromRequestParts<App> for App {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Infallible> {
        Ok(app.for_request(&parts.method, &parts.extensions))
    }
}
