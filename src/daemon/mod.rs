//! The running scheduler: the single writer of a log, with its clock, its timers and its watchers.
//!
//! # How a write becomes durable
//!
//! 1. An async task calls one of the write methods of [`Daemon`], such as [`Daemon::submit`]. The method puts a request
//!    into the writer's bounded inbox, and awaits the reply.
//! 2. The writer thread takes a group of requests from the inbox. The engine decides each one, which changes the
//!    writer's private state and yields a log entry. The replies are held back.
//! 3. If the log is shared, the group's entries are committed to PostgreSQL, in one statement that fails unless this
//!    daemon is still the leader.
//! 4. The entries are appended to the embedded store with one `fdatasync`. Only now can readers see them.
//! 5. The [`Watchers`] are woken, and the replies are sent.
//!
//! If step 3 or 4 fails, the callers get [`WriteError::Stopping`], and the writer's state, which is now ahead of the
//! log, is thrown away. A daemon that has lost the lead or the database becomes a follower. Any other failure stops it.
//! `writer/mod.rs` and `writer/handlers.rs` have step 2 in detail, and `writer/resources.rs` steps 3 and 4.
//!
//! # Threads
//!
//! | thread | job |
//! | --- | --- |
//! | writer | Owns the engine and appends to the log. On a shared log, it copies the leader's entries until it leads. |
//! | projector | Folds durable entries into the [`Projections`], from which all reads are answered. |
//! | rebuilder | Makes lost files of `cache/` again, at a low priority. |
//! | the store's own | Seal old entries into compressed files, and look after sled. See `store::log`. |
//! | the callers' | Serve HTTP or talk to Kubernetes. They share no state with the engine. |
//!
//! `start.rs` spawns the first three. A read-only daemon has none of them.

mod activity;
mod background;
mod clock;
mod counters;
mod error;
mod history_tokens;
mod mode;
mod replica;
mod role;
mod sessions;
mod start;
pub mod token;
mod watchers;
mod writer;

use std::{path::Path, sync::Arc, thread::JoinHandle, time::Duration};

use activity::WriterActivity;
pub use clock::{Clock, wall};
pub use counters::{Counters, MetricLabels};
use crossbeam_channel::{Sender, TrySendError};
pub use error::{StartError, WriteError};
use history_tokens::HistoryTokens;
pub use mode::DaemonMode;
use parking_lot::Mutex;
pub use role::{ReplicaRole, ReplicaStatus};
pub use sessions::{SessionKey, Sessions};
pub use start::{DaemonOptions, ReplicationConfig};
use tokio::{
    sync::{oneshot, watch},
    task::block_in_place,
};
pub use watchers::{Watchers, WorkloadWatch};
use writer::{Applied, PoolView, ReplySender, WorkloadView, WriterRequest};
pub use writer::{TokenChange, WorkloadChange, WorkloadReceipt};

use crate::{
    engine::{ObjectChanges, ObservedEvents, Origin, WorkloadTarget},
    model::{LevelDemands, Millis, PoolName, Submission},
    review::{Cancel, Review, ReviewError},
    store::{Keyring, StoreError, log::Log, postgres::LEADER_TIMEOUT, projections::Projections},
};

/// How many requests may wait in the writer's inbox.
pub const MAX_QUEUED_WRITES: usize = 4096;
/// The default limit on the pending workloads of one ClusterQueue.
pub const MAX_PENDING_PER_QUEUE: usize = 200_000;
/// The default limit on the memory that the live workloads of one namespace may take, in MiB.
pub const MAX_NAMESPACE_MIB: u32 = 256;
/// How many named tokens may exist at once.
pub const MAX_TOKENS: usize = 10_000;
/// Writes are refused with less free disk space than this, so that the disk does not fill in the middle of a commit.
pub const MIN_FREE_BYTES: u64 = 64 << 20;

/// The handle through which the rest of the program reads and writes one log.
pub struct Daemon {
    projections: Arc<Projections>,
    /// Notifications of new entries, and of the daemon's end.
    pub watchers: Arc<Watchers>,
    /// The metrics that are counted since the start, and cannot be read from the state.
    pub counters: Counters,
    /// The named tokens that are in force.
    pub keyring: watch::Receiver<Arc<Keyring>>,
    /// Who is signed in to the console.
    pub sessions: Sessions,
    /// `None` when the daemon is read-only.
    writer: Option<WriterHandle>,
    /// `Some` when the daemon serves a loaded history, and may change its tokens.
    history_tokens: Option<HistoryTokens>,
}

/// The signs of trouble that only a running daemon knows. A read-only daemon has none.
#[derive(Debug, Clone, Copy, Default)]
pub struct Health {
    /// How long the writer has been at its present group of writes and timers.
    pub writer_busy_for: Duration,
    /// How far log time is ahead of the wall clock.
    pub clock_skew: Millis,
}

/// What the daemon keeps of its writer thread.
struct WriterHandle {
    mode: DaemonMode,
    clock: Arc<Clock>,
    activity: Arc<WriterActivity>,
    /// `None` unless the log is shared.
    replica_status: Option<watch::Receiver<ReplicaStatus>>,
    inbox: Sender<WriterRequest>,
    /// `None` once the thread has been joined.
    thread: Mutex<Option<JoinHandle<Result<(), StoreError>>>>,
}

/// Starting and stopping.
impl Daemon {
    /// Opens the store in `dir` for reading. No thread is started, and every write is refused.
    pub fn open_read_only(dir: &Path) -> Result<Self, StoreError> {
        let projections = Arc::new(Projections::open_read_only(Log::open_read_only(dir)?)?);
        let (_, keyring) = watch::channel(Arc::new(Keyring::load(dir)?));
        Ok(Self {
            projections,
            watchers: Arc::default(),
            counters: Counters::default(),
            keyring,
            sessions: Sessions::default(),
            writer: None,
            history_tokens: None,
        })
    }

    /// Like [`Self::open_read_only`], but named tokens can be created and revoked. Only a loaded history opens so.
    pub fn open_loaded_history(dir: &Path) -> Result<Self, StartError> {
        let daemon = Self::open_read_only(dir)?;
        if daemon.review(Cancel::default())?.loaded_history()?.is_none() {
            return Err(StartError::Observed);
        }
        let (in_force, keyring) = watch::channel(daemon.keyring.borrow().clone());
        Ok(Self { keyring, history_tokens: Some(HistoryTokens::new(dir, in_force)), ..daemon })
    }

    /// Opens or creates the store in `dir`, and starts scheduling on it.
    pub fn start(dir: &Path, options: DaemonOptions) -> Result<Self, StartError> {
        Self::start_in(dir, DaemonMode::Standalone, options, |_| Ok(Vec::new()))
    }

    /// Like [`Self::start`], in any mode.
    ///
    /// `missed_events` is given the log as it is, and returns what the observed scheduler has done since the log's end.
    /// It is not called if the log is shared, because such a daemon may never come to lead.
    pub fn start_in(
        dir: &Path,
        mode: DaemonMode,
        options: DaemonOptions,
        missed_events: impl FnOnce(&Review<'_>) -> Result<Vec<ObservedEvents>, ReviewError>,
    ) -> Result<Self, StartError> {
        start::start_daemon(dir, mode, options, missed_events)
    }

    /// Finishes the writes that wait, and closes the store. Returns the error that stopped the writer, if one did.
    pub fn stop(&self) -> Result<(), StoreError> {
        let Some(writer) = &self.writer else { return Ok(()) };
        // This fails only if the writer has already ended.
        let _ = writer.inbox.send(WriterRequest::Stop);
        match writer.thread.lock().take() {
            Some(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => Ok(()),
        }
    }
}

/// Reading.
impl Daemon {
    /// The readers' fold of the durable entries.
    pub fn projections(&self) -> &Projections {
        &self.projections
    }

    /// Whether the daemon was opened without a writer.
    pub fn is_read_only(&self) -> bool {
        self.writer.is_none()
    }

    /// The signs of trouble that only the running daemon knows.
    pub fn health(&self) -> Health {
        let Some(writer) = &self.writer else { return Health::default() };
        Health { writer_busy_for: writer.activity.busy_for(), clock_skew: writer.clock.skew() }
    }

    /// A consistent view of all durable entries, for answering queries.
    pub fn review(&self, cancel: Cancel) -> Result<Review<'_>, StoreError> {
        let now = self.writer.as_ref().map(|writer| writer.clock.now());
        Ok(Review::new(self.projections.view()?, now, cancel))
    }
}

/// Writing. Each method returns only once what it logged is durable.
impl Daemon {
    /// Submits a workload. Repeating the submission of a live workload changes nothing.
    pub async fn submit(&self, origin: Origin, submission: Arc<Submission>) -> Result<WorkloadReceipt, WriteError> {
        self.mode()?.check_write()?;
        self.request(|reply| WriterRequest::Submit { origin, submission, reply }).await
    }

    /// Updates, finishes or releases a live workload, or notes that it has taken a checkpoint.
    pub async fn change_workload(
        &self,
        origin: Origin,
        target: WorkloadTarget,
        change: WorkloadChange,
    ) -> Result<WorkloadReceipt, WriteError> {
        self.mode()?.check_workload_change(&change)?;
        self.request(|reply| WriterRequest::ChangeWorkload { origin, target, change, reply }).await
    }

    /// Cancels workloads in one entry, and returns them as they then are. Those that have finished are left out.
    pub async fn cancel(&self, origin: Origin, targets: Vec<WorkloadTarget>) -> Result<Vec<WorkloadView>, WriteError> {
        self.mode()?.check_write()?;
        self.request(|reply| WriterRequest::Cancel { origin, targets, reply }).await
    }

    /// Applies and deletes objects, all or none.
    pub async fn change_objects(&self, origin: Origin, change: ObjectChanges) -> Result<Applied, WriteError> {
        self.mode()?.check_object_changes(&change)?;
        self.request(|reply| WriterRequest::ChangeObjects { origin, change, reply }).await
    }

    /// Reports one period's demand in a concurrency pool, and returns the pool with its new limits.
    pub async fn sample_pool(
        &self,
        origin: Origin,
        pool: PoolName,
        demands: LevelDemands,
    ) -> Result<PoolView, WriteError> {
        self.mode()?.check_write()?;
        self.request(|reply| WriterRequest::SamplePool { origin, pool, demands, reply }).await
    }

    /// Restarts a live workload's lease. That is logged only if it brings a requeued workload back into its line.
    pub async fn renew_lease(&self, target: WorkloadTarget) -> Result<WorkloadView, WriteError> {
        self.request(|reply| WriterRequest::RenewLease { target, reply }).await
    }

    /// Logs what has happened on a cluster. Nothing is scheduled from then until [`Self::schedule_handed_over_trees`].
    pub async fn observe(&self, events: Vec<ObservedEvents>) -> Result<(), WriteError> {
        self.request(|reply| WriterRequest::Observe { events, reply }).await
    }

    /// Says that the log has caught up with the cluster, so that the trees that are handed over can be scheduled.
    pub async fn schedule_handed_over_trees(&self) -> Result<(), WriteError> {
        self.request(|reply| WriterRequest::ScheduleHandedOverTrees { reply }).await
    }

    /// Creates or revokes a named token. The change is in force on return.
    pub async fn change_tokens(&self, origin: Origin, change: TokenChange) -> Result<(), WriteError> {
        match &self.history_tokens {
            Some(tokens) => block_in_place(|| tokens.change(change)),
            None => self.request(|reply| WriterRequest::ChangeTokens { origin, change, reply }).await,
        }
    }

    fn mode(&self) -> Result<DaemonMode, WriteError> {
        Ok(self.writer()?.mode)
    }

    fn writer(&self) -> Result<&WriterHandle, WriteError> {
        self.writer.as_ref().ok_or(match self.history_tokens {
            Some(_) => WriteError::LoadedHistory,
            None => WriteError::ReadOnly,
        })
    }

    /// Sends a request to the writer thread, and awaits the reply.
    async fn request<T>(&self, build: impl FnOnce(ReplySender<T>) -> WriterRequest) -> Result<T, WriteError> {
        let writer = self.writer()?;
        let (sender, reply) = oneshot::channel();
        match writer.inbox.try_send(build(sender)) {
            // A writer whose commit fails drops the senders.
            Ok(()) => reply.await.unwrap_or(Err(WriteError::Stopping)),
            Err(TrySendError::Full(_)) => Err(WriteError::Busy),
            Err(TrySendError::Disconnected(_)) => Err(WriteError::Stopping),
        }
    }
}

/// Leadership of a shared log. A daemon with a log of its own is always the leader.
impl Daemon {
    /// Whether the log is in a database, where other daemons may lead it.
    pub fn shares_its_log(&self) -> bool {
        self.writer.as_ref().is_some_and(|writer| writer.replica_status.is_some())
    }

    /// Whether this daemon was the leader when it last heard from the database. [`Self::confirm_leadership`] asks again.
    pub fn is_leader(&self) -> bool {
        self.writer.is_some() && self.replica_status().is_none_or(|status| status.borrow().role == ReplicaRole::Leader)
    }

    /// The fencing check: a round trip through the writer to the database, which succeeds only for the leader.
    ///
    /// Call this right before any side effect outside the log, such as starting a Kubernetes Job. A daemon that was
    /// paused or cut off may have been replaced without knowing it, and would act on a stale state. Writes to the log
    /// need no such call, because every commit is fenced.
    pub async fn confirm_leadership(&self) -> Result<(), WriteError> {
        self.request(|reply| WriterRequest::ConfirmLeadership { reply }).await
    }

    /// This daemon's role among the replicas, as it changes. `None` unless the log is shared.
    pub fn replica_status(&self) -> Option<&watch::Receiver<ReplicaStatus>> {
        self.writer.as_ref()?.replica_status.as_ref()
    }

    /// Waits until the local copy of the log has every write that any replica acknowledged before this call.
    ///
    /// Gives up after a while if the database does not answer, so that reads go on without it.
    pub async fn wait_for_shared_log(&self) {
        let Some(status) = self.replica_status().map(|status| status.borrow().clone()) else { return };
        let timeout = match status.role {
            // Nobody else can have taken the lead yet.
            ReplicaRole::Leader if status.up_to_date_at.elapsed() < LEADER_TIMEOUT / 2 => return,
            ReplicaRole::CutOff => Duration::from_millis(250),
            ReplicaRole::Leader | ReplicaRole::Follower(_) => Duration::from_secs(10),
        };
        // A follower copies the log before it answers `NotLeader`, so that answer will do as well as success.
        // `Stopping` comes from a leader that has just been deposed, and has not copied anything yet.
        let round_trip = async {
            while matches!(self.confirm_leadership().await, Err(WriteError::Stopping)) && !self.watchers.is_closed() {}
        };
        let _ = tokio::time::timeout(timeout, round_trip).await;
    }
}
