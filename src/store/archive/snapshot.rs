//! The bytes of a state. They are a projection, so they may change with the chapters' version.

use std::sync::Arc;

use bincode::{BorrowDecode, Encode};

use crate::{
    model::{Area, Demand, LevelName, LocalQueueKey, PoolName, ResourceName, Seq, Time},
    state::{self, Consumed, Image, LevelState, Memory, PoolState, Stamp},
    store::format::{self, Undecodable, v1},
};

#[derive(Encode, BorrowDecode)]
struct Snapshot<'a> {
    seq: u64,
    time: i64,
    started: i64,
    sampled: Option<i64>,
    mode: v1::LogMode,
    objects: Vec<v1::Object<'a>>,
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
    age: u64,
    submitted_at: i64,
    priority: i32,
    active: bool,
    attempt: u32,
    tries: u32,
    preempted_by: Option<u64>,
    since: i64,
    status: Status<'a>,
}

#[derive(Encode, BorrowDecode)]
enum Status<'a> {
    Waiting,
    Claiming { grant: v1::Grant<'a>, decision: u64 },
    Admitted { grant: v1::Grant<'a>, decision: u64, entry: u64, cycle: u32 },
    Stopping { grant: v1::Grant<'a>, eviction: u64, stop_by: Option<i64> },
}

pub(super) fn encode(image: &Image) -> Vec<u8> {
    let memories = image.memories.iter().map(|((node, pair), memory)| {
        (node.into(), pair.into(), memory.history, memory.area.usage, memory.area.borrowing)
    });
    format::encode(&Snapshot {
        seq: image.seq.0,
        time: image.time.0,
        started: image.started.0,
        sampled: image.sampled.map(|time| time.0),
        mode: image.mode.into(),
        objects: image.objects.iter().map(Into::into).collect(),
        workloads: image.workloads.iter().map(Into::into).collect(),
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
    Ok(Image {
        seq: Seq(snapshot.seq),
        time: Time(snapshot.time),
        started: Time(snapshot.started),
        sampled: snapshot.sampled.map(Time),
        mode: snapshot.mode.into(),
        objects: Arc::new(snapshot.objects.into_iter().map(TryInto::try_into).collect::<Result<_, _>>()?),
        workloads: snapshot.workloads.into_iter().map(TryInto::try_into).collect::<Result<_, _>>()?,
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

impl<'a> From<&'a state::Workload> for Workload<'a> {
    fn from(workload: &'a state::Workload) -> Self {
        let state::Workload { priority, active, attempt, tries, .. } = *workload;
        let status = match &workload.status {
            state::Status::Waiting => Status::Waiting,
            state::Status::Claiming { grant, decision } => {
                Status::Claiming { grant: grant.into(), decision: decision.0 }
            }
            state::Status::Admitted { grant, decision, stamp } => {
                Status::Admitted { grant: grant.into(), decision: decision.0, entry: stamp.entry.0, cycle: stamp.cycle }
            }
            state::Status::Stopping { grant, eviction, stop_by } => {
                Status::Stopping { grant: grant.into(), eviction: eviction.0, stop_by: stop_by.map(|time| time.0) }
            }
        };
        let (submission, preempted_by) = ((&*workload.submission).into(), workload.preempted_by.map(|age| age.0));
        let (age, submitted_at, since) = (workload.age.0, workload.submitted_at.0, workload.since.0);
        Self { submission, age, submitted_at, priority, active, attempt, tries, preempted_by, since, status }
    }
}

impl TryFrom<Workload<'_>> for state::Workload {
    type Error = Undecodable;

    fn try_from(stored: Workload<'_>) -> Result<Self, Undecodable> {
        let Workload { priority, active, attempt, tries, .. } = stored;
        let status = match stored.status {
            Status::Waiting => state::Status::Waiting,
            Status::Claiming { grant, decision } => {
                state::Status::Claiming { grant: grant.into(), decision: Seq(decision) }
            }
            Status::Admitted { grant, decision, entry, cycle } => state::Status::Admitted {
                grant: grant.into(),
                decision: Seq(decision),
                stamp: Stamp { entry: Seq(entry), cycle },
            },
            Status::Stopping { grant, eviction, stop_by } => {
                state::Status::Stopping { grant: grant.into(), eviction: Seq(eviction), stop_by: stop_by.map(Time) }
            }
        };
        let (submission, preempted_by) = (stored.submission.try_into()?, stored.preempted_by.map(Seq));
        let (age, submitted_at, since) = (Seq(stored.age), Time(stored.submitted_at), Time(stored.since));
        Ok(Self { submission, age, submitted_at, priority, active, attempt, tries, preempted_by, since, status })
    }
}
