//! Events, preemptions and decisions.

use std::{ops::RangeInclusive, sync::Arc};

use super::workloads::resolve_name;
use crate::{
    api::{
        ContinueToken, DecisionView, EventView, EventsQuery, ListOrder, LogPoint, Page, PreemptionView,
        PreemptionsQuery, When,
    },
    model::{Entry, Event, EventType, Millis, QueueName, Seq, Time, WorkloadKey},
    review::{
        error::{Result, ReviewError},
        paging::{last_key, list_point, page},
        reader::Review,
    },
    store::projections::{Direction, IndexTerm, LoggedEvent},
};

/// One page of the log's events.
pub fn events(review: &Review<'_>, query: &EventsQuery) -> Result<Page<EventView>> {
    let window = PageWindow::new(review, query.from.as_ref(), query.to.as_ref(), query.order, query.next.as_ref())?;
    let first = Seq(query.after.unwrap_or(0)).next().max(*window.range.start());
    let range = first..=*window.range.end();
    let workload = workload_key(review, query.workload.as_deref(), "workload")?;
    let types = event_types(query.types.as_deref())?;
    let terms: Vec<IndexTerm<'_>> =
        workload.iter().map(IndexTerm::Workload).chain(query.object.iter().map(IndexTerm::Object)).collect();

    let candidates: Box<dyn Iterator<Item = Result<LoggedEvent>>> = match (terms.first(), types.as_slice()) {
        (Some(term), _) => Box::new(review.find(*term, range, window.direction)),
        (None, [only]) => Box::new(review.find(IndexTerm::Type(*only), range, window.direction)),
        (None, _) => Box::new(every_event(review, range, window.direction)),
    };
    let is_wanted = |event: &Event| {
        (types.is_empty() || types.contains(&event.event_type()))
            && terms.iter().all(|term| term.matches(event))
            && review.visibility.sees_event(event)
    };
    let keyed_view = |logged: LoggedEvent| is_wanted(logged.event()).then(|| (logged.seq(), event_view(&logged)));
    let mut page = page(window.end, query.limit, candidates.filter_map(|logged| logged.map(keyed_view).transpose()))?;
    page.items.iter_mut().for_each(|view| review.concealer().event(view));
    Ok(page)
}

/// One page of the log's preemptions.
pub fn preemptions(review: &Review<'_>, query: &PreemptionsQuery) -> Result<Page<PreemptionView>> {
    let window = PageWindow::new(review, query.from.as_ref(), query.to.as_ref(), query.order, query.next.as_ref())?;
    let victim = workload_key(review, query.workload.as_deref(), "workload")?;
    let preemptor = workload_key(review, query.by.as_deref(), "by")?;
    let victim_queue = queue_name(query.queue.as_deref(), "queue")?;
    let preemptor_queue = queue_name(query.by_queue.as_deref(), "byQueue")?;
    // The index is asked for the first term, so the most selective comes first.
    let terms: Vec<IndexTerm<'_>> = (victim.iter().map(IndexTerm::Workload))
        .chain(preemptor.iter().map(IndexTerm::Preemptor))
        .chain(victim_queue.iter().map(IndexTerm::VictimIn))
        .chain(preemptor_queue.iter().map(IndexTerm::PreemptorIn))
        .chain(query.reason.map(IndexTerm::Reason))
        .chain([IndexTerm::Type(EventType::WorkloadPreempted)])
        .collect();

    let keyed_view = |logged: LoggedEvent| {
        if !terms.iter().all(|term| term.matches(logged.event())) || !review.visibility.sees_event(logged.event()) {
            return None;
        }
        let mut view = preemption_view(&logged)?;
        review.concealer().preempted(&mut view.preempted);
        Some((logged.seq(), view))
    };
    let candidates = review.find(terms[0], window.range, window.direction);
    let page = page(window.end, query.limit, candidates.filter_map(|logged| logged.map(keyed_view).transpose()))?;
    Ok(Page { gaps: review.gaps(window.start.time, window.end.time)?, ..page })
}

/// A decision, by the number of its own event or of one of its preemptions.
pub fn decision(review: &Review<'_>, id: Seq) -> Result<DecisionView> {
    let mut decision = decision_view(&decision_event(review, id)?).ok_or_else(|| not_a_decision(id))?;
    review.visibility.check(review.visibility.sees_decision(&decision), ", and this decision is about others")?;
    review.concealer().decision(&mut decision);
    Ok(decision)
}

/// The event that is a decision. The number of a preemption leads to the decision that made it.
pub(in crate::review) fn decision_event(review: &Review<'_>, id: Seq) -> Result<LoggedEvent> {
    let decision = review.event(id)?.and_then(|logged| match logged.event() {
        Event::WorkloadPreempted(preempted) => LoggedEvent::new(logged.entry().clone(), preempted.decision),
        Event::WorkloadAdmitted { .. } | Event::QuotaClaimed { .. } => Some(logged),
        _ => None,
    });
    decision.ok_or_else(|| not_a_decision(id))
}

fn not_a_decision(id: Seq) -> ReviewError {
    ReviewError::NotFound(format!("event {id} is not a decision; use the `decision` of a preemption or of a workload"))
}

/// An event as the API gives it.
pub(in crate::review) fn event_view(logged: &LoggedEvent) -> EventView {
    EventView::new(logged.entry(), logged.seq(), logged.cycle(), logged.event())
}

/// `None` unless the event is a preemption.
pub(in crate::review) fn preemption_view(logged: &LoggedEvent) -> Option<PreemptionView> {
    let Event::WorkloadPreempted(preempted) = logged.event() else { return None };
    let preempted = (**preempted).clone();
    Some(PreemptionView { seq: logged.seq(), time: logged.time(), preempted, summary: String::new() })
}

/// `None` unless the event is a decision.
pub(in crate::review) fn decision_view(logged: &LoggedEvent) -> Option<DecisionView> {
    let (workload, admission, evidence) = match logged.event() {
        Event::WorkloadAdmitted { workload, admission, evidence, .. } => (workload, Some(admission), evidence.as_ref()),
        Event::QuotaClaimed { workload, admission, evidence } => (workload, Some(admission), Some(evidence)),
        // In a record of Kueue, a preemption is its own decision.
        Event::WorkloadPreempted(preempted) => (&preempted.by, None, None),
        _ => return None,
    };
    let id = logged.seq();
    let entry = logged.entry();
    let first_victim = if admission.is_some() { id.next() } else { id };
    let following = (first_victim.0..).map_while(|seq| preemption_view(&LoggedEvent::new(entry.clone(), Seq(seq))?));
    Some(DecisionView {
        id,
        time: entry.time,
        event_type: logged.event().event_type(),
        workload: workload.clone(),
        admission: admission.cloned(),
        evidence: evidence.cloned(),
        victims: following.take_while(|victim| victim.preempted.decision == id).collect(),
        actor: entry.actor.clone(),
        entry: entry.first,
        cycle: logged.cycle(),
        rules: entry.rules,
        summary: String::new(),
    })
}

/// The part of the log that one page is taken from.
struct PageWindow {
    /// The two ends of the whole list.
    start: LogPoint,
    end: LogPoint,
    /// The events that no earlier page has passed.
    range: RangeInclusive<Seq>,
    direction: Direction,
}

impl PageWindow {
    fn new(
        review: &Review<'_>,
        from: Option<&When>,
        to: Option<&When>,
        order: Option<ListOrder>,
        token: Option<&ContinueToken>,
    ) -> Result<Self> {
        let (start, mut end) = review.span(from, to, None)?;
        if token.is_some() {
            end = list_point(review, None, token)?;
        }
        let first = match from {
            None => Seq::FIRST,
            Some(When::Seq(seq)) => *seq,
            // A time that has not come yet was taken for the present, but nothing has happened since it.
            Some(When::Typed(text)) if text.parse::<Time>().is_ok_and(|time| time > review.now) => end.seq.next(),
            Some(When::Typed(_) | When::Ago(_) | When::Recent(_)) => review.seq_at(start.time - Millis(1))?.next(),
        };
        let last_listed = last_key(token)?.map(Seq);
        let (range, direction) = match order.unwrap_or_default() {
            ListOrder::Oldest => (last_listed.map_or(first, Seq::next)..=end.seq, Direction::OldestFirst),
            ListOrder::Newest => (first..=last_listed.map_or(end.seq, Seq::previous), Direction::NewestFirst),
        };
        Ok(Self { start, end, range, direction })
    }
}

/// Every event of a range, without the index.
fn every_event(
    review: &Review<'_>,
    range: RangeInclusive<Seq>,
    direction: Direction,
) -> impl Iterator<Item = Result<LoggedEvent>> {
    let mut cursor = review.reader.log().cursor();
    let mut seqs = range.start().0..=range.end().0;
    let mut entry = None::<Arc<Entry>>;
    review.cancellable(std::iter::from_fn(move || {
        let seq = match direction {
            Direction::OldestFirst => Seq(seqs.next()?),
            Direction::NewestFirst => Seq(seqs.next_back()?),
        };
        if entry.as_ref().is_none_or(|entry| entry.get(seq).is_none()) {
            match cursor.entry(seq) {
                Ok(read) => entry = read.map(Arc::new),
                Err(error) => return Some(Err(error)),
            }
        }
        LoggedEvent::new(entry.clone()?, seq).map(Ok)
    }))
}

fn event_types(list: Option<&str>) -> Result<Vec<EventType>> {
    let names = list.into_iter().flat_map(|list| list.split(','));
    names.map(|name| name.trim().parse().map_err(|invalid| ReviewError::invalid("type", invalid))).collect()
}

fn workload_key(review: &Review<'_>, text: Option<&str>, field: &'static str) -> Result<Option<WorkloadKey>> {
    let Some(text) = text else { return Ok(None) };
    let typed = WorkloadKey::or_default_namespace(text).map_err(|invalid| ReviewError::invalid(field, invalid))?;
    Ok(Some(resolve_name(review, &typed, review.latest().seq())?.key))
}

fn queue_name(text: Option<&str>, field: &'static str) -> Result<Option<QueueName>> {
    let name = text.map(|text| text.strip_prefix("ClusterQueue/").unwrap_or(text));
    name.map(str::parse).transpose().map_err(|invalid| ReviewError::invalid(field, invalid))
}
