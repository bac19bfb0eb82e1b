//! Commands in, events out. The daemon, the simulator, replay and what-if all run this one core.
//!
//! It has no clock, no I/O and no randomness: the time and every uid come in as arguments.
//!
//! [`Engine::decide`] turns a batch of [`Command`]s into one entry of the log. `workloads`, `objects` and `pools` each
//! decide one family of commands: they read the state, and either give a [`Refusal`] or the events to record. `settle`
//! then runs the scheduler.

mod command;
mod objects;
mod observed;
mod pools;
mod refusal;
mod settle;
mod workloads;

use std::sync::Arc;

pub use command::{Command, ObjectChanges, WorkloadTarget};
pub use objects::check_objects;
pub use observed::ObservedEvents;
pub use refusal::Refusal;
use settle::Scope;
pub use settle::{Pacing, Progress};

use crate::{
    model::{Actor, Entry, Event, LogMode, RulesVersion, Seq, Time},
    scheduler::{DecisionTrace, Pruning},
    state::{EntryBuilder, State, Transition},
};

/// How many objects there may be, of all kinds together.
pub const MAX_OBJECTS: usize = 100_000;
/// How many workloads there may be that have not finished.
pub const MAX_LIVE_WORKLOADS: usize = 2_000_000;

/// Who gives a batch of commands, and why.
#[derive(Debug, Clone)]
pub struct Origin {
    /// The user or program that the entry is attributed to.
    pub actor: Actor,
    /// A note for the log, such as a commit.
    pub message: Option<Arc<str>>,
}

impl Origin {
    /// An origin without a message. The actor's name is not checked, so it must not come from a user.
    pub fn new(actor: &str) -> Self {
        Self { actor: Actor::trusted(actor), message: None }
    }

    /// The origin that an entry records.
    pub fn of_entry(entry: &Entry) -> Self {
        Self { actor: entry.actor.clone(), message: entry.message.clone() }
    }

    /// The origin of a simulation's steps. A log whose first entry has it was begun by a simulation.
    pub fn simulation() -> Self {
        Self::new("simulation")
    }

    /// The origin of samples, the ends of grace periods, and whatever else nobody asked for.
    pub fn fairlog() -> Self {
        Self::new("fairlog")
    }
}

/// What came of a batch of commands.
#[derive(Debug)]
pub struct Decided {
    /// The entry to append to the log, or `None` if nothing changed.
    pub entry: Option<Entry>,
    /// The changes of phase that the entry made, in order.
    pub transitions: Vec<Transition>,
    /// The result of each command, in order. A refused command has changed nothing.
    pub results: Vec<Result<(), Refusal>>,
}

/// Owns a state, and advances it by deciding the next entries of its log.
#[derive(Debug, Clone)]
pub struct Engine {
    state: State,
    /// Whether the scheduler runs in all trees. It may differ from the state's mode: a what-if schedules on a fork of an
    /// observed log.
    mode: LogMode,
    /// In an observed log, whether the scheduler runs in the trees that are handed over.
    schedules_handed_over: bool,
    /// The time of the last batch, even if that logged nothing. A timer up to this time would find nothing to do.
    last_decided_at: Time,
    pruning: Pruning,
}

impl Engine {
    /// An engine that schedules, and continues from `state`.
    pub fn new(state: State) -> Self {
        Self::in_mode(state, LogMode::Scheduling)
    }

    /// An engine that continues from `state`, and either schedules or only records.
    pub fn in_mode(mut state: State, mode: LogMode) -> Self {
        state.unsettle_all();
        Self { last_decided_at: state.time(), mode, schedules_handed_over: false, state, pruning: Pruning::On }
    }

    /// An engine that decides the entry after `state` as the log's own writer did.
    pub fn for_replay(state: State) -> Self {
        let mode = state.mode();
        Self { schedules_handed_over: true, ..Self::in_mode(state, mode) }
    }

    /// Lets the scheduler run in the handed-over trees of an observed log, or keeps it from that while the state is not
    /// known to match the cluster. Even then it runs only in entries without commands, so that no entry mixes what was
    /// observed with what was decided.
    pub fn schedule_handed_over_trees(&mut self, is_allowed: bool) {
        self.schedules_handed_over = is_allowed;
    }

    /// Sets whether the scheduler skips work that cannot change a decision.
    pub fn with_pruning(self, pruning: Pruning) -> Self {
        Self { pruning, ..self }
    }

    /// The state after every entry that has been decided, whether or not that is stored yet.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Ends the engine, and gives its state.
    pub fn into_state(self) -> State {
        self.state
    }

    /// When time alone may next change something: a sample, or the end of a grace period, a run or a protection.
    pub fn next_timer(&self) -> Time {
        let deadline = match self.mode {
            LogMode::Scheduling => self.state.next_deadline(),
            LogMode::Observing => self.state.next_grace_period_end(),
        };
        let protection_end = self.state.next_protection_end(self.last_decided_at);
        [deadline, protection_end].into_iter().flatten().fold(self.state.next_sample(), Time::min)
    }

    /// Takes the commands, fires the timers that are due, and runs cycles until the state is settled (rule C10).
    pub fn decide(&mut self, now: Time, origin: &Origin, commands: Vec<Command>) -> Decided {
        self.decide_with(now, origin, commands, Pacing::default(), &mut DecisionTrace::default())
    }

    /// Like [`Self::decide`], but pauses as `pacing` says, and notes the scheduler's reasoning in `trace`.
    pub fn decide_with(
        &mut self,
        now: Time,
        origin: &Origin,
        commands: Vec<Command>,
        pacing: Pacing<'_>,
        trace: &mut DecisionTrace,
    ) -> Decided {
        self.state.unsettle_by_time(now.max(self.state.time()));
        let first = self.state.seq().next();
        let is_new_log = first == Seq::FIRST;
        let is_sample_due = !is_new_log && self.state.next_sample() <= now;

        let mut builder = EntryBuilder::new(&mut self.state, now);
        let time = builder.now();
        if is_new_log {
            builder.record(Event::LogStarted { mode: self.mode });
        }
        let scope = match self.mode {
            LogMode::Scheduling => Some(Scope::AllTrees),
            LogMode::Observing => (self.schedules_handed_over && commands.is_empty()).then_some(Scope::HandedOverTrees),
        };
        let results = commands.into_iter().map(|command| run_command(&mut builder, command)).collect();
        if is_sample_due {
            builder.record(Event::UsageSampled(builder.state().sample(time)));
        }
        if let Some(scope) = scope {
            settle::settle(&mut builder, scope, pacing, self.pruning, trace);
        }
        let (events, transitions) = builder.finish();

        self.last_decided_at = time;
        let entry = (!events.is_empty()).then(|| Entry {
            first,
            time,
            source_time: None,
            actor: origin.actor.clone(),
            message: origin.message.clone(),
            rules: self.state.rules(),
            events,
        });
        Decided { entry, transitions, results }
    }
}

/// Records the events of one command, or none if it is refused.
fn run_command(builder: &mut EntryBuilder<'_>, command: Command) -> Result<(), Refusal> {
    let state = builder.state();
    let events = match command {
        Command::Start(version) => start_events(state, version),
        Command::LogEvents(events) => events,
        Command::Submit(submission) => workloads::submit(state, submission)?,
        Command::Update { target, priority, active } => {
            workloads::update(state, builder.now(), &target, priority, active)?
        }
        Command::Finish { target, outcome } => workloads::finish(state, &target, outcome)?,
        Command::Cancel(target) => workloads::cancel(state, builder.now(), &target)?,
        Command::Evict { target, reason } => workloads::evict(state, builder.now(), &target, reason)?,
        Command::ReportCommand { target, command } => workloads::report_command(state, &target, command)?,
        Command::Release(target) => workloads::release(state, &target)?,
        Command::Checkpoint(target) => workloads::checkpoint(state, &target)?,
        Command::Resize { target, counts } => workloads::resize(state, &target, counts)?,
        Command::Withhold { target, reason } => workloads::withhold(state, &target, reason)?,
        Command::Boost { target, until, reason } => workloads::boost(state, &target, until, reason)?,
        // These two record as they go, because their later events depend on the state after the earlier ones.
        Command::ChangeObjects(change) => return objects::change(builder, change),
        Command::SampleDemand { pool, demands } => return pools::sample(builder, pool, demands),
    };
    builder.record_all(events);
    Ok(())
}

fn start_events(state: &State, version: String) -> Vec<Event> {
    let mut events = vec![Event::DaemonStarted { version }];
    if state.rules() < RulesVersion::CURRENT {
        events.push(Event::RulesUpgraded { rules: RulesVersion::CURRENT });
    }
    events
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::model::{
        EventType, Millis, Object, Outcome, WorkloadKey,
        parse::{SubmissionDefaults, read_manifests, read_one, read_submission},
    };

    const CLUSTER: &str = "
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: std}}
- {apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: main}, spec: {clusterQueue: team}}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: ClusterQueue
  metadata: {name: team}
  spec:
    namespaceSelector: {}
    resourceGroups: [{coveredResources: [cpu], flavors: [{name: std, resources: [{name: cpu, nominalQuota: 1}]}]}]
";
    const START: Time = Time(0);
    const GRACE_PERIOD: Millis = Millis::SECOND.times(30);

    fn cluster() -> Vec<Object> {
        read_manifests(CLUSTER).unwrap().value.into_objects()
    }

    fn key() -> WorkloadKey {
        WorkloadKey::or_default_namespace("train").unwrap()
    }

    fn submit(cpu: u32) -> Command {
        let defaults = SubmissionDefaults { uid: Uuid::from_u128(cpu.into()), grace_period: GRACE_PERIOD };
        let text = format!("{{name: train, queue: main, podSets: [{{requests: {{cpu: {cpu}}}}}]}}");
        Command::Submit(Arc::new(
            read_one(&text, |root| root.fields(|body| read_submission(body, defaults))).unwrap().value,
        ))
    }

    fn deactivate() -> Command {
        Command::Update { target: key().into(), priority: None, active: Some(false) }
    }

    fn running() -> Engine {
        let mut engine = Engine::new(State::default());
        engine.decide(START, &Origin::fairlog(), vec![Command::apply(cluster()), submit(1)]);
        engine
    }

    fn event_types(decided: Decided) -> Vec<EventType> {
        decided.entry.iter().flat_map(|entry| &entry.events).map(|(_, event)| event.event_type()).collect()
    }

    #[test]
    fn refused_repeated_and_stale_commands_log_nothing() {
        let stale = WorkloadTarget { key: key(), uid: Some(Uuid::max()), attempt: None };
        let flavor = cluster()[0].key.clone();
        for (command, result) in [
            (submit(1), Ok(())),
            (Command::apply(cluster()), Ok(())),
            (Command::Finish { target: stale, outcome: Outcome::Failed }, Ok(())),
            (submit(2), Err(Refusal::NameTaken(key()))),
            (Command::Release(key().into()), Err(Refusal::NotStopping(key()))),
            (
                Command::ChangeObjects(ObjectChanges { delete: vec![flavor.clone()], ..ObjectChanges::default() }),
                Err(Refusal::HoldsQuota { object: flavor, holder: key() }),
            ),
        ] {
            let decided = running().decide(START, &Origin::fairlog(), vec![command]);
            assert_eq!(decided.results, [result]);
            assert_eq!(decided.entry, None);
        }
    }

    #[test]
    fn an_evicted_workload_keeps_its_quota_until_its_grace_period_ends() {
        let mut engine = running();
        let evicted = engine.decide(START, &Origin::fairlog(), vec![deactivate()]);
        assert_eq!(event_types(evicted), [EventType::WorkloadUpdated, EventType::WorkloadEvicted]);
        assert_eq!(engine.next_timer(), START + GRACE_PERIOD);

        let released = engine.decide(START + GRACE_PERIOD, &Origin::fairlog(), Vec::new());
        assert_eq!(event_types(released), [EventType::WorkloadReleased]);
    }

    #[test]
    fn the_commands_that_are_inferred_from_an_entry_decide_the_same_entry() {
        let mut engine = Engine::new(State::default());
        for commands in [
            vec![Command::Start("1.0.0".into()), Command::apply(cluster()), submit(1)],
            vec![Command::Checkpoint(key().into()), deactivate()],
            vec![Command::Release(key().into())],
            vec![
                Command::finish(key()),
                Command::ChangeObjects(ObjectChanges { prune: true, ..ObjectChanges::default() }),
            ],
        ] {
            let mut replaying = engine.clone();
            let entry = engine.decide(START, &Origin::new("ada"), commands).entry.unwrap();
            let replayed = replaying.decide(entry.time, &Origin::of_entry(&entry), Command::of_entry(&entry));
            assert_eq!(replayed.entry, Some(entry));
        }
    }
}
