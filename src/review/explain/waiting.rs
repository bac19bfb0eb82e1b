//! Why a workload is Pending.

use std::cmp::Reverse;

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Precedence,
    searches::{Search, VerdictGroup, protected_until, searches},
};
use crate::{
    model::{Figure, FlavorResource, QueueName, QueueingStrategy, Time, WorkloadKey},
    review::{
        never_fits,
        words::{self, count, listed},
    },
    scheduler::{
        self, AssignmentMode, CandidateVerdict, ClaimBlockers, DecisionTrace, FlavorTrial, FlavorVerdict, RecordedStep,
        TraceFocus, TraceStep, TurnOutcome,
    },
    state::{ProtectionPolicy, QuotaNodeRef, State, Withheld, Workload, WorkloadStatus, figure},
};

const HOLDERS_SHOWN: usize = 5;

#[derive(Debug, Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    /// Why it is not even in a line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<Withheld>,
    /// Why it would not be admitted even if nothing else ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub never_fits: Option<String>,
    /// Room is set aside for it, and it waits only for others to stop.
    pub has_claim: bool,
    /// With a claim: the Stopping workloads that hold quota which it still lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub waits_for: Vec<WorkloadKey>,
    /// With a claim: the time by which it starts, unless the claim lapses first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_by: Option<Time>,
    /// Nothing keeps it from starting, as happens where Kueue decides.
    pub could_start: bool,
    /// From 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place_in_line: Option<usize>,
    pub line_length: usize,
    /// Those who are ahead of it only because their LocalQueues have used less.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed_by: Option<Precedence>,
    /// Each pair that it was tried on and did not simply fit.
    pub shortages: Vec<Shortage>,
    /// It waits only for minimum run times, which for all its victims have ended by this time (rule H11).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_by: Option<Time>,
    /// Those whom it must let go first, although it could start.
    pub behind: Vec<WorkloadKey>,
    #[serde(skip)]
    pub sentences: Vec<String>,
    /// The sentences that give the cause.
    #[serde(skip)]
    pub cause: String,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Shortage {
    #[serde(flatten)]
    pub trial: FlavorTrial,
    pub short_by: Figure,
    /// The queues that hold or claim most of it.
    pub holders: Vec<Holder>,
    /// Why those who hold it cannot be preempted.
    pub passed_over: Vec<VerdictGroup>,
    /// Rule L1 keeps it from preempting.
    pub out_of_tries: bool,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    pub cluster_queue: QueueName,
    pub usage: Figure,
    pub borrowing: Figure,
}

impl Waiting {
    pub fn of(state: &State, now: Time, workload: &Workload) -> Self {
        let mut waiting = Self::default();
        match (&workload.status, state.queueing(workload)) {
            (WorkloadStatus::Claiming { admission, decision }, _) => {
                waiting.has_claim = true;
                if let Some(ClaimBlockers { stopping, latest }) = ClaimBlockers::of(state, workload) {
                    waiting.waits_for = stopping.iter().map(|other| other.key().clone()).collect();
                    waiting.starts_by = latest;
                }
                waiting.because(format!(
                    "Decision {decision} set {} aside for it, and it starts once {} {} stopped{}.",
                    words::usage(admission.usage()),
                    some_of(waiting.waits_for.iter()),
                    if waiting.waits_for.len() == 1 { "has" } else { "have" },
                    waiting.starts_by.map(|time| format!(", by {time} at the latest")).unwrap_or_default(),
                ));
            }
            (_, (Some(queue), None)) => waiting.in_line(state, now, workload, queue),
            (_, (_, withheld)) => {
                waiting.because(format!(
                    "It is in no queue's line, because {}.",
                    withheld.as_ref().map(words::withheld).unwrap_or_default()
                ));
                waiting.withheld = withheld;
            }
        }
        waiting
    }

    fn because(&mut self, sentence: String) {
        self.cause += &format!("{}{sentence}", if self.cause.is_empty() { "" } else { " " });
        self.sentences.push(sentence);
    }

    fn in_line(&mut self, state: &State, now: Time, workload: &Workload, queue: QuotaNodeRef<'_>) {
        let line = state.line_order(queue.place);
        let place = line.iter().position(|other| other.submitted_seq == workload.submitted_seq).unwrap_or(0);
        (self.place_in_line, self.line_length) = (Some(place + 1), line.len());
        self.sentences.push(format!("It is number {} of {} in the line of {}.", place + 1, line.len(), queue.key()));

        self.passed_by = Precedence::passed_by(state, workload, &line[..place]);
        self.sentences.extend(self.passed_by.as_ref().map(Precedence::why_behind));

        let mut trace = DecisionTrace::new(TraceFocus { workload: Some(workload.key().clone()), cycle: None });
        scheduler::examine(state, now, workload, queue.place, &mut trace);
        let (steps, _) = trace.into_steps();
        let (alone, cycle) = steps.split_at(steps.partition_point(|noted| noted.cycle == 1));
        let unprotected =
            alone.iter().position(|noted| matches!(noted.step, TraceStep::Assigning { honours_protection: false, .. }));
        let (judged, unhindered) = alone.split_at(unprotected.unwrap_or(alone.len()));
        // Where no count works, partial admission tries the fewest pods last.
        let mut assignments = judged.split_inclusive(|noted| matches!(noted.step, TraceStep::Nominated { .. }));
        let telling = if can_act(judged) { assignments.next() } else { assignments.next_back() }.unwrap_or_default();
        let telling = standing_order(telling);
        self.shortages = shortages(telling, queue);

        self.never_fits = never_fits(state, workload);
        if let Some(why) = self.never_fits.clone() {
            return self.because(format!("It can never fit as things are configured: {why}."));
        }
        let is_strict = queue.queue().is_some_and(|queue| queue.spec.queueing_strategy == QueueingStrategy::StrictFIFO);
        if is_strict && (place > 0 || queue.workloads().claims > 0) {
            let claimant = queue
                .tree_state
                .claims
                .values()
                .map(|slot| &state.workloads()[*slot])
                .find(|other| state.cluster_queue(other) == state.cluster_queue(workload));
            self.behind.extend(claimant.or(line.first().copied()).map(|first| first.key().clone()));
            self.because(format!("The queue is StrictFIFO, so it cannot start before {}.", listed(&self.behind)));
        }
        if can_act(judged) {
            return self.held_back(&line[..place], workload, cycle);
        }
        if let Some(pod_set) = workload.submission.pod_sets.iter().find(|pod_set| pod_set.fewest() < pod_set.count) {
            let (fewest, all) = (pod_set.fewest(), pod_set.count);
            self.because(format!("It cannot start even with {fewest} of its {all} pods, which is its minCount."));
        }
        telling
            .iter()
            .filter(|noted| !matches!(noted.step, TraceStep::FlavorTried(_)))
            .filter_map(|noted| words::obstacle(&noted.step))
            .for_each(|obstacle| {
                self.sentences.push(format!("It cannot use every flavor: {obstacle}."));
            });
        self.shortages
            .iter()
            .flat_map(Shortage::sentences)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|sentence| self.because(sentence));
        let protection = state.policy().protection;
        if can_act(unhindered) {
            self.due(judged, unhindered, protection);
            if holds(cycle).any(|holder| holder == workload.key()) {
                self.because("Until then, room that comes free is held for it.".into());
            }
        }
        if let Some(protection) = protection {
            self.advise_on_protected_work(&protection, workload, now);
        }
    }

    /// Says how a workload gets past work protection, if that is in its way.
    fn advise_on_protected_work(&mut self, protection: &ProtectionPolicy, workload: &Workload, now: Time) {
        let mut groups = self.shortages.iter().flat_map(|shortage| &shortage.passed_over);
        if !groups.any(|group| matches!(group.example.verdict, CandidateVerdict::TooCostly { .. })) {
            return;
        }
        let overdue_at = workload.since + protection.hold_after;
        let when = if now < overdue_at {
            format!("From {} on", overdue_at.whole_seconds())
        } else {
            format!("It has waited over {}, so", protection.hold_after.rounded())
        };
        let separator = if now < overdue_at { "," } else { "" };
        self.sentences.push(format!(
            "{when}{separator} every hour of waiting lets it preempt 75 minutes more of unsaved work, from a side that keeps twice its share."
        ));
        self.sentences.push(
            "To start sooner, ask for less or give a minCount. Work protection never holds back a workload that stays within \
             its queue's nominal quota."
                .into(),
        );
    }

    fn due(&mut self, judged: &[RecordedStep], unhindered: &[RecordedStep], protection: Option<ProtectionPolicy>) {
        let (judged, unhindered) = (searches(judged), searches(unhindered));
        let victims = unhindered
            .iter()
            .rfind(|search| !search.trial && !search.victims.is_empty())
            .map_or(&[][..], |search| search.victims);
        if protection.is_some() {
            // A victim's cost grows while it runs, so the end of one protection promises nothing.
            return self.because(format!(
                "It would preempt {} if no running workload were protected, and waits for room instead.",
                some_of(victims.iter())
            ));
        }
        let protections = judged
            .iter()
            .flat_map(|search| victims.iter().filter_map(|victim| protected_until(search.candidates.get(victim)?)));
        self.due_by = protections.max();
        let until =
            self.due_by.map(|time| format!(", by {} as shares stand", time.whole_seconds())).unwrap_or_default();
        self.because(format!(
            "It could preempt {} once the minimum run time has passed{until}.",
            some_of(victims.iter())
        ));
    }

    /// It could start, but the cycle does not get to it.
    fn held_back(&mut self, ahead: &[&Workload], workload: &Workload, cycle: &[RecordedStep]) {
        if !self.behind.is_empty() {
            return;
        }
        self.behind = holds(cycle).filter(|holder| *holder != workload.key()).cloned().collect();
        if !self.behind.is_empty() {
            return self.because(format!(
                "There is room for it, but that room is held for {}, which {} first and cannot start yet.",
                some_of(self.behind.iter()),
                if self.behind.len() == 1 { "goes" } else { "go" }
            ));
        }
        let twin = ahead.iter().find(|other| {
            other.priority == workload.priority && other.submission.pod_sets == workload.submission.pod_sets
        });
        self.behind.extend(twin.map(|twin| twin.key().clone()));
        self.could_start = twin.is_none();
        self.because(match twin {
            Some(twin) => format!("It is passed over with {}, which has the same shape, is ahead of it, and has used up its tries to preempt (rules P3 and L1).", twin.key()),
            None => "Nothing keeps it from starting.".into(),
        });
    }
}

/// The steps of an assignment without those of the order of pod sets that did not stand (rule F12).
fn standing_order(steps: &[RecordedStep]) -> &[RecordedStep] {
    let Some(moved) = steps.iter().position(|noted| matches!(noted.step, TraceStep::PodSetMovedFirst { .. })) else {
        return steps;
    };
    match steps.last().map(|noted| &noted.step) {
        Some(TraceStep::Nominated { mode: AssignmentMode::NoFit, .. }) => &steps[..moved],
        _ => &steps[moved + 1..],
    }
}

fn can_act(steps: &[RecordedStep]) -> bool {
    steps.iter().any(|noted| matches!(&noted.step, TraceStep::Nominated { mode, victims, .. } if *mode == AssignmentMode::Fit || !victims.is_empty()))
}

/// The heads that hold room in a cycle.
fn holds(cycle: &[RecordedStep]) -> impl Iterator<Item = &WorkloadKey> {
    cycle.iter().filter_map(|noted| match &noted.step {
        TraceStep::Turn {
            workload,
            outcome: TurnOutcome::HoldsCapacity | TurnOutcome::HoldsUntilProtectionsEnd,
            ..
        } => Some(workload),
        _ => None,
    })
}

fn some_of<'a>(keys: impl ExactSizeIterator<Item = &'a WorkloadKey>) -> String {
    let more = keys.len().checked_sub(3).filter(|more| *more > 0).map(|more| count(more, "other"));
    listed(keys.take(3).map(ToString::to_string).chain(more))
}

/// From the steps of one assignment. Each trial's search comes just before its verdict.
fn shortages(steps: &[RecordedStep], queue: QuotaNodeRef<'_>) -> Vec<Shortage> {
    let stretches = steps.split_inclusive(|noted| matches!(noted.step, TraceStep::FlavorTried(_)));
    let mut shortages: Vec<Shortage> = stretches
        .filter_map(|stretch| match &stretch.last()?.step {
            TraceStep::FlavorTried(trial) if trial.verdict != FlavorVerdict::Fit => {
                Some(Shortage::new(trial, searches(stretch).last(), queue))
            }
            _ => None,
        })
        .collect();
    // Each pair alone may have had victims, and all of them together none.
    if let Some(last) = searches(steps).iter().rfind(|search| !search.trial && search.victims.is_empty()) {
        for shortage in shortages.iter_mut().filter(|it| {
            it.trial.verdict > FlavorVerdict::Blocked && last.contested.contains(&it.trial.flavor_resource)
        }) {
            *shortage = Shortage::new(
                &FlavorTrial { verdict: FlavorVerdict::Blocked, ..shortage.trial.clone() },
                Some(last),
                queue,
            );
        }
    }
    shortages
}

fn holders(flavor_resource: &FlavorResource, queue: QuotaNodeRef<'_>) -> Vec<Holder> {
    let (tree_state, tree) = (queue.tree_state, &queue.tree_state.tree);
    let cells = tree
        .node_ids()
        .filter_map(|node| Some((&tree[node].queue.as_ref()?.name, tree.cell_named(node, flavor_resource)?)));
    let mut cells: Vec<_> = cells.filter(|(_, cell)| tree_state.planned[*cell] > 0).collect();
    cells.sort_by_key(|(_, cell)| Reverse(tree_state.planned[*cell]));
    let holder = |(name, cell): (&QueueName, _)| {
        let used = tree_state.planned[cell];
        Holder {
            cluster_queue: name.clone(),
            usage: figure(&flavor_resource.resource, used),
            borrowing: figure(&flavor_resource.resource, tree[cell].borrowed(used)),
        }
    };
    cells.into_iter().take(HOLDERS_SHOWN).map(holder).collect()
}

impl Shortage {
    fn new(trial: &FlavorTrial, search: Option<&Search<'_>>, queue: QuotaNodeRef<'_>) -> Self {
        Self {
            short_by: Figure(trial.requested.0 - trial.available.0),
            holders: holders(&trial.flavor_resource, queue),
            passed_over: search.map(Search::passed_over).unwrap_or_default(),
            out_of_tries: search.is_some_and(|search| search.out_of_tries.is_some()),
            trial: trial.clone(),
        }
    }

    fn sentences(&self) -> Vec<String> {
        let FlavorTrial {
            flavor_resource: FlavorResource { flavor, resource },
            requested,
            available,
            potential,
            verdict,
            ..
        } = &self.trial;
        if *verdict == FlavorVerdict::TooLarge {
            return vec![format!(
                "On {flavor}, it needs {requested} {resource}, and its queue can get at most {potential}."
            )];
        }
        let holder = |it: &Holder| match it.borrowing {
            Figure(0.0) => format!("{} has {}", it.cluster_queue, it.usage),
            borrowed => format!("{} has {} ({borrowed} borrowed)", it.cluster_queue, it.usage),
        };
        let shortage = format!(
            "On {flavor}, it needs {requested} {resource} and can get {available}, so it is short by {}: {}.",
            self.short_by,
            listed(self.holders.iter().map(holder))
        );
        let why = match verdict {
            FlavorVerdict::MayNotPreempt => {
                "It would be borrowing, and its queue's policy does not let it preempt in order to borrow.".into()
            }
            FlavorVerdict::Blocked if self.out_of_tries => {
                "It may not preempt again until something changes, for it has used up its tries (rule L1).".into()
            }
            FlavorVerdict::Blocked if self.passed_over.is_empty() => {
                "Nobody there can be preempted: the room is claimed, or its holders' queues are stopped.".into()
            }
            FlavorVerdict::Blocked => {
                format!(
                    "It may not preempt those who hold it: {}.",
                    self.passed_over.iter().map(|group| &*group.summary).collect::<Vec<_>>().join("; ")
                )
            }
            _ => "Preemption could make room for that, but not for all that it needs.".into(),
        };
        vec![shortage, why]
    }
}
