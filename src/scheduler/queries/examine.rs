//! The scheduler's judgement of one pending workload.

use crate::{
    model::{Admission, Cycle, Time, WorkloadKey},
    scheduler::{
        context::{CycleContext, CycleRun},
        cycle,
        nomination::{Nominee, nominate},
        preemption::Victim,
        pruning::Pruning,
        trace::{AssignmentMode, DecisionTrace},
        view::TreeView,
    },
    state::{CycleId, QuotaNodeRef, TreeUsage, Workload},
};

/// The cycle number under which a trace notes the workload's own nomination.
const JUDGED_ALONE: Cycle = 1;
/// The cycle number under which a trace notes the turns of all heads.
const JUDGED_WITH_ALL_HEADS: Cycle = 2;

/// What a workload would get if its turn came.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProspectiveAdmission {
    /// The flavors and counts that the workload would be admitted with.
    pub admission: Admission,
    /// The workloads that it would preempt.
    pub victims: Vec<WorkloadKey>,
}

/// Asks the scheduler about one pending workload, wherever that stands in its pending queue.
#[derive(Debug, Clone, Copy)]
pub struct Examination<'a> {
    queue: QuotaNodeRef<'a>,
    workload: &'a Workload,
}

impl<'a> Examination<'a> {
    /// Examines a workload in a ClusterQueue. The workload may be an altered copy of a live one.
    pub fn new(queue: QuotaNodeRef<'a>, workload: &'a Workload) -> Self {
        Self { queue, workload }
    }

    /// Traces the workload's nomination, and whether it is due, as cycle 1. Then traces a whole cycle of its tree, as
    /// cycle 2.
    pub fn trace(self, now: Time, trace: &mut DecisionTrace) {
        self.judge_alone(now, self.queue.tree_state.planned.clone(), trace, |context, nominee| {
            if !nominate(context, nominee).can_act() {
                cycle::nomination_if_due(context, nominee);
            }
        });
        cycle::choose(self.view(now, JUDGED_WITH_ALL_HEADS), &[], &mut CycleRun::new(Pruning::On, trace));
    }

    /// What the workload would get if its turn came now. Returns `None` if it cannot start.
    pub fn would_get(self, now: Time, trace: &mut DecisionTrace) -> Option<ProspectiveAdmission> {
        self.judge_alone(now, self.queue.tree_state.planned.clone(), trace, |context, nominee| {
            let mut nomination = nominate(context, nominee);
            nomination.prefer_cheaper_victims(context);
            nomination.can_act().then(|| ProspectiveAdmission {
                admission: nomination.admission(&context.view),
                victims: Victim::keys(&nomination.victims, &context.view),
            })
        })
    }

    /// Whether the workload fits, or finds victims that make it fit (rule P2).
    pub fn could_act(self, now: Time) -> bool {
        self.would_get(now, &mut DecisionTrace::default()).is_some()
    }

    /// Whether the workload would fit if nothing else ran.
    pub fn fits_when_idle(self, trace: &mut DecisionTrace) -> bool {
        let idle = TreeUsage::idle(&self.queue.tree_state.tree);
        self.judge_alone(self.queue.state.time(), idle, trace, |context, nominee| {
            context.honours_drains = false;
            nominate(context, nominee).mode == AssignmentMode::Fit
        })
    }

    fn view(self, now: Time, cycle: Cycle) -> TreeView<'a> {
        let state = self.queue.state;
        TreeView::new(state, self.queue.location.tree, now, CycleId { entry: state.seq().next(), cycle })
    }

    fn judge_alone<T>(
        self,
        now: Time,
        usage: TreeUsage,
        trace: &mut DecisionTrace,
        judge: impl for<'c> FnOnce(&mut CycleContext<'c>, Nominee<'c, '_>) -> T,
    ) -> T {
        let options = self.queue.state.flavor_options(self.queue, &self.workload.submission.pod_sets);
        let mut run = CycleRun::new(Pruning::On, trace);
        let mut context = CycleContext::new(self.view(now, JUDGED_ALONE), usage, &mut run);
        context.is_boosted = self.workload.is_boosted_at(now);
        judge(&mut context, Nominee::new(self.workload, self.queue.location.node, &options))
    }
}
