//! What could preempt a running workload, and what protects it, in sentences.

use crate::{
    model::{Millis, PreemptionPolicy},
    scheduler::Exposure,
    state::SchedulingPolicy,
};

pub(super) fn sentences(exposure: &Exposure, policy: &SchedulingPolicy) -> Vec<String> {
    if exposure.queue_inactive {
        return vec!["Its queue is inactive, and nothing preempts the workloads of such a queue.".into()];
    }
    let is_exposed = exposure.queue_borrows && exposure.reclaim_within_cohort != PreemptionPolicy::Never;
    let mut sentences = vec![
        match exposure.reclaim_within_cohort {
            PreemptionPolicy::Never => {
                "No other queue can preempt it, because none in its tree has reclaimWithinCohort."
            }
            _ if !is_exposed => {
                "Its queue is within its nominal quota, so no other queue can preempt it while that stays so."
            }
            PreemptionPolicy::Any => "Its queue is borrowing, so other queues may take the room back.",
            _ => "Its queue is borrowing, so other queues may take the room back for a workload of higher priority.",
        }
        .to_owned(),
    ];
    match exposure.within_cluster_queue {
        PreemptionPolicy::Never => {}
        PreemptionPolicy::LowerOrNewerEqualPriority => {
            sentences.push(
                "In its own queue, a workload of higher priority, or an older one of the same, may preempt it.".into(),
            );
        }
        _ => sentences.push("In its own queue, a workload of higher priority may preempt it.".into()),
    }
    if is_exposed {
        sentences.extend(protections(exposure, policy));
    }
    sentences
}

fn protections(exposure: &Exposure, policy: &SchedulingPolicy) -> Vec<String> {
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
    } else if let Some((protection, ratio)) = policy.protection.zip(exposure.least_share_ratio) {
        let gap = if ratio.0.is_infinite() {
            "only if the preemptor's side has no share at all, or its own side has a weight of 0".into()
        } else {
            format!(
                "only if its side keeps at least {:.2} times the share of the preemptor's",
                (ratio.0 * 100.0).floor() / 100.0
            )
        };
        sentences.push(format!(
            "It has {} of unsaved work. So it is preempted for a fairer share {gap}, or for a workload that has waited over {}.",
            exposure.unsaved_time.rounded(),
            protection.hold_after.rounded()
        ));
    }
    if !sentences.is_empty() {
        sentences.push("A queue that takes back its own nominal quota does not have to wait for that.".into());
    }
    if policy.protection.is_some() && exposure.checkpoint_interval.is_none() && exposure.unsaved_time > Millis::ZERO {
        sentences.push(CHEAPER_TO_STOP.into());
    }
    sentences
}

pub(super) const CHEAPER_TO_STOP: &str = "If it saves its work, say so with a checkpointInterval or with `fairlog checkpoint`. \
    It is then cheaper to stop, and is preempted when it has little to lose.";
