//! Queues, cohorts, shares and objects at one moment.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::{
    Continue, Gap, LocalQueueView, Page, PoolView, Result, Review, ReviewError, Span, When, WorkloadView,
    local_queues::ordered_by_usage, words,
};
use crate::{
    model::{Figure, Figures, FlavorResource, Kind, Object, ObjectKey, QuotaNodeKey, ResourceName, Seq, Time, closest},
    state::{QuotaNodeRef, Refold, ShareParts, State, WideAmount, figure},
};

/// A share, and the borrowing that it comes from. Amounts are summed over flavors.
#[derive(Debug, Clone, Default, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ShareFigures {
    /// Rounded up. An infinite share is 2^63 − 1.
    pub weighted_share: i64,
    /// The part of the share that is remembered borrowing.
    pub from_history: i64,
    pub dominant_resource: Option<ResourceName>,
    pub usage: Figures,
    pub borrowing: Figures,
    /// The moving average of borrowing.
    pub history: Figures,
}

impl ShareFigures {
    /// `pairs` gives usage, borrowing and history.
    pub(super) fn new<'a>(
        parts: ShareParts<'_>,
        flavor_resources: impl Iterator<Item = (&'a FlavorResource, WideAmount, WideAmount, f64)>,
    ) -> Self {
        // A history makes tens of thousands of these, so they are summed without a map.
        let mut sums = smallvec::SmallVec::<[(&ResourceName, (WideAmount, WideAmount, f64)); 4]>::new();
        for (flavor_resource, usage, borrowing, history) in flavor_resources {
            match sums.iter_mut().find(|(resource, _)| **resource == flavor_resource.resource) {
                Some((_, sum)) => *sum = (sum.0 + usage, sum.1 + borrowing, sum.2 + history),
                None => sums.push((&flavor_resource.resource, (usage, borrowing, history))),
            }
        }
        let each = |value: fn(&ResourceName, &(WideAmount, WideAmount, f64)) -> Figure| {
            let mut figures = Figures::new();
            figures.extend(sums.iter().map(|(resource, sum)| ((*resource).clone(), value(resource, sum))));
            figures
        };
        Self {
            weighted_share: parts.share.rounded(),
            from_history: parts.from_history.rounded(),
            dominant_resource: parts.dominant_resource.cloned(),
            usage: each(|resource, sum| figure(resource, sum.0)),
            borrowing: each(|resource, sum| figure(resource, sum.1)),
            history: each(|resource, sum| resource.natural(sum.2)),
        }
    }

    pub fn of(node: QuotaNodeRef<'_>) -> Self {
        let (tree_state, tree) = (node.tree_state, &node.tree_state.tree);
        let flavor_resources = node.cells().map(|cell| {
            (
                tree.flavor_resource_of(cell),
                tree_state.present[cell],
                tree[cell].borrowed(tree_state.present[cell]),
                tree_state.history[cell.index()],
            )
        });
        Self::new(node.share(), flavor_resources)
    }
}

/// A ClusterQueue or a Cohort. A cohort's usage leaves out what its children keep to themselves.
#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuotaNodeView {
    pub node: QuotaNodeKey,
    pub name: String,
    pub parent: Option<QuotaNodeKey>,
    pub weight: Figure,
    #[serde(flatten)]
    pub share: ShareFigures,
    /// Its own, with all that its children lend.
    pub quota: Figures,
    pub flavors: Vec<FlavorResourceView>,
    pub workloads: Counts,
    /// Why a queue admits nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inactive: Option<String>,
    /// Where the queue orders its line by their usage.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub local_queues: Vec<LocalQueueView>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlavorResourceView {
    #[serde(flatten)]
    pub flavor_resource: FlavorResource,
    pub nominal_quota: Figure,
    pub quota: Figure,
    pub usage: Figure,
    pub borrowing: Figure,
    pub history: Figure,
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Counts {
    pub pending: usize,
    pub admitted: usize,
    pub stopping: usize,
}

impl QuotaNodeView {
    /// Makes the views of a state's nodes.
    pub fn maker(state: &State) -> impl Fn(QuotaNodeRef<'_>) -> Self {
        let ordered = ordered_by_usage(state);
        move |node| {
            let keys = node.queue().and_then(|queue| ordered.get(&queue.name)).into_iter().flatten();
            Self::new(node, keys.map(|key| LocalQueueView::of(state, key)).collect())
        }
    }

    fn new(node: QuotaNodeRef<'_>, local_queues: Vec<LocalQueueView>) -> Self {
        let (tree_state, tree) = (node.tree_state, &node.tree_state.tree);
        let flavors = node.cells().map(|cell| {
            let (flavor_resource, used) = (tree.flavor_resource_of(cell), tree_state.present[cell]);
            let shown = |total| figure(&flavor_resource.resource, total);
            FlavorResourceView {
                flavor_resource: flavor_resource.clone(),
                nominal_quota: shown(tree[cell].nominal),
                quota: shown(tree[cell].total),
                usage: shown(used),
                borrowing: shown(tree[cell].borrowed(used)),
                history: flavor_resource.resource.natural(tree_state.history[cell.index()]),
            }
        });
        let workloads =
            node.queues().into_iter().map(QuotaNodeRef::workloads).fold(Counts::default(), |sum, queue| Counts {
                pending: sum.pending + queue.pending(),
                admitted: sum.admitted + queue.running.len(),
                stopping: sum.stopping + queue.stopping,
            });
        Self {
            node: node.key().clone(),
            name: node.key().name().into(),
            parent: node.parent().map(|parent| parent.key().clone()),
            weight: Figure(node.node().formula.weight),
            share: ShareFigures::of(node),
            quota: node.by_resource(|cell| tree[cell].total),
            flavors: flavors.collect(),
            workloads,
            inactive: node.queue().and_then(|queue| queue.inactive.as_ref()).map(words::inactive),
            local_queues,
        }
    }
}

/// Everything about one moment.
#[derive(Debug, Serialize, ToSchema)]
pub struct StateView {
    pub seq: Seq,
    pub time: Time,
    /// As manifests that can be applied.
    #[schema(value_type = Vec<Object>)]
    pub objects: Vec<Value>,
    pub usage: Vec<QuotaNodeView>,
    pub pools: Vec<PoolView>,
    /// Those that have not finished.
    pub workloads: Vec<WorkloadView>,
    /// Where the record of Kueue may be incomplete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub gaps: Vec<Gap>,
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AtQuery {
    pub at: Option<When>,
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct NodesQuery {
    pub at: Option<When>,
    /// Only these nodes, separated by commas.
    pub node: Option<String>,
    /// Folds the history again with this half-life.
    pub half_life: Option<Span>,
    pub limit: Option<usize>,
    #[serde(rename = "continue")]
    pub next: Option<Continue>,
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ObjectsQuery {
    pub at: Option<When>,
    pub kind: Option<String>,
    pub limit: Option<usize>,
    #[serde(rename = "continue")]
    pub next: Option<Continue>,
}

/// A manifest that can be applied as it is.
#[derive(Debug, Serialize, ToSchema)]
#[schema(value_type = Object)]
pub struct Manifest(pub Object);

pub(super) fn parse_nodes(list: &str) -> Result<Vec<QuotaNodeKey>> {
    list.split(',').map(|node| node.trim().parse().map_err(|invalid| ReviewError::invalid("node", invalid))).collect()
}

pub(super) fn no_such_node(state: &State, key: &QuotaNodeKey) -> ReviewError {
    let meant = closest(key.name(), state.nodes().map(|node| node.key().name()));
    let meant = state
        .nodes()
        .find(|node| Some(node.key().name()) == meant)
        .map(|node| format!("; did you mean {}?", node.key()));
    ReviewError::NotFound(format!("there is no {key} at that time{}", meant.unwrap_or_default()))
}

impl Review<'_> {
    pub fn state(&self, at: Option<&When>) -> Result<StateView> {
        let moment = self.moment(at)?;
        let state = &*moment.state;
        Ok(StateView {
            seq: state.seq(),
            time: moment.time,
            objects: state.objects().iter().map(Object::manifest).collect(),
            usage: state.nodes().map(QuotaNodeView::maker(state)).collect(),
            pools: PoolView::all(state).collect(),
            gaps: self.gaps(moment.time, moment.time)?,
            workloads: state.workloads().iter().map(|workload| WorkloadView::live(state, workload)).collect(),
        })
    }

    /// The nodes that `wanted` takes.
    pub fn nodes(&self, query: &NodesQuery, wanted: fn(&QuotaNodeKey) -> bool) -> Result<Page<QuotaNodeView>> {
        let point = self.list_point(query.at.as_ref(), query.next.as_ref())?;
        let mut state = self.view.state_at(point.seq)?;
        if let Some(refold) = Refold::new(Span::positive(query.half_life, "halfLife")?, None) {
            state = self.refolded(&state, refold)?.into();
        }
        let (only, after) = (
            query.node.as_deref().map(parse_nodes).transpose()?,
            Continue::after::<QuotaNodeKey>(query.next.as_ref())?,
        );
        if let Some(missing) = only.iter().flatten().find(|key| state.node(key).is_none()) {
            return Err(no_such_node(&state, missing));
        }
        let view = QuotaNodeView::maker(&state);
        let listed = |key: &QuotaNodeKey| {
            wanted(key) && Some(key) > after.as_ref() && only.as_ref().is_none_or(|only| only.contains(key))
        };
        let items = state.nodes().filter(|node| listed(node.key())).map(|node| Ok((node.key(), view(node))));
        Ok(Page { gaps: self.gaps(point.time, point.time)?, ..Page::of(point, query.limit, items)? })
    }

    pub fn node(&self, key: &QuotaNodeKey, at: Option<&When>) -> Result<QuotaNodeView> {
        let state = self.moment(at)?.state;
        state.node(key).map(QuotaNodeView::maker(&state)).ok_or_else(|| no_such_node(&state, key))
    }

    pub fn objects(&self, query: &ObjectsQuery) -> Result<Page<Manifest>> {
        let kind = query
            .kind
            .as_deref()
            .map(Kind::from_typed)
            .transpose()
            .map_err(|invalid| ReviewError::invalid("kind", invalid))?;
        let (point, after) = (
            self.list_point(query.at.as_ref(), query.next.as_ref())?,
            Continue::after::<ObjectKey>(query.next.as_ref())?,
        );
        let state = self.view.state_at(point.seq)?;
        let listed = state
            .objects()
            .iter()
            .filter(|object| kind.is_none_or(|kind| kind == object.key.kind) && Some(&object.key) > after.as_ref());
        Page::of(point, query.limit, listed.map(|object| Ok((&object.key, Manifest(object.clone())))))
    }

    pub fn object(&self, key: &ObjectKey, at: Option<&When>) -> Result<Manifest> {
        let object = self.moment(at)?.state.objects().get(key).cloned();
        object.map(Manifest).ok_or_else(|| ReviewError::NotFound(format!("there is no {key} at that time")))
    }
}
