//! Times as people's tools write them. One reading is chosen for a whole column, or the column is refused.

use jiff::{fmt::strtime, tz::TimeZone};

use super::DecimalMark;
use crate::model::{Invalid, Millis, Time, quoted};

const PLAIN_DATES: [&str; 12] = [
    "%Y/%m/%d",
    "%Y-%m-%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %b %Y",
    "%d-%b-%Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%d-%b-%y",
    "%d.%m.%y",
];
const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"];
const CLOCKS: [&str; 7] = [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ", %H:%M:%S", ", %I:%M:%S %p", ""];
/// 1899-12-30, from which spreadsheets count days.
const SPREADSHEET_EPOCH: Time = Time(-2_209_161_600_000);
/// The years 1970 to 2200. A time outside them is a misread one.
const PLAUSIBLE: std::ops::Range<Time> = Time(0)..Time(7_258_118_400_000);

#[derive(Clone)]
enum Reading {
    /// Numbers, in this unit since this time.
    Count(Millis, Time),
    Pattern(String),
    /// ISO 8601, the plain spellings, and these.
    Dates(&'static [&'static str]),
}

pub(super) struct TimeReader {
    reading: Reading,
    zone: TimeZone,
    mark: DecimalMark,
    /// The pattern that last worked, which is tried first.
    last: std::cell::RefCell<String>,
}

impl TimeReader {
    /// `cells` are the column's, with their lines. `epoch` is what seconds count from.
    pub fn new(
        cells: &[(u64, &str)],
        format: Option<&str>,
        zone: &TimeZone,
        mark: DecimalMark,
        epoch: Time,
    ) -> Result<Self, Invalid> {
        let reader = |reading| Self { reading, zone: zone.clone(), mark, last: Default::default() };
        let numbers: Vec<f64> = cells.iter().filter_map(|(_, cell)| mark.number(cell)).collect();
        let doubt = |(line, cell): &(u64, &str), readings: &str, fix: &str| {
            Invalid(format!("line {line}: the time {} could be {readings}; add {fix}", quoted(cell)))
        };
        let all = |range: std::ops::Range<f64>| numbers.iter().all(|number| range.contains(number));
        match format {
            Some("seconds") => return Ok(reader(Reading::Count(Millis::SECOND, epoch))),
            Some("milliseconds") => return Ok(reader(Reading::Count(Millis(1), epoch))),
            Some("spreadsheet") => return Ok(reader(Reading::Count(Millis::DAY, SPREADSHEET_EPOCH))),
            Some("day-first") => return Ok(reader(Reading::Dates(&DAY_FIRST))),
            Some("month-first") => return Ok(reader(Reading::Dates(&MONTH_FIRST))),
            Some(pattern) => return Ok(reader(Reading::Pattern(pattern.into()))),
            None if numbers.len() * 2 <= cells.len() => {}
            None if epoch == Time(0)
                && all(30_000.0..60_000.0)
                && numbers.iter().any(|number| number.fract() != 0.0) =>
            {
                return Err(doubt(
                    &cells[0],
                    "seconds, or a spreadsheet's days",
                    "--time-format seconds, or --time-format spreadsheet",
                ));
            }
            // As seconds, these would be thousands of years away.
            None => return Ok(reader(Reading::Count(if all(1e11..1e14) { Millis(1) } else { Millis::SECOND }, epoch))),
        }
        let (day_first, month_first) = (reader(Reading::Dates(&DAY_FIRST)), reader(Reading::Dates(&MONTH_FIRST)));
        let (mut only_day, mut only_month, mut either) = (None, None, None);
        for cell in cells.iter().filter(|(_, cell)| cell.bytes().take(3).any(|byte| matches!(byte, b'/' | b'-'))) {
            match (day_first.read(cell.1), month_first.read(cell.1)) {
                (Some(_), None) => only_day = Some(cell),
                (None, Some(_)) => only_month = Some(cell),
                (one, other) if one != other => either = either.or(Some(cell)),
                _ => {}
            }
        }
        match (only_day, only_month, either) {
            (Some(_), None, _) | (None, None, None) => Ok(day_first),
            (None, Some(_), _) => Ok(month_first),
            (Some(cell), Some(_), _) | (None, None, Some(cell)) => {
                Err(doubt(cell, "day first or month first", "--time-format day-first, or --time-format month-first"))
            }
        }
    }

    pub fn read(&self, cell: &str) -> Option<Time> {
        let time = match &self.reading {
            Reading::Count(unit, epoch) => {
                let time = *epoch + Millis((self.mark.number(cell)? * unit.0 as f64).round() as i64);
                // Days in a spreadsheet are local, and good to about a second.
                if *unit == Millis::DAY { self.local(Time(time.0.saturating_add(500) / 1000 * 1000))? } else { time }
            }
            Reading::Pattern(pattern) => self.by_pattern(cell, pattern)?,
            Reading::Dates(ambiguous) => {
                let utc =
                    cell.strip_suffix("UTC").or(cell.strip_suffix("GMT")).map(|rest| format!("{}Z", rest.trim_end()));
                let iso = utc.or_else(|| cell.contains(" +").then(|| cell.replace(" +", "+")));
                Time::parse_in(iso.as_deref().unwrap_or(cell), &self.zone)
                    .ok()
                    .or_else(|| self.by_any_pattern(cell, ambiguous))?
            }
        };
        PLAUSIBLE.contains(&time).then_some(time)
    }

    fn local(&self, as_if_utc: Time) -> Option<Time> {
        self.zone.to_timestamp(TimeZone::UTC.to_datetime(as_if_utc.timestamp())).ok().map(Time::from)
    }

    fn by_any_pattern(&self, cell: &str, ambiguous: &[&str]) -> Option<Time> {
        let mut last = self.last.borrow_mut();
        self.by_pattern(cell, &last).or_else(|| {
            let mut patterns =
                ambiguous.iter().chain(&PLAIN_DATES).flat_map(|date| CLOCKS.map(|clock| [date, clock].concat()));
            let (time, pattern) = patterns.find_map(|pattern| Some((self.by_pattern(cell, &pattern)?, pattern)))?;
            *last = pattern;
            Some(time)
        })
    }

    fn by_pattern(&self, cell: &str, pattern: &str) -> Option<Time> {
        let parsed = strtime::parse(pattern, cell).ok()?;
        let timestamp = parsed.to_timestamp().or_else(|_| self.zone.to_timestamp(parsed.to_datetime()?));
        timestamp.ok().map(Time::from).filter(|time| PLAUSIBLE.contains(time))
    }
}
