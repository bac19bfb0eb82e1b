//! The Configuration with its defaults filled in, as the scheduler needs it.

use super::history::{AdmissionSharingPolicy, Smoothing};
use crate::model::{Configuration, IMPLICIT_PREFERENCE_GATE, Millis, PreemptionStrategy, ResourceName, RulesVersion};

/// The `presentWeight` under work protection, unless one is set (rule H4).
const DEFAULT_PRESENT_WEIGHT: f64 = 0.2;

/// What the Configuration means under one version of the rules.
#[derive(Debug, Clone)]
pub struct SchedulingPolicy {
    /// Whether shares decide the order of admissions, and who may be preempted.
    pub fair_sharing: bool,
    /// Whether shares count history.
    pub historical: bool,
    /// The tests that a victim's share may pass, in the order in which they are tried (rule FP5).
    pub(crate) strategies: Vec<PreemptionStrategy>,
    /// How long a workload runs before fair sharing may preempt it (rule H7).
    pub min_admit_duration: Option<Millis>,
    /// The settings of work protection, if it is on (section W).
    pub protection: Option<ProtectionPolicy>,
    /// The half-life of borrowing history (rule H3).
    pub half_life: Millis,
    /// The time between two usage samples (rule H2).
    pub sampling_interval: Millis,
    /// How much present borrowing counts beside history (rule H4).
    pub present: Smoothing,
    /// The weight of present borrowing as a number. `None` where it follows from the half-life.
    pub fixed_present_weight: Option<f64>,
    /// How much present borrowing counts as far ahead as the look-ahead guard looks (rule H8).
    pub(crate) projected: Smoothing,
    /// The settings of Admission Fair Sharing, if the Configuration has them (section A).
    pub admission_sharing: Option<AdmissionSharingPolicy>,
    /// How long the first in line waits before room is held for it, unless its queue says otherwise (rule T3).
    pub overtaking_limit: Option<Millis>,
    /// Resources whose names begin with one of these need no quota.
    excluded_prefixes: Vec<String>,
    /// Whether a queue that avoids borrowing prefers to preempt, unless it says otherwise (rule M8).
    pub(super) implicit_preference: bool,
}

/// The settings of work protection (section W).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProtectionPolicy {
    /// How much unsaved work a team may destroy of a team that has twice its share (rule W3).
    pub lost_work_allowance: Millis,
    /// How long a workload waits before it may preempt for a fairer share (rule W4).
    pub preemption_delay: Millis,
    /// How long a workload waits before room is held for it (rules W6 and W7).
    pub hold_after: Millis,
}

impl ProtectionPolicy {
    fn new(configuration: &Configuration, rules: RulesVersion) -> Option<Self> {
        let is_on = match configuration.work_protection {
            Some(block) => block.enable.unwrap_or(true),
            None => configuration.is_historical() && rules.protects_work_by_default(),
        };
        if !is_on {
            return None;
        }
        let block = configuration.work_protection.unwrap_or_default();
        Some(Self {
            lost_work_allowance: block.lost_work_allowance.unwrap_or(Millis::HOUR.times(2)),
            preemption_delay: block.preemption_delay.unwrap_or(Millis::MINUTE.times(3)),
            hold_after: block.hold_after.unwrap_or(Millis::DAY),
        })
    }
}

impl SchedulingPolicy {
    /// Fills in the defaults that a Configuration has under a version of the rules.
    pub fn new(configuration: &Configuration, rules: RulesVersion) -> Self {
        let sharing = configuration.fair_sharing.as_ref();
        let historical = configuration.is_historical();
        let half_life = configuration.half_life();
        let sampling_interval = configuration.sampling_interval();
        let protection = ProtectionPolicy::new(configuration, rules);
        let fixed_present_weight = if historical {
            configuration.present_weight().or(protection.is_some().then_some(DEFAULT_PRESENT_WEIGHT))
        } else {
            Some(1.0)
        };
        let present =
            fixed_present_weight.map_or_else(|| Smoothing::after(sampling_interval, half_life), Smoothing::new);
        Self {
            fair_sharing: sharing.is_some(),
            historical,
            strategies: sharing.map(|sharing| sharing.preemption_strategies.clone()).unwrap_or_default(),
            min_admit_duration: sharing.and_then(|sharing| sharing.min_admit_duration),
            protection,
            half_life,
            sampling_interval,
            present,
            fixed_present_weight,
            projected: present.max(Smoothing::after(configuration.projection_horizon(), half_life)),
            admission_sharing: configuration.admission_fair_sharing.as_ref().map(AdmissionSharingPolicy::new),
            overtaking_limit: configuration.overtaking_limit,
            excluded_prefixes: configuration.resources.exclude_resource_prefixes.clone(),
            implicit_preference: configuration.feature_gates.get(IMPLICIT_PREFERENCE_GATE) == Some(&true),
        }
    }

    /// The half-life of what LocalQueues have consumed. It is 0 while nothing is recorded.
    pub(super) fn local_queue_half_life(&self) -> Millis {
        self.admission_sharing.as_ref().map_or(Millis::ZERO, |sharing| sharing.half_life)
    }

    /// Whether a resource needs no quota.
    pub(super) fn excludes(&self, resource: &ResourceName) -> bool {
        self.excluded_prefixes.iter().any(|prefix| resource.as_str().starts_with(prefix.as_str()))
    }
}

impl Default for SchedulingPolicy {
    fn default() -> Self {
        Self::new(&Configuration::default(), RulesVersion::CURRENT)
    }
}
