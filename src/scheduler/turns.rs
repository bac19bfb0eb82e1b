//! Handles the heads of a tree one at a time (rules C3 to C8, H10 and H11).

use rustc_hash::FxHashSet;

use super::{Mode, Step, TurnOutcome, heads::Head, judge::Judge, nomination::Nomination, order::Tournament};
use crate::{
    model::{Amount, PreemptionPolicy, Rival, ShareChange},
    state::{Charge, Item, Slot, Total, Usage},
};

/// What the heads handled so far have set aside. The judge's scratch usage has it too, but keeps the victims.
pub(super) struct Turns {
    without_victims: Usage,
    victims: FxHashSet<Slot>,
    /// Holds that a head of lower priority than the holder may ignore (rule C5).
    waivable: Vec<(i32, Charge)>,
}

impl Turns {
    pub fn new(judge: &Judge<'_>) -> Self {
        Self { without_victims: judge.scratch.clone(), victims: FxHashSet::default(), waivable: Vec::new() }
    }

    /// The heads that are chosen, in order, each with the two sides of its last contest.
    pub fn play<'a>(
        mut self,
        judge: &mut Judge<'a>,
        heads: Vec<Head<'a>>,
    ) -> Vec<(Box<Nomination<'a>>, ShareChange, Option<Rival>)> {
        let (mut tournament, mut chosen) = (Tournament::new(judge, heads), Vec::new());
        while let Some((Head { nomination, due, behind }, last_match)) = tournament.next(judge) {
            let (queue, outcome) = (nomination.queue, self.outcome(judge, &nomination, due));
            let cluster_queue = &judge.queue(queue).name;
            judge.recorder.note(|| Step::Turn {
                workload: nomination.workload.key().clone(),
                cluster_queue: cluster_queue.clone(),
                outcome,
            });
            match outcome {
                TurnOutcome::HoldsUntilProtectionsEnd => self.set_aside(judge, &nomination.usage),
                TurnOutcome::HoldsCapacity => self.hold(judge, &nomination),
                TurnOutcome::Chosen => {
                    let (ours, rival) = judge.contest_evidence(&nomination, last_match, &tournament);
                    self.set_aside(judge, &nomination.usage);
                    for victim in &nomination.victims {
                        self.without_victims.remove(judge.tree, &victim.candidate.charge);
                        self.victims.insert(victim.candidate.slot);
                    }
                    chosen.push((nomination, ours, rival));
                    if judge.policy.min_admit_duration.is_some() {
                        break;
                    }
                }
                _ => {}
            }
            tournament.replay(judge, queue, behind.map(|head| *head));
        }
        chosen
    }

    /// Rules C4 to C8.
    fn outcome(&mut self, judge: &Judge<'_>, nomination: &Nomination<'_>, due: bool) -> TurnOutcome {
        let reclaims_any = judge.queue(nomination.queue).spec.preemption.reclaim_within_cohort == PreemptionPolicy::Any;
        if due {
            TurnOutcome::HoldsUntilProtectionsEnd
        } else if nomination.mode == Mode::NoFit {
            TurnOutcome::NoFit
        } else if !nomination.can_act() {
            if reclaims_any { TurnOutcome::Waits } else { TurnOutcome::HoldsCapacity }
        } else if nomination.victims.iter().any(|victim| self.victims.contains(&victim.candidate.slot)) {
            TurnOutcome::VictimAlreadyTaken
        } else if self.still_fits(judge, nomination) {
            TurnOutcome::Chosen
        } else {
            TurnOutcome::NoLongerFits
        }
    }

    /// Rule C7.
    fn still_fits(&mut self, judge: &Judge<'_>, nomination: &Nomination<'_>) -> bool {
        let waived = self.waivable.iter().filter(|(priority, _)| nomination.workload.priority < *priority);
        let out = nomination.victims.iter().map(|victim| &victim.candidate.charge).chain(waived.map(|(_, held)| held));
        out.clone().for_each(|charge| self.without_victims.remove(judge.tree, charge));
        let fits = self.without_victims.fits(judge.tree, &nomination.usage);
        out.for_each(|charge| self.without_victims.add(judge.tree, charge));
        fits
    }

    /// Rule C5.
    fn hold(&mut self, judge: &mut Judge<'_>, nomination: &Nomination<'_>) {
        let (tree, spec) = (judge.tree, &judge.queue(nomination.queue).spec);
        let held = |item: &Item| {
            let limit = if nomination.height == 0 { 0 } else { tree[item.cell].borrowing_limit };
            let room = tree[item.cell].nominal + limit - judge.scratch[item.cell];
            Item { amount: room.clamp(0, item.amount.into()) as Amount, ..*item }
        };
        let held: Charge = nomination.usage.iter().map(held).collect();
        self.set_aside(judge, &held);
        let within_nominal = nomination.usage.iter().all(|item| Total::from(item.amount) <= tree[item.cell].nominal);
        if within_nominal && spec.preemption.reclaim_within_cohort == PreemptionPolicy::LowerPriority {
            self.waivable.push((nomination.workload.priority, held));
        }
    }

    fn set_aside(&mut self, judge: &mut Judge<'_>, charge: &Charge) {
        judge.scratch.add(judge.tree, charge);
        self.without_victims.add(judge.tree, charge);
    }
}
