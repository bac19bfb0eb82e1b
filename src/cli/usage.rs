//! `fairlog usage`.

use anyhow::Result;
use clap::{Args, ValueEnum};
use serde_json::Value;

use super::{
    client::Client,
    output::{Format, Output, Shown, print, table},
    review::Between,
    summary::{hours, turnaround, wait},
};

#[derive(Args)]
pub struct Usage {
    #[command(flatten)]
    between: Between,
    /// Any of queue, cohort, namespace, localQueue, flavor and label:KEY [default: queue]
    #[arg(long, value_name = "DIMENSIONS")]
    by: Vec<String>,
    /// Also split by the calendar
    #[arg(long, value_parser = ["day", "week", "month"])]
    per: Option<String>,
    /// For times without an offset, for --per, and for the times shown [default: UTC]
    #[arg(long, value_name = "ZONE", alias = "tz")]
    time_zone: Option<String>,
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    output: UsageOutput,
}

#[derive(Clone, Copy, ValueEnum)]
enum UsageOutput {
    Text,
    Json,
    Csv,
}

impl Usage {
    pub fn run(self, client: &Client) -> Result<()> {
        let is_split = self.per.is_some();
        let query = self.between.query().list("by", &self.by).with("per", self.per).with("timeZone", self.time_zone);
        let format = match self.output {
            UsageOutput::Csv => return print(&client.get_text("/v1/usage", &query.with("format", Some("csv")))?),
            UsageOutput::Json => Format::Json,
            UsageOutput::Text => Format::Text,
        };
        Output { format }.show(&client.get("/v1/usage", &query)?, |usage| text(usage, is_split))
    }
}

/// Two tables for each resource that was used.
fn text(usage: &Value, is_split: bool) -> String {
    let by: Vec<String> = usage["by"].items().iter().map(Shown::text).collect();
    let mut parts =
        vec![format!("From {} to {} ({}).", usage["from"].text(), usage["to"].text(), usage["timeZone"].text())];
    for (resource, total) in usage["total"]["resources"].members() {
        let row = |it: &Value| {
            let own = &it["resources"][resource];
            let day = is_split.then(|| it["from"].text().chars().take(10).collect());
            let group = by
                .iter()
                .map(|dimension| if it["group"].is_null() { "(all)".into() } else { it["group"][dimension].text() });
            let figures =
                ["nominalHours", "usedHours", "unusedHours", "borrowedHours", "preemptedHours", "unsavedHours"]
                    .map(|field| hours(resource, &own[field]));
            let rest = [
                wait(it, "medianSeconds"),
                wait(it, "p95Seconds"),
                wait(it, "longestSeconds"),
                turnaround(it, "p95Seconds"),
                own["fairnessError"].percent(),
            ];
            day.into_iter().chain(group).chain(figures).chain(rest).collect()
        };
        let titles: Vec<String> = is_split
            .then(|| "FROM".into())
            .into_iter()
            .chain(by.iter().map(|dimension| dimension.to_uppercase()))
            .collect();
        let figures = [
            "NOMINAL",
            "USED",
            "UNUSED",
            "BORROWED",
            "PREEMPTED",
            "UNSAVED",
            "WAIT: MEDIAN",
            "P95",
            "LONGEST",
            "P95 TO FINISH",
            "FAIRNESS ERROR",
        ];
        let header: Vec<&str> = titles.iter().map(String::as_str).chain(figures).collect();
        let rows =
            usage["items"].items().iter().filter(|it| it["resources"][resource].is_object()).chain([&usage["total"]]);
        parts.push(format!("Hours of {resource}\n{}", table(&header, rows.map(row))));

        let size = |it: &Value| {
            vec![
                format!("up to {}", it["upTo"].figure()),
                it["count"].text(),
                it["medianSeconds"].seconds(),
                it["p95Seconds"].seconds(),
                it["longestSeconds"].seconds(),
            ]
        };
        let sizes = total["waitsBySize"].items();
        parts.extend(
            (!sizes.is_empty())
                .then(|| table(&["JOB SIZE", "STARTED", "WAIT: MEDIAN", "P95", "LONGEST"], sizes.iter().map(size))),
        );
    }
    parts.join("\n\n")
}
