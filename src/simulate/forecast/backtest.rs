//! Measures the estimates of past moments against the starts that followed.

use std::collections::BTreeMap;

use super::{Forecast, past::RecentPast, root_of};
use crate::{
    api::{Backtest, BacktestCase, LogPoint, When},
    model::{Event, Millis, Phase, QuotaNodeKey, Time},
    review::{Moment, Result, Review},
    state::Workload,
    store::projections::{Direction, IndexTerm},
};

/// The most workloads that are judged at one moment, so that one flood does not decide the result.
const CASES_PER_MOMENT: usize = 20;
/// How many of a queue's latest waits the naive guess takes the median of.
const RECENT_WAITS: usize = 100;

/// Estimates starts at evenly spaced moments of a span, each from the log before that moment alone.
pub fn backtest(review: &Review<'_>, from: Option<&When>, to: Option<&When>, moments: u32) -> Result<Backtest> {
    let (start, end) = review.whole_span(from, to)?;
    let step = Millis((end.time - start.time).0 / (i64::from(moments) + 1));
    let mut cases = Vec::new();
    for number in 1..=moments {
        let time = start.time + step.times(number.into());
        cases.extend(cases_at(review, &review.moment_at(LogPoint { time, seq: review.seq_at(time)? })?)?);
    }
    Ok(tally(moments, cases))
}

fn cases_at(review: &Review<'_>, moment: &Moment) -> Result<Vec<BacktestCase>> {
    let (state, time) = (&*moment.state, moment.time);
    let mut waiting: Vec<&Workload> = state.workloads().iter().filter(|it| it.phase() == Phase::Pending).collect();
    waiting.sort_by_key(|workload| workload.submitted_seq);
    let mut by_root = BTreeMap::<QuotaNodeKey, Vec<&Workload>>::new();
    for workload in waiting.iter().step_by(waiting.len().div_ceil(CASES_PER_MOMENT).max(1)) {
        if let Some(root) = root_of(state, workload) {
            by_root.entry(root).or_default().push(workload);
        }
    }
    let mut cases = Vec::new();
    for (root, workloads) in by_root {
        let forecast = Forecast::new(review, state, state.seq(), time, &root)?;
        let past = RecentPast::read(review, state, state.seq(), time, &root)?;
        for workload in workloads {
            let estimate = forecast.estimate(workload, time);
            cases.push(BacktestCase {
                time,
                workload: workload.key().clone(),
                outlook: estimate.outlook,
                expected: estimate.expected,
                earliest: estimate.earliest,
                latest: estimate.latest,
                naive: (workload.since + recent_median_wait(&past, moment, workload)).max(time),
                started: true_start(review, moment, workload)?,
            });
        }
    }
    Ok(cases)
}

fn recent_median_wait(past: &RecentPast, moment: &Moment, workload: &Workload) -> Millis {
    let queue = moment.state.cluster_queue(workload);
    let of_queue = past.jobs.iter().rev().filter(|job| {
        moment.state.objects().local_queue(&job.submission.local_queue()).map(|spec| &spec.cluster_queue) == queue
    });
    let waits = of_queue.filter_map(|job| Some(job.started_at? - job.submitted_at));
    median(waits.take(RECENT_WAITS).collect())
}

/// When a waiting workload was next admitted, unless it was withdrawn first or the log ends.
fn true_start(review: &Review<'_>, moment: &Moment, workload: &Workload) -> Result<Option<Time>> {
    let later = moment.state.seq().next()..=review.latest().seq();
    for logged in review.find(IndexTerm::Workload(workload.key()), later, Direction::OldestFirst) {
        let logged = logged?;
        match logged.event() {
            Event::WorkloadAdmitted { .. } => return Ok(Some(logged.time())),
            Event::WorkloadFinished { .. } => break,
            _ => {}
        }
    }
    Ok(None)
}

fn tally(moments: u32, cases: Vec<BacktestCase>) -> Backtest {
    let mut report = Backtest { moments, ..Backtest::default() };
    let (mut errors, mut naive_errors, mut widths) = (Vec::new(), Vec::new(), Vec::new());
    for case in &cases {
        let (Some(expected), Some(earliest)) = (case.expected, case.earliest) else {
            report.without_estimate += 1;
            continue;
        };
        let Some(started) = case.started else {
            report.never_started += 1;
            continue;
        };
        let is_in_range = earliest <= started && case.latest.is_none_or(|latest| started <= latest);
        report.judged += 1;
        report.in_range += usize::from(is_in_range);
        if let Some(latest) = case.latest {
            report.closed += 1;
            report.in_closed_range += usize::from(is_in_range);
            widths.push(latest - earliest);
        }
        let error = |guess: Time| guess.max(started) - guess.min(started);
        report.closer_than_naive += usize::from(error(expected) < error(case.naive));
        errors.push(error(expected));
        naive_errors.push(error(case.naive));
    }
    Backtest {
        mean_error: mean(&errors),
        naive_mean_error: mean(&naive_errors),
        median_error: median(errors),
        naive_median_error: median(naive_errors),
        median_width: median(widths),
        cases,
        ..report
    }
}

fn median(mut lengths: Vec<Millis>) -> Millis {
    lengths.sort();
    lengths.get(lengths.len() / 2).copied().unwrap_or_default()
}

fn mean(lengths: &[Millis]) -> Millis {
    Millis(lengths.iter().fold(Millis::ZERO, |sum, length| sum + *length).0 / lengths.len().max(1) as i64)
}
