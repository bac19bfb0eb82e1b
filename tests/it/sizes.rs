//! What is too large is refused, and what was accepted can be copied.

use std::io::{self, Read, Write};

use serde_json::{Value, json};

use crate::support::*;

/// A submission whose node affinity has 1,024 values of 253 times `character`, which is written as in YAML.
fn large_job(key: &str, character: &str) -> String {
    let (namespace, name) = key.split_once('/').unwrap();
    let values = format!("[&v \"{}\"{}]", character.repeat(253), ", *v".repeat(1023));
    let terms = format!("[{{matchExpressions: [{{key: host, operator: NotIn, values: {values}}}]}}]");
    format!(
        "{{name: {name}, namespace: {namespace}, queue: main, podSets: [{{requests: {{{GPU}: 1}}, affinity: \
         {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: {terms}}}}}}}}}]}}"
    )
}

#[test]
fn a_body_with_too_many_values_is_refused_on_every_route_that_takes_a_large_one() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&contended());
    let values = "1,".repeat(1_000_000);
    let json = format!("{{\"without\": [{values}1]}}");
    for path in ["/v1/whatif", "/v1/apply", "/v1/delete", "/v1/pools/api/samples"] {
        daemon.call("POST", path, &json).refused(400, &["more than 1000000 values"]);
    }
    daemon.call("POST", "/v1/whatif", format!("without: [{values}1]")).refused(400, &["more than 1000000 values"]);
}

#[test]
fn a_namespace_that_has_used_its_memory_keeps_out_only_its_own_new_workloads() {
    let sandbox = Sandbox::new();
    let flags = ["-f", "objects.json", "--max-namespace-mib", "1"];
    let daemon = sandbox.write("objects.json", contended().to_string()).serve(&flags);
    let submit = |daemon: &Daemon<'_>, key: &str| daemon.call("POST", "/v1/workloads", large_job(key, "h"));
    for key in ["a/w1", "a/w2", "a/w3", "b/w1"] {
        submit(&daemon, key).expect(201);
    }
    submit(&daemon, "a/w4").refused(429, &["namespace a", "1 MiB", "--max-namespace-mib"]);
    submit(&daemon, "a/w1").expect(200);
    daemon.terminate();

    let daemon = sandbox.serve(&flags);
    submit(&daemon, "a/w4").expect(429);
    // A finish that is repeated gives nothing back twice.
    for _ in 0..2 {
        daemon.post("/v1/workloads/a/w1/finish", "");
    }
    submit(&daemon, "a/w4").expect(201);
    submit(&daemon, "a/w5").expect(429);
}

#[test]
fn a_submission_that_grows_sevenfold_in_an_export_is_backed_up_and_restored() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&contended());
    daemon.call("POST", "/v1/workloads", large_job("a/w", "\\x01")).expect(201);
    daemon.terminate();
    sandbox.run(&["backup", "backup.gz", "--data", "data"]).ok();
    sandbox.run(&["restore", "backup.gz", "--data", "restored"]).ok();
    let export = |dir| sandbox.run(&["export", "--data", dir]).ok();
    assert!(export("data").len() > 7 * 253 * 1024);
    assert!(export("restored") == export("data"));
}

/// Earlier versions logged entries of this size. Spaces stand in for one here, because they take no memory once parsed.
#[test]
fn an_export_with_a_line_of_over_512_mib_is_imported() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&contended());
    daemon.submit(job("a/w", 1, json!({})));
    daemon.terminate();
    let export = sandbox.run(&["export", "--data", "data"]).ok();
    let (before, after) = export.split_at(export.find("\"entry\"").unwrap());

    let mut import = sandbox.command(&["import", "-", "--data", "imported"]);
    let mut import = import.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::null()).spawn().unwrap();
    let mut input = import.stdin.take().unwrap();
    input.write_all(before.as_bytes()).unwrap();
    io::copy(&mut io::repeat(b' ').take(513 << 20).chain(after.as_bytes()), &mut input).unwrap();
    drop(input);
    assert!(import.wait().unwrap().success());
    let header: Value = sandbox.run(&["export", "--data", "imported"]).lines().remove(0);
    assert!(export.starts_with(&header.to_string()));
}
