//! Finds out who made a workload inactive.

use super::workloads::workload_events;
use crate::{
    model::{Actor, Event, UpdateCause, WorkloadKey},
    review::{error::Result, reader::Review},
};

/// All who have patched a workload to `active: false` since it was last active. `None` if it is active, or not live.
///
/// Every update of an inactive workload has `active: false`, so it counts only if it leaves the priority as it was.
pub fn deactivated_by(review: &Review<'_>, key: &WorkloadKey) -> Result<Option<Vec<Actor>>> {
    let state = review.latest();
    let Some(workload) = state.workload(key).filter(|workload| !workload.active) else { return Ok(None) };
    let mut actors = Vec::new();
    let (mut was_active, mut old_priority) = (workload.submission.active, None);
    for logged in workload_events(review, key, state.seq())? {
        if let Event::WorkloadSubmitted { priority, .. } = *logged.event() {
            old_priority = Some(priority);
        } else if let Event::WorkloadUpdated { active, priority, cause, .. } = *logged.event() {
            if active {
                actors.clear();
            } else if was_active || (cause == UpdateCause::Owner && old_priority == Some(priority)) {
                actors.push(logged.entry().actor.clone());
            }
            (was_active, old_priority) = (active, Some(priority));
        }
    }
    Ok(Some(actors))
}
