//! What handlers share, and how they run queries without blocking the writer or the threads that serve requests.

use std::{sync::Arc, time::Duration};

use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tokio::sync::oneshot;

use super::{
    ServerConfig,
    answer::Answer,
    limits::ConcurrencyLimits,
    problem::{ApiError, ApiResult},
};
use crate::{
    daemon::Daemon,
    render::AddSentences,
    review::{Cancel, Review, ReviewError},
    state::State,
    store::throttle::set_nice,
};

/// A query that runs for longer than this is cancelled.
const MAX_QUERY_TIME: Duration = Duration::from_secs(600);
/// The nice value of a long query's thread.
const LONG_QUERY_NICENESS: i32 = 5;

/// The state that every handler gets. Clones are cheap, and share everything.
#[derive(Clone)]
pub(super) struct App {
    /// The daemon whose log is served.
    pub daemon: Arc<Daemon>,
    /// The server's settings.
    pub config: Arc<ServerConfig>,
    /// The bounds on concurrent work.
    pub limits: Arc<ConcurrencyLimits>,
}

#[derive(Clone, Copy)]
enum QueryLength {
    Short,
    /// The query may go through much of the log.
    Long,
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
        Self { daemon, config: Arc::new(config), limits: Arc::default() }
    }

    /// Runs blocking work that needs no log, such as parsing a large body. It counts as a short query.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.run(QueryLength::Short, |_, _| work()).await
    }

    /// Reads from the latest state only, which is cheaper than [`Self::query`].
    pub async fn query_state<T: Send + 'static>(
        &self,
        read: impl FnOnce(&State) -> T + Send + 'static,
    ) -> ApiResult<T> {
        self.run(QueryLength::Short, |daemon, _| Ok(daemon.projections().peek(read)?)).await
    }

    /// Runs a short query on a consistent view of the log.
    pub async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Review<'_>) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.run(QueryLength::Short, |daemon, cancel| query(&daemon.review(cancel)?)).await
    }

    /// Runs a short query, and makes the JSON response in the query's thread, because it may be large.
    pub async fn query_as_json<T: AddSentences + Serialize>(
        &self,
        query: impl FnOnce(&Review<'_>) -> Result<T, ReviewError> + Send + 'static,
    ) -> ApiResult<Response> {
        self.query(|review| Ok(Answer(query(review)?).into_response())).await
    }

    /// Runs a query that may go through much of the log, at a lower priority, and makes its response.
    pub async fn long_query<T: IntoResponse>(
        &self,
        query: impl FnOnce(&Review<'_>) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<Response> {
        self.run(QueryLength::Long, |daemon, cancel| {
            // Taking the view holds a lock that all readers need, so the priority drops only afterwards.
            let review = daemon.review(cancel)?;
            set_nice(LONG_QUERY_NICENESS);
            Ok(query(&review)?.into_response())
        })
        .await
    }

    /// Waits for a permit, and runs `work` off the threads that serve requests.
    async fn run<T: Send + 'static>(
        &self,
        length: QueryLength,
        work: impl FnOnce(&Daemon, Cancel) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let permit = match length {
            QueryLength::Short => self.limits.short_query().await?,
            QueryLength::Long => self.limits.long_query().await?,
        };
        let daemon = self.daemon.clone();
        let cancel = Cancel::default();
        let _cancel_on_drop = CancelOnDrop(cancel.clone());
        let (sender, receiver) = oneshot::channel();
        let task = move || {
            // Nobody receives if the client has left.
            let _ = sender.send(work(&daemon, cancel));
            drop(permit);
        };
        match length {
            QueryLength::Short => drop(tokio::task::spawn_blocking(task)),
            // A thread cannot raise its priority again, so a long query does not use one of the pool's.
            QueryLength::Long => drop(std::thread::spawn(task)),
        }
        match tokio::time::timeout(MAX_QUERY_TIME, receiver).await {
            Ok(Ok(result)) => result,
            Ok(Err(_panicked)) => Err(ApiError::bug()),
            Err(_timed_out) => Err(ReviewError::Cancelled.into()),
        }
    }
}
