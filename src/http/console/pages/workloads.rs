//! Finds workloads by name or owner, or lists them by queue and phase.

use maud::{Markup, html};

use crate::{
    api::{WorkloadView, WorkloadsQuery},
    http::{
        console::{PageContext, parts, tables},
        problem::ApiResult,
    },
    model::{Kind, Phase},
    review::{self, SEARCH_DEPTH},
};

/// The most workloads that one page looks up. A finished one is put together from its events.
const MOST_LISTED: usize = 2000;
const FILTERS: [&str; 3] = ["name", "queue", "phase"];

/// Renders the two forms, and the workloads that the one in use finds.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    let results = view.attempt(match view.text("name") {
        Some(text) => search(view, text),
        None => list(view),
    });
    let phases = [""].into_iter().chain(Phase::ALL.iter().map(|phase| phase.as_str()));
    Ok(html! {
        h1 { "Workloads" }
        .row {
            form.fields {
                (view.hidden(&FILTERS))
                (parts::input(view, "Name or owner", "name", "a part of it"))
                button { "Search" }
            }
            form.fields {
                (view.hidden(&FILTERS))
                (parts::input(view, "Or list by queue", "queue", "any"))
                (parts::select("Phase", "phase", view.text("phase").unwrap_or_default(), phases))
                button { "List" }
            }
        }
        (parts::only_own(view, "your own workloads. The overview has the count of every queue"))
        (results)
    })
}

fn search(view: &PageContext<'_>, text: &str) -> ApiResult<Markup> {
    let keys = review::search_workloads(view.review, text, view.state(), MOST_LISTED)?;
    let workloads = review::workloads_with_names(view.review, &keys, view.state())?;
    Ok(html! {
        @if keys.len() >= MOST_LISTED { p.notice { "The search stopped at " (MOST_LISTED) " names. Type more of the name." } }
        (table(view, &workloads, "None was found up to this moment."))
        p.hint {
            "A part of a name is sought among the live workloads and the last " (SEARCH_DEPTH) " submissions, and a whole "
            "name among all. Each name is listed once, and its page has the earlier jobs of that name."
        }
    })
}

fn list(view: &PageContext<'_>) -> ApiResult<Markup> {
    if let Some(name) = view.text("queue") {
        let mut local_queues = view.state().objects().of_kind(Kind::LocalQueue);
        if !local_queues.any(|local| local.key.name.rsplit('/').next() == Some(name)) {
            super::preemptions::check_queue(view, "queue")?;
        }
    }
    let query = WorkloadsQuery {
        at: view.at(),
        queue: view.text("queue").map(Into::into),
        phase: view.get("phase")?,
        limit: Some(MOST_LISTED),
        next: view.get("continue")?,
        ..WorkloadsQuery::default()
    };
    let page = review::workloads(view.review, &query)?;
    let if_empty =
        "There are none to show at this moment. Search by name, choose the phase Finished, or go to another time.";
    Ok(html! { (parts::more(view, MOST_LISTED, page.next.as_ref())) (table(view, &page.items, if_empty)) })
}

fn table(view: &PageContext<'_>, workloads: &[WorkloadView], if_empty: &str) -> Markup {
    tables::workloads(view, "workloads", workloads)
        .number("Priority", |workload| Some(workload.priority.into()))
        .count("Runs", |workload| workload.attempt as usize)
        .draw(if_empty)
}
