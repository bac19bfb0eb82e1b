//! Finds what each queue puts forward in a cycle (rules P2, P3 and H11).

use smallvec::SmallVec;

use super::{Step, judge::Judge, nomination::Nomination};
use crate::{
    model::{Figure, QueueingStrategy},
    state::{First, Menu, NodeId, Place, Workload},
};

pub(super) struct Head<'a> {
    pub nomination: Box<Nomination<'a>>,
    /// It waits only for protections to end.
    pub due: bool,
    /// The head that takes the place of a due one after its turn.
    pub behind: Option<Box<Head<'a>>>,
}

/// A line, as far as its head.
struct Front<'a> {
    queue: NodeId,
    head: Option<Box<Nomination<'a>>>,
    /// Those up to the head that cannot act, and for which a protection may be the reason.
    maybe_due: SmallVec<[(&'a Workload, &'a Menu); 4]>,
}

impl<'a> Judge<'a> {
    /// None at all if none can act, for holds matter only against a head that can.
    pub fn heads(&mut self, queues: impl Iterator<Item = NodeId>) -> Vec<Head<'a>> {
        let fronts = queues.map(|queue| self.front(queue));
        let fronts: Vec<Front<'a>> =
            fronts.filter(|front| front.head.is_some() || !front.maybe_due.is_empty()).collect();
        if !self.recorder.is_on() && !fronts.iter().filter_map(|front| front.head.as_deref()).any(Nomination::can_act) {
            return Vec::new();
        }
        let head = |Front { queue, head, maybe_due }| {
            let head = head.map(|nomination| Head { nomination, due: false, behind: None });
            match maybe_due.into_iter().find_map(|(workload, menu)| self.if_due(workload, queue, menu)) {
                Some(nomination) => Some(Head {
                    nomination,
                    due: true,
                    behind: head.filter(|head| head.nomination.can_act()).map(Box::new),
                }),
                None => head,
            }
        };
        fronts.into_iter().filter_map(head).collect()
    }

    fn front(&mut self, queue: NodeId) -> Front<'a> {
        let (state, workloads, place) = (self.state, self.book.queue(queue), Place { tree: self.id, node: queue });
        let strict = self.queue(queue).spec.queueing_strategy == QueueingStrategy::StrictFIFO;
        let mut front = Front { queue, head: None, maybe_due: SmallVec::new() };
        if strict && workloads.claims > 0 {
            return front;
        }
        let by_usage = self.tree[queue].orders_by_usage().then(|| self.order_by_usage(queue));
        let by_seniority = workloads.line.firsts().take(if by_usage.is_some() { 0 } else { usize::MAX });
        for first in by_usage.into_iter().flatten().chain(by_seniority) {
            let workload = &state.workloads()[first.slot];
            let menu = first.menu.get_or_init(|| state.menu(state.node_at(place), &workload.submission.pod_sets));
            self.protection_mattered = self.recorder.is_thorough() && self.policy.min_admit_duration.is_some();
            // A strict head may hold capacity though it cannot act, so it needs its nomination.
            let is_skipped = !strict && self.is_shut_out(workload, queue, menu);
            let nomination = (!is_skipped).then(|| self.nominate(workload, queue, menu));
            let can_act = nomination.as_deref().is_some_and(Nomination::can_act);
            if self.protection_mattered && !can_act {
                front.maybe_due.push((workload, menu));
            }
            if strict || can_act {
                front.head = nomination;
                break;
            }
        }
        front
    }

    /// Rule A5.
    fn order_by_usage(&mut self, queue: NodeId) -> Vec<&'a First> {
        let (state, line, name) = (self.state, &self.book.queue(queue).line, &self.queue(queue).name);
        self.recorder.note(|| {
            let waiting = line.firsts().map(|first| &state.workloads()[first.slot]);
            let usage = waiting.map(|workload| {
                (workload.submission.local_queue(), Figure(state.rank_of_local_queue(workload).value()))
            });
            Step::LineOrdered { cluster_queue: name.clone(), usage: usage.collect() }
        });
        state.firsts_by_usage(line)
    }

    /// Its nomination without rule H7, if that has victims.
    pub fn if_due(&mut self, workload: &'a Workload, queue: NodeId, menu: &Menu) -> Option<Box<Nomination<'a>>> {
        self.protecting = false;
        let unhindered = self.nominate(workload, queue, menu);
        self.protecting = true;
        (!unhindered.victims.is_empty()).then_some(unhindered)
    }
}
