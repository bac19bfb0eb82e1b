//! Turns the names in accounting records into names that a log accepts, the same way in every load.

use std::sync::Arc;

use super::trace::to_valid_name;
use crate::model::{
    Kind, LabelKey, LabelValue, Labels, LocalName, LocalQueueKey, LocalQueueSpec, NamespaceName, Object, ObjectKey,
    PriorityClassName, QueueName, Spec, Weighting,
};

/// The label of a job's id, where the workload's name differs from it.
pub const JOB_ID_LABEL: &str = "job-id";
/// The label of a job's user.
pub const USER_LABEL: &str = "user";
/// The label of a job's partition, and of the machines of a flavor that stands for one.
pub const PARTITION_LABEL: &str = "partition";
/// The label of a job's quality of service.
pub const QOS_LABEL: &str = "qos";

/// The LocalQueue of the jobs that have no user.
const NO_USER: &str = "main";
const MAX_LABEL_BYTES: usize = 63;
/// Leaves room in a label for a hash.
const MAX_STEM_BYTES: usize = 52;

/// The LocalQueue of one user in one account. Each account has a namespace of its own.
pub fn local_queue(account: &QueueName, user: Option<&str>) -> LocalQueueKey {
    let name = match user {
        Some(user) => user.parse().unwrap_or_else(|_| LocalName::trusted(distinct(user))),
        None => LocalName::trusted(NO_USER),
    };
    LocalQueueKey::new(&distinct(account.as_str()), &name)
}

/// A LocalQueue with nothing but a weight.
pub fn local_queue_object(key: &LocalQueueKey, queue: &QueueName, fair_sharing: Weighting) -> Object {
    let spec = LocalQueueSpec {
        cluster_queue: queue.clone(),
        stop_policy: Default::default(),
        fair_sharing,
        usage_limit: Default::default(),
    };
    Object {
        key: ObjectKey { kind: Kind::LocalQueue, name: key.as_str().into() },
        spec: Spec::LocalQueue(Arc::new(spec)),
    }
}

/// The class that stands for a quality of service, whose name Slurm keeps in lower case.
pub fn priority_class(qos: &str) -> PriorityClassName {
    PriorityClassName::trusted(distinct(&label_value(qos).as_str().to_lowercase()))
}

/// The labels of which a job has the text.
pub fn labels<'a>(texts: impl IntoIterator<Item = (&'static str, Option<&'a str>)>) -> Labels {
    texts.into_iter().filter_map(|(key, text)| Some((LabelKey::trusted(key), label_value(text?)))).collect()
}

/// The text itself if it is a DNS label. Otherwise a hash follows the nearest one, so that `a_b` and `a-b` stay two names.
pub fn distinct(text: &str) -> String {
    if text.parse::<NamespaceName>().is_ok() {
        return text.into();
    }
    let mut stem = to_valid_name(text).unwrap_or("x".into()).replace('.', "-");
    stem.truncate(MAX_STEM_BYTES);
    format!("{stem}-{}", &blake3::hash(text.as_bytes()).to_hex()[..6])
}

/// As much of a text as a label can hold.
pub fn label_value(text: &str) -> LabelValue {
    text.parse().unwrap_or_else(|_| {
        let allowed = |c: char| if c.is_ascii_alphanumeric() || "_.".contains(c) { c } else { '-' };
        let cut: String = text.chars().map(allowed).take(MAX_LABEL_BYTES).collect();
        LabelValue::trusted(cut.trim_matches(|c: char| !c.is_ascii_alphanumeric()))
    })
}
