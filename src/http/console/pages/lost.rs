//! The work that each team can have lost to preemption, over the range.

use std::collections::BTreeMap;

use maud::{Markup, html};

use crate::{
    http::{
        console::{PageContext, listing::Listing, palette::Palette, parts},
        problem::ApiResult,
    },
    model::{QueueName, QuotaNodeKey, ResourceName, Time},
    render::{
        AddSentences,
        html::chart::{COLOURS, ChartSeries, SeriesStyle, chart},
    },
    review::{self, Runs},
};

/// The preemptions of one queue's workloads.
struct QueueLosses<'a> {
    queue: &'a QueueName,
    /// When each was, with its unsaved hours.
    losses: Vec<(Time, f64)>,
}

impl QueueLosses<'_> {
    fn hours_until(&self, end: Time) -> f64 {
        self.losses.iter().filter(|(time, _)| *time <= end).fold(0.0, |sum, (_, hours)| sum + hours)
    }
}

/// Renders the running totals of the queues that lost most, and the totals of all.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    let resource = view.resource()?;
    let runs = review::runs(view.review, view.from, view.to)?;
    let queues = losses_by_queue(&runs, &resource);
    let listing = Listing::new(view, "queues", "queue", &queues)
        .queue("Queue", |losses| Some(losses.queue))
        .count("Preemptions", |losses| losses.losses.len())
        .shown_as(
            |losses| html! { a href=(view.link("/preemptions", &[("queue", losses.queue)])) { (losses.losses.len()) } },
        )
        .hours("Unsaved hours", &resource, |losses| Some(losses.hours_until(runs.until)))
        .hours("Most in one preemption", &resource, |losses| {
            losses.losses.iter().map(|(_, hours)| *hours).reduce(f64::max)
        });
    Ok(html! {
        h1 { "Work lost to preemption, in hours of " (resource) }
        p.hint { "This is the time since each victim's start or last checkpoint. A job that saves when it is told to stop loses less." }
        (parts::resource_form(view, &resource))
        (parts::gaps(view, &view.review.gaps(view.from.time, view.to.time)?.with_sentences()))
        (parts::runs_cut_short(view, &runs))
        @if !queues.is_empty() { (running_totals(view, &queues, runs.until)) }
        (listing.draw("Nothing was preempted in this range."))
    })
}

/// The queue that lost most comes first.
fn losses_by_queue<'a>(runs: &'a Runs, resource: &ResourceName) -> Vec<QueueLosses<'a>> {
    let mut by_queue = BTreeMap::<&QueueName, Vec<(Time, f64)>>::new();
    for run in &runs.items {
        if let (Some(preemption), Some(hours)) = (&run.preemption, run.unsaved_hours(resource)) {
            by_queue.entry(&run.admission.cluster_queue).or_default().push((preemption.time, hours));
        }
    }
    let mut queues: Vec<_> = by_queue.into_iter().map(|(queue, losses)| QueueLosses { queue, losses }).collect();
    // Floats without a sign are ordered like their bits.
    queues.sort_by_cached_key(|losses| std::cmp::Reverse(losses.hours_until(runs.until).to_bits()));
    queues
}

fn running_totals(view: &PageContext<'_>, queues: &[QueueLosses<'_>], until: Time) -> Markup {
    let shown = &queues[..queues.len().min(COLOURS)];
    let nodes: Vec<_> = shown.iter().map(|losses| QuotaNodeKey::Queue(losses.queue.clone())).collect();
    let palette = Palette::new(view, &nodes);
    let times = view.chart_frame().sample_times(until);
    let line = |(losses, node): (&QueueLosses<'_>, _)| {
        let points = times.iter().map(|time| (*time, losses.hours_until(*time)));
        ChartSeries::new(losses.queue, palette.of(node), SeriesStyle::Solid, points)
    };
    let title = html! {
        "Unsaved hours since the start of the range "
        @if shown.len() < queues.len() { span.hint { "the " (shown.len()) " queues that lost most, of " (queues.len()) } }
    };
    chart(view.chart_frame(), &title, 220, &Vec::from_iter(shown.iter().zip(&nodes).map(line)))
}
