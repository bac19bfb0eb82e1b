//! Virtual time: scenarios and traces, played through the same engine as the daemon's.

mod accounts;
mod demo;
mod error;
mod forecast;
mod job_names;
pub mod load;
mod player;
mod policies;
mod scenario;
mod script;
mod summary;
pub mod trace;
mod whatif;

pub use accounts::{AccountTree, QosPriority};
pub use demo::{DemoIncident, demo_week};
pub use error::{Result, SimulateError};
pub use forecast::{Forecasts, backtest, estimate_in_explanation, estimate_in_list, preview_submission};
pub use player::{Player, Sink};
pub use policies::{BuiltInPolicy, TeamWeight, has_weights};
pub use scenario::read_scenario;
pub use script::{Script, ScriptStep, SimulatedJob};
pub use summary::{StepPreemption, StepReport, summarize};
pub use whatif::{Alternative, MAX_ALTERNATIVES, MAX_WHATIF_EVENTS, WhatIfRequest, what_if, what_if_on_threads};
