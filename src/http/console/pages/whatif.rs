//! The page What if: the range played again under other manifests, beside what happened.

use maud::{Markup, html};

use crate::{
    api::{Baseline, PolicyOutcome, SimulationSummary, Span, WhatIfAnswer},
    http::{
        console::{PageContext, parts},
        problem::{ApiError, ApiResult},
    },
    model::{
        Millis, ResourceName, Seq,
        parse::{Checked, Manifests, read_what_if_manifests},
    },
    render::{
        AddSentences,
        html::table::{cell_text, draw_table, draw_table_with},
        sentences::field_change,
        tables::{self, ColumnKind, cells::percent},
        words::{count, listed},
    },
    review::{self, PreemptionCost, WorkKept},
    simulate::{Alternative, WhatIfRequest, what_if},
};

const CHANGES_OFFERED: usize = 12;
const QUEUES_SHOWN: usize = 40;
const EXAMPLE: &str =
    "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nfairSharing: {strategy: Borrowing}";

/// The answer to the what-if that the address asks, if it asks one, above a form to ask another.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    view.review.visibility.check_unconfined()?;
    let without = changes_left_out(view)?;
    let form = question_form(view, &without)?;
    let is_asked = !without.is_empty() || view.text("manifests").is_some() || view.text("play").is_some();
    Ok(html! {
        h1 { "What if" }
        @if is_asked {
            (play(view, without).unwrap_or_else(|error| parts::failure(&error.detail)))
            h2 { "Ask another" }
        } @else {
            p {
                "Play the range again, with every recorded job, under other manifests or without a change. "
                "The log is untouched."
            }
        }
        (form)
    })
}

fn changes_left_out(view: &PageContext<'_>) -> ApiResult<Vec<Seq>> {
    let Some(list) = view.text("without") else { return Ok(Vec::new()) };
    list.split(',').map(|seq| seq.parse().map(Seq).map_err(|error| ApiError::in_field("without", error))).collect()
}

fn question_form(view: &PageContext<'_>, without: &[Seq]) -> ApiResult<Markup> {
    let changes = review::latest_changes(view.review, view.from, view.to, CHANGES_OFFERED)?.with_sentences();
    Ok(html! {
        form.fields {
            (view.hidden(&["from", "to", "without", "manifests", "checkpoint", "resource", "play"]))
            (parts::range_fields(view))
            (parts::input(view, "Preempted jobs go back to a checkpoint of every", "checkpoint", "such as 30m"))
            (parts::resource_choice(view, &view.resource()?))
            @if !changes.is_empty() {
                fieldset.wide { legend { "Leave out" } @for change in changes.iter().rev() {
                    label.choice {
                        input type="checkbox" name="without" value=(change.seq) checked[without.contains(&change.seq)];
                        span { (parts::clock(change.time)) ": " (change.summary) }
                    }
                } }
            }
            label.wide {
                "Manifests to apply at the start"
                textarea name="manifests" rows="6" spellcheck="false" placeholder=(EXAMPLE) {
                    (view.text("manifests").unwrap_or_default())
                }
            }
            button.primary name="play" value="1" { "Play it again" }
        }
    })
}

/// Plays the what-if, and draws its answer.
fn play(view: &PageContext<'_>, without: Vec<Seq>) -> ApiResult<Markup> {
    let Checked { value: manifests, warnings } = match view.text("manifests") {
        Some(text) => read_what_if_manifests(text)?,
        None => Checked { value: Manifests::default(), warnings: Vec::new() },
    };
    let keeps = match view.get("checkpoint")? {
        None => WorkKept::Everything,
        Some(Span(Millis::ZERO)) => return Err(ApiError::in_field("checkpoint", "this must be longer than 0s")),
        Some(Span(interval)) => WorkKept::Checkpoints(interval),
    };
    let (changes, patches) = manifests.into_changes();
    let (from, to) = view.span();
    let request = WhatIfRequest {
        from,
        to,
        alternatives: vec![Alternative { name: "what-if".into(), changes, patches, without, ..Alternative::default() }],
        cost: PreemptionCost { keeps, ..PreemptionCost::default() },
    };
    crate::store::throttle::throttle_this_thread();
    let answer = WhatIfAnswer { warnings, ..what_if(view.review, &request)? }.with_sentences();
    draw_answer(&answer, &view.resource()?)
}

fn draw_answer(answer: &WhatIfAnswer, resource: &ResourceName) -> ApiResult<Markup> {
    let outcome = answer.policies.first().ok_or_else(ApiError::bug)?;
    // Where today's rules would not repeat the log, a what-if is to be compared with a run that changes nothing.
    let unchanged = match &answer.baseline {
        Some(baseline) => Some(&baseline.unchanged),
        None => answer.policies.get(1).map(|policy| &policy.summary),
    };
    let summaries = match unchanged {
        Some(unchanged) => vec![&answer.actual, unchanged, &outcome.summary],
        None => vec![&answer.actual, &outcome.summary],
    };
    let pools = tables::pool_comparison(&summaries);
    Ok(html! {
        (parts::gaps(&answer.gaps))
        @for warning in &answer.warnings { p.notice { (warning) } }
        @for note in &outcome.divergence.notes { p.notice { (note) "." } }
        @for change in outcome.changes.iter().filter(|change| !change.fields.is_empty()) {
            p { "The what-if changes " (change.object) ": " (listed(change.fields.iter().map(field_change))) "." }
        }
        p.lead { (headline(answer, outcome, unchanged.unwrap_or(&answer.actual))) }
        @if let Some(baseline) = &answer.baseline { (model_error(baseline, resource)) }
        (comparison(&summaries, resource))
        @if !pools.rows.is_empty() {
            h2 { "Mean limits in pools" }
            (draw_table(&pools))
        }
    })
}

fn headline(answer: &WhatIfAnswer, outcome: &PolicyOutcome, compared: &SimulationSummary) -> Markup {
    let diverged = outcome.divergence.diverged_workloads;
    html! {
        @if diverged == 0 { "No workload would have fared differently." } @else {
            "There would have been " strong { (count(outcome.summary.total.usage.preemptions, "preemption")) }
            " instead of " (compared.total.usage.preemptions) "."
            @if answer.baseline.is_none() { " " (count(diverged, "workload")) " would have fared differently." }
        }
    }
}

/// How well fairlog's rules reproduce an observed log.
fn model_error(Baseline { agreement, not_modelled, not_in_kueue, .. }: &Baseline, resource: &ResourceName) -> Markup {
    html! {
        p {
            "Compare the what-if with " em { "unchanged" } ", which is fairlog's model of the cluster's scheduler. "
            "That agrees with the record in " (cell_text(&percent(agreement.waits))) " of first waits and "
            (cell_text(&percent(agreement.hours.get(resource).copied()))) " of hours."
        }
        @if !not_modelled.is_empty() { p.notice { "Not modelled: " (listed(not_modelled)) "." } }
        @if !not_in_kueue.is_empty() { p.notice { "These settings are fairlog's own, and the cluster's scheduler lacks them: " (listed(not_in_kueue)) "." } }
    }
}

/// The queues that used most under each policy. The what-if comes last, and is highlighted where it differs.
fn comparison(summaries: &[&SimulationSummary], resource: &ResourceName) -> Markup {
    let most_hours = |queue: &str| {
        let under_each_policy = summaries.iter().filter_map(|summary| summary.queues.get(queue));
        under_each_policy.map(|queue| queue.usage.used_hours(resource)).fold(0.0, f64::max)
    };
    let mut queues = tables::queue_names(summaries);
    queues.sort_by(|left, right| most_hours(right).total_cmp(&most_hours(left)));
    let table = tables::policy_comparison(summaries, &queues[..queues.len().min(QUEUES_SHOWN)], Some(resource));
    let highlighted = |row: usize, column: usize| {
        let is_what_if = (row + 1).is_multiple_of(summaries.len());
        let cell = &table.rows[row][column];
        let differs =
            is_what_if && table.columns[column].kind == ColumnKind::Number && *cell != table.rows[row - 1][column];
        differs.then(|| html! { td.number.differs { (cell_text(cell)) } })
    };
    html! {
        (draw_table_with(&table, highlighted))
        (parts::cut_short(QUEUES_SHOWN, queues.len(), "that used most"))
    }
}
