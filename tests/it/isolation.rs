//! One caller, or one pause, does no harm to the others.

use std::{
    io::{ErrorKind, Read, Write},
    net::TcpStream,
    thread,
    time::Duration,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

/// Sends the head of a chunked POST, and a first chunk of this many spaces.
fn begin_upload(api: &Api, path: &str, bytes: usize) -> TcpStream {
    let mut stream = TcpStream::connect(api.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let head = format!("POST {path} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {}\r\n", api.token);
    // The daemon may refuse the body half way.
    let _ = stream.write_all(
        format!("{head}transfer-encoding: chunked\r\n\r\n{bytes:x}\r\n{}\r\n", " ".repeat(bytes)).as_bytes(),
    );
    stream
}

fn status_line(stream: &mut TcpStream) -> String {
    let mut line = [0; 12];
    stream.read_exact(&mut line).unwrap();
    String::from_utf8(line.to_vec()).unwrap()
}

#[test]
fn idle_uploads_cost_only_what_has_arrived_and_end_with_their_token() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&contended());
    let viewer = daemon.named(json!({"name": "grafana", "role": "Viewer"}));
    let mut uploads: Vec<_> = (0..40).map(|_| begin_upload(&viewer, "/v1/whatif", 1)).collect();
    viewer.post("/v1/whatif", format!("{{}}{}", " ".repeat(1 << 20)));
    daemon.submit(job("a/w", 1, json!({})));

    daemon.cli(&["token", "revoke", "grafana"]).ok();
    for upload in &mut uploads {
        assert_eq!(status_line(upload), "HTTP/1.1 401");
    }
}

#[test]
fn a_token_that_fills_its_half_of_the_room_for_bodies_keeps_no_other_out() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&contended());
    let viewer = daemon.named(json!({"name": "grafana", "role": "Viewer"}));
    let padded = |body: Value| format!("{body}{}", " ".repeat(200_000));
    let mut uploads: Vec<_> = (0..3).map(|_| begin_upload(&viewer, "/v1/whatif", 32 << 20)).collect();
    let status = || viewer.try_call("POST", "/v1/whatif", &padded(json!({}))).map(|reply| reply.status);
    eventually("the viewer has no room for more", || {
        // An upload that meets the probe's own body is refused in its place, so each round brings a new one.
        uploads.push(begin_upload(&viewer, "/v1/whatif", 32 << 20));
        (0..10).any(|_| status() == Some(503))
    });

    // The daemon closes the connection of a body that it has refused, and the client may not have noticed yet.
    let once_connected = |api: &Api, path: &str, body: &str| (0..2).find_map(|_| api.try_call("POST", path, body));
    once_connected(&viewer, "/v1/whatif", "{}").unwrap().expect(200);
    once_connected(&daemon, "/v1/apply", &padded(fair())).unwrap().expect(200);
    drop(uploads);
    eventually("there is room again", || status() == Some(200));
}

#[test]
fn a_submission_is_limited_by_what_its_aliases_expand_to() {
    let submission = |name: &str, value_length: usize, terms: usize| {
        let values = format!("&v {}{}", "h".repeat(value_length), ", *v".repeat(999));
        let term = format!("{{matchExpressions: [{{key: host, operator: NotIn, values: [{values}]}}]}}");
        let terms = format!("&t {term}{}", ", *t".repeat(terms - 1));
        let affinity = format!(
            "{{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{terms}]}}}}}}"
        );
        format!("name: {name}\nnamespace: a\nqueue: main\npodSets:\n- requests: {{cpu: 1}}\n  affinity: {affinity}\n")
    };
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&contended());
    daemon.call("POST", "/v1/workloads", submission("modest", 60, 8)).expect(201);
    daemon.call("POST", "/v1/workloads", submission("large", 60, 9)).refused(400, &["512 KiB", "aliases"]);
    daemon.call("POST", "/v1/apply", submission("huge", 40_000, 1)).refused(400, &["aliases add more than 32 MiB"]);
}

#[test]
fn a_submitter_undoes_its_own_deactivation_but_not_an_admins() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&contended());
    let team = daemon.named(json!({"name": "team-a", "role": "Submitter", "namespaces": ["a"]}));
    let patch = |api: &Api, body: Value| api.call("PATCH", "/v1/workloads/a/w", body);
    team.submit(job("a/w", 1, json!({"active": false, "gracePeriod": "0s"})));
    for active in [true, false, true, true] {
        assert_eq!(patch(&team, json!({"active": active})).expect(200)["active"], active);
    }

    patch(&daemon, json!({"active": false})).expect(200);
    patch(&team, json!({"active": false, "priority": -1})).expect(200);
    patch(&team, json!({"active": true})).refused(403, &["admin deactivated this workload"]);
    assert_eq!(patch(&daemon, json!({"active": true})).expect(200)["phase"], "Admitted");
}

#[test]
fn an_admins_deactivation_binds_a_workload_that_was_already_inactive() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&contended());
    let team = daemon.named(json!({"name": "team-a", "role": "Submitter", "namespaces": ["a"]}));
    let patch = |api: &Api, body: &Value| api.call("PATCH", "/v1/workloads/a/w", body);
    let [on, off] = [true, false].map(|active| json!({"active": active}));
    team.submit(job("a/w", 1, json!({"active": false, "gracePeriod": "0s"})));
    for (by_admin, binds) in
        [(off.clone(), true), (json!({"priority": -1}), false), (json!({"priority": -2, "active": false}), true)]
    {
        let patched = patch(&daemon, &by_admin).expect(200);
        assert_eq!(merged(patched.clone(), by_admin.clone()), patched);
        let seq = daemon.get("/v1/log")["seq"].take();
        patch(&team, &off).expect(200);
        patch(&daemon, &by_admin).expect(200);
        assert_eq!(daemon.get("/v1/log")["seq"], seq, "a repeat logs nothing");
        patch(&team, &on).expect(if binds { 403 } else { 200 });

        patch(&daemon, &on).expect(200);
        patch(&team, &off).expect(200);
    }
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}

#[test]
fn a_deactivation_keeps_the_role_that_its_token_had_at_the_time() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&contended());
    let admin = |name| daemon.named(json!({"name": name, "role": "Admin"}));
    let submitter = |name| daemon.named(json!({"name": name, "role": "Submitter", "namespaces": ["a"]}));
    let patch =
        |api: &Api, name, active| api.call("PATCH", &format!("/v1/workloads/a/{name}"), json!({"active": active}));
    for (name, api) in [("ops", admin("ops")), ("gone", submitter("gone")), ("promoted", submitter("promoted"))] {
        daemon.submit(job(&format!("a/{name}"), 99, json!({})));
        patch(&api, name, false).expect(200);
        daemon.cli(&["token", "revoke", name]).ok();
    }
    admin("promoted");
    let team = submitter("ops");
    patch(&team, "ops", true).refused(403, &["ops deactivated this workload"]);
    patch(&team, "promoted", true).expect(200);
    for active in [true, false, true] {
        assert_eq!(patch(&team, "gone", active).expect(200)["active"], active);
    }
}

#[test]
fn all_pages_of_a_history_are_of_one_span() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&contended());
    let path = "/v1/shares/history?limit=1&from=1h%20ago";
    let first = daemon.get(path);
    daemon.submit(job("a/w", 4, json!({})));
    thread::sleep(Duration::from_millis(20));
    let second = daemon.get(&format!("{path}&continue={}", first["continue"].as_str().unwrap()));
    assert_ne!(first["series"][0]["node"], second["series"][0]["node"]);
    assert_eq!((&first["from"], &first["to"]), (&second["from"], &second["to"]));
}

#[test]
fn a_lease_does_not_run_while_the_daemon_is_paused() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&contended());
    daemon.submit(job("a/w", 1, json!({"lease": "4s"})));
    daemon.signal(Signal::STOP);
    thread::sleep(Duration::from_secs(6));
    daemon.signal(Signal::CONT);
    // Once this is answered, the writer has had a round in which it could end leases.
    daemon.submit(job("b/w", 1, json!({})));
    assert_eq!(daemon.post("/v1/workloads/a/w/renew", "")["phase"], "Admitted");
    eventually("the lease ends once it is not renewed", || daemon.phase("a/w") == "Finished");
}

/// A daemon with a past in a sealed file, whose reading a test can hold up.
fn serve_sealed_past(sandbox: &Sandbox) -> Daemon<'_> {
    let start = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() - 3600).unwrap();
    let steps = json!([{"at": "0s", "apply": contended(), "submit": [job("a/old", 1, json!({"runFor": "1m"}))]}]);
    sandbox.write("past.json", json!({"start": start.to_string(), "until": "10m", "steps": steps}).to_string());
    sandbox.run(&["simulate", "past.json", "--data", "data"]).ok();
    let daemon = sandbox.start(sandbox.command_with_faults(&["serve"]));
    daemon.get("/v1/state");
    daemon
}

fn two_viewers(admin: &Api) -> [Api; 2] {
    ["one", "two"].map(|name| admin.named(json!({"name": name, "role": "Viewer"})))
}

#[test]
fn revoking_a_token_ends_its_running_queries_and_exports_and_nobody_elses() {
    let sandbox = Sandbox::new();
    let daemon = serve_sealed_past(&sandbox);
    let [revoked, other] = two_viewers(&daemon);
    thread::scope(|scope| {
        let stall = sandbox.stall("read", ".sealed");
        let [mut broken, mut whole] = [&revoked, &other].map(|api| api.open("GET", "/v1/export", &[], "").unwrap());
        let revoked = &revoked;
        let queries =
            ["/v1/events?after=0", "/v1/verify"].map(|path| scope.spawn(move || revoked.call("GET", path, "")));
        stall.await_calls(4);

        daemon.call("DELETE", "/v1/tokens/one", "").expect(200);
        for query in queries {
            query.join().unwrap().refused(401, &["revoked while this call was under way"]);
        }
        let error = broken.body_mut().read_to_vec().unwrap_err();
        assert!(matches!(&error, ureq::Error::Io(cause) if cause.kind() == ErrorKind::UnexpectedEof), "{error:?}");
        drop(stall);
        sandbox.write("export.jsonl", whole.body_mut().read_to_vec().unwrap());
        sandbox.run(&["import", "export.jsonl", "--data", "copy"]).ok();
    });
}

#[test]
fn a_backup_begins_while_viewers_hold_every_place_for_exports() {
    let sandbox = Sandbox::new();
    let daemon = serve_sealed_past(&sandbox);
    let viewers = two_viewers(&daemon);
    let stall = sandbox.stall("read", ".sealed");
    let _exports = [0, 0, 1, 1].map(|viewer| viewers[viewer].open("GET", "/v1/export", &[], "").unwrap());
    stall.await_calls(4);

    let mut backup = daemon.open("GET", "/v1/backup", &[], "").unwrap();
    assert_eq!(backup.status(), 200);
    stall.await_calls(5);
    drop(stall);
    sandbox.write("backup.gz", backup.body_mut().read_to_vec().unwrap());
    sandbox.run(&["restore", "backup.gz", "--data", "copy"]).ok();
}

#[test]
fn slow_lists_hold_up_neither_submissions_nor_reads_of_the_present() {
    let sandbox = Sandbox::new();
    let daemon = serve_sealed_past(&sandbox);
    let viewers = two_viewers(&daemon);
    thread::scope(|scope| {
        let stall = sandbox.stall("read", ".sealed");
        let callers = viewers.iter().cycle().take(40);
        let lists: Vec<_> = callers.map(|viewer| scope.spawn(|| viewer.get("/v1/events?after=0"))).collect();
        stall.await_calls(8);

        daemon.submit(job("a/new", 1, json!({"uid": uuid::Uuid::new_v4()})));
        assert_eq!(viewers[0].phase("a/new"), "Admitted");
        assert!(lists.iter().all(|list| !list.is_finished()));
        drop(stall);
    });
}

#[test]
fn readyz_answers_503_for_as_long_as_the_writer_is_stuck() {
    let sandbox = Sandbox::new();
    sandbox.write("objects.json", contended().to_string());
    let daemon = sandbox.start(sandbox.command_with_faults(&["serve", "-f", "objects.json"]));
    let (api, status) = (&daemon.api, |path| daemon.call("GET", path, "").status);
    assert_eq!(status("/readyz"), 200);
    thread::scope(|scope| {
        let stall = sandbox.stall("fdatasync", "/db");
        let write = scope.spawn(|| api.submit(job("a/w", 1, json!({}))));
        eventually("it is not ready", || status("/readyz") != 200);
        api.call("GET", "/readyz", "").refused(503, &["no write has been finished for"]);
        assert_eq!((status("/healthz"), status("/v1/state")), (200, 200));
        drop(stall);
        assert_eq!(write.join().unwrap()["phase"], "Admitted");
    });
    eventually("it is ready again", || status("/readyz") == 200);
}

#[test]
fn a_long_settling_goes_on_in_later_entries_which_replay_exactly() {
    const WAITING: u32 = 4500;
    let sandbox = Sandbox::new();
    let sweep = (0..WAITING).map(|n| job(&format!("a/w{n}"), 1, json!({})));
    let jobs: Vec<Value> = [job("a/all", WAITING, json!({}))].into_iter().chain(sweep).collect();
    let objects = lab(0, &[("a", WAITING)], &[]);
    let scenario = json!({"steps": [{"at": "0s", "apply": objects, "submit": jobs}]});
    sandbox.write("scenario.json", scenario.to_string()).run(&["simulate", "scenario.json", "--data", "data"]).ok();
    let daemon = sandbox.serve(&["--allow-time-jump"]);

    daemon.post("/v1/workloads/a/all/finish", "");
    eventually("the whole sweep runs", || daemon.phase(&format!("a/w{}", WAITING - 1)) == "Admitted");
    let pauses = daemon.all("/v1/events?type=SchedulingPaused", 100);
    assert!(pauses.len() >= 2, "{pauses:?}");
    says(pauses[0]["summary"].as_str().unwrap(), &["Scheduling in Cohort/", "goes on in a later entry"]);
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}
