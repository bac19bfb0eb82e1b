//! What a preemption costs the job that suffers it, in a simulation or a what-if.

use std::sync::Arc;

use crate::{
    model::{Millis, Submission},
    state::UnsavedWork,
};

/// What a simulated job must do again after a preemption.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct PreemptionCost {
    /// How much of its work the job keeps.
    pub keeps: WorkKept,
    /// Added to what is left to do, for starting up again.
    pub overhead: Millis,
}

/// How much of its work a preempted job keeps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum WorkKept {
    /// All of it.
    #[default]
    Everything,
    /// Only what the job itself says that it saves, by a `checkpointInterval` or by reporting checkpoints.
    Nothing,
    /// Up to its last checkpoint. A job that has no `checkpointInterval` of its own has this one, and declares it.
    Checkpoints(Millis),
}

impl PreemptionCost {
    /// The running time that a job must spend again after a preemption.
    pub fn lost(self, submission: &Submission, work: UnsavedWork) -> Millis {
        // The unsaved time is less than the time since the last checkpoint only where an interval caps it.
        let of_queue = (work.unsaved_time < work.since_checkpoint).then_some(work.unsaved_time);
        let interval = match self.keeps {
            WorkKept::Everything => return self.overhead,
            WorkKept::Nothing => submission.checkpoint_interval.or(of_queue),
            WorkKept::Checkpoints(interval) => submission.checkpoint_interval.or(Some(interval)),
        };
        let repeated = match interval {
            Some(interval) => Millis(work.since_checkpoint.0.checked_rem(interval.0).unwrap_or(0)),
            None => work.since_checkpoint,
        };
        repeated + self.overhead
    }

    /// The unsaved time of a victim, had it declared the checkpoints which this cost assumes.
    pub fn unsaved_time(self, submission: &Submission, work: UnsavedWork) -> Millis {
        match self.keeps {
            WorkKept::Checkpoints(interval) if submission.checkpoint_interval.is_none() => {
                work.since_checkpoint.min(interval)
            }
            _ => work.unsaved_time,
        }
    }

    /// A submission that declares the checkpoints which this cost assumes.
    pub fn declared_by(self, submission: Arc<Submission>) -> Arc<Submission> {
        match self.keeps {
            WorkKept::Checkpoints(interval) if submission.checkpoint_interval.is_none() => {
                Arc::new(Submission { checkpoint_interval: Some(interval), ..Arc::unwrap_or_clone(submission) })
            }
            _ => submission,
        }
    }
}
