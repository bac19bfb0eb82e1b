//! The writer's loop: fire timers, decide what has come in, commit it all with one sync, and only then reply.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use tokio::sync::oneshot;
use uuid::Uuid;

use super::{Clock, Counters, StartError, Watchers, WriteError};
use crate::{
    engine::{Command, Engine, Fact, Origin, Refusal},
    model::{Entry, Millis, Object, Phase, Time},
    review::{Applied, PoolView, WorkloadView, never_fits},
    store::{StoreError, log::Appender},
};

/// Writes are refused below this, so that the disk does not fill in the middle of a commit.
pub const MIN_FREE_BYTES: u64 = 64 << 20;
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
    Observe { facts: Vec<Fact>, reply: Reply },
    Stop,
}

pub(super) type Reply = oneshot::Sender<Result<Receipt, WriteError>>;

/// What a command did, as of its own entry.
#[derive(Debug)]
pub enum Receipt {
    Objects(Applied),
    Observed,
    Pool(Box<PoolView>),
    Workload { view: Box<WorkloadView>, changed: bool },
}

pub(super) struct Writer {
    engine: Engine,
    appender: Appender,
    clock: Arc<Clock>,
    watchers: CloseOnDrop,
    counters: Counters,
    uncommitted: Vec<Entry>,
    replies: Vec<(Reply, Result<Receipt, WriteError>)>,
    /// Two generations of the uids that have left the state.
    finished: [HashSet<Uuid>; 2],
    disk_full: bool,
    disk_checked: Option<Instant>,
}

/// However the writer ends, the daemon learns of it and stops.
struct CloseOnDrop(Arc<Watchers>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Writer {
    pub fn new(
        engine: Engine,
        appender: Appender,
        clock: Arc<Clock>,
        watchers: Arc<Watchers>,
        counters: Counters,
    ) -> Self {
        let (uncommitted, replies, finished) = Default::default();
        Self {
            engine,
            appender,
            clock,
            watchers: CloseOnDrop(watchers),
            counters,
            uncommitted,
            replies,
            finished,
            disk_full: false,
            disk_checked: None,
        }
    }

    /// Logs the start, with which overdue timers fire once, and then the manifests. If they are refused, nothing is logged.
    pub fn begin(&mut self, past: Vec<Fact>, objects: Vec<Object>) -> Result<(), StartError> {
        self.observe(past);
        let now = self.clock.now();
        self.decide(now, &Origin::fairlog(), vec![Command::Start(env!("CARGO_PKG_VERSION").into())])?;
        self.decide(now, &Origin::new("serve -f"), vec![Command::apply(objects)])?;
        Ok(self.commit()?)
    }

    pub fn run(mut self, inbox: &Receiver<Message>) -> Result<(), StoreError> {
        loop {
            let sleep = (self.engine.next_timer() - self.clock.now()).clamp(Millis::ZERO, MAX_SLEEP);
            let first = match inbox.recv_timeout(Duration::from_millis(sleep.0.unsigned_abs())) {
                Err(RecvTimeoutError::Timeout) => None,
                received => Some(received.unwrap_or(Message::Stop)),
            };
            self.check_disk()?;
            self.fire_timers();
            let (began, mut stop) = (Instant::now(), false);
            for message in first.into_iter().chain(inbox.try_iter()).take(MAX_GROUP) {
                match message {
                    Message::Write { origin, command, reply } => {
                        let receipt = self.write(&origin, command);
                        self.replies.push((reply, receipt));
                    }
                    Message::Observe { reply, .. } if self.disk_full => {
                        self.replies.push((reply, Err(WriteError::DiskFull)))
                    }
                    Message::Observe { facts, reply } => {
                        self.observe(facts);
                        self.replies.push((reply, Ok(Receipt::Observed)));
                    }
                    Message::Stop => stop = true,
                }
                if began.elapsed() > MAX_GROUP_TIME {
                    break;
                }
            }
            self.commit()?;
            if stop {
                return self.appender.close();
            }
            self.appender.maintain()?;
        }
    }

    fn observe(&mut self, facts: Vec<Fact>) {
        let now = self.clock.now();
        self.uncommitted.extend(facts.into_iter().flat_map(|fact| self.engine.observe(now, fact)));
    }

    fn check_disk(&mut self) -> Result<(), StoreError> {
        if self.disk_checked.is_none_or(|checked| checked.elapsed() > Duration::from_millis(100)) {
            (self.disk_full, self.disk_checked) = (self.appender.free_bytes()? < MIN_FREE_BYTES, Some(Instant::now()));
        }
        Ok(())
    }

    /// Returns the present time, up to which every timer has fired.
    fn fire_timers(&mut self) -> Time {
        let now = self.clock.now();
        while self.engine.next_timer() <= now {
            let due = self.engine.next_timer();
            let _ = self.decide(if now - due < MAX_LATENESS { due } else { now }, &Origin::fairlog(), Vec::new());
        }
        now
    }

    /// Returns whether anything was logged.
    fn decide(&mut self, now: Time, origin: &Origin, commands: Vec<Command>) -> Result<bool, Refusal> {
        let began = Instant::now();
        let decided = self.engine.decide(now, origin, commands);
        self.counters.decide_seconds.observe(began.elapsed().as_secs_f64());
        let changed = decided.entry.is_some();
        self.uncommitted.extend(decided.entry);
        decided.results.into_iter().collect::<Result<(), _>>().map(|()| changed)
    }

    fn write(&mut self, origin: &Origin, command: Command) -> Result<Receipt, WriteError> {
        if self.disk_full {
            return Err(WriteError::DiskFull);
        }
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
        if !self.uncommitted.is_empty() {
            let began = Instant::now();
            self.appender.append(&self.uncommitted)?;
            self.counters.commit_seconds.observe(began.elapsed().as_secs_f64());
            self.watchers.0.announce(&self.uncommitted);
            self.uncommitted.drain(..).for_each(|entry| self.counters.count(&entry));
        }
        for (reply, receipt) in self.replies.drain(..) {
            let _ = reply.send(receipt);
        }
        Ok(())
    }
}
