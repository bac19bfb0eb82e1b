//! `fairlog events` and `preemptions`, and the text of a decision.

use std::{thread, time::Duration};

use anyhow::Result;
use clap::Args;
use serde_json::Value;

use super::{
    client::{Client, Query},
    output::{Output, Shown, note, print, say, table},
};
use crate::{api::When, model::Figure, render::words};

pub const DEFAULT_ROWS: usize = 50;

/// A stretch of the log.
#[derive(Args)]
struct Stretch {
    /// The first moment: a time, a sequence number, or a span such as '2h ago'
    #[arg(long, value_name = "WHEN", alias = "since")]
    from: Option<When>,
    /// The last moment
    #[arg(long, value_name = "WHEN", visible_alias = "at")]
    to: Option<When>,
    /// The most to list [default: all from --from, or else the last 50]
    #[arg(long)]
    limit: Option<usize>,
}

impl Stretch {
    /// Oldest first, whichever end it is taken from.
    fn list(&self, client: &Client, path: &str, query: Query, has_start: bool) -> Result<Value> {
        let query = query.with("from", self.from.as_ref()).with("to", self.to.as_ref());
        if has_start || self.from.is_some() {
            return client.list(path, &query, self.limit);
        }
        let mut page = client.list(path, &query.with("order", Some("newest")), self.limit.or(Some(DEFAULT_ROWS)))?;
        page["items"].as_array_mut().into_iter().for_each(|items| items.reverse());
        Ok(page)
    }
}

pub fn note_more(page: &Value) {
    if page["continue"].is_string() {
        note("note", "there are more; raise --limit to see them");
    }
}

#[derive(Args)]
pub struct Preemptions {
    #[command(flatten)]
    stretch: Stretch,
    /// The ClusterQueue of the victim
    #[arg(short, long)]
    queue: Option<String>,
    /// The ClusterQueue of the preemptor
    #[arg(long, value_name = "QUEUE")]
    by_queue: Option<String>,
    /// The victim, as NAMESPACE/NAME
    #[arg(long)]
    workload: Option<String>,
    /// The preemptor, as NAMESPACE/NAME
    #[arg(long, value_name = "WORKLOAD")]
    by: Option<String>,
    /// InClusterQueue, InCohortReclamation, InCohortReclaimWhileBorrowing or InCohortFairSharing
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Preemptions {
    pub fn run(self, client: &Client) -> Result<()> {
        let query =
            Query::default().with("queue", self.queue).with("byQueue", self.by_queue).with("reason", self.reason);
        let page = self.stretch.list(
            client,
            "/v1/preemptions",
            query.with("workload", self.workload).with("by", self.by),
            false,
        )?;
        self.output.show(&page, |page| preemption_table(page["items"].items()))?;
        note_more(&page);
        Ok(())
    }
}

pub fn exact_share(share: &Value) -> String {
    words::share(Figure(share.as_f64().unwrap_or(f64::INFINITY)))
}

fn share_change(change: &Value) -> String {
    let shown =
        || format!("{} {} -> {}", change["node"].text(), exact_share(&change["before"]), exact_share(&change["after"]));
    if change.is_object() { shown() } else { String::new() }
}

fn preemption_table(preemptions: &[Value]) -> String {
    if preemptions.is_empty() {
        return "No preemptions.".into();
    }
    let row = |it: &Value| {
        let shares = ["theirs", "ours"].map(|side| share_change(&it["evidence"][side]));
        [it["time"].clock()]
            .into_iter()
            .chain(["decision", "workload", "by", "reason"].map(|field| it[field].text()))
            .chain(shares)
            .collect()
    };
    table(
        &["TIME", "DECISION", "WORKLOAD", "BY", "REASON", "VICTIM'S SHARE", "PREEMPTOR'S SHARE"],
        preemptions.iter().map(row),
    )
}

pub fn decision(it: &Value) -> String {
    let evidence = &it["evidence"];
    let mut lines = vec![format!("Decision {} at {}: {}.", it["id"], it["time"].text(), it["summary"].text())];
    if evidence.is_null() {
        return lines.concat();
    }
    lines.push(format!("Rule: {}, at borrowing height {}.", evidence["rule"].text(), evidence["borrowingHeight"]));
    lines.extend(evidence["ours"].is_object().then(|| format!("Share: {}.", share_change(&evidence["ours"]))));
    let rival = &evidence["rival"];
    lines.extend(
        rival.is_object().then(|| format!("It went before {} ({}).", rival["workload"].text(), share_change(rival))),
    );
    lines.extend(it["victims"].items().iter().map(|victim| format!("- {}.", victim["summary"].text())));
    lines.join("\n")
}

#[derive(Args)]
pub struct Events {
    #[command(flatten)]
    stretch: Stretch,
    /// Only events after this one
    #[arg(long, value_name = "SEQ")]
    after: Option<u64>,
    /// Only these types, such as WorkloadPreempted,ObjectApplied
    #[arg(long = "type", value_name = "TYPE")]
    types: Vec<String>,
    /// Only those of this workload, as NAMESPACE/NAME
    #[arg(long)]
    workload: Option<String>,
    /// Only those of this object, as KIND/NAME
    #[arg(long)]
    object: Option<String>,
    /// Go on as new events come, also across restarts of the daemon. With -o json, one line an event
    #[arg(short, long, conflicts_with = "to")]
    follow: bool,
    #[command(flatten)]
    output: Output,
}

fn event_line(it: &Value) -> String {
    let message = if it["object"].is_string() && it["message"].is_string() {
        format!(" ({})", it["message"])
    } else {
        String::new()
    };
    format!(
        "{:>7}  {}  {:<17}  {:<15}  {}{message}",
        it["seq"].text(),
        it["time"].clock(),
        it["type"].text(),
        it["actor"].text(),
        it["summary"].text()
    )
}

impl Events {
    pub fn run(self, client: &Client) -> Result<()> {
        let filter =
            Query::default().list("type", &self.types).with("workload", self.workload).with("object", self.object);
        let page =
            self.stretch.list(client, "/v1/events", filter.clone().with("after", self.after), self.after.is_some())?;
        let header = format!("{:>7}  {:<20}  {:<17}  {:<15}  WHAT", "SEQ", "TIME", "TYPE", "ACTOR");
        if !self.follow {
            self.output.show(&page, |page| {
                [header].into_iter().chain(page["items"].items().iter().map(event_line)).collect::<Vec<_>>().join("\n")
            })?;
            note_more(&page);
            return Ok(());
        }
        let show =
            |event: &Value| if self.output.is_text() { say(event_line(event)) } else { print(&event.to_string()) };
        page["items"].items().iter().try_for_each(show)?;
        let mut after = page["seq"].as_u64().max(self.after);
        loop {
            // While the daemon is away the call fails, and the next one resumes after the last event seen.
            let Ok(events) = client.stream("/v1/events", &filter.clone().with("after", after)) else {
                thread::sleep(Duration::from_secs(1));
                continue;
            };
            for event in events {
                after = event["seq"].as_u64().or(after);
                show(&event)?;
            }
            note("note", "the daemon has gone; waiting for it to come back");
        }
    }
}
