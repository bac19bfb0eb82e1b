//! Builds the quota trees from the objects (rules Q1, Q2, Q5, Q7, Q10, S2 and I1).

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use smallvec::SmallVec;

use super::{
    ids::{FlavorResourceId, QuotaNodeId},
    quota_tree::{Cell, Inactive, QueueNode, QuotaNode, QuotaTree},
    share::{ResourceTerm, ShareFormula},
};
use crate::{
    model::{
        AdmissionMode, FlavorPreference, FlavorResource, FlavorSearch, Kind, Objects, Quantity, QueueName, QueueSpec,
        QuotaNodeKey, ResourceGroup, ResourceName, StopPolicy, Weighting, quotas,
    },
    state::{
        amount::{UNLIMITED, WideAmount},
        policy::SchedulingPolicy,
    },
};

/// The most Cohorts that may be above a queue. It bounds every recursion over a tree.
pub const MAX_TREE_DEPTH: usize = 32;

/// The flavor resources that each queue's workloads hold or claim. They stay in a tree even if no manifest lists them.
pub(in crate::state) type FlavorResourcesInUse = BTreeMap<QueueName, BTreeSet<FlavorResource>>;

/// All quota trees, in order of their roots' names.
pub(in crate::state) fn build_trees(
    objects: &Objects,
    policy: &SchedulingPolicy,
    in_use: &FlavorResourcesInUse,
) -> Vec<QuotaTree> {
    let declared = objects.of_kind(Kind::Cohort).chain(objects.of_kind(Kind::ClusterQueue));
    let mut keys: BTreeSet<QuotaNodeKey> = declared.filter_map(|object| object.key.node()).collect();
    keys.extend(in_use.keys().cloned().map(QuotaNodeKey::Queue));
    // A Cohort exists as soon as something names it as its parent (rule Q10).
    let parents: Vec<QuotaNodeKey> = keys.iter().filter_map(|key| parent_of(objects, key)).collect();
    keys.extend(parents);

    let mut children = BTreeMap::<QuotaNodeKey, Vec<&QuotaNodeKey>>::new();
    let mut roots = Vec::new();
    for key in &keys {
        match parent_of(objects, key) {
            Some(parent) if !has_endless_ancestry(objects, key) => children.entry(parent).or_default().push(key),
            _ => roots.push(key),
        }
    }
    let builder = TreeBuilder { objects, policy, in_use, children };
    roots.into_iter().map(|root| builder.tree(root)).collect()
}

fn parent_of(objects: &Objects, key: &QuotaNodeKey) -> Option<QuotaNodeKey> {
    objects.parent(key).cloned().map(QuotaNodeKey::Cohort)
}

/// Whether the chain of Cohorts above a quota node never ends. Such a node stands alone, and lends to nobody.
fn has_endless_ancestry(objects: &Objects, key: &QuotaNodeKey) -> bool {
    let mut ancestors = std::iter::successors(parent_of(objects, key), |key| parent_of(objects, key));
    ancestors.nth(MAX_TREE_DEPTH).is_some()
}

/// The quota of one quota node in one flavor resource, while it is summed from the leaves up.
#[derive(Clone, Copy)]
struct QuotaSums {
    listed: bool,
    nominal: WideAmount,
    subtree_quota: WideAmount,
    lending_limit: Option<WideAmount>,
    borrowing_limit: WideAmount,
}

impl Default for QuotaSums {
    fn default() -> Self {
        Self { listed: false, nominal: 0, subtree_quota: 0, lending_limit: None, borrowing_limit: UNLIMITED }
    }
}

impl QuotaSums {
    fn kept(&self) -> WideAmount {
        self.lending_limit.map_or(0, |limit| subtract_quota(self.subtree_quota, limit))
    }

    fn lent(&self) -> WideAmount {
        subtract_quota(self.subtree_quota, self.kept())
    }
}

/// Resolves a queue's resource groups to its cells, which it must have by now.
fn add_resource_groups(tree: &mut QuotaTree, node: QuotaNodeId) {
    let Some(queue) = &tree[node].queue else { return };
    let groups = queue.spec.resource_groups.iter().map(|group| {
        let flavors = group.flavors.iter().map(|flavor| {
            let cells = group.covered_resources.iter().filter_map(|resource| {
                tree.cell_named(node, &FlavorResource { flavor: flavor.name.clone(), resource: resource.clone() })
            });
            cells.collect()
        });
        flavors.collect()
    });
    let groups = groups.collect();
    if let Some(queue) = &mut tree.nodes[node.index()].queue {
        queue.resource_groups = groups;
    }
}

/// A sum that no amount could reach is unlimited.
fn add_quota(left: WideAmount, right: WideAmount) -> WideAmount {
    if left + right >= WideAmount::from(i64::MAX) { UNLIMITED } else { left + right }
}

/// An unlimited quota stays unlimited, unless all of it is taken. The result is never negative.
fn subtract_quota(left: WideAmount, right: WideAmount) -> WideAmount {
    if left == UNLIMITED && right != UNLIMITED { UNLIMITED } else { (left - right).max(0) }
}

struct TreeBuilder<'a> {
    objects: &'a Objects,
    policy: &'a SchedulingPolicy,
    in_use: &'a FlavorResourcesInUse,
    children: BTreeMap<QuotaNodeKey, Vec<&'a QuotaNodeKey>>,
}

impl TreeBuilder<'_> {
    fn tree(&self, root: &QuotaNodeKey) -> QuotaTree {
        let mut nodes = self.nodes_breadth_first(root);
        set_heights(&mut nodes);
        let sums = self.sum_quotas(&nodes);
        let root_sums = &sums[QuotaTree::ROOT.index()];
        let mut tree = QuotaTree {
            flavor_resources: root_sums.keys().cloned().collect(),
            flavor_resource_ids: (0..root_sums.len()).map(FlavorResourceId::new).collect(),
            is_handed_over: nodes.iter().filter_map(|node| node.queue.as_ref()).all(|queue| queue.spec.handed_over),
            nodes,
            cells: Vec::new(),
        };
        for (node, sums) in tree.node_ids().zip(sums) {
            add_cells(&mut tree, node, sums);
            add_resource_groups(&mut tree, node);
        }
        self.add_share_formulas(&mut tree);
        tree
    }

    fn nodes_breadth_first(&self, root: &QuotaNodeKey) -> Vec<QuotaNode> {
        let mut nodes = vec![self.node(root, None, 0)];
        let mut parent = 0;
        while parent < nodes.len() {
            let depth = nodes[parent].depth + 1;
            for child in self.children.get(&nodes[parent].key).into_iter().flatten() {
                let id = QuotaNodeId::new(nodes.len());
                nodes[parent].children.push(id);
                nodes.push(self.node(child, Some(QuotaNodeId::new(parent)), depth));
            }
            parent += 1;
        }
        nodes
    }

    fn node(&self, key: &QuotaNodeKey, parent: Option<QuotaNodeId>, depth: u32) -> QuotaNode {
        let queue = match key {
            QuotaNodeKey::Queue(name) => Some(self.queue(name, parent)),
            QuotaNodeKey::Cohort(_) => None,
        };
        let (_, weighting) = self.quota_settings(key);
        let formula = ShareFormula { weight: weighting.weight.to_f64(), terms: SmallVec::new() };
        QuotaNode { key: key.clone(), parent, children: Vec::new(), depth, height: 0, cells: 0..0, formula, queue }
    }

    fn queue(&self, name: &QueueName, parent: Option<QuotaNodeId>) -> QueueNode {
        let spec: Arc<QueueSpec> = self.objects.queue(name).cloned().unwrap_or_default();
        let asks_for_usage_order = spec
            .admission_scope
            .is_some_and(|scope| scope.admission_mode == AdmissionMode::UsageBasedAdmissionFairSharing);
        let flavors = spec.resource_groups.iter().flat_map(|group| &group.flavors);
        let drains =
            flavors.filter_map(|listed| Some((listed.name.clone(), self.objects.flavor(&listed.name)?.drain_from?)));
        QueueNode {
            drains: drains.collect(),
            name: name.clone(),
            inactive: self.why_inactive(name, parent),
            preference: self.flavor_preference(&spec),
            orders_by_usage: asks_for_usage_order && self.policy.admission_sharing.is_some(),
            resource_groups: SmallVec::new(),
            spec,
        }
    }

    fn why_inactive(&self, name: &QueueName, parent: Option<QuotaNodeId>) -> Option<Inactive> {
        let Some(spec) = self.objects.queue(name) else { return Some(Inactive::NoManifest) };
        if spec.handed_over && spec.stop_policy == StopPolicy::Hold {
            return Some(Inactive::Held);
        }
        if spec.stop_policy != StopPolicy::None {
            return Some(Inactive::Stopped { stop_policy: spec.stop_policy });
        }
        let mut flavors = spec.resource_groups.iter().flat_map(|group| &group.flavors);
        if let Some(missing) = flavors.find(|flavor| self.objects.flavor(&flavor.name).is_none()) {
            return Some(Inactive::FlavorNotFound { flavor: missing.name.clone() });
        }
        let is_cut_off = parent.is_none() && has_endless_ancestry(self.objects, &QuotaNodeKey::Queue(name.clone()));
        is_cut_off.then_some(Inactive::CohortCycle)
    }

    fn flavor_preference(&self, spec: &QueueSpec) -> FlavorPreference {
        let avoids_borrowing = spec.flavor_fungibility.when_can_borrow == FlavorSearch::TryNextFlavor;
        match spec.flavor_fungibility.preference {
            Some(preference) => preference,
            None if self.policy.implicit_preference && avoids_borrowing => FlavorPreference::PreemptionOverBorrowing,
            None => FlavorPreference::BorrowingOverPreemption,
        }
    }

    /// A quota node's resource groups and weight, or the defaults if it has no manifest.
    fn quota_settings(&self, key: &QuotaNodeKey) -> (&[ResourceGroup], Weighting) {
        let settings = match key {
            QuotaNodeKey::Queue(name) => {
                self.objects.queue(name).map(|spec| (&spec.resource_groups[..], spec.fair_sharing))
            }
            QuotaNodeKey::Cohort(name) => {
                self.objects.cohort(name).map(|spec| (&spec.resource_groups[..], spec.fair_sharing))
            }
        };
        settings.unwrap_or_default()
    }

    /// The quota of each quota node. Going backwards, every child has lent its part before its parent is reached.
    fn sum_quotas(&self, nodes: &[QuotaNode]) -> Vec<BTreeMap<FlavorResource, QuotaSums>> {
        let mut by_node = vec![BTreeMap::<FlavorResource, QuotaSums>::new(); nodes.len()];
        for (index, node) in nodes.iter().enumerate().rev() {
            let mut own = std::mem::take(&mut by_node[index]);
            self.add_own_quota(node, &mut own);
            if let Some(parent) = node.parent {
                for (flavor_resource, sums) in &own {
                    let above = by_node[parent.index()].entry(flavor_resource.clone()).or_default();
                    above.listed |= sums.listed;
                    above.subtree_quota = add_quota(above.subtree_quota, sums.lent());
                }
            }
            by_node[index] = own;
        }
        by_node
    }

    fn add_own_quota(&self, node: &QuotaNode, own: &mut BTreeMap<FlavorResource, QuotaSums>) {
        let (resource_groups, _) = self.quota_settings(&node.key);
        for (flavor_resource, quota) in quotas(resource_groups) {
            let amount = |quantity: Quantity| quantity.quota(&quota.name).map_or(UNLIMITED, WideAmount::from);
            let sums = own.entry(flavor_resource).or_default();
            *sums = QuotaSums {
                listed: true,
                nominal: amount(quota.nominal_quota),
                subtree_quota: add_quota(sums.subtree_quota, amount(quota.nominal_quota)),
                lending_limit: quota.lending_limit.map(amount),
                borrowing_limit: quota.borrowing_limit.map_or(UNLIMITED, amount),
            };
        }
        if let Some(queue) = &node.queue
            && let Some(in_use) = self.in_use.get(&queue.name)
        {
            for flavor_resource in in_use {
                own.entry(flavor_resource.clone()).or_default();
            }
        }
    }

    fn add_share_formulas(&self, tree: &mut QuotaTree) {
        let weights: Vec<f64> =
            tree.flavor_resources.iter().map(|flavor_resource| self.flavor_weight(flavor_resource)).collect();
        for cohort in tree.node_ids() {
            if tree[cohort].children.is_empty() {
                continue;
            }
            let lendable = lendable_by_resource(tree, cohort, &weights);
            for child in tree[cohort].children.clone() {
                tree.nodes[child.index()].formula.terms = share_terms(tree, child, &lendable, &weights);
            }
        }
    }

    fn flavor_weight(&self, flavor_resource: &FlavorResource) -> f64 {
        let weights = self.objects.flavor(&flavor_resource.flavor).map(|flavor| &flavor.fair_sharing.resource_weights);
        weights.and_then(|weights| weights.get(&flavor_resource.resource)).map_or(1.0, |weight| weight.to_f64())
    }
}

/// Makes each Cohort one higher than its highest child. Inactive queues do not count (rule Q7).
fn set_heights(nodes: &mut [QuotaNode]) {
    for index in (0..nodes.len()).rev() {
        let node = &nodes[index];
        let counts = node.queue.as_ref().is_none_or(|queue| queue.inactive.is_none());
        if counts && let Some(parent) = node.parent {
            nodes[parent.index()].height = nodes[parent.index()].height.max(node.height + 1);
        }
    }
}

/// Adds the cells of a quota node whose parent already has its own.
fn add_cells(tree: &mut QuotaTree, node: QuotaNodeId, sums: BTreeMap<FlavorResource, QuotaSums>) {
    let start = tree.cells.len();
    for (flavor_resource, sums) in sums {
        let parent = tree[node].parent.and_then(|parent| tree.cell_named(parent, &flavor_resource));
        let potential = match parent {
            Some(parent) => {
                add_quota(sums.kept(), tree[parent].potential).min(add_quota(sums.subtree_quota, sums.borrowing_limit))
            }
            None => sums.subtree_quota,
        };
        let index = tree.flavor_resources.partition_point(|other| *other < flavor_resource);
        tree.cells.push(Cell {
            flavor_resource: FlavorResourceId::new(index),
            parent,
            height: tree[node].height,
            listed: sums.listed,
            nominal: sums.nominal,
            subtree_quota: sums.subtree_quota,
            kept: sums.kept(),
            borrowing_limit: sums.borrowing_limit,
            draw_limit: add_quota(sums.lent(), sums.borrowing_limit),
            potential,
        });
    }
    tree.nodes[node.index()].cells = start..tree.cells.len();
}

/// What the children of a Cohort could borrow, by resource and weighted by flavor (rules S2 and H5).
fn lendable_by_resource(tree: &QuotaTree, cohort: QuotaNodeId, weights: &[f64]) -> BTreeMap<ResourceName, f64> {
    let mut lendable = BTreeMap::<_, f64>::new();
    for (index, flavor_resource) in tree.flavor_resources.iter().enumerate() {
        // A quota node that does not list a flavor resource passes its parent's potential down unchanged.
        let nearest = tree.path(cohort).find_map(|node| tree.cell(node, FlavorResourceId::new(index)));
        let potential = nearest.map_or(0, |cell| tree[cell].potential).min(i64::MAX.into());
        *lendable.entry(flavor_resource.resource.clone()).or_default() += weights[index] * potential as f64;
    }
    lendable
}

/// One term for each resource that a quota node lists, and of which its parent has something to lend (rule S3).
fn share_terms(
    tree: &QuotaTree,
    node: QuotaNodeId,
    lendable: &BTreeMap<ResourceName, f64>,
    weights: &[f64],
) -> SmallVec<[ResourceTerm; 1]> {
    let mut flavors_by_resource = BTreeMap::<&ResourceName, SmallVec<_>>::new();
    for (offset, cell) in tree.cells[tree[node].cells.clone()].iter().enumerate() {
        if cell.listed {
            let flavors = flavors_by_resource.entry(&tree[cell.flavor_resource].resource).or_default();
            flavors.push((offset, weights[cell.flavor_resource.index()]));
        }
    }
    let mut terms = SmallVec::new();
    for (resource, flavors) in flavors_by_resource {
        if let Some(&lendable) = lendable.get(resource)
            && lendable > 0.0
        {
            terms.push(ResourceTerm { resource: resource.clone(), lendable, flavors });
        }
    }
    terms
}
