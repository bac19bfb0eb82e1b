//! The results of simulations and what-ifs.

use super::{
    changes::field_line,
    layout::{one_line, push_table, table},
};
use crate::{
    api::{Baseline, PolicyOutcome, ReasonCount, SimulationSummary, UsageRow, WhatIfAnswer},
    model::Time,
    render::{
        tables::{
            self,
            cells::{optional, percent, share},
        },
        words::{count, listed},
    },
    simulate::StepReport,
};

const EXAMPLES_SHOWN: usize = 3;

/// The state after one step of a simulation.
pub fn step(report: &StepReport<'_>) -> String {
    let admitted = listed(report.admitted.keys());
    let mut lines = vec![format!("{}: {} pending; admitted: {admitted}", report.time, report.pending)];
    for victim in &report.preempted {
        lines.push(format!("  {} was preempted by {} ({})", victim.workload, victim.by, victim.reason));
    }
    if let Some(shares) = &report.shares
        && !shares.is_empty()
    {
        let shares = shares.iter().map(|(node, rounded)| format!("{node} {}", share(*rounded)));
        lines.push(format!("  shares: {}", listed(shares)));
    }
    lines.join("\n")
}

/// How one policy fared: a table of the queues, and the utilisation of each resource.
pub fn one_policy(summary: &SimulationSummary) -> String {
    let mut lines = vec![table(&tables::simulated_queues(summary)), span(summary.from, summary.to)];
    let used_resources = tables::used_resources(&[summary]);
    for resource in summary.utilisation.keys() {
        if !used_resources.contains(&resource) {
            lines.push(format!("{resource}: it has quota, but no job used it."));
        }
    }
    for resource in used_resources {
        let Some(used) = summary.total.usage.resources.get(resource) else { continue };
        let mut figures = Vec::new();
        if used.utilisation.is_some() {
            figures.push(format!("utilisation {}", percent(used.utilisation)));
        }
        if used.fairness_error.is_some() {
            figures.push(format!("fairness error {}", percent(used.fairness_error)));
        }
        if !figures.is_empty() {
            lines.push(format!("{resource}: {}.", figures.join(", ")));
        }
    }
    lines.extend(timed_out(&summary.total.usage));
    lines.extend(never_admitted(summary));
    lines.join("\n")
}

fn span(from: Time, to: Time) -> String {
    format!("\nFrom {} to {}.", from.whole_seconds(), to.whole_seconds())
}

/// How several policies fared in the scarcest resource, and in any concurrency pools.
pub fn comparison(summaries: &[&SimulationSummary]) -> String {
    let scarcest = tables::used_resources(summaries).first().copied();
    let pools = tables::pool_comparison(summaries);
    let is_only_about_pools = scarcest.is_none() && !pools.rows.is_empty();
    let mut parts = Vec::new();
    if !is_only_about_pools {
        parts.push(table(&tables::policy_comparison(summaries, &tables::queue_names(summaries), scarcest)));
    }
    push_table(&mut parts, &pools);
    parts.extend(unfinished(summaries));
    parts.join("\n\n")
}

/// For each policy, the sentences about the workloads that were cut short or can never be admitted.
pub fn unfinished(summaries: &[&SimulationSummary]) -> Vec<String> {
    let mut sentences = Vec::new();
    for summary in summaries {
        for workloads in timed_out(&summary.total.usage).into_iter().chain(never_admitted(summary)) {
            sentences.push(format!("Under {}, {workloads}", one_line(&summary.name)));
        }
    }
    sentences
}

/// A sentence about the workloads that count as finished although they were cut short, if there are any.
pub(super) fn timed_out(usage: &UsageRow) -> Option<String> {
    (usage.timed_out > 0)
        .then(|| format!("{} of the {} that finished timed out.", usage.timed_out, count(usage.finished, "workload")))
}

fn never_admitted(summary: &SimulationSummary) -> Option<String> {
    match summary.never_fit.iter().map(|reason| reason.count).sum() {
        0 => None,
        total => Some(format!("{} can never be admitted:{}", count(total, "workload"), reasons(&summary.never_fit))),
    }
}

/// How many of a trace's rows were skipped, and why.
pub fn skipped_rows(rows: usize, skipped: &[ReasonCount]) -> String {
    let total: usize = skipped.iter().map(|reason| reason.count).sum();
    let verb = if total == 1 { "was" } else { "were" };
    format!("Of {}, {total} {verb} skipped.{}", count(rows, "row"), reasons(skipped))
}

/// An indented line for each reason, with its count and its first examples.
fn reasons(reasons: &[ReasonCount]) -> String {
    let mut text = String::new();
    for ReasonCount { reason, count, examples } in reasons {
        let mut shown: Vec<&str> = examples.iter().take(EXAMPLES_SHOWN).map(String::as_str).collect();
        if *count > EXAMPLES_SHOWN {
            shown.push("...");
        }
        text += &format!("\n  {count}: {} ({})", one_line(reason), one_line(&shown.join(", ")));
    }
    text
}

/// What happened beside what would have, and what each policy changes.
pub fn what_if(answer: &WhatIfAnswer) -> String {
    let mut summaries = vec![&answer.actual];
    if let Some(baseline) = &answer.baseline {
        summaries.push(&baseline.unchanged);
    }
    summaries.extend(answer.policies.iter().map(|policy| &policy.summary));

    let mut lines = vec![comparison(&summaries), span(answer.from.time, answer.to.time)];
    if let Some(baseline) = &answer.baseline {
        lines.push(model_error(baseline));
    }
    for policy in &answer.policies {
        let name = one_line(&policy.summary.name);
        for change in &policy.changes {
            lines.push(format!("{name}: {} {}", change.object, change.action.as_str()));
            lines.extend(change.fields.iter().map(field_line));
        }
        lines.extend(policy.divergence.notes.iter().map(|note| format!("warning: {name}: {}.", one_line(note))));
        // A policy strays from an observed log by the model's error too, so that distance says little about it.
        if answer.baseline.is_none() {
            lines.push(format!("{name}: {}.", divergence(policy, &answer.actual)));
        }
    }
    let any_diverged = answer.policies.iter().any(|policy| policy.divergence.diverged_workloads > 0);
    if any_diverged && answer.unknown_lengths > 0 {
        let workloads = count(answer.unknown_lengths, "workload");
        let verb = if answer.unknown_lengths == 1 { "is" } else { "are" };
        lines.push(format!(
            "{workloads} had timed out or had not finished by the end of the log, and {verb} taken to run on."
        ));
    }
    lines.join("\n")
}

fn divergence(PolicyOutcome { summary, divergence, .. }: &PolicyOutcome, actual: &SimulationSummary) -> String {
    if divergence.identical {
        "no difference: it gives exactly the events of the log".into()
    } else if divergence.diverged_workloads > 0 {
        let workloads = count(divergence.diverged_workloads, "workload");
        let first = optional(divergence.first_divergence.map(Time::whole_seconds));
        format!("{workloads} would have fared differently, the first at {first}")
    } else if summary.pools != actual.pools {
        "the limits of pools would have differed".into()
    } else {
        "no difference: every workload is admitted and evicted as it was".into()
    }
}

/// How well fairlog's rules reproduce an observed log.
fn model_error(Baseline { agreement, not_modelled, not_in_kueue, .. }: &Baseline) -> String {
    let mut agreements = Vec::new();
    if agreement.waits.is_some() {
        agreements.push(format!("{} of first waits", percent(agreement.waits)));
    }
    for (resource, fraction) in &agreement.hours {
        agreements.push(format!("{} of {resource} hours", percent(Some(*fraction))));
    }
    let mut lines = vec![
        format!(
            "`unchanged` is fairlog's model of the cluster's scheduler. It agrees with `observed` in {}.",
            listed(agreements)
        ),
        "Compare a policy with `unchanged`. What sets that apart from `observed` is the model's error.".into(),
    ];
    if !not_modelled.is_empty() {
        lines.push(format!("Not modelled: {}.", one_line(&listed(not_modelled))));
    }
    if !not_in_kueue.is_empty() {
        lines.push(format!(
            "These settings are fairlog's own, and the cluster's scheduler lacks them: {}.",
            listed(not_in_kueue)
        ));
    }
    lines.join("\n")
}
