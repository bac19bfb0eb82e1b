//! Finding one's way in a log: where things happened, the decisions around a moment, and workloads by name.

use std::collections::BTreeSet;

use super::{DecisionView, ObjectChange, Point, Result, Review};
use crate::{
    model::{
        Event, EventType, Figure, Kind, LocalName, Millis, Objects, Owner, ResourceName, Seq, Spec, Time, WorkloadKey,
        quotas,
    },
    state::{QuotaNodeRef, State, Workload},
    store::projections::{Direction, IndexTerm, LoggedEvent},
};

/// How many submissions a search for a part of a name goes back.
pub const SEARCH_DEPTH: usize = 20_000;

impl Review<'_> {
    /// The events of some types, nearest first, and at most `limit` of each.
    fn nearest(
        &self,
        kinds: &[EventType],
        from: Seq,
        to: Seq,
        direction: Direction,
        limit: usize,
    ) -> Result<Vec<LoggedEvent>> {
        let each =
            kinds.iter().flat_map(|kind| self.view.find(IndexTerm::Type(*kind), from..=to, direction).take(limit));
        let mut found: Vec<LoggedEvent> = self.checked(each).collect::<Result<_>>()?;
        found.sort_by_key(LoggedEvent::seq);
        if direction == Direction::NewestFirst {
            found.reverse();
        }
        found.truncate(limit);
        Ok(found)
    }

    /// The last changes to objects in a span, newest first. Those that a log begins with are its setting.
    pub fn changes(&self, from: Point, to: Point, limit: usize) -> Result<Vec<ObjectChange>> {
        let first = from.seq.max(self.view.log().seq_at(self.view.latest().started())?).next();
        let kinds = [EventType::ObjectApplied, EventType::ObjectDeleted];
        let found = self.nearest(&kinds, first, to.seq, Direction::NewestFirst, limit)?;
        found.iter().filter_map(|found| self.last_change(found.event().object()?, found.seq()).transpose()).collect()
    }

    /// When an object next changed after an event.
    pub fn next_change(&self, change: &ObjectChange) -> Result<Option<Time>> {
        let later = change.seq.next()..=self.view.latest().seq();
        let mut found = self.view.find(IndexTerm::Object(&change.object), later, Direction::OldestFirst);
        Ok(found.next().transpose()?.map(|found| found.time()))
    }

    /// How many preemptions there were in each of some equal parts of a span.
    pub fn preemption_counts(&self, from: Point, to: Point, parts: usize) -> Result<Vec<usize>> {
        let term = IndexTerm::Type(EventType::WorkloadPreempted);
        let seqs: Vec<Seq> = self
            .checked(self.view.postings(term, from.seq.next()..=to.seq, Direction::OldestFirst))
            .collect::<Result<_>>()?;
        let (mut counts, mut counted) = (vec![0; parts], 0);
        for (part, count) in (1..).zip(&mut counts).take_while(|_| !seqs.is_empty()) {
            let end = self.view.log().seq_at(from.time + Millis((to.time - from.time).0 * part / parts as i64))?;
            let reached = seqs.partition_point(|seq| *seq <= end);
            *count = reached - std::mem::replace(&mut counted, reached);
        }
        Ok(counts)
    }

    /// The last decision up to an event, or the first after it.
    pub fn decision_beside(&self, seq: Seq, direction: Direction) -> Result<Option<DecisionView>> {
        let other = if self.is_observed() { EventType::WorkloadPreempted } else { EventType::QuotaClaimed };
        let (from, to) = match direction {
            Direction::NewestFirst => (Seq::FIRST, seq),
            Direction::OldestFirst => (seq.next(), self.view.latest().seq()),
        };
        Ok(self
            .nearest(&[EventType::WorkloadAdmitted, other], from, to, direction, 1)?
            .first()
            .and_then(DecisionView::of))
    }

    /// All nominal quota of a resource at the start of a span, and after each change within it.
    pub fn capacity(&self, resource: &ResourceName, from: Point, to: Point) -> Result<Vec<(Time, Figure)>> {
        let own = |objects: &Objects, key| {
            let groups = match objects.get(key).map(|object| &object.spec) {
                Some(Spec::ClusterQueue(spec)) => &spec.resource_groups[..],
                Some(Spec::Cohort(spec)) => &spec.resource_groups[..],
                _ => &[],
            };
            let listed = quotas(groups).filter(|(flavor_resource, _)| flavor_resource.resource == *resource);
            listed.filter_map(|(_, quota)| quota.nominal_quota.quota(resource)).map(|amount| amount as f64).sum::<f64>()
        };
        let start = self.view.state_at(from.seq)?;
        let kinds = [EventType::ObjectApplied, EventType::ObjectDeleted];
        let changes = self.nearest(&kinds, from.seq.next(), to.seq, Direction::OldestFirst, usize::MAX)?;
        let mut objects = start.objects().clone();
        let mut total: f64 = start.objects().iter().map(|object| own(&objects, &object.key)).sum();
        let mut steps = vec![(from.time, resource.natural(total))];
        for (found, key) in changes.iter().filter_map(|found| Some((found, found.event().object()?))) {
            total -= own(&objects, key);
            match found.event() {
                Event::ObjectApplied { manifest, .. } => objects.insert(manifest.clone()),
                _ => objects.remove(key),
            }
            total += own(&objects, key);
            steps.pop_if(|(time, _)| *time == found.time());
            steps.push((found.time(), resource.natural(total)));
        }
        Ok(steps)
    }

    /// Workloads whose names or owners hold a text: those with exactly that name, then live ones, then recent ones.
    pub fn search(&self, text: &str, state: &State, limit: usize) -> Result<Vec<WorkloadKey>> {
        let (text, mut keys) = (text.trim().to_lowercase(), Vec::new());
        let newest = |term| self.checked(self.view.find(term, Seq::FIRST..=state.seq(), Direction::NewestFirst));
        let local_queues = state.objects().of_kind(Kind::LocalQueue).filter_map(|it| it.key.name.split_once('/'));
        let namespaces: BTreeSet<&str> = local_queues.map(|(namespace, _)| namespace).collect();
        let exact: Vec<WorkloadKey> = match text.parse::<LocalName>() {
            Ok(name) => {
                namespaces.into_iter().take(limit).map(|namespace| WorkloadKey::new(namespace, &name)).collect()
            }
            Err(_) => text.parse().into_iter().collect(),
        };
        for key in &exact {
            keys.extend(newest(IndexTerm::Workload(key)).next().transpose()?.map(|_| key.clone()));
        }
        let has_text = |key: &WorkloadKey, owner: &Option<Owner>| {
            key.as_str().contains(&text)
                || owner.as_ref().is_some_and(|owner| owner.as_str().to_lowercase().contains(&text))
        };
        let live = state.workloads().iter().map(|workload| Ok(Some(workload.submission.clone())));
        let submission = |found: LoggedEvent| match found.event() {
            Event::WorkloadSubmitted { submission, .. } => Some(submission.clone()),
            _ => None,
        };
        let recent =
            newest(IndexTerm::Type(EventType::WorkloadSubmitted)).take(SEARCH_DEPTH).map(|found| found.map(submission));
        for submission in live.chain(recent) {
            if keys.len() >= limit {
                break;
            }
            keys.extend(
                submission?
                    .filter(|it| has_text(&it.key, &it.owner) && !keys.contains(&it.key))
                    .map(|it| it.key.clone()),
            );
        }
        Ok(keys)
    }
}

/// The running workloads that a queue would lose, in order, if all that it borrows were taken back.
pub fn reclaimable<'a>(state: &'a State, queue: QuotaNodeRef<'a>) -> Vec<&'a Workload> {
    let (tree, mut usage, mut taken) = (&queue.tree_state.tree, queue.tree_state.planned.clone(), Vec::new());
    for candidate in queue.workloads().running.values() {
        if usage.over_quota(tree, queue.place.node, candidate.resources.positive().map(|item| item.flavor_resource)) {
            usage.remove(tree, &candidate.resources);
            taken.push(&state.workloads()[candidate.slot]);
        }
    }
    taken
}
