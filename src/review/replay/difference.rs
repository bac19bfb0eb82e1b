//! Compares a logged entry with the entry that the same commands give now.

use crate::{
    api::{Difference, EventView},
    engine::{Command, Engine, Origin, Pacing},
    model::{Entry, Seq},
    scheduler::DecisionTrace,
};

/// Gives an engine the commands that an entry answered, at the entry's time. Returns the first event that differs.
///
/// The engine must have the state before the entry.
pub(super) fn decide_again(engine: &mut Engine, logged: &Entry, trace: &mut DecisionTrace) -> Option<Difference> {
    let (origin, pacing) = (Origin::of_entry(logged), Pacing::of_entry(logged));
    let replayed = engine.decide_with(logged.time, &origin, Command::of_entry(logged), pacing, trace).entry;
    let replayed_events = replayed.as_ref().map_or(&[][..], |entry| &entry.events);
    let longer = logged.events.len().max(replayed_events.len());
    let index = (0..longer).find(|index| logged.events.get(*index) != replayed_events.get(*index))?;
    Some(Difference {
        seq: Seq(logged.first.0 + index as u64),
        logged: EventView::all(logged).nth(index),
        replayed: replayed.as_ref().and_then(|entry| EventView::all(entry).nth(index)),
    })
}
