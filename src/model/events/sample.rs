//! Samples of usage. The log keeps exact integrals, and the JSON shows them as means.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Figure, FlavorResource, LocalQueueKey, Millis, QuotaNodeKey, ResourceName};

/// The usage and the borrowing since the previous sample (rule H2).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "SampleMeans", from = "SampleMeans")]
pub struct UsageSample {
    /// The length of the period that the sample covers.
    pub elapsed: Millis,
    /// The usage of each quota node in each flavor resource, in that order. Those that used nothing are left out.
    pub nodes: Vec<(QuotaNodeKey, FlavorResource, UsageIntegral)>,
    /// The integral of each resource's usage, for the LocalQueues that are ordered by their usage (rule A1).
    pub local_queues: Vec<(LocalQueueKey, ResourceName, u128)>,
}

/// Amounts multiplied by the milliseconds for which they were held. Unlike means, integrals are exact.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct UsageIntegral {
    /// The integral of all that was used.
    pub usage: u128,
    /// The integral of what was used beyond the quota node's own quota.
    pub borrowing: u128,
}

/// The mean usage and borrowing since the previous sample, weighted by time.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct SampleMeans {
    /// The length of the period that the sample covers.
    elapsed: Millis,
    /// The means of each ClusterQueue and Cohort. Those that used nothing are left out.
    nodes: Vec<QuotaNodeMeans>,
    /// The means of the LocalQueues that are ordered by their usage.
    local_queues: Vec<LocalQueueMean>,
}

/// What a ClusterQueue or a Cohort used of one resource of one flavor, on average over a period.
#[derive(Serialize, Deserialize, ToSchema)]
struct QuotaNodeMeans {
    /// The ClusterQueue or the Cohort.
    node: QuotaNodeKey,
    /// The flavor and the resource.
    #[serde(flatten)]
    flavor_resource: FlavorResource,
    /// The mean usage, in cores, bytes or devices.
    usage: Figure,
    /// The mean usage beyond its own quota, in cores, bytes or devices.
    borrowing: Figure,
}

/// What a LocalQueue used of one resource, on average over a period.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct LocalQueueMean {
    /// The LocalQueue.
    local_queue: LocalQueueKey,
    /// The resource, in all flavors together.
    resource: ResourceName,
    /// The mean usage, in cores, bytes or devices.
    usage: Figure,
}

impl From<UsageSample> for SampleMeans {
    fn from(UsageSample { elapsed, nodes, local_queues }: UsageSample) -> Self {
        let mean = |resource: &ResourceName, integral: u128| resource.to_figure(integral as f64 / elapsed.0 as f64);
        let nodes = nodes.into_iter().map(|(node, flavor_resource, integral)| QuotaNodeMeans {
            node,
            usage: mean(&flavor_resource.resource, integral.usage),
            borrowing: mean(&flavor_resource.resource, integral.borrowing),
            flavor_resource,
        });
        let local_queues = local_queues.into_iter().map(|(local_queue, resource, integral)| LocalQueueMean {
            local_queue,
            usage: mean(&resource, integral),
            resource,
        });
        Self { elapsed, nodes: nodes.collect(), local_queues: local_queues.collect() }
    }
}

impl From<SampleMeans> for UsageSample {
    /// A mean is a float, so it gives the nearest integral, which for very large amounts is not the recorded one.
    fn from(SampleMeans { elapsed, nodes, local_queues }: SampleMeans) -> Self {
        let integral =
            |resource: &ResourceName, mean: Figure| (resource.counted(mean) * elapsed.0 as f64).round() as u128;
        let nodes = nodes.into_iter().map(|means| {
            let usage = integral(&means.flavor_resource.resource, means.usage);
            let borrowing = integral(&means.flavor_resource.resource, means.borrowing);
            (means.node, means.flavor_resource, UsageIntegral { usage, borrowing })
        });
        let local_queues = local_queues.into_iter().map(|mean| {
            let usage = integral(&mean.resource, mean.usage);
            (mean.local_queue, mean.resource, usage)
        });
        Self { elapsed, nodes: nodes.collect(), local_queues: local_queues.collect() }
    }
}
