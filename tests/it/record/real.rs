//! The recorder beside a real Kueue, under the shipped RBAC.

use std::{
    collections::BTreeMap,
    io::BufReader,
    process::Stdio,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use super::*;
use crate::support::kueue::RealKueue;

/// Kueue writes a queue's status about a second after a change, so each state must last many seconds to be measured.
const QUIET_TIME: Duration = Duration::from_secs(25);

/// The queues `a` and `b` own 4 GPUs each. Returns the kubeconfig of the recorder too.
fn cluster() -> (RealKueue, String) {
    let cluster = RealKueue::start(json!({"fairSharing": {"preemptionStrategies": ["LessThanInitialShare"]}}), &[]);
    let kubeconfig = cluster.install_fairlog("record");
    cluster.apply("test", json!([namespace("a"), namespace("b")]));
    cluster.apply("test", two_teams().into());
    (cluster, kubeconfig)
}

fn record<'a>(sandbox: &'a Sandbox, kubeconfig: &str) -> Daemon<'a> {
    sandbox.start(sandbox.command(&["kube", "record", "--kubeconfig", kubeconfig]))
}

/// A Job of `pods` pods with one GPU each, and with a label of its namespace's project.
fn batch_job(key: &str, pods: u32, more: Value) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    let labels = json!({"kueue.x-k8s.io/queue-name": "main", "project": format!("project-{namespace}")});
    let container = json!({"name": "main", "image": "none", "resources": {"limits": {GPU: 1}}});
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"namespace": namespace, "name": name, "labels": labels},
        "spec": {"parallelism": pods, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}},
    });
    json!([merged(job, more)])
}

fn end_pods(cluster: &RealKueue, prefix: &str, count: usize) {
    let running = || cluster.running_pods(&prefix[..1]).into_iter().filter(|pod| pod.starts_with(prefix));
    eventually("the pods run", || running().count() >= count);
    running().take(count).for_each(|pod| cluster.end_pod(&pod, "Succeeded"));
}

fn gpus_in_use(queue: &Value) -> u32 {
    queue["status"]["flavorsUsage"][0]["resources"][0]["total"].as_str().map_or(0, |total| total.parse().unwrap())
}

/// Waits until both Kueue and the log have these GPUs in use in `a` and in `b`.
#[track_caller]
fn both_count(cluster: &RealKueue, daemon: &Api, gpus: [u32; 2]) {
    for (queue, gpus) in ["a", "b"].into_iter().zip(gpus) {
        let kueue = || gpus_in_use(&cluster.get("clusterqueue", &format!("/{queue}")));
        eventually(&format!("Kueue counts {gpus} GPUs in {queue}"), || kueue() == gpus);
        let logged = || daemon.get(&format!("/v1/queues/{queue}"))["flavors"][0]["usage"].as_f64().unwrap_or(0.0);
        eventually(&format!("the log has {gpus} GPUs in {queue}"), || logged() == f64::from(gpus));
    }
}

/// Adds up each queue's `flavorsUsage` over time, in GPU-hours, until the process is dropped.
fn watch_hours(cluster: &RealKueue) -> (Owned, JoinHandle<BTreeMap<String, f64>>) {
    let arguments = ["--kubeconfig=admin", "get", "clusterqueues", "--watch", "-o", "json"];
    let mut kubectl = cluster.sandbox.program("kubectl", &arguments).stdout(Stdio::piped()).spawn().unwrap();
    let queues = serde_json::Deserializer::from_reader(BufReader::new(kubectl.stdout.take().unwrap())).into_iter();
    let thread = std::thread::spawn(move || {
        let (mut hours, mut last) = (BTreeMap::new(), BTreeMap::<String, (Instant, u32)>::new());
        for queue in queues.map_while(Result::<Value, _>::ok) {
            let name = queue["metadata"]["name"].as_str().unwrap().to_owned();
            if let Some((since, gpus)) = last.insert(name.clone(), (Instant::now(), gpus_in_use(&queue))) {
                *hours.entry(name).or_default() += since.elapsed().as_secs_f64() * f64::from(gpus) / 3600.0;
            }
        }
        hours
    });
    (Owned(kubectl), thread)
}

#[test]
#[ignore = "needs FAIRLOG_KUEUE, kube-apiserver, kube-controller-manager, etcd and helm"]
fn with_the_real_kueue_binary_usage_and_hours_are_kueues_through_indexed_jobs_elastic_jobs_and_a_quota_change() {
    let ((cluster, kubeconfig), sandbox) = (cluster(), Sandbox::new());
    let daemon = record(&sandbox, &kubeconfig);
    let (kubectl, kueue_hours) = watch_hours(&cluster);
    let apply = |objects| cluster.apply("test", objects);
    let elastic = json!({"metadata": {"annotations": {"kueue.x-k8s.io/elastic-job": "true"}}});
    let scale = |pods: u32| {
        cluster.kubectl(&[
            "patch",
            "job",
            "-n",
            "b",
            "elastic",
            "-p",
            &json!({"spec": {"parallelism": pods}}).to_string(),
        ]);
    };
    let indexed = |pods: u32| json!({"spec": {"completionMode": "Indexed", "completions": pods}});
    let steps: [(&dyn Fn(), [u32; 2]); 10] = [
        (&|| apply(batch_job("a/indexed", 6, indexed(6))), [6, 0]),
        (&|| end_pods(&cluster, "a/indexed", 2), [4, 0]),
        (&|| apply(batch_job("b/elastic", 2, merged(elastic.clone(), json!({"spec": {"completions": 100}})))), [4, 2]),
        (&|| scale(4), [4, 4]),
        (&|| scale(1), [4, 1]),
        (&|| apply(batch_job("a/extra", 3, indexed(3))), [7, 1]),
        (&|| end_pods(&cluster, "a/extra", 1), [6, 1]),
        (&|| apply(batch_job("b/urgent", 3, indexed(3))), [4, 4]),
        (&|| apply(json!([queue("a", 6, json!({}))])), [6, 4]),
        (&|| end_pods(&cluster, "a/indexed", 4), [2, 4]),
    ];
    for (step, gpus) in steps {
        step();
        both_count(&cluster, &daemon, gpus);
        std::thread::sleep(QUIET_TIME);
        both_count(&cluster, &daemon, gpus);
    }
    cluster.kubectl(&["delete", "jobs", "--all", "-A"]);
    both_count(&cluster, &daemon, [0, 0]);
    drop(kubectl);

    let report = daemon.get("/v1/usage?by=queue,label:project");
    let kueue_hours = kueue_hours.join().unwrap();
    assert_eq!(kueue_hours.len(), 2);
    for (queue, expected) in kueue_hours {
        let group = json!({"queue": queue, "label:project": format!("project-{queue}")});
        let row = report["items"].as_array().unwrap().iter().find(|row| row["group"] == group).unwrap();
        let recorded = row["resources"][GPU]["usedHours"].as_f64().unwrap();
        println!("{queue}: {recorded:.5} GPU-hours in the record, and {expected:.5} by flavorsUsage");
        assert!((recorded / expected - 1.0).abs() < 0.01 && row["incomplete"] == false, "{row} against {expected}");
    }
    assert_eq!(daemon.all("/v1/preemptions?workload=a/extra", 10).len(), 1);
    assert_eq!(daemon.get("/v1/audit?minWait=5s")["findings"], json!([]));
    says(&daemon.cli(&["verify"]).ok(), &["The log is whole"]);
    assert!(!daemon.log().contains("WARN"), "{}", daemon.log());
}

#[test]
#[ignore = "needs FAIRLOG_KUEUE, kube-apiserver, kube-controller-manager, etcd and helm"]
fn with_the_real_kueue_binary_an_outage_loses_no_preemption_and_no_end_of_a_job() {
    let ((cluster, kubeconfig), sandbox) = (cluster(), Sandbox::new());
    let daemon = record(&sandbox, &kubeconfig);
    cluster.apply("test", batch_job("a/own", 4, json!({})));
    both_count(&cluster, &daemon, [4, 0]);
    for name in ["a/first", "a/second"] {
        cluster.apply("test", batch_job(name, 2, json!({})));
    }
    both_count(&cluster, &daemon, [8, 0]);
    drop(daemon);

    let kueue_counts = |queue: &str, gpus| {
        eventually("Kueue follows", || gpus_in_use(&cluster.get("clusterqueue", &format!("/{queue}"))) == gpus);
    };
    for round in 0..10 {
        cluster.apply("test", batch_job(&format!("b/urgent-{round}"), 4, json!({})));
        kueue_counts("b", 4);
        end_pods(&cluster, "b/urgent", 4);
        kueue_counts("a", 8);
        kueue_counts("b", 0);
        if round % 2 == 0 {
            cluster.kubectl(&["delete", "job", "-n", "b", &format!("urgent-{round}")]);
        }
    }
    end_pods(&cluster, "a/own", 4);
    kueue_counts("a", 4);
    let ended = cluster.get("job", "a/own")["status"]["completionTime"].take();
    cluster.kubectl(&["delete", "job", "-n", "a", "own", "--cascade=foreground"]);

    // The second start must find nothing to add.
    for _ in 0..2 {
        let daemon = record(&sandbox, &kubeconfig);
        both_count(&cluster, &daemon, [4, 0]);
        let preemptions = daemon.all("/v1/preemptions?", 100);
        println!("{} preemptions are in the record", preemptions.len());
        assert_eq!(preemptions.len(), 20, "{:#?}", story(&daemon));
        assert!(preemptions.iter().all(|it| it["by"].as_str().unwrap().starts_with("b/job-urgent")), "{preemptions:?}");
        assert_eq!(daemon.get("/v1/workloads/a/first")["attempt"], 11);
        let own = daemon.get("/v1/workloads/a/own");
        assert_eq!(own["outcome"], "Succeeded");
        let [logged, ended] =
            [&own["since"], &ended].map(|time| time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
        assert!((logged.as_second() - ended.as_second()).abs() <= 2, "{logged} against {ended}");
        assert!(!daemon.get("/v1/audit")["findings"].to_string().contains("QuotaGrantedTwice"));
        says(&daemon.cli(&["verify"]).ok(), &["The log is whole"]);
    }
}

#[test]
#[ignore = "needs FAIRLOG_KUEUE, kube-apiserver, kube-controller-manager, etcd and helm"]
fn with_the_real_kueue_binary_checks_limit_ranges_and_owners_are_recorded_and_a_forbidden_kind_is_named() {
    let ((cluster, kubeconfig), sandbox) = (cluster(), Sandbox::new());
    let daemon = record(&sandbox, &kubeconfig);
    let explains = |key: &str, parts: &[&str]| {
        eventually(&format!("explain says {parts:?}"), || {
            let reply = daemon.call("GET", &format!("/v1/workloads/{key}/explain"), "");
            reply.status == 200 && parts.iter().all(|part| reply.expect(200)["paragraphs"].to_string().contains(part))
        });
    };
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    cluster.apply("test", json!([kueue("AdmissionCheck", "nodes", json!({"controllerName": "example.com/nodes"}))]));
    cluster.set_status(
        "admissioncheck",
        "/nodes",
        json!({"conditions": [condition("Active", true, &now, "Active", "")]}),
    );
    cluster.apply(
        "test",
        json!([queue("b", 4, json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "nodes"}]}}))]),
    );
    cluster.apply("test", batch_job("b/checked", 2, json!({})));
    explains("b/checked", &["does not run yet", "the admission check nodes is Pending"]);
    let key = daemon.get("/v1/workloads/b/checked")["workload"].take();
    let ready = json!({"name": "nodes", "state": "Ready", "message": "", "lastTransitionTime": now});
    cluster.set_status("workload", key.as_str().unwrap(), json!({"admissionChecks": [ready]}));
    explains("b/checked", &["is Admitted, and has run for"]);

    let defaults = json!({"limits": [{"type": "Container", "default": {GPU: 3}, "defaultRequest": {GPU: 3}}]});
    cluster.apply("test", json!([{"apiVersion": "v1", "kind": "LimitRange", "metadata": {"namespace": "a", "name": "gpus"}, "spec": defaults}]));
    let mut bare = batch_job("a/bare", 3, json!({}));
    bare[0]["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({});
    cluster.apply("test", bare);
    explains("a/bare", &["Kueue said why", "insufficient", "asking for 9"]);

    let mut deployment = batch_job("a/serve", 1, json!({"apiVersion": "apps/v1", "kind": "Deployment"}));
    let pod = merged(deployment[0]["spec"]["template"]["spec"].take(), json!({"restartPolicy": "Always"}));
    let labels = json!({"app": "serve"});
    deployment[0]["spec"] =
        json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    cluster.apply("test", deployment);
    explains("a/serve", &["belongs to Pod/serve-", "of Deployment/serve.", "is Admitted"]);
    let labels = daemon.get("/v1/workloads/a/serve")["labels"].take();
    assert_eq!([&labels["project"], &labels["fairlog.dev/owner-kind"]], ["project-a", "Deployment"]);

    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "a", "name": "odd"}});
    cluster.apply("test", json!([secret]));
    let mut odd = workload("a/odd", 1);
    let uid = cluster.get("secret", "a/odd")["metadata"]["uid"].take();
    odd["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Secret", "name": "odd", "uid": uid}]);
    cluster.apply("test", json!([odd]));
    explains("a/odd", &["belongs to Secret/odd"]);
    says(&daemon.cli(&["events", "--type", "FeatureNotModelled"]).ok(), &["Secret (v1)", "may not get"]);
}
