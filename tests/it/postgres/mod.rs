//! Several daemons on one log in PostgreSQL.

mod connecting;

use std::{
    collections::HashSet,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use fairlog::store::postgres::LEADER_TIMEOUT;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    postgres::{PASSWORD, Postgres, TOKEN},
    *,
};

/// A machine, whose daemon always has the same address.
struct Host {
    sandbox: Sandbox,
    flags: [String; 2],
}

impl Host {
    fn new(postgres: &Postgres) -> Self {
        Self { sandbox: Sandbox::new(), flags: [postgres.url("postgres"), format!("127.0.0.1:{}", free_port())] }
    }

    fn serve(&self) -> Daemon<'_> {
        self.sandbox.write("objects.json", contended().to_string());
        self.sandbox.serve_shared(&["-f", "objects.json", "--log", &self.flags[0], "--listen", &self.flags[1]])
    }

    /// It must be the first daemon on the log.
    fn lead_with_faults(&self) -> Daemon<'_> {
        let mut command = self.sandbox.command_with_faults(&["serve", "--log", &self.flags[0]]);
        command.env("FAIRLOG_TOKEN", TOKEN);
        let mut daemon = self.sandbox.start(command);
        daemon.api.token = TOKEN.into();
        daemon.post("/v1/apply", contended());
        daemon
    }
}

fn has_role(api: &Api, role: &str) -> bool {
    api.call("GET", "/readyz", "").text.contains(&format!("role: {role}\n"))
}

fn leader(daemons: &[Daemon<'_>]) -> usize {
    let mut leaders = Vec::new();
    eventually("exactly one leads", || {
        leaders = (0..daemons.len()).filter(|index| has_role(&daemons[*index], "leader")).collect();
        leaders.len() == 1
    });
    leaders[0]
}

/// Sets a flag when dropped, so that a failed assertion does not leave the clients running.
struct Done<'a>(&'a AtomicBool);

impl Drop for Done<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Submits a job to one daemon and finishes it at another. One that is left behind ends with its lease.
fn leased_job(apis: [&Api; 2], key: &str, acknowledged: &mut Acknowledged) -> Option<()> {
    let body = job(key, 1, json!({"gracePeriod": "0s", "lease": "1s"})).to_string();
    apis[0].try_call("POST", "/v1/workloads", &body).filter(|reply| reply.status < 300)?;
    acknowledged.0.insert(("WorkloadSubmitted".into(), key.into()));
    apis[1].try_call("POST", &format!("/v1/workloads/{key}/finish"), "").filter(|reply| reply.status < 300)?;
    acknowledged.0.insert(("WorkloadFinished".into(), key.into()));
    Some(())
}

fn client(apis: &[Api], seed: u64, done: &AtomicBool) -> Acknowledged {
    let (mut rng, mut acknowledged) = (fastrand::Rng::with_seed(seed), Acknowledged::default());
    for n in (0..100_000).take_while(|_| !done.load(Ordering::Relaxed)) {
        let key = format!("{}/c{seed}-{n}", ["a", "b"][rng.usize(..2)]);
        leased_job([(); 2].map(|()| rng.choice(apis).unwrap()), &key, &mut acknowledged);
        thread::sleep(Duration::from_millis(10));
    }
    acknowledged
}

/// So that a fault comes while quota is changing hands, however slow the machine.
fn await_admissions(api: &Api, count: usize) {
    let path = format!("/v1/events?type=WorkloadAdmitted&after={}&limit={count}", api.get("/v1/log")["seq"]);
    eventually("the clients' jobs are admitted", || api.get(&path)["items"].as_array().unwrap().len() == count);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn three_daemons_under_load_survive_kills_and_pauses_of_the_leader_and_crashes_of_the_database() {
    const FEWEST_ADMISSIONS: usize = 20;
    let (mut postgres, failovers) = (Postgres::start(), rounds("FAIRLOG_FAILOVERS", 6) as usize);
    let hosts = [(); 3].map(|()| Host::new(&postgres));
    let mut daemons: Vec<Daemon<'_>> = hosts.iter().map(Host::serve).collect();
    let (apis, done) = (daemons.iter().map(|daemon| daemon.api.clone()).collect::<Vec<_>>(), AtomicBool::new(false));
    let (mut acknowledged, mut pauses) = (Acknowledged::default(), [Vec::new(), Vec::new(), Vec::new()]);
    thread::scope(|scope| {
        let (apis, stop) = (&apis, Done(&done));
        let clients: Vec<_> = (0..6).map(|seed| scope.spawn(move || client(apis, seed, stop.0))).collect();
        for round in 0..failovers {
            await_admissions(&apis[0], fastrand::Rng::with_seed(round as u64).usize(FEWEST_ADMISSIONS..100));
            let old = leader(&daemons);
            match round % 3 {
                0 => daemons[old].signal(Signal::KILL),
                1 => daemons[old].signal(Signal::STOP),
                _ => _ = (postgres.halt(), postgres.resume()),
            }
            let (began, mut tries) = (Instant::now(), 0);
            eventually("a write is acknowledged again", || {
                tries += 1;
                leased_job([&apis[(old + 1) % 3]; 2], &format!("a/probe-{round}-{tries}"), &mut acknowledged).is_some()
            });
            pauses[round % 3].push(began.elapsed());
            match round % 3 {
                0 => daemons[old] = hosts[old].serve(),
                _ => daemons[old].signal(Signal::CONT),
            }
        }
        drop(stop);
        clients.into_iter().for_each(|client| acknowledged.0.extend(client.join().unwrap().0));
    });
    for (fault, mut pauses) in ["SIGKILL", "SIGSTOP", "the database's return"].into_iter().zip(pauses) {
        pauses.sort();
        println!(
            "from {fault} to the next write: median {:.2?}, longest {:.2?}",
            pauses.get(pauses.len() / 2),
            pauses.last()
        );
    }
    println!("{} writes were acknowledged", acknowledged.0.len());

    let state = format!("/v1/state?at={}", daemons[leader(&daemons)].get("/v1/log")["seq"]);
    for daemon in &daemons {
        acknowledged.check(daemon, &daemon.url);
        assert_eq!(daemon.get(&state), daemons[0].get(&state));
        assert!(!daemon.log().contains(PASSWORD));
    }
    let (mut holders, mut admissions) = (HashSet::new(), 0);
    for event in daemons[0].all("/v1/events?type=WorkloadAdmitted,WorkloadReleased,WorkloadFinished", 10_000) {
        let key = event["workload"].to_string();
        if event["type"] == "WorkloadAdmitted" {
            admissions += 1;
            assert!(holders.insert(key) && holders.len() <= 4, "{event}");
        } else {
            holders.remove(&key);
        }
    }
    assert!(admissions >= failovers * FEWEST_ADMISSIONS);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn any_daemon_takes_any_call_and_reads_go_on_without_the_database() {
    let mut postgres = Postgres::start();
    let hosts = [(); 3].map(|()| Host::new(&postgres));
    let daemons: Vec<Daemon<'_>> = hosts.iter().map(Host::serve).collect();
    let first = leader(&daemons);
    let (one, other) = (&daemons[(first + 1) % 3], &daemons[(first + 2) % 3]);
    let team = one.named(json!({"name": "team", "role": "Submitter", "namespaces": ["a"]}));
    let watch = other.stream("/v1/events?type=WorkloadSubmitted", &[]);
    for n in 0..20 {
        daemons[n % 3].with_token(&team.token).submit(job(&format!("a/w{n}"), 1, json!({})));
        assert_eq!(daemons[(n + 1) % 3].get("/v1/workloads")["items"].as_array().unwrap().len(), n + 1);
    }
    assert_eq!(watch.take(20).filter(|event| event["actor"] == "team").count(), 20);
    team.call("POST", "/v1/workloads", job("b/x", 1, json!({}))).refused(403, &["only in a"]);
    other.call("DELETE", "/v1/tokens/team", "").expect(200);
    team.call("GET", "/v1/log", "").refused(401, &["revoked"]);
    says(
        &one.call("GET", "/readyz", "").text,
        &["role: follower", &format!("leader: {}", daemons[first].url), "lagSeconds"],
    );
    says(&one.call("GET", "/metrics", "").text, &[r#"fairlog_role{role="follower"} 1"#, "fairlog_log_lag_seconds"]);

    postgres.halt();
    for daemon in &daemons {
        eventually("it is cut off", || has_role(daemon, "cut-off"));
        daemon.call("POST", "/v1/workloads", job("a/x", 1, json!({}))).refused(503, &["database cannot be reached"]);
        assert_eq!(daemon.phase("a/w0"), "Admitted");
        daemon.post("/v1/whatif", "");
    }
    postgres.resume();
    eventually("writes go on", || one.call("POST", "/v1/workloads/a/w0/finish", "").status == 200);
    assert_eq!(other.phase("a/w0"), "Finished");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_command_runs_on_through_the_death_of_the_leader_and_a_paused_leader_acknowledges_nothing() {
    let postgres = Postgres::start();
    let hosts = [(); 3].map(|()| Host::new(&postgres));
    let mut daemons: Vec<Daemon<'_>> = hosts.iter().map(Host::serve).collect();
    let first = leader(&daemons);
    daemons.rotate_left(first);
    let (servers, sandbox) = (daemons.iter().map(|daemon| &*daemon.url).collect::<Vec<_>>().join(","), Sandbox::new());
    let script = "echo began >>story; until [ -e done ]; do sleep 0.05; done";
    let mut command = sandbox.gpu_script(&servers, &["--name", "a/job"], script);
    let mut run = Owned(command.env("FAIRLOG_TOKEN", TOKEN).stderr(std::process::Stdio::null()).spawn().unwrap());
    eventually("it runs", || sandbox.path("story").exists());
    daemons[1].post("/v1/apply", queue("a", 3, json!({})));
    drop(daemons.remove(0));
    let second = leader(&daemons);
    sandbox.write("done", "");
    assert!(run.0.wait().unwrap().success());
    assert_eq!(std::fs::read_to_string(sandbox.path("story")).unwrap(), "began\n");
    assert_eq!(daemons[0].get("/v1/workloads/a/job")["outcome"], "Succeeded");

    assert_eq!(
        daemons[0].get("/v1/events?object=ClusterQueue/a&order=newest")["items"][0]["actor"],
        "admin",
        "-f undoes nothing"
    );

    // It is deposed behind its back, and still believes that it leads.
    postgres
        .sql("UPDATE fairlog_head SET term = term + 1, beat = now() + interval '1h', leader = 'http://127.0.0.1:1'");
    let head = postgres.sql("SELECT seq FROM fairlog_head");
    daemons[second].call("POST", "/v1/workloads", job("a/late", 1, json!({}))).expect(503);
    assert_eq!(postgres.sql("SELECT seq FROM fairlog_head"), head);
    daemons[second].call("GET", "/v1/workloads/a/late", "").expect(404);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_daemon_stops_when_the_database_comes_back_behind_it_and_its_folder_saves_the_history() {
    let mut postgres = Postgres::start();
    let (host, fresh) = (Host::new(&postgres), Host::new(&postgres));
    let mut daemon = host.serve();
    daemon.submit(job("a/early", 1, json!({})));
    postgres.halt();
    postgres.run("cp -a pg old");
    postgres.resume();
    eventually("it is back", || daemon.call("POST", "/v1/workloads", job("a/late", 1, json!({}))).status < 300);
    postgres.halt();
    postgres.run("rm -r pg");
    postgres.run("mv old pg");
    postgres.resume();
    assert_eq!(daemon.wait().code(), Some(1));
    says(&daemon.log(), &["does not have what this daemon has seen", "fairlog backup"]);

    // Once the database has gone another way, it is no longer behind, and is still refused.
    let other = fresh.serve();
    (0..5).for_each(|n| _ = other.submit(job(&format!("b/w{n}"), 1, json!({}))));
    let start = |flags: &[&str]| {
        let mut command =
            host.sandbox.command(&[&["serve", "--data", "data", "--listen", "127.0.0.1:0"], flags].concat());
        Ran(command.env("FAIRLOG_TOKEN", TOKEN).output().unwrap())
    };
    start(&["--log", &host.flags[0]]).fails_with(&["does not go on from event"]);
    start(&[]).fails_with(&["is a copy of a log in PostgreSQL"]);

    postgres.sql("CREATE DATABASE rescued");
    host.sandbox.run(&["backup", "saved.gz", "--data", "data"]).ok();
    host.sandbox.run(&["restore", "saved.gz", "--log", &postgres.url("rescued")]).ok();
    assert_eq!(
        host.sandbox.serve_shared(&["--log", &postgres.url("rescued")]).phase("a/late"),
        Value::from("Admitted")
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_leader_ends_on_sigterm_even_if_its_last_commit_fails() {
    // Only a stop that comes with a heartbeat finds the database gone, so the pauses go round a heartbeat's time.
    let mut postgres = Postgres::start();
    for pause in [0, 150, 300, 450] {
        let host = Host::new(&postgres);
        let mut daemon = host.serve();
        eventually("it leads", || has_role(&daemon, "leader"));
        postgres.halt();
        thread::sleep(Duration::from_millis(pause));
        daemon.signal(Signal::TERM);
        assert!(matches!(daemon.wait().code(), Some(0 | 1)), "{}", daemon.log());
        postgres.resume();
        postgres.sql("UPDATE fairlog_head SET beat = NULL");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_leader_keeps_its_lead_through_a_long_round_of_decisions() {
    let postgres = Postgres::start();
    let (first, second) = (Host::new(&postgres), Host::new(&postgres));
    let (leader, follower) = (first.lead_with_faults(), second.serve());
    let term = postgres.sql("SELECT term FROM fairlog_head");

    // No decision is long enough. But the writer reports a wrong clock while it decides, and waits for standard error.
    let stall = first.sandbox.stall("write", "/log");
    first.sandbox.move_wall_clock(-3600);
    stall.await_calls(1);
    eventually("it has been busy for twice as long as a leader may be silent", || {
        let metrics = leader.call("GET", "/metrics", "").text;
        let seconds = metrics.lines().find_map(|line| line.strip_prefix("fairlog_writer_busy_seconds ")).unwrap();
        seconds.parse::<f64>().unwrap() > 2.0 * LEADER_TIMEOUT.as_secs_f64()
    });
    assert!(has_role(&follower, "follower"));
    drop(stall);

    assert_eq!(follower.submit(job("a/w", 1, json!({})))["phase"], "Admitted");
    assert_eq!(postgres.sql("SELECT term FROM fairlog_head"), term);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_leader_that_waits_for_its_disk_is_replaced() {
    let postgres = Postgres::start();
    let (first, second) = (Host::new(&postgres), Host::new(&postgres));
    let (old, new) = (first.lead_with_faults(), second.serve());
    thread::scope(|scope| {
        let _stall = first.sandbox.stall("fdatasync", "/db");
        scope.spawn(|| old.api.submit(job("a/before", 1, json!({}))));
        eventually("the other daemon leads", || has_role(&new, "leader"));
        new.submit(job("a/after", 1, json!({})));
    });
    eventually("it follows", || has_role(&old, "follower"));
    assert_eq!([old.phase("a/after"), new.phase("a/before")], ["Admitted"; 2]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_session_of_the_console_begins_and_ends_on_every_daemon() {
    let postgres = Postgres::start();
    let hosts = [Host::new(&postgres), Host::new(&postgres)];
    let daemons = hosts.each_ref().map(Host::serve);
    let [one, other] = daemons.each_ref().map(|daemon| daemon.with_token(""));
    let signed_in = one.open("POST", "/login", &[], &format!("token={TOKEN}")).unwrap();
    let cookie = [("cookie", signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap())];
    let statuses = || [&one, &other].map(|api| api.open("GET", "/pools", &cookie, "").unwrap().status());
    assert_eq!(statuses(), [200, 200]);
    other.open("POST", "/logout", &cookie, "").unwrap();
    assert_eq!(statuses(), [303, 303]);
}
