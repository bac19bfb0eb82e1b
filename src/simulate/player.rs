//! Moves the engine through virtual time, and ends runs when their time is up.

use std::collections::{BTreeSet, HashMap};

use super::{Job, Result, Script, SimulateError, Step};
use crate::{
    engine::{Command, Engine, Origin, Refusal},
    model::{Entry, Event, Millis, Seq, Time, WorkloadKey},
    review::ledger::Penalty,
    state::State,
};

/// Ninety years at the default interval.
pub(super) const MAX_SAMPLES: i64 = 10_000_000;

/// Takes what a simulation does.
pub trait Sink {
    /// `state` is that after the entry.
    fn entry(&mut self, entry: Entry, state: &State) -> Result<()>;

    /// A step of the script has been played.
    fn step(&mut self, _now: Time, _state: &State) -> Result<()> {
        Ok(())
    }
}

impl Sink for Vec<Entry> {
    fn entry(&mut self, entry: Entry, _: &State) -> Result<()> {
        self.push(entry);
        Ok(())
    }
}

pub struct Player<'a> {
    engine: Engine,
    now: Time,
    penalty: Penalty,
    runs: HashMap<WorkloadKey, Run>,
    ends: BTreeSet<(Time, Seq, WorkloadKey)>,
    /// When a step was last played, or a workload last finished.
    progressed: Time,
    origin: Origin,
    sink: &'a mut dyn Sink,
}

/// A workload that finishes by itself.
struct Run {
    left: Millis,
    /// The time and the event of its admission, while it runs.
    began: Option<(Time, Seq)>,
}

impl<'a> Player<'a> {
    pub fn new(state: State, now: Time, penalty: Penalty, sink: &'a mut dyn Sink) -> Self {
        let (runs, ends, origin) = (HashMap::new(), BTreeSet::new(), Origin::new("simulation"));
        Self { engine: Engine::new(state), now, penalty, runs, ends, progressed: now, origin, sink }
    }

    /// Plays a whole script from nothing. Returns the state at its end, and when that was.
    pub fn play(script: &Script, penalty: Penalty, sink: &'a mut dyn Sink) -> Result<(State, Time)> {
        let mut player = Self::new(State::default(), script.start, penalty, sink);
        player.take(&Step { time: script.start, apply: script.setup.clone(), ..Step::default() })?;
        for step in &script.steps {
            player.advance(step.time)?;
            player.take(step)?;
            player.sink.step(player.now, player.engine.state())?;
        }
        match script.until {
            Some(until) => player.advance(until)?,
            None => player.run_out()?,
        }
        Ok((player.engine.into_state(), player.now))
    }

    fn take(&mut self, step: &Step) -> Result<()> {
        let mut commands = vec![Command::apply(step.apply.clone())];
        commands.extend(step.finish.iter().cloned().map(Command::finish));
        commands.extend(step.submit.iter().map(|job| Command::Submit(job.submission.clone())));
        let decided = self.engine.decide(self.now, step.origin.as_ref().unwrap_or(&self.origin), commands);
        // A workload that a step finishes may have run out by itself.
        let refusal = decided
            .results
            .into_iter()
            .filter_map(std::result::Result::err)
            .find(|refusal| !matches!(refusal, Refusal::UnknownWorkload(_)));
        if let Some(refusal) = refusal {
            return Err(SimulateError::Refused { line: step.line, time: step.time, refusal });
        }
        self.progressed = self.now;
        self.observe(decided.entry, &step.submit)
    }

    fn next_timer(&self) -> Time {
        self.ends.first().map_or(Time(i64::MAX), |(end, _, _)| *end).min(self.engine.next_timer())
    }

    /// Whatever falls due on the way, or at `until` itself, happens in order of time.
    fn advance(&mut self, until: Time) -> Result<()> {
        self.check_length(until)?;
        while self.next_timer() <= until {
            self.now = self.next_timer();
            let ended = self
                .ends
                .iter()
                .take_while(|(end, _, _)| *end <= self.now)
                .map(|(_, _, key)| Command::finish(key.clone()));
            let commands: Vec<Command> = ended.collect();
            let origin = if commands.is_empty() { &Origin::fairlog() } else { &self.origin };
            let entry = self.engine.decide(self.now, origin, commands).entry;
            self.observe(entry, &[])?;
        }
        self.now = until;
        Ok(())
    }

    fn check_length(&self, until: Time) -> Result<()> {
        let state = self.engine.state();
        let samples = (until - state.started()).0 / state.policy().sampling_interval.0;
        if samples > MAX_SAMPLES { Err(SimulateError::TooLong(until)) } else { Ok(()) }
    }

    fn run_out(&mut self) -> Result<()> {
        // Jobs that lose their work can keep each other from ever finishing.
        let longest = self.runs.values().map(|run| run.left).max().unwrap_or_default();
        let patience =
            if self.penalty == Penalty::default() { Millis(i64::MAX) } else { longest.times(2) + Millis::DAY.times(7) };
        while self.now - self.progressed <= patience {
            let grace = self.engine.state().deadlines().next().map(|(time, _)| time);
            let Some(next) = self.ends.first().map(|(end, _, _)| *end).into_iter().chain(grace).min() else { break };
            self.check_length(next)?;
            self.advance(next.min(self.engine.next_timer()))?;
        }
        Ok(())
    }

    fn observe(&mut self, entry: Option<Entry>, jobs: &[Job]) -> Result<()> {
        let Some(entry) = entry else { return Ok(()) };
        let mut jobs = jobs.iter();
        for (seq, event) in entry.numbered() {
            match (event, event.workload()) {
                (Event::WorkloadSubmitted { submission, .. }, _) => {
                    let run_for = jobs.find(|job| job.submission.uid == submission.uid).and_then(|job| job.run_for);
                    self.runs.extend(run_for.map(|left| (submission.key.clone(), Run { left, began: None })));
                }
                (Event::WorkloadAdmitted { .. }, Some(key)) => {
                    let Some(run) = self.runs.get_mut(key) else { continue };
                    run.began = Some((entry.time, seq));
                    self.ends.insert((entry.time + run.left, seq, key.clone()));
                }
                (Event::WorkloadPreempted(_), Some(key)) => self.interrupt(key, self.penalty),
                (Event::WorkloadEvicted { .. }, Some(key)) => self.interrupt(key, Penalty::default()),
                (Event::WorkloadFinished { .. }, Some(key)) => {
                    self.interrupt(key, Penalty::default());
                    self.runs.remove(key);
                    self.progressed = entry.time;
                }
                _ => {}
            }
        }
        self.sink.entry(entry, self.engine.state())
    }

    fn interrupt(&mut self, key: &WorkloadKey, penalty: Penalty) {
        let Some(run) = self.runs.get_mut(key) else { return };
        let Some((began, seq)) = run.began.take() else { return };
        self.ends.remove(&(began + run.left, seq, key.clone()));
        run.left = run.left - (self.now - began) + penalty.lost(self.now - began);
    }
}
