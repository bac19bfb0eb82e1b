//! The tables that simulations and what-ifs end with.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    output::{Shown, table},
    pools,
};
use crate::{
    render::words::{count, listed},
    simulate::StepReport,
};

pub fn step(report: &StepReport<'_>) -> String {
    let mut lines =
        vec![format!("{}: {} pending; admitted: {}", report.time, report.pending, listed(report.admitted.keys()))];
    lines.extend(
        report.preempted.iter().map(|it| format!("  {} was preempted by {} ({})", it.workload, it.by, it.reason)),
    );
    let shares = report.shares.iter().filter(|shares| !shares.is_empty());
    lines.extend(shares.map(|shares| {
        format!(
            "  shares: {}",
            listed(shares.iter().map(|(node, share)| format!("{node} {}", Value::from(*share).share())))
        )
    }));
    lines.join("\n")
}

pub fn hours(resource: &str, hours: &Value) -> String {
    hours.as_f64().map(|hours| crate::render::words::hours(resource, hours)).unwrap_or_default()
}

/// The wait at a percentile, where anybody waited.
pub fn wait(row: &Value, percentile: &str) -> String {
    if row["waits"]["count"] == 0 { String::new() } else { row["waits"][percentile].seconds() }
}

/// The time from submission to finish at a percentile, where anybody finished.
pub fn turnaround(row: &Value, percentile: &str) -> String {
    if row["turnaround"]["count"] == 0 { String::new() } else { row["turnaround"][percentile].seconds() }
}

pub fn simulation(report: &Value) -> String {
    let mut parts =
        vec![if report["policies"].is_array() { comparison(report["policies"].items()) } else { one_policy(report) }];
    let trace = &report["trace"];
    if trace.is_object() {
        parts.push(format!(
            "Of {} rows, {} were skipped.{}",
            trace["rows"],
            trace["skippedRows"],
            reasons(&trace["skipped"])
        ));
    }
    parts.join("\n\n")
}

fn reasons(counted: &Value) -> String {
    let line = |it: &Value| {
        let examples = it["examples"].items().iter().take(3).map(Shown::text).collect::<Vec<_>>().join(", ");
        format!(
            "\n  {}: {} ({examples}{})",
            it["count"],
            it["reason"].text(),
            if it["count"].as_u64() > Some(3) { ", ..." } else { "" }
        )
    };
    counted.items().iter().map(line).collect()
}

fn never_fit(summary: &Value) -> Option<String> {
    let stuck: u64 = summary["neverFit"].items().iter().filter_map(|it| it["count"].as_u64()).sum();
    (stuck > 0).then(|| {
        format!("{} can never be admitted:{}", count(stuck as usize, "workload"), reasons(&summary["neverFit"]))
    })
}

/// The resources that anybody used, the scarcest first.
fn used_resources(summaries: &[Value]) -> Vec<&String> {
    let used =
        summaries.iter().flat_map(|summary| summary["resourceHours"].members()).filter(|(_, hours)| **hours != 0);
    let mut resources: Vec<&String> = used.map(|(resource, _)| resource).collect::<BTreeSet<_>>().into_iter().collect();
    let pressure = |resource: &String| summaries[0]["utilisation"][resource].as_f64().unwrap_or(0.0);
    resources.sort_by(|left, right| pressure(right).total_cmp(&pressure(left)));
    resources
}

fn one_policy(summary: &Value) -> String {
    let resources = used_resources(std::slice::from_ref(summary));
    let loses = resources.first().filter(|resource| summary["resources"][resource]["lostHours"] != 0);
    let row = |(name, it): (&str, &Value)| {
        let mut row = vec![name.into(), it["workloads"].text(), it["finished"].text()];
        row.extend(resources.iter().map(|resource| hours(resource, &it["resourceHours"][resource])));
        row.extend(["medianSeconds", "p95Seconds", "longestSeconds"].map(|percentile| wait(it, percentile)));
        row.push(turnaround(it, "p95Seconds"));
        row.push(it["preemptions"].text());
        row.extend(resources.first().map(|resource| hours(resource, &it["resources"][resource]["unsavedHours"])));
        row.extend(loses.map(|resource| hours(resource, &it["resources"][resource]["lostHours"])));
        row
    };
    let titles: Vec<String> = resources.iter().map(|resource| format!("{resource} HOURS")).collect();
    let header = ["QUEUE", "JOBS", "FINISHED"].into_iter().chain(titles.iter().map(String::as_str));
    let header: Vec<&str> = header
        .chain(["WAIT: MEDIAN", "P95", "LONGEST", "P95 TO FINISH", "PREEMPTIONS"])
        .chain(resources.first().map(|_| "UNSAVED HOURS"))
        .chain(loses.map(|_| "LOST HOURS"))
        .collect();
    let rows = summary["queues"].members().map(|(name, it)| (name.as_str(), it)).chain([("(all)", summary)]);

    let mut lines = vec![table(&header, rows.map(row)), String::new()];
    lines.push(format!("From {} to {}.", summary["from"].clock(), summary["to"].clock()));
    let unused = summary["utilisation"].members().filter(|(resource, _)| !resources.contains(resource));
    lines.extend(unused.map(|(resource, _)| format!("{resource}: it has quota, but no job used it.")));
    for resource in resources {
        let usage = &summary["resources"][resource];
        let figures = [("utilisation", "utilisation"), ("fairnessError", "fairness error")]
            .into_iter()
            .filter(|(field, _)| usage[field].is_number());
        let figures: Vec<String> = figures.map(|(field, name)| format!("{name} {}", usage[field].percent())).collect();
        lines.extend((!figures.is_empty()).then(|| format!("{resource}: {}.", figures.join(", "))));
    }
    lines.extend(never_fit(summary));
    lines.join("\n")
}

/// One table for several policies: overall, and then queue by queue, in the scarcest resource.
pub fn comparison(summaries: &[Value]) -> String {
    let resource = used_resources(summaries).first().map_or("", |resource| resource.as_str());
    let queues: BTreeSet<&String> =
        summaries.iter().flat_map(|summary| summary["queues"].members()).map(|(name, _)| name).collect();
    // Without a cost flag nothing is known to be lost, and a column of zeros would flatter every policy.
    let knows_losses = summaries.iter().any(|summary| summary["resources"][resource]["lostHours"].as_f64() > Some(0.0));
    let mut rows = Vec::new();
    for queue in [None].into_iter().chain(queues.into_iter().map(Some)) {
        for summary in summaries {
            let it = queue.map_or(summary, |queue| &summary["queues"][queue]);
            let usage = &it["resources"][resource];
            let mut row = vec![
                queue.map_or("(all)".into(), String::clone),
                summary["name"].text(),
                hours(resource, &usage["usedHours"]),
                it["finished"].text(),
                it["stillWaiting"]["count"].text(),
                wait(it, "p95Seconds"),
                wait(it, "longestSeconds"),
                turnaround(it, "p95Seconds"),
                it["preemptions"].text(),
                hours(resource, &usage["unsavedHours"]),
            ];
            if knows_losses {
                row.push(hours(resource, &usage["lostHours"]));
            }
            row.push(usage["fairnessError"].percent());
            rows.push(row);
        }
    }
    let title = format!("{resource} HOURS");
    let mut header = vec![
        "QUEUE",
        "POLICY",
        title.trim(),
        "FINISHED",
        "WAITING",
        "P95 WAIT",
        "LONGEST",
        "P95 TO FINISH",
        "PREEMPTIONS",
        "UNSAVED HOURS",
    ];
    if knows_losses {
        header.push("LOST HOURS");
    }
    header.push("FAIRNESS ERROR");
    let stuck = summaries
        .iter()
        .filter_map(|summary| Some(format!("Under {}, {}", summary["name"].text(), never_fit(summary)?)));
    let pools = pools::comparison(summaries);
    let queues = (!resource.is_empty() || pools.is_none()).then(|| table(&header, rows));
    queues.into_iter().chain(pools).chain(stuck).collect::<Vec<_>>().join("\n\n")
}
