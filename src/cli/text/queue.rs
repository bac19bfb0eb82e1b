//! The overview of `fairlog queue`.

use serde::Serialize;

use super::{
    layout::table,
    workloads::{flavors, phase, requests},
};
use crate::{
    api::WorkloadView,
    cli::machine::HOST_LABELS,
    model::{Figure, FlavorResource, QueueName, Time},
    render::tables::{
        TableBuilder,
        cells::{estimated_start, optional},
    },
};

/// The room and the workloads at one moment.
#[derive(Serialize)]
pub struct QueueOverview {
    /// The moment.
    pub time: Time,
    /// Every resource of every flavor.
    pub flavors: Vec<FlavorRoom>,
    /// The workloads that hold quota.
    pub running: Vec<WorkloadView>,
    /// The pending workloads, in the order of their lines.
    pub waiting: Vec<WorkloadView>,
    /// The workloads that finished last, the latest first.
    pub finished: Vec<WorkloadView>,
    /// The workloads of the namespaces that the token may not see.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unseen: Vec<UnseenWorkloads>,
}

/// How many workloads of one queue the token may not see.
#[derive(Serialize)]
pub struct UnseenWorkloads {
    /// The queue.
    pub queue: QueueName,
    /// Those that hold quota.
    pub running: usize,
    /// Those that are pending.
    pub waiting: usize,
}

/// How much there is of one flavor's resource.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FlavorRoom {
    /// The flavor and the resource.
    #[serde(flatten)]
    pub flavor_resource: FlavorResource,
    /// The nominal quota of all queues and cohorts.
    pub total: Figure,
    /// What no workload holds of that.
    pub free: Figure,
    /// From when the flavor is drained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_from: Option<Time>,
}

/// Tables of the room, and of the workloads that run, wait and have ended.
pub fn overview(overview: &QueueOverview) -> String {
    let now = overview.time;
    let since = |workload: &WorkloadView| (now - workload.since).rounded();
    let room = TableBuilder::new(&overview.flavors)
        .text("Flavor", |room| &room.flavor_resource.flavor)
        .text("Resource", |room| &room.flavor_resource.resource)
        .text("Free", |room| format!("{} of {}", room.free, room.total))
        .text("Status", |room| match room.drain_from {
            Some(from) if from <= now => "drained".into(),
            Some(from) => format!("drained from {}", from.whole_seconds()),
            None => "open".into(),
        });
    let running = workload_columns(&overview.running, "Running")
        .text("Devices", |workload| optional(workload.command.as_ref().map(|command| command.devices.join(","))))
        .text("Program", |workload| optional(workload.command.as_ref().map(|command| &command.program)))
        .text("Phase", phase)
        .text("For", since);
    let waiting = workload_columns(&overview.waiting, "Waiting")
        .number("Place", |workload| optional(workload.place))
        .text("Waited", since)
        .text("Estimated start", |workload| estimated_start(workload, now));
    let finished = workload_columns(&overview.finished, "Last ended")
        .text("Ended", |workload| format!("{} ago", since(workload)))
        .text("Outcome", phase);

    let unseen = TableBuilder::new(&overview.unseen)
        .text("Others' jobs in", |unseen| &unseen.queue)
        .number("Running", |unseen| unseen.running)
        .number("Waiting", |unseen| unseen.waiting);

    let sees_all = overview.unseen.is_empty();
    let parts = [
        (room.build(), Some("No queue has any quota.")),
        (running.build(), Some(if sees_all { "Nothing runs." } else { "Nothing of yours runs." })),
        (waiting.build(), Some(if sees_all { "Nothing waits." } else { "Nothing of yours waits." })),
        (unseen.build(), None),
        (finished.build(), None),
    ];
    let texts = parts.into_iter().filter_map(|(rows, if_empty)| match rows.rows.is_empty() {
        true => if_empty.map(String::from),
        false => Some(table(&rows)),
    });
    texts.collect::<Vec<_>>().join("\n\n")
}

fn workload_columns<'a>(workloads: &'a [WorkloadView], title: &str) -> TableBuilder<'a, WorkloadView> {
    TableBuilder::new(workloads)
        .text(title, |workload| &workload.workload)
        .text("Queue", |workload| optional(workload.cluster_queue.as_ref()))
        .text("Where", place)
        .text("Requests", requests)
}

/// The host that a workload runs on or asks for, or else its flavors.
fn place(workload: &WorkloadView) -> String {
    let mut selectors = workload.pod_sets.iter().map(|pod_set| &pod_set.placement.node_selector);
    match (&workload.command, selectors.find_map(|selector| HOST_LABELS.iter().find_map(|key| selector.get(*key)))) {
        (_, Some(host)) => host.to_string(),
        (Some(command), None) => command.host.clone(),
        (None, None) => Vec::from_iter(flavors(workload)).join(","),
    }
}
