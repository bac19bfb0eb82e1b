//! An audit as a timeline to paste into a post-mortem.

use super::Audit;

/// Users' text stays text, inside a table too.
fn escape(text: &str) -> String {
    let escaped = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' | '@' => format!("\\{c}"),
        _ if c.is_control() => " ".into(),
        _ => c.into(),
    };
    text.chars().map(escaped).collect()
}

impl Audit {
    pub fn to_markdown(&self) -> String {
        let mut lines = vec![
            format!("## Scheduling from {} to {}\n", self.from.time.whole_seconds(), self.to.time.whole_seconds()),
            format!("There were {} admissions and {} preemptions.\n", self.admissions, self.preemptions),
            "| Check | Result |\n| --- | --- |".into(),
        ];
        for check in &self.checks {
            let listed = self.findings.iter().filter(|finding| finding.kind == check.kind).count();
            let result = match check.findings {
                0 => "held".into(),
                all if all == listed => format!("**{all} found**"),
                all => format!("**{all} found**, of which the worst {listed} are below"),
            };
            lines.push(format!("| {} | {result} |", check.promise));
        }
        lines.push("\n### Timeline\n\n| Time (UTC) | Kind | What happened |\n| --- | --- | --- |".into());
        let changes = self.changes.iter().map(|change| (change.time, "Change", change.summary.clone()));
        let findings = self.findings.iter().map(|finding| {
            (
                finding.from,
                finding.kind.as_str(),
                finding.cause.as_ref().map_or(finding.summary.clone(), |cause| format!("{}. {cause}", finding.summary)),
            )
        });
        let gaps = self.gaps.iter().map(|gap| (gap.from, "Gap", gap.summary.clone()));
        let mut timeline: Vec<_> = gaps.chain(changes).chain(findings).collect();
        timeline.sort_by_key(|(time, _, _)| *time);
        lines.extend(
            timeline
                .into_iter()
                .map(|(time, kind, what)| format!("| {} | {kind} | {} |", time.whole_seconds(), escape(&what))),
        );
        lines.join("\n") + "\n"
    }
}
