//! Handles the heads of a tree one at a time (rules C3 to C8, C11 and H11).

use rustc_hash::FxHashSet;

use super::{
    backfill::DueHolders,
    evidence,
    heads::{Entrant, QueueHead},
    order::{Tournament, WonContest},
};
use crate::{
    model::{Amount, PreemptionPolicy, RunnerUp, ShareChange},
    scheduler::{
        context::CycleContext,
        nomination::Nomination,
        trace::{AssignmentMode, TraceStep, TurnOutcome},
        view::TreeView,
    },
    state::{CellAmount, QuotaNodeId, ResourceVector, Slot, TreeUsage, WideAmount},
};

/// A head that is chosen, with the two sides of the last contest that it won.
pub(super) struct ChosenHead<'a> {
    pub nomination: Box<Nomination<'a>>,
    pub ours: ShareChange,
    pub rival: Option<RunnerUp>,
}

/// The heads that may ignore a hold.
#[derive(Clone, Copy)]
enum HoldExemption {
    /// Heads of a lower priority than this, because the holder can take that room back (rule C5).
    PriorityBelow(i32),
    /// Heads of other queues than this one that would not borrow, so that no guarantee waits for a hold (rule H11).
    NotBorrowingOutside(QuotaNodeId),
}

impl HoldExemption {
    fn covers(self, nomination: &Nomination<'_>) -> bool {
        match self {
            Self::PriorityBelow(priority) => nomination.workload.priority < priority,
            Self::NotBorrowingOutside(queue) => nomination.queue != queue && nomination.height == 0,
        }
    }
}

/// What the heads that have had their turn have set aside.
struct AdmissionPass<'a> {
    view: TreeView<'a>,
    /// The planned usage with the chosen heads and the holds. The order of the later heads goes by this (rule C8).
    usage: TreeUsage,
    /// The same with the chosen heads' victims taken out. Whether a later head still fits goes by this (rule C7).
    usage_without_victims: TreeUsage,
    victims: FxHashSet<Slot>,
    holds_with_exemptions: Vec<(HoldExemption, ResourceVector)>,
}

/// Gives the heads their turns, and returns those that are chosen, in order.
pub(super) fn take_turns<'a>(context: &mut CycleContext<'a>, entrants: Vec<Entrant<'a>>) -> Vec<ChosenHead<'a>> {
    let view = context.view;
    let mut pass = AdmissionPass {
        view,
        usage: view.tree_state.planned.clone(),
        usage_without_victims: view.tree_state.planned.clone(),
        victims: FxHashSet::default(),
        holds_with_exemptions: Vec::new(),
    };
    let mut tournament = Tournament::new(context, &mut pass.usage, entrants);
    let mut chosen = Vec::new();
    let mut due_holders = DueHolders::default();
    while let Some((QueueHead { mut nomination, is_due, behind }, last_contest)) =
        tournament.next(context, &mut pass.usage)
    {
        let queue = nomination.queue;
        let mut outcome = if is_due {
            TurnOutcome::HoldsUntilProtectionsEnd
        } else {
            nomination.prefer_cheaper_victims(context);
            pass.outcome(&nomination)
        };
        note_turn(context, &nomination, outcome);
        if outcome == TurnOutcome::NoLongerFits
            && let Some(backfill) = due_holders.backfill(context, queue, &mut pass.usage_without_victims)
        {
            (nomination, outcome) = (backfill, TurnOutcome::Chosen);
            note_turn(context, &nomination, outcome);
        }
        match outcome {
            TurnOutcome::HoldsUntilProtectionsEnd => {
                pass.hold(nomination.usage.clone(), Some(HoldExemption::NotBorrowingOutside(queue)));
                due_holders.add(*nomination);
            }
            TurnOutcome::HoldsCapacity => pass.hold_for_strict_head(&nomination),
            TurnOutcome::Chosen => {
                chosen.push(pass.choose(nomination, last_contest, &tournament));
                // The next admission must go by the shares after this one, so it is left to the next cycle (rule C11).
                if view.policy.fair_sharing {
                    break;
                }
            }
            TurnOutcome::NoFit | TurnOutcome::Waits | TurnOutcome::VictimAlreadyTaken | TurnOutcome::NoLongerFits => {}
        }
        tournament.update_path(context, &mut pass.usage, queue, behind.map(|head| *head));
    }
    chosen
}

fn note_turn(context: &mut CycleContext<'_>, nomination: &Nomination<'_>, outcome: TurnOutcome) {
    let view = &context.view;
    context.trace.note(|| TraceStep::Turn {
        workload: nomination.workload.key().clone(),
        cluster_queue: view.queue_name(nomination.queue),
        outcome,
    });
}

impl<'a> AdmissionPass<'a> {
    /// What comes of a turn, given what the earlier heads have taken (rules C4 to C8).
    fn outcome(&mut self, nomination: &Nomination<'_>) -> TurnOutcome {
        let reclaims_any =
            self.view.queue(nomination.queue).spec.preemption.reclaim_within_cohort == PreemptionPolicy::Any;
        if nomination.mode == AssignmentMode::NoFit {
            TurnOutcome::NoFit
        } else if !nomination.can_act() {
            if reclaims_any { TurnOutcome::Waits } else { TurnOutcome::HoldsCapacity }
        } else if nomination.victims.iter().any(|victim| self.victims.contains(&victim.candidate.slot)) {
            TurnOutcome::VictimAlreadyTaken
        } else if self.still_fits(nomination) {
            TurnOutcome::Chosen
        } else {
            TurnOutcome::NoLongerFits
        }
    }

    /// Whether a head fits beside the earlier heads and the holds that bind it, with its own victims and theirs taken
    /// out (rule C7).
    fn still_fits(&mut self, nomination: &Nomination<'_>) -> bool {
        let tree = self.view.tree;
        let victims = nomination.victims.iter().map(|victim| &victim.candidate.resources);
        let ignored = self.holds_with_exemptions.iter().filter(|(exemption, _)| exemption.covers(nomination));
        let taken_out = victims.chain(ignored.map(|(_, held)| held));
        self.usage_without_victims.without_all(tree, taken_out, |usage| usage.fits(tree, &nomination.usage))
    }

    /// Sets a head's usage aside and marks its victims as taken (rule C8). The shares are noted first, as evidence.
    fn choose(
        &mut self,
        nomination: Box<Nomination<'a>>,
        last_contest: Option<WonContest>,
        tournament: &Tournament<'_>,
    ) -> ChosenHead<'a> {
        let view = self.view;
        let our_side = last_contest.map_or(nomination.queue, |contest| contest.ours);
        let ours = evidence::share_gain(&view, &mut self.usage, our_side, &nomination.usage);
        let rival = last_contest.and_then(|contest| {
            let rival = &tournament.head(contest.their_queue)?.nomination;
            let share = evidence::share_gain(&view, &mut self.usage, contest.theirs, &rival.usage);
            Some(RunnerUp { workload: rival.workload.key().clone(), share })
        });
        self.set_aside(&nomination.usage);
        for victim in &nomination.victims {
            self.usage_without_victims.remove(view.tree, &victim.candidate.resources);
            self.victims.insert(victim.candidate.slot);
        }
        ChosenHead { nomination, ours, rival }
    }

    /// Keeps later heads from the room that a blocked head needs, so that small workloads cannot starve it. No more is
    /// held than the head's queue may use (rule C5).
    fn hold_for_strict_head(&mut self, nomination: &Nomination<'_>) {
        let tree = self.view.tree;
        let held = nomination.usage.iter().map(|item| {
            let borrowing_limit = if nomination.height == 0 { 0 } else { tree[item.cell].borrowing_limit };
            let room = tree[item.cell].nominal + borrowing_limit - self.usage[item.cell];
            CellAmount { amount: room.clamp(0, item.amount.into()) as Amount, ..*item }
        });
        let policy = self.view.queue(nomination.queue).spec.preemption.reclaim_within_cohort;
        let can_take_it_back = policy == PreemptionPolicy::LowerPriority
            && nomination.usage.iter().all(|item| WideAmount::from(item.amount) <= tree[item.cell].nominal);
        self.hold(
            held.collect(),
            can_take_it_back.then_some(HoldExemption::PriorityBelow(nomination.workload.priority)),
        );
    }

    fn hold(&mut self, held: ResourceVector, exemption: Option<HoldExemption>) {
        self.set_aside(&held);
        if let Some(exemption) = exemption {
            self.holds_with_exemptions.push((exemption, held));
        }
    }

    fn set_aside(&mut self, resources: &ResourceVector) {
        self.usage.add(self.view.tree, resources);
        self.usage_without_victims.add(self.view.tree, resources);
    }
}
