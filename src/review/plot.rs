//! Turns the conditions that something passed through into points, each with the extremes of its step.

use super::{Point, Result, Review, ReviewError, Span};
use crate::{
    model::{Entry, Millis, Time},
    state::State,
};

pub const MAX_POINTS: usize = 500_000;
const DEFAULT_POINTS: i64 = 500;
const STEPS_IN_SECONDS: [i64; 14] =
    [1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400, 604_800, 2_592_000];

/// The times from `from` to `to`, a step apart but for the last. `series` of them must fit the limit.
pub(super) fn grid(from: Time, to: Time, step: Option<Span>, series: usize) -> Result<(Millis, Vec<Time>)> {
    let length = (to - from).0;
    let round = STEPS_IN_SECONDS
        .into_iter()
        .map(|seconds| Millis::SECOND.times(seconds))
        .find(|step| length / step.0 < DEFAULT_POINTS);
    let step = Span::positive(step, "step")?.or(round).unwrap_or(Millis(length / DEFAULT_POINTS + 1));
    let points = (length / step.0) as u128 + 1;
    if points * series.max(1) as u128 > MAX_POINTS as u128 {
        let fix = "use a longer step, a shorter span or fewer series";
        return Err(ReviewError::invalid(
            "step",
            format!("{series} series of {points} points are more than {MAX_POINTS} points; {fix}"),
        ));
    }
    let times = std::iter::successors(Some(from), |time| Some(*time + step)).take_while(|time| *time < to);
    Ok((step, times.chain([to]).collect()))
}

/// Makes points `P`, and keeps the least and the greatest of a measure `M` between them.
pub(super) struct Plotter<'a, M, P> {
    from: Time,
    times: &'a [Time],
    extremes: Option<(M, M)>,
    pub points: Vec<P>,
}

/// A measure whose extremes can be kept.
pub(super) trait Extremes: Copy {
    fn least(self, other: Self) -> Self;
    fn greatest(self, other: Self) -> Self;
}

impl<T: Ord + Copy> Extremes for T {
    fn least(self, other: Self) -> Self {
        self.min(other)
    }

    fn greatest(self, other: Self) -> Self {
        self.max(other)
    }
}

impl<'a, M: Extremes, P> Plotter<'a, M, P> {
    pub fn new(times: &'a [Time]) -> Self {
        Self { from: times.first().copied().unwrap_or_default(), times, extremes: None, points: Vec::new() }
    }

    /// It went through these extremes since the last point, and before the next.
    pub fn ranged(&mut self, least: M, greatest: M) {
        self.extremes =
            Some(self.extremes.map_or((least, greatest), |(min, max)| (min.least(least), max.greatest(greatest))));
    }

    /// A condition held until just before `until`. `measure` gives `None` if the thing did not then exist.
    pub fn held_until(&mut self, until: Time, measure: impl FnOnce() -> Option<M>, point: impl Fn(Time, M, M) -> P) {
        if until <= self.from || self.times.is_empty() {
            return;
        }
        let alone = measure().map(|measure| (measure, measure));
        let both =
            self.extremes.zip(alone).map(|((min, max), (measure, _))| (min.least(measure), max.greatest(measure)));
        self.extremes = both.or(self.extremes).or(alone);
        while let Some((&time, later)) = self.times.split_first().filter(|(time, _)| **time < until) {
            self.times = later;
            self.points.extend(std::mem::replace(&mut self.extremes, alone).map(|(min, max)| point(time, min, max)));
        }
    }
}

impl Review<'_> {
    /// Folds a span of the log. `held_until` sees the state before each entry, and at the end with no entry.
    pub(super) fn sweep(
        &self,
        from: Point,
        to: Point,
        mut held_until: impl FnMut(Time, &State, Option<&Entry>),
    ) -> Result<()> {
        let mut state = self.view.own_state_at(from.seq)?;
        for entry in self.entries(from.seq.next(), to.seq) {
            let entry = entry?;
            held_until(entry.time, &state, Some(&entry));
            state.apply_entry(&entry);
        }
        held_until(Time(i64::MAX), &state, None);
        Ok(())
    }
}
