//! Reconciles one job with its workload, by carrying out one action at a time.

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tokio::task::block_in_place;
use uuid::Uuid;

use super::{
    action::{JobAction, SuspendReason},
    cache::ClusterCache,
    job::{JobRef, ManagedJob, job_kind_named},
    job_client::{JobClient, PatchOutcome},
    origin,
    work_queue::Requeue,
};
use crate::{
    daemon::{Daemon, WorkloadChange, WriteError},
    engine::WorkloadTarget,
    kube::{Result, client::Cluster},
    model::{Submission, WorkloadKey},
    state::Workload,
};

/// The Job controller may be creating pods while a suspension reaches it, so one check that finds none is not enough.
const SECOND_POD_CHECK_DELAY: Duration = Duration::from_millis(500);
const POD_POLL_INTERVAL: Duration = Duration::from_secs(1);
const REFUSED_SUBMISSION_DELAY: Duration = Duration::from_secs(10);

/// Carries out the actions that make jobs and their workloads agree.
pub(super) struct JobReconciler<'a> {
    pub cluster: &'a Cluster,
    pub daemon: &'a Daemon,
    pub cache: &'a ClusterCache,
}

/// What came of an action that did not fail.
enum ActionOutcome {
    /// The job or its workload has changed, so another action may be due at once.
    Changed,
    /// The log refused the job's workload, but may accept it later.
    SubmissionRefused,
    /// Nothing can be done until the job changes.
    Stuck,
}

impl JobReconciler<'_> {
    /// Takes the next action for the job whose workload has, or would have, `key`. Returns whether to requeue the job.
    ///
    /// `podless_attempt` is what the job's last `Requeue` carried over.
    pub async fn reconcile(&self, key: &WorkloadKey, podless_attempt: Option<u32>) -> Result<Option<Requeue>> {
        let (workload, objects) = block_in_place(|| {
            self.daemon.projections().peek(|state| (state.workload(key).cloned(), state.shared_objects()))
        })?;
        let workload = workload.as_ref();
        let cached = self.cache.jobs.get(key);
        let job_ref = match workload {
            Some(workload) => JobRef::of_workload(&workload.submission),
            None => cached.map(JobRef::of_object),
        };
        let Some(job_ref) = job_ref else { return Ok(None) };
        let Some(kind) = job_kind_named(&job_ref.kind) else { return Ok(None) };

        // The cache can lag behind even this controller's last patch, so it is trusted only when it says to do nothing.
        let cached_job = cached.map(|object| ManagedJob { kind, object });
        if JobAction::next(cached_job, workload, &objects, &self.cache.pod_defaults).is_none() {
            return Ok(None);
        }
        let client = JobClient::new(self.cluster, kind, &job_ref);
        let current = client.get().await?;
        let job = current.as_ref().map(|object| ManagedJob { kind, object });
        let Some(action) = JobAction::next(job, workload, &objects, &self.cache.pod_defaults) else { return Ok(None) };

        if action.must_wait_for_pods(workload)
            && let Some(requeue) = wait_for_pods(&client, job, workload, podless_attempt).await?
        {
            return Ok(Some(requeue));
        }
        Ok(match self.carry_out(action, &client, job, workload).await? {
            ActionOutcome::Changed => {
                // A job that is still suspended gets no new pods, so the next action need not check twice.
                let is_suspended = job.is_some_and(|job| job.status().suspended);
                let podless_attempt = if is_suspended { podless_attempt } else { None };
                Some(Requeue { delay: Duration::ZERO, podless_attempt })
            }
            ActionOutcome::SubmissionRefused => Some(Requeue::after(REFUSED_SUBMISSION_DELAY)),
            ActionOutcome::Stuck => None,
        })
    }

    async fn carry_out(
        &self,
        action: JobAction,
        client: &JobClient<'_>,
        job: Option<ManagedJob<'_>>,
        workload: Option<&Workload>,
    ) -> Result<ActionOutcome> {
        match (action, job, workload) {
            (JobAction::Submit(submission), _, _) => return self.submit(client, submission).await,
            (JobAction::ReportUnreadable(problem), _, _) => {
                client.warn("NotQueued", problem).await;
                return Ok(ActionOutcome::Stuck);
            }
            (JobAction::Start(patch), _, _) => {
                self.patch_as_leader(client, patch).await?;
            }
            (JobAction::Suspend(reason), Some(job), _) => self.suspend(client, job, reason).await?,
            (JobAction::Restore, Some(job), _) => self.restore(client, job).await?,
            (JobAction::Release, _, Some(workload)) => {
                self.daemon.change_workload(origin(), target(workload), WorkloadChange::Release).await?;
            }
            (JobAction::Finish(outcome), _, Some(workload)) => {
                self.daemon.change_workload(origin(), target(workload), WorkloadChange::Finish(outcome)).await?;
            }
            // `JobAction::next` chooses no action for a job or a workload that does not exist.
            (JobAction::Suspend(_) | JobAction::Restore, None, _)
            | (JobAction::Release | JobAction::Finish(_), _, None) => return Ok(ActionOutcome::Stuck),
        }
        Ok(ActionOutcome::Changed)
    }

    async fn submit(&self, client: &JobClient<'_>, submission: Box<Submission>) -> Result<ActionOutcome> {
        let submission = Arc::new(Submission { uid: Uuid::new_v4(), ..*submission });
        match self.daemon.submit(origin(), submission).await {
            Ok(_) => Ok(ActionOutcome::Changed),
            Err(refusal @ (WriteError::Refused(_) | WriteError::QueueFull(_))) => {
                client.warn("NotQueued", refusal.to_string()).await;
                Ok(ActionOutcome::SubmissionRefused)
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn suspend(&self, client: &JobClient<'_>, job: ManagedJob<'_>, reason: SuspendReason) -> Result<()> {
        let outcome = self.patch_as_leader(client, job.suspend_patch()).await?;
        if outcome == PatchOutcome::Applied
            && let Some(warning) = reason.warning()
        {
            client.warn("NotAdmitted", warning.into()).await;
        }
        Ok(())
    }

    /// Unlocks the job's template if it is locked, and otherwise restores it. So a restore can take two reconciles.
    async fn restore(&self, client: &JobClient<'_>, job: ManagedJob<'_>) -> Result<()> {
        match job.unlock_patch() {
            Some(status_patch) => client.patch_status(status_patch).await?,
            None => self.patch_as_leader(client, job.restore_patch()).await?,
        };
        Ok(())
    }

    /// Patches a job, after making sure that no other daemon has taken over the log.
    async fn patch_as_leader(&self, client: &JobClient<'_>, patch: Value) -> Result<PatchOutcome> {
        self.daemon.confirm_leadership().await?;
        client.patch(patch).await
    }
}

/// Returns when to check again, unless the job is known to have no pods left.
///
/// A job that has ended needs one check that finds no pods. Any other needs two, under the same attempt.
async fn wait_for_pods(
    client: &JobClient<'_>,
    job: Option<ManagedJob<'_>>,
    workload: Option<&Workload>,
    podless_attempt: Option<u32>,
) -> Result<Option<Requeue>> {
    if client.has_pods(job).await? {
        return Ok(Some(Requeue::after(POD_POLL_INTERVAL)));
    }
    let attempt = workload.map_or(0, |workload| workload.attempt);
    let has_ended = job.is_some_and(|job| job.status().outcome.is_some());
    if has_ended || podless_attempt == Some(attempt) {
        return Ok(None);
    }
    Ok(Some(Requeue { delay: SECOND_POD_CHECK_DELAY, podless_attempt: Some(attempt) }))
}

/// Names a workload with its uid and attempt, so that a command cannot affect a later run.
fn target(workload: &Workload) -> WorkloadTarget {
    WorkloadTarget { key: workload.key().clone(), uid: Some(workload.submission.uid), attempt: Some(workload.attempt) }
}
