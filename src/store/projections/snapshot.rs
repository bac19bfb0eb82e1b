//! The bytes of a snapshot of the state. They are no part of the store's format, and may change with the chunks' version.

use std::{collections::BTreeMap, sync::Arc};

use bincode::{BorrowDecode, Encode};

use crate::{
    model::{
        Admission, LevelDemand, LevelName, LocalQueueKey, Millis, PodSet, PoolName, ResourceName, RulesVersion, Seq,
        Time, UsageIntegral,
    },
    pools::{LevelState, PoolState},
    state::{self, BorrowingHistory, Consumed, CycleId, Snapshot},
    store::format::{
        self, Undecodable, v1,
        v2::{self, SubmissionOption},
    },
};

#[derive(Encode, BorrowDecode)]
struct StoredSnapshot<'a> {
    seq: u64,
    time: i64,
    started: i64,
    sampled: Option<i64>,
    mode: v1::LogMode,
    rules: u32,
    objects: Vec<v1::Object<'a>>,
    /// The distinct lists of pod sets, which workloads refer to by index.
    pod_sets: Vec<Vec<v1::PodSet<'a>>>,
    /// The distinct admissions, which workloads refer to by index.
    admissions: Vec<v1::Admission<'a>>,
    workloads: Vec<StoredWorkload<'a>>,
    borrowing_histories: Vec<StoredBorrowingHistory<'a>>,
    local_queue_usage: Vec<StoredLocalQueueUsage<'a>>,
    pools: Vec<StoredPool<'a>>,
}

#[derive(Encode, BorrowDecode)]
struct StoredBorrowingHistory<'a> {
    node: v1::QuotaNodeKey<'a>,
    flavor_resource: v1::FlavorResource<'a>,
    history: f64,
    usage_integral: u128,
    borrowing_integral: u128,
}

#[derive(Encode, BorrowDecode)]
struct StoredLocalQueueUsage<'a> {
    local_queue: &'a str,
    resource: &'a str,
    average: f64,
    integral: u128,
}

#[derive(Encode, BorrowDecode)]
struct StoredPool<'a> {
    name: &'a str,
    sampled_at: Option<i64>,
    /// Each level with the high watermark, the mean and the deviation of its last demand, and its smoothed demand.
    levels: Vec<(&'a str, [f64; 4])>,
    rule: v1::PoolRule,
    limits: Vec<(&'a str, u64)>,
}

#[derive(Encode, BorrowDecode)]
struct StoredWorkload<'a> {
    submission: v1::Submission<'a>,
    options: Vec<SubmissionOption>,
    pod_sets: usize,
    submitted_pod_sets: Option<usize>,
    withheld: Option<&'a str>,
    reported_wait: Option<&'a str>,
    submitted_seq: u64,
    submitted_at: i64,
    priority: i32,
    active: bool,
    attempt: u32,
    tries: u32,
    preempted_by: Option<u64>,
    since: i64,
    checkpointed_at: Option<i64>,
    loss: i64,
    runs_until: Option<i64>,
    ends_as: Option<v2::Outcome>,
    command: Option<v2::CommandReport>,
    boosted_until: Option<i64>,
    status: StoredStatus,
}

#[derive(Encode, BorrowDecode)]
enum StoredStatus {
    Waiting,
    Claiming { admission: usize, decision: u64 },
    Admitted { admission: usize, decision: u64, entry: u64, cycle: u32 },
    Stopping { admission: usize, eviction: u64, stop_by: Option<i64> },
}

/// Numbers distinct values in the order in which they first come, so that each is stored only once.
struct ValueTable<'a, T> {
    indexes: BTreeMap<&'a T, usize>,
    values: Vec<&'a T>,
}

impl<'a, T: Ord> ValueTable<'a, T> {
    fn new() -> Self {
        Self { indexes: BTreeMap::new(), values: Vec::new() }
    }

    fn index_of(&mut self, value: &'a T) -> usize {
        *self.indexes.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.values.len() - 1
        })
    }
}

/// The value that a [`ValueTable`] gave an index.
fn look_up<T: Clone>(values: &[T], index: usize) -> Result<T, Undecodable> {
    values.get(index).cloned().ok_or_else(|| Undecodable::Malformed("a workload names what the snapshot lacks".into()))
}

/// Encodes a snapshot. Equal snapshots give equal bytes, which `verify` relies on.
pub(super) fn encode(snapshot: &Snapshot) -> Vec<u8> {
    let mut pod_sets = ValueTable::new();
    let mut admissions = ValueTable::new();
    let workloads = snapshot
        .workloads
        .iter()
        .map(|workload| StoredWorkload::new(workload, &mut pod_sets, &mut admissions))
        .collect();
    let borrowing_histories =
        snapshot.borrowing_histories.iter().map(|((node, flavor_resource), borrowed)| StoredBorrowingHistory {
            node: node.into(),
            flavor_resource: flavor_resource.into(),
            history: borrowed.history,
            usage_integral: borrowed.integral.usage,
            borrowing_integral: borrowed.integral.borrowing,
        });
    let local_queue_usage =
        snapshot.local_queue_history.iter().map(|((local_queue, resource), consumed)| StoredLocalQueueUsage {
            local_queue: local_queue.as_str(),
            resource: resource.as_str(),
            average: consumed.average,
            integral: consumed.integral,
        });
    format::encode(&StoredSnapshot {
        seq: snapshot.seq.0,
        time: snapshot.time.0,
        started: snapshot.started.0,
        sampled: snapshot.sampled.map(|time| time.0),
        mode: snapshot.mode.into(),
        rules: snapshot.rules.0,
        objects: snapshot.objects.iter().map(Into::into).collect(),
        pod_sets: pod_sets.values.into_iter().map(|list| list.iter().map(Into::into).collect()).collect(),
        admissions: admissions.values.into_iter().map(Into::into).collect(),
        workloads,
        borrowing_histories: borrowing_histories.collect(),
        local_queue_usage: local_queue_usage.collect(),
        pools: snapshot.pools.iter().map(Into::into).collect(),
    })
}

/// Decodes what [`encode`] gives.
pub(super) fn decode(bytes: &[u8]) -> Result<Snapshot, Undecodable> {
    let snapshot: StoredSnapshot<'_> = format::decode_borrowed(bytes)?;
    let borrowing_histories = snapshot.borrowing_histories.into_iter().map(|stored| {
        let integral = UsageIntegral { usage: stored.usage_integral, borrowing: stored.borrowing_integral };
        ((stored.node.into(), stored.flavor_resource.into()), BorrowingHistory { history: stored.history, integral })
    });
    let local_queue_usage = snapshot.local_queue_usage.into_iter().map(|stored| {
        let key = (LocalQueueKey::trusted(stored.local_queue), ResourceName::trusted(stored.resource));
        (key, Consumed { average: stored.average, integral: stored.integral })
    });
    let pod_sets: Vec<_> =
        snapshot.pod_sets.iter().map(|stored| v1::decode_pod_sets(stored)).collect::<Result<_, _>>()?;
    let admissions: Vec<_> = snapshot.admissions.into_iter().map(Into::into).collect();
    Ok(Snapshot {
        seq: Seq(snapshot.seq),
        time: Time(snapshot.time),
        started: Time(snapshot.started),
        sampled: snapshot.sampled.map(Time),
        mode: snapshot.mode.into(),
        rules: RulesVersion(snapshot.rules),
        objects: Arc::new(snapshot.objects.into_iter().map(TryInto::try_into).collect::<Result<_, _>>()?),
        workloads: snapshot
            .workloads
            .iter()
            .map(|stored| stored.restore(&pod_sets, &admissions))
            .collect::<Result<_, _>>()?,
        borrowing_histories: borrowing_histories.collect(),
        local_queue_history: local_queue_usage.collect(),
        pools: snapshot.pools.into_iter().map(Into::into).collect(),
    })
}

impl<'a> From<(&'a PoolName, &'a PoolState)> for StoredPool<'a> {
    fn from((name, pool): (&'a PoolName, &'a PoolState)) -> Self {
        let levels = pool.levels.iter().map(|(level, LevelState { demand, smoothed })| {
            (level.as_str(), [demand.high, demand.mean, demand.stdev, *smoothed])
        });
        let limits = pool.limits.iter().map(|(level, limit)| (level.as_str(), *limit)).collect();
        Self {
            name: name.as_str(),
            sampled_at: pool.sampled_at.map(|time| time.0),
            levels: levels.collect(),
            rule: pool.rule.into(),
            limits,
        }
    }
}

impl From<StoredPool<'_>> for (PoolName, PoolState) {
    fn from(StoredPool { name, sampled_at, levels, rule, limits }: StoredPool<'_>) -> Self {
        let levels = levels.into_iter().map(|(level, [high, mean, stdev, smoothed])| {
            (LevelName::trusted(level), LevelState { demand: LevelDemand { high, mean, stdev }, smoothed })
        });
        let limits = limits.into_iter().map(|(level, limit)| (LevelName::trusted(level), limit)).collect();
        (
            PoolName::trusted(name),
            PoolState { sampled_at: sampled_at.map(Time), levels: levels.collect(), rule: rule.into(), limits },
        )
    }
}

impl<'a> StoredWorkload<'a> {
    fn new(
        workload: &'a state::Workload,
        pod_sets: &mut ValueTable<'a, Arc<[PodSet]>>,
        admissions: &mut ValueTable<'a, Arc<Admission>>,
    ) -> Self {
        let state::Workload { priority, active, attempt, tries, .. } = *workload;
        let status = match &workload.status {
            state::WorkloadStatus::Waiting => StoredStatus::Waiting,
            state::WorkloadStatus::Claiming { admission, decision } => {
                StoredStatus::Claiming { admission: admissions.index_of(admission), decision: decision.0 }
            }
            state::WorkloadStatus::Admitted { admission, decision, cycle_id } => StoredStatus::Admitted {
                admission: admissions.index_of(admission),
                decision: decision.0,
                entry: cycle_id.entry.0,
                cycle: cycle_id.cycle,
            },
            state::WorkloadStatus::Stopping { admission, eviction, stop_by } => StoredStatus::Stopping {
                admission: admissions.index_of(admission),
                eviction: eviction.0,
                stop_by: stop_by.map(|time| time.0),
            },
        };
        Self {
            submission: v1::Submission::without_pod_sets(&workload.submission),
            options: SubmissionOption::all_of(&workload.submission),
            pod_sets: pod_sets.index_of(&workload.submission.pod_sets),
            submitted_pod_sets: workload.submitted_pod_sets.as_ref().map(|submitted| pod_sets.index_of(submitted)),
            withheld: workload.withheld.as_deref(),
            reported_wait: workload.reported_wait.as_deref(),
            submitted_seq: workload.submitted_seq.0,
            submitted_at: workload.submitted_at.0,
            priority,
            active,
            attempt,
            tries,
            preempted_by: workload.preempted_by.map(|submitted_seq| submitted_seq.0),
            since: workload.since.0,
            checkpointed_at: workload.checkpointed_at.map(|time| time.0),
            loss: workload.loss.0,
            runs_until: workload.runs_until.map(|time| time.0),
            ends_as: workload.ends_as.map(Into::into),
            command: workload.command.as_ref().map(Into::into),
            boosted_until: workload.boosted_until.map(|time| time.0),
            status,
        }
    }

    fn restore(
        &self,
        pod_sets: &[Arc<[PodSet]>],
        admissions: &[Arc<Admission>],
    ) -> Result<state::Workload, Undecodable> {
        let Self { priority, active, attempt, tries, .. } = *self;
        let status = match self.status {
            StoredStatus::Waiting => state::WorkloadStatus::Waiting,
            StoredStatus::Claiming { admission, decision } => {
                state::WorkloadStatus::Claiming { admission: look_up(admissions, admission)?, decision: Seq(decision) }
            }
            StoredStatus::Admitted { admission, decision, entry, cycle } => state::WorkloadStatus::Admitted {
                admission: look_up(admissions, admission)?,
                decision: Seq(decision),
                cycle_id: CycleId { entry: Seq(entry), cycle },
            },
            StoredStatus::Stopping { admission, eviction, stop_by } => state::WorkloadStatus::Stopping {
                admission: look_up(admissions, admission)?,
                eviction: Seq(eviction),
                stop_by: stop_by.map(Time),
            },
        };
        let submission = self.submission.with_pod_sets(look_up(pod_sets, self.pod_sets)?);
        Ok(state::Workload {
            submission: SubmissionOption::complete(submission, &self.options),
            submitted_pod_sets: self.submitted_pod_sets.map(|index| look_up(pod_sets, index)).transpose()?,
            withheld: self.withheld.map(Into::into),
            reported_wait: self.reported_wait.map(Into::into),
            submitted_seq: Seq(self.submitted_seq),
            submitted_at: Time(self.submitted_at),
            priority,
            active,
            attempt,
            tries,
            preempted_by: self.preempted_by.map(Seq),
            since: Time(self.since),
            checkpointed_at: self.checkpointed_at.map(Time),
            loss: Millis(self.loss),
            runs_until: self.runs_until.map(Time),
            ends_as: self.ends_as.map(Into::into),
            command: self.command.as_ref().map(Into::into),
            boosted_until: self.boosted_until.map(Time),
            status,
        })
    }
}
