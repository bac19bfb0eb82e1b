//! What a timeline of the log shows: when objects changed, when there were preemptions, and the decisions around a moment.

use std::ops::RangeInclusive;

use super::changes::last_change;
use crate::{
    api::{LogPoint, ObjectChange},
    model::{Event, EventType, Figure, Millis, ObjectKey, Objects, ResourceName, Seq, Spec, Time, quotas},
    review::{error::Result, reader::Review},
    store::projections::{Direction, IndexTerm, LoggedEvent},
};

const OBJECT_EVENTS: [EventType; 2] = [EventType::ObjectApplied, EventType::ObjectDeleted];

/// The first `limit` events of some types, from one end of a range.
pub(in crate::review) fn first_of_types(
    review: &Review<'_>,
    types: &[EventType],
    range: RangeInclusive<Seq>,
    direction: Direction,
    limit: usize,
) -> Result<Vec<LoggedEvent>> {
    let mut events = Vec::new();
    for kind in types {
        for logged in review.find(IndexTerm::Type(*kind), range.clone(), direction).take(limit) {
            events.push(logged?);
        }
    }
    events.sort_by_key(LoggedEvent::seq);
    if direction == Direction::NewestFirst {
        events.reverse();
    }
    events.truncate(limit);
    Ok(events)
}

/// The changes to objects that one command made.
pub struct Apply {
    /// The first and the last of their events.
    pub events: RangeInclusive<Seq>,
    /// When they were made.
    pub time: Time,
    /// How many objects changed.
    pub objects: usize,
    /// The first changes, as many as were asked for.
    pub changes: Vec<ObjectChange>,
}

/// The last applies that have an event in a range, newest first, each with its first `detail` changes.
///
/// The objects that a log begins with are not counted as changes.
pub fn latest_applies(
    review: &Review<'_>,
    range: RangeInclusive<Seq>,
    limit: usize,
    detail: usize,
) -> Result<Vec<Apply>> {
    let first = review.seq_at(review.latest().started())?.next().max(*range.start());
    let mut last = *range.end();
    let mut applies = Vec::new();
    while applies.len() < limit
        && let Some(newest) = first_of_types(review, &OBJECT_EVENTS, first..=last, Direction::NewestFirst, 1)?.pop()
    {
        let entry = newest.entry();
        let objects: Vec<_> = entry.numbered().filter_map(|(seq, event)| Some((seq, event.object()?))).collect();
        let changes = objects.iter().take(detail).filter_map(|(seq, key)| last_change(review, key, *seq).transpose());
        let seq_of = |object: Option<&(Seq, _)>| object.map_or(newest.seq(), |(seq, _)| *seq);
        let events = seq_of(objects.first())..=seq_of(objects.last());
        applies.push(Apply {
            events,
            time: entry.time,
            objects: objects.len(),
            changes: changes.collect::<Result<_>>()?,
        });
        last = entry.first.previous();
    }
    Ok(applies)
}

/// The objects that were deleted in a span, each with the last event before its deletion.
pub(in crate::review) fn deleted_objects(
    review: &Review<'_>,
    from: LogPoint,
    to: LogPoint,
) -> Result<Vec<(ObjectKey, Seq)>> {
    let deletions = first_of_types(
        review,
        &[EventType::ObjectDeleted],
        from.seq.next()..=to.seq,
        Direction::OldestFirst,
        usize::MAX,
    )?;
    let deleted = |logged: &LoggedEvent| Some((logged.event().object()?.clone(), logged.entry().first.previous()));
    Ok(deletions.iter().filter_map(deleted).collect())
}

/// Whether an object has ever existed.
pub fn has_existed(review: &Review<'_>, key: &ObjectKey) -> Result<bool> {
    let mut events = review.find(IndexTerm::Object(key), Seq::FIRST..=review.latest().seq(), Direction::NewestFirst);
    Ok(events.next().transpose()?.is_some())
}

/// When the object of a change was next changed.
pub fn next_change(review: &Review<'_>, change: &ObjectChange) -> Result<Option<Time>> {
    let later = change.seq.next()..=review.latest().seq();
    let next = review.find(IndexTerm::Object(&change.object), later, Direction::OldestFirst).next();
    Ok(next.transpose()?.map(|logged| logged.time()))
}

/// How many preemptions there were in each of some equal parts of a span.
pub fn preemption_counts(review: &Review<'_>, from: LogPoint, to: LogPoint, parts: usize) -> Result<Vec<usize>> {
    let term = IndexTerm::Type(EventType::WorkloadPreempted);
    let postings = review.reader.postings(term, from.seq.next()..=to.seq, Direction::OldestFirst);
    let preemptions: Vec<Seq> = review.cancellable(postings).collect::<Result<_>>()?;
    if preemptions.is_empty() {
        return Ok(vec![0; parts]);
    }
    let mut counts = Vec::with_capacity(parts);
    let mut counted = 0;
    for part in 1..=parts as i64 {
        let end = review.seq_at(from.time + Millis((to.time - from.time).0 * part / parts as i64))?;
        let reached = preemptions.partition_point(|seq| *seq <= end);
        counts.push(reached - counted);
        counted = reached;
    }
    Ok(counts)
}

/// Where a decision is in the log.
#[derive(Clone, Copy)]
pub struct DecisionPlace {
    /// The decision's own event.
    pub id: Seq,
    /// The first event of its entry.
    pub entry: Seq,
    /// When it was taken.
    pub time: Time,
}

/// The last decision up to an event, or the first decision after it.
pub fn decision_beside(review: &Review<'_>, seq: Seq, direction: Direction) -> Result<Option<DecisionPlace>> {
    let range = match direction {
        Direction::NewestFirst => Seq::FIRST..=seq,
        Direction::OldestFirst => seq.next()..=review.latest().seq(),
    };
    let mut nearest =
        first_of_types(review, &[EventType::WorkloadAdmitted, EventType::QuotaClaimed], range.clone(), direction, 1)?;
    if review.is_observed() {
        // A preemption by Kueue is a decision of its own. One by fairlog belongs to the claim before it.
        let mut preemptions = review.find(IndexTerm::Type(EventType::WorkloadPreempted), range, direction);
        let is_nearer = |logged: &LoggedEvent| {
            nearest.first().is_none_or(|other| (logged.seq() < other.seq()) == (direction == Direction::OldestFirst))
        };
        while let Some(logged) = preemptions.next().transpose()?.filter(is_nearer) {
            if review.is_by_kueue(&logged) {
                nearest = vec![logged];
                break;
            }
        }
    }
    Ok(nearest.first().map(|logged| DecisionPlace {
        id: logged.seq(),
        entry: logged.entry().first,
        time: logged.time(),
    }))
}

/// All nominal quota of a resource at the start of a span, and after each change within the span.
pub fn capacity(
    review: &Review<'_>,
    resource: &ResourceName,
    from: LogPoint,
    to: LogPoint,
) -> Result<Vec<(Time, Figure)>> {
    let mut objects = review.reader.state_at(from.seq)?.objects().clone();
    let mut total: f64 = objects.iter().map(|object| nominal_quota(&objects, &object.key, resource)).sum();
    let mut steps = vec![(from.time, resource.to_figure(total))];
    for logged in first_of_types(review, &OBJECT_EVENTS, from.seq.next()..=to.seq, Direction::OldestFirst, usize::MAX)?
    {
        let Some(key) = logged.event().object() else { continue };
        total -= nominal_quota(&objects, key, resource);
        match logged.event() {
            Event::ObjectApplied { manifest, .. } => objects.insert(manifest.clone()),
            _ => objects.remove(key),
        }
        total += nominal_quota(&objects, key, resource);
        steps.pop_if(|(time, _)| *time == logged.time());
        steps.push((logged.time(), resource.to_figure(total)));
    }
    Ok(steps)
}

/// What one object owns of a resource, over all flavors. An unlimited quota counts as nothing.
fn nominal_quota(objects: &Objects, key: &ObjectKey, resource: &ResourceName) -> f64 {
    let groups = match objects.get(key).map(|object| &object.spec) {
        Some(Spec::ClusterQueue(spec)) => &spec.resource_groups[..],
        Some(Spec::Cohort(spec)) => &spec.resource_groups[..],
        _ => &[],
    };
    let listed = quotas(groups).filter(|(flavor_resource, _)| flavor_resource.resource == *resource);
    listed.filter_map(|(_, quota)| quota.nominal_quota.quota(resource)).map(|amount| amount as f64).sum()
}
