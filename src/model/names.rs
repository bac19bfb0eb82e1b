//! Names, each kind with a type of its own so that two cannot be swapped.
//!
//! Short ones are kept inline, for rebuilding a past state would otherwise be mostly allocation.

use std::{borrow::Borrow, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use smol_str::{SmolStr, SmolStrBuilder};
use utoipa::ToSchema;

use super::{Invalid, as_string, quoted};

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

name!(
    /// The name of a ClusterQueue.
    QueueName, check_subdomain
);
name!(CohortName, check_subdomain);
name!(FlavorName, check_subdomain);
name!(PriorityClassName, check_subdomain);
name!(TokenName, check_subdomain);
name!(PoolName, check_subdomain);
name!(LevelName, check_subdomain);
name!(NamespaceName, check_dns_label);
name!(PodSetName, check_dns_label);
name!(
    /// The name of a workload or a LocalQueue inside its namespace.
    LocalName, check_subdomain
);
name!(
    /// Such as `cpu` or `nvidia.com/gpu`.
    ResourceName, check_label_key
);
name!(LabelKey, check_label_key);
name!(LabelValue, check_label_value);
name!(
    /// A workload, as `namespace/name`.
    WorkloadKey, check_namespaced
);
name!(
    /// A LocalQueue, as `namespace/name`.
    LocalQueueKey, check_namespaced
);
name!(
    /// Who caused an entry of the log.
    Actor, check_line
);
name!(
    /// Who or what a workload belongs to, such as a user or `Job/train`.
    Owner, check_line
);

impl Owner {
    /// `train` of `Job/train`.
    pub fn name(&self) -> &str {
        self.0.rsplit_once('/').map_or(&self.0, |(_, name)| name)
    }
}

macro_rules! namespaced {
    ($type:ident) => {
        impl $type {
            pub fn new(namespace: &str, name: &LocalName) -> Self {
                let mut key = SmolStrBuilder::new();
                [namespace, "/", name.as_str()].into_iter().for_each(|part| key.push_str(part));
                Self(key.finish())
            }

            /// Reads `namespace/name`, or a bare name in the namespace `default`.
            pub fn or_default_namespace(text: &str) -> Result<Self, Invalid> {
                if text.contains('/') { text.parse() } else { Ok(Self::new(DEFAULT_NAMESPACE, &text.parse()?)) }
            }

            pub fn namespace(&self) -> &str {
                self.0.split_once('/').map_or(DEFAULT_NAMESPACE, |(namespace, _)| namespace)
            }

            pub fn name(&self) -> &str {
                self.0.split_once('/').map_or(&self.0, |(_, name)| name)
            }
        }
    };
}

namespaced!(WorkloadKey);
namespaced!(LocalQueueKey);

pub const DEFAULT_NAMESPACE: &str = "default";

/// A place in a quota tree.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum QuotaNodeKey {
    Cohort(CohortName),
    Queue(QueueName),
}

as_string!(QuotaNodeKey, "`ClusterQueue/name` or `Cohort/name`");

impl QuotaNodeKey {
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

    /// A bare name is a ClusterQueue.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.split_once('/') {
            None => text.parse().map(Self::Queue),
            Some((kind, name)) if kind.eq_ignore_ascii_case("ClusterQueue") => name.parse().map(Self::Queue),
            Some((kind, name)) if kind.eq_ignore_ascii_case("Cohort") => name.parse().map(Self::Cohort),
            Some(_) => Err(Invalid(format!("{} is not a node; write ClusterQueue/NAME or Cohort/NAME", quoted(text)))),
        }
    }
}

/// One resource of one flavor: the unit in which quota is counted.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct FlavorResource {
    pub flavor: FlavorName,
    pub resource: ResourceName,
}

fn is_word(text: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

fn is_label_word(text: &str) -> bool {
    text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}

fn require(valid: bool, text: &str, rule: &str) -> Result<(), Invalid> {
    if valid { Ok(()) } else { Err(Invalid(format!("{} is not valid; use {rule}", quoted(text)))) }
}

fn check_subdomain(text: &str) -> Result<(), Invalid> {
    let rule = "at most 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end";
    require(text.len() <= 253 && text.split('.').all(is_dns_word), text, rule)
}

fn check_dns_label(text: &str) -> Result<(), Invalid> {
    let rule = "at most 63 lower-case letters, digits and '-', with a letter or digit at each end";
    require(text.len() <= 63 && is_dns_word(text), text, rule)
}

fn check_label_key(text: &str) -> Result<(), Invalid> {
    let valid = match text.split_once('/') {
        Some((prefix, name)) => check_subdomain(prefix).is_ok() && is_label_word(name),
        None => is_label_word(text),
    };
    require(valid, text, "an optional domain and '/', then at most 63 letters, digits, '-', '_' and '.'")
}

fn check_label_value(text: &str) -> Result<(), Invalid> {
    let rule = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
    require(text.is_empty() || is_label_word(text), text, rule)
}

fn check_namespaced(text: &str) -> Result<(), Invalid> {
    match text.split_once('/') {
        Some((namespace, name)) => check_dns_label(namespace).and(check_subdomain(name)),
        None => require(false, text, "NAMESPACE/NAME"),
    }
}

fn check_line(text: &str) -> Result<(), Invalid> {
    let valid = (1..=320).contains(&text.len()) && !text.chars().any(char::is_control);
    require(valid, text, "1 to 320 bytes of text on one line")
}
