//! Finds what each queue puts forward in a cycle (rules P2, P3, A5, A7, H11 and W6).

use std::cmp::Reverse;

use smallvec::SmallVec;

use crate::{
    model::{Figure, PreemptionPolicy, QueueingStrategy},
    scheduler::{
        context::CycleContext,
        nomination::{Nomination, Nominee, nominate, prefilter},
        preemption::{ProtectionWaiver, policy_allows},
        trace::TraceStep,
    },
    state::{ClassHead, QuotaNodeId, Workload},
};

/// What a queue puts forward.
pub(super) struct QueueHead<'a> {
    pub nomination: Box<Nomination<'a>>,
    /// Whether the workload waits only because running workloads are protected, so that room is held for it.
    pub is_due: bool,
    /// The head that takes the place of a due one after its turn.
    pub behind: Option<Box<QueueHead<'a>>>,
}

/// What was found in a pending queue, up to its head.
struct PendingQueueScan<'a> {
    head: Option<Box<Nomination<'a>>>,
    /// The workloads up to the head that cannot act, if they could be due.
    blocked: SmallVec<[Nominee<'a, 'a>; 2]>,
}

/// The heads of some queues. If none of them can act, there are none, because a hold matters only to a head that can.
pub(super) fn find<'a>(
    context: &mut CycleContext<'a>,
    queues: impl Iterator<Item = QuotaNodeId>,
) -> Vec<QueueHead<'a>> {
    let scans: Vec<PendingQueueScan<'a>> = queues
        .map(|queue| scan_pending_queue(context, queue))
        .filter(|scan| scan.head.is_some() || !scan.blocked.is_empty())
        .collect();
    let any_can_act = scans.iter().filter_map(|scan| scan.head.as_deref()).any(Nomination::can_act);
    if !any_can_act && !context.trace.is_on() {
        return Vec::new();
    }
    let mut heads = Vec::new();
    for PendingQueueScan { head, blocked } in scans {
        let head = head.map(|nomination| QueueHead { nomination, is_due: false, behind: None });
        match blocked.into_iter().find_map(|nominee| nomination_if_due(context, nominee)) {
            Some(nomination) => {
                let behind = head.filter(|head| head.nomination.can_act()).map(Box::new);
                heads.push(QueueHead { nomination, is_due: true, behind });
            }
            None => {
                if let Some(head) = head {
                    heads.push(head);
                }
            }
        }
    }
    heads
}

fn nominee<'a>(context: &CycleContext<'a>, queue: QuotaNodeId, class_head: &'a ClassHead) -> Nominee<'a, 'a> {
    let view = &context.view;
    Nominee::new(view.workload(class_head.slot), queue, view.state.flavor_options_of(class_head, view.location(queue)))
}

fn nomination_if_able<'a>(context: &mut CycleContext<'a>, nominee: Nominee<'a, '_>) -> Option<Box<Nomination<'a>>> {
    if prefilter::cannot_act(context, nominee) {
        return None;
    }
    Some(nominate(context, nominee)).filter(|nomination| nomination.can_act())
}

/// The nomination of a workload that cannot act, if it finds victims once protections are ignored (rules H11 and W6).
pub(in crate::scheduler) fn nomination_if_due<'a>(
    context: &mut CycleContext<'a>,
    nominee: Nominee<'a, '_>,
) -> Option<Box<Nomination<'a>>> {
    let waiver =
        ProtectionWaiver::for_due_test(context.view.policy, context.view.now, nominee.workload, context.recheck)?;
    nomination_if_able(context, Nominee { waiver, ..nominee }).filter(|nomination| !nomination.victims.is_empty())
}

fn scan_pending_queue<'a>(context: &mut CycleContext<'a>, queue: QuotaNodeId) -> PendingQueueScan<'a> {
    let view = context.view;
    if !view.tree[queue].orders_by_usage() {
        return scan_in_order(context, queue, view.tree_state.queue(queue).pending_queue.class_heads());
    }
    let order = order_by_usage(context, queue);
    let mut scan = scan_in_order(context, queue, order.into_iter());
    if let Some(head) = scan.head.as_mut().filter(|head| head.can_act())
        && let Some(preemptor) = would_be_preemptor(context, queue, head.workload)
    {
        *head = preemptor;
    }
    scan
}

/// Judges the first workload of each equivalence class, up to the head (rules P2 and P3).
///
/// Under `BestEffortFIFO`, the head is the first that can act. Under `StrictFIFO`, it is the very first, and nobody may
/// pass a workload that has a claim.
fn scan_in_order<'a>(
    context: &mut CycleContext<'a>,
    queue: QuotaNodeId,
    class_heads: impl Iterator<Item = &'a ClassHead>,
) -> PendingQueueScan<'a> {
    let view = context.view;
    let is_strict = view.queue(queue).spec.queueing_strategy == QueueingStrategy::StrictFIFO;
    let mut scan = PendingQueueScan { head: None, blocked: SmallVec::new() };
    if is_strict && view.tree_state.queue(queue).claims > 0 {
        return scan;
    }
    for class_head in class_heads {
        let nominee = nominee(context, queue, class_head);
        // A strict head may hold capacity although it cannot act, so it needs its nomination in any case.
        scan.head = if is_strict { Some(nominate(context, nominee)) } else { nomination_if_able(context, nominee) };
        let can_act = scan.head.as_deref().is_some_and(Nomination::can_act);
        if !can_act
            && ProtectionWaiver::for_due_test(view.policy, view.now, nominee.workload, context.recheck).is_some()
        {
            scan.blocked.push(nominee);
        }
        if scan.head.is_some() {
            break;
        }
    }
    scan
}

/// The first workload of each equivalence class, those whose LocalQueue has used least first (rule A5).
fn order_by_usage<'a>(context: &mut CycleContext<'a>, queue: QuotaNodeId) -> Vec<&'a ClassHead> {
    let view = context.view;
    let pending = &view.tree_state.queue(queue).pending_queue;
    context.trace.note(|| {
        let waiting = pending.class_heads().map(|class_head| view.workload(class_head.slot));
        let usage = waiting.map(|workload| {
            (workload.submission.local_queue(), Figure(view.state.local_queue_usage_of(workload).value()))
        });
        TraceStep::LineOrdered { cluster_queue: view.queue_name(queue), usage: usage.collect() }
    });
    pending.class_heads_by_usage(view.state.workloads(), |workload| view.state.local_queue_usage_of(workload))
}

/// A waiting workload that can act and may preempt the head. It goes first, because otherwise the head would be admitted
/// only to be preempted in the same instant (rule A7).
fn would_be_preemptor<'a>(
    context: &mut CycleContext<'a>,
    queue: QuotaNodeId,
    head: &Workload,
) -> Option<Box<Nomination<'a>>> {
    let view = context.view;
    let policy = view.queue(queue).spec.preemption.within_cluster_queue;
    let may_preempt_head = |class_head: &&ClassHead| {
        policy_allows(policy, view.workload(class_head.slot), head.priority, head.submitted_seq)
    };
    let mut preemptors: Vec<&ClassHead> =
        view.tree_state.queue(queue).pending_queue.class_heads().take_while(may_preempt_head).collect();
    if policy == PreemptionPolicy::LowerPriority {
        // Workloads of one priority cannot preempt each other, so usage still orders them.
        preemptors.sort_by_cached_key(|class_head| {
            let workload = view.workload(class_head.slot);
            (Reverse(workload.priority), view.state.local_queue_usage_of(workload))
        });
    }
    preemptors.into_iter().find_map(|class_head| nomination_if_able(context, nominee(context, queue, class_head)))
}
