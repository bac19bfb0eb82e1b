//! Events, preemptions and decisions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    page::{ContinueToken, ListOrder},
    time::When,
};
use crate::model::{
    Actor, Admission, AdmissionEvidence, Cycle, Entry, Event, EventType, ObjectKey, Preempted, PreemptionReason,
    RulesVersion, Seq, Time, WorkloadKey,
};

/// One event of the log.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct EventView {
    /// The event's number in the log, from 1.
    pub seq: Seq,
    /// When the event was logged.
    pub time: Time,
    /// In a record of Kueue: when Kueue says that the event happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_time: Option<Time>,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
    /// Who gave the command that led to the event. `fairlog` stands for timers.
    pub actor: Actor,
    /// The actor's note.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub message: Option<Arc<str>>,
    /// The first event of the entry that holds this event.
    pub entry: Seq,
    /// The scheduling cycle of the entry that made the event, or 0 before the first.
    pub cycle: u32,
    /// The event in a sentence.
    pub summary: String,
}

impl EventView {
    /// The view of one event of an entry.
    pub fn new(entry: &Entry, seq: Seq, cycle: Cycle, event: &Event) -> Self {
        Self {
            seq,
            time: entry.time,
            source_time: entry.source_time,
            event: event.clone(),
            actor: entry.actor.clone(),
            message: entry.message.clone(),
            entry: entry.first,
            cycle,
            summary: String::new(),
        }
    }

    /// The views of all events of an entry.
    pub fn all(entry: &Entry) -> impl Iterator<Item = Self> {
        entry.numbered().zip(&entry.events).map(|((seq, event), (cycle, _))| Self::new(entry, seq, *cycle, event))
    }
}

/// One workload that was preempted.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PreemptionView {
    /// The number of the preemption's event.
    pub seq: Seq,
    /// When the workload was preempted.
    pub time: Time,
    /// Who was preempted by whom, and why.
    #[serde(flatten)]
    pub preempted: Preempted,
    /// The preemption in a sentence.
    pub summary: String,
}

/// An admission, or a claim with the preemptions that make its room.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DecisionView {
    /// The number of the decision's event.
    pub id: Seq,
    /// When the decision was taken.
    pub time: Time,
    /// `WorkloadAdmitted` or `QuotaClaimed`. In a record of Kueue, each `WorkloadPreempted` is a decision of its own.
    #[serde(rename = "type")]
    pub event_type: EventType,
    /// The workload that was admitted, or that preempts.
    pub workload: WorkloadKey,
    /// What the workload got or claimed.
    #[serde(flatten)]
    pub admission: Option<Arc<Admission>>,
    /// Why the workload was chosen. It is `null` if Kueue took the decision.
    pub evidence: Option<Box<AdmissionEvidence>>,
    /// The workloads that were preempted to make the room.
    pub victims: Vec<PreemptionView>,
    /// Who gave the command that led to the decision.
    pub actor: Actor,
    /// The first event of the entry that holds the decision.
    pub entry: Seq,
    /// The scheduling cycle of that entry.
    pub cycle: u32,
    /// The version of the rules that took the decision.
    pub rules: RulesVersion,
    /// The decision in a sentence.
    pub summary: String,
}

/// The query of `GET /v1/events`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventsQuery {
    /// Only events after this one. A stream also takes it from `Last-Event-ID`.
    pub after: Option<u64>,
    /// The first moment to include.
    pub from: Option<When>,
    /// The last moment to include.
    #[serde(alias = "at")]
    pub to: Option<When>,
    /// Only events of these types, separated by commas.
    #[serde(rename = "type")]
    pub types: Option<String>,
    /// Only the events of this workload.
    pub workload: Option<String>,
    /// Only the changes to this object.
    pub object: Option<ObjectKey>,
    /// Which end of the log comes first.
    pub order: Option<ListOrder>,
    /// The most items on a page.
    pub limit: Option<usize>,
    /// The `continue` of the page before.
    #[serde(rename = "continue")]
    pub next: Option<ContinueToken>,
}

/// The query of `GET /v1/preemptions`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct PreemptionsQuery {
    /// The first moment to include.
    pub from: Option<When>,
    /// The last moment to include.
    #[serde(alias = "at")]
    pub to: Option<When>,
    /// The ClusterQueue of the victim.
    pub queue: Option<String>,
    /// The ClusterQueue of the preemptor.
    pub by_queue: Option<String>,
    /// The victim.
    pub workload: Option<String>,
    /// The preemptor.
    pub by: Option<String>,
    /// Only preemptions with this reason.
    pub reason: Option<PreemptionReason>,
    /// Which end of the log comes first.
    pub order: Option<ListOrder>,
    /// The most items on a page.
    pub limit: Option<usize>,
    /// The `continue` of the page before.
    #[serde(rename = "continue")]
    pub next: Option<ContinueToken>,
}
