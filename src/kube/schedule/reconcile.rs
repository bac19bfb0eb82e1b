//! Compares one workload in the log with its Workload on the cluster, and says what would make the two agree.
//!
//! The log is right about what fairlog has decided, and the cluster about everything else. The step follows from the two
//! alone, so a crash between logging a decision and writing it does no harm.
//!
//! | the log says | the cluster has | so |
//! | --- | --- | --- |
//! | Pending | quota | the run is adopted as it is |
//! | Admitted | no quota, and never had this admission | the admission is written |
//! | Admitted | an eviction, or no quota any more | Kueue's eviction is logged |
//! | Stopping | quota, and no eviction | the eviction is written |
//! | Stopping | no quota, and no pods | the release is logged |

use std::sync::Arc;

use crate::{
    engine::{ObservedEvents, Origin},
    kube::observation::{EvictionCause, KueueWorkload},
    model::{
        Admission, Amount, Event, EvictionReason, LapseReason, Outcome, Phase, PodCounts, PodSetAssignment,
        ReleaseCause, Submission, Time, UpdateCause, WorkloadKey,
    },
    state::Workload,
};

const OTHER_FLAVOR: &str = "its new pods would get another flavor than those that already run";

/// What the cluster has of one workload.
pub(super) struct OnCluster<'a> {
    /// The Workload, with its real requests. It is `None` if it was deleted unseen.
    pub workload: Option<&'a KueueWorkload>,
    pub is_deleted: bool,
    pub has_pods: bool,
    /// Whether anything may have happened to the Workload unseen.
    pub was_listed: bool,
    /// The attempt that the cluster is known to have admitted.
    pub written_attempt: Option<u32>,
    /// For a new slice of an elastic job, the quota of the running slice. The log has only the difference.
    pub replaces: Option<&'a Admission>,
}

/// What must be written to a Workload's status.
#[derive(Debug, PartialEq)]
pub(super) enum StatusChange {
    Admit(Admission),
    Evict,
}

/// What to log and to write for one workload.
pub(super) struct Step {
    pub facts: Vec<ObservedEvents>,
    pub change: Option<StatusChange>,
    /// The workload's phase once the facts are logged.
    pub phase: Phase,
    pub written_attempt: Option<u32>,
}

/// The next step for a workload that fairlog schedules.
pub(super) fn reconcile(logged: &Workload, on_cluster: &OnCluster<'_>) -> Step {
    let mut reconciler = Reconciler {
        logged,
        on_cluster,
        attempt: logged.attempt,
        held: logged.held().cloned(),
        step: Step {
            facts: Vec::new(),
            change: None,
            phase: logged.phase(),
            written_attempt: on_cluster.written_attempt,
        },
    };
    match on_cluster.workload.filter(|workload| !on_cluster.is_deleted && workload.finished.is_none()) {
        Some(workload) => reconciler.follow(workload),
        None if logged.phase() == Phase::Stopping && on_cluster.has_pods => {}
        None => {
            let finish = on_cluster.workload.and_then(|workload| workload.finished);
            reconciler.finish(
                finish.map(|finish| finish.time),
                finish.map_or(Outcome::Deleted, |finish| finish.outcome),
                None,
            );
        }
    }
    reconciler.step
}

/// A step that is being put together, with the workload as the facts so far leave it.
struct Reconciler<'a> {
    logged: &'a Workload,
    on_cluster: &'a OnCluster<'a>,
    attempt: u32,
    held: Option<Arc<Admission>>,
    step: Step,
}

impl Reconciler<'_> {
    fn follow(&mut self, workload: &KueueWorkload) {
        self.update(&workload.submission);
        match &workload.reservation {
            Some(reservation) => self.follow_run(workload, &reservation.admission, reservation.time),
            None => self.follow_wait(workload),
        }
    }

    /// The Workload holds quota on the cluster.
    fn follow_run(&mut self, workload: &KueueWorkload, admission: &Arc<Admission>, reserved_at: Option<Time>) {
        let eviction = workload.current_eviction();
        let began_after_eviction =
            self.on_cluster.was_listed && reserved_at.is_some_and(|time| time > self.logged.since);
        if self.step.phase == Phase::Stopping && eviction.is_none() && began_after_eviction {
            self.release();
        }
        if self.step.phase == Phase::Pending {
            self.adopt(admission, reserved_at);
        }
        self.step.written_attempt = Some(self.attempt);
        let differs = self.held.as_deref().is_some_and(|held| !is_same_quota(held, admission));
        if self.on_cluster.replaces.is_none() && (differs || self.logged.submission.pod_counts() != workload.counts) {
            self.resize(workload.counts.clone(), Some(admission.clone()));
        }
        match (self.step.phase, eviction) {
            (Phase::Admitted, Some(_)) => self.evict_as_kueue_did(workload),
            (Phase::Stopping, None) => self.step.change = Some(StatusChange::Evict),
            _ => {}
        }
    }

    /// The Workload holds no quota on the cluster.
    fn follow_wait(&mut self, workload: &KueueWorkload) {
        let counts = self.counts_to_schedule(workload);
        let is_same_request = is_same_request(&self.logged.submission, &workload.submission);
        let has_same_counts = self.logged.submission.pod_counts() == counts;
        let mut withheld = workload.withheld.clone();

        if self.step.phase == Phase::Admitted {
            let eviction = workload.current_eviction();
            let was_evicted_unseen =
                self.on_cluster.was_listed && eviction.is_some_and(|eviction| eviction.time > self.logged.since);
            if self.step.written_attempt == Some(self.attempt) || was_evicted_unseen {
                // A job that puts itself on hold gives its quota back without an eviction.
                if eviction.is_none() && withheld.is_some() {
                    self.release()
                } else {
                    self.evict_as_kueue_did(workload)
                }
            } else if !(is_same_request && has_same_counts && withheld.is_none() && workload.submission.active) {
                self.evict(
                    EvictionReason::Other,
                    None,
                    "it was changed before its admission reached the cluster".into(),
                );
            } else if let Some(admission) = self.admission_to_write(workload) {
                self.step.change = Some(StatusChange::Admit(admission));
                return;
            } else {
                self.evict(EvictionReason::Other, None, OTHER_FLAVOR.into());
                withheld = Some(OTHER_FLAVOR.into());
            }
        }
        if self.step.phase == Phase::Stopping {
            if self.on_cluster.has_pods && self.on_cluster.replaces.is_none() {
                return;
            }
            self.release();
        }

        if !is_same_request {
            return self.submit_again(workload);
        }
        if !has_same_counts {
            if self.logged.phase() == Phase::Pending && self.logged.admission().is_some() {
                self.add(None, None, Event::ClaimLapsed { workload: self.key(), reason: LapseReason::NotQueued });
            }
            self.resize(counts, None);
        }
        let keeps_refusal = self.on_cluster.replaces.is_some() && self.logged.withheld.as_deref() == Some(OTHER_FLAVOR);
        if withheld != self.logged.withheld && !keeps_refusal {
            self.add(None, None, Event::WorkloadWithheld { workload: self.key(), reason: withheld });
        }
    }

    /// The pods that need quota from fairlog. For a new slice, those are the pods that the running slice lacks.
    fn counts_to_schedule(&self, workload: &KueueWorkload) -> PodCounts {
        let mut counts = workload.counts.clone();
        for running in self.on_cluster.replaces.iter().flat_map(|admission| &admission.pod_sets) {
            if let Some(count) = counts.get_mut(&running.name) {
                *count = count.saturating_sub(running.count);
            }
        }
        counts
    }

    /// The logged admission, for a new slice together with the running one. That fails if their flavors differ.
    fn admission_to_write(&self, workload: &KueueWorkload) -> Option<Admission> {
        let mut admission = (**self.held.as_ref()?).clone();
        let Some(running) = self.on_cluster.replaces else { return Some(admission) };
        for pod_set in &mut admission.pod_sets {
            let Some(running) =
                running.pod_sets.iter().find(|running| running.name == pod_set.name && running.count > 0)
            else {
                continue;
            };
            let has_flavor = |(used, _): &(_, Amount)| running.usage.iter().any(|(other, _)| other == used);
            if pod_set.count > 0 && !pod_set.usage.iter().all(has_flavor) {
                return None;
            }
            let count = running.count.min(*workload.counts.get(&pod_set.name)?).saturating_add(pod_set.count);
            *pod_set = with_count(running, count);
        }
        Some(admission)
    }

    fn update(&mut self, submission: &Submission) {
        let (priority, active) = (submission.priority.unwrap_or(0), submission.active);
        if priority != self.logged.priority || active != self.logged.active {
            let cause = UpdateCause::Owner;
            self.add(None, None, Event::WorkloadUpdated { workload: self.key(), priority, active, cause });
        }
    }

    fn adopt(&mut self, admission: &Arc<Admission>, reserved_at: Option<Time>) {
        self.attempt = self.attempt.saturating_add(1);
        self.held = Some(admission.clone());
        self.step.phase = Phase::Admitted;
        let (workload, attempt, admission) = (self.key(), self.attempt, admission.clone());
        self.add(reserved_at, None, Event::WorkloadAdmitted { workload, attempt, admission, evidence: None });
    }

    fn resize(&mut self, counts: PodCounts, admission: Option<Arc<Admission>>) {
        self.held.clone_from(&admission);
        self.add(None, None, Event::WorkloadResized { workload: self.key(), counts, admission });
    }

    fn evict_as_kueue_did(&mut self, workload: &KueueWorkload) {
        match workload.current_eviction() {
            Some(eviction) => {
                let reason = match eviction.cause {
                    EvictionCause::Other(reason) => reason,
                    EvictionCause::Preempted(_) => EvictionReason::Other,
                };
                self.evict(reason, Some(eviction.time), eviction.message.clone());
            }
            None => self.evict(EvictionReason::Other, None, "Kueue took its quota back, and does not say why".into()),
        }
    }

    fn evict(&mut self, reason: EvictionReason, time: Option<Time>, message: Arc<str>) {
        let Some(cluster_queue) = self.held.as_ref().map(|held| held.cluster_queue.clone()) else { return };
        let (workload, attempt) = (self.key(), self.attempt);
        self.add(
            time,
            Some(message),
            Event::WorkloadEvicted { workload, attempt, cluster_queue, reason, stop_by: None },
        );
        self.step.phase = Phase::Stopping;
    }

    fn release(&mut self) {
        let Some(cluster_queue) = self.held.take().map(|held| held.cluster_queue.clone()) else { return };
        let (workload, attempt, cause) = (self.key(), self.attempt, ReleaseCause::Owner);
        self.add(None, None, Event::WorkloadReleased { workload, attempt, cluster_queue, cause });
        self.step.phase = Phase::Pending;
    }

    fn finish(&mut self, time: Option<Time>, outcome: Outcome, message: Option<Arc<str>>) {
        let cluster_queue = self.held.take().map(|held| held.cluster_queue.clone());
        self.add(time, message, Event::WorkloadFinished { workload: self.key(), outcome, cluster_queue });
        self.step.phase = Phase::Finished;
    }

    /// A request never changes in the log, so the workload ends there and goes to the end of the line.
    fn submit_again(&mut self, workload: &KueueWorkload) {
        self.finish(
            None,
            Outcome::Deleted,
            Some("its queue or its pod sets were changed, so it is submitted again".into()),
        );
        let labels = self.logged.submission.labels.clone();
        let submission = Submission { labels, ..workload.submission.resized(&self.counts_to_schedule(workload)) };
        let priority = submission.priority.unwrap_or(0);
        self.add(None, None, Event::WorkloadSubmitted { submission: Arc::new(submission), priority });
        if workload.withheld.is_some() {
            self.add(None, None, Event::WorkloadWithheld { workload: self.key(), reason: workload.withheld.clone() });
        }
        self.step.phase = Phase::Pending;
        self.step.written_attempt = None;
    }

    fn key(&self) -> WorkloadKey {
        self.logged.key().clone()
    }

    fn add(&mut self, source_time: Option<Time>, message: Option<Arc<str>>, event: Event) {
        let origin = Origin { message, ..Origin::new("Kueue") };
        self.step.facts.push(ObservedEvents { at: None, source_time, origin, events: vec![event] });
    }
}

/// Whether two submissions ask the same of each pod, in the same queue.
fn is_same_request(one: &Submission, other: &Submission) -> bool {
    let per_pod = |submission: &Submission| -> Vec<_> {
        submission.pod_sets.iter().map(|set| (set.name.clone(), set.requests.clone(), set.placement.clone())).collect()
    };
    one.queue == other.queue && per_pod(one) == per_pod(other)
}

/// Whether two admissions are the same but for the order of their resources, which the cluster does not keep.
fn is_same_quota(one: &Admission, other: &Admission) -> bool {
    let sorted = |admission: &Admission| {
        let mut admission = admission.clone();
        admission.pod_sets.iter_mut().for_each(|pod_set| pod_set.usage.sort());
        admission
    };
    sorted(one) == sorted(other)
}

/// The same flavors for another number of pods. The assignment must have some.
fn with_count(assignment: &PodSetAssignment, count: u32) -> PodSetAssignment {
    let scaled = |amount: Amount| (amount / Amount::from(assignment.count)).saturating_mul(count.into());
    let usage = assignment.usage.iter().map(|(flavor_resource, amount)| (flavor_resource.clone(), scaled(*amount)));
    PodSetAssignment { name: assignment.name.clone(), count, usage: usage.collect() }
}
