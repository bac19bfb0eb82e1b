//! Finds the commands that ended while no daemon ran. The log has their quota as held until one was back.

use crate::{
    model::{Entry, Event, Millis, Seq, Time},
    review::{error::Result, reader::Review},
    state::State,
};

/// How long after a start of the daemon the news of its downtime is looked for.
const REPORTING_TIME: Millis = Millis::MINUTE.times(10);

/// A run whose command had ended before the log heard of that.
#[derive(Clone, Copy)]
pub(super) struct UnheardEnd {
    pub time: Time,
    /// The event that submitted the workload.
    pub submitted_seq: Seq,
}

/// The runs that ended between `state` and the entry after it, the earliest first, if that entry is a daemon's start.
///
/// The times are the owners' word, which is why they count only where the daemon cannot know better.
pub(super) fn ends_before(review: &Review<'_>, state: &State, next: &Entry) -> Result<Vec<UnheardEnd>> {
    let is_start = next.events.iter().any(|(_, event)| matches!(event, Event::DaemonStarted { .. }));
    if !is_start || state.workloads().iter().all(|workload| workload.command.is_none()) {
        return Ok(Vec::new());
    }
    let mut ends = Vec::new();
    for entry in review.entries(state.seq().next(), review.seq_at(next.time + REPORTING_TIME)?) {
        for (_, event) in &entry?.events {
            if let Event::CommandReported { workload, attempt, command } = event
                && let Some(time) = command.ended_at.filter(|time| (state.time()..next.time).contains(time))
                && let Some(workload) = state.workload(workload).filter(|workload| workload.attempt == *attempt)
            {
                ends.push(UnheardEnd { time, submitted_seq: workload.submitted_seq });
            }
        }
    }
    ends.sort_by_key(|end| end.time);
    Ok(ends)
}
