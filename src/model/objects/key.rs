//! The kinds of object, and the key that tells one object from another.

use std::{fmt, str::FromStr, sync::Arc};

use crate::model::{
    CohortName, Invalid, LocalQueueKey, NamespaceName, QueueName, QuotaNodeKey, as_string, keywords, quoted,
};

keywords! {
    /// The kind of object that a manifest describes.
    Kind {
        /// The settings of the whole cluster.
        Configuration,
        /// The labels of a namespace, by which ClusterQueues select it.
        Namespace,
        /// One kind of machine, such as a model of GPU.
        ResourceFlavor,
        /// A named priority.
        WorkloadPriorityClass,
        /// A group of ClusterQueues and other Cohorts that lend each other their unused quota.
        Cohort,
        /// A team's quota, and the policies by which workloads are admitted to it.
        ClusterQueue,
        /// The queue through which the workloads of one namespace reach a ClusterQueue.
        LocalQueue,
        /// A server's requests in flight, shared among priority levels.
        ConcurrencyPool,
        /// A priority level of Kubernetes' API Priority and Fairness.
        PriorityLevelConfiguration,
    }
}

impl Kind {
    /// The newest `apiVersion` of the kind, which is the one that fairlog writes.
    pub fn api_version(self) -> &'static str {
        match self {
            Self::Configuration => "config.kueue.x-k8s.io/v1beta2",
            Self::Namespace => "v1",
            Self::ConcurrencyPool => "fairlog.dev/v1",
            Self::PriorityLevelConfiguration => "flowcontrol.apiserver.k8s.io/v1",
            Self::ResourceFlavor
            | Self::WorkloadPriorityClass
            | Self::Cohort
            | Self::ClusterQueue
            | Self::LocalQueue => "kueue.x-k8s.io/v1beta2",
        }
    }

    /// Reads a kind as people type it: in any letter case, in the plural, or by a short name.
    pub fn from_typed(text: &str) -> Result<Self, Invalid> {
        let lower = text.to_lowercase();
        for &kind in Self::ALL {
            for name in kind.short_names().iter().copied().chain([kind.as_str()]) {
                let ending = lower.strip_prefix(&name.to_lowercase());
                if matches!(ending, Some("" | "s" | "es")) {
                    return Ok(kind);
                }
            }
        }
        // This fails, with the message that lists the kinds.
        text.parse()
    }

    fn short_names(self) -> &'static [&'static str] {
        match self {
            Self::Configuration => &["config"],
            Self::Namespace => &["ns"],
            Self::ResourceFlavor => &["flavor", "rf"],
            Self::WorkloadPriorityClass => &["priorityclass", "wpc"],
            Self::Cohort => &[],
            Self::ClusterQueue => &["queue", "cq"],
            Self::LocalQueue => &["lq"],
            Self::ConcurrencyPool => &["pool"],
            Self::PriorityLevelConfiguration => &["prioritylevel"],
        }
    }
}

/// The kind and the name of an object.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    /// The kind of the object.
    pub kind: Kind,
    /// The name of the object. It is `namespace/name` for a LocalQueue, and empty for the one Configuration.
    pub name: Arc<str>,
}

as_string!(ObjectKey, "`Kind/name`, `LocalQueue/namespace/name` or `Configuration`");

impl ObjectKey {
    /// The key of the one Configuration.
    pub fn configuration() -> Self {
        Self { kind: Kind::Configuration, name: "".into() }
    }

    /// Makes a key, and checks that the name is valid for the kind. The name of a Configuration is ignored.
    pub fn new(kind: Kind, name: &str) -> Result<Self, Invalid> {
        let name = match kind {
            Kind::Configuration => "".into(),
            Kind::Namespace => name.parse::<NamespaceName>()?.as_str().into(),
            Kind::LocalQueue => LocalQueueKey::or_default_namespace(name)?.as_str().into(),
            // Every other kind has the same syntax of names as a ClusterQueue.
            _ => name.parse::<QueueName>()?.as_str().into(),
        };
        Ok(Self { kind, name })
    }

    /// The quota node that the key names, if it is that of a ClusterQueue or a Cohort.
    pub fn node(&self) -> Option<QuotaNodeKey> {
        match self.kind {
            Kind::Cohort => Some(QuotaNodeKey::Cohort(CohortName::trusted(self.name.clone()))),
            Kind::ClusterQueue => Some(QuotaNodeKey::Queue(QueueName::trusted(self.name.clone()))),
            _ => None,
        }
    }
}

impl From<&QuotaNodeKey> for ObjectKey {
    fn from(node: &QuotaNodeKey) -> Self {
        let kind = match node {
            QuotaNodeKey::Queue(_) => Kind::ClusterQueue,
            QuotaNodeKey::Cohort(_) => Kind::Cohort,
        };
        Self { kind, name: node.name().into() }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.is_empty() { self.kind.fmt(f) } else { write!(f, "{}/{}", self.kind, self.name) }
    }
}

impl FromStr for ObjectKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (kind, name) = text.split_once('/').unwrap_or((text, ""));
        let kind = Kind::from_typed(kind)?;
        if name.is_empty() && kind != Kind::Configuration {
            return Err(Invalid(format!("{} lacks a name; write {kind}/NAME", quoted(text))));
        }
        Self::new(kind, name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_may_be_typed_with_a_short_plural_or_lower_case_kind() {
        let table = [
            ("cq/vision", "ClusterQueue/vision"),
            ("clusterqueues/vision", "ClusterQueue/vision"),
            ("priorityclasses/high", "WorkloadPriorityClass/high"),
            ("lq/main", "LocalQueue/default/main"),
            ("config", "Configuration"),
        ];
        for (typed, key) in table {
            assert_eq!(typed.parse::<ObjectKey>().unwrap().to_string(), key);
        }
    }

    #[test]
    fn m1_a_key_needs_a_known_kind_and_a_valid_name() {
        for typed in ["ClusterQueue", "Pod/a", "cq/Vision", "ns/a.b"] {
            assert!(typed.parse::<ObjectKey>().is_err(), "{typed}");
        }
    }
}
