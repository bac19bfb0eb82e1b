//! Tokens, roles, TLS, private files and limits.

use std::{
    io::{ErrorKind, Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    process::Command,
    time::Duration,
};

use serde_json::json;

use crate::support::*;

fn submitter() -> serde_json::Value {
    json!({"name": "team-a", "role": "Submitter", "namespaces": ["a"], "maxPriority": 5, "maxGracePeriod": "10s"})
}

#[test]
fn every_call_answers_each_role_as_it_should() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&contended());
    let roles = [
        daemon.named(json!({"name": "viewer", "role": "Viewer"})),
        daemon.named(submitter()),
        daemon.named(json!({"name": "root", "role": "Admin"})),
    ];
    let api = daemon.get("/openapi.json");
    let mut calls = 0;
    for (route, methods) in api["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let least = match (&*method, route.as_str()) {
                (_, "/healthz" | "/readyz" | "/metrics") => None,
                (_, "/v1/backup" | "/v1/tokens" | "/v1/tokens/{name}") => Some(2),
                ("GET", _) | ("POST", "/v1/whatif") => Some(0),
                (
                    "POST",
                    "/v1/workloads"
                    | "/v1/workloads/dry-run"
                    | "/v1/workloads/cancel"
                    | "/v1/workloads/{namespace}/{name}/requeue"
                    | "/v1/workloads/{namespace}/{name}/command"
                    | "/v1/workloads/{namespace}/{name}/finish"
                    | "/v1/workloads/{namespace}/{name}/checkpoint"
                    | "/v1/workloads/{namespace}/{name}/resize"
                    | "/v1/workloads/{namespace}/{name}/renew"
                    | "/v1/workloads/{namespace}/{name}/release",
                ) => Some(1),
                ("PATCH" | "DELETE", "/v1/workloads/{namespace}/{name}") => Some(1),
                _ => Some(2),
            };
            let path = route
                .replace("{namespace}", "a")
                .replace("{name}", "x")
                .replace("{kind}", "Cohort")
                .replace("{id}", "1");
            let status = |api: &Api| api.call(&method, &path, "").status;
            for stranger in ["", "wrong"] {
                assert_eq!(
                    status(&daemon.with_token(stranger)),
                    if least.is_some() { 401 } else { 200 },
                    "{method} {route}"
                );
            }
            for (rank, role) in roles.iter().enumerate() {
                let needs_all_namespaces = matches!(route.as_str(), "/v1/export" | "/v1/whatif" | "/v1/verify");
                let expected = if Some(rank) >= least && !(needs_all_namespaces && rank == 1) {
                    &[200, 400, 404][..]
                } else {
                    &[403]
                };
                assert!(expected.contains(&status(role)), "{method} {route}, role {rank}");
            }
            calls += 1;
        }
    }
    assert!(calls > 38);
}

#[test]
fn a_submitter_is_held_to_its_bounds_and_named_in_the_log() {
    let class = |name, value| json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "WorkloadPriorityClass", "metadata": {"name": name}, "value": value});
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("a", 2), ("b", 2)], &[class("high", 100), class("low", 1)]));
    let team = daemon.named(submitter());
    daemon.submit(job("b/theirs", 1, json!({})));
    assert_eq!(team.submit(job("a/own", 1, json!({"priorityClassName": "low"})))["gracePeriod"], "10s");
    let before = daemon.get("/v1/log")["seq"].take();
    for (method, path, body, why) in [
        ("POST", "", job("b/x", 1, json!({})), "only in a"),
        ("POST", "", job("a/x", 1, json!({"priority": 6})), "at most 5, not 6"),
        ("POST", "", job("a/x", 1, json!({"priority": 0, "priorityClassName": "high"})), "at most 5, not 100"),
        ("POST", "", job("a/x", 1, json!({"gracePeriod": "11s"})), "at most 10s"),
        ("PATCH", "/a/own", json!({"priority": 6}), "at most 5"),
        ("PATCH", "/b/theirs", json!({"active": false}), "only in a"),
        ("POST", "/b/theirs/finish", json!({}), "only in a"),
        ("POST", "/b/theirs/release", json!({}), "only in a"),
        ("DELETE", "/b/theirs", json!({}), "only in a"),
    ] {
        team.call(method, &format!("/v1/workloads{path}"), body).refused(403, &["team-a", why]);
    }
    assert_eq!(
        daemon.get(&format!("/v1/events?after={before}&type=WorkloadSubmitted,WorkloadUpdated,WorkloadFinished"))["items"],
        json!([])
    );
    assert_eq!(each(&daemon.get("/v1/events?workload=a/own")["items"], "actor"), json!(["team-a", "team-a"]));
}

#[test]
fn a_revoked_token_stops_working_at_once_and_no_token_is_ever_written_down() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve(&[]);
    let create = |name: &str| daemon.cli(&["token", "create", name, "--role", "viewer"]);
    let [kept, leaked] = ["kept", "leaked"].map(|name| create(name).ok().trim().to_owned());
    create("kept").fails_with(&["already a token named kept"]);
    create("admin").fails_with(&["choose another"]);
    daemon.cli(&["token", "create", "x", "--role", "submitter"]).fails_with(&["--namespace"]);
    daemon.cli(&["token", "revoke", &leaked]).fails_with(&["there is no token named"]);

    let watch = daemon.with_token(&leaked).stream("/v1/events", &[]);
    daemon.cli(&["token", "revoke", "leaked"]).ok();
    assert!(watch.count() <= 5, "its watch ends");
    daemon.with_token(&leaked).call("GET", "/v1/log", "").refused(401, &["revoked"]);
    let logged = daemon.get("/v1/events?type=TokenCreated,TokenRevoked")["items"].take();
    assert_eq!(each(&logged, "name"), json!(["kept", "leaked", "leaked"]));
    assert_eq!(logged[2]["actor"], "admin");
    let written = daemon.log() + &daemon.cli(&["export"]).ok() + &daemon.cli(&["token", "list", "-o", "json"]).ok();
    assert!([&kept, &leaked, &daemon.token].iter().all(|token| !written.contains(*token)));
    drop(daemon);

    let daemon = sandbox.serve(&[]);
    assert_eq!(
        [kept.as_str(), &leaked].map(|token| daemon.with_token(token).call("GET", "/v1/log", "").status),
        [200, 401]
    );
    for (path, bytes) in contents(&sandbox.path("data")) {
        let modes = [&path, path.parent().unwrap()].map(|path| path.metadata().unwrap().permissions().mode() & 0o077);
        assert!(modes == [0, 0] && !String::from_utf8_lossy(&bytes).contains(&kept), "{}", path.display());
    }
}

#[test]
fn plain_http_beyond_loopback_needs_a_flag() {
    let sandbox = Sandbox::new();
    sandbox.run(&["serve", "--data", "data", "--listen", "0.0.0.0:0"]).fails_with(&[
        "unencrypted",
        "--tls-cert",
        "--allow-plain-http",
    ]);
    assert!(!sandbox.path("data").exists());
    let mut daemon = sandbox.serve(&["--listen", "0.0.0.0:0", "--allow-plain-http"]);
    daemon.api.url = daemon.url.replace("0.0.0.0", "127.0.0.1");
    assert_eq!([&daemon.with_token(""), &daemon.api].map(|api| api.call("GET", "/metrics", "").status), [401, 200]);
}

/// Makes `cert.pem` and `key.pem` for this machine's loopback.
pub fn certify(sandbox: &Sandbox) {
    let line = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost \
                -addext subjectAltName=IP:127.0.0.1,DNS:localhost -addext basicConstraints=critical,CA:FALSE";
    Ran(Command::new("openssl").args(line.split(' ')).current_dir(sandbox.path("")).output().unwrap()).ok();
}

#[test]
#[ignore = "needs openssl"]
fn with_tls_the_cli_talks_only_to_a_daemon_that_it_trusts() {
    let sandbox = Sandbox::new();
    certify(&sandbox);
    let daemon = sandbox.serve(&["--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
    assert!(daemon.url.starts_with("https://"));
    says(&daemon.cli(&["events", "--ca-file", "cert.pem"]).ok(), &["DaemonStarted"]);
    daemon.cli(&["events"]).fails_with(&["certificate"]);
    sandbox
        .run(&["serve", "--data", "x", "--listen", "127.0.0.1:0", "--tls-cert", "cert.pem", "--tls-key", "cert.pem"])
        .fails_with(&["not a private key"]);
}

#[test]
fn a_full_queue_gets_429_and_others_go_on() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.write("objects.json", contended().to_string()).serve(&[
        "-f",
        "objects.json",
        "--max-pending-per-queue",
        "3",
    ]);
    for (namespace, place) in [("a", "in the ClusterQueue a;"), ("nowhere", "without a queue")] {
        for n in 0..3 {
            daemon.submit(job(&format!("{namespace}/w{n}"), 99, json!({})));
        }
        let reply = daemon.call("POST", "/v1/workloads", job(&format!("{namespace}/more"), 99, json!({})));
        reply.refused(429, &["3 workloads are already pending", place, "--max-pending-per-queue"]);
        assert_eq!(reply.headers["retry-after"], "1");
    }
    daemon.call("POST", "/v1/workloads", job("a/w0", 99, json!({}))).expect(200);
    daemon.submit(job("b/w", 1, json!({})));
}

#[test]
fn a_limit_that_would_refuse_every_submission_is_refused() {
    for flag in ["--max-pending-per-queue", "--max-namespace-mib"] {
        let arguments = ["serve", "--data", "data", "--listen", "127.0.0.1:0", flag, "0"];
        Sandbox::new().run(&arguments).fails_with(&[flag, "at least 1"]);
    }
}

#[test]
fn a_body_that_is_too_large_is_told_from_one_that_is_cut_short() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve(&[]);
    daemon.call("POST", "/v1/workloads", " ".repeat((256 << 10) + 1)).refused(413, &["limit of 256 KiB"]);

    let mut stream = TcpStream::connect(daemon.url.trim_start_matches("http://")).unwrap();
    let headers = format!("host: x\r\nauthorization: Bearer {}\r\ncontent-length: 9", daemon.token);
    write!(stream, "POST /v1/apply HTTP/1.1\r\n{headers}\r\n\r\n[").unwrap();
    stream.shutdown(std::net::Shutdown::Write).unwrap();
    says(&std::io::read_to_string(stream).unwrap(), &["HTTP/1.1 400", "cut short"]);
}

#[test]
fn headers_are_bounded() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve(&[]);
    let begin = |more: &str| {
        let mut stream = TcpStream::connect(daemon.url.trim_start_matches("http://")).unwrap();
        let _ = write!(
            stream,
            "POST /v1/apply HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {}\r\n{more}\r\n\r\n",
            daemon.token
        );
        stream
    };

    let mut status_line = [0; 12];
    begin(&format!("x: {}", "y".repeat(95 << 10))).read_exact(&mut status_line).unwrap();
    assert_ne!(&status_line, b"HTTP/1.1 431");

    // The daemon closes the connection with headers unread, so a reset may overtake its answer.
    let mut stream = begin(&format!("x: {}", "y".repeat(96 << 10)));
    stream.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    match stream.read_exact(&mut status_line) {
        Ok(()) => assert_eq!(&status_line, b"HTTP/1.1 431"),
        Err(error) => assert_eq!(error.kind(), ErrorKind::ConnectionReset),
    }
    assert_eq!(daemon.call("GET", "/healthz", "").status, 200, "the daemon is still up");
}

#[test]
#[ignore = "takes half a minute"]
fn a_client_that_never_finishes_its_headers_is_dropped() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve(&[]);
    let mut stream = TcpStream::connect(daemon.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    stream.write_all(b"GET /healthz HTTP/1.1\r\n").unwrap();
    assert!(stream.read_to_end(&mut Vec::new()).is_ok());
    assert_eq!(daemon.call("GET", "/healthz", "").status, 200, "the daemon is still up");
}

#[test]
#[ignore = "needs schemathesis"]
fn schemathesis_finds_no_server_error_and_no_mismatch_with_the_description() {
    let sandbox = Sandbox::new();
    let mut daemon = sandbox.start(sandbox.command(&["demo"]));
    daemon.welcome();
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,response_headers_conformance,ignored_auth";
    // It would wait out its timeout on every stream, for events that never come.
    sandbox.write("schemathesis.toml", "max-stream-events = 1");
    let mut command = Command::new("schemathesis");
    command.arg("run").arg(project("api/openapi.json")).current_dir(sandbox.path(""));
    command.args([
        "--url",
        &daemon.url,
        "--checks",
        checks,
        "--seed",
        "1",
        "--header",
        &format!("Authorization: Bearer {}", daemon.token),
    ]);
    command.args([
        "--max-examples",
        &rounds("FAIRLOG_EXAMPLES", 10).to_string(),
        "--request-timeout",
        "20",
        "--suppress-health-check",
        "all",
    ]);
    Ran(command.output().unwrap()).ok();
}
