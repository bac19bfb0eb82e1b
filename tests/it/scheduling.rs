//! Rules that the conformance cases do not reach, each as a story.

use serde_json::{Value, json};

use crate::support::*;

fn wait() -> Value {
    json!({})
}

#[test]
fn a_lender_gets_its_gpus_back_once_the_borrower_has_stopped_and_nobody_else_gets_them() {
    play(
        lab(0, &[("vision", 4), ("speech", 4)], &[]),
        &[
            ("0s", submit("vision/sweep", 8, json!({"gracePeriod": "30s"})), &["vision/sweep"]),
            ("10m", submit("speech/train", 4, json!({})), &[]),
            ("10m10s", submit("vision/urgent", 8, json!({"priority": 100})), &[]),
            ("10m29s", wait(), &[]),
            ("10m30s", wait(), &["speech/train"]),
        ],
    );
}

#[test]
fn required_node_affinity_rules_flavors_out() {
    let flavor = |name: &str, memory: &str| {
        kueue("ResourceFlavor", name, json!({"nodeLabels": {"model": name, "memory": memory}}))
    };
    let objects = lab(
        0,
        &[("t", 0)],
        &[
            flavor("a100", "40"),
            flavor("h100", "80"),
            queue("t", 0, json!({"resourceGroups": gpus(&[("a100", 9), ("h100", 9)])})),
        ],
    );
    let term = |key: &str, operator: &str, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    for (terms, flavor) in [
        (json!([term("model", "In", &["h100"])]), json!("h100")),
        (json!([term("model", "NotIn", &["a100"])]), json!("h100")),
        (json!([term("memory", "Gt", &["40"])]), json!("h100")),
        (json!([term("zone", "In", &["west"])]), json!("a100")),
        (json!([term("model", "In", &["t4"]), term("memory", "Lt", &["50"])]), json!("a100")),
        (json!([term("model", "DoesNotExist", &[])]), Value::Null),
    ] {
        let affinity =
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
        let step = submit("t/w", 1, json!({"podSets": [{"requests": {GPU: 1}, "affinity": affinity}]}));
        let lines = play(objects.clone(), &[("0s", step, if flavor.is_null() { &[] } else { &["t/w"] })]);
        assert_eq!(lines[0]["admitted"]["t/w"][0]["flavors"][GPU], flavor, "{terms}");
    }
}

#[test]
fn the_older_gate_makes_a_queue_that_avoids_borrowing_preempt_first() {
    let fungibility = json!({"whenCanBorrow": "TryNextFlavor", "whenCanPreempt": "TryNextFlavor"});
    let spec = json!({"resourceGroups": gpus(&[("a100", 4), ("h100", 0)]), "flavorFungibility": fungibility, "preemption": {"withinClusterQueue": "LowerPriority"}});
    let pool = kueue("Cohort", "lab", json!({"resourceGroups": gpus(&[("h100", 4)])}));
    for (gate, flavor) in [(false, "h100"), (true, "a100")] {
        let gates = configuration(json!({"featureGates": {"FlavorFungibilityImplicitPreferenceDefault": gate}}));
        let objects = lab(
            0,
            &[("t", 0)],
            &[gates, kueue("ResourceFlavor", "h100", json!({})), pool.clone(), queue("t", 0, spec.clone())],
        );
        let lines = play(
            objects,
            &[
                ("0s", submit("t/low", 4, json!({})), &["t/low"]),
                ("1m", submit("t/high", 4, json!({"priority": 1})), &["t/high", "t/low"]),
            ],
        );
        assert_eq!(lines[1]["admitted"]["t/high"][0]["flavors"][GPU], flavor);
    }
}

#[test]
fn a_namespace_is_served_while_its_labels_match() {
    let namespace = |tier: &str| json!({"apply": [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "t", "labels": {"tier": tier}}}]});
    play(
        lab(0, &[("t", 0)], &[queue("t", 4, json!({"namespaceSelector": {"matchLabels": {"tier": "gold"}}}))]),
        &[
            ("0s", submit("t/w", 1, json!({})), &[]),
            ("1m", namespace("silver"), &[]),
            ("2m", namespace("gold"), &["t/w"]),
        ],
    );
}

#[test]
fn a_new_value_of_a_priority_class_reaches_its_workloads() {
    let class = |value: i32| json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "WorkloadPriorityClass", "metadata": {"name": "c"}, "value": value});
    play(
        lab(
            0,
            &[("t", 0)],
            &[class(-1), queue("t", 4, json!({"preemption": {"withinClusterQueue": "LowerPriority"}}))],
        ),
        &[
            ("0s", submit("t/plain", 4, json!({})), &["t/plain"]),
            ("1m", submit("t/classy", 4, json!({"priorityClassName": "c"})), &["t/plain"]),
            ("2m", json!({"apply": [class(5)]}), &["t/classy"]),
        ],
    );
}

#[test]
fn excluded_resources_are_not_asked_for() {
    let step = submit("t/w", 1, json!({"podSets": [{"requests": {GPU: 1, "example.com/licence": 1}}]}));
    let exclude = configuration(json!({"resources": {"excludeResourcePrefixes": ["example.com/"]}}));
    play(lab(0, &[("t", 4)], &[]), &[("0s", step, &[]), ("1m", json!({"apply": [exclude]}), &["t/w"])]);
}

#[test]
fn a_cycle_of_cohorts_stops_its_queues_until_it_is_broken() {
    let parent = |name: &str, parent: Value| kueue("Cohort", name, json!({"parentName": parent}));
    play(
        lab(0, &[("t", 4)], &[parent("lab", "org".into()), parent("org", "lab".into())]),
        &[("0s", submit("t/w", 1, json!({})), &[]), ("1m", json!({"apply": [parent("org", Value::Null)]}), &["t/w"])],
    );
}

#[test]
fn the_largest_requests_saturate_and_are_given_back_exactly() {
    let huge = |key: &str| submit(key, 0, json!({"podSets": [{"count": 2_000_000_000, "requests": {GPU: "100E"}}]}));
    let quota = |amount: &str| json!({"apply": [kueue("Cohort", "lab", json!({"resourceGroups": [{"coveredResources": [GPU], "flavors": [{"name": "a100", "resources": [{"name": GPU, "nominalQuota": amount}]}]}]}))]});
    play(
        lab(2, &[("t", 0)], &[fair()]),
        &[
            ("0s", merged(quota("10E"), huge("t/a")), &["t/a"]),
            ("10m", huge("t/b"), &["t/a", "t/b"]),
            ("20m", merged(quota("2"), json!({"finish": ["t/a", "t/b"]})), &[]),
            ("30m", submit("t/fits", 2, json!({})), &["t/fits"]),
            ("40m", submit("t/too-much", 1, json!({})), &["t/fits"]),
        ],
    );
}

#[test]
fn each_decision_carries_the_shares_that_it_compared() {
    let jobs: Vec<Value> = (0..4).map(|n| job(&format!("a/w{n}"), 2, json!({}))).collect();
    let steps = json!([{"at": "0s", "apply": lab(8, &[("a", 0), ("b", 0)], &[fair()]), "submit": jobs}, {"at": "1m", "submit": [job("b/w", 2, json!({}))]}]);
    let events = simulate(&json!({"steps": steps}), &["--events"]).lines();
    let [claim, preemption] =
        ["QuotaClaimed", "WorkloadPreempted"].map(|kind| events.iter().find(|event| event["type"] == kind).unwrap());
    assert_eq!(
        (&preemption["decision"], &preemption["workload"], &claim["podSets"][0]["flavors"][GPU]),
        (&claim["seq"], &json!("a/w3"), &json!("a100"))
    );
    assert_eq!(
        preemption["evidence"],
        json!({
            "rule": "LessThanOrEqualToFinalShare",
            "ours": {"node": "ClusterQueue/b", "before": 0, "after": 250, "fromHistory": 0},
            "theirs": {"node": "ClusterQueue/a", "before": 1000, "after": 750, "fromHistory": 0},
            "unsavedTime": "1m",
            "cost": "1m",
        })
    );
}

#[test]
fn a_scenario_with_a_mistake_names_its_line_and_leaves_no_store() {
    let sandbox = Sandbox::new();
    let run = |text: &str| sandbox.write("s.yaml", text).run(&["simulate", "s.yaml", "--data", "data"]);
    run("steps:\n- at: 1h\n- at: 1m\n  finish: [a/b]\n  sumbit: []").fails_with(&[
        "line 3: steps[1].at",
        "line 4",
        "no earlier step submits a/b",
        "did you mean submit?",
    ]);
    run("steps:\n- at: 0s\n  submit: [{name: w, queue: q, priorityClassName: nope, podSets: [{}]}]")
        .fails_with(&["line 2", "no WorkloadPriorityClass nope"]);
    run("until: 2000000h\nsteps: []").fails_with(&["usage samples"]);
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 1);
}

#[test]
fn a_higher_priority_of_the_claimants_own_queue_takes_its_claim_over() {
    play(
        lab(0, &[("vision", 4), ("speech", 4)], &[]),
        &[
            ("0s", submit("vision/sweep", 8, json!({"gracePeriod": "30s"})), &["vision/sweep"]),
            ("10m", submit("speech/train", 4, json!({})), &[]),
            ("10m10s", submit("speech/urgent", 8, json!({"priority": 100})), &[]),
            ("10m30s", wait(), &["speech/urgent"]),
        ],
    );
}
