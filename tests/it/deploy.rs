//! The Helm chart, on a real API server.

use std::{fs, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::support::{
    kubernetes::{Kubernetes, namespace},
    *,
};

/// The chart's pod, as a process. Its volumes are folders of a sandbox, and it listens on a free loopback port.
struct Pod<'a> {
    sandbox: &'a Sandbox,
    container: Value,
    port: u16,
    kubeconfig: String,
}

impl<'a> Pod<'a> {
    fn of(cluster: &Kubernetes, sandbox: &'a Sandbox) -> Self {
        let spec = cluster.get("statefulset", "fairlog/fairlog")["spec"]["template"]["spec"].take();
        let container = spec["containers"][0].clone();
        for mount in container["volumeMounts"].as_array().unwrap() {
            let folder = sandbox.path(mount["mountPath"].as_str().unwrap().trim_start_matches('/'));
            fs::create_dir_all(&folder).unwrap();
            let volume = spec["volumes"].as_array().unwrap().iter().find(|volume| volume["name"] == mount["name"]);
            let Some(secret) = volume.and_then(|volume| volume["secret"]["secretName"].as_str()) else { continue };
            for (key, data) in cluster.get("secret", &format!("fairlog/{secret}"))["data"].as_object().unwrap() {
                fs::write(folder.join(key), BASE64_STANDARD.decode(data.as_str().unwrap()).unwrap()).unwrap();
            }
        }
        let kubeconfig = cluster.kubeconfig(spec["serviceAccountName"].as_str().unwrap());
        Self { sandbox, container, port: free_port(), kubeconfig }
    }

    /// An argument or a variable's value, with this process's paths and port.
    fn local(&self, text: &Value) -> String {
        let text = text.as_str().unwrap().replace("0.0.0.0", "127.0.0.1").replace(":7420", &format!(":{}", self.port));
        match text.strip_prefix('/') {
            Some(path) => self.sandbox.path(path).display().to_string(),
            None => text.replace("=/", "="),
        }
    }

    fn command(&self) -> Command {
        let mut command = self.sandbox.command(&[]);
        for variable in self.container["env"].as_array().unwrap() {
            command.env(variable["name"].as_str().unwrap(), self.local(&variable["value"]));
        }
        command
    }

    #[track_caller]
    fn start(&self) -> Daemon<'a> {
        let arguments: Vec<_> =
            self.container["args"].as_array().unwrap().iter().map(|text| self.local(text)).collect();
        let mut command = self.command();
        command.args(arguments.iter().flat_map(|argument| argument.splitn(2, '='))).env("KUBECONFIG", &self.kubeconfig);
        let daemon = self.sandbox.start(command);
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            let call = &self.container[probe]["httpGet"];
            assert_eq!(call["port"], self.container["ports"][0]["name"]);
            self.curl(call["scheme"].as_str().unwrap(), "localhost", call["path"].as_str().unwrap(), &[]).ok();
        }
        daemon
    }

    /// What `kubectl exec` would do.
    fn exec(&self, arguments: &[&str]) -> Ran {
        Ran(self.command().args(arguments).output().unwrap())
    }

    /// Calls the pod whatever `host` is. Its certificate must have that name.
    fn curl(&self, scheme: &str, host: &str, path: &str, flags: &[&str]) -> Ran {
        let (url, target) = (format!("{scheme}://{host}{path}"), format!("::127.0.0.1:{}", self.port));
        let mut curl = self.sandbox.program("curl", &["-fsSL", "--noproxy", "*", "--connect-to", &target, &url]);
        curl.args(["--cacert", "tls/ca.crt"].iter().filter(|_| scheme.eq_ignore_ascii_case("https")));
        Ran(curl.args(flags).output().unwrap())
    }

    fn events(&self) -> Vec<Value> {
        let token = fs::read_to_string(self.sandbox.path("data/store/token")).unwrap();
        let reply = self.curl("https", "localhost", "/v1/events", &["--oauth2-bearer", token.trim()]).json();
        reply["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    fn assert_fair_sharing_is_on(&self) {
        says(&self.exec(&["get", "configuration", "-o", "json"]).ok(), &["LessThanInitialShare"]);
    }
}

/// Kueue's ConfigMap, with fair sharing on.
fn add_config_map(cluster: &Kubernetes, namespace_name: &str, name: &str) {
    let config_map = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": namespace_name, "name": name},
        "data": {"controller_manager_config.yaml": fair().to_string()},
    });
    cluster.apply("test", json!([namespace(namespace_name), config_map]));
}

#[test]
#[ignore = "needs kube-apiserver, kube-controller-manager, etcd, helm and ../shared"]
fn the_charts_pod_answers_its_probes_and_keeps_its_store_when_the_mode_changes() {
    let (cluster, sandbox) = (Kubernetes::start(), Sandbox::new());
    let _controller = cluster.start_controllers("statefulset");
    add_config_map(&cluster, "kueue-system", "kueue-manager-config");
    let strict = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    cluster.apply("admin", json!([merged(namespace("fairlog"), strict), namespace("vision")]));
    cluster.apply("test", lab(0, &[("vision", 4)], &[]));
    cluster.install_fairlog("record");

    let selected = ["get", "pods", "-n", "fairlog", "-o", "name", "-l"];
    let service = cluster.get("service", "fairlog/fairlog")["spec"].take();
    let selector = service["selector"].as_object().unwrap().iter();
    let selector: Vec<_> = selector.map(|(key, value)| format!("{key}={}", value.as_str().unwrap())).collect();
    eventually("the Service selects a pod that the strictest standard allows", || {
        cluster.kubectl(&[&selected[..], &[&selector.join(",")]].concat()) == "pod/fairlog-0\n"
    });
    let pod = Pod::of(&cluster, &sandbox);
    assert_eq!(service["ports"][0]["targetPort"], pod.container["ports"][0]["name"]);
    says(&pod.container["args"].to_string(), &["record", "--listen=0.0.0.0:7420"]);
    let daemon = pod.start();
    says(&pod.exec(&["shares"]).ok(), &["vision"]);
    pod.assert_fair_sharing_is_on();
    assert!(!daemon.log().contains("WARN"), "{}", daemon.log());
    says(&pod.curl("https", "fairlog.fairlog.svc", "/console.css", &["-I"]).ok(), &["200"]);
    let recorded = pod.events();
    daemon.terminate();

    let kept = || {
        let volumes = cluster.get("statefulset", "fairlog/fairlog")["spec"]["volumeClaimTemplates"].take();
        (volumes, cluster.get("secret", "fairlog/fairlog-tls")["data"].take())
    };
    let before = kept();
    cluster.install_fairlog("schedule");
    assert!(kept() == before, "the volume or the certificate has changed");
    let pod = Pod::of(&cluster, &sandbox);
    assert_eq!(pod.container["args"][1], "schedule");
    let daemon = pod.start();
    assert_eq!(pod.events()[..recorded.len()], recorded);

    sandbox.write("policy.json", protected("36h").to_string());
    pod.exec(&["apply", "-f", "policy.json"]).ok();
    assert!(!daemon.log().contains("WARN"), "{}", daemon.log());
    daemon.terminate();
    let _daemon = pod.start();
    says(&pod.exec(&["get", "configuration", "-o", "json"]).ok(), &["HistoricalBorrowing"]);
}

#[test]
#[ignore = "needs kube-apiserver, etcd, helm and ../shared"]
fn the_charts_account_may_write_only_while_it_schedules() {
    let cluster = Kubernetes::start();
    let always = [
        "watch workloads -A",
        "watch events -A",
        "get jobs -A",
        "list jobs -A",
        "watch configmap/kueue-manager-config -n kueue-system",
    ];
    let to_schedule = [
        "patch workloads --subresource=status -A",
        "create events -A",
        "watch pods -A",
        "watch limitranges -A",
        "watch runtimeclasses",
        "patch lease/fairlog-schedule -n kube-system",
    ];
    let never = [
        "get secrets -n fairlog",
        "list configmaps -n kueue-system",
        "patch workloads -A",
        "patch clusterqueues",
        "patch jobs -A",
        "delete pods -A",
        "patch lease/kube-scheduler -n kube-system",
    ];
    for mode in ["schedule", "record"] {
        cluster.install_fairlog(mode);
        for (actions, is_allowed) in [(&always[..], true), (&to_schedule, mode == "schedule"), (&never, false)] {
            for action in actions {
                assert_eq!(cluster.fairlog_may(action), is_allowed, "{mode}: {action}");
            }
        }
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd, helm and ../shared"]
fn the_charts_pod_finds_the_config_map_of_a_kueue_of_another_name_or_says_that_it_cannot() {
    let cluster = Kubernetes::start();
    cluster.apply("test", json!([namespace("batch")]));
    cluster.set_conversion_service("workloads", "batch", "prod-kueue-webhook-service", free_port());
    says(&cluster.helm_upgrade(&[]).ok(), &["batch/prod-kueue-manager-config"]);
    let sandbox = Sandbox::new();
    let log = Pod::of(&cluster, &sandbox).start().log();
    says(&log, &["batch/prod-kueue-manager-config does not exist", "--config-map"]);

    for (name, flags) in [("prod-kueue-manager-config", &[][..]), ("own", &["--set", "kueue.configMap=batch/own"])] {
        add_config_map(&cluster, "batch", name);
        cluster.helm_upgrade(flags).ok();
        let sandbox = Sandbox::new();
        let pod = Pod::of(&cluster, &sandbox);
        let daemon = pod.start();
        pod.assert_fair_sharing_is_on();
        assert!(!daemon.log().contains("WARN"), "{}", daemon.log());
    }
}

#[test]
#[ignore = "needs kube-apiserver, etcd, helm and ../shared"]
fn the_charts_pod_can_be_scraped_with_tls_and_behind_a_proxy() {
    let (cluster, sandbox) = (Kubernetes::start(), Sandbox::new());
    add_config_map(&cluster, "kueue-system", "kueue-manager-config");
    for (kind, plural) in [("ServiceMonitor", "servicemonitors"), ("PrometheusRule", "prometheusrules")] {
        cluster.add_schemaless_crd("monitoring.coreos.com/v1", kind, plural, "Namespaced");
    }
    let rules = format!("--set-file=monitoring.rules={}", project("deploy/monitoring/alerts.yaml").display());
    for (name, is_behind_proxy) in [("direct", false), ("proxied", true)] {
        let values = format!("--set=monitoring.tokenSecret=scraper,tls.terminatedByProxy={is_behind_proxy}");
        cluster.helm_upgrade(&[&values, &rules]).ok();
        let pod = Pod::of(&cluster, &sandbox);
        assert_eq!(pod.container["args"].to_string().contains("--allow-plain-http"), is_behind_proxy);
        let _daemon = pod.start();
        let token = pod.exec(&["token", "create", name, "--role", "viewer"]).ok();
        let scrape = cluster.get("servicemonitor", "fairlog/fairlog")["spec"]["endpoints"][0].take();
        let host = scrape["tlsConfig"]["serverName"].as_str().unwrap_or("pod");
        let (scheme, path) = (scrape["scheme"].as_str().unwrap(), scrape["path"].as_str().unwrap());
        says(&pod.curl(scheme, host, path, &["--oauth2-bearer", token.trim()]).ok(), &["fairlog_log_events"]);
    }
    let alerts = cluster.get("prometheusrule", "fairlog/fairlog")["spec"]["groups"][0]["rules"].to_string();
    says(&alerts, &["FairlogDown", "{{ $labels.instance }}"]);
}

#[test]
#[ignore = "needs helm"]
fn the_chart_refuses_values_that_cannot_work() {
    let template = |flags: &[&str]| {
        let mut helm = Sandbox::new().program("helm", &["template", "fairlog", "--namespace=fairlog", "."]);
        Ran(helm.current_dir(project("deploy/chart")).args(flags).output().unwrap())
    };
    let reused = template(&["--set=storage.existingClaim=data-fairlog-record-0"]).ok();
    assert!(reused.contains("claimName: data-fairlog-record-0") && !reused.contains("volumeClaimTemplates"));
    says(&reused, &[concat!("image: fairlog:", env!("CARGO_PKG_VERSION"))]);
    template(&["--set=mode=serve"]).fails_with(&["mode", "record", "schedule"]);
    template(&["--set=kueue.configmap=a/b"]).fails_with(&["configmap"]);
    template(&["--set=kueue.configMap=no-namespace"]).fails_with(&["configMap"]);
    template(&["--set=tls.secretName=own,tls.terminatedByProxy=true"]).fails_with(&["remove one"]);
    template(&["--namespace=kueue-system"]).fails_with(&["a namespace of its own"]);
}
