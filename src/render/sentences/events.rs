//! Events, preemptions and decisions, each in a sentence without its full stop.

use super::AddSentences;
use crate::{
    api::{DecisionView, EventView, PreemptionView, RecordGap},
    model::{
        Admission, AdmissionEvidence, AdmissionRule, Backfill, CommandReport, Event, EventType, EvictionReason, Figure,
        GapCause, LapseReason, LogMode, Millis, Outcome, Preempted, ReleaseCause, ShareChange, Time, UpdateCause,
        VictimEvidence, VictimRule, WorkloadKey,
    },
    render::words::{count, listed, requests, share, shares_apart, some_of, usage},
};

impl AddSentences for EventView {
    fn add_sentences(&mut self) {
        self.summary = event(&self.event);
    }
}

impl AddSentences for PreemptionView {
    fn add_sentences(&mut self) {
        self.summary = preempted(&self.preempted);
    }
}

impl AddSentences for DecisionView {
    fn add_sentences(&mut self) {
        self.victims.add_sentences();
        self.summary = match (&self.admission, self.evidence.as_deref()) {
            (Some(admission), Some(evidence)) if self.event_type == EventType::QuotaClaimed => {
                claimed(&self.workload, admission, evidence)
            }
            (Some(admission), evidence) => admitted(&self.workload, admission, evidence),
            // In a record of Kueue, the decision is the preemption itself.
            (None, _) => self.victims.first().map(|victim| victim.summary.clone()).unwrap_or_default(),
        };
    }
}

impl AddSentences for RecordGap {
    fn add_sentences(&mut self) {
        self.summary = gap(&gap_period(self.from, self.to), self.cause);
    }
}

/// What an event says.
pub fn event(event: &Event) -> String {
    match event {
        Event::LogStarted { mode: LogMode::Scheduling } => "The log began".into(),
        Event::LogStarted { mode: LogMode::Observing } => "The record of the cluster began".into(),
        Event::GapRecorded { since, cause } => gap(&format!("from {} to here", since.whole_seconds()), *cause),
        Event::TokenCreated { name, role } => format!("The token {name} was created, with the role {role}"),
        Event::SchedulingPaused { interrupted, skipped } => {
            let trees: Vec<_> = interrupted.iter().chain(skipped).collect();
            format!("Scheduling in {} is not finished, and goes on in a later entry", some_of(&trees))
        }
        Event::TokenRevoked { name } => format!("The token {name} was revoked"),
        Event::FeatureNotModelled { feature } => format!("fairlog does not model {feature}"),
        Event::DaemonStarted { version } => format!("fairlog {version} started"),
        Event::RulesUpgraded { rules } => {
            format!("Version {rules} of the scheduling rules took effect, with its defaults")
        }
        Event::ObjectApplied { object, .. } => format!("{object} was applied"),
        Event::ObjectDeleted { object } => format!("{object} was deleted"),
        Event::WorkloadSubmitted { submission, priority } => format!(
            "{} was submitted to {} with priority {priority}, asking for {}",
            submission.key,
            submission.queue,
            requests(&submission.pod_sets)
        ),
        Event::WorkloadUpdated { workload, priority, cause: UpdateCause::PriorityClassChanged, .. } => {
            format!("{workload} got priority {priority} from its class")
        }
        Event::WorkloadUpdated { workload, priority, active, .. } => {
            format!("{workload} was set to priority {priority}, {}", if *active { "active" } else { "not active" })
        }
        Event::WorkloadAdmitted { workload, admission, evidence, .. } => {
            admitted(workload, admission, evidence.as_deref())
        }
        Event::QuotaClaimed { workload, admission, evidence } => claimed(workload, admission, evidence),
        Event::ClaimLapsed { workload, reason } => format!("{workload} lost its claim: {}", lapse(*reason)),
        Event::WorkloadCheckpointed { workload, .. } => format!("{workload} saved its work"),
        Event::WorkloadResized { workload, counts, admission } => {
            let pods = count(counts.values().map(|pods| *pods as usize).sum::<usize>(), "pod");
            match admission {
                Some(admission) => format!("{workload} was resized to {pods}, with {}", granted(admission, None)),
                None => format!("{workload} was resized to {pods}"),
            }
        }
        Event::WorkloadWithheld { workload, reason: Some(reason) } => format!("{workload} was held back: {reason}"),
        Event::WorkloadWithheld { workload, reason: None } => format!("{workload} was no longer held back"),
        Event::WorkloadBoosted { workload, until, reason } => {
            format!("{workload} was boosted until {}: {reason}", until.whole_seconds())
        }
        Event::WorkloadCancelled { workload } => format!("{workload} was cancelled"),
        Event::CommandReported { workload, command: report, .. } => format!("For {workload}, {}", command(report)),
        Event::WaitReported { workload, reason: Some(reason) } => format!("Kueue said why {workload} waits: {reason}"),
        Event::WaitReported { workload, reason: None } => format!("{workload} passed its admission checks"),
        Event::RequestsReported { workload, pod_sets } => {
            format!("Kueue counts {workload} as asking for {}", requests(pod_sets))
        }
        Event::WorkloadPreempted(preemption) => preempted(preemption),
        Event::WorkloadEvicted { workload, reason, .. } => format!("{workload} was evicted: {}", eviction(*reason)),
        Event::WorkloadReleased { workload, cause: ReleaseCause::Owner, .. } => {
            format!("{workload} gave its quota back")
        }
        Event::WorkloadReleased { workload, .. } => format!("{workload} lost its quota at the end of its grace period"),
        Event::WorkloadFinished { workload, outcome, .. } => format!("{workload} {}", ending(*outcome)),
        Event::DemandSampled { pool, levels } => {
            let wanting = levels.iter().filter(|(_, demand)| demand.high > 0.0);
            let demands = wanting.map(|(level, demand)| format!("{} in {level}", Figure(demand.high)));
            format!("The pool {pool} had demand for {}", listed(demands))
        }
        Event::LimitsSet { pool, rule, limits } => {
            let limits = limits.iter().map(|(level, limit)| format!("{limit} to {level}"));
            format!("The pool {pool} gave {} (rule {rule})", listed(limits))
        }
        Event::UsageSampled(sample) => format!("Usage over {} was sampled", sample.elapsed.rounded()),
    }
}

fn admitted(workload: &WorkloadKey, admission: &Admission, evidence: Option<&AdmissionEvidence>) -> String {
    let backfill = evidence.and_then(|evidence| evidence.backfill.as_ref());
    let why = backfill.map(|backfill| format!(", in {}", backfilled_room(backfill))).unwrap_or_default();
    format!("{workload} was admitted with {}{why}", granted(admission, evidence))
}

/// Where a command runs, or how it ended.
pub(super) fn command(CommandReport { host, devices, program, exit_status, ended_at }: &CommandReport) -> String {
    let place = match devices.len() {
        0 => host.clone(),
        1 => format!("device {} of {host}", listed(devices)),
        _ => format!("devices {} of {host}", listed(devices)),
    };
    let time = ended_at.map(|time| format!(" at {}", time.whole_seconds())).unwrap_or_default();
    match exit_status {
        Some(status) => format!("{program} ran on {place}, and exited with status {status}{time}"),
        None => format!("{program} was started on {place}"),
    }
}

/// The held room that a workload may use, and why.
pub(super) fn backfilled_room(Backfill { holder, holder_start, ends_by }: &Backfill) -> String {
    let start = holder_start.whole_seconds();
    match ends_by {
        Some(end) => format!(
            "room that is held for {holder}: it ends by {}, and that could start at {start}",
            end.whole_seconds()
        ),
        None => format!("room that is held for {holder}, which will not need it when it could start, at {start}"),
    }
}

fn claimed(workload: &WorkloadKey, admission: &Admission, evidence: &AdmissionEvidence) -> String {
    let whom = if evidence.rule == AdmissionRule::Preemption { "its victims" } else { "others" };
    format!("{workload} claimed {}, for when {whom} have stopped", granted(admission, Some(evidence)))
}

fn granted(admission: &Admission, evidence: Option<&AdmissionEvidence>) -> String {
    let borrowing = if evidence.is_some_and(|evidence| evidence.borrowing_height > 0) { ", borrowing" } else { "" };
    format!("{} in {}{borrowing}", usage(admission.usage()), admission.cluster_queue)
}

fn preempted(preempted: &Preempted) -> String {
    let Preempted { workload, evidence, .. } = preempted;
    let Some(by) = preempted.preemptor() else {
        return format!("{workload} was preempted; the records do not say by whom");
    };
    match evidence {
        Some(evidence) => format!("{workload} was preempted by {by}: {}", victim_rule(evidence)),
        None => format!("{workload} was preempted by {by}"),
    }
}

fn lapse(reason: LapseReason) -> &'static str {
    match reason {
        LapseReason::NotQueued => "it may no longer be in its queue's line",
        LapseReason::FlavorRemoved => "its queue no longer lists the flavor",
        LapseReason::FlavorDrained => "the flavor is drained",
        LapseReason::QuotaGone => "the quota is no longer there",
        LapseReason::Outranked => "a workload of its queue with a higher priority needs the room",
    }
}

fn eviction(reason: EvictionReason) -> &'static str {
    match reason {
        EvictionReason::ClusterQueueStopped => "its ClusterQueue is being drained",
        EvictionReason::LocalQueueStopped => "its LocalQueue is being drained",
        EvictionReason::Deactivated => "it was deactivated",
        EvictionReason::TimedOut => "it reached its run-time limit",
        EvictionReason::Cancelled => "it was cancelled",
        EvictionReason::LeaseExpired => "its owner stopped renewing its lease",
        EvictionReason::Requeued => "it was put back in line",
        EvictionReason::Other => "the cluster's scheduler had a reason of its own",
    }
}

fn ending(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Succeeded => "finished",
        Outcome::Failed => "failed",
        Outcome::Deleted => "was deleted",
        Outcome::Cancelled => "ended, because it was cancelled",
        Outcome::TimedOut => "timed out",
        Outcome::LeaseExpired => "ended, because its owner stopped renewing its lease",
    }
}

fn gap_period(from: Time, to: Time) -> String {
    match (from.whole_seconds(), to.whole_seconds()) {
        (from, to) if from == to => format!("for less than a second at {from}"),
        (from, to) => format!("from {from} to {to}"),
    }
}

fn gap(period: &str, cause: GapCause) -> String {
    let why = match cause {
        GapCause::FilledIn => "it has only the jobs that the cluster still listed afterwards",
        GapCause::Downtime => "the recorder was not running, or no loaded file covers that time",
        GapCause::Disconnected => "the recorder had lost its watch",
    };
    format!("The record may be incomplete {period}: {why}")
}

/// Why a victim could be taken.
pub fn victim_rule(VictimEvidence { rule, ours, theirs, .. }: &VictimEvidence) -> String {
    let us = &ours.node;
    let them = &theirs.node;
    let share = shares_apart(&[ours.after, theirs.before, theirs.after]);
    let our_share = || format!("with the newcomer, {us} has a share of {}{}", share(ours.after), from_history(ours));
    let their_share = || format!("{}{}", share(theirs.before), from_history(theirs));
    match rule {
        VictimRule::WithinClusterQueue => {
            format!("{us} lets a workload preempt those that rank below it in the same queue")
        }
        VictimRule::WithinNominalQuota => {
            format!("{them} was borrowing, and the newcomer stays within its queue's nominal quota")
        }
        VictimRule::WithinSubtreeQuota => format!("{them} was borrowing, and {us} stays within its own quota"),
        VictimRule::Boosted => format!("{them} was borrowing, and an admin had boosted the preemptor"),
        VictimRule::Outranked => {
            format!("{them} was borrowing, and borrowWithinCohort lets a higher priority take its place")
        }
        VictimRule::LessThanOrEqualToFinalShare => {
            format!(
                "{}, no more than the {} that {them} keeps out of {}",
                our_share(),
                share(theirs.after),
                their_share()
            )
        }
        VictimRule::LessThanInitialShare => format!("{}, less than the {} that {them} had", our_share(), their_share()),
    }
}

/// The remark that says how much of a share is history. It is empty if that would round to 0.
fn from_history(change: &ShareChange) -> String {
    if change.from_history.0 >= 0.05 {
        format!(" ({} of it history)", share(change.from_history))
    } else {
        String::new()
    }
}

/// A victim's unsaved time, and its cost where that is higher because the victim is larger than the need.
pub fn work_at_risk(unsaved_time: Millis, cost: Millis) -> String {
    // A job may save more often than it says, and one with an interval may have saved a moment ago.
    let unsaved = format!("up to {} of unsaved work", unsaved_time.rounded());
    if cost > unsaved_time {
        format!("{unsaved}, which counts as {} because it is larger than the room needed", cost.rounded())
    } else {
        unsaved
    }
}
