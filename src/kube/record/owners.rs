//! Fetches the labels of the jobs that own a live cluster's Workloads, by which their usage is billed.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use kube::{api::ApiResource, discovery::Scope};
use serde_json::json;
use tokio::sync::Mutex;

use crate::{
    kube::{
        client::{Cluster, ListError},
        observation::{OwnerMetadata, OwnerReference, OwnerWalk},
    },
    model::{
        Labels,
        parse::{DocumentNode, Field, ProblemReport},
    },
};

/// The record of every Workload waits for these requests, so they get less time than others.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Looks up owners of any kind.
pub(super) struct OwnerClient {
    cluster: Cluster,
    /// Where the server keeps each API version and kind that has owned a Workload.
    kinds: Mutex<HashMap<(String, String), (ApiResource, Scope)>>,
}

/// What came of looking up a Workload's owners.
pub(super) struct Inherited {
    pub labels: Labels,
    /// A phrase for each kind of owner that could not be read.
    pub lacking: BTreeSet<String>,
}

impl OwnerClient {
    /// A client that knows no kind yet.
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, kinds: Mutex::default() }
    }

    /// Follows the owners of a Workload in a namespace, as far as they exist and may be read.
    pub async fn follow(&self, namespace: String, mut walk: OwnerWalk) -> Inherited {
        let mut lacking = BTreeSet::new();
        while let Some(owner) = walk.next_owner() {
            let mut fetched = self.fetch(&namespace, owner).await;
            if matches!(fetched, Err(ListError::Failed(_))) {
                fetched = self.fetch(&namespace, owner).await;
            }
            let kind = format!("{} ({})", owner.kind, owner.api_version);
            match &fetched {
                // An owner that has been deleted is reported in the same way as a kind that is not installed.
                Ok(_) | Err(ListError::NotInstalled) => {}
                Err(ListError::Forbidden) => {
                    lacking.insert(format!("the labels of the kind {kind}, which the recorder may not get"));
                }
                Err(ListError::Failed(cause)) => {
                    tracing::warn!(
                        namespace,
                        name = owner.name,
                        kind,
                        cause,
                        "the labels of an owner are not recorded"
                    );
                    lacking.insert(format!("the labels of some of the kind {kind}, which the API server did not give"));
                }
            }
            walk.visit(fetched.ok());
        }
        Inherited { labels: walk.into_labels(), lacking }
    }

    async fn fetch(&self, namespace: &str, owner: &OwnerReference) -> Result<OwnerMetadata, ListError> {
        let request = async { self.cluster.metadata(&self.kind_of(owner).await?, namespace, &owner.name).await };
        let answer = tokio::time::timeout(TIMEOUT, request).await;
        let metadata = answer.map_err(|_| ListError::Failed("it does not answer".into()))??;
        if metadata.uid.as_ref() != Some(&owner.uid) {
            return Err(ListError::NotInstalled);
        }
        let node = DocumentNode::from(&json!({"metadata": metadata}));
        Ok(OwnerMetadata::read(&Field::root(&node, &ProblemReport::default())))
    }

    async fn kind_of(&self, owner: &OwnerReference) -> Result<(ApiResource, Scope), ListError> {
        // The lock is held during the request, so that a burst of one kind asks only once.
        let mut kinds = self.kinds.lock().await;
        let key = (owner.api_version.clone(), owner.kind.clone());
        if let Some(known) = kinds.get(&key) {
            return Ok(known.clone());
        }
        let found = self.cluster.discover(&owner.api_version, &owner.kind).await?;
        kinds.insert(key, found.clone());
        Ok(found)
    }
}
