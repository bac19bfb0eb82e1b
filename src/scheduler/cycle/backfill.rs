//! Lets workloads use held room if they will be gone before the holder could start, or if it will not need that room
//! (rules T5 to T7).

use std::cell::OnceCell;

use super::{
    line::{Found, LineSearch, Sought},
    overtaking::Holder,
};
use crate::{
    model::{Backfill, Millis, QueueingStrategy, Time},
    scheduler::{
        context::CycleContext,
        nomination::Nomination,
        room_limit::{CellRooms, RoomLimit},
        view::TreeView,
    },
    state::{Candidate, LinePosition, QuotaNodeId, TreeUsage},
};

/// When a holder could start, if the workloads in its way run to their limits (rule T5).
pub(super) struct ExpectedStart<'a> {
    pub time: Time,
    /// The workloads that will have reached their limits by then.
    pub ended: Vec<&'a Candidate>,
}

impl<'a> ExpectedStart<'a> {
    /// Takes runs out of a usage in the order of their ends, until `has_room` holds.
    ///
    /// Returns `None` if that never holds, or holds already, because then the limits do not tell when.
    pub fn when(
        view: &TreeView<'a>,
        mut usage: TreeUsage,
        runs: impl Iterator<Item = (Time, &'a Candidate)>,
        has_room: impl Fn(&TreeUsage) -> bool,
    ) -> Option<Self> {
        if has_room(&usage) {
            return None;
        }
        let mut runs = runs.peekable();
        let mut ended = Vec::new();
        while let Some((time, candidate)) = runs.next() {
            usage.remove(view.tree, &candidate.resources);
            ended.push(candidate);
            if runs.peek().is_none_or(|(next, _)| *next > time) && has_room(&usage) {
                return Some(Self { time, ended });
            }
        }
        None
    }
}

/// The Admitted workloads of a tree that have a run-time limit, by when they reach it.
pub(super) fn limited_runs<'a>(view: &TreeView<'a>) -> impl Iterator<Item = (Time, &'a Candidate)> + use<'a> {
    let TreeView { state, tree_state, id, .. } = *view;
    state.run_limit_ends().filter_map(move |(end, slot)| {
        let location = state.workloads().index_entry(slot).filter(|entry| entry.location.tree == id)?.location;
        Some((end, tree_state.queue(location.node).running.get(&state.workloads()[slot].victim_order()?)?))
    })
}

/// What a queue could take under some usage, and start on at once, without waiting for a workload to stop.
pub(super) fn free_room(view: &TreeView<'_>, queue: QuotaNodeId, usage: &TreeUsage) -> CellRooms {
    let TreeView { tree, tree_state, .. } = view;
    CellRooms::new(tree, queue, |cell| usage.available(tree, cell).min(tree_state.present.available(tree, cell)))
}

/// The first workload in line that fits in free room, and will have given it back by a time (rule T6).
pub(super) fn first_short<'a>(
    context: &mut CycleContext<'a>,
    queue: QuotaNodeId,
    free: CellRooms,
    by: Time,
    ahead_of: Option<LinePosition>,
) -> Option<Found<'a>> {
    let view = context.view;
    let sought = Sought::AbleWithin(by - view.now);
    let found = context
        .within(RoomLimit::AtMost(free), |context| LineSearch::new(context, queue, sought).first_in_line(ahead_of))?;
    // Should it not start now, another takes its place once it no longer ends in time.
    let slack = by - latest_end(&view, &found.nomination)?;
    context.recheck.no_later_than(view.now + slack + Millis(1));
    Some(found)
}

/// When a workload that starts now is sure to have given its quota back.
pub(super) fn latest_end(view: &TreeView<'_>, nomination: &Nomination<'_>) -> Option<Time> {
    Some(view.now + view.queue(nomination.queue).spec.longest_stay(&nomination.workload.submission)?)
}

/// The due workloads that hold room in a cycle (rules H11 and W6).
#[derive(Default)]
pub(super) struct DueHolders<'a> {
    nominations: Vec<Nomination<'a>>,
    /// The start of the holder that could start first, and that holder's index.
    first_start: OnceCell<Option<(usize, ExpectedStart<'a>)>>,
}

impl<'a> DueHolders<'a> {
    /// Adds a holder, with the victims that it would take if they were not protected.
    pub fn add(&mut self, nomination: Nomination<'a>) {
        self.nominations.push(nomination);
        self.first_start.take();
    }

    /// A workload of a queue that may use the held room. `usage` includes the holds.
    pub fn backfill(
        &self,
        context: &mut CycleContext<'a>,
        queue: QuotaNodeId,
        usage: &mut TreeUsage,
    ) -> Option<Box<Nomination<'a>>> {
        let view = context.view;
        let (holder, ExpectedStart { time, ended }) =
            self.first_start.get_or_init(|| self.find_start(&view)).as_ref()?;
        context.recheck.no_later_than(*time);
        // Backfill passes nobody whom the queue's own rules keep from being passed.
        let last_allowed = match view.queue(queue).spec.queueing_strategy {
            QueueingStrategy::StrictFIFO => {
                Some(LineSearch::new(context, queue, Sought::First).first_in_line(None)?.position)
            }
            QueueingStrategy::BestEffortFIFO => Holder::find(context, queue, None).map(|holder| holder.position),
        };
        let ahead_of = last_allowed.map(LinePosition::next);

        let held = self.nominations.iter().map(|holder| &holder.usage);
        let free = usage.without_all(view.tree, held, |usage| free_room(&view, queue, usage));
        let mut beside = None;
        if !ended.is_empty() {
            let ended = ended.iter().map(|candidate| &candidate.resources);
            let spare = usage.without_all(view.tree, ended, |usage| free_room(&view, queue, usage)).lesser(&free);
            beside = context.within(RoomLimit::AtMost(spare), |context| {
                LineSearch::new(context, queue, Sought::Able).first_in_line(ahead_of)
            });
        }
        let short = first_short(context, queue, free, *time, beside.as_ref().map(|found| found.position).or(ahead_of));

        let ends_by = short.as_ref().and_then(|found| latest_end(&view, &found.nomination));
        let mut nomination = short.or(beside)?.nomination;
        let holder = self.nominations[*holder].workload.key().clone();
        nomination.backfill = Some(Box::new(Backfill { holder, holder_start: *time, ends_by }));
        Some(nomination)
    }

    /// A due workload could start when enough runs have reached their limits, or when a minimum run time ends.
    fn find_start(&self, view: &TreeView<'a>) -> Option<(usize, ExpectedStart<'a>)> {
        let start_of = |holder: &Nomination<'a>| {
            let has_room = |usage: &TreeUsage| usage.fits(view.tree, &holder.usage);
            let by_limits = ExpectedStart::when(view, view.tree_state.planned.clone(), limited_runs(view), has_room);
            let unprotected =
                holder.victims.iter().filter_map(|victim| view.min_run_time_end(victim.candidate.admitted_at));
            let by_preempting = unprotected.min().map(|time| ExpectedStart { time, ended: Vec::new() });
            by_preempting.into_iter().chain(by_limits).min_by_key(|start| start.time)
        };
        // A holder whose start is not known might start at any moment, so then nothing is backfilled.
        let starts: Option<Vec<_>> = self.nominations.iter().map(start_of).collect();
        starts?.into_iter().enumerate().min_by_key(|(_, start)| start.time)
    }
}
