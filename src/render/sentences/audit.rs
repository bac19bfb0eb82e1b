//! The promises and the findings of an audit in words.

use super::{AddSentences, explain::wait_cause};
use crate::{
    api::{Audit, AuditThresholds, EventView, Finding, FindingDetails, FindingKind, WaitEnd},
    model::{FlavorResource, QueueName},
    render::words::{self, listed},
};

/// How many queues the sentence about a burst names.
const QUEUES_NAMED: usize = 3;

impl AddSentences for Audit {
    fn add_sentences(&mut self) {
        for check in &mut self.checks {
            check.promise = promise(check.kind, &self.thresholds);
        }
        self.findings.add_sentences();
        self.changes.add_sentences();
        self.boosts.add_sentences();
        self.gaps.add_sentences();
    }
}

/// One sentence for each boost of an audit, one about its backfills, and one about what it cannot see, if there are any.
pub fn exceptions(audit: &Audit) -> Vec<String> {
    let boost = |boost: &EventView| format!("At {}, by {}: {}", boost.time.whole_seconds(), boost.actor, boost.summary);
    let backfills = (audit.backfills > 0).then(|| {
        format!("{} used room that was held for another workload", words::count(audit.backfills, "admission"))
    });
    let not_modelled = (!audit.not_modelled.is_empty())
        .then(|| format!("These checks do not know of {}", listed(&audit.not_modelled)));
    audit.boosts.iter().map(boost).chain(backfills).chain(not_modelled).collect()
}

impl AddSentences for Finding {
    fn add_sentences(&mut self) {
        self.change.add_sentences();
        self.summary = summary(self);
        self.cause = match &mut self.details {
            FindingDetails::Wait(waiting) => {
                waiting.add_sentences();
                Some(wait_cause(waiting))
            }
            FindingDetails::AboveQuota { .. } => Some(
                "Lowering a quota evicts nobody. To free the excess, deactivate some workloads or drain the queue."
                    .into(),
            ),
            _ => None,
        };
    }
}

fn promise(kind: FindingKind, AuditThresholds { min_wait, starving, burst, repeated }: &AuditThresholds) -> String {
    match kind {
        FindingKind::QuotaGrantedTwice => "Every admission fitted beside all that held quota".into(),
        FindingKind::WaitedWithinQuota => format!("No queue waited {min_wait} for what its nominal quota covers"),
        FindingKind::IdleCapacity => format!("No capacity lay idle for {min_wait} while work that fitted waited"),
        FindingKind::PreemptionBurst => {
            format!("There were never {burst} preemptions in {}", AuditThresholds::BURST_WINDOW)
        }
        FindingKind::RepeatedPreemption => format!("No workload was preempted {repeated} times"),
        FindingKind::PreemptionLoop => "No workloads kept preempting each other".into(),
        FindingKind::PreemptedForFarSmaller => {
            format!("No workload was preempted for one {} times smaller", AuditThresholds::FAR_SMALLER)
        }
        FindingKind::Starvation => {
            format!("No workload waited {starving} while {} smaller ones passed", AuditThresholds::MIN_PASSED)
        }
        FindingKind::IdleOnOtherFlavor => {
            format!("No workload waited {min_wait} for one flavor while another had room for it")
        }
        FindingKind::UsageAboveQuota => format!("No usage stayed above a lowered quota for {min_wait}"),
        FindingKind::HeldBackByTries => "Rule L1 held no preemption back".into(),
    }
}

fn summary(finding: &Finding) -> String {
    let length = (finding.to - finding.from).rounded();
    let queue = finding.cluster_queue.as_ref().map_or("", QueueName::as_str);
    let workload = finding.workload.as_ref().map_or("", |key| key.as_str());
    let count = finding.count.unwrap_or(0);
    match (&finding.details, finding.kind) {
        (FindingDetails::Burst(queues), _) => burst(finding, queues),
        (FindingDetails::Ring(members), _) => {
            format!("{} preempted each other in a ring, {count} times in {length}", listed(members))
        }
        (FindingDetails::PreemptsInVain(preemptor), _) => {
            format!("{preemptor} kept preempting {workload} without starting, {count} times in {length}")
        }
        (FindingDetails::FarSmaller { held, preemptor, got }, _) => format!(
            "{workload}, with {}, was preempted for {preemptor}, with {}",
            words::usage(held.usage()),
            words::usage(got.usage())
        ),
        (FindingDetails::Starvation { resource, size, end }, _) => {
            let ending = match end {
                WaitEnd::Admitted => "",
                WaitEnd::Withdrawn => " and was then withdrawn",
                WaitEnd::StillWaiting => " and still waits",
            };
            let needs = words::amount(resource, *size);
            format!(
                "{workload}, which needs {needs}, waited {length}{ending}, while {count} smaller workloads were admitted"
            )
        }
        (FindingDetails::AboveQuota { node, flavor_resource: FlavorResource { flavor, resource }, used, limit }, _) => {
            format!(
                "For {length}, {node} used more {resource} on {flavor} than it may, beginning with {used} against {limit}"
            )
        }
        (_, FindingKind::QuotaGrantedTwice) => format!("{workload} was admitted beyond what {queue} could get"),
        (_, FindingKind::RepeatedPreemption) => format!("{workload} was preempted {count} times in {length}"),
        (_, FindingKind::HeldBackByTries) => format!("For {length}, rule L1 kept {workload} from preempting again"),
        (_, FindingKind::WaitedWithinQuota) => {
            format!("For {length}, {queue} waited for what its nominal quota covers, beginning with {workload}")
        }
        (_, FindingKind::IdleOnOtherFlavor) => format!(
            "For {length}, work of {queue} waited for one flavor while another, which it is not eligible for, had room for \
             it, beginning with {workload}"
        ),
        (_, FindingKind::IdleCapacity) => {
            format!("For {length}, capacity lay idle that would have held work of {queue}, beginning with {workload}")
        }
        (_, kind) => kind.to_string(),
    }
}

fn burst(finding: &Finding, queues: &[(QueueName, usize)]) -> String {
    let (named, others) = queues.split_at(queues.len().min(QUEUES_NAMED));
    let mut places: Vec<String> = named.iter().map(|(queue, victims)| format!("{victims} in {queue}")).collect();
    if !others.is_empty() {
        places.push(format!("{} elsewhere", others.iter().map(|(_, victims)| victims).sum::<usize>()));
    }
    let pace = if finding.to == finding.from {
        "at once".into()
    } else {
        format!("in {}", (finding.to - finding.from).rounded())
    };
    let cause = match &finding.change {
        None => format!("No object had changed in the {} before", AuditThresholds::CAUSE_WINDOW),
        Some(change) if change.time == finding.from => format!("It began when {}", change.summary),
        Some(change) if change.time > finding.from => format!("In the course of it, {}", change.summary),
        Some(change) => format!("It began {} after {}", (finding.from - change.time).rounded(), change.summary),
    };
    format!("{} preemptions {pace}: {}. {cause}", finding.count.unwrap_or(0), listed(places))
}
