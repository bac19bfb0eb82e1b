//! The queues to which a namespace can submit.

use std::collections::BTreeMap;

use crate::{
    api::{FlavorOffer, QueueOffer},
    model::{FlavorName, Kind, LocalName, QueueName, Spec, quotas},
    state::{State, figure},
};

/// The LocalQueues of a namespace, each with its flavors.
pub fn queue_offers(state: &State, namespace: &str) -> Vec<QueueOffer> {
    let offers = state.objects().of_kind(Kind::LocalQueue).filter_map(|object| {
        let Spec::LocalQueue(spec) = &object.spec else { return None };
        let name = object.key.name.strip_prefix(namespace)?.strip_prefix('/')?;
        let cluster_queue = spec.cluster_queue.clone();
        Some(QueueOffer {
            name: LocalName::trusted(name),
            flavors: flavor_offers(state, &cluster_queue),
            cluster_queue,
        })
    });
    offers.collect()
}

fn flavor_offers(state: &State, queue: &QueueName) -> Vec<FlavorOffer> {
    let mut offers = BTreeMap::<FlavorName, FlavorOffer>::new();
    for (listed, _) in state.objects().queue(queue).into_iter().flat_map(|spec| quotas(&spec.resource_groups)) {
        let Some(flavor) = state.objects().flavor(&listed.flavor) else { continue };
        let owned = state.nodes().filter_map(|node| node.flavor_resource(&listed));
        let total = owned.map(|status| status.nominal_quota).fold(0, |sum, quota| quota.saturating_add(sum));
        let offer = offers.entry(listed.flavor.clone()).or_insert_with(|| FlavorOffer {
            name: listed.flavor.clone(),
            node_labels: flavor.node_labels.clone(),
            drain_from: flavor.drain_from,
            quota: BTreeMap::new(),
        });
        offer.quota.insert(listed.resource.clone(), figure(&listed.resource, total));
    }
    offers.into_values().collect()
}
