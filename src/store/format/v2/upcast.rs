//! Reads an entry of version 1 as one of version 2. The result is never stored, so the chain keeps its hashes.

use super::{Entry, Event, EvictionReason, LapseReason, Outcome};
use crate::store::format::v1;

impl<'a> From<v1::Entry<'a>> for Entry<'a> {
    fn from(v1::Entry { header, source_time, actor, message, rules, events }: v1::Entry<'a>) -> Self {
        let events = events.into_iter().map(|(cycle, event)| (cycle, event.into())).collect();
        Self { header, source_time, actor, message, rules, events }
    }
}

impl<'a> From<v1::Event<'a>> for Event<'a> {
    fn from(event: v1::Event<'a>) -> Self {
        use v1::Event as Old;
        match event {
            Old::Submitted { submission, priority } => Self::Submitted { submission, priority, options: Vec::new() },
            Old::Preempted(preemption) => Self::Preempted { preemption, work: None },
            Old::ClaimLapsed { workload, reason } => Self::ClaimLapsed { workload, reason: reason.into() },

            Old::LogStarted(mode) => Self::LogStarted(mode),
            Old::DaemonStarted { version } => Self::DaemonStarted { version },
            Old::ObjectApplied(object) => Self::ObjectApplied(object),
            Old::ObjectDeleted { kind, name } => Self::ObjectDeleted { kind, name },
            Old::Updated { workload, priority, active, cause } => Self::Updated { workload, priority, active, cause },
            Old::Admitted { workload, attempt, admission, evidence } => {
                Self::Admitted { workload, attempt, admission, evidence }
            }
            Old::Claimed { workload, admission, evidence } => Self::Claimed { workload, admission, evidence },
            Old::Evicted { workload, attempt, queue, reason, stop_by } => {
                Self::Evicted { workload, attempt, queue, reason: reason.into(), stop_by }
            }
            Old::Released { workload, attempt, queue, cause } => Self::Released { workload, attempt, queue, cause },
            Old::Finished { workload, outcome, queue } => Self::Finished { workload, outcome: outcome.into(), queue },
            Old::Sampled { elapsed, nodes, local_queues } => Self::Sampled { elapsed, nodes, local_queues },
            Old::DemandSampled { pool, levels } => Self::DemandSampled { pool, levels },
            Old::LimitsSet { pool, rule, limits } => Self::LimitsSet { pool, rule, limits },
            Old::Gap { since, cause } => Self::Gap { since, cause },
            Old::NotModelled(feature) => Self::NotModelled(feature),
            Old::TokenCreated { name, role } => Self::TokenCreated { name, role },
            Old::TokenRevoked { name } => Self::TokenRevoked { name },
        }
    }
}

impl From<v1::LapseReason> for LapseReason {
    fn from(reason: v1::LapseReason) -> Self {
        match reason {
            v1::LapseReason::NotQueued => Self::NotQueued,
            v1::LapseReason::FlavorRemoved => Self::FlavorRemoved,
            v1::LapseReason::QuotaGone => Self::QuotaGone,
        }
    }
}

impl From<v1::Outcome> for Outcome {
    fn from(outcome: v1::Outcome) -> Self {
        match outcome {
            v1::Outcome::Succeeded => Self::Succeeded,
            v1::Outcome::Failed => Self::Failed,
            v1::Outcome::Deleted => Self::Deleted,
            v1::Outcome::LeaseExpired => Self::LeaseExpired,
        }
    }
}

impl From<v1::EvictionReason> for EvictionReason {
    fn from(reason: v1::EvictionReason) -> Self {
        match reason {
            v1::EvictionReason::ClusterQueueStopped => Self::ClusterQueueStopped,
            v1::EvictionReason::LocalQueueStopped => Self::LocalQueueStopped,
            v1::EvictionReason::Deactivated => Self::Deactivated,
            v1::EvictionReason::Other => Self::Other,
        }
    }
}
