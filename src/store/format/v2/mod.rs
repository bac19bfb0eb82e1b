//! An entry of version 2, which this build writes. It uses the types of version 1 wherever they have not changed.
//!
//! Golden bytes pin these types. They have room to grow: a variant may be appended to any enum, and a new field of a
//! submission is a new [`SubmissionOption`]. `migrations/README.md` says which versions must then go up.

mod convert;
mod events;
mod upcast;

use std::sync::Arc;

use bincode::{Decode, Encode};
use events::Event;
use serde::{Deserialize, Serialize};

use super::{
    ENTRY_VERSION, Undecodable,
    v1::{self, Header, stored_keywords},
};
use crate::model::{self, Actor, LeaseExpiry, Millis, RulesVersion, Seq, Time};

/// An entry of version 2.
pub type Entry<'a> = v1::EntryOf<'a, Event<'a>>;

stored_keywords! {
    LapseReason { NotQueued, FlavorRemoved, QuotaGone, Outranked, FlavorDrained }
    Outcome { Succeeded, Failed, Deleted, LeaseExpired, TimedOut, Cancelled }
    EvictionReason {
        ClusterQueueStopped, LocalQueueStopped, Deactivated, Other, TimedOut, Cancelled, LeaseExpired, Requeued
    }
}

/// An optional field of a submission that version 1 did not have.
#[derive(Encode, Decode, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SubmissionOption {
    CheckpointInterval(i64),
    MaxRunTime(i64),
    RequeueOnLeaseExpiry,
}

impl SubmissionOption {
    /// The options that a submission sets.
    pub fn all_of(submission: &model::Submission) -> Vec<Self> {
        let checkpoint_interval = submission.checkpoint_interval.map(|interval| Self::CheckpointInterval(interval.0));
        let max_run_time = submission.max_run_time.map(|limit| Self::MaxRunTime(limit.0));
        let requeue = (submission.on_lease_expiry == LeaseExpiry::Requeue).then_some(Self::RequeueOnLeaseExpiry);
        [checkpoint_interval, max_run_time, requeue].into_iter().flatten().collect()
    }

    /// Sets stored options on a submission that has only the fields of version 1.
    pub fn complete(mut submission: model::Submission, options: &[Self]) -> Arc<model::Submission> {
        for option in options {
            match option {
                Self::CheckpointInterval(interval) => submission.checkpoint_interval = Some(Millis(*interval)),
                Self::MaxRunTime(limit) => submission.max_run_time = Some(Millis(*limit)),
                Self::RequeueOnLeaseExpiry => submission.on_lease_expiry = LeaseExpiry::Requeue,
            }
        }
        Arc::new(submission)
    }
}

/// What an owner reported of a workload's command.
#[derive(Encode, Decode, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandReport {
    host: String,
    devices: Vec<String>,
    program: String,
    exit_status: Option<u8>,
    ended_at: Option<i64>,
}

impl From<&Arc<model::CommandReport>> for CommandReport {
    fn from(report: &Arc<model::CommandReport>) -> Self {
        let model::CommandReport { host, devices, program, exit_status, ended_at } = (**report).clone();
        Self { host, devices, program, exit_status, ended_at: ended_at.map(|time| time.0) }
    }
}

impl From<&CommandReport> for Arc<model::CommandReport> {
    fn from(stored: &CommandReport) -> Self {
        Self::new(model::CommandReport {
            host: stored.host.clone(),
            devices: stored.devices.clone(),
            program: stored.program.clone(),
            exit_status: stored.exit_status,
            ended_at: stored.ended_at.map(Time),
        })
    }
}

/// The work that a preemption put at risk, in milliseconds.
#[derive(Encode, Decode, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VictimWork {
    unsaved_time: i64,
    cost: i64,
    lost_work_allowance: Option<i64>,
    allowance: Option<i64>,
}

impl From<model::VictimWork> for VictimWork {
    fn from(work: model::VictimWork) -> Self {
        Self {
            unsaved_time: work.unsaved_time.0,
            cost: work.cost.0,
            lost_work_allowance: work.lost_work_allowance.map(|span| span.0),
            allowance: work.allowance.map(|span| span.0),
        }
    }
}

impl From<VictimWork> for model::VictimWork {
    fn from(work: VictimWork) -> Self {
        Self {
            unsaved_time: Millis(work.unsaved_time),
            cost: Millis(work.cost),
            lost_work_allowance: work.lost_work_allowance.map(Millis),
            allowance: work.allowance.map(Millis),
        }
    }
}

impl<'a> From<&'a model::Entry> for Entry<'a> {
    fn from(entry: &'a model::Entry) -> Self {
        Self {
            header: Header {
                version: ENTRY_VERSION,
                first: entry.first.0,
                count: entry.events.len() as u64,
                time: entry.time.0,
            },
            source_time: entry.source_time.map(|time| time.0),
            actor: entry.actor.as_str(),
            message: entry.message.as_deref(),
            rules: entry.rules.0,
            events: entry.events.iter().map(|(cycle, event)| (*cycle, event.into())).collect(),
        }
    }
}

impl TryFrom<Entry<'_>> for model::Entry {
    type Error = Undecodable;

    fn try_from(Entry { header, source_time, actor, message, rules, events }: Entry<'_>) -> Result<Self, Undecodable> {
        if header.count != events.len() as u64 {
            return Err(Undecodable::Malformed("an entry has another number of events than its header says".into()));
        }
        if rules > RulesVersion::CURRENT.0 {
            return Err(Undecodable::Newer { part: "rules", version: rules });
        }
        let events =
            events.into_iter().map(|(cycle, event)| Ok((cycle, event.try_into()?))).collect::<Result<_, _>>()?;
        Ok(Self {
            first: Seq(header.first),
            time: Time(header.time),
            source_time: source_time.map(Time),
            actor: Actor::trusted(actor),
            message: message.map(Into::into),
            rules: RulesVersion(rules),
            events,
        })
    }
}
