//! Reads scenario files.

use std::{collections::HashSet, sync::Arc};

use super::script::{DEFAULT_START, Script, ScriptStep, SimulatedJob, nth_uid};
use crate::model::{
    Millis, Time, WorkloadKey,
    parse::{Checked, Field, Fields, Manifests, Problems, SubmissionDefaults, read_one, read_submission},
};

const MAX_ITEMS: usize = 2_000_000;

pub fn read_scenario(text: &str) -> Result<Checked<Script>, Problems> {
    read_one(text, |root| {
        if root.peek(&["kind"]).is_some() {
            return root.refuse("this is a manifest; give a scenario or a trace, and pass manifests with -f");
        }
        root.fields(script)
    })
}

fn script(fields: &mut Fields<'_, '_>) -> Option<Script> {
    let start = fields.parse("start").unwrap_or(DEFAULT_START);
    let mut reader = Reader { start, latest: start, submitted: HashSet::new(), count: 0 };
    let steps =
        fields.require("steps").map(|steps| steps.list(0, MAX_ITEMS, |step| step.fields(|fields| reader.step(fields))));
    let until = fields.get("until").and_then(|field| match start + field.parse::<Millis>()? {
        until if until >= reader.latest => Some(until),
        _ => field
            .refuse(format_args!("this is before the last step, at {}; raise it, or remove it", reader.latest - start)),
    });
    Some(Script { start, until, setup: Vec::new(), steps: steps? })
}

struct Reader {
    start: Time,
    latest: Time,
    submitted: HashSet<WorkloadKey>,
    count: usize,
}

impl Reader {
    fn step(&mut self, fields: &mut Fields<'_, '_>) -> Option<ScriptStep> {
        let time = fields.require("at").and_then(|field| match self.start + field.parse::<Millis>()? {
            time if time >= self.latest => Some(time),
            _ => field.refuse(format_args!(
                "this is before the step above, at {}; put the steps in order",
                self.latest - self.start
            )),
        });
        self.latest = time.unwrap_or(self.latest);
        let mut manifests = Manifests::default();
        fields.get("apply").into_iter().for_each(|field| manifests.read(field));
        let finish = fields.list("finish", MAX_ITEMS, |field| self.finish(&field));
        let submit = fields.list("submit", MAX_ITEMS, |field| self.job(&field));
        Some(ScriptStep {
            time: time?,
            line: Some(fields.whole().line()),
            origin: None,
            apply: manifests.into_objects(),
            finish,
            submit,
        })
    }

    fn finish(&self, field: &Field<'_>) -> Option<WorkloadKey> {
        match field.parse_with(WorkloadKey::or_default_namespace)? {
            key if self.submitted.contains(&key) => Some(key),
            key => field.refuse(format_args!("no earlier step submits {key}; check its namespace and name")),
        }
    }

    fn job(&mut self, field: &Field<'_>) -> Option<SimulatedJob> {
        self.count += 1;
        // Noted even if the body is wrong, so that its finish is not reported too.
        let key = [field.peek(&["namespace"]).filter(|namespace| !namespace.is_empty()), field.peek(&["name"])];
        self.submitted
            .extend(WorkloadKey::or_default_namespace(&key.into_iter().flatten().collect::<Vec<_>>().join("/")));
        field.fields(|fields| {
            let run_for = fields.parse("runFor");
            let submission =
                read_submission(fields, SubmissionDefaults { uid: nth_uid(self.count), grace_period: Millis::ZERO })?;
            Some(SimulatedJob { submission: Arc::new(submission), run_for })
        })
    }
}
