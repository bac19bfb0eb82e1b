//! `fairlog run` with real processes, and leases.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::process::CommandExt,
    path::Path,
    process::Stdio,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::*;

/// The lock is the GPU. Whoever finds it taken says so, and each saves its work for a moment before it lets go.
const HOLD_THE_GPU: &str = r#"
exec 9>gpu; flock -n 9 || echo CLASH >>story
trap 'sleep 0.3; echo "$FAIRLOG_WORKLOAD saved" >>story; exit 0' TERM
echo "$FAIRLOG_WORKLOAD $FAIRLOG_ATTEMPT $FAIRLOG_FLAVORS" >>story
until [ -e "done-$0" ]; do sleep 0.05; done; exit 7"#;
const IGNORE_SIGNALS: &str = "trap '' TERM; sleep 600 & echo $! >pid.new; mv pid.new pid; wait";

/// One GPU, which `b` owns and `a` borrows.
fn one_gpu(sandbox: &Sandbox, port: u16) -> Daemon<'_> {
    sandbox.write("objects.json", lab(0, &[("a", 0), ("b", 1)], &[]).to_string());
    sandbox.serve(&["-f", "objects.json", "--listen", &format!("127.0.0.1:{port}")])
}

fn start(sandbox: &Sandbox, daemon: &Api, key: &str, flags: &[&str], script: &str) -> Owned {
    let name = key.split_once('/').unwrap().1;
    let mut command = sandbox.gpu_script(&daemon.url, &[&["--name", key], flags].concat(), script);
    command.arg(name).stdin(Stdio::null()).process_group(0);
    Owned(command.stderr(File::create(sandbox.path(&format!("{name}.err"))).unwrap()).spawn().unwrap())
}

fn signal(run: &Owned, signal: Signal) {
    kill_process(Pid::from_child(&run.0), signal).unwrap();
}

fn read(sandbox: &Sandbox, name: &str) -> String {
    fs::read_to_string(sandbox.path(name)).unwrap_or_default()
}

fn status(run: &mut Owned) -> Option<i32> {
    eventually("it exits", || run.0.try_wait().unwrap().is_some());
    run.0.wait().unwrap().code()
}

/// Waits for `IGNORE_SIGNALS` to begin, and gives a way to ask whether its grandchild lives.
fn grandchild(sandbox: &Sandbox) -> impl Fn() -> bool + use<> {
    eventually("it runs", || sandbox.path("pid").exists());
    let stat = Path::new("/proc").join(read(sandbox, "pid").trim()).join("stat");
    fs::remove_file(sandbox.path("pid")).unwrap();
    move || fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z"))
}

#[test]
fn one_run_preempts_another_and_they_never_hold_the_gpu_together() {
    let sandbox = Sandbox::new();
    let daemon = one_gpu(&sandbox, 0);
    let told = |line: &str| eventually(line, || read(&sandbox, "story").contains(line));
    let mut sweep = start(&sandbox, &daemon, "a/sweep", &[], HOLD_THE_GPU);
    told("a/sweep 1");
    let mut train = start(&sandbox, &daemon, "b/train", &[], HOLD_THE_GPU);
    told("b/train 1");
    eventually("it says why it waits", || read(&sandbox, "sweep.err").contains("a100"));
    sandbox.write("done-train", "");
    assert_eq!(status(&mut train), Some(7));
    told("a/sweep 2");
    sandbox.write("done-sweep", "");
    assert_eq!(status(&mut sweep), Some(7));

    let story =
        "a/sweep 1 nvidia.com/gpu=a100\na/sweep saved\nb/train 1 nvidia.com/gpu=a100\na/sweep 2 nvidia.com/gpu=a100\n";
    assert_eq!(read(&sandbox, "story"), story);
    assert_eq!(each(&daemon.get("/v1/events?type=WorkloadReleased")["items"], "cause"), json!(["Owner"]));
    assert_eq!(daemon.get("/v1/workloads/a/sweep")["outcome"], "Failed");
    says(&read(&sandbox, "sweep.err"), &["must stop", "a/sweep is Pending"]);
}

#[test]
fn a_command_that_will_not_stop_is_killed_before_its_quota_goes() {
    let sandbox = Sandbox::new();
    let daemon = one_gpu(&sandbox, 0);
    let mut run = start(&sandbox, &daemon, "a/stubborn", &["--grace-period", "300ms", "--no-requeue"], IGNORE_SIGNALS);
    let lives = grandchild(&sandbox);
    daemon.submit(job("b/owner", 1, json!({})));
    eventually("the owner is admitted", || daemon.phase("b/owner") == "Admitted");
    assert!(!lives());
    assert_eq!(status(&mut run), Some(75));
}

#[test]
fn a_command_under_timeout_is_stopped_though_that_makes_a_process_group_of_its_own() {
    let sandbox = Sandbox::new();
    let daemon = one_gpu(&sandbox, 0);
    let script = format!("timeout 600 sh -c '{}'; true", IGNORE_SIGNALS.replace('\'', "\""));
    let run = start(&sandbox, &daemon, "a/wrapped", &["--grace-period", "300ms"], &script);
    let lives = grandchild(&sandbox);
    daemon.submit(job("b/owner", 1, json!({})));
    eventually("the owner is admitted", || daemon.phase("b/owner") == "Admitted");
    assert!(!lives());

    daemon.post("/v1/workloads/b/owner/finish", "");
    let lives = grandchild(&sandbox);
    drop(run);
    eventually("the guard has killed it", || !lives());
}

#[test]
fn at_its_run_time_limit_a_command_is_asked_to_stop_and_does_not_run_again() {
    let sandbox = Sandbox::new();
    let daemon = one_gpu(&sandbox, 0);
    let script = "trap 'echo saved >> marks; exit' TERM; echo began >> marks; sleep 60 & wait";
    let flags = ["--name", "b/train", "--max-run-time", "1s", "--lease", "3s"];
    let ran = Ran(sandbox.gpu_script(&daemon.url, &flags, script).output().unwrap());
    assert_eq!(ran.0.status.code(), Some(124), "{}", ran.stderr());
    says(&ran.stderr(), &["it reached its run-time limit"]);
    assert_eq!(read(&sandbox, "marks"), "began\nsaved\n");
    assert_eq!(daemon.get("/v1/workloads/b/train")["outcome"], "TimedOut");
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}

#[test]
fn when_run_is_killed_its_command_stops_and_its_workload_fails() {
    let sandbox = Sandbox::new();
    let daemon = one_gpu(&sandbox, 0);
    let run = start(&sandbox, &daemon, "b/train", &[], IGNORE_SIGNALS);
    let lives = grandchild(&sandbox);
    drop(run);
    eventually("it has ended", || daemon.phase("b/train") == "Finished");
    assert!(!lives());
    assert_eq!(daemon.get("/v1/workloads/b/train")["outcome"], "Failed");
}

#[test]
fn under_a_strict_lease_a_frozen_run_loses_its_command_and_then_its_quota() {
    let sandbox = Sandbox::new();
    let daemon = one_gpu(&sandbox, 0);
    let run = start(&sandbox, &daemon, "b/train", &["--strict-lease", "--lease", "3s"], IGNORE_SIGNALS);
    let lives = grandchild(&sandbox);
    signal(&run, Signal::STOP);
    eventually("its lease ends", || daemon.phase("b/train") == "Finished");
    assert!(!lives());
    assert_eq!(daemon.get("/v1/workloads/b/train")["outcome"], "LeaseExpired");
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}

#[test]
fn under_a_strict_lease_an_outage_stops_the_command_and_its_restart_is_an_attempt() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let daemon = one_gpu(&sandbox, port);
    let _run = start(&sandbox, &daemon, "b/train", &["--strict-lease", "--lease", "3s"], IGNORE_SIGNALS);
    let lives = grandchild(&sandbox);
    drop(daemon);
    eventually("the command is stopped", || !lives());
    let daemon = one_gpu(&sandbox, port);
    assert!(grandchild(&sandbox)());
    assert_eq!(daemon.get("/v1/workloads/b/train")["attempt"], 2);
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}

#[test]
fn a_command_outlives_an_outage_and_an_outcome_of_that_time_is_logged_as_it_was() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    let daemon = one_gpu(&sandbox, port);
    let mut run = start(&sandbox, &daemon, "b/train", &["--lease", "1s"], HOLD_THE_GPU);
    eventually("it runs", || read(&sandbox, "story").contains("b/train 1"));
    drop(daemon);
    eventually("it notices", || read(&sandbox, "train.err").contains("The command goes on"));
    std::thread::sleep(Duration::from_secs(2));
    sandbox.write("done-train", "");
    assert_eq!(status(&mut run), Some(7));
    std::thread::sleep(Duration::from_millis(500));

    let daemon = one_gpu(&sandbox, port);
    eventually("the outcome arrives", || daemon.phase("b/train") == "Finished");
    let workload = daemon.get("/v1/workloads/b/train");
    assert_eq!((&workload["outcome"], &workload["command"]["exitStatus"]), (&json!("Failed"), &json!(7)));
    assert_eq!(read(&sandbox, "story"), "b/train 1 nvidia.com/gpu=a100\n");

    let time = |text: &serde_json::Value| text.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let began = time(&daemon.get("/v1/events?type=WorkloadAdmitted")["items"][0]["time"]);
    let ended = time(&workload["command"]["endedAt"]);
    let billed = |span: String| {
        let hours = daemon.get(&format!("/v1/usage?{span}"))["total"]["resources"][GPU]["usedHours"].take();
        (hours.as_f64().unwrap() * 3_600_000.0).round() as i64
    };
    let (ran, later) = (ended.as_millisecond() - began.as_millisecond(), ended + Duration::from_millis(200));
    assert_eq!([String::new(), format!("to={later}"), format!("from={later}")].map(billed), [ran, ran, 0]);
}

/// Freezes a `run` and its guard, which is how a machine that sleeps or is cut off looks to the daemon.
fn cut_off(run: &Owned) -> impl FnOnce() + use<> {
    let is_guard = |pid: &i32| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        stat.split(' ').nth(3) == Some(&run.0.id().to_string())
            && fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|words| words.contains("run-guard"))
    };
    let mut pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let both = [Pid::from_raw(pids.find(is_guard).unwrap()).unwrap(), Pid::from_child(&run.0)];
    both.iter().for_each(|pid| kill_process(*pid, Signal::STOP).unwrap());
    move || both.iter().for_each(|pid| kill_process(*pid, Signal::CONT).unwrap())
}

#[test]
fn a_run_that_was_cut_off_is_adopted_again_or_stopped_with_its_full_grace_period() {
    let sandbox = Sandbox::new();
    let daemon = one_gpu(&sandbox, 0);
    let run = start(&sandbox, &daemon, "a/sweep", &["--lease", "2s"], HOLD_THE_GPU);
    eventually("it runs", || read(&sandbox, "story").contains("a/sweep 1"));
    let reconnect = cut_off(&run);
    eventually("its quota is free", || daemon.phase("a/sweep") == "Pending");
    reconnect();
    eventually("it is adopted", || {
        let workload = daemon.get("/v1/workloads/a/sweep");
        workload["phase"] == "Admitted" && workload["attempt"] != 1 && workload["command"]["program"] == "sh"
    });
    assert_eq!(read(&sandbox, "story").lines().count(), 1, "the command was not disturbed");

    let reconnect = cut_off(&run);
    eventually("its quota is free", || daemon.phase("a/sweep") == "Pending");
    daemon.submit(job("b/owner", 1, json!({})));
    reconnect();
    eventually("it saves its work", || read(&sandbox, "story").contains("a/sweep saved"));
    daemon.post("/v1/workloads/b/owner/finish", "");
    eventually("it starts again", || read(&sandbox, "story").contains("a/sweep 2"));
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}

#[test]
fn ctrl_z_costs_neither_the_job_nor_its_place_and_a_preemption_still_reaches_it() {
    let sandbox = Sandbox::new();
    let daemon = one_gpu(&sandbox, 0);
    let running = start(&sandbox, &daemon, "a/first", &["--lease", "3s"], HOLD_THE_GPU);
    eventually("it runs", || read(&sandbox, "story").contains("a/first 1"));
    let waiting = start(&sandbox, &daemon, "a/second", &["--lease", "3s"], HOLD_THE_GPU);
    eventually("it waits", || read(&sandbox, "second.err").contains("is Pending"));
    daemon.submit(job("a/third", 1, json!({})));
    [&running, &waiting].into_iter().for_each(|run| signal(run, Signal::TSTP));
    eventually("the waiting one is out of touch", || {
        daemon.get("/v1/workloads/a/second")["withheld"].as_str().is_some_and(|why| why.contains("not been heard"))
    });
    assert_eq!(daemon.get("/v1/workloads/a/first")["attempt"], 1);
    signal(&waiting, Signal::CONT);
    eventually("it has its place again", || {
        each(&daemon.get("/v1/workloads?estimate=true")["items"], "place") == json!([null, 1, 2])
    });

    daemon.submit(job("b/owner", 1, json!({})));
    eventually("the suspended one saves its work", || read(&sandbox, "story").contains("a/first saved"));
}

#[test]
fn cancel_gives_the_grace_period_and_is_one_write() {
    let sandbox = Sandbox::new();
    let daemon = one_gpu(&sandbox, 0);
    let mut run = start(&sandbox, &daemon, "b/train", &["-l", "sweep=lr"], HOLD_THE_GPU);
    eventually("it runs", || read(&sandbox, "story").contains("b/train 1"));
    daemon.submit(job("b/next", 1, json!({"labels": {"sweep": "lr"}})));
    daemon.submit(job("b/other", 1, json!({})));
    daemon.cli(&["cancel", "-n", "b", "next", "nxet"]).fails_with(&["b/nxet"]);
    let outsider = daemon.named(json!({"name": "a", "role": "Submitter", "namespaces": ["a"]}));
    outsider.call("POST", "/v1/workloads/cancel", json!({"workloads": ["b/next"]})).refused(403, &["only in a"]);
    assert_eq!(outsider.post("/v1/workloads/cancel", json!({"all": true}))["items"], json!([]));

    says(
        &daemon.cli(&["cancel", "-n", "b", "-l", "sweep=lr"]).ok(),
        &["b/next is Finished: Cancelled", "b/train is Stopping"],
    );
    assert_eq!(status(&mut run), Some(125));
    says(&read(&sandbox, "story"), &["b/train saved"]);
    assert_eq!(
        (daemon.get("/v1/workloads/b/train")["outcome"].take(), daemon.phase("b/other")),
        (json!("Cancelled"), json!("Admitted"))
    );
    let times = each(&daemon.get("/v1/events?type=WorkloadCancelled")["items"], "time");
    assert_eq!(times[0], times[1]);
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
    assert_eq!(daemon.post("/v1/whatif", "{}")["policies"][0]["identical"], true);
}

#[test]
fn ctrl_c_withdraws_it_whether_it_waits_or_runs() {
    let sandbox = Sandbox::new();
    let daemon = one_gpu(&sandbox, 0);
    let running = start(&sandbox, &daemon, "b/first", &[], "touch began; exec sleep 600");
    eventually("it runs", || sandbox.path("began").exists());
    let waiting = start(&sandbox, &daemon, "b/second", &[], "true");
    eventually("it says who is in its way", || read(&sandbox, "second.err").contains("a100"));
    for (mut run, key) in [(waiting, "b/second"), (running, "b/first")] {
        kill_process(Pid::from_child(&run.0), Signal::INT).unwrap();
        assert_eq!(status(&mut run), Some(130));
        assert_eq!(daemon.get(&format!("/v1/workloads/{key}"))["outcome"], "Cancelled");
    }
}

#[test]
fn it_exits_with_the_commands_status_or_says_why_it_could_not_run_it() {
    let sandbox = Sandbox::new();
    let daemon = one_gpu(&sandbox, 0);
    let run = |flags: &str, command: &[&str]| {
        daemon.cli(&[&["run", "-n", "b"], &*flags.split(' ').collect::<Vec<_>>(), &["--"], command].concat())
    };
    let fits = "-q main -r nvidia.com/gpu=1";
    let umask = Ran(std::process::Command::new("sh").args(["-c", "umask"]).output().unwrap()).ok();
    assert_eq!(run(fits, &["sh", "-c", "umask"]).ok(), umask);
    for (flags, command, code, why) in [
        (fits, &["sh", "-c", "kill -9 $$"][..], 137, "is Admitted"),
        (fits, &["./No Such_Program.py"], 127, "No such file"),
        ("-q main -r nvidia.com/gpu=2", &["true"], 125, "can never start"),
        ("-q mian -r nvidia.com/gpu=1", &["true"], 125, "b/mian; the namespace b has main"),
        ("-g 1 --node-selector zone=west", &["true"], 0, "no flavor of b has the label zone"),
        ("-q main -r nvidia.com/gpu=1 --lease 0s", &["true"], 125, "from 1s to 24h"),
    ] {
        let ran = run(flags, command);
        assert_eq!(ran.0.status.code(), Some(code), "{}", ran.stderr());
        says(&ran.stderr(), &[why]);
    }
    assert_eq!(daemon.get("/v1/workloads")["items"], json!([]));
}

#[test]
fn under_nohup_it_outlives_a_hangup_and_each_start_reads_its_whole_file() {
    let sandbox = Sandbox::new();
    let daemon = one_gpu(&sandbox, 0);
    let script = "read line; echo $FAIRLOG_ATTEMPT $line >>story; [ $FAIRLOG_ATTEMPT = 2 ] || sleep 600";
    let fairlog = sandbox.gpu_script(&daemon.url, &["-n", "a"], script);
    let mut nohup = std::process::Command::new("nohup");
    nohup
        .arg(fairlog.get_program())
        .args(fairlog.get_args())
        .current_dir(sandbox.path(""))
        .env("FAIRLOG_TOKEN", &daemon.token);
    nohup
        .stdin(File::open(sandbox.write("input", "one\ntwo\n").path("input")).unwrap())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut run = Owned(nohup.spawn().unwrap());
    eventually("it runs", || read(&sandbox, "story").ends_with('\n'));
    kill_process(Pid::from_child(&run.0), Signal::HUP).unwrap();
    daemon.submit(job("b/owner", 1, json!({})));
    daemon.post("/v1/workloads/b/owner/finish", "");
    assert_eq!((status(&mut run), &*read(&sandbox, "story")), (Some(0), "1 one\n2 one\n"));
}

#[test]
fn a_command_that_turns_to_the_terminal_gets_it() {
    let sandbox = Sandbox::new();
    let daemon = one_gpu(&sandbox, 0);
    let run = format!("'{}' run -n b --gpus 1 --", env!("CARGO_BIN_EXE_fairlog"));
    for (command, typed) in [
        ("sh -c 'head -1 /dev/tty >got'", "yes\n"),
        ("sh -c 'timeout 600 head -1 >got; true'", "yes\n"),
        ("bash --norc -i", "sleep 0; echo yes >got; exit\n"),
    ] {
        let mut terminal =
            sandbox.program("script", &["-qec", &format!("{run} {command} && head -1 >after"), "screen"]);
        terminal.env("FAIRLOG_SERVER", &daemon.url).env("SHELL", "/bin/sh");
        let mut terminal = Owned(terminal.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap());
        terminal.0.stdin.as_ref().unwrap().write_all(format!("{typed}back\n").as_bytes()).unwrap();
        assert_eq!(status(&mut terminal), Some(0), "{}", read(&sandbox, "screen"));
        assert_eq!((&*read(&sandbox, "got"), &*read(&sandbox, "after")), ("yes\n", "back\n"), "{command}");
        fs::remove_file(sandbox.path("got")).unwrap();
    }
}

#[test]
fn a_command_reports_its_own_checkpoint() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("a", 1)], &[]));
    let script = format!("{} checkpoint", env!("CARGO_BIN_EXE_fairlog"));
    Ran(sandbox.gpu_script(&daemon.url, &["-n", "a", "--name", "saver"], &script).output().unwrap()).ok();
    assert_eq!(each(&daemon.get("/v1/events?type=WorkloadCheckpointed")["items"], "workload"), json!(["a/saver"]));
}

/// In a container, the session and the process group of its first process have no number.
#[test]
#[ignore = "needs the right to mount"]
fn with_mounts_a_run_in_a_container_can_be_suspended_and_detached() {
    let sandbox = Sandbox::new();
    let daemon = one_gpu(&sandbox, 0);
    let script = r#"
        "$0" run -n b --gpus 1 -- sh -c 'touch began; until [ -e over ]; do sleep 0.05; done' & run=$!
        until [ -e began ]; do sleep 0.05; done
        kill -TSTP $run
        until grep -q 'State:.[TZ]' /proc/$run/status; do [ -e /proc/$run ]; sleep 0.05; done
        kill -CONT $run; touch over; wait $run
        "$0" run -n b --gpus 1 --detach -- echo printed
        "$0" logs --follow"#;
    let arguments = ["--pid", "--kill-child", "--mount-proc", "bash", "-ec", script, env!("CARGO_BIN_EXE_fairlog")];
    let mut container = sandbox.program("unshare", &arguments);
    container.env("FAIRLOG_SERVER", &daemon.url).process_group(0);
    says(&Ran(container.output().unwrap()).ok(), &["printed", "ended with the status 0"]);
}
