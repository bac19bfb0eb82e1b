//! Who used how much of one resource in the range.

use maud::{Markup, html};

use crate::{
    api::{RecordSource, UsageQuery},
    http::{
        console::{PageContext, listing::Listing, parts},
        problem::{ApiError, ApiResult},
    },
    model::{LabelKey, ResourceName},
    render::{
        AddSentences,
        tables::{self, TableBuilder, UsageGrouping},
    },
    review,
};

const GROUPINGS: [&str; 6] = ["queue", "cohort", "namespace", "localQueue", "flavor", "label"];

/// Renders the form and the report.
pub(in crate::http::console) fn page(view: &PageContext<'_>) -> ApiResult<Markup> {
    let resource = view.resource()?;
    let by = view.text("by").unwrap_or("queue");
    let report = view.attempt(report(view, by, &resource));
    Ok(html! {
        h1 { "Usage, in hours of " (resource) }
        form.fields {
            (view.hidden(&["by", "label", "resource"]))
            (parts::select("By", "by", by, GROUPINGS))
            (parts::input(view, "And by label", "label", "its key"))
            (parts::resource_choice(view, &resource))
            button { "Show" }
        }
        (report)
    })
}

fn report(view: &PageContext<'_>, by: &str, resource: &ResourceName) -> ApiResult<Markup> {
    let by = match (by, view.get::<LabelKey>("label")?) {
        ("label", None) => return Err(ApiError::in_field("label", "give the key of a label")),
        ("label", Some(key)) => format!("label:{key}"),
        (by, Some(key)) => format!("{by},label:{key}"),
        (by, None) => by.into(),
    };
    let (from, to) = view.span();
    let report =
        review::usage(view.review, &UsageQuery { from, to, by: Some(by), ..UsageQuery::default() })?.with_sentences();
    let mut table = tables::resource_usage(&report, resource, UsageGrouping::WholeSpan);
    // A download is read without the page, which gives the range and its gaps.
    if view.text("csv").is_some() {
        let rows = vec![&report; table.rows.len()];
        table = TableBuilder::extending(table, &rows)
            .text("From", |report| &report.from)
            .text("To", |report| &report.to)
            .text("Incomplete", |report| !report.gaps.is_empty())
            .build();
    }
    Ok(html! {
        (parts::gaps(view, &report.gaps))
        @if report.source == RecordSource::Simulated { p.hint { "These figures come from a simulation." } }
        (Listing::of_report(view, "usage", &table).with_total().draw("Nothing had quota or used any in this range."))
        p.hint {
            "Unused is a row's own quota that it did not use itself. Preempted is use in runs that ended in preemption, "
            "and Unsaved is the part of it after the last checkpoint. The fairness error compares the contested hours "
            "with a max-min fair share of what the row asked for; a negative one got too little. "
            "The time to finish is of the jobs that succeeded or failed. "
            (table.footnote.unwrap_or_default())
        }
    })
}
