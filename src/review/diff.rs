//! What changed between two moments.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    Action, EventView, FieldChange, Gap, LimitDiff, ObjectChange, Point, Result, Review, ShareFigures, When,
    changes::compare, page::checked_limit, pools::limit_diffs,
};
use crate::{
    model::{Event, ObjectKey, QueueName, QuotaNodeKey},
    state::State,
    store::projections::LoggedEvent,
};

const DEFAULT_EVENTS: usize = 100;

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DiffQuery {
    /// By default, before the log began.
    pub from: Option<When>,
    /// By default now.
    #[serde(alias = "at")]
    pub to: Option<When>,
    /// The most events to list of each kind; 100 by default. The counts are of all.
    pub limit: Option<usize>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Diff {
    pub from: Point,
    pub to: Point,
    /// Every object that was touched, even if it ended as it began.
    pub objects: Vec<ObjectDiff>,
    /// The nodes whose share, usage or history moved.
    pub shares: Vec<ShareDiff>,
    /// The levels of pools whose limit moved.
    pub limits: Vec<LimitDiff>,
    pub admitted: Happenings,
    pub preempted: Happenings,
    pub finished: Happenings,
    /// Where the record of Kueue may be incomplete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub gaps: Vec<Gap>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ObjectDiff {
    pub object: ObjectKey,
    /// Between the two moments.
    pub action: Action,
    pub fields: Vec<FieldChange>,
    /// Each step on the way, with who took it.
    pub changes: Vec<ObjectChange>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ShareDiff {
    pub node: QuotaNodeKey,
    /// `null` if it did not exist.
    pub from: Option<ShareFigures>,
    pub to: Option<ShareFigures>,
}

#[derive(Debug, Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Happenings {
    pub count: usize,
    /// Workloads that finish without holding quota are in no queue's count.
    pub by_queue: BTreeMap<QueueName, usize>,
    /// The first ones.
    pub items: Vec<EventView>,
}

impl Review<'_> {
    pub fn diff(&self, query: &DiffQuery) -> Result<Diff> {
        let ((from, to), limit) =
            (self.span(query.from.as_ref(), query.to.as_ref(), None)?, checked_limit(query.limit, DEFAULT_EVENTS)?);
        let (before, after) = (self.view.state_at(from.seq)?, self.view.state_at(to.seq)?);
        let (mut objects, mut changes) = (before.objects().clone(), BTreeMap::<ObjectKey, Vec<ObjectChange>>::new());
        let [mut admitted, mut preempted, mut finished] = <[Happenings; 3]>::default();
        for entry in self.entries(from.seq.next(), to.seq) {
            let entry = entry?;
            ObjectChange::all(&entry, &objects)
                .for_each(|change| changes.entry(change.object.clone()).or_default().push(change));
            for found in LoggedEvent::all(entry) {
                match found.event() {
                    Event::ObjectApplied { manifest, .. } => objects.insert(manifest.clone()),
                    Event::ObjectDeleted { object } => objects.remove(object),
                    Event::WorkloadAdmitted { admission, .. } => {
                        admitted.add(&found, Some(&admission.cluster_queue), limit)
                    }
                    Event::WorkloadPreempted(it) => preempted.add(&found, Some(&it.cluster_queue), limit),
                    Event::WorkloadFinished { cluster_queue, .. } => {
                        finished.add(&found, cluster_queue.as_ref(), limit)
                    }
                    _ => {}
                }
            }
        }
        let objects = changes.into_iter().map(|(object, changes)| {
            let (action, fields) = compare(before.objects().get(&object), after.objects().get(&object));
            ObjectDiff { object, action, fields, changes }
        });
        Ok(Diff {
            from,
            to,
            objects: objects.collect(),
            shares: shares(&before, &after),
            limits: limit_diffs(&before, &after),
            admitted,
            preempted,
            finished,
            gaps: self.gaps(from.time, to.time)?,
        })
    }
}

impl Happenings {
    fn add(&mut self, found: &LoggedEvent, queue: Option<&QueueName>, limit: usize) {
        self.count += 1;
        queue.into_iter().for_each(|queue| *self.by_queue.entry(queue.clone()).or_default() += 1);
        self.items.extend((self.count <= limit).then(|| found.into()));
    }
}

fn shares(before: &State, after: &State) -> Vec<ShareDiff> {
    let nodes: BTreeSet<&QuotaNodeKey> = before.nodes().chain(after.nodes()).map(|node| node.key()).collect();
    let diff = |node: &QuotaNodeKey| ShareDiff {
        node: node.clone(),
        from: before.node(node).map(ShareFigures::of),
        to: after.node(node).map(ShareFigures::of),
    };
    nodes.into_iter().map(diff).filter(|diff| diff.from != diff.to).collect()
}
