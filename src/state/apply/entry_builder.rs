//! An entry of the log while it is being decided.

use std::collections::BTreeSet;

use crate::{
    model::{Cycle, Event, Seq, Time},
    state::{
        State, TreeChange,
        tree::TreeId,
        workloads::{CycleId, Transition},
    },
};

/// Collects the events of one entry. Each is applied as it is recorded, so that the next decision sees it.
pub struct EntryBuilder<'a> {
    state: &'a mut State,
    now: Time,
    cycle_id: CycleId,
    events: Vec<(Cycle, Event)>,
    transitions: Vec<Transition>,
}

impl<'a> EntryBuilder<'a> {
    /// Begins the entry that follows a state. Log time never goes back, so an earlier `now` is raised.
    pub fn new(state: &'a mut State, now: Time) -> Self {
        let now = if state.seq == Seq(0) { now } else { now.max(state.time) };
        let cycle_id = CycleId { entry: state.seq.next(), cycle: 0 };
        Self { state, now, cycle_id, events: Vec::new(), transitions: Vec::new() }
    }

    /// The state after the events recorded so far.
    pub fn state(&self) -> &State {
        self.state
    }

    /// The time of the entry.
    pub fn now(&self) -> Time {
        self.now
    }

    /// The cycle under way. Commands and timers are cycle 0.
    pub(crate) fn cycle_id(&self) -> CycleId {
        self.cycle_id
    }

    /// The events recorded so far.
    pub fn events(&self) -> &[(Cycle, Event)] {
        &self.events
    }

    /// Records and applies one event, and returns its number. It panics as [`Self::record_all`] does.
    pub fn record(&mut self, event: Event) -> Seq {
        self.record_all([event]);
        self.state.seq
    }

    /// Records and applies events. Changes to objects take effect together, so they must be recorded together.
    ///
    /// # Panics
    ///
    /// If fairlog schedules this log and an event is impossible. That is a bug, and must not reach the log.
    pub fn record_all(&mut self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.state.time = self.now;
            match self.state.apply_event(self.cycle_id, &event) {
                Ok(Some(transition)) => self.transitions.push(transition),
                Ok(None) => {}
                Err(impossible) => panic!("a decision contradicts the state: {impossible}"),
            }
            self.events.push((self.cycle_id.cycle, event));
        }
        self.state.put_object_changes_into_effect();
    }

    /// Begins the next cycle, and returns the trees in which it could do something. Those that it skips stay unsettled.
    pub fn next_cycle(&mut self, skipped: &BTreeSet<TreeId>) -> Vec<(TreeId, TreeChange)> {
        self.cycle_id.cycle += 1;
        self.state.unsettled_trees.take_all_but(skipped)
    }

    /// Makes the next cycle run in every tree.
    pub fn unsettle_all(&mut self) {
        self.state.unsettle_all();
    }

    /// Notes from when on time alone might change what the cycle that has just run in a tree decided, and whether it
    /// found every head blocked.
    pub(crate) fn end_cycle(&mut self, tree: TreeId, recheck_time: Option<Time>, is_blocked: bool) {
        self.state.timers.set_recheck_time(tree, recheck_time);
        self.state.forest.tree_mut(tree).was_blocked = is_blocked;
    }

    /// Notes a further time from which on a tree's last cycle might go differently.
    pub(crate) fn bring_recheck_forward(&mut self, tree: TreeId, time: Option<Time>) {
        let earliest = self.state.timers.recheck_time(tree).into_iter().chain(time).min();
        self.state.timers.set_recheck_time(tree, earliest);
    }

    /// The events that were recorded, and the changes of phase that they made.
    pub fn finish(self) -> (Vec<(Cycle, Event)>, Vec<Transition>) {
        (self.events, self.transitions)
    }
}
