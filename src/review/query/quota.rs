//! Queues, cohorts and their shares at one moment.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::{
    api::{
        FlavorResourceView, LocalQueueFigures, LocalQueueView, Page, QuotaNodeView, QuotaNodesQuery, ShareFigures,
        When, WorkloadCounts,
    },
    model::{Figure, Figures, Kind, LocalQueueKey, QueueName, QuotaNodeKey, ResourceName, Spec, closest},
    review::{
        error::{Result, ReviewError},
        history::refolded,
        moments::positive,
        paging::{last_key, list_point, page},
        reader::Review,
    },
    state::{LocalQueueUsage, QueueCounts, QuotaNodeRef, Refold, ShareParts, State, UsageBasis, WideAmount, figure},
};

/// One page of the queues and cohorts that `is_wanted` takes.
pub fn quota_nodes(
    review: &Review<'_>,
    query: &QuotaNodesQuery,
    is_wanted: fn(&QuotaNodeKey) -> bool,
) -> Result<Page<QuotaNodeView>> {
    let point = list_point(review, query.at.as_ref(), query.next.as_ref())?;
    let mut state = review.reader.state_at(point.seq)?;
    if let Some(refold) = Refold::new(positive(query.half_life, "halfLife")?, None) {
        state = refolded(review, &state, refold)?.into();
    }
    let only = query.node.as_deref().map(parse_nodes).transpose()?;
    let last_listed = last_key::<QuotaNodeKey>(query.next.as_ref())?;
    if let Some(missing) = only.iter().flatten().find(|key| state.node(key).is_none()) {
        return Err(no_such_node(&state, missing));
    }
    let is_listed = |key: &QuotaNodeKey| {
        is_wanted(key) && Some(key) > last_listed.as_ref() && only.as_ref().is_none_or(|only| only.contains(key))
    };
    let views = QuotaNodeViews::new(&state);
    let items = state.nodes().filter(|node| is_listed(node.key())).map(|node| Ok((node.key(), views.of(node))));
    Ok(Page { gaps: review.gaps(point.time, point.time)?, ..page(point, query.limit, items)? })
}

/// One queue or cohort at one moment.
pub fn quota_node(review: &Review<'_>, key: &QuotaNodeKey, at: Option<&When>) -> Result<QuotaNodeView> {
    let state = review.moment(at)?.state;
    let node = state.node(key).ok_or_else(|| no_such_node(&state, key))?;
    Ok(QuotaNodeViews::new(&state).of(node))
}

/// Reads a list of queues and cohorts, separated by commas.
pub(in crate::review) fn parse_nodes(list: &str) -> Result<Vec<QuotaNodeKey>> {
    list.split(',').map(|node| node.trim().parse().map_err(|invalid| ReviewError::invalid("node", invalid))).collect()
}

/// The error for a queue or cohort that does not exist, with the one that may have been meant.
pub(in crate::review) fn no_such_node(state: &State, key: &QuotaNodeKey) -> ReviewError {
    let similar = closest(key.name(), state.nodes().map(|node| node.key().name()));
    let meant = state.nodes().find(|node| Some(node.key().name()) == similar);
    let hint = meant.map(|node| format!("; did you mean {}?", node.key())).unwrap_or_default();
    ReviewError::NotFound(format!("there is no {key} at that time{hint}"))
}

/// Makes the views of one state's queues and cohorts. It looks up their LocalQueues once for all of them.
pub struct QuotaNodeViews<'a> {
    state: &'a State,
    local_queues: BTreeMap<QueueName, Vec<LocalQueueKey>>,
}

impl<'a> QuotaNodeViews<'a> {
    /// Prepares to make views of this state.
    pub fn new(state: &'a State) -> Self {
        Self { state, local_queues: local_queues_ordered_by_usage(state) }
    }

    /// A queue or cohort as the API gives it.
    pub fn of(&self, node: QuotaNodeRef<'_>) -> QuotaNodeView {
        let mut flavors = Vec::new();
        for status in node.flavor_resources() {
            let resource = &status.flavor_resource.resource;
            flavors.push(FlavorResourceView {
                flavor_resource: status.flavor_resource.clone(),
                nominal_quota: figure(resource, status.nominal_quota),
                quota: figure(resource, status.subtree_quota),
                usage: figure(resource, status.present_usage),
                borrowing: figure(resource, status.present_borrowing),
                history: resource.to_figure(status.history),
            });
        }
        let QueueCounts { pending, admitted, stopping } = node.subtree_counts();
        let local_queues = node.queue_name().and_then(|name| self.local_queues.get(name));
        QuotaNodeView {
            node: node.key().clone(),
            name: node.key().name().into(),
            parent: node.parent().map(|parent| parent.key().clone()),
            weight: Figure(node.weight()),
            share: share_figures(node),
            quota: node.subtree_quota_by_resource(),
            flavors,
            workloads: WorkloadCounts { pending, admitted, stopping },
            inactive: None,
            inactive_because: node.inactive().cloned(),
            local_queues: local_queues.into_iter().flatten().map(|key| local_queue_view(self.state, key)).collect(),
        }
    }
}

/// What a share is made from, for one flavor of a resource or summed over all its flavors.
#[derive(Clone, Copy)]
pub(in crate::review) struct ShareInput<'a> {
    pub resource: &'a ResourceName,
    pub usage: WideAmount,
    pub borrowing: WideAmount,
    pub history: f64,
}

/// The share of a queue or cohort, by present usage.
pub(in crate::review) fn share_figures(node: QuotaNodeRef<'_>) -> ShareFigures {
    let inputs = node.flavor_resources().map(|status| ShareInput {
        resource: &status.flavor_resource.resource,
        usage: status.present_usage,
        borrowing: status.present_borrowing,
        history: status.history,
    });
    sum_share_figures(node.share(), inputs)
}

/// A share with its inputs summed over flavors.
pub(in crate::review) fn sum_share_figures<'a>(
    parts: ShareParts<'_>,
    inputs: impl Iterator<Item = ShareInput<'a>>,
) -> ShareFigures {
    // A history makes tens of thousands of these, so they are summed without a map.
    let mut sums = SmallVec::<[ShareInput<'a>; 4]>::new();
    for input in inputs {
        match sums.iter_mut().find(|sum| sum.resource == input.resource) {
            Some(sum) => {
                sum.usage += input.usage;
                sum.borrowing += input.borrowing;
                sum.history += input.history;
            }
            None => sums.push(input),
        }
    }
    let mut figures = ShareFigures {
        weighted_share: parts.share.rounded(),
        from_history: parts.from_history.rounded(),
        dominant_resource: parts.dominant_resource.cloned(),
        ..ShareFigures::default()
    };
    for ShareInput { resource, usage, borrowing, history } in sums {
        figures.usage.insert(resource.clone(), figure(resource, usage));
        figures.borrowing.insert(resource.clone(), figure(resource, borrowing));
        figures.history.insert(resource.clone(), resource.to_figure(history));
    }
    figures
}

/// The LocalQueues of each ClusterQueue that orders its pending workloads by their usage.
pub(in crate::review) fn local_queues_ordered_by_usage(state: &State) -> BTreeMap<QueueName, Vec<LocalQueueKey>> {
    let mut by_cluster_queue = BTreeMap::<_, Vec<_>>::new();
    if state.policy().admission_sharing.is_none() {
        return by_cluster_queue;
    }
    for object in state.objects().of_kind(Kind::LocalQueue) {
        if let Spec::LocalQueue(spec) = &object.spec
            && state.queue(&spec.cluster_queue).is_some_and(|queue| queue.orders_by_usage())
        {
            let key = LocalQueueKey::trusted(object.key.name.clone());
            by_cluster_queue.entry(spec.cluster_queue.clone()).or_default().push(key);
        }
    }
    by_cluster_queue
}

/// The figure by which a LocalQueue is ordered, by present usage.
pub(in crate::review) fn present_usage(state: &State, key: &LocalQueueKey) -> LocalQueueUsage {
    state.local_queue_usage(key, UsageBasis::Present)
}

/// What a LocalQueue uses now, and has used on average.
pub(in crate::review) fn local_queue_figures(state: &State, key: &LocalQueueKey) -> LocalQueueFigures {
    let mut usage = Figures::new();
    let mut consumed = Figures::new();
    for status in state.local_queue_resources(key) {
        usage.insert(status.resource.clone(), figure(status.resource, status.present_usage));
        consumed.insert(status.resource.clone(), status.resource.to_figure(status.consumed));
    }
    LocalQueueFigures { fair_sharing_usage: Figure(present_usage(state, key).value()), usage, consumed }
}

fn local_queue_view(state: &State, key: &LocalQueueKey) -> LocalQueueView {
    let weight = state.objects().local_queue(key).map_or(1.0, |spec| spec.fair_sharing.weight.to_f64());
    LocalQueueView { local_queue: key.clone(), weight: Figure(weight), figures: local_queue_figures(state, key) }
}
