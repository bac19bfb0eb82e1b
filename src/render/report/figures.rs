//! Figures as a report writes them, for readers who do not use fairlog.

use crate::{
    api::{ContestedHours, UsageRow},
    model::{Figure, ResourceName, Time},
    render::{
        tables::cells,
        words::{count, is_in_bytes},
    },
};

const GIBIBYTE: f64 = (1u64 << 30) as f64;

/// A whole number with commas between its thousands.
pub fn grouped(number: impl ToString) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// A number with its noun, as in `10,673 jobs`.
pub fn counted(number: usize, noun: &str) -> String {
    count(number, noun).replacen(&number.to_string(), &grouped(number), 1)
}

/// Hours of a resource, in the unit that [`unit`] names. Small figures keep their decimals.
pub fn hours(resource: &ResourceName, hours: f64) -> String {
    match if is_in_bytes(resource.as_str()) { hours / GIBIBYTE } else { hours } {
        hours if hours.is_infinite() => "unlimited".into(),
        hours if hours >= 100.0 => grouped(hours.round()),
        hours if hours >= 1.0 => Figure((hours * 10.0).round() / 10.0).to_string(),
        hours => Figure(hours).to_string(),
    }
}

/// What the hours of a resource are called.
pub fn unit(resource: &ResourceName) -> String {
    match resource.as_str() {
        "cpu" => "CPU-hours".into(),
        "gpu" | "nvidia.com/gpu" => "GPU-hours".into(),
        name if is_in_bytes(name) => format!("GiB-hours of {name}"),
        name => format!("hours of {name}"),
    }
}

/// Hours of a resource with their unit.
pub fn hours_with_unit(resource: &ResourceName, amount: f64) -> String {
    format!("{} {}", hours(resource, amount), unit(resource))
}

/// One amount as a percentage of another. It is empty if the other is nothing.
pub fn part_of(part: f64, whole: f64) -> String {
    cells::percent((whole > 0.0).then(|| part / whole))
}

/// A time to the minute, in UTC.
pub fn minute(time: Time) -> String {
    time.timestamp().strftime("%-d %B %Y, %R").to_string()
}

/// What a queue got and was due, if it ever competed.
pub fn contested(row: &UsageRow, resource: &ResourceName) -> Option<ContestedHours> {
    row.resources.get(resource)?.contested
}

/// The unsaved work that the preemptions of a row put at risk.
pub fn unsaved_hours(row: &UsageRow, resource: &ResourceName) -> f64 {
    row.resources.get(resource).map_or(0.0, |used| used.unsaved_hours.0)
}

/// The fairness error of a row, if anything was contested.
pub fn fairness_error(row: &UsageRow, resource: &ResourceName) -> Option<f64> {
    row.resources.get(resource)?.fairness_error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hours_are_rounded_by_their_size_and_bytes_are_in_gibibytes() {
        let cpu = |amount| hours(&ResourceName::trusted("cpu"), amount);
        assert_eq!([0.0, 0.25, 12.34, 999.5, 1_234_567.8].map(cpu), ["0", "0.25", "12.3", "1,000", "1,234,568"]);
        assert_eq!(hours_with_unit(&ResourceName::trusted("memory"), 3.0 * GIBIBYTE), "3 GiB-hours of memory");
    }
}
