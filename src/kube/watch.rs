//! Follows a collection for good, and says when it could not.

use std::{pin::pin, time::Duration};

use futures_util::StreamExt;
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, WatchEvent, WatchParams},
};
use tokio::{sync::mpsc::Sender, time::timeout};

use super::{
    Cluster,
    cluster::{PATIENCE, Seen, Source, cause},
};
use crate::{daemon::wall, model::Time};

/// The server ends a watch after this long, so silence for much longer is a dead connection.
const WATCH_SECONDS: u32 = 60;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub(super) enum News<T> {
    Changed(T),
    Deleted(T),
    /// All that there is. What is not among them is gone.
    Listed(Vec<T>),
    /// Nothing has been heard since this time.
    Lost(Time),
    /// The watch is open again.
    Back,
}

enum Break {
    /// The server no longer has what followed the resource version, or no longer serves that API version.
    Expired,
    Failed(String),
}

impl From<kube::Error> for Break {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if matches!(status.code, 404 | 410) => Self::Expired,
            // After a restore, the server is behind the version that is asked for.
            kube::Error::Api(status) if status.message.contains("Too large resource version") => Self::Expired,
            other => Self::Failed(cause(other)),
        }
    }
}

pub(super) struct Watch {
    pub source: Source,
    pub api: Api<DynamicObject>,
    /// Opaque: it is only ever handed back.
    pub version: String,
}

struct Follower<T> {
    watch: Watch,
    news: Sender<(&'static str, News<T>)>,
    heard: Time,
    lost: bool,
}

impl Watch {
    /// Sends news, each with its kind, for as long as anybody takes it.
    pub async fn follow<T: Seen>(self, cluster: Cluster, news: Sender<(&'static str, News<T>)>) {
        let mut follower = Follower { watch: self, news, heard: wall(), lost: false };
        let mut pause = FIRST_PAUSE;
        while !follower.news.is_closed() {
            let Err(broken) = follower.watch_once().await else { continue };
            let plural = follower.watch.source.plural;
            if !std::mem::replace(&mut follower.lost, true) {
                pause = FIRST_PAUSE;
                follower.send(News::Lost(follower.heard)).await;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
            match broken {
                Break::Failed(cause) => tracing::warn!(plural, cause, "the watch is broken"),
                Break::Expired => match cluster.list(&follower.watch.source).await {
                    Err(cause) => tracing::warn!(plural, %cause, "the watch has expired, and the list fails"),
                    Ok(listing) => {
                        tracing::info!(plural, "the watch had expired, so they were listed again");
                        (follower.watch.api, follower.watch.version) = (listing.api, listing.version);
                        follower.send(News::Listed(listing.items)).await;
                    }
                },
            }
        }
    }
}

impl<T: Seen> Follower<T> {
    async fn send(&self, news: News<T>) {
        let _ = self.news.send((self.watch.source.kind, news)).await;
    }

    async fn watch_once(&mut self) -> Result<(), Break> {
        let silent = |_| Break::Failed("the API server does not answer".into());
        let (field_selector, label_selector) =
            (self.watch.source.field_selector(), self.watch.source.label.map(Into::into));
        let query = WatchParams { field_selector, label_selector, ..WatchParams::default().timeout(WATCH_SECONDS) };
        let api = self.watch.api.clone();
        let version = self.watch.version.clone();
        let mut events = pin!(timeout(PATIENCE, api.watch(&query, &version)).await.map_err(silent)??);
        loop {
            // A refusal comes as the first event, so a watch counts as open only once none has come for a moment.
            let event = match timeout(if self.lost { FIRST_PAUSE } else { PATIENCE }, events.next()).await {
                Err(_) if self.lost => {
                    (self.lost, self.heard) = (false, wall());
                    self.send(News::Back).await;
                    continue;
                }
                waited => waited.map_err(silent)?,
            };
            let Some(event) = event else {
                if self.lost {
                    return Err(Break::Failed("it ends at once".into()));
                }
                self.heard = wall();
                // A server that is shutting down ends every watch as soon as it begins.
                tokio::time::sleep(FIRST_PAUSE).await;
                return Ok(());
            };
            let (object, news): (_, fn(T) -> News<T>) = match event? {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, News::Changed),
                WatchEvent::Deleted(object) => (object, News::Deleted),
                WatchEvent::Error(status) => return Err(kube::Error::Api(status).into()),
                WatchEvent::Bookmark(bookmark) => {
                    (self.watch.version, self.heard) = (bookmark.metadata.resource_version, wall());
                    continue;
                }
            };
            (self.watch.version, self.heard) = (object.resource_version().unwrap_or_default(), wall());
            if let Some(sighting) = T::of(object) {
                self.send(news(sighting)).await;
            }
            if std::mem::take(&mut self.lost) {
                self.send(News::Back).await;
            }
        }
    }
}
