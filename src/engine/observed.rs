//! Logs what another scheduler did.

use super::{Command, Engine, Origin};
use crate::model::{Entry, Event, Seq, Time};

/// Further back than this many samples, a stretch that is filled in gets only one sample for each fact.
const MAX_FILLED_SAMPLES: i64 = 10_000;

/// One entry of an observed log.
#[derive(Debug, Clone)]
pub struct ObservedEvents {
    /// When to log it, if not now. Log time never goes back, so an earlier time is raised.
    pub at: Option<Time>,
    pub source_time: Option<Time>,
    pub origin: Origin,
    pub events: Vec<Event>,
}

impl ObservedEvents {
    /// The recorder's own remark.
    pub fn own(event: Event) -> Self {
        Self { at: None, source_time: None, origin: Origin::fairlog(), events: vec![event] }
    }
}

impl Engine {
    /// Gives the entry of a fact, after those of the samples that are due before it.
    pub fn observe(
        &mut self,
        now: Time,
        ObservedEvents { at, source_time, origin, mut events }: ObservedEvents,
    ) -> Vec<Entry> {
        let (time, mut entries) = (at.map_or(now, |at| at.min(now)), Vec::new());
        if self.state.seq() == Seq(0) {
            entries.extend(self.decide(time, &origin, Vec::new()).entry);
        }
        let horizon = now - self.state.policy().sampling_interval.times(MAX_FILLED_SAMPLES);
        while self.next_timer() <= time {
            let due = self.next_timer().max(horizon.min(time));
            entries.extend(self.decide(due, &Origin::fairlog(), Vec::new()).entry);
        }
        for (seq, event) in (self.state.seq().next().0..).zip(&mut events) {
            if let Event::WorkloadPreempted(preempted) = event {
                preempted.decision = Seq(seq);
            }
        }
        let entry = self.decide(time, &origin, vec![Command::Log(events)]).entry;
        entries.extend(entry.map(|entry| Entry { source_time, ..entry }));
        entries
    }
}
