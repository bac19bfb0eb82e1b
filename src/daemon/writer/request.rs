//! The requests in the writer's inbox, and the replies that wait for a commit.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::{
    receipts::{Applied, PoolView, WorkloadReceipt, WorkloadView},
    tokens::TokenChange,
};
use crate::{
    daemon::WriteError,
    engine::{Command, ObjectChanges, ObservedEvents, Origin, WorkloadTarget},
    model::{CommandReport, EvictionReason, LevelDemands, Millis, Outcome, PodCounts, PoolName, Submission, Time},
};

/// The channel on which the writer answers one request.
pub(in crate::daemon) type ReplySender<T> = oneshot::Sender<Result<T, WriteError>>;

/// A request to the writer thread. Each comes from a method of `Daemon`, which documents it.
pub(in crate::daemon) enum WriterRequest {
    Submit {
        origin: Origin,
        submission: Arc<Submission>,
        reply: ReplySender<WorkloadReceipt>,
    },
    ChangeWorkload {
        origin: Origin,
        target: WorkloadTarget,
        change: WorkloadChange,
        reply: ReplySender<WorkloadReceipt>,
    },
    Cancel {
        origin: Origin,
        targets: Vec<WorkloadTarget>,
        reply: ReplySender<Vec<WorkloadView>>,
    },
    ChangeObjects {
        origin: Origin,
        change: ObjectChanges,
        reply: ReplySender<Applied>,
    },
    SamplePool {
        origin: Origin,
        pool: PoolName,
        demands: LevelDemands,
        reply: ReplySender<PoolView>,
    },
    RenewLease {
        target: WorkloadTarget,
        reply: ReplySender<WorkloadView>,
    },
    Observe {
        events: Vec<ObservedEvents>,
        reply: ReplySender<()>,
    },
    ScheduleHandedOverTrees {
        reply: ReplySender<()>,
    },
    ChangeTokens {
        origin: Origin,
        change: TokenChange,
        reply: ReplySender<()>,
    },
    ConfirmLeadership {
        reply: ReplySender<()>,
    },
    Stop,
}

impl WriterRequest {
    /// Answers at once with an error, without carrying the request out.
    pub fn refuse(self, error: WriteError) {
        match self {
            Self::Submit { reply, .. } | Self::ChangeWorkload { reply, .. } => send(reply, Err(error)),
            Self::Cancel { reply, .. } => send(reply, Err(error)),
            Self::ChangeObjects { reply, .. } => send(reply, Err(error)),
            Self::SamplePool { reply, .. } => send(reply, Err(error)),
            Self::RenewLease { reply, .. } => send(reply, Err(error)),
            Self::Observe { reply, .. }
            | Self::ScheduleHandedOverTrees { reply }
            | Self::ChangeTokens { reply, .. }
            | Self::ConfirmLeadership { reply } => {
                send(reply, Err(error));
            }
            Self::Stop => {}
        }
    }
}

/// What can be done to a live workload.
#[derive(Debug, Clone)]
pub enum WorkloadChange {
    /// Sets the fields that are given.
    Update {
        /// The new priority.
        priority: Option<i32>,
        /// Whether the workload may run.
        active: Option<bool>,
    },
    /// Ends the workload for good.
    Finish(Outcome),
    /// Reports that an evicted workload has stopped, which frees its quota.
    Release,
    /// Gives back any quota that the workload holds, and has it wait again.
    Requeue {
        /// Why the workload is to stay out of its line, or `None` if it is not.
        hold: Option<Arc<str>>,
    },
    /// Says where the workload's command runs, or how it ended.
    ReportCommand(Arc<CommandReport>),
    /// Reports that the workload has just saved its work.
    Checkpoint,
    /// Lowers the numbers of the workload's pods.
    Resize(PodCounts),
    /// Lets the workload go first.
    Boost {
        /// For how long from now.
        duration: Millis,
        /// Why, for the log.
        reason: Arc<str>,
    },
}

impl WorkloadChange {
    /// The engine's commands for this change.
    pub(super) fn into_commands(self, target: WorkloadTarget, now: Time) -> Vec<Command> {
        let command = match self {
            Self::Requeue { hold } => {
                return vec![
                    Command::Withhold { target: target.clone(), reason: hold },
                    Command::Evict { target: target.clone(), reason: EvictionReason::Requeued },
                    Command::Release(target),
                ];
            }
            Self::ReportCommand(command) => Command::ReportCommand { target, command },
            Self::Update { priority, active } => Command::Update { target, priority, active },
            Self::Finish(outcome) => Command::Finish { target, outcome },
            Self::Release => Command::Release(target),
            Self::Checkpoint => Command::Checkpoint(target),
            Self::Resize(counts) => Command::Resize { target, counts },
            Self::Boost { duration, reason } => Command::Boost { target, until: now + duration, reason },
        };
        vec![command]
    }
}

/// A result and its channel, held back until the group is committed.
pub(super) enum HeldReply {
    Workload(ReplySender<WorkloadReceipt>, Result<WorkloadReceipt, WriteError>),
    Workloads(ReplySender<Vec<WorkloadView>>, Result<Vec<WorkloadView>, WriteError>),
    Objects(ReplySender<Applied>, Result<Applied, WriteError>),
    Pool(ReplySender<PoolView>, Result<PoolView, WriteError>),
    Renewal(ReplySender<WorkloadView>, Result<WorkloadView, WriteError>),
    Empty(ReplySender<()>, Result<(), WriteError>),
}

impl HeldReply {
    /// Sends the result to the caller.
    pub fn send(self) {
        match self {
            Self::Workload(reply, result) => send(reply, result),
            Self::Workloads(reply, result) => send(reply, result),
            Self::Objects(reply, result) => send(reply, result),
            Self::Pool(reply, result) => send(reply, result),
            Self::Renewal(reply, result) => send(reply, result),
            Self::Empty(reply, result) => send(reply, result),
        }
    }
}

fn send<T>(reply: ReplySender<T>, result: Result<T, WriteError>) {
    // The caller may have gone, as when a client hangs up.
    let _ = reply.send(result);
}
