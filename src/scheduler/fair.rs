//! The search for victims under fair sharing (section FP, rules H7 and H8).
//!
//! Shares are measured with the need added to the scratch usage, and fits without it (rule FP2).

use smallvec::SmallVec;

use super::{
    CandidateVerdict,
    reach::Bar,
    search::{Goal, Search, Victim},
    targets::{Leaping, Targets},
};
use crate::{
    model::{Figure, PreemptionPolicy, PreemptionReason, PreemptionStrategy, Time, VictimRule},
    state::{Candidate, Charge, NodeId, Share},
};

use PreemptionStrategy::{LessThanInitialShare, LessThanOrEqualToFinalShare};

/// Why a candidate fails a strategy.
#[derive(Clone, Copy)]
enum Failure {
    Protected { until: Time },
    ShareTooLow { ours: Share, theirs: Share },
    LookAheadGuard { ours: Share, theirs: Share },
}

impl<'a, 's> Search<'a, 's> {
    pub fn fair(&mut self) {
        let mut fits = self.passes();
        if self.leaping == Leaping::InDoubt {
            self.undo();
            self.leaping = Leaping::Forbidden;
            fits = self.passes();
        }
        if !fits {
            return self.undo();
        }
        self.fill_back(Goal::Fit);
        if !self.with_need(Self::is_still_fair) {
            self.undo();
            self.own_queue_only();
        }
    }

    fn with_need<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> T {
        self.judge.scratch.add(self.judge.tree, self.need);
        let seen = look(self);
        self.judge.scratch.remove(self.judge.tree, self.need);
        seen
    }

    /// Rules FP7 to FP9.
    fn passes(&mut self) -> bool {
        let strategies = &self.judge.policy.strategies;
        let first = strategies.first().copied().unwrap_or(LessThanOrEqualToFinalShare);
        let took_own = |search: &Self| search.victims.iter().any(|victim| victim.candidate.queue == search.queue);
        self.pass(first, false)
            || (strategies.len() > 1 && self.pass(LessThanInitialShare, true))
            || (took_own(self) && self.pass(first, false))
    }

    /// Takes victims until the need fits, and returns whether it does.
    fn pass(&mut self, strategy: PreemptionStrategy, one_a_queue: bool) -> bool {
        let mut targets = Targets::new(self, strategy);
        loop {
            let visit = |search: &mut Self| {
                let target = targets.pick(search)?;
                let took = search.take_from(target, &mut targets, strategy);
                if one_a_queue {
                    targets.empty(target);
                }
                Some(took)
            };
            match self.with_need(visit) {
                None => return false,
                Some(true) if self.meets(Goal::Fit) => return true,
                Some(_) => {}
            }
        }
    }

    /// Takes the first candidate of a queue that passes, and returns whether there was one.
    fn take_from(&mut self, target: NodeId, targets: &mut Targets<'a, 's>, strategy: PreemptionStrategy) -> bool {
        // Two workloads of one size move the shares alike.
        let mut failed_sizes = SmallVec::<[&Charge; 8]>::new();
        while let Some(candidate) = targets.next_candidate(self, target) {
            let victim = if target == self.queue {
                Victim::own(candidate)
            } else if self.within_nominal {
                Victim {
                    candidate,
                    reason: PreemptionReason::InCohortReclamation,
                    rule: VictimRule::WithinNominalQuota,
                }
            } else if failed_sizes.contains(&&candidate.charge) {
                continue;
            } else {
                match self.test(candidate, strategy) {
                    Ok(rule) => Victim { candidate, reason: PreemptionReason::InCohortFairSharing, rule },
                    Err(failure) => {
                        self.note_failure(candidate, strategy, failure);
                        let by_size = !matches!(failure, Failure::Protected { .. })
                            && failed_sizes.len() < failed_sizes.inline_size();
                        failed_sizes
                            .extend((by_size && self.judge.recorder.allows_shortcuts()).then_some(&candidate.charge));
                        continue;
                    }
                }
            };
            self.take(victim);
            return true;
        }
        false
    }

    /// Rules FP5, FP6, H8 and H7, with the candidate still in.
    fn test(&mut self, candidate: &Candidate, strategy: PreemptionStrategy) -> Result<VictimRule, Failure> {
        let rule = self.compare_shares(candidate, strategy)?;
        // Protection comes last, so that rule H11 asks again only where nothing else stands in the way.
        match self.judge.protected_until(candidate.admitted_at) {
            Some(until) if self.judge.protecting => {
                self.judge.protection_mattered = true;
                Err(Failure::Protected { until })
            }
            _ => Ok(rule),
        }
    }

    fn compare_shares(&mut self, candidate: &Candidate, strategy: PreemptionStrategy) -> Result<VictimRule, Failure> {
        let (policy, (our_side, their_side)) = (self.judge.policy, self.judge.tree.sides(self.queue, candidate.queue));
        if !self.over_quota(our_side) && self.over_quota(their_side) {
            return Ok(VictimRule::WithinSubtreeQuota);
        }
        let ours = self.judge.standing(our_side, policy.present);
        let (rule, theirs) = match strategy {
            LessThanInitialShare => (VictimRule::LessThanInitialShare, self.judge.share(their_side, policy.present)),
            LessThanOrEqualToFinalShare => (
                VictimRule::LessThanOrEqualToFinalShare,
                self.judge.without(&candidate.charge, |judge| judge.share(their_side, policy.present)),
            ),
        };
        if !beats(ours, theirs, strategy) {
            return Err(Failure::ShareTooLow { ours, theirs });
        }
        if policy.historical {
            let ours = self.judge.standing(our_side, policy.projected);
            let theirs = self.judge.without(&candidate.charge, |judge| judge.share(their_side, policy.projected));
            if ours > theirs {
                return Err(Failure::LookAheadGuard { ours, theirs });
            }
        }
        Ok(rule)
    }

    /// Rule FP10. It leaves the victims in the order of that rule, each with the test that it met there.
    fn is_still_fair(&mut self) -> bool {
        let (tree, strategies) = (self.judge.tree, &self.judge.policy.strategies);
        let mut victims = std::mem::take(&mut self.victims);
        victims.iter().for_each(|victim| self.judge.scratch.add(tree, &victim.candidate.charge));
        victims.sort_by_key(|victim| victim.candidate.queue != self.queue);
        let mut fair = true;
        for victim in &mut victims {
            if fair && victim.reason == PreemptionReason::InCohortFairSharing {
                match strategies.iter().find_map(|strategy| self.test(victim.candidate, *strategy).ok()) {
                    Some(rule) => victim.rule = rule,
                    None => fair = false,
                }
            }
            self.judge.scratch.remove(tree, &victim.candidate.charge);
        }
        self.victims = victims;
        fair
    }

    /// In any other queue.
    pub fn no_fair_victim(&mut self) -> bool {
        let (tree, strategies) = (self.judge.tree, &self.judge.policy.strategies);
        let mut sides = tree.path(self.queue).filter(|side| tree[*side].parent.is_some());
        self.with_need(|search| sides.all(|side| search.no_victim_beside(side, strategies)))
    }

    /// Whether a bound shows that no candidate under the siblings of our side can pass.
    pub fn no_victim_beside(&mut self, side: NodeId, strategies: &[PreemptionStrategy]) -> bool {
        let Some(cohort) = self.judge.tree[side].parent.filter(|_| self.judge.recorder.allows_shortcuts()) else {
            return false;
        };
        let rivals = self.judge.rivals(cohort, self.contested);
        let by_priority = self.preemption.reclaim_within_cohort == PreemptionPolicy::LowerPriority;
        if rivals.beside(side).next().is_none() || (by_priority && rivals.lowest_priority >= self.preemptor.priority) {
            return true;
        }
        !self.within_nominal && {
            let bar = self.bar(side);
            let mut next = |strategy| self.judge.next_within_reach((&rivals, self.contested), 0, strategy, bar);
            strategies.iter().all(|strategy| next(*strategy) == rivals.ranked.len())
        }
    }

    pub fn bar(&self, side: NodeId) -> Bar {
        let (policy, shares_decide) = (self.judge.policy, self.shares_decide(side));
        let present = shares_decide.then(|| self.judge.standing(side, policy.present));
        let projected = (shares_decide && policy.historical).then(|| self.judge.standing(side, policy.projected));
        Bar { side, present, projected }
    }

    /// Whether a sibling of our side with at most this share can lose nothing to us.
    pub fn is_out_of_reach(&self, side: NodeId, theirs: Share, strategy: PreemptionStrategy) -> bool {
        self.judge.recorder.allows_shortcuts()
            && self.shares_decide(side)
            && !beats(self.judge.standing(side, self.judge.policy.present), theirs, strategy)
    }

    /// Rules V7 and FP6 let a candidate pass whatever the shares.
    fn shares_decide(&self, side: NodeId) -> bool {
        !self.within_nominal && self.over_quota(side)
    }

    fn note_failure(&mut self, candidate: &Candidate, strategy: PreemptionStrategy, failure: Failure) {
        let (tree, queue) = (self.judge.tree, self.queue);
        self.note(candidate, || {
            let (ours, theirs) = tree.sides(queue, candidate.queue);
            let (ours, theirs) = (tree[ours].key.clone(), tree[theirs].key.clone());
            let figure = |share: Share| Figure(share.value());
            match failure {
                Failure::Protected { until } => CandidateVerdict::Protected { until },
                Failure::ShareTooLow { ours: our_share, theirs: their_share } => CandidateVerdict::ShareTooLow {
                    strategy,
                    ours,
                    our_share: figure(our_share),
                    theirs,
                    their_share: figure(their_share),
                },
                Failure::LookAheadGuard { ours: our_share, theirs: their_share } => CandidateVerdict::LookAheadGuard {
                    ours,
                    our_share: figure(our_share),
                    theirs,
                    their_share: figure(their_share),
                },
            }
        });
    }
}

pub(super) fn beats(ours: Share, theirs: Share, strategy: PreemptionStrategy) -> bool {
    match strategy {
        LessThanOrEqualToFinalShare => ours <= theirs,
        LessThanInitialShare => ours < theirs,
    }
}
