//! A real kube-apiserver and etcd on loopback, with no controller unless a test starts one.

use std::{
    fs::File,
    io::Write,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use super::{Owned, Ran, Sandbox, eventually, free_port, shared};

pub struct Kubernetes {
    pub sandbox: Sandbox,
    etcd_url: String,
    port: u16,
    apiserver: Option<Owned>,
    _etcd: Owned,
}

fn spawn(sandbox: &Sandbox, line: &str) -> Owned {
    let (program, arguments) = line.split_once(' ').unwrap();
    spawn_as(sandbox, program, program, arguments)
}

fn spawn_as(sandbox: &Sandbox, name: &str, program: &str, arguments: &str) -> Owned {
    let log = File::create(sandbox.path(&format!("{name}.log"))).unwrap();
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace()).current_dir(sandbox.path("")).stdout(Stdio::null()).stderr(log);
    Owned(command.spawn().unwrap_or_else(|error| panic!("{program} must be on the PATH: {error}")))
}

impl Kubernetes {
    /// With Kueue's CRDs.
    pub fn start() -> Self {
        let cluster = Self::bare();
        cluster.kubectl(&["apply", "--server-side", "-f", &shared("kueue/crds")]);
        // `kubectl wait` fails on a CRD that has no conditions yet.
        let wait = ["wait", "--for=condition=Established", "--all", "crd"];
        eventually("the CRDs are established", || cluster.run(&wait, "").0.status.success());
        cluster
    }

    /// Runs some of Kubernetes' own controllers. Their rate limit is so high that it does not slow a burst of Jobs.
    pub fn start_controllers(&self, names: &str) -> Owned {
        let line = format!(
            "kube-controller-manager --kubeconfig=admin --controllers={names} --leader-elect=false --secure-port=0
             --kube-api-qps=2000 --kube-api-burst=4000"
        );
        spawn(&self.sandbox, &line)
    }

    /// Starts a program in the sandbox, where its log is `NAME.log`.
    pub fn spawn(&self, name: &str, program: &str, arguments: &str) -> Owned {
        spawn_as(&self.sandbox, name, program, arguments)
    }

    /// Adds a kind whose objects may have any fields. `scope` is `Cluster` or `Namespaced`.
    pub fn add_schemaless_crd(&self, api_version: &str, kind: &str, plural: &str, scope: &str) {
        let (group, version) = api_version.split_once('/').unwrap();
        let name = format!("{plural}.{group}");
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version =
            json!({"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name},
            "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": [version]},
        });
        self.apply("test", json!([crd]));
        eventually("the kind is served", || self.run(&["get", &name], "").0.status.success());
    }

    /// Names the Service that converts one of Kueue's kinds between API versions, as an installation does.
    pub fn set_conversion_service(&self, plural: &str, namespace: &str, name: &str, port: u16) {
        let service = json!({"namespace": namespace, "name": name, "port": port, "path": "/convert"});
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}});
        let patch = json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}).to_string();
        self.kubectl(&["patch", "crd", &format!("{plural}.kueue.x-k8s.io"), "--type=merge", "-p", &patch]);
    }

    pub fn bare() -> Self {
        let (sandbox, etcd_url) = (Sandbox::new(), format!("http://127.0.0.1:{}", free_port()));
        let peer = format!("http://127.0.0.1:{}", free_port());
        let etcd = spawn(
            &sandbox,
            &format!(
                "etcd --data-dir=etcd --listen-client-urls={etcd_url} --advertise-client-urls={etcd_url}
                 --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
            ),
        );
        assert!(spawn(&sandbox, "openssl genrsa -out sa.key 2048").0.wait().unwrap().success());
        sandbox.write("tokens.csv", "admin,admin,1,\"system:masters\"\n");
        let mut cluster = Self { sandbox, etcd_url, port: free_port(), apiserver: None, _etcd: etcd };
        cluster.write_kubeconfig("admin", "admin");
        cluster.start_apiserver();
        cluster
    }

    pub fn start_apiserver(&mut self) {
        let line = format!(
            "kube-apiserver --etcd-servers={} --watch-cache=false --bind-address=127.0.0.1 --advertise-address=127.0.0.1
             --endpoint-reconciler-type=none --secure-port={} --cert-dir=certs --token-auth-file=tokens.csv
             --authorization-mode=RBAC --service-account-key-file=sa.key --service-account-signing-key-file=sa.key
             --service-account-issuer=https://localhost --disable-admission-plugins=ServiceAccount",
            self.etcd_url, self.port
        );
        self.apiserver = Some(spawn(&self.sandbox, &line));
        eventually("the API server is ready", || self.run(&["get", "--raw", "/readyz"], "").0.status.success());
    }

    pub fn kill_apiserver(&mut self) {
        self.apiserver = None;
    }

    /// Drops etcd's history, so that every older resource version is Gone.
    pub fn compact(&self) {
        let etcdctl = |arguments: &[&str]| {
            Ran(Command::new("etcdctl")
                .args(["--endpoints", &self.etcd_url, "-w", "json"])
                .args(arguments)
                .output()
                .unwrap())
        };
        let revision = etcdctl(&["put", "tick", "tock"]).json()["header"]["revision"].to_string();
        etcdctl(&["compact", &revision]).ok();
    }

    fn write_kubeconfig(&self, name: &str, token: &str) -> String {
        let server = json!({"server": format!("https://127.0.0.1:{}", self.port), "certificate-authority": self.sandbox.path("certs/apiserver.crt")});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        self.sandbox.write(name, config.to_string()).path(name).to_str().unwrap().into()
    }

    /// The path of a kubeconfig for a service account of the namespace `fairlog`.
    pub fn kubeconfig(&self, account: &str) -> String {
        self.write_kubeconfig(account, self.kubectl(&["create", "token", "-n", "fairlog", account]).trim())
    }

    pub fn run(&self, arguments: &[&str], input: &str) -> Ran {
        let mut command = Command::new("kubectl");
        command.args(["--kubeconfig", "admin"]).args(arguments).current_dir(self.sandbox.path(""));
        command.env("HOME", self.sandbox.path("")).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        Ran(child.wait_with_output().unwrap())
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.run(arguments, "").ok()
    }

    #[track_caller]
    pub fn apply(&self, manager: &str, objects: Value) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        self.run(
            &["apply", "--server-side", "--force-conflicts", "--field-manager", manager, "-f", "-"],
            &list.to_string(),
        )
        .ok();
    }

    /// `key` is `namespace/name`.
    #[track_caller]
    pub fn get(&self, kind: &str, key: &str) -> Value {
        let (namespace, name) = key.split_once('/').unwrap();
        self.run(&["get", kind, "-n", namespace, name, "-o", "json"], "").json()
    }

    #[track_caller]
    pub fn set_status(&self, kind: &str, key: &str, status: Value) {
        let ((namespace, name), patch) = (key.split_once('/').unwrap(), json!({"status": status}).to_string());
        self.kubectl(&["patch", kind, "-n", namespace, name, "--subresource=status", "--type=merge", "-p", &patch]);
    }
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}
