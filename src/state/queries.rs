//! The questions that a state answers. Those about one ClusterQueue or Cohort are asked of a [`QuotaNodeRef`].

use std::{collections::BTreeMap, sync::Arc};

use uuid::Uuid;

use super::{
    State,
    amount::WideAmount,
    forest::{QuotaNodeRef, TreeGeneration, TreeState},
    history::{BorrowingHistories, LocalQueueMeter, LocalQueueResourceStatus, LocalQueueUsage, UsageBasis},
    policy::SchedulingPolicy,
    snapshot::Snapshot,
    tree::{NodeLocation, TreeId},
    workloads::{Candidate, ClassHead, FlavorOptions, LeastRequests, Slot, Withheld, Workload, Workloads},
};
use crate::{
    model::{
        LocalQueueKey, LogMode, Millis, Objects, PodSet, PoolName, QueueName, QuotaNodeKey, RulesVersion, Seq,
        StopPolicy, Time, UsageSample, WorkloadKey,
    },
    pools::{PoolAllocation, PoolState},
};

impl State {
    // The log and the objects.

    /// The last event applied, or 0.
    pub fn seq(&self) -> Seq {
        self.seq
    }

    /// The time of the last event applied.
    pub fn time(&self) -> Time {
        self.time
    }

    /// The time of the log's first event.
    pub fn started(&self) -> Time {
        self.started
    }

    /// Whether fairlog takes this log's decisions, or records those of another scheduler.
    pub fn mode(&self) -> LogMode {
        self.mode
    }

    /// The version of the rules that is in force at this point of the log.
    pub fn rules(&self) -> RulesVersion {
        self.rules
    }

    /// The objects that have been applied, and not deleted.
    pub fn objects(&self) -> &Objects {
        &self.objects
    }

    /// The objects, without a copy, for a caller that keeps them while the state moves on.
    pub fn shared_objects(&self) -> Arc<Objects> {
        self.objects.clone()
    }

    /// What the Configuration means under the rules in force.
    pub fn policy(&self) -> &SchedulingPolicy {
        &self.policy
    }

    /// The facts of this state, without its indexes.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of(self)
    }

    /// A copy in which the current rules and their defaults are in force, to ask what those would do.
    pub fn under_current_rules(&self) -> Self {
        if self.rules == RulesVersion::CURRENT {
            return self.clone();
        }
        Snapshot { rules: RulesVersion::CURRENT, ..self.snapshot() }.into()
    }

    // Quota nodes.

    /// Every quota node: Cohorts first, in order of name.
    pub fn nodes(&self) -> impl Iterator<Item = QuotaNodeRef<'_>> {
        self.forest.locations().map(|location| self.node_at(location))
    }

    /// A ClusterQueue or a Cohort, if it exists.
    pub fn node(&self, key: &QuotaNodeKey) -> Option<QuotaNodeRef<'_>> {
        self.forest.location(key).map(|location| self.node_at(location))
    }

    /// A ClusterQueue, if it exists.
    pub fn queue(&self, name: &QueueName) -> Option<QuotaNodeRef<'_>> {
        self.forest.queue_location(name).map(|location| self.node_at(location))
    }

    /// A mark that changes whenever the quota trees are built afresh, as they are after a change to a quota node, a flavor or the Configuration.
    pub fn tree_generation(&self) -> TreeGeneration {
        self.forest.generation()
    }

    /// All quota trees, in order of their roots' names.
    pub fn trees(&self) -> &[TreeState] {
        self.forest.trees()
    }

    /// The tree that holds a quota node.
    pub(crate) fn tree_of(&self, key: &QuotaNodeKey) -> Option<TreeId> {
        self.forest.location(key).map(|location| location.tree)
    }

    /// One quota tree.
    pub(crate) fn tree(&self, id: TreeId) -> &TreeState {
        &self.trees()[id.index()]
    }

    /// The quota node at a location.
    pub(crate) fn node_at(&self, location: NodeLocation) -> QuotaNodeRef<'_> {
        QuotaNodeRef { state: self, tree_state: self.tree(location.tree), location }
    }

    // Workloads.

    /// All live workloads.
    pub fn workloads(&self) -> &Workloads {
        &self.workloads
    }

    /// The live workload with this namespace and name.
    pub fn workload(&self, key: &WorkloadKey) -> Option<&Workload> {
        self.workloads.find(key).map(|slot| &self.workloads[slot])
    }

    /// The live workload with this uid.
    pub fn workload_by_uid(&self, uid: Uuid) -> Option<&Workload> {
        self.workloads.find_uid(uid).map(|slot| &self.workloads[slot])
    }

    /// The pending workloads that have a claim: tree by tree, the earliest claim first.
    pub fn claimants(&self) -> impl Iterator<Item = &Workload> {
        self.trees().iter().flat_map(|tree_state| tree_state.claims.values()).map(|slot| &self.workloads[*slot])
    }

    /// The ClusterQueue that a workload's LocalQueue points to, and what keeps the workload out of its pending queue.
    pub fn queueing(&self, workload: &Workload) -> (Option<QuotaNodeRef<'_>>, Option<Withheld>) {
        let local_queue = workload.submission.local_queue();
        let Some(local_spec) = self.objects.local_queue(&local_queue) else {
            return (None, Some(Withheld::LocalQueueNotFound { local_queue }));
        };
        let name = &local_spec.cluster_queue;
        let Some(queue) = self.queue(name) else {
            return (None, Some(Withheld::ClusterQueueNotFound { cluster_queue: name.clone() }));
        };
        let withheld = if !workload.active {
            Some(Withheld::Deactivated)
        } else if let Some(message) = workload.withheld.clone() {
            Some(Withheld::HeldBack { message })
        } else if local_spec.stop_policy != StopPolicy::None {
            Some(Withheld::LocalQueueStopped { local_queue })
        } else if let Some(because) = queue.inactive() {
            Some(Withheld::ClusterQueueInactive { cluster_queue: name.clone(), because: because.clone() })
        } else if !queue
            .queue_spec()
            .is_some_and(|spec| self.objects.queue_selects_namespace(spec, local_queue.namespace()))
        {
            Some(Withheld::NamespaceNotSelected { cluster_queue: name.clone() })
        } else {
            self.over_usage_limit(workload, local_spec)
        };
        (Some(queue), withheld)
    }

    /// The ClusterQueue whose quota a workload holds, claims or waits for.
    pub fn cluster_queue<'a>(&'a self, workload: &'a Workload) -> Option<&'a QueueName> {
        match workload.admission() {
            Some(admission) => Some(&admission.cluster_queue),
            None => Some(&self.objects.local_queue(&workload.submission.local_queue())?.cluster_queue),
        }
    }

    /// Whether it is Kueue that admits and preempts a workload, and not fairlog.
    pub fn is_decided_by_kueue(&self, workload: &Workload) -> bool {
        let queue = self.cluster_queue(workload).and_then(|name| self.queue(name));
        self.mode == LogMode::Observing && !queue.is_some_and(|queue| queue.tree_state.tree.is_handed_over)
    }

    /// An Admitted workload as a search for victims sees it.
    pub(crate) fn candidate(&self, workload: &Workload) -> Option<&Candidate> {
        let order = workload.victim_order()?;
        self.queue(&workload.admission()?.cluster_queue)?.workloads().running.get(&order)
    }

    /// The flavors that a queue can offer to some pod sets.
    pub fn flavor_options(&self, queue: QuotaNodeRef<'_>, pod_sets: &[PodSet]) -> FlavorOptions {
        FlavorOptions::new(&self.objects, &self.policy, &queue.tree_state.tree, queue.location.node, pod_sets)
    }

    /// The flavors that the queue at a location can offer to one of its equivalence classes. The answer is cached.
    pub fn flavor_options_of<'a>(&self, head: &'a ClassHead, location: NodeLocation) -> &'a FlavorOptions {
        head.options
            .get_or_init(|| self.flavor_options(self.node_at(location), &self.workloads[head.slot].submission.pod_sets))
    }

    /// The least that the head of an equivalence class asks for, in the queue at a location.
    pub(crate) fn least_requests_of(&self, head: &ClassHead, location: NodeLocation) -> LeastRequests {
        let queue = &self.tree(location.tree).tree[location.node];
        LeastRequests::of(&self.workloads[head.slot], self.flavor_options_of(head, location), queue)
    }

    /// The least that the workloads in the line of the queue at a location ask for, or `None` if there are none.
    pub(crate) fn least_requests_in(&self, location: NodeLocation) -> Option<&LeastRequests> {
        let pending = &self.tree(location.tree).queue(location.node).pending_queue;
        pending.least_requests(|head| self.least_requests_of(head, location))
    }

    // History.

    /// The borrowing history of every quota node that has any, deleted ones included.
    pub fn borrowing_histories(&self) -> BorrowingHistories {
        self.forest.histories(self.time)
    }

    /// The usage sample that would be taken at `now` (rules H2 and A1).
    pub fn sample(&self, now: Time) -> UsageSample {
        let elapsed = match self.sampled {
            Some(sampled) => now - sampled,
            None => (now - self.started).max(self.policy.sampling_interval),
        };
        let mut local_queues = Vec::new();
        if self.policy.local_queue_half_life() > Millis::ZERO {
            for ((local_queue, resource), consumed) in self.local_queue_meters.history(now) {
                if consumed.integral > 0 {
                    local_queues.push((local_queue, resource, consumed.integral));
                }
            }
        }
        UsageSample { elapsed, nodes: self.forest.usage_since_last_sample(now), local_queues }
    }

    /// The resources that a LocalQueue uses or has used, in order of name.
    pub fn local_queue_resources(
        &self,
        local_queue: &LocalQueueKey,
    ) -> impl Iterator<Item = LocalQueueResourceStatus<'_>> + use<'_> {
        let meters = self.local_queue_meters.of(local_queue);
        meters.filter(|(_, meter)| meter.present > 0 || meter.consumed.average > 0.0).map(|(resource, meter)| {
            LocalQueueResourceStatus { resource, present_usage: meter.present, consumed: meter.consumed.average }
        })
    }

    /// A LocalQueue's weighted usage (rules A3 and A4). It is 0 without `admissionFairSharing`.
    pub fn local_queue_usage(&self, local_queue: &LocalQueueKey, basis: UsageBasis) -> LocalQueueUsage {
        self.weighted_usage(local_queue, |meter| meter.usage(basis))
    }

    /// The usage by which the scheduler ranks a workload's LocalQueue (rules A5 and A6).
    pub fn local_queue_usage_of(&self, workload: &Workload) -> LocalQueueUsage {
        self.local_queue_usage(&workload.submission.local_queue(), UsageBasis::Planned)
    }

    /// A LocalQueue's weighted usage, with its usage now read from each meter by `usage_now`.
    fn weighted_usage(
        &self,
        local_queue: &LocalQueueKey,
        usage_now: impl Fn(&LocalQueueMeter) -> WideAmount,
    ) -> LocalQueueUsage {
        let Some(sharing) = &self.policy.admission_sharing else { return LocalQueueUsage::default() };
        let weight = self.objects.local_queue(local_queue).map_or(1.0, |spec| spec.fair_sharing.weight.to_f64());
        sharing.usage(self.local_queue_meters.of(local_queue), weight, usage_now)
    }

    // Timers.

    /// When the next usage sample is due (rule H2).
    pub fn next_sample(&self) -> Time {
        self.time.next_multiple(self.policy.sampling_interval)
    }

    /// When the first grace period of a Stopping workload ends (rule K2).
    pub fn next_grace_period_end(&self) -> Option<Time> {
        self.timers.grace_period_ends().next().map(|(end, _)| end)
    }

    /// The Stopping workloads whose grace period has ended by `now`, the earliest first.
    pub fn workloads_past_grace_period(&self, now: Time) -> impl Iterator<Item = &Workload> {
        self.timers.grace_period_ends().take_while(move |(end, _)| *end <= now).map(|(_, slot)| &self.workloads[slot])
    }

    /// The Admitted workloads that have a run-time limit, by when they reach it (rule T1).
    pub fn run_limit_ends(&self) -> impl Iterator<Item = (Time, Slot)> {
        self.timers.run_limit_ends()
    }

    /// The workloads that are boosted at a time, those whose boosts end earlier first (rule T9).
    pub fn boosted_at(&self, time: Time) -> impl Iterator<Item = Slot> {
        self.timers.boosted_at(time)
    }

    /// When a grace period next ends, or a run next reaches its limit.
    pub fn next_deadline(&self) -> Option<Time> {
        self.next_grace_period_end().into_iter().chain(self.run_limit_ends().next().map(|(end, _)| end)).min()
    }

    /// The first time after `time` at which a minimum run time or a preemption delay ends (rules H7 and W4).
    pub fn next_protection_end(&self, time: Time) -> Option<Time> {
        self.timers.next_protection_end(time)
    }

    // Concurrency pools.

    /// What the log has said of each concurrency pool.
    pub fn pools(&self) -> &BTreeMap<PoolName, PoolState> {
        &self.pools
    }

    /// How a pool's seats are divided by its latest demand.
    pub fn allocation(&self, pool: &PoolName) -> Option<PoolAllocation> {
        let spec = self.objects.pool(pool)?;
        Some(PoolAllocation::new(spec.seats, self.objects.levels(spec), self.pools.get(pool)))
    }
}
