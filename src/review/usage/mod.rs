//! What each team got, beside what it pays for.

pub(super) mod cost;
pub(super) mod dimension;
pub(super) mod ledger;
mod outages;

use cost::PreemptionCost;
use dimension::Dimension;
use jiff::{ToSpan, ZonedDateTime, civil::Weekday, tz::TimeZone};
use ledger::{Ledger, LedgerReport};
use outages::UnheardEnd;

use super::{
    error::{Result, ReviewError},
    reader::Review,
};
use crate::{
    api::{Period, UsageItem, UsageQuery, UsageReport, time_zone},
    model::Time,
    state::State,
};

const MAX_PERIODS: usize = 4000;
const MAX_DIMENSIONS: usize = 8;

/// The hours, waits and preemptions of a span, by the query's dimensions and periods.
pub fn usage(review: &Review<'_>, query: &UsageQuery) -> Result<UsageReport> {
    let zone = match &query.time_zone {
        Some(name) => time_zone(name).map_err(|invalid| ReviewError::invalid("timeZone", invalid))?,
        None => TimeZone::UTC,
    };
    let mut by = dimensions(query.by.as_deref().unwrap_or("queue"))?;
    for dimension in &mut by {
        if let Dimension::Label(_, visibility) = dimension {
            visibility.clone_from(&review.visibility);
        }
    }
    let from = query.from.clone().map(|when| when.in_zone(&zone));
    let to = query.to.clone().map(|when| when.in_zone(&zone));
    let (start, end) = review.whole_span(from.as_ref(), to.as_ref())?;
    // What happens at exactly the end belongs to the next span, unless the end is the present.
    let last = if end.time < review.now { review.before_events(end, to.as_ref())?.seq } else { end.seq };

    let mut state = review.reader.own_state_at(start.seq)?;
    let mut whole = Ledger::new(&state, start.time, by.clone(), PreemptionCost::default());
    let mut periods = PeriodLedgers::new(&state, start.time, &by, boundaries(query.per, start.time, end.time, &zone)?);
    // The entry after the span tells whether the span ends in a downtime.
    for entry in review.entries(start.seq.next(), last.next()) {
        let entry = entry?;
        for unheard in outages::ends_before(review, &state, &entry)?.into_iter().filter(|run| run.time < end.time) {
            whole.end_run(unheard);
            periods.end_run(unheard, &state);
        }
        if state.seq() >= last {
            break;
        }
        periods.close_until(entry.time, &state);
        periods.unheard.clear();
        let transitions = review.apply(&mut state, &entry)?;
        whole.observe(&entry, &transitions, &state);
        if let Some(current) = &mut periods.current {
            current.observe(&entry, &transitions, &state);
        }
    }
    let whole = whole.finish(end.time, &state);
    let periods = periods.finish(end.time, &state).unwrap_or_else(|| vec![whole.clone()]);

    let local = |time: Time| time.timestamp().display_with_offset(zone.to_offset(time.timestamp())).to_string();
    let gaps = review.gaps(start.time, end.time)?;
    let mut items = Vec::new();
    for period in periods {
        let incomplete = gaps.iter().any(|gap| gap.from < period.to && period.from < gap.to);
        for row in period.items {
            items.push(UsageItem { from: local(period.from), to: local(period.to), incomplete, row });
        }
    }
    Ok(UsageReport {
        from: local(whole.from),
        to: local(whole.to),
        time_zone: zone.iana_name().unwrap_or("UTC").into(),
        source: review.source(start.seq)?,
        by: by.iter().map(Dimension::to_string).collect(),
        items,
        total: whole.total,
        gaps,
    })
}

fn dimensions(list: &str) -> Result<Vec<Dimension>> {
    let mut dimensions = Vec::new();
    for name in list.split(',') {
        let dimension = name.parse().map_err(|invalid| ReviewError::invalid("by", invalid))?;
        if dimensions.len() == MAX_DIMENSIONS || dimensions.contains(&dimension) {
            return Err(ReviewError::invalid(
                "by",
                format!("give at most {MAX_DIMENSIONS} dimensions, and each only once"),
            ));
        }
        dimensions.push(dimension);
    }
    Ok(dimensions)
}

/// The times strictly within a span at which a period begins.
fn boundaries(period: Option<Period>, from: Time, to: Time, zone: &TimeZone) -> Result<Vec<Time>> {
    let Some(period) = period else { return Ok(Vec::new()) };
    let next = |time: &Time| start_of_next(period, *time, zone).filter(|next| *next < to);
    let boundaries: Vec<Time> = std::iter::successors(next(&from), next).take(MAX_PERIODS).collect();
    if boundaries.len() >= MAX_PERIODS {
        return Err(ReviewError::invalid(
            "per",
            format!("this gives more than {MAX_PERIODS} periods; use longer ones"),
        ));
    }
    Ok(boundaries)
}

fn start_of_next(period: Period, time: Time, zone: &TimeZone) -> Option<Time> {
    let date = ZonedDateTime::new(time.timestamp(), zone.clone()).date();
    let next = match period {
        Period::Day => date.tomorrow(),
        Period::Week => date.nth_weekday(1, Weekday::Monday),
        Period::Month => date.first_of_month().checked_add(1.month()),
    };
    zone.to_timestamp(next.ok()?.into()).ok().map(Time::from)
}

/// A ledger for each period of a span, one after the other.
struct PeriodLedgers<'a> {
    by: &'a [Dimension],
    /// The starts of the periods that have not begun, the latest first.
    boundaries: Vec<Time>,
    /// `None` if the whole span is one period, which needs no ledger of its own.
    current: Option<Ledger>,
    closed: Vec<LedgerReport>,
    /// The runs that have ended, although the state has yet to learn that.
    unheard: Vec<UnheardEnd>,
}

impl<'a> PeriodLedgers<'a> {
    fn new(state: &State, from: Time, by: &'a [Dimension], mut boundaries: Vec<Time>) -> Self {
        boundaries.reverse();
        let mut ledgers = Self { by, boundaries, current: None, closed: Vec::new(), unheard: Vec::new() };
        if !ledgers.boundaries.is_empty() {
            ledgers.current = Some(ledgers.open(state, from));
        }
        ledgers
    }

    fn open(&self, state: &State, from: Time) -> Ledger {
        let mut ledger = Ledger::new(state, from, self.by.to_vec(), PreemptionCost::default());
        self.unheard.iter().for_each(|end| ledger.end_run(*end));
        ledger
    }

    fn end_run(&mut self, end: UnheardEnd, state: &State) {
        self.close_until(end.time, state);
        self.current.iter_mut().for_each(|ledger| ledger.end_run(end));
        self.unheard.push(end);
    }

    /// Closes every period that ends at or before `time`. The state has not changed since the last entry.
    fn close_until(&mut self, time: Time, state: &State) {
        while let Some(boundary) = self.boundaries.pop_if(|boundary| *boundary <= time) {
            let next = self.open(state, boundary);
            if let Some(ended) = self.current.replace(next) {
                self.closed.push(ended.finish(boundary, state));
            }
        }
    }

    /// The report of each period. `None` if the whole span is one period.
    fn finish(mut self, to: Time, state: &State) -> Option<Vec<LedgerReport>> {
        self.close_until(to, state);
        self.closed.push(self.current?.finish(to, state));
        Some(self.closed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_begin_at_local_midnight_across_a_change_of_daylight_saving_time() {
        let time = |text: &str| text.parse::<Time>().unwrap();
        let berlin = time_zone("Europe/Berlin").unwrap();
        let days = boundaries(Some(Period::Day), time("2026-03-28T12:00:00Z"), time("2026-03-30T12:00:00Z"), &berlin);
        assert_eq!(days.unwrap(), [time("2026-03-28T23:00:00Z"), time("2026-03-29T22:00:00Z")]);
    }
}
