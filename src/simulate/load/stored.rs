//! Reads a loaded log back as rows, so that more can be added to them.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{runs::STORED, steps::NEVER};
use crate::{
    model::{
        Admission, Amount, Event, EvictionReason, GapCause, Objects, Outcome, QueueName, ResourceName, Seq, Submission,
        Time, WorkloadKey,
    },
    review::LoadedHistory,
    simulate::{
        job_names::{JOB_ID_LABEL, PARTITION_LABEL, QOS_LABEL},
        trace::{QueueNames, RecordedJob, RecordedState},
    },
    store::{self, log::Log},
};

/// All that an earlier load put into a store.
#[derive(Default)]
pub struct StoredHistory {
    pub(super) source: LoadedHistory,
    pub(super) objects: Objects,
    pub(super) runs: Vec<RecordedJob>,
    /// The time of the last entry.
    pub(super) end: Time,
    /// The periods between its files.
    pub(super) uncovered: Vec<(Time, Time)>,
    /// The present run of each unfinished job.
    live: FxHashMap<WorkloadKey, RecordedJob>,
    /// The names of users, partitions and qualities of service, which many rows share.
    texts: FxHashSet<Arc<str>>,
}

impl StoredHistory {
    /// Reads a whole log. It gives `None` if `fairlog load` did not make that.
    pub fn read(log: &Log) -> store::Result<Option<Self>> {
        let first = log.cursor().entry(Seq::FIRST)?;
        let Some(source) = first.as_ref().and_then(LoadedHistory::of_first_entry) else { return Ok(None) };
        let mut history = Self { source, ..Self::default() };
        for entry in log.entries(Seq::FIRST, log.head().seq) {
            let entry = entry?;
            history.end = entry.time;
            for (_, event) in &entry.events {
                // A daemon has written here, and a new log would lack what it wrote.
                if matches!(event, Event::DaemonStarted { .. }) {
                    return Ok(None);
                }
                history.follow(event, entry.time);
            }
        }
        history.runs.extend(std::mem::take(&mut history.live).into_values());
        Ok(Some(history))
    }

    /// The queues that the accounts have in the store.
    pub fn queue_names(&self) -> QueueNames {
        QueueNames::of_objects(&self.objects)
    }

    fn follow(&mut self, event: &Event, time: Time) -> Option<()> {
        match event {
            Event::ObjectApplied { manifest, .. } => self.objects.insert(manifest.clone()),
            Event::GapRecorded { since, cause: GapCause::Downtime } => self.uncovered.push((*since, time)),
            Event::WorkloadSubmitted { submission, .. } => {
                let queue = self.objects.local_queue(&submission.local_queue())?.cluster_queue.clone();
                let run = self.first_run(submission, queue, time);
                self.live.insert(submission.key.clone(), run);
            }
            Event::WorkloadWithheld { workload, reason } => {
                self.live.get_mut(workload)?.eligible = Some(if reason.is_some() { NEVER } else { time });
            }
            Event::WorkloadAdmitted { workload, admission, .. } => {
                let run = self.live.get_mut(workload)?;
                run.start = Some(time);
                run.requests = requests(admission);
            }
            Event::WorkloadResized { workload, admission: Some(admission), .. } => {
                let run = self.live.get_mut(workload)?;
                self.runs.push(RecordedJob { end: Some(time), state: RecordedState::Resized, ..run.clone() });
                (run.submit, run.eligible, run.start, run.requests) =
                    (time, Some(time), Some(time), requests(admission));
            }
            Event::WorkloadPreempted(preempted) => {
                self.live.get_mut(&preempted.workload)?.state = RecordedState::Preempted
            }
            Event::WorkloadEvicted { workload, reason, .. } => {
                let is_requeued = *reason == EvictionReason::Requeued;
                self.live.get_mut(workload)?.state =
                    if is_requeued { RecordedState::Requeued } else { RecordedState::NodeFailed };
            }
            Event::WorkloadReleased { workload, .. } => {
                let run = self.live.get_mut(workload)?;
                self.runs.push(RecordedJob { end: Some(time), ..run.clone() });
                (run.submit, run.eligible, run.start, run.state) = (time, Some(time), None, RecordedState::Unfinished);
            }
            Event::WorkloadFinished { workload, outcome, .. } => {
                let run = self.live.remove(workload)?;
                let state = match (run.state, outcome) {
                    (RecordedState::Unfinished, Outcome::Succeeded) => RecordedState::Completed,
                    (RecordedState::Unfinished, Outcome::Failed) => RecordedState::Failed,
                    (RecordedState::Unfinished, Outcome::Cancelled) => RecordedState::Cancelled,
                    (RecordedState::Unfinished, Outcome::TimedOut) => RecordedState::TimedOut,
                    (state, _) => state,
                };
                self.runs.push(RecordedJob { end: Some(time), state, ..run });
            }
            _ => {}
        }
        Some(())
    }

    fn first_run(&mut self, submission: &Submission, queue: QueueName, submit: Time) -> RecordedJob {
        let label = |key: &str| submission.labels.get(key).map(|value| value.as_str());
        RecordedJob {
            line: STORED,
            id: Some(label(JOB_ID_LABEL).unwrap_or(submission.key.name()).into()),
            name: Some(submission.key.name().into()),
            submit,
            eligible: Some(submit),
            start: None,
            end: None,
            running_until: None,
            state: RecordedState::Unfinished,
            queue,
            user: submission.owner.as_ref().map(|owner| self.shared(owner.as_str())),
            partition: label(PARTITION_LABEL).map(|partition| self.shared(partition)),
            qos: label(QOS_LABEL).map(|qos| self.shared(qos)),
            priority: submission.priority.filter(|_| submission.priority_class_name.is_none()),
            max_run_time: submission.max_run_time,
            requests: submission.total_requests().into_iter().collect(),
        }
    }

    fn shared(&mut self, text: &str) -> Arc<str> {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text = Arc::<str>::from(text);
            self.texts.insert(text.clone());
            text
        })
    }
}

fn requests(admission: &Admission) -> Vec<(ResourceName, Amount)> {
    admission.usage().map(|(held, amount)| (held.resource.clone(), *amount)).collect()
}
