//! Finds workloads by a part of their name or of their owner's.

use std::collections::BTreeSet;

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
    let mut keys = Vec::new();
    for key in exact_names(&text, state).into_iter().filter(|key| review.visibility.sees(key)) {
        let was_submitted = review.find(IndexTerm::Workload(&key), past.clone(), Direction::NewestFirst).next();
        if was_submitted.transpose()?.is_some() {
            keys.push(key);
        }
    }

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

/// The workloads that a text could name exactly. A bare name could be in any namespace that has a LocalQueue.
fn exact_names(text: &str, state: &State) -> Vec<WorkloadKey> {
    let Ok(name) = text.parse::<LocalName>() else { return text.parse().into_iter().collect() };
    let local_queues = state.objects().of_kind(Kind::LocalQueue).filter_map(|object| object.key.name.split_once('/'));
    let namespaces: BTreeSet<&str> = local_queues.map(|(namespace, _)| namespace).collect();
    namespaces.into_iter().map(|namespace| WorkloadKey::new(namespace, &name)).collect()
}
