//! Applies events. Nothing here decides anything, and nothing here can refuse.

use std::{collections::BTreeSet, sync::Arc};

use super::{CycleId, EventPosition, Slot, State, Transition, TreeId, Workload};
use crate::model::{Cycle, Entry, Event, Kind, ObjectKey, Phase, Seq, Time, WorkloadKey};

impl State {
    /// Applies all the events of an entry, and returns the changes of phase that they made, in order.
    pub fn apply_entry(&mut self, entry: &Entry) -> Vec<Transition> {
        if entry.first == Seq::FIRST {
            self.rules = entry.rules;
        }
        self.time = entry.time;
        let mut transitions = Vec::new();
        for (cycle, event) in &entry.events {
            self.apply(CycleId { entry: entry.first, cycle: *cycle }, event, &mut transitions);
        }
        self.reconfigure();
        transitions
    }

    fn apply(&mut self, stamp: CycleId, event: &Event, transitions: &mut Vec<Transition>) {
        if event.object().is_none() {
            self.reconfigure();
        }
        self.seq = self.seq.next();
        let at = EventPosition { seq: self.seq, time: self.time, stamp };
        match event {
            Event::LogStarted { mode } => {
                self.mode = *mode;
                self.started = at.time;
            }
            Event::RulesUpgraded { rules } => {
                // The Configuration may now mean something else, which counts as a change to it.
                self.rules = *rules;
                self.reconfigured.push(ObjectKey::configuration());
            }
            Event::DaemonStarted { .. }
            | Event::GapRecorded { .. }
            | Event::FeatureNotModelled { .. }
            | Event::TokenCreated { .. }
            | Event::TokenRevoked { .. } => {}
            Event::ObjectApplied { object, manifest } => {
                Arc::make_mut(&mut self.objects).insert(manifest.clone());
                self.reconfigured.push(object.clone());
            }
            Event::ObjectDeleted { object } => {
                Arc::make_mut(&mut self.objects).remove(object);
                self.reconfigured.push(object.clone());
            }
            Event::WorkloadSubmitted { submission, priority } => {
                self.remove_workload(&submission.key);
                let workload = Workload::new(submission.clone(), *priority, at.seq, at.time);
                transitions.push(Transition::submitted(&workload));
                let slot = self.workloads.insert(workload);
                self.index_entry(slot);
                self.outside_change(|_, _| false);
            }
            Event::WorkloadUpdated { workload, .. } => {
                self.change_workload(workload, event, at);
                self.outside_change(|_, _| false);
            }
            Event::WorkloadAdmitted { workload, .. }
            | Event::QuotaClaimed { workload, .. }
            | Event::ClaimLapsed { workload, .. }
            | Event::WorkloadCheckpointed { workload, .. }
            | Event::WorkloadEvicted { workload, .. }
            | Event::WorkloadReleased { workload, .. } => transitions.extend(self.change_workload(workload, event, at)),
            Event::WorkloadPreempted(preempted) => {
                if let Some(victim) = self.workloads.find(&preempted.workload) {
                    self.workloads[victim].preempted_by =
                        self.workload(&preempted.by).map(|preemptor| preemptor.submitted_seq);
                }
                transitions.extend(self.change_workload(&preempted.workload, event, at));
            }
            Event::WorkloadFinished { workload, .. } => {
                let finished = self.remove_workload(workload);
                transitions.extend(finished.and_then(|mut finished| finished.apply(event, at)));
            }
            Event::UsageSampled(sample) => {
                self.fold_sample(sample);
                self.fold_consumption(sample);
                if self.policy.historical {
                    self.outside_change(|_, _| false);
                }
                if self.policy.historical || self.policy.local_sharing.is_some() {
                    self.unsettle_all();
                }
            }
            Event::DemandSampled { pool, levels } => {
                self.pools.entry(pool.clone()).or_default().fold_sample(levels, self.time)
            }
            Event::LimitsSet { pool, rule, limits } => {
                let pool = self.pools.entry(pool.clone()).or_default();
                pool.rule = *rule;
                pool.limits = limits.clone();
            }
        }
    }

    fn change_workload(&mut self, key: &WorkloadKey, event: &Event, at: EventPosition) -> Option<Transition> {
        let slot = self.workloads.find(key)?;
        self.unindex(slot);
        let transition = self.workloads[slot].apply(event, at);
        if self.workloads[slot].tries > 0 {
            self.tried.insert(slot);
        }
        self.index_entry(slot);
        transition
    }

    fn remove_workload(&mut self, key: &WorkloadKey) -> Option<Workload> {
        let slot = self.workloads.find(key)?;
        let was_running = self.workloads[slot].phase() == Phase::Admitted;
        let freed = self.workloads.index_entry(slot).filter(|_| was_running).map(|index_entry| index_entry.place);
        self.unindex(slot);
        self.tried.remove(&slot);
        let removed = self.workloads.remove(slot)?;
        self.outside_change(|state, slot| {
            state.workloads[slot].preempted_by == Some(removed.submitted_seq)
                || state.workloads.index_entry(slot).is_some_and(|index_entry| Some(index_entry.place) == freed)
        });
        Some(removed)
    }

    /// A run of changes to objects takes effect together, so that one `apply` builds the trees once.
    fn reconfigure(&mut self) {
        if self.reconfigured.is_empty() {
            return;
        }
        let changed = std::mem::take(&mut self.reconfigured);
        self.rebuild(self.memories());
        self.forget_removed_levels();
        let trees = self.trees_changed_by(&changed);
        self.outside_change(|state, slot| {
            state.workloads.index_entry(slot).is_some_and(|index_entry| trees.contains(&index_entry.place.tree))
        });
    }

    fn trees_changed_by(&self, changed: &[ObjectKey]) -> BTreeSet<TreeId> {
        let everywhere = changed.iter().any(|key| key.kind == Kind::Configuration);
        let flavors: BTreeSet<&str> =
            changed.iter().filter(|key| key.kind == Kind::ResourceFlavor).map(|key| &*key.name).collect();
        let by_flavor = self.trees.iter().enumerate().filter(|(_, tree_state)| {
            let mut listed = tree_state.tree.cells.iter().filter(|cell| cell.listed);
            everywhere || listed.any(|cell| flavors.contains(tree_state.tree[cell.flavor_resource].flavor.as_str()))
        });
        let by_node = changed.iter().filter_map(|key| Some(self.places.get(&key.node()?)?.tree));
        by_flavor.map(|(index, _)| TreeId::new(index)).chain(by_node).collect()
    }

    /// Gives their tries back to Admitted workloads, and to the others that the change concerns (rule L2).
    fn outside_change(&mut self, concerns: impl Fn(&Self, Slot) -> bool) {
        let is_admitted = |slot: Slot| self.workloads[slot].phase() == Phase::Admitted;
        let forgiven: Vec<Slot> =
            self.tried.iter().copied().filter(|slot| is_admitted(*slot) || concerns(self, *slot)).collect();
        for slot in forgiven {
            self.tried.remove(&slot);
            self.workloads[slot].tries = 0;
            self.unsettled.extend(
                self.workloads
                    .index_entry(slot)
                    .filter(|index_entry| index_entry.in_line)
                    .map(|index_entry| index_entry.place.tree),
            );
        }
    }
}

/// An entry while it is being decided. Each event is applied as it is recorded, so the next step sees it.
pub struct EntryBuilder<'a> {
    state: &'a mut State,
    now: Time,
    stamp: CycleId,
    events: Vec<(Cycle, Event)>,
    transitions: Vec<Transition>,
}

impl<'a> EntryBuilder<'a> {
    /// Log time never goes back, so an earlier `now` is raised.
    pub fn new(state: &'a mut State, now: Time) -> Self {
        let now = if state.seq == Seq(0) { now } else { now.max(state.time) };
        Self {
            now,
            stamp: CycleId { entry: state.seq.next(), cycle: 0 },
            events: Vec::new(),
            transitions: Vec::new(),
            state,
        }
    }

    pub fn state(&self) -> &State {
        self.state
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn stamp(&self) -> CycleId {
        self.stamp
    }

    pub fn record(&mut self, event: Event) -> Seq {
        self.record_all([event]);
        self.state.seq
    }

    /// Changes to objects take effect together, so they must be recorded together.
    pub fn record_all(&mut self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.state.time = self.now;
            self.state.apply(self.stamp, &event, &mut self.transitions);
            self.events.push((self.stamp.cycle, event));
        }
        self.state.reconfigure();
    }

    /// Begins the next cycle, and returns the trees in which it could do something.
    pub fn next_cycle(&mut self) -> BTreeSet<TreeId> {
        self.stamp.cycle += 1;
        self.state.take_unsettled()
    }

    /// Makes the next cycle run in every tree.
    pub fn unsettle_all(&mut self) {
        self.state.unsettle_all();
    }

    pub fn events(&self) -> &[(Cycle, Event)] {
        &self.events
    }

    /// Notes from when on time alone might change what the cycle that has just run in a tree decided.
    pub fn set_recheck_time(&mut self, tree: TreeId, time: Option<Time>) {
        self.state.set_recheck_time(tree, time);
    }

    /// The events that were recorded, and the changes of phase that they made.
    pub fn finish(self) -> (Vec<(Cycle, Event)>, Vec<Transition>) {
        (self.events, self.transitions)
    }
}
