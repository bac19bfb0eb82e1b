//! The bytes of a state. They are a projection, so they may change with the chapters' version.

use std::{collections::BTreeMap, sync::Arc};

use bincode::{BorrowDecode, Encode};

use crate::{
    model::{
        Admission, LevelDemand, LevelName, LocalQueueKey, Millis, PodSet, PoolName, ResourceName, RulesVersion, Seq,
        Time, UsageIntegral,
    },
    pools::{LevelState, PoolState},
    state::{self, BorrowingHistory, Consumed, CycleId, Snapshot},
    store::format::{self, Undecodable, v1, v2::SubmissionOption},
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
    /// Workloads name these by their place.
    pod_sets: Vec<Vec<v1::PodSet<'a>>>,
    grants: Vec<v1::Admission<'a>>,
    workloads: Vec<Workload<'a>>,
    /// With the history, and the areas of usage and of borrowing.
    memories: Vec<(v1::Node<'a>, v1::FlavorResource<'a>, f64, u128, u128)>,
    /// A LocalQueue, a resource, the average and the area.
    consumption: Vec<(&'a str, &'a str, f64, u128)>,
    pools: Vec<Pool<'a>>,
}

#[derive(Encode, BorrowDecode)]
struct Pool<'a> {
    name: &'a str,
    sampled_at: Option<i64>,
    /// The last demand, and then the smoothed one.
    levels: Vec<(&'a str, [f64; 4])>,
    rule: v1::PoolRule,
    limits: Vec<(&'a str, u64)>,
}

#[derive(Encode, BorrowDecode)]
struct Workload<'a> {
    submission: v1::Submission<'a>,
    options: Vec<SubmissionOption>,
    pod_sets: usize,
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
    status: StoredStatus,
}

#[derive(Encode, BorrowDecode)]
enum StoredStatus {
    Waiting,
    Claiming { admission: usize, decision: u64 },
    Admitted { admission: usize, decision: u64, entry: u64, cycle: u32 },
    Stopping { admission: usize, eviction: u64, stop_by: Option<i64> },
}

/// Numbers the distinct values in the order in which they first come.
struct Distinct<'a, T> {
    places: BTreeMap<&'a T, usize>,
    values: Vec<&'a T>,
}

impl<'a, T: Ord> Distinct<'a, T> {
    fn new() -> Self {
        Self { places: BTreeMap::new(), values: Vec::new() }
    }

    fn place(&mut self, value: &'a T) -> usize {
        *self.places.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.values.len() - 1
        })
    }
}

fn shared<T: Clone>(values: &[T], place: usize) -> Result<T, Undecodable> {
    values.get(place).cloned().ok_or_else(|| Undecodable::Malformed("a workload names what the snapshot lacks".into()))
}

pub(super) fn encode(snapshot: &Snapshot) -> Vec<u8> {
    let (mut pod_sets, mut grants) = (Distinct::new(), Distinct::new());
    let workloads = snapshot.workloads.iter().map(|it| Workload::new(it, &mut pod_sets, &mut grants)).collect();
    let memories = snapshot.memories.iter().map(|((node, flavor_resource), memory)| {
        (node.into(), flavor_resource.into(), memory.history, memory.area.usage, memory.area.borrowing)
    });
    format::encode(&StoredSnapshot {
        seq: snapshot.seq.0,
        time: snapshot.time.0,
        started: snapshot.started.0,
        sampled: snapshot.sampled.map(|time| time.0),
        mode: snapshot.mode.into(),
        rules: snapshot.rules.0,
        objects: snapshot.objects.iter().map(Into::into).collect(),
        pod_sets: pod_sets.values.into_iter().map(|each| each.iter().map(Into::into).collect()).collect(),
        grants: grants.values.into_iter().map(Into::into).collect(),
        workloads,
        memories: memories.collect(),
        consumption: snapshot
            .consumption
            .iter()
            .map(|((local, resource), it)| (local.as_str(), resource.as_str(), it.average, it.area))
            .collect(),
        pools: snapshot.pools.iter().map(Into::into).collect(),
    })
}

pub(super) fn decode(bytes: &[u8]) -> Result<Snapshot, Undecodable> {
    let snapshot: StoredSnapshot<'_> = format::decode_borrowed(bytes)?;
    let memories = snapshot.memories.into_iter().map(|(node, flavor_resource, history, usage, borrowing)| {
        ((node.into(), flavor_resource.into()), BorrowingHistory { history, area: UsageIntegral { usage, borrowing } })
    });
    let consumption = snapshot.consumption.into_iter().map(|(local, resource, average, area)| {
        ((LocalQueueKey::trusted(local), ResourceName::trusted(resource)), Consumed { average, area })
    });
    let pod_sets: Vec<_> = snapshot.pod_sets.iter().map(|each| v1::pod_sets(each)).collect::<Result<_, _>>()?;
    let grants: Vec<_> = snapshot.grants.into_iter().map(Into::into).collect();
    Ok(Snapshot {
        seq: Seq(snapshot.seq),
        time: Time(snapshot.time),
        started: Time(snapshot.started),
        sampled: snapshot.sampled.map(Time),
        mode: snapshot.mode.into(),
        rules: RulesVersion(snapshot.rules),
        objects: Arc::new(snapshot.objects.into_iter().map(TryInto::try_into).collect::<Result<_, _>>()?),
        workloads: snapshot.workloads.iter().map(|it| it.restore(&pod_sets, &grants)).collect::<Result<_, _>>()?,
        memories: memories.collect(),
        consumption: consumption.collect(),
        pools: snapshot.pools.into_iter().map(Into::into).collect(),
    })
}

impl<'a> From<(&'a PoolName, &'a PoolState)> for Pool<'a> {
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

impl From<Pool<'_>> for (PoolName, PoolState) {
    fn from(Pool { name, sampled_at, levels, rule, limits }: Pool<'_>) -> Self {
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

impl<'a> Workload<'a> {
    fn new(
        workload: &'a state::Workload,
        pod_sets: &mut Distinct<'a, Arc<[PodSet]>>,
        grants: &mut Distinct<'a, Arc<Admission>>,
    ) -> Self {
        let state::Workload { priority, active, attempt, tries, .. } = *workload;
        let status = match &workload.status {
            state::WorkloadStatus::Waiting => StoredStatus::Waiting,
            state::WorkloadStatus::Claiming { admission, decision } => {
                StoredStatus::Claiming { admission: grants.place(admission), decision: decision.0 }
            }
            state::WorkloadStatus::Admitted { admission, decision, stamp } => StoredStatus::Admitted {
                admission: grants.place(admission),
                decision: decision.0,
                entry: stamp.entry.0,
                cycle: stamp.cycle,
            },
            state::WorkloadStatus::Stopping { admission, eviction, stop_by } => StoredStatus::Stopping {
                admission: grants.place(admission),
                eviction: eviction.0,
                stop_by: stop_by.map(|time| time.0),
            },
        };
        Self {
            submission: v1::Submission::without_pod_sets(&workload.submission),
            options: SubmissionOption::all_of(&workload.submission),
            pod_sets: pod_sets.place(&workload.submission.pod_sets),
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
            status,
        }
    }

    fn restore(&self, pod_sets: &[Arc<[PodSet]>], grants: &[Arc<Admission>]) -> Result<state::Workload, Undecodable> {
        let Self { priority, active, attempt, tries, .. } = *self;
        let status = match self.status {
            StoredStatus::Waiting => state::WorkloadStatus::Waiting,
            StoredStatus::Claiming { admission, decision } => {
                state::WorkloadStatus::Claiming { admission: shared(grants, admission)?, decision: Seq(decision) }
            }
            StoredStatus::Admitted { admission, decision, entry, cycle } => state::WorkloadStatus::Admitted {
                admission: shared(grants, admission)?,
                decision: Seq(decision),
                stamp: CycleId { entry: Seq(entry), cycle },
            },
            StoredStatus::Stopping { admission, eviction, stop_by } => state::WorkloadStatus::Stopping {
                admission: shared(grants, admission)?,
                eviction: Seq(eviction),
                stop_by: stop_by.map(Time),
            },
        };
        let submission = self.submission.with_pod_sets(shared(pod_sets, self.pod_sets)?);
        Ok(state::Workload {
            submission: SubmissionOption::complete(submission, &self.options),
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
            status,
        })
    }
}
