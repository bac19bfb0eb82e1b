//! Workloads at one moment. A live one is in the state, and a finished one is put together from its events.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use uuid::Uuid;

use crate::{
    api::{LogPoint, Page, When, WorkloadView, WorkloadsQuery},
    model::{
        DEFAULT_NAMESPACE, Event, EventType, Kind, LabelValue, Labels, Outcome, Phase, QueueName, Seq, Submission,
        WorkloadKey,
    },
    review::{
        error::{Result, ReviewError},
        paging::{last_key, list_point, page},
        reader::Review,
    },
    state::{State, Workload, WorkloadStatus},
    store::projections::{Direction, IndexTerm, LoggedEvent},
};

/// How many of a job's workloads are looked through for one that has not finished.
const OWNED_WORKLOADS_TRIED: usize = 20;

/// One page of the workloads that a query selects.
pub fn workloads(review: &Review<'_>, query: &WorkloadsQuery) -> Result<Page<WorkloadView>> {
    check_label_selector(query)?;
    query.namespace.iter().try_for_each(|namespace| review.visibility.check_namespace(namespace))?;
    let point = list_point(review, query.at.as_ref(), query.next.as_ref())?;
    let state = review.reader.state_at(point.seq)?;
    if query.phase == Some(Phase::Finished) {
        return finished_workloads(review, query, &state, point);
    }
    let last_listed = last_key::<WorkloadKey>(query.next.as_ref())?;
    let listed = state.workloads().after(last_listed.as_ref()).filter(|workload| {
        query.phase.is_none_or(|phase| phase == workload.phase())
            && review.visibility.sees(workload.key())
            && selects(query, &workload.submission, state.cluster_queue(workload))
    });
    let mut page =
        page(point, query.limit, listed.map(|workload| Ok((workload.key(), workload_view(&state, workload)))))?;
    if query.estimate == Some(true) {
        add_places(&state, &mut page.items);
    }
    Ok(page)
}

/// All live workloads that a query's namespace, queue, owner and labels select.
pub fn live_workloads<'a>(state: &'a State, query: &WorkloadsQuery) -> Result<Vec<&'a Workload>> {
    check_label_selector(query)?;
    let is_selected = |workload: &&Workload| selects(query, &workload.submission, state.cluster_queue(workload));
    Ok(state.workloads().iter().filter(is_selected).collect())
}

fn check_label_selector(query: &WorkloadsQuery) -> Result<()> {
    if query.label.as_ref().is_some_and(|terms| terms.contains(['(', ')'])) {
        return Err(ReviewError::invalid("label", "sets are not supported; use key=value, key!=value, key or !key"));
    }
    Ok(())
}

fn add_places(state: &State, views: &mut [WorkloadView]) {
    let pending = views.iter().filter(|view| view.phase == Phase::Pending);
    let queues: BTreeSet<&QueueName> = pending.filter_map(|view| view.cluster_queue.as_ref()).collect();
    let lines = queues.into_iter().filter_map(|name| state.queue(name)).map(|queue| queue.queued_workloads_in_order());
    let places: HashMap<Uuid, usize> =
        lines.flat_map(|line| line.into_iter().map(|workload| workload.submission.uid).zip(1..)).collect();
    for view in views {
        view.place = places.get(&view.uid).copied();
    }
}

fn finished_workloads(
    review: &Review<'_>,
    query: &WorkloadsQuery,
    state: &State,
    point: LogPoint,
) -> Result<Page<WorkloadView>> {
    let end = last_key(query.next.as_ref())?.map_or(point.seq, |last_listed| Seq(last_listed).previous());
    let keyed_view = |finish: LoggedEvent| {
        let Some(key) = finish.event().workload().filter(|key| review.visibility.sees(key)) else { return Ok(None) };
        if query.namespace.as_deref().is_some_and(|namespace| namespace != key.namespace()) {
            return Ok(None);
        }
        let events = workload_events(review, key, finish.seq())?;
        let (Some(view), Some(submission)) = (finished_view(&events), events.first().and_then(submission_of)) else {
            return Ok(None);
        };
        let submitted_to = state.objects().local_queue(&submission.local_queue()).map(|local| &local.cluster_queue);
        let is_selected = selects(query, submission, view.cluster_queue.as_ref().or(submitted_to));
        Ok(is_selected.then_some((finish.seq(), view)))
    };
    let finishes = review.find(IndexTerm::Type(EventType::WorkloadFinished), Seq::FIRST..=end, Direction::NewestFirst);
    page(point, query.limit, finishes.filter_map(|finish| finish.and_then(keyed_view).transpose()))
}

/// Whether a workload passes a query's filters, other than that of the phase.
pub fn selects(query: &WorkloadsQuery, submission: &Submission, cluster_queue: Option<&QueueName>) -> bool {
    let is_in = |queue: &str| queue == submission.queue.as_str() || Some(queue) == cluster_queue.map(QueueName::as_str);
    let is_owned_by = |wanted: &str| {
        submission.owner.as_ref().is_some_and(|owner| wanted == owner.as_str())
            || submission.owner_names().any(|name| name == wanted)
    };
    query.namespace.as_deref().is_none_or(|namespace| namespace == submission.key.namespace())
        && query.queue.as_deref().is_none_or(is_in)
        && query.owner.as_deref().is_none_or(is_owned_by)
        && query
            .label
            .as_deref()
            .is_none_or(|terms| terms.split(',').all(|term| label_term_holds(term, &submission.labels)))
}

/// Tests one term of a label selector: `key=value`, `key==value`, `key!=value`, `key` or `!key`.
fn label_term_holds(term: &str, labels: &Labels) -> bool {
    let label = |key: &str| labels.get(key.trim()).map(LabelValue::as_str);
    if let Some((key, value)) = term.split_once("!=") {
        label(key) != Some(value.trim())
    } else if let Some((key, value)) = term.split_once('=') {
        label(key) == Some(value.trim_start_matches('=').trim())
    } else if let Some(key) = term.trim().strip_prefix('!') {
        label(key).is_none()
    } else {
        label(term).is_some()
    }
}

/// The workload that last had a name, at one moment.
pub fn workload(review: &Review<'_>, key: &WorkloadKey, at: Option<&When>) -> Result<WorkloadView> {
    review.visibility.check_namespace(key.namespace())?;
    let state = review.moment(at)?.state;
    match state.workload(key) {
        Some(workload) => Ok(workload_view(&state, workload)),
        None => resolve_name(review, key, state.seq())?.view(&state),
    }
}

/// The workload that last had each of some names, in one state.
pub fn workloads_with_names(review: &Review<'_>, keys: &[WorkloadKey], state: &State) -> Result<Vec<WorkloadView>> {
    keys.iter().map(|key| resolve_name(review, key, state.seq())?.view(state)).collect()
}

/// The submission that had a uid, and what has become of it.
pub fn workload_by_uid(review: &Review<'_>, uid: Uuid) -> Result<Option<(Arc<Submission>, WorkloadView)>> {
    let state = review.latest();
    if let Some(workload) = state.workload_by_uid(uid) {
        return Ok(Some((workload.as_submitted(), workload_view(state, workload))));
    }
    let events = events_of_uid(review, uid, state.seq())?;
    Ok(events.first().and_then(submission_of).cloned().zip(finished_view(&events)))
}

/// The events of the workload that last had a uid, up to the event `end`.
pub(in crate::review) fn events_of_uid(review: &Review<'_>, uid: Uuid, end: Seq) -> Result<Vec<LoggedEvent>> {
    let submitted = review.find(IndexTerm::Uid(uid), Seq::FIRST..=end, Direction::NewestFirst).next().transpose()?;
    let Some((submitted, key)) = submitted.as_ref().and_then(|logged| Some((logged.seq(), logged.event().workload()?)))
    else {
        return Ok(Vec::new());
    };
    let mut events = Vec::new();
    for logged in review.find(IndexTerm::Workload(key), submitted..=end, Direction::OldestFirst) {
        let logged = logged?;
        let is_last = logged.event().event_type() == EventType::WorkloadFinished;
        events.push(logged);
        if is_last {
            break;
        }
    }
    Ok(events)
}

/// The events of the workload that last had a name, from its submission up to the event `end`.
pub fn workload_events(review: &Review<'_>, key: &WorkloadKey, end: Seq) -> Result<Vec<LoggedEvent>> {
    let mut events = Vec::new();
    for logged in review.find(IndexTerm::Workload(key), Seq::FIRST..=end, Direction::NewestFirst) {
        let logged = logged?;
        let is_first = submission_of(&logged).is_some();
        events.push(logged);
        if is_first {
            break;
        }
    }
    events.reverse();
    Ok(events)
}

/// A workload's name, and its events up to some moment. There are no events if no workload has had the name.
pub(in crate::review) struct NamedWorkload {
    pub key: WorkloadKey,
    pub events: Vec<LoggedEvent>,
}

impl NamedWorkload {
    /// The workload in the state of the same moment, unless it has finished. A later one may have its name.
    pub fn live<'a>(&self, state: &'a State) -> Option<&'a Workload> {
        state
            .workload(&self.key)
            .filter(|live| self.events.first().is_some_and(|first| first.seq() == live.submitted_seq))
    }

    /// The workload as the API gives it, in the state of the same moment.
    pub fn view(&self, state: &State) -> Result<WorkloadView> {
        match self.live(state) {
            Some(workload) => Ok(workload_view(state, workload)),
            None => finished_view(&self.events).ok_or_else(|| no_such_workload(&self.key)),
        }
    }
}

/// The workload that people mean by a name. They know their job rather than its workload, so a name that no workload has
/// had is taken for a job's. Of a job's newest workloads, one that has not finished is preferred.
pub(in crate::review) fn resolve_name(review: &Review<'_>, key: &WorkloadKey, end: Seq) -> Result<NamedWorkload> {
    review.visibility.check_namespace(key.namespace())?;
    let events = workload_events(review, key, end)?;
    let mut finished = Vec::new();
    if events.is_empty() {
        if let Some(job) = loaded_job_by_id(review, key, end)? {
            return Ok(job);
        }
        for logged in review.find(IndexTerm::Owner(key.name()), Seq::FIRST..=end, Direction::NewestFirst) {
            if let Some(owned) = submission_of(&logged?)
                && owned.key.namespace() == key.namespace()
                && owned.is_from_kubernetes()
            {
                let named = NamedWorkload { key: owned.key.clone(), events: workload_events(review, &owned.key, end)? };
                if named.events.last().is_some_and(|last| last.event().event_type() != EventType::WorkloadFinished) {
                    return Ok(named);
                }
                finished.push(named);
                if finished.len() == OWNED_WORKLOADS_TRIED {
                    break;
                }
            }
        }
    }
    Ok(finished.into_iter().next().unwrap_or_else(|| NamedWorkload { key: key.clone(), events }))
}

/// In a loaded history, people know a job's id but not its account. So a name without a namespace is looked for in all
/// that the caller may see, and counts if only one has it.
fn loaded_job_by_id(review: &Review<'_>, key: &WorkloadKey, end: Seq) -> Result<Option<NamedWorkload>> {
    if key.namespace() != DEFAULT_NAMESPACE || review.loaded_history()?.is_none() {
        return Ok(None);
    }
    let local_queues = review.latest().objects().of_kind(Kind::LocalQueue);
    let namespaces: BTreeSet<&str> =
        local_queues.filter_map(|object| Some(object.key.name.split_once('/')?.0)).collect();
    let keys = namespaces.into_iter().filter_map(|namespace| format!("{namespace}/{}", key.name()).parse().ok());
    let mut found = Vec::new();
    for key in keys.filter(|key| review.visibility.sees(key)) {
        let events = workload_events(review, &key, end)?;
        found.extend((!events.is_empty()).then_some(NamedWorkload { key, events }));
    }
    Ok(found.pop().filter(|_| found.is_empty()))
}

/// The error for a name that no workload has had.
pub fn no_such_workload(key: &WorkloadKey) -> ReviewError {
    ReviewError::NotFound(format!(
        "no workload {key} is known; check its namespace, or list the workloads with `fairlog get workloads`, and \
         `--phase finished`"
    ))
}

/// A live workload as the API gives it.
pub fn workload_view(state: &State, workload: &Workload) -> WorkloadView {
    let mut view = WorkloadView {
        phase: workload.phase(),
        since: workload.since,
        attempt: workload.attempt,
        active: workload.active,
        cluster_queue: state.cluster_queue(workload).cloned(),
        admission: workload.held().cloned(),
        checkpointed_at: workload.checkpointed_at,
        runs_until: workload.runs_until,
        timed_out: workload.ends_as == Some(Outcome::TimedOut),
        cancelled: workload.ends_as == Some(Outcome::Cancelled),
        command: workload.command.clone(),
        boosted_until: workload.boosted_until,
        reported_wait: workload
            .reported_wait
            .as_deref()
            .filter(|_| state.is_decided_by_kueue(workload))
            .map(Into::into),
        ..WorkloadView::submitted(&workload.submission, workload.priority, workload.submitted_at)
    };
    match &workload.status {
        WorkloadStatus::Waiting => view.withheld_because = state.queueing(workload).1,
        WorkloadStatus::Claiming { admission, decision } => {
            view.claim = Some(admission.clone());
            view.decision = Some(*decision);
        }
        WorkloadStatus::Admitted { decision, .. } => view.decision = Some(*decision),
        WorkloadStatus::Stopping { stop_by, .. } => view.stop_by = *stop_by,
    }
    view
}

/// A finished workload as the API gives it: what it asked for, its last priority and admission, and how it ended.
fn finished_view(events: &[LoggedEvent]) -> Option<WorkloadView> {
    let first = events.first()?;
    let last = events.last()?;
    let Event::WorkloadSubmitted { submission, priority } = first.event() else { return None };
    let Event::WorkloadFinished { outcome, .. } = last.event() else { return None };
    let mut view = WorkloadView::submitted(submission, *priority, first.time());
    let mut submission = Submission::clone(submission);
    for logged in events {
        if let Event::RequestsReported { pod_sets, .. } = logged.event() {
            submission =
                Submission { pod_sets: pod_sets.clone(), ..submission.clone() }.resized(&submission.pod_counts());
        } else if let Event::WorkloadUpdated { priority, active, .. } = logged.event() {
            view.priority = *priority;
            view.active = *active;
        } else if let Event::WorkloadAdmitted { attempt, admission, .. } = logged.event() {
            view.attempt = *attempt;
            view.command = None;
            view.decision = Some(logged.seq());
            view.cluster_queue = Some(admission.cluster_queue.clone());
            view.admission = Some(admission.clone());
        } else if let Event::CommandReported { command, .. } = logged.event() {
            view.command = Some(command.clone());
        } else if let Event::WorkloadResized { counts, admission, .. } = logged.event() {
            submission = submission.resized(counts);
            if view.admission.is_some() && admission.is_some() {
                view.admission.clone_from(admission);
            }
        }
    }
    Some(WorkloadView { pod_sets: submission.pod_sets, ..view.ended(*outcome, last.time()) })
}

fn submission_of(logged: &LoggedEvent) -> Option<&Arc<Submission>> {
    match logged.event() {
        Event::WorkloadSubmitted { submission, .. } => Some(submission),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_selector_has_the_forms_of_kubectl() {
        let labels = Labels::from([("team".parse().unwrap(), "vision".parse().unwrap())]);
        for (term, holds) in [
            ("team=vision", true),
            (" team == vision ", true),
            ("team!=vision", false),
            ("tier!=gold", true),
            ("team", true),
            ("!team", false),
            ("!tier", true),
        ] {
            assert_eq!(label_term_holds(term, &labels), holds, "{term}");
        }
    }
}
