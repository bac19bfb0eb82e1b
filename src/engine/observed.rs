//! Logs what another scheduler did.

use super::{Command, Engine, Origin};
use crate::model::{Entry, Event, Seq, Time};

/// How many sampling intervals before the present are filled in with all their samples. Events that are older get only
/// one sample each, so that one ancient timestamp cannot add millions of entries.
const MAX_BACKFILLED_SAMPLES: i64 = 10_000;

/// The contents of one entry of an observed log.
#[derive(Debug, Clone)]
pub struct ObservedEvents {
    /// When to log the events, if not now. Log time never goes back, so a time before the last entry's is raised.
    pub at: Option<Time>,
    /// When the other scheduler says that the events happened.
    pub source_time: Option<Time>,
    /// Who caused the events, as far as that is known.
    pub origin: Origin,
    /// The events, in order.
    pub events: Vec<Event>,
}

impl ObservedEvents {
    /// A remark of the recorder's own, to be logged now.
    pub fn own(event: Event) -> Self {
        Self { at: None, source_time: None, origin: Origin::fairlog(), events: vec![event] }
    }
}

impl Engine {
    /// Gives the entry of some observed events, after the entries of the samples that are due before them.
    pub fn observe(&mut self, now: Time, observed: ObservedEvents) -> Vec<Entry> {
        let ObservedEvents { at, source_time, origin, mut events } = observed;
        let time = at.map_or(now, |at| at.min(now));
        let mut entries = Vec::new();

        // The log is started by an entry of its own, so that the events' sequence numbers are known beforehand.
        if self.state.seq().next() == Seq::FIRST {
            entries.extend(self.decide(time, &origin, Vec::new()).entry);
        }

        let backfill_start = now - self.state.policy().sampling_interval.times(MAX_BACKFILLED_SAMPLES);
        while self.next_timer() <= time {
            let due = self.next_timer().max(backfill_start.min(time));
            entries.extend(self.decide(due, &Origin::fairlog(), Vec::new()).entry);
        }

        number_preemptions(&mut events, self.state.seq().next());
        if let Some(entry) = self.decide(time, &origin, vec![Command::LogEvents(events)]).entry {
            entries.push(Entry { source_time, ..entry });
        }
        entries
    }
}

/// Makes each preemption its own decision, because the other scheduler logs no claim that it could refer to.
fn number_preemptions(events: &mut [Event], first: Seq) {
    for (seq, event) in (first.0..).zip(events) {
        if let Event::WorkloadPreempted(preempted) = event {
            preempted.decision = Seq(seq);
        }
    }
}
