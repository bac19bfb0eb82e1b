//! The Kubernetes Lease that says which log schedules the cluster. Two logs would each give out the same quota.

use std::time::{Duration, Instant};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use kube::api::{Patch, PatchParams};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::kube::{
    KubeError, Result,
    client::{Cluster, Collection},
};

const NAMESPACE: &str = "kube-system";
const NAME: &str = "fairlog-schedule";
const FIELD_MANAGER: &str = "fairlog";
/// Another log may take the Lease once it has seen no renewal for this long.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// The holder stops scheduling this long after its last renewal, and so before anybody else can begin.
const RENEWAL_DEADLINE: Duration = Duration::from_secs(10);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);

/// Until when this daemon may schedule.
pub(super) type HeldUntil = watch::Receiver<Instant>;

/// Takes the Lease and keeps renewing it. Returns only if another log is found to be renewing it.
///
/// Another holder's Lease has lapsed if it stays unchanged for long enough, so the two clocks need not agree.
pub(super) async fn keep(cluster: &Cluster, holder: &str, held_until: watch::Sender<Instant>) -> KubeError {
    let mut others_lease = None;
    loop {
        let began = Instant::now();
        match timeout(RENEWAL_DEADLINE, try_to_renew(cluster, holder, &mut others_lease)).await {
            Ok(Ok(true)) => drop(held_until.send_replace(began + RENEWAL_DEADLINE)),
            Ok(Ok(false)) => {}
            Ok(Err(error @ KubeError::AnotherLog(_))) => return error,
            Ok(Err(error)) => {
                tracing::warn!(%error, "its Lease cannot be renewed, and without it nothing is scheduled")
            }
            Err(_) => tracing::warn!("the API server does not answer, and without its Lease nothing is scheduled"),
        }
        sleep(RENEWAL_INTERVAL).await;
    }
}

/// Returns whether the Lease is now this holder's. `others_lease` is another holder's version, and when it was first seen.
async fn try_to_renew(
    cluster: &Cluster,
    holder: &str,
    others_lease: &mut Option<(Option<String>, Instant)>,
) -> Result<bool> {
    let leases = cluster.namespaced_api(&Collection::LEASES, NAMESPACE);
    let current = leases.get_opt(NAME).await?;
    let version = current.as_ref().and_then(|lease| lease.metadata.resource_version.clone());
    let current_holder = current.as_ref().and_then(|lease| lease.data["spec"]["holderIdentity"].as_str());
    if let Some(other) = current_holder.filter(|other| !other.is_empty() && *other != holder) {
        let (first_version, first_seen) = others_lease.get_or_insert_with(|| {
            tracing::info!("{other} has the Lease {NAMESPACE}/{NAME}, so nothing is scheduled until that has lapsed");
            (version.clone(), Instant::now())
        });
        if *first_version != version {
            return Err(KubeError::AnotherLog(format!("{NAMESPACE}/{NAME}")));
        }
        if first_seen.elapsed() < LEASE_DURATION {
            return Ok(false);
        }
    }
    let renewed = Lease {
        metadata: ObjectMeta { name: Some(NAME.into()), resource_version: version, ..ObjectMeta::default() },
        spec: Some(LeaseSpec {
            holder_identity: Some(holder.into()),
            lease_duration_seconds: Some(LEASE_DURATION.as_secs() as i32),
            renew_time: Some(MicroTime(k8s_openapi::jiff::Timestamp::now())),
            ..LeaseSpec::default()
        }),
    };
    leases.patch(NAME, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(renewed)).await?;
    *others_lease = None;
    Ok(true)
}
