//! What each team got beside what it pays for.

use jiff::{ToSpan, ZonedDateTime, civil::Weekday, tz::TimeZone};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Gap, Point, Result, Review, ReviewError, When,
    ledger::{Dimension, Ledger, PreemptionCost, UsageReport, UsageRow},
};
use crate::model::{Figure, Invalid, Millis, Time, quoted};

const MAX_PERIODS: usize = 4000;
const MAX_DIMENSIONS: usize = 8;

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// By default the start of the log.
    pub from: Option<When>,
    /// By default now. What happens at exactly this time belongs to the next span.
    #[serde(alias = "at")]
    pub to: Option<When>,
    /// Any of `queue` (the default), `cohort`, `namespace`, `localQueue`, `flavor` and `label:KEY`, separated by commas.
    pub by: Option<String>,
    /// Also splits the rows by the calendar of the time zone.
    pub per: Option<Period>,
    /// Such as `Europe/Berlin`. It applies to times without an offset, to `per` and to the times shown.
    #[serde(alias = "tz")]
    pub time_zone: Option<String>,
    /// `csv` is the same as accepting `text/csv`.
    pub format: Option<UsageFormat>,
}

#[derive(Debug, Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    Day,
    /// From Monday.
    Week,
    Month,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum UsageFormat {
    Json,
    Csv,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// In RFC 3339, with the offset of the time zone.
    pub from: String,
    pub to: String,
    pub time_zone: String,
    pub by: Vec<String>,
    pub items: Vec<UsageItem>,
    pub total: UsageRow,
    /// Where the record of Kueue may be incomplete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub gaps: Vec<Gap>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct UsageItem {
    pub from: String,
    pub to: String,
    /// Whether a gap touches its period.
    pub incomplete: bool,
    #[serde(flatten)]
    pub row: UsageRow,
}

pub fn time_zone(name: &str) -> std::result::Result<TimeZone, Invalid> {
    TimeZone::get(name)
        .map_err(|_| Invalid(format!("{} is not a time zone; write it like Europe/Berlin", quoted(name))))
}

impl Period {
    /// The start of the next period.
    fn after(self, time: Time, zone: &TimeZone) -> Option<Time> {
        let date = ZonedDateTime::new(time.timestamp(), zone.clone()).date();
        let next = match self {
            Self::Day => date.tomorrow(),
            Self::Week => date.nth_weekday(1, Weekday::Monday),
            Self::Month => date.first_of_month().checked_add(1.month()),
        };
        zone.to_timestamp(next.ok()?.into()).ok().map(Time::from)
    }
}

impl Review<'_> {
    /// The point just before a time's events, or the end of an entry.
    pub fn before_events(&self, point: Point, when: Option<&When>) -> Result<Point> {
        match when {
            Some(When::Typed(_) | When::Ago(_)) => {
                Ok(Point { seq: self.view.log().seq_at(point.time - Millis(1))?.min(point.seq), ..point })
            }
            _ => Ok(point),
        }
    }

    /// A span that includes what happened at its first instant, and begins no earlier than the log.
    pub fn whole_span(&self, from: Option<&When>, to: Option<&When>) -> Result<(Point, Point)> {
        let (start, end) = self.span(from, to, None)?;
        let start = self.before_events(start, from)?;
        Ok((Point { time: start.time.max(self.view.latest().started().min(end.time)), ..start }, end))
    }

    pub fn usage(&self, query: &UsageQuery) -> Result<Usage> {
        let zone = query
            .time_zone
            .as_deref()
            .map_or(Ok(TimeZone::UTC), time_zone)
            .map_err(|invalid| ReviewError::invalid("timeZone", invalid))?;
        let by = query.by.as_deref().unwrap_or("queue").split(',').map(str::parse);
        let by: Vec<Dimension> =
            by.collect::<std::result::Result<_, _>>().map_err(|invalid| ReviewError::invalid("by", invalid))?;
        if by.len() > MAX_DIMENSIONS || (1..by.len()).any(|index| by[..index].contains(&by[index])) {
            return Err(ReviewError::invalid(
                "by",
                format!("give at most {MAX_DIMENSIONS} dimensions, and each only once"),
            ));
        }
        let [from, to] = [&query.from, &query.to].map(|when| when.clone().map(|when| when.in_zone(&zone)));
        let (start, end) = self.whole_span(from.as_ref(), to.as_ref())?;
        let last = if end.time < self.now { self.before_events(end, to.as_ref())?.seq } else { end.seq };
        let next = |time: &Time| query.per?.after(*time, &zone).filter(|next| *next < end.time);
        let boundaries: Vec<Time> = std::iter::successors(next(&start.time), next).take(MAX_PERIODS).collect();
        if boundaries.len() >= MAX_PERIODS {
            return Err(ReviewError::invalid(
                "per",
                format!("this gives more than {MAX_PERIODS} periods; use longer ones"),
            ));
        }

        let mut state = self.view.own_state_at(start.seq)?;
        let open = |state: &_, from| Ledger::new(state, from, by.clone(), PreemptionCost::default());
        let (mut whole, mut part) =
            (open(&state, start.time), (!boundaries.is_empty()).then(|| open(&state, start.time)));
        let (mut boundaries, mut periods) = (boundaries.into_iter().peekable(), Vec::<UsageReport>::new());
        for entry in self.entries(start.seq.next(), last).map(Some).chain([None]) {
            let entry = entry.transpose()?;
            while let Some(boundary) =
                boundaries.next_if(|boundary| entry.as_ref().is_none_or(|entry| *boundary <= entry.time))
            {
                periods.extend(part.replace(open(&state, boundary)).map(|ledger| ledger.finish(boundary, &state)));
            }
            let Some(entry) = entry else { break };
            let transitions = state.apply_entry(&entry);
            for ledger in part.iter_mut().chain([&mut whole]) {
                ledger.observe(&entry, &transitions, &state);
            }
        }
        let whole = whole.finish(end.time, &state);
        periods.push(part.map_or_else(|| whole.clone(), |ledger| ledger.finish(end.time, &state)));

        let local = |time: Time| time.timestamp().display_with_offset(zone.to_offset(time.timestamp())).to_string();
        let items = periods
            .into_iter()
            .flat_map(|UsageReport { from, to, items, .. }| items.into_iter().map(move |row| (from, to, row)));
        let gaps = self.gaps(start.time, end.time)?;
        let item = |(from, to, row)| {
            let incomplete = gaps.iter().any(|gap| gap.from < to && from < gap.to);
            UsageItem { from: local(from), to: local(to), incomplete, row }
        };
        Ok(Usage {
            from: local(whole.from),
            to: local(whole.to),
            time_zone: zone.iana_name().unwrap_or("UTC").into(),
            by: whole.by,
            items: items.map(item).collect(),
            gaps,
            total: whole.total,
        })
    }
}

impl Usage {
    /// A line for each row and resource. Its texts are validated names, so none can begin a spreadsheet's formula.
    pub fn to_csv(&self) -> std::io::Result<Vec<u8>> {
        let columns = [
            "resource",
            "nominalHours",
            "usedHours",
            "unusedHours",
            "borrowedHours",
            "preemptedHours",
            "fairnessError",
            "started",
            "medianWaitSeconds",
            "p95WaitSeconds",
            "longestWaitSeconds",
            "preemptions",
            "incomplete",
            "unsavedHours",
            "medianTurnaroundSeconds",
            "p95TurnaroundSeconds",
        ];
        let mut csv = csv::Writer::from_writer(Vec::new());
        csv.write_record(["from", "to"].into_iter().chain(self.by.iter().map(String::as_str)).chain(columns))?;
        let number = |figure: Option<Figure>| {
            figure.filter(|figure| figure.0.is_finite()).map(|figure| figure.0.to_string()).unwrap_or_default()
        };
        for UsageItem { from, to, incomplete, row } in &self.items {
            for (resource, it) in &row.resources {
                let group = self.by.iter().map(|dimension| row.group.get(dimension).cloned().unwrap_or_default());
                let hours = [
                    it.nominal_hours,
                    Some(it.used_hours),
                    it.unused_hours,
                    it.borrowed_hours,
                    Some(it.preempted_hours),
                    it.fairness_error.map(Figure),
                ];
                let waits = [row.waits.median_seconds, row.waits.p95_seconds, row.waits.longest_seconds]
                    .map(|wait| (row.waits.count > 0).then_some(wait));
                let texts = [from.clone(), to.clone()].into_iter().chain(group).chain([resource.to_string()]);
                let figures =
                    hours.map(number).into_iter().chain([row.first_waits.count.to_string()]).chain(waits.map(number));
                let turnaround = |seconds: Figure| number((row.turnaround.count > 0).then_some(seconds));
                let rest = [
                    row.preemptions.to_string(),
                    incomplete.to_string(),
                    number(Some(it.unsaved_hours)),
                    turnaround(row.turnaround.median_seconds),
                    turnaround(row.turnaround.p95_seconds),
                ];
                csv.write_record(texts.chain(figures).chain(rest))?;
            }
        }
        csv.into_inner().map_err(|error| error.into_error())
    }
}
