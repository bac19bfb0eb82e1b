//! Turns the values that something passed through into points, each with the extremes since the point before.

use crate::{
    api::{LogPoint, Span},
    model::{Entry, Millis, Time},
    review::{
        error::{Result, ReviewError},
        moments::positive,
        reader::Review,
    },
    state::State,
};

/// The most points that one answer has, over all its series.
const MAX_POINTS: usize = 500_000;
/// The most points that a series has if the query gives no step.
const DEFAULT_POINTS: i64 = 500;
const ROUND_STEPS_IN_SECONDS: [i64; 14] =
    [1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400, 604_800, 2_592_000];

/// The times at which a series has its points.
pub(super) struct Grid {
    pub step: Millis,
    /// A step apart, except that the last is the end of the span.
    pub times: Vec<Time>,
}

impl Grid {
    /// The grid from `from` to `to`, if `series` series on it stay within the limit.
    pub fn new(from: Time, to: Time, step: Option<Span>, series: usize) -> Result<Self> {
        let length = (to - from).0;
        let mut round_steps = ROUND_STEPS_IN_SECONDS.into_iter().map(|seconds| Millis::SECOND.times(seconds));
        let round_step = round_steps.find(|step| length / step.0 < DEFAULT_POINTS);
        let step = positive(step, "step")?.or(round_step).unwrap_or(Millis(length / DEFAULT_POINTS + 1));
        let points = (length / step.0) as u128 + 1;
        if points * series.max(1) as u128 > MAX_POINTS as u128 {
            let fix = "use a longer step, a shorter span or fewer series";
            let message = format!("{series} series of {points} points are more than {MAX_POINTS} points; {fix}");
            return Err(ReviewError::invalid("step", message));
        }
        let times = std::iter::successors(Some(from), |time| Some(*time + step)).take_while(|time| *time < to);
        Ok(Self { step, times: times.chain([to]).collect() })
    }
}

/// A measure whose extremes can be kept.
pub(super) trait Measure: Copy {
    /// The lower of two values, in each of their parts.
    fn least(self, other: Self) -> Self;
    /// The higher of two values, in each of their parts.
    fn greatest(self, other: Self) -> Self;
}

impl<T: Ord + Copy> Measure for T {
    fn least(self, other: Self) -> Self {
        self.min(other)
    }

    fn greatest(self, other: Self) -> Self {
        self.max(other)
    }
}

/// Makes the points `P` of one series, and keeps the least and the greatest of a measure `M` between them.
pub(super) struct Plotter<'a, M, P> {
    from: Time,
    /// The times that have no point yet.
    times: &'a [Time],
    /// The least and the greatest value since the last point.
    extremes: Option<(M, M)>,
    pub points: Vec<P>,
}

impl<'a, M: Measure, P> Plotter<'a, M, P> {
    /// A plotter that will make a point at each time of the grid.
    pub fn new(grid: &'a Grid) -> Self {
        let from = grid.times.first().copied().unwrap_or_default();
        Self { from, times: &grid.times, extremes: None, points: Vec::new() }
    }

    /// Notes that the measure went through these extremes since the last point, and before the next.
    pub fn ranged(&mut self, least: M, greatest: M) {
        self.extremes = Some(match self.extremes {
            Some((min, max)) => (min.least(least), max.greatest(greatest)),
            None => (least, greatest),
        });
    }

    /// Notes that one value held until just before `until`, and makes the points that fall before then.
    ///
    /// `measure` gives that value, or `None` if the thing measured did not then exist.
    pub fn held_until(&mut self, until: Time, measure: impl FnOnce() -> Option<M>, point: impl Fn(Time, M, M) -> P) {
        if until <= self.from || self.times.is_empty() {
            return;
        }
        let value = measure();
        if let Some(value) = value {
            self.ranged(value, value);
        }
        while let Some((&time, later)) = self.times.split_first()
            && time < until
        {
            self.times = later;
            if let Some((min, max)) = self.extremes {
                self.points.push(point(time, min, max));
            }
            self.extremes = value.map(|value| (value, value));
        }
    }
}

/// Folds a span of the log, and shows `visit` each state with the time until which it held and the entry that ended it.
///
/// The last state holds for ever, and comes with no entry.
pub(super) fn for_each_state(
    review: &Review<'_>,
    from: LogPoint,
    to: LogPoint,
    mut visit: impl FnMut(&State, Time, Option<&Entry>),
) -> Result<()> {
    let mut state = review.reader.own_state_at(from.seq)?;
    for entry in review.entries(from.seq.next(), to.seq) {
        let entry = entry?;
        visit(&state, entry.time, Some(&entry));
        review.apply(&mut state, &entry)?;
    }
    visit(&state, Time(i64::MAX), None);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spike_between_two_points_shows_in_the_later_one() {
        let grid = Grid::new(Time(0), Time(25), Some(Span(Millis(10))), 1).unwrap();
        let mut plotter = Plotter::new(&grid);
        for (until, value) in [(12, 1), (13, 9), (i64::MAX, 2)] {
            plotter.held_until(Time(until), || Some(value), |time, min, max| (time.0, min, max));
        }
        assert_eq!(plotter.points, [(0, 1, 1), (10, 1, 1), (20, 1, 9), (25, 2, 2)]);
    }
}
