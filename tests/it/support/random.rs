//! Random trees and histories, as scenarios. A seed gives the same one every time.

use fairlog::model::{Millis, Time};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{configuration, kueue, merged};

const FLAVORS: [&str; 3] = ["f0", "f1", "f2"];

pub struct Random {
    rng: Rng,
    cohorts: usize,
    queues: usize,
    flavors: usize,
    resources: &'static [&'static str],
    submitted: usize,
}

pub fn scenario(seed: u64, steps: usize) -> Value {
    let mut rng = Rng::with_seed(seed);
    let (cohorts, queues, flavors) = (rng.usize(1..5), rng.usize(2..8), rng.usize(1..=FLAVORS.len()));
    let resources: &[&str] = if rng.u8(..3) == 0 { &["cpu", "gpu"] } else { &["gpu"] };
    Random { rng, cohorts, queues, flavors, resources, submitted: 0 }.scenario(steps)
}

/// Gives most jobs of a scenario a run-time limit, most queues an overtaking limit, and some flavors a drain.
pub fn with_time_limits(seed: u64, mut scenario: Value) -> Value {
    let start: Time = "2026-01-01T00:00:00Z".parse().unwrap();
    let mut rng = Rng::with_seed(seed);
    for step in scenario["steps"].as_array_mut().unwrap() {
        for object in step.get_mut("apply").and_then(Value::as_array_mut).into_iter().flatten() {
            if object["kind"] == "ResourceFlavor" && rng.u8(..4) == 0 {
                object["spec"]["drainFrom"] = json!(start + Millis::MINUTE.times(rng.i64(30..200)));
            }
            if object["kind"] == "ClusterQueue" {
                object["spec"]["overtakingLimit"] = json!(rng.choice([None, Some("0s"), Some("2m"), Some("20m")]));
                object["spec"]["workloadDefaults"]["maxRunTime"] = json!(rng.choice([None, Some("1h"), Some("3h")]));
            }
        }
        for job in step.get_mut("submit").and_then(Value::as_array_mut).into_iter().flatten() {
            job["maxRunTime"] = json!((rng.u8(..8) > 0).then(|| format!("{}m", rng.u32(1..15) << rng.u32(..4))));
        }
    }
    scenario
}

/// Many queues that are alike, in cohorts that are alike, so that shares often tie and most rivals are out of reach.
pub fn crowd(seed: u64, steps: usize) -> Value {
    let mut rng = Rng::with_seed(seed);
    let (cohorts, queues) = (rng.usize(1..4), rng.usize(6..16));
    let mut random = Random { rng, cohorts, queues, flavors: 1, resources: &["gpu"], submitted: 0 };
    let quota = |gpus: usize| json!([{"coveredResources": ["gpu"], "flavors": [{"name": "f0", "resources": [{"name": "gpu", "nominalQuota": gpus}]}]}]);
    let mut objects = vec![random.configuration(), random.flavor(0)];
    objects.push(kueue("Cohort", "root", json!({"resourceGroups": quota(3 * queues)})));
    objects.extend((0..cohorts).map(|cohort| kueue("Cohort", &format!("c{cohort}"), json!({"parentName": "root"}))));
    for queue in 0..queues {
        let preemption =
            json!({"reclaimWithinCohort": "Any", "withinClusterQueue": random.pick(&["Never", "LowerPriority"])});
        let spec = json!({"cohortName": format!("c{}", queue % cohorts), "namespaceSelector": {}, "resourceGroups": quota(0), "preemption": preemption});
        objects.push(kueue("ClusterQueue", &format!("q{queue}"), spec));
    }
    objects.extend((0..queues * 2).map(|local| random.local_queue(local)));
    random.story(
        objects,
        steps,
        |random| json!({"submit": (0..random.rng.usize(..6)).map(|_| random.job()).collect::<Value>()}),
    )
}

/// Long lines in few queues, in which nearly every request is different, while queues come, move and change.
pub fn backlog(seed: u64, steps: usize) -> Value {
    let mut rng = Rng::with_seed(seed);
    let (cohorts, queues, flavors) = (rng.usize(1..4), rng.usize(2..5), rng.usize(1..=2));
    let mut random = Random { rng, cohorts, queues, flavors, resources: &["cpu", "gpu"], submitted: 0 };
    let mut objects = vec![random.configuration()];
    objects.extend((0..flavors).map(|flavor| random.flavor(flavor)));
    objects.extend((0..cohorts).map(|cohort| random.cohort(cohort)));
    // The first queue comes later, which gives the others new ids.
    objects.extend((1..queues).map(|queue| random.queue(queue)));
    objects.extend((0..queues * 2).map(|local| random.local_queue(local)));
    random.story(objects, steps, |random| {
        let mut step = random.step();
        let more: Vec<Value> = (0..random.rng.usize(..10)).map(|_| random.uneven_job()).collect();
        step["submit"].as_array_mut().unwrap().extend(more);
        if random.one_in(3) {
            let change = random.small_change();
            step["apply"] = json!([change]);
        }
        step
    })
}

impl Random {
    fn uneven_job(&mut self) -> Value {
        let mut job = self.job();
        if !self.one_in(4) {
            job["podSets"][0]["requests"]["cpu"] = format!("{}m", self.rng.u32(..3000)).into();
        }
        job
    }

    /// A change that leaves most of the indexes as they are.
    fn small_change(&mut self) -> Value {
        let (queue, local, cohort) =
            (self.rng.usize(..self.queues), self.rng.usize(..self.queues * 2), self.rng.usize(..self.cohorts));
        let metadata = json!({"name": "default", "labels": {"tier": self.pick(&["gold", "gold", "tin"])}});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        let mut selective = self.queue(queue);
        selective["spec"]["namespaceSelector"] = json!({"matchLabels": {"tier": "gold"}});
        let changes = [namespace, selective, self.queue(queue), self.local_queue(local), self.cohort(cohort)];
        self.pick(&changes)
    }

    fn scenario(mut self, steps: usize) -> Value {
        let Self { cohorts, queues, flavors, .. } = self;
        let mut objects = vec![self.configuration()];
        objects.extend((0..flavors).map(|flavor| self.flavor(flavor)));
        objects.extend((0..cohorts).map(|cohort| self.cohort(cohort)));
        objects.extend((0..queues).map(|queue| self.queue(queue)));
        objects.extend((0..queues * 2).map(|local| self.local_queue(local)));
        self.story(objects, steps, Self::step)
    }

    fn story(mut self, objects: Vec<Value>, steps: usize, step: fn(&mut Self) -> Value) -> Value {
        let mut at = 0;
        let later = (0..steps).map(|_| {
            at += self.pick(&[0, 5, 20, 60, 300, 900]);
            merged(json!({"at": format!("{at}s")}), step(&mut self))
        });
        let steps: Vec<Value> = [json!({"at": "0s", "apply": objects})].into_iter().chain(later).collect();
        json!({"steps": steps})
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn one_in(&mut self, n: u8) -> bool {
        self.rng.u8(..n) == 0
    }

    fn configuration(&mut self) -> Value {
        let (last, first) = ("LessThanInitialShare", "LessThanOrEqualToFinalShare");
        let strategies = self.pick(&[json!([first, last]), json!([first, last]), json!([first]), json!([last])]);
        let history = json!({"borrowingHalfLifeTime": self.pick(&["30m", "2h"]), "borrowingSamplingInterval": "5m"});
        let local = json!({"admissionFairSharing": self.one_in(3).then(|| json!({"usageHalfLifeTime": "1h"}))});
        let protection = json!({
            "lostWorkAllowance": self.pick(&["0s", "2m", "20m", "2h"]),
            "preemptionDelay": self.pick(&["0s", "1m", "3m"]),
            "holdAfter": self.pick(&["5m", "30m", "24h"]),
        });
        let remembering = json!({"preemptionStrategies": strategies, "strategy": "HistoricalBorrowing", "historicalBorrowing": history});
        let with_min_run_time = merged(remembering.clone(), json!({"minAdmitDuration": "4m"}));
        let policy = match self.rng.u8(..10) {
            0 => json!({}),
            1 | 2 => json!({"fairSharing": {"preemptionStrategies": strategies}}),
            3 => json!({"fairSharing": {"preemptionStrategies": strategies, "minAdmitDuration": "2m"}}),
            4 => json!({"workProtection": protection}),
            5 => json!({"fairSharing": {"preemptionStrategies": strategies}, "workProtection": protection}),
            6 => json!({"fairSharing": with_min_run_time, "workProtection": {"enable": false}}),
            7 => json!({"fairSharing": with_min_run_time, "workProtection": protection}),
            _ => json!({"fairSharing": remembering, "workProtection": protection}),
        };
        merged(local, configuration(policy))
    }

    fn flavor(&mut self, flavor: usize) -> Value {
        let spec = json!({"nodeLabels": {"kind": FLAVORS[flavor]}, "fairSharing": {"resourceWeights": {"gpu": self.pick(&[1, 1, 4])}}});
        kueue("ResourceFlavor", FLAVORS[flavor], spec)
    }

    fn groups(&mut self, has_parent: bool) -> Value {
        let listed: Vec<&str> =
            FLAVORS[..self.flavors].iter().copied().filter(|flavor| *flavor == "f0" || !self.one_in(4)).collect();
        let resources = self.resources;
        let mut quota = |name: &&str| {
            let nominal = self.pick(&[0, 0, 2, 4, 6]);
            let mut quota = json!({"name": name, "nominalQuota": nominal});
            for (limit, most) in [("borrowingLimit", 8), ("lendingLimit", nominal)] {
                if has_parent && self.one_in(6) {
                    quota[limit] = self.rng.u32(..=most).into();
                }
            }
            quota
        };
        let flavors: Vec<Value> = listed
            .iter()
            .map(|name| json!({"name": name, "resources": resources.iter().map(&mut quota).collect::<Vec<_>>()}))
            .collect();
        json!([{"coveredResources": self.resources, "flavors": flavors}])
    }

    fn weight(&mut self) -> Value {
        json!({"weight": self.pick(&["1", "1", "1", "2", "0.5", "0"])})
    }

    fn cohort(&mut self, cohort: usize) -> Value {
        let mut spec = json!({"resourceGroups": self.groups(cohort > 0), "fairSharing": self.weight()});
        if cohort > 0 {
            spec["parentName"] = format!("c{}", self.rng.usize(..cohort)).into();
        }
        kueue("Cohort", &format!("c{cohort}"), spec)
    }

    fn stop_policy(&mut self) -> &'static str {
        if self.one_in(15) { self.pick(&["Hold", "HoldAndDrain"]) } else { "None" }
    }

    fn queue(&mut self, queue: usize) -> Value {
        let reclaim = self.pick(&["Any", "Any", "Any", "LowerPriority", "Never"]);
        let searches = ["MayStopSearch", "TryNextFlavor"];
        let spec = json!({
            "cohortName": format!("c{}", self.rng.usize(..self.cohorts)),
            "namespaceSelector": {},
            "resourceGroups": self.groups(true),
            "fairSharing": self.weight(),
            "queueingStrategy": self.pick(&["BestEffortFIFO", "BestEffortFIFO", "StrictFIFO"]),
            "preemption": {
                "reclaimWithinCohort": reclaim,
                "withinClusterQueue": self.pick(&["Never", "LowerPriority", "LowerOrNewerEqualPriority"]),
                "borrowWithinCohort": {"policy": if reclaim != "Never" && self.one_in(3) { "LowerPriority" } else { "Never" }},
            },
            "flavorFungibility": {"whenCanBorrow": self.pick(&searches), "whenCanPreempt": self.pick(&searches)},
            "stopPolicy": self.stop_policy(),
            "workloadDefaults": {"checkpointInterval": self.pick(&[None, None, None, Some("2m")])},
            "admissionScope": {"admissionMode": self.pick(&["UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing"])},
        });
        kueue("ClusterQueue", &format!("q{queue}"), spec)
    }

    fn local_queue(&mut self, local: usize) -> Value {
        let spec = json!({"clusterQueue": format!("q{}", local / 2), "stopPolicy": self.stop_policy(), "fairSharing": self.weight()});
        kueue("LocalQueue", &format!("l{local}"), spec)
    }

    fn job(&mut self) -> Value {
        self.submitted += 1;
        let mut pod_set = |name: &str, may_shrink: bool| {
            let requests: serde_json::Map<_, _> =
                self.resources.iter().map(|name| ((*name).into(), self.pick(&[0, 1, 1, 1, 2, 3]).into())).collect();
            let mut pod_set = json!({"name": name, "count": self.pick(&[1, 1, 1, 2, 4]), "requests": requests});
            if may_shrink && self.one_in(8) {
                pod_set["minCount"] = 1.into();
            }
            if self.one_in(8) {
                pod_set["nodeSelector"] = json!({"kind": self.pick(&FLAVORS[..self.flavors])});
            }
            pod_set
        };
        let mut pod_sets = vec![pod_set("a", true), pod_set("b", false)];
        pod_sets.truncate(self.pick(&[1, 1, 1, 1, 2]));
        json!({
            "name": format!("w{}", self.submitted),
            "queue": format!("l{}", self.rng.usize(..self.queues * 2)),
            "priority": self.pick(&[0, 0, 0, 1, 2]),
            "gracePeriod": self.pick(&["0s", "0s", "30s", "10m"]),
            "runFor": self.pick(&["1m", "10m", "40m", "2h"]),
            "checkpointInterval": self.pick(&[None, None, None, Some("30s"), Some("5m")]),
            "podSets": pod_sets,
        })
    }

    fn step(&mut self) -> Value {
        let mut step = json!({});
        if self.one_in(8) {
            let [flavor, cohort, queue, local] =
                [self.flavors, self.cohorts, self.queues, self.queues * 2].map(|count| self.rng.usize(..count));
            let changes = [
                self.configuration(),
                self.flavor(flavor),
                self.cohort(cohort),
                self.queue(queue),
                self.queue(queue),
                self.local_queue(local),
            ];
            step["apply"] = json!([self.pick(&changes)]);
        }
        if self.submitted > 0 && self.one_in(4) {
            step["finish"] = json!([format!("default/w{}", self.rng.usize(1..=self.submitted))]);
        }
        step["submit"] = (0..self.rng.usize(..4)).map(|_| self.job()).collect();
        step
    }
}
