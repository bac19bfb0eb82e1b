//! Policies that need no manifests: the built-in ones, and weights that are given by name.

use std::{str::FromStr, sync::Arc};

use crate::model::{
    AdmissionFairSharing, AdmissionMode, AdmissionScope, Configuration, DEFAULT_SAMPLING_INTERVAL, Invalid, Kind,
    Millis, Object, ObjectKey, Objects, PreemptionPolicy, PreemptionSettings, Quantity, QueueName, QueueSpec, Spec,
    Weighting, not_one_of, parse::read_manifests, quoted,
};

/// A Configuration from `examples/policies`, together with the settings that it needs in every ClusterQueue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BuiltInPolicy {
    /// Past usage orders accounts and their users, with backfill and without preemption.
    Slurm,
    /// First come, first served, with backfill and without preemption.
    Fifo,
    /// Kueue's fair sharing, which preempts by what is borrowed now.
    Borrowing,
    /// Fair sharing that remembers, and preempts under work protection.
    Historical,
}

impl BuiltInPolicy {
    /// Every built-in policy.
    pub const ALL: [Self; 4] = [Self::Slurm, Self::Fifo, Self::Borrowing, Self::Historical];

    /// The name by which `--policy` knows it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Slurm => "slurm",
            Self::Fifo => "fifo",
            Self::Borrowing => "borrowing",
            Self::Historical => "historical",
        }
    }

    /// What the policy does, as a sentence for a report.
    pub fn summary(self) -> String {
        let behaviour = match self {
            Self::Slurm => {
                "is like Slurm's usual set-up: whoever has used least lately goes first, short jobs fill gaps, and no job is \
                 preempted"
            }
            Self::Fifo => "is first come, first served: short jobs fill gaps, and no job is preempted",
            Self::Borrowing => "shares by what each queue borrows at the moment, and preempts jobs to even that out",
            Self::Historical => {
                "shares by what each queue has borrowed lately, and preempts jobs only if they would lose little work"
            }
        };
        format!("The policy {} {behaviour}.", self.name())
    }

    /// The objects that put the policy in force where `present` are. Quotas, weights and cohorts stay as they are.
    pub fn objects(self, present: &Objects) -> Vec<Object> {
        let mut objects = vec![self.configuration(&present.configuration()).into()];
        for object in present.of_kind(Kind::ClusterQueue) {
            let Spec::ClusterQueue(queue) = &object.spec else { continue };
            let changed = self.queue(queue);
            if changed != **queue {
                objects.push(Object { key: object.key.clone(), spec: Spec::ClusterQueue(Arc::new(changed)) });
            }
        }
        objects
    }

    /// The policy's Configuration. It keeps what `replaced` says of resources, and a longer sampling interval.
    pub fn configuration(self, replaced: &Configuration) -> Configuration {
        let text = match self {
            Self::Slurm => include_str!("../../examples/policies/slurm.yaml"),
            Self::Fifo => include_str!("../../examples/policies/fifo.yaml"),
            Self::Borrowing => include_str!("../../examples/policies/borrowing.yaml"),
            Self::Historical => include_str!("../../examples/policies/historical.yaml"),
        };
        let manifests = read_manifests(text).expect("the built-in policies are valid").value;
        let own = manifests.into_objects().into_iter().collect::<Objects>().configuration();
        let configuration = Configuration { resources: replaced.resources.clone(), ..Configuration::clone(&own) };
        // Policies are compared interval by interval, and a long log is sampled less often.
        match replaced.sampling_interval().min(Millis::HOUR) {
            interval if interval > DEFAULT_SAMPLING_INTERVAL => sampled_every(interval, configuration),
            _ => configuration,
        }
    }

    fn queue(self, present: &QueueSpec) -> QueueSpec {
        let preemption = match self {
            Self::Slurm | Self::Fifo => PreemptionSettings::default(),
            Self::Borrowing | Self::Historical => {
                PreemptionSettings { reclaim_within_cohort: PreemptionPolicy::Any, ..present.preemption }
            }
        };
        let admission_scope = (self == Self::Slurm)
            .then_some(AdmissionScope { admission_mode: AdmissionMode::UsageBasedAdmissionFairSharing });
        QueueSpec { preemption, admission_scope, ..present.clone() }
    }
}

impl FromStr for BuiltInPolicy {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let found = Self::ALL.into_iter().find(|policy| policy.name() == text);
        found.ok_or_else(|| not_one_of(text, &Self::ALL.map(Self::name)))
    }
}

/// The same Configuration with another sampling interval.
pub(super) fn sampled_every(interval: Millis, mut configuration: Configuration) -> Configuration {
    match (&mut configuration.fair_sharing, &mut configuration.admission_fair_sharing) {
        (_, Some(sharing)) => sharing.usage_sampling_interval = interval,
        (Some(sharing), None) => sharing.historical_borrowing.borrowing_sampling_interval = Some(interval),
        // No other block has an interval. With a half-life of 0, this one records nothing.
        (None, block @ None) => {
            *block = Some(AdmissionFairSharing {
                usage_half_life_time: Millis::ZERO,
                usage_sampling_interval: interval,
                resource_weights: Default::default(),
            });
        }
    }
    configuration
}

/// One `--weight NAME=WEIGHT`.
#[derive(Debug, Clone)]
pub struct TeamWeight {
    /// The ClusterQueue or the Cohort.
    pub team: QueueName,
    /// Its weight beside its siblings.
    pub weight: Quantity,
}

impl FromStr for TeamWeight {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let malformed = || Invalid(format!("{} is not NAME=WEIGHT; write it like physics=3", quoted(text)));
        let (team, weight) = text.split_once('=').ok_or_else(malformed)?;
        Ok(Self { team: team.trim().parse()?, weight: weight.trim().parse()? })
    }
}

impl TeamWeight {
    /// The team's object with this weight. A ClusterQueue that is in a Cohort of its own name is a part of the team.
    pub fn object(&self, present: &Objects) -> Result<Object, Invalid> {
        let is_part =
            |queue: &QueueSpec| queue.cohort_name.as_ref().is_some_and(|cohort| cohort.as_str() == self.team.as_str());
        let kind = match present.queue(&self.team) {
            Some(queue) if !is_part(queue) => Kind::ClusterQueue,
            _ => Kind::Cohort,
        };
        let of_kind = |kind| present.get(&ObjectKey { kind, name: self.team.as_str().into() });
        let mut object = of_kind(kind).or(of_kind(Kind::ClusterQueue)).ok_or_else(|| self.unknown(present))?.clone();
        let weighting = Weighting { weight: self.weight };
        match &mut object.spec {
            Spec::ClusterQueue(queue) => Arc::make_mut(queue).fair_sharing = weighting,
            Spec::Cohort(cohort) => Arc::make_mut(cohort).fair_sharing = weighting,
            _ => {}
        }
        Ok(object)
    }

    fn unknown(&self, present: &Objects) -> Invalid {
        const LISTED: usize = 10;
        let mut names: Vec<&str> = present.of_kind(Kind::ClusterQueue).map(|queue| &*queue.key.name).collect();
        names.sort_by_key(|name| strsim::levenshtein(name, self.team.as_str()));
        names.truncate(LISTED);
        Invalid(format!(
            "{} is given a weight, but no ClusterQueue or Cohort has that name; the nearest are {}",
            self.team,
            names.join(", ")
        ))
    }
}

/// Gives a ClusterQueue that lists no quota, such as one that only has a weight, what it leaves out of `whole`.
pub(super) fn completed(partial: &QueueSpec, whole: &QueueSpec) -> QueueSpec {
    fn or<T: Clone + Default + PartialEq>(own: &T, other: &T) -> T {
        if *own == T::default() { other.clone() } else { own.clone() }
    }
    if !partial.resource_groups.is_empty() {
        return partial.clone();
    }
    QueueSpec {
        cohort_name: or(&partial.cohort_name, &whole.cohort_name),
        namespace_selector: or(&partial.namespace_selector, &whole.namespace_selector),
        resource_groups: whole.resource_groups.clone(),
        preemption: or(&partial.preemption, &whole.preemption),
        admission_scope: or(&partial.admission_scope, &whole.admission_scope),
        ..partial.clone()
    }
}

/// Whether any ClusterQueue or Cohort has another weight than 1.
pub fn has_weights<'a>(mut objects: impl Iterator<Item = &'a Object>) -> bool {
    objects.any(|object| match &object.spec {
        Spec::ClusterQueue(queue) => queue.fair_sharing != Weighting::default(),
        Spec::Cohort(cohort) => cohort.fair_sharing != Weighting::default(),
        _ => false,
    })
}
