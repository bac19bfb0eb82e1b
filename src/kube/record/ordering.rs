//! Puts the facts that a list revealed into the order in which they happened.

use crate::{
    engine::ObservedEvents,
    model::{Event, Time},
};

/// The order of facts within one second, which is the resolution of Kueue's times. Quota is freed before it is taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum OrderInSecond {
    Other,
    Eviction,
    Release,
    Admission,
}

impl OrderInSecond {
    fn of(fact: &ObservedEvents) -> Self {
        match fact.events.first() {
            Some(Event::WorkloadPreempted(_) | Event::WorkloadEvicted { .. }) => Self::Eviction,
            Some(Event::WorkloadReleased { .. } | Event::WorkloadFinished { .. }) => Self::Release,
            Some(Event::WorkloadAdmitted { .. }) => Self::Admission,
            _ => Self::Other,
        }
    }
}

/// Merges histories, each of one Workload or object, by the cluster's times. The order within a history is kept.
///
/// Each fact is set to be logged at its own time. One without a time takes that of the next fact in its history, or
/// else goes last.
pub(super) fn merge_by_time(histories: impl Iterator<Item = Vec<ObservedEvents>>) -> Vec<ObservedEvents> {
    let mut keyed = Vec::new();
    for mut history in histories {
        let mut next_time = None;
        for fact in history.iter_mut().rev() {
            next_time = fact.source_time.or(next_time);
            fact.at = next_time;
        }
        // The key never falls within a history, so the stable sort cannot reorder one.
        let mut sort_key = (Time(i64::MIN), OrderInSecond::Other);
        for fact in history {
            sort_key = sort_key.max((fact.at.unwrap_or(Time(i64::MAX)), OrderInSecond::of(&fact)));
            keyed.push((sort_key, fact));
        }
    }
    keyed.sort_by_key(|(sort_key, _)| *sort_key);
    keyed.into_iter().map(|(_, fact)| fact).collect()
}
