//! `fairlog queue`.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    thread,
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::{
    api::{Manifest, ObjectsQuery, QuotaNodeView, QuotaNodesQuery, When, WorkloadView, WorkloadsQuery},
    cli::{
        output::{OutputFlag, OutputFormat, note, print, say},
        text::queue::{FlavorRoom, QueueOverview, UnseenWorkloads, overview},
    },
    client::{Client, Unavailable},
    model::{Figure, FlavorResource, Kind, Phase, QuotaNodeKey, Spec, Time},
    render::words::compare_names,
};

const REFRESH_INTERVAL: Duration = Duration::from_secs(2);
const FINISHED_SHOWN: usize = 5;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// The arguments of `fairlog queue`.
#[derive(Args)]
pub struct QueueCommand {
    /// Only the workloads of this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// Show it again every two seconds
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    output: OutputFlag,
}

impl QueueCommand {
    /// Prints the free room, who runs, who waits and what has just ended.
    pub fn run(self, client: &Client) -> Result<()> {
        let format = self.output.format;
        loop {
            let read = self.read(client);
            if self.watch && format == OutputFormat::Text {
                if io::stdout().is_terminal() { print(CLEAR_SCREEN)? } else { say("")? }
            }
            match read {
                Ok(read) => format.show_json_or(&json!(read), || Ok(overview(&read)))?,
                Err(error) if self.watch && error.is::<Unavailable>() => note("warning", error),
                Err(error) => return Err(error),
            }
            if !self.watch {
                return Ok(());
            }
            thread::sleep(REFRESH_INTERVAL);
        }
    }

    fn read(&self, client: &Client) -> Result<QueueOverview> {
        let query = WorkloadsQuery { namespace: self.namespace.clone(), ..WorkloadsQuery::default() };
        let live = client.workloads(WorkloadsQuery { estimate: Some(true), ..query.clone() })?.parse()?;
        let at = Some(When::Seq(live.seq));
        let finished =
            WorkloadsQuery { at: at.clone(), phase: Some(Phase::Finished), limit: Some(FINISHED_SHOWN), ..query };
        let nodes = client.shares(QuotaNodesQuery { at: at.clone(), ..QuotaNodesQuery::default() })?.parse()?.items;
        let flavors = ObjectsQuery { at, kind: Some(Kind::ResourceFlavor.to_string()), ..ObjectsQuery::default() };

        let (mut waiting, mut running): (Vec<_>, Vec<_>) =
            live.items.into_iter().partition(|workload| workload.phase == Phase::Pending);
        running.sort_by(|one, other| compare_names(one.workload.as_str(), other.workload.as_str()));
        sort_as_in_line(&mut waiting, &nodes);
        let bounds = client.whoami(None)?.parse()?.grant.bounds.filter(|_| self.namespace.is_none());
        Ok(QueueOverview {
            time: live.time,
            unseen: bounds.map(|_| unseen(&nodes, &running, &waiting)).unwrap_or_default(),
            flavors: room(&nodes, &client.objects(flavors)?.parse()?.items),
            running,
            waiting,
            finished: client.workloads(finished)?.parse()?.items,
        })
    }
}

/// For each queue, the workloads that count in its totals and that the token may not see.
fn unseen(nodes: &[QuotaNodeView], running: &[WorkloadView], waiting: &[WorkloadView]) -> Vec<UnseenWorkloads> {
    let of_queue = |node: &QuotaNodeView| {
        let QuotaNodeKey::Queue(queue) = &node.node else { return None };
        let seen =
            |listed: &[WorkloadView]| listed.iter().filter(|seen| seen.cluster_queue.as_ref() == Some(queue)).count();
        let running = (node.workloads.admitted + node.workloads.stopping).saturating_sub(seen(running));
        let waiting = node.workloads.pending.saturating_sub(seen(waiting));
        (running + waiting > 0).then(|| UnseenWorkloads { queue: queue.clone(), running, waiting })
    };
    nodes.iter().filter_map(of_queue).collect()
}

/// The queue with the lowest share comes first. In each, claims lead the line, and those outside it come last.
fn sort_as_in_line(waiting: &mut [WorkloadView], nodes: &[QuotaNodeView]) {
    let shares: BTreeMap<&QuotaNodeKey, i64> =
        nodes.iter().map(|node| (&node.node, node.share.weighted_share)).collect();
    waiting.sort_by_cached_key(|workload| {
        let queue = workload.cluster_queue.clone().map(QuotaNodeKey::Queue);
        let place = if workload.claim.is_some() { 0 } else { workload.place.unwrap_or(usize::MAX) };
        (
            queue.as_ref().and_then(|queue| shares.get(queue)).map_or(i64::MAX, |share| *share),
            queue,
            place,
            workload.submitted_at,
        )
    });
}

fn room(nodes: &[QuotaNodeView], flavors: &[Manifest]) -> Vec<FlavorRoom> {
    let drain = |Manifest(object): &Manifest| match &object.spec {
        Spec::ResourceFlavor(flavor) => Some((object.key.name.to_string(), flavor.drain_from?)),
        _ => None,
    };
    let drains: BTreeMap<String, Time> = flavors.iter().filter_map(drain).collect();
    let mut sums = BTreeMap::<&FlavorResource, (f64, f64)>::new();
    for node in nodes {
        for cell in &node.flavors {
            let (total, used) = sums.entry(&cell.flavor_resource).or_default();
            *total += cell.nominal_quota.0;
            // A cohort's usage is that of its queues.
            if matches!(node.node, QuotaNodeKey::Queue(_)) {
                *used += cell.usage.0;
            }
        }
    }
    let mut rooms: Vec<FlavorRoom> = (sums.into_iter())
        .map(|(flavor_resource, (total, used))| FlavorRoom {
            drain_from: drains.get(flavor_resource.flavor.as_str()).copied(),
            flavor_resource: flavor_resource.clone(),
            total: Figure(total),
            free: Figure((total - used).max(0.0)),
        })
        .collect();
    rooms.sort_by(|one, other| {
        compare_names(one.flavor_resource.flavor.as_str(), other.flavor_resource.flavor.as_str())
    });
    rooms
}
