//! Builds the quota trees from the objects (rules Q1, Q2, Q5, Q7, Q10, S2 and I1).

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use smallvec::SmallVec;

use super::{
    Cell, CellId, FlavorResourceId, Inactive, QueueNode, QuotaNode, QuotaNodeId, QuotaTree, ResourceTerm,
    SchedulingPolicy, ShareFormula, UNLIMITED, WideAmount,
};
use crate::model::{
    AdmissionMode, FlavorPreference, FlavorResource, FlavorSearch, Kind, Objects, Quantity, QueueName, QueueSpec,
    QuotaNodeKey, ResourceGroup, ResourceName, StopPolicy, Weighting, quotas,
};

/// The most cohorts that may be above a queue. It bounds every recursion over a tree.
pub const MAX_TREE_DEPTH: usize = 32;

/// The pairs that workloads hold or claim, which stay in a tree even if no manifest lists them.
pub(super) type InUse = BTreeMap<QueueName, BTreeSet<FlavorResource>>;

pub(super) fn grow(objects: &Objects, policy: &SchedulingPolicy, in_use: &InUse) -> Vec<QuotaTree> {
    let declared = objects.of_kind(Kind::Cohort).chain(objects.of_kind(Kind::ClusterQueue));
    let mut keys: BTreeSet<QuotaNodeKey> = declared.filter_map(|object| object.key.node()).collect();
    keys.extend(in_use.keys().cloned().map(QuotaNodeKey::Queue));
    let parent = |key: &QuotaNodeKey| objects.parent(key).cloned().map(QuotaNodeKey::Cohort);
    keys.extend(keys.iter().filter_map(parent).collect::<Vec<_>>());

    let mut children = BTreeMap::<QuotaNodeKey, Vec<&QuotaNodeKey>>::new();
    let mut roots = Vec::new();
    for key in &keys {
        // A node whose chain of cohorts never ends stands alone, and lends to nobody.
        let adrift = std::iter::successors(parent(key), parent).nth(MAX_TREE_DEPTH).is_some();
        match parent(key) {
            Some(parent) if !adrift => children.entry(parent).or_default().push(key),
            _ => roots.push((key, adrift)),
        }
    }
    let builder = Builder { objects, policy, in_use, children };
    roots.into_iter().map(|(root, adrift)| builder.tree(root, adrift)).collect()
}

struct Builder<'a> {
    objects: &'a Objects,
    policy: &'a SchedulingPolicy,
    in_use: &'a InUse,
    children: BTreeMap<QuotaNodeKey, Vec<&'a QuotaNodeKey>>,
}

/// A pair at a node, while the sums climb.
#[derive(Clone, Copy)]
struct Sums {
    listed: bool,
    nominal: WideAmount,
    total: WideAmount,
    lending_limit: Option<WideAmount>,
    borrowing_limit: WideAmount,
}

impl Default for Sums {
    fn default() -> Self {
        Self { listed: false, nominal: 0, total: 0, lending_limit: None, borrowing_limit: UNLIMITED }
    }
}

impl Sums {
    fn kept(&self) -> WideAmount {
        self.lending_limit.map_or(0, |limit| minus(self.total, limit))
    }

    fn lent(&self) -> WideAmount {
        minus(self.total, self.kept())
    }
}

fn plus(left: WideAmount, right: WideAmount) -> WideAmount {
    if left + right >= WideAmount::from(i64::MAX) { UNLIMITED } else { left + right }
}

fn minus(left: WideAmount, right: WideAmount) -> WideAmount {
    if left == UNLIMITED && right != UNLIMITED { UNLIMITED } else { (left - right).max(0) }
}

impl Builder<'_> {
    fn tree(&self, root: &QuotaNodeKey, adrift: bool) -> QuotaTree {
        let mut nodes = vec![self.node(root, None, 0, adrift)];
        let mut next = 0;
        while let Some(node) = nodes.get(next) {
            let depth = node.depth + 1;
            for child in self.children.get(&node.key).into_iter().flatten() {
                let id = QuotaNodeId::new(nodes.len());
                nodes[next].children.push(id);
                nodes.push(self.node(child, Some(QuotaNodeId::new(next)), depth, false));
            }
            next += 1;
        }
        let sums = self.sum_up(&mut nodes);
        let (flavor_resources, flavor_resource_ids) =
            (sums[0].keys().cloned().collect(), (0..sums[0].len()).map(FlavorResourceId::new).collect());
        let mut tree = QuotaTree { flavor_resources, flavor_resource_ids, nodes, cells: Vec::new() };
        for (id, sums) in tree.node_ids().zip(sums) {
            add_cells(&mut tree, id, sums);
        }
        self.add_formulas(&mut tree);
        tree
    }

    fn node(&self, key: &QuotaNodeKey, parent: Option<QuotaNodeId>, depth: u32, adrift: bool) -> QuotaNode {
        let queue = match key {
            QuotaNodeKey::Queue(name) => Some(self.queue(name, adrift)),
            QuotaNodeKey::Cohort(_) => None,
        };
        let formula = ShareFormula { weight: self.spec(key).1.weight.to_f64(), terms: Default::default() };
        QuotaNode { key: key.clone(), parent, children: Vec::new(), depth, height: 0, cells: 0..0, formula, queue }
    }

    fn queue(&self, name: &QueueName, adrift: bool) -> QueueNode {
        let manifest = self.objects.queue(name);
        let spec: Arc<QueueSpec> = manifest.cloned().unwrap_or_default();
        let mut flavors = spec.resource_groups.iter().flat_map(|group| &group.flavors).map(|flavor| &flavor.name);
        let inactive = match flavors.find(|flavor| self.objects.flavor(flavor).is_none()) {
            _ if manifest.is_none() => Some(Inactive::NoManifest),
            _ if spec.stop_policy != StopPolicy::None => Some(Inactive::Stopped { stop_policy: spec.stop_policy }),
            Some(flavor) => Some(Inactive::FlavorNotFound { flavor: flavor.clone() }),
            None => adrift.then_some(Inactive::CohortCycle),
        };
        let fungibility = spec.flavor_fungibility;
        let preference = fungibility.preference.unwrap_or(
            if self.policy.implicit_preference && fungibility.when_can_borrow == FlavorSearch::TryNextFlavor {
                FlavorPreference::PreemptionOverBorrowing
            } else {
                FlavorPreference::BorrowingOverPreemption
            },
        );
        let by_usage = spec
            .admission_scope
            .is_some_and(|scope| scope.admission_mode == AdmissionMode::UsageBasedAdmissionFairSharing);
        QueueNode {
            name: name.clone(),
            spec,
            inactive,
            preference,
            orders_by_usage: by_usage && self.policy.local_sharing.is_some(),
        }
    }

    fn spec(&self, key: &QuotaNodeKey) -> (&[ResourceGroup], Weighting) {
        match key {
            QuotaNodeKey::Queue(name) => {
                self.objects.queue(name).map(|spec| (&spec.resource_groups[..], spec.fair_sharing))
            }
            QuotaNodeKey::Cohort(name) => {
                self.objects.cohort(name).map(|spec| (&spec.resource_groups[..], spec.fair_sharing))
            }
        }
        .unwrap_or_default()
    }

    /// Works from the leaves up, and sets the heights on the way.
    fn sum_up(&self, nodes: &mut [QuotaNode]) -> Vec<BTreeMap<FlavorResource, Sums>> {
        let mut all = vec![BTreeMap::<FlavorResource, Sums>::new(); nodes.len()];
        for index in (0..nodes.len()).rev() {
            let (node, mut own) = (&nodes[index], std::mem::take(&mut all[index]));
            for (flavor_resource, quota) in quotas(self.spec(&node.key).0) {
                let total = |quantity: Quantity| quantity.quota(&quota.name).map_or(UNLIMITED, WideAmount::from);
                let sums = own.entry(flavor_resource).or_default();
                *sums = Sums {
                    listed: true,
                    nominal: total(quota.nominal_quota),
                    total: plus(sums.total, total(quota.nominal_quota)),
                    lending_limit: quota.lending_limit.map(total),
                    borrowing_limit: quota.borrowing_limit.map_or(UNLIMITED, total),
                };
            }
            for flavor_resource in node.queue.iter().filter_map(|queue| self.in_use.get(&queue.name)).flatten() {
                own.entry(flavor_resource.clone()).or_default();
            }
            if let Some(parent) = node.parent.map(QuotaNodeId::index) {
                for (flavor_resource, sums) in &own {
                    let above = all[parent].entry(flavor_resource.clone()).or_default();
                    above.listed |= sums.listed;
                    above.total = plus(above.total, sums.lent());
                }
                if node.queue.as_ref().is_none_or(|queue| queue.inactive.is_none()) {
                    nodes[parent].height = nodes[parent].height.max(node.height + 1);
                }
            }
            all[index] = own;
        }
        all
    }

    fn add_formulas(&self, tree: &mut QuotaTree) {
        let weights: Vec<f64> =
            tree.flavor_resources.iter().map(|flavor_resource| self.flavor_weight(flavor_resource)).collect();
        for cohort in tree.node_ids() {
            let children = tree[cohort].children.clone();
            let lendable = if children.is_empty() { BTreeMap::new() } else { lendable(tree, cohort, &weights) };
            for child in children {
                let mut flavors = BTreeMap::<&ResourceName, SmallVec<_>>::new();
                for (offset, cell) in
                    tree.cells[tree[child].cells.clone()].iter().enumerate().filter(|(_, cell)| cell.listed)
                {
                    flavors
                        .entry(&tree[cell.flavor_resource].resource)
                        .or_default()
                        .push((offset, weights[cell.flavor_resource.index()]));
                }
                let term = |(resource, flavors): (&ResourceName, _)| {
                    let lendable = *lendable.get(resource).filter(|lendable| **lendable > 0.0)?;
                    Some(ResourceTerm { resource: resource.clone(), lendable, flavors })
                };
                let terms = flavors.into_iter().filter_map(term).collect();
                tree.nodes[child.index()].formula.terms = terms;
            }
        }
    }

    fn flavor_weight(&self, flavor_resource: &FlavorResource) -> f64 {
        let weights = self.objects.flavor(&flavor_resource.flavor).map(|flavor| &flavor.fair_sharing.resource_weights);
        weights.and_then(|weights| weights.get(&flavor_resource.resource)).map_or(1.0, |weight| weight.to_f64())
    }
}

fn add_cells(tree: &mut QuotaTree, id: QuotaNodeId, sums: BTreeMap<FlavorResource, Sums>) {
    let start = tree.cells.len();
    for (flavor_resource, sums) in sums {
        let parent = tree[id].parent.and_then(|parent| tree.cell_named(parent, &flavor_resource));
        let through =
            |parent: CellId| plus(sums.kept(), tree[parent].potential).min(plus(sums.total, sums.borrowing_limit));
        let cell = Cell {
            flavor_resource: FlavorResourceId::new(
                tree.flavor_resources.partition_point(|other| *other < flavor_resource),
            ),
            parent,
            height: tree[id].height,
            listed: sums.listed,
            nominal: sums.nominal,
            total: sums.total,
            kept: sums.kept(),
            borrowing_limit: sums.borrowing_limit,
            draw_limit: plus(sums.lent(), sums.borrowing_limit),
            potential: parent.map_or(sums.total, through),
        };
        tree.cells.push(cell);
    }
    tree.nodes[id.index()].cells = start..tree.cells.len();
}

/// What the children of a cohort could borrow, by resource and weighted by flavor (rules S2, H5).
fn lendable(tree: &QuotaTree, cohort: QuotaNodeId, weights: &[f64]) -> BTreeMap<ResourceName, f64> {
    let mut lendable = BTreeMap::<_, f64>::new();
    for (index, flavor_resource) in tree.flavor_resources.iter().enumerate() {
        // A node that does not list a pair passes its parent's potential down unchanged.
        let nearest = tree.path(cohort).find_map(|node| tree.cell(node, FlavorResourceId::new(index)));
        let potential = nearest.map_or(0, |cell| tree[cell].potential).min(i64::MAX.into());
        *lendable.entry(flavor_resource.resource.clone()).or_default() += weights[index] * potential as f64;
    }
    lendable
}
