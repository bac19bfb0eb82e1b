//! Writes an admission or an eviction to a Workload's status, as Kueue's own scheduler would.
//!
//! Kueue later takes an admission away by leaving it out of a server-side apply. That works only if the admission belongs to
//! Kueue's field manager, so fairlog writes under that name, and repeats all else that belongs to it.

use std::time::Duration;

use kube::api::{Patch, PatchParams};
use serde_json::{Map, Value, json};
use tokio::time::{sleep, timeout};

use super::cache::resource_version;
use crate::{
    kube::client::{Cluster, Collection, describe_error},
    model::{Admission, PreemptionReason, Time, WorkloadKey},
};

const FIELD_MANAGER: &str = "kueue-admission";
/// The field and the condition of the status that belong to Kueue's other field managers.
const OTHERS_FIELD: &str = "reclaimablePods";
const OTHERS_CONDITION: &str = "WaitingForReplacementPods";
/// The message of a `PodsReady` condition that fairlog has written.
pub(super) const NOT_READY_MESSAGE: &str = "Its pods have yet to start";
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// One of a Workload's conditions.
pub(super) fn condition<'a>(workload: &'a Value, kind: &str) -> Option<&'a Value> {
    workload["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
}

/// A new status for the version of a Workload that it was made from.
pub(super) struct StatusPatch<'a> {
    workload: &'a Value,
    status: Map<String, Value>,
    conditions: Vec<Value>,
}

impl<'a> StatusPatch<'a> {
    fn unchanged(workload: &'a Value) -> Self {
        let mut status = workload["status"].as_object().cloned().unwrap_or_default();
        status.remove(OTHERS_FIELD);
        let mut conditions = workload["status"]["conditions"].as_array().cloned().unwrap_or_default();
        conditions.retain(|condition| condition["type"] != OTHERS_CONDITION);
        Self { workload, status, conditions }
    }

    /// Reserves quota and admits in one write, because Kueue takes a mere reservation in a held queue away again.
    ///
    /// The reservation has the time of the decision, by which the recorder knows the run. The admission has the present
    /// time, from which Kueue counts its timeouts.
    pub fn admission(workload: &'a Value, admission: &Admission, decided_at: Time, now: Time) -> Self {
        let mut patch = Self::unchanged(workload);
        let queue = &admission.cluster_queue;
        patch.status.remove("resourceRequests");
        patch
            .status
            .insert("admission".into(), json!({"clusterQueue": queue, "podSetAssignments": admission.pod_sets}));
        patch.set("QuotaReserved", true, "QuotaReserved", &format!("fairlog gave it quota in {queue}"), decided_at);
        patch.set("Admitted", true, "Admitted", "fairlog admitted it", now);
        for kind in ["Evicted", "Preempted"] {
            if let Some(earlier) = condition(workload, kind).filter(|earlier| earlier["status"] == "True") {
                let message = format!("Previously: {}", earlier["message"].as_str().unwrap_or_default());
                patch.set(kind, false, "QuotaReserved", &message, now);
            }
        }
        patch
    }

    /// Says that the pods are not ready, unless Kueue has said so.
    pub fn add_readiness(&mut self, now: Time) {
        if condition(self.workload, "PodsReady").is_none() {
            self.set("PodsReady", false, "WaitForStart", NOT_READY_MESSAGE, now);
        }
    }

    /// Makes Kueue stop the job and queue the Workload again.
    pub fn preemption(workload: &'a Value, reason: PreemptionReason, message: &str, now: Time) -> Self {
        let mut patch = Self::unchanged(workload);
        patch.set("Evicted", true, "Preempted", message, now);
        patch.set("Preempted", true, reason.as_str(), message, now);

        let mut evictions = workload["status"]["schedulingStats"]["evictions"].as_array().cloned().unwrap_or_default();
        let earlier =
            evictions.iter().position(|item| item["reason"] == "Preempted").map(|index| evictions.remove(index));
        let count = earlier.and_then(|item| item["count"].as_i64()).unwrap_or(0).saturating_add(1);
        evictions.push(json!({"reason": "Preempted", "underlyingCause": "", "count": count}));
        patch.status.insert("schedulingStats".into(), json!({"evictions": evictions}));
        patch
    }

    fn set(&mut self, kind: &str, is_true: bool, reason: &str, message: &str, time: Time) {
        self.conditions.retain(|condition| condition["type"] != kind);
        self.conditions.push(json!({
            "type": kind,
            "status": if is_true { "True" } else { "False" },
            "reason": reason,
            "message": message,
            "lastTransitionTime": time.whole_seconds(),
            "observedGeneration": self.workload["metadata"]["generation"],
        }));
    }

    /// The body of the request.
    pub fn finish(mut self) -> Value {
        self.status.insert("conditions".into(), self.conditions.into());
        let metadata = &self.workload["metadata"];
        json!({
            "apiVersion": self.workload["apiVersion"],
            "kind": "Workload",
            "metadata": {
                "namespace": metadata["namespace"],
                "name": metadata["name"],
                "uid": metadata["uid"],
                "resourceVersion": metadata["resourceVersion"],
            },
            "status": self.status,
        })
    }
}

/// How a write ended.
pub(super) struct Written {
    /// The Workload's resource version afterwards, or 0 if it is gone.
    pub version: u64,
    /// Why the API server refused the write, unless that was only because the Workload had changed.
    pub outcome: Result<(), Option<String>>,
}

/// Writes a status. It returns only once it is known that the write has either happened or will not happen.
pub(super) async fn write(cluster: &Cluster, key: &WorkloadKey, patch: &Value) -> Written {
    let api = cluster.namespaced_api(&Collection::WORKLOADS, key.namespace());
    let parameters = PatchParams::apply(FIELD_MANAGER).force();
    let cause = match timeout(CALL_TIMEOUT, api.patch_status(key.name(), &parameters, &Patch::Apply(patch))).await {
        Ok(Ok(written)) => return Written { version: resource_version(&json!(written)), outcome: Ok(()) },
        Ok(Err(kube::Error::Api(status))) if matches!(status.code, 404 | 409) => {
            return Written { version: resource_version(patch).saturating_add(1), outcome: Err(None) };
        }
        Ok(Err(error)) => describe_error(error),
        Err(_) => "the API server does not answer".into(),
    };
    tracing::warn!(workload = %key, cause, "its status could not be written, and this will be tried again");
    // The write may have happened all the same.
    loop {
        sleep(RETRY_DELAY).await;
        if let Ok(Ok(workload)) = timeout(CALL_TIMEOUT, api.get_opt(key.name())).await {
            return Written { version: resource_version(&json!(workload)), outcome: Err(Some(cause)) };
        }
    }
}
