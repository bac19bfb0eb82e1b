//! The HTML around every page: the head, the navigation and the time control.

use maud::{DOCTYPE, Markup, html};

use super::{ConsolePage, PAGES, WHAT_IF, time_control::time_control, view::PageContext};
use crate::{
    http::{limits::WorkKind, problem::ApiResult},
    render::words::listed,
};

/// The parameters that say what a page is about.
const SUBJECTS: [&str; 6] = ["node", "pool", "name", "namespace", "owner", "queue"];

/// A whole HTML document, with the stylesheet and the script.
pub(super) fn document(title: &str, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · fairlog" }
                link rel="icon" href="/favicon.svg";
                link rel="stylesheet" href="/console.css";
                script src="/console.js" {}
            }
            body { (body) }
        }
    }
}

/// A whole document with the navigation and the time control above a page's content.
pub(super) fn around(page: ConsolePage, view: &PageContext<'_>, content: &Markup) -> ApiResult<Markup> {
    let follows_log = view.review.is_live
        && !view.is_past
        && !matches!(page.work, WorkKind::Report)
        && view.failure.borrow().is_none();
    let body = html! {
        a.skip href="#content" { "Skip to the content" }
        header {
            a.brand href=(view.link("/", &[])) { "fairlog" }
            details.folds open { summary { "Menu: " (page.section) } (menu(page.section, view)) }
        }
        (time_control(view, follows_log)?)
        main #content data-follows[follows_log] data-address=(view.with_lists(&[])) data-zone=(view.zone_name()) {
            @if let Some(namespaces) = view.review.visibility.namespaces() {
                p.hint { "Your token shows the workloads of " (listed(namespaces)) ". Of others, you see queues, shares and totals." }
            }
            (content)
        }
        div #tip role="tooltip" hidden {}
    };
    Ok(document(&title(page, view), &body))
}

fn menu(current: &str, view: &PageContext<'_>) -> Markup {
    let sees_all = view.review.visibility.namespaces().is_none();
    let is_offered = |page: &ConsolePage| !page.route.contains('{') && (sees_all || page.route != WHAT_IF.route);
    html! {
        .row {
            nav aria-label="Pages" {
                @for ConsolePage { route, section, .. } in PAGES.into_iter().filter(is_offered) {
                    a href=(view.link(route, &[])) aria-current=[(section == current).then_some("page")] { (section) }
                }
            }
            form action="/workloads" role="search" {
                (view.hidden_shared())
                input type="search" name="name" placeholder="Find a workload  /" aria-label="Find a workload" data-key="/";
            }
            button #theme type="button" title="Light or dark" aria-label="Light or dark" { "◐" }
            form method="post" action="/logout" { button { "Sign out" } }
        }
    }
}

/// The title tells the page from others in a browser's tabs and history.
fn title(page: ConsolePage, view: &PageContext<'_>) -> String {
    let subject = SUBJECTS.iter().find_map(|key| view.text(key));
    let name = match (view.path.strip_prefix("/workloads/"), view.path.strip_prefix("/decisions/"), subject) {
        (Some(workload), _, _) => workload.into(),
        (_, Some(id), _) => format!("Decision {id}"),
        (_, _, Some(subject)) => format!("{}: {subject}", page.section),
        _ => page.section.into(),
    };
    if view.is_past { format!("{name} at {}", view.clock(view.moment.time)) } else { name }
}
