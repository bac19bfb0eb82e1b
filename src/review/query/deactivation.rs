//! Finds out who made a workload inactive, and in what role.

use super::workloads::workload_events;
use crate::{
    model::{Actor, Event, EventType, Role, Seq, TokenGrant, UpdateCause, WorkloadKey},
    review::{error::Result, reader::Review},
    store::{
        Keyring,
        projections::{Direction, IndexTerm, LoggedEvent},
    },
};

/// Whether a workload is active, and who may change that.
pub enum Activation {
    /// It is active, or not live.
    Active,
    /// It was submitted inactive, or only submitters have deactivated it.
    Paused,
    /// Somebody who was not a submitter at the time has deactivated it.
    Locked {
        /// The first such actor.
        by: Actor,
    },
}

/// Whether a workload is active now, and who may change that. `keyring` holds the present tokens.
pub fn activation(review: &Review<'_>, key: &WorkloadKey, keyring: &Keyring) -> Result<Activation> {
    let Some(deactivations) = deactivations(review, key)? else { return Ok(Activation::Active) };
    for logged in deactivations {
        let actor = &logged.entry().actor;
        if !was_submitter(review, actor, logged.seq(), keyring)? {
            return Ok(Activation::Locked { by: actor.clone() });
        }
    }
    Ok(Activation::Paused)
}

/// Whether an actor was a submitter at the event `seq`. A token's name can be used again for another role.
fn was_submitter(review: &Review<'_>, actor: &Actor, seq: Seq, keyring: &Keyring) -> Result<bool> {
    if TokenGrant::RESERVED.contains(&actor.as_str()) {
        return Ok(false);
    }
    // A salvaged store keeps tokens whose creation its log has lost, so a token that the log does not replace counts too.
    let token = keyring.0.iter().find(|token| token.permit.name.as_str() == actor.as_str());
    let mut role_of_token = token.map(|token| token.permit.role);
    let whole_log = Seq::FIRST..=review.latest().seq();
    for logged in review.find(IndexTerm::Type(EventType::TokenCreated), whole_log, Direction::NewestFirst) {
        let logged = logged?;
        if let Event::TokenCreated { name, role } = logged.event()
            && name.as_str() == actor.as_str()
        {
            if logged.seq() < seq {
                return Ok(*role == Role::Submitter && role_of_token.is_none_or(|role| role == Role::Submitter));
            }
            role_of_token = None;
        }
    }
    Ok(role_of_token == Some(Role::Submitter))
}

/// All patches of a workload to `active: false` since it was last active. `None` if it is active, or not live.
///
/// Every update of an inactive workload has `active: false`, so it counts only if it leaves the priority as it was.
fn deactivations(review: &Review<'_>, key: &WorkloadKey) -> Result<Option<Vec<LoggedEvent>>> {
    let state = review.latest();
    let Some(workload) = state.workload(key).filter(|workload| !workload.active) else { return Ok(None) };
    let mut patches = Vec::new();
    let (mut was_active, mut old_priority) = (workload.submission.active, None);
    for logged in workload_events(review, key, state.seq())? {
        if let Event::WorkloadSubmitted { priority, .. } = *logged.event() {
            old_priority = Some(priority);
        } else if let Event::WorkloadUpdated { active, priority, cause, .. } = *logged.event() {
            if active {
                patches.clear();
            } else if was_active || (cause == UpdateCause::Owner && old_priority == Some(priority)) {
                patches.push(logged);
            }
            (was_active, old_priority) = (active, Some(priority));
        }
    }
    Ok(Some(patches))
}
