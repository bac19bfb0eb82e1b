//! The single writer of a log, with its clock, its timers and those who watch it.

mod clock;
mod counters;
mod desk;
mod leases;
mod replica;
pub mod token;
mod watchers;
mod writer;

use std::{
    path::Path,
    sync::{
        Arc,
        mpsc::{self, SyncSender, TrySendError},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

pub use clock::{Clock, wall};
pub use counters::{Counters, Labels};
use desk::{Closing, WriterResources};
use parking_lot::Mutex;
pub use replica::{ReplicaRole, ReplicaStatus, ReplicationConfig};
use tokio::sync::{oneshot, watch};
pub use watchers::{Watchers, WorkloadWatch};
pub use writer::{MIN_FREE_BYTES, Receipt};
use writer::{Message, Reply, Writer};

use crate::{
    engine::{Command, Engine, ObservedEvents, Origin, Refusal, WorkloadTarget},
    model::{LogMode, Millis, Object, Seq, Time, TokenName},
    review::{Cancel, Review, ReviewError},
    store::{
        Keyring, StoreError, TokenRecord,
        log::{Appender, Log, SEAL_EVENTS},
        postgres::{Database, SILENCE},
        projections::Projections,
        write_whole,
    },
};

/// How many writes may wait for the writer.
pub const MAX_QUEUED_WRITES: usize = 4096;
pub const MAX_PENDING_PER_QUEUE: usize = 200_000;
pub const MAX_TOKENS: usize = 10_000;
const MAX_UNASKED_JUMP: Millis = Millis::DAY.times(366);
/// Its presence says that a folder holds a copy of a log in PostgreSQL.
const COPY_FILE: &str = "copy";
const CATCH_UP_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("this uid belongs to a workload that has finished")]
    UidJustFinished,
    #[error("this daemon is read-only; start it without --read-only to change anything")]
    ReadOnly,
    #[error("this daemon only records what Kueue does; make the change on the cluster")]
    Observing,
    #[error("{0} workloads are already pending there; try again when some have started")]
    QueueFull(usize),
    #[error("there is already a token named {0}; revoke it first, or choose another name")]
    TokenExists(TokenName),
    #[error("there is no token named {0}; list them with `fairlog token list`")]
    UnknownToken(TokenName),
    #[error("there are already {MAX_TOKENS} tokens; revoke some first")]
    TooManyTokens,
    #[error("{MAX_QUEUED_WRITES} writes are already waiting; try again shortly")]
    Busy,
    #[error("the store's disk has less than {} MiB free; make room, and writes resume", MIN_FREE_BYTES >> 20)]
    DiskFull,
    #[error("the daemon is stopping or has lost the lead, and this may or may not have been logged; ask again shortly")]
    Stopping,
    #[error("this daemon does not lead just now, and nothing was changed; try again shortly")]
    NotLeader,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the manifests are refused: {0}")]
    Refused(#[from] Refusal),
    #[error(
        "the log ends at {last}, and the clock says {now}. Log time never goes back, so a wrong clock would do lasting \
         harm. Use --read-only to look at the log, or --allow-time-jump if the clock is right"
    )]
    TimeJump { last: Time, now: Time },
    #[error("this log records another scheduler, so fairlog cannot schedule on it; use --read-only")]
    Observed,
    #[error("fairlog took the decisions in this log, so it cannot record Kueue's; choose another folder")]
    NotObserved,
    #[error(transparent)]
    Review(#[from] ReviewError),
}

#[derive(Debug)]
pub enum TokenChange {
    Create(TokenRecord),
    Revoke(TokenName),
}

pub struct DaemonOptions {
    /// Without it, the store in the folder is the log.
    pub sharing: Option<ReplicationConfig>,
    /// Applied at the start, like any other manifests.
    pub objects: Vec<Object>,
    pub allow_time_jump: bool,
    pub max_pending_per_queue: usize,
    /// How many events a sealed file holds. A chapter holds a quarter as many.
    pub seal_events: u64,
}

impl Default for DaemonOptions {
    fn default() -> Self {
        Self {
            sharing: None,
            objects: Vec::new(),
            allow_time_jump: false,
            max_pending_per_queue: MAX_PENDING_PER_QUEUE,
            seal_events: SEAL_EVENTS,
        }
    }
}

pub struct Daemon {
    projections: Arc<Projections>,
    pub watchers: Arc<Watchers>,
    pub counters: Counters,
    pub keyring: watch::Receiver<Arc<Keyring>>,
    /// `None` when read-only.
    writing: Option<Writing>,
}

struct Writing {
    mode: LogMode,
    clock: Arc<Clock>,
    /// `None` unless the log is shared.
    standing: Option<watch::Receiver<ReplicaStatus>>,
    inbox: SyncSender<Message>,
    thread: Mutex<Option<JoinHandle<Result<(), StoreError>>>>,
}

impl Daemon {
    pub fn open_read_only(dir: &Path) -> Result<Self, StoreError> {
        let projections = Arc::new(Projections::open_read_only(Log::open_read_only(dir)?)?);
        let keyring = watch::channel(Arc::new(Keyring::load(dir)?)).1;
        Ok(Self { projections, watchers: Arc::default(), counters: Counters::default(), keyring, writing: None })
    }

    pub fn start(dir: &Path, options: DaemonOptions) -> Result<Self, StartError> {
        Self::start_in(dir, LogMode::Scheduling, options, |_| Ok(Vec::new()))
    }

    /// `past` sees the log as it is, and gives what happened since its end.
    pub fn start_in(
        dir: &Path,
        mode: LogMode,
        options: DaemonOptions,
        past: impl FnOnce(&Review<'_>) -> Result<Vec<ObservedEvents>, ReviewError>,
    ) -> Result<Self, StartError> {
        let DaemonOptions { sharing, objects, allow_time_jump, max_pending_per_queue: max_pending, seal_events } =
            options;
        let (address, own_url) = sharing.map(|it| (it.database, it.own_url)).unzip();
        if address.is_none() && dir.join(COPY_FILE).exists() {
            return Err(StoreError::IsCopy(dir.into()).into());
        }
        let (database, mut appender) = (address.map(Database::open_or_create).transpose()?, Appender::open(dir)?);
        appender.seal_events = seal_events;
        let (keys, keyring) = watch::channel(Arc::new(Keyring::load(dir)?));
        let (stand, standing) =
            watch::channel(ReplicaStatus { part: ReplicaRole::Follower(None), checked: Instant::now() });
        let (log, watchers, counters) = (appender.log().clone(), Arc::<Watchers>::default(), Counters::default());
        let clock = Arc::new(Clock::starting_at(wall().max(log.head().time)));
        let mut desk = WriterResources {
            appender,
            database,
            standing: stand,
            clock: clock.clone(),
            watchers: Closing(watchers.clone()),
            counters: counters.clone(),
            keys,
            max_pending,
        };
        if own_url.is_some() {
            replica::catch_up(&mut desk)?;
            write_whole(&dir.join(COPY_FILE), true, |file, _| writeln!(file, "The log itself is in PostgreSQL."))?;
        }

        let (head, wall) = (log.head(), wall());
        if head.seq > Seq(0) && wall - head.time > MAX_UNASKED_JUMP && !allow_time_jump {
            return Err(StartError::TimeJump { last: head.time, now: wall });
        }
        let mut projections = Projections::open(log)?;
        projections.chunk_weight = seal_events as usize / 4;
        let (projections, standing) = (Arc::new(projections), own_url.is_some().then_some(standing));
        let state = projections.peek(Clone::clone)?;
        if head.seq > Seq(0) && state.mode() != mode {
            return Err(if mode == LogMode::Scheduling { StartError::Observed } else { StartError::NotObserved });
        }
        let (mut engine, readers, (inbox, messages)) =
            (Engine::in_mode(state, mode), projections.clone(), mpsc::sync_channel(MAX_QUEUED_WRITES));
        let thread = match own_url {
            Some(own_url) => {
                // They are applied only once it leads, which is too late to refuse to start.
                let tried = engine.decide(wall, &Origin::fairlog(), vec![Command::apply(objects.clone())]);
                tried.results.into_iter().collect::<Result<(), _>>()?;
                spawn(readers, move |projections| replica::run(desk, projections, &own_url, objects, &messages))
            }
            None => {
                let mut writer = Writer::new(engine, desk);
                writer.begin(past(&Review::new(projections.view()?, Some(wall), Cancel::default()))?, objects)?;
                spawn(readers, move |_| writer.run(&messages).and_then(|()| writer.into_desk().appender.close()))
            }
        };
        let writing = Some(Writing { mode, clock, standing, inbox, thread: Mutex::new(Some(thread)) });
        Ok(Self { projections, watchers, counters, keyring, writing })
    }

    pub fn projections(&self) -> &Projections {
        &self.projections
    }

    pub fn is_read_only(&self) -> bool {
        self.writing.is_none()
    }

    pub fn review(&self, cancel: Cancel) -> Result<Review<'_>, StoreError> {
        let now = self.writing.as_ref().map(|writing| writing.clock.now());
        Ok(Review::new(self.projections.view()?, now, cancel))
    }

    /// Returns once the command's entry is durable.
    pub async fn write(&self, origin: Origin, command: Command) -> Result<Receipt, WriteError> {
        if self.writing.as_ref().is_some_and(|writing| writing.mode == LogMode::Observing) {
            return Err(WriteError::Observing);
        }
        self.send(|reply| Message::Write { origin, command, reply }).await
    }

    /// Whether this daemon writes the log.
    pub fn leads(&self) -> bool {
        self.writing.is_some() && self.standing().is_none_or(|standing| standing.borrow().part == ReplicaRole::Leader)
    }

    /// `None` unless the log is shared.
    pub fn standing(&self) -> Option<&watch::Receiver<ReplicaStatus>> {
        self.writing.as_ref()?.standing.as_ref()
    }

    /// Waits until it has all that any daemon had acknowledged when this was called, if the database can tell.
    pub async fn catch_up(&self) {
        let Some(ReplicaStatus { part, checked }) = self.standing().map(|standing| standing.borrow().clone()) else {
            return;
        };
        let patience = match part {
            // Nobody else can have taken the lead yet.
            ReplicaRole::Leader if checked.elapsed() < SILENCE / 2 => return,
            ReplicaRole::CutOff => Duration::from_millis(250),
            _ => Duration::from_secs(10),
        };
        let asked =
            async { while matches!(self.confirm().await, Err(WriteError::Stopping)) && !self.watchers.is_closed() {} };
        let _ = tokio::time::timeout(patience, asked).await;
    }

    /// Succeeds only if it still does, as is to be asked before it acts on the world.
    pub async fn confirm(&self) -> Result<(), WriteError> {
        self.send(Message::Confirm).await.map(drop)
    }

    /// Begins a live workload's lease anew, and logs nothing.
    pub async fn renew(&self, target: WorkloadTarget) -> Result<Receipt, WriteError> {
        self.send(|reply| Message::Renew { target, reply }).await
    }

    /// Returns once the facts are durable.
    pub async fn observe(&self, facts: Vec<ObservedEvents>) -> Result<(), WriteError> {
        self.send(|reply| Message::Observe { facts, reply }).await.map(drop)
    }

    /// Returns once the change is durable, and in force.
    pub async fn change_tokens(&self, origin: Origin, change: TokenChange) -> Result<(), WriteError> {
        self.send(|reply| Message::Tokens { origin, change, reply }).await.map(drop)
    }

    async fn send(&self, message: impl FnOnce(Reply) -> Message) -> Result<Receipt, WriteError> {
        let (reply, receipt) = oneshot::channel();
        let inbox = &self.writing.as_ref().ok_or(WriteError::ReadOnly)?.inbox;
        match inbox.try_send(message(reply)) {
            Ok(()) => receipt.await.unwrap_or(Err(WriteError::Stopping)),
            Err(TrySendError::Full(_)) => Err(WriteError::Busy),
            Err(TrySendError::Disconnected(_)) => Err(WriteError::Stopping),
        }
    }

    /// Finishes the writes that wait, and closes the store. Returns the error that stopped the writer, if one did.
    pub fn stop(&self) -> Result<(), StoreError> {
        let Some(Writing { inbox, thread, .. }) = &self.writing else { return Ok(()) };
        let _ = inbox.send(Message::Stop);
        thread
            .lock()
            .take()
            .map_or(Ok(()), |thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }
}

fn spawn(
    projections: Arc<Projections>,
    write: impl FnOnce(&Projections) -> Result<(), StoreError> + Send + 'static,
) -> JoinHandle<Result<(), StoreError>> {
    thread::spawn(move || {
        let (alive, ended) = mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(|| keep_up(&projections, ended));
            let _alive = alive;
            write(&projections)
        })
    })
}

/// Folds new entries even while nobody asks, so that the next question and the next start are quick.
fn keep_up(projections: &Projections, ended: mpsc::Receiver<()>) {
    while ended.recv_timeout(CATCH_UP_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
        if let Err(error) = projections.catch_up() {
            return tracing::error!(%error, "the readers cannot follow the log");
        }
    }
}
