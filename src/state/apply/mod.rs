//! Applies events to a state. Nothing here decides anything: an event is a fact.

mod entry_builder;
mod impossible;

use std::sync::Arc;

pub use entry_builder::EntryBuilder;
pub use impossible::{Impossibility, ImpossibleEvent};

use super::{
    State,
    history::AverageStep,
    tree::NodeLocation,
    workloads::{CycleId, EventPosition, IndexEntry, Slot, Transition, Workload},
};
use crate::model::{Entry, Event, LogMode, ObjectKey, Phase, Seq, UsageSample};

impl State {
    /// Applies all the events of an entry, and returns the changes of phase that they made, in order.
    ///
    /// # Panics
    ///
    /// If the entry holds an [`ImpossibleEvent`]. For a log that comes from outside, use [`Self::try_apply_entry`].
    pub fn apply_entry(&mut self, entry: &Entry) -> Vec<Transition> {
        match self.try_apply_entry(entry) {
            Ok(transitions) => transitions,
            Err(impossible) => panic!("the log contradicts itself: {impossible}"),
        }
    }

    /// Applies all the events of an entry that may not be sound, and returns the changes of phase that they made.
    ///
    /// # Errors
    ///
    /// In a log that fairlog scheduled, it stops at the first event that could not have happened. The events before
    /// that one stay applied. A log that observes another scheduler may have gaps, so none of its events is refused.
    pub fn try_apply_entry(&mut self, entry: &Entry) -> Result<Vec<Transition>, ImpossibleEvent> {
        if entry.first == Seq::FIRST {
            self.rules = entry.rules;
        }
        self.time = entry.time;
        let mut transitions = Vec::new();
        for (cycle, event) in &entry.events {
            if let Some(transition) = self.apply_event(CycleId { entry: entry.first, cycle: *cycle }, event)? {
                transitions.push(transition);
            }
        }
        self.put_object_changes_into_effect();
        Ok(transitions)
    }

    fn apply_event(&mut self, cycle: CycleId, event: &Event) -> Result<Option<Transition>, ImpossibleEvent> {
        if event.object().is_none() {
            self.put_object_changes_into_effect();
        }
        let position = EventPosition { seq: self.seq.next(), time: self.time, cycle_id: cycle };
        let slot = event.workload().and_then(|key| self.workloads.find(key));
        if self.mode == LogMode::Scheduling {
            impossible::check(position.seq, event, slot.map(|slot| &self.workloads[slot]))?;
        }
        self.seq = position.seq;
        Ok(self.apply_possible_event(event, slot, position))
    }

    /// `slot` is that of the live workload that the event names, if there is one.
    fn apply_possible_event(
        &mut self,
        event: &Event,
        slot: Option<Slot>,
        position: EventPosition,
    ) -> Option<Transition> {
        match event {
            Event::WorkloadSubmitted { submission, priority } => {
                // A record of Kueue can miss the finish of an earlier workload of the same name.
                if let Some(earlier) = slot {
                    self.remove_workload(earlier);
                }
                let workload = Workload::new(submission.clone(), *priority, position.seq, position.time);
                return Some(self.add_workload(workload));
            }
            Event::WorkloadUpdated { .. } | Event::WorkloadWithheld { .. } | Event::WorkloadBoosted { .. } => {
                if let Some(slot) = slot {
                    self.change_workload(slot, event, position);
                }
                self.reset_tries_of_admitted();
            }
            Event::WorkloadResized { .. } => {
                let queue_with_new_room = self.queue_of_admitted(slot?);
                let transition = self.change_workload(slot?, event, position);
                self.reset_tries(|_, entry| entry.is_some_and(|entry| Some(entry.location) == queue_with_new_room));
                return transition;
            }
            // No index depends on these.
            Event::WaitReported { .. } | Event::CommandReported { .. } | Event::WorkloadCancelled { .. } => {
                return self.workloads[slot?].apply(event, position);
            }
            Event::WorkloadAdmitted { .. }
            | Event::QuotaClaimed { .. }
            | Event::ClaimLapsed { .. }
            | Event::WorkloadCheckpointed { .. }
            | Event::RequestsReported { .. }
            | Event::WorkloadEvicted { .. }
            | Event::WorkloadReleased { .. } => return self.change_workload(slot?, event, position),
            Event::WorkloadPreempted(preempted) => {
                let victim = slot?;
                self.workloads[victim].preempted_by =
                    self.workload(&preempted.by).map(|preemptor| preemptor.submitted_seq);
                return self.change_workload(victim, event, position);
            }
            Event::WorkloadFinished { .. } => return self.remove_workload(slot?).apply(event, position),
            Event::LogStarted { mode } => {
                self.mode = *mode;
                self.started = position.time;
            }
            Event::RulesUpgraded { rules } => {
                // The Configuration may now mean something else, which counts as a change to it.
                self.rules = *rules;
                self.changed_objects.push(ObjectKey::configuration());
            }
            Event::ObjectApplied { object, manifest } => {
                Arc::make_mut(&mut self.objects).insert(manifest.clone());
                self.changed_objects.push(object.clone());
            }
            Event::ObjectDeleted { object } => {
                Arc::make_mut(&mut self.objects).remove(object);
                self.changed_objects.push(object.clone());
            }
            Event::UsageSampled(sample) => self.fold_sample(sample),
            Event::DemandSampled { pool, levels } => {
                self.pools.entry(pool.clone()).or_default().fold_sample(levels, self.time);
            }
            Event::LimitsSet { pool, rule, limits } => {
                let pool = self.pools.entry(pool.clone()).or_default();
                pool.rule = *rule;
                pool.limits = limits.clone();
            }
            Event::DaemonStarted { .. }
            | Event::SchedulingPaused { .. }
            | Event::GapRecorded { .. }
            | Event::FeatureNotModelled { .. }
            | Event::TokenCreated { .. }
            | Event::TokenRevoked { .. } => {}
        }
        None
    }

    fn add_workload(&mut self, workload: Workload) -> Transition {
        let transition = Transition::submitted(&workload);
        let slot = self.workloads.insert(workload);
        self.index(slot);
        self.reset_tries_of_admitted();
        transition
    }

    fn change_workload(&mut self, slot: Slot, event: &Event, position: EventPosition) -> Option<Transition> {
        self.unindex(slot);
        let transition = self.workloads[slot].apply(event, position);
        if let Event::WorkloadAdmitted { admission, .. } = event {
            // The limit is fixed now, so that a later change to the queue never cuts a run short (rule T1).
            let workload = &mut self.workloads[slot];
            let queue = self.objects.queue(&admission.cluster_queue);
            let limit = queue.and_then(|queue| queue.run_time_limit(&workload.submission));
            workload.runs_until = limit.map(|limit| position.time + limit);
        }
        if self.workloads[slot].tries > 0 {
            self.with_used_tries.insert(slot);
        }
        self.index(slot);
        if !self.limited_usage.is_empty() {
            self.apply_usage_limit(self.workloads[slot].submission.local_queue());
        }
        transition
    }

    /// Takes a workload out. Its victims get their tries back, and so does its queue if it was running (rule L2).
    fn remove_workload(&mut self, slot: Slot) -> Workload {
        let queue_with_new_room = self.queue_of_admitted(slot);
        self.unindex(slot);
        self.with_used_tries.remove(&slot);
        let removed = self.workloads.remove(slot);
        if !self.limited_usage.is_empty() && removed.admission().is_some() {
            self.apply_usage_limit(removed.submission.local_queue());
        }
        self.reset_tries(|workload, entry| {
            workload.preempted_by == Some(removed.submitted_seq)
                || entry.is_some_and(|entry| Some(entry.location) == queue_with_new_room)
        });
        removed
    }

    /// The queue in which a workload runs, if it is Admitted.
    fn queue_of_admitted(&self, slot: Slot) -> Option<NodeLocation> {
        let entry = self.workloads.index_entry(slot)?;
        (self.workloads[slot].phase() == Phase::Admitted).then_some(entry.location)
    }

    /// Takes a usage sample into the history of quota nodes and of LocalQueues (rules H3 and A2).
    fn fold_sample(&mut self, sample: &UsageSample) {
        let node_step = AverageStep::new(sample.elapsed, self.policy.half_life, self.rules);
        self.forest.fold_sample(sample, node_step, self.time);
        let local_queue_step = AverageStep::new(sample.elapsed, self.policy.local_queue_half_life(), self.rules);
        self.local_queue_meters.fold_sample(sample, local_queue_step, self.time);
        if self.policy.admission_sharing.is_some() {
            self.order_all_by_usage();
        }
        self.sampled = Some(self.time);
        if self.policy.historical {
            self.reset_tries_of_admitted();
        }
        if self.policy.historical || self.policy.admission_sharing.is_some() {
            self.unsettle_all();
        }
    }

    /// A run of changes to objects takes effect together, so that one `fairlog apply` builds the trees once.
    fn put_object_changes_into_effect(&mut self) {
        if self.changed_objects.is_empty() {
            return;
        }
        let changed = std::mem::take(&mut self.changed_objects);
        self.reindex_after(&changed);
        self.forget_deleted_pools_and_levels();
        let trees = self.forest.trees_affected_by(&changed);
        self.reset_tries(|_, entry| entry.is_some_and(|entry| trees.contains(&entry.location.tree)));
    }

    fn forget_deleted_pools_and_levels(&mut self) {
        self.pools.retain(|name, pool| {
            let Some(spec) = self.objects.pool(name) else { return false };
            pool.keep_only(&self.objects.levels(spec));
            true
        });
    }

    /// Handles an outside change that concerns no pending workload.
    fn reset_tries_of_admitted(&mut self) {
        self.reset_tries(|_, _| false);
    }

    /// Handles an *outside change*: anything but the scheduler's own decisions (rule L2).
    ///
    /// A workload may preempt only a few times between two such changes, which is why scheduling always comes to rest.
    /// Admitted workloads get their tries back at any change, and the others if `is_concerned` says so.
    fn reset_tries(&mut self, is_concerned: impl Fn(&Workload, Option<&IndexEntry>) -> bool) {
        self.with_used_tries.retain(|&slot| {
            let workload = &self.workloads[slot];
            let entry = self.workloads.index_entry(slot);
            if workload.phase() != Phase::Admitted && !is_concerned(workload, entry) {
                return true;
            }
            if let Some(entry) = entry
                && entry.is_queued
            {
                self.unsettled_trees.insert(entry.location.tree);
            }
            self.workloads[slot].tries = 0;
            false
        });
    }
}
