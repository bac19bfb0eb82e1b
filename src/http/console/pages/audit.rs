//! Which guarantees held in the range.

use std::cmp::Reverse;

use maud::{Markup, html};

use crate::{
    api::{AuditCheck, AuditQuery, Finding, FindingKind, MAX_LIMIT},
    http::{
        console::{PageContext, links, listing::Listing, parts, tables},
        problem::ApiResult,
    },
    render::{AddSentences, sentences, tables::cells::optional, words::count},
    review,
};

/// Each finding takes a past state, so more than this many of a kind are looked up only on request.
const DEFAULT_FINDINGS: usize = 200;

/// Renders the promises, the broken ones first.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    let (from, to) = view.span();
    let limit = view.get("limit")?.unwrap_or(DEFAULT_FINDINGS);
    let query = AuditQuery { from, to, limit: Some(limit), ..AuditQuery::default() };
    let mut audit = review::audit(view.review, &query)?.with_sentences();
    audit.checks.sort_by_key(|check| check.held);
    audit.findings.sort_by_key(|finding| Reverse(finding.severity()));
    Ok(html! {
        h1 { "Audit" }
        (parts::gaps(view, &audit.gaps))
        p {
            "These promises were checked against " (count(audit.admissions, "admission"))
            " and " (count(audit.preemptions, "preemption")) ". The worst findings come first."
        }
        @for sentence in sentences::exceptions(&audit) { p.hint { (links::sentence(view, &sentence, view.to.seq)) "." } }
        @for check in &audit.checks {
            @if check.held {
                p.check { span.badge.good { "✓ held" } " " (check.promise) }
            } @else {
                (broken_check(view, check, &audit.findings, limit))
            }
        }
    })
}

fn broken_check(view: &PageContext<'_>, check: &AuditCheck, all_findings: &[Finding], limit: usize) -> Markup {
    let findings: Vec<&Finding> = all_findings.iter().filter(|finding| finding.kind == check.kind).collect();
    let listing = Listing::new(view, check.kind.as_str(), "finding", &findings)
        .time("Time", |finding| Some(finding.from))
        .shown_as(|finding| {
            html! { a.time href=(view.link("/", &[("at", &finding.seq)])) title="See the cluster then" { (view.clock(finding.from)) } }
        })
        .duration("For", |finding| Some(finding.to - finding.from))
        .words("Finding", |finding| format!("{}. {}", finding.summary, optional(finding.cause.as_ref())))
        .shown_as(|finding| {
            html! {
                (links::sentence(view, &finding.summary, finding.seq)) "."
                @if let Some(cause) = &finding.cause { div.hint { (links::sentence(view, cause, finding.seq)) } }
            }
        })
        .extra("", |finding| next_steps(view, finding));
    html! {
        details.check open {
            summary { span.badge.bad { "✕ broken " (check.findings) "×" } " " strong { (check.promise) } }
            @if findings.len() == limit && limit < check.findings {
                p.notice {
                    "These are the " (limit) " worst, of " (check.findings) ". "
                    @if limit < MAX_LIMIT { a href=(view.here(&[("limit", &check.findings.min(MAX_LIMIT))])) { "Look up more ›" } }
                }
            } @else if findings.len() < check.findings {
                p.hint { "Of these, " (check.findings - findings.len()) " are about the workloads of other teams." }
            }
            (listing.draw("None is about your workloads."))
        }
    }
}

fn next_steps(view: &PageContext<'_>, finding: &Finding) -> Markup {
    html! {
        @if finding.kind == FindingKind::PreemptionBurst {
            a.button href=(view.link("/preemptions", &[("from", &finding.from), ("to", &finding.to)])) { "Victims" } " "
        }
        @if let Some(change) = &finding.change { (tables::what_if_button(view, change, change.seq)) }
    }
}
