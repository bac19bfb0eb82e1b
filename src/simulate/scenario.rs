//! Reads a scenario: a YAML or JSON file of timed steps.

use std::{collections::HashSet, sync::Arc};

use super::script::{DEFAULT_START, Script, ScriptStep, SimulatedJob, nth_uid};
use crate::model::{
    Millis, PodCounts, Time, WorkloadKey,
    parse::{
        Checked, Field, Fields, MAX_POD_SETS, Manifests, Problems, SubmissionDefaults, read_sole_document,
        read_submission, unlimited_documents,
    },
};

/// The most steps in a scenario, and the most submissions or finishes in a step.
const MAX_ITEMS: usize = 2_000_000;

/// Reads a scenario into a script, or reports all of its problems.
pub fn read_scenario(text: &str) -> Result<Checked<Script>, Problems> {
    read_sole_document(&unlimited_documents(text)?, |root| {
        if root.peek(&["kind"]).is_some() {
            return root.refuse("this is a manifest; give a scenario or a trace, and pass manifests with -f");
        }
        root.fields(read_script)
    })
}

fn read_script(fields: &mut Fields<'_, '_>) -> Option<Script> {
    let start = fields.parse("start").unwrap_or(DEFAULT_START);
    let mut reader = StepReader { start, last_step_time: start, submitted: HashSet::new(), submission_count: 0 };
    let steps = fields
        .require("steps")
        .map(|steps| steps.list(0, MAX_ITEMS, |step| step.fields(|fields| reader.read_step(fields))));
    let until = fields.get("until").and_then(|field| reader.read_until(&field));
    Some(Script { start, until, setup: Vec::new(), steps: steps? })
}

/// Reads the steps in order, and checks each against the ones before it.
struct StepReader {
    start: Time,
    last_step_time: Time,
    submitted: HashSet<WorkloadKey>,
    submission_count: usize,
}

impl StepReader {
    fn read_step(&mut self, fields: &mut Fields<'_, '_>) -> Option<ScriptStep> {
        let time = fields.require("at").and_then(|field| self.read_step_time(&field));
        let mut manifests = Manifests::default();
        if let Some(field) = fields.get("apply") {
            manifests.read(field);
        }
        let finish = fields.list("finish", MAX_ITEMS, |field| self.read_submitted_key(&field));
        let resize = fields.list("resize", MAX_ITEMS, |field| field.fields(|fields| self.read_resize(fields)));
        let submit = fields.list("submit", MAX_ITEMS, |field| self.read_job(&field));
        let boost = fields.list("boost", MAX_ITEMS, |field| field.fields(|fields| self.read_boost(fields)));
        Some(ScriptStep {
            time: time?,
            line: Some(fields.whole().line()),
            origin: None,
            apply: manifests.into_objects(),
            finish,
            resize,
            submit,
            boost,
        })
    }

    fn read_step_time(&mut self, field: &Field<'_>) -> Option<Time> {
        let time = self.start + field.parse::<Millis>()?;
        if time < self.last_step_time {
            let previous = self.last_step_time - self.start;
            return field.refuse(format_args!("this is before the step above, at {previous}; put the steps in order"));
        }
        self.last_step_time = time;
        Some(time)
    }

    fn read_until(&self, field: &Field<'_>) -> Option<Time> {
        let until = self.start + field.parse::<Millis>()?;
        if until < self.last_step_time {
            let last = self.last_step_time - self.start;
            return field.refuse(format_args!("this is before the last step, at {last}; raise it, or remove it"));
        }
        Some(until)
    }

    fn read_submitted_key(&self, field: &Field<'_>) -> Option<WorkloadKey> {
        let key = field.parse_with(WorkloadKey::or_default_namespace)?;
        if !self.submitted.contains(&key) {
            return field.refuse(format_args!("no earlier step submits {key}; check its namespace and name"));
        }
        Some(key)
    }

    fn read_resize(&self, fields: &mut Fields<'_, '_>) -> Option<(WorkloadKey, PodCounts)> {
        let key = fields.require("workload").and_then(|field| self.read_submitted_key(&field));
        let counts = fields.require("counts")?.map(MAX_POD_SETS, |_, count| count.integer(0, u32::MAX));
        Some((key?, counts))
    }

    fn read_boost(&self, fields: &mut Fields<'_, '_>) -> Option<(WorkloadKey, Millis)> {
        let key = fields.require("workload").and_then(|field| self.read_submitted_key(&field));
        let duration = fields.required("duration")?;
        Some((key?, duration))
    }

    fn read_job(&mut self, field: &Field<'_>) -> Option<SimulatedJob> {
        self.submission_count += 1;
        // The key is noted even if the rest is wrong, so that a later finish is not reported as a second problem.
        if let Some(key) = peek_workload_key(field) {
            self.submitted.insert(key);
        }
        let defaults = SubmissionDefaults { uid: nth_uid(self.submission_count), grace_period: Millis::ZERO };
        field.fields(|fields| {
            let run_for = fields.parse("runFor");
            let submission = read_submission(fields, defaults)?;
            Some(SimulatedJob { submission: Arc::new(submission), run_for })
        })
    }
}

/// The key that a submission names, read without reporting any problem.
fn peek_workload_key(submission: &Field<'_>) -> Option<WorkloadKey> {
    let namespace = submission.peek(&["namespace"]).filter(|namespace| !namespace.is_empty());
    let name = submission.peek(&["name"]);
    let segments: Vec<_> = namespace.into_iter().chain(name).collect();
    WorkloadKey::or_default_namespace(&segments.join("/")).ok()
}
