//! Applies events. Nothing here decides anything, and nothing here can refuse.

use std::{collections::BTreeSet, sync::Arc};

use super::{Slot, Stamp, State, Status, TreeId, Workload};
use crate::model::{AdmissionRule, Cycle, Entry, Event, Kind, ObjectKey, Phase, Seq, Time, WorkloadKey};

impl State {
    pub fn apply_entry(&mut self, entry: &Entry) {
        self.time = entry.time;
        for (cycle, event) in &entry.events {
            self.apply(Stamp { entry: entry.first, cycle: *cycle }, event);
        }
        self.reconfigure();
    }

    fn apply(&mut self, stamp: Stamp, event: &Event) {
        if event.object().is_none() {
            self.reconfigure();
        }
        self.seq = self.seq.next();
        let (seq, now) = (self.seq, self.time);
        match event {
            Event::LogStarted { mode } => (self.mode, self.started) = (*mode, now),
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
                self.finish(&submission.key);
                let slot = self.workloads.insert(Workload::new(submission.clone(), *priority, seq, now));
                self.seat(slot);
                self.outside_change(|_, _| false);
            }
            Event::WorkloadUpdated { workload, priority, active, .. } => {
                self.change(workload, |workload| (workload.priority, workload.active) = (*priority, *active));
                self.outside_change(|_, _| false);
            }
            Event::WorkloadAdmitted { workload, attempt, grant, .. } => self.change(workload, |workload| {
                workload.status = Status::Admitted { grant: grant.clone(), decision: seq, stamp };
                (workload.attempt, workload.since) = (*attempt, now);
            }),
            Event::QuotaClaimed { workload, grant, evidence } => self.change(workload, |workload| {
                workload.status = Status::Claiming { grant: grant.clone(), decision: seq };
                workload.tries += u32::from(evidence.rule == AdmissionRule::Preemption);
            }),
            Event::ClaimLapsed { workload, .. } => self.change(workload, |workload| workload.status = Status::Waiting),
            Event::WorkloadPreempted(preempted) => {
                let by = self.workload(&preempted.by).map(|preemptor| preemptor.age);
                self.change(&preempted.workload, |workload| {
                    workload.stop(seq, now, preempted.stop_by);
                    workload.preempted_by = by;
                });
            }
            Event::WorkloadEvicted { workload, stop_by, .. } => {
                self.change(workload, |workload| workload.stop(seq, now, *stop_by))
            }
            Event::WorkloadReleased { workload, .. } => {
                self.change(workload, |workload| (workload.status, workload.since) = (Status::Waiting, now));
            }
            Event::WorkloadFinished { workload, .. } => self.finish(workload),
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
            Event::DemandSampled { pool, levels } => self.fold_demands(pool, levels),
            Event::LimitsSet { pool, rule, limits } => {
                let pool = self.pools.entry(pool.clone()).or_default();
                (pool.rule, pool.limits) = (*rule, limits.clone());
            }
        }
    }

    fn change(&mut self, key: &WorkloadKey, change: impl FnOnce(&mut Workload)) {
        let Some(slot) = self.workloads.find(key) else { return };
        self.unseat(slot);
        change(&mut self.workloads[slot]);
        if self.workloads[slot].tries > 0 {
            self.tried.insert(slot);
        }
        self.seat(slot);
    }

    fn finish(&mut self, key: &WorkloadKey) {
        let Some(slot) = self.workloads.find(key) else { return };
        let done = &self.workloads[slot];
        let (age, freed) =
            (done.age, self.workloads.seat(slot).filter(|_| done.phase() == Phase::Admitted).map(|seat| seat.place));
        self.unseat(slot);
        self.tried.remove(&slot);
        self.workloads.remove(slot);
        self.outside_change(|state, slot| {
            state.workloads[slot].preempted_by == Some(age)
                || state.workloads.seat(slot).is_some_and(|seat| Some(seat.place) == freed)
        });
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
            state.workloads.seat(slot).is_some_and(|seat| trees.contains(&seat.place.tree))
        });
    }

    fn trees_changed_by(&self, changed: &[ObjectKey]) -> BTreeSet<TreeId> {
        let everywhere = changed.iter().any(|key| key.kind == Kind::Configuration);
        let flavors: BTreeSet<&str> =
            changed.iter().filter(|key| key.kind == Kind::ResourceFlavor).map(|key| &*key.name).collect();
        let by_flavor = self.trees.iter().enumerate().filter(|(_, book)| {
            let mut listed = book.tree.cells.iter().filter(|cell| cell.listed);
            everywhere || listed.any(|cell| flavors.contains(book.tree[cell.pair].flavor.as_str()))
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
            self.unsettled.extend(self.workloads.seat(slot).filter(|seat| seat.in_line).map(|seat| seat.place.tree));
        }
    }
}

impl Workload {
    fn stop(&mut self, eviction: Seq, now: Time, stop_by: Option<Time>) {
        if let Some(grant) = self.held().cloned() {
            (self.status, self.since) = (Status::Stopping { grant, eviction, stop_by }, now);
        }
    }
}

/// An entry while it is being decided. Each event is applied as it is recorded, so the next step sees it.
pub struct Draft<'a> {
    state: &'a mut State,
    now: Time,
    stamp: Stamp,
    events: Vec<(Cycle, Event)>,
}

impl<'a> Draft<'a> {
    /// Log time never goes back, so an earlier `now` is raised.
    pub fn new(state: &'a mut State, now: Time) -> Self {
        let now = if state.seq == Seq(0) { now } else { now.max(state.time) };
        Self { now, stamp: Stamp { entry: state.seq.next(), cycle: 0 }, events: Vec::new(), state }
    }

    pub fn state(&self) -> &State {
        self.state
    }

    pub fn now(&self) -> Time {
        self.now
    }

    pub fn stamp(&self) -> Stamp {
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
            self.state.apply(self.stamp, &event);
            self.events.push((self.stamp.cycle, event));
        }
        self.state.reconfigure();
    }

    /// Begins the next cycle, and returns the trees in which it could do something.
    pub fn next_cycle(&mut self, everywhere: bool) -> BTreeSet<TreeId> {
        self.stamp.cycle += 1;
        if everywhere {
            self.state.unsettle_all();
        }
        self.state.take_unsettled()
    }

    pub fn events(&self) -> &[(Cycle, Event)] {
        &self.events
    }

    pub fn into_events(self) -> Vec<(Cycle, Event)> {
        self.events
    }
}
