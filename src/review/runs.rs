//! Who held which quota when, and what each preemption cost.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{error::Result, reader::Review};
use crate::{
    api::LogPoint,
    model::{Admission, Event, Figure, FlavorName, Millis, Preempted, ResourceName, Seq, Submission, Time},
    state::{PhaseChange, Transition, WideAmount, figure},
};

/// Past this many runs, the rest of a span is left out.
const MAX_RUNS: usize = 200_000;

/// The runs of a span.
pub struct Runs {
    /// In the order in which they began.
    pub items: Vec<Run>,
    /// The end of the span, or an earlier time if the span has too many runs.
    pub until: Time,
}

/// A time during which one workload held the same quota.
pub struct Run {
    /// The workload. `None` if it may not be seen, and then the run is only for totals.
    pub submission: Option<Arc<Submission>>,
    /// What it held.
    pub admission: Arc<Admission>,
    /// When it began to hold that, or the start of the span.
    pub from: Time,
    /// When it gave that back. `None` if it had not by the end.
    pub to: Option<Time>,
    /// The preemption that ended the run.
    pub preemption: Option<RunPreemption>,
}

/// What a preemption cost its victim.
pub struct RunPreemption {
    /// The preemption's event.
    pub seq: Seq,
    /// When that was.
    pub time: Time,
    /// Who was preempted by whom.
    pub preempted: Preempted,
    /// The most running time that the victim can have lost.
    pub unsaved_time: Millis,
    /// When the victim was next admitted, if that was within the span.
    pub admitted_again: Option<Time>,
}

impl Run {
    /// How much of a resource the run held, on one flavor or on all.
    pub fn amount(&self, resource: &ResourceName, flavor: Option<&FlavorName>) -> Figure {
        let usage = self.admission.usage();
        let held =
            usage.filter(|(cell, _)| cell.resource == *resource && flavor.is_none_or(|flavor| cell.flavor == *flavor));
        figure(resource, held.map(|(_, amount)| WideAmount::from(*amount)).sum())
    }

    /// The most hours of a resource that the run's preemption can have lost.
    pub fn unsaved_hours(&self, resource: &ResourceName) -> Option<f64> {
        let unsaved = self.preemption.as_ref()?.unsaved_time;
        Some(self.amount(resource, None).0 * unsaved.0 as f64 / Millis::HOUR.0 as f64)
    }
}

/// Every run that touches a span.
pub fn runs(review: &Review<'_>, from: LogPoint, to: LogPoint) -> Result<Runs> {
    let mut state = review.reader.own_state_at(from.seq)?;
    let mut list = RunList { review, items: Vec::new(), last_runs: FxHashMap::default() };
    for workload in state.workloads().iter() {
        if let Some(admission) = workload.held() {
            list.begin(workload.submitted_seq, &workload.submission, admission, from.time);
        }
    }
    for entry in review.entries(from.seq.next(), to.seq) {
        let entry = entry?;
        if list.items.len() >= MAX_RUNS {
            return Ok(Runs { items: list.items, until: entry.time });
        }
        for transition in review.apply(&mut state, &entry)? {
            list.follow(&transition, entry.time, entry.get(transition.seq).map(|(_, event)| event));
        }
    }
    Ok(Runs { items: list.items, until: to.time })
}

struct RunList<'a> {
    review: &'a Review<'a>,
    items: Vec<Run>,
    /// The index of each live workload's last run, by the event that submitted the workload.
    last_runs: FxHashMap<Seq, usize>,
}

impl RunList<'_> {
    fn begin(&mut self, submitted_seq: Seq, submission: &Arc<Submission>, admission: &Arc<Admission>, from: Time) {
        self.last_runs.insert(submitted_seq, self.items.len());
        let submission = self.review.visibility.sees(&submission.key).then(|| submission.clone());
        self.items.push(Run { submission, admission: admission.clone(), from, to: None, preemption: None });
    }

    fn follow(
        &mut self,
        Transition { seq, submission, submitted_seq, change, .. }: &Transition,
        time: Time,
        event: Option<&Event>,
    ) {
        if let Some(last) = self.last_runs.get(submitted_seq).map(|index| &mut self.items[*index]) {
            match (change, event) {
                (PhaseChange::Preempted(work), Some(Event::WorkloadPreempted(preempted))) => {
                    let mut preempted = Preempted::clone(preempted);
                    self.review.concealer().preempted(&mut preempted);
                    let unsaved_time = work.unsaved_time;
                    last.preemption =
                        Some(RunPreemption { seq: *seq, time, preempted, unsaved_time, admitted_again: None });
                }
                (PhaseChange::Submitted | PhaseChange::Preempted(_) | PhaseChange::Evicted, _) => {}
                (PhaseChange::Admitted { .. }, _) => {
                    last.to.get_or_insert(time);
                    last.preemption.iter_mut().for_each(|preemption| preemption.admitted_again = Some(time));
                }
                (PhaseChange::Resized { .. } | PhaseChange::Released(_) | PhaseChange::Finished(_), _) => {
                    last.to.get_or_insert(time);
                }
            }
        }
        if let PhaseChange::Admitted { admission, .. } | PhaseChange::Resized { held: Some(admission) } = change {
            self.begin(*submitted_seq, submission, admission, time);
        } else if let PhaseChange::Finished(_) = change {
            self.last_runs.remove(submitted_seq);
        }
    }
}
