//! What handlers share, and how they ask questions without holding up the writer or each other.

use std::{sync::Arc, time::Duration};

use axum::{
    body::HttpBody,
    extract::Request,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::{
    Access,
    answer::Answer,
    extract::MAX_MANIFEST_BYTES,
    problem::{ApiError, ApiResult},
};
use crate::{
    daemon::Daemon,
    render::AddSentences,
    review::{Cancel, Review, ReviewError},
    state::State,
    store::pace::{be_nice, give_way},
};

const MAX_READS: usize = 16;
const MAX_STUDIES: usize = 4;
const MAX_WATCHERS: usize = 10_000;
const MAX_COPIES: usize = 2;
/// Of all request bodies together.
const MAX_BODY_BYTES: usize = 256 << 20;
/// How long a question may wait for its turn.
const MAX_WAIT: Duration = Duration::from_secs(30);
const MAX_QUESTION_TIME: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(super) struct App {
    pub daemon: Arc<Daemon>,
    pub access: Arc<Access>,
    reads: Arc<Semaphore>,
    studies: Arc<Semaphore>,
    watchers: Arc<Semaphore>,
    copies: Arc<Semaphore>,
    /// One permit a byte.
    bodies: Arc<Semaphore>,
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
    pub fn new(daemon: Arc<Daemon>, access: Access) -> Self {
        let [reads, studies, watchers, copies, bodies] =
            [MAX_READS, MAX_STUDIES, MAX_WATCHERS, MAX_COPIES, MAX_BODY_BYTES]
                .map(|permits| Arc::new(Semaphore::new(permits)));
        Self { daemon, access: Arc::new(access), reads, studies, watchers, copies, bodies }
    }

    /// A body that does not say how large it is counts as the largest.
    pub fn room_for(&self, request: &Request) -> ApiResult<OwnedSemaphorePermit> {
        let bytes = request.body().size_hint().upper().unwrap_or(u64::MAX).min(MAX_MANIFEST_BYTES as u64);
        self.bodies
            .clone()
            .try_acquire_many_owned(bytes as u32)
            .map_err(|_| ApiError::busy("too many large bodies are being read"))
    }

    /// Begins work that goes at its client's pace, and so takes no question's turn.
    pub async fn begin_copy(&self, work: impl FnOnce(&Daemon) + Send + 'static) -> ApiResult<()> {
        let (permit, daemon) = (turn(&self.copies).await?, self.daemon.clone());
        std::thread::spawn(move || {
            give_way();
            work(&daemon);
            drop(permit);
        });
        Ok(())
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
        let permit = turn(if weight == Weight::Light { &self.reads } else { &self.studies }).await?;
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
        self.run(Weight::Light, |daemon, _| Ok(daemon.projections().peek(look)?)).await
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Review<'_>) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<T> {
        self.run(Weight::Light, |daemon, cancel| question(&daemon.review(cancel)?)).await
    }

    /// Answers a question with JSON.
    pub async fn read<T: AddSentences + Serialize>(
        &self,
        question: impl FnOnce(&Review<'_>) -> Result<T, ReviewError> + Send + 'static,
    ) -> ApiResult<Response> {
        self.ask(|review| Ok(Answer(question(review)?).into_response())).await
    }

    /// Answers a long question, in a thread of its own with a lower priority.
    pub async fn study<T: IntoResponse>(
        &self,
        question: impl FnOnce(&Review<'_>) -> ApiResult<T> + Send + 'static,
    ) -> ApiResult<Response> {
        self.run(Weight::Heavy, |daemon, cancel| {
            let review = daemon.review(cancel)?;
            be_nice(5);
            Ok(question(&review)?.into_response())
        })
        .await
    }
}

async fn turn(turns: &Arc<Semaphore>) -> ApiResult<OwnedSemaphorePermit> {
    let permit = tokio::time::timeout(MAX_WAIT, turns.clone().acquire_owned()).await;
    permit.ok().and_then(Result::ok).ok_or_else(|| ApiError::busy("too many questions are being answered"))
}
