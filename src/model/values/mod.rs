//! The small values that everything else is made of: names, quantities, durations and times (rule M1).

mod duration;
mod figure;
mod names;
mod quantity;
mod quota_keys;
mod seq;
mod syntax;
mod time;

pub use duration::Millis;
pub use figure::{Figure, Figures};
pub use names::{
    Actor, CohortName, DEFAULT_NAMESPACE, FlavorName, LabelKey, LabelValue, LevelName, LocalName, LocalQueueKey,
    NamespaceName, Owner, PodSetName, PoolName, PriorityClassName, QueueName, ResourceName, TokenName, WorkloadKey,
};
pub use quantity::{Amount, Quantity};
pub use quota_keys::{FlavorResource, QuotaNodeKey};
pub use seq::Seq;
pub use time::Time;
