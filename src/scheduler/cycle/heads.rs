//! Finds what each queue puts forward in a cycle (rules P2, A7, T4, H11 and W6).

use super::{
    line::{Found, LineSearch, Sought},
    overtaking::Holder,
};
use crate::{
    model::{PreemptionPolicy, QueueingStrategy},
    scheduler::{
        context::CycleContext,
        nomination::{Nomination, Nominee},
    },
    state::{QueueOrder, QuotaNodeId, Workload},
};

/// What a queue puts forward.
pub(super) struct QueueHead<'a> {
    pub nomination: Box<Nomination<'a>>,
    /// Whether the workload waits only because running workloads are protected, so that room is held for it.
    pub is_due: bool,
    /// The head that takes the place of a due one after its turn.
    pub behind: Option<Box<QueueHead<'a>>>,
}

/// What is known of a queue's head before the turns begin.
pub(super) enum Entrant<'a> {
    Head(QueueHead<'a>),
    /// The queue's line has not been searched, and need not be unless its head could win a contest.
    Unexamined(QuotaNodeId),
}

/// The heads of some queues. If none of them can act, there are none, because a hold matters only to a head that can.
pub(super) fn find<'a>(context: &mut CycleContext<'a>, queues: impl Iterator<Item = QuotaNodeId>) -> Vec<Entrant<'a>> {
    // With fair sharing only one head is chosen, so most lines need no look once it is known that some head can act.
    let may_put_off = context.view.policy.fair_sharing && context.may_skip_workloads();
    let mut any_can_act = false;
    let mut entrants = Vec::new();
    let mut examined = Vec::new();
    for queue in queues {
        if is_strict(context, queue) {
            // Nobody may pass a workload that has a claim.
            if context.view.tree_state.queue(queue).claims > 0 {
                continue;
            }
        } else if any_can_act && may_put_off {
            entrants.push(Entrant::Unexamined(queue));
            continue;
        }
        let first = head_of(context, queue);
        any_can_act |= first.as_ref().is_some_and(|head| head.nomination.can_act());
        examined.push((queue, first));
    }
    if any_can_act || context.trace.is_on() {
        let heads = examined.into_iter().filter_map(|(queue, first)| with_due(context, queue, first));
        entrants.extend(heads.map(Entrant::Head));
    }
    entrants
}

/// What a queue that was left unexamined puts forward.
pub(super) fn examine<'a>(context: &mut CycleContext<'a>, queue: QuotaNodeId) -> Option<QueueHead<'a>> {
    let first = head_of(context, queue);
    with_due(context, queue, first)
}

/// Puts a due workload before a queue's head, if there is one (rule H11).
fn with_due<'a>(context: &mut CycleContext<'a>, queue: QuotaNodeId, head: Option<Found<'a>>) -> Option<QueueHead<'a>> {
    let due = first_due(context, queue, head.as_ref());
    let head = head.map(|Found { nomination, .. }| QueueHead { nomination, is_due: false, behind: None });
    let Some(nomination) = due else { return head };
    Some(QueueHead { nomination, is_due: true, behind: head.filter(|head| head.nomination.can_act()).map(Box::new) })
}

fn is_strict(context: &CycleContext<'_>, queue: QuotaNodeId) -> bool {
    context.view.queue(queue).spec.queueing_strategy == QueueingStrategy::StrictFIFO
}

/// Under `BestEffortFIFO`, the head is the first in line that can act. Under `StrictFIFO`, it is the very first, which
/// may hold capacity although it cannot act (rule P2).
fn head_of<'a>(context: &mut CycleContext<'a>, queue: QuotaNodeId) -> Option<Found<'a>> {
    if is_strict(context, queue) {
        return first_sought(context, queue, Sought::First);
    }
    let first_able = |context: &mut _| first_sought(context, queue, Sought::Able);
    let head = first_able(context);
    // A hold matters only to a workload that could pass the holder, and to the reader of a trace.
    if (head.is_some() || context.trace.is_on())
        && let Some(holder) = Holder::find(context, queue, head.as_ref().map(|head| head.position))
    {
        return holder.head_behind(context, first_able);
    }
    head
}

/// The first such workload in line, or the one that would preempt it at once.
fn first_sought<'a>(context: &mut CycleContext<'a>, queue: QuotaNodeId, sought: Sought) -> Option<Found<'a>> {
    let mut head = LineSearch::new(context, queue, sought).first_in_line(None)?;
    if context.view.tree[queue].orders_by_usage()
        && head.nomination.can_act()
        && let Some(preemptor) = would_be_preemptor(context, queue, head.nomination.workload)
    {
        head.nomination = preemptor;
    }
    Some(head)
}

/// The first due workload among those up to a queue's head that cannot act (rule H11).
fn first_due<'a>(
    context: &mut CycleContext<'a>,
    queue: QuotaNodeId,
    head: Option<&Found<'a>>,
) -> Option<Box<Nomination<'a>>> {
    let policy = context.view.policy;
    if policy.protection.is_none() && policy.min_admit_duration.is_none() {
        return None;
    }
    let end = head.map(|head| if head.nomination.can_act() { head.position } else { head.position.next() });
    Some(LineSearch::new(context, queue, Sought::Due).first_in_line(end)?.nomination)
}

/// The nomination of a workload that cannot act, if it finds victims once protections are ignored (rules H11 and W6).
pub(in crate::scheduler) fn nomination_if_due<'a>(
    context: &mut CycleContext<'a>,
    nominee: Nominee<'a, '_>,
) -> Option<Box<Nomination<'a>>> {
    LineSearch::new(context, nominee.queue, Sought::Due).judge(nominee)
}

/// A waiting workload that can act and may preempt the head. It goes first, because otherwise the head would be admitted
/// only to be preempted in the same instant (rule A7).
fn would_be_preemptor<'a>(
    context: &mut CycleContext<'a>,
    queue: QuotaNodeId,
    head: &Workload,
) -> Option<Box<Nomination<'a>>> {
    let first_before = |context: &mut _, end| LineSearch::new(context, queue, Sought::Able).first_by_priority(end);
    let found = match context.view.queue(queue).spec.preemption.within_cluster_queue {
        PreemptionPolicy::Never => None,
        PreemptionPolicy::LowerPriority => {
            // Workloads of one priority cannot preempt each other, so usage still orders them.
            let priority = first_before(context, QueueOrder::first_of(head.priority))?.nomination.workload.priority;
            LineSearch::new(context, queue, Sought::Able).first_by_usage(QueueOrder::last_of(priority))
        }
        PreemptionPolicy::LowerOrNewerEqualPriority => first_before(context, head.queue_order()),
        PreemptionPolicy::Any => first_before(context, QueueOrder::last_of(i32::MIN)),
    };
    Some(found?.nomination)
}
