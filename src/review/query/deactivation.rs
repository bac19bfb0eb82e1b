//! Finds out who made a workload inactive.

use super::workloads::workload_events;
use crate::{
    model::{Actor, Event, WorkloadKey},
    review::{error::Result, reader::Review},
};

/// How a live workload came to have `active: false`.
pub enum Deactivation {
    /// The workload was submitted that way.
    Submitted,
    /// The workload was active until this actor patched it.
    PatchedBy(Actor),
}

/// How a workload came to be inactive. Returns `None` if it is active, or not live.
pub fn deactivation(review: &Review<'_>, key: &WorkloadKey) -> Result<Option<Deactivation>> {
    let state = review.latest();
    let Some(workload) = state.workload(key).filter(|workload| !workload.active) else { return Ok(None) };
    let mut deactivation = Deactivation::Submitted;
    let mut was_active = workload.submission.active;
    for logged in workload_events(review, key, state.seq())? {
        if let Event::WorkloadUpdated { active, .. } = *logged.event() {
            if was_active && !active {
                deactivation = Deactivation::PatchedBy(logged.entry().actor.clone());
            }
            was_active = active;
        }
    }
    Ok(Some(deactivation))
}
