//! Tells apart the workloads that have had one name.

use std::sync::Arc;

use uuid::Uuid;

use crate::{
    model::{Event, Outcome, Seq, Submission, Time, WorkloadKey},
    review::{error::Result, reader::Review},
    store::projections::{Direction, IndexTerm},
};

/// One of the workloads of a name.
pub struct Namesake {
    /// What was submitted.
    pub submission: Arc<Submission>,
    /// When that was.
    pub submitted_at: Time,
    /// How it ended, if it has.
    pub outcome: Option<Outcome>,
}

/// The last `limit` workloads that have had a name up to the event `end`, newest first. None that may not be seen is listed.
pub fn namesakes(review: &Review<'_>, key: &WorkloadKey, end: Seq, limit: usize) -> Result<Vec<Namesake>> {
    let mut events = review.find(IndexTerm::Workload(key), Seq::FIRST..=end, Direction::NewestFirst);
    let mut found = Vec::new();
    let mut last_outcome = None;
    while review.visibility.sees(key)
        && found.len() < limit
        && let Some(logged) = events.next().transpose()?
    {
        if let Event::WorkloadFinished { outcome, .. } = logged.event() {
            last_outcome = Some(*outcome);
        } else if let Event::WorkloadSubmitted { submission, .. } = logged.event() {
            found.push(Namesake {
                submission: submission.clone(),
                submitted_at: logged.time(),
                outcome: last_outcome.take(),
            });
        }
    }
    Ok(found)
}

/// The uid of the workload that had a name at the event `seq`.
pub fn uid_at(review: &Review<'_>, key: &WorkloadKey, seq: Seq) -> Result<Option<Uuid>> {
    Ok(namesakes(review, key, seq, 1)?.pop().map(|namesake| namesake.submission.uid))
}
