//! Numbers and durations as spreadsheets and Slurm write them.

use crate::model::{Invalid, Millis, Quantity, quoted};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

fn is_spacing(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\'' | '’')
}

/// What a cell shows about its file.
enum Sign {
    None,
    Shows(DecimalMark),
    /// Like `1,234`: this mark, followed by three digits.
    Either(DecimalMark),
}

fn sign(cell: &str) -> Sign {
    let numeric = cell.chars().all(|c| c.is_ascii_digit() || matches!(c, '.' | ',' | '+' | '-') || is_spacing(c));
    let Some(last) = cell.rfind(['.', ',']).filter(|_| numeric) else { return Sign::None };
    let (whole, fraction) = (&cell[..last], &cell[last + 1..]);
    let (mark, other) = if cell[last..].starts_with('.') {
        (DecimalMark::Point, DecimalMark::Comma)
    } else {
        (DecimalMark::Comma, DecimalMark::Point)
    };
    if whole.contains(mark.character()) {
        if fraction.len() == 3 { Sign::Shows(other) } else { Sign::None }
    } else if fraction.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0') {
        Sign::Either(mark)
    } else {
        Sign::Shows(mark)
    }
}

impl DecimalMark {
    fn character(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }

    /// The mark that most of a file's numbers show. `cells` come with their lines.
    pub(super) fn of_file<'a>(cells: impl Iterator<Item = (u64, &'a str)>, separator: u8) -> Result<Self, Invalid> {
        let (mut lead_of_comma, mut shown, mut doubtful) = (0i64, false, None);
        for (line, cell) in cells {
            match sign(cell) {
                Sign::Shows(mark) => {
                    (lead_of_comma, shown) = (lead_of_comma + if mark == Self::Comma { 1 } else { -1 }, true)
                }
                // Where commas part the cells, a point is a decimal point.
                Sign::Either(mark) if mark == Self::Comma || separator == b';' => {
                    doubtful = doubtful.or(Some((line, cell)))
                }
                _ => {}
            }
        }
        match doubtful.filter(|_| !shown) {
            Some((line, cell)) => Err(Invalid(format!(
                "line {line}: {} could have a decimal mark or a thousands mark; add --decimal-mark point, or --decimal-mark comma",
                quoted(cell)
            ))),
            None => Ok(if lead_of_comma > 0 { Self::Comma } else { Self::Point }),
        }
    }

    /// Rewrites a number with a decimal point and no grouping. `None` if its groups are not thousands.
    pub(super) fn plain(self, cell: &str) -> Option<String> {
        let (whole, fraction) =
            cell.split_once(self.character()).map_or((cell, None), |(whole, fraction)| (whole, Some(fraction)));
        let mut groups = whole.split(|c| matches!(c, '.' | ',') || is_spacing(c));
        let mut plain = groups.next()?.to_owned();
        for group in groups {
            plain += (group.len() == 3).then_some(group)?;
        }
        Some(fraction.map_or(plain.clone(), |fraction| format!("{plain}.{fraction}")))
    }

    pub(super) fn number(self, cell: &str) -> Option<f64> {
        self.plain(cell)?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    pub(super) fn quantity(self, cell: &str) -> Option<Quantity> {
        self.plain(cell)?.parse().ok()
    }

    /// Seconds, Slurm's `[D-][HH:]MM:SS`, or a duration such as `1h30m`.
    pub(super) fn duration(self, cell: &str) -> Option<Millis> {
        let seconds = self.number(cell).or_else(|| self.clock(cell));
        let millis = seconds
            .map(|seconds| Millis((seconds * 1000.0).round() as i64))
            .or_else(|| Millis::parse_with_days(cell).ok());
        millis.filter(|millis| (Millis::ZERO..=Millis::MAX).contains(millis))
    }

    fn clock(self, cell: &str) -> Option<f64> {
        let (days, clock) =
            cell.split_once('-').map_or(Some((0, cell)), |(days, clock)| Some((days.parse::<u32>().ok()?, clock)))?;
        let parts: Vec<f64> = clock
            .split(':')
            .map(|part| part.replace(',', ".").parse().ok().filter(|part| *part >= 0.0))
            .collect::<Option<_>>()?;
        let [hours, minutes, seconds] = match (&parts[..], cell.contains('-')) {
            (&[hours, minutes, seconds], _) => [hours, minutes, seconds],
            (&[hours, minutes], true) => [hours, minutes, 0.0],
            (&[minutes, seconds], false) => [0.0, minutes, seconds],
            _ => return None,
        };
        Some(((f64::from(days) * 24.0 + hours) * 60.0 + minutes) * 60.0 + seconds)
    }
}

/// One entry of a list such as `cpu=8,mem=64G,gres/gpu=2`. An entry that is missing is 0.
pub(super) fn tres(list: &str, key: &str) -> Option<Quantity> {
    let entries = || list.split(',').filter_map(|entry| entry.split_once('='));
    if let Some((_, value)) = entries().find(|(name, _)| name.eq_ignore_ascii_case(key)) {
        // Slurm's sizes are binary.
        return if value.ends_with(['K', 'M', 'G', 'T', 'P']) { format!("{value}i").parse() } else { value.parse() }
            .ok();
    }
    // Some clusters track only typed devices, as in `gres/gpu:a100=2`.
    let typed = entries().filter(|(name, _)| name.strip_prefix(key).is_some_and(|rest| rest.starts_with(':')));
    typed.map(|(_, count)| count.parse::<u32>().ok().map(u64::from)).sum::<Option<u64>>()?.to_string().parse().ok()
}
