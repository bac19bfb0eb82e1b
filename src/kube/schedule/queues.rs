//! Keeps the log's objects in line with the cluster's.

use std::collections::BTreeSet;

use tokio::task::block_in_place;

use super::{Mirror, origin};
use crate::{
    daemon::{Daemon, WriteError},
    engine::{Change, Command},
    kube::Result,
    model::{Kind, ObjectKey, Objects, Seq},
    review::Cancel,
    store::projections::{Direction, IndexTerm},
};

/// Returns whether all is in line. What is `supplied` with `-f` counts in place of the cluster's.
pub(super) async fn bring_in_line(daemon: &Daemon, mirror: &Mirror, supplied: &BTreeSet<ObjectKey>) -> Result<bool> {
    let whole = block_in_place(|| difference(daemon, mirror, supplied))?;
    if whole.apply.is_empty() && whole.delete.is_empty() {
        return Ok(true);
    } else if attempt(daemon, whole.clone()).await?.is_none() {
        return Ok(whole.delete.is_empty());
    }
    // One that is refused, as a queue is that still holds quota, must not hold up the others.
    let deletions = whole.delete.into_iter().map(|key| Change { delete: vec![key], ..Change::default() });
    for change in
        whole.apply.into_iter().map(|object| Change { apply: vec![object], ..Change::default() }).chain(deletions)
    {
        if let Some(refusal) = attempt(daemon, change).await? {
            tracing::warn!(%refusal, "a change on the cluster must wait");
        }
    }
    Ok(false)
}

async fn attempt(daemon: &Daemon, change: Change) -> Result<Option<WriteError>> {
    match daemon.write(origin(), Command::Change(change)).await {
        Err(refusal @ WriteError::Refused(_)) => Ok(Some(refusal)),
        written => Ok(written.map(|_| None)?),
    }
}

fn difference(daemon: &Daemon, mirror: &Mirror, supplied: &BTreeSet<ObjectKey>) -> Result<Change> {
    let (review, mut change) = (daemon.review(Cancel::default())?, Change::default());
    let state = review.latest();
    for object in mirror.objects.iter().filter(|object| !supplied.contains(&object.key)) {
        // A LocalQueue cannot be pointed elsewhere, so one that is was deleted and made again.
        let points_to =
            |objects: &Objects| Some(objects.local_queue(&object.key.name.parse().ok()?)?.cluster_queue.clone());
        let was = points_to(state.objects()).filter(|_| object.key.kind == Kind::LocalQueue);
        if was.is_some_and(|was| Some(was) != points_to(&mirror.objects)) {
            change.delete.push(object.key.clone());
        } else if state.objects().get(&object.key) != Some(object) {
            change.apply.push(object.clone());
        }
    }
    let absent = state.objects().iter().map(|object| &object.key).filter(|key| mirror.objects.get(key).is_none());
    for key in absent.filter(|key| mirror.kinds.contains(&key.kind) && !supplied.contains(key)) {
        // What was applied over the API was never the cluster's to delete.
        let last = review
            .reader
            .find(IndexTerm::Object(key), Seq::FIRST..=state.seq(), Direction::NewestFirst)
            .next()
            .transpose()?;
        change.delete.extend(last.filter(|found| found.entry().actor == origin().actor).map(|_| key.clone()));
    }
    Ok(change)
}
