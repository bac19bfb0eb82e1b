//! A workload's whole story, in sentences and as data.
//!
//! The reasons are the scheduler's own: it runs on that moment's state with a recorder, and its steps are worded here.

mod precedence;
mod preempted;
mod remedies;
mod running;
mod searches;
mod waiting;

use std::collections::HashSet;

pub use precedence::Precedence;
pub use preempted::PreemptionStory;
pub use remedies::Remedy;
use serde::Serialize;
use utoipa::ToSchema;
pub use waiting::Waiting;

use super::{
    EventView, Gap, Moment, Opinion, Result, Review, When, WorkloadView, no_such_workload,
    words::{self, count},
};
use crate::{
    model::{Event, Phase, Seq, Time, WorkloadKey},
    scheduler::Exposure,
    state::{State, Workload},
    store::projections::LoggedEvent,
};

/// Each takes a replay.
const PREEMPTIONS_EXPLAINED: usize = 3;
const EVENTS_SHOWN: usize = 1000;

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub seq: Seq,
    pub time: Time,
    pub phase: Phase,
    /// The whole explanation, as paragraphs of sentences.
    pub paragraphs: Vec<Vec<String>>,
    pub workload: WorkloadView,
    /// Why it is Pending.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
    /// While it is Admitted: what could preempt it, and what protects it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exposure: Option<Exposure>,
    /// How often younger workloads were admitted while it waited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overtaken: Option<Overtaken>,
    /// Single changes, each of which admitted it when tried on a fork of this moment.
    pub remedies: Vec<Remedy>,
    /// Those whom it passed when it was last chosen, for its LocalQueue had used less.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub went_before: Option<Precedence>,
    /// If Kueue last admitted it: what fairlog's rules make of that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opinion: Option<Opinion>,
    pub times_preempted: usize,
    /// The last three, the latest first. Ask at an earlier time for earlier ones.
    pub preemptions: Vec<PreemptionStory>,
    /// Its last 1,000 events.
    pub events: Vec<EventView>,
    /// Where the record of Kueue may be incomplete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub gaps: Vec<Gap>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overtaken {
    pub in_its_queue: usize,
    /// Of the same tree.
    pub in_other_queues: usize,
}

impl Review<'_> {
    pub fn explain(&self, key: &WorkloadKey, at: Option<&When>) -> Result<Explanation> {
        let moment = self.moment(at)?;
        let (state, (ref key, story)) = (&*moment.state, self.resolve(key, moment.state.seq())?);
        let live = state.workload(key);
        let view = live.map(|workload| WorkloadView::live(state, workload)).or_else(|| WorkloadView::finished(&story));
        let view = view.ok_or_else(|| no_such_workload(key))?;
        let went_before = self.went_before(&story)?;
        let mut paragraphs = vec![opening(&view, &story, &moment)];
        let exposure = live.and_then(|workload| Exposure::of(state, moment.time, workload));
        if let Some(exposure) = &exposure {
            paragraphs[0].extend(running::sentences(exposure, state.policy()));
        }
        paragraphs[0].extend(went_before.as_ref().map(Precedence::why_ahead));
        let admitted = story.iter().rfind(|found| matches!(found.event(), Event::WorkloadAdmitted { .. }));
        let admitted = admitted.filter(|_| self.is_observed());
        let opinion = admitted.map(|found| self.opinion(found)).transpose()?.map(|(opinion, _)| opinion);
        paragraphs.extend(admitted.zip(opinion.as_ref()).map(|(found, opinion)| {
            vec![
                format!("At {}, {}.", found.time().whole_seconds(), words::event(found.event())),
                opinion.summary.clone(),
            ]
        }));

        let pending = live.filter(|workload| workload.phase() == Phase::Pending);
        let waiting = pending.map(|workload| Waiting::of(state, moment.time, workload));
        let overtaken = pending.map(|workload| self.overtaken(state, workload)).transpose()?;
        let remedies = pending
            .zip(waiting.as_ref().filter(|waiting| !waiting.could_start))
            .map(|(workload, waiting)| self.remedies(&moment, workload, waiting))
            .transpose()?;
        if let Some(waiting) = &waiting {
            let whose = self.is_observed().then(|| "Kueue decides when it starts. By fairlog's rules:".into());
            paragraphs.push(
                whose
                    .into_iter()
                    .chain(waiting.sentences.iter().cloned())
                    .chain(overtaken.and_then(Overtaken::sentence))
                    .collect(),
            );
            paragraphs
                .extend(remedies.as_ref().filter(|_| !waiting.has_claim).map(|remedies| remedies::sentences(remedies)));
        }

        let places: Vec<usize> =
            (0..story.len()).filter(|place| matches!(story[*place].event(), Event::WorkloadPreempted(_))).collect();
        // The oldest is replayed first, so that each state can go on from the one before.
        let explained = places[places.len().saturating_sub(PREEMPTIONS_EXPLAINED)..]
            .iter()
            .filter_map(|place| self.preemption_story(&story, *place, moment.time).transpose());
        let mut preemptions: Vec<PreemptionStory> = explained.collect::<Result<_>>()?;
        preemptions.reverse();
        paragraphs.extend(preemptions.iter().map(|preemption| preemption.sentences.clone()));
        if let Some(earlier) = places.iter().rev().nth(PREEMPTIONS_EXPLAINED) {
            let (times, seq) = (count(places.len() - PREEMPTIONS_EXPLAINED, "time"), story[*earlier].seq());
            paragraphs.push(vec![format!("It was preempted {times} before that. For those, ask at event {seq}.")]);
        }
        Ok(Explanation {
            seq: state.seq(),
            time: moment.time,
            phase: view.phase,
            paragraphs,
            gaps: self.gaps(view.submitted_at, if live.is_some() { moment.time } else { view.since })?,
            opinion,
            workload: view,
            waiting,
            exposure,
            overtaken,
            remedies: remedies.unwrap_or_default(),
            went_before,
            times_preempted: places.len(),
            preemptions,
            events: story[story.len().saturating_sub(EVENTS_SHOWN)..].iter().map(EventView::from).collect(),
        })
    }

    fn overtaken(&self, state: &State, workload: &Workload) -> Result<Overtaken> {
        let (mut overtaken, mut younger, mut waits) = (Overtaken::default(), HashSet::<WorkloadKey>::new(), true);
        let Some(own) = state.queueing(workload).0 else { return Ok(overtaken) };
        for entry in self.entries(workload.submitted_seq, state.seq()) {
            for (_, event) in entry?.numbered().filter(|(seq, _)| *seq > workload.submitted_seq) {
                match event {
                    Event::WorkloadSubmitted { submission, .. } => _ = younger.insert(submission.key.clone()),
                    Event::WorkloadFinished { workload: key, .. } => _ = younger.remove(key),
                    Event::WorkloadReleased { workload: key, .. } if key == workload.key() => waits = true,
                    Event::WorkloadAdmitted { workload: key, .. } if key == workload.key() => waits = false,
                    Event::WorkloadAdmitted { workload: key, admission, .. } if waits && younger.contains(key) => {
                        match state.queue(&admission.cluster_queue).map(|queue| queue.place) {
                            Some(place) if place == own.place => overtaken.in_its_queue += 1,
                            Some(place) if place.tree == own.place.tree => overtaken.in_other_queues += 1,
                            _ => {}
                        }
                    }
                    _ => {}
                }
            }
        }
        Ok(overtaken)
    }
}

impl Overtaken {
    fn sentence(self) -> Option<String> {
        let Self { in_its_queue, in_other_queues } = self;
        let times = count(in_its_queue + in_other_queues, "time");
        (in_its_queue + in_other_queues > 0).then(|| format!("Younger workloads have overtaken it {times}: {in_its_queue} in its queue and {in_other_queues} in others."))
    }
}

/// What it is, and where it stands.
fn opening(view: &WorkloadView, story: &[LoggedEvent], Moment { time, .. }: &Moment) -> Vec<String> {
    let WorkloadView { workload: key, since, attempt, priority, .. } = view;
    let (length, since) = ((*time - *since).rounded(), since.whole_seconds());
    let held = view
        .admission
        .as_ref()
        .map(|admission| format!("{} in {}", words::usage(admission.usage()), admission.cluster_queue))
        .unwrap_or_default();
    let mut sentences = vec![match view.phase {
        Phase::Pending => format!("{key} is Pending, and has waited for {length}."),
        Phase::Admitted => format!("{key} is Admitted, and has run for {length} with {held} (attempt {attempt})."),
        Phase::Stopping => {
            let deadline =
                view.stop_by.map_or("it releases them".into(), |time| format!("it releases them, or until {time}"));
            format!("{key} is Stopping, and holds {held} until {deadline}.")
        }
        Phase::Finished => format!(
            "{key} is Finished ({}) since {since}, after {}.",
            view.outcome.unwrap_or_default(),
            count(*attempt as usize, "attempt")
        ),
    }];
    if let Some((found, Event::WorkloadSubmitted { submission, .. })) =
        story.first().map(|found| (found, found.event()))
    {
        let (at, asked) = (found.time().whole_seconds(), words::requests(submission));
        sentences.push(format!(
            "It was submitted to the LocalQueue {} at {at}, asking for {asked}; its priority is {priority}.",
            view.queue
        ));
    }
    sentences.extend(view.owner.as_ref().map(|owner| format!("It belongs to {owner}.")));
    if let Some(first) = story.iter().find(|found| matches!(found.event(), Event::WorkloadAdmitted { .. })) {
        sentences.push(format!("It first started after a wait of {}.", (first.time() - view.submitted_at).rounded()));
    }
    if let Some(evicted) = story.iter().rfind(|found| matches!(found.event(), Event::WorkloadEvicted { .. })) {
        let note = evicted.entry().message.as_ref().map(|message| format!(" ({message})")).unwrap_or_default();
        sentences.push(format!("At {}, {}{note}.", evicted.time().whole_seconds(), words::event(evicted.event())));
    }
    sentences
}
