//! Keeps the workloads of a LocalQueue within its `usageLimit` (rule I7).
//!
//! A workload that would go beyond the limit is in no line, so the scheduler knows nothing of limits.

use std::collections::BTreeMap;

use super::{State, Withheld, Workload, WorkloadStatus, amount::WideAmount, workloads::Slot};
use crate::model::{Kind, LocalQueueKey, LocalQueueSpec, Quantity, ResourceName, Spec};

/// For each LocalQueue that has a limit, what its workloads hold or claim.
pub(super) type LimitedUsage = BTreeMap<LocalQueueKey, BTreeMap<ResourceName, WideAmount>>;

impl State {
    /// Why the limit of its LocalQueue keeps a workload out of the line, if it does.
    pub(super) fn over_usage_limit(&self, workload: &Workload, spec: &LocalQueueSpec) -> Option<Withheld> {
        if spec.usage_limit.is_empty() || workload.status != WorkloadStatus::Waiting {
            return None;
        }
        let local_queue = workload.submission.local_queue();
        let (usage, requests) = (self.limited_usage.get(&local_queue), workload.submission.total_requests());
        let exceeds = |is_alone: bool, resource: &ResourceName, limit: Quantity| {
            let used = usage.and_then(|usage| usage.get(resource)).filter(|_| !is_alone).copied().unwrap_or(0);
            let requested = requests.get(resource).copied().unwrap_or(0);
            requested > 0 && used + WideAmount::from(requested) > WideAmount::from(limit.amount(resource))
        };
        [true, false].into_iter().find_map(|is_alone| {
            let (resource, limit) = spec.usage_limit.iter().find(|(name, limit)| exceeds(is_alone, name, **limit))?;
            Some(Withheld::UsageLimit {
                local_queue: local_queue.clone(),
                resource: resource.clone(),
                limit: *limit,
                is_too_large: is_alone,
            })
        })
    }

    /// Counts the usage of every LocalQueue that has a limit. The workloads must be indexed afterwards.
    pub(super) fn count_limited_usage(&mut self) {
        let limited = self.objects.of_kind(Kind::LocalQueue).filter_map(|object| match &object.spec {
            Spec::LocalQueue(spec) if !spec.usage_limit.is_empty() => Some(LocalQueueKey::trusted(&object.key.name)),
            _ => None,
        });
        self.limited_usage = limited.map(|local_queue| (local_queue.clone(), self.usage_of(&local_queue))).collect();
    }

    /// Brings the line up to date after a workload has gained or lost quota, if its LocalQueue has a limit.
    pub(super) fn apply_usage_limit(&mut self, local_queue: LocalQueueKey) {
        let Some(counted) = self.limited_usage.get(&local_queue) else { return };
        let usage = self.usage_of(&local_queue);
        if usage == *counted {
            return;
        }
        self.limited_usage.insert(local_queue.clone(), usage);
        let is_misplaced = |slot: &Slot| {
            let workload = &self.workloads[*slot];
            let is_queued = self.workloads.index_entry(*slot).is_some_and(|entry| entry.is_queued);
            workload.status == WorkloadStatus::Waiting && is_queued != self.queueing(workload).1.is_none()
        };
        for slot in self.slots_of(&local_queue).filter(is_misplaced).collect::<Vec<_>>() {
            self.unindex(slot);
            self.index(slot);
        }
    }

    fn usage_of(&self, local_queue: &LocalQueueKey) -> BTreeMap<ResourceName, WideAmount> {
        let mut usage = BTreeMap::<ResourceName, WideAmount>::new();
        for admission in self.slots_of(local_queue).filter_map(|slot| self.workloads[slot].admission()) {
            for (flavor_resource, amount) in admission.usage() {
                *usage.entry(flavor_resource.resource.clone()).or_default() += WideAmount::from(*amount);
            }
        }
        usage
    }

    fn slots_of<'a>(&'a self, local_queue: &'a LocalQueueKey) -> impl Iterator<Item = Slot> + 'a {
        let slots = self.workloads.slots_in_namespace(local_queue.namespace());
        slots.filter(|slot| self.workloads[*slot].submission.queue.as_str() == local_queue.name())
    }
}
