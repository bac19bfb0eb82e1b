//! The HTML around every page: the head, the navigation and the timeline.

use maud::{DOCTYPE, Markup, html};

use super::{timeline::timeline, view::PageContext};
use crate::{http::problem::ApiResult, render::words::listed};

/// The entries of the navigation, each with its path.
const SECTIONS: [(&str, &str); 9] = [
    ("Overview", "/"),
    ("Shares", "/shares"),
    ("Preemptions", "/preemptions"),
    ("Workloads", "/workloads"),
    ("Diff", "/diff"),
    ("Audit", "/audit"),
    ("Usage", "/usage"),
    ("What if", "/whatif"),
    ("Pools", "/pools"),
];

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

/// A whole document with the navigation and the timeline above a page's content. `section` is marked as current.
pub(super) fn around(section: &str, view: &PageContext<'_>, content: &Markup) -> ApiResult<Markup> {
    let body = html! {
        a.skip href="#content" { "Skip to the content" }
        header {
            a.brand href=(view.link("/", &[])) { "fairlog" }
            nav aria-label="Pages" {
                @for (name, path) in SECTIONS {
                    a href=(view.link(path, &[])) aria-current=[(name == section).then_some("page")] { (name) }
                }
            }
            form action="/workloads" role="search" {
                @for key in ["at", "from", "to"] {
                    @if let Some(value) = view.text(key) { input type="hidden" name=(key) value=(value); }
                }
                input type="search" name="name" placeholder="Find a workload  /"
                    aria-label="Find a workload" data-key="/";
            }
            button #theme type="button" title="Light or dark" aria-label="Light or dark" { "◐" }
            form method="post" action="/logout" { button { "Sign out" } }
        }
        (timeline(view)?)
        main #content data-refresh[!view.is_past && view.path == "/"] {
            @if let Some(namespaces) = view.review.visibility.namespaces() {
                p.hint { "Your token shows the workloads of " (listed(namespaces)) ". Of others, you see queues, shares and totals." }
            }
            (content)
        }
        div #tip role="tooltip" hidden {}
    };
    let title =
        if view.is_past { format!("{section} at {}", view.moment.time.whole_seconds()) } else { section.into() };
    Ok(document(&title, &body))
}
