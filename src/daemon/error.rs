//! Why a write or a start fails.

use super::{MAX_QUEUED_WRITES, MAX_TOKENS, MIN_FREE_BYTES};
use crate::{
    engine::Refusal,
    model::{QueueName, Time, TokenName},
    review::ReviewError,
    store::StoreError,
};

/// Why a write was not acknowledged. Only after [`Self::Stopping`] may it be in the log all the same.
#[derive(Debug, Clone, thiserror::Error)]
pub enum WriteError {
    /// The engine refused the command.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The submission has the uid of a workload that finished recently.
    #[error("this uid belongs to a workload that has finished")]
    UidJustFinished,
    /// The daemon has no writer.
    #[error("this daemon is read-only; start it without --read-only to change anything")]
    ReadOnly,
    /// The daemon serves a loaded history, of which only the tokens can change.
    #[error(
        "this daemon serves a loaded history, which only `fairlog load` can change; try a change with `fairlog whatif`"
    )]
    LoadedHistory,
    /// The tokens of a loaded history could not be written, for this reason.
    #[error("the tokens could not be changed: {0}")]
    TokensNotSaved(String),
    /// The daemon records another scheduler, and takes no commands.
    #[error("this daemon only records what the cluster's scheduler does; make the change on the cluster")]
    Observing,
    /// The daemon schedules for Kueue, and this is among the things that it takes from the cluster.
    #[error(
        "this daemon takes its queues and workloads from the cluster, so make the change there; it takes only a \
         Configuration and checkpoints itself"
    )]
    BelongsToCluster,
    /// The ClusterQueue has this many pending workloads, and takes no more.
    #[error(
        "{pending} workloads are already pending in the ClusterQueue {queue}; try again when some have started, or ask \
         an admin to raise --max-pending-per-queue"
    )]
    QueueFull {
        /// The submission's ClusterQueue.
        queue: QueueName,
        /// How many workloads are pending in it.
        pending: usize,
    },
    /// The submission's queue does not exist, and this many workloads already wait for such queues.
    #[error(
        "{0} workloads are already pending without a queue, and this one's queue does not exist either; check its name, or ask \
         an admin to create it or to raise --max-pending-per-queue"
    )]
    TooManyWithoutQueue(usize),
    /// The submission would take its namespace over the limit on memory.
    #[error(
        "the unfinished workloads of the namespace {namespace} would take more than {max_mib} MiB of memory; try again \
         when some have finished, or ask an admin to raise --max-namespace-mib"
    )]
    NamespaceFull {
        /// The submission's namespace.
        namespace: String,
        /// The limit.
        max_mib: u32,
    },
    /// The name of the token to create is taken.
    #[error("there is already a token named {0}; revoke it first, or choose another name")]
    TokenExists(TokenName),
    /// The token to revoke does not exist.
    #[error("there is no token named {0}; list them with `fairlog token list`")]
    UnknownToken(TokenName),
    /// There are [`MAX_TOKENS`] tokens.
    #[error("there are already {MAX_TOKENS} tokens; revoke some first")]
    TooManyTokens,
    /// The writer's inbox is full.
    #[error("{MAX_QUEUED_WRITES} writes are already waiting; try again shortly")]
    Busy,
    /// The disk has less than [`MIN_FREE_BYTES`] free.
    #[error("the store's disk has less than {} MiB free; make room, and writes resume", MIN_FREE_BYTES >> 20)]
    DiskFull,
    /// The writer ended before it replied.
    #[error("the daemon is stopping or has lost the lead, and this may or may not have been logged; ask again shortly")]
    Stopping,
    /// The log is shared, and this daemon is not its leader.
    #[error("this daemon does not lead just now, and nothing was changed; try again shortly")]
    NotLeader,
}

/// Why a daemon did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The store could not be opened or written.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The engine refused the manifests that were given at the start.
    #[error("the manifests are refused: {0}")]
    Refused(#[from] Refusal),
    /// The wall clock is implausibly far ahead of the log.
    #[error(
        "the log ends at {last}, and the clock says {now}. Log time never goes back, so a wrong clock would do lasting \
         harm. Use --read-only to look at the log, or --allow-time-jump if the clock is right"
    )]
    TimeJump {
        /// The time of the log's last entry.
        last: Time,
        /// The wall clock's time.
        now: Time,
    },
    /// The daemon was to schedule on a log that records another scheduler.
    #[error(
        "this log records the decisions of another scheduler; use --read-only without -f or --log, or for a log of Kueue, \
         `fairlog kube record` or `fairlog kube schedule`"
    )]
    Observed,
    /// The daemon was to record another scheduler in a log of fairlog's own decisions.
    #[error(
        "this log is of a fairlog that ran without Kueue, so it cannot record Kueue; choose another folder. `fairlog serve` \
         still opens this one"
    )]
    NotObserved,
    /// A query failed while the recorder worked out what it had missed.
    #[error(transparent)]
    Review(#[from] ReviewError),
}
