//! Which of a queue's flavors is this machine.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};

use crate::{
    api::{FlavorOffer, PodSetRequest, QueueOffer},
    render::words::listed,
};

/// The node labels by which a flavor can name its host. The first is Kubernetes' own.
pub const HOST_LABELS: [&str; 3] = ["kubernetes.io/hostname", "hostname", "host"];

/// The name that the kernel has for this machine.
fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// The name by which the flavors know this machine. `alias` may not name one host of a queue on another of them.
pub fn own_host(alias: Option<String>, offer: &QueueOffer) -> Result<String> {
    let real = host_name();
    let Some(alias) = alias else { return Ok(real) };
    let is_listed = offer.flavors.iter().flat_map(hosts_of).any(|(_, named)| is_same_host(named, &real));
    ensure!(
        !is_listed || is_same_host(&alias, &real),
        "the command would run here on {real}, but be charged to {alias}; log in there, or leave out --host and FAIRLOG_HOST"
    );
    Ok(alias)
}

/// Confines a pod set to the flavors that are this host or name no host. Returns the flavors that are this host.
pub fn confine_to_host<'a>(
    pod_set: &mut PodSetRequest,
    offer: &'a QueueOffer,
    host: &str,
) -> Result<Vec<&'a FlavorOffer>> {
    let is_own = |flavor: &FlavorOffer| hosts_of(flavor).any(|(_, named)| is_same_host(named, host));
    for resource in pod_set.requests.keys() {
        let offering: Vec<_> =
            offer.flavors.iter().filter(|flavor| flavor.quota.contains_key(resource.as_str())).collect();
        if !offering.is_empty() && offering.iter().all(|flavor| hosts_of(flavor).count() > 0 && !is_own(flavor)) {
            let hosts: BTreeSet<&str> = offering.into_iter().flat_map(hosts_of).map(|(_, named)| named).collect();
            bail!(
                "this machine is {host}, but {} has {resource} only on {}. A command runs where it is typed, so log in to \
                 one of those. If this is one of them under another name, say which with --host",
                offer.cluster_queue,
                listed(hosts)
            );
        }
    }
    let own: Vec<&FlavorOffer> = offer.flavors.iter().filter(|flavor| is_own(flavor)).collect();
    let keys = offer.flavors.iter().flat_map(hosts_of).map(|(key, _)| (key, host));
    let selector: BTreeMap<&str, &str> = keys.chain(own.iter().flat_map(|flavor| hosts_of(flavor))).collect();
    for (key, value) in selector {
        if let Some(asked) = pod_set.node_selector.insert(key.into(), value.into()) {
            ensure!(
                is_same_host(&asked, host),
                "the command would run here on {host}, but be charged to {asked}; log in there"
            );
        }
    }
    Ok(own)
}

/// The labels that name a flavor's host, with their values.
fn hosts_of(flavor: &FlavorOffer) -> impl Iterator<Item = (&'static str, &str)> {
    HOST_LABELS.into_iter().filter_map(|key| Some((key, flavor.node_labels.get(key)?.as_str())))
}

/// A host's name may come with its domain or without.
fn is_same_host(one: &str, other: &str) -> bool {
    let is_short_for =
        |short: &str, long: &str| long.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case(short));
    one.eq_ignore_ascii_case(other) || is_short_for(one, other) || is_short_for(other, one)
}
