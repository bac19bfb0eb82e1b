//! `fairlog shares`, and the tables of queues and cohorts.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::Args;
use serde_json::Value;

use super::{
    client::{Client, Query},
    output::{Output, Shown, table},
};
use crate::{
    api::When,
    model::{Figure, QuotaNodeKey},
    render::words,
};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const CHART_WIDTH: usize = 48;
const SERIES_PER_PAGE: usize = 20;

#[derive(Args)]
pub struct Shares {
    /// Only these: ClusterQueue/NAME, Cohort/NAME, or the name of a queue
    nodes: Vec<QuotaNodeKey>,
    /// A time, a sequence number, or a span such as '2h ago'
    #[arg(long, value_name = "WHEN", conflicts_with_all = ["from", "to", "step"])]
    at: Option<When>,
    /// Show the history from this moment
    #[arg(long, value_name = "WHEN")]
    from: Option<When>,
    /// Show the history up to this moment
    #[arg(long, value_name = "WHEN")]
    to: Option<When>,
    /// Show the history as a row for each step
    #[arg(long, value_name = "DURATION")]
    step: Option<String>,
    /// Fold the history again with this half-life
    #[arg(long, value_name = "DURATION")]
    half_life: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Shares {
    pub fn run(self, client: &Client) -> Result<()> {
        let query = Query::default().list("node", &self.nodes).with("halfLife", self.half_life);
        if self.from.is_none() && self.to.is_none() && self.step.is_none() {
            return self.output.show(&client.list("/v1/shares", &query.with("at", self.at), None)?, |page| {
                share_table(page["items"].items())
            });
        }
        let for_people = if self.step.is_some() { points } else { chart };
        let query = query.with("from", self.from).with("to", self.to).with("step", self.step);
        self.output.show(
            &client.pages("/v1/shares/history", &query, &["series", "localQueues"], None, SERIES_PER_PAGE)?,
            for_people,
        )
    }
}

/// The nodes in the order of their trees, each with its name indented.
fn as_tree(nodes: &[Value]) -> Vec<(String, &Value)> {
    let listed: std::collections::BTreeSet<String> = nodes.iter().map(|node| node["node"].text()).collect();
    let mut children = BTreeMap::<String, Vec<&Value>>::new();
    for node in nodes.iter().rev() {
        children
            .entry(Some(node["parent"].text()).filter(|parent| listed.contains(parent)).unwrap_or_default())
            .or_default()
            .push(node);
    }
    let mut below =
        |name: &str, depth: usize| children.remove(name).into_iter().flatten().map(move |node| (depth, node));
    let (mut rows, mut stack) = (Vec::new(), below("", 0).collect::<Vec<_>>());
    while let Some((depth, node)) = stack.pop() {
        stack.extend(below(&node["node"].text(), depth + 1));
        rows.push((format!("{}{}", "  ".repeat(depth), node["node"].text()), node));
    }
    rows
}

fn share_cells(it: &Value) -> [String; 5] {
    [
        it["weightedShare"].share(),
        it["dominantResource"].text(),
        it["usage"].figures(),
        it["borrowing"].figures(),
        it["history"].figures(),
    ]
}

fn local_name(it: &Value) -> String {
    format!("LocalQueue/{}", it["localQueue"].text())
}

fn local_usage(usage: &Value) -> String {
    words::local_usage(Figure(usage.as_f64().unwrap_or(f64::INFINITY)))
}

/// A second table, where there are LocalQueues that are ordered by usage.
fn with_local_queues(nodes: String, header: &[&str], rows: Vec<Vec<String>>) -> String {
    if rows.is_empty() { nodes } else { format!("{nodes}\n\n{}", table(header, rows)) }
}

fn share_table(nodes: &[Value]) -> String {
    let rows = as_tree(nodes)
        .into_iter()
        .map(|(name, it)| [name, it["weight"].text()].into_iter().chain(share_cells(it)).collect());
    let local = nodes.iter().flat_map(|node| {
        node["localQueues"].items().iter().map(|it| {
            vec![
                local_name(it),
                node["name"].text(),
                it["weight"].text(),
                local_usage(&it["fairSharingUsage"]),
                it["usage"].figures(),
                it["consumed"].figures(),
            ]
        })
    });
    with_local_queues(
        table(&["NODE", "WEIGHT", "SHARE", "DOMINANT", "USAGE", "BORROWING", "HISTORY"], rows),
        &["LOCAL QUEUE", "QUEUE", "WEIGHT", "FAIR SHARING USAGE", "USAGE", "CONSUMED"],
        local.collect(),
    )
}

pub fn nodes(page: &Value) -> String {
    node_table(page["items"].items())
}

pub fn node_table(nodes: &[Value]) -> String {
    let row = |(name, it): (String, &Value)| {
        let counts = ["pending", "admitted", "stopping"].map(|phase| it["workloads"][phase].text());
        let status = it["inactive"].as_str().map_or("active".into(), |why| format!("inactive: {why}"));
        [name]
            .into_iter()
            .chain(counts)
            .chain([it["weightedShare"].share(), it["usage"].figures(), it["quota"].figures(), status])
            .collect()
    };
    table(
        &["NODE", "PENDING", "ADMITTED", "STOPPING", "SHARE", "USAGE", "QUOTA", "STATUS"],
        as_tree(nodes).into_iter().map(row),
    )
}

pub fn node(node: &Value) -> String {
    let row = |it: &Value| {
        let figures = ["nominalQuota", "quota", "usage", "borrowing", "history"]
            .map(|field| if it[field].is_null() { "unlimited".into() } else { it[field].figure() });
        [it["flavor"].text(), it["resource"].text()].into_iter().chain(figures).collect()
    };
    let flavors = table(
        &["FLAVOR", "RESOURCE", "NOMINAL", "SUBTREE", "USAGE", "BORROWING", "HISTORY"],
        node["flavors"].items().iter().map(row),
    );
    format!("{}\n\n{flavors}", node_table(std::slice::from_ref(node)))
}

fn points(history: &Value) -> String {
    let rows = history["series"].items().iter().flat_map(|series| {
        series["points"].items().iter().map(|it| {
            let lead = [
                series["node"].text(),
                it["time"].clock(),
                it["minWeightedShare"].share(),
                it["maxWeightedShare"].share(),
            ];
            lead.into_iter().chain(share_cells(it)).collect()
        })
    });
    let local = history["localQueues"].items().iter().flat_map(|series| {
        series["points"].items().iter().map(|it| {
            vec![
                local_name(series),
                it["time"].clock(),
                local_usage(&it["fairSharingUsage"]),
                it["usage"].figures(),
                it["consumed"].figures(),
            ]
        })
    });
    with_local_queues(
        table(&["NODE", "TIME", "MIN", "MAX", "SHARE", "DOMINANT", "USAGE", "BORROWING", "HISTORY"], rows),
        &["LOCAL QUEUE", "TIME", "FAIR SHARING USAGE", "USAGE", "CONSUMED"],
        local.collect(),
    )
}

/// The lowest, the highest and the last of a series, and a line of bars. `fields` name those three in a point.
fn chart_row(name: String, series: &Value, fields: [&str; 3], shown: fn(&Value) -> String) -> Vec<String> {
    let number = |value: &Value| value.as_f64().filter(|_| *value != i64::MAX).unwrap_or(f64::INFINITY);
    let [lows, highs, values] =
        fields.map(|field| series["points"].items().iter().map(|point| &point[field]).collect::<Vec<_>>());
    let by_number = |left: &&&Value, right: &&&Value| number(left).total_cmp(&number(right));
    let top = highs.iter().map(|high| number(high)).filter(|high| high.is_finite()).fold(0.0, f64::max);
    // A bar is the highest value in its stretch, so no spike vanishes.
    let bar = |stretch: &[&Value]| match stretch.iter().map(|high| number(high)).fold(0.0, f64::max) {
        0.0 => '·',
        high => BARS[(high / top * 7.0).round().min(7.0) as usize],
    };
    let figures = [lows.iter().min_by(by_number), highs.iter().max_by(by_number), values.last()]
        .map(|value| value.map(|value| shown(value)).unwrap_or_default());
    [name]
        .into_iter()
        .chain(figures)
        .chain([highs.chunks(highs.len().div_ceil(CHART_WIDTH).max(1)).map(bar).collect()])
        .collect()
}

fn chart(history: &Value) -> String {
    let span = format!("{} TO {}", history["from"].clock(), history["to"].clock());
    let (shares, usages) = (
        ["minWeightedShare", "maxWeightedShare", "weightedShare"],
        ["minFairSharingUsage", "maxFairSharingUsage", "fairSharingUsage"],
    );
    let nodes =
        history["series"].items().iter().map(|series| chart_row(series["node"].text(), series, shares, Shown::share));
    let local =
        history["localQueues"].items().iter().map(|series| chart_row(local_name(series), series, usages, local_usage));
    with_local_queues(
        table(&["NODE", "MIN", "MAX", "LAST", &span], nodes),
        &["LOCAL QUEUE", "MIN", "MAX", "LAST", &span],
        local.collect(),
    )
}
