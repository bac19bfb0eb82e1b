//! The workloads that a search for victims passed over, in words.

use crate::{
    api::{VerdictGroup, VerdictKind},
    model::{PreemptionPolicy, QueueName},
    render::{
        sentences::{AddSentences, steps::candidate_verdict},
        words::count,
    },
    scheduler::{CandidateStep, CandidateVerdict},
};

impl AddSentences for VerdictGroup {
    fn add_sentences(&mut self) {
        let kind = VerdictKind::from(&self.example.verdict);
        self.summary = format!("{} {}", count(self.count, "workload"), description(kind, &self.example.cluster_queue));
        // The verdicts that come before this one have figures, which the description lacks.
        if kind < VerdictKind::NoSubstitute && kind != VerdictKind::Guarded {
            let CandidateStep { workload, priority, verdict, .. } = &self.example;
            let rank = match verdict {
                CandidateVerdict::ExcludedByPolicy { policy, .. } if *policy != PreemptionPolicy::Never => {
                    format!(", with priority {priority},")
                }
                _ => String::new(),
            };
            self.summary += &format!(" ({workload}{rank} {})", candidate_verdict(verdict));
        }
    }
}

/// The summaries of some groups, as one list.
pub(super) fn joined(groups: &[VerdictGroup]) -> String {
    groups.iter().map(|group| group.summary.as_str()).collect::<Vec<_>>().join("; ")
}

/// What holds for all workloads with a verdict, of which one is in `queue`. It follows their number.
fn description(kind: VerdictKind, queue: &QueueName) -> String {
    let words = match kind {
        VerdictKind::MinRunTime => "under the minimum run time",
        VerdictKind::PreemptorMustWait => "safe until the preemptor has waited long enough",
        VerdictKind::Boosted => "boosted by an admin",
        VerdictKind::ProtectedByLoss => "protected for the work already lost",
        VerdictKind::TooCostly => "with more unsaved work than a fairer share is worth",
        VerdictKind::AboveCostCap => "that would have lost more work",
        VerdictKind::LookAheadGuard => "kept by the look-ahead guard",
        VerdictKind::ShareTooLow => "on a side whose share is not high enough",
        VerdictKind::Guarded => "safe from a workload that borrows",
        VerdictKind::ExcludedInOtherQueue => "in other queues, beyond what the queue's policy allows",
        VerdictKind::ExcludedInOwnQueue => return format!("in {queue} itself, beyond what its policy allows"),
        VerdictKind::NoSubstitute => "of higher priority or in the preemptor's own queue",
        VerdictKind::NotEnough => "within reach, but not enough to make room fairly",
        VerdictKind::Spared => "considered, but not needed",
        VerdictKind::NotReached => "not reached by the search",
        VerdictKind::NotBorrowing => "on a side that is within its own quota",
    };
    words.into()
}
