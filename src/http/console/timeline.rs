//! The one time control of the console.

use maud::{Markup, html};

use super::{
    chart::{percent, time_axis},
    parts::clock,
    view::View,
};
use crate::{
    http::problem::ApiResult,
    model::Millis,
    render::{AddSentences, words::count},
    review,
    store::projections::Direction,
};

const BARS: usize = 120;
const MARKS: usize = 60;
const RANGES: [(&str, Millis); 4] =
    [("1h", Millis::HOUR), ("24h", Millis::DAY), ("7d", Millis::DAY.times(7)), ("30d", Millis::DAY.times(30))];

pub(super) fn control(view: &View<'_>) -> ApiResult<Markup> {
    let (review, time, (from, to)) = (view.review, view.moment.time, (view.from.time, view.to.time));
    let last = review::decision_beside(review, view.state().seq(), Direction::NewestFirst)?.with_sentences();
    // A moment is the end of an entry. If that entry took a decision, the step back goes past it.
    let own = last.as_ref().filter(|decision| view.is_past && decision.time == time);
    let previous = match own {
        Some(own) => review::decision_beside(review, own.entry.previous(), Direction::NewestFirst)?
            .with_sentences()
            .map(|it| it.id),
        None => last.as_ref().map(|decision| decision.id),
    };
    let next = review::decision_beside(review, view.state().seq(), Direction::OldestFirst)?
        .with_sentences()
        .map(|decision| decision.id);
    let step = |to: Option<_>, key: &str, text: &str| {
        html! {
            @match to {
                Some(seq) => a.button href=(view.here(&[("at", &seq)])) data-key=(key) title={"Key: " (key)} { (text) },
                None => span.button.off { (text) },
            }
        }
    };
    let range = |length: Millis| match view.is_past {
        true => view.here(&[("from", &(time - Millis(length.0 / 2))), ("to", &(time + Millis(length.0 / 2)))]),
        false => view.here(&[("from", &format!("{} ago", length.rounded())), ("to", &"")]),
    };
    Ok(html! {
        section #time .past[view.is_past] aria-label="Time" {
            .row {
                @if view.is_past {
                    strong.when { "The past: " (clock(time)) " UTC" }
                    a.button.primary href=(view.here(&[("at", &"")])) data-key="l" title="Key: l" { "Back to now" }
                } @else {
                    strong.when { (if review.is_live { "● Live: " } else { "End of the log: " }) (clock(time)) " UTC" }
                }
                @if !view.is_past && to < review.now {
                    a.badge.warn href=(view.here(&[("from", &""), ("to", &"")])) title="Go back to the last week" { "The range is in the past ✕" }
                }
                (step(previous, "[", "‹ Decision")) (step(next, "]", "Decision ›"))
                form {
                    (view.hidden(&["at"]))
                    input name="at" value=[view.text("at")] placeholder="Go to a time, or 2h ago" aria-label="Go to a moment"
                        data-key="t" title="A time such as 2026-01-31 09:30, a span such as 2h ago, or the number of an event";
                }
                span.ranges {
                    @for (name, length) in RANGES { a href=(range(length)) { (name) } }
                    a href=(view.here(&[("from", &review.latest().started()), ("to", &"")])) { "All" }
                    a href=(view.here(&[("at", &view.at().filter(|at| matches!(at, crate::api::When::Seq(_))).unwrap_or(time.into())), ("from", &from), ("to", &to)]))
                        title="An address that will always show this view" { "Permalink" }
                }
            }
            (track(view)?)
            @if let Some(own) = own {
                p.decision { a href=(view.link(&format!("/decisions/{}", own.id), &[])) { "Decision " (own.id) } ": " (own.summary) "." }
            }
        }
    })
}

fn track(view: &View<'_>) -> ApiResult<Markup> {
    let (review, (from, to)) = (view.review, (view.from.time, view.to.time));
    let counts = review::preemption_counts(review, view.from, view.to, BARS)?;
    let (most, width) = (counts.iter().copied().max().unwrap_or(0).max(1) as f64, 1.0 / BARS as f64);
    let (changes, gaps) = (
        review::latest_changes(review, view.from, view.to, MARKS)?.with_sentences(),
        review.gaps(from, to)?.with_sentences(),
    );
    Ok(html! {
        .track {
            svg aria-label="Preemptions and changes over the range" {
                @for gap in &gaps {
                    @let (left, right) = (view.place(gap.from).max(0.0), view.place(gap.to).min(1.0));
                    rect.gap x=(percent(left)) width=(percent((right - left).max(0.002))) y="14" height="30" {}
                }
                @for (index, bar) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
                    @let height = (2.0 + 26.0 * *bar as f64 / most).round();
                    rect.bar x=(percent(index as f64 * width)) width=(percent(width * 0.8)) y=(44.0 - height) height=(height) {}
                }
                line.axis x1="0" x2="100%" y1="44" y2="44" {}
                (time_axis((from, to), 58))
                @for change in &changes {
                    a href=(view.here(&[("at", &change.seq)])) aria-label=(change.summary) {
                        title { (clock(change.time)) ": " (change.summary) }
                        text.change x=(percent(view.place(change.time))) y="11" { "◆" }
                    }
                }
            }
            input #scrub type="range" min=(from.0) max=(to.0) step="any" value=(view.moment.time.clamp(from, to).0) aria-label="Moment";
        }
        p.legend {
            span { (clock(from)) " to " (clock(to)) }
            span { span.key.bar {} (count(counts.iter().sum(), "preemption")) }
            span { span.change { "◆ " } (count(changes.len(), "change")) @if changes.len() == MARKS { ", the latest" } }
            @if !gaps.is_empty() { span { span.key.gap {} "the record may be incomplete" } }
        }
    })
}
