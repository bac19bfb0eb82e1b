//! The Kubernetes Lease that says which log schedules the cluster. Two logs would each stop the other's jobs.

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::FIELD_MANAGER;
use crate::{
    daemon::{Daemon, wall},
    kube::{
        KubeError, Result,
        client::{Cluster, Collection},
    },
    model::{Millis, Seq, Time},
};

const NAMESPACE: &str = "kube-system";
const NAME: &str = "fairlog-schedule";
/// A Lease lapses this long after its last renewal. Kueue and fairlog both renew theirs every few seconds.
const LEASE_DURATION: Millis = Millis::SECOND.times(30);

/// A Lease that has a holder, and has not lapsed.
pub(super) struct LiveLease<'a> {
    pub holder: &'a str,
    pub renewed_at: Time,
}

impl<'a> LiveLease<'a> {
    /// Reads a Lease object. Returns `None` if nobody holds it now.
    pub fn read(lease: &'a Value) -> Option<Self> {
        let holder = lease["spec"]["holderIdentity"].as_str()?;
        let renewed_at: Time = lease["spec"]["renewTime"].as_str()?.parse().ok()?;
        let is_live = !holder.is_empty() && wall() - renewed_at < LEASE_DURATION;
        is_live.then_some(Self { holder, renewed_at })
    }
}

/// Takes or renews the Lease for the daemon's log. Fails if another log holds it.
///
/// The holder is named by the hash of the log's first entry, so all daemons on one log, and all restored copies of
/// it, count as the same holder.
pub(super) async fn acquire_or_renew(cluster: &Cluster, daemon: &Daemon) -> Result<()> {
    let holder = format!("log {:.16}", daemon.projections().log().chain_at(Seq::FIRST)?.to_string());
    let leases = cluster.namespaced_api(&Collection::LEASES, NAMESPACE);
    let current = json!(leases.get_opt(NAME).await?);
    if LiveLease::read(&current).is_some_and(|lease| lease.holder != holder) {
        return Err(KubeError::AnotherLog(format!("{NAMESPACE}/{NAME}")));
    }
    let renewed = json!({
        "apiVersion": Collection::LEASES.api_version(),
        "kind": "Lease",
        "metadata": {"name": NAME, "resourceVersion": current["metadata"]["resourceVersion"]},
        "spec": {"holderIdentity": holder, "renewTime": format!("{:.6}", wall().timestamp())},
    });
    leases.patch(NAME, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(renewed)).await?;
    Ok(())
}
