//! Random commands, crashes and restarts on a real store, with the design's invariants checked after each step.
//!
//! A failure names its seed, and FAIRLOG_FIRST_SEED begins there.

use std::sync::Arc;

use fairlog::{
    api::VerifyVerdict,
    engine::{Command, Engine, ObjectChanges, Origin, WorkloadTarget},
    model::{Entry, Millis, Outcome, Seq, Time},
    review::{self, Cancel, Review},
    scheduler::Pruning,
    simulate::read_scenario,
    state::{Snapshot, State},
    store::{format::EntryRecord, log::Appender, projections::Projections},
};
use fastrand::Rng;

use crate::{
    properties::{Accountant, seeds},
    support::{Sandbox, random, rounds},
};

struct World {
    seed: u64,
    sandbox: Sandbox,
    store: Option<(Appender, Projections)>,
    engine: Engine,
    now: Time,
    /// Decided and not committed. A crash loses them.
    group: Vec<Entry>,
    /// The readers' fold, of what was committed and read back from its bytes.
    durable: State,
    accountant: Accountant,
    /// Some acknowledged states.
    past: Vec<Snapshot>,
}

impl World {
    fn start(&mut self) {
        self.store = None;
        let mut appender = Appender::open(&self.sandbox.path("data")).unwrap();
        let mut projections = Projections::open(appender.log().clone()).unwrap();
        (appender.seal_events, projections.chunk_weight) = (100, 60);
        let state = projections.peek(State::clone).unwrap();
        assert!(
            state.snapshot() == self.durable.snapshot(),
            "seed {}: it comes back with exactly what was acknowledged",
            self.seed
        );
        (self.engine, self.group, self.store) = (Engine::new(state), Vec::new(), Some((appender, projections)));
        self.decide(self.now, Command::Start("test".into()).into());
    }

    fn decide(&mut self, now: Time, command: Option<Command>) {
        let (seed, before) = (self.seed, self.engine.state().snapshot());
        let entry = self.engine.decide(now, &Origin::fairlog(), command.clone().into_iter().collect()).entry;
        let mut fresh = Engine::new(before.clone().into()).with_pruning(Pruning::Off);
        let again = fresh.decide(now, &Origin::fairlog(), command.into_iter().collect());
        assert_eq!(
            again.entry, entry,
            "seed {seed}: the scheduler has no private memory, and its shortcuts change nothing"
        );
        assert_eq!(fresh.decide(now, &Origin::fairlog(), Vec::new()).entry, None, "seed {seed}: it has settled");
        match &entry {
            Some(entry) => assert!(entry.time >= before.time, "seed {seed}: log time never goes back"),
            None => assert!(self.engine.state().snapshot() == before, "seed {seed}: what logs nothing changes nothing"),
        }
        self.group.extend(entry);
    }

    fn command(&mut self, command: Command) {
        while self.engine.next_timer() <= self.now {
            self.decide(self.engine.next_timer(), None);
        }
        self.decide(self.now, Some(command));
    }

    fn commit(&mut self) {
        let (appender, projections) = self.store.as_mut().unwrap();
        appender
            .append(&self.group)
            .and_then(|()| appender.maintain())
            .and_then(|()| projections.apply_new_entries())
            .unwrap();
        for entry in self.group.drain(..) {
            self.durable.apply_entry(&EntryRecord::new(&entry).entry().unwrap());
            self.accountant.check(&entry, self.seed);
        }
        assert!(self.durable.snapshot() == self.engine.state().snapshot(), "seed {}: the log is the truth", self.seed);
    }

    /// Something that an owner or an admin might do, sensible or not.
    fn mischief(&self, rng: &mut Rng) -> Option<Command> {
        let state = self.engine.state();
        let workload = rng.choice(state.workloads().iter().collect::<Vec<_>>())?;
        let target =
            WorkloadTarget { key: workload.key().clone(), uid: None, attempt: rng.bool().then(|| rng.u32(..3)) };
        Some(match rng.u8(..14) {
            0..3 => Command::Release(target),
            9..11 => {
                let mut counts = workload.submission.pod_counts();
                counts.values_mut().for_each(|count| *count = rng.u32(..=*count));
                Command::Resize { target, counts }
            }
            11..13 => Command::Withhold { target, reason: workload.withheld.is_none().then(|| "it is gated".into()) },
            // No command ends a workload as timed out. The engine does that itself, and the API refuses it.
            3..5 => {
                let outcomes = [Outcome::Succeeded, Outcome::Failed, Outcome::Deleted, Outcome::LeaseExpired];
                Command::Finish { target, outcome: rng.choice(outcomes)? }
            }
            7..9 => Command::Checkpoint(target),
            5..7 => Command::Update {
                target,
                priority: rng.bool().then(|| rng.i32(..3).max(-1)),
                active: rng.bool().then(|| rng.bool()),
            },
            _ => {
                let delete = vec![rng.choice(state.objects().iter().collect::<Vec<_>>())?.key.clone()];
                Command::ChangeObjects(ObjectChanges { delete, ..ObjectChanges::default() })
            }
        })
    }
}

fn play(seed: u64) -> usize {
    let (script, mut rng) =
        (read_scenario(&random::scenario(seed, 30).to_string()).unwrap().value, Rng::with_seed(seed));
    let (engine, durable, accountant, past) =
        (Engine::new(State::default()), State::default(), Accountant::default(), Vec::new());
    let mut world = World {
        seed,
        sandbox: Sandbox::new(),
        store: None,
        engine,
        now: script.start,
        group: Vec::new(),
        durable,
        accountant,
        past,
    };
    world.start();
    for (index, step) in script.steps.into_iter().enumerate() {
        // The clock may also go back.
        world.now = world.now + Millis::SECOND.times(rng.i64(-30..400));
        let submissions = step.submit.iter().map(|job| Command::Submit(Arc::clone(&job.submission)));
        [Command::apply(step.apply)].into_iter().chain(submissions).for_each(|command| world.command(command));
        world.mischief(&mut rng).into_iter().for_each(|command| world.command(command));
        match rng.u8(..20) {
            0 if index > 0 => {
                world.now = world.now + if rng.bool() { Millis::DAY.times(7) } else { Millis::SECOND };
                if rng.bool() {
                    std::fs::remove_dir_all(world.sandbox.path("data/cache")).unwrap();
                }
                world.start();
            }
            1..6 if index > 0 => {}
            _ => {
                world.commit();
                world.past.extend(rng.bool().then(|| world.durable.snapshot()));
            }
        }
    }
    world.commit();
    let projections = &world.store.as_ref().unwrap().1;
    let review = Review::new(projections.view().unwrap(), None, Cancel::default());
    assert_eq!(review::verify(&review, &Default::default()).unwrap().verdict, VerifyVerdict::Intact, "seed {seed}");
    for snapshot in world.past.iter().filter(|snapshot| snapshot.seq > Seq(0)) {
        assert!(
            review.reader.state_at(snapshot.seq).unwrap().snapshot() == *snapshot,
            "seed {seed}: the state at event {}",
            snapshot.seq
        );
    }
    world.accountant.preemptions
}

#[test]
fn the_invariants_hold_through_random_commands_crashes_and_restarts() {
    let first = rounds("FAIRLOG_FIRST_SEED", 0);
    let preemptions: usize = seeds(25).map(|seed| play(first + seed)).sum();
    assert!(preemptions > 0 || first > 0, "the histories are contended");
}
