//! Keeps a watch on a collection open, and reports the periods in which it was broken.
//!
//! The recorder must log those periods as gaps, which is why a broken watch is not silently retried.

use std::{pin::pin, time::Duration};

use futures_util::StreamExt;
use kube::{
    ResourceExt,
    api::{DynamicObject, WatchEvent, WatchParams},
};
use tokio::{
    sync::mpsc::Sender,
    time::{error::Elapsed, sleep, timeout},
};

use super::{
    cluster::{Cluster, FromApiObject, REQUEST_TIMEOUT, WatchPosition, describe_error},
    collection::{ApiKind, Collection},
};
use crate::{daemon::wall, model::Time};

/// The server is asked to end a watch after this long, so a much longer silence means a dead connection.
const WATCH_SECONDS: u32 = 60;
const MIN_BACKOFF: Duration = Duration::from_millis(200);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// A refusal arrives as the first watch event, so a watch counts as open again once none has come for this long.
const REFUSAL_WINDOW: Duration = Duration::from_millis(200);

/// A watch event, or a change in the health of the watch itself.
pub(crate) enum WatchUpdate<T> {
    /// An object was added or modified.
    Changed(T),
    /// An object was deleted. This is its last state.
    Deleted(T),
    /// The collection was listed again. Any object that is not among these is gone.
    Relisted(Vec<T>),
    /// The watch broke, and nothing has been heard from the server since the given time.
    Disconnected { since: Time },
    /// The watch is open again.
    Reconnected,
}

enum WatchError {
    /// The server no longer has what followed the resource version, or no longer serves the API version.
    Expired,
    Failed(String),
}

impl From<kube::Error> for WatchError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if matches!(status.code, 404 | 410) => Self::Expired,
            // After a restore from a backup, the server is behind the version that is asked for.
            kube::Error::Api(status) if status.message.contains("Too large resource version") => Self::Expired,
            other => Self::Failed(describe_error(other)),
        }
    }
}

impl From<Elapsed> for WatchError {
    fn from(_: Elapsed) -> Self {
        Self::Failed("the API server does not answer".into())
    }
}

/// A collection that has been listed, and is ready to be watched from there.
pub(crate) struct CollectionWatch {
    pub collection: Collection,
    pub position: WatchPosition,
}

impl CollectionWatch {
    /// Sends updates, each with the collection's kind, until their receiver is dropped.
    pub async fn run<T: FromApiObject>(self, cluster: Cluster, updates: Sender<(ApiKind, WatchUpdate<T>)>) {
        let Self { collection, position } = self;
        WatchTask { cluster, collection, position, updates, last_heard: wall(), is_disconnected: false }.run().await;
    }
}

/// The state of a running watch.
struct WatchTask<T> {
    cluster: Cluster,
    collection: Collection,
    position: WatchPosition,
    updates: Sender<(ApiKind, WatchUpdate<T>)>,
    last_heard: Time,
    is_disconnected: bool,
}

impl<T: FromApiObject> WatchTask<T> {
    async fn run(mut self) {
        let mut backoff = MIN_BACKOFF;
        while !self.updates.is_closed() {
            let Err(error) = self.watch_once().await else { continue };
            if !self.is_disconnected {
                self.is_disconnected = true;
                backoff = MIN_BACKOFF;
                self.send(WatchUpdate::Disconnected { since: self.last_heard }).await;
            }
            sleep(backoff).await;
            backoff = (backoff * 2).min(MAX_BACKOFF);
            match error {
                WatchError::Failed(cause) => {
                    tracing::warn!(plural = self.collection.plural, cause, "the watch is broken");
                }
                WatchError::Expired => self.relist().await,
            }
        }
    }

    async fn relist(&mut self) {
        let plural = self.collection.plural;
        match self.cluster.list(&self.collection).await {
            Err(cause) => tracing::warn!(plural, %cause, "the watch has expired, and the list fails"),
            Ok(listing) => {
                tracing::info!(plural, "the watch had expired, so they were listed again");
                self.position = listing.position;
                self.send(WatchUpdate::Relisted(listing.items)).await;
            }
        }
    }

    /// Makes one watch request, and passes its events on until the server ends it.
    async fn watch_once(&mut self) -> Result<(), WatchError> {
        let query = WatchParams {
            field_selector: self.collection.field_selector(),
            label_selector: self.collection.label_selector(),
            ..WatchParams::default().timeout(WATCH_SECONDS)
        };
        let api = self.position.api.clone();
        let resource_version = self.position.resource_version.clone();
        let mut events = pin!(timeout(REQUEST_TIMEOUT, api.watch(&query, &resource_version)).await??);
        loop {
            let wait = if self.is_disconnected { REFUSAL_WINDOW } else { REQUEST_TIMEOUT };
            match timeout(wait, events.next()).await {
                Ok(Some(event)) => self.handle(event?).await?,
                Ok(None) if self.is_disconnected => return Err(WatchError::Failed("it ends at once".into())),
                Ok(None) => {
                    self.last_heard = wall();
                    // A server that is shutting down ends every watch as soon as it begins.
                    sleep(MIN_BACKOFF).await;
                    return Ok(());
                }
                Err(_) if self.is_disconnected => {
                    self.last_heard = wall();
                    self.report_reconnected().await;
                }
                Err(elapsed) => return Err(elapsed.into()),
            }
        }
    }

    async fn handle(&mut self, event: WatchEvent<DynamicObject>) -> Result<(), WatchError> {
        match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                self.forward(object, WatchUpdate::Changed).await
            }
            WatchEvent::Deleted(object) => self.forward(object, WatchUpdate::Deleted).await,
            WatchEvent::Bookmark(bookmark) => self.advance_to(bookmark.metadata.resource_version),
            WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
        }
        Ok(())
    }

    async fn forward(&mut self, object: DynamicObject, as_update: fn(T) -> WatchUpdate<T>) {
        self.advance_to(object.resource_version().unwrap_or_default());
        if let Some(item) = T::from_api_object(object) {
            self.send(as_update(item)).await;
        }
        if self.is_disconnected {
            self.report_reconnected().await;
        }
    }

    fn advance_to(&mut self, resource_version: String) {
        self.position.resource_version = resource_version;
        self.last_heard = wall();
    }

    async fn report_reconnected(&mut self) {
        self.is_disconnected = false;
        self.send(WatchUpdate::Reconnected).await;
    }

    async fn send(&self, update: WatchUpdate<T>) {
        // This fails only if the receiver is gone, and then `run` ends.
        let _ = self.updates.send((self.collection.kind, update)).await;
    }
}
