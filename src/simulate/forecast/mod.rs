//! When waiting workloads will start: one quota tree is played forward several times, and the plays are compared.
//!
//! `past` reads the recent log, `lengths` draws job lengths from it, and `play` runs one future. `answers` puts the
//! result into the API's answers, and `backtest` measures it against what happened.

mod answers;
mod backtest;
mod cache;
mod lengths;
mod past;
mod play;

use std::collections::HashSet;

pub use answers::{estimate_in_explanation, estimate_in_list, preview_submission};
pub use backtest::backtest;
pub use cache::Forecasts;
use lengths::Lengths;
use past::RecentPast;
use play::{Future, Played};

use crate::{
    api::{ForecastBasis, StartEstimate, StartOutlook},
    model::{Millis, Phase, QuotaNodeKey, RulesVersion, Seq, Time},
    review::{self, Result, Review},
    state::{Snapshot, State, Workload},
};

/// How many futures are played. The number is odd, so that one of them is the median.
const PLAYS: usize = 7;
/// The most workloads in line that a forecast plays. Those at the front of each queue are taken.
const MAX_IN_LINE: usize = 5000;
/// The factor by which the range of the plays' waits is widened at each end, since the future is not like the past.
const MARGIN: i64 = 2;

/// What the plays of one quota tree say about its waiting workloads.
struct Forecast {
    from: Time,
    /// The waiting workloads that were played, by the event that submitted each.
    waiting: HashSet<Seq>,
    plays: Vec<Played>,
    basis: ForecastBasis,
}

impl Forecast {
    /// Plays the tree under `root` from a state at the time `from`. The log is read only up to the event `known`.
    fn new(review: &Review<'_>, state: &State, known: Seq, from: Time, root: &QuotaNodeKey) -> Result<Self> {
        let (start, left_out) = tree_alone(state, root);
        let past = RecentPast::read(review, state, known, from, root)?;
        let lengths = Lengths::new(&past, &start, from);
        let can_start =
            |workload: &&Workload| workload.phase() == Phase::Pending && review::never_fits(&start, workload).is_none();
        let waiting = start.workloads().iter().filter(can_start).map(|workload| workload.submitted_seq).collect();

        let mut basis = ForecastBasis {
            plays: PLAYS,
            past: from - past.since,
            finished: past.jobs.iter().filter(|job| job.is_finished).count(),
            arrivals: if past.can_be_replayed() { past.jobs.len() } else { 0 },
            left_out,
            ..ForecastBasis::default()
        };
        if !lengths.are_known() {
            for workload in start.workloads().iter() {
                match workload.runs_until.is_some() || lengths::limit(&start, &workload.submission).is_some() {
                    true => basis.to_their_limit += 1,
                    false => basis.endless += 1,
                }
            }
        }
        let future = Future { start: &start, from, past: &past, lengths: &lengths, waiting: &waiting };
        let plays = (0..PLAYS).map(|number| future.play(number, &review.cancel)).collect::<Result<_>>()?;
        Ok(Self { from, waiting, plays, basis })
    }

    /// What the plays say about one waiting workload, to somebody who asks at `now`.
    fn estimate(&self, workload: &Workload, now: Time) -> StartEstimate {
        if !self.waiting.contains(&workload.submitted_seq) {
            return StartEstimate::without_time(StartOutlook::TooFarBack);
        }
        let basis = Some(self.basis.clone());
        let (started, unstarted): (Vec<&Played>, Vec<&Played>) =
            self.plays.iter().partition(|play| play.starts.contains_key(&workload.submitted_seq));
        let mut waits: Vec<Millis> =
            started.iter().map(|play| play.starts[&workload.submitted_seq] - self.from).collect();
        waits.sort();
        let (Some(&shortest), Some(&median), Some(&longest)) = (waits.first(), waits.get(PLAYS / 2), waits.last())
        else {
            if self.basis.endless > 0 {
                return StartEstimate { basis, ..StartEstimate::without_time(StartOutlook::NoBasis) };
            }
            let forecast_end = unstarted.iter().map(|play| play.end.max(now)).min();
            return StartEstimate { basis, forecast_end, ..StartEstimate::without_time(StartOutlook::AfterForecast) };
        };
        // A limit says only by when a job ends, so without a history room may come free at any moment.
        let (shortest, longest) = match self.basis.to_their_limit + self.basis.endless {
            0 => (Millis(shortest.0 / MARGIN), longest.times(MARGIN)),
            _ => (Millis::ZERO, longest),
        };
        let after = |wait: Millis| (self.from + wait).max(now);
        StartEstimate {
            expected: Some(after(median)),
            earliest: Some(after(shortest)),
            latest: unstarted.is_empty().then(|| after(longest)),
            basis,
            ..StartEstimate::without_time(StartOutlook::Estimated)
        }
    }
}

/// The root of the tree in which a pending workload waits, or `None` if it cannot start as things stand.
fn root_of(state: &State, workload: &Workload) -> Option<QuotaNodeKey> {
    let queue = state.queue(state.cluster_queue(workload)?)?;
    review::never_fits(state, workload).is_none().then(|| queue.root().key().clone())
}

/// The state with only one tree's workloads, and how many at the back of its lines were left out.
fn tree_alone(state: &State, root: &QuotaNodeKey) -> (State, usize) {
    let queues = state.node(root).map(|root| root.queues()).unwrap_or_default();
    let mut in_line = Vec::new();
    for queue in &queues {
        let line = queue.queued_workloads_in_order().into_iter().filter(|workload| workload.admission().is_none());
        in_line.extend(line.enumerate().map(|(place, workload)| (place, workload.submitted_seq)));
    }
    let is_at_limit = |workload: &&Workload| match state.queueing(workload) {
        (Some(queue), Some(withheld)) => withheld.is_waiting_for_own_workloads() && queue.root().key() == root,
        _ => false,
    };
    if queues.iter().any(|queue| queue.counts().pending > queue.queued_workloads().count()) {
        let at_limit = state.workloads().iter().filter(is_at_limit);
        in_line.extend(at_limit.map(|workload| (MAX_IN_LINE, workload.submitted_seq)));
    }
    let left_out = in_line.len().saturating_sub(MAX_IN_LINE);
    in_line.sort_unstable();
    let kept: HashSet<Seq> = in_line.into_iter().take(MAX_IN_LINE).map(|(_, submitted_seq)| submitted_seq).collect();
    let names: HashSet<_> = queues.iter().filter_map(|queue| queue.queue_name()).collect();

    let mut snapshot = Snapshot { rules: RulesVersion::CURRENT, ..state.snapshot() };
    snapshot.workloads.retain(|workload| match workload.admission() {
        Some(admission) => names.contains(&admission.cluster_queue),
        None => kept.contains(&workload.submitted_seq),
    });
    (snapshot.into(), left_out)
}
