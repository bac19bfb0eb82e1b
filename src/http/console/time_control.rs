//! The control above every page, with which the reader chooses the moment, the range and the time zone.

use maud::{Markup, html};

use super::{links, parts, tables, view::PageContext};
use crate::{
    api::{DecisionView, When},
    http::problem::ApiResult,
    model::{Millis, Seq, Time},
    render::{
        AddSentences,
        html::chart::{percent, time_axis},
        tables::cells::optional,
        words::count,
    },
    review::{self, Apply, ReviewError},
    store::projections::Direction,
};

/// How many bars the histogram of preemptions has.
const BARS: usize = 120;
const CHANGES_MARKED: usize = 100;
const RANGES: [(&str, Millis); 4] =
    [("1h", Millis::HOUR), ("24h", Millis::DAY), ("7d", Millis::DAY.times(7)), ("30d", Millis::DAY.times(30))];
const FIELDS: [&str; 4] = ["at", "from", "to", "tz"];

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

/// The whole control: the moment, the buttons and fields that move it, and the track.
pub(super) fn time_control(view: &PageContext<'_>, follows_log: bool) -> ApiResult<Markup> {
    let decisions = NearbyDecisions::find(view)?;
    Ok(html! {
        section #time .past[view.is_past] aria-label="Time" {
            .row {
                (moment_label(view, follows_log))
                details.folds open {
                    summary { "Change" }
                    .row {
                        (step_button(view, decisions.previous, "[", "‹ Decision"))
                        (step_button(view, decisions.next, "]", "Decision ›"))
                        span.ranges {
                            @for (name, length) in RANGES { a href=(range_link(view, length)) { (name) } }
                            a href=(view.here(&[("from", &Seq(0)), ("to", &"")])) { "All" }
                            a href=(permalink(view)) title="An address that will always show this view" { "Permalink" }
                        }
                        span.hint.range { (view.clock(view.from.time)) " to " (view.clock(view.to.time)) }
                        (track(view)?)
                        (fields(view))
                    }
                }
            }
            @if let Some(apply) = apply_at_moment(view)? {
                p.decision { span.change { "◆ " } (links::sentence(view, &tables::apply_summary(&apply), view.state().seq())) "." }
            }
            @if let Some(DecisionView { id, summary, .. }) = &decisions.current {
                p.decision { (links::sentence(view, &format!("Decision {id}: {summary}."), *id)) }
            }
        }
    })
}

fn moment_label(view: &PageContext<'_>, follows_log: bool) -> Markup {
    let label = match (view.is_past, view.review.is_live) {
        (true, _) => "The past: ",
        (false, false) => "End of the log: ",
        (false, true) if follows_log => "● Live: ",
        (false, true) => "As of ",
    };
    html! {
        strong.when { (label) (view.clock(view.moment.time)) " " (view.zone_name()) }
        @if view.is_past {
            a.button.primary href=(view.here(&[("at", &"")])) data-key="l" title="Key: l" { "Back to now" }
        } @else if view.to.time < view.review.now {
            a.badge.warn href=(view.here(&[("from", &""), ("to", &"")])) title="Go back to the usual range" {
                "The range is in the past ✕"
            }
        }
    }
}

fn fields(view: &PageContext<'_>) -> Markup {
    html! {
        form.fields action=(view.path) title="A time such as 2026-01-31 09:30, a span such as 2h ago, or the number of an event" {
            (view.hidden(&FIELDS))
            @for (label, name, example, key) in [
                ("Moment", "at", "such as 2h ago".into(), Some("t")),
                ("From", "from", view.clock(view.from.time), None),
                ("To", "to", view.clock(view.to.time), None),
            ] {
                label { (label) input name=(name) value=[typed_in_zone(view, name)] placeholder=(example) data-key=[key]; (parts::fault(view, name)) }
            }
            label { "Time zone" input name="tz" value=[view.text("tz")] placeholder="UTC" list="zones"; (parts::fault(view, "tz")) }
            button { "Go" }
        }
    }
}

/// The text of a field. Links write times in UTC, and the field has them in the page's zone.
fn typed_in_zone(view: &PageContext<'_>, name: &str) -> Option<String> {
    let text = view.text(name)?;
    let local = |time: Time| view.zone.to_datetime(time.timestamp()).strftime("%F %T%.f").to_string();
    Some(text.parse().ok().filter(|_| text.ends_with('Z')).map_or(text.into(), local))
}

/// The change to objects that led to the page's moment, if the address names the moment by an event.
fn apply_at_moment(view: &PageContext<'_>) -> ApiResult<Option<Apply>> {
    let Some(When::Seq(seq)) = view.at() else { return Ok(None) };
    Ok(review::latest_applies(view.review, seq..=seq, 1, 1)?.pop())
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

/// The page's address without what changes over time: relative times, and the choice of the scarcest resource.
fn permalink(view: &PageContext<'_>) -> String {
    let at = view.at().filter(|at| matches!(at, When::Seq(_))).unwrap_or(view.moment.time.into());
    let (from, to) = view.span();
    let resource = optional(view.resource().ok());
    view.with_lists(&[("at", &at), ("from", &optional(from)), ("to", &optional(to)), ("resource", &resource)])
}

/// The range as a strip, with its preemptions, its changes to objects, its gaps, and a slider for the moment.
fn track(view: &PageContext<'_>) -> ApiResult<Markup> {
    let from = view.from.time;
    let to = view.to.time;
    let preemptions = review::preemption_counts(view.review, view.from, view.to, BARS)?;
    let applies = review::latest_applies(view.review, view.from.seq.next()..=view.to.seq, CHANGES_MARKED, 1)?;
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
                (time_axis(from, to, &view.zone, 58))
                @for apply in &applies {
                    @let summary = tables::apply_summary(apply);
                    a href=(view.here(&[("at", apply.events.end())])) aria-label=(summary) {
                        title { (view.clock(apply.time)) ": " (summary) }
                        text.change x=(percent(view.position(apply.time))) y="11" { "◆" }
                    }
                }
            }
            input #scrub type="range" min=(from.0) max=(to.0) step="any" value=(view.moment.time.clamp(from, to).0)
                aria-label="Moment";
        }
        p.legend {
            span { span.key.bar {} (count(preemptions.iter().sum(), "preemption")) }
            span {
                span.change { "◆ " }
                a href=(view.link("/diff", &[])) {
                    @if applies.len() == CHANGES_MARKED { "the latest " }
                    (count(applies.len(), "change"))
                }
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
