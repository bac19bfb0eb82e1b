//! What can be asked of the engine.

use std::sync::Arc;

use uuid::Uuid;

use super::{Refusal, objects, pools, workloads};
use crate::{
    model::{
        Demands, Entry, Event, Object, ObjectKey, Outcome, PoolName, ReleaseCause, RulesVersion, Submission,
        UpdateCause, WorkloadKey,
    },
    state::EntryBuilder,
};

#[derive(Debug, Clone)]
pub enum Command {
    /// A daemon of this version has started. A log that followed older rules follows the current ones from here on.
    Start(String),
    /// A batch may hold only one, for all that an entry does to objects takes effect together.
    Change(Change),
    Submit(Arc<Submission>),
    Update {
        target: WorkloadTarget,
        priority: Option<i32>,
        active: Option<bool>,
    },
    Finish {
        target: WorkloadTarget,
        outcome: Outcome,
    },
    Release(WorkloadTarget),
    /// The workload has just saved its work.
    Checkpoint(WorkloadTarget),
    /// One period's demand in a concurrency pool.
    Sample {
        pool: PoolName,
        demands: Demands,
    },
    /// Remarks, or what another scheduler did. They are logged as they are.
    Log(Vec<Event>),
}

/// Objects to apply and to delete, all or none.
#[derive(Debug, Clone, Default)]
pub struct Change {
    pub apply: Vec<Object>,
    pub delete: Vec<ObjectKey>,
    /// Also deletes every object that `apply` does not name.
    pub prune: bool,
}

/// A workload. If the uid or the attempt is given and is not the present one, the command changes nothing.
#[derive(Debug, Clone)]
pub struct WorkloadTarget {
    pub key: WorkloadKey,
    pub uid: Option<Uuid>,
    pub attempt: Option<u32>,
}

impl From<WorkloadKey> for WorkloadTarget {
    fn from(key: WorkloadKey) -> Self {
        Self { key, uid: None, attempt: None }
    }
}

impl Command {
    pub fn apply(objects: Vec<Object>) -> Self {
        Self::Change(Change { apply: objects, ..Change::default() })
    }

    pub fn finish(key: WorkloadKey) -> Self {
        Self::Finish { target: key.into(), outcome: Outcome::Succeeded }
    }

    /// The workload that it is about.
    pub fn workload(&self) -> Option<&WorkloadKey> {
        match self {
            Self::Submit(submission) => Some(&submission.key),
            Self::Update { target, .. }
            | Self::Finish { target, .. }
            | Self::Release(target)
            | Self::Checkpoint(target) => Some(&target.key),
            _ => None,
        }
    }

    /// The commands that an entry answered, without those that changed nothing.
    pub fn of_entry(entry: &Entry) -> Vec<Self> {
        let mut commands = Vec::new();
        for (_, event) in entry.events.iter().take_while(|(cycle, _)| *cycle == 0) {
            if event.object().is_some() && !matches!(commands.last(), Some(Self::Change(_))) {
                commands.push(Self::Change(Change::default()));
            }
            match (event, commands.last_mut()) {
                (Event::ObjectApplied { manifest, .. }, Some(Self::Change(change))) => {
                    change.apply.push(manifest.clone())
                }
                (Event::ObjectDeleted { object }, Some(Self::Change(change))) => change.delete.push(object.clone()),
                _ => commands.extend(Self::of_event(event)),
            }
        }
        commands
    }

    fn of_event(event: &Event) -> Option<Self> {
        let target = || event.workload().cloned().map(WorkloadTarget::from);
        Some(match event {
            Event::DaemonStarted { version } => Self::Start(version.clone()),
            Event::WorkloadSubmitted { submission, .. } => Self::Submit(submission.clone()),
            Event::WorkloadUpdated { priority, active, cause: UpdateCause::Owner, .. } => {
                Self::Update { target: target()?, priority: Some(*priority), active: Some(*active) }
            }
            Event::DemandSampled { pool, levels } => Self::Sample { pool: pool.clone(), demands: levels.clone() },
            Event::WorkloadFinished { outcome, .. } => Self::Finish { target: target()?, outcome: *outcome },
            Event::WorkloadReleased { cause: ReleaseCause::Owner, .. } => Self::Release(target()?),
            Event::WorkloadCheckpointed { .. } => Self::Checkpoint(target()?),
            _ if event.is_remark() => Self::Log(vec![event.clone()]),
            _ => return None,
        })
    }

    pub(super) fn run(self, builder: &mut EntryBuilder<'_>) -> Result<(), Refusal> {
        let (state, now) = (builder.state(), builder.now());
        let events = match self {
            Self::Start(version) => {
                let mut events = vec![Event::DaemonStarted { version }];
                if state.rules() < RulesVersion::CURRENT {
                    events.push(Event::RulesUpgraded { rules: RulesVersion::CURRENT });
                }
                events
            }
            Self::Log(events) => events,
            Self::Change(change) => return objects::change(builder, change),
            Self::Sample { pool, demands } => return pools::sample(builder, pool, demands),
            Self::Submit(submission) => workloads::submit(state, submission)?,
            Self::Update { target, priority, active } => workloads::update(state, now, &target, priority, active)?,
            Self::Finish { target, outcome } => workloads::finish(state, &target, outcome)?,
            Self::Release(target) => workloads::release_by_owner(state, &target)?,
            Self::Checkpoint(target) => workloads::checkpoint(state, &target)?,
        };
        builder.record_all(events);
        Ok(())
    }
}
