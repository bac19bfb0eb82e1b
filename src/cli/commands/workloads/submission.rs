//! The flags that `submit` and `run` share, and what they come to in the caller's queue.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;

use crate::{
    api::{CallerView, PodSetRequest, QueueOffer, SubmitRequest},
    cli::{
        flags::{NamespaceFlag, key_value, parse_field, unique_map},
        output::note,
    },
    model::{ResourceName, WorkloadKey},
    render::words::listed,
};

/// What a workload asks for, and where.
#[derive(Args)]
pub struct SubmissionFlags {
    /// How many GPUs it needs
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    gpus: Option<u32>,
    /// What each pod needs of any resources, such as nvidia.com/gpu=2,cpu=8
    #[arg(short, long = "request", value_name = "RESOURCE=AMOUNT", value_delimiter = ',', value_parser = key_value)]
    requests: Vec<(String, String)>,
    /// A LocalQueue of the namespace [default: its only one]
    #[arg(short, long)]
    queue: Option<String>,
    #[command(flatten)]
    namespace: NamespaceFlag,
    /// A higher priority goes first in its queue [default: 0]
    #[arg(long, allow_negative_numbers = true)]
    priority: Option<i32>,
    /// A WorkloadPriorityClass
    #[arg(long, value_name = "NAME")]
    priority_class: Option<String>,
    /// Labels, by which it can be listed, cancelled and billed
    #[arg(short, long = "label", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = key_value)]
    labels: Vec<(String, String)>,
    /// Only flavors whose node labels agree
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = key_value)]
    node_selector: Vec<(String, String)>,
    /// Who or what it belongs to
    #[arg(long)]
    owner: Option<String>,
    /// A promise that it saves its work at least this often, which makes it cheaper to preempt
    #[arg(long, value_name = "DURATION")]
    checkpoint_interval: Option<String>,
    /// How long it may run before it is stopped. A short limit lets it use room that is held for others
    #[arg(long, value_name = "DURATION")]
    max_run_time: Option<String>,
}

impl SubmissionFlags {
    /// The namespace of a workload of this name, unless that is left to the token.
    pub fn namespace_of<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        name.split_once('/').map(|(namespace, _)| namespace).or(self.namespace.name.as_deref())
    }

    /// A submission of one pod set, in the namespace that `caller` describes.
    pub fn into_request(self, name: &str, caller: &CallerView) -> Result<SubmitRequest> {
        let name = name.split_once('/').map_or(name, |(_, name)| name);
        let key: WorkloadKey = format!("{}/{name}", caller.namespace).parse()?;
        let queue = match (self.queue, &caller.queues[..]) {
            (Some(queue), _) => queue,
            (None, [only]) => only.name.to_string(),
            (None, []) => bail!("{}", known_queues(caller)),
            (None, _) => bail!("say which queue with --queue; {}", known_queues(caller)),
        };
        let mut requests = self.requests;
        if let Some(gpus) = self.gpus {
            requests.push((gpu_resource(offer_of(caller, &queue)?)?.to_string(), gpus.to_string()));
        }
        ensure!(!requests.is_empty(), "say what it needs, as with --gpus 2 or --request cpu=8");
        let node_selector = unique_map(self.node_selector)?;
        if let Ok(offer) = offer_of(caller, &queue) {
            warn_of_unknown_keys(&node_selector, offer);
        }
        Ok(SubmitRequest {
            name: key.name().into(),
            namespace: Some(key.namespace().into()),
            queue,
            priority: self.priority,
            priority_class_name: self.priority_class,
            labels: unique_map(self.labels)?,
            owner: self.owner,
            checkpoint_interval: parse_field("checkpointInterval", self.checkpoint_interval.as_deref())?,
            max_run_time: parse_field("maxRunTime", self.max_run_time.as_deref())?,
            pod_sets: vec![PodSetRequest {
                requests: unique_map(requests)?,
                node_selector,
                ..PodSetRequest::default()
            }],
            ..SubmitRequest::default()
        })
    }
}

/// One of the caller's queues. The error names those that exist.
pub fn offer_of<'a>(caller: &'a CallerView, queue: &str) -> Result<&'a QueueOffer> {
    let offer = caller.queues.iter().find(|offer| offer.name.as_str() == queue);
    offer.ok_or_else(|| anyhow!("there is no LocalQueue {}/{queue}; {}", caller.namespace, known_queues(caller)))
}

fn known_queues(CallerView { namespace, queues, .. }: &CallerView) -> String {
    if queues.is_empty() {
        return format!(
            "the namespace {namespace} has no queue. Use a member's login, or choose another namespace with --namespace, \
             of those that `fairlog get localqueues` lists"
        );
    }
    format!("the namespace {namespace} has {}", listed(queues.iter().map(|queue| &queue.name)))
}

/// Whether a resource counts GPUs, as `nvidia.com/gpu` does.
pub fn is_gpu(resource: &str) -> bool {
    resource.rsplit('/').next() == Some("gpu")
}

fn gpu_resource(offer: &QueueOffer) -> Result<&ResourceName> {
    let resources: BTreeSet<&ResourceName> = offer.flavors.iter().flat_map(|flavor| flavor.quota.keys()).collect();
    match resources.iter().filter(|resource| is_gpu(resource.as_str())).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        _ => bail!(
            "--gpus needs a queue with one kind of GPU, and {} has {}; name the resource with --request",
            offer.cluster_queue,
            listed(&resources)
        ),
    }
}

/// A key that no flavor has rules no flavor out, which is seldom what its writer expects.
fn warn_of_unknown_keys(selector: &BTreeMap<String, String>, offer: &QueueOffer) {
    let known: BTreeSet<&str> =
        offer.flavors.iter().flat_map(|flavor| flavor.node_labels.keys()).map(|key| key.as_str()).collect();
    for key in selector.keys().filter(|key| !known.contains(key.as_str())) {
        let queue = &offer.cluster_queue;
        let labels = if known.is_empty() { "no labels".into() } else { listed(&known) };
        note("warning", format!("no flavor of {queue} has the label {key}, so it selects nothing; they have {labels}"));
    }
}
