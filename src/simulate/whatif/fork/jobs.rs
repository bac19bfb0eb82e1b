//! The live workloads of a fork, matched with their counterparts in the log.

use std::collections::{BTreeSet, HashMap};

use crate::model::{LocalName, Millis, Seq, Time, WorkloadKey};

/// One live workload of a fork.
pub(super) struct ForkJob {
    /// The workload's name in the log.
    pub recorded_name: WorkloadKey,
    /// The workload's name in the fork. It differs if an earlier workload of that name is still live there.
    pub own_name: WorkloadKey,
    /// Whether the workload has been admitted or evicted otherwise than in the log.
    pub has_diverged: bool,
    /// The work that the workload has kept from its earlier runs.
    pub work_done: Millis,
    /// Whether the workload is Admitted.
    pub is_running: bool,
    /// How often the workload has been evicted.
    pub evictions: usize,
    /// How many of the workload's recorded resizes have been played.
    pub resizes: usize,
    /// When a diverged workload next shrinks, finishes, or releases its quota.
    timer: Option<Time>,
}

impl ForkJob {
    /// Ends the present run, of which the workload keeps `progress`.
    pub fn stop(&mut self, progress: Millis) {
        self.is_running = false;
        self.work_done += progress;
        self.evictions += 1;
    }
}

/// A fork's live workloads. Each is known by the event that submitted it in the log.
#[derive(Default)]
pub(super) struct ForkJobs {
    jobs: HashMap<Seq, ForkJob>,
    by_recorded_name: HashMap<WorkloadKey, Seq>,
    by_own_name: HashMap<WorkloadKey, Seq>,
    timers: BTreeSet<(Time, Seq)>,
}

impl ForkJobs {
    /// Adds a workload. It keeps the name that it has in the log, unless that is taken in the fork.
    pub fn add(&mut self, submitted_seq: Seq, recorded_name: &WorkloadKey) -> &mut ForkJob {
        let own_name = if self.by_own_name.contains_key(recorded_name) {
            let unique = LocalName::trusted(format!("{}.event-{submitted_seq}", recorded_name.name()));
            WorkloadKey::new(recorded_name.namespace(), &unique)
        } else {
            recorded_name.clone()
        };
        self.by_recorded_name.insert(recorded_name.clone(), submitted_seq);
        self.by_own_name.insert(own_name.clone(), submitted_seq);
        self.jobs.entry(submitted_seq).or_insert(ForkJob {
            recorded_name: recorded_name.clone(),
            own_name,
            has_diverged: false,
            work_done: Millis::ZERO,
            is_running: false,
            evictions: 0,
            resizes: 0,
            timer: None,
        })
    }

    /// Forgets a workload that has finished, so that its names are free again.
    pub fn remove(&mut self, submitted_seq: Seq) {
        self.set_timer(submitted_seq, None);
        let Some(job) = self.jobs.remove(&submitted_seq) else { return };
        self.by_own_name.remove(&job.own_name);
        if self.by_recorded_name.get(&job.recorded_name) == Some(&submitted_seq) {
            self.by_recorded_name.remove(&job.recorded_name);
        }
    }

    /// The workload that an event submitted, if it is live in the fork.
    pub fn get(&self, submitted_seq: Seq) -> Option<&ForkJob> {
        self.jobs.get(&submitted_seq)
    }

    /// The same as [`Self::get`], for changing the workload.
    pub fn get_mut(&mut self, submitted_seq: Seq) -> Option<&mut ForkJob> {
        self.jobs.get_mut(&submitted_seq)
    }

    /// The workload that last had a name in the log.
    pub fn with_recorded_name(&self, name: &WorkloadKey) -> Option<Seq> {
        self.by_recorded_name.get(name).copied()
    }

    /// The workload that has a name in the fork.
    pub fn with_own_name(&self, name: &WorkloadKey) -> Option<Seq> {
        self.by_own_name.get(name).copied()
    }

    /// Sets or clears the time at which a workload shrinks, finishes or releases its quota.
    pub fn set_timer(&mut self, submitted_seq: Seq, time: Option<Time>) {
        let Some(job) = self.jobs.get_mut(&submitted_seq) else { return };
        if let Some(earlier) = std::mem::replace(&mut job.timer, time) {
            self.timers.remove(&(earlier, submitted_seq));
        }
        if let Some(time) = time {
            self.timers.insert((time, submitted_seq));
        }
    }

    /// When the first timer is due.
    pub fn next_timer(&self) -> Option<Time> {
        self.timers.first().map(|(time, _)| *time)
    }

    /// Takes the workloads whose timers are due by `now`.
    pub fn take_due(&mut self, now: Time) -> Vec<Seq> {
        let later = self.timers.split_off(&(now + Millis(1), Seq(0)));
        std::mem::replace(&mut self.timers, later).into_iter().map(|(_, submitted_seq)| submitted_seq).collect()
    }
}
