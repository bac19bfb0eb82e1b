//! Queues and cohorts at one moment.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    layout::{push_table, table},
    workloads,
};
use crate::{
    api::{LocalQueueFigures, QuotaNodeView, ShareFigures, StateView},
    model::{Figure, QuotaNodeKey},
    render::{
        tables::{
            TableBuilder,
            cells::{amounts, optional, share},
        },
        words,
    },
};

/// A queue or a cohort, with the number of listed cohorts above it.
struct TreeRow<'a> {
    depth: usize,
    view: &'a QuotaNodeView,
}

impl TreeRow<'_> {
    fn indented_name(&self) -> String {
        format!("{}{}", "  ".repeat(self.depth), self.view.node)
    }
}

/// Puts each queue or cohort right after its parent. One whose parent is not listed is a root.
fn in_tree_order(nodes: &[QuotaNodeView]) -> Vec<TreeRow<'_>> {
    let listed: BTreeSet<&QuotaNodeKey> = nodes.iter().map(|view| &view.node).collect();
    let mut children = BTreeMap::<&QuotaNodeKey, Vec<&QuotaNodeView>>::new();
    let mut stack = Vec::new();
    let mut by_name: Vec<&QuotaNodeView> = nodes.iter().collect();
    let is_queue = |view: &QuotaNodeView| matches!(view.node, QuotaNodeKey::Queue(_));
    by_name
        .sort_by(|one, other| is_queue(one).cmp(&is_queue(other)).then(words::compare_names(&one.name, &other.name)));
    // A stack gives its items back in the opposite order.
    for view in by_name.into_iter().rev() {
        match &view.parent {
            Some(parent) if listed.contains(parent) => children.entry(parent).or_default().push(view),
            _ => stack.push(TreeRow { depth: 0, view }),
        }
    }
    let mut rows = Vec::new();
    while let Some(row) = stack.pop() {
        for view in children.remove(&row.view.node).unwrap_or_default() {
            stack.push(TreeRow { depth: row.depth + 1, view });
        }
        rows.push(row);
    }
    rows
}

/// A table of shares, and another of the LocalQueues that are ordered by their usage, if there are any.
pub fn shares(nodes: &[QuotaNodeView]) -> String {
    let rows = in_tree_order(nodes);
    let columns =
        TableBuilder::new(&rows).text("Node", TreeRow::indented_name).number("Weight", |row| weight(row.view.weight));
    let mut parts = vec![table(&add_share_columns(columns, |row| &row.view.share).build())];

    let mut local_queues = Vec::new();
    for view in nodes {
        local_queues.extend(view.local_queues.iter().map(|local| (&view.name, local)));
    }
    let columns = TableBuilder::new(&local_queues)
        .text("Local queue", |(_, local)| format!("LocalQueue/{}", local.local_queue))
        .text("Queue", |(cluster_queue, _)| cluster_queue)
        .number("Weight", |(_, local)| weight(local.weight));
    push_table(&mut parts, &add_local_queue_columns(columns, |(_, local)| &local.figures).build());
    parts.join("\n\n")
}

/// A weight with all its digits, because a tiny weight and a zero differ in meaning.
fn weight(weight: Figure) -> String {
    serde_json::json!(weight).to_string()
}

/// Adds the columns of a share, and of the borrowing that it comes from.
pub(super) fn add_share_columns<'a, T>(
    columns: TableBuilder<'a, T>,
    figures: impl Fn(&'a T) -> &'a ShareFigures,
) -> TableBuilder<'a, T> {
    columns
        .number("Share", |row| share(figures(row).weighted_share))
        .text("Dominant", |row| optional(figures(row).dominant_resource.as_ref()))
        .text("Usage", |row| amounts(&figures(row).usage))
        .text("Borrowing", |row| amounts(&figures(row).borrowing))
        .text("History", |row| amounts(&figures(row).history))
}

/// Adds the columns of a LocalQueue's usage.
pub(super) fn add_local_queue_columns<'a, T>(
    columns: TableBuilder<'a, T>,
    figures: impl Fn(&'a T) -> &'a LocalQueueFigures,
) -> TableBuilder<'a, T> {
    columns
        .number("Fair sharing usage", |row| words::local_usage(figures(row).fair_sharing_usage))
        .text("Usage", |row| amounts(&figures(row).usage))
        .text("Consumed", |row| amounts(&figures(row).consumed))
}

/// A table of queues and cohorts, with their workloads, usage and quota.
pub fn list(nodes: &[QuotaNodeView]) -> String {
    let rows = in_tree_order(nodes);
    let columns = TableBuilder::new(&rows)
        .text("Node", TreeRow::indented_name)
        .number("Pending", |row| row.view.workloads.pending)
        .number("Admitted", |row| row.view.workloads.admitted)
        .number("Stopping", |row| row.view.workloads.stopping)
        .number("Share", |row| share(row.view.share.weighted_share))
        .text("Usage", |row| amounts(&row.view.share.usage))
        .text("Quota", |row| amounts(&row.view.quota))
        .text("Status", |row| match &row.view.inactive {
            Some(reason) => format!("inactive: {reason}"),
            None => "active".into(),
        });
    table(&columns.build())
}

/// One queue or cohort, above a table of its flavor resources.
pub fn one(node: &QuotaNodeView) -> String {
    let columns = TableBuilder::new(&node.flavors)
        .text("Flavor", |row| &row.flavor_resource.flavor)
        .text("Resource", |row| &row.flavor_resource.resource)
        .number("Nominal", |row| row.nominal_quota)
        .number("Subtree", |row| row.quota)
        .number("Usage", |row| row.usage)
        .number("Borrowing", |row| row.borrowing)
        .number("History", |row| row.history);
    format!("{}\n\n{}", list(std::slice::from_ref(node)), table(&columns.build()))
}

/// All queues, cohorts and live workloads.
pub fn state(state: &StateView) -> String {
    let workloads = workloads::list(&state.workloads, Some(state.time));
    format!("At {}, after event {}\n\n{}\n\n{workloads}", state.time, state.seq, list(&state.usage))
}
