//! Reads the `resourceGroups` of a ClusterQueue or a Cohort (rule M4).

use std::collections::BTreeSet;

use crate::model::{
    FlavorName, FlavorQuotas, Quantity, ResourceGroup, ResourceName, ResourceQuota,
    parse::{
        Field, Fields,
        values::{resource_quantity, unique_name},
    },
};

const MAX_GROUPS: usize = 16;
/// How many flavors a group may have, and how many resources.
const MAX_PER_GROUP: usize = 64;
/// How many flavors a ClusterQueue may have, and how many resources.
const MAX_PER_QUEUE: usize = 256;
const MAX_FLAVOR_RESOURCES_PER_GROUP: usize = 512;

/// The kind of object that has the quota. Kueue checks a ClusterQueue's more strictly.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum QuotaOwner {
    ClusterQueue,
    Cohort,
}

/// Whether an object has a cohort above it. A root has nobody to borrow from or lend to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TreePosition {
    Root,
    Child,
}

/// Reads the optional `resourceGroups` of a spec.
pub(super) fn read_resource_groups(
    spec: &mut Fields<'_, '_>,
    owner: QuotaOwner,
    position: TreePosition,
) -> Vec<ResourceGroup> {
    let mut reader = ResourceGroupReader { owner, position, resources: BTreeSet::new(), flavors: BTreeSet::new() };
    let groups = spec.list("resourceGroups", MAX_GROUPS, |item| item.fields(|fields| reader.read_group(fields)));
    if owner == QuotaOwner::ClusterQueue && reader.resources.len().max(reader.flavors.len()) > MAX_PER_QUEUE {
        spec.whole().error(format_args!("a queue may list at most {MAX_PER_QUEUE} flavors and as many resources"));
    }
    groups
}

/// Reads the groups of one object, and remembers their resources and flavors, for each may be in only one group.
struct ResourceGroupReader {
    owner: QuotaOwner,
    position: TreePosition,
    resources: BTreeSet<ResourceName>,
    flavors: BTreeSet<FlavorName>,
}

impl ResourceGroupReader {
    fn read_group(&mut self, fields: &mut Fields<'_, '_>) -> Option<ResourceGroup> {
        let resource_list = fields.require("coveredResources");
        let flavor_list = fields.require("flavors");
        let covered_resources = resource_list?.list(1, MAX_PER_GROUP, |item| unique_name(&item, &mut self.resources));
        let flavors = flavor_list?
            .list(1, MAX_PER_GROUP, |item| item.fields(|fields| self.read_flavor_quotas(fields, &covered_resources)));
        let flavor_resources = covered_resources.len() * flavors.len();
        if self.owner == QuotaOwner::ClusterQueue && flavor_resources > MAX_FLAVOR_RESOURCES_PER_GROUP {
            fields.whole().error(format_args!(
                "a group may have at most {MAX_FLAVOR_RESOURCES_PER_GROUP} pairs of flavor and resource; split it"
            ));
        }
        Some(ResourceGroup { covered_resources, flavors })
    }

    fn read_flavor_quotas(&mut self, fields: &mut Fields<'_, '_>, covered: &[ResourceName]) -> Option<FlavorQuotas> {
        let name = fields.require("name").and_then(|field| unique_name(&field, &mut self.flavors));
        let list = fields.require("resources")?;
        let items = list.items(1, MAX_PER_GROUP);
        let resources: Vec<ResourceQuota> =
            items.iter().filter_map(|item| item.fields(|fields| self.read_quota(fields))).collect();
        if resources.len() < items.len() {
            // An invalid quota has had its own error, and must not be called missing too.
            return None;
        }
        if !resources.iter().map(|quota| &quota.name).eq(covered) {
            let wanted = covered.iter().map(ResourceName::as_str).collect::<Vec<_>>().join(", ");
            list.error(format_args!("list exactly the group's coveredResources, in their order: {wanted}"));
        }
        Some(FlavorQuotas { name: name?, resources })
    }

    fn read_quota(&self, fields: &mut Fields<'_, '_>) -> Option<ResourceQuota> {
        let name: Option<ResourceName> = fields.required("name");
        let resource = name.as_ref();
        let nominal_quota = fields.require("nominalQuota").and_then(|field| read_quantity(&field, resource));
        let borrowing_limit = fields.get("borrowingLimit").and_then(|field| self.read_limit(&field, resource));
        let lending_limit = fields.get("lendingLimit").and_then(|field| {
            let limit = self.read_limit(&field, resource)?;
            self.check_lending_limit(&field, limit, nominal_quota?);
            Some(limit)
        });
        Some(ResourceQuota { name: name?, nominal_quota: nominal_quota?, borrowing_limit, lending_limit })
    }

    fn read_limit(&self, field: &Field<'_>, resource: Option<&ResourceName>) -> Option<Quantity> {
        match self.position {
            TreePosition::Child => read_quantity(field, resource),
            TreePosition::Root => {
                field.refuse("a limit needs a cohort above this object; name one, or remove the limit")
            }
        }
    }

    /// A Cohort may lend more than its own nominal quota, because it also has its children's.
    fn check_lending_limit(&self, field: &Field<'_>, limit: Quantity, nominal_quota: Quantity) {
        if self.owner == QuotaOwner::ClusterQueue && limit > nominal_quota {
            let fix = "lower it, or remove it to lend everything";
            field.error(format_args!("{limit} is above the nominalQuota of {nominal_quota}; {fix}"));
        }
    }
}

/// `resource` is `None` if its name is invalid. The quantity is then still checked as far as it can be.
fn read_quantity(field: &Field<'_>, resource: Option<&ResourceName>) -> Option<Quantity> {
    match resource {
        Some(resource) => resource_quantity(field, resource),
        None => field.parse(),
    }
}
