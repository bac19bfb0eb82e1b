//! The jobs that were recently submitted to one quota tree, and how long each has run.

use std::{collections::HashMap, sync::Arc};

use crate::{
    model::{Event, Millis, QuotaNodeKey, Seq, Submission, Time, WorkloadKey},
    review::{Result, Review},
    state::State,
};

/// How far back the log is read.
const MAX_AGE: Millis = Millis::DAY.times(14);
/// The most events that are read.
const MAX_EVENTS: u64 = 40_000;
/// A shorter past says nothing about the rate of arrivals.
pub(super) const SHORTEST_REPLAY: Millis = Millis::HOUR;

/// One recently submitted workload.
pub(super) struct PastJob {
    pub submission: Arc<Submission>,
    pub submitted_seq: Seq,
    pub submitted_at: Time,
    /// When the workload was first admitted.
    pub started_at: Option<Time>,
    /// The sum of the runs that have ended.
    pub work: Millis,
    pub is_finished: bool,
    running_since: Option<Time>,
}

/// The recent submissions of one tree, the oldest first. Those that were withdrawn before they ran are left out.
pub(super) struct RecentPast {
    pub since: Time,
    pub until: Time,
    pub jobs: Vec<PastJob>,
}

impl RecentPast {
    /// Reads the log up to the event `known`, which is the last one by the time `until`.
    pub fn read(review: &Review<'_>, state: &State, known: Seq, until: Time, root: &QuotaNodeKey) -> Result<Self> {
        let first = review.seq_at(until - MAX_AGE)?.max(Seq(known.0.saturating_sub(MAX_EVENTS))).next();
        let is_in_tree = |submission: &Submission| {
            let local_queue = state.objects().local_queue(&submission.local_queue());
            let queue = local_queue.and_then(|spec| state.queue(&spec.cluster_queue));
            queue.is_some_and(|queue| queue.root().key() == root)
        };
        let mut past = Self { since: until, until, jobs: Vec::new() };
        if first > known {
            return Ok(past);
        }
        let mut live = HashMap::<WorkloadKey, usize>::new();
        for entry in review.entries(first, known) {
            let entry = entry?;
            past.since = past.since.min(entry.time);
            for (seq, event) in entry.numbered() {
                if let Event::WorkloadSubmitted { submission, .. } = event {
                    live.remove(&submission.key);
                    if is_in_tree(submission) {
                        live.insert(submission.key.clone(), past.jobs.len());
                        past.jobs.push(PastJob::new(submission.clone(), seq, entry.time));
                    }
                } else if let Some(&index) = event.workload().and_then(|key| live.get(key)) {
                    past.jobs[index].follow(event, entry.time);
                }
            }
        }
        past.jobs.retain(|job| job.started_at.is_some() || !job.is_finished);
        Ok(past)
    }

    /// Whether the past is long enough to stand for the arrivals to come.
    pub fn can_be_replayed(&self) -> bool {
        self.until - self.since >= SHORTEST_REPLAY
    }

    /// How long a live workload ran in its earlier runs, as far as the recent past shows.
    pub fn earlier_work(&self, submitted_seq: Seq) -> Millis {
        let index = self.jobs.binary_search_by_key(&submitted_seq, |job| job.submitted_seq);
        index.map_or(Millis::ZERO, |index| self.jobs[index].work)
    }
}

impl PastJob {
    fn new(submission: Arc<Submission>, submitted_seq: Seq, submitted_at: Time) -> Self {
        let work = Millis::ZERO;
        Self {
            submission,
            submitted_seq,
            submitted_at,
            started_at: None,
            work,
            is_finished: false,
            running_since: None,
        }
    }

    fn follow(&mut self, event: &Event, time: Time) {
        match event {
            Event::WorkloadAdmitted { .. } => {
                self.started_at.get_or_insert(time);
                self.running_since = Some(time);
            }
            Event::WorkloadPreempted(_) | Event::WorkloadEvicted { .. } | Event::WorkloadFinished { .. } => {
                self.work += self.running_since.take().map_or(Millis::ZERO, |since| time - since);
                self.is_finished |= matches!(event, Event::WorkloadFinished { .. });
            }
            _ => {}
        }
    }
}
