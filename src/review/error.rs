//! Why a question has no answer.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use crate::store::StoreError;

/// The answer to a question about the log, or why there is none.
pub type Result<T> = std::result::Result<T, ReviewError>;

/// Why a question about the log has no answer.
#[derive(Debug, thiserror::Error)]
pub enum ReviewError {
    /// What the question is about does not exist at that moment.
    #[error("{0}")]
    NotFound(String),
    /// The question is about workloads that the caller may not see.
    #[error("{0}")]
    Forbidden(String),
    /// A parameter of the question is wrong.
    #[error("{field}: {message}")]
    Invalid {
        /// The parameter's name in the API.
        field: &'static str,
        /// The cause and the fix.
        message: String,
    },
    /// Nobody waits for the answer any more.
    #[error("the question was withdrawn, or took too long; ask about a shorter span")]
    Cancelled,
    /// The log could not be read.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl ReviewError {
    /// The error for a wrong parameter.
    pub fn invalid(field: &'static str, message: impl ToString) -> Self {
        Self::Invalid { field, message: message.to_string() }
    }
}

/// Stops a long question when nobody waits for its answer any more. Clones share one flag.
#[derive(Debug, Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Makes every later [`Self::check`] fail.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Fails if the question has been cancelled.
    pub fn check(&self) -> Result<()> {
        if self.0.load(Ordering::Relaxed) { Err(ReviewError::Cancelled) } else { Ok(()) }
    }
}
