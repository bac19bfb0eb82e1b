//! `fairlog explain`, `replay`, `diff` and `audit`.

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use serde_json::Value;

use super::{
    client::{Client, Query},
    log,
    output::{Format, Output, Shown, say, table, wrapped},
    workloads::Subject,
};
use crate::api::When;

/// The two ends of a question.
#[derive(Args)]
pub struct Between {
    /// A time, a sequence number, or a span such as '2h ago' [default: the start of the log]
    #[arg(long, value_name = "WHEN")]
    pub from: Option<When>,
    /// [default: now]
    #[arg(long, value_name = "WHEN")]
    pub to: Option<When>,
}

impl Between {
    pub fn query(&self) -> Query {
        Query::default().with("from", self.from.as_ref()).with("to", self.to.as_ref())
    }
}

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    subject: Subject,
    /// A time, a sequence number, or a span such as '2h ago'
    #[arg(long, value_name = "WHEN")]
    at: Option<When>,
    #[command(flatten)]
    output: Output,
}

impl Explain {
    pub fn run(self, client: &Client) -> Result<()> {
        let explanation = client.get(&(self.subject.path()? + "/explain"), &Query::default().with("at", self.at))?;
        let paragraph = |sentences: &Value| {
            let lines = sentences
                .items()
                .iter()
                .enumerate()
                .map(|(index, sentence)| wrapped(&sentence.text(), if index == 0 { "" } else { "  " }));
            lines.collect::<Vec<_>>().join("\n")
        };
        self.output
            .show(&explanation, |it| it["paragraphs"].items().iter().map(paragraph).collect::<Vec<_>>().join("\n\n"))
    }
}

#[derive(Args)]
pub struct Replay {
    /// The number of a decision, or of a preemption
    decision: u64,
    /// The steps of every cycle and every workload of its entry
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    output: Output,
}

impl Replay {
    pub fn run(self, client: &Client) -> Result<()> {
        let replay =
            client.get(&format!("/v1/decisions/{}/replay", self.decision), &Query::default().flag("all", self.all))?;
        self.output.show(&replay, replay_text)?;
        if replay["difference"].is_object() {
            bail!("the replay does not match the log");
        }
        Ok(())
    }
}

fn replay_text(replay: &Value) -> String {
    let (mut lines, mut cycle) = (vec![log::decision(&replay["decision"])], &Value::Null);
    let mut in_trial = false;
    for step in replay["steps"].items() {
        if std::mem::replace(&mut cycle, &step["cycle"]) != cycle && replay["opinion"].is_null() {
            lines.push(format!("\nCycle {cycle}"));
        }
        in_trial = step["trial"].as_bool().unwrap_or(in_trial);
        let depth = match step["step"].as_str() {
            Some("LineOrdered" | "Assigning" | "Nominated" | "Turn") => 1,
            // A trial's candidates are mostly those of the search that follows.
            Some("Candidate") if in_trial => continue,
            Some("Candidate" | "OutOfTries" | "SearchEnded") => 3,
            _ => 2,
        };
        lines.push(format!("{}{}", "  ".repeat(depth), step["summary"].text()));
    }
    lines.extend((replay["truncated"] == true).then(|| "  (some candidates are left out)".into()));
    lines.push(match &replay["difference"] {
        _ if replay["opinion"].is_object() => format!("\n{}", replay["opinion"]["summary"].text()),
        Value::Null => "\nDecided again, the whole entry matches the log.".into(),
        it => format!("\nDecided again, the entry does not match the log.\n{}", difference(it)),
    });
    lines.join("\n")
}

pub fn difference(it: &Value) -> String {
    let side = |side: &str| if it[side].is_null() { "nothing".into() } else { it[side].to_string() };
    format!("Event {} differs.\n  logged:   {}\n  replayed: {}", it["seq"], side("logged"), side("replayed"))
}

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    between: Between,
    /// The most admissions, preemptions and finishes to list, of each
    #[arg(long, default_value_t = 10)]
    limit: usize,
    #[command(flatten)]
    output: Output,
}

impl Diff {
    pub fn run(self, client: &Client) -> Result<()> {
        self.output.show(&client.get("/v1/diff", &self.between.query().with("limit", Some(self.limit)))?, diff_text)
    }
}

fn span(it: &Value) -> String {
    format!(
        "From {} (event {}) to {} (event {})",
        it["from"]["time"].clock(),
        it["from"]["seq"],
        it["to"]["time"].clock(),
        it["to"]["seq"]
    )
}

fn change_lines(change: &Value) -> Vec<String> {
    let message = if change["message"].is_string() { format!(": {}", change["message"]) } else { String::new() };
    let head = format!(
        "{}  {} {} by {} (event {}){message}",
        change["time"].clock(),
        change["object"].text(),
        change["action"].text(),
        change["actor"].text(),
        change["seq"]
    );
    [head].into_iter().chain(field_lines(change)).collect()
}

pub fn field_lines(change: &Value) -> impl Iterator<Item = String> {
    let value = |value: &Value| if value.is_null() { "(unset)".into() } else { value.text() };
    change["fields"]
        .items()
        .iter()
        .map(move |field| format!("    {}: {} -> {}", field["path"].text(), value(&field["from"]), value(&field["to"])))
}

fn changes<'a>(changes: impl Iterator<Item = &'a Value>) -> String {
    let mut changes: Vec<&Value> = changes.collect();
    changes.sort_by_key(|change| change["seq"].as_u64());
    if changes.is_empty() {
        "No object changed.".into()
    } else {
        changes.into_iter().flat_map(change_lines).collect::<Vec<_>>().join("\n")
    }
}

fn diff_text(diff: &Value) -> String {
    let mut parts = vec![
        format!("{}.", span(diff)),
        changes(diff["objects"].items().iter().flat_map(|object| object["changes"].items())),
    ];
    let row = |it: &Value| {
        let moved = |field: &str, show: fn(&Value) -> String| {
            let [from, to] = ["from", "to"]
                .map(|end| Some(show(&it[end][field])).filter(|text| !text.is_empty()).unwrap_or("-".into()));
            if from == to { from } else { format!("{from} -> {to}") }
        };
        vec![it["node"].text(), moved("weightedShare", Shown::share), moved("usage", Shown::figures)]
    };
    parts.extend(
        (!diff["shares"].items().is_empty())
            .then(|| table(&["NODE", "SHARE", "USAGE"], diff["shares"].items().iter().map(row))),
    );
    let limit = |it: &Value| {
        vec![it["pool"].text(), it["level"].text(), format!("{} -> {}", it["from"], it["to"]).replace("null", "-")]
    };
    parts.extend(
        (!diff["limits"].items().is_empty())
            .then(|| table(&["POOL", "LEVEL", "LIMIT"], diff["limits"].items().iter().map(limit))),
    );
    for kind in ["admitted", "preempted", "finished"] {
        let (it, items) = (&diff[kind], diff[kind]["items"].items());
        let queues: Vec<String> = it["byQueue"].members().map(|(queue, count)| format!("{queue} {count}")).collect();
        let mut lines = vec![format!(
            "{} {kind}{}",
            it["count"],
            if queues.is_empty() { String::new() } else { format!(" ({})", queues.join(", ")) }
        )];
        lines.extend(items.iter().map(|event| {
            let by = if event["by"].is_string() {
                format!(" by {} (decision {})", event["by"].text(), event["decision"])
            } else {
                String::new()
            };
            format!("  {}  {}{by}", event["time"].clock(), event["workload"].text())
        }));
        lines.extend((it["count"] != items.len()).then(|| "  ...".into()));
        parts.push(lines.join("\n"));
    }
    parts.join("\n\n")
}

#[derive(Args)]
pub struct Audit {
    #[command(flatten)]
    between: Between,
    /// The shortest wait within quota, or beside idle capacity, that is a finding [default: 5m]
    #[arg(long, value_name = "DURATION")]
    min_wait: Option<String>,
    /// The shortest wait that counts as starving [default: 6h]
    #[arg(long, value_name = "DURATION")]
    starving: Option<String>,
    /// The fewest preemptions in 15 minutes that are a burst [default: 10]
    #[arg(long, value_name = "N")]
    burst: Option<usize>,
    /// The fewest preemptions of one workload that are a finding [default: 3]
    #[arg(long, value_name = "N")]
    repeated: Option<usize>,
    /// The most findings of each kind to list, the worst first [default: 10, or 3 as text]
    #[arg(long)]
    limit: Option<usize>,
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    output: AuditOutput,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum AuditOutput {
    Text,
    Json,
    Markdown,
}

impl Audit {
    pub fn run(self, client: &Client) -> Result<()> {
        let query = self
            .between
            .query()
            .with("minWait", self.min_wait)
            .with("starving", self.starving)
            .with("burst", self.burst);
        let query = query
            .with("repeated", self.repeated)
            .with("limit", self.limit.or((self.output == AuditOutput::Text).then_some(3)));
        let format = match self.output {
            AuditOutput::Markdown => return say(client.get_text("/v1/audit", &query.with("format", Some("markdown")))?),
            AuditOutput::Json => Format::Json,
            AuditOutput::Text => Format::Text,
        };
        Output { format }.show(&client.get("/v1/audit", &query)?, audit_text)
    }
}

fn audit_text(audit: &Value) -> String {
    let mut lines = vec![format!(
        "{}: {} admissions and {} preemptions.\n",
        span(audit),
        audit["admissions"],
        audit["preemptions"]
    )];
    for check in audit["checks"].items() {
        let findings: Vec<&Value> =
            audit["findings"].items().iter().filter(|finding| finding["kind"] == check["kind"]).collect();
        let result = if check["held"] == true { "held".into() } else { format!("broken {}×", check["findings"]) };
        lines.push(format!("[{result}] {}", check["promise"].text()));
        lines.extend(findings.iter().map(|it| {
            wrapped(&format!("{}  {}. {}", it["from"].clock(), it["summary"].text(), it["cause"].text()), "    ")
        }));
        lines.extend(
            (check["findings"] != findings.len()).then(|| "    ... these are the worst; raise --limit for more".into()),
        );
    }
    lines.push(format!("\n{}", changes(audit["changes"].items().iter())));
    lines.join("\n")
}
