//! What changed between two moments.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    error::Result,
    paging::checked_limit,
    query::{
        changes::{changes_of_entry, object_action},
        events::event_view,
        quota::share_figures,
    },
    reader::Review,
};
use crate::{
    api::{Diff, DiffQuery, EventTally, LimitDiff, ObjectChange, ObjectDiff, ShareDiff},
    model::{Event, ObjectKey, QueueName, QuotaNodeKey},
    state::State,
    store::projections::LoggedEvent,
};

/// How many events of each kind are listed unless the query says otherwise.
const DEFAULT_EVENTS: usize = 100;

/// The changes to objects, shares, limits and workloads between two moments.
pub fn diff(review: &Review<'_>, query: &DiffQuery) -> Result<Diff> {
    let (from, to) = review.span(query.from.as_ref(), query.to.as_ref(), None)?;
    let limit = checked_limit(query.limit, DEFAULT_EVENTS)?;
    let before = review.reader.state_at(from.seq)?;
    let after = review.reader.state_at(to.seq)?;
    let mut diff = Diff {
        from,
        to,
        objects: Vec::new(),
        shares: moved_shares(&before, &after),
        limits: moved_limits(&before, &after),
        admitted: EventTally::default(),
        preempted: EventTally::default(),
        finished: EventTally::default(),
        gaps: review.gaps(from.time, to.time)?,
    };

    let mut objects = before.objects().clone();
    let mut changes = BTreeMap::<ObjectKey, Vec<ObjectChange>>::new();
    for entry in review.entries(from.seq.next(), to.seq) {
        let entry = entry?;
        for change in changes_of_entry(&entry, &objects) {
            changes.entry(change.object.clone()).or_default().push(change);
        }
        for logged in LoggedEvent::all(entry) {
            match logged.event() {
                Event::ObjectApplied { manifest, .. } => objects.insert(manifest.clone()),
                Event::ObjectDeleted { object } => objects.remove(object),
                Event::WorkloadAdmitted { admission, .. } => {
                    count(review, &mut diff.admitted, &logged, Some(&admission.cluster_queue), limit);
                }
                Event::WorkloadPreempted(preempted) => {
                    count(review, &mut diff.preempted, &logged, Some(&preempted.cluster_queue), limit);
                }
                Event::WorkloadFinished { cluster_queue, .. } => {
                    count(review, &mut diff.finished, &logged, cluster_queue.as_ref(), limit);
                }
                _ => {}
            }
        }
    }
    for (key, changes) in changes {
        let overall = object_action(key.clone(), before.objects().get(&key), after.objects().get(&key));
        diff.objects.push(ObjectDiff { object: key, action: overall.action, fields: overall.fields, changes });
    }
    Ok(diff)
}

fn count(review: &Review<'_>, tally: &mut EventTally, logged: &LoggedEvent, queue: Option<&QueueName>, limit: usize) {
    tally.count += 1;
    if let Some(queue) = queue {
        *tally.by_queue.entry(queue.clone()).or_default() += 1;
    }
    if tally.items.len() < limit && review.visibility.sees_event(logged.event()) {
        let mut view = event_view(logged);
        review.concealer().event(&mut view);
        tally.items.push(view);
    }
}

fn moved_shares(before: &State, after: &State) -> Vec<ShareDiff> {
    let nodes: BTreeSet<&QuotaNodeKey> = before.nodes().chain(after.nodes()).map(|node| node.key()).collect();
    let diffs = nodes.into_iter().map(|node| ShareDiff {
        node: node.clone(),
        from: before.node(node).map(share_figures),
        to: after.node(node).map(share_figures),
    });
    diffs.filter(|diff| diff.from != diff.to).collect()
}

fn moved_limits(before: &State, after: &State) -> Vec<LimitDiff> {
    let mut levels = BTreeSet::new();
    for (name, pool) in before.pools().iter().chain(after.pools()) {
        levels.extend(pool.limits.keys().map(|level| (name, level)));
    }
    let diffs = levels.into_iter().map(|(pool, level)| {
        let limit = |state: &State| state.pools().get(pool)?.limits.get(level).copied();
        LimitDiff { pool: pool.clone(), level: level.clone(), from: limit(before), to: limit(after) }
    });
    diffs.filter(|diff| diff.from != diff.to).collect()
}
