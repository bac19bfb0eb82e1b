//! Reads the Configuration (rule M2, and the settings of sections H and W).

use super::{Field, Fields, manifest::Version};
use crate::model::{
    AdmissionFairSharing, Configuration, DEFAULT_SAMPLING_INTERVAL, FairSharing, HistoricalBorrowing,
    IMPLICIT_PREFERENCE_GATE, Millis, PreemptionStrategy, ResourceSettings, ShareStrategy, UsageWeight, WorkProtection,
};

const MAX_ENTRIES: usize = 256;
/// Fields that have no bearing on Kueue's decisions.
pub const OPERATIONAL_FIELDS: [&str; 16] = [
    "tls",
    "queueVisibility",
    "visibilityServer",
    "namespace",
    "manageJobsWithoutQueueName",
    "managedJobsNamespaceSelector",
    "integrations",
    "objectRetentionPolicies",
    "internalCertManagement",
    "clientConnection",
    "webhook",
    "leaderElection",
    "metrics",
    "health",
    "pprofBindAddress",
    "controller",
];

pub(super) fn read(fields: &mut Fields<'_, '_>, version: Version) -> Configuration {
    fields.not_honoured(&["waitForPodsReady", "multiKueue"]);
    fields.not_honoured(&OPERATIONAL_FIELDS);
    fields.misplaced("spec", "a Configuration has no spec; put its fields at the top level");
    let admission_fair_sharing = fields.nested("admissionFairSharing", admission_fair_sharing);
    let clock =
        admission_fair_sharing.as_ref().map_or(DEFAULT_SAMPLING_INTERVAL, |sharing| sharing.usage_sampling_interval);
    let work_protection = fields.nested("workProtection", work_protection);
    Configuration {
        fair_sharing: fields.nested("fairSharing", |fields| fair_sharing(fields, version, clock, work_protection)),
        work_protection,
        admission_fair_sharing,
        resources: fields.nested("resources", |fields| resources(fields, version)).unwrap_or_default(),
        feature_gates: fields.get("featureGates").map(|field| field.map(MAX_ENTRIES, gate)).unwrap_or_default(),
    }
}

fn gate(name: &String, field: Field<'_>) -> Option<bool> {
    if name == IMPLICIT_PREFERENCE_GATE {
        return field.boolean().filter(|on| *on);
    }
    field.warn("fairlog does not honour this feature gate");
    None
}

fn resources(fields: &mut Fields<'_, '_>, version: Version) -> Option<ResourceSettings> {
    fields.not_honoured(&["transformations", "deviceClassMappings"]);
    if version == Version::V1Beta2 {
        fields.not_honoured(&["quotaCheckStrategy"]);
    }
    let exclude_resource_prefixes = fields.list("excludeResourcePrefixes", MAX_ENTRIES, |field| field.short_text(317));
    Some(ResourceSettings { exclude_resource_prefixes })
}

fn work_protection(fields: &mut Fields<'_, '_>) -> Option<WorkProtection> {
    Some(WorkProtection {
        enable: fields.get("enable").and_then(|field| field.boolean()),
        lost_work_allowance: fields.parse("lostWorkAllowance"),
        preemption_delay: fields.parse("preemptionDelay"),
        hold_after: fields.parse("holdAfter"),
    })
}

fn fair_sharing(
    fields: &mut Fields<'_, '_>,
    version: Version,
    clock: Millis,
    work_protection: Option<WorkProtection>,
) -> Option<FairSharing> {
    fields.misplaced("workProtection", "put workProtection at the top level, beside fairSharing");
    let enabled = if version == Version::V1Beta1 {
        fields.get("enable").and_then(|field| field.boolean())
    } else {
        fields.misplaced("enable", "v1beta2 has no enable; fair sharing is on when its block is present");
        Some(true)
    };
    let strategy = fields.parse("strategy").unwrap_or_default();
    let min_admit_duration = match strategy {
        ShareStrategy::Borrowing => fields.parse("minAdmitDuration").filter(|span| *span > Millis::ZERO),
        ShareStrategy::HistoricalBorrowing => {
            let field = fields.get("minAdmitDuration");
            if field.is_none() && work_protection.is_some_and(|protection| protection.enable == Some(false)) {
                fields.whole().error(
                    "without work protection, HistoricalBorrowing needs a minAdmitDuration, or workloads could preempt \
                     each other at every sample; set one, or remove `enable: false` from workProtection",
                );
            }
            field.and_then(|field| at_least(&field, Millis::MINUTE, ""))
        }
    };
    let historical_borrowing =
        fields.nested("historicalBorrowing", |fields| history(fields, clock)).unwrap_or_default();
    let preemption_strategies = preemption_strategies(fields);
    if enabled.is_none() {
        fields.whole().warn("in v1beta1, fair sharing stays off without `enable: true`");
    }
    enabled?.then_some(FairSharing { preemption_strategies, strategy, min_admit_duration, historical_borrowing })
}

fn preemption_strategies(fields: &mut Fields<'_, '_>) -> Vec<PreemptionStrategy> {
    let both = PreemptionStrategy::ALL;
    let Some(field) = fields.get("preemptionStrategies") else { return both.to_vec() };
    let given: Vec<PreemptionStrategy> = field.list(0, both.len(), |item| item.parse());
    if given.len() > 1 && given != both {
        field.error(format_args!("give {} or {}, or both in that order", both[0], both[1]));
    }
    if given.is_empty() { both.to_vec() } else { given }
}

fn history(fields: &mut Fields<'_, '_>, clock: Millis) -> Option<HistoricalBorrowing> {
    let interval = fields.get("borrowingSamplingInterval").and_then(|field| at_least(&field, Millis::SECOND, ""));
    let clock = interval.unwrap_or(clock);
    let shortest = clock.times(5).max(Millis::MINUTE.times(30));
    let half_life = fields.get("borrowingHalfLifeTime");
    if half_life.is_none() && shortest > Millis::DAY {
        let fix = "set borrowingHalfLifeTime, or sample more often";
        fields.whole().error(format_args!("the default half-life of 24h is less than 5 sampling intervals; {fix}"));
    }
    let horizon = fields.get("preemptionProjectionHorizon");
    let present_weight = fields.get("presentWeight").and_then(|field| match field.number()? {
        weight if weight > 0.0 && weight <= 1.0 => Some(UsageWeight(weight)),
        weight => field.refuse(format_args!("{weight} is out of range; use a number above 0 and at most 1")),
    });
    Some(HistoricalBorrowing {
        present_weight,
        borrowing_half_life_time: half_life
            .and_then(|field| at_least(&field, shortest, " (30m, and 5 sampling intervals)")),
        borrowing_sampling_interval: interval,
        preemption_projection_horizon: horizon.and_then(|field| at_least(&field, clock, " (one sampling interval)")),
    })
}

fn admission_fair_sharing(fields: &mut Fields<'_, '_>) -> Option<AdmissionFairSharing> {
    let interval = fields.get("usageSamplingInterval").and_then(|field| match field.parse()? {
        Millis::ZERO => None,
        _ => at_least(&field, Millis::SECOND, ""),
    });
    let weights =
        fields.get("resourceWeights").map(|field| field.map(MAX_ENTRIES, |_, weight| weight.number().map(UsageWeight)));
    Some(AdmissionFairSharing {
        usage_half_life_time: fields.parse("usageHalfLifeTime").unwrap_or_default(),
        usage_sampling_interval: interval.unwrap_or(DEFAULT_SAMPLING_INTERVAL),
        resource_weights: weights.unwrap_or_default(),
    })
}

fn at_least(field: &Field<'_>, least: Millis, why: &str) -> Option<Millis> {
    match field.parse()? {
        span if span >= least => Some(span),
        span => field.refuse(format_args!("{span} is too short; use at least {least}{why}")),
    }
}
