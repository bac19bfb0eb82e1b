//! Why a queue admits nothing, or a workload cannot start. Each is a clause that can follow "because".

use crate::{
    api::NeverFits,
    model::FlavorResource,
    scheduler::{FlavorTrial, FlavorVerdict, TraceStep},
    state::{FlavorMismatch, Inactive, Withheld},
};

/// Why a ClusterQueue admits nothing.
pub(super) fn inactive(inactive: &Inactive) -> String {
    match inactive {
        Inactive::Stopped { stop_policy } => format!("its stopPolicy is {stop_policy}"),
        Inactive::Held => "it has the annotation fairlog.dev/hold=true, or is being deleted".into(),
        Inactive::FlavorNotFound { flavor } => format!("it lists the ResourceFlavor {flavor}, which does not exist"),
        Inactive::CohortCycle => "its cohorts are each other's parents".into(),
        Inactive::NoManifest => "it has no manifest".into(),
    }
}

/// Why a workload is in no queue's line.
pub(super) fn withheld(withheld: &Withheld) -> String {
    match withheld {
        Withheld::Deactivated => "it is not active".into(),
        Withheld::HeldBack { message } => message.to_string(),
        Withheld::LocalQueueNotFound { local_queue } => format!("its LocalQueue {local_queue} does not exist"),
        Withheld::LocalQueueStopped { local_queue } => format!("its LocalQueue {local_queue} is stopped"),
        Withheld::ClusterQueueNotFound { cluster_queue } => format!("its ClusterQueue {cluster_queue} does not exist"),
        Withheld::ClusterQueueInactive { cluster_queue, because } => {
            format!("its ClusterQueue {cluster_queue} is inactive: {}", inactive(because))
        }
        Withheld::NamespaceNotSelected { cluster_queue } => {
            format!("the namespaceSelector of its ClusterQueue {cluster_queue} does not select its namespace")
        }
        Withheld::UsageLimit { local_queue, resource, limit, is_too_large } => {
            let why = if *is_too_large { "it asks for more" } else { "its other workloads leave too little of that" };
            format!("{local_queue} may use at most {limit} {resource} at one time, and {why}")
        }
    }
}

/// Why a workload would not be admitted even if nothing else ran.
pub fn never_fits(never_fits: &NeverFits) -> String {
    match never_fits {
        NeverFits::Withheld(because) => withheld(because),
        NeverFits::NoFlavor(steps) => steps.iter().filter_map(obstacle).collect::<Vec<_>>().join("; "),
    }
}

/// What a step of the scheduler shows that no waiting can cure, if it shows any such thing.
pub(super) fn obstacle(step: &TraceStep) -> Option<String> {
    match step {
        TraceStep::ResourceNotCovered { resource, .. } => {
            Some(format!("its queue has no quota of any kind for {resource}"))
        }
        TraceStep::FlavorNotEligible { flavor, because, .. } => {
            Some(format!("the flavor {flavor} {}", mismatch(because)))
        }
        TraceStep::FlavorTried(trial) if trial.verdict == FlavorVerdict::TooLarge => {
            let FlavorTrial { flavor_resource: FlavorResource { flavor, resource }, requested, potential, .. } = trial;
            Some(format!("it needs {requested} {resource}, and its queue can get at most {potential} on {flavor}"))
        }
        _ => None,
    }
}

fn mismatch(mismatch: &FlavorMismatch) -> String {
    match mismatch {
        FlavorMismatch::UntoleratedTaint { key } => format!("has the taint {key}, which it does not tolerate"),
        FlavorMismatch::NodeSelector { key } if key.as_str() == "kubernetes.io/hostname" => {
            "is another machine than the one that it asks for".into()
        }
        FlavorMismatch::NodeSelector { key } => format!("has another {key} than its nodeSelector asks for"),
        FlavorMismatch::Drained { from } => {
            format!("is drained from {}, so nothing starts on it that could run past that time", from.whole_seconds())
        }
        FlavorMismatch::NodeAffinity => "does not match its node affinity".into(),
    }
}
