//! What Kubernetes Events and Jobs tell of the past, beyond the last change that a Workload's conditions keep.

use std::collections::{BTreeMap, HashMap};

use uuid::Uuid;

use super::{KueueEviction, MAX_ITEMS, conditions::KueueFinish, time_at};
use crate::model::{Millis, Outcome, QueueName, Submission, Time, WorkloadKey, parse::Field};

/// How much later than the condition that it reports an Event may be dated.
pub(crate) const EVENT_DELAY: Millis = Millis::SECOND.times(2);
/// The label in which Kueue gives a Workload the uid of its job.
const JOB_UID: &str = "kueue.x-k8s.io/job-uid";

/// One of Kueue's decisions about a Workload, as an Event reports it.
#[derive(Debug, Clone)]
pub(crate) struct PastDecision {
    /// It has fractions of a second, unlike the times of conditions.
    pub time: Time,
    pub kind: DecisionKind,
}

/// What Kueue decided.
#[derive(Debug, Clone)]
pub(crate) enum DecisionKind {
    Reserved(QueueName),
    Evicted(KueueEviction),
}

impl PastDecision {
    /// Whether the Workload was given quota.
    pub fn is_reservation(&self) -> bool {
        matches!(self.kind, DecisionKind::Reserved(_))
    }
}

/// When a job ended. An Event of Kueue's does not say how.
#[derive(Debug, Clone, Copy)]
pub(crate) struct JobEnd {
    pub time: Time,
    pub outcome: Option<Outcome>,
}

/// What the Events and the Jobs that have been read say about Workloads.
#[derive(Default)]
pub(crate) struct ClusterPast {
    /// By the Workload's uid, with its name. They are in no order.
    decisions: BTreeMap<Uuid, (WorkloadKey, Vec<PastDecision>)>,
    /// By the job's uid.
    job_ends: HashMap<String, KueueFinish>,
    /// When Kueue told a job that its Workload had finished.
    declared_finished: HashMap<WorkloadKey, Time>,
}

impl ClusterPast {
    /// Takes in an Event, in either of its APIs, or a Job. Anything else is ignored.
    pub fn read(&mut self, object: &Field<'_>) {
        match object.peek(&["kind"]) {
            Some("Event") => self.read_event(object),
            Some("Job") => self.read_job(object),
            _ => None,
        };
    }

    fn read_event(&mut self, event: &Field<'_>) -> Option<()> {
        let subject = event.below(&["involvedObject"]).or_else(|| event.below(&["regarding"]))?;
        let reporters: [&[&str]; 3] = [&["reportingComponent"], &["reportingController"], &["source", "component"]];
        // What fairlog decided itself is in its log already.
        if reporters.iter().filter_map(|path| event.peek(path)).any(|reporter| reporter.contains("fairlog")) {
            return None;
        }
        let message = event.peek(&["message"]).or(event.peek(&["note"])).unwrap_or_default();
        let times = event_times(event);
        let uid = subject.peek(&["uid"])?;
        match (subject.peek(&["kind"])?, event.peek(&["reason"])?) {
            ("Workload", reason) => {
                let key = format!("{}/{}", subject.peek(&["namespace"])?, subject.peek(&["name"])?).parse().ok()?;
                let decisions: Option<Vec<_>> = times.iter().map(|time| decision(*time, reason, message)).collect();
                let decisions = decisions?;
                self.decisions.entry(uid.parse().ok()?).or_insert((key, Vec::new())).1.extend(decisions);
            }
            (_, "FinishedWorkload") => {
                self.declared_finished
                    .insert(message.split('\'').nth(1)?.parse().ok()?, times.first()?.whole_seconds());
            }
            ("Job", "Completed") => {
                let finish = KueueFinish { time: times.first()?.whole_seconds(), outcome: Outcome::Succeeded };
                self.job_ends.entry(uid.into()).or_insert(finish);
            }
            _ => {}
        }
        Some(())
    }

    fn read_job(&mut self, job: &Field<'_>) -> Option<()> {
        let conditions = job.below(&["status", "conditions"])?.items(0, MAX_ITEMS);
        let mut met = conditions.iter().filter(|condition| condition.peek(&["status"]) == Some("True"));
        let finish = met.find_map(|condition| {
            let outcome = match condition.peek(&["type"])? {
                "Complete" => Outcome::Succeeded,
                "Failed" => Outcome::Failed,
                _ => return None,
            };
            Some(KueueFinish { time: time_at(condition, &["lastTransitionTime"])?, outcome })
        })?;
        self.job_ends.insert(job.peek(&["metadata", "uid"])?.into(), finish);
        Some(())
    }

    /// Kueue's decisions about a Workload, oldest first.
    pub fn decisions(&self, uid: Uuid) -> Vec<PastDecision> {
        let mut decisions = self.decisions.get(&uid).map(|(_, decisions)| decisions.clone()).unwrap_or_default();
        decisions.sort_by_key(|decision| decision.time);
        // Kueue reports a preemption twice: as an eviction, and as what it is.
        decisions.dedup_by(|later, earlier| {
            later.is_reservation() == earlier.is_reservation() && later.time - earlier.time < EVENT_DELAY
        });
        decisions
    }

    /// The Workloads about which Kueue decided something at or after a time.
    pub fn workloads_since(&self, since: Time) -> impl Iterator<Item = (Uuid, &WorkloadKey)> {
        let recent = self.decisions.iter().filter(move |(_, (_, all))| all.iter().any(|one| one.time >= since));
        recent.map(|(uid, (key, _))| (*uid, key))
    }

    /// The Workloads about which Kueue decided anything.
    pub fn workloads(&self) -> impl Iterator<Item = Uuid> {
        self.decisions.keys().copied()
    }

    /// Drops the decisions about a Workload.
    pub fn forget(&mut self, uid: Uuid) {
        self.decisions.remove(&uid);
    }

    /// When the job of a Workload ended, if that is known.
    pub fn end_of(&self, submission: &Submission) -> Option<JobEnd> {
        match submission.labels.get(JOB_UID).and_then(|uid| self.job_ends.get(uid.as_str())) {
            Some(finish) => Some(JobEnd { time: finish.time, outcome: Some(finish.outcome) }),
            None => Some(JobEnd { time: *self.declared_finished.get(&submission.key)?, outcome: None }),
        }
    }
}

/// When an Event happened. Of one that was repeated, only the first and the last time are kept.
fn event_times(event: &Field<'_>) -> Vec<Time> {
    let first = time_at(event, &["eventTime"]).or_else(|| time_at(event, &["firstTimestamp"]));
    let last = time_at(event, &["series", "lastObservedTime"]).or_else(|| time_at(event, &["lastTimestamp"]));
    first.into_iter().chain(last.filter(|last| Some(*last) != first)).collect()
}

fn decision(time: Time, reason: &str, message: &str) -> Option<PastDecision> {
    let kind = if reason == "QuotaReserved" {
        let (_, rest) = message.split_once("ClusterQueue ")?;
        DecisionKind::Reserved(rest.split(',').next()?.parse().ok()?)
    } else {
        let reason = if reason == "Preempted" { reason } else { reason.strip_prefix("EvictedDueTo")? };
        DecisionKind::Evicted(KueueEviction::of_event(time.whole_seconds(), reason, message))
    };
    Some(PastDecision { time, kind })
}
