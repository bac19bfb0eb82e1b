//! A workload's life cycle: what each event does to it, and the changes of phase that reports and simulations follow.

use std::sync::Arc;

use super::{CycleId, Workload, WorkloadStatus};
use crate::model::{Admission, AdmissionRule, Event, Millis, Outcome, Phase, ReleaseCause, Seq, Submission, Time};

/// Where and when an event stands in the log.
#[derive(Debug, Clone, Copy)]
pub struct EventPosition {
    /// The event's own number.
    pub seq: Seq,
    /// The time of the event's entry.
    pub time: Time,
    /// The scheduling cycle that recorded the event.
    pub stamp: CycleId,
}

/// One workload's change of phase.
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
    /// It is new, and Pending.
    Submitted,
    /// It holds quota, for the `attempt`th time.
    Admitted { admission: Arc<Admission>, attempt: u32 },
    /// It must stop, to make room for another workload.
    Preempted(UnsavedWork),
    /// It must stop for any other reason, such as a drained queue.
    Evicted,
    /// It has stopped, and is Pending again.
    Released(ReleaseCause),
    /// It has ended, and leaves the state.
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
                self.tries += u32::from(evidence.rule == AdmissionRule::Preemption);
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
            Event::WorkloadAdmitted { attempt, admission, .. } => {
                self.status =
                    WorkloadStatus::Admitted { admission: admission.clone(), decision: at.seq, stamp: at.stamp };
                self.attempt = *attempt;
                self.checkpointed_at = None;
                PhaseChange::Admitted { admission: admission.clone(), attempt: *attempt }
            }
            Event::WorkloadPreempted(preempted) => {
                let since_checkpoint = if was == Phase::Admitted { at.time - self.saved_at() } else { Millis::ZERO };
                let logged = preempted.evidence.as_ref().and_then(|evidence| evidence.work);
                let unsaved_time = logged.map_or(since_checkpoint, |work| work.unsaved_time);
                self.stop(at.seq, preempted.stop_by)?;
                self.loss += unsaved_time;
                PhaseChange::Preempted(UnsavedWork { since_checkpoint, unsaved_time })
            }
            Event::WorkloadEvicted { stop_by, .. } => {
                self.stop(at.seq, *stop_by)?;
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
            | Event::GapRecorded { .. }
            | Event::FeatureNotModelled { .. }
            | Event::TokenCreated { .. }
            | Event::TokenRevoked { .. } => return None,
        };
        if !matches!(change, PhaseChange::Finished(_)) {
            self.since = at.time;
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

    /// Returns `None` if the workload holds no quota. A record of Kueue that was filled in can lack an eviction's run.
    fn stop(&mut self, eviction: Seq, stop_by: Option<Time>) -> Option<()> {
        self.status = WorkloadStatus::Stopping { admission: self.held()?.clone(), eviction, stop_by };
        Some(())
    }
}
