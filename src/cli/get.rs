//! `fairlog get`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::{Value, json};

use super::{
    client::{Client, Query},
    log,
    objects::{is_workload, kind_and_name, locate},
    output::{Format, Output, Shown, print, say, table, yaml},
    pools, shares, workloads,
};
use crate::{
    api::When,
    model::{Figure, Invalid, Kind, ObjectKey, Phase, PoolName, Quantity, ResourceName, Time},
    render::words,
};

#[derive(Args)]
pub struct Get {
    /// workloads, queues, cohorts, pools, localqueues, flavors, priorityclasses, namespaces, configuration, objects, decision or state
    kind: String,
    /// One of them. NAMESPACE/NAME for a workload or a LocalQueue
    name: Option<String>,
    /// A time, a sequence number, or a span such as '2h ago'
    #[arg(long, value_name = "WHEN")]
    at: Option<When>,
    #[arg(short, long)]
    namespace: Option<String>,
    /// Workloads of this ClusterQueue or LocalQueue
    #[arg(short, long)]
    queue: Option<String>,
    /// Workloads that are Pending, Admitted, Stopping or Finished [default: all but Finished]
    #[arg(long, value_parser = phase)]
    phase: Option<Phase>,
    /// Workloads of this owner
    #[arg(long)]
    owner: Option<String>,
    /// Workloads with these labels, such as project=llm
    #[arg(short = 'l', long, alias = "selector")]
    label: Vec<String>,
    /// The most workloads to list [default: all, or the last 50 that finished]
    #[arg(long)]
    limit: Option<usize>,
    /// Show one workload again whenever it changes, until it finishes
    #[arg(short, long, requires = "name", conflicts_with = "at")]
    watch: bool,
    /// Show one pool's history from this moment
    #[arg(long, value_name = "WHEN", requires = "name")]
    from: Option<When>,
    /// The step of that history, which ends at --at
    #[arg(long, value_name = "DURATION", requires = "from")]
    step: Option<String>,
    #[command(flatten)]
    output: Output,
}

fn phase(text: &str) -> Result<Phase, Invalid> {
    Phase::ALL
        .iter()
        .find(|phase| phase.as_str().eq_ignore_ascii_case(text))
        .map_or_else(|| text.parse(), |phase| Ok(*phase))
}

impl Get {
    pub fn run(self, client: &Client) -> Result<()> {
        let (kind, name) = kind_and_name(&self.kind, self.name.as_deref());
        let at = Query::default().with("at", self.at.as_ref());
        if let Some(from) = &self.from {
            let pool = name
                .filter(|_| Kind::from_typed(kind) == Ok(Kind::ConcurrencyPool))
                .context("--from is for a pool; for shares, use `fairlog shares --from`")?;
            let query = at.with("from", Some(from)).with("step", self.step.as_ref());
            return self.output.show(
                &client.get(&format!("/v1/pools/{}/history", pool.parse::<PoolName>()?), &query)?,
                pools::history,
            );
        }
        if is_workload(kind) {
            return name.map_or_else(|| self.workloads(client, at.clone()), |name| self.workload(client, name, &at));
        }
        if self.queue.is_some() || self.phase.is_some() || self.owner.is_some() || !self.label.is_empty() || self.watch
        {
            bail!("--queue, --phase, --owner, --label and --watch are only for workloads");
        }
        match &*kind.to_lowercase() {
            "state" => self.output.show(&client.get("/v1/state", &at)?, state),
            "decision" | "decisions" => {
                let id: u64 = name
                    .and_then(|id| id.parse().ok())
                    .context("give the number of a decision: fairlog get decision ID")?;
                self.output.show(&client.get(&format!("/v1/decisions/{id}"), &Query::default())?, log::decision)
            }
            "objects" | "all" => self.objects(client, None, at),
            _ => {
                self.of_kind(client, Kind::from_typed(kind).context("`fairlog get --help` lists the kinds")?, name, at)
            }
        }
    }

    fn workloads(&self, client: &Client, query: Query) -> Result<()> {
        let query = query
            .with("namespace", self.namespace.as_ref())
            .with("queue", self.queue.as_ref())
            .with("phase", self.phase);
        let limit = self.limit.or((self.phase == Some(Phase::Finished)).then_some(log::DEFAULT_ROWS));
        let page = client.list(
            "/v1/workloads",
            &query.with("owner", self.owner.as_ref()).list("label", &self.label),
            limit,
        )?;
        self.output.show(&page, |page| workload_table(page["items"].items(), page["time"].time()))?;
        log::note_more(&page);
        Ok(())
    }

    fn workload(&self, client: &Client, name: &str, at: &Query) -> Result<()> {
        let path = workloads::path(&workloads::key(name, self.namespace.as_deref())?);
        if !self.watch {
            return self.output.show(&client.get(&path, at)?, |it| {
                format!("{}\n\n{}", workloads::status(it), workload_table(std::slice::from_ref(it), None))
            });
        }
        for workload in client.stream(&path, at)? {
            if self.output.is_text() { say(workloads::status(&workload)) } else { print(&workload.to_string()) }?;
            if workload["phase"] == "Finished" {
                return Ok(());
            }
        }
        bail!("the daemon ended the watch before the workload finished")
    }

    fn of_kind(&self, client: &Client, kind: Kind, name: Option<&str>, at: Query) -> Result<()> {
        type Table = fn(&Value) -> String;
        let live: Option<(&str, Table, Table)> = match kind {
            _ if self.output.format == Format::Yaml => None,
            Kind::ClusterQueue => Some(("/v1/queues", shares::nodes, shares::node)),
            Kind::Cohort => Some(("/v1/cohorts", shares::nodes, shares::node)),
            Kind::ConcurrencyPool => Some(("/v1/pools", pools::pools, pools::pool)),
            _ => None,
        };
        match (live, name) {
            (Some((path, all, _)), None) => self.output.show(&client.list(path, &at, None)?, all),
            (Some((path, _, one)), Some(name)) => {
                self.output.show(&client.get(&format!("{path}/{}", ObjectKey::new(kind, name)?.name), &at)?, one)
            }
            (None, None) if kind != Kind::Configuration => self.objects(client, Some(kind), at),
            (None, _) => {
                let (path, query) = locate(kind, name.unwrap_or_default(), self.namespace.as_deref())?;
                self.output.show(&client.get(&path, &query.with("at", self.at.as_ref()))?, yaml)
            }
        }
    }

    /// As a list that can be applied again.
    fn objects(&self, client: &Client, kind: Option<Kind>, at: Query) -> Result<()> {
        let page = client.list("/v1/objects", &at.with("kind", kind), None)?;
        let in_namespace = |object: &&Value| {
            self.namespace.as_ref().is_none_or(|namespace| object["metadata"]["namespace"] == **namespace)
        };
        let list = json!({"apiVersion": "v1", "kind": "List", "items": page["items"].items().iter().filter(in_namespace).collect::<Vec<_>>()});
        self.output.show(&list, |list| table(&["KIND", "NAME", "ABOUT"], list["items"].items().iter().map(object_row)))
    }
}

fn object_row(object: &Value) -> Vec<String> {
    let (metadata, spec) = (&object["metadata"], &object["spec"]);
    let name =
        [&metadata["namespace"], &metadata["name"]].into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join("/");
    let labels = spec["nodeLabels"]
        .members()
        .chain(metadata["labels"].members())
        .map(|(key, value)| format!("{key}={}", value.text()));
    let fields = [
        ("clusterQueue", spec),
        ("cohortName", spec),
        ("parentName", spec),
        ("value", object),
        ("strategy", &object["fairSharing"]),
    ];
    let about = fields
        .into_iter()
        .filter(|(field, of)| !of[field].is_null())
        .map(|(field, of)| format!("{field}: {}", of[field].text()));
    vec![object["kind"].text(), name, about.chain(labels).collect::<Vec<_>>().join(", ")]
}

fn state(state: &Value) -> String {
    let (nodes, workloads) =
        (shares::node_table(state["usage"].items()), workload_table(state["workloads"].items(), state["time"].time()));
    format!("At {}, after event {}\n\n{nodes}\n\n{workloads}", state["time"].text(), state["seq"])
}

/// With `now`, it shows how long each has been in its phase.
fn workload_table(workloads: &[Value], now: Option<Time>) -> String {
    if workloads.is_empty() {
        return "No workloads.".into();
    }
    let row = |it: &Value| {
        let since = now
            .zip(it["since"].time())
            .map_or(it["since"].clock(), |(now, since)| format!("{} ago", (now - since).rounded()));
        let flavors = workloads::flavors(&it["admission"]).into_iter().collect::<Vec<_>>().join(",");
        let mut row: Vec<String> = ["workload", "clusterQueue", "phase"].map(|field| it[field].text()).into();
        row.extend([since, it["priority"].text(), it["attempt"].text(), flavors, requests(it)]);
        row
    };
    table(
        &["WORKLOAD", "QUEUE", "PHASE", "SINCE", "PRIORITY", "ATTEMPT", "FLAVORS", "REQUESTS"],
        workloads.iter().map(row),
    )
}

fn requests(workload: &Value) -> String {
    let mut total = BTreeMap::<ResourceName, Figure>::new();
    for pod_set in workload["podSets"].items() {
        for (resource, quantity) in pod_set["requests"].members() {
            let per_pod = quantity.text().parse().map_or(0.0, Quantity::to_f64);
            total.entry(ResourceName::trusted(&**resource)).or_default().0 +=
                per_pod * pod_set["count"].as_f64().unwrap_or(0.0);
        }
    }
    let pods = |of: &Value| of["podSets"].items().iter().filter_map(|pod_set| pod_set["count"].as_u64()).sum::<u64>();
    let (asked, admitted) = (pods(workload), pods(&workload["admission"]));
    json!(total).figures() + &words::part_admitted(workload["admission"].is_object().then_some(admitted), asked)
}
