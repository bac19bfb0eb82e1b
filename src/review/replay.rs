//! Decides a past entry again.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{DecisionView, EventView, Opinion, Result, Review, steps};
use crate::{
    engine::{Command, Engine, Origin},
    model::{Entry, RulesVersion, Seq},
    scheduler::{DecisionTrace, RecordedStep, TraceFocus},
    store::projections::LoggedEvent,
};

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReplayQuery {
    /// The steps of every cycle and every workload of the entry, not only those of the decision.
    pub all: Option<bool>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replay {
    /// Whether deciding the whole entry again gave exactly the events that the log has. If Kueue or an older version of
    /// the rules took the decision, whether the current rules agree with it.
    pub matches: bool,
    /// If Kueue or an older version of the rules took the decision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opinion: Option<Opinion>,
    pub decision: DecisionView,
    /// The version of the rules that decided it again.
    pub rules: RulesVersion,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub difference: Option<Difference>,
    pub steps: Vec<StepView>,
    /// Whether steps were left out, for there were too many.
    pub truncated: bool,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct StepView {
    #[serde(flatten)]
    pub noted: RecordedStep,
    pub summary: String,
}

/// The first event at which a replay and the log part.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Difference {
    pub seq: Seq,
    /// `null` if the entry ends before it.
    pub logged: Option<EventView>,
    pub replayed: Option<EventView>,
}

impl Difference {
    pub fn between(logged: &Entry, replayed: Option<&Entry>) -> Option<Box<Self>> {
        let again = replayed.map_or(&[][..], |entry| &entry.events);
        let index =
            (0..logged.events.len().max(again.len())).find(|index| logged.events.get(*index) != again.get(*index))?;
        let view = |entry| EventView::all(entry).nth(index);
        Some(Box::new(Self {
            seq: Seq(logged.first.0 + index as u64),
            logged: view(logged),
            replayed: replayed.and_then(view),
        }))
    }
}

impl Engine {
    /// Gives the engine the commands that an entry answered, at the entry's time.
    pub fn decide_again(&mut self, entry: &Entry, trace: &mut DecisionTrace) -> Option<Entry> {
        self.decide_traced(entry.time, &Origin::of(entry), Command::of_entry(entry), trace).entry
    }
}

impl Review<'_> {
    /// The steps that led to a decision, whether they are cut short, and where the entry now goes differently.
    fn retrace(
        &self,
        decision: &LoggedEvent,
        focus: TraceFocus,
    ) -> Result<(Vec<RecordedStep>, bool, Option<Box<Difference>>)> {
        let (entry, mut trace) = (decision.entry(), DecisionTrace::new(focus));
        let mut engine = Engine::new(self.view.own_state_at(entry.first.previous())?);
        let difference = Difference::between(entry, engine.decide_again(entry, &mut trace).as_ref());
        if difference.is_none() {
            self.view.remember(engine.into_state().into());
        }
        let (steps, truncated) = trace.into_steps();
        Ok((steps, truncated, difference))
    }

    /// The scheduler's steps for the workload of one of fairlog's decisions. There are none if it now goes differently.
    pub(super) fn steps_of(&self, decision: &LoggedEvent) -> Result<Vec<RecordedStep>> {
        if decision.entry().rules < RulesVersion::CURRENT {
            return self.steps_under_older_rules(decision);
        }
        let (steps, _, difference) = self.retrace(decision, focus_on(decision))?;
        Ok(if difference.is_none() { steps } else { Vec::new() })
    }

    pub fn replay(&self, id: Seq, query: &ReplayQuery) -> Result<Replay> {
        let found = self.decision_event(id)?;
        let decision = self.decision(id)?;
        let (opinion, (steps, truncated, difference)) = if self.is_observed() {
            let (opinion, steps) = self.opinion(&found)?;
            (Some(opinion), (steps, false, None))
        } else if decision.rules < RulesVersion::CURRENT {
            let (opinion, steps) = self.opinion_of_current_rules(&found, &decision.workload)?;
            (Some(opinion), (steps, false, None))
        } else {
            let focus = if query.all == Some(true) { TraceFocus::default() } else { focus_on(&found) };
            (None, self.retrace(&found, focus)?)
        };
        let steps = steps.into_iter().map(|noted| StepView { summary: steps::summary(&noted.step), noted }).collect();
        Ok(Replay {
            matches: opinion.as_ref().map_or(difference.is_none(), |opinion| opinion.agrees),
            opinion,
            decision,
            rules: RulesVersion::CURRENT,
            difference: difference.map(|it| *it),
            steps,
            truncated,
        })
    }
}

fn focus_on(decision: &LoggedEvent) -> TraceFocus {
    TraceFocus { workload: decision.event().workload().cloned(), cycle: Some(decision.cycle()) }
}
