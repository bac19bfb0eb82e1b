//! The events that cannot occur in a log that fairlog scheduled.

use crate::{
    model::{Event, EventType, Phase, Seq, WorkloadKey},
    state::workloads::{Workload, WorkloadStatus},
};

/// An event that contradicts the events before it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("event {seq} ({event_type} of {workload}) is impossible, because {cause}")]
pub struct ImpossibleEvent {
    /// The event's number.
    pub seq: Seq,
    /// The event's type.
    pub event_type: EventType,
    /// The workload that the event names.
    pub workload: WorkloadKey,
    /// What the event contradicts.
    pub cause: Impossibility,
}

/// Why an event about a workload cannot have happened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Impossibility {
    /// The workload was never submitted, or has finished.
    #[error("no live workload has that name")]
    UnknownWorkload,
    /// The event submits a name that is still in use.
    #[error("a live workload already has that name")]
    NameIsLive,
    /// The event does not apply to a workload in this phase.
    #[error("the workload is {0}")]
    WrongPhase(Phase),
    /// The event gives a claim to a workload that has one.
    #[error("the workload already has a claim")]
    AlreadyClaims,
    /// The event ends a claim that does not exist.
    #[error("the workload has no claim")]
    NoClaim,
}

/// Checks an event against the live workload of the name that it gives.
pub(super) fn check(seq: Seq, event: &Event, live: Option<&Workload>) -> Result<(), ImpossibleEvent> {
    let Some(key) = event.workload() else { return Ok(()) };
    match contradiction(event, live) {
        Some(cause) => Err(ImpossibleEvent { seq, event_type: event.event_type(), workload: key.clone(), cause }),
        None => Ok(()),
    }
}

fn contradiction(event: &Event, live: Option<&Workload>) -> Option<Impossibility> {
    let Some(workload) = live else {
        let is_submission = matches!(event, Event::WorkloadSubmitted { .. });
        return if is_submission { None } else { Some(Impossibility::UnknownWorkload) };
    };
    let has_claim = matches!(workload.status, WorkloadStatus::Claiming { .. });
    let required_phase = match event {
        Event::WorkloadSubmitted { .. } => return Some(Impossibility::NameIsLive),
        Event::QuotaClaimed { .. } if has_claim => return Some(Impossibility::AlreadyClaims),
        Event::ClaimLapsed { .. } if !has_claim => return Some(Impossibility::NoClaim),
        Event::WorkloadAdmitted { .. } | Event::QuotaClaimed { .. } | Event::ClaimLapsed { .. } => Phase::Pending,
        Event::WorkloadCheckpointed { .. } | Event::WorkloadPreempted(_) | Event::WorkloadEvicted { .. } => {
            Phase::Admitted
        }
        Event::WorkloadReleased { .. } => Phase::Stopping,
        Event::WorkloadUpdated { .. }
        | Event::WorkloadResized { .. }
        | Event::WorkloadWithheld { .. }
        | Event::WorkloadBoosted { .. }
        | Event::WorkloadCancelled { .. }
        | Event::CommandReported { .. }
        | Event::WaitReported { .. }
        | Event::RequestsReported { .. }
        | Event::WorkloadFinished { .. }
        | Event::LogStarted { .. }
        | Event::DaemonStarted { .. }
        | Event::RulesUpgraded { .. }
        | Event::ObjectApplied { .. }
        | Event::ObjectDeleted { .. }
        | Event::UsageSampled(_)
        | Event::DemandSampled { .. }
        | Event::LimitsSet { .. }
        | Event::SchedulingPaused { .. }
        | Event::GapRecorded { .. }
        | Event::FeatureNotModelled { .. }
        | Event::TokenCreated { .. }
        | Event::TokenRevoked { .. } => return None,
    };
    let phase = workload.phase();
    if phase == required_phase { None } else { Some(Impossibility::WrongPhase(phase)) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{LapseReason, LogMode},
        state::{
            EntryBuilder, State,
            fixtures::{admitted, checkpointed, entry_after, key, minute, preempted, released, submitted},
        },
    };

    /// Stories whose last event is impossible.
    fn stories() -> Vec<(Vec<Event>, Impossibility)> {
        let lapsed = Event::ClaimLapsed { workload: key("w"), reason: LapseReason::QuotaGone };
        let submit = || submitted("w", "a", 1);
        let admit = || admitted("w", "a", 1);
        vec![
            (vec![admit()], Impossibility::UnknownWorkload),
            (vec![submit(), submit()], Impossibility::NameIsLive),
            (vec![submit(), lapsed], Impossibility::NoClaim),
            (vec![submit(), preempted("w", None)], Impossibility::WrongPhase(Phase::Pending)),
            (vec![submit(), admit(), admit()], Impossibility::WrongPhase(Phase::Admitted)),
            (vec![submit(), admit(), released("w")], Impossibility::WrongPhase(Phase::Admitted)),
            (
                vec![submit(), admit(), preempted("w", None), checkpointed("w")],
                Impossibility::WrongPhase(Phase::Stopping),
            ),
        ]
    }

    fn play(mode: LogMode, mut events: Vec<Event>) -> Result<Seq, ImpossibleEvent> {
        events.insert(0, Event::LogStarted { mode });
        let mut state = State::default();
        state.try_apply_entry(&entry_after(&state, events))?;
        Ok(state.seq())
    }

    #[test]
    fn a_scheduled_log_is_refused_at_its_first_impossible_event() {
        for (events, cause) in stories() {
            let last = Seq(events.len() as u64 + 1);
            let error = play(LogMode::Scheduling, events).unwrap_err();
            assert_eq!((error.seq, error.cause), (last, cause));
        }
    }

    #[test]
    fn an_observed_log_may_have_gaps() {
        for (events, _) in stories() {
            let last = Seq(events.len() as u64 + 1);
            assert_eq!(play(LogMode::Observing, events), Ok(last));
        }
    }

    #[test]
    fn the_error_names_the_event_and_the_cause() {
        let error = play(LogMode::Scheduling, vec![released("w")]).unwrap_err();
        assert_eq!(
            error.to_string(),
            "event 2 (WorkloadReleased of default/w) is impossible, because no live workload has that name"
        );
    }

    #[test]
    #[should_panic(expected = "no live workload has that name")]
    fn an_impossible_decision_is_a_failed_assertion() {
        EntryBuilder::new(&mut State::default(), minute(0)).record(released("w"));
    }
}
