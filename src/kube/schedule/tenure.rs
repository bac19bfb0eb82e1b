//! A Lease that says which log schedules the cluster. Two logs would each stop the other's jobs.

use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::mirror::live_lease;
use crate::{
    daemon::{Daemon, wall},
    kube::{Cluster, KubeError, Result, cluster::Source},
    model::Seq,
};

const NAMESPACE: &str = "kube-system";
const NAME: &str = "fairlog-schedule";

/// The hash of its first entry names a log, so that every daemon on it and every restored copy counts as the same.
pub(super) async fn claim(cluster: &Cluster, daemon: &Daemon) -> Result<()> {
    let own = format!("log {:.16}", daemon.projections().log().chain_at(Seq::FIRST)?.to_string());
    let leases = cluster.within(&Source::LEASES, NAMESPACE);
    let present = json!(leases.get_opt(NAME).await?);
    if live_lease(&present).is_some_and(|(holder, _)| holder != own) {
        return Err(KubeError::AnotherLog(format!("{NAMESPACE}/{NAME}")));
    }
    let lease = json!({
        "apiVersion": Source::LEASES.api_version(), "kind": "Lease",
        "metadata": {"name": NAME, "resourceVersion": present["metadata"]["resourceVersion"]},
        "spec": {"holderIdentity": own, "renewTime": format!("{:.6}", wall().timestamp())},
    });
    Ok(leases.patch(NAME, &PatchParams::apply("fairlog").force(), &Patch::Apply(lease)).await.map(drop)?)
}
