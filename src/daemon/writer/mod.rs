//! The writer: the one loop that changes the log, by group commit.
//!
//! Each round of [`Writer::run`] does this:
//!
//! - Go on for a moment in the trees whose scheduling an earlier entry has paused. If there are none, sleep until a
//!   request arrives or a timer is due.
//! - Fire the timers that are due.
//! - Decide a group of requests, each as an entry of its own. The engine's state changes at once, so each request sees
//!   the ones before it. The entries and the replies stay in memory.
//! - Finish or requeue the workloads whose leases have expired.
//! - Commit all the entries with one sync ([`WriterResources::commit`]). This is the moment of durability.
//! - Send the replies.
//!
//! Until the commit, the engine is ahead of the log. Nobody can tell, since readers fold the log for themselves.

mod handlers;
mod leases;
mod limits;
mod namespace_memory;
mod pacing;
mod receipts;
mod request;
mod resources;
mod tokens;

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use leases::{LeaseClock, Leases};
use limits::{DiskSpace, FinishedUids};
use namespace_memory::NamespaceMemory;
use pacing::PausedTrees;
pub use receipts::WorkloadReceipt;
pub(super) use receipts::{Applied, PoolView, WorkloadView};
use request::HeldReply;
pub use request::WorkloadChange;
pub(super) use request::{ReplySender, WriterRequest};
use resources::LeaderCheck;
pub(super) use resources::{HEARTBEAT_INTERVAL, WriterResources};
pub use tokens::TokenChange;

use super::{StartError, activity::WriterPhase};
use crate::{
    engine::{Command, Engine, ObservedEvents, Origin, Refusal},
    model::{Entry, Millis, Object, Time},
    scheduler::DecisionTrace,
    state::PhaseChange,
    store::{Keyring, StoreError},
};

const MAX_GROUP_REQUESTS: usize = 1024;
/// A group is committed after this long, even if more requests wait.
const MAX_GROUP_TIME: Duration = Duration::from_millis(10);
/// Heartbeats, leases and the store's upkeep have no timers, and rely on a round this often.
const MAX_SLEEP: Millis = Millis(250);
/// A timer that is overdue by this much fires at the present time, not at its own.
const MAX_TIMER_DELAY: Millis = Millis::SECOND;
/// A smaller difference between log time and the wall clock is an ordinary correction of the clock.
const MAX_CLOCK_SKEW: Millis = Millis::SECOND.times(60);

/// What a group has left of the inbox.
#[derive(PartialEq)]
enum InboxState {
    Empty,
    MayHaveMore,
}

/// The engine, and all that it has decided but not yet committed.
pub(super) struct Writer {
    engine: Engine,
    resources: WriterResources,
    /// The inbox, only to see whether a request waits. Until the loop runs, none does.
    waiting_requests: Receiver<WriterRequest>,
    /// Whether a request has left the inbox and waits for the timers that must fire before it.
    is_request_behind_timers: bool,
    paused_trees: PausedTrees,
    leases: Leases,
    lease_clock: LeaseClock,
    was_clock_skewed: bool,
    finished_uids: FinishedUids,
    namespace_memory: NamespaceMemory,
    disk: DiskSpace,
    is_stopping: bool,
    uncommitted_entries: Vec<Entry>,
    /// The tokens as the uncommitted entries leave them, if those change any.
    uncommitted_keyring: Option<Keyring>,
    held_replies: Vec<HeldReply>,
}

/// The loop.
impl Writer {
    /// A writer whose `engine` is at the end of the log in `resources`.
    pub fn new(engine: Engine, resources: WriterResources) -> Self {
        let lease_clock = LeaseClock::starting_at(Instant::now());
        Self {
            leases: Leases::all_renewed(engine.state(), lease_clock.now()),
            lease_clock,
            was_clock_skewed: false,
            namespace_memory: NamespaceMemory::of(engine.state(), resources.max_namespace_mib),
            engine,
            resources,
            waiting_requests: crossbeam_channel::never(),
            is_request_behind_timers: false,
            paused_trees: PausedTrees::default(),
            finished_uids: FinishedUids::default(),
            disk: DiskSpace::default(),
            is_stopping: false,
            uncommitted_entries: Vec::new(),
            uncommitted_keyring: None,
            held_replies: Vec::new(),
        }
    }

    /// Drops the engine and all that is uncommitted, and hands back the store.
    pub fn into_resources(self) -> WriterResources {
        self.resources.activity.end_round();
        self.resources
    }

    /// Whether the writer was told to stop. It is told only once, so this must outlast a failure of its last commit.
    pub fn is_stopping(&self) -> bool {
        self.is_stopping
    }

    /// Commits the observed events that were missed, the daemon's start, and the manifests, in that order.
    ///
    /// Overdue timers fire once, with the start. If the manifests are refused, nothing is committed.
    pub fn log_start(&mut self, missed: Vec<ObservedEvents>, mut objects: Vec<Object>) -> Result<(), StartError> {
        self.resources.activity.enter(WriterPhase::Deciding);
        self.observe(missed);
        let now = self.resources.clock.now();
        self.decide(now, &Origin::fairlog(), vec![Command::Start(env!("CARGO_PKG_VERSION").into())])?;
        // A restart is a usual part of maintenance.
        objects.iter_mut().for_each(|object| object.keep_drain_of(self.engine.state().objects()));
        self.decide(now, &Origin::new("serve -f"), vec![Command::apply(objects)])?;
        Ok(self.commit()?)
    }

    /// Serves requests until told to stop. After an error the engine may be ahead of the log, and must not be used.
    pub fn run(&mut self, inbox: &Receiver<WriterRequest>) -> Result<(), StoreError> {
        self.waiting_requests = inbox.clone();
        loop {
            self.resources.activity.end_round();
            let resumes = !self.paused_trees.is_empty() && self.disk.has_room_for_timers();
            let first_request = if resumes { None } else { self.wait_for_work(inbox) };
            self.resources.activity.enter(WriterPhase::Deciding);
            self.report_clock_skew();
            self.disk.refresh(self.resources.appender.log())?;
            let now = if first_request.is_some() { self.fire_timers_before_request() } else { self.fire_timers() };
            if resumes {
                self.resume_scheduling(now);
            }
            self.lease_clock.tick(Instant::now());
            // A renewal may be among the requests that still wait.
            if self.decide_group(first_request.into_iter().chain(inbox.try_iter())) == InboxState::Empty {
                self.expire_leases();
            }
            self.commit()?;
            self.send_replies();
            if self.is_stopping {
                return Ok(());
            }
            if self.disk.has_room_for_writes() {
                self.resources.appender.maintain()?;
            } else {
                self.resources.appender.maintain_without_writing_a_segment()?;
            }
        }
    }

    /// Sleeps until there is work. Returns the request that ended the sleep, if one did.
    fn wait_for_work(&self, inbox: &Receiver<WriterRequest>) -> Option<WriterRequest> {
        // On a full disk timers do not fire, and an overdue one would make the loop spin.
        let min_sleep = if self.disk.has_room_for_timers() { Millis::ZERO } else { MAX_SLEEP };
        let sleep = (self.engine.next_timer() - self.resources.clock.now()).clamp(min_sleep, MAX_SLEEP);
        match inbox.recv_timeout(sleep.duration()) {
            Ok(request) => Some(request),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(WriterRequest::Stop),
        }
    }

    /// Fires the timers that are due, as must be done before each command. Returns the present time.
    fn fire_timers(&mut self) -> Time {
        let now = self.resources.clock.now();
        while self.engine.next_timer() <= now && self.disk.has_room_for_timers() {
            let due = self.engine.next_timer();
            let time = if now - due < MAX_TIMER_DELAY { due } else { now };
            // With no command, there is nothing to refuse.
            let _ = self.decide(time, &Origin::fairlog(), Vec::new());
        }
        now
    }

    /// Like [`Self::fire_timers`], but a long settling is paused soon, for the sake of the request.
    fn fire_timers_before_request(&mut self) -> Time {
        self.is_request_behind_timers = true;
        let now = self.fire_timers();
        self.is_request_behind_timers = false;
        now
    }

    /// Runs cycles in the paused trees, as an entry of its own.
    fn resume_scheduling(&mut self, now: Time) {
        self.paused_trees.resume();
        // With no command, there is nothing to refuse.
        let _ = self.decide(now, &Origin::fairlog(), Vec::new());
    }

    /// Decides a group of requests. Even a refusal is held until the commit, because it may rest on an earlier entry.
    fn decide_group(&mut self, requests: impl Iterator<Item = WriterRequest>) -> InboxState {
        let began = Instant::now();
        for request in requests {
            let Some(reply) = self.handle(request) else { continue };
            self.held_replies.push(reply);
            if self.held_replies.len() >= MAX_GROUP_REQUESTS || began.elapsed() > MAX_GROUP_TIME {
                return InboxState::MayHaveMore;
            }
        }
        InboxState::Empty
    }

    /// Logs that log time has left the wall clock, once each time that it does.
    fn report_clock_skew(&mut self) {
        let skew = self.resources.clock.skew();
        let is_skewed = skew.0.abs() > MAX_CLOCK_SKEW.0;
        if is_skewed && !self.was_clock_skewed {
            if skew > Millis::ZERO {
                tracing::error!(
                    "the log is {skew} ahead of this machine's clock, so new events get times that have not come yet. Set \
                     the clock if it is wrong. If a wrong clock moved the log, see `fairlog salvage --until`"
                );
            } else {
                tracing::error!(
                    "this machine's clock has jumped {} ahead, and the log does not follow. Set the clock if it is wrong. \
                     If it is right, restart the daemon with --allow-time-jump",
                    Millis(-skew.0)
                );
            }
        }
        self.was_clock_skewed = is_skewed;
    }

    fn expire_leases(&mut self) {
        if !self.disk.has_room_for_timers() {
            return;
        }
        for key in self.leases.expired(self.lease_clock.now()) {
            let now = self.fire_timers_before_request();
            if let Some(workload) = self.engine.state().workload(&key) {
                let commands = self.leases.expire(workload, self.lease_clock.now());
                // Commands about a live workload are never refused.
                let _ = self.decide(now, &Origin::fairlog(), commands);
            }
        }
    }

    /// Runs the engine, and keeps its entry for the next commit. Returns whether there was an entry.
    fn decide(&mut self, now: Time, origin: &Origin, commands: Vec<Command>) -> Result<bool, Refusal> {
        let began = Instant::now();
        let pacing = self.paused_trees.pacing(|| {
            self.is_request_behind_timers || !self.held_replies.is_empty() || !self.waiting_requests.is_empty()
        });
        let decided = self.engine.decide_with(now, origin, commands, pacing, &mut DecisionTrace::default());
        self.resources.counters.decide_seconds.observe(began.elapsed().as_secs_f64());
        for transition in decided.transitions.iter().filter(|it| matches!(it.change, PhaseChange::Finished(_))) {
            self.finished_uids.insert(transition.submission.uid);
            self.namespace_memory.remove(&transition.submission);
        }
        let changed = decided.entry.is_some();
        if let Some(entry) = decided.entry {
            self.leases.track(&entry, self.lease_clock.now());
            self.paused_trees.track(&entry);
            self.uncommitted_entries.push(entry);
        }
        decided.results.into_iter().collect::<Result<(), _>>()?;
        Ok(changed)
    }

    fn commit(&mut self) -> Result<(), StoreError> {
        self.resources.activity.enter(WriterPhase::Committing);
        let check = if self.held_replies.is_empty() { LeaderCheck::OnHeartbeat } else { LeaderCheck::Now };
        self.resources.commit(&self.uncommitted_entries, self.uncommitted_keyring.take(), check)?;
        for entry in self.uncommitted_entries.drain(..) {
            self.resources.counters.count(&entry, self.engine.state());
        }
        Ok(())
    }

    fn send_replies(&mut self) {
        for reply in self.held_replies.drain(..) {
            reply.send();
        }
    }
}
