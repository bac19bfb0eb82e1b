//! Reads numbers, amounts and durations as spreadsheets and Slurm write them.

use super::{
    TraceCell,
    units::{Measure, Unit},
};
use crate::model::{Invalid, Millis, Quantity, quoted};

/// The character before a number's fraction. The other of the two may group thousands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecimalMark {
    /// As in `1,234.5`.
    Point,
    /// As in `1.234,5`.
    Comma,
}

/// What one cell reveals about its file's decimal mark.
enum MarkEvidence {
    None,
    Proves(DecimalMark),
    /// This mark is followed by three digits, as in `1,234`, so it may also group thousands.
    Ambiguous(DecimalMark),
}

/// What the numbers of a file reveal about its decimal mark.
pub(super) struct MarkSurvey {
    separator: u8,
    points: u64,
    commas: u64,
    /// The line and the quoted text of the first number that could be read both ways.
    first_ambiguous: Option<(u64, String)>,
}

impl MarkSurvey {
    pub fn new(separator: u8) -> Self {
        Self { separator, points: 0, commas: 0, first_ambiguous: None }
    }

    pub fn add(&mut self, TraceCell { line, text }: TraceCell<'_>) {
        match mark_evidence(text) {
            MarkEvidence::Proves(DecimalMark::Point) => self.points += 1,
            MarkEvidence::Proves(DecimalMark::Comma) => self.commas += 1,
            // Programs that group thousands with points separate their cells with semicolons.
            MarkEvidence::Ambiguous(DecimalMark::Point) if self.separator != b';' => {}
            MarkEvidence::Ambiguous(_) if self.first_ambiguous.is_none() => {
                self.first_ambiguous = Some((line, quoted(text)));
            }
            MarkEvidence::Ambiguous(_) | MarkEvidence::None => {}
        }
    }

    /// The mark that most of the numbers prove. Fails if none proves any, and one could be read both ways.
    pub fn finish(self) -> Result<DecimalMark, Invalid> {
        if self.points + self.commas == 0
            && let Some((line, text)) = self.first_ambiguous
        {
            let fix = "add --decimal-mark point, or --decimal-mark comma";
            return Err(Invalid(format!("line {line}: {text} could have a decimal mark or a thousands mark; {fix}")));
        }
        Ok(if self.commas > self.points { DecimalMark::Comma } else { DecimalMark::Point })
    }
}

impl DecimalMark {
    /// Reads a finite number.
    pub(super) fn number(self, cell: &str) -> Option<f64> {
        self.normalize(cell)?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// Reads a number in its column's unit, a Kubernetes quantity such as `64Gi`, or a number and a unit: `64 GiB`.
    pub(super) fn quantity(self, cell: &str, column_suffix: Option<&str>, measure: Measure) -> Option<Quantity> {
        let number = cell.trim_end_matches(|c: char| c.is_alphabetic() || c == '%');
        let own_unit = &cell[number.len()..];
        let with_suffix = |suffix: &str| (self.normalize(number.trim_end())? + suffix).parse().ok();
        if own_unit.is_empty() {
            return with_suffix(column_suffix.unwrap_or_default());
        }
        with_suffix(own_unit).or_else(|| match measure.unit(own_unit)? {
            Unit::Suffix(suffix) => with_suffix(suffix),
            Unit::Time(_) => None,
        })
    }

    /// Reads a number of `unit`, Slurm's `[D-][HH:]MM:SS`, or a duration such as `1h30m`.
    pub(super) fn duration(self, cell: &str, unit: Millis) -> Option<Millis> {
        let in_unit = || Some(self.number(cell)? * unit.0 as f64);
        let on_clock = || Some(slurm_seconds(cell, unit == Millis::HOUR)? * 1000.0);
        let duration = match in_unit().or_else(on_clock) {
            Some(milliseconds) => Millis(milliseconds.round() as i64),
            None => cell.parse().ok()?,
        };
        (Millis::ZERO..=Millis::MAX).contains(&duration).then_some(duration)
    }

    /// Rewrites a number with a decimal point and no grouping. `None` if its groups are not thousands.
    fn normalize(self, cell: &str) -> Option<String> {
        let (whole, fraction) = match cell.split_once(self.character()) {
            Some((whole, fraction)) => (whole, Some(fraction)),
            None => (cell, None),
        };
        let mut groups = whole.split(|c| matches!(c, '.' | ',') || is_group_spacing(c));
        let mut normalized = groups.next()?.to_owned();
        for group in groups {
            if group.len() != 3 {
                return None;
            }
            normalized.push_str(group);
        }
        if let Some(fraction) = fraction {
            normalized.push('.');
            normalized.push_str(fraction);
        }
        Some(normalized)
    }

    fn character(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    fn opposite(self) -> Self {
        match self {
            Self::Point => Self::Comma,
            Self::Comma => Self::Point,
        }
    }
}

/// Whether a character groups thousands without ever being a decimal mark, as in `1 234` and `1'234`.
fn is_group_spacing(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\'' | '’')
}

fn mark_evidence(cell: &str) -> MarkEvidence {
    if !cell.chars().all(|c| c.is_ascii_digit() || matches!(c, '.' | ',' | '+' | '-') || is_group_spacing(c)) {
        return MarkEvidence::None;
    }
    let Some((before, after)) = cell.rsplit_once(['.', ',']) else { return MarkEvidence::None };
    let last_mark = if cell[before.len()..].starts_with('.') { DecimalMark::Point } else { DecimalMark::Comma };
    let ends_in_thousands = after.len() == 3;
    // A mark that occurs twice is no decimal mark.
    if before.contains(last_mark.character()) {
        return if ends_in_thousands { MarkEvidence::Proves(last_mark.opposite()) } else { MarkEvidence::None };
    }
    if ends_in_thousands && (1..=3).contains(&before.len()) && !before.starts_with('0') {
        return MarkEvidence::Ambiguous(last_mark);
    }
    MarkEvidence::Proves(last_mark)
}

/// The seconds in Slurm's `[D-]HH:MM:SS`, `D-HH:MM` or `MM:SS`. In a column of hours, the last is `HH:MM`.
fn slurm_seconds(cell: &str, is_in_hours: bool) -> Option<f64> {
    let (days, clock) = match cell.split_once('-') {
        Some((days, clock)) => (Some(days.parse::<u32>().ok()?), clock),
        None => (None, cell),
    };
    let read_field = |field: &str| field.replace(',', ".").parse().ok().filter(|number| *number >= 0.0);
    let fields: Vec<f64> = clock.split(':').map(read_field).collect::<Option<_>>()?;
    let [hours, minutes, seconds] = match fields[..] {
        [hours, minutes, seconds] => [hours, minutes, seconds],
        [hours, minutes] if days.is_some() || is_in_hours => [hours, minutes, 0.0],
        [minutes, seconds] => [0.0, minutes, seconds],
        _ => return None,
    };
    Some(((f64::from(days.unwrap_or(0)) * 24.0 + hours) * 60.0 + minutes) * 60.0 + seconds)
}

/// Reads one entry of a Slurm TRES list, such as `cpu=8,mem=64G,gres/gpu=2`. A missing entry is 0.
pub(super) fn tres_amount(list: &str, key: &str) -> Option<Quantity> {
    let entries = || list.split(',').filter_map(|entry| entry.split_once('='));
    if let Some((_, value)) = entries().find(|(name, _)| name.eq_ignore_ascii_case(key)) {
        return slurm_quantity(value);
    }
    // Some clusters track only typed devices, as in `gres/gpu:a100=2`.
    let mut total = 0;
    for (name, count) in entries() {
        if name.strip_prefix(key).is_some_and(|rest| rest.starts_with(':')) {
            total += u64::from(count.parse::<u32>().ok()?);
        }
    }
    total.to_string().parse().ok()
}

/// Reads the devices in a list such as `gpu:2,gpu:p100:1(IDX:0)`. `key` is as for a TRES list.
pub(super) fn gres_amount(list: &str, key: &str) -> Option<Quantity> {
    let key = key.trim_start_matches("gres/");
    let mut total = 0;
    for entry in list.split(',').map(|entry| entry.split('(').next().unwrap_or(entry)) {
        let (name, count) = match entry.rsplit_once(':').map(|(name, count)| (name, count.parse::<u32>())) {
            Some((name, Ok(count))) => (name, count),
            _ => (entry, 1),
        };
        if name.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with(':')) {
            total += u64::from(count);
        }
    }
    total.to_string().parse().ok()
}

/// Slurm's sizes are binary: its `64G` is Kubernetes' `64Gi`.
pub(super) fn slurm_quantity(value: &str) -> Option<Quantity> {
    if value.ends_with(['K', 'M', 'G', 'T', 'P']) { format!("{value}i").parse().ok() } else { value.parse().ok() }
}

#[cfg(test)]
mod tests {
    use super::{
        DecimalMark::{Comma, Point},
        *,
    };

    #[test]
    fn the_decimal_mark_is_what_most_cells_prove_and_is_never_guessed() {
        let cases: [(&[&str], u8, Option<DecimalMark>); 8] = [
            (&["1", "2"], b',', Some(Point)),
            (&["1,5", "2,5", "3.5"], b';', Some(Comma)),
            (&["0,125"], b';', Some(Comma)),
            (&["1.234.567"], b';', Some(Comma)),
            (&["1,234", "2.5"], b',', Some(Point)),
            (&["1.234"], b',', Some(Point)),
            (&["1.234"], b';', None),
            (&["1,234"], b',', None),
        ];
        for (cells, separator, expected) in cases {
            let mut survey = MarkSurvey::new(separator);
            cells.iter().for_each(|text| survey.add(TraceCell { line: 1, text }));
            assert_eq!(survey.finish().ok(), expected, "{cells:?}");
        }
    }

    #[test]
    fn digits_may_be_grouped_only_in_thousands() {
        for (mark, cell, expected) in [
            (Point, "1,234.5", Some(1234.5)),
            (Comma, "1.234,5", Some(1234.5)),
            (Comma, "1 234,5", Some(1234.5)),
            (Point, "1'234", Some(1234.0)),
            (Point, "1,5", None),
            (Point, "inf", None),
        ] {
            assert_eq!(mark.number(cell), expected, "{cell}");
        }
    }

    #[test]
    fn a_duration_is_seconds_or_slurms_clock_or_has_units() {
        for (cell, expected) in [
            ("1.5", Some(1500)),
            ("02:03", Some(123_000)),
            ("01:02:03", Some(3_723_000)),
            ("1-02:03", Some(93_780_000)),
            ("1-00:00:01", Some(86_401_000)),
            ("1h30m", Some(5_400_000)),
            ("-5", None),
            ("1:2:3:4", None),
            ("1e300", None),
        ] {
            assert_eq!(Point.duration(cell, Millis::SECOND), expected.map(Millis), "{cell}");
        }
    }

    #[test]
    fn tres_sizes_are_binary_and_typed_devices_count_only_without_a_total() {
        for (list, key, expected) in [
            ("cpu=8,mem=64G", "mem", Some("64Gi")),
            ("cpu=8", "gres/gpu", Some("0")),
            ("gres/gpu:a100=2,gres/gpu:h100=1,gres/gpumem=9", "gres/gpu", Some("3")),
            ("gres/gpu:a100=2,gres/gpu=2", "gres/gpu", Some("2")),
            ("cpu=many", "cpu", None),
        ] {
            assert_eq!(tres_amount(list, key), expected.map(|text| text.parse().unwrap()), "{list}");
        }
    }
}
