//! Timed inputs, whether they come from a scenario, a trace or the demo.

use std::{collections::BTreeSet, sync::Arc};

use uuid::Uuid;

use crate::{
    engine::Origin,
    model::{Millis, Object, Submission, Time, WorkloadKey},
};

/// 2026-01-01T00:00:00Z.
pub(super) const DEFAULT_START: Time = Time(1_767_225_600_000);

#[derive(Debug, Clone)]
pub struct Script {
    pub start: Time,
    /// Without it, play goes on until no step, timed run or grace period is left.
    pub until: Option<Time>,
    /// Applied at the start, before the first step.
    pub setup: Vec<Object>,
    /// In order of time.
    pub steps: Vec<ScriptStep>,
}

/// Its three parts are taken in order, with no scheduling between them.
#[derive(Debug, Clone, Default)]
pub struct ScriptStep {
    pub time: Time,
    /// Where it stands in its file.
    pub line: Option<u32>,
    /// By default, `simulation`.
    pub origin: Option<Origin>,
    pub apply: Vec<Object>,
    pub finish: Vec<WorkloadKey>,
    pub submit: Vec<SimulatedJob>,
}

#[derive(Debug, Clone)]
pub struct SimulatedJob {
    pub submission: Arc<Submission>,
    /// It finishes by itself after this much running time.
    pub run_for: Option<Millis>,
}

impl Script {
    /// Adds objects to the setup. They replace those of the same name that the script applies at its start.
    pub fn with_objects(mut self, objects: &[Object]) -> Self {
        let keys: BTreeSet<_> = objects.iter().map(|object| &object.key).collect();
        let opening = self.steps.iter_mut().take_while(|step| step.time == self.start).map(|step| &mut step.apply);
        opening.chain([&mut self.setup]).for_each(|applied| applied.retain(|object| !keys.contains(&object.key)));
        self.setup.extend_from_slice(objects);
        self
    }
}

/// The uid of a script's nth workload. It looks random, and is the same in every run.
pub(super) fn nth_uid(n: usize) -> Uuid {
    let mut bytes = [0; 16];
    blake3::Hasher::new().update(&(n as u64).to_le_bytes()).finalize_xof().fill(&mut bytes);
    uuid::Builder::from_custom_bytes(bytes).into_uuid()
}
