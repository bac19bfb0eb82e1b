//! The timeline above every page, with which the reader chooses the moment and the range.

use maud::{Markup, html};

use super::{parts::clock, view::PageContext};
use crate::{
    api::{DecisionView, When},
    http::problem::ApiResult,
    model::{Millis, Seq},
    render::{
        AddSentences,
        html::chart::{percent, time_axis},
        words::count,
    },
    review::{self, ReviewError},
    store::projections::Direction,
};

/// How many bars the histogram of preemptions has.
const BARS: usize = 120;
const CHANGES_SHOWN: usize = 60;
const RANGES: [(&str, Millis); 4] =
    [("1h", Millis::HOUR), ("24h", Millis::DAY), ("7d", Millis::DAY.times(7)), ("30d", Millis::DAY.times(30))];

/// The decisions around the page's moment.
struct NearbyDecisions {
    previous: Option<Seq>,
    /// The decision that was taken at this very moment of the past.
    current: Option<DecisionView>,
    next: Option<Seq>,
}

impl NearbyDecisions {
    fn find(view: &PageContext<'_>) -> ApiResult<Self> {
        let latest_up_to = |seq| review::decision_beside(view.review, seq, Direction::NewestFirst);
        let next = review::decision_beside(view.review, view.state().seq(), Direction::OldestFirst)?;
        let next = next.map(|decision| decision.id);
        match latest_up_to(view.state().seq())? {
            // A moment is the end of an entry. If that entry took a decision, the step back goes past it.
            Some(current) if view.is_past && current.time == view.moment.time => {
                let previous = latest_up_to(current.entry.previous())?.map(|decision| decision.id);
                let current = match review::decision(view.review, current.id) {
                    Err(ReviewError::Forbidden(_)) => None,
                    decision => Some(decision?.with_sentences()),
                };
                Ok(Self { previous, current, next })
            }
            latest => Ok(Self { previous: latest.map(|decision| decision.id), current: None, next }),
        }
    }
}

/// The whole timeline: the moment, the buttons that move it, and the track.
pub(super) fn timeline(view: &PageContext<'_>) -> ApiResult<Markup> {
    let decisions = NearbyDecisions::find(view)?;
    Ok(html! {
        section #time .past[view.is_past] aria-label="Time" {
            .row {
                (moment_label(view))
                (step_button(view, decisions.previous, "[", "‹ Decision"))
                (step_button(view, decisions.next, "]", "Decision ›"))
                form {
                    (view.hidden(&["at"]))
                    input name="at" value=[view.text("at")] placeholder="Go to a time, or 2h ago"
                        aria-label="Go to a moment" data-key="t"
                        title="A time such as 2026-01-31 09:30, a span such as 2h ago, or the number of an event";
                }
                span.ranges {
                    @for (name, length) in RANGES { a href=(range_link(view, length)) { (name) } }
                    a href=(view.here(&[("from", &view.review.latest().started()), ("to", &"")])) { "All" }
                    a href=(permalink(view)) title="An address that will always show this view" { "Permalink" }
                }
            }
            (track(view)?)
            @if let Some(DecisionView { id, summary, .. }) = &decisions.current {
                p.decision { a href=(view.link(&format!("/decisions/{id}"), &[])) { "Decision " (id) } ": " (summary) "." }
            }
        }
    })
}

fn moment_label(view: &PageContext<'_>) -> Markup {
    let time = clock(view.moment.time);
    html! {
        @if view.is_past {
            strong.when { "The past: " (time) " UTC" }
            a.button.primary href=(view.here(&[("at", &"")])) data-key="l" title="Key: l" { "Back to now" }
        } @else {
            strong.when { (if view.review.is_live { "● Live: " } else { "End of the log: " }) (time) " UTC" }
            @if view.to.time < view.review.now {
                a.badge.warn href=(view.here(&[("from", &""), ("to", &"")])) title="Go back to the last week" {
                    "The range is in the past ✕"
                }
            }
        }
    }
}

/// A button that goes to a decision, and that `key` presses. It is disabled if there is no such decision.
fn step_button(view: &PageContext<'_>, decision: Option<Seq>, key: &str, label: &str) -> Markup {
    match decision {
        Some(seq) => {
            html! { a.button href=(view.here(&[("at", &seq)])) data-key=(key) title={"Key: " (key)} { (label) } }
        }
        None => html! { span.button.off { (label) } },
    }
}

/// A link to a range of some length: around a moment of the past, or else up to now.
fn range_link(view: &PageContext<'_>, length: Millis) -> String {
    if view.is_past {
        let half = Millis(length.0 / 2);
        view.here(&[("from", &(view.moment.time - half)), ("to", &(view.moment.time + half))])
    } else {
        view.here(&[("from", &format!("{} ago", length.rounded())), ("to", &"")])
    }
}

/// The page's address without relative times such as `2h ago`.
fn permalink(view: &PageContext<'_>) -> String {
    let at = match view.at() {
        Some(When::Seq(seq)) => When::Seq(seq),
        _ => view.moment.time.into(),
    };
    view.here(&[("at", &at), ("from", &view.from.time), ("to", &view.to.time)])
}

/// The range as a strip, with its preemptions, its changes to objects, its gaps, and a slider for the moment.
fn track(view: &PageContext<'_>) -> ApiResult<Markup> {
    let from = view.from.time;
    let to = view.to.time;
    let preemptions = review::preemption_counts(view.review, view.from, view.to, BARS)?;
    let changes = review::latest_changes(view.review, view.from, view.to, CHANGES_SHOWN)?.with_sentences();
    let gaps = view.review.gaps(from, to)?;
    Ok(html! {
        .track {
            svg aria-label="Preemptions and changes over the range" {
                @for gap in &gaps {
                    @let left = view.position(gap.from).max(0.0);
                    @let right = view.position(gap.to).min(1.0);
                    rect.gap x=(percent(left)) width=(percent((right - left).max(0.002))) y="14" height="30" {}
                }
                (histogram(&preemptions))
                line.axis x1="0" x2="100%" y1="44" y2="44" {}
                (time_axis(from, to, 58))
                @for change in &changes {
                    a href=(view.here(&[("at", &change.seq)])) aria-label=(change.summary) {
                        title { (clock(change.time)) ": " (change.summary) }
                        text.change x=(percent(view.position(change.time))) y="11" { "◆" }
                    }
                }
            }
            input #scrub type="range" min=(from.0) max=(to.0) step="any" value=(view.moment.time.clamp(from, to).0)
                aria-label="Moment";
        }
        p.legend {
            span { (clock(from)) " to " (clock(to)) }
            span { span.key.bar {} (count(preemptions.iter().sum(), "preemption")) }
            span {
                span.change { "◆ " } (count(changes.len(), "change"))
                @if changes.len() == CHANGES_SHOWN { ", the latest" }
            }
            @if !gaps.is_empty() { span { span.key.gap {} "the record may be incomplete" } }
        }
    })
}

fn histogram(counts: &[usize]) -> Markup {
    let highest = counts.iter().copied().max().unwrap_or(0).max(1) as f64;
    let width = 1.0 / BARS as f64;
    html! {
        @for (index, count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
            @let height = (2.0 + 26.0 * *count as f64 / highest).round();
            rect.bar x=(percent(index as f64 * width)) width=(percent(width * 0.8)) y=(44.0 - height) height=(height) {}
        }
    }
}
