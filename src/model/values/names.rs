//! Names, each kind with a type of its own so that two kinds cannot be swapped.

use std::{borrow::Borrow, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, SmolStrBuilder};
use utoipa::ToSchema;

use super::syntax;
use crate::model::Invalid;

/// The namespace of a workload or a LocalQueue that names none.
pub const DEFAULT_NAMESPACE: &str = "default";

/// Declares a type of name, whose `FromStr` checks the text with the given function.
///
/// Short names are kept inline, because rebuilding a past state would otherwise be mostly allocation.
macro_rules! name {
    ($(#[$meta:meta])* $type:ident, $check:path) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[schema(value_type = String)]
        pub struct $type(SmolStr);

        impl $type {
            /// Wraps text that was checked before, such as a name read from the log.
            pub fn trusted(text: impl AsRef<str>) -> Self {
                Self(SmolStr::new(text))
            }

            /// The name as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = Invalid;

            fn from_str(text: &str) -> Result<Self, Invalid> {
                $check(text).map(|()| Self(text.into()))
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }

        impl Borrow<str> for $type {
            fn borrow(&self) -> &str {
                &self.0
            }
        }
    };
}

name! {
    /// The name of a ClusterQueue, which holds a team's quota and queues its workloads.
    QueueName, syntax::check_subdomain
}
name! {
    /// The name of a Cohort, a group of ClusterQueues and other Cohorts that lend each other unused quota.
    CohortName, syntax::check_subdomain
}
name! {
    /// The name of a ResourceFlavor, which is one kind of machine, such as a model of GPU.
    FlavorName, syntax::check_subdomain
}
name! {
    /// The name of a WorkloadPriorityClass, which is a named priority.
    PriorityClassName, syntax::check_subdomain
}
name! {
    /// The name of an access token.
    TokenName, syntax::check_subdomain
}
name! {
    /// The name of a ConcurrencyPool, which shares a server's requests in flight among priority levels.
    PoolName, syntax::check_subdomain
}
name! {
    /// The name of a priority level of a concurrency pool.
    LevelName, syntax::check_subdomain
}
name! {
    /// The name of a namespace, which groups workloads and LocalQueues.
    NamespaceName, syntax::check_dns_label
}
name! {
    /// The name of a pod set within its workload.
    PodSetName, syntax::check_dns_label
}
name! {
    /// The name of a workload or a LocalQueue within its namespace.
    LocalName, syntax::check_subdomain
}
name! {
    /// The name of a resource, such as `cpu`, `memory` or `nvidia.com/gpu`.
    ResourceName, syntax::check_label_key
}
name! {
    /// The key of a label or a taint, such as `team` or `example.com/zone`.
    LabelKey, syntax::check_label_key
}
name! {
    /// The value of a label. It may be empty.
    LabelValue, syntax::check_label_value
}
name! {
    /// The full name of a workload, as `namespace/name`.
    WorkloadKey, syntax::check_namespaced
}
name! {
    /// The full name of a LocalQueue, as `namespace/name`.
    LocalQueueKey, syntax::check_namespaced
}
name! {
    /// Who caused an entry of the log: the name of a token, or a part of fairlog.
    Actor, syntax::check_line
}
name! {
    /// Who or what a workload belongs to, such as a user or `Job/train`.
    Owner, syntax::check_line
}

impl Owner {
    /// The owner's name without its kind: `train` for `Job/train`.
    pub fn name(&self) -> &str {
        self.0.rsplit_once('/').map_or(&self.0, |(_, name)| name)
    }
}

/// Gives a name of the form `namespace/name` the methods that join and split it.
macro_rules! namespaced {
    ($type:ident) => {
        impl $type {
            /// Joins a namespace and a name within that namespace.
            pub fn new(namespace: &str, name: &LocalName) -> Self {
                let mut key = SmolStrBuilder::new();
                key.push_str(namespace);
                key.push('/');
                key.push_str(name.as_str());
                Self(key.finish())
            }

            /// Reads `namespace/name`, or a bare name in the namespace `default`.
            pub fn or_default_namespace(text: &str) -> Result<Self, Invalid> {
                if text.contains('/') { text.parse() } else { Ok(Self::new(DEFAULT_NAMESPACE, &text.parse()?)) }
            }

            /// The part before the slash.
            pub fn namespace(&self) -> &str {
                self.0.split_once('/').map_or(DEFAULT_NAMESPACE, |(namespace, _)| namespace)
            }

            /// The part after the slash.
            pub fn name(&self) -> &str {
                self.0.split_once('/').map_or(&self.0, |(_, name)| name)
            }
        }
    };
}

namespaced!(WorkloadKey);
namespaced!(LocalQueueKey);

impl WorkloadKey {
    /// The words that stand in an answer for a workload that the caller may not see.
    pub fn concealed(queue: Option<&QueueName>) -> Self {
        Self::trusted(queue.map_or("a job of another team".into(), |queue| format!("a job of the queue {queue}")))
    }

    /// Whether this is such a phrase. Every real name has a slash.
    pub fn is_concealed(&self) -> bool {
        !self.0.contains('/')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn m1_a_name_is_a_lower_case_dns_subdomain() {
        for valid in ["a", "7", "team-a", "team-a.research", &"a".repeat(253)] {
            assert_eq!(valid.parse::<QueueName>().unwrap().as_str(), valid);
        }
        for invalid in ["", "Team", "-a", "a-", "a..b", "a_b", "a/b", "é", &"a".repeat(254)] {
            assert!(invalid.parse::<QueueName>().is_err(), "{invalid:?}");
        }
    }

    #[test]
    fn m1_a_namespace_has_no_dots_and_at_most_63_characters() {
        assert!("a".repeat(63).parse::<NamespaceName>().is_ok());
        assert!("a".repeat(64).parse::<NamespaceName>().is_err());
        assert!("a.b".parse::<NamespaceName>().is_err());
    }

    #[test]
    fn m1_a_resource_may_have_a_domain_before_its_name() {
        for valid in ["cpu", "nvidia.com/gpu", "hugepages-2Mi"] {
            assert!(valid.parse::<ResourceName>().is_ok(), "{valid:?}");
        }
        for invalid in ["", "/gpu", "nvidia.com/", "NVIDIA.com/gpu", "a/b/c"] {
            assert!(invalid.parse::<ResourceName>().is_err(), "{invalid:?}");
        }
    }

    #[test]
    fn a_bare_workload_name_is_in_the_default_namespace() {
        let bare = WorkloadKey::or_default_namespace("train").unwrap();
        assert_eq!(bare.as_str(), "default/train");
        let full = WorkloadKey::or_default_namespace("vision/train").unwrap();
        assert_eq!(full.namespace(), "vision");
        assert_eq!(full.name(), "train");
        assert!("train".parse::<WorkloadKey>().is_err());
    }

    #[test]
    fn an_owner_is_any_text_on_one_line() {
        assert_eq!("Job/train".parse::<Owner>().unwrap().name(), "train");
        assert_eq!("a team of two".parse::<Owner>().unwrap().name(), "a team of two");
        assert!("two\nlines".parse::<Owner>().is_err());
    }
}
