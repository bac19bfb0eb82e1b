//! `fairlog kube schedule` on a real API server, under the shipped RBAC.

mod played;
mod real;

use serde_json::{Value, json};

use crate::support::{
    kubernetes::{Kubernetes, namespace},
    *,
};

/// Installs fairlog beside the namespaces `a`, `b` and `other`, and returns the kubeconfig of its account.
fn install(cluster: &Kubernetes) -> String {
    cluster.apply("test", json!([namespace("a"), namespace("b"), namespace("other")]));
    cluster.install_fairlog("schedule")
}

fn schedule<'a>(sandbox: &'a Sandbox, kubeconfig: &str, flags: &[&str]) -> Daemon<'a> {
    sandbox.start(sandbox.command(&[&["kube", "schedule", "--kubeconfig", kubeconfig], flags].concat()))
}

/// What `fairlog kube hand-over` prints, with the daemon at hand or with one that never answers.
fn preview(cluster: &Kubernetes, daemon: Option<&Daemon<'_>>, arguments: &[&str]) -> String {
    let kubeconfig = cluster.sandbox.path("admin");
    let command = [&["kube", "hand-over", "--kubeconfig", kubeconfig.to_str().unwrap()], arguments].concat();
    if let Some(daemon) = daemon {
        return daemon.cli(&command).ok();
    }
    let hangs_up = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let server = hangs_up.local_addr().unwrap().to_string();
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));
    cluster.sandbox.run(&[&command[..], &["--server", &server]].concat()).ok()
}

/// Runs the script that `fairlog kube hand-over` prints, and returns it.
fn hand_over(cluster: &Kubernetes, arguments: &[&str]) -> String {
    let script = preview(cluster, None, arguments);
    Ran(cluster.sandbox.program("sh", &["-ec", &script]).output().unwrap()).ok();
    script
}

#[track_caller]
fn has_event(cluster: &Kubernetes, namespace: &str, parts: &[&str]) {
    eventually(&format!("an Event says {parts:?}"), || {
        let events = cluster.kubectl(&["get", "events", "-n", namespace, "--field-selector", "source=fairlog"]);
        events.lines().any(|line| parts.iter().all(|part| line.contains(part)))
    });
}

/// The workload in the log, or `null`.
fn logged(daemon: &Api, key: &str) -> Value {
    let reply = daemon.call("GET", &format!("/v1/workloads/{key}"), "");
    if reply.status == 200 { reply.expect(200) } else { Value::Null }
}

#[track_caller]
fn becomes(daemon: &Api, key: &str, phase: &str) {
    eventually(&format!("{key} is {phase}"), || logged(daemon, key)["phase"] == phase);
}

#[track_caller]
fn waits_until_handed_over(daemon: &Api, queue: &str, is_handed_over: bool) {
    eventually("the log follows the queue", || {
        let queue = daemon.call("GET", &format!("/v1/objects/ClusterQueue/{queue}"), "");
        queue.status == 200 && queue.expect(200).to_string().contains("handedOver") == is_handed_over
    });
}

fn pod_spec(gpus: u32) -> Value {
    let container = json!({"name": "main", "image": "none", "resources": {"limits": {GPU: gpus}}});
    json!({"restartPolicy": "Never", "containers": [container]})
}
