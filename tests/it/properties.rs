//! What holds over random trees and histories. A failure names its seed; FAIRLOG_SEEDS runs more of them.

use std::collections::BTreeMap;

use fairlog::{
    engine::{Command, Engine, Origin, Pacing},
    model::{
        Admission, Entry, Event, FlavorResource, Millis, Objects, QuotaNodeKey, ResourceQuota, Seq, WorkloadKey, quotas,
    },
    review::PreemptionCost,
    scheduler::{DecisionTrace, Pruning},
    simulate::{Player, Sink, read_scenario},
    state::{Snapshot, State, Transition},
    store::{log::Appender, projections::Projections},
};

use crate::{
    support::{Sandbox, random},
    time_limits::backfill_of,
};

/// Each entry of a history, with the live state after it.
#[derive(Default)]
pub struct History(pub Vec<(Entry, Snapshot)>);

impl Sink for History {
    fn entry(&mut self, entry: Entry, _: &[Transition], state: &State) -> fairlog::simulate::Result<()> {
        self.0.push((entry, state.snapshot()));
        Ok(())
    }
}

pub fn history(seed: u64, steps: usize) -> History {
    play(&random::scenario(seed, steps))
}

pub fn play(scenario: &serde_json::Value) -> History {
    let (script, mut history) = (read_scenario(&scenario.to_string()).unwrap().value, History::default());
    Player::play(&script, PreemptionCost::default(), &mut history).unwrap();
    history
}

pub fn seeds(default: u64) -> std::ops::Range<u64> {
    0..crate::support::rounds("FAIRLOG_SEEDS", default)
}

/// Rules Q1 to Q4 for one pair, written straight from their text.
struct Books<'a> {
    objects: &'a Objects,
    held: &'a BTreeMap<WorkloadKey, Admission>,
    flavor_resource: &'a FlavorResource,
}

impl Books<'_> {
    fn quota(
        &self,
        node: &QuotaNodeKey,
        field: impl Fn(&ResourceQuota) -> Option<fairlog::model::Quantity>,
    ) -> Option<i64> {
        let groups = match node {
            QuotaNodeKey::Queue(name) => &self.objects.queue(name)?.resource_groups,
            QuotaNodeKey::Cohort(name) => &self.objects.cohort(name)?.resource_groups,
        };
        field(quotas(groups).find(|(flavor_resource, _)| flavor_resource == self.flavor_resource)?.1)
            .map(|quantity| quantity.amount(&self.flavor_resource.resource))
    }

    fn parent(&self, node: &QuotaNodeKey) -> Option<QuotaNodeKey> {
        self.objects.parent(node).cloned().map(QuotaNodeKey::Cohort)
    }

    fn children(&self, node: &QuotaNodeKey) -> Vec<QuotaNodeKey> {
        self.objects
            .iter()
            .filter_map(|object| object.key.node())
            .filter(|child| self.parent(child).as_ref() == Some(node))
            .collect()
    }

    fn total(&self, node: &QuotaNodeKey) -> i64 {
        let lent: i64 = self.children(node).iter().map(|child| self.total(child) - self.kept(child)).sum();
        self.quota(node, |quota| Some(quota.nominal_quota)).unwrap_or(0) + lent
    }

    fn kept(&self, node: &QuotaNodeKey) -> i64 {
        self.quota(node, |quota| quota.lending_limit).map_or(0, |limit| (self.total(node) - limit).max(0))
    }

    fn amount(&self, admission: &Admission) -> i64 {
        admission
            .usage()
            .filter(|(flavor_resource, _)| flavor_resource == self.flavor_resource)
            .map(|(_, amount)| amount)
            .sum()
    }

    fn used(&self, node: &QuotaNodeKey) -> i64 {
        match node {
            QuotaNodeKey::Queue(name) => self
                .held
                .values()
                .filter(|admission| admission.cluster_queue == *name)
                .map(|admission| self.amount(admission))
                .sum(),
            QuotaNodeKey::Cohort(_) => {
                self.children(node).iter().map(|child| (self.used(child) - self.kept(child)).max(0)).sum()
            }
        }
    }

    fn available(&self, node: &QuotaNodeKey) -> i64 {
        let (total, kept, used) = (self.total(node), self.kept(node), self.used(node));
        let Some(parent) = self.parent(node) else { return total - used };
        let cap = self
            .quota(node, |quota| quota.borrowing_limit)
            .map_or(i64::MAX, |limit| total - kept - (used - kept).max(0) + limit);
        (kept - used).max(0) + self.available(&parent).min(cap)
    }
}

/// Follows a log with books of its own, and checks each admission against them.
#[derive(Default)]
pub struct Accountant {
    objects: Objects,
    held: BTreeMap<WorkloadKey, Admission>,
    pub preemptions: usize,
}

impl Accountant {
    pub fn check(&mut self, entry: &Entry, seed: u64) {
        for (_, event) in entry.events.iter().cloned() {
            match event {
                Event::ObjectApplied { manifest, .. } => self.objects.insert(manifest),
                Event::ObjectDeleted { object } => self.objects.remove(&object),
                Event::WorkloadAdmitted { workload, admission, .. } => {
                    for (flavor_resource, _) in admission.usage() {
                        let books = Books { objects: &self.objects, held: &self.held, flavor_resource };
                        let available = books.available(&QuotaNodeKey::Queue(admission.cluster_queue.clone())).max(0);
                        assert!(books.amount(&admission) <= available, "seed {seed}: {workload} does not fit");
                    }
                    assert!(self.held.insert(workload, (*admission).clone()).is_none(), "seed {seed}");
                }
                Event::WorkloadReleased { workload, .. } | Event::WorkloadFinished { workload, .. } => {
                    drop(self.held.remove(&workload))
                }
                Event::WorkloadResized { workload, admission: Some(admission), .. } => {
                    self.held.entry(workload).and_modify(|held| *held = (*admission).clone());
                }
                Event::WorkloadPreempted(_) => self.preemptions += 1,
                _ => {}
            }
        }
    }
}

#[test]
fn quota_is_never_granted_twice() {
    let mut preemptions = 0;
    for seed in seeds(150) {
        let mut accountant = Accountant::default();
        history(seed, 40).0.iter().for_each(|(entry, _)| accountant.check(entry, seed));
        preemptions += accountant.preemptions;
    }
    assert!(preemptions > 500, "the histories are contended");
}

#[test]
fn scheduling_settles_and_running_it_again_changes_nothing() {
    for seed in seeds(150) {
        for (entry, snapshot) in history(seed, 30).0 {
            let again = Engine::new(snapshot.into()).with_pruning(Pruning::Off).decide(
                entry.time,
                &Origin::fairlog(),
                Vec::new(),
            );
            assert_eq!(again.entry, None, "seed {seed}, after event {}", entry.last());
        }
    }
}

#[test]
fn no_shortcut_changes_a_decision() {
    decide_again_thoroughly(400, random::scenario);
}

#[test]
fn no_shortcut_changes_a_decision_among_many_equal_rivals() {
    decide_again_thoroughly(50, random::crowd);
}

#[test]
fn no_shortcut_changes_a_decision_in_long_lines_of_different_requests() {
    decide_again_thoroughly(20, random::backlog);
}

#[test]
fn no_shortcut_changes_a_decision_where_room_is_held_and_backfilled() {
    decide_again_thoroughly(100, |seed, steps| random::with_time_limits(seed, random::scenario(seed, steps)));
    decide_again_thoroughly(20, |seed, steps| random::with_time_limits(seed, random::crowd(seed, steps)));
    decide_again_thoroughly(5, |seed, steps| random::with_time_limits(seed, random::backlog(seed, steps)));
}

#[test]
fn with_time_limits_scheduling_settles_grants_nothing_twice_and_goes_on_from_any_snapshot() {
    let mut backfills = 0;
    for seed in seeds(40) {
        let History(history) = play(&random::with_time_limits(seed, random::scenario(seed, 40)));
        let mut accountant = Accountant::default();
        history.iter().for_each(|(entry, _)| accountant.check(entry, seed));
        for [(_, before), (entry, _)] in history.array_windows() {
            let mut engine = Engine::new(before.clone().into()).with_pruning(Pruning::Off);
            let again = engine.decide(entry.time, &Origin::of_entry(entry), Command::of_entry(entry));
            assert_eq!(again.entry.as_ref(), Some(entry), "seed {seed}");
            assert_eq!(engine.decide(entry.time, &Origin::fairlog(), Vec::new()).entry, None, "seed {seed}");
            backfills += entry.events.iter().filter(|(_, event)| backfill_of(event).is_some()).count();
        }
    }
    assert!(backfills > 10, "only {backfills} workloads were backfilled");
}

#[test]
fn boosts_settle_grant_nothing_twice_and_are_not_changed_by_any_shortcut() {
    let mut boosted_victims = 0;
    for seed in seeds(60) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut engine, mut accountant) = (Engine::new(State::default()), Accountant::default());
        let mut thorough = Engine::new(State::default()).with_pruning(Pruning::Off);
        for (unboosted, _) in history(seed, 30).0 {
            let mut commands = Command::of_entry(&unboosted);
            let live: Vec<_> = engine.state().workloads().iter().collect();
            if let Some(workload) = rng.choice(live).filter(|_| rng.u8(..3) == 0) {
                let until = unboosted.time + Millis::MINUTE.times(rng.i64(0..30));
                commands.push(Command::Boost { target: workload.key().clone().into(), until, reason: "why".into() });
            }
            let entry = engine.decide(unboosted.time, &Origin::fairlog(), commands.clone()).entry;
            assert_eq!(thorough.decide(unboosted.time, &Origin::fairlog(), commands).entry, entry, "seed {seed}");
            let Some(entry) = entry else { continue };
            accountant.check(&entry, seed);
            boosted_victims +=
                serde_json::to_string(&entry.events).unwrap().matches(r#""rule":"Boosted","ours""#).count();
        }
    }
    assert!(boosted_victims > 10, "only {boosted_victims} workloads were preempted for a boost");
}

#[test]
fn indexes_that_were_kept_through_changes_decide_as_new_ones_do() {
    for seed in seeds(12) {
        let History(history) = play(&random::backlog(seed, 40));
        for [(_, before), (entry, _)] in history.array_windows() {
            let mut engine = Engine::new(before.clone().into());
            let again = engine.decide(entry.time, &Origin::of_entry(entry), Command::of_entry(entry));
            assert_eq!(again.entry.as_ref(), Some(entry), "seed {seed}");
        }
    }
}

#[test]
fn a_settling_that_is_paused_anywhere_replays_exactly_and_grants_nothing_twice() {
    let mut pauses = 0;
    for seed in seeds(15) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut engine, mut accountant) = (Engine::new(State::default()), Accountant::default());
        let mut paused = Vec::new();
        for (unpaused, _) in play(&random::backlog(seed, 30)).0 {
            // Sometimes the next command comes before the paused trees have had their turn.
            let skipped = if rng.bool() { paused.clone() } else { Vec::new() };
            let pacing = Pacing { skipped, should_pause: Box::new(|_| rng.u8(..3) == 0) };
            let (before, origin) = (engine.state().snapshot(), Origin::of_entry(&unpaused));
            let commands = Command::of_entry(&unpaused);
            let decided = engine.decide_with(unpaused.time, &origin, commands, pacing, &mut DecisionTrace::default());
            let Some(entry) = decided.entry else { continue };
            accountant.check(&entry, seed);
            paused = match entry.events.last() {
                Some((_, Event::SchedulingPaused { interrupted, skipped })) => [&interrupted[..], skipped].concat(),
                _ => Vec::new(),
            };
            pauses += usize::from(!paused.is_empty());

            let mut replaying = Engine::new(before.into()).with_pruning(Pruning::Off);
            let (commands, pacing) = (Command::of_entry(&entry), Pacing::of_entry(&entry));
            let replayed = replaying.decide_with(entry.time, &origin, commands, pacing, &mut DecisionTrace::default());
            assert_eq!(replayed.entry, Some(entry), "seed {seed}");
        }
    }
    assert!(pauses > 60, "only {pauses} entries were paused");
}

fn decide_again_thoroughly(count: u64, scenario: fn(u64, usize) -> serde_json::Value) {
    for seed in seeds(count) {
        let mut engine = Engine::new(State::default()).with_pruning(Pruning::Off);
        for (entry, _) in play(&scenario(seed, 40)).0 {
            let origin = Origin { actor: entry.actor.clone(), message: None };
            let thorough = engine.decide(entry.time, &origin, Command::of_entry(&entry));
            assert_eq!(thorough.entry, Some(entry), "seed {seed}");
        }
    }
}

#[test]
fn the_live_state_is_the_replay_from_the_start_and_any_snapshot_with_its_tail() {
    for seed in seeds(100) {
        let History(history) = history(seed, 40);
        let (mut replayed, mut restored) = (State::default(), State::default());
        for (index, (entry, live)) in history.iter().enumerate() {
            replayed.apply_entry(entry);
            restored.apply_entry(entry);
            assert_eq!(
                (&replayed.snapshot(), &restored.snapshot()),
                (live, live),
                "seed {seed}, after event {}",
                entry.last()
            );
            if index % 17 == seed as usize % 17 {
                restored = live.clone().into();
            }
        }
    }
}

#[test]
fn a_store_gives_back_every_entry_and_every_past_state() {
    let (sandbox, History(history)) = (Sandbox::new(), history(3, 40));
    let entries: Vec<Entry> = history.iter().map(|(entry, _)| entry.clone()).collect();
    let mut appender = Appender::open(&sandbox.path("data")).unwrap();
    for (index, group) in entries.chunks(7).enumerate() {
        if index % 5 == 2 { appender.append_sealed(group) } else { appender.append(group) }.unwrap();
    }
    appender.close().unwrap();

    let log = Appender::open(&sandbox.path("data")).unwrap().log().clone();
    assert_eq!(log.entries(Seq::FIRST, log.head().seq).map(Result::unwrap).collect::<Vec<_>>(), entries);
    let projections = Projections::open(log).unwrap();
    for (entry, live) in history.iter().rev() {
        assert_eq!(&projections.view().unwrap().state_at(entry.first).unwrap().snapshot(), live);
        let last_at_that_time = entries.iter().rfind(|other| other.time == entry.time).unwrap();
        assert_eq!(projections.log().seq_at(entry.time).unwrap(), last_at_that_time.last());
    }
}
