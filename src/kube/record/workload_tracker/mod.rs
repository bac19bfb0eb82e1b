//! Tracks what the log says about one Workload, and works out the events that lead from there to a later observation.
//!
//! Only the difference is logged, so an observation may come twice, and any number of them may have been missed.

mod size;
mod waits;

use std::sync::Arc;

use waits::WaitReports;

use super::missed_runs::LoggedSoFar;
use crate::{
    engine::{ObservedEvents, Origin},
    kube::observation::{EvictionCause, KueueEviction, KueueWorkload},
    model::{
        Admission, Event, EvictionReason, Outcome, Phase, PodCounts, PodSet, Preempted, QueueName, ReleaseCause, Seq,
        Submission, Time, UpdateCause, WorkloadKey,
    },
    state::Workload,
    store::projections::LoggedEvent,
};

/// The state of one Workload, as far as it has been turned into facts.
pub(super) struct WorkloadTracker {
    pub submission: Arc<Submission>,
    /// The submitted pod sets, with the requests that Kueue counts.
    pod_sets: Arc<[PodSet]>,
    pub phase: Phase,
    priority: i32,
    active: bool,
    counts: PodCounts,
    withheld: Option<Arc<str>>,
    wait_reports: WaitReports,
    attempt: u32,
    last_run: Option<TrackedRun>,
    /// The time of the last change, by Kueue's clock. The submission does not count as a change.
    last_change: Option<Time>,
    /// The facts that `take_facts` has yet to hand over.
    new_facts: Vec<ObservedEvents>,
}

/// The quota that a Workload holds or last held.
struct TrackedRun {
    admission: Arc<Admission>,
    /// When the quota was reserved, by Kueue's clock.
    began: Time,
}

/// The names that the event of an eviction needs, with placeholders for those that are not known.
pub(super) struct EvictionNames {
    pub victim_queue: QueueName,
    pub preemptor: WorkloadKey,
    pub preemptor_queue: QueueName,
}

impl WorkloadTracker {
    /// Starts to track a Workload that the log does not have. Its first fact is its submission.
    pub fn submitted(submission: Arc<Submission>, time: Option<Time>) -> Self {
        let mut tracker = Self::in_phase(submission.clone(), Phase::Pending);
        let event = Event::WorkloadSubmitted { submission, priority: tracker.priority };
        tracker.new_facts.push(fact_from_kueue(time, None, event));
        tracker
    }

    /// Tracks a Workload whose end is already in the log, so that nothing more is logged about it.
    pub fn finished(submission: Arc<Submission>) -> Self {
        Self::in_phase(submission, Phase::Finished)
    }

    /// Tracks an unfinished Workload from the log, given its events from the submission on.
    pub fn resume(workload: &Workload, events: &[LoggedEvent]) -> Self {
        let last_run = events.iter().rev().find_map(|logged| {
            let Event::WorkloadAdmitted { admission, .. } = logged.event() else { return None };
            // An admission by fairlog has no time of Kueue's, and is written to the cluster with its own.
            let began = logged.entry().source_time.unwrap_or(logged.time().whole_seconds());
            Some(TrackedRun { admission: workload.held().unwrap_or(admission).clone(), began })
        });
        let mut submission = workload.as_submitted();
        let mut wait_reports = WaitReports::default();
        for logged in events {
            match logged.event() {
                Event::WorkloadSubmitted { submission: logged, .. } => submission = logged.clone(),
                Event::WaitReported { reason, .. } => wait_reports.recall(reason.clone()),
                Event::WorkloadAdmitted { .. } | Event::WorkloadReleased { .. } => {
                    wait_reports = WaitReports::default()
                }
                _ => {}
            }
        }
        Self {
            submission,
            pod_sets: workload.as_submitted().pod_sets.clone(),
            wait_reports,
            counts: workload.submission.pod_counts(),
            withheld: workload.withheld.clone(),
            phase: workload.phase(),
            priority: workload.priority,
            active: workload.active,
            attempt: workload.attempt,
            last_run,
            last_change: events.iter().filter_map(time_of_change).max(),
            new_facts: Vec::new(),
        }
    }

    fn in_phase(submission: Arc<Submission>, phase: Phase) -> Self {
        Self {
            phase,
            priority: submission.priority.unwrap_or(0),
            active: submission.active,
            counts: submission.pod_counts(),
            pod_sets: submission.pod_sets.clone(),
            withheld: None,
            wait_reports: WaitReports::default(),
            submission,
            attempt: 0,
            last_run: None,
            last_change: None,
            new_facts: Vec::new(),
        }
    }

    /// Notes that this Workload was submitted before with another request. Its conditions from then are no news.
    pub fn continue_from(&mut self, earlier: &Self) {
        self.last_change = earlier.last_change;
    }

    /// Gives the newest fact a message.
    pub fn explain_last_fact(&mut self, message: &str) {
        if let Some(fact) = self.new_facts.last_mut() {
            fact.origin.message = Some(message.into());
        }
    }

    /// Hands over the facts that have been found since the last call.
    pub fn take_facts(&mut self) -> Vec<ObservedEvents> {
        std::mem::take(&mut self.new_facts)
    }

    /// Adds the facts that lead to an observation, in the order of a workload's life cycle.
    pub fn advance(&mut self, observed: &KueueWorkload, names: &EvictionNames) {
        if self.phase == Phase::Finished {
            return;
        }
        self.update_priority_and_active(&observed.submission);
        self.update_requests(observed);

        let is_same_run = self.is_same_run(observed);
        let is_evicted = observed.current_eviction().is_some();
        // A job that goes on hold gives its quota back of its own accord.
        let is_on_hold = observed.withheld.is_some() && observed.reservation.is_none();
        if self.phase == Phase::Admitted && (is_evicted || !is_same_run && !is_on_hold) {
            self.evict(self.eviction_of_tracked_run(observed), names);
        } else if self.phase == Phase::Pending
            && let Some(eviction) = self.eviction_of_missed_run(observed)
        {
            self.evict(Some(eviction), names);
        }
        if !is_same_run {
            self.release(observed.released);
        }
        if self.phase == Phase::Pending
            && let Some(reservation) = &observed.reservation
        {
            self.shrink_to_grant(&observed.counts, &reservation.granted);
            let began = reservation.time.unwrap_or(observed.created);
            self.admit(reservation.granted.clone(), began, None);
            if reservation.checks_passed.is_some_and(|passed| passed > began) {
                self.report_wait(Some(began), &"its admission checks have not passed".into());
            }
            self.update_wait(observed);
            if let Some(eviction) = observed.current_eviction() {
                self.evict(Some(eviction), names);
            }
        }
        self.update_wait(observed);
        match observed.finished {
            // When the pods of a finished Workload ended is not known, and they most often end together.
            Some(finish) => self.finish(Some(finish.time), finish.outcome, None),
            None => {
                self.resize(observed);
                self.update_withheld(observed);
            }
        }
    }

    /// How far the Workload has been followed.
    pub fn logged_so_far(&self) -> LoggedSoFar {
        LoggedSoFar {
            run_began: self.run_began(),
            is_admitted: self.phase == Phase::Admitted,
            last_change: self.last_change,
        }
    }

    /// Adds an admission that only a Kubernetes Event tells of, after the end of any run before it.
    pub fn admit_from_event(&mut self, admission: Admission, time: Time, names: &EvictionNames) {
        let evicted_at = self.last_change.filter(|_| self.phase == Phase::Stopping);
        if self.phase == Phase::Admitted {
            self.evict(None, names);
        }
        self.release(Some(evicted_at.unwrap_or(time)));
        self.admit(Arc::new(admission), time, Some("known from a Kubernetes Event; the flavors are assumed"));
    }

    /// Adds an eviction that only a Kubernetes Event tells of. Kueue takes the quota back as soon as the job is stopped.
    pub fn evict_from_event(&mut self, eviction: &KueueEviction, names: &EvictionNames) {
        if self.phase == Phase::Stopping {
            self.release(self.last_change);
        }
        self.evict(Some(eviction), names);
        self.release(Some(eviction.time));
    }

    /// Adds the end of the Workload, unless it has ended already.
    pub fn finish(&mut self, time: Option<Time>, outcome: Outcome, message: Option<&str>) {
        if self.phase != Phase::Finished {
            let event = Event::WorkloadFinished { workload: self.key(), outcome, cluster_queue: self.holding_queue() };
            self.add_fact(time, message.map(Into::into), event);
            self.phase = Phase::Finished;
        }
    }

    fn key(&self) -> WorkloadKey {
        self.submission.key.clone()
    }

    fn run_began(&self) -> Option<Time> {
        self.last_run.as_ref().map(|run| run.began)
    }

    /// The ClusterQueue in which the Workload holds quota, if it holds any.
    fn holding_queue(&self) -> Option<QueueName> {
        match self.phase {
            Phase::Admitted | Phase::Stopping => Some(self.last_run.as_ref()?.admission.cluster_queue.clone()),
            Phase::Pending | Phase::Finished => None,
        }
    }

    /// Whether an observation shows the tracked run still holding its quota, or ending in the Workload's finish.
    fn is_same_run(&self, observed: &KueueWorkload) -> bool {
        let is_evicted = observed.current_eviction().is_some();
        match &observed.reservation {
            // The eviction is over, so this is a new run, even if it began in the same second as the last one.
            Some(_) if self.phase == Phase::Stopping && !is_evicted => false,
            Some(reservation) => reservation.time.is_none() || reservation.time == self.run_began(),
            None => observed.finished.is_some() && !is_evicted,
        }
    }

    /// The eviction that ended the tracked run. It is lost if the Workload has since run and been evicted again.
    fn eviction_of_tracked_run<'a>(&self, observed: &'a KueueWorkload) -> Option<&'a KueueEviction> {
        let eviction = observed.eviction.as_ref()?;
        let is_of_earlier_run = self.run_began().is_some_and(|began| eviction.time < began);
        let is_of_later_run = eviction.is_current && observed.reservation.is_some() && !self.is_same_run(observed);
        if is_of_earlier_run || is_of_later_run { None } else { Some(eviction) }
    }

    /// An eviction whose whole run was missed. The run cannot be logged, but who preempted it is worth knowing.
    fn eviction_of_missed_run<'a>(&self, observed: &'a KueueWorkload) -> Option<&'a KueueEviction> {
        let eviction = observed.eviction.as_ref()?;
        let is_missed = if eviction.is_current {
            observed.reservation.is_none() && self.last_change.is_none_or(|changed| eviction.time > changed)
        } else {
            self.last_change.is_none()
        };
        is_missed.then_some(eviction)
    }

    fn update_priority_and_active(&mut self, observed: &Submission) {
        let priority = observed.priority.unwrap_or(0);
        let active = observed.active;
        if priority != self.priority || active != self.active {
            self.priority = priority;
            self.active = active;
            let event = Event::WorkloadUpdated { workload: self.key(), priority, active, cause: UpdateCause::Owner };
            self.add_fact(None, None, event);
        }
    }

    fn admit(&mut self, admission: Arc<Admission>, time: Time, message: Option<&str>) {
        self.wait_reports = WaitReports::default();
        self.phase = Phase::Admitted;
        self.withheld = None;
        self.attempt = self.attempt.saturating_add(1);
        self.last_run = Some(TrackedRun { admission: admission.clone(), began: time });
        let event = Event::WorkloadAdmitted { workload: self.key(), attempt: self.attempt, admission, evidence: None };
        self.add_fact(Some(time), message.map(Into::into), event);
    }

    /// Adds an eviction. `eviction` is `None` if there must have been one, but the cluster no longer shows it.
    fn evict(&mut self, eviction: Option<&KueueEviction>, names: &EvictionNames) {
        match eviction {
            Some(eviction) => {
                let event = self.eviction_event(&eviction.cause, names);
                self.add_fact(Some(eviction.time), Some(eviction.message.clone()), event);
            }
            None => {
                let event = self.eviction_event(&EvictionCause::Other(EvictionReason::Other), names);
                self.add_fact(None, Some("the cluster no longer says why".into()), event);
            }
        }
        if self.phase == Phase::Admitted {
            self.phase = Phase::Stopping;
        }
    }

    fn eviction_event(&self, cause: &EvictionCause, names: &EvictionNames) -> Event {
        let workload = self.key();
        let attempt = self.attempt;
        let cluster_queue = self.holding_queue().unwrap_or_else(|| names.victim_queue.clone());
        match cause {
            EvictionCause::Other(reason) => {
                Event::WorkloadEvicted { workload, attempt, cluster_queue, reason: *reason, stop_by: None }
            }
            EvictionCause::Preempted(preemption) => Event::WorkloadPreempted(Box::new(Preempted {
                workload,
                attempt,
                cluster_queue,
                by: names.preemptor.clone(),
                by_cluster_queue: names.preemptor_queue.clone(),
                reason: preemption.reason,
                decision: Seq::default(),
                stop_by: None,
                evidence: None,
            })),
        }
    }

    /// Adds the release of the Workload's quota, if it holds any.
    fn release(&mut self, time: Option<Time>) {
        let Some(cluster_queue) = self.holding_queue() else { return };
        let cause = ReleaseCause::Owner;
        let event = Event::WorkloadReleased { workload: self.key(), attempt: self.attempt, cluster_queue, cause };
        self.add_fact(time, None, event);
        self.phase = Phase::Pending;
        self.wait_reports = WaitReports::default();
    }

    fn add_fact(&mut self, time: Option<Time>, message: Option<Arc<str>>, event: Event) {
        self.last_change = self.last_change.max(time);
        self.new_facts.push(fact_from_kueue(time, message, event));
    }
}

/// The time up to which an event shows that the log has a Workload's conditions.
///
/// fairlog's own decisions have no time of Kueue's. They count at the log's time, or else the conditions that fairlog wrote
/// for them would be taken for Kueue's decisions once the tree is handed back.
fn time_of_change(logged: &LoggedEvent) -> Option<Time> {
    match (logged.event(), logged.entry().source_time) {
        (Event::WorkloadSubmitted { .. }, Some(_)) => None,
        // A submission without a time of Kueue's is not the Workload's first.
        (
            Event::WorkloadSubmitted { .. }
            | Event::WorkloadAdmitted { .. }
            | Event::WorkloadPreempted(_)
            | Event::WorkloadEvicted { .. }
            | Event::WorkloadReleased { .. },
            None,
        ) => Some(logged.time().whole_seconds()),
        (_, source_time) => source_time,
    }
}

fn fact_from_kueue(source_time: Option<Time>, message: Option<Arc<str>>, event: Event) -> ObservedEvents {
    ObservedEvents { at: None, source_time, origin: Origin { message, ..Origin::new("Kueue") }, events: vec![event] }
}
