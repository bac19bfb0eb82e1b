//! The quota nodes of the overview: their order, how each compares with its siblings, and which are shown.

use std::{cmp::Reverse, collections::BTreeSet};

use crate::{
    api::QuotaNodeView,
    model::{Figure, Figures, QuotaNodeKey, ResourceName},
    render::AddSentences,
    review::QuotaNodeViews,
    state::{QuotaNodeRef, State, figure},
};

/// The most rows that a filter keeps, not counting their ancestors.
pub(super) const NODES_SHOWN: usize = 40;

/// How a quota node's share compares with those of its siblings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ShareBalance {
    /// The node borrows, and has a higher share than a sibling that has work waiting.
    Over,
    /// The node has work waiting, and a sibling has a higher share.
    Owed,
    Even,
}

/// One ClusterQueue or Cohort in the overview's tree.
pub(super) struct TreeRow<'a> {
    /// The node in the state.
    pub node: QuotaNodeRef<'a>,
    /// The node's figures, as the API gives them.
    pub figures: QuotaNodeView,
    /// How many ancestors the node has.
    pub depth: usize,
    /// How the node compares with its siblings.
    pub balance: ShareBalance,
}

impl TreeRow<'_> {
    /// What all queues at or below the node hold of a resource.
    ///
    /// A Cohort's own figure leaves out what its children keep to themselves, which would not add up in a tree.
    pub fn subtree_usage(&self, resource: &ResourceName) -> Figure {
        let statuses = self.node.queues().into_iter().flat_map(|queue| queue.flavor_resources());
        let of_resource = statuses.filter(|status| status.flavor_resource.resource == *resource);
        figure(resource, of_resource.map(|status| status.present_usage).sum())
    }
}

/// A row for each quota node, depth first. Among siblings, the highest share comes first.
pub(super) fn tree_rows(state: &State) -> Vec<TreeRow<'_>> {
    let roots = state.nodes().filter(|node| node.parent().is_none()).collect();
    let mut rows = Vec::new();
    add_subtrees(&mut rows, roots, 0, &QuotaNodeViews::new(state));
    rows
}

fn add_subtrees<'a>(
    rows: &mut Vec<TreeRow<'a>>,
    siblings: Vec<QuotaNodeRef<'a>>,
    depth: usize,
    views: &QuotaNodeViews<'_>,
) {
    let mut siblings: Vec<_> = siblings.into_iter().map(|node| (node, views.of(node).with_sentences())).collect();
    siblings.sort_by_key(|(_, figures)| Reverse(figures.share.weighted_share));
    let highest_share = siblings.first().map_or(0, |(_, figures)| figures.share.weighted_share);
    let waiting = siblings.iter().filter(|(_, figures)| figures.workloads.pending > 0);
    let lowest_waiting_share = waiting.map(|(_, figures)| figures.share.weighted_share).min();
    for (node, figures) in siblings {
        let share = figures.share.weighted_share;
        let balance = if node.is_borrowing() && lowest_waiting_share.is_some_and(|lowest| share > lowest) {
            ShareBalance::Over
        } else if figures.workloads.pending > 0 && share < highest_share {
            ShareBalance::Owed
        } else {
            ShareBalance::Even
        };
        rows.push(TreeRow { node, figures, depth, balance });
        add_subtrees(rows, node.children().collect(), depth + 1, views);
    }
}

/// The rows that a search by name leaves.
pub(super) struct FilteredRows<'rows, 'state> {
    /// The matching rows with the highest shares, and their ancestors, in the order of the tree.
    pub shown: Vec<&'rows TreeRow<'state>>,
    /// How many rows match, shown or not.
    pub matching: usize,
}

impl<'rows, 'state> FilteredRows<'rows, 'state> {
    /// Keeps the rows whose names contain `text`. Between equal shares, the higher usage of `resource` is kept.
    pub fn new(rows: &'rows [TreeRow<'state>], text: &str, resource: &ResourceName) -> Self {
        let text = text.to_lowercase();
        let mut matching: Vec<_> = rows.iter().filter(|row| row.figures.name.contains(&text)).collect();
        matching.sort_by_key(|row| {
            let share = &row.figures.share;
            // Floats without a sign are ordered like their bits.
            Reverse((share.weighted_share, amount_of(&share.usage, resource).0.to_bits()))
        });
        let with_ancestors: BTreeSet<&QuotaNodeKey> =
            matching.iter().take(NODES_SHOWN).flat_map(|row| row.node.path()).map(QuotaNodeRef::key).collect();
        let shown = rows.iter().filter(|row| with_ancestors.contains(&row.figures.node)).collect();
        Self { shown, matching: matching.len() }
    }
}

/// One resource's figure, or zero.
pub(super) fn amount_of(figures: &Figures, resource: &ResourceName) -> Figure {
    figures.get(resource).copied().unwrap_or_default()
}
