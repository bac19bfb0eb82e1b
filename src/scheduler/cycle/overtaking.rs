//! Holds room for the first in line against the rest of its own queue, once it has waited too long (rules T3 and T4).

use super::{
    backfill::{self, ExpectedStart},
    line::{Found, LineSearch, Sought},
};
use crate::{
    model::{Amount, Backfill, Millis, PreemptionPolicy},
    scheduler::{
        context::CycleContext,
        nomination::Nomination,
        preemption::policy_allows,
        room_limit::{CellRooms, RoomLimit},
        trace::TraceStep,
        view::TreeView,
    },
    state::{Candidate, CellId, LinePosition, QuotaNodeId, ResourceVector, TreeUsage, WideAmount},
};

/// The workload for which a queue holds room, with what it would get.
pub(super) struct Holder<'a> {
    pub position: LinePosition,
    nomination: Box<Nomination<'a>>,
    limit: Millis,
}

impl<'a> Holder<'a> {
    /// The first workload in line for which enough room could gather, if it has waited for the overtaking limit and
    /// stands ahead of a position (rule T3).
    pub fn find(context: &mut CycleContext<'a>, queue: QuotaNodeId, ahead_of: Option<LinePosition>) -> Option<Self> {
        let view = context.view;
        let limit = view.queue(queue).spec.overtaking_limit.or(view.policy.overtaking_limit)?;
        let could_gather = CellRooms::new(view.tree, queue, |cell| {
            let own = ResourceVector::single(view.tree, cell, context.base[cell].try_into().unwrap_or(Amount::MAX));
            context.scratch.without(view.tree, &own, |usage| obtainable(&view, queue, usage, cell))
        });
        // The room is not really free, so these steps would mislead the reader of a trace.
        let trace = std::mem::take(context.trace);
        let first = context.within(RoomLimit::AsIfFree(could_gather), |context| {
            LineSearch::new(context, queue, Sought::FitsWithFewestPods).first_in_line(ahead_of)
        });
        *context.trace = trace;

        let Found { position, nomination } = first?;
        let holds_from = nomination.workload.since + limit;
        if view.now < holds_from {
            context.recheck.no_later_than(holds_from);
            return None;
        }
        Some(Self { position, nomination, limit })
    }

    /// The queue's head: the first workload that leaves the held room alone, or may use it as backfill.
    ///
    /// `first_able` finds the first workload that can act within the context's limit.
    pub fn head_behind(
        &self,
        context: &mut CycleContext<'a>,
        first_able: impl FnOnce(&mut CycleContext<'a>) -> Option<Found<'a>>,
    ) -> Option<Found<'a>> {
        let view = context.view;
        let Nomination { workload, queue, .. } = *self.nomination;
        let start = self.expected_start(&view);
        context.trace.note(|| TraceStep::RoomHeld {
            workload: workload.key().clone(),
            cluster_queue: view.queue_name(queue),
            limit: self.limit,
            start: start.as_ref().map(|start| start.time),
        });
        let spare_now = self.spare_room(&view, &context.base);
        let Some(ExpectedStart { time, ended }) = start else {
            return context.within(RoomLimit::AtMost(spare_now), first_able);
        };

        // Other queues may take what their own workloads give back, so only this queue's room is counted on.
        let own = ended.iter().filter(|candidate| candidate.queue == queue).map(|candidate| &candidate.resources);
        let spare_then = context.scratch.without_all(view.tree, own, |usage| self.spare_room(&view, usage));
        let beside = context.within(RoomLimit::AtMost(spare_then), first_able);
        let free = backfill::free_room(&view, queue, &context.base);
        let ahead_of = beside.as_ref().map(|found| found.position);
        let short = backfill::first_short(context, queue, free, time, ahead_of);

        let is_short = short.is_some();
        let mut head = short.or(beside)?;
        if head.nomination.usage.iter().any(|item| spare_now.is_exceeded(item.cell, item.amount)) {
            let ends_by = backfill::latest_end(&view, &head.nomination).filter(|_| is_short);
            let backfill = Backfill { holder: workload.key().clone(), holder_start: time, ends_by };
            head.nomination.backfill = Some(Box::new(backfill));
        }
        Some(head)
    }

    /// What others of the queue could take under some usage, and still leave the holder its room (rule T4).
    fn spare_room(&self, view: &TreeView<'_>, usage: &TreeUsage) -> CellRooms {
        let queue = self.nomination.queue;
        CellRooms::new(view.tree, queue, |cell| match self.nomination.usage.amount(cell) {
            0 => WideAmount::MAX,
            held => obtainable(view, queue, usage, cell) - WideAmount::from(held),
        })
    }

    /// When the holder could start. The workloads of its queue that it may preempt are not in its way (rule T5).
    fn expected_start(&self, view: &TreeView<'a>) -> Option<ExpectedStart<'a>> {
        let Nomination { workload, queue, usage: ref need, .. } = *self.nomination;
        let policy = view.queue(queue).spec.preemption.within_cluster_queue;
        let may_preempt = |candidate: &Candidate| {
            let order = candidate.order;
            candidate.queue == queue
                && policy_allows(policy, workload.as_preemptor(), order.priority, order.submitted_seq)
        };
        let mut usage = view.tree_state.planned.clone();
        for victim in view.tree_state.queue(queue).running.values().filter(|candidate| may_preempt(candidate)) {
            usage.remove(view.tree, &victim.resources);
        }
        let in_the_way = backfill::limited_runs(view).filter(|(_, candidate)| !may_preempt(candidate));
        ExpectedStart::when(view, usage, in_the_way, |usage| {
            need.positive().all(|item| WideAmount::from(item.amount) <= obtainable(view, queue, usage, item.cell))
        })
    }
}

/// What a queue could get of a cell under some usage: what is free, or what it could take back from borrowers.
fn obtainable(view: &TreeView<'_>, queue: QuotaNodeId, usage: &TreeUsage, cell: CellId) -> WideAmount {
    let free = usage.balance(view.tree, cell);
    match view.queue(queue).spec.preemption.reclaim_within_cohort {
        PreemptionPolicy::Any => free.max(view.tree[cell].nominal - usage[cell]),
        _ => free,
    }
}
