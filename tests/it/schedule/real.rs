//! With a real Kueue, its webhooks and Kubernetes' own controllers.

use std::time::Duration;

use super::*;
use crate::support::kueue::RealKueue;

/// The queue `a` owns nothing, and can borrow the 8 GPUs of `b`.
fn cluster(feature_gates: &[(&str, bool)]) -> (RealKueue, String) {
    let cluster = RealKueue::start(json!({}), feature_gates);
    let kubeconfig = install(&cluster);
    cluster.apply("test", lab(0, &[("a", 0), ("b", 8)], &[]));
    (cluster, kubeconfig)
}

fn queued(api_version: &str, kind: &str, key: &str, spec: Value) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    let metadata = json!({"namespace": namespace, "name": name, "labels": {"kueue.x-k8s.io/queue-name": "main"}});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn job_spec(pods: u32) -> Value {
    json!({"parallelism": pods, "completions": pods, "template": {"spec": pod_spec(1)}})
}

fn batch_job(key: &str, pods: u32) -> Value {
    queued("batch/v1", "Job", key, job_spec(pods))
}

/// A group of two pods, whose names end as given.
fn pod_group(endings: [&str; 2]) -> Value {
    let marks = json!({
        "labels": {"kueue.x-k8s.io/pod-group-name": "group"},
        "annotations": {"kueue.x-k8s.io/pod-group-total-count": "2"},
    });
    let pod =
        |ending| merged(queued("v1", "Pod", &format!("a/group-{ending}"), pod_spec(1)), json!({"metadata": marks}));
    endings.map(pod).into()
}

#[track_caller]
fn has_running_pods(cluster: &RealKueue, namespace: &str, count: usize) {
    eventually(&format!("{count} pods run in {namespace}"), || cluster.running_pods(namespace).len() == count);
}

#[track_caller]
fn kueue_counts(cluster: &RealKueue, queue: &str, gpus: u32) {
    eventually(&format!("Kueue counts {gpus} GPUs in {queue}"), || {
        let status = cluster.get("clusterqueue", &format!("/{queue}"))["status"].take();
        status["flavorsUsage"][0]["resources"][0]["total"].as_str() == Some(&gpus.to_string())
    });
}

#[test]
#[ignore = "needs FAIRLOG_KUEUE, FAIRLOG_JOBSET, FAIRLOG_JOBSET_CRD, kube-apiserver, kube-controller-manager, etcd and helm"]
fn with_the_real_kueue_binary_and_the_real_jobset_every_kind_of_job_is_admitted_preempted_and_admitted_again() {
    let (cluster, kubeconfig) = cluster(&[]);
    let sandbox = Sandbox::new();
    let daemon = schedule(&sandbox, &kubeconfig, &[]);
    hand_over(&cluster, &["lab"]);

    let job_template = json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "main"}}, "spec": job_spec(1)});
    let every_minute = json!({"schedule": "* * * * *", "concurrencyPolicy": "Forbid", "jobTemplate": job_template});
    let labels = json!({"app": "serve"});
    let template =
        json!({"metadata": {"labels": labels}, "spec": merged(pod_spec(1), json!({"restartPolicy": "Always"}))});
    let replicas = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
    let jobs = json!({"replicatedJobs": [{"name": "workers", "replicas": 2, "template": {"spec": job_spec(1)}}]});
    let kinds = json!([
        batch_job("a/job", 1),
        queued("batch/v1", "CronJob", "a/cron", every_minute),
        queued("apps/v1", "Deployment", "a/serve", replicas),
        queued("jobset.x-k8s.io/v1alpha2", "JobSet", "a/set", jobs),
    ]);
    cluster.apply("test", kinds);
    cluster.apply("test", pod_group(["1", "2"]));
    has_running_pods(&cluster, "a", 8);
    kueue_counts(&cluster, "a", 8);
    cluster.apply("test", json!([batch_job("a/job", 1)]));

    cluster.kubelet.hold_terminating_pods();
    cluster.apply("test", json!([batch_job("b/owner", 8)]));
    has_running_pods(&cluster, "a", 0);
    has_event(&cluster, "a", &["Preempted", "job/job", "b/job-owner"]);
    has_event(&cluster, "b", &["Pending", "job/owner", "stopped"]);
    assert_eq!(cluster.kubelet.started().len(), 8, "the owner waits until the victims' pods are gone");
    cluster.kubelet.set_termination_delay(Duration::ZERO);
    has_running_pods(&cluster, "b", 8);
    assert_eq!(daemon.all("/v1/preemptions?queue=a", 100).len(), 6);

    cluster.apply("test", pod_group(["3", "4"]));
    cluster.running_pods("b").iter().for_each(|pod| cluster.end_pod(pod, "Succeeded"));
    has_running_pods(&cluster, "a", 8);
    kueue_counts(&cluster, "a", 8);
    kueue_counts(&cluster, "b", 0);
    for name in ["job", "set", "group"] {
        assert_eq!(logged(&daemon, &format!("a/{name}"))["attempt"], 2, "{name}");
    }
    assert_eq!(cluster.kubelet.started().len(), 24);
    let admissions = daemon.all("/v1/events?type=WorkloadAdmitted", 100);
    assert!(admissions.iter().all(|admission| admission["evidence"].is_object()), "fairlog took every decision");
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}

#[test]
#[ignore = "needs FAIRLOG_KUEUE, kube-apiserver, kube-controller-manager, etcd and helm"]
fn with_the_real_kueue_binary_a_hand_over_a_kill_a_lost_store_and_a_hand_back_restart_no_pod() {
    let (cluster, kubeconfig) = cluster(&[]);
    let mut jobs = 0;
    let mut one_more_job_starts = || {
        jobs += 1;
        cluster.apply("test", json!([batch_job(&format!("a/job-{jobs}"), 1)]));
        has_running_pods(&cluster, "a", jobs);
        assert_eq!(cluster.kubelet.started().len(), jobs, "no pod has been started twice");
    };
    one_more_job_starts();

    let sandbox = Sandbox::new();
    let daemon = schedule(&sandbox, &kubeconfig, &[]);
    hand_over(&cluster, &["lab"]);
    waits_until_handed_over(&daemon, "a", true);
    one_more_job_starts();
    drop(daemon);
    let daemon = schedule(&sandbox, &kubeconfig, &[]);
    one_more_job_starts();
    drop(daemon);
    let daemon = schedule(&sandbox, &kubeconfig, &["--data", "empty"]);
    one_more_job_starts();
    hand_over(&cluster, &["lab", "--back"]);
    waits_until_handed_over(&daemon, "a", false);
    one_more_job_starts();

    becomes(&daemon, "a/job-5", "Admitted");
    let admissions = daemon.all("/v1/events?type=WorkloadAdmitted", 100);
    let by_fairlog: Vec<bool> = admissions.iter().map(|admission| admission["evidence"].is_object()).collect();
    assert_eq!(by_fairlog, [false, false, false, true, false]);
}

#[test]
#[ignore = "needs FAIRLOG_KUEUE, kube-apiserver, kube-controller-manager, etcd and helm"]
fn with_the_real_kueue_binary_elastic_and_indexed_jobs_hold_only_what_they_use() {
    let (cluster, kubeconfig) = cluster(&[("ElasticJobsViaWorkloadSlices", true)]);
    let sandbox = Sandbox::new();
    let daemon = schedule(&sandbox, &kubeconfig, &[]);
    hand_over(&cluster, &["lab"]);
    let elastic = |pods: u32| {
        let more =
            json!({"metadata": {"annotations": {"kueue.x-k8s.io/elastic-job": "true"}}, "spec": {"completions": 100}});
        cluster.apply("test", json!([merged(batch_job("b/elastic", pods), more)]));
    };
    let both_count = |gpus: u32| {
        has_running_pods(&cluster, "b", gpus as usize);
        kueue_counts(&cluster, "b", gpus);
        eventually(&format!("fairlog counts {gpus} GPUs"), || {
            let running = daemon.all("/v1/workloads?phase=Admitted", 100);
            running.iter().map(|workload| workload["admission"]["podSets"][0]["count"].as_u64().unwrap()).sum::<u64>()
                == u64::from(gpus)
        });
    };
    elastic(5);
    both_count(5);
    elastic(8);
    both_count(8);
    assert_eq!(cluster.kubelet.started().len(), 8, "the first five pods ran on");

    cluster.apply("test", json!([merged(batch_job("b/indexed", 3), json!({"spec": {"completionMode": "Indexed"}}))]));
    becomes(&daemon, "b/indexed", "Pending");
    elastic(5);
    becomes(&daemon, "b/indexed", "Admitted");
    both_count(8);
    eventually("the Indexed Job runs", || {
        cluster.running_pods("b").iter().filter(|pod| pod.contains("indexed")).count() == 3
    });
    cluster.end_pod(cluster.running_pods("b").iter().find(|pod| pod.contains("indexed")).unwrap(), "Succeeded");
    both_count(7);
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}
