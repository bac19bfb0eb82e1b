//! Why a workload waits, and why it was preempted.

use serde_json::{Value, json};

use crate::support::*;

/// Plays steps a minute apart, and explains a workload at the end. Returns the data and the text.
fn explain(objects: Value, steps: &[Value], key: &str) -> (Value, String) {
    let later = (1..).zip(steps).map(|(minute, step)| merged(json!({"at": format!("{minute}m")}), step.clone()));
    let steps: Vec<Value> = [json!({"at": "0s", "apply": objects})].into_iter().chain(later).collect();
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&json!({"until": steps.last().unwrap()["at"], "steps": steps}));
    (daemon.get(&format!("/v1/workloads/{key}/explain")), daemon.cli(&["explain", key]).ok())
}

fn many(team: &str, count: usize, gpus: u32) -> Value {
    json!({"submit": (0..count).map(|n| job(&format!("{team}/w{n}"), gpus, json!({}))).collect::<Vec<_>>()})
}

#[test]
fn a_preemption_is_explained_with_its_rule_its_shares_its_neighbours_and_its_cost() {
    let objects = lab(6, &[("a", 0), ("b", 0), ("owner", 2)], &[fair()]);
    let steps = [
        submit("owner/w", 2, json!({})),
        many("a", 3, 2),
        submit("b/new", 1, json!({"runFor": "3m"})),
        json!({"at": "10m"}),
    ];
    let (data, text) = explain(objects, &steps, "a/w2");
    says(
        &text,
        &[
            "a/w2 is Admitted",
            "At 2026-01-01T00:03:00Z, it was preempted by b/new (InCohortFairSharing",
            "ClusterQueue/b has a share of 125, no more than the 500 that ClusterQueue/a keeps out of 750",
            "b/new needed 1 nvidia.com/gpu on a100, and 0 were free; it freed 2.",
            "it came before 2 others",
            "1 workload on a side that is within its own quota",
            "The run had lasted 1m and used 0.03 nvidia.com/gpu hours. It was admitted again 3m later.",
        ],
    );
    let story = &data["preemptions"][0];
    assert_eq!((&story["ran"], &story["waited"], &story["room"][0]["freed"]), (&json!("1m"), &json!("3m"), &json!(2)));
}

#[test]
fn a_waiting_workload_learns_what_is_short_who_holds_it_and_what_would_admit_it() {
    let objects =
        lab(2, &[("a", 0), ("b", 4)], &[queue("b", 4, json!({"preemption": {"reclaimWithinCohort": "Never"}}))]);
    let wide = submit("b/wide", 0, json!({"podSets": [{"count": 4, "requests": {GPU: 1}}]}));
    let (data, text) = explain(objects, &[many("a", 3, 1), wide, submit("b/small", 1, json!({}))], "b/wide");
    says(
        &text,
        &[
            "It is number 1 of 1 in the line of ClusterQueue/b.",
            "On a100, it needs 4 nvidia.com/gpu and can get 2, so it is short by 2: a has 3 (3 borrowed) and b has 1.",
            "overtaken it 1 time: 1 in its queue",
            "its pod set main had 2 pods in place of 4",
            "the nominalQuota of ClusterQueue/b on a100 were 6 nvidia.com/gpu, up from 4",
            "reclaimWithinCohort is Never",
        ],
    );
    assert_eq!(
        (&data["waiting"]["shortages"][0]["shortBy"], each(&data["remedies"], "kind")),
        (&json!(2), json!(["Count", "Quota"]))
    );
}

fn queue_with_priorities() -> Value {
    queue("t", 4, json!({"preemption": {"withinClusterQueue": "LowerPriority"}}))
}

#[test]
fn a_waiting_workload_learns_the_lowest_priority_that_would_admit_it() {
    let running = [("t/a", 1000), ("t/b", 20), ("t/c", 300), ("t/d", 5)];
    let running = running.map(|(key, priority)| job(key, 1, json!({"priority": priority})));
    let steps = [json!({"submit": running}), submit("t/w", 2, json!({}))];
    let (_, text) = explain(lab(0, &[("t", 4)], &[queue_with_priorities()]), &steps, "t/w");
    says(&text, &["4 workloads in t itself", "t/d, with priority 5, is out of reach", "its priority were 21"]);
}

#[test]
fn a_victim_learns_both_priorities_and_when_they_changed() {
    let class = |value: i32| json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "WorkloadPriorityClass", "metadata": {"name": "daily"}, "value": value});
    let steps = json!([
        {"at": "0s", "apply": lab(0, &[("t", 4)], &[queue_with_priorities(), class(100)])},
        merged(json!({"at": "1m"}), submit("t/victim", 4, json!({"priorityClassName": "daily"}))),
        merged(json!({"at": "2m"}), submit("t/other", 4, json!({"priority": 50}))),
        {"at": "3m", "apply": [class(10)]},
    ]);
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&json!({"until": "5m", "steps": steps}));
    let text = daemon.cli(&["explain", "t/victim"]).ok();
    says(&text, &["Its priority was 10 (changed from 100 at 2026-01-01T00:03:00Z), and the preemptor's was 50."]);
    // No shares are compared within one queue.
    assert!(!daemon.cli(&["preemptions", "--from", "2026-01-01"]).ok().contains("->"));
}

#[test]
fn every_reason_not_to_preempt_is_told() {
    let teams = [("a", 0), ("b", 0)];
    let pool = |policy: Value| lab(4, &teams, &[policy]);
    let protected = configuration(json!({"fairSharing": {"minAdmitDuration": "1h"}}));
    let asks = |gpus| submit("b/w", gpus, json!({}));
    for (objects, steps, part) in [
        (lab(4, &teams, &[]), vec![many("a", 4, 1), asks(1)], "does not let it preempt in order to borrow"),
        (
            pool(fair()),
            vec![many("a", 1, 4), asks(4)],
            "ClusterQueue/b would have 1000, and ClusterQueue/a has only 1000",
        ),
        (
            pool(protected.clone()),
            vec![many("a", 4, 1), asks(1)],
            "once the minimum run time has passed, by 2026-01-01T01:01:00Z",
        ),
        (pool(historical("1h", "1m")), vec![many("a", 1, 4), asks(2), json!({})], "fails the look-ahead guard"),
        (
            pool(protected),
            vec![many("a", 3, 1), submit("b/large", 2, json!({})), submit("a/late", 1, json!({}))],
            "There is room for it, but that room is held for b/large",
        ),
        (
            lab(4, &teams, &[queue("b", 0, json!({"queueingStrategy": "StrictFIFO"}))]),
            vec![many("a", 3, 1), submit("b/large", 2, json!({})), asks(1)],
            "The queue is StrictFIFO, so it cannot start before b/large.",
        ),
        (
            lab(0, &[("a", 0), ("b", 4)], &[]),
            vec![submit("a/slow", 4, json!({"gracePeriod": "1h"})), asks(1)],
            "once a/slow has stopped, by 2026-01-01T01:02:00Z",
        ),
    ] {
        let last = steps.iter().rev().find_map(|step| step["submit"].get(0)).unwrap();
        let key = format!("{}/{}", last["namespace"].as_str().unwrap(), last["name"].as_str().unwrap());
        says(&explain(objects, &steps, &key).1, &[part]);
    }
}

#[test]
fn what_no_waiting_can_cure_is_told() {
    let with = |more: Value| lab(0, &[("t", 4)], &[more]);
    let taint = kueue("ResourceFlavor", "a100", json!({"nodeTaints": [{"key": "spot", "effect": "NoSchedule"}]}));
    for (objects, gpus, parts) in [
        (with(fair()), 5, ["It can never fit", "on a100 were 5 nvidia.com/gpu, up from 4"]),
        (with(taint), 1, ["It can never fit", "has the taint spot"]),
        (lab(0, &[], &[]), 1, ["no queue's line", "its LocalQueue t/main does not exist"]),
        (with(queue("t", 4, json!({"stopPolicy": "Hold"}))), 1, ["its stopPolicy is Hold", "had `stopPolicy: None`"]),
        (
            with(queue("t", 4, json!({"namespaceSelector": null}))),
            1,
            ["does not select its namespace", "had `namespaceSelector: {}`"],
        ),
    ] {
        says(&explain(objects, &[submit("t/w", gpus, json!({}))], "t/w").1, &parts);
    }
}

#[test]
fn every_waiting_workload_of_random_histories_gets_a_definite_cause() {
    use fairlog::{
        model::Phase,
        render::{AddSentences, sentences::wait_cause},
        review::explain_wait,
        state::State,
    };
    for seed in crate::properties::seeds(60) {
        for (entry, snapshot) in crate::properties::history(seed, 30).0.into_iter().step_by(9) {
            let state = State::from(snapshot);
            for workload in state.workloads().iter().filter(|workload| workload.phase() == Phase::Pending) {
                let cause = wait_cause(&explain_wait(&state, entry.time, workload).with_sentences());
                assert!(
                    !cause.is_empty() && !cause.contains("when the scheduler next runs"),
                    "seed {seed}, {} at {}: {cause}",
                    workload.key(),
                    entry.last()
                );
            }
        }
    }
}

#[test]
fn a_workload_that_may_be_cut_is_explained_at_its_fewest_pods() {
    let elastic = submit("b/elastic", 0, json!({"podSets": [{"count": 30, "minCount": 8, "requests": {GPU: 1}}]}));
    let (_, text) = explain(lab(0, &[("a", 10), ("b", 5)], &[]), &[many("a", 1, 10), elastic], "b/elastic");
    says(
        &text,
        &[
            "even with 8 of its 30 pods",
            "it needs 8 nvidia.com/gpu and can get 5",
            "had a minCount of 5 in place of 8",
            "were 8 nvidia.com/gpu, up from 5",
        ],
    );
}

#[test]
fn a_later_harmless_change_does_not_hide_the_one_that_led_to_a_preemption() {
    let steps = [
        many("a", 1, 4),
        json!({"apply": [queue("b", 2, json!({}))]}),
        json!({"apply": [queue("a", 0, json!({"queueingStrategy": "StrictFIFO"}))]}),
        submit("b/owner", 2, json!({})),
    ];
    let (data, text) = explain(lab(3, &[("a", 0), ("b", 1)], &[]), &steps, "a/w0");
    assert_eq!(each(&data["preemptions"][0]["recentChanges"], "object"), json!(["ClusterQueue/a", "ClusterQueue/b"]));
    says(&text, &["1m earlier", "queueingStrategy", "2m earlier", "nominalQuota"]);
}

#[test]
fn the_quota_that_is_advised_is_the_least_that_would_do() {
    let steps = [submit("a/w", 80, json!({})), submit("a/more", 48, json!({}))];
    let (_, text) = explain(lab(100, &[("a", 0), ("b", 0)], &[]), &steps, "a/more");
    says(&text, &["were 28 nvidia.com/gpu, up from 0"]);
}

#[test]
fn a_borrower_is_not_warned_of_a_reclaim_where_no_queue_reclaims() {
    let meek = queue("b", 4, json!({"preemption": {"reclaimWithinCohort": "Never"}}));
    let (_, text) = explain(lab(0, &[("a", 0), ("b", 4)], &[meek]), &[submit("a/w", 4, json!({}))], "a/w");
    says(&text, &["No other queue can preempt it"]);
}
