//! The REST API of a live daemon.

use serde_json::{Value, json};

use crate::support::*;

const UID: &str = "123e4567-e89b-42d3-a456-426614174000";

fn two_teams() -> Value {
    lab(0, &[("vision", 4), ("speech", 4)], &[fair()])
}

#[test]
fn the_description_of_the_api_is_current() {
    let (path, current) = (project("api/openapi.json"), fairlog::http::openapi().to_pretty_json().unwrap() + "\n");
    if std::env::var_os("FAIRLOG_UPDATE").is_some() {
        std::fs::write(&path, &current).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == current,
        "api/openapi.json is stale; run the tests with FAIRLOG_UPDATE=1"
    );
    let api: Value = serde_json::from_str(&current).unwrap();
    for reference in current.split("\"#/components/schemas/").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(api["components"]["schemas"].get(reference).is_some(), "{reference} is not described");
    }
}

#[test]
fn a_token_in_the_environment_replaces_the_stored_one() {
    let sandbox = Sandbox::new();
    sandbox.serve(&[]).terminate();
    let mut command = sandbox.command(&["serve", "--log-format", "json"]);
    command.env("FAIRLOG_TOKEN", "from-the-environment");
    let mut daemon = sandbox.start(command);
    let stored = std::fs::read_to_string(sandbox.path("data/token")).unwrap();
    daemon.with_token(stored.trim()).call("GET", "/v1/state", "").refused(401, &["not the daemon's token"]);
    daemon.api.token = "from-the-environment".into();
    let response = daemon.open("GET", "/v1/state", &[("x-request-id", "trace-me")], "").unwrap();
    assert_eq!((response.status().as_u16(), response.headers()["x-request-id"].to_str().unwrap()), (200, "trace-me"));
    let last: Value = serde_json::from_str(daemon.log().lines().last().unwrap()).unwrap();
    assert_eq!((&last["span"]["request_id"], &last["status"]), (&json!("trace-me"), &json!(200)));
}

#[test]
fn a_preempted_workload_holds_its_quota_until_it_is_released() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&two_teams());
    daemon.submit(job("vision/sweep", 8, json!({"gracePeriod": "1h"})));
    let mut watch = daemon.stream("/v1/workloads/vision/sweep", &[]);
    assert_eq!(watch.next().unwrap()["admission"]["podSets"][0]["flavors"][GPU], "a100");
    daemon.call("POST", "/v1/workloads/vision/sweep/release", "").refused(409, &["nobody has asked it to stop"]);

    let train = daemon.submit(job("speech/train", 4, json!({})));
    assert_eq!((&train["phase"], &train["claim"]["clusterQueue"]), (&json!("Pending"), &json!("speech")));
    let stopping = watch.next().unwrap();
    assert_eq!(
        (&stopping["phase"], &stopping["attempt"], stopping["stopBy"].is_string()),
        (&json!("Stopping"), &json!(1), true)
    );
    for stale in [json!({"attempt": 2}), json!({"uid": UID})] {
        assert_eq!(daemon.post("/v1/workloads/vision/sweep/release", &stale)["phase"], "Stopping");
        assert_eq!(daemon.post("/v1/workloads/vision/sweep/finish", &stale)["phase"], "Stopping");
    }
    assert_eq!(daemon.post("/v1/workloads/vision/sweep/release", json!({"attempt": 1}))["phase"], "Pending");
    assert_eq!(daemon.phase("speech/train"), "Admitted");

    let preemption = &daemon.get("/v1/preemptions?queue=vision&reason=InCohortReclamation")["items"][0];
    let decision = daemon.get(&format!("/v1/decisions/{}", preemption["decision"]));
    assert_eq!((&decision["workload"], &decision["victims"][0]), (&json!("speech/train"), preemption));
    assert_eq!(daemon.get("/v1/preemptions?queue=speech")["items"], json!([]));
    assert_eq!(daemon.get(&format!("/v1/workloads/vision/sweep?at={}", preemption["seq"])), stopping);

    daemon.post("/v1/workloads/vision/sweep/finish", "");
    assert_eq!(watch.last().unwrap()["phase"], "Finished");
    says(
        &daemon.call("GET", "/metrics", "").text,
        &[
            "fairlog_preemptions_total{cluster_queue=\"vision\",reason=\"InCohortReclamation\"} 1",
            "fairlog_resource_usage{node=\"ClusterQueue/speech\",flavor=\"a100\",resource=\"nvidia.com/gpu\"} 4",
            "fairlog_weighted_share{node=\"ClusterQueue/vision\"} 0",
            "fairlog_pending_workloads{cluster_queue=\"vision\"} 0",
            "fairlog_commit_duration_seconds_count",
        ],
    );
}

#[test]
fn a_grace_period_ends_by_itself() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&two_teams());
    daemon.submit(job("vision/sweep", 8, json!({"gracePeriod": "200ms"})));
    daemon.submit(job("speech/train", 4, json!({})));
    assert!(daemon.stream("/v1/workloads/speech/train", &[]).any(|workload| workload["phase"] == "Admitted"));
    let released = &daemon.get("/v1/events?type=WorkloadReleased")["items"][0];
    assert_eq!((&released["cause"], &released["actor"]), (&json!("GracePeriodEnded"), &json!("fairlog")));
}

#[test]
fn submitting_again_is_safe_even_after_the_finish_and_a_restart() {
    let sandbox = Sandbox::new();
    let mut daemon = sandbox.serve_with(&two_teams());
    let (plain, with_uid) = (job("vision/w", 1, json!({})), job("vision/w", 1, json!({"uid": UID})));
    let first = daemon.submit(with_uid.clone());
    assert_eq!((daemon.post("/v1/workloads", &plain), daemon.post("/v1/workloads", &with_uid)), (first.clone(), first));
    daemon.call("POST", "/v1/workloads", job("vision/w", 2, json!({}))).refused(409, &["different body"]);
    daemon
        .call("POST", "/v1/workloads", job("vision/other", 1, json!({"uid": UID})))
        .refused(409, &["belongs to vision/w"]);
    let finished = daemon.post("/v1/workloads/vision/w/finish", json!({"outcome": "Failed"}));
    assert_eq!(daemon.post("/v1/workloads/vision/w/finish", ""), finished);
    assert_ne!(daemon.submit(plain)["uid"], UID);
    for _ in 0..2 {
        assert_eq!(daemon.post("/v1/workloads", &with_uid), finished);
        daemon.terminate();
        daemon = sandbox.serve(&[]);
    }
}

#[test]
fn a_patch_changes_priority_and_whether_a_workload_is_active() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(
        0,
        &[("t", 0)],
        &[queue("t", 4, json!({"preemption": {"withinClusterQueue": "LowerPriority"}}))],
    ));
    let _ = ["t/a", "t/b"].map(|key| daemon.submit(job(key, 4, json!({"gracePeriod": "0s"}))));
    let patch = |key: &str, body: Value| daemon.call("PATCH", &format!("/v1/workloads/{key}"), body);
    assert_eq!(patch("t/b", json!({"priority": 1})).expect(200)["phase"], "Admitted");
    assert_eq!(patch("t/b", json!({"active": false})).expect(200)["withheld"], "it is not active");
    assert_eq!(daemon.get("/v1/workloads/t/a")["attempt"], 2);
    patch("t/b", json!({"queue": "other"})).refused(400, &["queue: unknown field"]);
    patch("t/c", json!({"active": true})).refused(404, &["t/c"]);
}

#[test]
fn an_apply_is_all_or_none_and_logs_only_what_changes() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&two_teams());
    let objects = || daemon.get("/v1/events?type=ObjectApplied,ObjectDeleted")["items"].take();
    let before = objects();
    assert!(
        each(&daemon.post("/v1/apply", two_teams())["objects"], "action")
            .as_array()
            .unwrap()
            .iter()
            .all(|action| action == "unchanged")
    );
    daemon.post("/v1/apply", daemon.get("/v1/state")["objects"].clone());
    let problem = daemon
        .call("POST", "/v1/apply", json!([queue("new", 1, json!({})), queue("bad", 1, json!({"stopPolicy": "Halt"}))]))
        .refused(400, &[]);
    assert_eq!(
        (&problem["errors"][0]["object"], &problem["errors"][0]["field"]),
        (&json!("ClusterQueue/bad"), &json!("spec.stopPolicy"))
    );
    daemon
        .call("POST", "/v1/apply", json!([queue("new", 1, json!({})), local_queue("vision", "new", json!({}))]))
        .refused(409, &["cannot change"]);
    assert_eq!(objects(), before);

    daemon.post("/v1/apply?message=more%20GPUs", queue("vision", 6, json!({})));
    let event = &daemon.get("/v1/events?object=ClusterQueue/vision&order=newest")["items"][0];
    assert_eq!((&event["actor"], &event["message"]), (&json!("admin"), &json!("more GPUs")));
    let quota = |at: u64| daemon.get(&format!("/v1/queues/vision?at={at}"))["quota"][GPU].take();
    assert_eq!([1, 0].map(|back| quota(event["seq"].as_u64().unwrap() - back)), [4, 6]);
}

#[test]
fn an_object_cannot_be_deleted_while_quota_is_held_through_it() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&two_teams());
    daemon.submit(job("vision/w", 1, json!({})));
    let paths = ["LocalQueue/main?namespace=vision", "ClusterQueue/vision", "Cohort/lab", "ResourceFlavor/a100"]
        .map(|path| format!("/v1/objects/{path}"));
    paths.iter().for_each(|path| _ = daemon.call("DELETE", path, "").refused(409, &["vision/w holds quota"]));
    daemon.call("POST", "/v1/apply?prune=true", fair()).refused(409, &["ClusterQueue/vision", "ResourceFlavor/a100"]);
    assert_eq!(daemon.call("DELETE", "/v1/workloads/vision/w", "").expect(200)["outcome"], "Deleted");
    for path in paths {
        assert_eq!(daemon.call("DELETE", &path, "").expect(200)["objects"][0]["action"], "deleted");
        daemon.call("GET", &path, "").refused(404, &["there is no"]);
    }
}

#[test]
fn deleting_a_queue_that_only_has_a_claim_lets_the_claim_lapse() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&two_teams());
    daemon.submit(job("vision/sweep", 8, json!({"gracePeriod": "1h"})));
    daemon.submit(job("speech/train", 4, json!({})));
    assert_eq!(
        each(&daemon.call("DELETE", "/v1/objects/ClusterQueue/speech", "").expect(200)["effects"], "type"),
        json!(["ClaimLapsed"])
    );
    assert_eq!(daemon.get("/v1/workloads/speech/train")["withheld"], "its ClusterQueue speech does not exist");
}

#[test]
fn lists_are_filtered_and_all_their_pages_are_of_one_moment() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&two_teams());
    for n in 0..12 {
        let team = ["vision", "speech"][n % 2];
        daemon.submit(job(
            &format!("{team}/w{n:02}"),
            1,
            json!({"owner": format!("owner{}", n % 3), "labels": {"size": (["s", "m", "l", "xl"][n % 4])}}),
        ));
    }
    let _ =
        ["vision/w00", "speech/w01", "speech/w11"].map(|key| daemon.post(&format!("/v1/workloads/{key}/finish"), ""));
    let names = |query: &str| each(&daemon.all(&format!("/v1/workloads?{query}"), 2).into(), "name");
    assert_eq!(names("queue=vision&label=size=l"), json!(["w02", "w06", "w10"]));
    assert_eq!(names("owner=owner0&label=size!=l"), json!(["w03", "w09"]));
    assert_eq!(names("phase=Pending"), json!(["w10"]));
    assert_eq!(names("phase=Finished"), json!(["w11", "w01", "w00"]));
    assert_eq!(names("phase=Finished&queue=speech&owner=owner2"), json!(["w11"]));

    let first = daemon.get("/v1/workloads?limit=8");
    daemon.post("/v1/workloads/vision/w10/finish", "");
    assert_eq!(
        each(&daemon.get(&format!("/v1/workloads?continue={}", first["continue"].as_str().unwrap()))["items"], "name"),
        json!(["w10"])
    );
    let seqs = each(&daemon.all("/v1/events?after=2", 7).into(), "seq");
    assert_eq!(seqs, (3..3 + seqs.as_array().unwrap().len()).collect::<Value>());
    assert_eq!(
        each(&daemon.all("/v1/shares?", 1).into(), "node"),
        json!(["Cohort/lab", "ClusterQueue/speech", "ClusterQueue/vision"])
    );
}

#[test]
fn a_stream_of_events_resumes_without_a_gap_and_ends_when_the_daemon_stops() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&two_teams());
    let stream = daemon.stream("/v1/events?after=1", &[("last-event-id", "4")]);
    (0..300).for_each(|n| _ = daemon.submit(job(&format!("vision/w{n}"), 1, json!({}))));
    let (listed, mut late) = (daemon.all("/v1/events?after=4", 500), daemon.stream("/v1/events?after=4", &[]));
    assert_eq!(stream.take(listed.len()).collect::<Vec<_>>(), listed);
    assert_eq!(late.by_ref().take(listed.len()).collect::<Vec<_>>(), listed);
    daemon.terminate();
    assert!(late.all(|event| event["type"] == "UsageSampled"));
}

#[test]
fn bad_requests_get_problem_documents_that_name_the_field() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&two_teams());
    for (path, status, part) in [
        ("/v1/state?at=yesterdayish", 400, "at: \"yesterdayish\" is not a moment"),
        ("/v1/state?at=99999", 400, "the log ends at event"),
        ("/v1/workloads?phase=Running", 400, "phase: unknown variant"),
        ("/v1/workloads?queu=a", 400, "unknown field `queu`"),
        ("/v1/events?limit=0", 400, "limit"),
        ("/v1/events?continue=junk", 400, "continue"),
        ("/v1/preemptions?from=now&to=1h%20ago", 400, "swap them"),
        ("/v1/decisions/1", 404, "not a decision"),
        ("/v1/decisions/x", 400, "x"),
        ("/v1/workloads/vision/nope", 404, "vision/nope"),
        ("/v1/nope", 404, "no such call"),
        ("/v1/apply", 405, "no such call"),
    ] {
        daemon.call("GET", path, "").refused(status, &[part]);
    }
    let body = json!({"name": "W", "podSets": [{"count": 1, "minCount": 2, "requests": {"pods": 1}}], "runFor": "1h"});
    let problem = daemon.call("POST", "/v1/workloads", body).refused(400, &[]);
    assert_eq!(
        each(&problem["errors"], "field"),
        json!(["name", "queue", "podSets[0].minCount", "podSets[0].requests.pods", "runFor"])
    );
    daemon.call("POST", "/v1/workloads", "{").refused(400, &["not valid YAML or JSON"]);
}

#[test]
fn the_dashboard_and_the_alerts_use_only_metrics_that_exist() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&contended());
    daemon.submit(job("a/sweep", 4, json!({})));
    daemon.submit(job("b/train", 2, json!({})));
    let metrics = daemon.call("GET", "/metrics", "").text;
    says(
        &metrics,
        &["resources_total{cluster_queue=\"a\",resource=\"nvidia.com/gpu\"} 4", "within_quota{cluster_queue=\"b\"} 1"],
    );
    for (_, file) in contents(&project("deploy/monitoring")) {
        let text = String::from_utf8(file).unwrap();
        let names =
            text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| word.starts_with("fairlog_"));
        // That one is only on a shared log, whose tests look for it.
        names
            .filter(|name| *name != "fairlog_log_lag_seconds")
            .for_each(|name| says(&metrics, &[&format!("\n{name}")]));
    }
}
