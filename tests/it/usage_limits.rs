//! A LocalQueue's `usageLimit` (rule I7).

use serde_json::json;

use crate::support::*;

#[test]
fn i7_a_local_queue_stays_within_its_limit_on_all_flavors_together_and_others_pass_it() {
    let objects = json!([
        kueue("ResourceFlavor", "a100", json!({})),
        kueue("ResourceFlavor", "h100", json!({})),
        queue("team", 0, json!({"resourceGroups": gpus(&[("a100", 3), ("h100", 8)])})),
        local_queue("a", "team", json!({"usageLimit": {GPU: 4}})),
        local_queue("b", "team", json!({})),
    ]);
    play(
        objects,
        &[
            ("1m", submit("a/first", 3, json!({})), &["a/first"]),
            ("2m", submit("a/second", 2, json!({})), &["a/first"]),
            ("3m", submit("b/other", 5, json!({})), &["a/first", "b/other"]),
            ("4m", submit("a/small", 1, json!({})), &["a/first", "a/small", "b/other"]),
            ("5m", json!({"finish": ["a/first"]}), &["a/second", "a/small", "b/other"]),
            ("6m", submit("a/third", 2, json!({})), &["a/second", "a/small", "b/other"]),
            (
                "7m",
                json!({"apply": [local_queue("a", "team", json!({}))]}),
                &["a/second", "a/small", "a/third", "b/other"],
            ),
        ],
    );
}

#[test]
fn i7_the_limit_holds_after_a_restart_and_is_named_as_the_reason() {
    let sandbox = Sandbox::new();
    let objects = lab(0, &[("a", 8)], &[]);
    let daemon = sandbox.serve_with(&objects);
    daemon.post("/v1/apply", local_queue("a", "a", json!({"usageLimit": {GPU: 2}})));
    for name in ["a/one", "a/two", "a/three"] {
        daemon.submit(job(name, 1, json!({})));
    }
    daemon.terminate();
    let daemon = sandbox.serve(&[]);
    says(&daemon.cli(&["explain", "a/three"]).ok(), &["a/main may use at most 2 nvidia.com/gpu at one time"]);
    let too_large = daemon.cli(&["run", "-n", "a", "--gpus", "3", "--", "true"]);
    says(&too_large.stderr(), &["can never start", "it asks for more"]);
    daemon.post("/v1/workloads/a/one/finish", "");
    assert_eq!(daemon.phase("a/three"), "Admitted");
    assert_eq!(daemon.get("/v1/verify")["verdict"], "Intact");
}
