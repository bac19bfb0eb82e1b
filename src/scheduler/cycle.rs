//! One cycle in one tree (section C, rules H10 and H11).

use std::sync::Arc;

use super::{Mode, Recorder, claims, judge::Judge, nomination::Nomination, order::Head, turns::Turns};
use crate::{
    model::{
        AdmissionEvidence, AdmissionRule, Event, Grant, Preempted, QueueingStrategy, Rival, ShareChange, Time,
        WorkloadKey,
    },
    state::{Charge, Draft, Menu, NodeId, Place, Slot, Stamp, State, TreeId, Usage, Workload},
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

/// Judges a workload that is in a line, wherever it stands in it, and then plays a cycle without effect.
pub fn examine(state: &State, now: Time, workload: &Workload, place: Place, recorder: &mut Recorder) {
    let moment = (now, Stamp { entry: state.seq().next(), cycle: 1 });
    let mut judge = Judge::new(state, place.tree, state.tree(place.tree).planned.clone(), moment, recorder);
    judge.consider(workload, place.node, &state.menu(state.node_at(place), &workload.submission.pod_sets), true);
    choose(state, place.tree, &[], (now, Stamp { cycle: 2, ..moment.1 }), recorder);
}

/// Judges a workload as if nothing else ran, and returns whether it would fit.
pub fn examine_idle(state: &State, workload: &Workload, place: Place, recorder: &mut Recorder) -> bool {
    let moment = (state.time(), Stamp { entry: state.seq().next(), cycle: 1 });
    let mut judge = Judge::new(state, place.tree, Usage::idle(&state.tree(place.tree).tree), moment, recorder);
    judge.nominate(workload, place.node, &state.menu(state.node_at(place), &workload.submission.pod_sets)).mode
        == Mode::Fit
}

/// A head that gets its way.
struct Choice {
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
        draft.record(Event::WorkloadAdmitted { workload, attempt, grant, evidence: Box::new(evidence) });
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
fn choose(state: &State, tree: TreeId, served: &[Slot], moment: (Time, Stamp), recorder: &mut Recorder) -> Vec<Choice> {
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
    let heads: Vec<Head<'_>> = queues.filter_map(|queue| judge.head(queue)).collect();
    if !judge.recorder.is_on() && !heads.iter().any(Head::could_be_chosen) {
        return Vec::new();
    }
    judge.scratch.clone_from(&book.planned);
    let chosen = Turns::new(&judge).play(&mut judge, heads);
    judge.scratch.clone_from(&judge.base);
    chosen.into_iter().map(|(nomination, ours, rival)| judge.choice(&nomination, ours, rival)).collect()
}

impl<'a> Judge<'a> {
    /// Rules P2, P3 and H11.
    fn head(&mut self, queue: NodeId) -> Option<Head<'a>> {
        let (state, workloads) = (self.state, self.book.queue(queue));
        let strict = self.queue(queue).spec.queueing_strategy == QueueingStrategy::StrictFIFO;
        if strict && workloads.claims > 0 {
            return None;
        }
        let mut due: Option<Head<'a>> = None;
        for first in workloads.line.firsts() {
            let workload = &state.workloads()[first.slot];
            let place = Place { tree: self.id, node: queue };
            let menu = first.menu.get_or_init(|| state.menu(state.node_at(place), &workload.submission.pod_sets));
            let head = self.consider(workload, queue, menu, due.is_none());
            if head.due && !strict {
                due = Some(head);
            } else if strict || head.nomination.can_act() {
                let Some(due) = due else { return Some(head) };
                return Some(Head { behind: Some(Box::new(head)), ..due });
            }
        }
        due
    }

    /// Nominates a workload and, if only protections stop it, again without them (rule H11).
    fn consider(&mut self, workload: &'a Workload, queue: NodeId, menu: &Menu, may_be_due: bool) -> Head<'a> {
        self.protection_mattered = self.recorder.is_thorough() && self.policy.min_admit_duration.is_some();
        let nomination = self.nominate(workload, queue, menu);
        if may_be_due && self.protection_mattered && !nomination.can_act() {
            self.protecting = false;
            let unhindered = self.nominate(workload, queue, menu);
            self.protecting = true;
            if !unhindered.victims.is_empty() {
                return Head { nomination: unhindered, due: true, behind: None };
            }
        }
        Head { nomination, due: false, behind: None }
    }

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
