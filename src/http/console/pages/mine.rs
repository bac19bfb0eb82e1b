//! One researcher's or one team's own page: the line, what runs, and what each preemption cost.

use maud::{Markup, html};

use crate::{
    api::{MAX_LIMIT, WorkloadView, WorkloadsQuery},
    http::{
        console::{PageContext, links, listing::Listing, parts, tables},
        problem::{ApiError, ApiResult},
    },
    model::{Kind, Phase, ResourceName, Submission},
    render::{AddSentences, tables::cells},
    review::{self, Run, RunPreemption},
    simulate::estimate_in_list,
};

/// Renders the workloads of the token's namespaces, or of the namespace and the owner that the address names.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    let is_somebody =
        view.review.visibility.namespaces().is_some() || view.text("namespace").or(view.text("owner")).is_some();
    let lists = if is_somebody {
        view.attempt(lists(view))
    } else {
        parts::empty("Your token is for every namespace. Name a namespace or an owner.")
    };
    Ok(html! {
        h1 { "My jobs" }
        form.fields {
            (view.hidden(&["namespace", "owner", "resource"]))
            (parts::input(view, "Namespace", "namespace", "any"))
            (parts::input(view, "Owner", "owner", "any"))
            (parts::resource_choice(view, &view.resource()?))
            button { "Show" }
        }
        (lists)
    })
}

fn lists(view: &PageContext<'_>) -> ApiResult<Markup> {
    if let Some(namespace) = view.text("namespace") {
        let mut local_queues = view.state().objects().of_kind(Kind::LocalQueue);
        let has_queue = local_queues.any(|local| local.key.name.split('/').next() == Some(namespace));
        if !has_queue && view.state().workloads().iter().all(|workload| workload.key().namespace() != namespace) {
            view.review.visibility.check_namespace(namespace)?;
            return Err(ApiError::in_field(
                "namespace",
                format!("{namespace} has no LocalQueue and no workload at this moment"),
            ));
        }
    }
    let query = WorkloadsQuery {
        at: view.at(),
        namespace: view.text("namespace").map(Into::into),
        owner: view.text("owner").map(Into::into),
        estimate: Some(true),
        limit: Some(MAX_LIMIT),
        next: view.get("continue")?,
        ..WorkloadsQuery::default()
    };
    let mut live = review::workloads(view.review, &query)?;
    estimate_in_list(view.review, view.forecasts, &mut live)?;
    let live = live.with_sentences();
    let (mut waiting, running): (Vec<_>, Vec<_>) =
        live.items.into_iter().partition(|item| item.phase == Phase::Pending);
    waiting.sort_by_key(|item| (item.claim.is_none(), item.place.unwrap_or(usize::MAX)));
    Ok(html! {
        (parts::more(view, MAX_LIMIT, live.next.as_ref()))
        h2 { "Waiting" }
        (line(view, &waiting))
        h2 { "Running" }
        (tables::workloads(view, "running", &running).time("Stops by", |item| item.stop_by.or(item.runs_until)).draw("Nothing runs."))
        h2 { "What each preemption in the range cost" }
        (costs(view, &query, &view.resource()?)?)
    })
}

fn line(view: &PageContext<'_>, waiting: &[WorkloadView]) -> Markup {
    tables::workloads(view, "waiting", waiting)
        .number("Place in line", |item| item.place.map(|place| place as f64))
        .words("Estimated start", |item| cells::estimated_start(item, view.moment.time))
        .draw("Nothing waits.")
}

fn costs(view: &PageContext<'_>, query: &WorkloadsQuery, resource: &ResourceName) -> ApiResult<Markup> {
    let runs = review::runs(view.review, view.from, view.to)?;
    let own =
        runs.items.iter().rev().filter_map(|run| Some((run, run.submission.as_deref()?, run.preemption.as_ref()?)));
    let mut rows: Vec<(&Run, &Submission, &RunPreemption)> =
        own.filter(|(_, submission, _)| review::selects(query, submission, None)).collect();
    rows.sort_by_key(|(.., preemption)| std::cmp::Reverse(preemption.seq));
    let listing = Listing::new(view, "costs", "preemption", &rows)
        .moment("Time", |(.., preemption)| (preemption.time, preemption.seq))
        .workload("Workload", |(_, submission, preemption)| (&submission.key, preemption.seq))
        .preemptor(|(.., preemption)| (&preemption.preempted, preemption.seq))
        .duration("Unsaved, at most", |(.., preemption)| Some(preemption.unsaved_time))
        .hours(&format!("In hours of {resource}"), resource, |(run, ..)| run.unsaved_hours(resource))
        .duration("Ran again after", |(.., preemption)| Some(preemption.admitted_again? - preemption.time))
        .extra("", |(.., preemption)| links::decision(view, &preemption.preempted.decision, &"Why"));
    Ok(
        html! { (parts::runs_cut_short(view, &runs)) (listing.draw("None of these workloads was preempted in this range.")) },
    )
}
