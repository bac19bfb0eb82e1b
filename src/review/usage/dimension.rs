//! How the rows of a usage report are grouped.

use std::{fmt, str::FromStr};

use crate::{
    model::{Invalid, LabelKey, not_one_of},
    review::Visibility,
};

/// Something that the rows of a usage report are told apart by.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Dimension {
    /// The ClusterQueue.
    Queue,
    /// The cohort that a queue is directly in.
    Cohort,
    /// The namespace of a workload.
    Namespace,
    /// The LocalQueue that a workload was submitted to.
    LocalQueue,
    /// The flavor that quota was held on.
    Flavor,
    /// The value of one of the labels of a workload. The workloads that may not be seen all count as one.
    Label(LabelKey, Visibility),
}

impl FromStr for Dimension {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim().split_once(':') {
            Some(("label", key)) => key.parse().map(|key| Self::Label(key, Visibility::default())),
            _ => [Self::Queue, Self::Cohort, Self::Namespace, Self::LocalQueue, Self::Flavor]
                .into_iter()
                .find(|dimension| dimension.to_string().eq_ignore_ascii_case(text.trim()))
                .ok_or_else(|| {
                    not_one_of(text, &["queue", "cohort", "namespace", "localQueue", "flavor", "label:KEY"])
                }),
        }
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue => f.write_str("queue"),
            Self::Cohort => f.write_str("cohort"),
            Self::Namespace => f.write_str("namespace"),
            Self::LocalQueue => f.write_str("localQueue"),
            Self::Flavor => f.write_str("flavor"),
            Self::Label(key, _) => write!(f, "label:{key}"),
        }
    }
}
