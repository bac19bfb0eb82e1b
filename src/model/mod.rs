//! Plain validated data: names, quantities, manifests and events.

mod access;
mod configuration;
mod events;
mod evidence;
mod labels;
mod names;
mod objects;
pub mod parse;
mod pools;
mod quantity;
mod queues;
mod rules;
mod time;
mod workload;

pub use access::{Role, SubmitterLimits, TokenGrant};
pub use configuration::{
    AdmissionFairSharing, Configuration, DEFAULT_SAMPLING_INTERVAL, FairSharing, HistoricalBorrowing,
    IMPLICIT_PREFERENCE_GATE, PreemptionStrategy, ResourceSettings, ShareStrategy, UsageWeight, Weighting,
    WorkProtection,
};
pub use events::{
    Cycle, Entry, Event, EventType, EvictionReason, GapCause, LapseReason, LogMode, Preempted, ReleaseCause, Sample,
    UpdateCause, UsageIntegral,
};
pub use evidence::{
    AdmissionEvidence, AdmissionRule, PreemptionReason, RunnerUp, ShareChange, VictimEvidence, VictimRule, VictimWork,
};
pub use labels::{
    Affinity, LabelSelector, Labels, NodeAffinity, NodeSelector, NodeSelectorTerm, Placement, Requirement,
    SelectorOperator, Taint, TaintEffect, Toleration, TolerationOperator,
};
pub use names::{
    Actor, CohortName, DEFAULT_NAMESPACE, FlavorName, FlavorResource, LabelKey, LabelValue, LevelName, LocalName,
    LocalQueueKey, NamespaceName, Owner, PodSetName, PoolName, PriorityClassName, QueueName, QuotaNodeKey,
    ResourceName, TokenName, WorkloadKey,
};
pub use objects::{Kind, Object, ObjectKey, Objects, Spec};
pub use pools::{
    DEFAULT_LEVEL_SHARES, DEFAULT_LEVEL_WEIGHT, Demands, Level, LevelDemand, LevelTerms, Limits, PoolRule, PoolSpec,
    PriorityLevelSpec,
};
pub use quantity::{Amount, Figure, Figures, Quantity};
pub use queues::{
    AdmissionMode, AdmissionScope, BorrowWithinCohort, CohortSpec, FlavorFungibility, FlavorPreference, FlavorQuotas,
    FlavorSearch, FlavorSpec, FlavorWeights, LocalQueueSpec, Preemption, PreemptionPolicy, PriorityClassSpec,
    QueueSpec, QueueingStrategy, ResourceGroup, ResourceQuota, StopPolicy, WorkloadDefaults, quotas,
};
pub use rules::RulesVersion;
pub use time::{Millis, Seq, Time};
pub use workload::{
    Admission, DEFAULT_GRACE_PERIOD, Outcome, Phase, PodSet, PodSetAssignment, Submission, lease_with_margin,
};

/// Why a piece of text is not the value that it should be, with the way out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// Whether a field has its default value, and so is left out of the JSON.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Quotes users' text for a message: escaped, and cut short.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The choice that `typed` most likely misspells.
pub fn closest<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed: String = typed.to_lowercase().chars().take(100).collect();
    choices
        .into_iter()
        .map(|choice| (strsim::damerau_levenshtein(&typed, &choice.to_lowercase()), choice))
        .filter(|(distance, choice)| *distance <= choice.len().div_ceil(4))
        .min()
        .map(|(_, choice)| choice)
}

/// Gives a type with `Display` and `FromStr` the JSON form of a string.
macro_rules! as_string {
    ($type:ty, $description:literal) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl utoipa::PartialSchema for $type {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                utoipa::openapi::ObjectBuilder::new()
                    .schema_type(utoipa::openapi::Type::String)
                    .description(Some($description))
                    .into()
            }
        }

        impl utoipa::ToSchema for $type {}
    };
}
pub(crate) use as_string;

/// Declares an enum whose variants are written by their own names.
macro_rules! keywords {
    ($(#[$meta:meta])* $type:ident { $($(#[$variant_meta:meta])* $variant:ident),+ $(,)? }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        $(#[$meta])*
        pub enum $type {
            $($(#[$variant_meta])* $variant),+
        }

        impl $type {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($variant)),+
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::model::Invalid;

            fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
                let found = Self::ALL.iter().find(|keyword| keyword.as_str() == text);
                found.copied().ok_or_else(|| $crate::model::not_one_of(text, &[$(stringify!($variant)),+]))
            }
        }
    };
}
pub(crate) use keywords;

pub(crate) fn not_one_of(text: &str, choices: &[&str]) -> Invalid {
    let hint = closest(text, choices.iter().copied()).map(|choice| format!("; did you mean {choice}?"));
    Invalid(format!("{} is not one of {}{}", quoted(text), choices.join(", "), hint.unwrap_or_default()))
}
