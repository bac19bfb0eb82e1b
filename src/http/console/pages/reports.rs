//! The pages Diff, Audit and Usage, each over the range.

use std::cmp::Reverse;

use maud::{Markup, html};

use crate::{
    api::{AuditCheck, AuditQuery, Diff, DiffQuery, EventTally, Finding, ShareDiff, ShareFigures, UsageQuery, When},
    http::{
        console::{PageContext, parts},
        problem::ApiResult,
    },
    model::QuotaNodeKey,
    render::{
        AddSentences,
        html::table::{draw_table, draw_table_with},
        tables::{self, TableBuilder, UsageGrouping},
        words::count,
    },
    review,
};

const ROWS_SHOWN: usize = 50;
const FINDINGS_SHOWN: usize = 5;

/// The form of a report: the range, and the report's own fields, whose names are `own_names`.
fn report_form(view: &PageContext<'_>, own_names: &[&str], own_fields: &Markup) -> Markup {
    html! {
        form.fields {
            (view.hidden(&[&["from", "to"], own_names].concat()))
            (parts::range_fields(view))
            (own_fields)
            button { "Show" }
        }
    }
}

/// The page that shows what changed in the range.
pub(in crate::http::console) fn diff(view: &PageContext<'_>) -> ApiResult<Markup> {
    let (_, to) = view.span();
    let query = DiffQuery { from: Some(When::Seq(view.from.seq)), to, limit: Some(1) };
    let mut diff = review::diff(view.review, &query)?.with_sentences();
    diff.shares.sort_by_key(|moved| Reverse(share_distance(moved)));
    let mut changes: Vec<_> = diff.objects.iter().flat_map(|object| &object.changes).collect();
    // The objects that a log begins with are not changes.
    changes.retain(|change| change.time > view.review.latest().started());
    changes.sort_by_key(|change| Reverse(change.seq));
    Ok(html! {
        h1 { "What changed" }
        (report_form(view, &[], &html! {}))
        (parts::gaps(&diff.gaps))
        dl.cards { @for (title, tally) in tallies(&diff) { div { dt { (title) } dd.big { (tally.count) } } } }
        h2 { "Objects" }
        (parts::changes(view, changes.iter().take(ROWS_SHOWN).copied())?)
        (parts::cut_short(ROWS_SHOWN, changes.len(), "latest"))
        h2 { "Shares and usage" }
        @if diff.shares.is_empty() { (parts::empty("No share moved.")) } @else {
            (share_table(view, &diff))
            (parts::cut_short(ROWS_SHOWN, diff.shares.len(), "that moved most"))
        }
        @if !diff.limits.is_empty() {
            h2 { "Limits of pools" }
            (draw_table(&tables::limit_changes(&diff.limits)))
        }
    })
}

fn share_distance(moved: &ShareDiff) -> u64 {
    let share = |figures: &Option<ShareFigures>| figures.as_ref().map_or(0, |figures| figures.weighted_share);
    share(&moved.from).abs_diff(share(&moved.to))
}

fn tallies(diff: &Diff) -> [(&'static str, &EventTally); 3] {
    [("Admitted", &diff.admitted), ("Preempted", &diff.preempted), ("Finished", &diff.finished)]
}

/// The first shares of a diff, each with a link to its history and with its queue's counts of events.
fn share_table(view: &PageContext<'_>, diff: &Diff) -> Markup {
    let shares = &diff.shares[..diff.shares.len().min(ROWS_SHOWN)];
    let mut table = TableBuilder::extending(tables::share_changes(shares), shares);
    for (title, tally) in tallies(diff) {
        table = table.number(title, |moved| match &moved.node {
            QuotaNodeKey::Queue(name) => tally.by_queue.get(name).unwrap_or(&0).to_string(),
            QuotaNodeKey::Cohort(_) => String::new(),
        });
    }
    draw_table_with(&table.build(), |row, column| {
        (column == 0).then(|| html! { td { (parts::node(view, &shares[row].node)) } })
    })
}

/// The page that shows which guarantees held in the range, the broken ones first.
pub(in crate::http::console) fn audit(view: &PageContext<'_>) -> ApiResult<Markup> {
    let (from, to) = view.span();
    let query = AuditQuery { from, to, limit: Some(FINDINGS_SHOWN), ..AuditQuery::default() };
    let mut audit = review::audit(view.review, &query)?.with_sentences();
    audit.checks.sort_by_key(|check| check.held);
    Ok(html! {
        h1 { "Audit" }
        (report_form(view, &[], &html! {}))
        (parts::gaps(&audit.gaps))
        p {
            "These promises were checked against " (count(audit.admissions, "admission"))
            " and " (count(audit.preemptions, "preemption")) "."
        }
        @for check in &audit.checks {
            @if check.held {
                p.check { span.badge.good { "✓ held" } " " (check.promise) }
            } @else {
                (broken_check(view, check, &audit.findings)?)
            }
        }
    })
}

fn broken_check(view: &PageContext<'_>, check: &AuditCheck, all_findings: &[Finding]) -> ApiResult<Markup> {
    let findings = all_findings.iter().filter(|finding| finding.kind == check.kind);
    let rows = html! { @for finding in findings { (finding_row(view, finding)?) } };
    Ok(html! {
        details.check open {
            summary { span.badge.bad { "✕ broken " (check.findings) "×" } " " strong { (check.promise) } }
            (parts::table(&["Time", "Finding", ""], &rows))
            (parts::cut_short(FINDINGS_SHOWN, check.findings, "worst"))
        }
    })
}

fn finding_row(view: &PageContext<'_>, finding: &Finding) -> ApiResult<Markup> {
    let link = view.link("/", &[("at", &finding.seq)]);
    Ok(html! { tr {
        td { a.time href=(link) title="See the cluster then" { (parts::clock(finding.from)) } }
        td.words {
            (parts::sentence(view, &finding.summary)) "."
            @if let Some(cause) = &finding.cause { div.hint { (cause) } }
        }
        td {
            @if let Some(change) = &finding.change {
                (parts::what_if_button(view, change)?)
            } @else if let Some(workload) = &finding.workload {
                (parts::workload(view, workload))
            }
        }
    } })
}

/// The page that shows who used how much of one resource in the range.
pub(in crate::http::console) fn usage(view: &PageContext<'_>) -> ApiResult<Markup> {
    let (from, to) = view.span();
    let resource = view.resource()?;
    let by = match view.text("label") {
        Some(key) => format!("label:{key}"),
        None => view.text("by").unwrap_or("queue").into(),
    };
    let query = UsageQuery { from, to, by: Some(by.clone()), ..UsageQuery::default() };
    let mut report = review::usage(view.review, &query)?.with_sentences();
    report.items.sort_by(|left, right| right.row.used_hours(&resource).total_cmp(&left.row.used_hours(&resource)));
    let all_rows = report.items.len();
    report.items.truncate(ROWS_SHOWN);
    let fields = html! {
        (parts::select("By", "by", &by, ["queue", "cohort", "namespace", "localQueue", "flavor"]))
        (parts::input(view, "Or by label", "label", "its key"))
        (parts::resource_choice(view, &resource))
    };
    Ok(html! {
        h1 { "Usage, in hours of " (resource) }
        (report_form(view, &["by", "label", "resource"], &fields))
        (parts::gaps(&report.gaps))
        (draw_table(&tables::resource_usage(&report, &resource, UsageGrouping::WholeSpan)))
        (parts::cut_short(ROWS_SHOWN, all_rows, "that used most"))
        p.hint {
            "Unused is a row's own quota that it did not use itself. Preempted is use in runs that ended in preemption, "
            "and Unsaved is the part of it after the last checkpoint. The fairness error compares the contested hours "
            "with a max-min fair share of what the row asked for; a negative one got too little."
        }
    })
}
