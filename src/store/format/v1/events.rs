//! The events of an entry of version 1. They are only read, and never change.

use bincode::{BorrowDecode, Decode, Encode};
use serde::{Deserialize, Serialize};

use super::{
    Admission, AdmissionEvidence, EvictionReason, FlavorResource, GapCause, Kind, LapseReason, LogMode, Object,
    Outcome, PoolRule, PreemptionReason, QuotaNodeKey, ReleaseCause, Role, ShareChange, Submission, UpdateCause,
    VictimRule,
};
use crate::store::format::json;

/// An event of version 1.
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
    /// Each quota node has the integrals of its usage and of its borrowing. Each LocalQueue has a resource, and the
    /// integral of its usage.
    Sampled {
        elapsed: i64,
        nodes: Vec<(QuotaNodeKey<'a>, FlavorResource<'a>, WideIntegral, WideIntegral)>,
        local_queues: Vec<(&'a str, &'a str, WideIntegral)>,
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
pub struct WideIntegral(#[serde(with = "json::digits")] pub u128);

/// The preemption of `workload` for the workload `by`.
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
    /// The rule that allowed it, and the change of share on the preemptor's side and on the victim's.
    pub evidence: Option<(VictimRule, ShareChange<'a>, ShareChange<'a>)>,
}
