//! Bounds on how much work of each kind the server does at once.

use std::{sync::Arc, time::Duration};

use axum::{body::HttpBody, extract::Request};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    extract::MAX_MANIFEST_BYTES,
    problem::{ApiError, ApiResult},
};

const MAX_SHORT_QUERIES: usize = 16;
const MAX_LONG_QUERIES: usize = 4;
const MAX_WATCHERS: usize = 10_000;
const MAX_EXPORTS: usize = 2;
/// The most bytes that the bodies of all requests in flight may have together.
const MAX_BODY_BYTES: usize = 256 << 20;
/// How long a query or an export may wait for a permit.
const MAX_PERMIT_WAIT: Duration = Duration::from_secs(30);

/// A semaphore for each kind of work, so that one kind cannot crowd out another. Dropping a permit gives it back.
pub(super) struct ConcurrencyLimits {
    short_queries: Arc<Semaphore>,
    long_queries: Arc<Semaphore>,
    watchers: Arc<Semaphore>,
    exports: Arc<Semaphore>,
    /// Has one permit for each byte.
    body_bytes: Arc<Semaphore>,
}

impl Default for ConcurrencyLimits {
    fn default() -> Self {
        let semaphore = |permits| Arc::new(Semaphore::new(permits));
        Self {
            short_queries: semaphore(MAX_SHORT_QUERIES),
            long_queries: semaphore(MAX_LONG_QUERIES),
            watchers: semaphore(MAX_WATCHERS),
            exports: semaphore(MAX_EXPORTS),
            body_bytes: semaphore(MAX_BODY_BYTES),
        }
    }
}

impl ConcurrencyLimits {
    /// Waits for a permit to run a short query.
    pub async fn short_query(&self) -> ApiResult<OwnedSemaphorePermit> {
        wait_for_permit(&self.short_queries).await
    }

    /// Waits for a permit to run a query that may go through much of the log.
    pub async fn long_query(&self) -> ApiResult<OwnedSemaphorePermit> {
        wait_for_permit(&self.long_queries).await
    }

    /// Waits for a permit to send the whole log, as an export or a backup.
    pub async fn export(&self) -> ApiResult<OwnedSemaphorePermit> {
        wait_for_permit(&self.exports).await
    }

    /// Takes a permit for a stream of server-sent events, or fails at once.
    pub fn watcher(&self) -> ApiResult<OwnedSemaphorePermit> {
        let permit = self.watchers.clone().try_acquire_owned();
        permit.map_err(|_| ApiError::busy(format!("there are already {MAX_WATCHERS} watchers")))
    }

    /// Reserves memory for a request's body, or fails at once. A body without a length counts as the largest.
    pub fn body(&self, request: &Request) -> ApiResult<OwnedSemaphorePermit> {
        let declared_bytes = request.body().size_hint().upper().unwrap_or(u64::MAX);
        let bytes = declared_bytes.min(MAX_MANIFEST_BYTES as u64);
        let permit = self.body_bytes.clone().try_acquire_many_owned(bytes as u32);
        permit.map_err(|_| ApiError::busy("too many large bodies are being read"))
    }
}

async fn wait_for_permit(semaphore: &Arc<Semaphore>) -> ApiResult<OwnedSemaphorePermit> {
    match tokio::time::timeout(MAX_PERMIT_WAIT, semaphore.clone().acquire_owned()).await {
        Ok(Ok(permit)) => Ok(permit),
        Ok(Err(_)) | Err(_) => Err(ApiError::busy("too many questions are being answered")),
    }
}
