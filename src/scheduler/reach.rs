//! Finds the next rival that a fair search could take a victim from, without looking at the others.
//!
//! With history, the highest shares often belong to queues that the look-ahead guard or a minimum run time keeps safe.
//! A search that tested each of them would make a cycle's time grow with the square of the queues.

use super::{fair::beats, judge::Judge, rivals::Rivals};
use crate::{
    model::PreemptionStrategy,
    state::{Charge, NodeId, PairId, Share},
};

/// What a victim's side must measure up to.
#[derive(Debug, Clone, Copy)]
pub(super) struct Bar {
    pub side: NodeId,
    /// Our side's share, unless rule FP6 lets a candidate pass whatever the shares.
    pub present: Option<Share>,
    /// The same for the guard of rule H8, if that applies.
    pub projected: Option<Share>,
}

/// The highest shares that each rival can keep after losing a workload, in the order of their ranks.
pub(super) struct Reach {
    present: Skyline,
    projected: Skyline,
}

/// Each share with the place of the next that is higher. A rival with nothing to lose has none.
struct Skyline(Vec<(Option<Share>, usize)>);

impl Skyline {
    fn new(shares: Vec<Option<Share>>) -> Self {
        let mut steps: Vec<_> = (1..).zip(shares).map(|(next, share)| (share, next)).collect();
        for place in (0..steps.len()).rev() {
            while let Some(&(_, beyond)) = steps.get(steps[place].1).filter(|(next, _)| *next <= steps[place].0) {
                steps[place].1 = beyond;
            }
        }
        Self(steps)
    }

    /// Where to look next, if the share at this place is too low.
    fn leap(&self, place: usize, least: Share) -> Option<usize> {
        let (share, next_higher) = self.0[place];
        (share < Some(least)).then_some(next_higher)
    }
}

impl Judge<'_> {
    /// The first place from `from` on whose rival may have a victim, or else the end.
    pub fn next_within_reach(
        &mut self,
        (rivals, contested): (&Rivals, &[PairId]),
        from: usize,
        strategy: PreemptionStrategy,
        bar: Bar,
    ) -> usize {
        let unhindered = self.scan_rivals((rivals, contested), false, from, strategy, bar);
        if !self.protecting || self.policy.min_admit_duration.is_none() {
            return unhindered;
        }
        let place = self.scan_rivals((rivals, contested), true, unhindered, strategy, bar);
        self.protection_mattered |= place != unhindered;
        place
    }

    fn scan_rivals(
        &mut self,
        (rivals, contested): (&Rivals, &[PairId]),
        unprotected: bool,
        mut place: usize,
        strategy: PreemptionStrategy,
        bar: Bar,
    ) -> usize {
        let least = bar.present.filter(|_| strategy == PreemptionStrategy::LessThanOrEqualToFinalShare);
        while let Some((rank, rival)) = rivals.ranked.get(place) {
            if bar.present.is_some_and(|ours| !beats(ours, rank.standing, strategy)) {
                break;
            }
            let reach =
                rivals.reach[usize::from(unprotected)].get_or_init(|| self.reach(rivals, contested, unprotected));
            let too_low = reach.present.leap(place, least.unwrap_or(Share::ZERO));
            match too_low.or_else(|| reach.projected.leap(place, bar.projected?)) {
                Some(next) => place = next,
                None if *rival == bar.side => place += 1,
                None => return place,
            }
        }
        rivals.ranked.len()
    }

    fn reach(&mut self, rivals: &Rivals, contested: &[PairId], unprotected: bool) -> Reach {
        let (tree, book, policy, mut queues) = (self.tree, self.book, self.policy, Vec::new());
        let highest = rivals.ranked.iter().map(|&(_, rival)| {
            let (mut present, mut projected, mut lighter) = (None, None, None::<&Charge>);
            queues.clear();
            self.exposed_queues(rival, contested, &mut queues);
            for queue in queues.iter().map(|queue| book.queue(*queue)) {
                for (charge, starts) in &queue.sizes {
                    // Losing more leaves no higher share.
                    if !charge.uses_any(contested)
                        || lighter.is_some_and(|lighter| lighter.is_within(charge))
                        || (unprotected
                            && starts.first().is_some_and(|(start, _)| self.protected_until(*start).is_some()))
                    {
                        continue;
                    }
                    lighter = Some(charge);
                    self.base.remove(tree, charge);
                    present = present.max(Some(book.share(&self.base, rival, policy.present)));
                    projected =
                        projected.max(policy.historical.then(|| book.share(&self.base, rival, policy.projected)));
                    self.base.add(tree, charge);
                }
            }
            (present, projected)
        });
        let (present, projected) = highest.unzip();
        Reach { present: Skyline::new(present), projected: Skyline::new(projected) }
    }
}
