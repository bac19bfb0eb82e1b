//! Lists, counts and amounts in words.

use std::{cmp::Ordering, collections::BTreeMap};

use crate::{
    model::{Amount, Figure, FlavorResource, PodSet, ResourceName},
    state::figure,
};

/// Joins items as `a`, `a and b`, or `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.pop() {
        None => "nothing".into(),
        Some(last) if items.is_empty() => last,
        Some(last) => format!("{} and {last}", items.join(", ")),
    }
}

/// Orders names as people do, with `job-2` before `job-10`.
pub fn compare_names(one: &str, other: &str) -> Ordering {
    alphanumeric_sort::compare_str(one, other)
}

/// Lists the first three items, and counts the others.
pub fn some_of(items: &[impl ToString]) -> String {
    let mut shown: Vec<String> = items.iter().take(3).map(ToString::to_string).collect();
    if items.len() > shown.len() {
        shown.push(count(items.len() - shown.len(), "other"));
    }
    listed(shown)
}

/// A number with its noun, as in `1 workload`, `2 workloads` or `2 entries`.
pub fn count(number: usize, noun: &str) -> String {
    match noun.strip_suffix("ry") {
        _ if number == 1 => format!("1 {noun}"),
        Some(stem) => format!("{number} {stem}ries"),
        None => format!("{number} {noun}s"),
    }
}

/// An amount with its resource, as in `8 nvidia.com/gpu`.
pub fn amount(resource: &ResourceName, amount: Amount) -> String {
    format!("{} {resource}", figure(resource, amount.into()))
}

/// Whether the amounts of a resource are bytes.
pub fn is_in_bytes(resource: &str) -> bool {
    matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-")
}

/// Hours of a resource, with bytes in Gi.
pub fn hours(resource: &str, hours: f64) -> String {
    if is_in_bytes(resource) {
        format!("{:.2}Gi", hours / f64::from(1 << 30))
    } else if hours < 1e9 {
        format!("{hours:.2}")
    } else {
        format!("{hours:.3e}")
    }
}

/// All that a submission asks for.
pub fn requests(pod_sets: &[PodSet]) -> String {
    listed(PodSet::total_requests(pod_sets).iter().map(|(resource, total)| amount(resource, *total)))
}

/// Amounts by flavor, as in `8 nvidia.com/gpu and 64 cpu on h100`.
pub fn usage<'a>(usage: impl IntoIterator<Item = &'a (FlavorResource, Amount)>) -> String {
    let mut by_flavor = BTreeMap::<_, BTreeMap<_, Amount>>::new();
    for (FlavorResource { flavor, resource }, used) in usage {
        let sum = by_flavor.entry(flavor).or_default().entry(resource).or_default();
        *sum = sum.saturating_add(*used);
    }
    listed(by_flavor.into_iter().map(|(flavor, sums)| {
        format!("{} on {flavor}", listed(sums.into_iter().map(|(resource, sum)| amount(resource, sum))))
    }))
}

/// A share, to one decimal.
pub fn share(share: Figure) -> String {
    if share.0.is_infinite() { "infinite".into() } else { Figure((share.0 * 10.0).round() / 10.0).to_string() }
}

/// Writes shares that are compared, with as many decimals as it takes to tell the unequal ones apart.
pub fn shares_apart(compared: &[Figure]) -> impl Fn(Figure) -> String + use<> {
    const MOST_DECIMALS: usize = 12;
    let written = |Figure(value), decimals: usize| match decimals {
        _ if !f64::is_finite(value) => share(Figure(value)),
        1 => share(Figure(value)),
        _ => format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').into(),
    };
    let mut sorted = compared.to_vec();
    sorted.sort_by(|left, right| left.0.total_cmp(&right.0));
    sorted.dedup();
    let tells_apart =
        |decimals: &usize| sorted.windows(2).all(|pair| written(pair[0], *decimals) != written(pair[1], *decimals));
    let decimals = (1..=MOST_DECIMALS).find(tells_apart).unwrap_or(1);
    move |value| written(value, decimals)
}

/// The usage of a LocalQueue, whose scale depends on the weights of resources.
pub fn local_usage(usage: Figure) -> String {
    match usage.0 {
        value if value.is_infinite() => "infinite".into(),
        0.0 => "0".into(),
        value if (0.001..1e6).contains(&value) => format!("{value:.3}"),
        value => format!("{value:.2e}"),
    }
}

/// The remark that follows a request of which only some pods were admitted. It is empty if all were.
pub fn part_admitted(admitted: Option<u64>, asked: u64) -> String {
    match admitted {
        Some(pods) if pods < asked => format!(" ({pods} of {asked} pods admitted)"),
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_counts_read_as_english() {
        assert_eq!(listed(["a", "b", "c"]), "a, b and c");
        assert_eq!(some_of(&["a", "b", "c", "d"]), "a, b, c and 1 other");
        assert_eq!([count(1, "entry"), count(0, "entry"), count(2, "pod")], ["1 entry", "0 entries", "2 pods"]);
    }
}
