//! The search for victims without fair sharing (section CP).
//!
//! Victims come from queues that borrow, and last from the preemptor's own queue. Whether the preemptor may take a
//! borrower's workload depends on whose quota the preemptor would use itself (rule CP3). The candidate is:
//!
//! - *entitled*, if the quota of the preemptor's side covers the need. The side only takes back what it has lent.
//! - *outranked*, if the preemptor would borrow too, and `borrowWithinCohort` allows the candidate's priority.
//! - *guarded* otherwise. One borrower does not push out another.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{
    bounds,
    request::Victim,
    search::{SearchGoal, VictimSearch},
};
use crate::{
    model::{PreemptionReason, VictimRule},
    scheduler::trace::CandidateVerdict,
    state::{Candidate, QuotaNodeId},
};

/// One pass through the candidates (rule CP5).
#[derive(Clone, Copy, PartialEq, Eq)]
enum ClassicalAttempt {
    /// The preemptor may end up borrowing, so guarded candidates are passed over.
    Borrowing,
    /// Guarded candidates may be taken, so the preemptor must end up within its nominal quota.
    Strict,
    /// Neither restriction holds, because the preemptor is within its nominal quota in all that is contested.
    Owners,
}

impl ClassicalAttempt {
    fn goal(self) -> SearchGoal {
        if self == Self::Strict { SearchGoal::FitWithoutBorrowing } else { SearchGoal::Fit }
    }
}

/// The parts of the list of candidates, in their order (rule CP4).
#[derive(Clone, Copy, PartialEq, Eq)]
enum CandidateGroup {
    Entitled,
    OutrankedOrGuarded,
    OwnQueue,
}

/// The other queues that have exposed candidates (rules CP1 and CP3).
#[derive(Default)]
struct ExposedQueues {
    entitled: Vec<QuotaNodeId>,
    others: Vec<QuotaNodeId>,
}

/// Leaves the victims in `search`, if there are enough.
pub(super) fn search(search: &mut VictimSearch<'_, '_>) {
    let exposed = exposed_queues(search);
    if exposed.entitled.is_empty() && exposed.others.is_empty() {
        return search.search_own_queue();
    }
    for attempt in attempts(search, &exposed).iter().copied().chain([ClassicalAttempt::Owners]) {
        if attempt == ClassicalAttempt::Owners && !search.within_nominal {
            continue;
        }
        if attempt == ClassicalAttempt::Strict && !bounds::could_avoid_borrowing(search) {
            continue;
        }
        if take_until_goal_is_met(search, &exposed.entitled, CandidateGroup::Entitled, attempt)
            || take_until_goal_is_met(search, &exposed.others, CandidateGroup::OutrankedOrGuarded, attempt)
            || take_until_goal_is_met(search, &[search.request.queue], CandidateGroup::OwnQueue, attempt)
        {
            return search.spare_unneeded_victims(attempt.goal());
        }
        search.give_all_back();
    }
}

/// The attempts that come before the owner's, in order (rule CP6).
///
/// Borrowing needs fewer victims, so it is tried first, unless it could take nobody from another queue. A strict attempt
/// is left out for a queue that has used up its nominal quota and may not outrank anybody.
fn attempts(search: &VictimSearch<'_, '_>, exposed: &ExposedQueues) -> &'static [ClassicalAttempt] {
    if !search.may_outrank() && search.is_queue_full() {
        &[ClassicalAttempt::Borrowing]
    } else if !search.may_outrank() && exposed.entitled.is_empty() {
        &[ClassicalAttempt::Strict, ClassicalAttempt::Borrowing]
    } else {
        &[ClassicalAttempt::Borrowing, ClassicalAttempt::Strict]
    }
}

fn exposed_queues(search: &mut VictimSearch<'_, '_>) -> ExposedQueues {
    let mut exposed = ExposedQueues::default();
    if !search.may_reclaim() {
        return exposed;
    }
    for open in bounds::open_sides(search) {
        let queues = if open.is_entitled { &mut exposed.entitled } else { &mut exposed.others };
        let context = &mut *search.context;
        for borrower in open.borrowers.beside(open.side) {
            context.borrowers.exposed_queues(&context.base, borrower, search.request.contested, queues);
        }
    }
    exposed.entitled.retain(|queue| search.candidates(*queue).next().is_some());
    exposed.others.retain(|queue| search.candidates(*queue).next().is_some());
    exposed
}

/// Takes the candidates of some queues, merged in the order of rule V3. Returns whether the attempt's goal is met.
fn take_until_goal_is_met(
    search: &mut VictimSearch<'_, '_>,
    queues: &[QuotaNodeId],
    group: CandidateGroup,
    attempt: ClassicalAttempt,
) -> bool {
    let mut lists: Vec<_> = queues.iter().map(|queue| search.list(*queue)).collect();
    let first_of_each = lists.iter_mut().enumerate().filter_map(|(index, list)| Some(Reverse((list.peek()?.0, index))));
    let mut heap: BinaryHeap<_> = first_of_each.collect();
    while let Some(Reverse((_, index))) = heap.pop() {
        let Some((_, candidate)) = lists[index].next() else { continue };
        // Usage only falls, so a queue that is back within its quota stays there.
        if !search.is_exposed(candidate.queue) {
            search.note(candidate, || CandidateVerdict::NotBorrowing);
            continue;
        }
        if let Some((order, _)) = lists[index].peek() {
            heap.push(Reverse((*order, index)));
        }
        let Some(victim) = classify(search, candidate, group, attempt) else {
            search.note(candidate, || CandidateVerdict::Guarded);
            continue;
        };
        search.take(victim);
        if search.meets(attempt.goal()) {
            return true;
        }
    }
    false
}

/// The reason for which a candidate is taken (rules CP3 and V6). `None` if this attempt may not take it.
fn classify<'a>(
    search: &VictimSearch<'a, '_>,
    candidate: &'a Candidate,
    group: CandidateGroup,
    attempt: ClassicalAttempt,
) -> Option<Victim<'a>> {
    let (reason, rule) = match group {
        CandidateGroup::OwnQueue => return Some(Victim::in_own_queue(candidate)),
        CandidateGroup::Entitled if !search.within_nominal => {
            (PreemptionReason::InCohortReclamation, VictimRule::WithinSubtreeQuota)
        }
        CandidateGroup::OutrankedOrGuarded if search.outranks(candidate.order.priority) => {
            (PreemptionReason::InCohortReclaimWhileBorrowing, VictimRule::Outranked)
        }
        CandidateGroup::OutrankedOrGuarded if attempt == ClassicalAttempt::Borrowing => return None,
        CandidateGroup::Entitled | CandidateGroup::OutrankedOrGuarded => {
            (PreemptionReason::InCohortReclamation, VictimRule::WithinNominalQuota)
        }
    };
    Some(Victim { candidate, reason, rule })
}
