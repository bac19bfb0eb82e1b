//! The events of an entry of version 1. They are only read, and never change.

use bincode::{BorrowDecode, Decode, Encode};
use serde::{Deserialize, Serialize};

use super::{
    Admission, AdmissionEvidence, EvictionReason, FlavorResource, GapCause, Kind, LapseReason, LogMode, Node, Object,
    Outcome, PoolRule, PreemptionReason, ReleaseCause, Role, ShareChange, Submission, UpdateCause, VictimRule,
};
use crate::store::format::json;

#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all_fields = "camelCase")]
pub enum Event<'a> {
    LogStarted(LogMode),
    DaemonStarted {
        version: &'a str,
    },
    ObjectApplied(Object<'a>),
    ObjectDeleted {
        kind: Kind,
        name: &'a str,
    },
    Submitted {
        submission: Submission<'a>,
        priority: i32,
    },
    Updated {
        workload: &'a str,
        priority: i32,
        active: bool,
        cause: UpdateCause,
    },
    Admitted {
        workload: &'a str,
        attempt: u32,
        #[serde(rename = "grant")]
        admission: Admission<'a>,
        evidence: Option<AdmissionEvidence<'a>>,
    },
    Claimed {
        workload: &'a str,
        #[serde(rename = "grant")]
        admission: Admission<'a>,
        evidence: AdmissionEvidence<'a>,
    },
    ClaimLapsed {
        workload: &'a str,
        reason: LapseReason,
    },
    Preempted(Preempted<'a>),
    Evicted {
        workload: &'a str,
        attempt: u32,
        queue: &'a str,
        reason: EvictionReason,
        stop_by: Option<i64>,
    },
    Released {
        workload: &'a str,
        attempt: u32,
        queue: &'a str,
        cause: ReleaseCause,
    },
    Finished {
        workload: &'a str,
        outcome: Outcome,
        queue: Option<&'a str>,
    },
    /// Nodes have areas of usage and of borrowing, and LocalQueues a resource and an area of usage.
    Sampled {
        elapsed: i64,
        nodes: Vec<(Node<'a>, FlavorResource<'a>, Wide, Wide)>,
        local_queues: Vec<(&'a str, &'a str, Wide)>,
    },
    /// Each level has its high watermark, its mean and its deviation.
    DemandSampled {
        pool: &'a str,
        levels: Vec<(&'a str, [f64; 3])>,
    },
    LimitsSet {
        pool: &'a str,
        rule: PoolRule,
        limits: Vec<(&'a str, u64)>,
    },
    Gap {
        since: i64,
        cause: GapCause,
    },
    NotModelled(&'a str),
    TokenCreated {
        name: &'a str,
        role: Role,
    },
    TokenRevoked {
        name: &'a str,
    },
}

/// An amount times milliseconds. It can be too large for a number of JSON.
#[derive(Clone, Copy, Encode, Decode, Serialize, Deserialize)]
pub struct Wide(#[serde(with = "json::digits")] pub u128);

#[derive(Encode, BorrowDecode, Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"), rename_all = "camelCase")]
pub struct Preempted<'a> {
    pub workload: &'a str,
    pub attempt: u32,
    pub queue: &'a str,
    pub by: &'a str,
    pub by_queue: &'a str,
    pub reason: PreemptionReason,
    pub decision: u64,
    pub stop_by: Option<i64>,
    /// The rule, our side and theirs.
    pub evidence: Option<(VictimRule, ShareChange<'a>, ShareChange<'a>)>,
}
