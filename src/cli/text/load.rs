//! What `fairlog load` has put into a store.

use std::path::Path;

use super::simulation::skipped_rows;
use crate::{
    cli::output::note,
    model::Time,
    render::words::{count, some_of},
    simulate::load::{CapacitySource, LoadSummary, LoadedCapacity},
};

/// The store's contents, the figures that were assumed, and what to do next.
pub fn summary(summary: &LoadSummary, dir: &Path) -> String {
    let LoadSummary { from, to, rows, .. } = summary;
    let mut lines = vec![
        format!(
            "{} holds {} of {} and {} as recorded, from {from} to {to}.",
            dir.display(),
            count(summary.jobs, "job"),
            count(summary.accounts, "account"),
            count(summary.users, "user"),
        ),
        format!(
            "It has {}, {} and {}.",
            count(summary.preemptions, "preemption"),
            count(summary.requeues, "requeue"),
            count(summary.unfinished, "unfinished job"),
        ),
        skipped_rows(rows.rows, &rows.skipped),
    ];
    for (number, what) in [
        (rows.outside_window, "outside the window, left out"),
        (rows.repeated, "already known, counted once"),
        (rows.without_outcome, "with no known outcome, logged as Succeeded"),
    ] {
        if number > 0 {
            lines.push(format!("Rows {what}: {number}."));
        }
    }
    let has_flavors = summary.capacity.windows(2).any(|pair| pair[0].flavor != pair[1].flavor);
    lines.extend(summary.capacity.iter().map(|figure| capacity(figure, has_flavors)));
    if !summary.has_weights {
        lines.push("Every account has the same weight; give the real ones with --accounts or --weight.".into());
    }
    if let Some(until) = summary.incomplete_until {
        lines.push(incomplete(until));
    }
    let dir = dir.to_string_lossy();
    lines.push(format!("\nNext: fairlog report --data {}", shlex::try_quote(&dir).unwrap_or(dir.clone())));
    lines.join("\n")
}

fn capacity(LoadedCapacity { flavor, resource, capacity, source, peak }: &LoadedCapacity, has_flavors: bool) -> String {
    let place = if has_flavors { format!(" on {flavor}") } else { String::new() };
    let why = match source {
        CapacitySource::Given => "as given",
        CapacitySource::Stated => "as the file states",
        CapacitySource::Stored => "as in the earlier load",
        CapacitySource::Peak if capacity > peak => "which is the largest job",
        CapacitySource::Peak if has_flavors => "which is the recorded peak",
        CapacitySource::Peak => "which is the recorded peak; give the real one with --capacity",
    };
    let peak = if capacity == peak { String::new() } else { format!(" The recorded peak is {peak}.") };
    format!("The capacity{place} is {capacity} {resource}, {why}.{peak}")
}

fn incomplete(until: Time) -> String {
    format!(
        "Jobs count whole. sacct leaves out those that ended before its window, so the store may lack some until {until}; \
         --from and --to count only the window."
    )
}

/// Prints what the store may lack.
pub fn warn(LoadSummary { warnings, .. }: &LoadSummary) {
    for (from, to) in &warnings.uncovered {
        note(
            "warning",
            format_args!("no file covers the time from {from} to {to}, so answers about it are incomplete"),
        );
    }
    if !warnings.unused_qos.is_empty() {
        note("warning", format_args!("--qos-priority names {}, which no job has", some_of(&warnings.unused_qos)));
    }
    if warnings.forgotten_jobs > 0 {
        let jobs = count(warnings.forgotten_jobs, "unfinished job");
        note(
            "warning",
            format_args!("the new files lack {jobs} of the store; such a job ends as Deleted where the store ended"),
        );
    }
    if !warnings.unlisted_accounts.is_empty() {
        let accounts = some_of(&warnings.unlisted_accounts);
        note(
            "warning",
            format_args!("--accounts does not list {accounts}; such an account is at the top, with the weight 1"),
        );
    }
}
