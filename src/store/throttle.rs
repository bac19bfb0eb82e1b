//! Keeps work that reads the log for seconds or minutes out of the writer's way.
//!
//! The lowest priority is not enough: Linux lets even such a thread finish its time slice, some milliseconds in which a
//! write may be waiting for that core. So a thread that calls [`throttle_this_thread`] also leaves one core alone, and yields its own
//! core at short intervals while it reads the log.
//!
//! The thread's nice value is the switch: each loop over the log asks for it once, and yields only at the lowest priority.
//! Unlike a thread-local flag, a nice value is inherited, so the threads that throttled work starts are throttled too.

use std::time::{Duration, Instant};

use rustix::{
    process::{getpriority_process, setpriority_process},
    thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity},
};

/// The nice value of the lowest priority.
const LOWEST_PRIORITY: i32 = 19;
/// How long a throttled thread reads before it yields.
const YIELD_INTERVAL: Duration = Duration::from_micros(100);

/// Throttles the calling thread, and any thread that it starts, for good.
///
/// An unprivileged thread may not raise its priority again, so call this only on a thread that was started for the work.
pub fn throttle_this_thread() {
    set_nice(LOWEST_PRIORITY);
    leave_one_core_free();
}

/// Sets the nice value of the calling thread. A refusal is ignored, because it only costs latency.
pub fn set_nice(nice: i32) {
    let _ = setpriority_process(Some(gettid()), nice);
}

/// Keeps the calling thread off the first of its cores, unless that is its only one.
fn leave_one_core_free() {
    let Ok(mut cores) = sched_getaffinity(None) else { return };
    if cores.count() <= 1 {
        return;
    }
    if let Some(first) = (0..CpuSet::MAX_CPU).find(|core| cores.is_set(*core)) {
        cores.unset(first);
    }
    let _ = sched_setaffinity(None, &cores);
}

/// Makes a loop over the log yield its core regularly, if its thread has the priority that [`throttle_this_thread`] sets.
pub(super) struct Throttle {
    /// When the loop began or last yielded. `None` on a thread that is not throttled.
    running_since: Option<Instant>,
}

impl Throttle {
    /// A throttle for a loop that runs on the calling thread.
    pub fn for_this_thread() -> Self {
        let is_throttled = getpriority_process(Some(gettid())) == Ok(LOWEST_PRIORITY);
        Self { running_since: is_throttled.then(Instant::now) }
    }

    /// Yields the core if the loop has held it for long enough. Call it once in each round.
    pub fn yield_if_due(&mut self) {
        if self.running_since.is_some_and(|since| since.elapsed() > YIELD_INTERVAL) {
            std::thread::yield_now();
            self.running_since = Some(Instant::now());
        }
    }
}
