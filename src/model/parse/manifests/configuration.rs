//! Reads the Configuration (rule M2, and the settings of sections H and W).

use super::{ConfigurationForm, KueueApiVersion};
use crate::model::{
    AdmissionFairSharing, Configuration, DEFAULT_SAMPLING_INTERVAL, FairSharing, HistoricalBorrowing,
    IMPLICIT_PREFERENCE_GATE, Millis, PreemptionStrategy, ResourceSettings, ShareStrategy, UsageWeight, WorkProtection,
    parse::{Field, Fields, report::Severity, values::duration_at_least},
};

const MAX_ENTRIES: usize = 256;
/// The length of the longest resource name: a DNS subdomain, a slash and 63 more characters.
const MAX_PREFIX_CHARS: usize = 317;
/// The top-level fields of Kueue's Configuration that have no bearing on its decisions.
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

/// Reads the settings of a Configuration, which are at the top level of its manifest.
pub(super) fn read_configuration(
    fields: &mut Fields<'_, '_>,
    version: KueueApiVersion,
    form: ConfigurationForm,
) -> Configuration {
    fields.not_honoured(&["waitForPodsReady", "multiKueue"]);
    fields.not_honoured(&OPERATIONAL_FIELDS);
    fields.misplaced("spec", "a Configuration has no spec; put its fields at the top level");

    let admission_fair_sharing = fields.nested("admissionFairSharing", read_admission_fair_sharing);
    let sampling_interval =
        admission_fair_sharing.as_ref().map_or(DEFAULT_SAMPLING_INTERVAL, |sharing| sharing.usage_sampling_interval);
    let work_protection = fields.nested("workProtection", read_work_protection);
    let fair_sharing =
        fields.nested("fairSharing", |fields| read_fair_sharing(fields, version, sampling_interval, work_protection));
    let overtaking_limit = fields.parse("overtakingLimit");
    let resources = fields.nested("resources", |fields| read_resources(fields, version)).unwrap_or_default();
    let feature_gates = fields
        .get("featureGates")
        .map(|gates| gates.map(MAX_ENTRIES, |name: &String, gate| read_feature_gate(name, &gate)))
        .unwrap_or_default();

    let configuration = Configuration {
        fair_sharing,
        work_protection,
        admission_fair_sharing,
        overtaking_limit,
        resources,
        feature_gates,
    };
    // What a patch does to work protection depends on the Configuration that it is applied to.
    if form == ConfigurationForm::Whole {
        advise_on_work_protection(fields, &configuration);
    }
    configuration
}

/// Warns of settings around work protection that are valid, but seldom do what their author wants.
fn advise_on_work_protection(fields: &Fields<'_, '_>, configuration: &Configuration) {
    if let Some(field) = fields.written_as_null("workProtection") {
        field.report(
            Severity::Advice,
            "without a value this does nothing; `workProtection: {}` turns work protection on, and \
             `workProtection: {enable: false}` turns it off",
        );
    }

    let is_protected = match configuration.work_protection {
        Some(block) => block.enable.unwrap_or(true),
        None => configuration.is_historical(),
    };
    let has_min_admit_duration =
        configuration.fair_sharing.as_ref().is_some_and(|sharing| sharing.min_admit_duration.is_some());
    if is_protected
        && has_min_admit_duration
        && let Some(field) = fields.whole().below(&["fairSharing", "minAdmitDuration"])
    {
        field.report(
            Severity::Advice,
            "work protection is on, and this shields the youngest workloads, which are the victims that lose the \
             least; it is best removed",
        );
    }
}

/// Gives `None` for a gate that is off, so that it is stored like one that is left out.
fn read_feature_gate(name: &str, gate: &Field<'_>) -> Option<bool> {
    if name != IMPLICIT_PREFERENCE_GATE {
        gate.warn("fairlog does not honour this feature gate");
        return None;
    }
    gate.boolean().filter(|is_on| *is_on)
}

fn read_resources(fields: &mut Fields<'_, '_>, version: KueueApiVersion) -> Option<ResourceSettings> {
    fields.not_honoured(&["transformations", "deviceClassMappings"]);
    if version == KueueApiVersion::V1Beta2 {
        fields.not_honoured(&["quotaCheckStrategy"]);
    }
    let exclude_resource_prefixes =
        fields.list("excludeResourcePrefixes", MAX_ENTRIES, |prefix| prefix.short_text(MAX_PREFIX_CHARS));
    Some(ResourceSettings { exclude_resource_prefixes })
}

fn read_work_protection(fields: &mut Fields<'_, '_>) -> Option<WorkProtection> {
    Some(WorkProtection {
        enable: fields.get("enable").and_then(|field| field.boolean()),
        lost_work_allowance: fields.parse("lostWorkAllowance"),
        preemption_delay: fields.parse("preemptionDelay"),
        hold_after: fields.parse("holdAfter"),
    })
}

/// Gives `None` if fair sharing is off. `default_interval` is the sampling interval unless this block sets one.
fn read_fair_sharing(
    fields: &mut Fields<'_, '_>,
    version: KueueApiVersion,
    default_interval: Millis,
    work_protection: Option<WorkProtection>,
) -> Option<FairSharing> {
    fields.misplaced("workProtection", "put workProtection at the top level, beside fairSharing");
    let enable = if version == KueueApiVersion::V1Beta1 {
        fields.get("enable").and_then(|field| field.boolean())
    } else {
        fields.misplaced("enable", "v1beta2 has no enable; fair sharing is on when its block is present");
        Some(true)
    };
    let strategy = fields.parse("strategy").unwrap_or_default();
    let min_admit_duration = read_min_admit_duration(fields, strategy, work_protection);
    let historical_borrowing = fields
        .nested("historicalBorrowing", |fields| read_historical_borrowing(fields, default_interval))
        .unwrap_or_default();
    let preemption_strategies = read_preemption_strategies(fields);
    match enable {
        Some(true) => Some(FairSharing { preemption_strategies, strategy, min_admit_duration, historical_borrowing }),
        Some(false) => None,
        None => {
            fields.whole().warn("in v1beta1, fair sharing stays off without `enable: true`");
            None
        }
    }
}

fn read_min_admit_duration(
    fields: &mut Fields<'_, '_>,
    strategy: ShareStrategy,
    work_protection: Option<WorkProtection>,
) -> Option<Millis> {
    if strategy == ShareStrategy::Borrowing {
        return fields.parse("minAdmitDuration").filter(|duration| *duration > Millis::ZERO);
    }
    match fields.get("minAdmitDuration") {
        Some(field) => duration_at_least(&field, Millis::MINUTE, ""),
        None if work_protection.is_some_and(|block| block.enable == Some(false)) => fields.whole().refuse(
            "without work protection, HistoricalBorrowing needs a minAdmitDuration, or workloads could preempt \
             each other at every sample; set one, or remove `enable: false` from workProtection",
        ),
        None => None,
    }
}

fn read_preemption_strategies(fields: &mut Fields<'_, '_>) -> Vec<PreemptionStrategy> {
    let both = PreemptionStrategy::ALL;
    let Some(field) = fields.get("preemptionStrategies") else { return both.to_vec() };
    let given: Vec<PreemptionStrategy> = field.list(0, both.len(), |item| item.parse());
    if given.len() > 1 && given != both {
        field.error(format_args!("give {} or {}, or both in that order", both[0], both[1]));
    }
    if given.is_empty() { both.to_vec() } else { given }
}

fn read_historical_borrowing(fields: &mut Fields<'_, '_>, default_interval: Millis) -> Option<HistoricalBorrowing> {
    let borrowing_sampling_interval =
        fields.get("borrowingSamplingInterval").and_then(|field| duration_at_least(&field, Millis::SECOND, ""));
    let interval = borrowing_sampling_interval.unwrap_or(default_interval);
    let borrowing_half_life_time = read_half_life(fields, interval);
    let preemption_projection_horizon = fields
        .get("preemptionProjectionHorizon")
        .and_then(|field| duration_at_least(&field, interval, " (one sampling interval)"));
    let present_weight = fields.get("presentWeight").and_then(|field| read_present_weight(&field));
    Some(HistoricalBorrowing {
        borrowing_half_life_time,
        borrowing_sampling_interval,
        preemption_projection_horizon,
        present_weight,
    })
}

fn read_half_life(fields: &mut Fields<'_, '_>, sampling_interval: Millis) -> Option<Millis> {
    let shortest = sampling_interval.times(5).max(Millis::MINUTE.times(30));
    match fields.get("borrowingHalfLifeTime") {
        Some(field) => duration_at_least(&field, shortest, " (30m, and 5 sampling intervals)"),
        None if shortest > Millis::DAY => {
            let fix = "set borrowingHalfLifeTime, or sample more often";
            fields.whole().refuse(format_args!("the default half-life of 24h is less than 5 sampling intervals; {fix}"))
        }
        None => None,
    }
}

fn read_present_weight(field: &Field<'_>) -> Option<UsageWeight> {
    let weight = field.number()?;
    if weight <= 0.0 || weight > 1.0 {
        return field.refuse(format_args!("{weight} is out of range; use a number above 0 and at most 1"));
    }
    Some(UsageWeight(weight))
}

fn read_admission_fair_sharing(fields: &mut Fields<'_, '_>) -> Option<AdmissionFairSharing> {
    let interval = fields.get("usageSamplingInterval").and_then(|field| read_usage_sampling_interval(&field));
    let resource_weights = fields
        .get("resourceWeights")
        .map(|weights| weights.map(MAX_ENTRIES, |_, weight| weight.number().map(UsageWeight)))
        .unwrap_or_default();
    Some(AdmissionFairSharing {
        usage_half_life_time: fields.parse("usageHalfLifeTime").unwrap_or_default(),
        usage_sampling_interval: interval.unwrap_or(DEFAULT_SAMPLING_INTERVAL),
        resource_weights,
    })
}

/// As in Kueue, an interval of zero stands for the default.
fn read_usage_sampling_interval(field: &Field<'_>) -> Option<Millis> {
    if field.parse::<Millis>()? == Millis::ZERO {
        return None;
    }
    duration_at_least(field, Millis::SECOND, "")
}

#[cfg(test)]
mod tests {
    use crate::model::parse::{read_manifests, read_what_if_manifests};

    #[test]
    fn settings_that_undercut_work_protection_are_warned_of_except_in_a_patch() {
        let historical = "fairSharing: {strategy: HistoricalBorrowing, minAdmitDuration: 1h}";
        let present = "fairSharing: {minAdmitDuration: 1h}";
        for (settings, warned_field) in [
            ("workProtection:".into(), Some("workProtection")),
            ("workProtection: {}".into(), None),
            (historical.into(), Some("fairSharing.minAdmitDuration")),
            (format!("{historical}\nworkProtection: {{enable: false}}"), None),
            (present.into(), None),
            (format!("{present}\nworkProtection: {{}}"), Some("fairSharing.minAdmitDuration")),
            ("fairSharing: {minAdmitDuration: 0s}\nworkProtection: {}".into(), None),
        ] {
            let text = format!("apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n{settings}");
            let warnings = read_manifests(&text).unwrap().warnings;
            let fields: Vec<_> = warnings.iter().filter_map(|warning| warning.field.as_deref()).collect();
            assert_eq!(fields, warned_field.as_slice(), "{settings}");
            assert_eq!(read_what_if_manifests(&text).unwrap().warnings, [], "{settings}");
        }
    }
}
