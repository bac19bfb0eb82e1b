//! The commands, as people type them.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn a_day_with_the_cli() {
    let sandbox = Sandbox::new();
    let (daemon, cluster) = (sandbox.serve(&[]), project("examples/cluster.yaml"));
    says(
        &daemon.cli(&["apply", "-f", cluster.to_str().unwrap(), "-m", "first\x1b[2J"]).ok(),
        &["ClusterQueue/vision created", "LocalQueue/ads/main created"],
    );
    let submit = |name: &str, gpus: &str| {
        daemon.cli(&[
            "submit",
            name,
            "-q",
            "main",
            "-r",
            &format!("{GPU}={gpus}"),
            "--node-selector",
            "accelerator=h100",
        ])
    };
    assert_eq!(submit("vision/sweep", "64").ok(), "vision/sweep is Admitted in vision on h100\n");
    says(&submit("speech/train", "8").ok(), &["speech/train is Pending, and has room set aside"]);
    submit("speech/bad", "8x").fails_with(&["requests.nvidia.com/gpu: \"8x\" is not a quantity"]);
    says(&daemon.cli(&["preemptions"]).ok(), &["vision/sweep", "speech/train", "InCohortReclamation"]);
    assert_eq!(daemon.cli(&["release", "sweep", "-n", "vision"]).ok(), "vision/sweep is Pending\n");
    says(&daemon.cli(&["get", "workloads", "--phase", "admitted"]).ok(), &["speech/train", "h100", "nvidia.com/gpu=8"]);
    says(&daemon.cli(&["get", "queue", "speech"]).ok(), &["ClusterQueue/speech", "a100"]);
    says(&daemon.cli(&["shares"]).ok(), &["\nCohort/company", "\n  Cohort/research", "\n    ClusterQueue/vision"]);
    says(&daemon.cli(&["patch", "vision/sweep", "--active", "false"]).ok(), &["it is not active"]);
    says(&daemon.cli(&["finish", "speech/train"]).ok(), &["Finished: Succeeded"]);
    assert_eq!(daemon.cli(&["get", "workloads", "--at", "2h ago"]).ok(), "No workloads.\n");
    assert_eq!(daemon.cli(&["delete", "localqueue", "ads/main"]).ok(), "LocalQueue/ads/main deleted\n");
    let events = daemon.cli(&["events"]).ok();
    assert!(events.contains("speech/train finished") && !events.contains('\x1b'));

    sandbox.write("saved.yaml", daemon.cli(&["get", "objects", "-o", "yaml"]).ok());
    assert!(
        daemon.cli(&["apply", "--prune", "-f", "saved.yaml"]).ok().lines().all(|line| line.ends_with(" unchanged"))
    );
    let url = daemon.url.clone();
    daemon.terminate();
    sandbox.run(&["shares", "--server", &url]).fails_with(&["no daemon answers"]);
}

#[test]
fn prune_deletes_what_a_folder_no_longer_has() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("kept", 1), ("gone", 1)], &[]));
    sandbox
        .write("config/teams/all.json", lab(0, &[("kept", 1)], &[]).to_string())
        .write("config/README.md", "not a manifest")
        .write("config/old.yaml.gz", "put away");
    let pruned = daemon.cli(&["apply", "--prune", "-f", "config"]).ok();
    assert_eq!(
        pruned.lines().filter(|line| line.ends_with("deleted")).collect::<Vec<_>>(),
        ["ClusterQueue/gone deleted", "LocalQueue/gone/main deleted"]
    );
    sandbox.write("other.yaml", "{apiVersion: apps/v1, kind: Deployment}");
    daemon.cli(&["apply", "--prune", "-f", "other.yaml"]).fails_with(&["would delete everything"]);
}

#[test]
fn a_restart_applies_the_files_again_and_leaves_other_objects_alone() {
    let (sandbox, objects) = (Sandbox::new(), lab(0, &[("t", 4)], &[]));
    let daemon = sandbox.serve_with(&objects);
    daemon.post("/v1/apply", json!([queue("t", 9, json!({})), queue("extra", 1, json!({}))]));
    daemon.terminate();
    assert_eq!(each(&sandbox.serve_with(&objects).get("/v1/queues")["items"], "quota"), json!([{GPU: 1}, {GPU: 4}]));
}

#[test]
fn following_events_shows_new_ones() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("t", 4)], &[]));
    let mut follower = sandbox
        .command(&["events", "--follow", "-o", "json", "--server", &daemon.url])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut events = BufReader::new(follower.stdout.take().unwrap())
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    assert_eq!(events.next().unwrap()["type"], "LogStarted");
    daemon.submit(job("t/w", 1, json!({})));
    assert!(events.any(|event| event["type"] == "WorkloadAdmitted"));
    follower.kill().and_then(|()| follower.wait()).unwrap();
}

#[test]
fn a_command_that_follows_a_stream_ends_with_the_error_once_its_token_is_revoked() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&contended());
    daemon.submit(job("a/w", 1, json!({})));
    for arguments in [&["events", "--follow"][..], &["get", "workload", "a/w", "--watch"]] {
        let viewer = daemon.named(json!({"name": "viewer", "role": "Viewer"}));
        let mut command = sandbox.command(arguments);
        command.env("FAIRLOG_SERVER", &daemon.url).env("FAIRLOG_TOKEN", &viewer.token);
        let mut follower = Owned(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
        follower.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        daemon.cli(&["token", "revoke", "viewer"]).ok();
        eventually("the command ends", || follower.0.try_wait().unwrap().is_some());
        let stderr = std::io::read_to_string(follower.0.stderr.take().unwrap()).unwrap();
        assert_eq!(follower.0.wait().unwrap().code(), Some(1));
        assert!(stderr.contains("revoked") && !stderr.contains("has gone"), "{stderr}");
    }
}

#[test]
fn following_events_goes_on_after_a_restart() {
    let sandbox = Sandbox::new();
    let address = format!("127.0.0.1:{}", free_port());
    let daemon = sandbox.serve(&["--listen", &address]);
    let mut command = sandbox.command(&["events", "--follow", "--server", &address]);
    let mut follower = Owned(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let mut events = BufReader::new(follower.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut notes = BufReader::new(follower.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    events.next().unwrap();
    daemon.terminate();
    assert!(notes.any(|note| note.contains("the daemon has gone")));
    sandbox.run(&["events", "--server", &address]).fails_with(&["fairlog login", "--server"]);

    let daemon = sandbox.serve(&["--listen", &address]);
    daemon.post("/v1/apply", contended());
    assert!(events.any(|event| event.contains("ObjectApplied")));
}

#[test]
fn get_lists_all_namespaces_with_the_flag_of_kubectl() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&contended());
    daemon.submit(job("a/w", 1, json!({})));
    daemon.submit(job("b/w", 1, json!({})));
    says(&daemon.cli(&["get", "workloads", "-A"]).ok(), &["a/w", "b/w"]);
    says(&daemon.cli(&["get", "localqueues", "-n", "a", "--all-namespaces"]).ok(), &["a/main", "b/main"]);
}

#[test]
fn the_example_scenario_plays_as_its_comments_say() {
    let scenario = project("examples/scenario.yaml");
    let summary = Sandbox::new().run(&["simulate", scenario.to_str().unwrap(), "-o", "json"]).json();
    assert_eq!([&summary["workloads"], &summary["finished"], &summary["preemptions"]], [2, 2, 1]);
    assert_eq!(summary["queues"]["speech"]["waits"]["longestSeconds"], 30);
    assert_eq!(summary["queues"]["vision"]["resourceHours"][GPU], 8.0 * (3.0 * 3600.0 + 30.0) / 3600.0);
}

#[test]
#[ignore = "needs python3"]
fn the_python_client_obeys_a_preemption_and_finishes_later() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("vision", 4), ("speech", 4)], &[]));
    let mut client = Command::new("python3");
    client.arg(project("examples/client.py")).args([
        "vision/sweep",
        "--queue",
        "main",
        "--gpus",
        "8",
        "--seconds",
        "3",
    ]);
    let mut client = client
        .env("FAIRLOG_SERVER", &daemon.url)
        .env("FAIRLOG_TOKEN", &daemon.token)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(client.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "attempt 1 runs on a100");
    daemon.submit(job("speech/train", 4, json!({})));
    says(&lines.next().unwrap(), &["attempt 1 must stop by 2"]);
    assert!(daemon.stream("/v1/workloads/speech/train", &[]).any(|workload| workload["phase"] == "Admitted"));
    assert_eq!(daemon.get("/v1/events?type=WorkloadReleased")["items"][0]["cause"], "Owner");
    daemon.post("/v1/workloads/speech/train/finish", "");
    assert_eq!(lines.collect::<Vec<_>>(), ["attempt 2 runs on a100", "done"]);
    assert!(client.wait().unwrap().success());
}

#[test]
fn a_list_says_when_only_part_of_a_request_was_admitted() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("a", 4)], &[]));
    daemon.submit(job("a/elastic", 1, json!({"podSets": [{"count": 9, "minCount": 2, "requests": {GPU: 1}}]})));
    says(&daemon.cli(&["get", "workloads"]).ok(), &["nvidia.com/gpu=9 (4 of 9 pods admitted)"]);
}

#[test]
fn a_gzipped_file_is_held_to_the_limit_even_if_it_unpacks_to_nothing() {
    let sandbox = Sandbox::new();
    let nothing =
        flate2::GzBuilder::new().extra(vec![0; 60_000]).write(Vec::new(), Default::default()).finish().unwrap();
    sandbox.write("hollow.yaml.gz", nothing.repeat(fairlog::model::parse::MAX_TEXT_BYTES / nothing.len() + 1));
    sandbox.run(&["validate", "-f", "hollow.yaml.gz"]).fails_with(&["it holds more than"]);
}

/// A job that runs for 50 hours, and another that waits behind it all that time.
fn starvation() -> Value {
    let jobs = [job("a/hog", 4, json!({})), job("a/starved", 4, json!({}))];
    json!({"steps": [
        {"at": "0s", "apply": lab(0, &[("a", 4)], &[]), "submit": jobs},
        {"at": "50h", "apply": [kueue("ResourceFlavor", "spare", json!({}))]},
    ]})
}

#[test]
fn the_longest_wait_counts_a_job_that_still_waits_and_is_marked() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&starvation());
    for ran in [sandbox.run(&["simulate", "scenario.json"]), daemon.cli(&["usage"]), daemon.cli(&["whatif"])] {
        says(&ran.ok(), &[" 2d2h+ ", "\nA wait marked + had not ended"]);
    }
    for page in ["/usage", "/whatif?play=1"] {
        says(&daemon.call("GET", page, "").text, &[">2d2h+<", "A wait marked + had not ended"]);
    }
    says(&daemon.cli(&["audit"]).ok(), &[": 1 admission and 0 preemptions."]);
}

#[test]
fn a_policy_that_drops_settings_of_the_configuration_is_warned_of() {
    let sandbox = Sandbox::new();
    let scenario = json!({"steps": [{"at": "0s", "apply": lab(0, &[("a", 4)], &[protected("2h")])}]});
    sandbox
        .write("scenario.json", scenario.to_string())
        .write("base.json", historical("1h", "10m").to_string())
        .write("forgets.json", fair().to_string())
        .write("restates.json", historical("3h", "20m").to_string());
    let warnings = |flags: &[&str]| {
        let ran = sandbox.run(&[&["simulate", "scenario.json"], flags].concat());
        ran.ok();
        ran.stderr()
    };
    says(
        &warnings(&["--policy", "forgets.json"]),
        &["policy forgets replaces that of the scenario", "fairSharing.strategy", "borrowingHalfLifeTime"],
    );
    says(
        &warnings(&["-f", "base.json", "--policy", "forgets.json"]),
        &["replaces that of -f", "fairSharing.minAdmitDuration", "workProtection.enable"],
    );
    assert!(!warnings(&["-f", "base.json", "--policy", "restates.json"]).contains("drops"));
    let help = sandbox.run(&["simulate", "--help"]).ok();
    says(&help.split_whitespace().collect::<Vec<_>>().join(" "), &["replaces the whole Configuration"]);
}

#[test]
fn a_checkpoint_interval_of_zero_is_refused() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&starvation());
    sandbox.run(&["simulate", "scenario.json", "--checkpoint", "0s"]).fails_with(&["must be longer than 0s"]);
    daemon.cli(&["whatif", "--checkpoint", "0s"]).fails_with(&["must be longer than 0s"]);
    says(&daemon.call("GET", "/whatif?play=1&checkpoint=0s", "").text, &["must be longer than 0s"]);
}

#[test]
fn a_call_that_the_daemon_does_not_know_suggests_that_it_is_older() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve(&[]);
    sandbox.write("token", &daemon.token);
    // Under this prefix the daemon knows no call at all.
    let server = format!("{}/unknown", daemon.url);
    sandbox
        .run(&["checkpoint", "a/w", "--server", &server, "--token-file", "token"])
        .fails_with(&["there is no such call", "The daemon may be older than this CLI"]);
}

/// Runs a command against a stand-in for a daemon that answers `whoami` and one more call. Returns the body that the command sent.
fn against_stand_in(arguments: &[&str], answer: &Value) -> (Ran, Value) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = listener.local_addr().unwrap().to_string();
    let answer = answer.to_string();
    let stand_in = std::thread::spawn(move || {
        let mut connection = BufReader::new(listener.accept().unwrap().0);
        let mut body = Vec::new();
        for answer in [json!({"name": "admin", "role": "Admin", "namespace": "a", "queues": []}).to_string(), answer] {
            for header in connection.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()) {
                if let Some(value) = header.to_lowercase().strip_prefix("content-length: ") {
                    body = vec![0; value.parse().unwrap()];
                }
            }
            connection.read_exact(&mut body).unwrap();
            write!(connection.get_mut(), "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{answer}", answer.len())
                .unwrap();
        }
        serde_json::from_slice(&body).unwrap()
    });
    let ran = Sandbox::new().run(&[arguments, &["--server", &server]].concat());
    ran.ok();
    (ran, stand_in.join().unwrap())
}

#[test]
fn another_version_of_the_daemon_gets_no_unset_field_and_its_json_is_printed_whole() {
    let answer = json!({"workload": "a/w", "phase": "Hibernating", "novelty": [1.5]});
    let submit = ["submit", "a/w", "-q", "main", "-r", "cpu=1", "--priority", "7", "-o", "json"];
    let (ran, sent) = against_stand_in(&submit, &answer);
    assert_eq!(
        sent,
        json!({"name": "w", "namespace": "a", "queue": "main", "priority": 7, "podSets": [{"requests": {"cpu": "1"}}]})
    );
    assert_eq!(ran.json(), answer);
}
