//! Installs the Helm chart in `deploy/chart` on a real API server.

use serde_json::json;

use super::{
    Ran,
    kubernetes::{Kubernetes, namespace},
    project,
};

impl Kubernetes {
    /// Installs the chart, or changes its mode, which is `record` or `schedule`. Returns the path of a kubeconfig for
    /// the chart's service account. No pod runs: the test starts fairlog with that kubeconfig.
    #[track_caller]
    pub fn install_fairlog(&self, mode: &str) -> String {
        self.apply("test", json!([namespace("kueue-system"), namespace("fairlog")]));
        self.helm_upgrade(&["--set", &format!("mode={mode}")]).ok();
        let verb = if mode == "schedule" { "patch" } else { "list" };
        let subresource = if mode == "schedule" { "--subresource=status" } else { "--subresource=" };
        super::eventually("the roles are in force", || self.fairlog_may(&format!("{verb} workloads -A {subresource}")));
        self.kubeconfig("fairlog")
    }

    /// Installs or upgrades the release `fairlog` in the namespace `fairlog`.
    pub fn helm_upgrade(&self, flags: &[&str]) -> Ran {
        let mut helm = self.sandbox.program("helm", &["upgrade", "--install", "--kubeconfig=admin", "fairlog"]);
        helm.arg(project("deploy/chart")).args(["--namespace=fairlog", "--create-namespace"]).args(flags);
        Ran(helm.output().expect("helm must be on the PATH"))
    }

    /// Whether the chart's service account may do what these arguments of `kubectl auth can-i` say.
    #[track_caller]
    pub fn fairlog_may(&self, action: &str) -> bool {
        let question = format!("auth can-i --as=system:serviceaccount:fairlog:fairlog {action}");
        let answer = self.run(&question.split_whitespace().collect::<Vec<_>>(), "");
        assert!(answer.0.stdout.starts_with(b"yes") || answer.0.stdout.starts_with(b"no"), "{}", answer.stderr());
        answer.0.status.success()
    }
}
