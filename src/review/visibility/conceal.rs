//! Takes the names of other teams' workloads and people out of an answer, before it gets its sentences.

use std::sync::Arc;

use super::Visibility;
use crate::{
    api::{
        DecisionView, EventView, Explanation, Finding, FindingDetails, Judgement, Opinion, PreemptionExplanation,
        Replay, StepView, VerdictGroup, WaitExplanation, WaitReason,
    },
    model::{Actor, Admission, AdmissionEvidence, Event, PodSetName, Preempted, QueueName, TokenGrant, WorkloadKey},
    scheduler::TraceStep,
    state::State,
};

const OTHER_ACTOR: &str = "another user";
const OTHER_POD_SET: &str = "concealed";

/// Conceals what one caller may not see. Each method leaves the answer as it is for a caller who may see everything.
pub(in crate::review) struct Concealer<'a> {
    pub visibility: &'a Visibility,
    /// The state in which a workload's queue is looked up, where the answer does not have it.
    pub state: &'a State,
}

impl Concealer<'_> {
    pub fn event(&self, view: &mut EventView) {
        // The first event of an entry is the command itself. Later ones may follow from anybody's command.
        let is_own_command = view.seq == view.entry && self.visibility.sees_event(&view.event);
        if !is_own_command && view.event.object().is_none() {
            self.actor(&mut view.actor);
        }
        match &mut view.event {
            Event::WorkloadAdmitted { evidence: Some(evidence), .. } | Event::QuotaClaimed { evidence, .. } => {
                self.evidence(evidence);
            }
            Event::WorkloadPreempted(preempted) => self.preempted(preempted),
            _ => {}
        }
    }

    pub fn preempted(&self, preempted: &mut Preempted) {
        self.key_in(&mut preempted.workload, Some(&preempted.cluster_queue));
        if preempted.preemptor().is_some() {
            self.key_in(&mut preempted.by, Some(&preempted.by_cluster_queue));
        }
    }

    pub fn decision(&self, decision: &mut DecisionView) {
        if !self.visibility.sees(&decision.workload) {
            decision.admission.iter_mut().for_each(conceal_pod_sets);
            let claimed_in = decision.admission.as_ref().map(|admission| &admission.cluster_queue);
            let preempts_for = decision.victims.first().map(|victim| &victim.preempted.by_cluster_queue);
            self.key_in(&mut decision.workload, claimed_in.or(preempts_for));
        }
        self.actor(&mut decision.actor);
        decision.evidence.iter_mut().for_each(|evidence| self.evidence(evidence));
        decision.victims.iter_mut().for_each(|victim| self.preempted(&mut victim.preempted));
    }

    /// Of the scheduler's steps, only those that are about no other workload stay.
    pub fn replay(&self, replay: &mut Replay) {
        if self.visibility.namespaces().is_none() {
            return;
        }
        let mut is_assigning_own = false;
        let all_steps = replay.steps.len();
        replay.steps.retain(|StepView { recorded, .. }| {
            if let TraceStep::Assigning { workload, .. } = &recorded.step {
                is_assigning_own = self.visibility.sees(workload);
            }
            match named_in(&recorded.step).as_slice() {
                [] => is_assigning_own,
                named => named.iter().all(|key| self.visibility.sees(key)),
            }
        });
        replay.truncated |= replay.steps.len() < all_steps;
        self.opinion(&mut replay.opinion);
        if let Some(difference) = &mut replay.difference {
            for side in [&mut difference.logged, &mut difference.replayed] {
                side.take_if(|view| !self.visibility.sees_event(&view.event));
                side.iter_mut().for_each(|view| self.event(view));
            }
        }
    }

    pub fn explanation(&self, explanation: &mut Explanation) {
        let Explanation { waiting, remedies, opinion, preemptions, events, milestones, .. } = explanation;
        waiting.iter_mut().for_each(|waiting| self.wait(waiting));
        remedies.iter_mut().for_each(|remedy| self.keys(&mut remedy.preempts));
        self.opinion(opinion);
        preemptions.iter_mut().for_each(|preemption| self.preemption(preemption));
        let kept = [&mut milestones.submitted, &mut milestones.last_admitted, &mut milestones.last_evicted];
        events.iter_mut().chain(kept.into_iter().flatten()).for_each(|view| self.event(view));
    }

    pub fn finding(&self, finding: &mut Finding) {
        match &mut finding.details {
            FindingDetails::Wait(waiting) => self.wait(waiting),
            FindingDetails::Ring(keys) => self.keys(keys),
            FindingDetails::PreemptsInVain(key) => self.key(key),
            FindingDetails::FarSmaller { preemptor, got, .. } => self.key_in(preemptor, Some(&got.cluster_queue)),
            FindingDetails::None
            | FindingDetails::Burst(_)
            | FindingDetails::Starvation { .. }
            | FindingDetails::AboveQuota { .. } => {}
        }
    }

    fn preemption(&self, explanation: &mut PreemptionExplanation) {
        explanation.outranking.take_if(|_| !self.visibility.sees(&explanation.preemption.preempted.by));
        self.preempted(&mut explanation.preemption.preempted);
        self.keys(&mut explanation.others);
        self.verdicts(&mut explanation.passed_over);
        self.opinion(&mut explanation.opinion);
        if let Some(costlier) = explanation.choice.as_mut().and_then(|choice| choice.costlier.as_mut()) {
            self.key(&mut costlier.workload);
        }
    }

    fn wait(&self, waiting: &mut WaitExplanation) {
        self.keys(&mut waiting.waits_for);
        self.keys(&mut waiting.behind);
        waiting.shortages.iter_mut().for_each(|shortage| self.verdicts(&mut shortage.passed_over));
        for reason in &mut waiting.reasons {
            if let WaitReason::MinRunTimeOf(keys) | WaitReason::ProtectedWorkOf(keys) = reason {
                self.keys(keys);
            }
        }
    }

    fn verdicts(&self, groups: &mut [VerdictGroup]) {
        for VerdictGroup { example, .. } in groups {
            self.key_in(&mut example.workload, Some(&example.cluster_queue));
        }
    }

    fn opinion(&self, opinion: &mut Option<Opinion>) {
        match opinion.as_mut().map(|opinion| &mut opinion.judgement) {
            None | Some(Judgement::Unknown | Judgement::SameAsOlderRules(_)) => {}
            Some(Judgement::Withheld(key, because)) => {
                because.take_if(|_| !self.visibility.sees(key));
                self.key(key);
            }
            Some(Judgement::NoRoom(key) | Judgement::SameFlavors(key) | Judgement::OtherAdmission(key, _)) => {
                self.key(key)
            }
            Some(Judgement::SameVictim { preemptor, victim }) => {
                self.key(preemptor);
                self.key(victim);
            }
            Some(Judgement::OtherVictims { preemptor, victims }) => {
                self.key(preemptor);
                self.keys(victims);
            }
            Some(Judgement::UnlikeOlderRules { workload, instead, .. }) => {
                self.key(workload);
                instead.iter_mut().for_each(|instead| self.keys(&mut instead.victims));
            }
        }
    }

    fn evidence(&self, evidence: &mut AdmissionEvidence) {
        evidence.rival.iter_mut().for_each(|rival| self.key(&mut rival.workload));
        evidence.backfill.iter_mut().for_each(|backfill| self.key(&mut backfill.holder));
    }

    fn actor(&self, actor: &mut Actor) {
        let is_other = |own: &str| own != actor.as_str() && !TokenGrant::RESERVED.contains(&actor.as_str());
        if self.visibility.0.as_ref().is_some_and(|confinement| is_other(confinement.token.as_str())) {
            *actor = Actor::trusted(OTHER_ACTOR);
        }
    }

    fn keys(&self, keys: &mut [WorkloadKey]) {
        keys.iter_mut().for_each(|key| self.key(key));
    }

    fn key(&self, key: &mut WorkloadKey) {
        if !self.visibility.sees(key) {
            let queue = self.state.workload(key).and_then(|workload| self.state.cluster_queue(workload));
            self.key_in(key, queue);
        }
    }

    fn key_in(&self, key: &mut WorkloadKey, queue: Option<&QueueName>) {
        if !self.visibility.sees(key) && !key.is_concealed() {
            *key = WorkloadKey::concealed(queue);
        }
    }
}

fn conceal_pod_sets(admission: &mut Arc<Admission>) {
    for pod_set in &mut Arc::make_mut(admission).pod_sets {
        pod_set.name = PodSetName::trusted(OTHER_POD_SET);
    }
}

fn named_in(step: &TraceStep) -> Vec<&WorkloadKey> {
    match step {
        TraceStep::RoomHeld { workload, .. }
        | TraceStep::Assigning { workload, .. }
        | TraceStep::Turn { workload, .. } => vec![workload],
        TraceStep::Candidate(candidate) => vec![&candidate.workload],
        TraceStep::SearchEnded { victims } => victims.iter().collect(),
        TraceStep::Nominated { workload, victims, .. } => victims.iter().chain([workload]).collect(),
        TraceStep::LineOrdered { .. }
        | TraceStep::ResourceNotCovered { .. }
        | TraceStep::FlavorNotEligible { .. }
        | TraceStep::FlavorTried(_)
        | TraceStep::PodSetMovedFirst { .. }
        | TraceStep::SearchBegan { .. }
        | TraceStep::OutOfTries { .. } => Vec::new(),
    }
}
