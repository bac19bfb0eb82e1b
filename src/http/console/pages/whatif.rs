//! The page What if: the range played again under other manifests, beside what happened.

use std::ops::RangeInclusive;

use maud::{Markup, html};

use crate::{
    api::{Baseline, PolicyOutcome, ReasonCount, SimulationSummary, Span, WhatIfAnswer},
    http::{
        console::{PageContext, listing::Listing, parts, posted, tables::apply_summary},
        problem::{ApiError, ApiResult},
    },
    model::{
        Millis, ResourceName, Seq,
        parse::{Checked, Manifests, read_what_if_manifests},
    },
    render::{
        AddSentences,
        html::table::cell_text,
        sentences::field_change,
        tables::{self, cells::percent},
        words::{count, listed, some_of},
    },
    review::{self, Apply, PreemptionCost, WorkKept},
    simulate::{Alternative, BuiltInPolicy, WhatIfRequest, what_if},
};

const CHANGES_OFFERED: usize = 12;
/// The most applies that an address may leave out.
const MAX_LEFT_OUT: usize = 200;
/// The choice that puts no built-in policy in force.
const OWN_POLICY: &str = "as it was";
const EXAMPLE: &str =
    "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nfairSharing: {strategy: Borrowing}";

/// The answer to the what-if that the address asks, if it asks one, above a form to ask another.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    view.review.visibility.check_unconfined()?;
    let is_asked =
        ["without", "policy", "manifests", posted::PARAMETER, "play"].iter().any(|key| view.text(key).is_some());
    let answer = is_asked.then(|| view.attempt(play(view)));
    Ok(html! {
        h1 { "What if" }
        @if let Some(answer) = answer {
            (answer)
            h2 { "Ask another" }
        } @else {
            p {
                "Play the range again, with every recorded job, under other manifests or without a change. "
                "The log is untouched."
            }
        }
        (question_form(view)?)
    })
}

/// The events that the address leaves out. Each is a number, or the first and the last of an apply, as in `12-40`.
fn left_out(view: &PageContext<'_>) -> ApiResult<Vec<RangeInclusive<Seq>>> {
    let read = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let seq = |number: &str| number.trim().parse().map(Seq).map_err(|error| ApiError::in_field("without", error));
        Ok(seq(first)?..=seq(last)?)
    };
    let list: Vec<&str> = view.text("without").into_iter().flat_map(|list| list.split(',')).collect();
    if list.len() > MAX_LEFT_OUT {
        return Err(ApiError::in_field("without", format!("leave out at most {MAX_LEFT_OUT} changes")));
    }
    list.into_iter().map(read).collect()
}

/// The part of an apply that lies among some events. `None` if none of them changes an object.
fn apply_within(view: &PageContext<'_>, events: &RangeInclusive<Seq>) -> ApiResult<Option<Apply>> {
    let Some(mut apply) = review::latest_applies(view.review, events.clone(), 1, usize::MAX)?.pop() else {
        return Ok(None);
    };
    apply.changes.retain(|change| events.contains(&change.seq));
    Ok(Some(Apply { events: events.clone(), objects: apply.changes.len(), ..apply }))
}

/// The latest applies of the range, and any others that the question leaves out, each with the events that it stands for.
fn offered_changes(view: &PageContext<'_>, left_out: &[RangeInclusive<Seq>]) -> ApiResult<Vec<Apply>> {
    let mut offered = review::latest_applies(view.review, view.from.seq.next()..=view.to.seq, CHANGES_OFFERED, 1)?;
    for events in left_out {
        if offered.iter().all(|apply| apply.events != *events) {
            offered.extend(apply_within(view, events)?);
        }
    }
    offered.sort_by_key(|apply| *apply.events.start());
    Ok(offered)
}

fn question_form(view: &PageContext<'_>) -> ApiResult<Markup> {
    let left_out = left_out(view).unwrap_or_default();
    let offered = offered_changes(view, &left_out)?;
    let policies = [OWN_POLICY].into_iter().chain(BuiltInPolicy::ALL.map(BuiltInPolicy::name));
    Ok(html! {
        form.fields method="post" action="/whatif" {
            (view.hidden(&["without", "policy", "manifests", posted::PARAMETER, "checkpoint", "resource", "play"]))
            (parts::select("Policy", "policy", view.text("policy").unwrap_or(OWN_POLICY), policies))
            (parts::input(view, "Preempted jobs go back to a checkpoint of every", "checkpoint", "such as 30m"))
            (parts::resource_choice(view, &view.resource()?))
            @if !offered.is_empty() {
                fieldset.wide {
                    legend { "Leave out" }
                    @for apply in &offered {
                        label.choice {
                            input type="checkbox" name="without" value={(apply.events.start()) "-" (apply.events.end())}
                                checked[left_out.contains(&apply.events)];
                            span { (view.clock(apply.time)) ": " (apply_summary(apply)) }
                        }
                    }
                    @if offered.len() >= CHANGES_OFFERED {
                        p.hint { "These are the latest. " a href=(view.link("/diff", &[])) { "Diff" } " has a button for each change." }
                    }
                }
            }
            label.wide {
                "Manifests to apply at the start"
                textarea name="manifests" rows="6" spellcheck="false" placeholder=(EXAMPLE) { (view.manifests().unwrap_or_default()) }
            }
            button.primary name="play" value="1" { "Play it again" }
        }
    })
}

/// Plays the what-if, and draws its answer.
fn play(view: &PageContext<'_>) -> ApiResult<Markup> {
    let Checked { value: manifests, warnings } = match view.manifests() {
        // Manifests are often copied out of an indented block.
        Some(text) => read_what_if_manifests(&textwrap::dedent(text))?,
        None if view.text(posted::PARAMETER).is_some() => {
            return Err(ApiError::in_field(
                "manifests",
                "they were too long for an address, and this daemon does not have them; paste them again",
            ));
        }
        None => Checked { value: Manifests::default(), warnings: Vec::new() },
    };
    let (mut without, mut applies) = (Vec::new(), Vec::new());
    for events in left_out(view)? {
        match apply_within(view, &events)? {
            Some(apply) => {
                without.extend(apply.changes.iter().map(|change| change.seq));
                applies.push(apply);
            }
            // The what-if itself says what is wrong with any other event.
            None => without.push(*events.start()),
        }
    }
    applies.sort_by_key(|apply| *apply.events.start());
    let keeps = match view.get("checkpoint")? {
        None => WorkKept::Everything,
        Some(Span(Millis::ZERO)) => return Err(ApiError::in_field("checkpoint", "this must be longer than 0s")),
        Some(Span(interval)) => WorkKept::Checkpoints(interval),
    };
    let (changes, patches) = manifests.into_changes();
    let built_in = if view.text("policy") == Some(OWN_POLICY) { None } else { view.get("policy")? };
    let (from, to) = view.span();
    let request = WhatIfRequest {
        from,
        to,
        alternatives: vec![Alternative {
            name: "what-if".into(),
            built_in,
            changes,
            patches,
            without,
            ..Alternative::default()
        }],
        cost: PreemptionCost { keeps, ..PreemptionCost::default() },
    };
    crate::store::throttle::throttle_this_thread();
    let answer = WhatIfAnswer { warnings, ..what_if(view.review, &request)? }.with_sentences();
    draw_answer(view, &answer, &applies, &view.resource()?)
}

fn draw_answer(
    view: &PageContext<'_>,
    answer: &WhatIfAnswer,
    left_out: &[Apply],
    resource: &ResourceName,
) -> ApiResult<Markup> {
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
    let compared = unchanged.unwrap_or(&answer.actual);
    let pools = tables::pool_comparison(&summaries);
    Ok(html! {
        (parts::gaps(view, &answer.gaps))
        @for apply in left_out { p { "It leaves out that " (apply_summary(apply)) "." } }
        (what_changed(view, outcome))
        @for warning in &answer.warnings { p.notice { (warning) } }
        @for note in &outcome.divergence.notes { p.notice { (note) "." } }
        (never_ran(&outcome.summary, compared))
        p.lead { (headline(answer, outcome, compared)) }
        @if let Some(baseline) = &answer.baseline { (model_error(baseline, resource)) }
        (comparison(view, &summaries, resource))
        @if !pools.rows.is_empty() {
            h2 { "Mean limits in pools" }
            (Listing::of_report(view, "pools", &pools).draw(""))
        }
    })
}

fn what_changed(view: &PageContext<'_>, outcome: &PolicyOutcome) -> Markup {
    let listing = Listing::new(view, "changed", "object", &outcome.changes)
        .text("Object", |change| &change.object)
        .text("Would be", |change| change.action.as_str())
        .words("Fields", |change| Vec::from_iter(change.fields.iter().map(field_change)).join(", "));
    html! { @if !outcome.changes.is_empty() { h2 { "What it changes" } (listing.draw("")) h2 { "What would have happened" } } }
}

/// Fewer preemptions are no gain if the jobs never ran, so this comes before any other figure.
fn never_ran(summary: &SimulationSummary, compared: &SimulationSummary) -> Markup {
    let started = |summary: &SimulationSummary| summary.total.usage.first_waits.count;
    let fewer = started(compared).saturating_sub(started(summary));
    html! {
        @if fewer > 0 {
            p.lead { strong { (count(fewer, "fewer job")) } " would have started in the range: " (started(summary)) " instead of " (started(compared)) "." }
        }
        @for ReasonCount { reason, count: jobs, examples } in &summary.never_fit {
            p.notice { (count(*jobs, "job")) " could never be admitted: " (reason) " (such as " (some_of(examples)) ")." }
        }
    }
}

fn headline(answer: &WhatIfAnswer, outcome: &PolicyOutcome, compared: &SimulationSummary) -> Markup {
    let diverged = outcome.divergence.diverged_workloads;
    let (would, did) = (&outcome.summary.total.usage, &compared.total.usage);
    let [would_wait, did_wait] = [would, did].map(|usage| tables::cells::p95(&usage.waits));
    html! {
        @if diverged == 0 { "No workload would have fared differently." } @else {
            @if would.preemptions != did.preemptions {
                "There would have been " strong { (count(would.preemptions, "preemption")) } " instead of " (did.preemptions)
            } @else if would_wait != did_wait {
                "The 95th percentile of the waits would have been " strong { (cell_text(&would_wait)) }
                " instead of " (cell_text(&did_wait))
            } @else {
                "The 95th percentile of the waits would have been the same, and so would the number of preemptions"
            }
            @if answer.baseline.is_some() { ", compared with " em { "unchanged" } }
            "."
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

/// All queues together under each policy, and then each, the busiest first. The what-if is highlighted where it differs.
fn comparison(view: &PageContext<'_>, summaries: &[&SimulationSummary], resource: &ResourceName) -> Markup {
    let most_hours = |queue: &str| {
        let under_each_policy =
            summaries.iter().filter_map(|summary| summary.queues.get(queue)?.usage.resources.get(resource));
        under_each_policy.map(|used| used.used_hours.0).fold(0.0, f64::max)
    };
    let mut queues = tables::queue_names(summaries);
    queues.sort_by(|left, right| most_hours(right).total_cmp(&most_hours(left)));
    let table = tables::policy_comparison(summaries, &queues, Some(resource));
    html! {
        (Listing::of_report(view, "comparison", &table).marking_differences(summaries.len()).draw(""))
        @if let Some(footnote) = table.footnote { p.hint { (footnote) } }
    }
}
