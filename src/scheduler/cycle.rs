//! One cycle in one tree (section C, rules H10 and H11).

use std::sync::Arc;

use super::{Recorder, claims, judge::Judge, nomination::Nomination, turns::Turns};
use crate::{
    model::{AdmissionEvidence, AdmissionRule, Event, Grant, Preempted, Rival, ShareChange, Time, WorkloadKey},
    state::{Charge, Draft, NodeId, Slot, Stamp, State, TreeId},
};

pub fn run_cycle(draft: &mut Draft<'_>, tree: TreeId, recorder: &mut Recorder) {
    claims::lapse(draft, tree);
    let served = claims::serve(draft, tree, recorder);
    if !served.is_empty() && draft.state().policy().min_admit_duration.is_some() {
        return;
    }
    for choice in choose(draft.state(), tree, &served, (draft.now(), draft.stamp()), recorder) {
        take_effect(draft, tree, choice);
    }
}

/// A head that gets its way.
pub(super) struct Choice {
    workload: WorkloadKey,
    attempt: u32,
    grant: Arc<Grant>,
    usage: Charge,
    evidence: AdmissionEvidence,
    /// Their `decision` is not yet known.
    victims: Vec<Preempted>,
}

/// Rule C9.
fn take_effect(draft: &mut Draft<'_>, tree: TreeId, choice: Choice) {
    let Choice { workload, attempt, grant, usage, evidence, victims } = choice;
    let book = draft.state().tree(tree);
    if victims.is_empty() && book.present.fits(&book.tree, &usage) {
        draft.record(Event::WorkloadAdmitted { workload, attempt, grant, evidence: Some(Box::new(evidence)) });
        return;
    }
    let rule = if victims.is_empty() { AdmissionRule::RoomComing } else { AdmissionRule::Preemption };
    let decision = draft.record(Event::QuotaClaimed {
        workload,
        grant,
        evidence: Box::new(AdmissionEvidence { rule, ..evidence }),
    });
    draft.record_all(
        victims.into_iter().map(|victim| Event::WorkloadPreempted(Box::new(Preempted { decision, ..victim }))),
    );
}

/// Rules C1 to C8.
pub(super) fn choose(
    state: &State,
    tree: TreeId,
    served: &[Slot],
    moment: (Time, Stamp),
    recorder: &mut Recorder,
) -> Vec<Choice> {
    let book = state.tree(tree);
    let served: Vec<_> = served.iter().filter_map(|slot| state.workloads().seat(*slot)).collect();
    let has_line =
        |node: &NodeId| !book.queue(*node).line.is_empty() && served.iter().all(|seat| seat.place.node != *node);
    let mut queues = book.tree.node_ids().filter(has_line).peekable();
    if queues.peek().is_none() {
        return Vec::new();
    }
    let mut base = book.planned.clone();
    served.iter().for_each(|seat| base.remove(&book.tree, &seat.charge));
    let mut judge = Judge::new(state, tree, base, moment, recorder);
    let heads = judge.heads(queues);
    if heads.is_empty() {
        return Vec::new();
    }
    judge.scratch.clone_from(&book.planned);
    let chosen = Turns::new(&judge).play(&mut judge, heads);
    judge.scratch.clone_from(&judge.base);
    chosen.into_iter().map(|(nomination, ours, rival)| judge.choice(&nomination, ours, rival)).collect()
}

impl<'a> Judge<'a> {
    fn choice(&mut self, nomination: &Nomination<'a>, ours: ShareChange, rival: Option<Rival>) -> Choice {
        let (workload, grant) = (nomination.workload, Arc::new(self.grant(nomination)));
        let victims = nomination.victims.iter().zip(self.victim_evidence(nomination)).map(|(victim, evidence)| {
            let loser = &self.state.workloads()[victim.candidate.slot];
            Preempted {
                workload: loser.key().clone(),
                attempt: loser.attempt,
                cluster_queue: self.queue_name(victim.candidate.queue),
                by: workload.key().clone(),
                by_cluster_queue: grant.cluster_queue.clone(),
                reason: victim.reason,
                decision: Default::default(),
                stop_by: loser.stop_by(self.now),
                evidence: Some(evidence),
            }
        });
        Choice {
            workload: workload.key().clone(),
            attempt: workload.attempt.saturating_add(1),
            usage: nomination.usage.clone(),
            evidence: AdmissionEvidence {
                rule: AdmissionRule::Fit,
                borrowing_height: nomination.height,
                ours: Some(ours),
                rival,
            },
            victims: victims.collect(),
            grant,
        }
    }
}
