//! An entry of the log: events that are committed together.

use std::sync::Arc;

use crate::model::{Actor, Event, RulesVersion, Seq, Time};

/// The events of one batch of commands or timers, and of all that the scheduler then did. An entry is never empty.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    /// The sequence number of the first event. The others follow without a gap.
    pub first: Seq,
    /// When the entry was logged.
    pub time: Time,
    /// When the other scheduler says that the events happened, in a log that observes one.
    pub source_time: Option<Time>,
    /// Who caused the entry.
    pub actor: Actor,
    /// A note that explains the entry, such as the reason that was given for a change.
    pub message: Option<Arc<str>>,
    /// The version of the scheduling rules by which the entry's decisions were taken.
    pub rules: RulesVersion,
    /// The events in order, each with the scheduling cycle that produced it.
    pub events: Vec<(Cycle, Event)>,
}

impl Entry {
    /// The sequence number of the last event.
    pub fn last(&self) -> Seq {
        Seq(self.first.0 + self.events.len() as u64).previous()
    }

    /// The events in order, each with its sequence number.
    pub fn numbered(&self) -> impl DoubleEndedIterator<Item = (Seq, &Event)> {
        self.events.iter().enumerate().map(|(index, (_, event))| (Seq(self.first.0 + index as u64), event))
    }

    /// The event that has this sequence number, with its cycle, if it is in this entry.
    pub fn get(&self, seq: Seq) -> Option<&(Cycle, Event)> {
        let index = seq.0.checked_sub(self.first.0)?;
        self.events.get(usize::try_from(index).ok()?)
    }
}

/// The number of a scheduling cycle within an entry, from 1. The events of commands and timers have cycle 0.
pub type Cycle = u32;
