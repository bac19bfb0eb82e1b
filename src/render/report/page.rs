//! The parts of a report in their order: warnings, findings, charts, tables, and what the figures mean.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    Comparison, NamedRow, Report, charts,
    comparison::never_fit,
    figures::{fairness_error, hours, minute, unit},
    findings, tables,
};
use crate::{
    api::RecordSource,
    render::{
        html::table::draw_table,
        tables::{ReportTable, cells, pool_comparison},
    },
};

const STYLE: &str = concat!(include_str!("../html/chart.css"), include_str!("report.css"));
const LOCAL_QUEUES_SHOWN: usize = 20;
/// A table with at most so many rows is kept on one sheet.
const SHORT_TABLE_ROWS: usize = 20;

/// The whole document.
pub fn page(report: &Report) -> Markup {
    let total = report.total();
    let has_jobs = total.workloads + total.finished + total.waits.count + total.still_waiting.count > 0
        || total.resources.values().any(|used| used.used_hours.0 > 0.0);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (report.title) }
                style { (PreEscaped(STYLE)) }
            }
            body { main {
                h1 { (report.title) }
                p.span { "From " (minute(report.record.from)) " to " (minute(report.record.to)) " UTC. " (source(report.source)) }
                (warnings(report))
                h2 { "Findings" }
                @if has_jobs {
                    (findings_in_words(report))
                    @if let Some(comparison) = &report.comparison { (policies(report, comparison)) }
                    (usage(report))
                    (waits(report))
                    (every_queue(report))
                } @else {
                    p { "No job was submitted, waited or ran in this span." }
                }
                (method(report))
            } }
        }
    }
}

fn source(source: RecordSource) -> Markup {
    html! { @match source {
        RecordSource::Actual => "The figures are from the log of fairlog's own decisions.",
        RecordSource::Observed => "The figures are as the cluster's scheduler recorded them, unless they are called simulated.",
        RecordSource::Simulated => { strong { "The figures come from a simulation" } ", and are no record of a cluster." },
    } }
}

/// What a reader must know before any figure.
fn warnings(report: &Report) -> Markup {
    let mut warnings = match &report.comparison {
        Some(comparison) => comparison.jobs_that_never_ran(),
        None => Vec::from_iter(never_fit(&report.record)),
    };
    warnings.extend(
        report.gaps.iter().map(|gap| format!("{}. Hours and utilisation may therefore be too low.", gap.summary)),
    );
    html! { @if !warnings.is_empty() { aside { h3 { "Read this first" } @for warning in warnings { p { (warning) } } } } }
}

fn paragraph(heading: &str, sentences: &[String]) -> Markup {
    html! { p.finding { strong { (heading) "." } " " (sentences.join(" ")) } }
}

fn findings_in_words(report: &Report) -> Markup {
    html! {
        (paragraph("Who got what", &findings::usage(report)))
        (paragraph("Against their due", &findings::fairness(report)))
        (paragraph("Who waited", &findings::waits(report)))
        (paragraph("What preemption cost", &findings::preemption(report)))
        @if let Some(comparison) = &report.comparison {
            (paragraph("What another policy would change", &comparison.basis(&report.resource)))
            ul { @for policy in &comparison.policies {
                li { (paragraph(&policy.label(), &comparison.effects(policy, &report.resource))) }
            } }
        }
    }
}

fn titled_table(title: &str, table: &ReportTable) -> Markup {
    html! {
        @if !table.rows.is_empty() {
            section.short[table.rows.len() <= SHORT_TABLE_ROWS] { h3 { (title) } (draw_table(table)) }
        }
    }
}

fn policies(report: &Report, comparison: &Comparison) -> Markup {
    let summaries = Vec::from_iter(comparison.runs().into_iter().map(|run| &run.summary));
    html! {
        section.short { h2 { "Policies compared" } (draw_table(&tables::policies(comparison, &report.resource))) }
        (charts::waits_by_policy(comparison))
        (titled_table("Concurrency pools, simulated for each policy", &pool_comparison(&summaries)))
    }
}

fn usage(report: &Report) -> Markup {
    let local_queues = report.by_hours(report.local_queues.iter().map(|(name, usage)| NamedRow { name, usage }));
    let shown = &local_queues[..local_queues.len().min(LOCAL_QUEUES_SHOWN)];
    let title = if shown.len() < local_queues.len() {
        format!("The {} LocalQueues that used most, of {}", shown.len(), local_queues.len())
    } else {
        "LocalQueues".into()
    };
    html! {
        section.short { h2 { "Who got what" } (draw_table(&tables::resources(report))) }
        @if let Some(over_time) = &report.over_time { (charts::usage_over_time(report, over_time)) }
        (charts::got_and_due(report))
        // With one LocalQueue for each queue, the table would only repeat that of the queues.
        @if local_queues.len() > report.record.queues.len() { (titled_table(&title, &tables::local_queues(shown, &report.resource))) }
    }
}

fn waits(report: &Report) -> Markup {
    let sizes = report.total().resources.get(&report.resource).map_or(&[][..], |used| &used.waits_by_size);
    html! {
        @if report.total().waits.count > 0 {
            h2 { "Who waited" }
            (charts::waits(report))
            (titled_table(&format!("Waits by how much {} a job got", report.resource), &tables::waits_by_size(sizes)))
        }
    }
}

fn every_queue(report: &Report) -> Markup {
    let Report { resource, .. } = report;
    let unit = unit(resource);
    html! {
        h2 { "Every queue" }
        (titled_table(&unit, &tables::hours_by_queue(report)))
        (titled_table("Waits and preemptions", &tables::waits_by_queue(report)))
        @if let Some(comparison) = &report.comparison {
            @let used = tables::queues_by_policy(report, comparison, |row| hours(resource, row.used_hours(resource)));
            @let waits = tables::queues_by_policy(report, comparison, |row| cells::p95(&row.waits));
            @let errors = tables::queues_by_policy(report, comparison, |row| cells::percent(fairness_error(row, resource)));
            (titled_table(&format!("{unit} under each policy"), &used))
            (titled_table("The 95% mark of waits under each policy", &waits))
            (titled_table("The fairness error under each policy", &errors))
        }
    }
}

fn method(report: &Report) -> Markup {
    let mut notes = report.assumptions.clone();
    if let Some(comparison) = &report.comparison {
        notes.extend(comparison.notes.iter().cloned());
    }
    html! {
        h2 { "What the figures mean" }
        ul.method.short {
            li {
                strong { "Hours" } " are what jobs held, multiplied by how long they held it. A " strong { "queue" }
                " stands for a team or an account, and a " strong { "LocalQueue" } " for a user or a project in it."
            }
            li {
                "The " strong { "capacity" } " is the sum of all quota."
                @if report.source == RecordSource::Observed {
                    " If this history was loaded from accounting records without a capacity, it is the most that they show in use."
                }
            }
            li {
                "Queues " strong { "compete" } " while a job waits in their cohort and at least two of them want something. "
                "A queue's " strong { "due" } " is its part of a fair split of what they used then: its own quota first, "
                "the rest by weight, and never more than it asked for. It rests on the quotas and weights that fairlog was given. "
                "A job asks for its resources for as long as it waits, whatever it waits for."
            }
            li {
                "The " strong { "fairness error" } " is the part of those hours that would have to move to make the split fair. "
                "For one queue, it is negative if the queue got too little."
            }
            li {
                "A " strong { "wait" } " runs from when a job was free to start, or from its return to the queue, to its start. The "
                strong { "95% mark" } " is the time within which 95% of the waits were over."
            }
            li {
                strong { "Unsaved" } " work is what a preempted job had done since its last known checkpoint, or else since its "
                "start. It is the most that the job can have lost."
            }
            @for note in notes { li { (note) } }
        }
        p.hint { "Made by fairlog " (env!("CARGO_PKG_VERSION")) "." }
    }
}
