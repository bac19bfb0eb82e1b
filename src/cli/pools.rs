//! `fairlog sample`, and the tables of pools.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::Value;
use ureq::http::Method;

use super::{
    client::{Client, Query},
    files,
    output::{Output, Shown, table},
};
use crate::model::{PoolName, parse::MAX_TEXT_BYTES};

#[derive(Args)]
pub struct Sample {
    pool: PoolName,
    /// A sample as JSON or YAML, or a kube-apiserver's /metrics
    #[arg(short = 'f', long = "filename", value_name = "FILE", default_value = "-")]
    file: PathBuf,
    #[command(flatten)]
    output: Output,
}

impl Sample {
    pub fn run(self, client: &Client) -> Result<()> {
        let (path, body) = (format!("/v1/pools/{}/samples", self.pool), files::text(&self.file, MAX_TEXT_BYTES)?);
        self.output.show(&client.send(Method::POST, &path, &Query::default(), &body)?, pool)
    }
}

pub fn pool(pool: &Value) -> String {
    let rule = match pool["rule"].as_str() {
        Some("PL4") => "exempt demand leaves only the minimums (rule PL4)",
        Some("PL5") => "there is not enough for every floor (rule PL5)",
        Some("PL6") => "there is room to borrow (rule PL6)",
        _ => "no sample has come yet",
    };
    let row = |it: &Value| {
        let lenders = pool["loans"].items().iter().filter(|loan| loan["to"] == it["name"]);
        let lenders: Vec<String> =
            lenders.map(|loan| format!("{} {}", loan["from"].text(), loan["seats"].figure())).collect();
        let weight = if it["exempt"] == true { "exempt".into() } else { it["weight"].text() };
        let figures = [
            &it["min"],
            &it["nominal"],
            &it["max"],
            &it["demand"]["high"],
            &it["smoothedDemand"],
            &it["target"],
            &it["limit"],
        ]
        .map(Shown::figure);
        [it["name"].text(), weight].into_iter().chain(figures).chain([lenders.join(", ")]).collect()
    };
    let header = ["LEVEL", "WEIGHT", "MIN", "NOMINAL", "MAX", "DEMAND", "SMOOTHED", "TARGET", "LIMIT", "BORROWS FROM"];
    format!(
        "{} has {} seats, and {rule}.\n{}",
        pool["name"].text(),
        pool["seats"],
        table(&header, pool["levels"].items().iter().map(row))
    )
}

pub fn pools(page: &Value) -> String {
    let pools: Vec<String> = page["items"].items().iter().map(pool).collect();
    if pools.is_empty() { "No pools.".into() } else { pools.join("\n\n") }
}

pub fn history(history: &Value) -> String {
    let rows = history["series"].items().iter().flat_map(|series| {
        series["points"].items().iter().map(|it| {
            let figures = [&it["demand"]["high"], &it["maxDemand"], &it["limit"], &it["minLimit"], &it["maxLimit"]]
                .map(Shown::figure);
            [series["level"].text(), it["time"].clock()].into_iter().chain(figures).chain([it["rule"].text()]).collect()
        })
    });
    table(&["LEVEL", "TIME", "DEMAND", "MAX DEMAND", "LIMIT", "MIN LIMIT", "MAX LIMIT", "RULE"], rows)
}

/// Each level under each policy, if any pool had samples.
pub fn comparison(summaries: &[Value]) -> Option<String> {
    let mut rows: Vec<Vec<String>> = Vec::new();
    for summary in summaries {
        for (pool, level, it) in summary["pools"]
            .members()
            .flat_map(|(pool, levels)| levels.members().map(move |(level, it)| (pool, level, it)))
        {
            let figures = ["meanDemand", "meanLimit", "meanShortfall"].map(|field| it[field].figure());
            rows.push([pool.clone(), level.clone(), summary["name"].text()].into_iter().chain(figures).collect());
        }
    }
    rows.sort_by(|left, right| left[..2].cmp(&right[..2]));
    (!rows.is_empty()).then(|| table(&["POOL", "LEVEL", "POLICY", "MEAN DEMAND", "MEAN LIMIT", "MEAN SHORTFALL"], rows))
}
