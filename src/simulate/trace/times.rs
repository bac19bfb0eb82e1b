//! Reads times as people's tools write them. One format is chosen for the whole file, or the file is refused.

use std::{cell::RefCell, ops::Range};

use jiff::{fmt::strtime, tz::TimeZone};

use super::{DecimalMark, TraceCell};
use crate::model::{Invalid, Millis, Time, quoted};

/// The spellings of dates in which the day cannot be taken for the month.
const UNAMBIGUOUS_DATES: [&str; 12] = [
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
/// What may follow a date.
const TIMES_OF_DAY: [&str; 7] =
    [" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ", %H:%M:%S", ", %I:%M:%S %p", ""];
/// 1899-12-30, from which spreadsheets count days.
const SPREADSHEET_EPOCH: Time = Time(-2_209_161_600_000);
/// The years 1970 to 2200. A time outside them is a misread one.
const PLAUSIBLE: Range<Time> = Time(0)..Time(7_258_118_400_000);
/// The years 1982 to 2064 as a spreadsheet's days, which are also plausible as seconds since a trace began.
const LIKELY_SPREADSHEET_DAYS: Range<f64> = 30_000.0..60_000.0;
/// Numbers that would be thousands of years away as seconds.
const LIKELY_MILLISECONDS: Range<f64> = 1e11..1e14;

/// The form of a file's times.
enum TimeFormat {
    /// A number of units since the epoch.
    Count { unit: Millis, epoch: Time },
    /// A spreadsheet's number of days.
    SpreadsheetDays,
    /// A strftime pattern.
    Pattern(String),
    /// ISO 8601, the unambiguous spellings, and these, which put either the day or the month first.
    Dates(&'static [&'static str]),
}

/// Reads the times of one file.
pub(super) struct TimeReader {
    format: TimeFormat,
    zone: TimeZone,
    mark: DecimalMark,
    /// The pattern that last worked, which is tried first.
    last_pattern: RefCell<String>,
}

impl TimeReader {
    /// A reader for the `--time-format` that is given, or else for the format that the cells of one column show.
    ///
    /// Times that are numbers count from `epoch`.
    pub fn new(
        cells: &[TraceCell<'_>],
        time_format: Option<&str>,
        zone: &TimeZone,
        mark: DecimalMark,
        epoch: Time,
    ) -> Result<Self, Invalid> {
        let format = match time_format {
            Some("seconds") => TimeFormat::Count { unit: Millis::SECOND, epoch },
            Some("milliseconds") => TimeFormat::Count { unit: Millis(1), epoch },
            Some("spreadsheet") => TimeFormat::SpreadsheetDays,
            Some("day-first") => TimeFormat::Dates(&DAY_FIRST),
            Some("month-first") => TimeFormat::Dates(&MONTH_FIRST),
            Some(pattern) => TimeFormat::Pattern(pattern.into()),
            None => {
                let numbers: Vec<f64> = cells.iter().filter_map(|cell| mark.number(cell.text)).collect();
                let is_mostly_numbers = numbers.len() * 2 > cells.len();
                if is_mostly_numbers {
                    detect_unit(&numbers, cells[0], epoch)?
                } else {
                    detect_date_order(cells, zone, mark)?
                }
            }
        };
        Ok(Self::with_format(format, zone, mark))
    }

    fn with_format(format: TimeFormat, zone: &TimeZone, mark: DecimalMark) -> Self {
        Self { format, zone: zone.clone(), mark, last_pattern: RefCell::default() }
    }

    /// The time in a cell. `None` if the cell is not in the file's format, or the time is implausible.
    pub fn read(&self, cell: &str) -> Option<Time> {
        let time = match &self.format {
            TimeFormat::Count { unit, epoch } => *epoch + self.read_count(cell, *unit)?,
            TimeFormat::SpreadsheetDays => self.read_spreadsheet_days(cell)?,
            TimeFormat::Pattern(pattern) => self.read_pattern(cell, pattern)?,
            TimeFormat::Dates(dates) => self.read_iso(cell).or_else(|| self.read_any_pattern(cell, dates))?,
        };
        PLAUSIBLE.contains(&time).then_some(time)
    }

    /// An hour of local times comes twice when the clocks go back. This takes the second if the first is before `earlier`.
    pub fn after(&self, earlier: Option<Time>, time: Time) -> Time {
        let Some(earlier) = earlier.filter(|earlier| time < *earlier) else { return time };
        let second = self.zone.to_ambiguous_timestamp(self.zone.to_datetime(time.timestamp())).later();
        second.map(Time::from).ok().filter(|second| *second >= earlier).unwrap_or(time)
    }

    fn read_count(&self, cell: &str, unit: Millis) -> Option<Millis> {
        Some(Millis((self.mark.number(cell)? * unit.0 as f64).round() as i64))
    }

    /// A spreadsheet's days are in local time, and good to about a second.
    fn read_spreadsheet_days(&self, cell: &str) -> Option<Time> {
        let as_if_utc = SPREADSHEET_EPOCH + self.read_count(cell, Millis::DAY)?;
        let rounded = Time(as_if_utc.0.saturating_add(500) / 1000 * 1000);
        self.zone.to_timestamp(TimeZone::UTC.to_datetime(rounded.timestamp())).ok().map(Time::from)
    }

    /// Reads ISO 8601, also with `UTC` or `GMT` in place of `Z`, or with a space before the offset.
    fn read_iso(&self, cell: &str) -> Option<Time> {
        let parse = |text: &str| Time::parse_in(text, &self.zone).ok();
        if let Some(rest) = cell.strip_suffix("UTC").or(cell.strip_suffix("GMT")) {
            parse(&format!("{}Z", rest.trim_end()))
        } else if cell.contains(" +") {
            parse(&cell.replace(" +", "+"))
        } else {
            parse(cell)
        }
    }

    fn read_any_pattern(&self, cell: &str, ordered_dates: &[&str]) -> Option<Time> {
        let mut last_pattern = self.last_pattern.borrow_mut();
        if let Some(time) = self.read_pattern(cell, &last_pattern) {
            return Some(time);
        }
        for date in ordered_dates.iter().chain(&UNAMBIGUOUS_DATES) {
            for time_of_day in TIMES_OF_DAY {
                let pattern = [date, time_of_day].concat();
                if let Some(time) = self.read_pattern(cell, &pattern) {
                    *last_pattern = pattern;
                    return Some(time);
                }
            }
        }
        None
    }

    fn read_pattern(&self, cell: &str, pattern: &str) -> Option<Time> {
        let parsed = strtime::parse(pattern, cell).ok()?;
        let timestamp = parsed.to_timestamp().or_else(|_| self.zone.to_timestamp(parsed.to_datetime()?));
        timestamp.ok().map(Time::from).filter(|time| PLAUSIBLE.contains(time))
    }
}

/// Chooses between seconds and milliseconds, for a column of numbers.
fn detect_unit(numbers: &[f64], example: TraceCell<'_>, epoch: Time) -> Result<TimeFormat, Invalid> {
    let all_within = |range: Range<f64>| numbers.iter().all(|number| range.contains(number));
    if epoch == Time(0) && all_within(LIKELY_SPREADSHEET_DAYS) && numbers.iter().any(|number| number.fract() != 0.0) {
        let fix = "--time-format seconds, or --time-format spreadsheet";
        return Err(ambiguity(example, "seconds, or a spreadsheet's days", fix));
    }
    let unit = if all_within(LIKELY_MILLISECONDS) { Millis(1) } else { Millis::SECOND };
    Ok(TimeFormat::Count { unit, epoch })
}

/// Chooses between day first and month first, by the cells that can be read in only one of the two ways.
fn detect_date_order(cells: &[TraceCell<'_>], zone: &TimeZone, mark: DecimalMark) -> Result<TimeFormat, Invalid> {
    let day_first = TimeReader::with_format(TimeFormat::Dates(&DAY_FIRST), zone, mark);
    let month_first = TimeReader::with_format(TimeFormat::Dates(&MONTH_FIRST), zone, mark);
    let mut only_day_first = None;
    let mut only_month_first = None;
    let mut first_ambiguous = None;
    for &cell in cells {
        let starts_with_day_or_month = cell.text.bytes().take(3).any(|byte| matches!(byte, b'/' | b'-'));
        if !starts_with_day_or_month {
            continue;
        }
        match (day_first.read(cell.text), month_first.read(cell.text)) {
            (Some(_), None) => only_day_first = Some(cell),
            (None, Some(_)) => only_month_first = Some(cell),
            (Some(one), Some(other)) if one != other => first_ambiguous = first_ambiguous.or(Some(cell)),
            _ => {}
        }
    }
    let example = match (only_day_first, only_month_first, first_ambiguous) {
        (Some(_), None, _) | (None, None, None) => return Ok(day_first.format),
        (None, Some(_), _) => return Ok(month_first.format),
        (Some(cell), Some(_), _) | (None, None, Some(cell)) => cell,
    };
    Err(ambiguity(example, "day first or month first", "--time-format day-first, or --time-format month-first"))
}

fn ambiguity(TraceCell { line, text }: TraceCell<'_>, readings: &str, fix: &str) -> Invalid {
    Invalid(format!("line {line}: the time {} could be {readings}; add {fix}", quoted(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads the first cell of a column, two hours east of UTC.
    fn read_first(column: &[&str], time_format: Option<&str>) -> Result<Option<Time>, Invalid> {
        let cells: Vec<_> = column.iter().map(|text| TraceCell { line: 1, text }).collect();
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        Ok(TimeReader::new(&cells, time_format, &zone, DecimalMark::Point, Time(0))?.read(column[0]))
    }

    #[test]
    fn every_spelling_of_one_moment_gives_the_same_time() {
        let expected = Time::from("2024-03-04T10:00:00Z".parse::<jiff::Timestamp>().unwrap());
        let cases: [(&[&str], Option<&str>); 11] = [
            (&["1709546400"], None),
            (&["1709546400000"], None),
            (&["2024-03-04T12:00:00"], None),
            (&["2024-03-04 10:00:00 UTC"], None),
            (&["2024-03-04 11:00:00 +0100"], None),
            (&["Mar 04, 2024 12:00 PM"], None),
            (&["04/03/2024 12:00", "13/03/2024 12:00"], None),
            (&["03/04/2024 12:00", "03/13/2024 12:00"], None),
            (&["03/04/2024 12:00"], Some("month-first")),
            (&["45355.5"], Some("spreadsheet")),
            (&["12h00 2024_03_04"], Some("%Hh%M %Y_%m_%d")),
        ];
        for (column, time_format) in cases {
            assert_eq!(read_first(column, time_format).unwrap(), Some(expected), "{column:?}");
        }
    }

    #[test]
    fn a_column_that_can_be_read_in_two_ways_is_refused() {
        let cases: [(&[&str], &str); 3] = [
            (&["03/04/2024"], "day first or month first"),
            (&["13/04/2024", "04/13/2024"], "day first or month first"),
            (&["45355.5"], "seconds, or a spreadsheet's days"),
        ];
        for (column, expected) in cases {
            let Invalid(message) = read_first(column, None).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn a_time_before_1970_or_after_2200_is_unreadable() {
        for cell in ["-1", "1e300", "1969-01-01T00:00:00Z", "2201-01-01T00:00:00Z"] {
            assert_eq!(read_first(&[cell], None).unwrap(), None, "{cell}");
        }
    }
}
