//! A past decision, decided again.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::opinion::Opinion;
use crate::{
    api::events::{DecisionView, EventView},
    model::{RulesVersion, Seq},
    scheduler::RecordedStep,
};

/// The query of a replay.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReplayQuery {
    /// Gives the steps of every cycle and every workload of the entry, not only those of the decision.
    pub all: Option<bool>,
}

/// The result of running the scheduler again on the state before a decision.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replay {
    /// Whether deciding the whole entry again gave exactly the events that the log has. If Kueue or an older version of
    /// the rules took the decision, whether the current rules agree with it.
    pub matches: bool,
    /// Present if Kueue or an older version of the rules took the decision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opinion: Option<Opinion>,
    /// The decision as it was logged.
    pub decision: DecisionView,
    /// The version of the rules that decided it again.
    pub rules: RulesVersion,
    /// Where the replay first differs from the log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<Difference>,
    /// The scheduler's reasoning, step by step.
    pub steps: Vec<StepView>,
    /// Whether steps were left out because there were too many.
    pub truncated: bool,
}

/// One step of the scheduler's reasoning.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StepView {
    /// The step as data.
    #[serde(flatten)]
    pub recorded: RecordedStep,
    /// The step in a sentence.
    pub summary: String,
}

/// The first event at which a replay differs from the log.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// The number of that event.
    pub seq: Seq,
    /// The event in the log, or `null` if the logged entry ends before it.
    pub logged: Option<EventView>,
    /// The event in the replay, or `null` if the replayed entry ends before it.
    pub replayed: Option<EventView>,
}
