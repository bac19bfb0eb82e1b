//! The writer's loop: fire timers, decide what has come in, commit it all with one sync, and only then reply.

use std::{
    collections::HashSet,
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::{Duration, Instant},
};

use tokio::sync::oneshot;
use uuid::Uuid;

use super::{MAX_TOKENS, StartError, TokenChange, WriteError, desk::WriterResources, leases::Leases};
use crate::{
    engine::{Command, Engine, ObservedEvents, Origin, Refusal, WorkloadTarget},
    model::{Entry, Event, Millis, Object, Outcome, Phase, Submission, Time},
    review::{Applied, PoolView, WorkloadView, never_fits},
    store::{Keyring, StoreError},
};

/// Writes are refused below this, so that the disk does not fill in the middle of a commit.
pub const MIN_FREE_BYTES: u64 = 64 << 20;
/// Below this, not even timers fire.
const LAST_FREE_BYTES: u64 = 16 << 20;
const MAX_GROUP: usize = 1024;
/// A group is committed after this long, even if more writes wait.
const MAX_GROUP_TIME: Duration = Duration::from_millis(10);
const MAX_SLEEP: Millis = Millis(250);
/// A timer that is later than this fires at the present time, not at its own.
const MAX_LATENESS: Millis = Millis::SECOND;
/// Far more finishes than can pass between a client's look in the index and its turn here.
const RECENT_UIDS: usize = 32_768;

pub(super) enum Message {
    Write { origin: Origin, command: Command, reply: Reply },
    Observe { facts: Vec<ObservedEvents>, reply: Reply },
    Tokens { origin: Origin, change: TokenChange, reply: Reply },
    Renew { target: WorkloadTarget, reply: Reply },
    Confirm(Reply),
    Stop,
}

impl Message {
    pub fn into_reply(self) -> Option<Reply> {
        match self {
            Self::Write { reply, .. }
            | Self::Observe { reply, .. }
            | Self::Tokens { reply, .. }
            | Self::Renew { reply, .. }
            | Self::Confirm(reply) => Some(reply),
            Self::Stop => None,
        }
    }
}

pub(super) type Reply = oneshot::Sender<Result<Receipt, WriteError>>;

/// What a command did, as of its own entry.
#[derive(Debug)]
pub enum Receipt {
    Objects(Applied),
    Done,
    Pool(Box<PoolView>),
    Workload { view: Box<WorkloadView>, changed: bool },
}

pub(super) struct Writer {
    engine: Engine,
    desk: WriterResources,
    leases: Leases,
    /// It is told only once, so this must outlast a failure of its last commit.
    pub is_stopping: bool,
    uncommitted: Vec<Entry>,
    uncommitted_keyring: Option<Keyring>,
    replies: Vec<(Reply, Result<Receipt, WriteError>)>,
    /// Two generations of the uids that have left the state.
    finished: [HashSet<Uuid>; 2],
    free_bytes: u64,
    disk_checked: Option<Instant>,
}

impl Writer {
    pub fn new(engine: Engine, desk: WriterResources) -> Self {
        let (uncommitted, uncommitted_keyring, replies, finished, free_bytes, disk_checked) = Default::default();
        Self {
            leases: Leases::afresh(engine.state()),
            is_stopping: false,
            engine,
            desk,
            uncommitted,
            uncommitted_keyring,
            replies,
            finished,
            free_bytes,
            disk_checked,
        }
    }

    pub fn into_desk(self) -> WriterResources {
        self.desk
    }

    /// Logs the start, with which overdue timers fire once, and then the manifests. If they are refused, nothing is logged.
    pub fn begin(&mut self, past: Vec<ObservedEvents>, objects: Vec<Object>) -> Result<(), StartError> {
        self.observe(past);
        let now = self.desk.clock.now();
        self.decide(now, &Origin::fairlog(), vec![Command::Start(env!("CARGO_PKG_VERSION").into())])?;
        self.decide(now, &Origin::new("serve -f"), vec![Command::apply(objects)])?;
        Ok(self.commit()?)
    }

    /// Until it is told to stop. After an error, its state may be ahead of the log.
    pub fn run(&mut self, inbox: &Receiver<Message>) -> Result<(), StoreError> {
        loop {
            let least = if self.free_bytes < LAST_FREE_BYTES { MAX_SLEEP } else { Millis::ZERO };
            let sleep = (self.engine.next_timer() - self.desk.clock.now()).clamp(least, MAX_SLEEP);
            let first = match inbox.recv_timeout(sleep.duration()) {
                Err(RecvTimeoutError::Timeout) => None,
                received => Some(received.unwrap_or(Message::Stop)),
            };
            self.check_disk()?;
            self.fire_timers();
            let began = Instant::now();
            for message in first.into_iter().chain(inbox.try_iter()).take(MAX_GROUP) {
                let (reply, receipt) = match message {
                    Message::Stop => {
                        self.is_stopping = true;
                        continue;
                    }
                    Message::Write { reply, .. } | Message::Observe { reply, .. }
                        if self.free_bytes < MIN_FREE_BYTES =>
                    {
                        (reply, Err(WriteError::DiskFull))
                    }
                    Message::Write { origin, command, reply } => (reply, self.write(&origin, command)),
                    Message::Observe { facts, reply } => (reply, Ok(self.observe(facts))),
                    Message::Tokens { origin, change, reply } => (reply, self.change_tokens(&origin, change)),
                    Message::Renew { target, reply } => (reply, self.renew(target)),
                    Message::Confirm(reply) => (reply, Ok(Receipt::Done)),
                };
                self.replies.push((reply, receipt));
                if began.elapsed() > MAX_GROUP_TIME {
                    break;
                }
            }
            self.expire_leases();
            self.commit()?;
            if self.is_stopping {
                return Ok(());
            }
            self.desk.appender.maintain(self.free_bytes >= MIN_FREE_BYTES)?;
        }
    }

    fn observe(&mut self, facts: Vec<ObservedEvents>) -> Receipt {
        let now = self.desk.clock.now();
        self.uncommitted.extend(facts.into_iter().flat_map(|fact| self.engine.observe(now, fact)));
        Receipt::Done
    }

    fn renew(&mut self, WorkloadTarget { key, uid, .. }: WorkloadTarget) -> Result<Receipt, WriteError> {
        let state = self.engine.state();
        let workload = state.workload(&key).filter(|workload| uid.is_none_or(|uid| uid == workload.submission.uid));
        let workload = workload.ok_or(Refusal::UnknownWorkload(key))?;
        self.leases.renew(&workload.submission);
        Ok(Receipt::Workload { view: Box::new(WorkloadView::live(state, workload)), changed: false })
    }

    fn expire_leases(&mut self) {
        for key in self.leases.expired() {
            if self.free_bytes >= LAST_FREE_BYTES {
                let _ = self
                    .write(&Origin::fairlog(), Command::Finish { target: key.into(), outcome: Outcome::LeaseExpired });
            }
        }
    }

    /// A leaked token can be revoked even while other writes are refused for want of room.
    fn change_tokens(&mut self, origin: &Origin, change: TokenChange) -> Result<Receipt, WriteError> {
        let Keyring(mut keys) = self.uncommitted_keyring.clone().unwrap_or_else(|| (**self.desk.keys.borrow()).clone());
        let event = match change {
            _ if self.free_bytes < LAST_FREE_BYTES => return Err(WriteError::DiskFull),
            TokenChange::Create(key) if keys.iter().any(|other| other.permit.name == key.permit.name) => {
                return Err(WriteError::TokenExists(key.permit.name));
            }
            TokenChange::Create(_) if keys.len() >= MAX_TOKENS => return Err(WriteError::TooManyTokens),
            TokenChange::Create(key) => {
                let event = Event::TokenCreated { name: key.permit.name.clone(), role: key.permit.role };
                keys.push(key);
                event
            }
            TokenChange::Revoke(name) => {
                let place = keys.iter().position(|key| key.permit.name == name);
                keys.remove(place.ok_or_else(|| WriteError::UnknownToken(name.clone()))?);
                Event::TokenRevoked { name }
            }
        };
        let now = self.fire_timers();
        self.decide(now, origin, vec![Command::Log(vec![event])])?;
        self.uncommitted_keyring = Some(Keyring(keys));
        Ok(Receipt::Done)
    }

    /// Workloads whose queue does not exist count as one queue.
    fn check_room_for(&self, submission: &Submission) -> Result<(), WriteError> {
        let state = self.engine.state();
        if state.workloads().len() < self.desk.max_pending || state.workload(&submission.key).is_some() {
            return Ok(());
        }
        let queue =
            state.objects().local_queue(&submission.local_queue()).and_then(|it| state.queue(&it.cluster_queue));
        let pending = queue.map_or_else(
            || {
                let seated =
                    state.nodes().map(|node| node.workloads()).map(|it| it.pending() + it.running.len() + it.stopping);
                state.workloads().len() - seated.sum::<usize>()
            },
            |queue| queue.workloads().pending(),
        );
        if pending < self.desk.max_pending { Ok(()) } else { Err(WriteError::QueueFull(pending)) }
    }

    fn check_disk(&mut self) -> Result<(), StoreError> {
        if self.disk_checked.is_none_or(|checked| checked.elapsed() > Duration::from_millis(100)) {
            (self.free_bytes, self.disk_checked) = (self.desk.appender.log().free_bytes()?, Some(Instant::now()));
        }
        Ok(())
    }

    /// Returns the present time, up to which every timer has fired.
    fn fire_timers(&mut self) -> Time {
        let now = self.desk.clock.now();
        while self.engine.next_timer() <= now && self.free_bytes >= LAST_FREE_BYTES {
            let due = self.engine.next_timer();
            let _ = self.decide(if now - due < MAX_LATENESS { due } else { now }, &Origin::fairlog(), Vec::new());
        }
        now
    }

    /// Returns whether anything was logged.
    fn decide(&mut self, now: Time, origin: &Origin, commands: Vec<Command>) -> Result<bool, Refusal> {
        let began = Instant::now();
        let decided = self.engine.decide(now, origin, commands);
        self.desk.counters.decide_seconds.observe(began.elapsed().as_secs_f64());
        let changed = decided.entry.is_some();
        decided.entry.iter().for_each(|entry| self.leases.follow(entry));
        self.uncommitted.extend(decided.entry);
        decided.results.into_iter().collect::<Result<(), _>>().map(|()| changed)
    }

    fn write(&mut self, origin: &Origin, command: Command) -> Result<Receipt, WriteError> {
        let now = self.fire_timers();
        if let Command::Sample { pool, .. } = &command {
            let pool = pool.clone();
            self.decide(now, origin, vec![command])?;
            return Ok(Receipt::Pool(Box::new(
                PoolView::of(self.engine.state(), &pool).ok_or(Refusal::UnknownPool(pool))?,
            )));
        }
        let Some(key) = command.workload().cloned() else {
            let named = if let Command::Change(change) = &command { change.named() } else { Vec::new() };
            let before = self.engine.state().shared_objects();
            let changed = self.decide(now, origin, vec![command])?;
            return Ok(Receipt::Objects(Applied::new(
                named,
                &before,
                self.uncommitted.last().filter(|_| changed),
                self.engine.state(),
            )));
        };
        let look = |engine: &Engine| {
            engine.state().workload(&key).map(|workload| WorkloadView::live(engine.state(), workload))
        };
        let ending = match &command {
            Command::Submit(submission) if self.finished.iter().any(|uids| uids.contains(&submission.uid)) => {
                return Err(WriteError::UidJustFinished);
            }
            Command::Submit(submission) => self.check_room_for(submission).map(|()| None)?,
            Command::Finish { outcome, .. } => look(&self.engine).map(|view| view.ended(*outcome, now)),
            _ => None,
        };
        let is_submission = matches!(command, Command::Submit(_));
        let changed = self.decide(now, origin, vec![command])?;
        let submitted = self.engine.state().workload(&key).filter(|_| is_submission);
        let never_fits = submitted.and_then(|workload| never_fits(self.engine.state(), workload));
        let view = WorkloadView { never_fits, ..look(&self.engine).or(ending).ok_or(Refusal::UnknownWorkload(key))? };
        if view.phase == Phase::Finished {
            self.note_finished(view.uid);
        }
        Ok(Receipt::Workload { view: Box::new(view), changed })
    }

    fn note_finished(&mut self, uid: Uuid) {
        if self.finished[0].len() >= RECENT_UIDS {
            self.finished.swap(0, 1);
            self.finished[0].clear();
        }
        self.finished[0].insert(uid);
    }

    /// Even a refusal waits for the commit, for it may rest on an entry of the same group.
    fn commit(&mut self) -> Result<(), StoreError> {
        self.desk.commit(&self.uncommitted, self.uncommitted_keyring.take(), !self.replies.is_empty())?;
        self.uncommitted.drain(..).for_each(|entry| self.desk.counters.count(&entry, self.engine.state()));
        for (reply, receipt) in self.replies.drain(..) {
            let _ = reply.send(receipt);
        }
        Ok(())
    }
}
