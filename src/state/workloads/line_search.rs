//! Finds the first workload of a pending queue that the scheduler accepts, without a look at most of the others.

use std::ops::ControlFlow;

use super::{
    bounded_map::{BoundedMap, Scan},
    least_requests::LeastRequests,
    pending_queue::{ClassHead, ClassHeads, LinePosition},
    workload::QueueOrder,
};
use crate::state::history::LocalQueueUsage;

/// The scheduler's part in a search of a pending queue.
pub trait LineJudge<'a> {
    /// Whether no workload within this bound would be accepted.
    fn rules_out(&mut self, bound: &LeastRequests) -> bool;
    /// Whether the workload is what is sought. Once one is accepted, only workloads ahead of it are offered.
    fn accepts(&mut self, head: &'a ClassHead, position: LinePosition) -> bool;
    /// The bound for one workload.
    fn bound_of(&self, head: &ClassHead) -> LeastRequests;
}

/// Where a search of a pending queue ends.
#[derive(Debug, Clone, Copy, Default)]
pub struct SearchLimit {
    /// Only workloads that stand ahead of this position are offered.
    pub position: Option<LinePosition>,
    /// Only workloads that come before this by priority and age are offered.
    pub order: Option<QueueOrder>,
}

/// A search that is under way.
pub(super) struct LineSearch<'j, J> {
    judge: &'j mut J,
    limit: SearchLimit,
    /// The usage of the LocalQueue whose workloads are being offered.
    usage: LocalQueueUsage,
}

impl<'j, J> LineSearch<'j, J> {
    pub fn new(judge: &'j mut J, limit: SearchLimit) -> Self {
        Self { judge, limit, usage: LocalQueueUsage::default() }
    }

    fn is_past_limit(&self, position: LinePosition) -> bool {
        self.limit.position.is_some_and(|limit| position >= limit)
    }
}

/// Goes through the workloads of one LocalQueue, or through all by priority and age.
impl<'a, J: LineJudge<'a>> Scan<'a, QueueOrder, ClassHead> for LineSearch<'_, J> {
    fn rules_out(&mut self, bound: &LeastRequests) -> bool {
        self.judge.rules_out(bound)
    }

    fn visit(&mut self, order: QueueOrder, head: &'a ClassHead) -> ControlFlow<()> {
        let position = LinePosition { usage: self.usage, order };
        if self.is_past_limit(position) || self.limit.order.is_some_and(|limit| order >= limit) {
            return ControlFlow::Break(());
        }
        if self.judge.accepts(head, position) {
            self.limit.position = Some(position);
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    fn bound_of(&self, head: &ClassHead) -> Option<LeastRequests> {
        Some(self.judge.bound_of(head))
    }
}

/// Goes through the LocalQueues. Those of equal usage interleave, so a later one may still have an earlier workload.
impl<'a, J: LineJudge<'a>> Scan<'a, LinePosition, ClassHeads> for LineSearch<'_, J> {
    fn rules_out(&mut self, bound: &LeastRequests) -> bool {
        self.judge.rules_out(bound)
    }

    fn visit(&mut self, first: LinePosition, heads: &'a ClassHeads) -> ControlFlow<()> {
        if self.is_past_limit(first) {
            return ControlFlow::Break(());
        }
        self.usage = first.usage;
        let _ = BoundedMap::scan(heads, self);
        ControlFlow::Continue(())
    }

    fn bound_of(&self, heads: &ClassHeads) -> Option<LeastRequests> {
        heads.bound(&|head| Some(self.judge.bound_of(head))).cloned()
    }
}
