//! Builders of manifests and scenarios, and the real binary.

pub mod browser;
mod chart;
mod daemon;
mod faults;
pub mod kubelet;
pub mod kubernetes;
pub mod kueue;
pub mod postgres;
mod process;
pub mod random;
mod store;
mod traffic;

use std::{
    path::{Path, PathBuf},
    process::{Command, Output},
};

pub use daemon::*;
pub use faults::*;
pub use process::*;
use serde_json::{Value, json};
pub use store::*;
use tempfile::TempDir;
pub use traffic::*;

pub const GPU: &str = "nvidia.com/gpu";

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Third-party files, which are not part of the project.
pub fn shared(path: &str) -> String {
    project("../shared").join(path).to_str().unwrap().into()
}

/// A folder to run the binary in, which is also its home.
pub struct Sandbox(TempDir);

/// A detached `run` and its guard would wait a week for the daemon of a test that has ended.
impl Drop for Sandbox {
    fn drop(&mut self) {
        let home = format!("\0HOME={}", self.0.path().display());
        for process in std::fs::read_dir("/proc").unwrap().flatten() {
            let read = |name| {
                String::from_utf8_lossy(&std::fs::read(process.path().join(name)).unwrap_or_default()).into_owned()
            };
            let pid = process.file_name().to_str().and_then(|pid| rustix::process::Pid::from_raw(pid.parse().ok()?));
            if let Some(pid) =
                pid.filter(|_| read("cmdline").starts_with("fairlog\0run-") && read("environ").contains(&home))
            {
                let _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
            }
        }
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.program(env!("CARGO_BIN_EXE_fairlog"), arguments)
    }

    /// Any program, without the settings of whoever runs the tests.
    pub fn program(&self, name: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(name);
        command.args(arguments).current_dir(self.0.path()).env("HOME", self.0.path());
        let variables = std::env::vars_os().map(|(name, _)| name);
        variables
            .filter(|name| name.as_encoded_bytes().starts_with(b"PG"))
            .for_each(|name| _ = command.env_remove(name));
        [
            "XDG_STATE_HOME",
            "XDG_CONFIG_HOME",
            "CUDA_VISIBLE_DEVICES",
            "FAIRLOG_HOST",
            "FAIRLOG_TOKEN",
            "FAIRLOG_SERVER",
            "RUST_LOG",
        ]
        .into_iter()
        .for_each(|name| _ = command.env_remove(name));
        command
    }

    /// `fairlog run` of a shell script that needs one GPU.
    pub fn gpu_script(&self, servers: &str, flags: &[&str], script: &str) -> Command {
        let mut command = self.command(&["run", "--server", servers, "-q", "main", "-r", "nvidia.com/gpu=1"]);
        command.args(flags).args(["--", "sh", "-c", script]);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran(self.command(arguments).output().unwrap())
    }
}

pub struct Ran(pub Output);

impl Ran {
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into()
    }

    #[track_caller]
    pub fn ok(&self) -> String {
        assert!(self.0.status.success(), "{}{}", String::from_utf8_lossy(&self.0.stdout), self.stderr());
        String::from_utf8(self.0.stdout.clone()).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn lines(&self) -> Vec<Value> {
        self.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// It failed without a panic, and said all of this.
    #[track_caller]
    pub fn fails_with(&self, parts: &[&str]) {
        assert!(matches!(self.0.status.code(), Some(1 | 2)), "{:?}: {}", self.0.status, self.stderr());
        says(&self.stderr(), parts);
    }
}

#[track_caller]
pub fn says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// A count that a variable of the environment can raise, for a long run.
pub fn rounds(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |count| count.parse().unwrap())
}

/// Waits for something that must come, however slow the machine.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = std::time::Instant::now() + std::time::Duration::from_secs(120);
    let mut pause = 2;
    while !holds() {
        assert!(std::time::Instant::now() < deadline, "it never came to pass that {what}");
        std::thread::sleep(std::time::Duration::from_millis(pause));
        pause = (pause * 2).min(100);
    }
}

/// One field of each item of a list.
#[track_caller]
pub fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}")).iter().map(|item| item[field].clone()).collect()
}

/// `base` with the fields of `more`, at any depth.
pub fn merged(mut base: Value, more: Value) -> Value {
    match more {
        Value::Object(fields) if base.is_object() => {
            fields.into_iter().for_each(|(key, value)| base[&key] = merged(base[&key].take(), value));
            base
        }
        other => other,
    }
}

pub fn kueue(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn configuration(fields: Value) -> Value {
    merged(json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}), fields)
}

pub fn fair() -> Value {
    configuration(json!({"fairSharing": {}}))
}

/// Shares with memory, and the default work protection.
pub fn protected(half_life: &str) -> Value {
    let history = json!({"borrowingHalfLifeTime": half_life});
    configuration(json!({"fairSharing": {"strategy": "HistoricalBorrowing", "historicalBorrowing": history}}))
}

/// Shares with memory, where teams take turns of a minimum run time and work is not protected.
pub fn historical(half_life: &str, min_admit: &str) -> Value {
    merged(
        protected(half_life),
        json!({"fairSharing": {"minAdmitDuration": min_admit}, "workProtection": {"enable": false}}),
    )
}

pub fn gpus(quotas: &[(&str, u32)]) -> Value {
    let flavors: Vec<_> = quotas
        .iter()
        .map(|(name, quota)| json!({"name": name, "resources": [{"name": GPU, "nominalQuota": quota}]}))
        .collect();
    json!([{"coveredResources": [GPU], "flavors": flavors}])
}

/// A queue of the cohort `lab` that reclaims, on the flavor `a100`.
pub fn queue(name: &str, quota: u32, more: Value) -> Value {
    let spec = json!({"cohortName": "lab", "namespaceSelector": {}, "preemption": {"reclaimWithinCohort": "Any"}, "resourceGroups": gpus(&[("a100", quota)])});
    kueue("ClusterQueue", name, merged(spec, more))
}

pub fn local_queue(namespace: &str, cluster_queue: &str, more: Value) -> Value {
    merged(
        kueue("LocalQueue", "main", merged(json!({"clusterQueue": cluster_queue}), more)),
        json!({"metadata": {"namespace": namespace}}),
    )
}

/// The cohort `lab` with GPUs of its own, and for each team a queue and a namespace of its name.
pub fn lab(pool: u32, teams: &[(&str, u32)], more: &[Value]) -> Value {
    let base = [
        kueue("ResourceFlavor", "a100", json!({})),
        kueue("Cohort", "lab", json!({"resourceGroups": gpus(&[("a100", pool)])})),
    ];
    let teams =
        teams.iter().flat_map(|(name, quota)| [queue(name, *quota, json!({})), local_queue(name, name, json!({}))]);
    base.into_iter().chain(teams).chain(more.iter().cloned()).collect()
}

/// `key` is `namespace/name`.
pub fn job(key: &str, gpus: u32, more: Value) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    merged(json!({"name": name, "namespace": namespace, "queue": "main", "podSets": [{"requests": {GPU: gpus}}]}), more)
}

pub fn simulate(scenario: &Value, flags: &[&str]) -> Ran {
    Sandbox::new()
        .write("scenario.json", scenario.to_string())
        .run(&[&["simulate", "scenario.json", "-o", "json"], flags].concat())
}

/// Plays a story. Each row says when, what happens, and who is then admitted.
#[track_caller]
pub fn play(objects: Value, rows: &[(&str, Value, &[&str])]) -> Vec<Value> {
    let steps = rows.iter().map(|(at, step, _)| merged(json!({"at": at}), step.clone()));
    let steps: Vec<Value> = [json!({"at": "0s", "apply": objects})].into_iter().chain(steps).collect();
    let lines = simulate(&json!({"steps": steps}), &["--steps"]).lines().split_off(1);
    for ((at, _, admitted), line) in rows.iter().zip(&lines) {
        assert_eq!(line["admitted"].as_object().unwrap().keys().collect::<Vec<_>>(), *admitted, "at {at}");
    }
    lines
}

pub fn submit(key: &str, gpus: u32, more: Value) -> Value {
    json!({"submit": [job(key, gpus, more)]})
}
