//! Runs scheduling cycles until the state is settled, or until the entry has taken long enough (rules C10 and C12).

use std::collections::BTreeSet;

use super::workloads;
use crate::{
    model::{Cycle, Entry, Event, EvictionReason, QuotaNodeKey, ReleaseCause, Time},
    scheduler::{self, DecisionTrace, Pruning},
    state::{EntryBuilder, QuotaTree, State, TreeId},
};

/// The trees in which the scheduler runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    AllTrees,
    /// The others are Kueue's.
    HandedOverTrees,
}

/// How far an entry has come.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    /// How many cycles have run.
    pub cycles: Cycle,
    /// How many events have been recorded.
    pub events: usize,
}

/// Says where an entry leaves scheduling unfinished. The default leaves nothing unfinished.
///
/// Like the time, this comes from outside the core, and the entry records it, so that a replay stops at the same point.
pub struct Pacing<'a> {
    /// The roots of the trees in which the entry runs no cycle, because an entry of their own will.
    pub skipped: Vec<QuotaNodeKey>,
    /// Is asked after each cycle that has decided something.
    pub should_pause: Box<dyn FnMut(Progress) -> bool + 'a>,
}

impl Default for Pacing<'_> {
    fn default() -> Self {
        Self { skipped: Vec::new(), should_pause: Box::new(|_| false) }
    }
}

impl Pacing<'_> {
    /// The pacing that an entry was decided with.
    pub fn of_entry(entry: &Entry) -> Self {
        let Some((cycle, Event::SchedulingPaused { interrupted, skipped })) = entry.events.last() else {
            return Self::default();
        };
        let last_cycle = (!interrupted.is_empty()).then_some(*cycle);
        Self { skipped: skipped.clone(), should_pause: Box::new(move |progress| Some(progress.cycles) == last_cycle) }
    }
}

/// Runs cycles until one records nothing, or the pacing says to pause. Rule L3 makes sure that they come to an end.
pub(super) fn settle(
    builder: &mut EntryBuilder<'_>,
    scope: Scope,
    pacing: Pacing<'_>,
    pruning: Pruning,
    trace: &mut DecisionTrace,
) {
    let Pacing { mut skipped, mut should_pause } = pacing;
    skipped.retain(|root| builder.state().node(root).is_some());
    let skipped_trees: BTreeSet<TreeId> = skipped.iter().filter_map(|root| builder.state().tree_of(root)).collect();

    let mut busy_trees = Vec::new();
    loop {
        // On a cluster, it is Kueue that stops a job at its limit.
        if scope == Scope::AllTrees {
            builder.record_all(timeouts(builder.state(), builder.now()));
        }
        builder.record_all(overdue_releases(builder.state(), builder.now()));
        let progress = Progress { cycles: builder.cycle_id().cycle, events: builder.events().len() };
        if !busy_trees.is_empty() && should_pause(progress) {
            break;
        }
        busy_trees = run_cycle(builder, scope, &skipped_trees, pruning, trace);
        if busy_trees.is_empty() {
            break;
        }
    }

    let is_unfinished = !busy_trees.is_empty() || !skipped.is_empty();
    if is_unfinished && !builder.events().is_empty() {
        let root_of = |tree: TreeId| builder.state().tree(tree).tree[QuotaTree::ROOT].key.clone();
        let interrupted = busy_trees.into_iter().map(root_of).collect();
        builder.record(Event::SchedulingPaused { interrupted, skipped });
    }
}

/// Runs one cycle in each tree in which it could do something, and returns those in which it did.
fn run_cycle(
    builder: &mut EntryBuilder<'_>,
    scope: Scope,
    skipped: &BTreeSet<TreeId>,
    pruning: Pruning,
    trace: &mut DecisionTrace,
) -> Vec<TreeId> {
    if pruning == Pruning::Off {
        builder.unsettle_all();
    }
    let mut busy_trees = Vec::new();
    for (tree, change) in builder.next_cycle(skipped) {
        if scope == Scope::HandedOverTrees && !builder.state().tree(tree).tree.is_handed_over {
            continue;
        }
        let events_before = builder.events().len();
        scheduler::run_cycle(builder, tree, &change, pruning, trace);
        if builder.events().len() > events_before {
            busy_trees.push(tree);
        }
    }
    busy_trees
}

/// Evicts the workloads that have reached their run-time limits (rule T2).
fn timeouts(state: &State, now: Time) -> Vec<Event> {
    let overdue = state.run_limit_ends().take_while(|(end, _)| *end <= now).map(|(_, slot)| &state.workloads()[slot]);
    overdue.filter_map(|workload| workloads::eviction_event(workload, now, EvictionReason::TimedOut)).collect()
}

/// Takes back the quota of the workloads whose grace periods have ended.
fn overdue_releases(state: &State, now: Time) -> Vec<Event> {
    state
        .workloads_past_grace_period(now)
        .flat_map(|workload| workloads::release_events(workload, ReleaseCause::GracePeriodEnded))
        .collect()
}
