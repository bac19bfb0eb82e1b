//! Decisions that an older version of the rules took.
//!
//! There is no scheduler for those rules any more, so such an entry cannot be decided again as a whole. Instead, the
//! current scheduler is given the state that the logged events had made when the decision's cycle began.

use super::{
    Opinion, Result, Review,
    words::{self, listed},
};
use crate::{
    engine::{Engine, Origin},
    model::{Cycle, Entry, Event, RulesVersion, WorkloadKey},
    scheduler::{self, DecisionTrace, ProspectiveAdmission, RecordedStep, TraceFocus},
    state::{State, WorkloadStatus},
    store::projections::LoggedEvent,
};

/// The first admission or claim of a workload among some events, with its victims and its cycle.
fn first_decision(events: &[(Cycle, Event)], key: &WorkloadKey) -> Option<(ProspectiveAdmission, Cycle)> {
    let (index, cycle, admission) = events.iter().enumerate().find_map(|(index, (cycle, event))| match event {
        Event::WorkloadAdmitted { workload, admission, .. } | Event::QuotaClaimed { workload, admission, .. }
            if workload == key =>
        {
            Some((index, *cycle, admission))
        }
        _ => None,
    })?;
    let victims = events[index + 1..].iter().map_while(|(_, event)| match event {
        Event::WorkloadPreempted(preempted) => Some(preempted.workload.clone()),
        _ => None,
    });
    let mut victims: Vec<WorkloadKey> = victims.collect();
    victims.sort();
    Some((ProspectiveAdmission { admission: (**admission).clone(), victims }, cycle))
}

impl Review<'_> {
    /// The state at the beginning of a decision's cycle. Its Configuration means what it meant then.
    fn state_before_cycle(&self, decision: &LoggedEvent) -> Result<State> {
        let entry = decision.entry();
        let earlier = entry.events.iter().take_while(|(cycle, _)| *cycle < decision.cycle());
        let mut state = self.view.own_state_at(entry.first.previous())?;
        state.apply_entry(&Entry { events: earlier.cloned().collect(), ..(**entry).clone() });
        Ok(state)
    }

    /// The scheduler's steps for the workload of an older decision, with the settings that were in force then.
    pub(super) fn steps_under_older_rules(&self, decision: &LoggedEvent) -> Result<Vec<RecordedStep>> {
        let state = self.state_before_cycle(decision)?;
        let workload = decision.event().workload().and_then(|key| state.workload(key));
        let Some(workload) = workload.filter(|workload| workload.status == WorkloadStatus::Waiting) else {
            return Ok(Vec::new());
        };
        let mut trace = DecisionTrace::new(TraceFocus { workload: Some(workload.key().clone()), cycle: None });
        if let (Some(queue), None) = state.queueing(workload) {
            scheduler::examine(&state, decision.time(), workload, queue.place, &mut trace);
        }
        Ok(trace.into_steps().0)
    }

    /// What the current rules, with their defaults, would have done for the workload of an older decision.
    pub(super) fn opinion_of_current_rules(
        &self,
        decision: &LoggedEvent,
        key: &WorkloadKey,
    ) -> Result<(Opinion, Vec<RecordedStep>)> {
        let entry = decision.entry();
        let logged =
            first_decision(&entry.events[(decision.seq().0 - entry.first.0) as usize..], key).map(|(logged, _)| logged);
        let mut engine = Engine::new(self.state_before_cycle(decision)?.under_current_rules());
        let mut trace = DecisionTrace::new(TraceFocus { workload: Some(key.clone()), cycle: None });
        let again = engine.decide_traced(decision.time(), &Origin::fairlog(), Vec::new(), &mut trace).entry;
        let (current, cycle) = again.and_then(|again| first_decision(&again.events, key)).unzip();
        let (mut steps, _) = trace.into_steps();
        steps.retain(|noted| noted.cycle == cycle.unwrap_or(1));

        let outcome = match &current {
            _ if current == logged => "would take the same decision".into(),
            None => format!("would differ: {key} would go on waiting"),
            Some(ProspectiveAdmission { admission, victims }) => {
                format!(
                    "would differ: {key} would get {}, and preempt {}",
                    words::usage(admission.usage()),
                    if victims.is_empty() { "nobody".into() } else { listed(victims) }
                )
            }
        };
        let summary = format!(
            "Version {} of the rules took this decision. Today's rules, of version {}, {outcome}.",
            entry.rules,
            RulesVersion::CURRENT
        );
        Ok((Opinion { agrees: current == logged, summary }, steps))
    }
}
