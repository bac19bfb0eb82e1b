//! Bounds on how much work of each kind the server does at once.
//!
//! Each kind of work has a budget of its own, so that one kind cannot crowd out another. One token may use only half of
//! a budget, so that one caller cannot crowd out the others.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::{ApiError, ApiResult};
use crate::model::TokenName;

const MAX_WATCHERS: usize = 10_000;
/// The most bytes that the large bodies of all requests in flight may have together.
const MAX_BODY_BYTES: usize = 256 << 20;
/// How long work may wait for a permit.
const MAX_PERMIT_WAIT: Duration = Duration::from_secs(30);

/// A kind of work that runs in a thread.
#[derive(Debug, Clone, Copy)]
pub(super) enum WorkKind {
    /// What a write must do before it goes to the writer, such as parsing, or finding an earlier submission.
    WritePreparation,
    /// A read of one moment or of one thing.
    PointRead,
    /// A list whose filters may make it go through much of the log.
    Scan,
    /// An explanation, a replay, a history or a page of the console.
    Question,
    /// A report or a what-if, which may play the whole log.
    Report,
    /// The whole log, sent to any viewer.
    Export,
    /// The whole log, sent to an admin.
    Backup,
}

/// The budgets of a server.
pub(super) struct ConcurrencyLimits {
    write_preparations: Budget,
    point_reads: Budget,
    scans: Budget,
    questions: Budget,
    reports: Budget,
    exports: Budget,
    backups: Budget,
    /// Has one permit for each byte.
    body_bytes: Budget,
    watchers: Arc<Semaphore>,
}

impl Default for ConcurrencyLimits {
    fn default() -> Self {
        Self {
            write_preparations: Budget::new(16),
            point_reads: Budget::new(16),
            scans: Budget::new(8),
            questions: Budget::new(8),
            reports: Budget::new(4),
            exports: Budget::new(4),
            backups: Budget::new(2),
            body_bytes: Budget::new(MAX_BODY_BYTES),
            watchers: Arc::new(Semaphore::new(MAX_WATCHERS)),
        }
    }
}

impl ConcurrencyLimits {
    /// Waits for a permit to do some work for a token, or for a caller that needs none.
    pub async fn work(&self, kind: WorkKind, token: Option<&TokenName>) -> ApiResult<Permit> {
        let (budget, plural) = match kind {
            WorkKind::WritePreparation => (&self.write_preparations, "writes"),
            WorkKind::PointRead => (&self.point_reads, "reads"),
            WorkKind::Scan => (&self.scans, "lists"),
            WorkKind::Question => (&self.questions, "questions"),
            WorkKind::Report => (&self.reports, "reports"),
            WorkKind::Export => (&self.exports, "exports"),
            WorkKind::Backup => (&self.backups, "backups"),
        };
        let permit = tokio::time::timeout(MAX_PERMIT_WAIT, budget.acquire_one(token)).await;
        permit.ok().flatten().ok_or_else(|| ApiError::busy(format!("too many {plural} are under way")))
    }

    /// Takes a permit for a stream of server-sent events, or fails at once.
    pub fn watcher(&self) -> ApiResult<OwnedSemaphorePermit> {
        let permit = self.watchers.clone().try_acquire_owned();
        permit.map_err(|_| ApiError::busy(format!("there are already {MAX_WATCHERS} watchers")))
    }

    /// Takes a permit for some bytes of a body that have arrived, or fails at once.
    pub fn body_bytes(&self, bytes: usize, token: Option<&TokenName>) -> ApiResult<Permit> {
        let permit = u32::try_from(bytes).ok().and_then(|bytes| self.body_bytes.try_acquire(bytes, token));
        permit.ok_or_else(|| ApiError::busy("too many large bodies are being read"))
    }
}

/// A part of a budget. Dropping it gives the part back.
#[derive(Debug)]
pub(super) struct Permit {
    of_token: OwnedSemaphorePermit,
    of_total: OwnedSemaphorePermit,
}

impl Permit {
    /// Adds a permit of the same budget and the same token to this one.
    pub fn merge(&mut self, other: Self) {
        self.of_token.merge(other.of_token);
        self.of_total.merge(other.of_total);
    }
}

/// A number of permits, of which one token may hold half.
struct Budget {
    total: Arc<Semaphore>,
    permits_per_token: usize,
    /// A token's semaphore lives for as long as one of its permits is held or awaited.
    by_token: Mutex<HashMap<Option<TokenName>, Weak<Semaphore>>>,
}

impl Budget {
    fn new(permits: usize) -> Self {
        Self { total: Arc::new(Semaphore::new(permits)), permits_per_token: permits / 2, by_token: Mutex::default() }
    }

    /// Waits for the token's permit first, so that a token's backlog does not stand in line ahead of other tokens.
    async fn acquire_one(&self, token: Option<&TokenName>) -> Option<Permit> {
        let of_token = self.semaphore_of(token).acquire_owned().await.ok()?;
        let of_total = self.total.clone().acquire_owned().await.ok()?;
        Some(Permit { of_token, of_total })
    }

    fn try_acquire(&self, permits: u32, token: Option<&TokenName>) -> Option<Permit> {
        let of_token = self.semaphore_of(token).try_acquire_many_owned(permits).ok()?;
        let of_total = self.total.clone().try_acquire_many_owned(permits).ok()?;
        Some(Permit { of_token, of_total })
    }

    fn semaphore_of(&self, token: Option<&TokenName>) -> Arc<Semaphore> {
        let token = token.cloned();
        let mut by_token = self.by_token.lock();
        if let Some(semaphore) = by_token.get(&token).and_then(Weak::upgrade) {
            return semaphore;
        }
        by_token.retain(|_, semaphore| semaphore.strong_count() > 0);
        let semaphore = Arc::new(Semaphore::new(self.permits_per_token));
        by_token.insert(token, Arc::downgrade(&semaphore));
        semaphore
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_token_that_has_used_its_half_keeps_out_neither_other_tokens_nor_other_work() {
        let limits = ConcurrencyLimits::default();
        let at_once = |kind, token| limits.work(kind, Some(&TokenName::trusted(token))).now_or_never();
        let held: Vec<_> = std::iter::from_fn(|| at_once(WorkKind::Scan, "greedy")).collect();
        assert_eq!(held.len(), 4);
        assert!(at_once(WorkKind::Scan, "other").is_some());
        assert!(at_once(WorkKind::WritePreparation, "greedy").is_some());
        drop(held);
        assert!(at_once(WorkKind::Scan, "greedy").is_some());
    }
}
