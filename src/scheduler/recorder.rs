//! The steps of the scheduler's reasoning, noted by its own code for those who ask.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    model::{
        Cycle, Figure, FlavorName, LocalQueueKey, NodeKey, Pair, PodSetName, PreemptionPolicy, PreemptionStrategy,
        QueueName, ResourceName, Time, WorkloadKey, keywords,
    },
    state::Mismatch,
};

/// A bound on what one question can make the daemon hold. Candidates are left out from half of it on.
pub const MAX_STEPS: usize = 200_000;

/// How the scheduler is to work. The default takes every shortcut and notes nothing.
#[derive(Debug, Default)]
pub struct Recorder {
    focus: Option<Focus>,
    thorough: bool,
    cycle: Cycle,
    /// Whether the workload that is being judged is in focus.
    detailed: bool,
    steps: Vec<Noted>,
    truncated: bool,
}

/// Which steps to note. Turns are noted for all heads, and the rest only for `workload`.
#[derive(Debug, Clone, Default)]
pub struct Focus {
    pub workload: Option<WorkloadKey>,
    pub cycle: Option<Cycle>,
}

impl Recorder {
    pub fn new(focus: Focus) -> Self {
        Self { focus: Some(focus), ..Self::default() }
    }

    /// Notes nothing, and takes no shortcut: the yardstick by which shortcuts are tested.
    pub fn thorough() -> Self {
        Self { thorough: true, ..Self::default() }
    }

    pub fn is_thorough(&self) -> bool {
        self.thorough
    }

    /// The steps, and whether more were left out.
    pub fn into_steps(self) -> (Vec<Noted>, bool) {
        (self.steps, self.truncated)
    }

    pub(super) fn begin_cycle(&mut self, cycle: Cycle) {
        self.cycle = cycle;
    }

    pub(super) fn begin_workload(&mut self, key: &WorkloadKey) {
        self.detailed =
            self.is_on() && self.focus.as_ref().and_then(|focus| focus.workload.as_ref()).is_none_or(|own| own == key);
    }

    pub(super) fn is_on(&self) -> bool {
        self.focus
            .as_ref()
            .is_some_and(|focus| self.steps.len() < MAX_STEPS && focus.cycle.is_none_or(|cycle| cycle == self.cycle))
    }

    pub(super) fn is_detailed(&self) -> bool {
        self.detailed
    }

    /// A shortcut would leave candidates without a verdict.
    pub(super) fn allows_shortcuts(&self) -> bool {
        !(self.thorough || self.detailed)
    }

    /// Notes a step about the workload that is being judged.
    #[inline]
    pub(super) fn detail(&mut self, step: impl FnOnce() -> Step) {
        if self.detailed {
            self.push(step());
        }
    }

    /// Notes a step of the cycle as a whole.
    #[inline]
    pub(super) fn note(&mut self, step: impl FnOnce() -> Step) {
        if self.is_on() {
            self.push(step());
        }
    }

    #[cold]
    fn push(&mut self, step: Step) {
        if self.steps.len() < if matches!(step, Step::Candidate(_)) { MAX_STEPS / 2 } else { MAX_STEPS } {
            self.steps.push(Noted { cycle: self.cycle, step });
        } else {
            self.truncated = true;
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Noted {
    pub cycle: Cycle,
    #[serde(flatten)]
    pub step: Step,
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[serde(tag = "step")]
pub enum Step {
    /// A line is ordered by the usage of the LocalQueues that are in it (rule A5).
    #[serde(rename_all = "camelCase")]
    LineOrdered {
        cluster_queue: QueueName,
        usage: BTreeMap<LocalQueueKey, Figure>,
    },
    /// An assignment of flavors begins (rule C2). The steps up to `Nominated` belong to it.
    #[serde(rename_all = "camelCase")]
    Assigning {
        workload: WorkloadKey,
        /// How many pods partial admission leaves out (rule R1).
        cut: u32,
        /// False while asking whether it waits only for minimum run times to end (rule H11).
        honours_protection: bool,
    },
    #[serde(rename_all = "camelCase")]
    ResourceNotCovered {
        pod_set: PodSetName,
        resource: ResourceName,
    },
    #[serde(rename_all = "camelCase")]
    FlavorNotEligible {
        pod_set: PodSetName,
        flavor: FlavorName,
        because: Mismatch,
    },
    FlavorTried(FlavorTrial),
    /// A search for victims begins. The steps up to `SearchEnded` belong to it.
    #[serde(rename_all = "camelCase")]
    SearchBegan {
        /// A trial only ranks a flavor (rule F7), and its victims are forgotten.
        trial: bool,
        contested: Vec<Pair>,
        /// Rule V7.
        within_nominal: bool,
    },
    /// Rule L1 forbids the search.
    OutOfTries {
        tries: u32,
    },
    Candidate(CandidateStep),
    SearchEnded {
        victims: Vec<WorkloadKey>,
    },
    #[serde(rename_all = "camelCase")]
    Nominated {
        workload: WorkloadKey,
        mode: Mode,
        borrowing_height: u32,
        victims: Vec<WorkloadKey>,
    },
    /// A head is handled, in the order of section O.
    #[serde(rename_all = "camelCase")]
    Turn {
        workload: WorkloadKey,
        cluster_queue: QueueName,
        outcome: TurnOutcome,
    },
}

/// One resource of one flavor, for one pod set (rule F5).
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlavorTrial {
    pub pod_set: PodSetName,
    #[serde(flatten)]
    pub pair: Pair,
    pub requested: Figure,
    pub available: Figure,
    /// The most that the queue could get in an idle cluster.
    pub potential: Figure,
    pub verdict: FlavorVerdict,
    pub borrowing_height: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CandidateStep {
    pub workload: WorkloadKey,
    pub cluster_queue: QueueName,
    pub priority: i32,
    pub admitted_at: Time,
    #[serde(flatten)]
    pub verdict: CandidateVerdict,
}

keywords!(
    /// Rule F11.
    Mode { NoFit, Preempt, Fit }
);

keywords!(
    /// The kinds of rule F5, the worst first. `TooLarge` and `MayNotPreempt` are its two ways to "none".
    FlavorVerdict { TooLarge, MayNotPreempt, Blocked, Preempt, Reclaim, Fit }
);

keywords!(
    /// Rules C4 to C8, and H11.
    TurnOutcome { NoFit, Waits, HoldsCapacity, HoldsUntilProtectionsEnd, VictimAlreadyTaken, NoLongerFits, Chosen }
);

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[serde(tag = "verdict")]
pub enum CandidateVerdict {
    /// It may be taken. If no other verdict follows, the search did not reach it.
    Listed,
    Taken,
    /// Taken at first, but the need fits without it (rule V5).
    Spared,
    /// Taken, but then the victims were not enough, or no longer fair (rules CP5, FP9, FP10).
    GivenBack,
    /// The preemptor's queue may not preempt it (rule V2).
    #[serde(rename_all = "camelCase")]
    ExcludedByPolicy {
        policy: PreemptionPolicy,
        same_queue: bool,
    },
    /// Its side of the tree is within its quota (rule CP1).
    NotBorrowing,
    /// A preemptor that borrows may not take it (rule CP3).
    Guarded,
    /// Rule H7.
    Protected {
        until: Time,
    },
    /// Rule FP5. `theirShare` is with the candidate or without it, as the strategy says.
    #[serde(rename_all = "camelCase")]
    ShareTooLow {
        strategy: PreemptionStrategy,
        ours: NodeKey,
        our_share: Figure,
        theirs: NodeKey,
        their_share: Figure,
    },
    /// Rule H8: the shares at the end of the projection horizon.
    #[serde(rename_all = "camelCase")]
    LookAheadGuard {
        ours: NodeKey,
        our_share: Figure,
        theirs: NodeKey,
        their_share: Figure,
    },
}
