//! Diff, audit and usage, each over the range.

use maud::{Markup, html};

use super::{parts, view::View};
use crate::{
    api::{AuditQuery, DiffQuery, Finding, ShareDiff, ShareFigures, UsageQuery, UsageRow},
    http::problem::ApiResult,
    model::{Figure, ResourceName},
    render::AddSentences,
    review,
};

const ROWS_SHOWN: usize = 50;
const FINDINGS_SHOWN: usize = 5;

fn form(view: &View<'_>, own: &[&str], fields: &Markup) -> Markup {
    html! { form.fields { (view.hidden(&[&["from", "to"], own].concat())) (parts::range_fields(view)) (fields) button { "Show" } } }
}

pub(super) fn diff(view: &View<'_>) -> ApiResult<Markup> {
    let (resource, from) = (view.resource()?, Some(crate::api::When::Seq(view.from.seq)));
    let mut diff = review::diff(view.review, &DiffQuery { from, to: view.span().1, limit: Some(1) })?.with_sentences();
    let mut changes: Vec<_> = diff.objects.iter().flat_map(|object| &object.changes).collect();
    // The objects that a log begins with are its setting.
    changes.retain(|change| change.time > view.review.latest().started());
    changes.sort_by_key(|change| std::cmp::Reverse(change.seq));
    let share = |side: &Option<ShareFigures>| side.as_ref().map_or(0, |it| it.weighted_share);
    diff.shares.sort_by_key(|it| std::cmp::Reverse(share(&it.from).abs_diff(share(&it.to))));
    let row = |ShareDiff { node, from, to }: &ShareDiff| {
        let used = |side: &Option<ShareFigures>| {
            side.as_ref().and_then(|it| it.usage.get(&resource).copied()).unwrap_or_default()
        };
        html! { tr {
            td { (parts::node(view, node)) }
            td.number { (parts::share(share(from))) " → " (parts::share(share(to))) } td.number { (used(from)) " → " (used(to)) }
            @for it in [&diff.admitted, &diff.preempted, &diff.finished] {
                td.number { @if let crate::model::QuotaNodeKey::Queue(name) = node { (it.by_queue.get(name).unwrap_or(&0)) } }
            }
        } }
    };
    let titles = ["Node", "#Share", &format!("#{resource} used"), "#Admitted", "#Preempted", "#Finished"];
    Ok(html! {
        h1 { "What changed" }
        (form(view, &["resource"], &parts::resource_choice(view, &resource)))
        (parts::gaps(&diff.gaps))
        dl.cards {
            @for (name, it) in [("Admitted", &diff.admitted), ("Preempted", &diff.preempted), ("Finished", &diff.finished)] {
                div { dt { (name) } dd.big { (it.count) } }
            }
        }
        h2 { "Objects" }
        (parts::changes(view, changes.iter().take(ROWS_SHOWN).copied())?) (parts::cut_short(ROWS_SHOWN, changes.len(), "latest"))
        h2 { "Shares and usage" }
        @if diff.shares.is_empty() { (parts::empty("No share moved.")) } @else {
            (parts::table(&titles, &html! { @for it in diff.shares.iter().take(ROWS_SHOWN) { (row(it)) } }))
            (parts::cut_short(ROWS_SHOWN, diff.shares.len(), "that moved most"))
        }
        @if !diff.limits.is_empty() {
            h2 { "Limits of pools" }
            (parts::table(&["Pool", "Level", "#Limit"], &html! { @for it in &diff.limits {
                tr { td { (it.pool) } td { (it.level) } td.number { (it.from.unwrap_or(0)) " → " (it.to.unwrap_or(0)) } }
            } }))
        }
    })
}

pub(super) fn audit(view: &View<'_>) -> ApiResult<Markup> {
    let (from, to) = view.span();
    let mut audit =
        review::audit(view.review, &AuditQuery { from, to, limit: Some(FINDINGS_SHOWN), ..AuditQuery::default() })?
            .with_sentences();
    audit.checks.sort_by_key(|check| check.held);
    let finding = |it: &Finding| -> ApiResult<Markup> {
        Ok(html! { tr {
            td { a.time href=(view.link("/", &[("at", &it.seq)])) title="See the cluster then" { (parts::clock(it.from)) } }
            td.words { (parts::sentence(view, &it.summary)) "." @if let Some(cause) = &it.cause { div.hint { (cause) } } }
            td { @match (&it.change, &it.workload) {
                (Some(change), _) => (parts::without(view, change)?),
                (_, Some(workload)) => (parts::workload(view, workload)),
                _ => {},
            } }
        } })
    };
    Ok(html! {
        h1 { "Audit" }
        (form(view, &[], &html! {}))
        (parts::gaps(&audit.gaps))
        p { "These promises were checked against " (audit.admissions) " admissions and " (audit.preemptions) " preemptions." }
        @for check in &audit.checks {
            @if check.held { p.check { span.badge.good { "✓ held" } " " (check.promise) } } @else {
                details.check open {
                    summary { span.badge.bad { "✕ broken " (check.findings) "×" } " " strong { (check.promise) } }
                    (parts::table(&["Time", "Finding", ""], &html! { @for it in audit.findings.iter().filter(|it| it.kind == check.kind) { (finding(it)?) } }))
                    (parts::cut_short(FINDINGS_SHOWN, check.findings, "worst"))
                }
            }
        }
    })
}

fn usage_row(name: &str, row: &UsageRow, resource: &ResourceName) -> Markup {
    let own = row.resources.get(resource).cloned().unwrap_or_default();
    html! { tr {
        th scope="row" { (if name.is_empty() { "(none)" } else { name }) }
        @for hours in [own.nominal_hours, Some(own.used_hours), own.unused_hours, own.borrowed_hours, Some(own.preempted_hours), Some(own.unsaved_hours)] {
            td.number { (parts::hours(hours)) }
        }
        td.number { (parts::wait(&row.waits, row.waits.median_seconds)) } td.number { (parts::wait(&row.waits, row.waits.p95_seconds)) }
        td.number { (row.preemptions) } td.number { (parts::part(own.fairness_error)) }
    } }
}

pub(super) fn used_hours(row: &UsageRow, resource: &ResourceName) -> Figure {
    row.resources.get(resource).map(|it| it.used_hours).unwrap_or_default()
}

pub(super) fn usage(view: &View<'_>) -> ApiResult<Markup> {
    let ((from, to), resource) = (view.span(), view.resource()?);
    let by = view.text("label").map_or(view.text("by").unwrap_or("queue").into(), |key| format!("label:{key}"));
    let mut usage =
        review::usage(view.review, &UsageQuery { from, to, by: Some(by.clone()), ..UsageQuery::default() })?
            .with_sentences();
    usage
        .items
        .sort_by(|left, right| used_hours(&right.row, &resource).0.total_cmp(&used_hours(&left.row, &resource).0));
    let fields = html! {
        (parts::select("By", "by", &by, ["queue", "cohort", "namespace", "localQueue", "flavor"]))
        (parts::input(view, "Or by label", "label", "its key")) (parts::resource_choice(view, &resource))
    };
    let rows = html! {
        @for item in usage.items.iter().take(ROWS_SHOWN) {
            (usage_row(&item.row.group.values().cloned().collect::<Vec<_>>().join(", "), &item.row, &resource))
        }
        (usage_row("All", &usage.total, &resource))
    };
    let titles = [
        &by,
        "#Nominal",
        "#Used",
        "#Unused",
        "#Borrowed",
        "#Preempted",
        "#Unsaved",
        "#Median wait",
        "#p95 wait",
        "#Preemptions",
        "#Fairness error",
    ];
    Ok(html! {
        h1 { "Usage, in hours of " (resource) }
        (form(view, &["by", "label", "resource"], &fields))
        (parts::gaps(&usage.gaps))
        (parts::table(&titles, &rows)) (parts::cut_short(ROWS_SHOWN, usage.items.len(), "that used most"))
        p.hint {
            "Unused is a row's own quota that it did not use itself. Preempted is use in runs that ended in preemption, "
            "and Unsaved is the part of it after the last checkpoint. The fairness error compares the contested hours "
            "with a max-min fair share of what the row asked for; a negative one got too little."
        }
    })
}
