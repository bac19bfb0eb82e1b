//! Commands in, events out. The daemon, the simulator, replay and what-if all run this one core.
//!
//! It has no clock, no I/O and no randomness: the time and every uid come in as arguments.

mod command;
mod objects;
mod observed;
mod pools;
mod refusal;
mod workloads;

use std::sync::Arc;

pub use command::{Change, Command, WorkloadTarget};
pub use objects::{MAX_OBJECTS, check_objects};
pub use observed::ObservedEvents;
pub use refusal::Refusal;
pub use workloads::MAX_LIVE_WORKLOADS;

use crate::{
    model::{Actor, Entry, Event, LogMode, ReleaseCause, Seq, Time},
    scheduler::{self, DecisionTrace, Pruning},
    state::{EntryBuilder, State, Transition},
};

/// Who gives a batch of commands, and why.
#[derive(Debug, Clone)]
pub struct Origin {
    pub actor: Actor,
    pub message: Option<Arc<str>>,
}

impl Origin {
    pub fn new(actor: &str) -> Self {
        Self { actor: Actor::trusted(actor), message: None }
    }

    pub fn of(entry: &Entry) -> Self {
        Self { actor: entry.actor.clone(), message: entry.message.clone() }
    }

    /// Samples, the ends of grace periods, and whatever else nobody asked for.
    pub fn fairlog() -> Self {
        Self::new("fairlog")
    }
}

/// What came of a batch of commands.
#[derive(Debug)]
pub struct Decided {
    /// `None` if nothing changed.
    pub entry: Option<Entry>,
    /// The changes of phase that the entry made, in order.
    pub transitions: Vec<Transition>,
    /// One for each command. A refused command has changed nothing.
    pub results: Vec<Result<(), Refusal>>,
}

#[derive(Debug, Clone)]
pub struct Engine {
    state: State,
    /// Not the state's: a what-if schedules on a fork of an observed log.
    mode: LogMode,
    /// The last time at which it looked. Looking again at an earlier timer would find nothing to do.
    looked: Time,
    pruning: Pruning,
}

impl Engine {
    pub fn new(state: State) -> Self {
        Self::in_mode(state, LogMode::Scheduling)
    }

    pub fn in_mode(mut state: State, mode: LogMode) -> Self {
        state.unsettle_all();
        Self { looked: state.time(), mode, state, pruning: Pruning::On }
    }

    /// Sets whether the scheduler skips work that cannot change a decision.
    pub fn with_pruning(self, pruning: Pruning) -> Self {
        Self { pruning, ..self }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn into_state(self) -> State {
        self.state
    }

    /// When time alone may next change something: a sample, or the end of a grace period or of a protection.
    pub fn next_timer(&self) -> Time {
        let grace = self.state.deadlines().next().map(|(time, _)| time);
        let protection = self.state.next_protection_end(self.looked);
        grace.into_iter().chain(protection).fold(self.state.next_sample(), Time::min)
    }

    pub fn decide(&mut self, now: Time, origin: &Origin, commands: Vec<Command>) -> Decided {
        self.decide_traced(now, origin, commands, &mut DecisionTrace::default())
    }

    /// Takes the commands, fires the timers that are due, and runs cycles until the state is settled (rule C10).
    pub fn decide_traced(
        &mut self,
        now: Time,
        origin: &Origin,
        commands: Vec<Command>,
        trace: &mut DecisionTrace,
    ) -> Decided {
        self.state.unsettle_by_time(now.max(self.state.time()));
        let first = self.state.seq().next();
        let sample_due = first != Seq::FIRST && self.state.next_sample() <= now;
        let mut builder = EntryBuilder::new(&mut self.state, now);
        let time = builder.now();
        if first == Seq::FIRST {
            builder.record(Event::LogStarted { mode: self.mode });
        }
        let results = commands.into_iter().map(|command| command.run(&mut builder)).collect();
        if sample_due {
            builder.record(Event::UsageSampled(builder.state().sample(time)));
        }
        if self.mode == LogMode::Scheduling {
            settle(&mut builder, self.pruning, trace);
        }

        self.looked = time;
        let (events, transitions) = builder.finish();
        let Origin { actor, message } = origin.clone();
        let entry = (!events.is_empty()).then_some(Entry {
            first,
            time,
            source_time: None,
            actor,
            message,
            rules: self.state.rules(),
            events,
        });
        Decided { entry, transitions, results }
    }
}

/// It ends by rule L3, so there is no cap on cycles.
fn settle(builder: &mut EntryBuilder<'_>, pruning: Pruning, trace: &mut DecisionTrace) {
    loop {
        let overdue = builder.state().deadlines().take_while(|(time, _)| *time <= builder.now());
        let releases = overdue.filter_map(|(_, slot)| {
            workloads::release(&builder.state().workloads()[slot], ReleaseCause::GracePeriodEnded)
        });
        builder.record_all(releases.collect::<Vec<_>>());

        let recorded = builder.events().len();
        if pruning == Pruning::Off {
            builder.unsettle_all();
        }
        for tree in builder.next_cycle() {
            scheduler::run_cycle(builder, tree, pruning, trace);
        }
        if builder.events().len() == recorded {
            return;
        }
    }
}
