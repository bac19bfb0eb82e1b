//! Starts a daemon: opens the store, checks that it is safe to write to, and spawns the threads.

use std::{
    path::Path,
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    Clock, Counters, Daemon, DaemonMode, MAX_NAMESPACE_MIB, MAX_PENDING_PER_QUEUE, MAX_QUEUED_WRITES, ReplicaRole,
    ReplicaStatus, Sessions, StartError, WriterHandle, background,
    clock::MAX_PLAUSIBLE_DOWNTIME,
    replica, wall,
    watchers::WatchersGuard,
    writer::{Writer, WriterResources},
};
use crate::{
    engine::{Command, Engine, ObservedEvents, Origin},
    model::{LogMode, Millis, Object, Seq, Time},
    review::{Cancel, Review, ReviewError},
    state::State,
    store::{
        Durability, Keyring, StoreError, copy_marker,
        log::{Appender, Log, SEAL_EVENTS},
        postgres::{Database, DatabaseAddress},
        projections::{Projections, Rebuilder},
        write_atomically,
    },
};

/// How far the wall clock may be ahead of the log's end without `--allow-time-jump`, if no workload holds quota.
const MAX_TIME_JUMP: Millis = Millis::DAY.times(366);
/// A small store's lost `cache/` is made again in this time, so that no read has to be refused.
const MAX_REBUILD_BEFORE_START: Duration = Duration::from_millis(100);

/// The settings of a daemon that writes.
pub struct DaemonOptions {
    /// Where the shared log is. With `None`, the store in the daemon's folder is the log.
    pub replication: Option<ReplicationConfig>,
    /// Objects to apply at the start, like any other manifests.
    pub objects: Vec<Object>,
    /// Whether to start even if the wall clock is implausibly far ahead of the log.
    pub allow_time_jump: bool,
    /// How many workloads may be pending in one ClusterQueue.
    pub max_pending_per_queue: usize,
    /// How many MiB the submissions of one namespace's live workloads may take.
    pub max_namespace_mib: u32,
    /// How many events a sealed file holds. A chunk of the projections holds a quarter as many.
    pub seal_events: u64,
}

impl Default for DaemonOptions {
    fn default() -> Self {
        Self {
            replication: None,
            objects: Vec::new(),
            allow_time_jump: false,
            max_pending_per_queue: MAX_PENDING_PER_QUEUE,
            max_namespace_mib: MAX_NAMESPACE_MIB,
            seal_events: SEAL_EVENTS,
        }
    }
}

/// The settings of one of several daemons that share a log in PostgreSQL.
pub struct ReplicationConfig {
    /// The database that holds the log.
    pub database: DatabaseAddress,
    /// The URL at which the other daemons reach this one.
    pub own_url: String,
}

/// The body of [`Daemon::start_in`].
pub(super) fn start_daemon(
    dir: &Path,
    mode: DaemonMode,
    options: DaemonOptions,
    missed_events: impl FnOnce(&Review<'_>) -> Result<Vec<ObservedEvents>, ReviewError>,
) -> Result<Daemon, StartError> {
    let DaemonOptions { replication, objects, allow_time_jump, max_pending_per_queue, max_namespace_mib, seal_events } =
        options;
    let (database, own_url) = match replication {
        Some(ReplicationConfig { database, own_url }) => (Some(database), Some(own_url)),
        None => (None, None),
    };
    let sessions = Sessions::new(database.clone());

    // 1. Open the store.
    let resources = open_store(dir, database, seal_events, max_pending_per_queue, max_namespace_mib)?;
    let log = resources.appender.log().clone();

    // 2. Load the state, and check that this daemon may continue the log. The engine starts from a copy of that state.
    let projections = Arc::new(open_projections(log, mode.log_mode(), seal_events as usize / 4)?);
    let mut engine = resume_engine(&projections, mode.log_mode())?;
    let now = wall();
    if !allow_time_jump {
        check_wall_clock(engine.state(), now)?;
    }

    // 3. Keep the ends of what is shared with the writer, before its thread takes the resources.
    let watchers = resources.watchers.share();
    let counters = resources.counters.clone();
    let keyring = resources.keyring.subscribe();
    let clock = resources.clock.clone();
    let activity = resources.activity.clone();
    let replica_status = own_url.is_some().then(|| resources.replica_status.subscribe());
    let (inbox, requests) = crossbeam_channel::bounded(MAX_QUEUED_WRITES);

    // 4. Spawn the threads.
    let thread = if let Some(own_url) = own_url {
        // A replica applies the manifests only once it leads, which is too late to refuse to start. So try them now.
        let dry_run = engine.decide(now, &Origin::fairlog(), vec![Command::apply(objects.clone())]);
        dry_run.results.into_iter().collect::<Result<(), _>>()?;
        spawn_threads(projections.clone(), move |projections| {
            replica::run(resources, projections, mode.log_mode(), &own_url, objects, &requests)
        })
    } else {
        let mut writer = Writer::new(engine, resources);
        let missed = missed_events(&Review::new(projections.view()?, Some(now), Cancel::default()))?;
        writer.log_start(missed, objects)?;
        spawn_threads(projections.clone(), move |_| {
            writer.run(&requests)?;
            writer.into_resources().appender.close()
        })
    };
    let writer = WriterHandle { mode, clock, activity, replica_status, inbox, thread: Mutex::new(Some(thread)) };
    Ok(Daemon { projections, watchers, counters, keyring, sessions, writer: Some(writer), history_tokens: None })
}

/// Opens the store in `dir`. With a database, the store is a copy of the shared log, and is brought up to date.
fn open_store(
    dir: &Path,
    database: Option<DatabaseAddress>,
    seal_events: u64,
    max_pending_per_queue: usize,
    max_namespace_mib: u32,
) -> Result<WriterResources, StoreError> {
    let copy_marker = copy_marker(dir);
    if database.is_none() && copy_marker.exists() {
        return Err(StoreError::IsCopy(dir.into()));
    }
    let database = database.map(Database::open_or_create).transpose()?;
    let mut appender = Appender::open(dir)?;
    appender.seal_events = seal_events;
    let keyring = Keyring::load(dir)?;
    let clock = Clock::starting_at(wall().max(appender.log().head().time));
    let status = ReplicaStatus { role: ReplicaRole::Follower(None), up_to_date_at: Instant::now() };
    let mut resources = WriterResources {
        appender,
        database,
        replica_status: watch::Sender::new(status),
        clock: Arc::new(clock),
        activity: Arc::default(),
        watchers: WatchersGuard::default(),
        counters: Counters::default(),
        keyring: watch::Sender::new(Arc::new(keyring)),
        max_pending_per_queue,
        max_namespace_mib,
    };
    if resources.database.is_some() {
        replica::copy_new_entries(&mut resources)?;
        write_atomically(&copy_marker, Durability::Synced, |file, _| {
            writeln!(file, "The log itself is in PostgreSQL.")
        })?;
    }
    Ok(resources)
}

/// Opens the projections. If `cache/` was lost, most of it is left to be made again beside the writer.
fn open_projections(log: Arc<Log>, mode: LogMode, chunk_weight: usize) -> Result<Projections, StoreError> {
    let projections = Projections::open_for_rebuilder(log, chunk_weight)?;
    let began = Instant::now();
    let mut rebuilder = Rebuilder::new(&projections);
    match mode {
        // A recorder needs the index to tell what it has missed, and no job waits for it.
        LogMode::Observing => rebuilder.finish()?,
        // The rebuilder thread meets any failure again, and reports it.
        LogMode::Scheduling => {
            while began.elapsed() < MAX_REBUILD_BEFORE_START && matches!(rebuilder.step(), Ok(true)) {}
        }
    }
    Ok(projections)
}

/// Refuses a wall clock that is far ahead of the log, since log time could never be set back.
///
/// Workloads that hold quota would be billed for the whole gap, so less is then taken on trust.
fn check_wall_clock(state: &State, now: Time) -> Result<(), StartError> {
    let is_quota_held = state.workloads().iter().any(|workload| workload.held().is_some());
    let max_gap = if is_quota_held { MAX_PLAUSIBLE_DOWNTIME } else { MAX_TIME_JUMP };
    if state.seq() > Seq(0) && now - state.time() > max_gap {
        return Err(StartError::TimeJump { last: state.time(), now });
    }
    Ok(())
}

/// An engine at the end of the log. A log that has entries keeps the mode in which it was begun.
fn resume_engine(projections: &Projections, mode: LogMode) -> Result<Engine, StartError> {
    let state = projections.peek(Clone::clone)?;
    if state.seq() > Seq(0) && state.mode() != mode {
        return Err(match mode {
            LogMode::Scheduling => StartError::Observed,
            LogMode::Observing => StartError::NotObserved,
        });
    }
    Ok(Engine::in_mode(state, mode))
}

/// Spawns the writer thread, which runs `write`, and the background threads, which end with it.
fn spawn_threads(
    projections: Arc<Projections>,
    write: impl FnOnce(&Projections) -> Result<(), StoreError> + Send + 'static,
) -> JoinHandle<Result<(), StoreError>> {
    thread::spawn(move || {
        let (stop_projector, projector_stopped) = mpsc::channel();
        let (stop_rebuilder, rebuilder_stopped) = mpsc::channel();
        thread::scope(|scope| {
            scope.spawn(|| background::run_projector(&projections, projector_stopped));
            scope.spawn(|| background::run_rebuilder(&projections, rebuilder_stopped));
            // Dropped when `write` returns or panics, which ends the other threads.
            let _stop = (stop_projector, stop_rebuilder);
            write(&projections)
        })
    })
}
