//! The recorder of a cluster that runs Kueue. The tests write the Workloads' status in Kueue's place.

mod billing;
mod real;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    kubernetes::{Kubernetes, namespace},
    *,
};

fn at(second: u32) -> String {
    format!("2026-03-02T{:02}:{:02}:{:02}Z", 8 + second / 3600, second / 60 % 60, second % 60)
}

fn uid(n: u32) -> String {
    format!("00000000-0000-4000-8000-{n:012}")
}

fn condition(kind: &str, holds: bool, time: &str, reason: &str, message: &str) -> Value {
    json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": time, "reason": reason, "message": message})
}

/// The Workload of the Job `namespace/name`.
fn workload(key: &str, gpus: u32) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "resources": {"limits": {GPU: gpus}}}]});
    let spec = json!({"queueName": "main", "podSets": [{"name": "main", "count": 1, "template": {"spec": pod}}]});
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid(999), "controller": true});
    merged(
        kueue("Workload", &format!("job-{name}-1a2b3"), spec),
        json!({"metadata": {"namespace": namespace, "ownerReferences": [owner]}}),
    )
}

fn saved(key: &str, gpus: u32, n: u32, created: u32, status: Value) -> Value {
    merged(
        workload(key, gpus),
        json!({"metadata": {"uid": uid(n), "creationTimestamp": at(created)}, "status": status}),
    )
}

fn reserved(queue: &str, gpus: u32, time: &str, more: &[Value]) -> Value {
    let assignment = json!({"name": "main", "count": 1, "flavors": {GPU: "a100"}, "resourceUsage": {GPU: gpus}});
    let conditions = [&[condition("QuotaReserved", true, time, "QuotaReserved", "")], more].concat();
    json!({"admission": {"clusterQueue": queue, "podSetAssignments": [assignment]}, "conditions": conditions})
}

fn preempted(by: &str, time: &str) -> [Value; 2] {
    let message = format!("Preempted to accommodate a workload (UID: {by}) due to reclamation within the cohort");
    [
        condition("Evicted", true, time, "Preempted", &message),
        condition("Preempted", true, time, "InCohortReclamation", &message),
    ]
}

fn released(time: &str, more: &[Value]) -> Value {
    json!({"admission": null, "conditions": ([&[condition("QuotaReserved", false, time, "Pending", "")], more].concat())})
}

fn finished(time: &str) -> [Value; 1] {
    [condition("Finished", true, time, "Succeeded", "")]
}

/// What happened to workloads, in short.
fn story(api: &Api) -> Vec<String> {
    let short = |event: Value| {
        let name = event["workload"].as_str()?.split('-').nth(1)?.to_owned();
        Some(format!("{name} {}", event["type"].as_str()?.strip_prefix("Workload")?))
    };
    api.all("/v1/events?", 1000).into_iter().filter_map(short).collect()
}

fn import<'a>(sandbox: &'a Sandbox, text: &str) -> Daemon<'a> {
    sandbox.write("saved", text).run(&["kube", "record", "--from-file", "saved", "--data", "data"]).ok();
    sandbox.serve(&["--read-only"])
}

fn two_teams() -> Vec<Value> {
    lab(0, &[("a", 4), ("b", 4)], &[]).as_array().unwrap().clone()
}

#[test]
fn a_dump_is_filled_in_from_its_timestamps_and_marked_as_incomplete() {
    let workloads = [
        saved("b/urgent", 4, 1, 60, reserved("b", 4, &at(70), &finished(&at(1870)))),
        saved("a/sweep", 8, 2, 0, released(&at(70), &preempted(&uid(1), &at(65)))),
        saved("a/orphan", 8, 3, 0, released(&at(20), &preempted(&uid(77), &at(10)))),
        merged(
            kueue("ResourceFlavor", "tas", json!({"topologyName": "racks", "fromTheFuture": 1})),
            json!({"status": {}}),
        ),
    ];
    let sandbox = Sandbox::new();
    let daemon =
        import(&sandbox, &json!({"kind": "List", "items": ([two_teams(), workloads.into()].concat())}).to_string());
    let expected = "sweep Submitted,orphan Submitted,orphan Preempted,urgent Submitted,sweep Preempted,urgent Admitted,urgent Finished";
    assert_eq!(story(&daemon).join(","), expected);
    assert_eq!(
        each(&daemon.get("/v1/preemptions")["items"], "by"),
        json!([format!("unknown/{}", uid(77)), "b/job-urgent-1a2b3"])
    );
    says(
        &daemon.cli(&["explain", "a/sweep"]).ok(),
        &[
            "belongs to Job/sweep",
            "preempted by b/job-urgent-1a2b3",
            "The cluster's scheduler took this decision",
            "start of that run is not in the record",
        ],
    );
    let usage = daemon.get("/v1/usage");
    assert_eq!(usage["total"]["resources"][GPU]["usedHours"], 2);
    assert_eq!((&usage["gaps"][0]["from"], &usage["gaps"][0]["to"]), (&json!(at(0)), &json!(at(1870))));
    for report in ["audit", "diff", "usage", "whatif", "preemptions", "shares"] {
        says(&daemon.cli(&[report]).ok(), &["may be incomplete", "still listed afterwards"]);
    }
    let baseline = &daemon.post("/v1/whatif", json!({"changes": [historical("1h", "1m")]}))["baseline"];
    assert_eq!(
        baseline["notModelled"],
        json!(["ResourceFlavor spec.fromTheFuture", "ResourceFlavor spec.topologyName"])
    );
    says(&baseline["notInKueue"].to_string(), &["HistoricalBorrowing", "minAdmitDuration"]);
    drop(daemon);
    sandbox
        .run(&["serve", "--data", "data", "--listen", "127.0.0.1:0", "--allow-time-jump"])
        .fails_with(&["records the decisions of another scheduler"]);
}

#[test]
fn a_stream_gives_the_same_record_whatever_is_repeated_or_comes_late() {
    let sweep = |status| saved("a/sweep", 8, 1, 0, status);
    let urgent = |status| saved("b/urgent", 4, 2, 10, status);
    let strange =
        [condition("Evicted", true, &at(30), "SolarFlare", "too hot"), condition("Novel", true, &at(30), "X", "")];
    let changes = [
        (0, sweep(json!({}))),
        (1, sweep(reserved("a", 8, &at(1), &[]))),
        (10, urgent(json!({}))),
        (11, sweep(reserved("a", 8, &at(1), &preempted(&uid(2), &at(11))))),
        (12, sweep(released(&at(12), &preempted(&uid(2), &at(11))))),
        (13, urgent(reserved("b", 4, &at(13), &[]))),
        (30, urgent(reserved("b", 4, &at(13), &strange))),
    ];
    let line = |(second, object): &(u32, Value)| {
        json!({"seen": at(*second), "type": "MODIFIED", "object": object}).to_string() + "\n"
    };
    for (repeats, objects_come) in [(1, 0), (3, 2)] {
        let mut stream: Vec<_> = changes.iter().flat_map(|change| vec![change.clone(); repeats]).collect();
        let place = objects_come * repeats;
        stream.splice(place..place, two_teams().into_iter().map(|object| (objects_come as u32, object)));
        let sandbox = Sandbox::new();
        let daemon = import(&sandbox, &stream.iter().map(line).collect::<String>());
        let expected = "sweep Submitted,sweep Admitted,urgent Submitted,sweep Preempted,sweep Released,urgent Admitted,urgent Evicted";
        assert_eq!(story(&daemon).join(","), expected);
        let preemption = &daemon.get("/v1/preemptions?workload=a/sweep")["items"][0];
        assert_eq!(
            (&preemption["byClusterQueue"], &preemption["reason"]),
            (&json!("b"), &json!("InCohortReclamation"))
        );
        says(
            &daemon.cli(&["replay", &preemption["decision"].to_string()]).ok(),
            &["they too would preempt a/job-sweep"],
        );
        says(&daemon.cli(&["explain", "b/urgent"]).ok(), &["SolarFlare: too hot", "fairlog's rules agree"]);
        let answer = daemon.post("/v1/whatif", "");
        assert_eq!((&answer["baseline"]["agreement"]["waits"], answer.get("gaps")), (&json!(1.0), None));
        says(&daemon.cli(&["verify"]).ok(), &["The log is whole"]);
    }
}

#[test]
fn a_pod_asks_for_its_containers_and_sidecars_or_its_greediest_start() {
    let container = |cpu: &str, more| {
        merged(json!({"resources": {"requests": {"cpu": cpu}, "limits": {"cpu": 9, "memory": "1Gi"}}}), more)
    };
    let sidecar = container("1", json!({"restartPolicy": "Always"}));
    let pod = json!({
        "containers": [container("500u", json!({})), container("500u", json!({}))],
        "initContainers": [sidecar, container("2", json!({}))],
        "overhead": {"cpu": "100m"},
    });
    let mut object = saved("a/pod", 0, 1, 0, json!({}));
    object["spec"]["podSets"][0]["template"]["spec"] = pod;
    let sandbox = Sandbox::new();
    let requests = &import(&sandbox, &object.to_string()).get("/v1/workloads/a/pod")["podSets"][0]["requests"];
    assert_eq!(*requests, json!({"cpu": "3.1", "memory": "3Gi"}));
}

#[test]
fn a_file_without_kueues_objects_is_refused_and_makes_no_store() {
    let sandbox = Sandbox::new();
    let ran =
        sandbox.write("pods.yaml", "kind: Pod").run(&["kube", "record", "--from-file", "pods.yaml", "--data", "data"]);
    ran.fails_with(&["pods.yaml", "none of Kueue's objects", "kubectl get"]);
    assert!(!sandbox.path("data").exists());
}

#[test]
#[ignore = "needs ../shared"]
fn the_recording_of_a_real_kueue_gives_its_known_facts() {
    let sandbox = Sandbox::new();
    sandbox.write("fair.json", fair().to_string());
    let ran = sandbox.run(&[
        "kube",
        "record",
        "--from-file",
        &shared("kueue/recording.jsonl.gz"),
        "-f",
        "fair.json",
        "--data",
        "data",
    ]);
    says(&ran.ok(), &["71 workloads, 112 admissions and 49 preemptions"]);
    let daemon = sandbox.serve(&["--read-only"]);
    let tally = |items: &[Value], field: &str, value: &str| items.iter().filter(|item| item[field] == value).count();
    let (preemptions, finishes) =
        (daemon.all("/v1/preemptions?", 100), daemon.all("/v1/events?type=WorkloadFinished", 100));
    assert_eq!(
        ["InCohortReclamation", "InCohortFairSharing", "InClusterQueue"].map(|it| tally(&preemptions, "reason", it)),
        [25, 15, 9]
    );
    assert!(preemptions.iter().all(|it| it["by"].as_str().unwrap().contains("/job-job-")));
    assert_eq!((finishes.len(), tally(&finishes, "outcome", "Deleted")), (50, 1));
    for node in daemon.all("/v1/shares?", 100) {
        let (share, counts) = match node["name"].as_str().unwrap() {
            "research" => (1091, [13, 7]),
            "speech" => (319, [7, 4]),
            "vision" => (228, [6, 3]),
            "search" | "product" => (0, [1, 0]),
            "ads" => (0, [0, 0]),
            _ => (0, [14, 7]),
        };
        assert_eq!(
            json!([node["weightedShare"], node["workloads"]["admitted"], node["workloads"]["pending"]]),
            json!([share, counts[0], counts[1]])
        );
    }
    says(&daemon.cli(&["audit"]).ok(), &["job-job-038", "preempted each other in a ring"]);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and ../shared"]
fn a_live_record_survives_a_kill_a_restart_of_the_api_server_and_an_expired_watch() {
    let (mut cluster, sandbox) = (Kubernetes::start(), Sandbox::new());
    let now = || jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "kueue-manager-config", "namespace": "kueue-system"},
        "data": {"controller_manager_config.yaml": merged(fair(), json!({"health": {}})).to_string()}});
    cluster.apply("setup", json!([namespace("a"), namespace("b"), namespace("kueue-system"), config]));
    cluster.apply("setup", [two_teams(), vec![workload("a/sweep", 8), workload("b/old", 1)]].concat().into());
    let (began, kubeconfig) = (now(), cluster.install_fairlog("record"));
    let set = |cluster: &Kubernetes, key: &str, status| {
        cluster.set_status("workload", &format!("{}-1a2b3", key.replace('/', "/job-")), status)
    };
    set(&cluster, "b/old", reserved("b", 1, &began, &finished(&began)));
    let record = || sandbox.start(sandbox.command(&["kube", "record", "--kubeconfig", &kubeconfig]));
    let mut expected = Vec::<&str>::new();
    let mut expect = |daemon: &Api, more: &[&'static str]| {
        expected.extend(more);
        expected.sort();
        eventually(&format!("it logged {more:?}"), || story(daemon).len() >= expected.len());
        let mut logged = story(daemon);
        logged.sort();
        assert_eq!(logged, expected);
    };

    let daemon = record();
    set(&cluster, "a/sweep", reserved("a", 8, &began, &[]));
    cluster.apply("gitops", json!([queue("a", 3, json!({})), workload("b/urgent", 4)]));
    expect(
        &daemon,
        &["old Submitted", "old Admitted", "old Finished", "sweep Submitted", "sweep Admitted", "urgent Submitted"],
    );
    eventually("the change is seen", || {
        daemon.cli(&["diff"]).ok().contains("ClusterQueue/a configured by field manager gitops")
    });
    assert!(
        daemon.get("/v1/objects/Configuration/x")["fairSharing"].is_object() && !daemon.log().contains("WARN"),
        "{}",
        daemon.log()
    );
    daemon.call("POST", "/v1/workloads", job("a/x", 1, json!({}))).refused(403, &["only records"]);

    drop(daemon);
    let urgent = cluster.get("workload", "b/job-urgent-1a2b3")["metadata"]["uid"].take();
    set(&cluster, "a/sweep", released(&now(), &preempted(urgent.as_str().unwrap(), &now())));
    let daemon = record();
    expect(&daemon, &["sweep Preempted", "sweep Released"]);
    assert_eq!(daemon.get("/v1/preemptions")["items"][0]["by"], "b/job-urgent-1a2b3");

    cluster.kill_apiserver();
    cluster.start_apiserver();
    let started = now();
    set(&cluster, "b/urgent", reserved("b", 4, &started, &[]));
    expect(&daemon, &["urgent Admitted"]);

    daemon.signal(Signal::STOP);
    cluster.kill_apiserver();
    cluster.start_apiserver();
    set(&cluster, "b/urgent", reserved("b", 4, &started, &finished(&now())));
    cluster.kubectl(&["delete", "workload", "-n", "a", "job-sweep-1a2b3"]);
    cluster.compact();
    daemon.signal(Signal::CONT);
    expect(&daemon, &["urgent Finished", "sweep Finished"]);
    says(&daemon.log(), &["listed again"]);
    eventually("the gaps are marked", || {
        let causes = each(&daemon.get("/v1/audit")["gaps"], "cause").to_string();
        causes.starts_with(r#"["FilledIn","Downtime","Disconnected""#)
    });
    says(&daemon.cli(&["verify"]).ok(), &["The log is whole"]);

    drop(daemon);
    cluster.kubectl(&["delete", "rolebinding", "-n", "kueue-system", "fairlog-configuration"]);
    let daemon = record();
    says(&daemon.log(), &["configmaps", "may not read"]);
    assert!(daemon.get("/v1/objects/Configuration/x")["fairSharing"].is_object());
    expect(&daemon, &[]);
}

#[test]
#[ignore = "needs ../shared"]
fn a_real_kueues_files_give_the_same_when_split_or_repeated_and_a_dump_blames_nobody_unborn() {
    let sandbox = Sandbox::new();
    let text = std::io::read_to_string(flate2::read::GzDecoder::new(
        std::fs::File::open(shared("kueue/recording.jsonl.gz")).unwrap(),
    ))
    .unwrap();
    let (workloads, objects): (Vec<_>, Vec<_>) = text.lines().partition(|line| line.contains(r#""kind":"Workload","#));
    let last = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["object"].take());
    let last: std::collections::BTreeMap<_, _> =
        last.map(|object| (object["metadata"]["uid"].to_string(), object)).collect();
    sandbox
        .write("all", &text)
        .write("workloads", workloads.join("\n"))
        .write("objects", objects.join("\n"))
        .write("cut", &text[..900_000]);
    sandbox.write("dump", json!({"items": last.into_values().collect::<Value>()}).to_string());
    let record = |files: &[&str]| {
        let _ = std::fs::remove_dir_all(sandbox.path("data"));
        let flags = files.iter().flat_map(|file| ["--from-file", file]);
        sandbox.run(&["kube", "record", "--data", "data"].into_iter().chain(flags).collect::<Vec<_>>())
    };
    let audit = |files: &[&str]| {
        says(&record(files).ok(), &["71 workloads, 112 admissions and 49 preemptions"]);
        sandbox.serve(&["--read-only"]).get("/v1/audit")
    };
    let whole = audit(&["all"]);
    assert_eq!(audit(&["all", "all", "dump"]), whole);
    assert_eq!(each(&audit(&["workloads", "objects"])["findings"], "kind"), each(&whole["findings"], "kind"));
    assert_eq!(audit(&["workloads", "dump"])["gaps"][0]["to"], whole["to"]["time"]);
    says(&record(&["workloads"]).stderr(), &["no file has a ClusterQueue"]);
    assert!(!sandbox.serve(&["--read-only"]).get("/v1/audit")["findings"].to_string().contains("QuotaGrantedTwice"));
    record(&["cut"]).fails_with(&[&format!("line {}", text[..900_000].lines().count()), "cut short"]);

    record(&["dump"]).ok();
    let daemon = sandbox.serve(&["--read-only"]);
    for preemption in daemon.all("/v1/preemptions?", 100).iter().filter(|it| !it["by"].to_string().contains("unknown/"))
    {
        let preemptor = daemon.get(&format!("/v1/workloads/{}", preemption["by"].as_str().unwrap()));
        assert!(preemptor["submittedAt"].as_str() <= preemption["time"].as_str(), "{preemption}");
    }
}
