//! Who takes the decisions in a daemon's log, and so which writes the daemon accepts.

use super::{WorkloadChange, WriteError};
use crate::{
    engine::ObjectChanges,
    model::{Kind, LogMode},
};

/// What a daemon that writes its log does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DaemonMode {
    /// It schedules the workloads that its clients submit.
    Standalone,
    /// It records what Kueue decides.
    RecordsKueue,
    /// It records a cluster that runs Kueue, and schedules the trees that are handed over.
    SchedulesForKueue,
}

impl DaemonMode {
    /// The mode of the log that such a daemon writes.
    pub(super) fn log_mode(self) -> LogMode {
        match self {
            Self::Standalone => LogMode::Scheduling,
            Self::RecordsKueue | Self::SchedulesForKueue => LogMode::Observing,
        }
    }

    /// Refuses a client's write, unless there is no cluster on which it should be made instead.
    pub(super) fn check_write(self) -> Result<(), WriteError> {
        match self {
            Self::Standalone => Ok(()),
            Self::RecordsKueue => Err(WriteError::Observing),
            Self::SchedulesForKueue => Err(WriteError::BelongsToCluster),
        }
    }

    /// Like [`Self::check_write`]. Kubernetes has no place for a checkpoint, so fairlog takes that itself.
    pub(super) fn check_workload_change(self, change: &WorkloadChange) -> Result<(), WriteError> {
        if self == Self::SchedulesForKueue && matches!(change, WorkloadChange::Checkpoint) {
            return Ok(());
        }
        self.check_write()
    }

    /// Like [`Self::check_write`]. Kueue would refuse fairlog's settings in its Configuration, so fairlog takes that itself.
    pub(super) fn check_object_changes(self, change: &ObjectChanges) -> Result<(), WriteError> {
        let mut keys = change.apply.iter().map(|object| &object.key).chain(&change.delete);
        if self == Self::SchedulesForKueue && !change.prune && keys.all(|key| key.kind == Kind::Configuration) {
            return Ok(());
        }
        self.check_write()
    }
}
