//! Finds workloads by a part of their name or of their owner's.

use std::collections::BTreeSet;

use super::namesakes::uid_at;
use crate::{
    model::{Event, EventType, Kind, LocalName, Seq, Submission, WorkloadKey},
    review::{error::Result, reader::Review},
    state::State,
    store::projections::{Direction, IndexTerm},
};

/// How many submissions a search for a part of a name goes back.
pub const SEARCH_DEPTH: usize = 20_000;

/// Workloads whose names or owners hold a text: those with exactly that name, then live ones, then recent ones.
pub fn search_workloads(review: &Review<'_>, text: &str, state: &State, limit: usize) -> Result<Vec<WorkloadKey>> {
    let text = text.trim().to_lowercase();
    let past = Seq::FIRST..=state.seq();
    let mut keys = workloads_named(review, &text, state)?;

    let consider = |keys: &mut Vec<WorkloadKey>, submission: &Submission| {
        let in_owner = || submission.owner.as_ref().is_some_and(|owner| owner.as_str().to_lowercase().contains(&text));
        let is_match =
            review.visibility.sees(&submission.key) && (submission.key.as_str().contains(&text) || in_owner());
        if is_match && !keys.contains(&submission.key) {
            keys.push(submission.key.clone());
        }
    };
    for workload in state.workloads().iter() {
        if keys.len() >= limit {
            return Ok(keys);
        }
        consider(&mut keys, &workload.submission);
    }
    let submissions = review.find(IndexTerm::Type(EventType::WorkloadSubmitted), past, Direction::NewestFirst);
    for logged in submissions.take(SEARCH_DEPTH) {
        if keys.len() >= limit {
            break;
        }
        if let Event::WorkloadSubmitted { submission, .. } = logged?.event() {
            consider(&mut keys, submission);
        }
    }
    Ok(keys)
}

/// The workloads that have had exactly this name, up to a state. A bare name may be that of one in each namespace.
pub fn workloads_named(review: &Review<'_>, text: &str, state: &State) -> Result<Vec<WorkloadKey>> {
    let mut keys = Vec::new();
    for key in exact_names(text, state) {
        if uid_at(review, &key, state.seq())?.is_some() {
            keys.push(key);
        }
    }
    Ok(keys)
}

/// The workloads that a text could name exactly. A bare name could be in any namespace that has a LocalQueue.
fn exact_names(text: &str, state: &State) -> Vec<WorkloadKey> {
    let Ok(name) = text.parse::<LocalName>() else { return text.parse().into_iter().collect() };
    let local_queues = state.objects().of_kind(Kind::LocalQueue).filter_map(|object| object.key.name.split_once('/'));
    let namespaces: BTreeSet<&str> = local_queues.map(|(namespace, _)| namespace).collect();
    namespaces.into_iter().map(|namespace| WorkloadKey::new(namespace, &name)).collect()
}
