//! The range played again under other manifests, beside what happened.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::{parts, reports::used_hours, view::View};
use crate::{
    api::{Baseline, SimulationSummary, Span, UsageRow, WhatIfAnswer},
    http::problem::{ApiError, ApiResult},
    model::{ResourceName, Seq, parse::read_manifests},
    render::{
        AddSentences,
        words::{count, listed},
    },
    review::{self, PreemptionCost, WorkKept},
    simulate::{Alternative, WhatIfRequest, what_if},
};

const CHANGES_OFFERED: usize = 12;
const QUEUES_SHOWN: usize = 40;
const EXAMPLE: &str =
    "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nfairSharing: {strategy: Borrowing}";

type Measure<'a> = &'a dyn Fn(&UsageRow) -> String;

pub(super) fn page(view: &View<'_>) -> ApiResult<Markup> {
    let left_out = view.text("without").into_iter().flat_map(|list| list.split(','));
    let without: Vec<Seq> = left_out
        .map(|seq| seq.parse().map(Seq).map_err(|error| ApiError::in_field("without", error)))
        .collect::<Result<_, _>>()?;
    let mut changes = review::latest_changes(view.review, view.from, view.to, CHANGES_OFFERED)?.with_sentences();
    changes.reverse();
    let is_asked = !without.is_empty() || view.text("manifests").is_some() || view.text("play").is_some();
    Ok(html! {
        h1 { "What if" }
        @if is_asked { (answer(view, &without).unwrap_or_else(|error| parts::failure(&error.detail))) h2 { "Ask another" } } @else {
            p { "Play the range again, with every recorded job, under other manifests or without a change. The log is untouched." }
        }
        form.fields {
            (view.hidden(&["from", "to", "without", "manifests", "checkpoint", "resource", "play"]))
            (parts::range_fields(view))
            (parts::input(view, "Preempted jobs go back to a checkpoint of every", "checkpoint", "such as 30m"))
            (parts::resource_choice(view, &view.resource()?))
            @if !changes.is_empty() {
                fieldset.wide { legend { "Leave out" } @for change in &changes {
                    label.choice {
                        input type="checkbox" name="without" value=(change.seq) checked[without.contains(&change.seq)];
                        span { (parts::clock(change.time)) ": " (change.summary) }
                    }
                } }
            }
            label.wide { "Manifests to apply at the start" textarea name="manifests" rows="6" spellcheck="false" placeholder=(EXAMPLE) { (view.text("manifests").unwrap_or_default()) } }
            button.primary name="play" value="1" { "Play it again" }
        }
    })
}

fn answer(view: &View<'_>, without: &[Seq]) -> ApiResult<Markup> {
    let manifests = view.text("manifests").map(read_manifests).transpose()?;
    let ((changes, patches), warnings) = manifests.map(|it| (it.value.into_changes(), it.warnings)).unwrap_or_default();
    let keeps = view.get("checkpoint")?.map_or(WorkKept::Everything, |Span(span)| WorkKept::Checkpoints(span));
    let ((from, to), alternatives) =
        (view.span(), vec![Alternative { name: "what-if".into(), changes, patches, without: without.into() }]);
    crate::store::throttle::throttle_this_thread();
    let answer = what_if(
        view.review,
        &WhatIfRequest { from, to, alternatives, penalty: PreemptionCost { keeps, ..PreemptionCost::default() } },
    )?
    .with_sentences();
    let (WhatIfAnswer { actual, baseline, policies, gaps, .. }, resource) = (&answer, view.resource()?);
    let outcome = policies.first().ok_or_else(ApiError::bug)?;
    let unchanged = baseline.as_ref().map(|it| &it.unchanged).or(policies.get(1).map(|it| &it.summary));
    let columns: Vec<&SimulationSummary> = [actual].into_iter().chain(unchanged).chain([&outcome.summary]).collect();
    let compared = unchanged.unwrap_or(actual);
    Ok(html! {
        (parts::gaps(gaps))
        @for warning in &warnings { p.notice { (warning) } }
        @for note in &outcome.divergence.notes { p.notice { (note) "." } }
        @for change in outcome.changes.iter().filter(|change| !change.fields.is_empty()) {
            p { "The what-if changes " (change.object) ": " (listed(change.fields.iter().map(crate::render::sentences::field_change))) "." }
        }
        p.lead {
            @if outcome.divergence.diverged_workloads == 0 { "No workload would have fared differently." } @else {
                "There would have been " strong { (count(outcome.summary.total.usage.preemptions, "preemption")) }
                " instead of " (compared.total.usage.preemptions) "."
                @if baseline.is_none() { " " (count(outcome.divergence.diverged_workloads, "workload")) " would have fared differently." }
            }
        }
        @if let Some(baseline) = baseline { (model_error(baseline, &resource)) }
        (comparison(&columns, &resource))
        (pools(&columns))
    })
}

fn model_error(Baseline { agreement, not_modelled, not_in_kueue, .. }: &Baseline, resource: &ResourceName) -> Markup {
    html! {
        p {
            "Compare the what-if with " em { "unchanged" } ", which is fairlog's model of Kueue. That agrees with the record in "
            (parts::part(agreement.waits)) " of first waits and " (parts::part(agreement.hours.get(resource).copied())) " of hours."
        }
        @if !not_modelled.is_empty() { p.notice { "Not modelled: " (listed(not_modelled)) "." } }
        @if !not_in_kueue.is_empty() { p.notice { "Kueue itself lacks " (listed(not_in_kueue)) "." } }
    }
}

fn comparison(columns: &[&SimulationSummary], resource: &ResourceName) -> Markup {
    let own = |row: &UsageRow| row.resources.get(resource).cloned().unwrap_or_default();
    let knows_losses = columns.iter().any(|it| own(&it.total.usage).lost_hours.0 > 0.0);
    let measures: [(String, Measure<'_>); 5] = [
        (format!("Hours of {resource}"), &|row| parts::hours(Some(used_hours(row, resource)))),
        ("Preemptions".into(), &|row| row.preemptions.to_string()),
        ("p95 wait".into(), &|row| parts::wait(&row.waits, row.waits.p95_seconds)),
        (if knows_losses { "Lost hours" } else { "Unsaved hours at risk" }.into(), &|row| {
            parts::hours(Some(if knows_losses { own(row).lost_hours } else { own(row).unsaved_hours }))
        }),
        ("Fairness error".into(), &|row| parts::part(own(row).fairness_error)),
    ];
    let row_of = |summary: &SimulationSummary, queue: Option<&String>| match queue {
        None => summary.total.usage.clone(),
        Some(queue) => summary.queues.get(queue).map(|it| it.usage.clone()).unwrap_or_default(),
    };
    let mut queues: Vec<&String> =
        columns.iter().flat_map(|it| it.queues.keys()).collect::<BTreeSet<_>>().into_iter().collect();
    let most = |queue| columns.iter().map(|it| used_hours(&row_of(it, Some(queue)), resource).0.abs().to_bits()).max();
    queues.sort_by_cached_key(|queue| std::cmp::Reverse(most(*queue)));
    html! {
        .scroll tabindex="0" { table.sides {
            thead {
                tr { th rowspan="2" { "Queue" } @for (title, _) in &measures { th.group colspan=(columns.len()) { (title) } } }
                tr { @for _ in &measures { @for (index, it) in columns.iter().enumerate() { th.number.group[index == 0] { (it.name) } } } }
            }
            tbody { @for queue in [None].into_iter().chain(queues.iter().copied().take(QUEUES_SHOWN).map(Some)) { tr {
                th scope="row" { (queue.map_or("All", |queue| queue)) }
                @for (_, measure) in &measures {
                    @let values: Vec<String> = columns.iter().map(|it| measure(&row_of(it, queue))).collect();
                    @for (index, value) in values.iter().enumerate() {
                        td.number.group[index == 0].differs[index + 1 == values.len() && *value != values[index - 1]] { (value) }
                    }
                }
            } } }
        } }
        (parts::cut_short(QUEUES_SHOWN, queues.len(), "that used most"))
    }
}

fn pools(columns: &[&SimulationSummary]) -> Markup {
    let levels = columns
        .iter()
        .flat_map(|it| &it.pools)
        .flat_map(|(pool, levels)| levels.keys().map(move |level| (pool, level)));
    let rows = html! {
        @for (pool, level) in levels.collect::<BTreeSet<_>>() { tr {
            td { (pool) " / " (level) }
            @for it in columns { td.number { (parts::hours(it.pools.get(pool).and_then(|levels| Some(levels.get(level)?.mean_limit)))) } }
        } }
    };
    let titles: Vec<String> =
        ["Level".into()].into_iter().chain(columns.iter().map(|it| format!("#{}", it.name))).collect();
    html! { @if !rows.0.is_empty() { h2 { "Mean limits in pools" } (parts::table(&titles.iter().map(String::as_str).collect::<Vec<_>>(), &rows)) } }
}
