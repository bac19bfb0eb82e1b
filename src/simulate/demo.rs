//! A made-up week of a GPU cluster, with an incident in it.

use std::sync::Arc;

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

/// When the mistaken weight was in force.
#[derive(Debug, Clone, Copy)]
pub struct DemoIncident {
    pub from: Time,
    pub to: Time,
}

/// A kind of job that a team keeps sending.
struct Habit {
    team: &'static str,
    name: &'static str,
    per_day: u32,
    gpus: &'static [i64],
    minutes: std::ops::Range<i64>,
    accelerator: Option<&'static str>,
    class: Option<&'static str>,
}

const fn habit(
    team: &'static str,
    name: &'static str,
    per_day: u32,
    gpus: &'static [i64],
    minutes: std::ops::Range<i64>,
) -> Habit {
    Habit { team, name, per_day, gpus, minutes, accelerator: None, class: None }
}

const HABITS: [Habit; 11] = [
    habit("vision", "train", 11, &[4, 8, 8], 240..600),
    habit("vision", "eval", 40, &[1, 1, 2], 15..80),
    habit("speech", "train", 12, &[4, 4, 8], 180..540),
    habit("speech", "decode", 30, &[1, 2], 20..90),
    Habit { accelerator: Some("h100"), ..habit("language", "pretrain", 3, &[16], 480..900) },
    habit("language", "finetune", 14, &[2, 4], 90..300),
    habit("search", "rank", 30, &[2, 4, 4], 100..320),
    habit("search", "embed", 30, &[1, 2], 30..120),
    habit("ads", "retrain", 30, &[2, 4], 90..260),
    habit("ads", "calibrate", 20, &[1], 20..60),
    Habit { class: Some("urgent"), ..habit("ads", "hotfix", 1, &[4], 30..60) },
];
/// Jobs that come evenly between two hours of the week: one burst, and a rush in both departments around the mistake.
const RUSHES: [(Habit, std::ops::Range<i64>); 3] = [
    (Habit { class: Some("sweep"), ..habit("vision", "sweep", 2880, &[2], 90..180) }, 58..59),
    (habit("speech", "ablation", 130, &[2], 180..300), 116..142),
    (habit("search", "reindex", 100, &[4], 150..260), 104..142),
];

/// The week that ends at `end`. It is the same week whenever it is played.
pub fn demo_week(end: Time) -> (Script, DemoIncident) {
    let setup = read_manifests(CLUSTER).expect("the demo's manifests are tested").value.into_objects();
    // Starting on a multiple of the sampling interval keeps the samples at the same places in the story.
    let start = (end - WEEK).next_multiple(Millis::MINUTE.times(5));
    let mut rng = Rng::with_seed(SEED);
    let mut arrivals: Vec<(Millis, &Habit)> = Vec::new();
    for habit in &HABITS {
        for day in 0..7 {
            // The sum of two draws peaks in the middle of each day.
            let mut moment = || Millis::DAY.times(day) + Millis::SECOND.times(rng.i64(0..43_200) + rng.i64(0..43_200));
            arrivals.extend((0..habit.per_day).map(|_| (moment(), habit)));
        }
    }
    for (habit, hours) in &RUSHES {
        let seconds = (hours.start * 3600..hours.end * 3600).step_by(86_400 / habit.per_day as usize);
        arrivals.extend(seconds.map(|second| (Millis::SECOND.times(second + 7), habit)));
    }
    arrivals.sort_by_key(|(at, _)| *at);

    let submit = |(n, (at, habit)): (usize, (Millis, &Habit))| ScriptStep {
        time: start + at,
        origin: Some(Origin::new(habit.team)),
        submit: vec![job(habit, n, &mut rng)],
        ..ScriptStep::default()
    };
    let mut steps: Vec<ScriptStep> = arrivals.into_iter().enumerate().map(submit).collect();
    let incident = DemoIncident { from: start + MISTAKE_AT, to: start + REPAIR_AT };
    steps.push(reweigh(&setup, incident.from, "0.2", "gitops-pipeline", "Tidy up the cohort manifests"));
    steps.push(reweigh(&setup, incident.to, "2", "platform-oncall", "Restore the weight of research"));
    steps.sort_by_key(|step| step.time);
    steps.retain(|step| step.time <= end);
    (Script { start, until: Some(end), setup, steps }, incident)
}

fn job(habit: &Habit, n: usize, rng: &mut Rng) -> SimulatedJob {
    let gpus = habit.gpus[rng.u32(..habit.gpus.len() as u32) as usize];
    let per_pod = gpus.min(8);
    let mut pod_set = PodSet::simple((gpus / per_pod) as u32, vec![(ResourceName::trusted("nvidia.com/gpu"), per_pod)]);
    let label = |key: &str, value: &str| (LabelKey::trusted(key), LabelValue::trusted(value));
    pod_set.placement.node_selector.extend(habit.accelerator.map(|accelerator| label("accelerator", accelerator)));
    let key = WorkloadKey::new(habit.team, &LocalName::trusted(format!("{}-{}", habit.name, n + 1)));
    let submission = Submission {
        priority_class_name: habit.class.map(PriorityClassName::trusted),
        labels: [label("project", habit.name)].into(),
        ..Submission::plain(key, nth_uid(n), LocalName::trusted("main"), [pod_set].into())
    };
    SimulatedJob {
        submission: Arc::new(submission),
        run_for: Some(Millis::MINUTE.times(rng.i64(habit.minutes.clone()))),
    }
}

fn reweigh(setup: &[Object], time: Time, weight: &str, actor: &str, message: &str) -> ScriptStep {
    let fair_sharing = Weighting { weight: weight.parse().expect("the demo's weights are quantities") };
    let apply = setup.iter().filter(|object| &*object.key.name == "research").filter_map(|object| match &object.spec {
        Spec::Cohort(spec) => Some(Object {
            key: object.key.clone(),
            spec: Spec::Cohort(Arc::new(CohortSpec { fair_sharing, ..(**spec).clone() })),
        }),
        _ => None,
    });
    ScriptStep {
        time,
        origin: Some(Origin { message: Some(message.into()), ..Origin::new(actor) }),
        apply: apply.collect(),
        ..ScriptStep::default()
    }
}
