//! The reports on a span of the log: diff, audit, usage and verification.

use super::{
    changes, events,
    layout::{one_line, push_table, table, wrapped},
};
use crate::{
    api::{
        Audit, AuditCheck, Diff, EventTally, Finding, LogPoint, RecordSource, UsageReport, Verification, VerifyVerdict,
    },
    model::Event,
    render::{
        sentences::exceptions,
        tables::{self, UsageGrouping, cells::optional},
        words::count,
    },
};

fn span(from: LogPoint, to: LogPoint) -> String {
    format!("From {} (event {}) to {} (event {})", from.time.whole_seconds(), from.seq, to.time.whole_seconds(), to.seq)
}

/// What changed between two moments.
pub fn diff(diff: &Diff) -> String {
    let mut parts = vec![
        format!("{}.", span(diff.from, diff.to)),
        changes::recorded(diff.objects.iter().flat_map(|object| &object.changes)),
    ];
    push_table(&mut parts, &tables::share_changes(&diff.shares));
    push_table(&mut parts, &tables::limit_changes(&diff.limits));
    parts.push(tally(&diff.admitted, "admitted"));
    parts.push(tally(&diff.preempted, "preempted"));
    parts.push(tally(&diff.finished, "finished"));
    parts.join("\n\n")
}

/// How many events there were in each queue, above the first of them.
fn tally(tally: &EventTally, verb: &str) -> String {
    let mut headline = format!("{} {verb}", tally.count);
    if !tally.by_queue.is_empty() {
        let queues: Vec<String> = tally.by_queue.iter().map(|(queue, count)| format!("{queue} {count}")).collect();
        headline += &format!(" ({})", queues.join(", "));
    }
    let mut lines = vec![headline];
    for view in &tally.items {
        let mut line = format!("  {}  {}", view.time.whole_seconds(), optional(view.event.workload()));
        if let Event::WorkloadPreempted(preempted) = &view.event {
            line += &format!(" by {} (decision {})", preempted.by, preempted.decision);
        }
        lines.push(line);
    }
    if tally.items.len() < tally.count {
        lines.push("  ...".into());
    }
    lines.join("\n")
}

/// Each guarantee with its findings, then the boosts and backfills, and then the changes to objects.
pub fn audit(audit: &Audit) -> String {
    let admissions = count(audit.admissions, "admission");
    let preemptions = count(audit.preemptions, "preemption");
    let mut lines = vec![format!(
        "{}: {admissions} and {preemptions}. Each promise below held or was broken.\n",
        span(audit.from, audit.to)
    )];
    for check in &audit.checks {
        lines.extend(check_lines(check, &audit.findings));
    }
    lines.extend(exceptions(audit).iter().map(|sentence| format!("\n{}.", one_line(sentence))));
    lines.push(format!("\n{}", changes::recorded(&audit.changes)));
    lines.join("\n")
}

fn check_lines(check: &AuditCheck, all_findings: &[Finding]) -> Vec<String> {
    let result = if check.held { "held".into() } else { format!("broken {}×", check.findings) };
    let mut lines = vec![format!("[{result}] {}", check.promise)];
    let findings: Vec<&Finding> = all_findings.iter().filter(|finding| finding.kind == check.kind).collect();
    for Finding { from, summary, cause, .. } in &findings {
        lines.push(wrapped(&format!("{}  {summary}. {}", from.whole_seconds(), optional(cause.as_ref())), "    "));
    }
    if findings.len() < check.findings {
        lines.push("    ... these are the worst; raise --limit for more".into());
    }
    lines
}

/// For each resource, a table of its hours and a table of the waits by the size of the job.
pub fn usage(report: &UsageReport, grouping: UsageGrouping) -> String {
    let mut parts = vec![format!("From {} to {} ({}).", report.from, report.to, report.time_zone)];
    if report.source == RecordSource::Simulated {
        parts.push("These figures come from a simulation.".into());
    }
    for (resource, total) in &report.total.resources {
        parts.push(format!("Hours of {resource}\n{}", table(&tables::resource_usage(report, resource, grouping))));
        push_table(&mut parts, &tables::waits_by_size(&total.waits_by_size));
    }
    if report.total.resources.len() > 1 {
        parts.push("The waits in a row are those of all its jobs, whichever resources they used.".into());
    }
    parts.extend(super::simulation::timed_out(&report.total));
    parts.join("\n\n")
}

/// The verdict on a log, and the head to note for the next check.
pub fn verification(verification: &Verification) -> String {
    let mut lines = vec![format!("{}.", one_line(&verification.summary))];
    if let Some(difference) = &verification.first_difference {
        lines.push(events::difference(difference));
    }
    if verification.verdict != VerifyVerdict::Damaged {
        lines.push(format!("Head: {}:{}", verification.events, verification.chain));
    }
    lines.join("\n")
}
