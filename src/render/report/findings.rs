//! What the record says, in words. Each function gives the sentences of one paragraph.

use super::{
    NamedRow, Report,
    figures::{contested, counted, fairness_error, grouped, hours, hours_with_unit, part_of, unit, unsaved_hours},
    highest_first,
};
use crate::{
    api::ContestedHours,
    render::{
        tables::cells::{duration, median, p95, percent},
        words::listed,
    },
};

/// How many queues a sentence names.
const NAMED: usize = 3;
/// A queue that is nearer to its due than this part of it is not named as treated unfairly.
const NOTABLE_ERROR: f64 = 0.01;

/// Who used how much.
pub fn usage(report: &Report) -> Vec<String> {
    let Report { resource, .. } = report;
    let total = report.total();
    let all_hours = total.used_hours(resource);
    let mut users = report.queues();
    users.retain(|queue| queue.usage.used_hours(resource) > 0.0);
    let utilisation = total.resources.get(resource).and_then(|used| used.utilisation);
    let of_capacity = utilisation.map(|part| format!(", which is {} of the capacity", percent(Some(part))));
    let mut sentences = vec![
        format!("{} submitted, and {} ended.", were(total.workloads, "job"), grouped(total.finished)),
        format!(
            "{} used {}{}.",
            counted(users.len(), "queue"),
            hours_with_unit(resource, all_hours),
            of_capacity.unwrap_or_default()
        ),
    ];
    if users.len() > 1 {
        let part =
            |queue: &NamedRow<'_>| format!("{} ({})", queue.name, part_of(queue.usage.used_hours(resource), all_hours));
        sentences.push(format!("The most went to {}.", listed(users.iter().take(NAMED).map(part))));
    }
    let others = total.resources.iter().filter(|(other, used)| *other != resource && used.used_hours.0 > 0.0);
    let others: Vec<_> = others.map(|(other, used)| hours_with_unit(other, used.used_hours.0)).collect();
    if !others.is_empty() {
        sentences.push(format!(
            "The jobs also used {}. Dues and lost work in this report are only about {}; a report with --resource compares another.",
            listed(others),
            unit(resource)
        ));
    }
    sentences
}

/// Who got less than its due, and who got more.
pub fn fairness(report: &Report) -> Vec<String> {
    let Report { resource, .. } = report;
    let Some(error) = fairness_error(report.total(), resource) else {
        return vec![format!(
            "No two queues of one cohort competed for {}, so there is no due to compare with.",
            unit(resource)
        )];
    };
    let mut sentences = vec![format!(
        "While queues competed, {} of the {} were not where a fair split would have put them.",
        percent(Some(error)),
        unit(resource)
    )];
    let mut notable = furthest_from_due(report);
    notable
        .retain(|(queue, _)| fairness_error(queue.usage, resource).is_some_and(|error| error.abs() >= NOTABLE_ERROR));
    let (below, above): (Vec<_>, Vec<_>) = notable.iter().partition(|(_, split)| split.got_hours < split.due_hours);
    for (side, queues) in [("below", below), ("above", above)] {
        let got_and_due = queues.iter().take(NAMED).map(|(queue, split)| {
            let [got, due] = [split.got_hours, split.due_hours].map(|amount| hours(resource, amount.0));
            format!("{} (got {got}, due {due})", queue.name)
        });
        match queues.len() {
            0 => {}
            1 => sentences.push(format!("One queue was {side} its due: {}.", listed(got_and_due))),
            all @ ..=NAMED => sentences.push(format!("{all} queues were {side} their due: {}.", listed(got_and_due))),
            all => sentences.push(format!("{all} queues were {side} their due, most of all {}.", listed(got_and_due))),
        }
    }
    if !notable.is_empty() {
        sentences.push("A queue is due its part for as long as it has jobs waiting, so its due can exceed all that its jobs needed.".into());
    }
    let mut weights = report.weights.values();
    if weights.next().is_some_and(|first| weights.all(|weight| weight == first)) {
        sentences.push("The split gives every queue the same weight.".into());
    }
    sentences
}

/// The queues that competed, with the one that was the most hours from its due first.
pub fn furthest_from_due(report: &Report) -> Vec<(NamedRow<'_>, ContestedHours)> {
    let splits =
        report.queues().into_iter().filter_map(|queue| Some((queue, contested(queue.usage, &report.resource)?)));
    highest_first(splits, |(_, split)| (split.got_hours.0 - split.due_hours.0).abs())
}

/// Who waited.
pub fn waits(report: &Report) -> Vec<String> {
    let total = report.total();
    let mut sentences = vec![if total.waits.count == 0 {
        "No job started.".into()
    } else if total.waits.longest_seconds.0 == 0.0 {
        "Every job that started did so at once.".into()
    } else {
        let half = match total.waits.median_seconds.0 {
            0.0 => "At least half of the starts came at once".into(),
            _ => format!("Half of the starts came within {}", median(&total.waits)),
        };
        let longest = duration(total.waits.longest_seconds);
        format!("{half}, and 95% within {}. The longest wait was {longest}.", p95(&total.waits))
    }];
    let mut waited = longest_waiting(report);
    waited.retain(|queue| queue.usage.waits.p95_seconds.0 > 0.0);
    if report.record.queues.len() > 1 && !waited.is_empty() {
        let wait = |queue: &NamedRow<'_>| {
            format!("{} ({}, from {})", queue.name, p95(&queue.usage.waits), counted(queue.usage.waits.count, "start"))
        };
        sentences.push(format!(
            "By that 95% mark, the longest waits were in {}.",
            listed(waited.iter().take(NAMED).map(wait))
        ));
    }
    if total.still_waiting.count > 0 {
        let longest = duration(total.still_waiting.longest_seconds);
        sentences.push(format!(
            "{} still waiting at the end, for up to {longest} by then.",
            were(total.still_waiting.count, "job")
        ));
    }
    sentences
}

/// The queues in which a job started, with the one whose 95th percentile of waits is longest first.
pub fn longest_waiting(report: &Report) -> Vec<NamedRow<'_>> {
    let started = report.queues().into_iter().filter(|queue| queue.usage.waits.count > 0);
    highest_first(started, |queue| queue.usage.waits.p95_seconds.0)
}

/// What preemption cost.
pub fn preemption(report: &Report) -> Vec<String> {
    let Report { resource, .. } = report;
    let total = report.total();
    if total.preemptions == 0 {
        return vec!["No job was preempted.".into()];
    }
    let unsaved = unsaved_hours(total, resource);
    let mut sentences = vec![format!(
        "{} put {} of unsaved work at risk.",
        counted(total.preemptions, "preemption"),
        hours_with_unit(resource, unsaved)
    )];
    if unsaved > 0.0 {
        sentences.push(format!("That is {} of all that was used.", part_of(unsaved, total.used_hours(resource))));
    }
    let mut victims = highest_first(report.queues(), |queue| unsaved_hours(queue.usage, resource));
    victims.retain(|queue| unsaved_hours(queue.usage, resource) > 0.0);
    if !victims.is_empty() {
        let loss = |queue: &NamedRow<'_>| {
            let unsaved = hours(resource, unsaved_hours(queue.usage, resource));
            format!("{} ({unsaved} in {})", queue.name, counted(queue.usage.preemptions, "preemption"))
        };
        sentences.push(format!("It fell most on {}.", listed(victims.iter().take(NAMED).map(loss))));
    }
    sentences
}

/// A count with its noun and verb, as in `1 job was` or `2 jobs were`.
fn were(number: usize, noun: &str) -> String {
    format!("{} {}", counted(number, noun), if number == 1 { "was" } else { "were" })
}
