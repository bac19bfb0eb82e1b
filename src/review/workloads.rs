//! Workloads at one moment. A live one is in the state, and a finished one is found by index.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{Continue, Page, Point, Result, Review, ReviewError, When, words};
use crate::{
    model::{
        Admission, Event, EventType, LabelValue, Labels, LocalName, Millis, Outcome, Owner, Phase, PodSet,
        PriorityClassName, QueueName, Seq, Submission, Time, WorkloadKey,
    },
    scheduler::{DecisionTrace, TraceFocus, TraceStep, examine_idle},
    state::{State, Workload, WorkloadStatus},
    store::projections::{Direction, IndexTerm, LoggedEvent},
};

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadView {
    pub workload: WorkloadKey,
    pub namespace: String,
    pub name: String,
    pub uid: Uuid,
    pub phase: Phase,
    /// When it entered its phase.
    pub since: Time,
    /// How often it has been admitted.
    pub attempt: u32,
    /// Its LocalQueue.
    pub queue: LocalName,
    pub cluster_queue: Option<QueueName>,
    pub priority: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<PriorityClassName>,
    pub active: bool,
    #[schema(value_type = BTreeMap<String, String>)]
    pub labels: Labels,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    pub grace_period: Option<Millis>,
    /// It ends unless it is renewed this often.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease: Option<Millis>,
    /// Its owner's promise that it saves its work at least this often.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint_interval: Option<Millis>,
    /// When it last reported a checkpoint, if it has done so since its last admission.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpointed_at: Option<Time>,
    pub submitted_at: Time,
    /// What it asks for.
    #[schema(value_type = Vec<PodSet>)]
    pub pod_sets: Arc<[PodSet]>,
    /// The flavors and counts that it holds. For a finished workload, those that it last held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission: Option<Arc<Admission>>,
    /// The room that is set aside for it while its victims stop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<Arc<Admission>>,
    /// The decision that gave it its admission or its claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Seq>,
    /// While Stopping: when its quota is taken back, unless it releases it sooner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_by: Option<Time>,
    /// While Pending: why it is not even in its queue's line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<String>,
    /// In the reply to a submission: why it would not be admitted even if nothing else ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub never_fits: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
}

impl WorkloadView {
    fn submitted(submission: &Submission, priority: i32, time: Time) -> Self {
        let Submission {
            key,
            uid,
            queue,
            priority_class_name,
            active,
            labels,
            owner,
            grace_period,
            lease,
            checkpoint_interval,
            pod_sets,
            ..
        } = submission.clone();
        Self {
            namespace: key.namespace().into(),
            name: key.name().into(),
            workload: key,
            uid,
            phase: Phase::Pending,
            since: time,
            attempt: 0,
            queue,
            cluster_queue: None,
            priority,
            priority_class_name,
            active,
            labels,
            owner,
            grace_period,
            lease,
            checkpoint_interval,
            checkpointed_at: None,
            submitted_at: time,
            pod_sets,
            admission: None,
            claim: None,
            decision: None,
            stop_by: None,
            withheld: None,
            never_fits: None,
            outcome: None,
        }
    }

    pub fn live(state: &State, workload: &Workload) -> Self {
        let mut view = Self::submitted(&workload.submission, workload.priority, workload.submitted_at);
        (view.phase, view.since, view.attempt, view.active) =
            (workload.phase(), workload.since, workload.attempt, workload.active);
        (view.cluster_queue, view.admission) = (state.cluster_queue(workload).cloned(), workload.held().cloned());
        view.checkpointed_at = workload.checkpointed_at;
        match &workload.status {
            WorkloadStatus::Waiting => view.withheld = state.queueing(workload).1.as_ref().map(words::withheld),
            WorkloadStatus::Claiming { admission, decision } => {
                (view.claim, view.decision) = (Some(admission.clone()), Some(*decision))
            }
            WorkloadStatus::Admitted { decision, .. } => view.decision = Some(*decision),
            WorkloadStatus::Stopping { stop_by, .. } => view.stop_by = *stop_by,
        }
        view
    }

    pub fn ended(self, outcome: Outcome, time: Time) -> Self {
        Self {
            phase: Phase::Finished,
            since: time,
            outcome: Some(outcome),
            claim: None,
            stop_by: None,
            withheld: None,
            checkpointed_at: None,
            ..self
        }
    }

    /// From all the events of a finished workload.
    pub(super) fn finished(story: &[LoggedEvent]) -> Option<Self> {
        let Event::WorkloadSubmitted { submission, priority } = story.first()?.event() else { return None };
        let mut view = Self::submitted(submission, *priority, story.first()?.time());
        for found in story {
            match found.event() {
                Event::WorkloadUpdated { priority, active, .. } => (view.priority, view.active) = (*priority, *active),
                Event::WorkloadAdmitted { attempt, admission, .. } => {
                    (view.attempt, view.decision) = (*attempt, Some(found.seq()));
                    (view.cluster_queue, view.admission) =
                        (Some(admission.cluster_queue.clone()), Some(admission.clone()));
                }
                Event::WorkloadFinished { outcome, .. } => return Some(view.ended(*outcome, found.time())),
                _ => {}
            }
        }
        None
    }
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct WorkloadsQuery {
    pub at: Option<When>,
    pub namespace: Option<String>,
    /// The name of a ClusterQueue or of a LocalQueue.
    pub queue: Option<String>,
    /// Without it, all but `Finished`. Finished workloads come newest first, and the others by name.
    pub phase: Option<Phase>,
    /// Such as `Job/train`, or just `train`.
    pub owner: Option<String>,
    /// `key=value`, `key!=value`, `key` or `!key`, separated by commas. All must hold.
    #[serde(alias = "labelSelector")]
    pub label: Option<String>,
    pub limit: Option<usize>,
    #[serde(rename = "continue")]
    pub next: Option<Continue>,
}

impl WorkloadsQuery {
    fn takes(&self, submission: &Submission, cluster_queue: Option<&QueueName>) -> bool {
        let label = |key: &str| submission.labels.get(key.trim()).map(LabelValue::as_str);
        let holds = |term: &str| match (term.split_once("!="), term.split_once('='), term.trim().strip_prefix('!')) {
            (Some((key, value)), _, _) => label(key) != Some(value.trim()),
            (_, Some((key, value)), _) => label(key) == Some(value.trim_start_matches('=').trim()),
            (_, _, Some(key)) => label(key).is_none(),
            _ => label(term).is_some(),
        };
        let in_queue =
            |queue: &str| queue == submission.queue.as_str() || Some(queue) == cluster_queue.map(QueueName::as_str);
        self.namespace.as_deref().is_none_or(|namespace| namespace == submission.key.namespace())
            && self.queue.as_deref().is_none_or(in_queue)
            && self.owner.as_deref().is_none_or(|owner| {
                submission.owner.as_ref().is_some_and(|own| owner == own.as_str() || owner == own.name())
            })
            && self.label.as_deref().is_none_or(|terms| terms.split(',').all(holds))
    }
}

pub fn no_such_workload(key: &WorkloadKey) -> ReviewError {
    ReviewError::NotFound(format!(
        "no workload {key} is known at that moment; write it as NAMESPACE/NAME, or list them with `fairlog get workloads`, and `--phase finished`"
    ))
}

impl Review<'_> {
    pub fn workloads(&self, query: &WorkloadsQuery) -> Result<Page<WorkloadView>> {
        if query.label.as_ref().is_some_and(|terms| terms.contains(['(', ')'])) {
            return Err(ReviewError::invalid(
                "label",
                "sets are not supported; use key=value, key!=value, key or !key",
            ));
        }
        let point = self.list_point(query.at.as_ref(), query.next.as_ref())?;
        let state = self.view.state_at(point.seq)?;
        if query.phase == Some(Phase::Finished) {
            return self.finished_workloads(query, &state, point);
        }
        let after = Continue::after::<WorkloadKey>(query.next.as_ref())?;
        let listed = state.workloads().after(after.as_ref()).filter(|workload| {
            query.phase.is_none_or(|phase| phase == workload.phase())
                && query.takes(&workload.submission, state.cluster_queue(workload))
        });
        Page::of(point, query.limit, listed.map(|workload| Ok((workload.key(), WorkloadView::live(&state, workload)))))
    }

    fn finished_workloads(&self, query: &WorkloadsQuery, state: &State, point: Point) -> Result<Page<WorkloadView>> {
        let end = Continue::after::<u64>(query.next.as_ref())?.map_or(point.seq, |after| Seq(after).previous());
        let finishes =
            self.view.find(IndexTerm::Type(EventType::WorkloadFinished), Seq::FIRST..=end, Direction::NewestFirst);
        let listed = self.checked(finishes).map(|found| {
            let found = found?;
            let Some(key) = found
                .event()
                .workload()
                .filter(|key| query.namespace.as_deref().is_none_or(|own| own == key.namespace()))
            else {
                return Ok(None);
            };
            let story = self.story(key, found.seq())?;
            let (Some(view), Some(submission)) = (WorkloadView::finished(&story), submission_of(&story)) else {
                return Ok(None);
            };
            let pointed_to = state.objects().local_queue(&submission.local_queue()).map(|local| &local.cluster_queue);
            Ok(query.takes(submission, view.cluster_queue.as_ref().or(pointed_to)).then_some((found.seq(), view)))
        });
        Page::of(point, query.limit, listed.filter_map(Result::transpose))
    }

    /// The workload that last had this name.
    pub fn workload(&self, key: &WorkloadKey, at: Option<&When>) -> Result<WorkloadView> {
        let state = self.moment(at)?.state;
        if let Some(workload) = state.workload(key) {
            return Ok(WorkloadView::live(&state, workload));
        }
        let (key, story) = self.resolve(key, state.seq())?;
        let live = state.workload(&key).map(|workload| WorkloadView::live(&state, workload));
        live.or_else(|| WorkloadView::finished(&story)).ok_or_else(|| no_such_workload(&key))
    }

    /// A workload's name and story. People know their Job, not its workload, so a name that none has had is taken for a Job's.
    pub(super) fn resolve(&self, key: &WorkloadKey, end: Seq) -> Result<(WorkloadKey, Vec<LoggedEvent>)> {
        let story = self.story(key, end)?;
        let owned = self.view.find(IndexTerm::Owner(key.name()), Seq::FIRST..=end, Direction::NewestFirst);
        for found in story.is_empty().then(|| self.checked(owned)).into_iter().flatten() {
            // Only those from a cluster have no grace period.
            if let Some(it) =
                submission_of(&[found?]).filter(|it| it.key.namespace() == key.namespace() && it.grace_period.is_none())
            {
                return Ok((it.key.clone(), self.story(&it.key, end)?));
            }
        }
        Ok((key.clone(), story))
    }

    /// The events of the workload that last had this name, from its submission up to `end`.
    pub fn story(&self, key: &WorkloadKey, end: Seq) -> Result<Vec<LoggedEvent>> {
        let mut story = Vec::new();
        for found in self.checked(self.view.find(IndexTerm::Workload(key), Seq::FIRST..=end, Direction::NewestFirst)) {
            story.push(found?);
            if submission_of(&story[story.len() - 1..]).is_some() {
                break;
            }
        }
        story.reverse();
        Ok(story)
    }

    /// The submission that had this uid, and what has become of it.
    pub fn workload_by_uid(&self, uid: Uuid) -> Result<Option<(Arc<Submission>, WorkloadView)>> {
        let state = self.view.latest();
        if let Some(workload) = state.workloads().find_uid(uid).map(|slot| &state.workloads()[slot]) {
            return Ok(Some((workload.submission.clone(), WorkloadView::live(state, workload))));
        }
        let Some(submitted) =
            self.view.find(IndexTerm::Uid(uid), Seq::FIRST..=state.seq(), Direction::NewestFirst).next().transpose()?
        else {
            return Ok(None);
        };
        let Event::WorkloadSubmitted { submission, .. } = submitted.event() else { return Ok(None) };
        let mut story = Vec::new();
        for found in self.checked(self.view.find(
            IndexTerm::Workload(&submission.key),
            submitted.seq()..=state.seq(),
            Direction::OldestFirst,
        )) {
            let found = found?;
            let finished = found.event().event_type() == EventType::WorkloadFinished;
            story.push(found);
            if finished {
                break;
            }
        }
        Ok(WorkloadView::finished(&story).map(|view| (submission.clone(), view)))
    }
}

fn submission_of(story: &[LoggedEvent]) -> Option<&Arc<Submission>> {
    match story.first()?.event() {
        Event::WorkloadSubmitted { submission, .. } => Some(submission),
        _ => None,
    }
}

/// Why a pending workload would not be admitted even if nothing else ran.
pub fn never_fits(state: &State, workload: &Workload) -> Option<String> {
    let place = match state.queueing(workload) {
        _ if workload.status != WorkloadStatus::Waiting => return None,
        (Some(queue), None) => queue.place,
        (_, withheld) => return withheld.as_ref().map(words::withheld),
    };
    if examine_idle(state, workload, place, &mut DecisionTrace::default()) {
        return None;
    }
    let mut trace = DecisionTrace::new(TraceFocus::default());
    examine_idle(state, workload, place, &mut trace);
    // Partial admission tries the fewest pods last.
    let (steps, _) = trace.into_steps();
    let last_try = steps.rsplit(|noted| matches!(noted.step, TraceStep::Assigning { .. })).next().unwrap_or_default();
    let last_try =
        last_try.split(|noted| matches!(noted.step, TraceStep::PodSetMovedFirst { .. })).next().unwrap_or_default();
    Some(last_try.iter().filter_map(|noted| words::obstacle(&noted.step)).collect::<Vec<_>>().join("; "))
}
