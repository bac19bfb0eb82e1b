//! The Configuration, as the scheduler needs it.

use super::LocalSharing;
use crate::model::{Configuration, IMPLICIT_PREFERENCE_GATE, Millis, PreemptionStrategy, ShareStrategy};

#[derive(Debug, Clone)]
pub struct Policy {
    pub fair_sharing: bool,
    /// Whether shares count history.
    pub historical: bool,
    pub strategies: Vec<PreemptionStrategy>,
    pub min_admit_duration: Option<Millis>,
    pub half_life: Millis,
    pub sampling_interval: Millis,
    /// How much present borrowing counts beside history (rule H4).
    pub present: Blend,
    /// The same, as far ahead as the guard of rule H8 looks.
    pub projected: Blend,
    pub local_sharing: Option<LocalSharing>,
    pub excluded_prefixes: Vec<String>,
    pub implicit_preference: bool,
}

/// The weight, from 0 to 1, of a new value in a moving average.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Blend(f64);

impl Blend {
    pub const NO_MEMORY: Self = Self(1.0);
    pub const ONLY_MEMORY: Self = Self(0.0);

    /// `libm` gives the same bits on every platform, which replay depends on.
    pub fn after(elapsed: Millis, half_life: Millis) -> Self {
        Self(1.0 - libm::exp2(-(elapsed.0 as f64 / half_life.0 as f64)))
    }

    pub fn mix(self, old: f64, new: f64) -> f64 {
        (1.0 - self.0) * old + self.0 * new
    }
}

impl Policy {
    pub fn new(configuration: &Configuration) -> Self {
        let sharing = configuration.fair_sharing.as_ref();
        let historical = sharing.is_some_and(|sharing| sharing.strategy == ShareStrategy::HistoricalBorrowing);
        let (half_life, sampling_interval) = (configuration.half_life(), configuration.sampling_interval());
        let blend = |ahead| if historical { Blend::after(ahead, half_life) } else { Blend::NO_MEMORY };
        Self {
            fair_sharing: sharing.is_some(),
            historical,
            strategies: sharing.map(|sharing| sharing.preemption_strategies.clone()).unwrap_or_default(),
            min_admit_duration: sharing.and_then(|sharing| sharing.min_admit_duration),
            half_life,
            sampling_interval,
            present: blend(sampling_interval),
            projected: blend(configuration.projection_horizon()),
            local_sharing: configuration.admission_fair_sharing.as_ref().map(LocalSharing::new),
            excluded_prefixes: configuration.resources.exclude_resource_prefixes.clone(),
            implicit_preference: configuration.feature_gates.get(IMPLICIT_PREFERENCE_GATE) == Some(&true),
        }
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::new(&Configuration::default())
    }
}
