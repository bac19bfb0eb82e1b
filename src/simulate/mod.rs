//! Virtual time: scenarios and traces, played through the same engine as the daemon's.

mod demo;
mod player;
mod scenario;
mod script;
mod summary;
pub mod trace;
mod whatif;

pub use demo::{DemoIncident, demo_week};
pub use player::{Player, Sink};
pub use scenario::read_scenario;
pub use script::{Script, ScriptStep, SimulatedJob};
pub use summary::{StepPreemption, StepReport, summarize};
pub use whatif::{Alternative, MAX_ALTERNATIVES, MAX_WHATIF_EVENTS, WhatIfRequest, what_if};

use crate::{engine::Refusal, model::Time, review::ReviewError, store::StoreError};

pub type Result<T> = std::result::Result<T, SimulateError>;

#[derive(Debug, thiserror::Error)]
pub enum SimulateError {
    #[error("{}the step at {time} is refused: {refusal}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
    Refused { line: Option<u32>, time: Time, refusal: Refusal },
    #[error("playing on to {0} takes more than {max} usage samples; check the times, or use a longer sampling interval", max = player::MAX_SAMPLES)]
    TooLong(Time),
    #[error(transparent)]
    Output(#[from] std::io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Review(#[from] ReviewError),
}
