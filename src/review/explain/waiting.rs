//! Why a workload is Pending.

use super::{
    never_fits::never_fits,
    precedence,
    searches::{protected_until, searches},
    shortages::shortages,
};
use crate::{
    api::{WaitExplanation, WaitReason},
    model::{Millis, QueueingStrategy, Time, WorkloadKey},
    scheduler::{
        AssignmentMode, CandidateVerdict, ClaimBlockers, DecisionTrace, Examination, RecordedStep, TraceFocus,
        TraceStep, TurnOutcome,
    },
    state::{ProtectionPolicy, QuotaNodeRef, State, Workload, WorkloadStatus},
};

/// Why a Pending workload does not start at the time `now`.
pub fn explain_wait(state: &State, now: Time, workload: &Workload) -> WaitExplanation {
    let mut waiting = WaitExplanation::default();
    if let WorkloadStatus::Claiming { admission, decision } = &workload.status {
        waiting.has_claim = true;
        if let Some(blockers) = ClaimBlockers::of(state, workload) {
            waiting.waits_for = blockers.stopping.iter().map(|other| other.key().clone()).collect();
            waiting.starts_by = blockers.latest;
        }
        waiting.reasons.push(WaitReason::Claim { decision: *decision, admission: admission.clone() });
        return waiting;
    }
    match state.queueing(workload) {
        (Some(queue), None) => explain_wait_in_queue(state, now, workload, queue),
        (_, withheld) => WaitExplanation { withheld, reasons: vec![WaitReason::Withheld], ..waiting },
    }
}

fn explain_wait_in_queue(state: &State, now: Time, workload: &Workload, queue: QuotaNodeRef<'_>) -> WaitExplanation {
    let pending = queue.queued_workloads_in_order();
    let position = pending.iter().position(|other| other.submitted_seq == workload.submitted_seq).unwrap_or(0);
    let ahead = &pending[..position];
    let mut trace = DecisionTrace::new(TraceFocus { workload: Some(workload.key().clone()), cycle: None });
    Examination::new(queue, workload).trace(now, &mut trace);
    let (steps, _) = trace.into_steps();
    let examination = ExaminationSteps::new(&steps);
    let mut waiting = WaitExplanation {
        place_in_line: Some(position + 1),
        line_length: pending.len(),
        queue: Some(queue.key().clone()),
        passed_by: precedence::passed_by(state, workload, ahead),
        shortages: shortages(examination.deciding_assignment(), queue),
        ..WaitExplanation::default()
    };

    if let Some(never_fits) = never_fits(state, workload) {
        waiting.reasons.push(WaitReason::NeverFits(never_fits));
        return waiting;
    }
    if let Some(first) = first_in_strict_queue(queue, ahead) {
        waiting.behind.push(first.key().clone());
        waiting.reasons.push(WaitReason::StrictFifo);
    }
    let hold = examination.hold_in(queue);
    if !can_act(examination.alone) {
        add_why_it_cannot_act(&mut waiting, workload, &examination);
        add_protections(&mut waiting, workload, &examination, state.policy().protection, now);
        if let Some(OvertakingHold { limit, start, .. }) = hold.filter(|hold| hold.holder == workload.key()) {
            waiting.reasons.push(WaitReason::HoldsRoom { limit, start });
        }
    } else if let Some(OvertakingHold { holder, limit, start }) = hold
        && !examination.had_turn(workload)
    {
        waiting.behind.push(holder.clone());
        waiting.reasons.push(WaitReason::MayNotOvertake { limit, start });
    } else if waiting.behind.is_empty() {
        add_why_its_turn_does_not_come(&mut waiting, workload, ahead, &examination);
    }
    waiting
}

/// The room that is held for the first workload of a line (rule T3).
#[derive(Clone, Copy)]
struct OvertakingHold<'a> {
    holder: &'a WorkloadKey,
    limit: Millis,
    start: Option<Time>,
}

/// The steps of the scheduler's examination of one workload, in their three parts.
struct ExaminationSteps<'a> {
    /// The workload judged alone.
    alone: &'a [RecordedStep],
    /// The workload judged alone again, with protections waived. It is empty unless a protection was in the way.
    unprotected: &'a [RecordedStep],
    /// A whole cycle of the workload's tree.
    cycle: &'a [RecordedStep],
}

impl<'a> ExaminationSteps<'a> {
    fn new(steps: &'a [RecordedStep]) -> Self {
        let (judged, cycle) = steps.split_at(steps.partition_point(|recorded| recorded.cycle == 1));
        let waives_protections =
            |recorded: &RecordedStep| matches!(recorded.step, TraceStep::Assigning { honours_protection: false, .. });
        let (alone, unprotected) = judged.split_at(judged.iter().position(waives_protections).unwrap_or(judged.len()));
        Self { alone, unprotected, cycle }
    }

    /// The steps of the one assignment of flavors that says most about the wait.
    fn deciding_assignment(&self) -> &'a [RecordedStep] {
        let mut assignments =
            self.alone.split_inclusive(|recorded| matches!(recorded.step, TraceStep::Nominated { .. }));
        // Where no count works, partial admission tries the fewest pods last.
        let steps = if can_act(self.alone) { assignments.next() } else { assignments.next_back() }.unwrap_or_default();
        // Of two orders of the pod sets, the second stands unless it failed too (rule F12).
        let Some(moved) = steps.iter().position(|recorded| matches!(recorded.step, TraceStep::PodSetMovedFirst { .. }))
        else {
            return steps;
        };
        match steps.last().map(|recorded| &recorded.step) {
            Some(TraceStep::Nominated { mode: AssignmentMode::NoFit, .. }) => &steps[..moved],
            _ => &steps[moved + 1..],
        }
    }

    /// The hold against the other workloads of a queue, if it has one.
    fn hold_in(&self, queue: QuotaNodeRef<'_>) -> Option<OvertakingHold<'a>> {
        self.cycle.iter().find_map(|recorded| match &recorded.step {
            TraceStep::RoomHeld { workload, cluster_queue, limit, start }
                if Some(cluster_queue) == queue.queue_name() =>
            {
                Some(OvertakingHold { holder: workload, limit: *limit, start: *start })
            }
            _ => None,
        })
    }

    /// The heads of the cycle, each with what came of its turn.
    fn turns(&self) -> impl Iterator<Item = (&'a WorkloadKey, TurnOutcome)> + use<'a> {
        self.cycle.iter().filter_map(|recorded| match &recorded.step {
            TraceStep::Turn { workload, outcome, .. } => Some((workload, *outcome)),
            _ => None,
        })
    }

    fn had_turn(&self, workload: &Workload) -> bool {
        self.turns().any(|(head, _)| head == workload.key())
    }

    /// The queue heads that hold room against later heads in the cycle.
    fn holders_of_room(&self) -> impl Iterator<Item = &'a WorkloadKey> {
        let holds = |outcome| matches!(outcome, TurnOutcome::HoldsCapacity | TurnOutcome::HoldsUntilProtectionsEnd);
        self.turns().filter_map(move |(head, outcome)| holds(outcome).then_some(head))
    }
}

/// Whether some steps show that the workload fits, or has victims.
fn can_act(steps: &[RecordedStep]) -> bool {
    steps.iter().any(|recorded| match &recorded.step {
        TraceStep::Nominated { mode, victims, .. } => *mode == AssignmentMode::Fit || !victims.is_empty(),
        _ => false,
    })
}

/// In a StrictFIFO queue, the workload that must start first: one with a claim, or else the first of those ahead.
fn first_in_strict_queue<'a>(queue: QuotaNodeRef<'a>, ahead: &[&'a Workload]) -> Option<&'a Workload> {
    if queue.queue_spec()?.queueing_strategy != QueueingStrategy::StrictFIFO {
        return None;
    }
    queue.claimants().next().or(ahead.first().copied())
}

fn add_why_it_cannot_act(waiting: &mut WaitExplanation, workload: &Workload, examination: &ExaminationSteps<'_>) {
    if let Some(pod_set) = workload.submission.pod_sets.iter().find(|pod_set| pod_set.min_pods() < pod_set.count) {
        waiting.reasons.push(WaitReason::TooLargeAtMinCount { min_pods: pod_set.min_pods(), all: pod_set.count });
    }
    for RecordedStep { step, .. } in examination.deciding_assignment() {
        if matches!(step, TraceStep::ResourceNotCovered { .. } | TraceStep::FlavorNotEligible { .. }) {
            waiting.reasons.push(WaitReason::FlavorRuledOut(step.clone()));
        }
    }
    waiting.reasons.push(WaitReason::Shortages);
}

/// Says whom the workload could preempt if they were not protected, and how it gets past that.
fn add_protections(
    waiting: &mut WaitExplanation,
    workload: &Workload,
    examination: &ExaminationSteps<'_>,
    protection: Option<ProtectionPolicy>,
    now: Time,
) {
    if can_act(examination.unprotected) {
        let unprotected = searches(examination.unprotected);
        let found = unprotected.iter().rfind(|search| !search.is_trial && !search.victims.is_empty());
        let victims = found.map(|search| search.victims.to_vec()).unwrap_or_default();
        if protection.is_some() {
            // A victim's cost grows while it runs, so the end of one protection promises nothing.
            waiting.reasons.push(WaitReason::ProtectedWorkOf(victims));
        } else {
            waiting.due_by = end_of_protections(examination.alone, &victims);
            waiting.reasons.push(WaitReason::MinRunTimeOf(victims));
        }
        if examination.holders_of_room().any(|holder| holder == workload.key()) {
            waiting.reasons.push(WaitReason::RoomHeldForIt);
        }
    }
    let mut passed_over = waiting.shortages.iter().flat_map(|shortage| &shortage.passed_over);
    if let Some(ProtectionPolicy { hold_after, .. }) = protection
        && passed_over.any(|group| matches!(group.example.verdict, CandidateVerdict::TooCostly { .. }))
    {
        let from = Some(workload.since + hold_after).filter(|time| now < *time);
        waiting.reasons.push(WaitReason::LongWaitHelps { hold_after, from });
    }
}

/// When the last of the protections ends for which some steps passed these workloads over.
fn end_of_protections(steps: &[RecordedStep], workloads: &[WorkloadKey]) -> Option<Time> {
    let searches = searches(steps);
    let candidates = searches.iter().flat_map(|search| workloads.iter().filter_map(|key| search.candidates.get(key)));
    candidates.filter_map(|candidate| protected_until(candidate)).max()
}

/// The workload could start if it were judged alone, so the cycle must be keeping it back.
fn add_why_its_turn_does_not_come(
    waiting: &mut WaitExplanation,
    workload: &Workload,
    ahead: &[&Workload],
    examination: &ExaminationSteps<'_>,
) {
    waiting.behind = examination.holders_of_room().filter(|holder| *holder != workload.key()).cloned().collect();
    let is_equivalent = |other: &&&Workload| {
        other.priority == workload.priority
            && other.submission.pod_sets == workload.submission.pod_sets
            && other.submission.run_time_class() == workload.submission.run_time_class()
    };
    let chosen: Vec<_> = examination.turns().filter(|(_, outcome)| *outcome == TurnOutcome::Chosen).collect();
    if !waiting.behind.is_empty() {
        waiting.reasons.push(WaitReason::RoomHeldForOthers);
    } else if !chosen.is_empty() && chosen.iter().all(|(head, _)| *head != workload.key()) {
        waiting.could_start = true;
        waiting.reasons.push(WaitReason::NotReachedYet);
    } else if let Some(equivalent) = ahead.iter().find(is_equivalent) {
        waiting.behind.push(equivalent.key().clone());
        waiting.reasons.push(WaitReason::BehindEquivalentWorkload);
    } else {
        waiting.could_start = true;
        waiting.reasons.push(WaitReason::Nothing);
    }
}
