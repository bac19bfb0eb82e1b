//! What handlers share, and how they ask questions without holding up the writer or each other.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::problem::{ApiError, ApiResult};
use crate::{
    daemon::{Daemon, token::Token},
    review::{Cancel, Review, ReviewError},
    state::State,
};

const MAX_READS: usize = 16;
const MAX_STUDIES: usize = 4;
const MAX_WATCHERS: usize = 10_000;
/// How long a question may wait for its turn.
const MAX_WAIT: Duration = Duration::from_secs(30);
const MAX_QUESTION_TIME: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(super) struct App {
    pub daemon: Arc<Daemon>,
    pub token: Arc<Token>,
    reads: Arc<Semaphore>,
    studies: Arc<Semaphore>,
    watchers: Arc<Semaphore>,
}

/// A handler is dropped when its client leaves, and its question with it.
struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Weight {
    Light,
    /// It may go through much of the log.
    Heavy,
}

impl App {
    pub fn new(daemon: Arc<Daemon>, token: Token) -> Self {
        let [reads, studies, watchers] =
            [MAX_READS, MAX_STUDIES, MAX_WATCHERS].map(|permits| Arc::new(Semaphore::new(permits)));
        Self { daemon, token: Arc::new(token), reads, studies, watchers }
    }

    pub fn watcher(&self) -> ApiResult<OwnedSemaphorePermit> {
        self.watchers
            .clone()
            .try_acquire_owned()
            .map_err(|_| ApiError::busy(format!("there are already {MAX_WATCHERS} watchers")))
    }

    /// Runs work off the threads that serve requests.
    async fn run<T: Send + 'static>(
        &self,
        weight: Weight,
        work: impl FnOnce(&Daemon, Cancel) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        let turns = if weight == Weight::Light { &self.reads } else { &self.studies };
        let permit = tokio::time::timeout(MAX_WAIT, turns.clone().acquire_owned()).await;
        let permit =
            permit.ok().and_then(Result::ok).ok_or_else(|| ApiError::busy("too many questions are being answered"))?;
        let (daemon, guard, (reply, answer)) =
            (self.daemon.clone(), CancelOnDrop(Cancel::default()), oneshot::channel());
        let cancel = guard.0.clone();
        let job = move || {
            let _ = reply.send(work(&daemon, cancel));
            drop(permit);
        };
        if weight == Weight::Light {
            tokio::task::spawn_blocking(job);
        } else {
            std::thread::spawn(job);
        }
        let answer = tokio::time::timeout(MAX_QUESTION_TIME, answer).await.map_err(|_| ReviewError::Cancelled)?;
        answer.unwrap_or_else(|_| Err(ApiError::bug()))
    }

    /// For work that needs no log, such as reading a large body.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.run(Weight::Light, |_, _| work()).await
    }

    pub async fn peek<T: Send + 'static>(&self, look: impl FnOnce(&State) -> T + Send + 'static) -> ApiResult<T> {
        self.run(Weight::Light, |daemon, _| Ok(daemon.archive().peek(look)?)).await
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Review<'_>) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.run(Weight::Light, |daemon, cancel| question(&daemon.review(cancel)?)).await
    }

    /// Answers a question with JSON.
    pub async fn read<T: Serialize>(
        &self,
        question: impl FnOnce(&Review<'_>) -> Result<T, ReviewError> + Send + 'static,
    ) -> ApiResult<Response> {
        self.ask(|review| Ok(Json(question(review)?).into_response())).await
    }

    /// Answers a long question, in a thread that gives way to all the others.
    pub async fn study<T: IntoResponse>(
        &self,
        question: impl FnOnce(&Review<'_>) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<Response> {
        self.run(Weight::Heavy, |daemon, cancel| {
            let review = daemon.review(cancel)?;
            // Only on Linux does a thread have a priority of its own.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 19);
            Ok(question(&review)?.into_response())
        })
        .await
    }
}
