//! The events of an entry of version 2.

use bincode::{BorrowDecode, Encode};
use serde::{Deserialize, Serialize};

use super::{CommandReport, EvictionReason, LapseReason, Outcome, SubmissionOption, VictimWork};
use crate::store::format::v1::{
    Admission, AdmissionEvidence, FlavorResource, GapCause, Kind, LogMode, Object, PodSet, PoolRule, Preempted,
    QuotaNodeKey, ReleaseCause, Role, Submission, UpdateCause, WideIntegral,
};

/// An event of version 2.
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
        options: Vec<SubmissionOption>,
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
    Preempted {
        preemption: Preempted<'a>,
        work: Option<VictimWork>,
    },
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
    RulesUpgraded {
        rules: u32,
    },
    Checkpointed {
        workload: &'a str,
        attempt: u32,
    },
    Paused {
        interrupted: Vec<QuotaNodeKey<'a>>,
        skipped: Vec<QuotaNodeKey<'a>>,
    },
    Resized {
        workload: &'a str,
        counts: Vec<(&'a str, u32)>,
        admission: Option<Admission<'a>>,
    },
    /// The reason is owned, because JSON cannot lend a text that has escapes.
    Withheld {
        workload: &'a str,
        reason: Option<String>,
    },
    WaitReported {
        workload: &'a str,
        reason: Option<String>,
    },
    RequestsReported {
        workload: &'a str,
        pod_sets: Vec<PodSet<'a>>,
    },
    /// An admission into room that is held for another workload.
    Backfilled {
        workload: &'a str,
        attempt: u32,
        admission: Admission<'a>,
        evidence: AdmissionEvidence<'a>,
        holder: &'a str,
        holder_start: i64,
        ends_by: Option<i64>,
    },
    Boosted {
        workload: &'a str,
        until: i64,
        reason: String,
    },
    Cancelled {
        workload: &'a str,
    },
    CommandReported {
        workload: &'a str,
        attempt: u32,
        command: CommandReport,
    },
}
