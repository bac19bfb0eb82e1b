//! The cluster-wide Configuration (rule M2), with the settings of shares that remember.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Millis, Quantity, ResourceName, is_default, keywords};

/// The one feature gate that fairlog honours (rule M8).
pub const IMPLICIT_PREFERENCE_GATE: &str = "FlavorFungibilityImplicitPreferenceDefault";
pub const DEFAULT_SAMPLING_INTERVAL: Millis = Millis::MINUTE.times(5);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Configuration {
    #[serde(skip_serializing_if = "is_default")]
    pub fair_sharing: Option<FairSharing>,
    #[serde(skip_serializing_if = "is_default")]
    pub work_protection: Option<WorkProtection>,
    #[serde(skip_serializing_if = "is_default")]
    pub admission_fair_sharing: Option<AdmissionFairSharing>,
    #[serde(skip_serializing_if = "is_default")]
    pub resources: ResourceSettings,
    #[serde(skip_serializing_if = "is_default")]
    pub feature_gates: BTreeMap<String, bool>,
}

impl Configuration {
    /// There is one sampling clock (rule A1).
    pub fn sampling_interval(&self) -> Millis {
        let of_history = self.history().and_then(|history| history.borrowing_sampling_interval);
        let of_local_queues = self.admission_fair_sharing.as_ref().map(|sharing| sharing.usage_sampling_interval);
        of_history.or(of_local_queues).unwrap_or(DEFAULT_SAMPLING_INTERVAL)
    }

    pub fn half_life(&self) -> Millis {
        self.history().and_then(|history| history.borrowing_half_life_time).unwrap_or(Millis::DAY)
    }

    pub fn projection_horizon(&self) -> Millis {
        let set = self.history().and_then(|history| history.preemption_projection_horizon);
        set.unwrap_or(self.sampling_interval().times(3))
    }

    /// The `presentWeight` of rule H4, if it is set.
    pub fn present_weight(&self) -> Option<f64> {
        self.history()?.present_weight.map(|weight| weight.0)
    }

    /// Whether shares count past borrowing.
    pub fn is_historical(&self) -> bool {
        self.fair_sharing.as_ref().is_some_and(|sharing| sharing.strategy == ShareStrategy::HistoricalBorrowing)
    }

    fn history(&self) -> Option<&HistoricalBorrowing> {
        self.fair_sharing.as_ref().map(|sharing| &sharing.historical_borrowing)
    }
}

keywords!(PreemptionStrategy { LessThanOrEqualToFinalShare, LessThanInitialShare });
keywords!(
    #[derive(Default)]
    ShareStrategy {
        #[default]
        Borrowing,
        HistoricalBorrowing
    }
);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FairSharing {
    pub preemption_strategies: Vec<PreemptionStrategy>,
    pub strategy: ShareStrategy,
    #[serde(skip_serializing_if = "is_default")]
    pub min_admit_duration: Option<Millis>,
    #[serde(skip_serializing_if = "is_default")]
    pub historical_borrowing: HistoricalBorrowing,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoricalBorrowing {
    #[serde(skip_serializing_if = "is_default")]
    pub borrowing_half_life_time: Option<Millis>,
    #[serde(skip_serializing_if = "is_default")]
    pub borrowing_sampling_interval: Option<Millis>,
    #[serde(skip_serializing_if = "is_default")]
    pub preemption_projection_horizon: Option<Millis>,
    /// How much present borrowing counts beside history, above 0 and at most 1 (rule H4).
    #[serde(skip_serializing_if = "is_default")]
    pub present_weight: Option<UsageWeight>,
}

/// The `workProtection` block, as it was written. A setting that is left out takes its default (section W).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkProtection {
    /// `false` turns work protection off. A block without this setting turns it on.
    #[serde(skip_serializing_if = "is_default")]
    pub enable: Option<bool>,
    /// How much unsaved work a team may destroy of a team that has twice its share (rule W3).
    #[serde(skip_serializing_if = "is_default")]
    pub lost_work_allowance: Option<Millis>,
    /// How long a workload waits before it may preempt for a fairer share (rule W4).
    #[serde(skip_serializing_if = "is_default")]
    pub preemption_delay: Option<Millis>,
    /// How long a workload waits before room is held for it (rules W6 and W7).
    #[serde(skip_serializing_if = "is_default")]
    pub hold_after: Option<Millis>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionFairSharing {
    pub usage_half_life_time: Millis,
    pub usage_sampling_interval: Millis,
    /// Floats, as in Kueue: a weight for bytes is often far below a quantity's billionth.
    #[serde(skip_serializing_if = "is_default")]
    pub resource_weights: BTreeMap<ResourceName, UsageWeight>,
}

/// A finite number that is not negative.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct UsageWeight(pub f64);

impl Eq for UsageWeight {}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceSettings {
    pub exclude_resource_prefixes: Vec<String>,
}

/// How much of its cohort's spare quota a node deserves beside its siblings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Weighting {
    pub weight: Quantity,
}

impl Default for Weighting {
    fn default() -> Self {
        Self { weight: Quantity::ONE }
    }
}
