//! A lab of several servers: `init`, `login`, the choice of devices, `--detach` and `queue`.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::{Value, json};

use crate::support::*;

/// Each host has two GPUs. The file `strangers` lists those that other programs use.
const NVIDIA_SMI: &str = r#"#!/bin/sh
lab=$(dirname "$0")/..; prefix=GPU-$(echo "$lab" | cksum | cut -d' ' -f1)-$FAIRLOG_HOST
case "$*" in
  '--query-gpu=index,uuid --format=csv,noheader') printf '0, %s-0\n1, %s-1\n' "$prefix" "$prefix";;
  '--query-compute-apps=gpu_uuid --format=csv,noheader') for gpu in $(cat "$lab/strangers"); do echo "$prefix-$gpu"; done;;
  *) exit 2;;
esac"#;
/// Says which devices it has, and ends when told to, or with the test's folder.
const JOB: &str = r#"echo "$FAIRLOG_WORKLOAD $FAIRLOG_HOST:$CUDA_VISIBLE_DEVICES" | tee -a story
while [ -e "$PWD/story" ] && [ ! -e "done-$0" ]; do sleep 0.05; done; cat "done-$0" | grep -qv fail"#;

struct Lab {
    sandbox: Sandbox,
    port: u16,
}

impl Lab {
    fn new() -> Self {
        let lab = Self { sandbox: Sandbox::new(), port: free_port() };
        lab.sandbox.write("bin/nvidia-smi", NVIDIA_SMI).write("strangers", "");
        fs::set_permissions(lab.sandbox.path("bin/nvidia-smi"), fs::Permissions::from_mode(0o755)).unwrap();
        lab
    }

    fn init(&self, groups: &str) -> Ran {
        let file = format!("daemon: localhost:{}\nservers: {{gpu1: 2, gpu2: 2}}\ngroups: {groups}\n", self.port);
        self.sandbox.write("lab.yaml", file).run(&["init", "lab.yaml"])
    }

    /// Sets the lab up, starts its daemon, and logs everybody in.
    fn serve(&self) -> Daemon<'_> {
        self.init("{vision: {weight: 2, members: [s1]}, speech: {members: [s2]}}").ok();
        let listen = format!("127.0.0.1:{}", self.port);
        let daemon = self.sandbox.serve(&[
            "--data",
            "lab/data",
            "--listen",
            &listen,
            "--tls-cert",
            "lab/cert.pem",
            "--tls-key",
            "lab/key.pem",
        ]);
        for user in ["admin", "s1", "s2"] {
            self.fairlog(user, "gpu1", &["login", &format!("lab/logins/{user}.yaml")]).ok();
        }
        daemon
    }

    fn command(&self, user: &str, host: &str, program: &str, arguments: &[&str]) -> Command {
        let binaries = std::path::Path::new(env!("CARGO_BIN_EXE_fairlog")).parent().unwrap().display();
        let path = format!("{}:{binaries}:{}", self.sandbox.path("bin").display(), std::env::var("PATH").unwrap());
        let mut command = self.sandbox.program(program, arguments);
        command.env("HOME", self.sandbox.path(user)).env("FAIRLOG_HOST", host).env("PATH", path);
        command
    }

    fn fairlog(&self, user: &str, host: &str, arguments: &[&str]) -> Ran {
        Ran(self.command(user, host, "fairlog", arguments).output().unwrap())
    }

    fn detach(&self, user: &str, host: &str, name: &str) {
        let ran =
            self.fairlog(user, host, &["run", "--gpus", "1", "--detach", "--name", name, "--", "sh", "-c", JOB, name]);
        assert_eq!(ran.ok(), format!("{user}/{name}\n"));
    }

    #[track_caller]
    fn tells(&self, lines: &[&str]) {
        let story = || fs::read_to_string(self.sandbox.path("story")).unwrap_or_default();
        eventually(&format!("the story has {lines:?}"), || story().lines().count() >= lines.len());
        assert_eq!(story().lines().collect::<Vec<_>>(), lines);
    }

    fn queue(&self) -> Value {
        self.fairlog("admin", "gpu1", &["queue", "-o", "json"]).json()
    }

    /// Leaves no detached process behind.
    fn cancel_all(&self) {
        self.fairlog("admin", "gpu1", &["cancel", "--all", "-A"]).ok();
        eventually("nothing runs", || self.queue()["running"] == json!([]));
    }
}

#[test]
fn jobs_get_separate_devices_of_their_own_host_and_a_sweep_keeps_its_order() {
    let lab = Lab::new();
    let _daemon = lab.serve();
    let story = ["s1/a gpu2:0", "s2/b gpu2:1", "s1/c gpu1:0", "s2/job-9 gpu2:1", "s2/job-10 gpu2:1"];
    for (index, (user, host, name)) in
        [("s1", "gpu2", "a"), ("s2", "gpu2", "b"), ("s1", "gpu1", "c")].into_iter().enumerate()
    {
        lab.detach(user, host, name);
        lab.tells(&story[..=index]);
    }
    lab.detach("s2", "gpu2", "job-9");
    lab.detach("s2", "gpu2", "job-10");
    eventually("the log has the devices", || {
        each(&lab.queue()["running"], "command").as_array().unwrap().iter().all(Value::is_object)
    });
    let queue = lab.queue();
    assert_eq!(each(&queue["flavors"], "free"), json!([1, 0]));
    assert_eq!(queue["running"][2]["command"], json!({"host": "gpu2", "devices": ["1"], "program": "sh"}));
    assert_eq!(
        (each(&queue["waiting"], "name"), each(&queue["waiting"], "place")),
        (json!(["job-9", "job-10"]), json!([1, 2]))
    );

    lab.sandbox.write("done-job-9", "ok").write("done-b", "fail");
    lab.tells(&story);
    says(&lab.fairlog("s2", "gpu2", &["logs", "-f", "b"]).ok(), &["s2/b gpu2:1", "ended with the status 1"]);
    says(&lab.fairlog("s1", "gpu1", &["queue"]).ok(), &["1 of 2", "s1/c", "OTHERS' JOBS IN", "speech"]);
    says(&lab.fairlog("s2", "gpu1", &["queue"]).ok(), &["Failed (exit 1)", "Succeeded"]);
    says(&lab.fairlog("s2", "gpu2", &["explain", "b"]).ok(), &["sh ran on device 1 of gpu2, and exited with status 1"]);
    assert!(!lab.fairlog("admin", "gpu1", &["export"]).ok().contains("tee -a"), "arguments stay on the machine");
    lab.cancel_all();
}

#[test]
fn devices_that_strangers_use_are_passed_over_and_those_who_wait_for_them_keep_their_order() {
    let lab = Lab::new();
    let _daemon = lab.serve();
    lab.sandbox.write("strangers", "0");
    lab.detach("s1", "gpu1", "a");
    lab.tells(&["s1/a gpu1:1"]);
    lab.detach("s1", "gpu1", "b");
    lab.detach("s1", "gpu1", "c");
    eventually("both give their quota back", || {
        let reasons = each(&lab.queue()["waiting"], "withheld").to_string();
        reasons.matches("programs outside fairlog use GPU 0").count() == 2
    });
    lab.sandbox.write("strangers", "");
    lab.tells(&["s1/a gpu1:1", "s1/b gpu1:0"]);
    lab.sandbox.write("done-a", "ok");
    lab.tells(&["s1/a gpu1:1", "s1/b gpu1:0", "s1/c gpu1:1"]);
    lab.cancel_all();
    lab.fairlog("admin", "gpu1", &["verify"]).ok();
}

#[test]
fn a_run_keeps_to_its_machine_and_to_the_devices_that_it_is_shown() {
    let lab = Lab::new();
    let _daemon = lab.serve();
    let run = |host: &str, visible: Option<&str>, flags: &str| {
        let line = format!(
            "fairlog run {flags} -- sh -c 'echo $FAIRLOG_FLAVORS [$CUDA_VISIBLE_DEVICES] [$HIP_VISIBLE_DEVICES]' 2>&1"
        );
        let mut command = lab.command("s1", host, "sh", &["-c", &line]);
        String::from_utf8(command.envs(visible.map(|list| ("CUDA_VISIBLE_DEVICES", list))).output().unwrap().stdout)
            .unwrap()
    };
    says(&run("GPU2.example.org", None, "--gpus 2"), &["nvidia.com/gpu=gpu2 [0,1] [0,1]"]);
    says(&run("gpu1", Some("1"), "--gpus 1"), &["nvidia.com/gpu=gpu1 [1] [1]"]);
    says(&run("gpu1", Some("1"), "--gpus 2"), &["it needs 2 GPUs, and CUDA_VISIBLE_DEVICES names 1"]);
    says(&run("gpu1", Some("7"), "--gpus 1"), &["7 is no GPU of this machine"]);
    says(&run("laptop", None, "--gpus 1"), &["this machine is laptop", "only on gpu1 and gpu2"]);
    says(&run("gpu1", None, "--gpus 1 --node-selector kubernetes.io/hostname=gpu2"), &["be charged to gpu2"]);
    says(&run("gpu1", None, ""), &["--gpus 2"]);
}

#[test]
fn init_can_be_run_again_after_an_edit_and_keeps_tokens_and_drains() {
    let lab = Lab::new();
    lab.init("{vision: {members: [s1, S_2]}, speech: {members: [s1]}}").fails_with(&[
        "lab.yaml",
        "S_2",
        "s1 is listed twice",
    ]);
    assert!(!lab.sandbox.path("lab").exists());
    let daemon = lab.serve();
    for file in ["s1/.config/fairlog/config.yaml", "lab/key.pem", "lab/logins/s1.yaml"] {
        assert_eq!(fs::metadata(lab.sandbox.path(file)).unwrap().permissions().mode() & 0o077, 0, "{file}");
    }
    lab.fairlog("admin", "gpu1", &["drain", "gpu2"]).ok();
    says(
        &lab.init("{speech: {members: [s1, s3]}}").ok(),
        &["ClusterQueue/vision deleted", "s2 has left", "file for s3."],
    );
    lab.fairlog("s2", "gpu1", &["queue"]).fails_with(&["revoked"]);
    says(&lab.fairlog("s1", "gpu1", &["run", "--gpus", "1", "--", "true"]).stderr(), &["Admitted in speech"]);
    says(&lab.fairlog("s1", "gpu1", &["queue"]).ok(), &["drained"]);
    lab.fairlog("s1", "gpu1", &["queue", "--server", &format!("127.0.0.1:{}", free_port())])
        .fails_with(&["fairlog login"]);

    daemon.terminate();
    let away = lab.fairlog("s1", "gpu1", &["queue"]);
    away.fails_with(&["ask whoever runs it"]);
    assert!(!away.stderr().contains("fairlog serve"));
    says(&lab.init("{speech: {members: [s1, s3]}}").ok(), &["as they were", "fairlog serve"]);
}

#[test]
fn jobs_outlive_a_replaced_token_and_init_removes_nothing_that_a_job_needs() {
    let lab = Lab::new();
    let _daemon = lab.serve();
    let story = ["s1/a gpu1:0", "s1/b gpu1:1", "s1/c gpu1:0"];
    for (index, name) in ["a", "b", "c"].into_iter().enumerate() {
        lab.detach("s1", "gpu1", name);
        lab.tells(&story[..=index.min(1)]);
    }
    lab.init("{vision: {members: [s3]}, speech: {members: [s1, s2]}}").fails_with(&["fairlog cancel s1/a s1/b s1/c"]);
    let certificate = fs::read(lab.sandbox.path("lab/cert.pem")).unwrap();
    let moved = format!("daemon: gpu2:{}\nservers: {{gpu1: 2}}\ngroups: {{vision: {{members: [s1]}}}}", lab.port);
    lab.sandbox.write("lab.yaml", moved).run(&["init", "lab.yaml"]).fails_with(&["stop it first"]);
    assert_eq!(fs::read(lab.sandbox.path("lab/cert.pem")).unwrap(), certificate);
    says(
        &lab.fairlog("s1", "gpu1", &["run", "--gpus", "1", "-d", "--", "pyhton"]).stderr(),
        &["pyhton is not a program"],
    );

    lab.fairlog("admin", "gpu1", &["token", "revoke", "s1"]).ok();
    lab.init("{vision: {weight: 2, members: [s1]}, speech: {members: [s2]}}").ok();
    let output = |name| lab.fairlog("s1", "gpu1", &["logs", &format!("s1/{name}")]).ok();
    eventually("it has noticed", || output("a").contains("The command goes on"));
    lab.sandbox.write("done-a", "ok");
    eventually("it has ended", || output("a").contains("ended with the status 0"));
    lab.fairlog("s1", "gpu1", &["login", "lab/logins/s1.yaml"]).ok();
    lab.tells(&story);
    assert_eq!(each(&lab.queue()["finished"], "outcome"), json!(["Succeeded"]));
    assert_eq!(each(&lab.queue()["running"], "attempt"), json!([1, 1]));
    lab.cancel_all();
}

#[test]
fn one_server_cannot_pass_for_another() {
    let lab = Lab::new();
    let real = rustix::system::uname().nodename().to_str().unwrap().to_lowercase();
    let flavor = |name, host: &str| kueue("ResourceFlavor", name, json!({"nodeLabels": {"hostname": host}}));
    let both = queue("t", 0, json!({"resourceGroups": gpus(&[("here", 2), ("there", 2)])}));
    let objects = json!([flavor("here", &real), flavor("there", "far"), both, local_queue("t", "t", json!({}))]);
    let daemon = lab.sandbox.serve_with(&objects);
    let ran = daemon.cli(&["run", "-n", "t", "--gpus", "1", "--host", "far", "--", "true"]);
    assert_eq!(ran.0.status.code(), Some(125));
    says(&ran.stderr(), &["be charged to far"]);
    assert_eq!(daemon.get("/v1/events?type=WorkloadSubmitted")["items"], json!([]));
}

#[test]
fn a_login_waits_for_a_daemon_that_is_starting_and_without_one_the_error_says_to_log_in() {
    let lab = Lab::new();
    lab.init("{vision: {weight: 2, members: [s1]}, speech: {members: [s2]}}").ok();
    let mut login = lab.command("early", "gpu1", "fairlog", &["login", "lab/logins/s1.yaml"]);
    let login = std::thread::spawn(move || Ran(login.output().unwrap()));
    std::thread::sleep(std::time::Duration::from_millis(1200));
    let _daemon = lab.serve();
    says(&login.join().unwrap().ok(), &["You are s1"]);
    let mut stranger =
        lab.command("new", "gpu1", "fairlog", &["queue", "--server", &format!("127.0.0.1:{}", lab.port)]);
    Ran(stranger.env_remove("FAIRLOG_TOKEN").output().unwrap()).fails_with(&["`fairlog login FILE`", "https://"]);
}

/// Each block runs as the user and on the host that its first line names, as in `# student-1 on gpu1`.
#[test]
fn the_commands_of_the_page_set_a_lab_up() {
    let lab = Lab::new();
    let page = fs::read_to_string(project("docs/lab.md")).unwrap();
    let page = page.replace("daemon: gpu1", &format!("daemon: localhost:{}", lab.port));
    let page = page.replace("0.0.0.0:7420", &format!("127.0.0.1:{}", lab.port));
    let blocks =
        |language: &str| page.split(language).skip(1).map(|rest| rest.split("```").next().unwrap()).collect::<Vec<_>>();
    lab.sandbox.write("lab.yaml", blocks("```yaml\n")[0]).write("train.py", "print('trained')");
    let (mut daemon, mut output) = (None, String::new());
    for block in blocks("```sh\n") {
        let (who, script) = block.split_once('\n').unwrap();
        let (user, host) = who.strip_prefix("# ").and_then(|who| who.split_once(" on ")).unwrap();
        for command in script
            .replace("\\\n", "")
            .lines()
            .collect::<Vec<_>>()
            .split_inclusive(|line| !line.starts_with([' ']) && !line.ends_with("do"))
        {
            let command = command.join("\n");
            match command.strip_prefix("nohup fairlog ") {
                Some(serve) => {
                    let words: Vec<&str> = serve.split('>').next().unwrap().split_whitespace().collect();
                    daemon = Some(lab.sandbox.start(lab.command(user, host, "fairlog", &words)));
                }
                None => {
                    let command = command.replace("login student", "login lab/logins/student");
                    output += &Ran(lab.command(user, host, "bash", &["-ec", &command]).output().unwrap()).ok();
                }
            }
        }
    }
    says(&output, &["trained", "student-1", "student-3", "Hours of nvidia.com/gpu"]);
    lab.cancel_all();
    assert!(daemon.is_some());
}
