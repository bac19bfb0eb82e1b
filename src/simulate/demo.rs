//! A made-up week of a GPU cluster, in which somebody lowers a cohort's weight by mistake.
//!
//! The week comes from one seeded generator, so a change to the order of the draws makes it another week.

use std::{ops::Range, sync::Arc};

use fastrand::Rng;

use super::script::{Script, ScriptStep, SimulatedJob, nth_uid};
use crate::{
    engine::Origin,
    model::{
        CohortSpec, LabelKey, LabelValue, LocalName, Millis, Object, PodSet, PriorityClassName, ResourceName, Spec,
        Submission, Time, Weighting, WorkloadKey, parse::read_manifests,
    },
};

const CLUSTER: &str = include_str!("../../examples/cluster.yaml");
const SEED: u64 = 7;
const WEEK: Millis = Millis::DAY.times(7);
const MISTAKE_AT: Millis = Millis::HOUR.times(133);
const REPAIR_AT: Millis = Millis::HOUR.times(139);
const SECONDS_PER_HOUR: i64 = 3600;
const SECONDS_PER_DAY: i64 = 86_400;
const GPUS_PER_MACHINE: i64 = 8;

/// The period in which the mistaken weight was in force.
#[derive(Debug, Clone, Copy)]
pub struct DemoIncident {
    /// When the weight was lowered.
    pub from: Time,
    /// When the weight was restored.
    pub to: Time,
}

/// A kind of job that a team submits again and again.
struct JobTemplate {
    team: &'static str,
    name: &'static str,
    per_day: u32,
    /// The sizes from which each job's is drawn.
    gpus: &'static [i64],
    /// The range from which each job's running time is drawn.
    minutes: Range<i64>,
    accelerator: Option<&'static str>,
    priority_class: Option<&'static str>,
}

const fn template(
    team: &'static str,
    name: &'static str,
    per_day: u32,
    gpus: &'static [i64],
    minutes: Range<i64>,
) -> JobTemplate {
    JobTemplate { team, name, per_day, gpus, minutes, accelerator: None, priority_class: None }
}

/// The jobs that arrive at random times on every day.
static DAILY_JOBS: [JobTemplate; 11] = [
    template("vision", "train", 11, &[4, 8, 8], 240..600),
    template("vision", "eval", 40, &[1, 1, 2], 15..80),
    template("speech", "train", 12, &[4, 4, 8], 180..540),
    template("speech", "decode", 30, &[1, 2], 20..90),
    JobTemplate { accelerator: Some("h100"), ..template("language", "pretrain", 3, &[16], 480..900) },
    template("language", "finetune", 14, &[2, 4], 90..300),
    template("search", "rank", 30, &[2, 4, 4], 100..320),
    template("search", "embed", 30, &[1, 2], 30..120),
    template("ads", "retrain", 30, &[2, 4], 90..260),
    template("ads", "calibrate", 20, &[1], 20..60),
    JobTemplate { priority_class: Some("urgent"), ..template("ads", "hotfix", 1, &[4], 30..60) },
];

/// Jobs that arrive at even intervals, between two hours of the week.
struct Burst {
    hours: Range<i64>,
    jobs: JobTemplate,
}

/// One short sweep, and a rush in both departments around the mistake.
static BURSTS: [Burst; 3] = [
    Burst {
        hours: 58..59,
        jobs: JobTemplate { priority_class: Some("sweep"), ..template("vision", "sweep", 2880, &[2], 90..180) },
    },
    Burst { hours: 116..142, jobs: template("speech", "ablation", 130, &[2], 180..300) },
    Burst { hours: 104..142, jobs: template("search", "reindex", 100, &[4], 150..260) },
];

/// The script of the week that ends at `end`, and the incident in it. It is the same week whenever it is played.
pub fn demo_week(end: Time) -> (Script, DemoIncident) {
    let setup = read_manifests(CLUSTER).expect("the demo's manifests are tested").value.into_objects();
    // Starting on a multiple of the sampling interval keeps the samples at the same places in the week.
    let start = (end - WEEK).next_multiple(Millis::MINUTE.times(5));
    let mut rng = Rng::with_seed(SEED);

    let mut steps = Vec::new();
    for (index, (offset, template)) in draw_arrivals(&mut rng).into_iter().enumerate() {
        steps.push(ScriptStep {
            time: start + offset,
            origin: Some(Origin::new(template.team)),
            submit: vec![draw_job(template, index, &mut rng)],
            ..ScriptStep::default()
        });
    }
    let incident = DemoIncident { from: start + MISTAKE_AT, to: start + REPAIR_AT };
    steps.push(set_research_weight(&setup, incident.from, "0.2", "gitops-pipeline", "Tidy up the cohort manifests"));
    steps.push(set_research_weight(&setup, incident.to, "2", "platform-oncall", "Restore the weight of research"));
    steps.sort_by_key(|step| step.time);
    steps.retain(|step| step.time <= end);
    (Script { start, until: Some(end), setup, steps }, incident)
}

/// Every job's template and its time since the start of the week, in order of time.
fn draw_arrivals(rng: &mut Rng) -> Vec<(Millis, &'static JobTemplate)> {
    let mut arrivals = Vec::new();
    for template in &DAILY_JOBS {
        for day in 0..7 {
            for _ in 0..template.per_day {
                // The sum of two draws peaks in the middle of the day.
                let second = rng.i64(0..SECONDS_PER_DAY / 2) + rng.i64(0..SECONDS_PER_DAY / 2);
                arrivals.push((Millis::DAY.times(day) + Millis::SECOND.times(second), template));
            }
        }
    }
    for Burst { hours, jobs } in &BURSTS {
        let interval = SECONDS_PER_DAY as usize / jobs.per_day as usize;
        for second in (hours.start * SECONDS_PER_HOUR..hours.end * SECONDS_PER_HOUR).step_by(interval) {
            arrivals.push((Millis::SECOND.times(second + 7), jobs));
        }
    }
    arrivals.sort_by_key(|(offset, _)| *offset);
    arrivals
}

/// Draws the size and then the running time of the week's job at `index`.
fn draw_job(template: &JobTemplate, index: usize, rng: &mut Rng) -> SimulatedJob {
    let gpus = template.gpus[rng.u32(..template.gpus.len() as u32) as usize];
    let run_for = Millis::MINUTE.times(rng.i64(template.minutes.clone()));

    let label = |key: &str, value: &str| (LabelKey::trusted(key), LabelValue::trusted(value));
    let gpus_per_pod = gpus.min(GPUS_PER_MACHINE);
    let requests = vec![(ResourceName::trusted("nvidia.com/gpu"), gpus_per_pod)];
    let mut pod_set = PodSet::simple((gpus / gpus_per_pod) as u32, requests);
    if let Some(accelerator) = template.accelerator {
        pod_set.placement.node_selector = [label("accelerator", accelerator)].into();
    }
    let key = WorkloadKey::new(template.team, &LocalName::trusted(format!("{}-{}", template.name, index + 1)));
    let submission = Submission {
        priority_class_name: template.priority_class.map(PriorityClassName::trusted),
        labels: [label("project", template.name)].into(),
        ..Submission::plain(key, nth_uid(index), LocalName::trusted("main"), [pod_set].into())
    };
    SimulatedJob { submission: Arc::new(submission), run_for: Some(run_for) }
}

/// The step in which `actor` applies the cohort `research` with another fair-sharing weight.
fn set_research_weight(setup: &[Object], time: Time, weight: &str, actor: &str, message: &str) -> ScriptStep {
    let fair_sharing = Weighting { weight: weight.parse().expect("the demo's weights are quantities") };
    let mut apply = Vec::new();
    for object in setup {
        if let Spec::Cohort(spec) = &object.spec
            && &*object.key.name == "research"
        {
            let spec = CohortSpec { fair_sharing, ..CohortSpec::clone(spec) };
            apply.push(Object { key: object.key.clone(), spec: Spec::Cohort(Arc::new(spec)) });
        }
    }
    let origin = Origin { message: Some(message.into()), ..Origin::new(actor) };
    ScriptStep { time, origin: Some(origin), apply, ..ScriptStep::default() }
}
