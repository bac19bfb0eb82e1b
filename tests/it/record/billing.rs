//! What must be right in a record before anybody is billed from it.

use super::*;

const HOUR: u32 = 3600;

/// A watch stream that begins with the queues of `two_teams`.
fn stream(changes: &[(u32, Value)]) -> String {
    let objects = two_teams().into_iter().map(|object| (0, object));
    let line = |(second, object)| json!({"seen": at(second), "type": "MODIFIED", "object": object}).to_string() + "\n";
    objects.chain(changes.iter().cloned()).map(line).collect()
}

/// A Workload of `count` pods with one GPU each.
fn pods(key: &str, n: u32, count: u32, status: Value) -> Value {
    let mut object = saved(key, 1, n, 0, status);
    object["spec"]["podSets"][0]["count"] = count.into();
    object
}

fn reserved_pods(queue: &str, count: u32, second: u32, more: &[Value]) -> Value {
    let mut status = reserved(queue, count, &at(second), more);
    status["admission"]["podSetAssignments"][0]["count"] = count.into();
    status
}

fn reclaiming(status: Value, count: u32) -> Value {
    merged(status, json!({"reclaimablePods": [{"name": "main", "count": count}]}))
}

fn hours(api: &Api, resource: &str) -> Value {
    api.get("/v1/usage")["total"]["resources"][resource]["usedHours"].take()
}

/// The hours of each queue together, in a what-if without changes.
fn what_if_hours(api: &Api, resource: &str) -> f64 {
    api.post("/v1/whatif", "")["policies"][0]["resourceHours"][resource].as_f64().unwrap()
}

fn findings(api: &Api) -> Value {
    each(&api.get("/v1/audit")["findings"], "kind")
}

#[test]
fn an_indexed_job_is_billed_for_the_pods_that_remain_and_asks_only_for_those_after_a_preemption() {
    let indexed = |status| pods("a/indexed", 1, 8, status);
    let eviction = preempted(&uid(2), &at(2 * HOUR));
    let changes = [
        (0, indexed(reserved_pods("a", 8, 0, &[]))),
        (HOUR, indexed(reclaiming(reserved_pods("a", 8, 0, &[]), 3))),
        (HOUR, pods("b/other", 2, 3, reserved_pods("b", 3, HOUR, &[]))),
        (2 * HOUR, indexed(reclaiming(released(&at(2 * HOUR), &eviction), 3))),
        (2 * HOUR, indexed(reclaiming(reserved_pods("a", 5, 2 * HOUR + 1, &[]), 3))),
        (3 * HOUR, indexed(reclaiming(reserved_pods("a", 5, 2 * HOUR + 1, &finished(&at(3 * HOUR))), 7))),
    ];
    let sandbox = Sandbox::new();
    let daemon = import(&sandbox, &stream(&changes));
    let expected = "indexed Submitted,indexed Admitted,indexed Resized,other Submitted,other Admitted,\
        indexed Preempted,indexed Released,indexed Admitted,indexed Finished";
    assert_eq!(story(&daemon).join(","), expected);
    assert_eq!(hours(&daemon, GPU), 8 + 5 + 5 + 3 * 2);
    assert_eq!(findings(&daemon), json!([]));
    let share =
        |second| daemon.get(&format!("/v1/shares?node=a&at={}", at(second)))["items"][0]["weightedShare"].take();
    assert_eq!([share(HOUR - 1), share(HOUR + 1)], [500, 125]);
    let history =
        daemon.get(&format!("/v1/shares/history?node=a&from={}&to={}&step=10m", at(HOUR + 1), at(HOUR + 900)));
    assert_eq!(history["series"][0]["points"][0]["weightedShare"], 125);
    says(&daemon.cli(&["explain", "a/indexed"]).ok(), &["since been resized to 5"]);
    says(&daemon.cli(&["verify"]).ok(), &["The log is whole"]);
}

#[test]
fn an_elastic_job_shrinks_in_place_and_its_slices_never_count_together() {
    let replaces =
        json!({"metadata": {"annotations": {"kueue.x-k8s.io/workload-slice-replacement-for": "a/job-old-1a2b3"}}});
    let new = |status| merged(pods("a/new", 2, 7, status), replaces.clone());
    let replaced = [condition("Finished", true, &at(2 * HOUR + 9), "WorkloadSliceReplaced", "")];
    let changes = [
        (0, pods("a/old", 1, 8, reserved_pods("a", 8, 0, &[]))),
        (HOUR, pods("a/old", 1, 2, reserved_pods("a", 8, 0, &[]))),
        (2 * HOUR, new(json!({}))),
        (2 * HOUR, new(reserved_pods("a", 7, 2 * HOUR, &[]))),
        (2 * HOUR + 9, pods("a/old", 1, 2, reserved_pods("a", 8, 0, &replaced))),
        (3 * HOUR, new(reserved_pods("a", 7, 2 * HOUR, &finished(&at(3 * HOUR))))),
    ];
    let sandbox = Sandbox::new();
    let daemon = import(&sandbox, &stream(&changes));
    assert_eq!(
        story(&daemon).join(","),
        "old Submitted,old Admitted,old Resized,new Submitted,old Finished,new Admitted,new Finished"
    );
    assert_eq!((hours(&daemon, GPU), findings(&daemon)), (json!(8 + 2 + 7), json!([])));
    assert_eq!(what_if_hours(&daemon, GPU), 17.0);
}

#[test]
fn audit_blames_kueue_for_an_overdraft_unless_the_quota_for_it_is_seen_a_moment_later() {
    for (raised_at, expected) in [(101, json!([])), (110, json!(["QuotaGrantedTwice"]))] {
        let changes =
            [(100, pods("a/big", 1, 9, reserved_pods("a", 9, 100, &[]))), (raised_at, queue("a", 5, json!({})))];
        assert_eq!(findings(&import(&Sandbox::new(), &stream(&changes))), expected);
    }
}

#[test]
fn a_reservation_is_not_a_run_until_its_admission_checks_have_passed() {
    let checked = |state: &str, more: &[Value]| {
        let checks = json!({"admissionChecks": [{"name": "nodes", "state": state, "message": "scaling up"}]});
        saved("a/train", 4, 1, 0, merged(reserved("a", 4, &at(0), more), checks))
    };
    let admitted = condition("Admitted", true, &at(HOUR), "Admitted", "");
    let changes = [
        (0, checked("Pending", &[])),
        (HOUR, checked("Ready", std::slice::from_ref(&admitted))),
        (3 * HOUR, checked("Ready", &[admitted, finished(&at(3 * HOUR))[0].clone()])),
    ];
    // A dump of the last state tells as much.
    let dump = json!({"items": ([two_teams(), vec![changes[2].1.clone()]].concat())}).to_string();
    for (text, why) in [(stream(&changes), "check nodes is Pending: scaling up"), (dump, "checks have not passed")] {
        let sandbox = Sandbox::new();
        let daemon = import(&sandbox, &text);
        let explain =
            |second| daemon.get(&format!("/v1/workloads/a/train/explain?at={}", at(second)))["paragraphs"].to_string();
        says(&explain(20), &["does not run yet", "reserved for 20s", why]);
        assert!(!explain(20).contains("first started"));
        says(&explain(HOUR + 20), &["has run for 20s", "first started after a wait of 1h"]);
        says(&daemon.cli(&["get", "workloads", "--at", &at(20)]).ok(), &["Admitted (reserved)"]);
        let usage = &daemon.get("/v1/usage")["total"]["resources"][GPU];
        assert_eq!((&usage["usedHours"], &usage["reservedHours"]), (&json!(12), &json!(4)));
    }
}

#[test]
fn kueues_own_reason_comes_first_and_is_logged_again_only_if_more_than_its_figures_change() {
    let waiting = |message: &str| {
        saved(
            "a/train",
            4,
            1,
            0,
            json!({"conditions": [condition("QuotaReserved", false, &at(0), "Pending", message)]}),
        )
    };
    let mut changes: Vec<_> = (1..30).map(|n| (n, waiting(&format!("insufficient quota, {n} more needed")))).collect();
    changes.push((30, waiting("topology rack cannot fit 4 pods")));
    let sandbox = Sandbox::new();
    let daemon = import(&sandbox, &stream(&changes));
    assert_eq!(daemon.all("/v1/events?type=WaitReported", 100).len(), 2);
    let paragraphs = daemon.get("/v1/workloads/a/train/explain")["paragraphs"].take();
    says(&paragraphs[0][1].to_string(), &["Kueue said why: topology rack cannot fit 4 pods"]);
    assert!(!paragraphs.to_string().contains("Nothing keeps it"), "{paragraphs}");
}

#[test]
fn a_workload_that_kueue_holds_back_is_neither_evicted_nor_waiting() {
    let unreserved = |reason| condition("QuotaReserved", false, &at(10), reason, "");
    let gate = json!({"metadata": {"annotations": {"kueue.x-k8s.io/admission-gated-by": "example.com/budget"}}});
    let back_off = [unreserved("Pending"), condition("Requeued", false, &at(10), "PodsReadyTimeout", "")];
    let changes = [
        (0, saved("a/web", 2, 1, 0, reserved("a", 2, &at(0), &[]))),
        (10, saved("a/web", 2, 1, 0, json!({"conditions": [unreserved("OnHold")]}))),
        (10, merged(saved("a/gated", 1, 2, 10, json!({})), gate)),
        (10, saved("a/slow", 1, 3, 10, json!({"conditions": back_off}))),
        (HOUR, saved("a/gated", 1, 2, 10, json!({}))),
        (HOUR + 1, saved("a/gated", 1, 2, 10, reserved("a", 1, &at(HOUR + 1), &[]))),
    ];
    let sandbox = Sandbox::new();
    let daemon = import(&sandbox, &stream(&changes));
    assert_eq!(story(&daemon)[..4], ["web Submitted", "web Admitted", "web Released", "web Withheld"]);
    assert_eq!(findings(&daemon), json!([]));
    let total = daemon.get("/v1/usage")["total"].take();
    assert_eq!((&total["stillWaiting"]["count"], total["waits"]["longestSeconds"].as_f64()), (&json!(0), Some(1.0)));
    let withheld = each(&daemon.get("/v1/workloads?at=2026-03-02T08:30:00Z")["items"], "withheld").to_string();
    says(&withheld, &["gated by example.com/budget", "back-off", "on hold"]);
}

#[test]
fn requests_that_only_kueue_knows_count_from_the_submission_on() {
    let counted = json!({"resourceRequests": [{"name": "main", "resources": {GPU: 8}}]});
    let changes = [
        (0, saved("a/first", 0, 1, 0, json!({}))),
        (0, saved("a/first", 0, 1, 0, reserved("a", 8, &at(0), &[]))),
        (1, saved("a/second", 0, 2, 1, json!({}))),
        (1, saved("a/second", 0, 2, 1, counted)),
        (HOUR, saved("a/first", 0, 1, 0, reserved("a", 8, &at(0), &finished(&at(HOUR))))),
    ];
    let sandbox = Sandbox::new();
    let daemon = import(&sandbox, &stream(&changes));
    assert_eq!(story(&daemon).join(","), "first Submitted,first Admitted,second Submitted,first Finished");
    for name in ["a/first", "a/second"] {
        says(&daemon.cli(&["explain", name]).ok(), &["asking for 8"]);
    }
    assert_eq!((what_if_hours(&daemon, GPU), findings(&daemon)), (8.0, json!([])));
}

/// A Kubernetes Event about the Workload that `saved` makes with this key and number.
fn event(key: &str, n: u32, time: &str, reason: &str, message: &str) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    let about = json!({"kind": "Workload", "namespace": namespace, "name": format!("job-{name}-1a2b3"), "uid": uid(n)});
    json!({"kind": "Event", "involvedObject": about, "eventTime": time.replace('Z', ".250000Z"), "reason": reason, "message": message})
}

#[test]
fn an_event_that_is_newer_than_a_workloads_status_invents_no_eviction() {
    let reservation = "Quota reserved in ClusterQueue a, wait time since queued was 0s";
    let later = |mut event: Value| {
        event["eventTime"] = at(60).replace('Z', ".750000Z").into();
        event
    };
    let eviction = preempted(&uid(1), &at(60));
    let items = vec![
        saved("a/new", 1, 1, 60, json!({})),
        event("a/new", 1, &at(60), "QuotaReserved", reservation),
        saved("a/again", 1, 2, 0, released(&at(60), &eviction)),
        event("a/again", 2, &at(0), "QuotaReserved", reservation),
        event("a/again", 2, &at(60), "Preempted", eviction[0]["message"].as_str().unwrap()),
        later(event("a/again", 2, &at(60), "QuotaReserved", reservation)),
    ];
    let sandbox = Sandbox::new();
    let daemon = import(&sandbox, &json!({"kind": "List", "items": ([two_teams(), items].concat())}).to_string());
    assert_eq!(story(&daemon).join(","), "again Submitted,again Admitted,new Submitted,again Preempted,again Released");
}

#[test]
fn a_gap_within_one_second_is_not_worded_as_empty() {
    let items = [two_teams(), vec![saved("a/new", 1, 1, 60, json!({}))]].concat();
    let sandbox = Sandbox::new();
    let daemon = import(&sandbox, &json!({"kind": "List", "items": items}).to_string());
    says(&daemon.get("/v1/usage")["gaps"].to_string(), &[&format!("for less than a second at {}", at(60))]);
}

#[test]
fn events_give_the_runs_that_a_workloads_conditions_have_lost() {
    let message = preempted(&uid(2), "")[0]["message"].as_str().unwrap().to_owned();
    let last = [condition("Evicted", false, &at(4 * HOUR), "QuotaReserved", &format!("Previously: {message}"))];
    let status = reserved("a", 8, &at(4 * HOUR), &[last[0].clone(), finished(&at(5 * HOUR))[0].clone()]);
    let mut items =
        [two_teams(), vec![saved("a/sweep", 8, 1, 0, status), saved("b/urgent", 4, 2, 0, json!({}))]].concat();
    for hour in [0, 2, 4] {
        items.push(event(
            "a/sweep",
            1,
            &at(hour * HOUR),
            "QuotaReserved",
            "Quota reserved in ClusterQueue a, wait time",
        ));
    }
    for (hour, reason) in [(1, "EvictedDueToPreempted"), (1, "Preempted"), (3, "Preempted")] {
        items.push(event("a/sweep", 1, &at(hour * HOUR), reason, &message));
    }
    let sandbox = Sandbox::new();
    let daemon = import(&sandbox, &json!({"items": items}).to_string());
    let preemptions = daemon.get("/v1/preemptions")["items"].take();
    assert_eq!(each(&preemptions, "time"), json!([at(HOUR), at(3 * HOUR)]));
    assert_eq!(each(&preemptions, "by"), json!(["b/job-urgent-1a2b3", "b/job-urgent-1a2b3"]));
    assert_eq!(hours(&daemon, GPU), 24);
}

#[test]
fn a_workload_is_billed_by_the_labels_of_its_owners_and_found_by_the_outermost_ones_name() {
    let owned = |kind: &str, name: &str, n: u32, labels: Value, owners: Value| json!({"kind": kind, "metadata": {"name": name, "uid": uid(n), "labels": labels, "ownerReferences": owners}});
    let cron_job = json!([{"kind": "CronJob", "name": "nightly", "uid": uid(998), "controller": true}]);
    let items = vec![
        saved("a/run", 4, 1, 0, reserved("a", 4, &at(0), &finished(&at(HOUR)))),
        owned("Job", "run", 999, json!({"project": "near"}), cron_job),
        owned("CronJob", "nightly", 998, json!({"project": "far", "payer": "lab"}), json!([])),
    ];
    let sandbox = Sandbox::new();
    let daemon = import(&sandbox, &json!({"items": ([two_teams(), items].concat())}).to_string());
    let rows = daemon.get("/v1/usage?by=label:project,label:payer,label:fairlog.dev/owner-kind")["items"].take();
    assert_eq!(
        rows[0]["group"],
        json!({"label:project": "near", "label:payer": "lab", "label:fairlog.dev/owner-kind": "CronJob"})
    );
    for name in ["run", "nightly"] {
        assert_eq!(daemon.get(&format!("/v1/workloads/a/{name}"))["name"], "job-run-1a2b3");
        assert_eq!(daemon.all(&format!("/v1/events?workload=a/{name}"), 10).len(), 3);
        assert_eq!(daemon.all(&format!("/v1/workloads?phase=Finished&owner={name}"), 10).len(), 1);
    }
}

#[test]
fn an_object_that_cannot_be_read_is_named_in_the_log() {
    let mut broken = saved("a/broken", 1, 1, 0, json!({}));
    broken["spec"]["podSets"].take();
    let sandbox = Sandbox::new();
    let daemon = import(&sandbox, &stream(&[(0, broken)]));
    says(
        &daemon.cli(&["events", "--type", "FeatureNotModelled"]).ok(),
        &["Workload/a/job-broken-1a2b3", "no spec.podSets"],
    );
}

#[test]
#[ignore = "needs ../shared"]
fn the_streams_that_were_written_from_kueues_source_give_their_known_results() {
    let check = |name: &str, check: &dyn Fn(&Daemon<'_>)| {
        let text = std::fs::read_to_string(shared(&format!("faults/record/{name}.jsonl"))).unwrap();
        let sandbox = Sandbox::new();
        let daemon = import(&sandbox, &text);
        assert_eq!(findings(&daemon), json!([]), "{name}");
        check(&daemon);
    };
    check("elastic-scale-down", &|daemon| assert_eq!(hours(daemon, GPU).as_f64().unwrap().round(), 80.0));
    check("limitrange-default", &|daemon| {
        says(&daemon.cli(&["explain", "team/first"]).ok(), &["asking for 4 cpu"]);
        assert_eq!(what_if_hours(daemon, "cpu"), 40.0);
    });
    check("on-hold", &|daemon| assert_eq!(daemon.all("/v1/events?type=WorkloadEvicted", 10).len(), 0));
    check("char-c1", &|daemon| assert_eq!(daemon.phase("team/odd"), "Admitted"));
}
