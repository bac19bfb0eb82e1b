//! The projections are made again beside the writer, and reads are true or refused until then.

use std::{fs, thread};

use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::{Value, json};

use crate::support::*;

const SMALL_CHUNKS: [&str; 2] = ["--seal-events", "60"];
const FIRST_CHUNK: &str = "data/cache/0000000000000001.chapter";
/// The temporary file of the first chunk. While a folder has this name, that chunk cannot be written.
const FIRST_CHUNK_DRAFT: &str = "data/cache/0000000000000001.chapter.draft";
const ABOUT_THE_PAST: [&str; 4] =
    ["/v1/state?at=20", "/v1/workloads/a/w0", "/v1/events?workload=a/w1", "/v1/workloads/a/w2/explain?at=40"];

fn job_with_uid(number: u32) -> Value {
    job(&format!("a/w{number}"), 1, json!({"uid": format!("00000000-0000-4000-8000-{number:012}")}))
}

fn run_jobs(daemon: &Daemon<'_>, numbers: std::ops::Range<u32>) {
    for number in numbers {
        daemon.submit(job_with_uid(number));
        daemon.post(&format!("/v1/workloads/a/w{number}/finish"), "");
    }
}

/// A daemon with a dozen chunks, a restart point after the last of them, and the running workload `a/leased`.
fn daemon_with_a_past(sandbox: &Sandbox) -> Daemon<'_> {
    let daemon =
        sandbox.write("objects.json", contended().to_string()).serve(&["-f", "objects.json", "--seal-events", "60"]);
    daemon.submit(job("a/leased", 1, json!({"lease": "1h"})));
    run_jobs(&daemon, 0..60);
    daemon.get("/v1/state");
    daemon.terminate();
    // A restart point that is made anew covers all these chunks as soon as it exists.
    let _ = fs::remove_dir_all(sandbox.path("data/restart"));
    let daemon = sandbox.serve(&SMALL_CHUNKS);
    eventually("there is a restart point", || sandbox.path("data/restart/state").exists());
    daemon
}

fn wait_for_answers(daemon: &Daemon<'_>, expected: &[Value; 4]) {
    for (path, expected) in ABOUT_THE_PAST.iter().zip(expected) {
        eventually("the read is not refused", || {
            let reply = daemon.call("GET", path, "");
            if reply.status != 503 {
                assert_eq!(timeless(reply.expect(200)), *expected, "{path}");
            }
            reply.status != 503
        });
    }
    eventually("nothing is missing", || daemon.call("GET", "/v1/verify", "").status != 503);
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}

/// A list says at which moment it was made.
fn timeless(mut answer: Value) -> Value {
    if answer["items"].is_array() { answer["items"].take() } else { answer }
}

fn answers(daemon: &Daemon<'_>) -> [Value; 4] {
    ABOUT_THE_PAST.map(|path| timeless(daemon.get(path)))
}

#[test]
fn without_its_cache_a_daemon_takes_writes_and_refuses_only_the_reads_that_need_it() {
    let sandbox = Sandbox::new();
    let mut daemon = daemon_with_a_past(&sandbox);
    let expected = answers(&daemon);
    daemon.terminate();
    fs::remove_dir_all(sandbox.path("data/cache")).unwrap();
    fs::create_dir_all(sandbox.path(FIRST_CHUNK_DRAFT)).unwrap();

    // The second round starts with newer chunks after the missing ones.
    for new_jobs in [100..120, 120..140] {
        daemon = sandbox.serve(&SMALL_CHUNKS);
        daemon.post("/v1/workloads/a/leased/renew", "");
        run_jobs(&daemon, new_jobs.clone());
        assert_eq!(daemon.call("POST", "/v1/workloads", job_with_uid(new_jobs.start)).expect(200)["phase"], "Finished");
        assert_eq!(each(&daemon.get("/v1/state")["workloads"], "workload"), json!(["a/leased"]));
        assert_eq!(daemon.phase("a/leased"), "Admitted");
        assert_eq!(daemon.call("GET", "/metrics", "").status, 200);
        for path in ABOUT_THE_PAST.iter().chain(&["/v1/verify", "/v1/shares/history"]) {
            let reply = daemon.call("GET", path, "");
            reply.refused(503, &["cache/", "events to go"]);
            assert!(reply.headers.contains_key("retry-after"));
        }
        // A finished workload must not be started again because it cannot be found.
        daemon.call("POST", "/v1/workloads", job_with_uid(0)).refused(503, &["cache/"]);
        daemon.terminate();
    }

    let daemon = sandbox.serve(&SMALL_CHUNKS);
    eventually("the failure is logged", || daemon.log().contains("the rebuilder has failed"));
    fs::remove_dir(sandbox.path(FIRST_CHUNK_DRAFT)).unwrap();
    wait_for_answers(&daemon, &expected);
    assert_eq!(daemon.call("POST", "/v1/workloads", job_with_uid(0)).expect(200)["phase"], "Finished");
}

#[test]
fn a_daemon_says_that_it_makes_a_lost_cache_again_however_quick_that_is() {
    let sandbox = Sandbox::new();
    let daemon = daemon_with_a_past(&sandbox);
    assert!(!daemon.log().contains("cache/"), "{}", daemon.log());
    daemon.terminate();
    for lost in [&["data/cache"][..], &["data/cache", "data/restart"]] {
        lost.iter().for_each(|folder| fs::remove_dir_all(sandbox.path(folder)).unwrap());
        says(&sandbox.serve(&SMALL_CHUNKS).log(), &["cache/ is missing or incomplete"]);
    }
}

#[test]
fn a_cache_that_is_deleted_under_a_running_daemon_comes_back() {
    let sandbox = Sandbox::new();
    let daemon = daemon_with_a_past(&sandbox);
    let expected = answers(&daemon);
    daemon.terminate();
    let daemon = sandbox.serve(&SMALL_CHUNKS);
    fs::rename(sandbox.path("data/cache"), sandbox.path("gone")).unwrap();
    daemon.submit(job_with_uid(100));
    wait_for_answers(&daemon, &expected);
}

#[test]
fn a_restart_point_that_is_damaged_or_of_another_log_is_not_believed() {
    let other = Sandbox::new();
    daemon_with_a_past(&other).terminate();
    let sandbox = Sandbox::new();
    let daemon = daemon_with_a_past(&sandbox);
    let (expected, workloads) = (answers(&daemon), daemon.get("/v1/state")["workloads"].take());
    daemon.terminate();

    let restart = sandbox.path("data/restart");
    let whole = contents(&restart);
    let harms: [&dyn Fn(); 3] =
        [&|| copy_folder(&other.path("data/restart"), &restart), &|| flip(&restart.join("state"), |_| 20), &|| {
            fs::write(restart.join("uids"), vec![0; whole[&restart.join("uids")].len()]).unwrap()
        }];
    for harm in harms {
        restore(&restart, &whole);
        harm();
        fs::remove_dir_all(sandbox.path("data/cache")).unwrap();
        fs::create_dir_all(sandbox.path(FIRST_CHUNK_DRAFT)).unwrap();
        let daemon = sandbox.serve(&SMALL_CHUNKS);
        assert_eq!(each(&daemon.get("/v1/state")["workloads"], "uid"), each(&workloads, "uid"));
        assert_ne!(daemon.call("POST", "/v1/workloads", job_with_uid(0)).status, 201);
        fs::remove_dir(sandbox.path(FIRST_CHUNK_DRAFT)).unwrap();
        wait_for_answers(&daemon, &expected);
        daemon.terminate();
    }
}

#[test]
fn a_repair_that_is_stuck_holds_up_no_other_read() {
    let sandbox = Sandbox::new();
    let daemon = daemon_with_a_past(&sandbox);
    fs::remove_file(sandbox.path(FIRST_CHUNK)).unwrap();
    // Opening a pipe that nobody reads blocks for good.
    mkfifoat(CWD, sandbox.path(FIRST_CHUNK_DRAFT), Mode::RWXU).unwrap();
    let api = daemon.api.clone();
    let stuck = thread::spawn(move || api.try_call("GET", "/v1/events?type=WorkloadSubmitted", ""));
    eventually("the repair begins", || daemon.log().contains("making a file of cache/ again"));

    daemon.submit(job("a/new", 1, json!({})));
    assert_eq!(daemon.phase("a/new"), "Admitted");
    assert_eq!(daemon.get("/v1/state?at=100")["workloads"][0]["workload"], "a/leased");
    assert!(!stuck.is_finished());
}

#[test]
fn the_projector_goes_on_after_a_failure() {
    let sandbox = Sandbox::new();
    let daemon =
        sandbox.write("objects.json", contended().to_string()).serve(&["-f", "objects.json", "--seal-events", "400"]);
    let obstacle = sandbox.path("data/restart/state.draft");
    fs::create_dir_all(&obstacle).unwrap();
    run_jobs(&daemon, 0..40);
    eventually("the failure is logged", || daemon.log().contains("the projector has failed"));
    assert!(!sandbox.path("data/restart/state").exists());

    fs::remove_dir(obstacle).unwrap();
    eventually("the projector does its work", || sandbox.path("data/restart/state").exists());
}
