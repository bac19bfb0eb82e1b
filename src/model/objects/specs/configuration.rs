//! The cluster-wide Configuration (rule M2), with the settings of fair sharing and work protection.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::model::{Millis, ResourceName, is_default, keywords};

/// The one feature gate of Kueue that fairlog honours (rule M8).
pub const IMPLICIT_PREFERENCE_GATE: &str = "FlavorFungibilityImplicitPreferenceDefault";

/// How often usage is sampled, unless the Configuration says otherwise.
pub const DEFAULT_SAMPLING_INTERVAL: Millis = Millis::MINUTE.times(5);

/// The settings that apply to the whole cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Configuration {
    /// How spare quota is shared among ClusterQueues. Without it, fair sharing is off.
    #[serde(skip_serializing_if = "is_default")]
    pub fair_sharing: Option<FairSharing>,
    /// The limits on how much unsaved work a preemption for a fairer share may destroy.
    #[serde(skip_serializing_if = "is_default")]
    pub work_protection: Option<WorkProtection>,
    /// How the LocalQueues of one ClusterQueue are ordered by their past usage.
    #[serde(skip_serializing_if = "is_default")]
    pub admission_fair_sharing: Option<AdmissionFairSharing>,
    /// How long the first workload in a queue's line waits before room is held for it (rule T3).
    #[serde(skip_serializing_if = "is_default")]
    pub overtaking_limit: Option<Millis>,
    /// Which resources are left out of quota.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: ResourceSettings,
    /// The feature gates that are on, among those that fairlog honours.
    #[serde(skip_serializing_if = "is_default")]
    pub feature_gates: BTreeMap<String, bool>,
}

impl Configuration {
    /// How often usage is sampled. Borrowing history and LocalQueue usage share this one interval (rule A1).
    pub fn sampling_interval(&self) -> Millis {
        let for_borrowing = self.historical_borrowing().and_then(|history| history.borrowing_sampling_interval);
        let for_local_queues = self.admission_fair_sharing.as_ref().map(|sharing| sharing.usage_sampling_interval);
        for_borrowing.or(for_local_queues).unwrap_or(DEFAULT_SAMPLING_INTERVAL)
    }

    /// The time after which past borrowing counts half as much (rule H3).
    pub fn half_life(&self) -> Millis {
        self.historical_borrowing().and_then(|history| history.borrowing_half_life_time).unwrap_or(Millis::DAY)
    }

    /// How far ahead shares are projected before a preemption (rule H8).
    pub fn projection_horizon(&self) -> Millis {
        let configured = self.historical_borrowing().and_then(|history| history.preemption_projection_horizon);
        configured.unwrap_or(self.sampling_interval().times(3))
    }

    /// How much present borrowing counts beside past borrowing, if the Configuration says (rule H4).
    pub fn present_weight(&self) -> Option<f64> {
        self.historical_borrowing()?.present_weight.map(|weight| weight.0)
    }

    /// Whether shares count past borrowing.
    pub fn is_historical(&self) -> bool {
        self.fair_sharing.as_ref().is_some_and(|sharing| sharing.strategy == ShareStrategy::HistoricalBorrowing)
    }

    fn historical_borrowing(&self) -> Option<&HistoricalBorrowing> {
        self.fair_sharing.as_ref().map(|sharing| &sharing.historical_borrowing)
    }
}

/// The `fairSharing` block: how spare quota is shared among the ClusterQueues of a cohort.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FairSharing {
    /// The tests that allow a preemption for a fairer share, in the order in which they are tried.
    pub preemption_strategies: Vec<PreemptionStrategy>,
    /// Whether shares count past borrowing.
    pub strategy: ShareStrategy,
    /// How long after its admission a workload is safe from preemption for a fairer share (rule H7).
    #[serde(skip_serializing_if = "is_default")]
    pub min_admit_duration: Option<Millis>,
    /// How past borrowing is measured.
    #[serde(skip_serializing_if = "is_default")]
    pub historical_borrowing: HistoricalBorrowing,
}

keywords! {
    /// A test of two shares that lets a workload preempt one of another ClusterQueue (rule FP5).
    PreemptionStrategy {
        /// The preemptor's new share is at most the share that the victim's side is left with.
        LessThanOrEqualToFinalShare,
        /// The preemptor's new share is below the share that the victim's side had.
        LessThanInitialShare,
    }
}

keywords! {
    /// What a share measures (rule H4).
    #[derive(Default)]
    ShareStrategy {
        /// Only what is borrowed now, as in Kueue.
        #[default]
        Borrowing,
        /// A blend of what is borrowed now and a moving average of past borrowing.
        HistoricalBorrowing,
    }
}

/// The `historicalBorrowing` block, as it was written. A setting that is left out takes its default.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoricalBorrowing {
    /// The time after which past borrowing counts half as much (rule H3).
    #[serde(skip_serializing_if = "is_default")]
    pub borrowing_half_life_time: Option<Millis>,
    /// How often borrowing is sampled (rule H2).
    #[serde(skip_serializing_if = "is_default")]
    pub borrowing_sampling_interval: Option<Millis>,
    /// How far ahead shares are projected before a preemption (rule H8).
    #[serde(skip_serializing_if = "is_default")]
    pub preemption_projection_horizon: Option<Millis>,
    /// How much present borrowing counts beside past borrowing: above 0, and at most 1 (rule H4).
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

/// The `admissionFairSharing` block, which lets the LocalQueue that has used least go first (section A).
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionFairSharing {
    /// The time after which past usage counts half as much. With 0, no usage is recorded.
    pub usage_half_life_time: Millis,
    /// How often the usage of LocalQueues is sampled.
    pub usage_sampling_interval: Millis,
    /// How much a core, a byte or a device of each resource counts. These are floats, as in Kueue, because a weight for
    /// bytes is often far below a quantity's billionth.
    #[serde(skip_serializing_if = "is_default")]
    pub resource_weights: BTreeMap<ResourceName, UsageWeight>,
}

/// A weight that is finite and not negative. It is never NaN, which is why it can be `Eq`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct UsageWeight(pub f64);

impl Eq for UsageWeight {}

/// The `resources` block of the Configuration.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceSettings {
    /// Requests for resources whose names begin with one of these are dropped.
    pub exclude_resource_prefixes: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a1_the_interval_for_borrowing_overrides_the_one_for_local_queues() {
        let mut configuration = Configuration::default();
        assert_eq!(configuration.sampling_interval(), DEFAULT_SAMPLING_INTERVAL);

        configuration.admission_fair_sharing = Some(AdmissionFairSharing {
            usage_half_life_time: Millis::DAY,
            usage_sampling_interval: Millis::HOUR,
            resource_weights: BTreeMap::new(),
        });
        assert_eq!(configuration.sampling_interval(), Millis::HOUR);

        let fair_sharing = configuration.fair_sharing.insert(FairSharing::default());
        fair_sharing.historical_borrowing.borrowing_sampling_interval = Some(Millis::MINUTE);
        assert_eq!(configuration.sampling_interval(), Millis::MINUTE);
        assert_eq!(configuration.projection_horizon(), Millis::MINUTE.times(3));
    }
}
