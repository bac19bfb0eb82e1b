//! Draws the length of a job from those of the recent jobs that are most like it.

use std::{collections::BTreeMap, sync::Arc};

use fastrand::Rng;

use super::past::RecentPast;
use crate::{
    model::{Millis, Phase, PodSet, QueueName, Submission, Time},
    state::State,
};

/// The fewest finished jobs from which lengths are drawn.
const FEWEST_FINISHED: usize = 5;

/// Jobs that are alike. A job that has not finished counts too, or else the long ones would be missed.
#[derive(Default)]
struct Sample {
    /// How long each job has run and whether it has finished, the shortest first.
    jobs: Vec<(Millis, bool)>,
    finished: usize,
}

/// A job's queue, declared limit and requests.
type Shape = (QueueName, Option<Millis>, Arc<[PodSet]>);

/// The lengths of one tree's recent jobs.
#[derive(Default)]
pub(super) struct Lengths {
    by_shape: BTreeMap<Shape, Sample>,
    by_queue: BTreeMap<QueueName, Sample>,
    all: Sample,
}

impl Lengths {
    /// Gathers the jobs that have finished, and those that run in `state` at the time `now`.
    pub fn new(past: &RecentPast, state: &State, now: Time) -> Self {
        let finished = past.jobs.iter().filter(|job| job.is_finished).map(|job| (job.work, true, &job.submission));
        let running = state.workloads().iter().filter(|workload| workload.phase() == Phase::Admitted).map(|workload| {
            (past.earlier_work(workload.submitted_seq) + (now - workload.since), false, &workload.submission)
        });
        let mut jobs: Vec<_> = finished.chain(running).collect();
        jobs.sort_by_key(|(length, is_finished, _)| (*length, *is_finished));

        let mut lengths = Self::default();
        for (length, is_finished, submission) in jobs {
            let Some(shape) = shape(state, submission) else { continue };
            let of_queue = lengths.by_queue.entry(shape.0.clone()).or_default();
            for sample in [of_queue, lengths.by_shape.entry(shape).or_default(), &mut lengths.all] {
                sample.jobs.push((length, is_finished));
                sample.finished += usize::from(is_finished);
            }
        }
        lengths
    }

    /// Whether enough jobs have finished to say anything.
    pub fn are_known(&self) -> bool {
        self.all.finished >= FEWEST_FINISHED
    }

    /// A whole length for a job that has already run for `age`, or `None` if lengths are not known.
    pub fn draw(&self, state: &State, submission: &Submission, mut age: Millis, rng: &mut Rng) -> Option<Millis> {
        if !self.are_known() {
            return None;
        }
        let shape = shape(state, submission);
        let of_shape = shape.as_ref().and_then(|shape| self.by_shape.get(shape));
        let of_queue = shape.as_ref().and_then(|shape| self.by_queue.get(&shape.0));
        let samples = [of_shape, of_queue, Some(&self.all)].into_iter().flatten();
        for sample in samples.filter(|sample| sample.finished >= FEWEST_FINISHED) {
            // Drawing again among the longer jobs after an unfinished one gives the Kaplan-Meier distribution.
            while let longer @ [_, ..] = &sample.jobs[sample.jobs.partition_point(|(length, _)| *length <= age)..] {
                let (length, is_finished) = longer[rng.u64(..longer.len() as u64) as usize];
                if is_finished {
                    return Some(length);
                }
                age = length;
            }
        }
        // A job that has outlasted all others is as likely as not to run as long again.
        Some(Millis(age.max(Millis::SECOND).0.saturating_mul(100) / rng.i64(1..100)))
    }
}

fn shape(state: &State, submission: &Submission) -> Option<Shape> {
    let queue = &state.objects().local_queue(&submission.local_queue())?.cluster_queue;
    Some((queue.clone(), submission.max_run_time, submission.pod_sets.clone()))
}

/// How long a run of a workload may last in its queue.
pub(super) fn limit(state: &State, submission: &Submission) -> Option<Millis> {
    let queue = &state.objects().local_queue(&submission.local_queue())?.cluster_queue;
    state.objects().queue(queue)?.run_time_limit(submission)
}
