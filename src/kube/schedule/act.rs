//! Takes one job's next step.

use std::{sync::Arc, time::Duration};

use kube::api::{ListParams, Patch, PatchParams};
use serde_json::{Value, json};
use tokio::task::block_in_place;
use uuid::Uuid;

use super::{
    Mirror,
    job::{Identity, Job},
    kind::JobKind,
    kind_named,
    notices::Notice,
    origin,
    step::JobAction,
};
use crate::{
    daemon::{Daemon, WriteError},
    engine::{Command, WorkloadTarget},
    kube::{
        Cluster, KubeError, Result,
        cluster::{Source, cause},
    },
    model::{Submission, WorkloadKey},
    state::Workload,
};

/// The Job controller may be making pods while a suspension reaches it, so one look that finds none is not enough.
const SECOND_LOOK: Duration = Duration::from_millis(500);
const PODS_PAUSE: Duration = Duration::from_secs(1);
const REFUSED_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct Actor<'a> {
    pub cluster: &'a Cluster,
    pub daemon: &'a Daemon,
    pub mirror: &'a Mirror,
}

/// When to look at a job again, even if nothing is heard of it.
#[derive(Clone, Copy)]
pub(super) struct Again {
    pub after: Duration,
    /// The attempt under which it has just been found without pods.
    pub found_idle: Option<u32>,
}

impl Again {
    pub fn after(after: Duration) -> Option<Self> {
        Some(Self { after, found_idle: None })
    }
}

impl From<kube::Error> for KubeError {
    fn from(error: kube::Error) -> Self {
        Self::Call(cause(error))
    }
}

impl Actor<'_> {
    pub async fn act(&self, key: &WorkloadKey, found_idle: Option<u32>) -> Result<Option<Again>> {
        let look = || self.daemon.projections().peek(|state| (state.workload(key).cloned(), state.shared_objects()));
        let ((workload, objects), cached) = (block_in_place(look)?, self.mirror.jobs.get(key));
        let identity = match &workload {
            Some(workload) => Identity::of_workload(&workload.submission),
            None => cached.map(Identity::of_object),
        };
        let Some((kind, identity)) = identity.and_then(|it| Some((kind_named(&it.kind)?, it))) else { return Ok(None) };
        let next = |object| {
            JobAction::next(
                Option::map(object, |object| Job { kind, object }),
                workload.as_ref(),
                &objects,
                &self.mirror.defaults,
            )
        };
        if next(cached).is_none() {
            return Ok(None);
        }

        // The mirror can be behind even our own last patch. It is good enough for doing nothing, and for no more.
        let api = self.cluster.within(&kind.source(), &identity.namespace);
        let object =
            api.get_opt(&identity.name).await?.map(|it| json!(it)).filter(|it| it["metadata"]["uid"] == *identity.uid);
        let Some(step) = next(object.as_ref()) else { return Ok(None) };
        let (job, attempt) =
            (object.as_ref().map(|object| Job { kind, object }), Some(workload.as_ref().map_or(0, |it| it.attempt)));
        if step.needs_no_pods(workload.as_ref()) {
            let has_ended = job.is_some_and(|job| job.progress().outcome.is_some());
            if self.has_pods(kind, &identity, job).await? {
                return Ok(Again::after(PODS_PAUSE));
            } else if !has_ended && found_idle != attempt {
                return Ok(Some(Again { after: SECOND_LOOK, found_idle: attempt }));
            }
        }

        let (api, name, params) =
            (&api, &identity.name, &PatchParams { field_manager: Some("fairlog".into()), ..PatchParams::default() });
        let warn = async |reason, text: String| Notice::warning(&identity, reason, text).post(self.cluster).await;
        // A conflict means that the job has just changed. The next step then sees how.
        let outcome = async |patched: kube::Result<_>| match patched {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
            Err(kube::Error::Api(status)) if matches!(status.code, 403 | 422) => {
                warn("PatchRefused", format!("fairlog could not change this Job: {}", status.message)).await;
                Err(KubeError::Call(status.message))
            }
            patched => Ok(patched.map(|_| true)?),
        };
        let patch = async |patch: Value| {
            self.daemon.confirm().await?;
            outcome(api.patch(name, params, &Patch::Merge(patch)).await).await
        };
        match (step, job, workload.as_ref().map(target)) {
            (JobAction::Suspend(why), Some(job), _) => {
                if let (true, Some(why)) = (patch(job.stop()).await?, why) {
                    warn("NotAdmitted", why.into()).await;
                }
            }
            (JobAction::Start(start), ..) => _ = patch(start).await?,
            (JobAction::Restore, Some(job), _) => match kind.unlock(job.object) {
                Some(status) => _ = outcome(api.patch_status(name, params, &Patch::Merge(status)).await).await?,
                None => _ = patch(job.restore()).await?,
            },
            (JobAction::Submit(wanted), ..) => {
                let submit = Command::Submit(Arc::new(Submission { uid: Uuid::new_v4(), ..*wanted }));
                match self.daemon.write(origin(), submit).await {
                    Err(refusal @ (WriteError::Refused(_) | WriteError::QueueFull(_))) => {
                        warn("NotQueued", refusal.to_string()).await;
                        return Ok(Again::after(REFUSED_PAUSE));
                    }
                    written => _ = written?,
                }
            }
            (JobAction::Unreadable(problem), ..) => {
                warn("NotQueued", problem).await;
                return Ok(None);
            }
            (JobAction::Release, _, Some(target)) => _ = self.daemon.write(origin(), Command::Release(target)).await?,
            (JobAction::Finish(outcome), _, Some(target)) => {
                _ = self.daemon.write(origin(), Command::Finish { target, outcome }).await?
            }
            _ => return Ok(None),
        }
        // A job that is still suspended gets no new pods, so the next step need not look twice.
        Ok(Some(Again {
            after: Duration::ZERO,
            found_idle: found_idle.filter(|_| job.is_some_and(|job| job.progress().suspended)),
        }))
    }

    /// A pod that is being deleted still has its GPUs.
    async fn has_pods(&self, kind: &dyn JobKind, identity: &Identity, job: Option<Job<'_>>) -> Result<bool> {
        if job.is_some_and(|job| !job.is_being_deleted() && job.progress().outcome.is_none() && job.progress().has_pods)
        {
            return Ok(true);
        }
        let query = ListParams::default().labels(&kind.pod_selector(&identity.uid, job.map(|job| job.object)));
        let pods = self.cluster.within(&Source::v1("", "Pod", "pods"), &identity.namespace);
        Ok(!pods.list_metadata(&query.fields("status.phase!=Succeeded,status.phase!=Failed")).await?.items.is_empty())
    }
}

fn target(workload: &Workload) -> WorkloadTarget {
    WorkloadTarget { key: workload.key().clone(), uid: Some(workload.submission.uid), attempt: Some(workload.attempt) }
}
