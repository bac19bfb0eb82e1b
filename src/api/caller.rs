//! Who the caller is, and where it can submit.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::model::{Figures, FlavorName, Labels, LocalName, QueueName, Time, TokenGrant};

/// The query of `GET /v1/whoami`.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CallerQuery {
    /// The namespace whose queues are wanted. By default it is the token's only one, or else `default`.
    pub namespace: Option<String>,
}

/// A token, and the queues of one namespace.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CallerView {
    /// The token's name, and what it allows.
    #[serde(flatten)]
    pub grant: TokenGrant,
    /// The namespace that `queues` are of.
    pub namespace: String,
    /// The namespace's LocalQueues.
    pub queues: Vec<QueueOffer>,
}

/// A LocalQueue, and what its workloads can get.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueueOffer {
    /// The name by which a submission chooses it.
    pub name: LocalName,
    /// The ClusterQueue that it leads to.
    pub cluster_queue: QueueName,
    /// The flavors of that ClusterQueue.
    pub flavors: Vec<FlavorOffer>,
}

/// A flavor that a ClusterQueue lists.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlavorOffer {
    /// The flavor's name.
    pub name: FlavorName,
    /// The labels of the flavor's machines.
    #[schema(value_type = BTreeMap<String, String>)]
    pub node_labels: Labels,
    /// From when the flavor is drained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_from: Option<Time>,
    /// For each resource that the queue lists, the nominal quota of all queues and cohorts together.
    pub quota: Figures,
}
