//! The next thing to do about one job. It follows from the job and the log alone, so a crash at any point is harmless.

use serde_json::Value;

use super::{defaults::PodDefaults, job::Job};
use crate::{
    model::{Objects, Outcome, Phase, Submission},
    state::Workload,
};

pub(super) enum JobAction {
    /// With the reason, if the log does not have it.
    Suspend(Option<&'static str>),
    Start(Value),
    Restore,
    Submit(Box<Submission>),
    Unreadable(String),
    Release,
    Finish(Outcome),
}

impl JobAction {
    pub fn next(
        job: Option<Job<'_>>,
        workload: Option<&Workload>,
        objects: &Objects,
        defaults: &PodDefaults,
    ) -> Option<Self> {
        let finish = |outcome| workload.map(|_| Self::Finish(outcome));
        let Some(job) = job else { return finish(Outcome::Deleted) };
        let (progress, phase) = (job.progress(), workload.map(Workload::phase));
        if let Some(outcome) = progress.outcome {
            return finish(outcome);
        } else if job.is_being_deleted() {
            return finish(Outcome::Deleted);
        } else if workload.is_none() && !job.is_labelled() {
            return None;
        } else if !progress.suspended {
            return match (phase, workload.is_some_and(|workload| job.runs_under(workload))) {
                (Some(Phase::Admitted), true) => None,
                (Some(Phase::Stopping), _) => Some(Self::Suspend(None)),
                (Some(Phase::Admitted), _) => {
                    Some(Self::Suspend(Some("It no longer matches its admission, so it is suspended")))
                }
                _ => Some(Self::Suspend(Some("It has no quota, so it is suspended until it is admitted"))),
            };
        } else if phase == Some(Phase::Stopping) {
            return Some(Self::Release);
        } else if job.has_run() {
            return Some(Self::Restore);
        } else if job.is_labelled() && workload.is_some_and(|workload| !workload.active) {
            // A new workload would not be paused, so changes wait.
            return None;
        }
        match (job.submission(defaults), workload) {
            (Ok(wanted), None) => Some(Self::Submit(Box::new(wanted))),
            (Err(problem), None) => Some(Self::Unreadable(problem)),
            (Ok(wanted), Some(workload)) if asks_the_same(&wanted, &workload.submission) => {
                (phase == Some(Phase::Admitted)).then(|| Self::Start(job.start(workload, objects)))
            }
            _ => finish(Outcome::Deleted),
        }
    }

    /// Whether it must wait until the job's pods are gone.
    pub fn needs_no_pods(&self, workload: Option<&Workload>) -> bool {
        match self {
            Self::Release | Self::Restore => true,
            Self::Finish(_) => workload.is_some_and(|workload| workload.held().is_some()),
            _ => false,
        }
    }
}

fn asks_the_same(wanted: &Submission, submitted: &Submission) -> bool {
    wanted.same_body(&Submission { labels: wanted.labels.clone(), ..submitted.clone() })
}
