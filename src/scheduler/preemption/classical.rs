//! The search for victims without fair sharing (section CP).

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{
    bounds,
    search::{Goal, Search, Victim},
};
use crate::{
    model::{PreemptionReason, VictimRule},
    scheduler::trace::CandidateVerdict,
    state::{Candidate, QuotaNodeId},
};

/// One walk through the candidates (rule CP5).
#[derive(Clone, Copy, PartialEq, Eq)]
enum Attempt {
    Borrowing,
    Strict,
    Owners,
}

impl Attempt {
    fn goal(self) -> Goal {
        if self == Self::Strict { Goal::FitWithoutBorrowing } else { Goal::Fit }
    }
}

/// The parts of the list of candidates, in their order (rule CP4).
#[derive(Clone, Copy, PartialEq, Eq)]
enum ListPart {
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
pub(super) fn search(search: &mut Search<'_, '_>) {
    let exposed = exposed_queues(search);
    if exposed.entitled.is_empty() && exposed.others.is_empty() {
        return search.search_own_queue();
    }
    // Rule CP6.
    let attempts: &[Attempt] = if !search.may_outrank() && search.is_queue_full() {
        &[Attempt::Borrowing]
    } else if !search.may_outrank() && exposed.entitled.is_empty() {
        &[Attempt::Strict, Attempt::Borrowing]
    } else {
        &[Attempt::Borrowing, Attempt::Strict]
    };
    for attempt in attempts.iter().copied().chain(search.within_nominal.then_some(Attempt::Owners)) {
        if attempt == Attempt::Strict && !bounds::could_avoid_borrowing(search) {
            continue;
        }
        if walk(search, &exposed.entitled, ListPart::Entitled, attempt)
            || walk(search, &exposed.others, ListPart::OutrankedOrGuarded, attempt)
            || walk(search, &[search.request.queue], ListPart::OwnQueue, attempt)
        {
            return search.fill_back(attempt.goal());
        }
        search.give_all_back();
    }
}

fn exposed_queues(search: &mut Search<'_, '_>) -> ExposedQueues {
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
fn walk(search: &mut Search<'_, '_>, queues: &[QuotaNodeId], part: ListPart, attempt: Attempt) -> bool {
    let mut lists: Vec<_> = queues.iter().map(|queue| search.list(*queue)).collect();
    let firsts = lists.iter_mut().enumerate().filter_map(|(index, list)| Some(Reverse((list.peek()?.0, index))));
    let mut heap: BinaryHeap<_> = firsts.collect();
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
        let Some(victim) = classify(search, candidate, part, attempt) else {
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
    search: &Search<'a, '_>,
    candidate: &'a Candidate,
    part: ListPart,
    attempt: Attempt,
) -> Option<Victim<'a>> {
    let (reason, rule) = match part {
        ListPart::OwnQueue => return Some(Victim::in_own_queue(candidate)),
        ListPart::Entitled if !search.within_nominal => {
            (PreemptionReason::InCohortReclamation, VictimRule::WithinSubtreeQuota)
        }
        ListPart::OutrankedOrGuarded if search.outranks(candidate.order.priority) => {
            (PreemptionReason::InCohortReclaimWhileBorrowing, VictimRule::Outranked)
        }
        ListPart::OutrankedOrGuarded if attempt == Attempt::Borrowing => return None,
        ListPart::Entitled | ListPart::OutrankedOrGuarded => {
            (PreemptionReason::InCohortReclamation, VictimRule::WithinNominalQuota)
        }
    };
    Some(Victim { candidate, reason, rule })
}
