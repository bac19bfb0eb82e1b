//! The keys by which quota is counted: where in a quota tree, and of which flavor and resource.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{CohortName, FlavorName, Invalid, QueueName, ResourceName, as_string, quoted};

/// The name of a quota node: a ClusterQueue or a Cohort, never a machine.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QuotaNodeKey {
    /// A Cohort, which is an inner node or the root of a quota tree.
    Cohort(CohortName),
    /// A ClusterQueue, which is a leaf of a quota tree.
    Queue(QueueName),
}

as_string!(QuotaNodeKey, "`ClusterQueue/name` or `Cohort/name`");

impl QuotaNodeKey {
    /// The name of the ClusterQueue or the Cohort, without its kind.
    pub fn name(&self) -> &str {
        match self {
            Self::Cohort(name) => name.as_str(),
            Self::Queue(name) => name.as_str(),
        }
    }
}

impl fmt::Display for QuotaNodeKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cohort(name) => write!(f, "Cohort/{name}"),
            Self::Queue(name) => write!(f, "ClusterQueue/{name}"),
        }
    }
}

impl FromStr for QuotaNodeKey {
    type Err = Invalid;

    /// Reads `ClusterQueue/name` or `Cohort/name`. A bare name is a ClusterQueue's.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.split_once('/') {
            None => text.parse().map(Self::Queue),
            Some((kind, name)) if kind.eq_ignore_ascii_case("ClusterQueue") => name.parse().map(Self::Queue),
            Some((kind, name)) if kind.eq_ignore_ascii_case("Cohort") => name.parse().map(Self::Cohort),
            Some(_) => Err(Invalid(format!("{} is not a node; write ClusterQueue/NAME or Cohort/NAME", quoted(text)))),
        }
    }
}

/// One resource of one flavor, such as the GPUs of one model. Quota is counted separately for each.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct FlavorResource {
    /// The flavor, which is one kind of machine.
    pub flavor: FlavorName,
    /// The resource, such as `cpu` or `nvidia.com/gpu`.
    pub resource: ResourceName,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_node_without_a_kind_is_a_cluster_queue() {
        let read = |text: &str| text.parse::<QuotaNodeKey>().map(|key| key.to_string());
        assert_eq!(read("vision").unwrap(), "ClusterQueue/vision");
        assert_eq!(read("cohort/lab").unwrap(), "Cohort/lab");
        assert!(read("LocalQueue/main").is_err());
    }
}
