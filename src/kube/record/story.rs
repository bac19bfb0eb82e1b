//! What the log says of one Workload, and the events that bring that up to a later sighting of it.
//!
//! Only the difference is logged, so a sighting may come twice, and any number may have been missed.

use std::sync::Arc;

use crate::{
    engine::{ObservedEvents, Origin},
    kube::workload::{Cause, Eviction, KueueWorkload},
    model::{
        Admission, Event, EvictionReason, Outcome, Phase, Preempted, QueueName, ReleaseCause, Seq, Submission, Time,
        UpdateCause, WorkloadKey,
    },
    state::Workload,
    store::projections::LoggedEvent,
};

pub(super) struct Story {
    pub submission: Arc<Submission>,
    priority: i32,
    active: bool,
    attempt: u32,
    pub phase: Phase,
    /// What it holds or last held, and since when by Kueue's clock.
    run: Option<(Arc<Admission>, Time)>,
    /// The last change that was logged, by Kueue's clock. `None` until one other than the submission is.
    changed: Option<Time>,
    /// What is not yet logged.
    pub facts: Vec<ObservedEvents>,
}

/// The names that an eviction needs, as far as they are known.
pub(super) struct Parties {
    pub queue: QueueName,
    pub by: WorkloadKey,
    pub by_queue: QueueName,
}

impl Story {
    pub fn begin(submission: Arc<Submission>, created: Time) -> Self {
        let (priority, active) = (submission.priority.unwrap_or(0), submission.active);
        let submitted = Event::WorkloadSubmitted { submission: submission.clone(), priority };
        let facts = vec![fact(Some(created), None, submitted)];
        Self { submission, priority, active, attempt: 0, phase: Phase::Pending, run: None, changed: None, facts }
    }

    /// One that the log has to its end.
    pub fn finished(submission: Arc<Submission>) -> Self {
        Self { phase: Phase::Finished, facts: Vec::new(), ..Self::begin(submission, Time::default()) }
    }

    pub fn resume(workload: &Workload, events: &[LoggedEvent]) -> Self {
        let run = events.iter().rev().find_map(|found| match found.event() {
            Event::WorkloadAdmitted { admission, .. } => Some((admission.clone(), found.entry().source_time?)),
            _ => None,
        });
        let Workload { priority, active, attempt, .. } = *workload;
        let changed = events.iter().skip(1).filter_map(|found| found.entry().source_time).max();
        let (submission, phase) = (workload.submission.clone(), workload.phase());
        Self { submission, priority, active, attempt, phase, run, changed, facts: Vec::new() }
    }

    fn key(&self) -> WorkloadKey {
        self.submission.key.clone()
    }

    pub fn held_in(&self) -> Option<QueueName> {
        let holds = matches!(self.phase, Phase::Admitted | Phase::Stopping);
        self.run.as_ref().filter(|_| holds).map(|(admission, _)| admission.cluster_queue.clone())
    }

    fn add(&mut self, time: Option<Time>, message: Option<Arc<str>>, event: Event) {
        self.changed = self.changed.max(time);
        self.facts.push(fact(time, message, event));
    }

    pub fn advance(&mut self, seen: &KueueWorkload, parties: &Parties) {
        if self.phase == Phase::Finished {
            return;
        }
        let (priority, active) = (seen.submission.priority.unwrap_or(0), seen.submission.active);
        if (priority, active) != (self.priority, self.active) {
            (self.priority, self.active) = (priority, active);
            self.add(
                None,
                None,
                Event::WorkloadUpdated { workload: self.key(), priority, active, cause: UpdateCause::Owner },
            );
        }

        let current = seen.eviction.as_ref().filter(|eviction| eviction.is_current);
        let began = self.run.as_ref().map(|(_, began)| *began);
        let same_run = match &seen.reservation {
            // Times are whole seconds, so a new run can begin in the same one as the last.
            Some(_) if self.phase == Phase::Stopping && current.is_none() => false,
            Some(reservation) => reservation.time.is_none_or(|time| Some(time) == began),
            None => seen.finished.is_some() && current.is_none(),
        };
        match self.phase {
            Phase::Admitted if !same_run || current.is_some() => {
                // If it has run and been evicted again since, the end of this run is lost.
                let of_this_run = |eviction: &&Eviction| {
                    Some(eviction.time) >= began && (same_run || !eviction.is_current || seen.reservation.is_none())
                };
                self.evict(seen.eviction.as_ref().filter(of_this_run), parties);
            }
            // The run that it ended was missed, but who preempted it is still worth knowing.
            Phase::Pending => {
                let missed = seen.eviction.as_ref().filter(|eviction| match eviction.is_current {
                    true => seen.reservation.is_none() && Some(eviction.time) > self.changed,
                    false => self.changed.is_none(),
                });
                missed.into_iter().for_each(|eviction| self.evict(Some(eviction), parties));
            }
            _ => {}
        }
        if let Some(cluster_queue) = self.held_in().filter(|_| !same_run) {
            let (workload, attempt, cause) = (self.key(), self.attempt, ReleaseCause::Owner);
            self.add(seen.released, None, Event::WorkloadReleased { workload, attempt, cluster_queue, cause });
            self.phase = Phase::Pending;
        }
        if let Some(reservation) = seen.reservation.as_ref().filter(|_| self.phase == Phase::Pending) {
            let (admission, time) = (reservation.admission.clone(), reservation.time.unwrap_or(seen.created));
            (self.phase, self.attempt, self.run) =
                (Phase::Admitted, self.attempt.saturating_add(1), Some((admission.clone(), time)));
            self.add(
                Some(time),
                None,
                Event::WorkloadAdmitted { workload: self.key(), attempt: self.attempt, admission, evidence: None },
            );
            current.into_iter().for_each(|eviction| self.evict(Some(eviction), parties));
        }
        if let Some((time, outcome)) = seen.finished {
            self.finish(Some(time), outcome, None);
        }
    }

    fn evict(&mut self, eviction: Option<&Eviction>, parties: &Parties) {
        let (workload, attempt) = (self.key(), self.attempt);
        let cluster_queue = self.held_in().unwrap_or_else(|| parties.queue.clone());
        let event = match *eviction.map_or(&Cause::Other(EvictionReason::Other), |eviction| &eviction.cause) {
            Cause::Other(reason) => Event::WorkloadEvicted { workload, attempt, cluster_queue, reason, stop_by: None },
            Cause::Preempted { reason, .. } => Event::WorkloadPreempted(Box::new(Preempted {
                workload,
                attempt,
                cluster_queue,
                by: parties.by.clone(),
                by_cluster_queue: parties.by_queue.clone(),
                reason,
                decision: Seq::default(),
                stop_by: None,
                evidence: None,
            })),
        };
        let message =
            eviction.map_or_else(|| "the cluster no longer says why".into(), |eviction| eviction.message.clone());
        self.add(eviction.map(|eviction| eviction.time), Some(message), event);
        if self.phase == Phase::Admitted {
            self.phase = Phase::Stopping;
        }
    }

    pub fn finish(&mut self, time: Option<Time>, outcome: Outcome, message: Option<&str>) {
        if self.phase != Phase::Finished {
            let event = Event::WorkloadFinished { workload: self.key(), outcome, cluster_queue: self.held_in() };
            self.add(time, message.map(Into::into), event);
            self.phase = Phase::Finished;
        }
    }
}

fn fact(source_time: Option<Time>, message: Option<Arc<str>>, event: Event) -> ObservedEvents {
    ObservedEvents { at: None, source_time, origin: Origin { message, ..Origin::new("Kueue") }, events: vec![event] }
}
