//! Works out a Kueue Workload's past from its status conditions.
//!
//! Kueue keeps only the last transition of each condition, so some of that past is inferred and some is lost.

use std::{collections::BTreeMap, sync::Arc};

use uuid::Uuid;

use super::{MAX_ITEMS, count_at, time_at};
use crate::model::{EvictionReason, Outcome, PreemptionReason, QueueName, Time, parse::Field};

const MAX_MESSAGE_CHARS: usize = 1000;

/// The phrases with which a preemption's message gives its reason. The first that matches counts.
///
/// The message outlives the reason of the `Preempted` condition, which turns to `QuotaReserved` at the next admission.
const PREEMPTION_PHRASES: [(&str, PreemptionReason); 4] = [
    ("prioritization in the ClusterQueue", PreemptionReason::InClusterQueue),
    ("reclamation within the cohort while borrowing", PreemptionReason::InCohortReclaimWhileBorrowing),
    ("reclamation within the cohort", PreemptionReason::InCohortReclamation),
    ("Fair Sharing within the cohort", PreemptionReason::InCohortFairSharing),
];

/// An eviction of a Workload by Kueue.
#[derive(Debug, Clone)]
pub(crate) struct KueueEviction {
    /// When the Workload was evicted. Once the eviction is no longer current, only the time of the release is known.
    pub time: Time,
    /// False once the Workload has been given quota again.
    pub is_current: bool,
    pub cause: EvictionCause,
    /// Kueue's reason and message.
    pub message: Arc<str>,
}

impl KueueEviction {
    /// An eviction that is known from a Kubernetes Event, and not from the Workload's conditions.
    pub(super) fn of_event(time: Time, reason: &str, message: &str) -> Self {
        let cause = WorkloadConditions::default().eviction_cause(reason, message);
        Self { time, is_current: false, cause, message: shortened(&format!("{reason}: {message}")) }
    }
}

/// Why Kueue evicted a Workload.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum EvictionCause {
    Preempted(KueuePreemption),
    Other(EvictionReason),
}

/// What Kueue's message says about a preemption. Older versions of Kueue do not name the queues.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct KueuePreemption {
    pub reason: PreemptionReason,
    pub preemptor_uid: Option<Uuid>,
    pub preemptor_queue: Option<QueueName>,
    pub victim_queue: Option<QueueName>,
}

/// When and how a Workload ended.
#[derive(Debug, Clone, Copy)]
pub(crate) struct KueueFinish {
    pub time: Time,
    pub outcome: Outcome,
}

/// One item of `status.conditions`.
struct StatusCondition<'a> {
    is_true: bool,
    last_transition: Time,
    reason: &'a str,
    message: &'a str,
}

/// The status conditions of one Workload.
#[derive(Default)]
pub(super) struct WorkloadConditions<'a> {
    by_type: BTreeMap<&'a str, StatusCondition<'a>>,
    /// How often the Workload has been evicted, or 0 if Kueue does not say.
    eviction_count: u32,
}

impl<'a> WorkloadConditions<'a> {
    /// Reads the conditions of a Workload, and skips any that lacks a type or a time.
    pub fn read(workload: &Field<'a>) -> Self {
        let items = workload.below(&["status", "conditions"]).map(|list| list.items(0, MAX_ITEMS)).unwrap_or_default();
        let by_type = items.iter().filter_map(read_condition).collect();
        let counts = match workload.below(&["status", "schedulingStats", "evictions"]) {
            Some(list) => list.list(0, MAX_ITEMS, |item| count_at(&item, "count")),
            None => Vec::new(),
        };
        Self { by_type, eviction_count: counts.into_iter().fold(0, u32::saturating_add) }
    }

    fn if_true(&self, condition_type: &str) -> Option<&StatusCondition<'a>> {
        self.by_type.get(condition_type).filter(|condition| condition.is_true)
    }

    /// When the Workload was given the quota that it holds.
    pub fn reserved_at(&self) -> Option<Time> {
        let reserved = self.if_true("QuotaReserved").or(self.if_true("Admitted"))?;
        Some(reserved.last_transition)
    }

    /// When the Workload was let run, which is after its reservation if it has admission checks.
    pub fn admitted_at(&self) -> Option<Time> {
        Some(self.if_true("Admitted")?.last_transition)
    }

    /// Why Kueue last found that it could not reserve quota for the Workload.
    pub fn why_pending(&self) -> Option<Arc<str>> {
        let StatusCondition { is_true, reason, message, .. } = self.by_type.get("QuotaReserved")?;
        // Until its next try, Kueue repeats the message of the eviction here.
        let is_of_eviction = self.by_type.get("Evicted").is_some_and(|evicted| evicted.message == *message);
        (!is_true && !message.is_empty() && !is_of_eviction).then(|| shortened(&format!("{message} ({reason})")))
    }

    /// Whether Kueue lets some time pass before it queues the evicted Workload again.
    pub fn is_backing_off(&self) -> bool {
        let requeued = self.by_type.get("Requeued").filter(|requeued| !requeued.is_true);
        requeued.is_some_and(|requeued| matches!(requeued.reason, "PodsReadyTimeout" | "AdmissionCheck"))
    }

    /// When the Workload last gave its quota back.
    pub fn released_at(&self) -> Option<Time> {
        let unreserved = self.by_type.get("QuotaReserved").filter(|condition| !condition.is_true);
        // `Requeued` stays true, and so keeps the time of the first release. Of a later release, all that is known is
        // that it came before the next run, whose start turned `Evicted` off.
        let fallback = if self.eviction_count > 1 { "Evicted" } else { "Requeued" };
        Some(unreserved.or(self.by_type.get(fallback))?.last_transition)
    }

    /// Why the Workload's job keeps it from being admitted, if it does, as a clause that can follow "because".
    pub fn hold(&self) -> Option<&'static str> {
        if self.by_type.get("QuotaReserved").is_some_and(|reserved| !reserved.is_true && reserved.reason == "OnHold") {
            Some("its job has put it on hold")
        } else {
            self.if_true("WaitingForReplacementPods")
                .map(|_| "it waits for pods to replace those that its group has lost")
        }
    }

    /// The end of the Workload, if it has ended.
    pub fn finish(&self) -> Option<KueueFinish> {
        let finished = self.if_true("Finished")?;
        let outcome = match finished.reason {
            "Succeeded" | "JobFinished" => Outcome::Succeeded,
            "OwnerNotFound" | "OutOfSync" | "WorkloadSliceReplaced" => Outcome::Deleted,
            _ => Outcome::Failed,
        };
        Some(KueueFinish { time: finished.last_transition, outcome })
    }

    /// The last eviction of the Workload, if it has had one.
    pub fn eviction(&self) -> Option<KueueEviction> {
        let evicted = self.by_type.get("Evicted")?;
        let message = evicted.message.trim_start_matches("Previously: ");
        let time = match self.released_at() {
            Some(released) if !evicted.is_true => released.min(evicted.last_transition),
            _ => evicted.last_transition,
        };
        let prefix = if evicted.is_true {
            format!("{}: ", evicted.reason)
        } else if self.eviction_count > 1 {
            format!("The last of {} evictions, at or before this time: ", self.eviction_count)
        } else {
            String::new()
        };
        Some(KueueEviction {
            time,
            is_current: evicted.is_true,
            cause: self.eviction_cause(evicted.reason, message),
            message: shortened(&(prefix + message)),
        })
    }

    fn eviction_cause(&self, reason: &str, message: &str) -> EvictionCause {
        if reason == "Preempted" || message.starts_with("Preempted to accommodate") {
            EvictionCause::Preempted(KueuePreemption {
                reason: self.preemption_reason(message),
                preemptor_uid: value_after(message, "(UID: ").and_then(|uid| uid.parse().ok()),
                preemptor_queue: queue_after(message, "preemptor path: "),
                victim_queue: queue_after(message, "preemptee path: "),
            })
        } else if reason.starts_with("Deactivated") || reason.starts_with("InactiveWorkload") {
            EvictionCause::Other(EvictionReason::Deactivated)
        } else {
            EvictionCause::Other(
                reason
                    .parse()
                    .ok()
                    .filter(|reason| *reason != EvictionReason::TimedOut)
                    .unwrap_or(EvictionReason::Other),
            )
        }
    }

    fn preemption_reason(&self, message: &str) -> PreemptionReason {
        if let Some(preempted) = self.by_type.get("Preempted")
            && let Ok(reason) = preempted.reason.parse()
        {
            return reason;
        }
        let phrase = PREEMPTION_PHRASES.iter().find(|(phrase, _)| message.contains(phrase));
        phrase.map_or(PreemptionReason::Other, |(_, reason)| *reason)
    }
}

/// As much of a text from the cluster as the log keeps.
pub(super) fn shortened(text: &str) -> Arc<str> {
    match text.char_indices().nth(MAX_MESSAGE_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]).into(),
        None => text.into(),
    }
}

/// Reads a condition, and returns it with its type.
fn read_condition<'a>(field: &Field<'a>) -> Option<(&'a str, StatusCondition<'a>)> {
    let condition = StatusCondition {
        is_true: field.peek(&["status"]) == Some("True"),
        last_transition: time_at(field, &["lastTransitionTime"])?,
        reason: field.peek(&["reason"]).unwrap_or_default(),
        message: field.peek(&["message"]).unwrap_or_default(),
    };
    Some((field.peek(&["type"])?, condition))
}

/// The text between a label in a message and the next comma, closing bracket or semicolon.
fn value_after<'a>(message: &'a str, label: &str) -> Option<&'a str> {
    let (_, rest) = message.split_once(label)?;
    rest.split([',', ')', ';']).next()
}

/// The ClusterQueue at the end of the path, such as `/cohort/queue`, that follows a label in a message.
fn queue_after(message: &str, label: &str) -> Option<QueueName> {
    value_after(message, label)?.rsplit('/').next()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::parse::{DocumentNode, ProblemReport};

    const PREEMPTOR: &str = "11111111-2222-4333-8444-555555555555";

    fn minute(minute: u32) -> Time {
        format!("2026-01-05T09:{minute:02}:00Z").parse().unwrap()
    }

    fn condition(condition_type: &str, status: &str, at_minute: u32, reason: &str, message: &str) -> Value {
        json!({
            "type": condition_type, "status": status, "reason": reason, "message": message,
            "lastTransitionTime": minute(at_minute),
        })
    }

    fn read<T>(conditions: &[Value], evictions: u32, query: impl Fn(&WorkloadConditions<'_>) -> T) -> T {
        let status = json!({"conditions": conditions, "schedulingStats": {"evictions": [{"count": evictions}]}});
        let node = DocumentNode::from(&json!({"status": status}));
        query(&WorkloadConditions::read(&Field::root(&node, &ProblemReport::default())))
    }

    fn eviction(conditions: &[Value], evictions: u32) -> KueueEviction {
        read(conditions, evictions, |conditions| conditions.eviction()).unwrap()
    }

    #[test]
    fn a_run_begins_when_quota_is_reserved_or_else_when_it_is_admitted() {
        let reserved_at = |status| {
            let conditions = [condition("QuotaReserved", status, 1, "", ""), condition("Admitted", "True", 2, "", "")];
            read(&conditions, 0, |conditions| conditions.reserved_at())
        };
        assert_eq!(reserved_at("True"), Some(minute(1)));
        assert_eq!(reserved_at("False"), Some(minute(2)));
    }

    #[test]
    fn the_reason_of_the_finish_gives_the_outcome() {
        for (status, reason, expected) in [
            ("True", "Succeeded", Some(Outcome::Succeeded)),
            ("True", "JobFinished", Some(Outcome::Succeeded)),
            ("True", "OwnerNotFound", Some(Outcome::Deleted)),
            ("True", "Failed", Some(Outcome::Failed)),
            ("True", "SomethingNew", Some(Outcome::Failed)),
            ("False", "Succeeded", None),
        ] {
            let finish = read(&[condition("Finished", status, 5, reason, "")], 0, |conditions| conditions.finish());
            assert_eq!(finish.map(|finish| finish.outcome), expected, "{status} {reason}");
        }
    }

    #[test]
    fn a_preemption_names_its_preemptor_and_both_queues() {
        let message = format!(
            "Preempted to accommodate a workload (UID: {PREEMPTOR}, JobUID: x) due to Fair Sharing within the cohort; \
             preemptor path: /lab/speech; preemptee path: /lab/vision"
        );
        let eviction = eviction(&[condition("Evicted", "True", 3, "Preempted", &message)], 1);
        let expected = KueuePreemption {
            reason: PreemptionReason::InCohortFairSharing,
            preemptor_uid: Some(PREEMPTOR.parse().unwrap()),
            preemptor_queue: Some(QueueName::trusted("speech")),
            victim_queue: Some(QueueName::trusted("vision")),
        };
        assert_eq!(eviction.cause, EvictionCause::Preempted(expected));
        assert_eq!(*eviction.message, format!("Preempted: {message}"));
        assert_eq!(eviction.time, minute(3));
        assert!(eviction.is_current);
    }

    #[test]
    fn the_message_gives_a_preemptions_reason_once_the_condition_has_lost_it() {
        use PreemptionReason::{InClusterQueue, InCohortReclaimWhileBorrowing, InCohortReclamation, Other};
        for (condition_reason, phrase, expected) in [
            ("InClusterQueue", "reclamation within the cohort", InClusterQueue),
            ("QuotaReserved", "reclamation within the cohort", InCohortReclamation),
            ("QuotaReserved", "reclamation within the cohort while borrowing", InCohortReclaimWhileBorrowing),
            ("QuotaReserved", "something new", Other),
        ] {
            let message = format!("Previously: Preempted to accommodate a workload due to {phrase}");
            let conditions = [
                condition("Evicted", "False", 3, "QuotaReserved", &message),
                condition("Preempted", "False", 3, condition_reason, &message),
            ];
            let EvictionCause::Preempted(preemption) = eviction(&conditions, 1).cause else { panic!("{message}") };
            assert_eq!(preemption.reason, expected, "{condition_reason}, {phrase}");
        }
    }

    #[test]
    fn other_evictions_keep_the_reasons_that_fairlog_has() {
        for (reason, expected) in [
            ("ClusterQueueStopped", EvictionReason::ClusterQueueStopped),
            ("DeactivatedDueToAdmissionCheck", EvictionReason::Deactivated),
            ("InactiveWorkload", EvictionReason::Deactivated),
            ("PodsReadyTimeout", EvictionReason::Other),
        ] {
            let eviction = eviction(&[condition("Evicted", "True", 3, reason, "")], 1);
            assert_eq!(eviction.cause, EvictionCause::Other(expected), "{reason}");
        }
    }

    #[test]
    fn a_past_eviction_is_dated_by_its_release_or_else_by_the_next_run() {
        let conditions = [
            condition("Requeued", "True", 4, "", ""),
            condition("QuotaReserved", "True", 9, "", ""),
            condition("Evicted", "False", 9, "QuotaReserved", "Previously: stopped"),
        ];
        let only = eviction(&conditions, 1);
        assert_eq!((only.time, only.is_current, &*only.message), (minute(4), false, "stopped"));
        let last = eviction(&conditions, 3);
        assert_eq!(last.time, minute(9));
        assert_eq!(&*last.message, "The last of 3 evictions, at or before this time: stopped");
    }
}
