//! The test cluster with a real Kueue works without fairlog, so that a failure on it is fairlog's.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{kubernetes::namespace, kueue::RealKueue, *};

fn cluster_with_a_queue() -> RealKueue {
    let cluster = RealKueue::start(json!({}), &[]);
    cluster.apply("test", json!([namespace("vision")]));
    cluster.apply("test", lab(0, &[("vision", 4)], &[]));
    cluster
}

fn queued(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "vision", "name": name, "labels": {"kueue.x-k8s.io/queue-name": "main"}});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn job_spec(gpus: u32) -> Value {
    let container = json!({"name": "main", "image": "none", "resources": {"limits": {GPU: gpus}}});
    json!({"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}})
}

#[test]
#[ignore = "needs Kueue's binary in FAIRLOG_KUEUE, kube-apiserver, kube-controller-manager, etcd and kubectl"]
fn the_real_kueue_binary_admits_a_job_without_suspend_and_its_pod_runs() {
    let cluster = cluster_with_a_queue();
    cluster.apply("test", json!([queued("batch/v1", "Job", "first", job_spec(4))]));
    eventually("a pod runs", || cluster.kubelet.started().len() == 1);
    cluster.apply("test", json!([queued("batch/v1", "Job", "second", job_spec(4))]));
    assert_eq!(cluster.get("job", "vision/second")["spec"]["suspend"], true);

    cluster.end_pod(&cluster.running_pods("vision")[0], "Succeeded");
    eventually("the second Job's pod runs", || cluster.kubelet.started().len() == 2);
    assert_eq!(cluster.get("job", "vision/first")["status"]["succeeded"], 1);

    let pod = cluster.running_pods("vision").remove(0);
    cluster.kubelet.hold_terminating_pods();
    cluster.kubectl(&["delete", "job", "-n", "vision", "second"]);
    eventually("the pod is terminating", || cluster.running_pods("vision").is_empty());
    assert_eq!(cluster.get("pod", &pod)["status"]["phase"], "Running");
    cluster.kubelet.set_termination_delay(Duration::ZERO);
    eventually("the pod is gone", || !cluster.kubectl(&["get", "pods", "-n", "vision"]).contains("second"));
}

#[test]
#[ignore = "needs FAIRLOG_KUEUE, FAIRLOG_JOBSET, FAIRLOG_JOBSET_CRD, kube-apiserver, kube-controller-manager, etcd and kubectl"]
fn the_real_kueue_binary_admits_a_deployment_and_a_real_jobset() {
    let cluster = cluster_with_a_queue();
    let jobs = json!({"replicatedJobs": [{"name": "workers", "replicas": 2, "template": {"spec": job_spec(1)}}]});
    let labels = json!({"app": "serve"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"restartPolicy": "Always"}});
    let replicas =
        merged(job_spec(1), json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template}));
    let job_set = queued("jobset.x-k8s.io/v1alpha2", "JobSet", "train", jobs);
    cluster.apply("test", json!([job_set, queued("apps/v1", "Deployment", "serve", replicas)]));
    eventually("four pods run", || cluster.running_pods("vision").len() == 4);
    eventually("Kueue counts them", || cluster.get("clusterqueue", "/vision")["status"]["admittedWorkloads"] == 3);
}
