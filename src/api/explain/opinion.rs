//! What today's rules make of a decision that they did not take.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    model::{Admission, RulesVersion, WorkloadKey},
    scheduler::ProspectiveAdmission,
    state::Withheld,
};

/// What the current rules make of a decision that Kueue or an older version of the rules took.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Opinion {
    /// Whether the current rules would have done the same.
    pub agrees: bool,
    /// The opinion in a few sentences.
    pub summary: String,
    /// The data that `summary` is made from.
    #[serde(skip)]
    pub judgement: Judgement,
}

/// What the current rules would have done. All but the last two variants are about a decision of Kueue.
#[derive(Debug, Clone, Default)]
pub enum Judgement {
    /// The record lacks too much to judge the decision.
    #[default]
    Unknown,
    /// The workload would have been in no queue's line.
    Withheld(WorkloadKey, Option<Withheld>),
    /// The workload would have found no room, and nobody to preempt.
    NoRoom(WorkloadKey),
    /// The workload would have been admitted on the same flavors.
    SameFlavors(WorkloadKey),
    /// The workload would have been admitted with this, and would have preempted nobody.
    OtherAdmission(WorkloadKey, Admission),
    /// The workload would have preempted the same victim.
    SameVictim {
        /// The workload that preempted.
        preemptor: WorkloadKey,
        /// The workload that Kueue preempted.
        victim: WorkloadKey,
    },
    /// The workload would have preempted others.
    OtherVictims {
        /// The workload that preempted or was admitted.
        preemptor: WorkloadKey,
        /// Those that the current rules would have preempted.
        victims: Vec<WorkloadKey>,
    },
    /// This older version of the rules took the decision, and the current rules would take the same one.
    SameAsOlderRules(RulesVersion),
    /// An older version of the rules took the decision, and the current rules would take another.
    UnlikeOlderRules {
        /// The version that took the decision.
        rules: RulesVersion,
        /// The workload that the decision was for.
        workload: WorkloadKey,
        /// What the workload would get now. `None` means that it would go on waiting.
        instead: Option<ProspectiveAdmission>,
    },
}

impl From<Judgement> for Opinion {
    fn from(judgement: Judgement) -> Self {
        let agrees = matches!(
            judgement,
            Judgement::SameFlavors(_) | Judgement::SameVictim { .. } | Judgement::SameAsOlderRules(_)
        );
        Self { agrees, summary: String::new(), judgement }
    }
}
