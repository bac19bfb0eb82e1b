//! Logs what another scheduler did.

use super::{Command, Engine, Origin};
use crate::model::{Entry, Event, LapseReason, Seq, Time};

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
    ///
    /// More may follow, so from here on nothing is scheduled until [`Self::schedule_handed_over_trees`] allows it again.
    pub fn observe(&mut self, now: Time, observed: ObservedEvents) -> Vec<Entry> {
        let ObservedEvents { at, source_time, origin, mut events } = observed;
        let time = at.map_or(now, |at| at.min(now));
        let mut entries = Vec::new();
        self.schedules_handed_over = false;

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
        self.name_holding_queue(&mut events);
        let changes_objects = events.iter().any(|event| event.object().is_some());
        if let Some(entry) = self.decide(time, &origin, vec![Command::LogEvents(events)]).entry {
            entries.push(Entry { source_time, ..entry });
        }
        if changes_objects {
            let lapses = Command::LogEvents(self.claims_handed_back());
            entries.extend(self.decide(time, &Origin::fairlog(), vec![lapses]).entry);
        }
        entries
    }

    /// Makes a finish name the queue in which the log has the workload hold quota. Whoever observed the finish may not
    /// know of fairlog's own admission.
    fn name_holding_queue(&self, events: &mut [Event]) {
        if let [Event::WorkloadFinished { workload, cluster_queue, .. }] = events
            && let Some(live) = self.state.workload(workload)
        {
            *cluster_queue = live.held().map(|admission| admission.cluster_queue.clone());
        }
    }

    /// Ends the claims in trees that are Kueue's again, where no cycle would ever serve them.
    fn claims_handed_back(&self) -> Vec<Event> {
        let claimants = self.state.claimants().filter(|workload| self.state.is_decided_by_kueue(workload));
        claimants
            .map(|workload| Event::ClaimLapsed { workload: workload.key().clone(), reason: LapseReason::NotQueued })
            .collect()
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
