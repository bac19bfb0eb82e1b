//! Failing calls, power cuts, full disks, damage and clocks that jump.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

fn system(program: &str, arguments: &[&dyn AsRef<std::ffi::OsStr>]) {
    Ran(Command::new(program).args(arguments).output().unwrap()).ok();
}

/// Makes a store, writes, seals, creates a token and stops, with each call to the disk going wrong in turn.
fn with_each_call_failing(fatally: bool) {
    let tools = Sandbox::new();
    let library = shim(&tools);
    for n in 1.. {
        let sandbox = Sandbox::new();
        let (data, mut acknowledged) =
            (sandbox.write("objects.json", contended().to_string()).path("data"), Acknowledged::default());
        let mut command =
            sandbox.command(&["serve", "-f", "objects.json", "--seal-events", "12", "--data", data.to_str().unwrap()]);
        command
            .env("LD_PRELOAD", &library)
            .env("FAULT_DIR", &data)
            .env("FAULT_AT", n.to_string())
            .envs(fatally.then_some(("FAULT_KILL", "")));
        let mut daemon = sandbox.try_start(command);
        let mut token = None;
        if !daemon.url.is_empty() {
            token = daemon
                .try_call("POST", "/v1/tokens", r#"{"name": "v", "role": "Viewer"}"#)
                .filter(|reply| reply.status == 201);
            (0..3).try_for_each(|job| one_job(&daemon, &format!("a/w{job}"), |it| _ = acknowledged.0.insert(it)));
            daemon.signal(Signal::TERM);
        }
        let status = daemon.wait();
        assert!(fatally || matches!(status.code(), Some(0 | 1)), "call {n}: {status}\n{}", daemon.log());

        let daemon = sandbox.serve(&[]);
        acknowledged.check(&daemon, &format!("call {n}"));
        token
            .into_iter()
            .for_each(|reply| _ = daemon.with_token(reply.expect(201)["token"].as_str().unwrap()).get("/v1/log"));
        if !sandbox.path("data.hit").exists() {
            return assert!(n > 60 && acknowledged.0.len() == 6 && !contents(&data.join("log")).is_empty(), "call {n}");
        }
    }
}

#[test]
#[ignore = "takes a minute"]
fn when_any_write_sync_or_rename_fails_nothing_acknowledged_is_lost() {
    with_each_call_failing(false);
}

#[test]
#[ignore = "takes a minute"]
fn when_it_is_killed_at_any_write_sync_or_rename_nothing_acknowledged_is_lost() {
    with_each_call_failing(true);
}

#[test]
fn a_jump_of_the_wall_clock_neither_fires_nor_freezes_a_timer() {
    for jump in [-86_400 * 30, 86_400 * 3000] {
        let sandbox = Sandbox::new();
        sandbox.write("objects.json", contended().to_string());
        let daemon = sandbox.start(sandbox.command_with_faults(&["serve", "-f", "objects.json"]));
        for (key, grace) in [("a/quick", "1s"), ("a/slow", "1h")] {
            daemon.submit(job(key, 1, json!({"gracePeriod": grace})));
            daemon.call("PATCH", &format!("/v1/workloads/{key}"), json!({"active": false})).expect(200);
        }
        sandbox.move_wall_clock(jump);
        eventually("the short grace period ends", || daemon.phase("a/quick") == "Pending");
        assert_eq!(daemon.phase("a/slow"), "Stopping");
        let log = daemon.get("/v1/log");
        let [started, now] =
            ["started", "now"].map(|end| log[end].as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
        assert!((1..600).contains(&(now.as_second() - started.as_second())), "{log}");
    }
}

/// It is unmounted when this is dropped.
struct Mount(PathBuf);

impl Mount {
    fn new(place: PathBuf, kind: &str, options: &str, source: &Path) -> Self {
        fs::create_dir_all(&place).unwrap();
        system("mount", &[&"-t", &kind, &"-o", &options, &source, &place]);
        Self(place)
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

/// A disk's image has only what was synced, so a copy of it is what a power cut would leave.
#[test]
#[ignore = "needs the right to mount"]
fn with_mounts_a_power_cut_loses_nothing_acknowledged() {
    let (sandbox, mut acknowledged) = (Sandbox::new(), Acknowledged::default());
    let image = |round: u64| sandbox.path(&format!("disk-{round}"));
    fs::File::create(image(0)).unwrap().set_len(160 << 20).unwrap();
    system("mkfs.ext4", &[&"-q", &image(0)]);
    sandbox.write("objects.json", contended().to_string());
    for round in 0..rounds("FAIRLOG_POWER_CUTS", 8) {
        let disk = Mount::new(sandbox.path("disk"), "ext4", "loop,commit=600", &image(round));
        assert!(
            fs::read(disk.0.join("unsynced")).unwrap_or_default().is_empty(),
            "the method drops what is not synced"
        );
        let daemon = sandbox.serve(&["--data", "disk/data", "-f", "objects.json", "--seal-events", "128"]);
        acknowledged.check(&daemon, &format!("round {round}"));
        acknowledged.until(daemon.api.clone(), round, fastrand::Rng::with_seed(round).usize(1..300), || drop(daemon));
        fs::write(disk.0.join("unsynced"), "lost").unwrap();
        system("cp", &[&"--sparse=always", &image(round), &image(round + 1)]);
        fs::remove_file(image(round)).unwrap();
    }
}

#[test]
#[ignore = "needs the right to mount"]
fn with_mounts_a_full_disk_refuses_writes_and_reads_go_on() {
    let sandbox = Sandbox::new();
    let disk = Mount::new(sandbox.path("data"), "tmpfs", "size=80m", Path::new("tmpfs"));
    let daemon = sandbox.serve_with(&contended());
    daemon.submit(job("a/first", 1, json!({})));
    let is_refused = || daemon.call("POST", "/v1/apply", fair()).status == 507;
    for megabytes in [30, 100] {
        assert_eq!(fs::write(disk.0.join("ballast"), vec![1; megabytes << 20]).is_ok(), megabytes == 30);
        eventually("writes are refused", is_refused);
        daemon.call("POST", "/v1/workloads", job("a/second", 1, json!({}))).refused(507, &["less than 64 MiB free"]);
        assert_eq!(daemon.phase("a/first"), "Admitted");
    }
    fs::remove_file(disk.0.join("ballast")).unwrap();
    eventually("writes resume", || !is_refused());
    daemon.submit(job("a/second", 1, json!({})));
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}

#[test]
fn any_damage_to_any_file_is_mended_or_named_and_salvage_says_what_is_missing() {
    let sandbox = Sandbox::new();
    let daemon =
        sandbox.write("objects.json", contended().to_string()).serve(&["-f", "objects.json", "--seal-events", "60"]);
    daemon.named(json!({"name": "v", "role": "Viewer"}));
    (0..50).for_each(|n| one_job(&daemon, &format!("a/w{n}"), drop).unwrap());
    let state = daemon.get("/v1/state?at=100");
    daemon.terminate();
    let (data, export) = (sandbox.path("data"), sandbox.run(&["export", "--data", "data"]).lines());
    let (whole, last, mut rng) = (contents(&data), export[0]["events"].as_u64().unwrap(), fastrand::Rng::with_seed(1));
    let (mut mended, mut named) = (0, 0);
    let few_chapters =
        |path: &&PathBuf| !path.starts_with(data.join("cache")) || path.to_str().unwrap().contains("0001.");
    for path in whole.keys().filter(few_chapters).filter(|path| !path.ends_with("token")) {
        let (bytes, name) = (&whole[path], path.strip_prefix(&data).unwrap().to_str().unwrap());
        let used: Vec<usize> = (0..bytes.len()).filter(|place| bytes[*place] != 0).collect();
        let flips = rounds("FAIRLOG_FLIPS", 2) * if name == "sled/db" { 6 } else { 1 };
        for harm in 0..2 + flips {
            restore(&data, &whole);
            let place = used[rng.usize(..used.len())];
            match harm {
                0 => fs::remove_file(path).unwrap(),
                1 => fs::write(path, &bytes[..place]).unwrap(),
                _ => flip(path, |_| place),
            }
            let (case, ran) =
                (format!("{name}, harm {harm} at byte {place}"), sandbox.run(&["verify", "--data", "data"]));
            let said = String::from_utf8_lossy(&ran.0.stdout).to_string() + &ran.stderr();
            if ran.0.status.success() {
                assert!(
                    said.contains(&format!("Head: {last}:{}", export[0]["chain"].as_str().unwrap())),
                    "{case}: {said}"
                );
                assert_eq!(sandbox.serve(&["--read-only"]).get("/v1/state?at=100"), state, "{case}");
                mended += 1;
                continue;
            }
            let file = if name.starts_with("sled") { "sled" } else { name };
            assert!(ran.0.status.code() == Some(1) && said.contains(file) && said.contains("events"), "{case}: {said}");
            assert!(!said.contains("panicked"), "{case}: {said}");
            named += 1;

            let _ = fs::remove_dir_all(sandbox.path("saved"));
            let report =
                String::from_utf8(sandbox.run(&["salvage", "--data", "data", "--into", "saved"]).0.stdout).unwrap();
            let saved: Vec<Value> = sandbox.run(&["export", "--data", "saved"]).lines();
            assert_eq!(saved[1..], export[1..saved.len()], "{case}");
            match saved[0]["events"].as_u64().unwrap() {
                all if all == last => assert!(report.contains("No event is"), "{case}: {report}"),
                fewer => assert!(report.contains(&format!("Missing: events {} to", fewer + 1)), "{case}: {report}"),
            }
        }
    }
    assert!(mended > 3 && named > 15, "{mended} were mended, and {named} named");
}
