//! Timed inputs, whether they come from a scenario, a trace or the demo.

use std::{collections::BTreeSet, sync::Arc};

use uuid::Uuid;

use crate::{
    engine::Origin,
    model::{Millis, Object, PodCounts, Submission, Time, WorkloadKey},
};

/// When a script starts if its source does not say: 2026-01-01T00:00:00Z.
pub(super) const DEFAULT_START: Time = Time(1_767_225_600_000);

/// All the input of one simulation.
#[derive(Debug, Clone)]
pub struct Script {
    /// When the simulation begins.
    pub start: Time,
    /// When the simulation ends. With `None`, it goes on until no step, timed run or grace period is left.
    pub until: Option<Time>,
    /// The objects that are applied at the start, before the first step.
    pub setup: Vec<Object>,
    /// The steps, in order of time.
    pub steps: Vec<ScriptStep>,
}

/// The input at one moment. `apply`, `finish`, `resize`, `submit` and `boost` take effect in that order, with no scheduling
/// between them.
#[derive(Debug, Clone, Default)]
pub struct ScriptStep {
    /// When the step happens.
    pub time: Time,
    /// The step's line in its scenario file, for error messages.
    pub line: Option<u32>,
    /// Who the log says took the step. By default, `simulation`.
    pub origin: Option<Origin>,
    /// The objects to apply.
    pub apply: Vec<Object>,
    /// The workloads to finish.
    pub finish: Vec<WorkloadKey>,
    /// The workloads to shrink, each with the pods that it still needs.
    pub resize: Vec<(WorkloadKey, PodCounts)>,
    /// The workloads to submit.
    pub submit: Vec<SimulatedJob>,
    /// The workloads to boost, each with the length of its boost.
    pub boost: Vec<(WorkloadKey, Millis)>,
}

/// A workload to submit, and how long it runs.
#[derive(Debug, Clone)]
pub struct SimulatedJob {
    /// The workload.
    pub submission: Arc<Submission>,
    /// The running time after which the workload finishes by itself. With `None`, only a step finishes it.
    pub run_for: Option<Millis>,
}

impl Script {
    /// Adds objects to the setup. They replace those of the same name that the script applies at its start.
    pub fn with_objects(mut self, objects: &[Object]) -> Self {
        let replaced: BTreeSet<_> = objects.iter().map(|object| &object.key).collect();
        let is_kept = |object: &Object| !replaced.contains(&object.key);
        for step in self.steps.iter_mut().take_while(|step| step.time == self.start) {
            step.apply.retain(is_kept);
        }
        self.setup.retain(is_kept);
        self.setup.extend_from_slice(objects);
        self
    }
}

/// The uid of a script's nth workload, which looks random and is the same in every run.
pub(super) fn nth_uid(n: usize) -> Uuid {
    let mut bytes = [0; 16];
    blake3::Hasher::new().update(&(n as u64).to_le_bytes()).finalize_xof().fill(&mut bytes);
    uuid::Builder::from_custom_bytes(bytes).into_uuid()
}
