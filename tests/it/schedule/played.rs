//! These tests play Kueue's part themselves: they make the Workloads and the pods, and clear an evicted one's admission.

use super::*;
use crate::support::postgres::{Postgres, TOKEN};

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// The tree `lab` of the queues `a` and `b`, with 4 GPUs each, and the queue `other` in a tree of its own.
fn cluster() -> (Kubernetes, String) {
    let cluster = Kubernetes::start();
    let kubeconfig = install(&cluster);
    let config_map = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "kueue-system", "name": "kueue-manager-config"},
        "data": {"controller_manager_config.yaml": configuration(json!({})).to_string()},
    });
    let other = [queue("other", 4, json!({"cohortName": "elsewhere"})), local_queue("other", "other", json!({}))];
    cluster.apply("test", json!([namespace("kueue-system"), config_map]));
    cluster.apply("test", lab(0, &[("a", 4), ("b", 4)], &other));
    (cluster, kubeconfig)
}

fn metadata(key: &str) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    json!({"namespace": namespace, "name": name})
}

/// A Workload of so many pods with one GPU each.
fn workload(key: &str, pods: u32, more: Value) -> Value {
    let pod_set = merged(json!({"name": "main", "count": pods, "template": {"spec": pod_spec(1)}}), more);
    let spec = json!({"queueName": "main", "podSets": [pod_set]});
    json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "metadata": metadata(key), "spec": spec})
}

fn create(cluster: &Kubernetes, key: &str, pods: u32) {
    cluster.apply("test", json!([workload(key, pods, json!({}))]));
}

fn condition(kind: &str, status: &str, reason: &str) -> Value {
    let now = jiff::Timestamp::now().round(jiff::Unit::Second).unwrap().to_string();
    json!({"type": kind, "status": status, "reason": reason, "message": "", "lastTransitionTime": now})
}

/// Replaces all that Kueue's field manager owns, as Kueue does.
fn write_as_kueue(cluster: &Kubernetes, key: &str, status: Value) {
    let patch = json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "metadata": metadata(key), "status": status});
    let flags =
        ["apply", "--server-side", "--subresource=status", "--force-conflicts", "--field-manager=kueue-admission"];
    cluster.run(&[&flags[..], &["-f", "-"]].concat(), &patch.to_string()).ok();
}

fn admit_as_kueue(cluster: &Kubernetes, key: &str, pods: u32) {
    let queue = key.split_once('/').unwrap().0;
    let assignment =
        json!({"name": "main", "count": pods, "flavors": {GPU: "a100"}, "resourceUsage": {GPU: pods.to_string()}});
    let conditions = [condition("QuotaReserved", "True", "QuotaReserved"), condition("Admitted", "True", "Admitted")];
    let admission = json!({"clusterQueue": queue, "podSetAssignments": [assignment]});
    write_as_kueue(cluster, key, json!({"admission": admission, "conditions": conditions}));
}

/// What Kueue does once an evicted job has no active pods.
fn clear_admission(cluster: &Kubernetes, key: &str, evicted: Value, requeued: &str) {
    let reason = evicted["reason"].as_str().unwrap();
    let conditions =
        [condition("QuotaReserved", "False", "Pending"), condition("Requeued", requeued, reason), evicted.clone()];
    write_as_kueue(cluster, key, json!({"conditions": conditions}));
}

fn status(cluster: &Kubernetes, key: &str) -> Value {
    cluster.get("workload", key)["status"].take()
}

fn true_condition(cluster: &Kubernetes, key: &str, kind: &str) -> Option<Value> {
    let conditions = status(cluster, key)["conditions"].as_array().cloned().unwrap_or_default();
    conditions.into_iter().find(|condition| condition["type"] == kind && condition["status"] == "True")
}

/// Waits for an admission, and returns that of the only pod set.
#[track_caller]
fn admitted(cluster: &Kubernetes, key: &str) -> Value {
    eventually(&format!("{key} is admitted on the cluster"), || true_condition(cluster, key, "Admitted").is_some());
    status(cluster, key)["admission"]["podSetAssignments"][0].take()
}

#[track_caller]
fn evicted(cluster: &Kubernetes, key: &str) -> Value {
    eventually(&format!("{key} is evicted on the cluster"), || true_condition(cluster, key, "Evicted").is_some());
    true_condition(cluster, key, "Evicted").unwrap()
}

fn patch(cluster: &Kubernetes, kind: &str, key: &str, patch: Value) {
    let (namespace, name) = key.split_once('/').unwrap();
    cluster.kubectl(&["patch", kind, "-n", namespace, name, "--type=merge", "-p", &patch.to_string()]);
}

fn annotate(cluster: &Kubernetes, kind: &str, name: &str, annotation: &str) {
    cluster.kubectl(&["annotate", "--overwrite", kind, name, annotation]);
}

/// A pod on a node, as Kueue starts it for a Workload of this name.
fn start_pod(cluster: &Kubernetes, key: &str) {
    let name = key.split_once('/').unwrap().1;
    let marks = json!({"labels": {"kueue.x-k8s.io/podset": "main"}, "annotations": {"kueue.x-k8s.io/workload": name}});
    let spec = merged(pod_spec(1), json!({"nodeName": "node"}));
    cluster.apply(
        "test",
        json!([{"apiVersion": "v1", "kind": "Pod", "metadata": merged(metadata(key), marks), "spec": spec}]),
    );
}

fn finish(cluster: &Kubernetes, key: &str) {
    let mut status = status(cluster, key);
    status["conditions"].as_array_mut().unwrap().push(condition("Finished", "True", "Succeeded"));
    write_as_kueue(cluster, key, status);
}

#[test]
#[ignore = "needs kube-apiserver, etcd, helm and ../shared"]
fn on_a_real_api_server_a_recorded_tree_is_handed_over_scheduled_and_handed_back() {
    let (cluster, kubeconfig) = cluster();
    let sandbox = Sandbox::new();
    for (key, pods) in [("a/borrower", 6), ("a/small", 2), ("other/kueues", 1)] {
        create(&cluster, key, pods);
    }
    admit_as_kueue(&cluster, "a/borrower", 6);
    start_pod(&cluster, "a/borrower");
    let recorder = sandbox.start(sandbox.command(&["kube", "record", "--kubeconfig", &kubeconfig]));
    becomes(&recorder, "a/borrower", "Admitted");
    recorder.terminate();
    let daemon = schedule(&sandbox, &kubeconfig, &[]);
    let version_before = cluster.get("workload", "a/borrower")["metadata"]["resourceVersion"].take();

    // Half a tree is named, and left alone.
    patch(&cluster, "clusterqueue", "/a", json!({"spec": {"stopPolicy": "Hold"}}));
    annotate(&cluster, "clusterqueue", "a", "fairlog.dev/schedule=true");
    has_event(&cluster, "default", &["PartlyHandedOver", "Cohort/lab", "not so for b"]);
    has_event(&cluster, "default", &["PartlyHandedOver", "clusterqueue/b"]);
    has_event(&cluster, "a", &["PartlyHandedOver", "workload/small", "not so for b"]);
    assert_eq!(logged(&daemon, "a/small")["phase"], "Pending");

    let script = hand_over(&cluster, &["lab"]);
    says(&script, &["go on running as they are: 1", "admit a/small with", "patch clusterqueue b"]);
    let small = admitted(&cluster, "a/small");
    assert_eq!(small, json!({"name": "main", "count": 2, "flavors": {GPU: "a100"}, "resourceUsage": {GPU: "2"}}));
    assert_eq!(cluster.get("workload", "a/borrower")["metadata"]["resourceVersion"], version_before);
    assert_eq!(logged(&daemon, "a/borrower")["attempt"], 1);

    // The owner takes its quota back, which is free only when the victim's pod is gone.
    create(&cluster, "b/owner", 4);
    let eviction = evicted(&cluster, "a/borrower");
    assert_eq!(eviction["reason"], "Preempted");
    assert_eq!(true_condition(&cluster, "a/borrower", "Preempted").unwrap()["reason"], "InCohortReclamation");
    has_event(&cluster, "a", &["Preempted", "workload/borrower", "b/owner"]);
    clear_admission(&cluster, "a/borrower", eviction, "True");
    assert_eq!(status(&cluster, "a/borrower")["admission"], Value::Null, "Kueue can take fairlog's fields away");
    has_event(&cluster, "b", &["Pending", "workload/owner", "a/borrower has stopped"]);
    drop(daemon);
    let daemon = schedule(&sandbox, &kubeconfig, &[]);
    create(&cluster, "a/marker", 9);
    has_event(&cluster, "a", &["Inadmissible", "workload/marker"]);
    assert_eq!(status(&cluster, "b/owner")["admission"], Value::Null);
    cluster.set_status("pod", "a/borrower", json!({"phase": "Failed"}));
    admitted(&cluster, "b/owner");

    finish(&cluster, "b/owner");
    assert_eq!(admitted(&cluster, "a/borrower")["count"], 6);
    assert_eq!(true_condition(&cluster, "a/borrower", "Evicted"), None);
    assert_eq!(logged(&daemon, "a/borrower")["attempt"], 2);

    // The other tree is only recorded.
    assert_eq!(status(&cluster, "other/kueues")["admission"], Value::Null);
    admit_as_kueue(&cluster, "other/kueues", 1);
    becomes(&daemon, "other/kueues", "Admitted");

    let preemption = daemon.get("/v1/preemptions")["items"][0].take();
    let replay = daemon.get(&format!("/v1/decisions/{}/replay", preemption["decision"]));
    assert_eq!((&replay["matches"], &replay["opinion"]), (&json!(true), &Value::Null), "{replay}");
    says(daemon.get("/v1/verify")["summary"].as_str().unwrap(), &["fairlog's own decisions", "replay the same"]);
    daemon.call("POST", "/v1/workloads", job("a/direct", 1, json!({}))).refused(403, &["from the cluster"]);
    daemon.post("/v1/workloads/a/borrower/checkpoint", "");

    says(&hand_over(&cluster, &["a", "--back"]), &["go on running as they are: 2"]);
    waits_until_handed_over(&daemon, "b", false);
    assert_eq!(cluster.get("clusterqueue", "/a")["spec"]["stopPolicy"], "None");
    create(&cluster, "b/later", 4);
    becomes(&daemon, "b/later", "Pending");
    finish(&cluster, "a/borrower");
    becomes(&daemon, "a/borrower", "Finished");
    assert_eq!(logged(&daemon, "b/later")["phase"], "Pending");
    assert_eq!(daemon.all("/v1/events?type=WorkloadEvicted", 10), Vec::<Value>::new());
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}

#[test]
#[ignore = "needs kube-apiserver, etcd, helm and ../shared"]
fn on_a_real_api_server_what_fairlog_cannot_count_is_not_admitted_and_an_event_says_why() {
    let (cluster, kubeconfig) = cluster();
    hand_over(&cluster, &["lab"]);
    hand_over(&cluster, &["other"]);
    let limits =
        json!({"limits": [{"type": "Container", "max": {GPU: 2}, "default": {GPU: 2}, "defaultRequest": {GPU: 2}}]});
    cluster.apply(
        "test",
        json!([{"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata("b/limits"), "spec": limits}]),
    );
    patch(
        &cluster,
        "clusterqueue",
        "/other",
        json!({"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": "provision"}]}}}),
    );
    let sandbox = Sandbox::new();
    let daemon = schedule(&sandbox, &kubeconfig, &[]);

    let in_pod = |more: Value| json!({"template": {"spec": more}});
    let claims = json!([{"name": "gpu", "resourceClaimTemplateName": "gpu"}]);
    let cases = [
        ("a/topology", json!({"topologyRequest": {"required": "rack"}}), "asks for a topology"),
        ("a/devices", in_pod(json!({"resourceClaims": claims})), "dynamic resource allocation"),
        ("a/runtime", in_pod(json!({"runtimeClassName": "gone"})), "RuntimeClass gone does not exist"),
        ("b/large", in_pod(pod_spec(3)), "a LimitRange of its namespace forbids"),
        ("other/checked", json!({}), "needs admission checks"),
    ];
    cluster.apply("test", cases.iter().map(|(key, more, _)| workload(key, 1, more.clone())).collect());
    for (key, _, reason) in cases {
        let (namespace, name) = key.split_once('/').unwrap();
        has_event(&cluster, namespace, &["Inadmissible", &format!("workload/{name}"), reason]);
        says(&daemon.cli(&["explain", key]).ok().replace('\n', " "), &[reason]);
        assert_eq!(status(&cluster, key)["admission"], Value::Null);
    }
    has_event(&cluster, "default", &["Unsupported", "clusterqueue/other", "admission checks"]);

    let mistakes = json!({"fairlog.dev/checkpoint-interval": "often", "fairlog.dev/checkpoint": "5m"});
    cluster
        .apply("test", json!([workload("a/typos", 1, json!({"template": {"metadata": {"annotations": mistakes}}}))]));
    admitted(&cluster, "a/typos");
    has_event(&cluster, "a", &["InvalidAnnotation", "workload/typos", r#"checkpoint-interval="often" is ignored"#]);
    has_event(&cluster, "a", &["InvalidAnnotation", "workload/typos", r#"checkpoint="5m" is ignored"#]);

    let asks_nothing = in_pod(json!({"containers": [{"name": "main", "image": "none"}]}));
    cluster.apply("test", json!([workload("b/by-default", 1, asks_nothing)]));
    assert_eq!(admitted(&cluster, "b/by-default")["resourceUsage"][GPU], "2");
    cluster.kubectl(&["delete", "limitrange", "-n", "b", "limits"]);
    admitted(&cluster, "b/large");
}

#[test]
#[ignore = "needs kube-apiserver, etcd, helm and ../shared"]
fn on_a_real_api_server_fairlog_follows_what_kueue_changes() {
    let (cluster, kubeconfig) = cluster();
    hand_over(&cluster, &["other"]);
    let sandbox = Sandbox::new();
    let daemon = schedule(&sandbox, &kubeconfig, &[]);
    create(&cluster, "other/indexed", 4);
    admitted(&cluster, "other/indexed");
    create(&cluster, "other/older", 2);
    create(&cluster, "other/urgent", 2);
    becomes(&daemon, "other/urgent", "Pending");
    patch(&cluster, "workload", "other/urgent", json!({"spec": {"priority": 5}}));
    eventually("the priority is followed", || logged(&daemon, "other/urgent")["priority"] == 5);

    cluster.set_status("workload", "other/indexed", json!({"reclaimablePods": [{"name": "main", "count": 2}]}));
    admitted(&cluster, "other/urgent");
    assert_eq!(logged(&daemon, "other/older")["phase"], "Pending");

    // Kueue evicts a workload whose pods are not ready, and lets it back off.
    clear_admission(&cluster, "other/urgent", condition("Evicted", "True", "PodsReadyTimeout"), "False");
    admitted(&cluster, "other/older");
    has_event(&cluster, "other", &["workload/urgent", "back off"]);
    finish(&cluster, "other/older");
    becomes(&daemon, "other/older", "Finished");
    annotate(&cluster, "clusterqueue", "other", "fairlog.dev/hold=true");
    eventually("the hold is logged", || daemon.get("/v1/objects/ClusterQueue/other").to_string().contains("Hold"));
    write_as_kueue(&cluster, "other/urgent", json!({"conditions": [condition("Requeued", "True", "BackoffFinished")]}));
    eventually("only the hold keeps it", || !daemon.cli(&["explain", "other/urgent"]).ok().contains("back off"));
    assert_eq!(logged(&daemon, "other/urgent")["phase"], "Pending");
    let cause = "its ClusterQueue other has the annotation fairlog.dev/hold=true";
    has_event(&cluster, "other", &["workload/urgent", cause]);
    let explanation = daemon.get("/v1/workloads/other/urgent/explain").to_string();
    assert!(explanation.contains(cause) && !explanation.contains("stopPolicy"), "{explanation}");
    says(&daemon.get("/v1/queues/other")["inactive"].to_string(), &["fairlog.dev/hold=true"]);
    annotate(&cluster, "clusterqueue", "other", "fairlog.dev/hold-");
    admitted(&cluster, "other/urgent");

    patch(&cluster, "workload", "other/urgent", json!({"spec": {"active": false}}));
    clear_admission(&cluster, "other/urgent", condition("Evicted", "True", "Deactivated"), "False");
    becomes(&daemon, "other/urgent", "Pending");
    let evictions = daemon.all("/v1/events?type=WorkloadEvicted", 10);
    assert_eq!(each(&evictions.into(), "reason"), json!(["Other", "Deactivated"]));

    // A larger slice needs quota only for its new pods.
    let replaces =
        json!({"metadata": {"annotations": {"kueue.x-k8s.io/workload-slice-replacement-for": "other/slice-1"}}});
    create(&cluster, "other/slice-1", 1);
    admitted(&cluster, "other/slice-1");
    cluster.apply("test", json!([merged(workload("other/slice-2", 2, json!({})), replaces)]));
    assert_eq!(admitted(&cluster, "other/slice-2")["resourceUsage"][GPU], "2");
    finish(&cluster, "other/slice-1");
    becomes(&daemon, "other/slice-1", "Finished");
    assert_eq!(logged(&daemon, "other/slice-2")["admission"]["podSets"][0]["count"], 2);

    patch(&cluster, "clusterqueue", "/other", json!({"metadata": {"finalizers": ["kueue.x-k8s.io/resource-in-use"]}}));
    cluster.kubectl(&["delete", "clusterqueue", "other", "--wait=false"]);
    create(&cluster, "other/too-late", 1);
    has_event(&cluster, "other", &["workload/too-late", "its ClusterQueue other is being deleted"]);
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}

#[test]
#[ignore = "needs kube-apiserver, etcd, helm and ../shared"]
fn on_a_real_api_server_settings_outlast_restarts_and_a_decision_outlasts_a_crash() {
    let (cluster, kubeconfig) = cluster();
    hand_over(&cluster, &["lab"]);
    annotate(&cluster, "resourceflavor", "a100", r#"fairlog.dev/resource-weights={"nvidia.com/gpu": 4}"#);
    annotate(&cluster, "clusterqueue", "a", "fairlog.dev/checkpoint-interval=30m");
    annotate(&cluster, "clusterqueue", "a", "fairlog.dev/overtaking-limit=2h");
    annotate(&cluster, "clusterqueue", "b", "fairlog.dev/checkpoint-interval=soon");
    let sandbox = Sandbox::new();
    sandbox.write("first.json", protected("1h").to_string()).write("second.json", protected("2h").to_string());
    let object = |daemon: &Api, key: &str| daemon.get(&format!("/v1/objects/{key}")).to_string();
    let policy = |daemon: &Api| daemon.get("/v1/objects?kind=Configuration").to_string();

    let daemon = schedule(&sandbox, &kubeconfig, &["-f", "first.json"]);
    eventually("the file's policy is in force", || policy(&daemon).contains(r#""1h""#));
    says(&object(&daemon, "ResourceFlavor/a100"), &["resourceWeights"]);
    says(&object(&daemon, "ClusterQueue/a"), &[r#""checkpointInterval":"30m""#, r#""overtakingLimit":"2h""#]);
    has_event(
        &cluster,
        "default",
        &["InvalidAnnotation", "clusterqueue/b", r#"interval="soon" is ignored: "soon" is not"#],
    );
    daemon.cli(&["apply", "-f", "second.json"]).ok();

    // The API server refuses fairlog's write, and fairlog is killed before it can try again.
    let rule = json!({"apiGroups": ["kueue.x-k8s.io"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["workloads/status"]});
    let admission = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "refuse"}, "spec": spec});
    let refusing = json!([
        admission(
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]})
        ),
        admission("ValidatingAdmissionPolicyBinding", json!({"policyName": "refuse", "validationActions": ["Deny"]})),
    ]);
    cluster.apply("test", refusing);
    create(&cluster, "other/probe", 1);
    let probe = json!({"status": {"conditions": [merged(condition("Probe", "True", "Probe"), json!({"lastTransitionTime": LONG_AGO}))]}});
    let patch_probe =
        ["patch", "workload", "-n", "other", "probe", "--subresource=status", "--type=merge", "--dry-run=server", "-p"];
    eventually("writes are refused", || {
        !cluster.run(&[&patch_probe[..], &[&probe.to_string()]].concat(), "").0.status.success()
    });
    create(&cluster, "a/decided", 1);
    has_event(&cluster, "a", &["WriteFailed", "workload/decided"]);
    assert_eq!(logged(&daemon, "a/decided")["phase"], "Admitted");
    drop(daemon);
    cluster.kubectl(&["delete", "validatingadmissionpolicybinding", "refuse"]);

    let daemon = schedule(&sandbox, &kubeconfig, &["-f", "first.json"]);
    admitted(&cluster, "a/decided");
    assert_eq!(logged(&daemon, "a/decided")["attempt"], 1);
    says(&policy(&daemon), &[r#""2h""#]);
    daemon.cli(&["delete", "configuration"]).ok();
    eventually("Kueue's Configuration counts again", || {
        policy(&daemon).contains("Configuration") && !policy(&daemon).contains("Historical")
    });

    // A second log stops while the first schedules, and takes over once that is gone.
    let lost_store = Sandbox::new();
    let mut second = schedule(&lost_store, &kubeconfig, &[]);
    assert!(!second.wait().success());
    says(&second.log(), &["another log", "Lease"]);
    drop(daemon);
    let version = cluster.get("workload", "a/decided")["metadata"]["resourceVersion"].take();
    create(&cluster, "a/next", 7);
    create(&cluster, "a/too-many", 1);
    let second = schedule(&lost_store, &kubeconfig, &[]);
    admitted(&cluster, "a/next");
    assert_eq!(logged(&second, "a/too-many")["phase"], "Pending");
    assert_eq!(cluster.get("workload", "a/decided")["metadata"]["resourceVersion"], version);
}

#[test]
#[ignore = "needs kube-apiserver, etcd, helm, PostgreSQL and ../shared"]
fn on_a_real_api_server_a_follower_takes_over_from_the_leader_of_its_log() {
    let (cluster, kubeconfig) = cluster();
    hand_over(&cluster, &["other"]);
    let postgres = Postgres::start();
    let (first, second) = (Sandbox::new(), Sandbox::new());
    let start = |sandbox| {
        let mut command = Sandbox::command(
            sandbox,
            &["kube", "schedule", "--kubeconfig", &kubeconfig, "--log", &postgres.url("postgres")],
        );
        command.env("FAIRLOG_TOKEN", TOKEN);
        Sandbox::start(sandbox, command)
    };
    let leader = start(&first);
    create(&cluster, "other/first", 4);
    admitted(&cluster, "other/first");
    let follower = start(&second);
    create(&cluster, "other/second", 4);

    drop(leader);
    finish(&cluster, "other/first");
    admitted(&cluster, "other/second");
    let api = follower.with_token(TOKEN);
    assert_eq!(api.all("/v1/events?type=WorkloadAdmitted", 10).len(), 2);
    assert_eq!(api.get("/v1/verify")["verdict"], "Intact");
}

/// The reasons of fairlog's Events about a ClusterQueue, oldest first.
fn queue_events(cluster: &Kubernetes, queue: &str) -> String {
    let selector = format!("--field-selector=source=fairlog,involvedObject.name={queue}");
    cluster.kubectl(&["get", "events", "-n", "default", &selector, "-o", "jsonpath={.items[*].reason}"])
}

#[test]
#[ignore = "needs kube-apiserver, etcd, helm and ../shared"]
fn on_a_real_api_server_a_hand_back_logs_no_preemption_again_and_each_change_of_hands_is_announced() {
    let (cluster, kubeconfig) = cluster();
    let sandbox = Sandbox::new();
    let daemon = schedule(&sandbox, &kubeconfig, &[]);
    let announces = |reason: &str| eventually(reason, || queue_events(&cluster, "a").ends_with(reason));
    hand_over(&cluster, &["lab"]);
    announces("HandedOver");
    assert_eq!(queue_events(&cluster, "a"), "HandedOver");
    create(&cluster, "a/borrower", 8);
    admitted(&cluster, "a/borrower");
    create(&cluster, "b/owner", 4);
    clear_admission(&cluster, "a/borrower", evicted(&cluster, "a/borrower"), "True");
    admitted(&cluster, "b/owner");

    // A queue without the two lines takes the tree from fairlog too.
    cluster.apply("test", json!([queue("joiner", 0, json!({}))]));
    waits_until_handed_over(&daemon, "a", false);
    has_event(&cluster, "a", &["PartlyHandedOver", "workload/borrower", "not so for joiner"]);
    announces("PartlyHandedOver");
    hand_over(&cluster, &["lab"]);
    announces("PartlyHandedOver HandedOver");
    hand_over(&cluster, &["lab", "--back"]);
    announces("HandedBack");
    waits_until_handed_over(&daemon, "a", false);
    let changes = daemon.cli(&["events", "--object", "ClusterQueue/a"]).ok();
    says(&changes, &["already there when the record began", "is now handed over", "is no longer handed over"]);

    // Nor is the preemption news after the Workload is submitted again, or after a restart.
    patch(&cluster, "workload", "a/borrower", json!({"spec": {"queueName": "another"}}));
    eventually("it is submitted again", || daemon.all("/v1/events?type=WorkloadSubmitted", 10).len() == 3);
    drop(daemon);
    let daemon = schedule(&sandbox, &kubeconfig, &[]);
    assert_eq!(each(&daemon.get("/v1/preemptions")["items"], "by"), json!(["b/owner"]));
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}

#[test]
#[ignore = "needs kube-apiserver, etcd, helm and ../shared"]
fn on_a_real_api_server_a_preview_uses_the_daemons_configuration_and_says_so() {
    let (cluster, kubeconfig) = cluster();
    // Only fair sharing lets a workload that must borrow preempt another borrower.
    cluster.apply("test", lab(8, &[("a", 0), ("b", 0)], &[]));
    for (key, pods) in [("a/first", 4), ("a/second", 4), ("b/newcomer", 2)] {
        create(&cluster, key, pods);
    }
    admit_as_kueue(&cluster, "a/first", 4);
    admit_as_kueue(&cluster, "a/second", 4);
    let sandbox = Sandbox::new();
    let daemon = schedule(&sandbox, &kubeconfig, &[]);
    let nothing = "would admit and preempt nothing";
    says(&preview(&cluster, Some(&daemon), &["lab"]), &["uses Kueue's Configuration, which the daemon", nothing]);

    sandbox.write("fair.json", fair().to_string());
    daemon.cli(&["apply", "-f", "fair.json"]).ok();
    let preempts = "to make room for b/newcomer (InCohortFairSharing)";
    says(&preview(&cluster, Some(&daemon), &["lab"]), &["uses the own Configuration of the daemon", preempts]);
    says(&preview(&cluster, Some(&daemon), &["lab", "-f", "fair.json"]), &["given with -f", preempts]);
    says(&preview(&cluster, None, &["lab"]), &["uses Kueue's Configuration. If your daemon has its own", nothing]);
    let elsewhere = Sandbox::new();
    says(&preview(&cluster, Some(&elsewhere.serve(&[])), &["lab"]), &["does not record this cluster", nothing]);
}

#[test]
#[ignore = "needs kube-apiserver, etcd, helm and ../shared"]
fn on_a_real_api_server_a_gap_begins_at_the_stop_and_not_at_the_last_event() {
    let (_cluster, kubeconfig) = cluster();
    let sandbox = Sandbox::new();
    let start = |mode| sandbox.start(sandbox.command(&["kube", mode, "--kubeconfig", &kubeconfig]));
    let mut daemon = start("record");
    for next in ["schedule", "record"] {
        let quiet_until = jiff::Timestamp::now() + std::time::Duration::from_secs(1);
        std::thread::sleep(std::time::Duration::from_secs(4));
        drop(daemon);
        daemon = start(next);
        let gap = daemon.all("/v1/events?type=GapRecorded", 10).pop().unwrap();
        assert!(gap["since"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap() > quiet_until, "{gap}");
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd, helm and ../shared"]
fn a_hand_over_warns_of_settings_that_would_have_no_effect() {
    let (cluster, _) = cluster();
    let blocking = configuration(json!({"waitForPodsReady": {"timeout": "5m", "blockAdmission": true}}));
    let data = json!({"data": {"controller_manager_config.yaml": blocking.to_string()}}).to_string();
    cluster.kubectl(&["patch", "configmap", "-n", "kueue-system", "kueue-manager-config", "-p", &data]);
    cluster.kubectl(&["annotate", "resourceflavor", "a100", "fairlog.dev/resource-weights=nvidia.com/gpus: 4"]);
    says(&preview(&cluster, None, &["a"]), &["blockAdmission", "nvidia.com/gpus", "did you mean nvidia.com/gpu?"]);
}
