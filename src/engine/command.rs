//! What can be asked of the engine, and how the commands of a logged entry are recovered from its events.

use std::sync::Arc;

use uuid::Uuid;

use crate::model::{
    CommandReport, Cycle, Entry, Event, EvictionReason, LevelDemands, Object, ObjectKey, Outcome, PodCounts, PoolName,
    ReleaseCause, Submission, Time, UpdateCause, WorkloadKey,
};

/// The cycle of the events that commands and timers cause, before the scheduler runs.
const COMMAND_CYCLE: Cycle = 0;

/// A request to the engine. Commands are not logged: only the events that they cause are.
#[derive(Debug, Clone)]
pub enum Command {
    /// A daemon of this version has started. A log that followed older rules follows the current ones from here on.
    Start(String),
    /// Applies and deletes objects. A batch may hold only one, because an entry's changes to objects take effect together.
    ChangeObjects(ObjectChanges),
    /// Adds a workload. Repeating a submission changes nothing.
    Submit(Arc<Submission>),
    /// Changes a live workload.
    Update {
        /// The workload to change.
        target: WorkloadTarget,
        /// The new priority, or `None` to keep the present one.
        priority: Option<i32>,
        /// Whether the workload may be admitted, or `None` to leave that as it is. `false` evicts a running workload.
        active: Option<bool>,
    },
    /// Ends a workload, in any phase.
    Finish {
        /// The workload to end.
        target: WorkloadTarget,
        /// How the workload ended.
        outcome: Outcome,
    },
    /// Ends a workload for good. One that runs is first given its grace period.
    Cancel(WorkloadTarget),
    /// Takes the quota of a running workload back, with no grace period.
    Evict {
        /// The workload to evict.
        target: WorkloadTarget,
        /// Why it is evicted.
        reason: EvictionReason,
    },
    /// Notes where a workload's command runs, or how it ended.
    ReportCommand {
        /// The workload whose command it is.
        target: WorkloadTarget,
        /// What its owner says.
        command: Arc<CommandReport>,
    },
    /// Reports that an evicted workload has stopped, so that its quota is free before its grace period ends.
    Release(WorkloadTarget),
    /// Reports that a workload has just saved its work.
    Checkpoint(WorkloadTarget),
    /// Lowers the numbers of a workload's pods. The quota that it holds or claims shrinks with them.
    Resize {
        /// The workload to shrink.
        target: WorkloadTarget,
        /// How many pods each pod set still needs. One that is left out stays as it is.
        counts: PodCounts,
    },
    /// Keeps a workload out of its queue's line whenever it is Pending, or ends that.
    Withhold {
        /// The workload to hold back.
        target: WorkloadTarget,
        /// Why, as a clause that can follow "because". `None` puts the workload back.
        reason: Option<Arc<str>>,
    },
    /// Lets a workload go first and preempt borrowers, whatever the shares.
    Boost {
        /// The workload that is boosted.
        target: WorkloadTarget,
        /// When the boost ends.
        until: Time,
        /// Why it is boosted.
        reason: Arc<str>,
    },
    /// Reports one period's demand in a concurrency pool.
    SampleDemand {
        /// The pool that was sampled.
        pool: PoolName,
        /// The demand of each level.
        demands: LevelDemands,
    },
    /// Logs events as they are: remarks, or what another scheduler did.
    LogEvents(Vec<Event>),
}

/// Objects to apply and to delete, all or none.
#[derive(Debug, Clone, Default)]
pub struct ObjectChanges {
    /// The objects to create or to replace.
    pub apply: Vec<Object>,
    /// The objects to delete, each of which must exist.
    pub delete: Vec<ObjectKey>,
    /// Whether to also delete every object that `apply` does not name.
    pub prune: bool,
}

/// The workload that a command is about, with optional guards that make a late or repeated command harmless.
#[derive(Debug, Clone)]
pub struct WorkloadTarget {
    /// The workload's namespace and name.
    pub key: WorkloadKey,
    /// If this is given and the workload has another uid, the command changes nothing.
    pub uid: Option<Uuid>,
    /// If this is given and is not the workload's latest attempt, the command changes nothing.
    pub attempt: Option<u32>,
}

impl From<WorkloadKey> for WorkloadTarget {
    fn from(key: WorkloadKey) -> Self {
        Self { key, uid: None, attempt: None }
    }
}

impl Command {
    /// A command that applies objects and deletes none.
    pub fn apply(objects: Vec<Object>) -> Self {
        Self::ChangeObjects(ObjectChanges { apply: objects, ..ObjectChanges::default() })
    }

    /// A command that ends a workload as succeeded.
    pub fn finish(key: WorkloadKey) -> Self {
        Self::Finish { target: key.into(), outcome: Outcome::Succeeded }
    }

    /// The workload that the command is about, if it is about one.
    pub fn workload(&self) -> Option<&WorkloadKey> {
        match self {
            Self::Submit(submission) => Some(&submission.key),
            Self::Update { target, .. }
            | Self::Finish { target, .. }
            | Self::Resize { target, .. }
            | Self::Withhold { target, .. }
            | Self::Boost { target, .. }
            | Self::Evict { target, .. }
            | Self::ReportCommand { target, .. }
            | Self::Cancel(target)
            | Self::Release(target)
            | Self::Checkpoint(target) => Some(&target.key),
            Self::Start(_) | Self::ChangeObjects(_) | Self::SampleDemand { .. } | Self::LogEvents(_) => None,
        }
    }

    /// The commands that an entry answered, without those that changed nothing. Deciding them again gives the entry.
    pub fn of_entry(entry: &Entry) -> Vec<Self> {
        let mut commands = Vec::new();
        let mut previous = None;
        for (_, event) in entry.events.iter().take_while(|(cycle, _)| *cycle == COMMAND_CYCLE) {
            if previous.replace(event).is_some_and(|previous| is_finish_caused_by(previous, event)) {
                continue;
            }
            let Some(command) = Self::of_event(event) else { continue };
            match (commands.last_mut(), command) {
                // One change to the objects causes one event for each object.
                (Some(Self::ChangeObjects(change)), Self::ChangeObjects(more)) => {
                    change.apply.extend(more.apply);
                    change.delete.extend(more.delete);
                }
                (_, command) => commands.push(command),
            }
        }
        commands
    }

    /// The command that asks for an event, or `None` for an event that the engine derives by itself.
    fn of_event(event: &Event) -> Option<Self> {
        let target = |workload: &WorkloadKey| WorkloadTarget::from(workload.clone());
        match event {
            Event::DaemonStarted { version } => Some(Self::Start(version.clone())),
            Event::ObjectApplied { manifest, .. } => Some(Self::apply(vec![manifest.clone()])),
            Event::ObjectDeleted { object } => {
                Some(Self::ChangeObjects(ObjectChanges { delete: vec![object.clone()], ..ObjectChanges::default() }))
            }
            Event::WorkloadSubmitted { submission, .. } => Some(Self::Submit(submission.clone())),
            Event::WorkloadUpdated { workload, priority, active, cause: UpdateCause::Owner } => {
                Some(Self::Update { target: target(workload), priority: Some(*priority), active: Some(*active) })
            }
            Event::WorkloadCancelled { workload } => Some(Self::Cancel(target(workload))),
            Event::WorkloadEvicted {
                workload,
                reason: reason @ (EvictionReason::LeaseExpired | EvictionReason::Requeued),
                ..
            } => Some(Self::Evict { target: target(workload), reason: *reason }),
            Event::CommandReported { workload, command, .. } => {
                Some(Self::ReportCommand { target: target(workload), command: command.clone() })
            }
            Event::WorkloadFinished { workload, outcome, .. } => {
                Some(Self::Finish { target: target(workload), outcome: *outcome })
            }
            Event::WorkloadReleased { workload, cause: ReleaseCause::Owner, .. } => {
                Some(Self::Release(target(workload)))
            }
            Event::WorkloadCheckpointed { workload, .. } => Some(Self::Checkpoint(target(workload))),
            Event::WorkloadResized { workload, counts, .. } => {
                Some(Self::Resize { target: target(workload), counts: counts.clone() })
            }
            Event::WorkloadWithheld { workload, reason } => {
                Some(Self::Withhold { target: target(workload), reason: reason.clone() })
            }
            Event::WorkloadBoosted { workload, until, reason } => {
                Some(Self::Boost { target: target(workload), until: *until, reason: reason.clone() })
            }
            Event::DemandSampled { pool, levels } => {
                Some(Self::SampleDemand { pool: pool.clone(), demands: levels.clone() })
            }
            Event::GapRecorded { .. }
            | Event::WaitReported { .. }
            | Event::RequestsReported { .. }
            | Event::FeatureNotModelled { .. }
            | Event::TokenCreated { .. }
            | Event::TokenRevoked { .. } => Some(Self::LogEvents(vec![event.clone()])),

            // What follows from another command.
            Event::LogStarted { .. }
            | Event::RulesUpgraded { .. }
            | Event::WorkloadUpdated { cause: UpdateCause::PriorityClassChanged, .. }
            | Event::WorkloadEvicted { .. }
            | Event::LimitsSet { .. } => None,
            // What timers cause.
            Event::UsageSampled(_) | Event::WorkloadReleased { cause: ReleaseCause::GracePeriodEnded, .. } => None,
            // What the scheduler decides.
            Event::WorkloadAdmitted { .. }
            | Event::QuotaClaimed { .. }
            | Event::ClaimLapsed { .. }
            | Event::WorkloadPreempted(_)
            | Event::SchedulingPaused { .. } => None,
        }
    }
}

/// Whether an event is the finish of a workload that had timed out or was cancelled, and now holds no quota.
fn is_finish_caused_by(previous: &Event, event: &Event) -> bool {
    matches!(event, Event::WorkloadFinished { outcome: Outcome::TimedOut | Outcome::Cancelled, .. })
        && matches!(previous, Event::WorkloadReleased { .. } | Event::WorkloadCancelled { .. })
        && previous.workload() == event.workload()
}
