//! A cluster's history as its scheduler recorded it.

use std::{path::PathBuf, sync::Arc};

use super::{Capacity, Purpose, QueueNames, TraceFile, TraceFormat, TraceOptions, reading};
use crate::{
    api::ReasonCount,
    model::{Amount, Invalid, Millis, QueueName, ResourceName, Time},
};

/// The jobs of some files with their recorded times, and an account of the other rows.
#[derive(Debug)]
pub struct RecordedHistory {
    /// One for each attempt, in the order of the rows. Some never started, ran for 0s, or have not ended.
    pub jobs: Vec<RecordedJob>,
    /// The queues of their accounts, and of those that the options knew.
    pub queue_names: QueueNames,
    /// The size of the cluster, if the files state it, as SWF's `MaxProcs` does.
    pub stated_capacity: Vec<Capacity>,
    /// The format of the first file.
    pub format: TraceFormat,
    /// The number of lines that are not a header, a comment or blank.
    pub rows: usize,
    /// The rows that hold no job of their own, such as Slurm's job steps, by reason.
    pub skipped: Vec<ReasonCount>,
    /// The rows that are left out because a cell cannot be read, by reason.
    pub unreadable: Vec<ReasonCount>,
    /// What else the user should know about how the files were read.
    pub warnings: Vec<String>,
}

/// One attempt of a job.
#[derive(Debug, Clone)]
pub struct RecordedJob {
    /// The line in its file.
    pub line: u64,
    /// The scheduler's id, raw if the file has that. It starts with the cluster's name if there are several clusters.
    pub id: Option<String>,
    /// A valid name for the workload, which may not be unique.
    pub name: Option<String>,
    /// When it was submitted.
    pub submit: Time,
    /// When it was free to start, which is neither before `submit` nor after `start`.
    pub eligible: Option<Time>,
    /// `None` if it never started.
    pub start: Option<Time>,
    /// `None` if it was still waiting or running when the file was made.
    pub end: Option<Time>,
    /// For a job that has not ended, how far its running time says that it had got.
    pub running_until: Option<Time>,
    /// How it ended.
    pub state: RecordedState,
    /// The account.
    pub queue: QueueName,
    /// The user, as the file spells it.
    pub user: Option<Arc<str>>,
    /// The partition, as the file spells it.
    pub partition: Option<Arc<str>>,
    /// The quality of service, as the file spells it.
    pub qos: Option<Arc<str>>,
    /// The priority in the column for `priority`.
    pub priority: Option<i32>,
    /// Its time limit, or its running time if that is longer.
    pub max_run_time: Option<Millis>,
    /// What it held, or asked for if it never started.
    pub requests: Vec<(ResourceName, Amount)>,
}

/// How an attempt ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RecordedState {
    /// It succeeded.
    Completed,
    /// It failed, or ran out of memory.
    Failed,
    /// Somebody cancelled it.
    Cancelled,
    /// It reached its time limit or its deadline.
    TimedOut,
    /// It gave way to another job.
    Preempted,
    /// It went back into the queue.
    Requeued,
    /// It went on with another size.
    Resized,
    /// One of its nodes failed.
    NodeFailed,
    /// It was still waiting or running.
    Unfinished,
    /// The file does not say.
    Unknown,
}

impl RecordedHistory {
    /// Reads the files, with the CPUs and GPUs that they have and the resources that the options name.
    pub fn read(files: &[PathBuf], options: &TraceOptions) -> Result<Self, Invalid> {
        let files = TraceFile::open_all(files)?;
        Ok(reading::read(&files, options, &Purpose::History)?.history)
    }
}

impl RecordedState {
    /// Whether the job may have another row after one that ends so.
    pub fn may_go_on(self) -> bool {
        matches!(self, Self::Requeued | Self::Resized | Self::Preempted | Self::NodeFailed)
    }

    /// Reads one of Slurm's states or their abbreviations, or a word that other schedulers use for the same.
    pub(super) fn from_word(cell: &str) -> Self {
        // Slurm writes `CANCELLED by 1000`, and cuts that to `CANCELLED+` in a narrow column.
        let word = cell.split([' ', '+']).next().unwrap_or_default();
        match word.to_ascii_lowercase().as_str() {
            "completed" | "cd" | "complete" | "succeeded" | "success" | "pass" | "done" => Self::Completed,
            "failed" | "f" | "out_of_memory" | "out_of_me" | "oom" | "error" => Self::Failed,
            "cancelled" | "ca" | "canceled" | "killed" | "revoked" | "rv" => Self::Cancelled,
            "timeout" | "to" | "deadline" | "dl" => Self::TimedOut,
            "preempted" | "pr" | "evicted" => Self::Preempted,
            "requeued" | "rq" => Self::Requeued,
            "resizing" | "rs" => Self::Resized,
            "node_fail" | "nf" | "boot_fail" | "bf" => Self::NodeFailed,
            "pending" | "pd" | "running" | "r" | "suspended" | "s" | "queued" | "waiting" => Self::Unfinished,
            _ => Self::Unknown,
        }
    }

    /// Reads the status of the Standard Workload Format, in which 2 to 4 are the parts of a job that was swapped out.
    pub(super) fn from_swf_status(cell: &str) -> Self {
        match cell {
            "1" | "3" => Self::Completed,
            "0" | "4" => Self::Failed,
            "2" => Self::Preempted,
            "5" => Self::Cancelled,
            _ => Self::Unknown,
        }
    }
}
