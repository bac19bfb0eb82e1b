//! Moves the engine through virtual time, and ends runs when their time is up.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{
    error::{MAX_SAMPLES, Result, SimulateError},
    script::{Script, ScriptStep, SimulatedJob},
};
use crate::{
    engine::{Command, Decided, Engine, Origin, Refusal},
    model::{Entry, Millis, Seq, Time, WorkloadKey},
    review::PreemptionCost,
    state::{PhaseChange, State, Transition},
};

/// Receives what a simulation does.
pub trait Sink {
    /// Takes an entry, with the changes of phase that it made and the state after it.
    fn entry(&mut self, entry: Entry, transitions: &[Transition], state: &State) -> Result<()>;

    /// Takes the settled state after a step of the script.
    fn step(&mut self, _now: Time, _state: &State) -> Result<()> {
        Ok(())
    }
}

impl Sink for Vec<Entry> {
    fn entry(&mut self, entry: Entry, _: &[Transition], _: &State) -> Result<()> {
        self.push(entry);
        Ok(())
    }
}

/// Plays a script through the engine in virtual time.
pub struct Player<'a> {
    engine: Engine,
    now: Time,
    cost: PreemptionCost,
    /// The workloads that finish by themselves, by the event that submitted each.
    runs: FxHashMap<Seq, TimedRun>,
    /// The running workloads, by when they will finish and then by the event that admitted them.
    ends: BTreeMap<(Time, Seq), WorkloadKey>,
    /// When a step was last played, or a workload last finished.
    progressed: Time,
    origin: Origin,
    sink: &'a mut dyn Sink,
}

/// A workload that finishes by itself.
struct TimedRun {
    /// The running time that the workload still needs, counted from the start of its present run.
    left: Millis,
    /// The workload's key in the player's `ends`, while it runs.
    end: Option<(Time, Seq)>,
}

impl<'a> Player<'a> {
    fn new(state: State, now: Time, cost: PreemptionCost, sink: &'a mut dyn Sink) -> Self {
        Self {
            engine: Engine::new(state),
            now,
            cost,
            runs: FxHashMap::default(),
            ends: BTreeMap::new(),
            progressed: now,
            origin: Origin::simulation(),
            sink,
        }
    }

    /// Plays a whole script from nothing. Returns the state at its end, and when that was.
    pub fn play(script: &Script, cost: PreemptionCost, sink: &'a mut dyn Sink) -> Result<(State, Time)> {
        let mut player = Self::new(State::default(), script.start, cost, sink);
        player.play_step(&ScriptStep { time: script.start, apply: script.setup.clone(), ..ScriptStep::default() })?;
        for step in &script.steps {
            player.advance(step.time)?;
            player.play_step(step)?;
            player.sink.step(player.now, player.engine.state())?;
        }
        match script.until {
            Some(until) => player.advance(until)?,
            None => player.play_to_the_end()?,
        }
        Ok((player.engine.into_state(), player.now))
    }

    fn play_step(&mut self, step: &ScriptStep) -> Result<()> {
        let mut commands = vec![Command::apply(step.apply.clone())];
        commands.extend(step.finish.iter().cloned().map(Command::finish));
        commands
            .extend(step.resize.iter().cloned().map(|(key, counts)| Command::Resize { target: key.into(), counts }));
        commands.extend(step.submit.iter().map(|job| Command::Submit(self.cost.declared_by(job.submission.clone()))));
        commands.extend(step.boost.iter().map(|(key, duration)| Command::Boost {
            target: key.clone().into(),
            until: self.now + *duration,
            reason: "the scenario says so".into(),
        }));
        let decided = self.engine.decide(self.now, step.origin.as_ref().unwrap_or(&self.origin), commands);
        // A workload that a step finishes may have run out by itself.
        let mut refusals = decided.results.iter().filter_map(|result| result.as_ref().err());
        let refusal = refusals.find(|refusal| !matches!(refusal, Refusal::UnknownWorkload(_))).cloned();
        if let Some(refusal) = refusal {
            return Err(SimulateError::Refused { line: step.line, time: step.time, refusal });
        }
        self.progressed = self.now;
        self.observe(decided, &step.submit)
    }

    fn next_timer(&self) -> Time {
        let timer = self.engine.next_timer();
        self.next_end().map_or(timer, |end| end.min(timer))
    }

    fn next_end(&self) -> Option<Time> {
        self.ends.keys().next().map(|(end, _)| *end)
    }

    /// Moves the clock to `until`. Whatever falls due on the way, or at `until` itself, happens in order of time.
    fn advance(&mut self, until: Time) -> Result<()> {
        self.check_length(until)?;
        while self.next_timer() <= until {
            self.now = self.next_timer();
            let ended = self
                .ends
                .iter()
                .take_while(|((end, _), _)| *end <= self.now)
                .map(|(_, key)| Command::finish(key.clone()));
            let commands: Vec<Command> = ended.collect();
            let origin = if commands.is_empty() { &Origin::fairlog() } else { &self.origin };
            let decided = self.engine.decide(self.now, origin, commands);
            self.observe(decided, &[])?;
        }
        self.now = until;
        Ok(())
    }

    fn check_length(&self, until: Time) -> Result<()> {
        let state = self.engine.state();
        let samples = (until - state.started()).0 / state.policy().sampling_interval.0;
        if samples > MAX_SAMPLES { Err(SimulateError::TooLong(until)) } else { Ok(()) }
    }

    /// Plays on until no run that will end and no grace period is left, or until nothing has finished for too long.
    fn play_to_the_end(&mut self) -> Result<()> {
        let longest_stall = self.longest_stall();
        while self.now - self.progressed <= longest_stall {
            let deadline = self.engine.state().next_deadline();
            let Some(next) = self.next_end().into_iter().chain(deadline).min() else { break };
            self.check_length(next)?;
            self.advance(next.min(self.engine.next_timer()))?;
        }
        Ok(())
    }

    /// How long to play on while nothing finishes. Jobs that lose their work can keep each other from ever finishing.
    fn longest_stall(&self) -> Millis {
        if self.cost == PreemptionCost::default() {
            return Millis(i64::MAX);
        }
        let lengths = self.runs.values().map(|run| run.left);
        let at_most = match self.engine.state().policy().protection {
            // Rule W5 lets every job finish, but each may first lose twice its length and four allowances.
            Some(protection) => lengths
                .fold(Millis::ZERO, |sum, length| sum + length.times(3) + protection.lost_work_allowance.times(4)),
            None => lengths.max().unwrap_or_default().times(2),
        };
        at_most + Millis::DAY.times(7)
    }

    /// Follows the runs through an entry, and passes it to the sink. `jobs` are those that the entry submits.
    fn observe(&mut self, Decided { entry, transitions, .. }: Decided, jobs: &[SimulatedJob]) -> Result<()> {
        let Some(entry) = entry else { return Ok(()) };
        let mut jobs = jobs.iter();
        for Transition { seq, submission, submitted_seq, elapsed, change, .. } in &transitions {
            match change {
                PhaseChange::Submitted => {
                    if let Some(left) =
                        jobs.find(|job| job.submission.uid == submission.uid).and_then(|job| job.run_for)
                    {
                        self.runs.insert(*submitted_seq, TimedRun { left, end: None });
                    }
                }
                PhaseChange::Admitted { .. } => {
                    if let Some(run) = self.runs.get_mut(submitted_seq) {
                        let end = (entry.time + run.left, *seq);
                        run.end = Some(end);
                        self.ends.insert(end, submission.key.clone());
                    }
                }
                PhaseChange::Preempted(work) => {
                    self.interrupt(*submitted_seq, *elapsed - self.cost.lost(submission, *work))
                }
                PhaseChange::Evicted => self.interrupt(*submitted_seq, *elapsed),
                PhaseChange::Released(_) | PhaseChange::Resized { .. } => {}
                PhaseChange::Finished(_) => {
                    self.interrupt(*submitted_seq, *elapsed);
                    self.runs.remove(submitted_seq);
                    self.progressed = entry.time;
                }
            }
        }
        self.sink.entry(entry, &transitions, self.engine.state())
    }

    /// Ends a workload's run, of which it keeps `progress`.
    fn interrupt(&mut self, submitted_seq: Seq, progress: Millis) {
        if let Some(run) = self.runs.get_mut(&submitted_seq)
            && let Some(end) = run.end.take()
        {
            self.ends.remove(&end);
            run.left = run.left - progress;
        }
    }
}
