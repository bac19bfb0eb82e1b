//! Why a workload was preempted, and what it cost.

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc};

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    running::CHEAPER_TO_STOP,
    searches::{Search, VerdictGroup, searches},
};
use crate::{
    model::{
        Admission, Event, Figure, Figures, FlavorResource, Millis, ObjectKey, Preempted, QuotaNodeKey, RulesVersion,
        Time, VictimWork, WorkloadKey,
    },
    review::{
        Action, DecisionView, ObjectChange, Opinion, PreemptionView, Result, Review,
        words::{self, count, listed},
    },
    scheduler::{CandidateVerdict, FlavorTrial, RecordedStep, TraceStep},
    state::figure,
    store::projections::{Direction, IndexTerm, LoggedEvent},
};

/// A change older than this is not offered as a cause.
const RECENT: Millis = Millis::DAY;
const CHANGES_SHOWN: usize = 5;

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PreemptionStory {
    #[serde(flatten)]
    pub preemption: PreemptionView,
    /// The pairs for which room had to be made.
    pub room: Vec<Room>,
    /// The decision's other victims.
    pub others: Vec<WorkloadKey>,
    /// Those who held the same quota and were not taken, by the reason. Empty if the replay goes differently.
    pub passed_over: Vec<VerdictGroup>,
    /// If Kueue or an older version of the rules took the decision: what the current rules make of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opinion: Option<Opinion>,
    /// The length of the run that it ended, or `null` if the record lacks its start.
    pub ran: Option<Millis>,
    pub resource_hours: Figures,
    /// From the preemption to its next admission, its finish, or the moment asked about.
    pub waited: Millis,
    pub admitted_again: bool,
    /// The last five changes, in the day before, to the nodes compared, the two queues or the Configuration. The latest is first.
    pub recent_changes: Vec<ObjectChange>,
    #[serde(skip)]
    pub sentences: Vec<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Room {
    #[serde(flatten)]
    pub flavor_resource: FlavorResource,
    pub needed: Figure,
    /// Before any victim was taken.
    pub free: Figure,
    /// By all the victims.
    pub freed: Figure,
}

fn admission_of(found: &LoggedEvent) -> Option<&Arc<Admission>> {
    match found.event() {
        Event::WorkloadAdmitted { admission, .. } => Some(admission),
        _ => None,
    }
}

fn amount(admission: &Admission, flavor_resource: &FlavorResource) -> i128 {
    admission.usage().filter(|(own, _)| own == flavor_resource).map(|(_, amount)| i128::from(*amount)).sum()
}

impl Review<'_> {
    /// `place` is that of the preemption in the workload's story.
    pub(super) fn preemption_story(
        &self,
        story: &[LoggedEvent],
        place: usize,
        now: Time,
    ) -> Result<Option<PreemptionStory>> {
        let (before, after) = story.split_at(place);
        let Some(preemption) = PreemptionView::of(&after[0]) else { return Ok(None) };
        let mut this_run =
            before.iter().rev().take_while(|found| !matches!(found.event(), Event::WorkloadReleased { .. }));
        let run = this_run.find_map(|found| Some((found.time(), admission_of(found)?)));
        let (it, time) = (&preemption.preempted, preemption.time);
        let (found, decision) = (self.decision_event(it.decision)?, self.decision(it.decision)?);
        let (opinion, steps) = if self.is_observed() {
            self.opinion(&found).map(|(opinion, steps)| (Some(opinion), steps))?
        } else if decision.rules < RulesVersion::CURRENT {
            let (opinion, _) = self.opinion_of_current_rules(&found, &decision.workload)?;
            (Some(opinion), self.steps_of(&found)?)
        } else {
            (None, self.steps_of(&found)?)
        };
        let searches = searches(&steps);
        let search = searches.iter().rfind(|search| !search.trial && search.victims.contains(&it.workload));

        let (ran, end) = (
            run.map(|(began, _)| time - began),
            after
                .iter()
                .find(|found| admission_of(found).is_some() || matches!(found.event(), Event::WorkloadFinished { .. })),
        );
        let mut resource_hours = Figures::new();
        for (flavor_resource, amount) in run.into_iter().flat_map(|(_, held)| held.usage()) {
            resource_hours.entry(flavor_resource.resource.clone()).or_default().0 +=
                flavor_resource.resource.natural(*amount as f64).0 * ran.unwrap_or_default().0 as f64
                    / Millis::HOUR.0 as f64;
        }
        let mut story = PreemptionStory {
            room: self.room(&decision, search, &steps)?,
            others: decision
                .victims
                .iter()
                .map(|victim| &victim.preempted.workload)
                .filter(|victim| **victim != it.workload)
                .cloned()
                .collect(),
            passed_over: search.map(Search::passed_over).unwrap_or_default(),
            opinion,
            ran,
            resource_hours,
            waited: end.map_or(now, LoggedEvent::time) - time,
            admitted_again: end.and_then(admission_of).is_some(),
            recent_changes: self.recent_changes(it, time)?,
            sentences: Vec::new(),
            preemption,
        };
        let by_usage = self
            .view
            .state_at(found.seq())?
            .queue(&story.preemption.preempted.cluster_queue)
            .is_some_and(|queue| queue.node().orders_by_usage());
        let highest_failed_cap =
            searches.iter().filter(|other| other.victims.is_empty()).filter_map(|other| other.cost_cap).max();
        let choice = VictimChoice { search, highest_failed_cap, by_usage };
        story.sentences = story.sentences(&choice, end.is_some());
        Ok(Some(story))
    }

    fn room(&self, decision: &DecisionView, search: Option<&Search<'_>>, steps: &[RecordedStep]) -> Result<Vec<Room>> {
        let (Some(admission), mut held) = (&decision.admission, Vec::new()) else { return Ok(Vec::new()) };
        for victim in decision.victims.iter().filter(|_| search.is_some()) {
            held.extend(
                self.story(&victim.preempted.workload, victim.seq)?.iter().rev().find_map(admission_of).cloned(),
            );
        }
        let room = |flavor_resource: &FlavorResource| {
            let free = steps.iter().find_map(|noted| match &noted.step {
                TraceStep::FlavorTried(FlavorTrial { flavor_resource: tried, available, .. })
                    if tried == flavor_resource =>
                {
                    Some(*available)
                }
                _ => None,
            });
            let (needed, freed) = (
                amount(admission, flavor_resource),
                held.iter().map(|admission| amount(admission, flavor_resource)).sum(),
            );
            Room {
                flavor_resource: flavor_resource.clone(),
                needed: figure(&flavor_resource.resource, needed),
                free: free.unwrap_or_default(),
                freed: figure(&flavor_resource.resource, freed),
            }
        };
        Ok(search.into_iter().flat_map(|search| search.contested).map(room).collect())
    }

    fn recent_changes(&self, it: &Preempted, time: Time) -> Result<Vec<ObjectChange>> {
        let queues = [&it.cluster_queue, &it.by_cluster_queue].map(|queue| QuotaNodeKey::Queue(queue.clone()));
        let compared = it.evidence.iter().flat_map(|evidence| [&evidence.ours.node, &evidence.theirs.node]);
        let keys = queues.iter().chain(compared).map(ObjectKey::from).chain([ObjectKey::configuration()]);
        let (recent, mut changes) =
            (self.view.log().seq_at(time - RECENT - Millis(1))?.next()..=it.decision, Vec::new());
        for key in keys.collect::<BTreeSet<_>>() {
            for found in
                self.view.find(IndexTerm::Object(&key), recent.clone(), Direction::NewestFirst).take(CHANGES_SHOWN)
            {
                changes.extend(self.last_change(&key, found?.seq())?);
            }
        }
        // The objects that a log begins with are its setting, not a change.
        changes.retain(|change| change.action != Action::Created);
        changes.sort_by_key(|change| Reverse(change.seq));
        changes.truncate(CHANGES_SHOWN);
        Ok(changes)
    }
}

/// How the scheduler came to choose the victims.
struct VictimChoice<'a> {
    /// The search whose victims were taken. `None` if today's scheduler would not take this one.
    search: Option<&'a Search<'a>>,
    /// The highest cap on cost under which no victims were found (rule W2).
    highest_failed_cap: Option<Millis>,
    /// Whether the victim's queue orders its workloads by the usage of their LocalQueues.
    by_usage: bool,
}

/// What the victim lost, why that was allowed, and why no cheaper victim was taken.
fn work_sentences(work: &VictimWork, choice: &VictimChoice<'_>) -> Vec<String> {
    let mut sentences = vec![format!("It had {}.", words::work_at_risk(work.unsaved_time, work.cost))];
    match work.allowance {
        Some(allowance) if work.cost <= allowance => {
            sentences.push(format!("The gap between the two shares allowed a cost of up to {}.", allowance.rounded()));
        }
        Some(allowance) => sentences.push(format!(
            "The gap between the two shares allowed only {}, but the preemptor had waited long enough to exceed that (rule W7).",
            allowance.rounded()
        )),
        None => {}
    }
    if let Some(cap) = choice.search.and_then(|search| search.cost_cap) {
        sentences
            .push(format!("It was taken in place of costlier victims, as one that cost at most {}.", cap.rounded()));
    }
    if let Some(cap) = choice.highest_failed_cap {
        sentences.push(format!("Victims that cost at most {} each could not make the room.", cap.rounded()));
    }
    sentences
}

impl PreemptionStory {
    fn sentences(&self, choice: &VictimChoice<'_>, has_ended: bool) -> Vec<String> {
        let VictimChoice { search, by_usage, .. } = *choice;
        let PreemptionView { preempted: it, time, .. } = &self.preemption;
        let mut sentences = vec![format!(
            "At {}, it was preempted by {} ({}, decision {}).",
            time.whole_seconds(),
            it.by,
            it.reason,
            it.decision
        )];
        sentences.extend(
            it.evidence
                .as_ref()
                .map(|evidence| format!("The rule was {}: {}.", evidence.rule, words::victim_rule(evidence))),
        );
        let work = it.evidence.as_ref().and_then(|evidence| evidence.work);
        if let Some(work) = &work {
            sentences.extend(work_sentences(work, choice));
        }
        sentences.extend(self.opinion.as_ref().map(|opinion| opinion.summary.clone()));
        let together = if self.others.is_empty() {
            "it".into()
        } else {
            format!("it and {}", count(self.others.len(), "other victim"))
        };
        sentences.extend(self.room.iter().map(|Room { flavor_resource, needed, free, freed }| {
            format!(
                "{} needed {needed} {} on {}, and {free} were free; {together} freed {freed}.",
                it.by, flavor_resource.resource, flavor_resource.flavor
            )
        }));
        match search.and_then(|search| Some((search, search.candidates.get(&it.workload)?))) {
            Some((search, own)) => {
                let behind = search.candidates.values().filter(|other| {
                    other.cluster_queue == own.cluster_queue && other.verdict == CandidateVerdict::Listed
                });
                let order = if by_usage {
                    "the LocalQueue that has used most, then the lowest priority,"
                } else {
                    "the lowest priority"
                };
                sentences.push(format!(
                    "In its queue, {order} goes first, and then the latest to start. With priority {} and a start at {}, it {}.",
                    own.priority,
                    own.admitted_at.whole_seconds(),
                    match behind.count() {
                        0 => "was the last that could be taken".into(),
                        others => format!("came before {}", count(others, "other")),
                    }
                ));
                let groups: Vec<&str> = self.passed_over.iter().map(|group| &*group.summary).collect();
                sentences.extend((!groups.is_empty()).then(|| format!("Left running were {}.", groups.join("; "))));
            }
            None if self.opinion.is_some() => {}
            None => {
                sentences.push("Today's rules decide that moment differently, so only what was logged is shown.".into())
            }
        }
        let hours = listed(
            self.resource_hours
                .iter()
                .map(|(resource, hours)| format!("{} {resource} hours", words::hours(resource.as_str(), hours.0))),
        );
        let then = match (self.admitted_again, has_ended) {
            (true, _) => format!("It was admitted again {} later.", self.waited.rounded()),
            (false, true) => format!("It did not run again, and ended {} later.", self.waited.rounded()),
            (false, false) if self.waited < Millis::SECOND => String::new(),
            (false, false) => format!("It has not run in the {} since.", self.waited.rounded()),
        };
        let run = self.ran.map(|ran| format!("The run had lasted {} and used {hours}.", ran.rounded()));
        let run = run.unwrap_or("The start of that run is not in the record.".into());
        sentences.push(format!("{run} {then}").trim_end().into());
        if work.is_some_and(|work| {
            work.lost_work_allowance.is_some()
                && Some(work.unsaved_time) == self.ran
                && work.unsaved_time >= Millis::HOUR
        }) {
            sentences.push(CHEAPER_TO_STOP.into());
        }
        sentences.extend(self.recent_changes.iter().map(|change| match *time - change.time {
            Millis::ZERO => format!("At that very moment, {}.", change.summary),
            earlier => format!("{} earlier, {}.", earlier.rounded(), change.summary),
        }));
        sentences
    }
}
