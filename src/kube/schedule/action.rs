//! Chooses the next action for one job. It follows from the job and the log alone, so a crash at any point is harmless.

use serde_json::Value;

use super::job::{ManagedJob, PodDefaults};
use crate::{
    model::{Objects, Outcome, Phase, Submission},
    state::Workload,
};

/// One change to a job or to its workload that brings the two closer to agreeing.
#[derive(Debug, PartialEq)]
pub(super) enum JobAction {
    /// Submit a workload for the job. The submission has a nil uid.
    Submit(Box<Submission>),
    /// Tell the job's owner why no workload can be made of it.
    ReportUnreadable(String),
    /// Start the job with this patch.
    Start(Value),
    /// Suspend the job, which deletes its pods.
    Suspend(SuspendReason),
    /// Give back the quota of the evicted workload.
    Release,
    /// Undo what starting the job changed in it.
    Restore,
    /// End the workload.
    Finish(Outcome),
}

/// Why a running job must be suspended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum SuspendReason {
    Evicted,
    AdmissionMismatch,
    NotAdmitted,
}

impl SuspendReason {
    /// The warning to post on the job. An eviction needs none, because it is in the log and gets an Event from there.
    pub fn warning(self) -> Option<&'static str> {
        match self {
            Self::Evicted => None,
            Self::AdmissionMismatch => Some("It no longer matches its admission, so it is suspended"),
            Self::NotAdmitted => Some("It has no quota, so it is suspended until it is admitted"),
        }
    }
}

impl JobAction {
    /// The next action, or `None` if there is nothing to do. The job may be gone, and it may have no workload.
    pub fn next(
        job: Option<ManagedJob<'_>>,
        workload: Option<&Workload>,
        objects: &Objects,
        defaults: &PodDefaults,
    ) -> Option<Self> {
        let finish = |outcome| workload.is_some().then_some(Self::Finish(outcome));
        let Some(job) = job else { return finish(Outcome::Deleted) };
        let status = job.status();
        if let Some(outcome) = status.outcome {
            finish(outcome)
        } else if job.is_being_deleted() {
            finish(Outcome::Deleted)
        } else if workload.is_none() && !job.has_queue_label() {
            None
        } else if status.suspended {
            Self::for_suspended_job(job, workload, objects, defaults)
        } else {
            Self::for_running_job(job, workload)
        }
    }

    fn for_running_job(job: ManagedJob<'_>, workload: Option<&Workload>) -> Option<Self> {
        let Some(workload) = workload else { return Some(Self::Suspend(SuspendReason::NotAdmitted)) };
        match workload.phase() {
            Phase::Admitted if job.matches_admission(workload) => None,
            Phase::Admitted => Some(Self::Suspend(SuspendReason::AdmissionMismatch)),
            Phase::Stopping => Some(Self::Suspend(SuspendReason::Evicted)),
            Phase::Pending | Phase::Finished => Some(Self::Suspend(SuspendReason::NotAdmitted)),
        }
    }

    fn for_suspended_job(
        job: ManagedJob<'_>,
        workload: Option<&Workload>,
        objects: &Objects,
        defaults: &PodDefaults,
    ) -> Option<Self> {
        if workload.is_some_and(|workload| workload.phase() == Phase::Stopping) {
            return Some(Self::Release);
        }
        if job.needs_restoring() {
            return Some(Self::Restore);
        }
        let Some(workload) = workload else {
            return Some(match job.submission(defaults) {
                Ok(submission) => Self::Submit(Box::new(submission)),
                Err(problem) => Self::ReportUnreadable(problem),
            });
        };
        // A replacement for a paused workload would not be paused, so changes to its job wait.
        if !workload.active && job.has_queue_label() {
            return None;
        }
        let is_unchanged = job.submission(defaults).is_ok_and(|wanted| is_same_request(&wanted, &workload.submission));
        if !is_unchanged {
            // A submission cannot change. Once this workload is gone, the job is submitted again as it now is.
            Some(Self::Finish(Outcome::Deleted))
        } else if workload.phase() == Phase::Admitted {
            Some(Self::Start(job.start_patch(workload, objects)))
        } else {
            None
        }
    }

    /// Whether the action must wait until the job's pods are gone.
    pub fn must_wait_for_pods(&self, workload: Option<&Workload>) -> bool {
        match self {
            Self::Release | Self::Restore => true,
            Self::Finish(_) => workload.is_some_and(|workload| workload.held().is_some()),
            Self::Submit(_) | Self::ReportUnreadable(_) | Self::Start(_) | Self::Suspend(_) => false,
        }
    }
}

/// Whether two submissions are the same but for their uids and labels.
fn is_same_request(wanted: &Submission, submitted: &Submission) -> bool {
    wanted.same_body(&Submission { labels: wanted.labels.clone(), ..submitted.clone() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{JobAction::*, SuspendReason::*, *};
    use crate::kube::schedule::job::{
        QUEUE_LABEL,
        fixtures::{managed, new_job, objects, patched, started_job, workload},
    };

    fn next(job: Option<&Value>, workload: Option<&Workload>) -> Option<JobAction> {
        JobAction::next(job.map(managed), workload, &objects(), &PodDefaults::default())
    }

    /// The rows follow the table "Jobs" of docs/kubernetes.md.
    #[test]
    fn the_next_action_follows_from_the_job_and_its_workload() {
        let pending = workload(Phase::Pending);
        let admitted = workload(Phase::Admitted);
        let stopping = workload(Phase::Stopping);
        let mut paused = pending.clone();
        paused.active = false;
        let mut readmitted = admitted.clone();
        readmitted.attempt += 1;

        let new = new_job();
        let running = started_job();
        let with_queue = |job, queue: Value| patched(job, &json!({"metadata": {"labels": {QUEUE_LABEL: queue}}}));
        let with_pods = |job, count: u32| patched(job, &json!({"spec": {"parallelism": count}}));
        let ended =
            |how: &str| patched(&running, &json!({"status": {"conditions": [{"type": how, "status": "True"}]}}));
        let escaped = patched(&new, &json!({"spec": {"suspend": false}}));
        let suspended = patched(&running, &json!({"spec": {"suspend": true}}));
        let relabelled = patched(&new, &json!({"metadata": {"labels": {"team": "blue"}}}));
        let deleting = patched(&running, &json!({"metadata": {"deletionTimestamp": "2026-01-05T09:00:00Z"}}));

        let submit = Submit(Box::new(managed(&new).submission(&PodDefaults::default()).unwrap()));
        let start = Start(managed(&new).start_patch(&admitted, &objects()));
        let delete = || Some(Finish(Outcome::Deleted));
        let mismatch = || Some(Suspend(AdmissionMismatch));
        for (case, job, workload, expected) in [
            ("new", &new, None, Some(submit)),
            ("not for fairlog", &with_queue(&escaped, Value::Null), None, None),
            ("waiting", &new, Some(&pending), None),
            ("admitted", &new, Some(&admitted), Some(start)),
            ("running", &running, Some(&admitted), None),
            ("evicted", &running, Some(&stopping), Some(Suspend(Evicted))),
            ("evicted and suspended", &suspended, Some(&stopping), Some(Release)),
            ("released", &suspended, Some(&pending), Some(Restore)),
            ("suspended by hand", &suspended, Some(&admitted), Some(Restore)),
            ("created unsuspended", &escaped, None, Some(Suspend(NotAdmitted))),
            ("unsuspended while waiting", &escaped, Some(&pending), Some(Suspend(NotAdmitted))),
            ("unsuspended by another", &escaped, Some(&admitted), mismatch()),
            ("running under an earlier attempt", &running, Some(&readmitted), mismatch()),
            ("scaled up", &with_pods(&running, 5), Some(&admitted), mismatch()),
            ("scaled down", &with_pods(&running, 1), Some(&admitted), None),
            ("moved while running", &with_queue(&running, json!("other")), Some(&admitted), mismatch()),
            ("resized while waiting", &with_pods(&new, 5), Some(&pending), delete()),
            ("resized while paused", &with_pods(&new, 5), Some(&paused), None),
            ("withdrawn while paused", &with_queue(&new, Value::Null), Some(&paused), delete()),
            ("relabelled while waiting", &relabelled, Some(&pending), None),
            ("complete", &ended("Complete"), Some(&admitted), Some(Finish(Outcome::Succeeded))),
            ("failed", &ended("Failed"), Some(&admitted), Some(Finish(Outcome::Failed))),
            ("complete and logged", &ended("Complete"), None, None),
            ("being deleted", &deleting, Some(&admitted), delete()),
        ] {
            assert_eq!(next(Some(job), workload), expected, "{case}");
        }
        assert_eq!(next(None, Some(&admitted)), delete());
        assert_eq!(next(None, None), None);
    }

    #[test]
    fn a_job_that_cannot_be_read_is_reported_by_field_and_without_a_line_number() {
        let job = patched(&new_job(), &json!({"metadata": {"labels": {QUEUE_LABEL: "Not A Name"}}}));
        let Some(ReportUnreadable(problem)) = next(Some(&job), None) else { panic!("the job was read") };
        assert!(problem.starts_with("metadata.labels") && !problem.contains("line "), "{problem}");
    }

    #[test]
    fn quota_is_given_back_only_once_the_pods_are_gone() {
        for (action, phase, expected) in [
            (Release, Phase::Stopping, true),
            (Restore, Phase::Pending, true),
            (Finish(Outcome::Deleted), Phase::Admitted, true),
            (Finish(Outcome::Deleted), Phase::Stopping, true),
            (Finish(Outcome::Deleted), Phase::Pending, false),
            (Suspend(Evicted), Phase::Stopping, false),
        ] {
            assert_eq!(action.must_wait_for_pods(Some(&workload(phase))), expected, "{action:?} while {phase:?}");
        }
    }
}
