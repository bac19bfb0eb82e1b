//! Copies the cluster's queues, flavors and other objects into the log.

use std::collections::BTreeSet;

use tokio::task::block_in_place;

use super::{cache::ClusterCache, origin};
use crate::{
    daemon::{Daemon, WriteError},
    engine::ObjectChanges,
    kube::Result,
    model::{Kind, ObjectKey, Objects, Seq},
    review::{Cancel, Review},
    store::{
        StoreError,
        projections::{Direction, IndexTerm},
    },
};

/// Whether the log's objects are known to match the cluster's.
pub(super) enum SyncStatus {
    Complete,
    /// Some may still differ, so the sync must be run again.
    Incomplete,
}

/// Makes the log's objects match the cluster's, except for those that were `supplied` with `-f`.
pub(super) async fn sync(daemon: &Daemon, cache: &ClusterCache, supplied: &BTreeSet<ObjectKey>) -> Result<SyncStatus> {
    let (change, status_after) = block_in_place(|| difference(&daemon.review(Cancel::default())?, cache, supplied))?;
    if change.apply.is_empty() && change.delete.is_empty() {
        return Ok(status_after);
    }
    match daemon.change_objects(origin(), change.clone()).await {
        Ok(_) if change.delete.is_empty() => return Ok(status_after),
        // A LocalQueue that was deleted in order to be replaced has yet to be applied.
        Ok(_) => {}
        Err(WriteError::Refused(_)) => write_one_by_one(daemon, change).await?,
        Err(error) => return Err(error.into()),
    }
    Ok(SyncStatus::Incomplete)
}

/// Writes each part of a change alone. A refused part, such as deleting a queue that holds quota, then blocks no other.
async fn write_one_by_one(daemon: &Daemon, change: ObjectChanges) -> Result<()> {
    let applies =
        change.apply.into_iter().map(|object| ObjectChanges { apply: vec![object], ..ObjectChanges::default() });
    let deletions =
        change.delete.into_iter().map(|key| ObjectChanges { delete: vec![key], ..ObjectChanges::default() });
    for part in applies.chain(deletions) {
        match daemon.change_objects(origin(), part).await {
            Ok(_) => {}
            Err(refusal @ WriteError::Refused(_)) => tracing::warn!(%refusal, "a change on the cluster must wait"),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// The change that takes the log's objects towards the cluster's, and whether it is all that is to be done.
fn difference(
    review: &Review<'_>,
    cache: &ClusterCache,
    supplied: &BTreeSet<ObjectKey>,
) -> Result<(ObjectChanges, SyncStatus)> {
    let logged = review.latest().objects();
    let mut change = ObjectChanges::default();
    for object in cache.objects.iter().filter(|object| !supplied.contains(&object.key)) {
        if is_recreated_local_queue(&object.key, logged, &cache.objects) {
            change.delete.push(object.key.clone());
        } else if logged.get(&object.key) != Some(object) {
            change.apply.push(object.clone());
        }
    }
    let mut status_after = SyncStatus::Complete;
    for key in logged.iter().map(|object| &object.key) {
        let is_absent = cache.served_kinds.contains(&key.kind) && cache.objects.get(key).is_none();
        if !is_absent || supplied.contains(key) {
            continue;
        }
        match was_last_written_by_controller(review, key) {
            Ok(true) => change.delete.push(key.clone()),
            // An object that was applied through fairlog's API is not the cluster's to delete.
            Ok(false) => {}
            // Only the deletion waits for the index, and not the other changes.
            Err(StoreError::Rebuilding { .. }) => status_after = SyncStatus::Incomplete,
            Err(error) => return Err(error.into()),
        }
    }
    Ok((change, status_after))
}

/// A LocalQueue's ClusterQueue cannot be changed, so one that points elsewhere was deleted and created again.
fn is_recreated_local_queue(key: &ObjectKey, logged: &Objects, on_cluster: &Objects) -> bool {
    if key.kind != Kind::LocalQueue {
        return false;
    }
    let Ok(name) = key.name.parse() else { return false };
    let Some(old) = logged.local_queue(&name) else { return false };
    on_cluster.local_queue(&name).is_none_or(|new| new.cluster_queue != old.cluster_queue)
}

fn was_last_written_by_controller(review: &Review<'_>, key: &ObjectKey) -> std::result::Result<bool, StoreError> {
    let whole_log = Seq::FIRST..=review.latest().seq();
    let last_write =
        review.reader.find(IndexTerm::Object(key), whole_log, Direction::NewestFirst).next().transpose()?;
    Ok(last_write.is_some_and(|logged| logged.entry().actor == origin().actor))
}
