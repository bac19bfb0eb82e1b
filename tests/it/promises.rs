//! What `explain` promises, a fork of the scheduler bears out.

use std::sync::Arc;

use fairlog::{
    engine::{Command, Engine, Origin},
    model::{Event, Phase, PreemptionPolicy, PreemptionReason, Submission, Time, VictimRule, WorkloadKey},
    render::{AddSentences, sentences::wait_cause},
    review::explain_wait,
    scheduler::Exposure,
    state::{State, Workload},
};

use crate::properties::{history, seeds};

/// Moments of random histories, each with its seed.
fn moments(count: u64) -> impl Iterator<Item = (u64, State)> {
    seeds(count)
        .flat_map(|seed| history(seed, 30).0.into_iter().map(move |(_, snapshot)| (seed, State::from(snapshot))))
}

/// The events that follow some commands, with nothing but timers after them until `end`.
fn fork(state: &State, commands: Vec<Command>, end: Time) -> Vec<Event> {
    let mut engine = Engine::new(state.clone());
    let mut entries = Vec::from_iter(engine.decide(state.time(), &Origin::fairlog(), commands).entry);
    while engine.next_timer() <= end {
        entries.extend(engine.decide(engine.next_timer(), &Origin::fairlog(), Vec::new()).entry);
    }
    entries.into_iter().flat_map(|entry| entry.events).map(|(_, event)| event).collect()
}

fn ends_the_claim(event: &Event, claimant: &Workload) -> bool {
    matches!(event, Event::WorkloadAdmitted { .. } | Event::ClaimLapsed { .. })
        && event.workload() == Some(claimant.key())
}

#[test]
fn a_claimant_starts_by_the_time_given_and_waits_for_nobody_who_is_not_named() {
    let mut claims = 0;
    for (seed, state) in moments(60) {
        let pending = state.workloads().iter().filter(|workload| workload.phase() == Phase::Pending);
        for claimant in pending.filter(|workload| workload.admission().is_some()) {
            let waiting = explain_wait(&state, state.time(), claimant).with_sentences();
            let place = format!("seed {seed}, {} at event {}: {}", claimant.key(), state.seq(), wait_cause(&waiting));
            assert!(!waiting.waits_for.is_empty(), "{place}");

            let events = fork(&state, Vec::new(), waiting.starts_by.unwrap());
            assert!(events.iter().any(|event| ends_the_claim(event, claimant)), "{place}");

            // An earlier claimant may take the room that is released, and then somebody has started.
            let releases = waiting.waits_for.iter().map(|key| Command::Release(key.clone().into())).collect();
            let events = fork(&state, releases, state.time());
            let moves_on =
                |event: &Event| matches!(event, Event::WorkloadAdmitted { .. }) || ends_the_claim(event, claimant);
            assert!(events.iter().any(moves_on), "{place}");
            claims += 1;
        }
    }
    assert!(claims > 200, "only {claims} claims were seen");
}

/// A copy of each live workload of another queue, with a priority above all.
fn rivals(state: &State, running: &Workload) -> Vec<Command> {
    let others = state.workloads().iter().filter(|other| state.cluster_queue(other) != state.cluster_queue(running));
    let copy = |(number, other): (usize, &Workload)| {
        Command::Submit(Arc::new(Submission {
            key: format!("default/rival-{number}").parse::<WorkloadKey>().unwrap(),
            uid: uuid::Uuid::from_u128(number as u128),
            priority: Some(1000),
            ..(*other.submission).clone()
        }))
    };
    others.enumerate().map(copy).collect()
}

#[test]
fn a_workload_that_is_called_safe_is_not_preempted() {
    let mut safe = 0;
    let mut shielded = 0;
    for (seed, state) in moments(60).step_by(7) {
        for running in state.workloads().iter() {
            let Some(exposure) = Exposure::of(&state, state.time(), running) else { continue };
            let place = format!("seed {seed}, {} at event {}: {exposure:?}", running.key(), state.seq());
            let nobody_reclaims = exposure.queue_inactive || exposure.reclaim_within_cohort == PreemptionPolicy::Never;
            let is_shielded = exposure.min_run_time_until.is_some() || exposure.protected_by_loss_until.is_some();
            let mut within_quota = !exposure.queue_borrows;
            safe += usize::from(nobody_reclaims || within_quota);
            shielded += usize::from(is_shielded);
            for event in fork(&state, rivals(&state, running), state.time()) {
                match &event {
                    Event::WorkloadAdmitted { admission, .. } | Event::QuotaClaimed { admission, .. } => {
                        within_quota &= Some(&admission.cluster_queue) != state.cluster_queue(running);
                    }
                    Event::WorkloadPreempted(preempted) if preempted.workload == *running.key() => {
                        let rule = preempted.evidence.as_ref().unwrap().rule;
                        assert!(
                            rule == VictimRule::WithinClusterQueue || !(nobody_reclaims || within_quota),
                            "{place}"
                        );
                        let for_a_share = preempted.reason == PreemptionReason::InCohortFairSharing
                            && matches!(
                                rule,
                                VictimRule::LessThanInitialShare | VictimRule::LessThanOrEqualToFinalShare
                            );
                        assert!(!(is_shielded && for_a_share), "{place}");
                        break;
                    }
                    _ => {}
                }
            }
        }
    }
    assert!(safe > 200 && shielded > 20, "only {safe} safe and {shielded} shielded workloads were seen");
}
