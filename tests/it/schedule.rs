//! `fairlog kube schedule` against a real API server and the real Job controller, under the shipped RBAC.

use serde_json::{Value, json};

use crate::support::{
    kubernetes::{Kubernetes, namespace},
    postgres::{Postgres, TOKEN},
    *,
};

/// Its pods are on a node without a kubelet, so a deleted one lingers, as if it were writing a checkpoint.
fn batch_job(key: &str, pods: u32, more: Value) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    let container = json!({"name": "main", "image": "none", "resources": {"limits": {GPU: 1}}});
    let pod = json!({"restartPolicy": "Never", "nodeName": "nowhere", "nodeSelector": {"disk": "ssd"}, "containers": [container]});
    let metadata = json!({"name": name, "namespace": namespace, "labels": {"kueue.x-k8s.io/queue-name": "main"}});
    let spec = json!({"suspend": true, "parallelism": pods, "template": {"spec": pod}});
    merged(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}), more)
}

fn queues() -> Value {
    let flavor = json!({"nodeLabels": {"gpu": "a100"}, "tolerations": [{"key": "gpu", "operator": "Exists"}]});
    let mut objects = lab(2, &[("a", 1), ("b", 1)], &[]);
    objects[0] = kueue("ResourceFlavor", "a100", flavor);
    objects
}

fn install(cluster: &Kubernetes, manifests: &str) -> String {
    cluster.apply("setup", json!([namespace("a"), namespace("b"), namespace("fairlog")]));
    cluster.kubectl(&["apply", "-f", project(manifests).to_str().unwrap()]);
    cluster.kubeconfig("fairlog-schedule")
}

fn pods(cluster: &Kubernetes, key: &str) -> Vec<Value> {
    let (namespace, name) = key.split_once('/').unwrap();
    let list =
        cluster.run(&["get", "pods", "-n", namespace, "-l", &format!("job-name={name}"), "-o", "json"], "").json();
    list["items"].as_array().unwrap().iter().filter(|pod| pod["status"]["phase"] == "Pending").cloned().collect()
}

/// As a kubelet would.
fn end_pods(cluster: &Kubernetes, key: &str, phase: &str) {
    for pod in pods(cluster, key) {
        let [namespace, name] = ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
        cluster.set_status("pod", &format!("{namespace}/{name}"), json!({"phase": phase}));
    }
}

fn has_pods(cluster: &Kubernetes, key: &str, count: usize, ending: bool) {
    let is_as_wanted = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_string() == ending;
    eventually(&format!("{key} has {count} pods"), || {
        let pods = pods(cluster, key);
        pods.len() == count && pods.iter().all(is_as_wanted)
    });
}

fn has_event(cluster: &Kubernetes, namespace: &str, parts: &[&str]) {
    let events = || cluster.kubectl(&["get", "events", "-n", namespace]);
    eventually(&format!("an Event says {parts:?}"), || {
        events().lines().any(|line| parts.iter().all(|part| line.contains(part)))
    });
}

fn phase(daemon: &Api, key: &str) -> Value {
    serde_json::from_str::<Value>(&daemon.call("GET", &format!("/v1/workloads/{key}"), "").text).unwrap()["phase"]
        .take()
}

#[test]
#[ignore = "needs kube-apiserver, etcd and ../shared"]
fn jobs_are_admitted_preempted_fairly_and_completed_across_a_kill() {
    let (cluster, sandbox) = (Kubernetes::start(), Sandbox::new());
    let (_controller, kubeconfig) = (cluster.start_job_controller(), install(&cluster, "deploy/schedule"));
    cluster.apply("setup", queues());
    sandbox.write("fair.json", fair().to_string());
    let command = || sandbox.command(&["kube", "schedule", "--kubeconfig", &kubeconfig, "-f", "fair.json"]);
    let daemon = sandbox.start(command());
    for key in ["a/old", "a/young"] {
        cluster.apply("user", json!([batch_job(key, 2, json!({}))]));
        has_pods(&cluster, key, 2, false);
    }
    let pod = &pods(&cluster, "a/young")[0]["spec"];
    assert_eq!(
        (&pod["nodeSelector"], &pod["tolerations"][0]["key"]),
        (&json!({"disk": "ssd", "gpu": "a100"}), &json!("gpu"))
    );

    cluster.apply("user", json!([batch_job("b/train", 2, json!({}))]));
    has_pods(&cluster, "a/young", 2, true);
    drop(daemon);
    let daemon = sandbox.start(command());
    has_event(&cluster, "a", &["Preempted", "job/young", "was preempted by b/job-train"]);
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(
        [phase(&daemon, "a/young"), phase(&daemon, "b/train")],
        ["Stopping", "Pending"],
        "its pods are still there"
    );
    assert_eq!(each(&daemon.get("/v1/preemptions")["items"], "reason"), json!(["InCohortFairSharing"]));

    end_pods(&cluster, "a/young", "Failed");
    has_pods(&cluster, "b/train", 2, false);
    eventually("its template is restored", || {
        let template = cluster.get("job", "a/young")["spec"]["template"]["spec"].take();
        template["nodeSelector"] == json!({"disk": "ssd"}) && template["tolerations"].is_null()
    });
    drop(daemon);
    end_pods(&cluster, "b/train", "Succeeded");
    let daemon = sandbox.start(command());
    has_pods(&cluster, "a/young", 2, false);
    assert_eq!(daemon.get("/v1/workloads/b/train")["outcome"], "Succeeded");

    cluster.kubectl(&["delete", "job", "-n", "a", "old"]);
    has_pods(&cluster, "a/old", 2, true);
    assert_eq!(phase(&daemon, "a/old"), "Admitted");
    end_pods(&cluster, "a/old", "Failed");
    eventually("it is finished", || daemon.get("/v1/workloads/a/old")["outcome"] == "Deleted");

    let patch = |job: &str, patch: Value| {
        cluster.run(&["patch", "job", "-n", "a", job, "--type=merge", "-p", &patch.to_string()], "")
    };
    cluster.apply("user", json!([batch_job("a/huge", 9, json!({}))]));
    patch("huge", json!({"spec": {"suspend": false}})).fails_with(&["only fairlog starts"]);
    patch("young", json!({"spec": {"parallelism": 3}})).fails_with(&["cannot outgrow"]);
    patch("young", json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": null}}}))
        .fails_with(&["cannot change its queue"]);
    let eager = batch_job("a/eager", 1, json!({"spec": {"suspend": null}}));
    cluster.run(&["create", "-f", "-"], &eager.to_string()).fails_with(&["spec.suspend: true"]);
    has_event(&cluster, "a", &["Inadmissible", "job/huge"]);

    cluster.kubectl(&["delete", "localqueue", "-n", "b", "main"]);
    eventually("the queue is gone", || daemon.call("GET", "/v1/objects/LocalQueue/main?namespace=b", "").status == 404);
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
    assert!(!daemon.log().contains("WARN") && !daemon.log().contains("forbidden"), "{}", daemon.log());
}

#[test]
#[ignore = "needs kube-apiserver and etcd"]
fn without_the_policy_or_any_crd_no_job_escapes_and_a_running_kueue_is_left_alone() {
    let (cluster, sandbox) = (Kubernetes::bare(), Sandbox::new());
    let (_controller, kubeconfig) = (cluster.start_job_controller(), install(&cluster, "deploy/schedule/rbac.yaml"));
    sandbox.write("queues.json", queues().to_string());
    let mut daemon =
        sandbox.start(sandbox.command(&["kube", "schedule", "--kubeconfig", &kubeconfig, "-f", "queues.json"]));
    let patch = |job: &str, patch: Value| {
        cluster.kubectl(&["patch", "job", "-n", "a", job, "--type=merge", "-p", &patch.to_string()])
    };
    let is_stopped = |key: &str| {
        eventually("it is suspended", || {
            end_pods(&cluster, key, "Failed");
            let job = cluster.get("job", key);
            job["spec"]["suspend"] == true && job["status"]["startTime"].is_null() && phase(&daemon, key) == "Pending"
        });
    };
    let patient = json!({"spec": {"backoffLimit": 1000}});

    cluster
        .apply("user", json!([batch_job("a/eager", 5, merged(patient.clone(), json!({"spec": {"suspend": false}})))]));
    is_stopped("a/eager");
    patch("eager", json!({"spec": {"suspend": false}}));
    is_stopped("a/eager");
    has_event(&cluster, "a", &["NotAdmitted", "job/eager"]);

    cluster.apply("user", json!([batch_job("a/growing", 1, patient)]));
    has_pods(&cluster, "a/growing", 1, false);
    patch("growing", json!({"spec": {"parallelism": 6}}));
    is_stopped("a/growing");
    assert_eq!(daemon.get("/v1/workloads/a/growing")["podSets"][0]["count"], 6);

    let limits = json!({"limits": [{"type": "Container", "default": {GPU: 1}}]});
    let range =
        json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "x", "namespace": "b"}, "spec": limits});
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 7});
    cluster.apply("setup", json!([range, class]));
    let pod = json!({"priorityClassName": "high", "containers": [{"name": "main", "image": "none"}]});
    let elastic = json!({"metadata": {"annotations": {"kueue.x-k8s.io/job-min-parallelism": "2"}}, "spec": {"template": {"spec": pod}}});
    cluster.apply("user", json!([batch_job("b/elastic", 9, elastic)]));
    has_pods(&cluster, "b/elastic", 4, false);
    assert_eq!(daemon.get("/v1/workloads/b/elastic")["priority"], 7);
    let rival = ["kube", "schedule", "--kubeconfig", &kubeconfig, "--data", "other", "--listen", "127.0.0.1:0"];
    sandbox.run(&rival).fails_with(&["a fairlog with another log"]);
    assert_eq!(cluster.get("job", "b/elastic")["metadata"]["generation"], 2, "it was started once, and left alone");
    daemon.cli(&["patch", "b/elastic", "--active", "false"]).ok();
    has_pods(&cluster, "b/elastic", 4, true);
    is_stopped("b/elastic");
    eventually("its parallelism is restored", || cluster.get("job", "b/elastic")["spec"]["parallelism"] == 9);

    cluster.kubectl(&["patch", "job", "-n", "b", "elastic", "--type=merge", "-p", r#"{"spec": {"parallelism": 3}}"#]);
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(daemon.get("/v1/workloads/b/elastic")["active"], false);
    daemon.cli(&["patch", "b/elastic", "--active", "true"]).ok();
    has_pods(&cluster, "b/elastic", 3, false);

    let held = json!({"holderIdentity": "kueue", "renewTime": format!("{:.6}", jiff::Timestamp::now())});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "c1f6bfd2.kueue.x-k8s.io", "namespace": "a"}, "spec": held});
    cluster.apply("kueue", json!([lease]));
    assert_eq!(daemon.wait().code(), Some(1));
    says(&daemon.log(), &["two schedulers would fight"]);
    sandbox.run(&rival).fails_with(&["Lease a/"]);
}

#[test]
#[ignore = "needs kube-apiserver, etcd and PostgreSQL"]
fn a_follower_touches_no_job_until_it_leads() {
    let (cluster, postgres, hosts) = (Kubernetes::bare(), Postgres::start(), [Sandbox::new(), Sandbox::new()]);
    let (_controller, kubeconfig) = (cluster.start_job_controller(), install(&cluster, "deploy/schedule"));
    let [leader, follower] = hosts.each_ref().map(|host| {
        let log = postgres.url("postgres");
        let mut command = host.write("queues.json", queues().to_string()).command(&[
            "kube",
            "schedule",
            "--kubeconfig",
            &kubeconfig,
            "-f",
            "queues.json",
            "--log",
            &log,
        ]);
        command.env("FAIRLOG_TOKEN", TOKEN);
        let daemon = host.start(command);
        daemon.with_token(TOKEN).get("/v1/log");
        daemon
    });
    cluster.apply("user", json!([batch_job("a/first", 1, json!({}))]));
    has_pods(&cluster, "a/first", 1, false);
    says(&follower.call("GET", "/readyz", "").text, &["role: follower"]);
    drop(leader);
    cluster.apply("user", json!([batch_job("b/second", 1, json!({}))]));
    has_pods(&cluster, "b/second", 1, false);
    assert_eq!(cluster.get("job", "a/first")["metadata"]["generation"], 2, "it was started once, and left alone");
    let admissions = follower.with_token(TOKEN).get("/v1/events?type=WorkloadAdmitted");
    assert_eq!(each(&admissions["items"], "attempt"), json!([1, 1]));
    assert!(!follower.log().contains("WARN"), "{}", follower.log());
}
