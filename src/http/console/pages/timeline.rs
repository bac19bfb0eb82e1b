//! Who ran on which flavor when.

use std::collections::BTreeMap;

use maud::{Markup, html};

use crate::{
    http::{
        console::{PageContext, links, listing::Listing, palette::Palette, parts},
        problem::{ApiError, ApiResult},
    },
    model::{FlavorName, Kind, ObjectKey, QueueName, QuotaNodeKey, ResourceName, Submission, Time},
    render::{
        AddSentences,
        html::chart::{COLOURS, ChartSeries, SeriesStyle, chart, percent},
        tables::cells::optional,
    },
    review::{self, Run, Runs},
};

const FLAVORS_CHARTED: usize = 12;
/// A shorter run would be too thin to see.
const THINNEST_BAR: f64 = 0.004;

/// What one run held of the page's resource on one flavor.
struct FlavorRun<'a> {
    run: &'a Run,
    flavor: &'a FlavorName,
    amount: f64,
}

impl FlavorRun<'_> {
    fn queue(&self) -> &QueueName {
        &self.run.admission.cluster_queue
    }
}

/// Renders a chart of the queues on each flavor, and a bar for each run.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    let resource = view.resource()?;
    let runs = review::runs(view.review, view.from, view.to)?;
    let results = view.attempt(results(view, &runs, &resource));
    Ok(html! {
        h1 { "Who ran on which flavor" }
        form.fields {
            (view.hidden(&["flavor", "resource"]))
            (parts::input(view, "Flavor", "flavor", "any"))
            (parts::resource_choice(view, &resource))
            button { "Show" }
        }
        (parts::gaps(view, &view.review.gaps(view.from.time, view.to.time)?.with_sentences()))
        (parts::runs_cut_short(view, &runs))
        (results)
    })
}

fn results(view: &PageContext<'_>, runs: &Runs, resource: &ResourceName) -> ApiResult<Markup> {
    let mut by_flavor = by_flavor(runs, resource);
    if let Some(wanted) = view.get::<FlavorName>("flavor")? {
        let key = ObjectKey::new(Kind::ResourceFlavor, wanted.as_str()).map_err(|_| ApiError::bug())?;
        if !review::has_existed(view.review, &key)? {
            return Err(ApiError::in_field("flavor", format!("there is no such flavor as {wanted}")));
        }
        by_flavor.retain(|flavor, _| **flavor == wanted);
    }
    let busiest = busiest_queues(by_flavor.values().flatten(), runs.until);
    let palette = Palette::new(view, &busiest);
    let visible = by_flavor.values().flatten().filter_map(|held| Some((held, held.run.submission.as_deref()?)));
    let mut rows: Vec<(&FlavorRun<'_>, &Submission)> = visible.collect();
    rows.sort_by_key(|(held, _)| std::cmp::Reverse(held.run.from));
    let listing = Listing::new(view, "runs", "run", &rows)
        .text("Workload", |(_, submission)| &submission.key)
        .shown_as(|(_, submission)| links::workload_with_uid(view, &submission.key, submission.uid))
        .text("Owner", |(_, submission)| optional(submission.owner.as_ref()))
        .queue("Queue", |(held, _)| Some(held.queue()))
        .text("Flavor", |(held, _)| held.flavor)
        .number(resource.as_str(), |(held, _)| Some(held.amount))
        .time("From", |(held, _)| Some(held.run.from))
        .time("To", |(held, _)| held.run.to)
        .extra("In the range", |(held, _)| bar(view, held, &palette, runs.until));
    Ok(html! {
        @for (flavor, held) in by_flavor.iter().take(FLAVORS_CHARTED) {
            (chart(view.chart_frame(), &html! { (resource) " on " (flavor) }, 130, &bands(view, held, &busiest, &palette, runs.until)))
        }
        @if by_flavor.len() > FLAVORS_CHARTED {
            p.hint { "These are " (FLAVORS_CHARTED) " of " (by_flavor.len()) " flavors. Name another to see its chart." }
        }
        h2 { "Runs" }
        (parts::only_own(view, "the runs of your own workloads"))
        (listing.draw("There is no run to show in this range."))
        p.hint { "A run that began before the range is shown from the range's start. ▼ marks a preemption." }
    })
}

fn by_flavor<'a>(runs: &'a Runs, resource: &ResourceName) -> BTreeMap<&'a FlavorName, Vec<FlavorRun<'a>>> {
    let mut by_flavor = BTreeMap::<_, Vec<FlavorRun<'_>>>::new();
    for run in &runs.items {
        for (cell, _) in run.admission.usage().filter(|(cell, _)| cell.resource == *resource) {
            let held = by_flavor.entry(&cell.flavor).or_default();
            // Several pod sets of one run may be on the same flavor.
            if held.last().is_none_or(|last| !std::ptr::eq(last.run, run)) {
                held.push(FlavorRun { run, flavor: &cell.flavor, amount: run.amount(resource, Some(&cell.flavor)).0 });
            }
        }
    }
    by_flavor
}

/// The queues that get a colour of their own.
fn busiest_queues<'a>(runs: impl Iterator<Item = &'a FlavorRun<'a>>, until: Time) -> Vec<QuotaNodeKey> {
    let mut usage = BTreeMap::<&QueueName, f64>::new();
    for held in runs {
        *usage.entry(held.queue()).or_default() +=
            held.amount * (held.run.to.unwrap_or(until) - held.run.from).0 as f64;
    }
    let mut ranked = Vec::from_iter(usage);
    ranked.sort_by(|(_, left), (_, right)| right.total_cmp(left));
    ranked.into_iter().take(COLOURS).map(|(queue, _)| QuotaNodeKey::Queue(queue.clone())).collect()
}

/// What each of the busiest queues held at each point of the chart, and what all the others did.
fn bands(
    view: &PageContext<'_>,
    runs: &[FlavorRun<'_>],
    busiest: &[QuotaNodeKey],
    palette: &Palette,
    until: Time,
) -> Vec<ChartSeries> {
    let times = view.chart_frame().sample_times(until);
    let mut amounts = BTreeMap::<usize, Vec<f64>>::new();
    for held in runs {
        let band = busiest.iter().position(|node| node.name() == held.queue().as_str()).unwrap_or(busiest.len());
        let index_of = |time: Time| times.partition_point(|other| *other < time);
        let covered = index_of(held.run.from)..held.run.to.map_or(times.len(), index_of);
        let band = amounts.entry(band).or_insert_with(|| vec![0.0; times.len()]);
        band.get_mut(covered).into_iter().flatten().for_each(|amount| *amount += held.amount);
    }
    let series = amounts.into_iter().map(|(band, amounts)| {
        let (name, colour) = busiest.get(band).map_or(("others", COLOURS), |node| (node.name(), palette.of(node)));
        ChartSeries::new(name, colour, SeriesStyle::Stacked, times.iter().copied().zip(amounts))
    });
    series.collect()
}

fn bar(view: &PageContext<'_>, held: &FlavorRun<'_>, palette: &Palette, until: Time) -> Markup {
    let left = view.position(held.run.from).min(1.0 - THINNEST_BAR);
    let width = (view.position(held.run.to.unwrap_or(until)) - left).max(THINNEST_BAR);
    html! {
        svg.meter.span aria-hidden="true" {
            rect.quota width="100%" y="6" height="2" {}
            rect class={"c" (palette.of(&QuotaNodeKey::Queue(held.queue().clone())))} x=(percent(left)) width=(percent(width)) y="2" height="10" {}
            @if let Some(preemption) = &held.run.preemption { text.stop x=(percent(view.position(preemption.time))) y="6" { "▼" } }
        }
    }
}
