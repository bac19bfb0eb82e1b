//! How work that reads the log for seconds or minutes keeps out of the writer's way.
//!
//! The lowest priority is not enough: Linux lets even such a thread finish its slice, some milliseconds in which a
//! write may be waiting for that core. So it leaves one core alone, and offers up its own as it reads.

use std::time::{Duration, Instant};

use rustix::{
    process::{getpriority_process, setpriority_process},
    thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity},
};

const LOWEST_PRIORITY: i32 = 19;
const LONGEST_TURN: Duration = Duration::from_micros(100);

/// For this thread, and for those that it starts.
pub fn give_way() {
    be_nice(LOWEST_PRIORITY);
    let Some(mut cores) = sched_getaffinity(None).ok().filter(|cores| cores.count() > 1) else { return };
    (0..CpuSet::MAX_CPU).find(|core| cores.is_set(*core)).into_iter().for_each(|first| cores.unset(first));
    let _ = sched_setaffinity(None, &cores);
}

pub fn be_nice(nice: i32) {
    let _ = setpriority_process(Some(gettid()), nice);
}

/// Since when it has had its core, if this thread gives way.
pub(super) struct Pace(Option<Instant>);

impl Pace {
    pub fn of_this_thread() -> Self {
        Self((getpriority_process(Some(gettid())) == Ok(LOWEST_PRIORITY)).then(Instant::now))
    }

    pub fn step(&mut self) {
        if let Some(since) = self.0.as_mut().filter(|since| since.elapsed() > LONGEST_TURN) {
            std::thread::yield_now();
            *since = Instant::now();
        }
    }
}
