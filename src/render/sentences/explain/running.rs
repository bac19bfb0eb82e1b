//! What could preempt a running workload, and what protects it, in words.

use crate::{
    api::WorkloadView,
    model::{Figure, Millis, PreemptionPolicy},
    scheduler::Exposure,
    state::ProtectionPolicy,
};

/// The advice for a workload that has never said that it saves its work.
pub(super) const CHEAPER_TO_STOP: &str = "If it saves its work, say so with a checkpointInterval or with `fairlog checkpoint`. \
    It is then cheaper to stop, and is preempted when it has little to lose.";

/// Who could preempt a running workload, and what shields it.
pub(super) fn sentences(
    exposure: &Exposure,
    workload: &WorkloadView,
    protection: Option<ProtectionPolicy>,
) -> Vec<String> {
    if exposure.queue_inactive {
        return vec!["Its queue is inactive, and nothing preempts the workloads of such a queue.".into()];
    }
    let mut sentences = vec![from_other_queues(exposure).to_owned()];
    sentences.extend(from_own_queue(exposure.within_cluster_queue).map(str::to_owned));
    if exposure.queue_borrows && exposure.reclaim_within_cohort != PreemptionPolicy::Never {
        sentences.extend(shields(exposure, protection));
        if protection.is_some() {
            sentences.extend(checkpoints(exposure, workload));
        }
    }
    sentences
}

fn from_other_queues(exposure: &Exposure) -> &'static str {
    match exposure.reclaim_within_cohort {
        PreemptionPolicy::Never => "No other queue can preempt it, because none in its tree has reclaimWithinCohort.",
        _ if !exposure.queue_borrows => {
            "Its queue is within its nominal quota, so no other queue can preempt it while that stays so."
        }
        PreemptionPolicy::Any => "Its queue is borrowing, so other queues may take the room back.",
        _ => "Its queue is borrowing, so other queues may take the room back for a workload of higher priority.",
    }
}

fn from_own_queue(policy: PreemptionPolicy) -> Option<&'static str> {
    match policy {
        PreemptionPolicy::Never => None,
        PreemptionPolicy::LowerOrNewerEqualPriority => {
            Some("In its own queue, a workload of higher priority, or an older one of the same, may preempt it.")
        }
        _ => Some("In its own queue, a workload of higher priority may preempt it."),
    }
}

/// What keeps the workload from being preempted for a fairer share.
fn shields(exposure: &Exposure, protection: Option<ProtectionPolicy>) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some(until) = exposure.min_run_time_until {
        sentences.push(format!("Fair sharing leaves it alone until {}.", until.whole_seconds()));
    }
    if let Some(until) = exposure.protected_by_loss_until {
        sentences.push(format!(
            "It has already lost {} of work to preemptions, so it is not preempted for a fairer share before {}.",
            exposure.loss.rounded(),
            until.whole_seconds()
        ));
    } else if let (Some(protection), Some(ratio)) = (protection, exposure.least_share_ratio) {
        sentences.extend(unsaved_work(exposure.unsaved_time, ratio, protection.hold_after));
    }
    if !sentences.is_empty() {
        sentences.push("A queue that takes back its own nominal quota does not have to wait for that.".into());
    }
    sentences
}

/// How wide a gap between shares the workload's unsaved work demands (rules W3 and W7).
fn unsaved_work(unsaved_time: Millis, least_ratio: Figure, hold_after: Millis) -> Vec<String> {
    let ratio = (least_ratio.0 * 100.0).floor() / 100.0;
    if ratio <= 1.0 {
        return Vec::new();
    }
    let condition = if ratio.is_infinite() {
        "only if the preemptor's side has no share at all, or its own side has a weight of 0".into()
    } else {
        format!("only if its side keeps at least {ratio:.2} times the share of the preemptor's side")
    };
    let unsaved = unsaved_time.rounded();
    let mut sentences =
        vec![format!("It has up to {unsaved} of unsaved work, so it is preempted for a fairer share {condition}.")];
    if ratio > 2.0 {
        sentences.push(format!(
            "Twice that side's share is enough for a preemptor that has waited {} plus four fifths of that unsaved time.",
            hold_after.rounded()
        ));
    }
    sentences
}

/// What the workload has said about saving its work, or else the advice to say so.
fn checkpoints(exposure: &Exposure, workload: &WorkloadView) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some(interval) = exposure.checkpoint_interval {
        let whose = if workload.checkpoint_interval.is_some() { "its own" } else { "its queue's default" };
        sentences.push(format!("By {whose} checkpointInterval, it saves its work at least every {interval}."));
    }
    if let Some(time) = workload.checkpointed_at {
        sentences.push(format!("It last reported a checkpoint at {}.", time.whole_seconds()));
    }
    if sentences.is_empty() && exposure.unsaved_time > Millis::ZERO {
        sentences.push(CHEAPER_TO_STOP.into());
    }
    sentences
}
