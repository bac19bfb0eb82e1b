//! An audit as a timeline to paste into a post-mortem.

use super::words::count;
use crate::{api::Audit, model::Time};

/// The checks as one table, and the findings, changes and gaps as another. The audit must have its sentences already.
pub fn audit_markdown(audit: &Audit) -> String {
    let mut lines = vec![
        format!("## Scheduling from {} to {}\n", audit.from.time.whole_seconds(), audit.to.time.whole_seconds()),
        format!(
            "The span has {} and {}.\n",
            count(audit.admissions, "admission"),
            count(audit.preemptions, "preemption")
        ),
        "| Check | Result |\n| --- | --- |".into(),
    ];
    for check in &audit.checks {
        let listed = audit.findings.iter().filter(|finding| finding.kind == check.kind).count();
        let result = match check.findings {
            0 => "held".into(),
            all if all == listed => format!("**{all} found**"),
            all => format!("**{all} found**, of which the worst {listed} are below"),
        };
        lines.push(format!("| {} | {result} |", check.promise));
    }
    lines.push("\n### Timeline\n\n| Time (UTC) | Kind | What happened |\n| --- | --- | --- |".into());
    for TimelineRow { time, kind, text } in timeline(audit) {
        lines.push(format!("| {} | {kind} | {} |", time.whole_seconds(), escape(&text)));
    }
    lines.join("\n") + "\n"
}

struct TimelineRow {
    time: Time,
    kind: &'static str,
    text: String,
}

fn timeline(audit: &Audit) -> Vec<TimelineRow> {
    let mut rows = Vec::new();
    for gap in &audit.gaps {
        rows.push(TimelineRow { time: gap.from, kind: "Gap", text: gap.summary.clone() });
    }
    for change in &audit.changes {
        rows.push(TimelineRow { time: change.time, kind: "Change", text: change.summary.clone() });
    }
    for boost in &audit.boosts {
        rows.push(TimelineRow {
            time: boost.time,
            kind: "Boost",
            text: format!("By {}: {}", boost.actor, boost.summary),
        });
    }
    for finding in &audit.findings {
        let text = match &finding.cause {
            Some(cause) => format!("{}. {cause}", finding.summary),
            None => finding.summary.clone(),
        };
        rows.push(TimelineRow { time: finding.from, kind: finding.kind.as_str(), text });
    }
    rows.sort_by_key(|row| row.time);
    rows
}

/// Keeps users' text as text, inside a table too.
fn escape(text: &str) -> String {
    let escaped = |character: char| match character {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' | '@' => format!("\\{character}"),
        _ if character.is_control() => " ".into(),
        _ => character.into(),
    };
    text.chars().map(escaped).collect()
}
