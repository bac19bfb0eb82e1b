//! An entry of version 1. These types never change, and golden bytes pin them. Their serde form is that of an export.
//!
//! Version 2 still uses most of them, so those also convert to and from the model's types, whose names they share.
//! Times and spans are in milliseconds.

mod admission;
mod events;
mod submission;

use std::borrow::Cow;

pub use admission::{Admission, AdmissionEvidence, FlavorResource, QuotaNodeKey, ShareChange};
use bincode::{BorrowDecode, Decode, Encode};
pub use events::{Event, Preempted, WideIntegral};
use serde::{Deserialize, Serialize};
pub use submission::{PodSet, Submission, decode_pod_sets};

use super::{Undecodable, json, specs};
use crate::model;

/// Declares stored copies of the model's keyword enums, so that the model is free to reorder its variants.
macro_rules! stored_keywords {
    ($($type:ident { $($variant:ident),+ })+) => {$(
        /// The stored form of the model's enum of the same name.
        #[derive(Clone, Copy, Encode, Decode, Serialize, Deserialize)]
        #[allow(clippy::enum_variant_names, reason = "the names are the model's")]
        pub enum $type { $($variant),+ }

        impl From<model::$type> for $type {
            fn from(value: model::$type) -> Self {
                match value { $(model::$type::$variant => Self::$variant),+ }
            }
        }

        impl From<$type> for model::$type {
            fn from(value: $type) -> Self {
                match value { $($type::$variant => Self::$variant),+ }
            }
        }
    )+};
}

pub(super) use stored_keywords;

stored_keywords! {
    LogMode { Scheduling, Observing }
    Kind {
        Configuration, Namespace, ResourceFlavor, WorkloadPriorityClass, Cohort, ClusterQueue, LocalQueue,
        ConcurrencyPool, PriorityLevelConfiguration
    }
    PoolRule { PL4, PL5, PL6, PL7 }
    Role { Viewer, Submitter, Admin }
    UpdateCause { Owner, PriorityClassChanged }
    ReleaseCause { Owner, GracePeriodEnded }
    GapCause { FilledIn, Downtime, Disconnected }
    PreemptionReason { InClusterQueue, InCohortReclamation, InCohortReclaimWhileBorrowing, InCohortFairSharing, Other }
    AdmissionRule { Fit, ClaimServed, Preemption, RoomComing, Boosted }
    VictimRule {
        WithinClusterQueue, WithinNominalQuota, WithinSubtreeQuota, Outranked, LessThanOrEqualToFinalShare,
        LessThanInitialShare, Boosted
    }
}

/// Why a claim lapsed, with the reasons that version 1 had.
#[derive(Clone, Copy, Encode, Decode, Serialize, Deserialize)]
pub enum LapseReason {
    NotQueued,
    FlavorRemoved,
    QuotaGone,
}

/// How a workload ended, with the outcomes that version 1 had.
#[derive(Clone, Copy, Encode, Decode, Serialize, Deserialize)]
pub enum Outcome {
    Succeeded,
    Failed,
    Deleted,
    LeaseExpired,
}

/// Why a workload was evicted, with the reasons that version 1 had.
#[derive(Clone, Copy, Encode, Decode, Serialize, Deserialize)]
pub enum EvictionReason {
    ClusterQueueStopped,
    LocalQueueStopped,
    Deactivated,
    Other,
}

/// The start of an entry of any version, which is enough to find the entry and to pick its decoder.
#[derive(Encode, Decode, Serialize, Deserialize)]
pub struct Header {
    #[serde(rename = "format")]
    pub version: u8,
    /// The number of the first event.
    pub first: u64,
    /// How many events the entry holds.
    pub count: u64,
    #[serde(with = "json::time")]
    pub time: i64,
}

/// An entry of version 1.
pub type Entry<'a> = EntryOf<'a, Event<'a>>;

/// An entry whose events are of the type `E`. Each event comes with its cycle.
#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a, E: Deserialize<'de>"), rename_all = "camelCase")]
pub struct EntryOf<'a, E> {
    #[serde(flatten)]
    pub header: Header,
    pub source_time: Option<i64>,
    pub actor: &'a str,
    pub message: Option<&'a str>,
    pub rules: u32,
    pub events: Vec<(u32, E)>,
}

/// An applied object, with its spec as JSON.
#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
pub struct Object<'a> {
    kind: Kind,
    name: &'a str,
    #[serde(with = "json::embedded")]
    spec: Cow<'a, str>,
}

impl<'a> From<&'a model::Object> for Object<'a> {
    fn from(object: &'a model::Object) -> Self {
        Self { kind: object.key.kind.into(), name: &object.key.name, spec: specs::spec_to_json(&object.spec).into() }
    }
}

impl TryFrom<Object<'_>> for model::Object {
    type Error = Undecodable;

    fn try_from(Object { kind, name, spec }: Object<'_>) -> Result<Self, Undecodable> {
        let key = model::ObjectKey { kind: kind.into(), name: name.into() };
        Ok(Self { spec: specs::spec_from_json(key.kind, &spec)?, key })
    }
}
