//! Reads the values that both manifests and submissions have, with the checks that go with them.

use std::{collections::BTreeSet, fmt::Display, str::FromStr};

use super::{Field, Fields, report::Severity};
use crate::model::{Invalid, Millis, Quantity, ResourceName, quoted};

/// Reads a name that may be given only once in an object, and adds it to the names that were `seen`.
pub(super) fn unique_name<T>(field: &Field<'_>, seen: &mut BTreeSet<T>) -> Option<T>
where
    T: FromStr<Err = Invalid> + Ord + Clone + Display,
{
    let name: T = field.parse()?;
    if !seen.insert(name.clone()) {
        field.error(format_args!("{name} is listed twice in this object; keep one"));
    }
    Some(name)
}

/// Reads a request or a quota of a resource, and refuses a fraction of a device (rule M1).
///
/// Rounded up, two halves of a GPU would silently take two GPUs. Kueue does round a quota so, and therefore the
/// quantity is still given, for an object that is in force in a cluster.
pub(super) fn resource_quantity(field: &Field<'_>, resource: &ResourceName) -> Option<Quantity> {
    let quantity: Quantity = field.parse()?;
    if quantity.is_fraction_of_device(resource) {
        let rounded_up = Quantity::of(resource, quantity.amount(resource));
        let written = quoted(field.text()?);
        let fix = format_args!("use a whole number, such as {rounded_up}");
        field.report(
            Severity::StrictError,
            format_args!("{written} is a fraction, but {resource} cannot be divided; {fix}"),
        );
    }
    Some(quantity)
}

/// Reads a duration for a field that refuses zero, and takes a negative one for zero.
///
/// The field can then name its own lower bound, where the parser of durations would advise 0s.
pub(super) fn duration_or_zero(field: &Field<'_>) -> Option<Millis> {
    field.parse_with(|text| match text.strip_prefix('-') {
        Some(magnitude) if magnitude.parse::<Millis>().is_ok() => Ok(Millis::ZERO),
        _ => text.parse(),
    })
}

/// Reads a duration of at least `least`, which is above zero. `hint` is appended to the error's message.
pub(super) fn duration_at_least(field: &Field<'_>, least: Millis, hint: &str) -> Option<Millis> {
    let duration = duration_or_zero(field)?;
    if duration < least {
        return field.refuse(format_args!("{} is too short; use at least {least}{hint}", quoted(field.text()?)));
    }
    Some(duration)
}

/// Reads the `checkpointInterval` of a submission, or of a ClusterQueue's `workloadDefaults`.
pub(super) fn checkpoint_interval(fields: &mut Fields<'_, '_>) -> Option<Millis> {
    let field = fields.non_empty("checkpointInterval")?;
    duration_at_least(&field, Millis(1), ", or leave it out for a workload that never saves its work")
}

/// Reads the `maxRunTime` of a submission, or of a ClusterQueue's `workloadDefaults` or `workloadLimits`.
pub(super) fn max_run_time(fields: &mut Fields<'_, '_>) -> Option<Millis> {
    duration_at_least(&fields.non_empty("maxRunTime")?, Millis::SECOND, ", or leave it out")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::parse::read_one;

    #[test]
    fn only_cpu_and_bytes_may_be_fractions_by_rule_m1() {
        for (resource, text, amount) in [
            ("cpu", "500m", Some(500)),
            ("cpu", "0.1m", Some(1)),
            ("memory", "0.1Ki", Some(103)),
            ("ephemeral-storage", "1.5", Some(2)),
            ("hugepages-2Mi", "500m", Some(1)),
            ("nvidia.com/gpu", "2.0", Some(2)),
            ("nvidia.com/gpu", "2000m", Some(2)),
            ("nvidia.com/gpu", "1e99", Some(i64::MAX)),
            ("nvidia.com/gpu", "0.5", None),
            ("nvidia.com/gpu", "1500m", None),
            ("pods", "1e-20", None),
        ] {
            let resource = ResourceName::trusted(resource);
            let read = read_one(text, |field| resource_quantity(&field, &resource));
            assert_eq!(read.ok().map(|read| read.value.amount(&resource)), amount, "{text} of {resource}");
        }
    }

    #[test]
    fn a_checkpoint_interval_that_is_too_short_is_told_the_true_bound() {
        let read = |text| read_one(&format!("checkpointInterval: {text}"), |root| root.fields(checkpoint_interval));
        for text in ["-5m", "-1ns", "0s", "1ns", "999us"] {
            let message = read(text).unwrap_err().to_string();
            assert!(message.contains(&format!("\"{text}\" is too short; use at least 1ms")), "{message}");
        }
        assert_eq!(read("1ms").unwrap().value, Millis(1));
    }
}
