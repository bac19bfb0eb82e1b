//! Posts Kubernetes Events, which `kubectl describe` shows.

use std::time::Duration;

use kube::api::PostParams;
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::timeout};

use crate::{
    daemon::wall,
    kube::client::{Cluster, Collection},
    model::{Millis, Time},
};

/// A longer message is cut, with an ellipsis.
const MAX_MESSAGE_CHARS: usize = 1000;
/// More Events than this do not wait to be posted.
const MAX_WAITING: usize = 65_536;
/// The most owners of a Workload that get its Events too. A group of pods can have thousands.
const MAX_OWNERS: usize = 3;
/// Within this time, the same Event is posted only once. The API server drops an Event after an hour.
pub(super) const REPEAT_INTERVAL: Millis = Millis::MINUTE.times(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// Something to tell the users of one object.
#[derive(Debug, Clone)]
pub(super) struct Notice {
    /// An `ObjectReference`.
    object: Value,
    pub is_warning: bool,
    reason: &'static str,
    pub message: String,
    /// When the change happened that this notice reports, if it reports one.
    changed_at: Option<Time>,
}

impl Notice {
    /// A notice about an object that the API server has.
    pub fn normal(object: &Value, reason: &'static str, message: String) -> Self {
        let metadata = &object["metadata"];
        let object = json!({
            "apiVersion": object["apiVersion"],
            "kind": object["kind"],
            "namespace": metadata["namespace"],
            "name": metadata["name"],
            "uid": metadata["uid"],
        });
        Self { object, is_warning: false, reason, message, changed_at: None }
    }

    /// Like [`Self::normal`], for something that is amiss.
    pub fn warning(object: &Value, reason: &'static str, message: String) -> Self {
        Self { is_warning: true, ..Self::normal(object, reason, message) }
    }

    /// This notice as the report of a change. It is posted even if the same was said a moment ago, so that an object's
    /// newest Event is true.
    pub fn of_change_at(self, time: Time) -> Self {
        Self { changed_at: Some(time), ..self }
    }

    /// This notice about a Workload, and the same about the job that owns it.
    pub fn with_owners(self, workload: &Value) -> Vec<Self> {
        let owners = workload["metadata"]["ownerReferences"].as_array().into_iter().flatten().take(MAX_OWNERS);
        let of_owner = |owner: &Value| {
            let mut object = self.object.clone();
            for field in ["apiVersion", "kind", "name", "uid"] {
                object[field] = owner[field].clone();
            }
            Self { object, ..self.clone() }
        };
        let mut notices: Vec<Self> = owners.map(of_owner).collect();
        notices.push(self);
        notices
    }

    /// The object as `Kind/name`.
    pub fn subject(&self) -> String {
        let text = |field: &str| self.object[field].as_str().unwrap_or_default();
        format!("{}/{}", text("kind"), text("name"))
    }

    /// The Event. Its name follows from its message, so posting it again after a restart adds nothing.
    fn event(&self) -> Value {
        let now = wall();
        let identity = format!("{}{}{}", self.object["uid"], self.message, now.0 / REPEAT_INTERVAL.0);
        // Events of the same second are shown in the order of their names.
        let change = self.changed_at.map(|time| format!("{}.", time.0)).unwrap_or_default();
        let message = match self.message.char_indices().nth(MAX_MESSAGE_CHARS) {
            Some((end, _)) => format!("{}...", &self.message[..end]),
            None => self.message.clone(),
        };
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("fairlog.{change}{:.32}", blake3::hash(identity.as_bytes()).to_hex().as_str())},
            "involvedObject": self.object,
            "type": if self.is_warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "message": message,
            "source": {"component": "fairlog"},
            "firstTimestamp": now.whole_seconds(),
            "lastTimestamp": now.whole_seconds(),
            "count": 1,
        })
    }

    async fn post(&self, cluster: &Cluster) {
        let Ok(event) = serde_json::from_value(self.event()) else { return };
        // The Events of objects that have no namespace go into the default one.
        let events =
            cluster.namespaced_api(&Collection::EVENTS, self.object["namespace"].as_str().unwrap_or("default"));
        let cause = match timeout(CALL_TIMEOUT, events.create(&PostParams::default(), &event)).await {
            Ok(Ok(_)) => return,
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => return,
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        tracing::warn!(object = self.subject(), cause, "an Event could not be posted");
    }
}

/// Posts notices one at a time, beside the control loop, so that they hold up no job.
pub(super) struct EventPoster(mpsc::Sender<Notice>);

impl EventPoster {
    /// Starts a task that ends when the poster is dropped.
    pub fn start(cluster: Cluster) -> Self {
        let (sender, mut receiver) = mpsc::channel::<Notice>(MAX_WAITING);
        tokio::spawn(async move {
            while let Some(notice) = receiver.recv().await {
                notice.post(&cluster).await;
            }
        });
        Self(sender)
    }

    /// Puts notices in line to be posted.
    pub fn post(&self, notices: impl IntoIterator<Item = Notice>) {
        for notice in notices {
            if let Err(refused) = self.0.try_send(notice) {
                tracing::warn!(object = refused.into_inner().subject(), "an Event is dropped, because too many wait");
            }
        }
    }

    /// How many notices wait to be posted.
    pub fn waiting(&self) -> usize {
        MAX_WAITING - self.0.capacity()
    }
}
