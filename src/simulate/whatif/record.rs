//! What the log shows of each workload's own nature: how much running it needs, and how quickly it stops.

use std::collections::HashMap;

use crate::{
    model::{Event, Millis, Outcome, Phase, ReleaseCause, Seq, Time, WorkloadKey},
    review::{Result, Review, ledger::Penalty},
    state::State,
};

pub(super) struct Record {
    /// By the event that submitted each.
    natures: HashMap<Seq, Nature>,
    /// The median over all stops, for a workload that was never seen to stop. `None` is the whole grace period.
    usual_stop: Option<Millis>,
    pub penalty: Penalty,
}

#[derive(Default)]
pub(super) struct Nature {
    pub end: End,
    /// The running time that it kept, counted from the admission under way at the fork.
    pub work: Millis,
    /// How long it waited for its first admission, if that came within the span.
    pub first_wait: Option<Millis>,
    /// How long each eviction took. `None` is the whole grace period.
    stops: Vec<Option<Millis>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum End {
    /// It had not finished by the end of the log.
    #[default]
    Unknown,
    /// Its work was done, or it failed.
    Completed(Outcome),
    /// Somebody ended it, at a time that does not depend on its progress.
    Withdrawn,
}

/// A workload while the log is read.
struct Live {
    age: Seq,
    phase: Phase,
    since: Time,
    /// What its last preemption cost. If it ends before it runs again, it had lost nothing.
    lost: Millis,
}

impl Record {
    /// Reads on past `last`, until every workload of the span has finished or the log ends.
    pub fn read(review: &Review<'_>, start: &State, from: Time, last: Seq, penalty: Penalty) -> Result<Self> {
        let at_start = start.workloads().iter().map(|it| {
            (it.key().clone(), Live { age: it.age, phase: it.phase(), since: it.since.min(from), lost: Millis::ZERO })
        });
        let mut live: HashMap<WorkloadKey, Live> = at_start.collect();
        let mut natures: HashMap<Seq, Nature> = live.values().map(|it| (it.age, Nature::default())).collect();
        for entry in review.entries(start.seq().next(), Seq(u64::MAX)) {
            let entry = entry?;
            if entry.first > last && live.is_empty() {
                break;
            }
            for (seq, event, key) in entry.numbered().filter_map(|(seq, event)| Some((seq, event, event.workload()?))) {
                if matches!(event, Event::WorkloadSubmitted { .. }) && seq <= last {
                    live.insert(
                        key.clone(),
                        Live { age: seq, phase: Phase::Pending, since: entry.time, lost: Millis::ZERO },
                    );
                }
                let Some(it) = live.get_mut(key) else { continue };
                if matches!(event, Event::WorkloadAdmitted { attempt: 1, .. }) && seq <= last {
                    natures.entry(it.age).or_default().first_wait = Some(entry.time - it.since);
                }
                it.observe(event, entry.time, natures.entry(it.age).or_default(), penalty);
                if it.phase == Phase::Finished {
                    live.remove(key);
                }
            }
        }
        let mut stops: Vec<Option<Millis>> = natures.values().flat_map(|nature| nature.stops.iter().copied()).collect();
        stops.sort_unstable_by_key(|stop| stop.unwrap_or(Millis::MAX));
        Ok(Self { natures, usual_stop: stops.get(stops.len() / 2).copied().flatten(), penalty })
    }

    pub fn nature(&self, age: Seq) -> &Nature {
        static UNSEEN: Nature = Nature { end: End::Unknown, work: Millis::ZERO, first_wait: None, stops: Vec::new() };
        self.natures.get(&age).unwrap_or(&UNSEEN)
    }

    /// How long a workload takes to stop at its nth eviction, from 0.
    pub fn stop(&self, age: Seq, nth: usize) -> Option<Millis> {
        let stops = &self.nature(age).stops;
        stops.get(nth).or(stops.last()).copied().unwrap_or(self.usual_stop)
    }

    pub fn natures(&self) -> impl Iterator<Item = (&Seq, &Nature)> {
        self.natures.iter()
    }

    pub fn unknown_lengths(&self) -> usize {
        self.natures.values().filter(|nature| nature.end == End::Unknown).count()
    }
}

impl Live {
    fn observe(&mut self, event: &Event, now: Time, nature: &mut Nature, penalty: Penalty) {
        let phase = match event {
            Event::WorkloadAdmitted { .. } => Phase::Admitted,
            // A record that was filled in can have an eviction without its run.
            Event::WorkloadPreempted(_) | Event::WorkloadEvicted { .. } if self.phase == Phase::Admitted => {
                Phase::Stopping
            }
            Event::WorkloadReleased { .. } => Phase::Pending,
            Event::WorkloadFinished { .. } => Phase::Finished,
            _ => return,
        };
        let (was, length) = (std::mem::replace(&mut self.phase, phase), now - std::mem::replace(&mut self.since, now));
        if was == Phase::Admitted {
            nature.work += length;
        }
        match event {
            Event::WorkloadAdmitted { .. } => nature.work = nature.work - std::mem::take(&mut self.lost),
            Event::WorkloadPreempted(_) => self.lost = penalty.lost(length),
            Event::WorkloadReleased { cause, .. } => {
                nature.stops.push((*cause == ReleaseCause::Owner).then_some(length))
            }
            Event::WorkloadFinished { outcome, .. }
                if was == Phase::Pending || matches!(outcome, Outcome::Deleted | Outcome::LeaseExpired) =>
            {
                nature.end = End::Withdrawn
            }
            Event::WorkloadFinished { outcome, .. } => nature.end = End::Completed(*outcome),
            _ => {}
        }
    }
}
