//! Finds the first workload in a queue's line that can act, or that is due (rules P2, P3, A5, H11 and W6).
//!
//! Where the scheduler may prune, the state's index passes over most of the line. Otherwise every class is judged.

use crate::{
    model::{Figure, Millis},
    scheduler::{
        context::CycleContext,
        nomination::{Nomination, Nominee, nominate, nominate_fewest_pods, prefilter::Prefilter},
        preemption::ProtectionWaiver,
        trace::TraceStep,
    },
    state::{
        ClassHead, LeastRequests, LineJudge, LinePosition, LocalQueueUsage, PendingQueue, Preemptor, QueueOrder,
        QuotaNodeId, SearchLimit,
    },
};

/// What is sought in a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sought {
    /// The first workload, whatever it can do.
    First,
    /// A workload that fits, or finds victims.
    Able,
    /// The same, if it is sure to give its quota back within this time (rule T6).
    AbleWithin(Millis),
    /// A workload that fits with the fewest pods that it accepts.
    FitsWithFewestPods,
    /// A workload that finds victims once protections are ignored. It must be known that it cannot act.
    Due,
}

/// A workload that was found in a line.
pub(super) struct Found<'a> {
    pub position: LinePosition,
    pub nomination: Box<Nomination<'a>>,
}

/// One search of one queue's line.
pub(super) struct LineSearch<'a, 'c> {
    context: &'c mut CycleContext<'a>,
    queue: QuotaNodeId,
    pending: &'a PendingQueue,
    sought: Sought,
    prefilter: Prefilter,
    /// Whether only the first of equal workloads in different LocalQueues may be found (rule P3).
    skips_equals: bool,
    found: Option<Found<'a>>,
}

impl<'a, 'c> LineSearch<'a, 'c> {
    /// A search that has not begun.
    pub fn new(context: &'c mut CycleContext<'a>, queue: QuotaNodeId, sought: Sought) -> Self {
        let pending = &context.view.tree_state.queue(queue).pending_queue;
        Self { context, queue, pending, sought, prefilter: Prefilter::new(queue), skips_equals: false, found: None }
    }

    /// The first such workload in line that stands ahead of a position, if one is given.
    pub fn first_in_line(mut self, ahead_of: Option<LinePosition>) -> Option<Found<'a>> {
        if self.context.may_skip_workloads() {
            self.skips_equals = true;
            self.pending.search_line(&mut self, SearchLimit { position: ahead_of, order: None });
            return self.found;
        }
        for (position, head) in self.whole_line() {
            if ahead_of.is_some_and(|end| position >= end) || self.accepts(head, position) {
                break;
            }
        }
        self.found
    }

    /// The first such workload by priority and age, among those that come before `end`.
    pub fn first_by_priority(mut self, end: QueueOrder) -> Option<Found<'a>> {
        self.pending.search_by_priority(&mut self, SearchLimit { position: None, order: Some(end) });
        self.found
    }

    /// The first such workload by usage, among those that come before `end` by priority and age.
    pub fn first_by_usage(mut self, end: QueueOrder) -> Option<Found<'a>> {
        self.pending.search_line(&mut self, SearchLimit { position: None, order: Some(end) });
        self.found
    }

    /// The first workload of each equivalence class, in the order of the line.
    fn whole_line(&mut self) -> Vec<(LinePosition, &'a ClassHead)> {
        let view = self.context.view;
        let position = |head: &ClassHead, usage| LinePosition { usage, order: view.workload(head.slot).queue_order() };
        if !view.tree[self.queue].orders_by_usage() {
            return self.pending.class_heads().map(|head| (position(head, LocalQueueUsage::default()), head)).collect();
        }
        let usage_of = |workload: &_| view.state.local_queue_usage_of(workload);
        if self.sought != Sought::Due {
            self.context.trace.note(|| {
                let waiting = self.pending.class_heads().map(|head| view.workload(head.slot));
                let usage =
                    waiting.map(|workload| (workload.submission.local_queue(), Figure(usage_of(workload).value())));
                TraceStep::LineOrdered { cluster_queue: view.queue_name(self.queue), usage: usage.collect() }
            });
        }
        let heads = self.pending.class_heads_by_usage(view.state.workloads(), usage_of);
        heads.into_iter().map(|head| (position(head, usage_of(view.workload(head.slot))), head)).collect()
    }

    /// The protections to ignore for a workload, or `None` if it cannot be what is sought.
    fn waiver_for(&mut self, preemptor: Preemptor) -> Option<ProtectionWaiver> {
        let CycleContext { view, recheck, .. } = &mut *self.context;
        match self.sought {
            Sought::Due => ProtectionWaiver::for_due_test(view.policy, view.now, preemptor, recheck),
            _ => Some(ProtectionWaiver::None),
        }
    }

    /// A workload's nomination, if the workload is what is sought.
    pub fn judge(&mut self, nominee: Nominee<'a, '_>) -> Option<Box<Nomination<'a>>> {
        if let Sought::AbleWithin(time) = self.sought {
            let spec = &self.context.view.queue(self.queue).spec;
            spec.longest_stay(&nominee.workload.submission).filter(|stay| *stay <= time)?;
        }
        let nominee = Nominee { waiver: self.waiver_for(nominee.workload.as_preemptor())?, ..nominee };
        if self.sought != Sought::First && self.prefilter.cannot_act(self.context, nominee) {
            return None;
        }
        let nominate = if self.sought == Sought::FitsWithFewestPods { nominate_fewest_pods } else { nominate };
        Some(nominate(self.context, nominee)).filter(|nomination| match self.sought {
            Sought::First => true,
            Sought::Able | Sought::AbleWithin(_) | Sought::FitsWithFewestPods => nomination.can_act(),
            Sought::Due => !nomination.victims.is_empty(),
        })
    }
}

impl<'a> LineJudge<'a> for LineSearch<'a, '_> {
    fn rules_out(&mut self, bound: &LeastRequests) -> bool {
        if matches!(self.sought, Sought::AbleWithin(time) if bound.shortest_stay > time) {
            return true;
        }
        self.sought != Sought::First
            && self.context.may_skip_workloads()
            && (self.waiver_for(bound.preemptor))
                .is_none_or(|waiver| self.prefilter.none_can_act(self.context, bound, waiver))
    }

    fn accepts(&mut self, head: &'a ClassHead, position: LinePosition) -> bool {
        let view = self.context.view;
        let workload = view.workload(head.slot);
        let options = view.state.flavor_options_of(head, view.location(self.queue));
        let Some(nomination) = self.judge(Nominee::new(workload, self.queue, options)) else { return false };
        if self.skips_equals && self.pending.has_equal_ahead(workload, position) {
            return false;
        }
        self.found = Some(Found { position, nomination });
        true
    }

    fn bound_of(&self, head: &ClassHead) -> LeastRequests {
        let view = &self.context.view;
        view.state.least_requests_of(head, view.location(self.queue))
    }
}
