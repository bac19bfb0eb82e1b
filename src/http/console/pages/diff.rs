//! What changed in the range.

use std::cmp::Reverse;

use maud::{Markup, html};

use crate::{
    api::{Diff, DiffQuery, EventTally, LimitDiff, MAX_LIMIT, ShareDiff, ShareFigures},
    http::{
        console::{PageContext, listing::Listing, parts, tables},
        problem::ApiResult,
    },
    model::{QuotaNodeKey, ResourceName},
    render::AddSentences,
    review,
};

/// Renders the counts of events, and the objects, shares and limits that changed.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    let (from, to) = view.span();
    let resource = view.resource()?;
    let mut diff = review::diff(view.review, &DiffQuery { from, to, limit: Some(1) })?.with_sentences();
    diff.shares.sort_by_key(|moved| Reverse(share_distance(moved)));
    let applies = review::latest_applies(view.review, diff.from.seq.next()..=diff.to.seq, MAX_LIMIT, usize::MAX)?;
    Ok(html! {
        h1 { "What changed" }
        (parts::gaps(view, &diff.gaps))
        dl.cards { @for (title, tally) in tallies(&diff) { div { dt { (title) } dd.big { (tally.count) } } } }
        h2 { "Objects" }
        @if applies.len() == MAX_LIMIT { p.notice { "Only the latest " (MAX_LIMIT) " changes are listed. Choose a shorter range." } }
        (tables::applies(view, &applies).draw("No object changed in this range."))
        h2 { "Shares, and usage of " (resource) }
        (parts::resource_form(view, &resource))
        (shares(view, &diff, &resource))
        @if !diff.limits.is_empty() {
            h2 { "Limits of pools" }
            (limits(view, &diff.limits))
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

/// The shares that moved, each with its queue's counts of events.
fn shares(view: &PageContext<'_>, diff: &Diff, resource: &ResourceName) -> Markup {
    let usage =
        |figures: &Option<ShareFigures>| Some(figures.as_ref()?.usage.get(resource).map_or(0.0, |usage| usage.0));
    let mut listing = Listing::new(view, "shares", "share", &diff.shares)
        .text("Node", |moved| &moved.node)
        .shown_as(|moved| parts::node(view, &moved.node))
        .share("Share before", |moved| Some(moved.from.as_ref()?.weighted_share))
        .share("Share after", |moved| Some(moved.to.as_ref()?.weighted_share))
        .number("Usage before", move |moved| usage(&moved.from))
        .number("Usage after", move |moved| usage(&moved.to));
    for (title, tally) in tallies(diff) {
        listing = listing.number(title, |moved| match &moved.node {
            QuotaNodeKey::Queue(name) => Some(tally.by_queue.get(name).map_or(0.0, |count| *count as f64)),
            QuotaNodeKey::Cohort(_) => None,
        });
    }
    listing.draw("No share moved.")
}

fn limits(view: &PageContext<'_>, limits: &[LimitDiff]) -> Markup {
    Listing::new(view, "limits", "limit", limits)
        .text("Pool", |moved| &moved.pool)
        .text("Level", |moved| &moved.level)
        .number("Before", |moved| moved.from.map(|limit| limit as f64))
        .number("After", |moved| moved.to.map(|limit| limit as f64))
        .draw("No limit moved.")
}
