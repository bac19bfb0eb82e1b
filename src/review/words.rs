//! Reasons and events in words. The core keeps them as data.

use std::collections::BTreeMap;

use crate::{
    model::{
        Admission, AdmissionEvidence, AdmissionRule, Amount, Event, EvictionReason, Figure, FlavorResource, GapCause,
        LapseReason, LogMode, Millis, Outcome, ReleaseCause, ResourceName, ShareChange, Submission, Time, UpdateCause,
        VictimEvidence, VictimRule,
    },
    scheduler::{FlavorTrial, FlavorVerdict, TraceStep},
    state::{FlavorMismatch, Inactive, Withheld, figure},
};

/// `a`, `a and b`, `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.pop() {
        None => "nothing".into(),
        Some(last) if items.is_empty() => last,
        Some(last) => format!("{} and {last}", items.join(", ")),
    }
}

/// `1 workload`, `2 workloads`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn amount(resource: &ResourceName, amount: Amount) -> String {
    format!("{} {resource}", figure(resource, amount.into()))
}

/// Hours of a resource, with bytes in Gi.
pub fn hours(resource: &str, hours: f64) -> String {
    match resource {
        _ if matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-") => {
            format!("{:.2}Gi", hours / f64::from(1 << 30))
        }
        _ if hours < 1e9 => format!("{hours:.2}"),
        _ => format!("{hours:.3e}"),
    }
}

pub fn requests(submission: &Submission) -> String {
    listed(submission.total_requests().iter().map(|(resource, total)| amount(resource, *total)))
}

/// `8 nvidia.com/gpu and 64 cpu on h100`.
pub fn usage<'a>(usage: impl IntoIterator<Item = &'a (FlavorResource, Amount)>) -> String {
    let mut by_flavor = BTreeMap::<_, BTreeMap<_, Amount>>::new();
    for (FlavorResource { flavor, resource }, used) in usage {
        let sum = by_flavor.entry(flavor).or_default().entry(resource).or_default();
        *sum = sum.saturating_add(*used);
    }
    let on = |(flavor, sums): (_, BTreeMap<_, _>)| {
        format!("{} on {flavor}", listed(sums.into_iter().map(|(resource, sum)| amount(resource, sum))))
    };
    listed(by_flavor.into_iter().map(on))
}

pub fn share(share: Figure) -> String {
    match share.0 {
        value if value.is_infinite() => "infinite".into(),
        value => Figure((value * 10.0).round() / 10.0).to_string(),
    }
}

/// The usage of a LocalQueue, whose scale depends on the weights of resources.
pub fn local_usage(usage: Figure) -> String {
    match usage.0 {
        value if value.is_infinite() => "infinite".into(),
        0.0 => "0".into(),
        value if (0.001..1e6).contains(&value) => format!("{value:.3}"),
        value => format!("{value:.2e}"),
    }
}

fn from_history(change: &ShareChange) -> String {
    if change.from_history.0 >= 0.05 {
        format!(" ({} of it history)", share(change.from_history))
    } else {
        String::new()
    }
}

pub fn inactive(inactive: &Inactive) -> String {
    match inactive {
        Inactive::Stopped { stop_policy } => format!("its stopPolicy is {stop_policy}"),
        Inactive::FlavorNotFound { flavor } => format!("it lists the ResourceFlavor {flavor}, which does not exist"),
        Inactive::CohortCycle => "its cohorts are each other's parents".into(),
        Inactive::NoManifest => "it has no manifest".into(),
    }
}

pub fn withheld(withheld: &Withheld) -> String {
    match withheld {
        Withheld::Deactivated => "it is not active".into(),
        Withheld::LocalQueueNotFound { local_queue } => format!("its LocalQueue {local_queue} does not exist"),
        Withheld::LocalQueueStopped { local_queue } => format!("its LocalQueue {local_queue} is stopped"),
        Withheld::ClusterQueueNotFound { cluster_queue } => format!("its ClusterQueue {cluster_queue} does not exist"),
        Withheld::ClusterQueueInactive { cluster_queue, because } => {
            format!("its ClusterQueue {cluster_queue} is inactive: {}", inactive(because))
        }
        Withheld::NamespaceNotSelected { cluster_queue } => {
            format!("the namespaceSelector of its ClusterQueue {cluster_queue} does not select its namespace")
        }
    }
}

pub fn mismatch(mismatch: &FlavorMismatch) -> String {
    match mismatch {
        FlavorMismatch::UntoleratedTaint { key } => format!("has the taint {key}, which it does not tolerate"),
        FlavorMismatch::NodeSelector { key } => format!("has another {key} than its nodeSelector asks for"),
        FlavorMismatch::NodeAffinity => "does not match its node affinity".into(),
    }
}

/// What a step shows that no waiting can cure.
pub fn obstacle(step: &TraceStep) -> Option<String> {
    Some(match step {
        TraceStep::ResourceNotCovered { resource, .. } => format!("its queue has no quota of any kind for {resource}"),
        TraceStep::FlavorNotEligible { flavor, because, .. } => format!("the flavor {flavor} {}", mismatch(because)),
        TraceStep::FlavorTried(FlavorTrial {
            verdict: FlavorVerdict::TooLarge,
            flavor_resource,
            requested,
            potential,
            ..
        }) => {
            format!(
                "it needs {requested} {}, and its queue can get at most {potential} on {}",
                flavor_resource.resource, flavor_resource.flavor
            )
        }
        _ => return None,
    })
}

/// Why a victim could be taken.
pub fn victim_rule(VictimEvidence { rule, ours, theirs, .. }: &VictimEvidence) -> String {
    let (us, them) = (&ours.node, &theirs.node);
    let our_share = format!("with the newcomer, {us} has a share of {}{}", share(ours.after), from_history(ours));
    let their_share = format!("{}{}", share(theirs.before), from_history(theirs));
    match rule {
        VictimRule::WithinClusterQueue => {
            format!("{us} lets a workload preempt those that rank below it in the same queue")
        }
        VictimRule::WithinNominalQuota => {
            format!("{them} was borrowing, and the newcomer stays within its queue's nominal quota")
        }
        VictimRule::WithinSubtreeQuota => format!("{them} was borrowing, and {us} stays within its own quota"),
        VictimRule::Outranked => {
            format!("{them} was borrowing, and borrowWithinCohort lets a higher priority take its place")
        }
        VictimRule::LessThanOrEqualToFinalShare => {
            format!("{our_share}, no more than the {} that {them} keeps out of {their_share}", share(theirs.after))
        }
        VictimRule::LessThanInitialShare => format!("{our_share}, less than the {their_share} that {them} had"),
    }
}

/// A victim's unsaved time, and its cost where that is higher because the victim is larger than the need.
pub fn work_at_risk(unsaved_time: Millis, cost: Millis) -> String {
    let unsaved = format!("{} of unsaved work", unsaved_time.rounded());
    if cost > unsaved_time {
        format!("{unsaved}, which counts as {} because it is larger than the room needed", cost.rounded())
    } else {
        unsaved
    }
}

pub fn gap(since: Time, until: &str, cause: GapCause) -> String {
    let why = match cause {
        GapCause::FilledIn => "it was filled in from what the cluster still knew",
        GapCause::Downtime => "the recorder was not running",
        GapCause::Disconnected => "the recorder had lost its watch",
    };
    format!("The record may be incomplete from {} to {until}: {why}", since.whole_seconds())
}

fn granted(admission: &Admission, evidence: Option<&AdmissionEvidence>) -> String {
    let borrowing = if evidence.is_some_and(|evidence| evidence.borrowing_height > 0) { ", borrowing" } else { "" };
    format!("{} in {}{borrowing}", usage(admission.usage()), admission.cluster_queue)
}

pub fn event(event: &Event) -> String {
    match event {
        Event::LogStarted { mode: LogMode::Scheduling } => "The log began".into(),
        Event::LogStarted { mode: LogMode::Observing } => "The record of Kueue began".into(),
        Event::GapRecorded { since, cause } => gap(*since, "here", *cause),
        Event::TokenCreated { name, role } => format!("The token {name} was created, with the role {role}"),
        Event::TokenRevoked { name } => format!("The token {name} was revoked"),
        Event::FeatureNotModelled { feature } => format!("fairlog does not model {feature}"),
        Event::DaemonStarted { version } => format!("fairlog {version} started"),
        Event::RulesUpgraded { rules } => {
            format!("Version {rules} of the scheduling rules took effect, with its defaults")
        }
        Event::WorkloadCheckpointed { workload, .. } => format!("{workload} saved its work"),
        Event::ObjectApplied { object, .. } => format!("{object} was applied"),
        Event::ObjectDeleted { object } => format!("{object} was deleted"),
        Event::WorkloadSubmitted { submission, priority } => {
            format!(
                "{} was submitted to {} with priority {priority}, asking for {}",
                submission.key,
                submission.queue,
                requests(submission)
            )
        }
        Event::WorkloadUpdated { workload, priority, cause: UpdateCause::PriorityClassChanged, .. } => {
            format!("{workload} got priority {priority} from its class")
        }
        Event::WorkloadUpdated { workload, priority, active, .. } => {
            format!("{workload} was set to priority {priority}, {}", if *active { "active" } else { "not active" })
        }
        Event::WorkloadAdmitted { workload, admission, evidence, .. } => {
            format!("{workload} was admitted with {}", granted(admission, evidence.as_deref()))
        }
        Event::QuotaClaimed { workload, admission, evidence } => {
            let whom = if evidence.rule == AdmissionRule::Preemption { "its victims" } else { "others" };
            format!("{workload} claimed {}, for when {whom} have stopped", granted(admission, Some(evidence)))
        }
        Event::ClaimLapsed { workload, reason } => {
            let why = match reason {
                LapseReason::NotQueued => "it may no longer be in its queue's line",
                LapseReason::FlavorRemoved => "its queue no longer lists the flavor",
                LapseReason::QuotaGone => "the quota is no longer there",
                LapseReason::Outranked => "a workload of its queue with a higher priority needs the room",
            };
            format!("{workload} lost its claim: {why}")
        }
        Event::WorkloadPreempted(preempted) => {
            let why =
                preempted.evidence.as_ref().map(|evidence| format!(": {}", victim_rule(evidence))).unwrap_or_default();
            format!("{} was preempted by {}{why}", preempted.workload, preempted.by)
        }
        Event::WorkloadEvicted { workload, reason, .. } => {
            let why = match reason {
                EvictionReason::ClusterQueueStopped => "its ClusterQueue is being drained",
                EvictionReason::LocalQueueStopped => "its LocalQueue is being drained",
                EvictionReason::Deactivated => "it was deactivated",
                EvictionReason::Other => "Kueue had a reason of its own",
            };
            format!("{workload} was evicted: {why}")
        }
        Event::WorkloadReleased { workload, cause: ReleaseCause::Owner, .. } => {
            format!("{workload} gave its quota back")
        }
        Event::WorkloadReleased { workload, .. } => format!("{workload} lost its quota at the end of its grace period"),
        Event::WorkloadFinished { workload, outcome: Outcome::Succeeded, .. } => format!("{workload} finished"),
        Event::WorkloadFinished { workload, outcome: Outcome::Failed, .. } => format!("{workload} failed"),
        Event::WorkloadFinished { workload, outcome: Outcome::Deleted, .. } => format!("{workload} was deleted"),
        Event::WorkloadFinished { workload, outcome: Outcome::LeaseExpired, .. } => {
            format!("{workload} ended, for its owner stopped renewing its lease")
        }
        Event::DemandSampled { pool, levels } => {
            let wanting = levels.iter().filter(|(_, demand)| demand.high > 0.0);
            format!(
                "The pool {pool} had demand for {}",
                listed(wanting.map(|(level, demand)| format!("{} in {level}", Figure(demand.high))))
            )
        }
        Event::LimitsSet { pool, rule, limits } => {
            format!(
                "The pool {pool} gave {} (rule {rule})",
                listed(limits.iter().map(|(level, limit)| format!("{limit} to {level}")))
            )
        }
        Event::UsageSampled(sample) => format!("Usage over {} was sampled", sample.elapsed.rounded()),
    }
}

/// What follows a request of which only some pods were admitted.
pub fn part_admitted(pods: Option<u64>, asked: u64) -> String {
    pods.filter(|pods| *pods < asked).map(|pods| format!(" ({pods} of {asked} pods admitted)")).unwrap_or_default()
}
