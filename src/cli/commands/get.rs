//! `fairlog get`.

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::json;

use crate::{
    api::{AtQuery, ManifestList, ObjectsQuery, PoolHistoryQuery, PoolsQuery, QuotaNodesQuery, When, WorkloadsQuery},
    cli::{
        flags::{
            DEFAULT_ROWS, comma_separated, is_workload_kind, keyword_in_any_case, object_key, parse_field,
            split_kind_and_name, workload_key,
        },
        output::{OutputFlag, OutputFormat, yaml},
        text,
    },
    client::{Client, Received, Unavailable},
    model::{Invalid, Kind, Phase, QuotaNodeKey, Seq},
};

/// The arguments of `fairlog get`.
#[derive(Args)]
pub struct GetCommand {
    /// workloads, queues, cohorts, pools, localqueues, flavors, priorityclasses, namespaces, configuration, objects, decision or state
    kind: String,
    /// One of them. NAMESPACE/NAME for a workload or a LocalQueue
    name: Option<String>,
    /// A time, a sequence number, or a span such as '2h ago'
    #[arg(long, value_name = "WHEN")]
    at: Option<When>,
    /// The namespace of a name that has none, or the only one to list
    #[arg(short, long)]
    namespace: Option<String>,
    /// List all namespaces, even with --namespace. A list without --namespace does so anyway
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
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
    /// Add to a list of workloads when each pending one is expected to start
    #[arg(long, conflicts_with = "name")]
    estimate: bool,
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
    output: OutputFlag,
}

fn phase(text: &str) -> Result<Phase, Invalid> {
    keyword_in_any_case(Phase::ALL, text)
}

impl GetCommand {
    /// Prints whatever the kind and the name select.
    pub fn run(mut self, client: &Client) -> Result<()> {
        if self.all_namespaces {
            self.namespace = None;
        }
        let (kind, name) = split_kind_and_name(&self.kind, self.name.as_deref());
        if self.from.is_some() {
            return self.pool_history(client, kind, name);
        }
        ensure!(
            !self.estimate || (is_workload_kind(kind) && name.is_none()),
            "--estimate is only for a list of workloads; for one, use `fairlog explain`"
        );
        if is_workload_kind(kind) {
            return match name {
                Some(name) => self.workload(client, name),
                None => self.workloads(client),
            };
        }
        ensure!(!self.has_workload_flags(), "--queue, --phase, --owner, --label and --watch are only for workloads");
        match kind.to_lowercase().as_str() {
            "state" => self.output.format.show(&client.state(&self.at_query())?, text::quota::state),
            "decision" | "decisions" => {
                let id = name.and_then(|id| id.parse().ok());
                let id = id.context("give the number of a decision: fairlog get decision ID")?;
                self.output.format.show(&client.decision(Seq(id))?, text::events::decision)
            }
            "objects" | "all" => self.manifest_list(client, None),
            _ => {
                let kind = Kind::from_typed(kind).context("`fairlog get --help` lists the kinds")?;
                // YAML is for manifests that can be applied again. The other formats show usage too, where there is any.
                match self.output.format {
                    OutputFormat::Yaml => self.manifests(client, kind, name),
                    OutputFormat::Text | OutputFormat::Json => self.with_usage(client, kind, name),
                }
            }
        }
    }

    fn has_workload_flags(&self) -> bool {
        self.queue.is_some() || self.phase.is_some() || self.owner.is_some() || !self.label.is_empty() || self.watch
    }

    fn at_query(&self) -> AtQuery {
        AtQuery { at: self.at.clone() }
    }

    fn pool_history(&self, client: &Client, kind: &str, name: Option<&str>) -> Result<()> {
        let (Ok(Kind::ConcurrencyPool), Some(name)) = (Kind::from_typed(kind), name) else {
            bail!("--from is for a pool; for shares, use `fairlog shares --from`");
        };
        let query = PoolHistoryQuery {
            from: self.from.clone(),
            to: self.at.clone(),
            step: parse_field("step", self.step.as_deref())?,
        };
        self.output.format.show(&client.pool_history(&name.parse()?, &query)?, text::pools::history)
    }

    fn workloads(&self, client: &Client) -> Result<()> {
        let default_limit = if self.phase == Some(Phase::Finished) { Some(DEFAULT_ROWS) } else { None };
        let page = client.workloads(WorkloadsQuery {
            at: self.at.clone(),
            namespace: self.namespace.clone(),
            queue: self.queue.clone(),
            phase: self.phase,
            owner: self.owner.clone(),
            label: comma_separated(&self.label),
            estimate: self.estimate.then_some(true),
            limit: self.limit.or(default_limit),
            next: None,
        })?;
        self.output.format.show_page(&page, |page| text::workloads::list(&page.items, Some(page.time)))
    }

    fn workload(&self, client: &Client, name: &str) -> Result<()> {
        let key = workload_key(client, name, self.namespace.as_deref())?;
        if !self.watch {
            return self.output.format.show(&client.workload(&key, &self.at_query())?, text::workloads::one);
        }
        for workload in client.watch_workload(&key)? {
            self.output.format.show_line(&workload, text::workloads::status)?;
            if workload.parse()?.phase == Phase::Finished {
                return Ok(());
            }
        }
        // A stream ends without a reason, so only another call tells whether the token was revoked.
        match client.workload(&key, &self.at_query()) {
            Err(error) if !error.is::<Unavailable>() => Err(error),
            _ => bail!("the daemon ended the watch before the workload finished"),
        }
    }

    /// Prints queues, cohorts or pools with their usage, and objects of any other kind as manifests.
    fn with_usage(&self, client: &Client, kind: Kind, name: Option<&str>) -> Result<()> {
        let format = self.output.format;
        let all_nodes = QuotaNodesQuery { at: self.at.clone(), ..QuotaNodesQuery::default() };
        let one_node = |key| format.show(&client.quota_node(&key, &self.at_query())?, text::quota::one);
        match (kind, name) {
            (Kind::ClusterQueue, None) => {
                format.show(&client.queues(all_nodes)?, |page| text::quota::list(&page.items))
            }
            (Kind::ClusterQueue, Some(name)) => one_node(QuotaNodeKey::Queue(name.parse()?)),
            (Kind::Cohort, None) => format.show(&client.cohorts(all_nodes)?, |page| text::quota::list(&page.items)),
            (Kind::Cohort, Some(name)) => one_node(QuotaNodeKey::Cohort(name.parse()?)),
            (Kind::ConcurrencyPool, None) => {
                let pools = client.pools(PoolsQuery { at: self.at.clone(), ..PoolsQuery::default() })?;
                format.show(&pools, |page| text::pools::list(&page.items))
            }
            (Kind::ConcurrencyPool, Some(name)) => {
                format.show(&client.pool(&name.parse()?, &self.at_query())?, text::pools::one)
            }
            _ => self.manifests(client, kind, name),
        }
    }

    /// Prints one manifest, or all of a kind. There is only one Configuration, so it needs no name.
    fn manifests(&self, client: &Client, kind: Kind, name: Option<&str>) -> Result<()> {
        if name.is_none() && kind != Kind::Configuration {
            return self.manifest_list(client, Some(kind));
        }
        let key = object_key(kind, name.unwrap_or_default(), self.namespace.as_deref())?;
        let manifest = client.object(&key, self.at_query())?;
        self.output.format.show_json_or(manifest.json(), || yaml(manifest.json()))
    }

    /// Prints objects as a list that can be applied again.
    fn manifest_list(&self, client: &Client, kind: Option<Kind>) -> Result<()> {
        let query =
            ObjectsQuery { at: self.at.clone(), kind: kind.map(|kind| kind.to_string()), ..ObjectsQuery::default() };
        let mut manifests = Vec::new();
        for manifest in client.objects(query)?.into_items()? {
            let is_wanted = match &self.namespace {
                Some(namespace) => manifest.parse()?.0.key.name.starts_with(&format!("{namespace}/")),
                None => true,
            };
            if is_wanted {
                manifests.push(manifest);
            }
        }
        let list = json!(ManifestList::new(manifests.iter().map(Received::json).collect()));
        self.output.format.show_json_or(&list, || {
            Ok(text::objects::list(&manifests.iter().map(Received::parse).collect::<Result<Vec<_>>>()?))
        })
    }
}
