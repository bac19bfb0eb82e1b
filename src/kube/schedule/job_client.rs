//! The requests to the API server that concern one job.

use kube::{
    Api,
    api::{DynamicObject, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{
    FIELD_MANAGER,
    events::JobEvent,
    job::{JobKind, JobRef, ManagedJob},
};
use crate::kube::{
    KubeError, Result,
    client::{Cluster, Collection},
};

/// Reads and patches one job on the cluster.
pub(super) struct JobClient<'a> {
    cluster: &'a Cluster,
    kind: &'a dyn JobKind,
    job: &'a JobRef,
    api: Api<DynamicObject>,
}

/// What became of a patch that the API server did not refuse.
#[derive(PartialEq, Eq)]
pub(super) enum PatchOutcome {
    Applied,
    /// The job had changed since it was read. The next reconcile sees how.
    Conflict,
}

impl<'a> JobClient<'a> {
    /// A client for a job, which need not exist any more.
    pub fn new(cluster: &'a Cluster, kind: &'a dyn JobKind, job: &'a JobRef) -> Self {
        Self { cluster, kind, job, api: cluster.namespaced_api(&kind.collection(), &job.namespace) }
    }

    /// Reads the job from the API server. Returns `None` if it is gone, even if another job now has its name.
    pub async fn get(&self) -> Result<Option<Value>> {
        let object = self.api.get_opt(&self.job.name).await?.map(|object| json!(object));
        Ok(object.filter(|object| object["metadata"]["uid"] == *self.job.uid))
    }

    /// Whether any pod of the job has yet to end. `job` is its current state, or `None` if it is gone.
    pub async fn has_pods(&self, job: Option<ManagedJob<'_>>) -> Result<bool> {
        if job.is_some_and(|job| job.reports_pods()) {
            return Ok(true);
        }
        // A job's status can leave out a pod that is being deleted, and such a pod still has its GPUs.
        let selector = self.kind.pod_selector(&self.job.uid, job.map(|job| job.object));
        let query = ListParams::default().labels(&selector).fields("status.phase!=Succeeded,status.phase!=Failed");
        let pods = self.cluster.namespaced_api(&Collection::PODS, &self.job.namespace);
        Ok(!pods.list_metadata(&query).await?.items.is_empty())
    }

    /// Applies a JSON merge patch to the job.
    pub async fn patch(&self, patch: Value) -> Result<PatchOutcome> {
        let response = self.api.patch(&self.job.name, &patch_params(), &Patch::Merge(patch)).await;
        self.patch_outcome(response).await
    }

    /// Applies a JSON merge patch to the job's status.
    pub async fn patch_status(&self, patch: Value) -> Result<PatchOutcome> {
        let response = self.api.patch_status(&self.job.name, &patch_params(), &Patch::Merge(patch)).await;
        self.patch_outcome(response).await
    }

    /// Posts a warning Event on the job.
    pub async fn warn(&self, reason: &'static str, message: String) {
        JobEvent::warning(self.job, reason, message).post(self.cluster).await;
    }

    async fn patch_outcome(&self, response: kube::Result<DynamicObject>) -> Result<PatchOutcome> {
        match response {
            Ok(_) => Ok(PatchOutcome::Applied),
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(PatchOutcome::Conflict),
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 422) => {
                self.warn("PatchRefused", format!("fairlog could not change this Job: {}", status.message)).await;
                Err(KubeError::Call(status.message))
            }
            Err(error) => Err(error.into()),
        }
    }
}

fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}
