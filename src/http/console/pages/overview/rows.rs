//! The quota nodes of the overview: their order, and how each compares with its siblings.

use std::cmp::Reverse;

use crate::{
    api::QuotaNodeView,
    model::{Figure, Figures, ResourceName},
    render::AddSentences,
    review::QuotaNodeViews,
    state::{QuotaNodeRef, State, figure},
};

/// How a quota node's share compares with those of its siblings. What needs a look most comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ShareBalance {
    /// The node has work waiting, and a sibling has a higher share.
    Owed,
    /// The node borrows, and has a higher share than a sibling that has work waiting.
    Over,
    Even,
}

impl ShareBalance {
    /// The text of its badge.
    pub fn label(self) -> &'static str {
        match self {
            Self::Owed => "▼ owed",
            Self::Over => "▲ over",
            Self::Even => "",
        }
    }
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

/// One resource's figure, or zero.
pub(super) fn amount_of(figures: &Figures, resource: &ResourceName) -> Figure {
    figures.get(resource).copied().unwrap_or_default()
}
