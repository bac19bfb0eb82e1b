//! The bytes of a state. They are a projection, so they may change with the chapters' version.

use std::{collections::BTreeMap, sync::Arc};

use bincode::{BorrowDecode, Encode};

use crate::{
    model::{
        Area, Demand, Grant, LevelName, LocalQueueKey, Millis, PodSet, PoolName, ResourceName, RulesVersion, Seq, Time,
    },
    state::{self, Consumed, Image, LevelState, Memory, PoolState, Stamp},
    store::format::{self, Undecodable, v1, v2::SubmissionOption},
};

#[derive(Encode, BorrowDecode)]
struct Snapshot<'a> {
    seq: u64,
    time: i64,
    started: i64,
    sampled: Option<i64>,
    mode: v1::LogMode,
    rules: u32,
    objects: Vec<v1::Object<'a>>,
    /// Workloads name these by their place.
    pod_sets: Vec<Vec<v1::PodSet<'a>>>,
    grants: Vec<v1::Grant<'a>>,
    workloads: Vec<Workload<'a>>,
    /// With the history, and the areas of usage and of borrowing.
    memories: Vec<(v1::Node<'a>, v1::Pair<'a>, f64, u128, u128)>,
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
    age: u64,
    submitted_at: i64,
    priority: i32,
    active: bool,
    attempt: u32,
    tries: u32,
    preempted_by: Option<u64>,
    since: i64,
    checkpointed_at: Option<i64>,
    loss: i64,
    status: Status,
}

#[derive(Encode, BorrowDecode)]
enum Status {
    Waiting,
    Claiming { grant: usize, decision: u64 },
    Admitted { grant: usize, decision: u64, entry: u64, cycle: u32 },
    Stopping { grant: usize, eviction: u64, stop_by: Option<i64> },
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

pub(super) fn encode(image: &Image) -> Vec<u8> {
    let (mut pod_sets, mut grants) = (Distinct::new(), Distinct::new());
    let workloads = image.workloads.iter().map(|it| Workload::new(it, &mut pod_sets, &mut grants)).collect();
    let memories = image.memories.iter().map(|((node, pair), memory)| {
        (node.into(), pair.into(), memory.history, memory.area.usage, memory.area.borrowing)
    });
    format::encode(&Snapshot {
        seq: image.seq.0,
        time: image.time.0,
        started: image.started.0,
        sampled: image.sampled.map(|time| time.0),
        mode: image.mode.into(),
        rules: image.rules.0,
        objects: image.objects.iter().map(Into::into).collect(),
        pod_sets: pod_sets.values.into_iter().map(|each| each.iter().map(Into::into).collect()).collect(),
        grants: grants.values.into_iter().map(Into::into).collect(),
        workloads,
        memories: memories.collect(),
        consumption: image
            .consumption
            .iter()
            .map(|((local, resource), it)| (local.as_str(), resource.as_str(), it.average, it.area))
            .collect(),
        pools: image.pools.iter().map(Into::into).collect(),
    })
}

pub(super) fn decode(bytes: &[u8]) -> Result<Image, Undecodable> {
    let snapshot: Snapshot<'_> = format::decode_borrowed(bytes)?;
    let memories = snapshot.memories.into_iter().map(|(node, pair, history, usage, borrowing)| {
        ((node.into(), pair.into()), Memory { history, area: Area { usage, borrowing } })
    });
    let consumption = snapshot.consumption.into_iter().map(|(local, resource, average, area)| {
        ((LocalQueueKey::trusted(local), ResourceName::trusted(resource)), Consumed { average, area })
    });
    let pod_sets: Vec<_> = snapshot.pod_sets.iter().map(|each| v1::pod_sets(each)).collect::<Result<_, _>>()?;
    let grants: Vec<_> = snapshot.grants.into_iter().map(Into::into).collect();
    Ok(Image {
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
            (LevelName::trusted(level), LevelState { demand: Demand { high, mean, stdev }, smoothed })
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
        grants: &mut Distinct<'a, Arc<Grant>>,
    ) -> Self {
        let state::Workload { priority, active, attempt, tries, .. } = *workload;
        let status = match &workload.status {
            state::Status::Waiting => Status::Waiting,
            state::Status::Claiming { grant, decision } => {
                Status::Claiming { grant: grants.place(grant), decision: decision.0 }
            }
            state::Status::Admitted { grant, decision, stamp } => Status::Admitted {
                grant: grants.place(grant),
                decision: decision.0,
                entry: stamp.entry.0,
                cycle: stamp.cycle,
            },
            state::Status::Stopping { grant, eviction, stop_by } => Status::Stopping {
                grant: grants.place(grant),
                eviction: eviction.0,
                stop_by: stop_by.map(|time| time.0),
            },
        };
        Self {
            submission: v1::Submission::without_pod_sets(&workload.submission),
            options: SubmissionOption::all_of(&workload.submission),
            pod_sets: pod_sets.place(&workload.submission.pod_sets),
            age: workload.age.0,
            submitted_at: workload.submitted_at.0,
            priority,
            active,
            attempt,
            tries,
            preempted_by: workload.preempted_by.map(|age| age.0),
            since: workload.since.0,
            checkpointed_at: workload.checkpointed_at.map(|time| time.0),
            loss: workload.loss.0,
            status,
        }
    }

    fn restore(&self, pod_sets: &[Arc<[PodSet]>], grants: &[Arc<Grant>]) -> Result<state::Workload, Undecodable> {
        let Self { priority, active, attempt, tries, .. } = *self;
        let status = match self.status {
            Status::Waiting => state::Status::Waiting,
            Status::Claiming { grant, decision } => {
                state::Status::Claiming { grant: shared(grants, grant)?, decision: Seq(decision) }
            }
            Status::Admitted { grant, decision, entry, cycle } => state::Status::Admitted {
                grant: shared(grants, grant)?,
                decision: Seq(decision),
                stamp: Stamp { entry: Seq(entry), cycle },
            },
            Status::Stopping { grant, eviction, stop_by } => state::Status::Stopping {
                grant: shared(grants, grant)?,
                eviction: Seq(eviction),
                stop_by: stop_by.map(Time),
            },
        };
        let submission = self.submission.with_pod_sets(shared(pod_sets, self.pod_sets)?);
        Ok(state::Workload {
            submission: SubmissionOption::complete(submission, &self.options),
            age: Seq(self.age),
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
