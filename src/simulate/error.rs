//! Why a simulation or a what-if stops.

use crate::{engine::Refusal, model::Time, review::ReviewError, store::StoreError};

/// The most usage samples that one simulation takes. That is ninety years at the default interval.
pub(super) const MAX_SAMPLES: i64 = 10_000_000;

/// The result of a simulation, or why there is none.
pub type Result<T> = std::result::Result<T, SimulateError>;

/// Why a simulation or a what-if stops before its end.
#[derive(Debug, thiserror::Error)]
pub enum SimulateError {
    /// The engine refused one of the inputs.
    #[error("{}the step at {time} is refused: {refusal}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
    Refused {
        /// The step's line in its scenario file.
        line: Option<u32>,
        /// The time of the step.
        time: Time,
        /// The engine's reason.
        refusal: Refusal,
    },
    /// Playing on to this time would take too many usage samples.
    #[error(
        "playing on to {0} takes more than {MAX_SAMPLES} usage samples; check the times, or use a longer sampling interval"
    )]
    TooLong(Time),
    /// The output could not be written.
    #[error(transparent)]
    Output(#[from] std::io::Error),
    /// The store that keeps the log could not be written or read.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The log that a what-if plays again could not be read, or the request is wrong.
    #[error(transparent)]
    Review(#[from] ReviewError),
}
