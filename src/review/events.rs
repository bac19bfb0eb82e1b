//! Events, preemptions and decisions.

use std::{ops::RangeInclusive, sync::Arc};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Continue, Order, Page, Point, Result, Review, ReviewError, When, words};
use crate::{
    model::{
        Actor, Admission, AdmissionEvidence, Cycle, Entry, Event, EventType, Millis, ObjectKey, Preempted,
        PreemptionReason, QueueName, RulesVersion, Seq, Time, WorkloadKey,
    },
    store::projections::{Direction, IndexTerm, LoggedEvent},
};

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct EventView {
    pub seq: Seq,
    pub time: Time,
    /// In an observed log: when Kueue says that it happened.
    #[serde(rename = "sourceTime", skip_serializing_if = "Option::is_none")]
    pub source_time: Option<Time>,
    #[serde(flatten)]
    pub event: Event,
    /// Who gave the command that led to it. `fairlog` stands for timers.
    pub actor: Actor,
    /// The actor's note.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub message: Option<Arc<str>>,
    /// The first event of its entry.
    pub entry: Seq,
    /// The scheduling cycle of its entry, or 0 before the first.
    pub cycle: u32,
    /// The event in a sentence, for people.
    pub summary: String,
}

impl EventView {
    fn new(entry: &Entry, seq: Seq, cycle: Cycle, event: &Event) -> Self {
        let (time, actor, message) = (entry.time, entry.actor.clone(), entry.message.clone());
        Self {
            seq,
            time,
            source_time: entry.source_time,
            event: event.clone(),
            actor,
            message,
            entry: entry.first,
            cycle,
            summary: words::event(event),
        }
    }

    pub fn all(entry: &Entry) -> impl Iterator<Item = Self> {
        entry.numbered().zip(&entry.events).map(|((seq, event), (cycle, _))| Self::new(entry, seq, *cycle, event))
    }
}

impl From<&LoggedEvent> for EventView {
    fn from(found: &LoggedEvent) -> Self {
        Self::new(found.entry(), found.seq(), found.cycle(), found.event())
    }
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct PreemptionView {
    pub seq: Seq,
    pub time: Time,
    #[serde(flatten)]
    pub preempted: Preempted,
    pub summary: String,
}

impl PreemptionView {
    pub fn of(found: &LoggedEvent) -> Option<Self> {
        let Event::WorkloadPreempted(preempted) = found.event() else { return None };
        Some(Self {
            seq: found.seq(),
            time: found.time(),
            preempted: (**preempted).clone(),
            summary: words::event(found.event()),
        })
    }
}

/// An admission, or a claim with the preemptions that make its room.
#[derive(Debug, Serialize, ToSchema)]
pub struct DecisionView {
    pub id: Seq,
    pub time: Time,
    /// `WorkloadAdmitted` or `QuotaClaimed`. Of Kueue, each `WorkloadPreempted` is a decision of its own.
    #[serde(rename = "type")]
    pub event_type: EventType,
    pub workload: WorkloadKey,
    #[serde(flatten)]
    pub admission: Option<Arc<Admission>>,
    /// `null` if Kueue took it.
    pub evidence: Option<Box<AdmissionEvidence>>,
    pub victims: Vec<PreemptionView>,
    pub actor: Actor,
    pub entry: Seq,
    pub cycle: u32,
    /// The version of the rules that took it.
    pub rules: RulesVersion,
    pub summary: String,
}

#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EventsQuery {
    /// Only events after this one. A stream also takes it from `Last-Event-ID`.
    pub after: Option<u64>,
    /// The first moment to include.
    pub from: Option<When>,
    /// The last moment to include.
    #[serde(alias = "at")]
    pub to: Option<When>,
    /// Types, separated by commas.
    #[serde(rename = "type")]
    pub types: Option<String>,
    pub workload: Option<String>,
    pub object: Option<ObjectKey>,
    pub order: Option<Order>,
    pub limit: Option<usize>,
    #[serde(rename = "continue")]
    pub next: Option<Continue>,
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PreemptionsQuery {
    /// The first moment to include.
    pub from: Option<When>,
    /// The last moment to include.
    #[serde(alias = "at")]
    pub to: Option<When>,
    /// The ClusterQueue of the victim.
    pub queue: Option<String>,
    /// The ClusterQueue of the preemptor.
    #[serde(rename = "byQueue")]
    pub by_queue: Option<String>,
    /// The victim.
    pub workload: Option<String>,
    /// The preemptor.
    pub by: Option<String>,
    pub reason: Option<PreemptionReason>,
    pub order: Option<Order>,
    pub limit: Option<usize>,
    #[serde(rename = "continue")]
    pub next: Option<Continue>,
}

fn queue_name(text: Option<&str>, field: &'static str) -> Result<Option<QueueName>> {
    let name = text.map(|text| text.strip_prefix("ClusterQueue/").unwrap_or(text));
    name.map(str::parse).transpose().map_err(|invalid| ReviewError::invalid(field, invalid))
}

/// The part of the log that a page is taken from.
struct Window {
    end: Point,
    range: RangeInclusive<Seq>,
    direction: Direction,
}

impl Review<'_> {
    fn workload_key(&self, text: Option<&str>, field: &'static str) -> Result<Option<WorkloadKey>> {
        let key = text.map(WorkloadKey::or_default_namespace).transpose();
        let key = key.map_err(|invalid| ReviewError::invalid(field, invalid))?;
        key.map(|key| self.resolve(&key, self.view.latest().seq()).map(|(key, _)| key)).transpose()
    }

    fn window(
        &self,
        from: Option<&When>,
        to: Option<&When>,
        order: Option<Order>,
        token: Option<&Continue>,
    ) -> Result<Window> {
        let (start, end) = self.span(from, to, None)?;
        let end = if token.is_some() { self.list_point(None, token)? } else { end };
        let first = match from {
            None => Seq::FIRST,
            Some(When::Seq(seq)) => *seq,
            // A time that has not come yet was taken for the present, but nothing has happened since it.
            Some(When::Typed(text)) if text.parse::<Time>().is_ok_and(|time| time > self.now) => end.seq.next(),
            Some(_) => self.view.log().seq_at(start.time - Millis(1))?.next(),
        };
        let (range, direction) = match (Continue::after(token)?.map(Seq), order.unwrap_or_default()) {
            (last, Order::Oldest) => (last.map_or(first, Seq::next)..=end.seq, Direction::OldestFirst),
            (last, Order::Newest) => (first..=last.map_or(end.seq, Seq::previous), Direction::NewestFirst),
        };
        Ok(Window { end, range, direction })
    }

    /// Every event of a range.
    fn scan(&self, range: RangeInclusive<Seq>, direction: Direction) -> impl Iterator<Item = Result<LoggedEvent>> {
        let (mut cursor, mut seqs, mut entry) =
            (self.view.log().cursor(), range.start().0..=range.end().0, None::<Arc<Entry>>);
        self.checked(std::iter::from_fn(move || {
            let seq = Seq(if direction == Direction::OldestFirst { seqs.next() } else { seqs.next_back() }?);
            if entry.as_ref().is_none_or(|entry| entry.get(seq).is_none()) {
                match cursor.entry(seq) {
                    Ok(read) => entry = read.map(Arc::new),
                    Err(error) => return Some(Err(error)),
                }
            }
            LoggedEvent::new(entry.clone()?, seq).map(Ok)
        }))
    }

    pub fn events(&self, query: &EventsQuery) -> Result<Page<EventView>> {
        let Window { end, range, direction } =
            self.window(query.from.as_ref(), query.to.as_ref(), query.order, query.next.as_ref())?;
        let range = Seq(query.after.unwrap_or(0)).next().max(*range.start())..=*range.end();
        let workload = self.workload_key(query.workload.as_deref(), "workload")?;
        let types = query.types.iter().flat_map(|types| types.split(',')).map(|name| name.trim().parse());
        let types: Vec<EventType> =
            types.collect::<std::result::Result<_, _>>().map_err(|invalid| ReviewError::invalid("type", invalid))?;
        let terms: Vec<IndexTerm<'_>> =
            workload.iter().map(IndexTerm::Workload).chain(query.object.iter().map(IndexTerm::Object)).collect();
        let found: Box<dyn Iterator<Item = Result<LoggedEvent>>> = match (terms.first(), types.as_slice()) {
            (Some(term), _) => Box::new(self.checked(self.view.find(*term, range, direction))),
            (None, [only]) => Box::new(self.checked(self.view.find(IndexTerm::Type(*only), range, direction))),
            (None, _) => Box::new(self.scan(range, direction)),
        };
        let wanted = |event: &Event| {
            (types.is_empty() || types.contains(&event.event_type())) && terms.iter().all(|term| term.matches(event))
        };
        let listed = found.filter(|found| found.as_ref().map_or(true, |found| wanted(found.event())));
        Page::of(end, query.limit, listed.map(|found| found.map(|found| (found.seq(), EventView::from(&found)))))
    }

    pub fn preemptions(&self, query: &PreemptionsQuery) -> Result<Page<PreemptionView>> {
        let Window { end, range, direction } =
            self.window(query.from.as_ref(), query.to.as_ref(), query.order, query.next.as_ref())?;
        let (workload, by) =
            (self.workload_key(query.workload.as_deref(), "workload")?, self.workload_key(query.by.as_deref(), "by")?);
        let (queue, by_queue) =
            (queue_name(query.queue.as_deref(), "queue")?, queue_name(query.by_queue.as_deref(), "byQueue")?);
        // The most selective first.
        let terms: Vec<IndexTerm<'_>> = (workload.iter().map(IndexTerm::Workload))
            .chain(by.iter().map(IndexTerm::Preemptor))
            .chain(queue.iter().map(IndexTerm::VictimIn))
            .chain(by_queue.iter().map(IndexTerm::PreemptorIn))
            .chain(query.reason.map(IndexTerm::Reason))
            .chain([IndexTerm::Type(EventType::WorkloadPreempted)])
            .collect();
        let view = |found: LoggedEvent| {
            PreemptionView::of(&found).filter(|_| terms.iter().all(|term| term.matches(found.event())))
        };
        let listed =
            self.checked(self.view.find(terms[0], range, direction)).filter_map(|found| found.map(view).transpose());
        let page = Page::of(end, query.limit, listed.map(|view| view.map(|view| (view.seq, view))))?;
        Ok(Page { gaps: self.gaps(self.span(query.from.as_ref(), query.to.as_ref(), None)?.0.time, end.time)?, ..page })
    }

    pub fn event(&self, seq: Seq) -> Result<Option<LoggedEvent>> {
        let entry = self.view.log().cursor().entry(seq)?.filter(|_| seq <= self.view.latest().seq());
        Ok(entry.and_then(|entry| LoggedEvent::new(Arc::new(entry), seq)))
    }

    /// The event that is a decision. The `seq` of a preemption also leads to it.
    pub fn decision_event(&self, id: Seq) -> Result<LoggedEvent> {
        let found = self.event(id)?.and_then(|found| match found.event() {
            Event::WorkloadPreempted(preempted) => LoggedEvent::new(found.entry().clone(), preempted.decision),
            Event::WorkloadAdmitted { .. } | Event::QuotaClaimed { .. } => Some(found),
            _ => None,
        });
        found.ok_or_else(|| not_a_decision(id))
    }

    pub fn decision(&self, id: Seq) -> Result<DecisionView> {
        DecisionView::of(&self.decision_event(id)?).ok_or_else(|| not_a_decision(id))
    }
}

fn not_a_decision(id: Seq) -> ReviewError {
    ReviewError::NotFound(format!("event {id} is not a decision; use the `decision` of a preemption or of a workload"))
}

impl DecisionView {
    pub fn of(found: &LoggedEvent) -> Option<Self> {
        let (workload, admission, evidence) = match found.event() {
            Event::WorkloadAdmitted { workload, admission, evidence, .. } => {
                (workload, Some(admission), evidence.as_ref())
            }
            Event::QuotaClaimed { workload, admission, evidence } => (workload, Some(admission), Some(evidence)),
            Event::WorkloadPreempted(it) => (&it.by, None, None),
            _ => return None,
        };
        let (id, entry) = (found.seq(), found.entry());
        let following = (id.0 + u64::from(admission.is_some())..)
            .map_while(|seq| PreemptionView::of(&LoggedEvent::new(entry.clone(), Seq(seq))?));
        Some(Self {
            id,
            time: entry.time,
            event_type: found.event().event_type(),
            workload: workload.clone(),
            admission: admission.cloned(),
            evidence: evidence.cloned(),
            victims: following.take_while(|victim| victim.preempted.decision == id).collect(),
            actor: entry.actor.clone(),
            entry: entry.first,
            cycle: found.cycle(),
            rules: entry.rules,
            summary: words::event(found.event()),
        })
    }
}
