//! A workload's life cycle: what each event does to it, and the changes of phase that reports and simulations follow.

use std::sync::Arc;

use super::workload::{CycleId, Workload, WorkloadStatus};
use crate::model::{
    Admission, AdmissionRule, Event, EvictionReason, Millis, Outcome, Phase, PodCounts, Preempted, ReleaseCause, Seq,
    Submission, Time,
};

/// Where and when an event stands in the log.
#[derive(Debug, Clone, Copy)]
pub struct EventPosition {
    /// The event's own number.
    pub seq: Seq,
    /// The time of the event's entry.
    pub time: Time,
    /// The scheduling cycle that recorded the event.
    pub cycle_id: CycleId,
}

/// One workload's change of phase, or of size.
#[derive(Debug, Clone)]
pub struct Transition {
    /// The event that caused the change.
    pub seq: Seq,
    /// What the workload asks for.
    pub submission: Arc<Submission>,
    /// The event that submitted the workload, which tells it from others of the same name.
    pub submitted_seq: Seq,
    /// The phase that the workload left. A submission leaves none, and has `Pending` here.
    pub was: Phase,
    /// How long the workload had been in the phase that it left.
    pub elapsed: Millis,
    /// What happened.
    pub change: PhaseChange,
}

/// What happened to a workload in a [`Transition`].
#[derive(Debug, Clone)]
pub enum PhaseChange {
    /// The workload is new, and Pending.
    Submitted,
    /// The workload holds quota, and may run.
    Admitted {
        /// The flavors and counts that the workload holds.
        admission: Arc<Admission>,
        /// How often the workload has been admitted, this time included.
        attempt: u32,
    },
    /// The workload asks for other numbers of pods or other requests, and stays in its phase.
    Resized {
        /// The quota that the workload holds from now on, if it holds any.
        held: Option<Arc<Admission>>,
    },
    /// The workload must stop, to make room for another workload.
    Preempted(UnsavedWork),
    /// The workload must stop for any other reason, such as a drained queue.
    Evicted,
    /// The workload has stopped, and is Pending again.
    Released(ReleaseCause),
    /// The workload has ended, and leaves the state.
    Finished(Outcome),
}

/// The running time that a preemption puts at risk.
#[derive(Debug, Clone, Copy, Default)]
pub struct UnsavedWork {
    /// The time since the victim was admitted, or since it last reported a checkpoint.
    pub since_checkpoint: Millis,
    /// The same, but at most the victim's `checkpointInterval` (rule W1).
    pub unsaved_time: Millis,
}

impl Transition {
    /// The transition with which a workload begins.
    pub fn submitted(workload: &Workload) -> Self {
        Self {
            seq: workload.submitted_seq,
            submission: workload.submission.clone(),
            submitted_seq: workload.submitted_seq,
            was: Phase::Pending,
            elapsed: Millis::ZERO,
            change: PhaseChange::Submitted,
        }
    }
}

impl Workload {
    /// Applies an event that is about this workload, and returns its change of phase, if there is one.
    ///
    /// After a finish the workload is left as it was, for the caller to remove.
    pub fn apply(&mut self, event: &Event, at: EventPosition) -> Option<Transition> {
        let was = self.phase();
        let elapsed = at.time - self.since;
        let change = match event {
            Event::WorkloadUpdated { priority, active, .. } => {
                self.priority = *priority;
                self.active = *active;
                return None;
            }
            Event::QuotaClaimed { admission, evidence, .. } => {
                self.status = WorkloadStatus::Claiming { admission: admission.clone(), decision: at.seq };
                if evidence.rule == AdmissionRule::Preemption {
                    self.tries += 1;
                }
                return None;
            }
            Event::ClaimLapsed { .. } => {
                self.status = WorkloadStatus::Waiting;
                return None;
            }
            Event::WorkloadCheckpointed { .. } => {
                self.checkpointed_at = Some(at.time);
                return None;
            }
            Event::WorkloadWithheld { reason, .. } => {
                if was == Phase::Pending && self.withheld.is_some() && reason.is_none() {
                    self.since = at.time;
                }
                self.withheld.clone_from(reason);
                return None;
            }
            Event::WorkloadBoosted { until, .. } => {
                self.boosted_until = Some(*until);
                self.tries = 0;
                return None;
            }
            Event::WorkloadCancelled { .. } => {
                self.ends_as = Some(Outcome::Cancelled);
                return None;
            }
            Event::CommandReported { command, .. } => {
                self.command = Some(command.clone());
                return None;
            }
            Event::WaitReported { reason, .. } => {
                self.reported_wait.clone_from(reason);
                return None;
            }
            Event::WorkloadResized { counts, admission, .. } => {
                self.resize(counts, admission.as_ref());
                PhaseChange::Resized { held: self.held().cloned() }
            }
            Event::RequestsReported { pod_sets, .. } => {
                self.submitted_pod_sets = Some(pod_sets.clone());
                self.resize(&PodCounts::new(), None);
                PhaseChange::Resized { held: self.held().cloned() }
            }
            Event::WorkloadAdmitted { attempt, admission, .. } => {
                self.withheld = None;
                self.status =
                    WorkloadStatus::Admitted { admission: admission.clone(), decision: at.seq, cycle_id: at.cycle_id };
                self.attempt = *attempt;
                self.checkpointed_at = None;
                self.command = None;
                PhaseChange::Admitted { admission: admission.clone(), attempt: *attempt }
            }
            Event::WorkloadPreempted(preempted) => {
                let unsaved_work = self.unsaved_work(preempted, at.time);
                self.status = self.stopping(at.seq, preempted.stop_by)?;
                self.loss += unsaved_work.unsaved_time;
                PhaseChange::Preempted(unsaved_work)
            }
            Event::WorkloadEvicted { stop_by, reason, .. } => {
                self.status = self.stopping(at.seq, *stop_by)?;
                if *reason == EvictionReason::TimedOut {
                    self.ends_as = Some(Outcome::TimedOut);
                }
                PhaseChange::Evicted
            }
            Event::WorkloadReleased { cause, .. } => {
                self.status = WorkloadStatus::Waiting;
                PhaseChange::Released(*cause)
            }
            Event::WorkloadFinished { outcome, .. } => PhaseChange::Finished(*outcome),
            Event::WorkloadSubmitted { .. }
            | Event::LogStarted { .. }
            | Event::DaemonStarted { .. }
            | Event::RulesUpgraded { .. }
            | Event::ObjectApplied { .. }
            | Event::ObjectDeleted { .. }
            | Event::UsageSampled(_)
            | Event::DemandSampled { .. }
            | Event::LimitsSet { .. }
            | Event::SchedulingPaused { .. }
            | Event::GapRecorded { .. }
            | Event::FeatureNotModelled { .. }
            | Event::TokenCreated { .. }
            | Event::TokenRevoked { .. } => return None,
        };
        if !matches!(change, PhaseChange::Finished(_) | PhaseChange::Resized { .. }) {
            self.since = at.time;
            self.reported_wait = None;
            self.runs_until = None;
        }
        Some(Transition {
            seq: at.seq,
            submission: self.submission.clone(),
            submitted_seq: self.submitted_seq,
            was,
            elapsed,
            change,
        })
    }

    fn resize(&mut self, counts: &PodCounts, resized: Option<&Arc<Admission>>) {
        // The `minCount` as submitted comes back if the workload grows again.
        let submitted = self.as_submitted();
        let mut all_counts = self.submission.pod_counts();
        all_counts.extend(counts.clone());
        self.submission = Arc::new(submitted.resized(&all_counts));
        self.submitted_pod_sets = Some(submitted.pod_sets.clone());
        match (&mut self.status, resized) {
            (
                WorkloadStatus::Claiming { admission, .. }
                | WorkloadStatus::Admitted { admission, .. }
                | WorkloadStatus::Stopping { admission, .. },
                Some(resized),
            ) => *admission = resized.clone(),
            // The claim was for other numbers of pods.
            (WorkloadStatus::Claiming { .. }, None) => self.status = WorkloadStatus::Waiting,
            _ => {}
        }
    }

    /// What a preemption puts at risk. The logged evidence counts, where there is any, because it knows the checkpoint
    /// interval of the victim's queue.
    fn unsaved_work(&self, preempted: &Preempted, now: Time) -> UnsavedWork {
        // A workload that still waits for Kueue's admission checks has done no work.
        let is_running = self.phase() == Phase::Admitted && self.reported_wait.is_none();
        let since_checkpoint = if is_running { now - self.saved_at() } else { Millis::ZERO };
        let logged = preempted.evidence.as_ref().and_then(|evidence| evidence.work);
        UnsavedWork { since_checkpoint, unsaved_time: logged.map_or(since_checkpoint, |work| work.unsaved_time) }
    }

    /// The status after an eviction. It is `None` if the workload holds no quota, as happens where a record of Kueue
    /// has missed the admission.
    fn stopping(&self, eviction: Seq, stop_by: Option<Time>) -> Option<WorkloadStatus> {
        Some(WorkloadStatus::Stopping { admission: self.held()?.clone(), eviction, stop_by })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::fixtures::{admitted, checkpointed, minute, preempted, released, workload};

    fn apply_at(workload: &mut Workload, minutes: i64, event: Event) -> Option<Transition> {
        let cycle_id = CycleId { entry: Seq::FIRST, cycle: 1 };
        workload.apply(&event, EventPosition { seq: Seq::FIRST, time: minute(minutes), cycle_id })
    }

    #[test]
    fn k2_a_victim_holds_its_quota_until_it_is_released() {
        let mut victim = workload("w", 0, 1, 4);
        apply_at(&mut victim, 0, admitted("w", "a", 4));
        apply_at(&mut victim, 10, preempted("w", Some(minute(12))));
        assert_eq!(victim.phase(), Phase::Stopping);
        assert_eq!(victim.deadline(), Some(minute(12)));
        assert!(victim.held().is_some());

        let transition = apply_at(&mut victim, 11, released("w")).unwrap();
        assert_eq!((transition.was, transition.elapsed), (Phase::Stopping, Millis::MINUTE));
        assert_eq!(victim.status, WorkloadStatus::Waiting);
        assert_eq!(victim.since, minute(11));
    }

    #[test]
    fn w1_unsaved_time_runs_from_the_last_checkpoint_of_this_run() {
        let mut victim = workload("w", 0, 1, 4);
        apply_at(&mut victim, 5, admitted("w", "a", 4));
        assert_eq!(victim.saved_at(), minute(5));
        assert!(apply_at(&mut victim, 20, checkpointed("w")).is_none());
        assert_eq!(victim.saved_at(), minute(20));

        apply_at(&mut victim, 30, preempted("w", None));
        apply_at(&mut victim, 31, released("w"));
        apply_at(&mut victim, 40, admitted("w", "a", 4));
        assert_eq!(victim.saved_at(), minute(40));
    }

    #[test]
    fn w5_loss_adds_up_the_unsaved_times_of_all_preemptions() {
        let mut victim = workload("w", 0, 1, 4);
        let story = [
            (0, admitted("w", "a", 4)),
            (30, preempted("w", None)),
            (31, released("w")),
            (40, admitted("w", "a", 4)),
            (90, checkpointed("w")),
            (95, preempted("w", None)),
        ];
        for (minutes, event) in story {
            apply_at(&mut victim, minutes, event);
        }
        assert_eq!(victim.loss, Millis::MINUTE.times(35));
    }
}
