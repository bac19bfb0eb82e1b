//! A real Kueue with its webhooks, on a real API server with Kubernetes' own controllers.
//!
//! `FAIRLOG_KUEUE` names Kueue's binary. For JobSets, `FAIRLOG_JOBSET_CRD` names the file of their CRD, and
//! `FAIRLOG_JOBSET` the binary of their controller.

use std::{
    net::TcpStream,
    ops::{Deref, DerefMut},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Owned, configuration, eventually, free_port,
    kubelet::{Kubelet, pod_status},
    kubernetes::{Kubernetes, namespace},
    merged,
};

const NAMESPACE: &str = "kueue-system";
const SERVICE: &str = "kueue-webhook-service";
const KUEUE_API: &str = "kueue.x-k8s.io/v1beta2";
const JOBSET_API: &str = "jobset.x-k8s.io/v1alpha2";
const CREATE: &[&str] = &["CREATE"];
const WRITE: &[&str] = &["CREATE", "UPDATE"];

/// An API version, a kind, and the operations on which Kueue mutates it. It validates every write of each.
const WEBHOOKS: [(&str, &str, &[&str]); 9] = [
    ("v1", "pod", CREATE),
    ("batch/v1", "job", CREATE),
    ("apps/v1", "deployment", WRITE),
    ("apps/v1", "statefulset", WRITE),
    (JOBSET_API, "jobset", CREATE),
    (KUEUE_API, "clusterqueue", CREATE),
    (KUEUE_API, "resourceflavor", CREATE),
    (KUEUE_API, "workload", CREATE),
    (KUEUE_API, "cohort", &[]),
];

/// A cluster on which Kueue runs. It dereferences to its API server.
pub struct RealKueue {
    pub kubelet: Kubelet,
    _processes: Vec<Owned>,
    pub cluster: Kubernetes,
}

impl Deref for RealKueue {
    type Target = Kubernetes;

    fn deref(&self) -> &Kubernetes {
        &self.cluster
    }
}

impl DerefMut for RealKueue {
    fn deref_mut(&mut self) -> &mut Kubernetes {
        &mut self.cluster
    }
}

impl RealKueue {
    /// `fields` are merged into Kueue's Configuration. Its log is `kueue.log` in the sandbox.
    pub fn start(fields: Value, feature_gates: &[(&str, bool)]) -> Self {
        let binary = std::env::var("FAIRLOG_KUEUE").expect("FAIRLOG_KUEUE must name Kueue's binary");
        let (cluster, port) = (Kubernetes::start(), free_port());
        let config = kueue_configuration(&cluster, port, fields, feature_gates).to_string();
        cluster.sandbox.write("kueue.yaml", &config);
        let config_map = json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": NAMESPACE, "name": "kueue-manager-config"},
            "data": {"controller_manager_config.yaml": config},
        });
        cluster.apply("test", json!([namespace(NAMESPACE), config_map]));
        // Kueue does not start without these kinds, whose CRDs are not among the third-party files.
        cluster.add_schemaless_crd(KUEUE_API, "AdmissionCheck", "admissionchecks", "Cluster");
        cluster.add_schemaless_crd(KUEUE_API, "Topology", "topologies", "Cluster");
        let jobset = jobset_files();
        if let Some((crd, _)) = &jobset {
            cluster.kubectl(&["apply", "--server-side", "-f", crd]);
        }
        install_webhooks(&cluster, port);

        let mut processes = vec![
            cluster.spawn("kueue", &binary, "--kubeconfig=admin --config=kueue.yaml"),
            cluster.start_controllers("job,cronjob,deployment,replicaset,statefulset,garbagecollector"),
        ];
        processes.extend(jobset.map(|(_, binary)| start_jobset_controller(&cluster, &binary)));
        let probe = super::kueue("ResourceFlavor", "probe", json!({})).to_string();
        eventually("Kueue's webhooks answer", || {
            let log = || std::fs::read_to_string(cluster.sandbox.path("kueue.log")).unwrap();
            assert!(processes[0].0.try_wait().unwrap().is_none(), "Kueue has stopped:\n{}", log());
            cluster.run(&["create", "--dry-run=server", "-f", "-"], &probe).0.status.success()
        });
        Self { kubelet: Kubelet::start(&cluster.sandbox.path("admin")), _processes: processes, cluster }
    }

    /// Ends the running pod `namespace/name` in the phase `Succeeded` or `Failed`.
    #[track_caller]
    pub fn end_pod(&self, key: &str, phase: &str) {
        self.set_status("pod", key, pod_status(phase));
    }

    /// The `namespace/name` of each pod of a namespace that runs and is not terminating.
    #[track_caller]
    pub fn running_pods(&self, namespace: &str) -> Vec<String> {
        let pods = self.run(&["get", "pods", "-n", namespace, "-o", "json"], "").json();
        let pods = pods["items"].as_array().unwrap().iter();
        pods.filter(|pod| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null())
            .map(|pod| format!("{namespace}/{}", pod["metadata"]["name"].as_str().unwrap()))
            .collect()
    }
}

/// The CRD and the controller's binary, if both are named.
fn jobset_files() -> Option<(String, String)> {
    std::env::var("FAIRLOG_JOBSET_CRD").ok().zip(std::env::var("FAIRLOG_JOBSET").ok())
}

/// The controller relies on the defaults that its own webhook sets. That shares Kueue's certificate.
fn start_jobset_controller(cluster: &Kubernetes, binary: &str) -> Owned {
    let port = free_port();
    let config = json!({
        "apiVersion": "config.jobset.x-k8s.io/v1alpha1", "kind": "Configuration",
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": cluster.sandbox.path("")},
        "leaderElection": {"leaderElect": false},
        "internalCertManagement": {"enable": false},
    });
    cluster.sandbox.write("jobset.yaml", config.to_string());
    let process = cluster.spawn("jobset", binary, "--kubeconfig=admin --config=jobset.yaml");
    let mut defaults = webhook("mutate", JOBSET_API, "jobset", CREATE, port);
    let certificate = std::fs::read(cluster.sandbox.path("tls.crt")).unwrap();
    defaults["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(certificate).into();
    cluster.apply("test", json!([webhook_configuration("jobset", "Mutating", json!([defaults]))]));
    eventually("JobSet's webhook listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}

fn kueue_configuration(cluster: &Kubernetes, port: u16, fields: Value, feature_gates: &[(&str, bool)]) -> Value {
    let mut frameworks = vec!["batch/job", "pod", "deployment", "statefulset"];
    frameworks.extend(jobset_files().map(|_| "jobset.x-k8s.io/jobset"));
    let gates = [("VisibilityOnDemand", false), ("MultiKueue", false)].iter().chain(feature_gates);
    // An installation has as many workers, so that a comparison of speed is fair to Kueue.
    let workers = json!({
        "Job.batch": 5, "Pod": 5, "Workload.kueue.x-k8s.io": 10,
        "LocalQueue.kueue.x-k8s.io": 5, "ClusterQueue.kueue.x-k8s.io": 5,
    });
    let base = json!({
        "namespace": NAMESPACE,
        "health": {"healthProbeBindAddress": "0"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": cluster.sandbox.path("")},
        "leaderElection": {"leaderElect": false},
        "controller": {"groupKindConcurrency": workers},
        "integrations": {"frameworks": frameworks},
        "featureGates": gates.copied().collect::<Value>(),
    });
    configuration(merged(base, fields))
}

/// Kueue's own certificate management stays on, because it otherwise reads a certificate from a fixed path under
/// `/etc`. It keeps a valid certificate that it finds in its Secret, and gives that to the API server.
fn install_webhooks(cluster: &Kubernetes, port: u16) {
    let certificate = format!(
        "req -x509 -key tls.key -out tls.crt -days 365 -subj /CN=kueue-ca
         -addext subjectAltName=IP:127.0.0.1,DNS:kueue-ca,DNS:{SERVICE}.{NAMESPACE}.svc"
    );
    for arguments in ["genrsa -traditional -out tls.key 2048", &certificate] {
        assert!(cluster.spawn("openssl", "openssl", arguments).0.wait().unwrap().success());
    }
    let [crt, key] = ["tls.crt", "tls.key"].map(|name| std::fs::read_to_string(cluster.sandbox.path(name)).unwrap());
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": NAMESPACE, "name": "kueue-webhook-server-cert"},
        "stringData": {"ca.crt": crt, "ca.key": key, "tls.crt": crt, "tls.key": key},
    });
    let service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"namespace": NAMESPACE, "name": SERVICE},
        "spec": {"type": "ExternalName", "externalName": "127.0.0.1"},
    });
    let mutating = WEBHOOKS.iter().filter(|(_, _, operations)| !operations.is_empty());
    let mutating = mutating.map(|(api, kind, operations)| webhook("mutate", api, kind, operations, port));
    let validating = WEBHOOKS.iter().map(|(api, kind, _)| webhook("validate", api, kind, WRITE, port));
    let mutating = webhook_configuration("kueue", "Mutating", mutating.collect());
    let validating = webhook_configuration("kueue", "Validating", validating.collect());
    cluster.apply("test", json!([secret, service, mutating, validating]));
    for plural in ["workloads", "clusterqueues", "localqueues", "cohorts"] {
        cluster.set_conversion_service(plural, NAMESPACE, SERVICE, port);
    }
}

fn webhook_configuration(owner: &str, kind: &str, webhooks: Value) -> Value {
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{kind}WebhookConfiguration"),
        "metadata": {"name": format!("{owner}-{}-webhook-configuration", kind.to_lowercase())}, "webhooks": webhooks,
    })
}

fn webhook(action: &str, api_version: &str, kind: &str, operations: &[&str], port: u16) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let mut resources = vec![format!("{kind}s")];
    resources.extend((action == "validate" && kind == "workload").then(|| "workloads/status".into()));
    let url = format!("https://127.0.0.1:{port}/{action}-{}-{version}-{kind}", group.replace('.', "-"));
    let others =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", NAMESPACE]});
    json!({
        "name": format!("{kind}.{action}.kueue.test"), "clientConfig": {"url": url},
        "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
        "namespaceSelector": {"matchExpressions": [others]},
        "rules": [{"apiGroups": [group], "apiVersions": [version], "operations": operations, "resources": resources}],
    })
}
