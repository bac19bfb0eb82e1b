//! A token with namespaces sees no other team's workloads, in any call, stream or page.

use serde_json::{Value, json};

use crate::support::*;

/// Every name, owner and label of the other team has this word, and so has its token.
const SECRET: &str = "secret";

fn theirs(name: &str, gpus: u32) -> Value {
    job(
        &format!("search/{SECRET}-{name}"),
        gpus,
        json!({"owner": SECRET, "labels": {"project": SECRET}, "gracePeriod": "0s"}),
    )
}

fn ours(name: &str, gpus: u32) -> Value {
    job(&format!("vision/{name}"), gpus, json!({"labels": {"project": "lens"}, "gracePeriod": "0s"}))
}

/// Each team preempts the other, waits for the other, and starts when the other ends.
fn contest(daemon: &Daemon<'_>) -> [Api; 2] {
    let submitter =
        |name, namespace| daemon.named(json!({"name": name, "role": "Submitter", "namespaces": [namespace]}));
    let (vision, search) = (submitter("vision-ci", "vision"), submitter("secret-ci", "search"));
    search.submit(theirs("borrower", 4));
    vision.submit(ours("reclaimer", 2));
    search.post(&format!("/v1/workloads/search/{SECRET}-borrower/finish"), "");
    vision.submit(ours("borrower", 2));
    search.submit(theirs("reclaimer", 2));
    search.submit(theirs("waiter", 3));
    search.post(&format!("/v1/workloads/search/{SECRET}-reclaimer/finish"), "");
    search.submit(theirs("second", 2));
    vision.submit(ours("waiter", 4));
    daemon.post(&format!("/v1/workloads/search/{SECRET}-waiter/boost"), json!({"duration": "1h", "reason": SECRET}));
    [vision, daemon.named(json!({"name": "vision-viewer", "role": "Viewer", "namespaces": ["vision"]}))]
}

/// Every route that can be read, with each value of its placeholders and with the queries that widen its answer.
fn readable_paths(daemon: &Daemon<'_>) -> Vec<String> {
    let api = daemon.get("/openapi.json");
    let routes = api["paths"].as_object().unwrap().iter().filter(|(_, methods)| methods.get("get").is_some());
    let pages = [
        "/",
        "/mine",
        "/mine?owner=x&namespace=vision",
        "/timeline",
        "/timeline?csv=runs",
        "/lost",
        "/shares",
        "/preemptions",
        "/workloads",
        "/diff",
        "/audit",
        "/usage",
        "/whatif",
        "/pools",
    ];
    let more = [
        "/decisions/{id}",
        "/?at={id}",
        "/workloads/{namespace}/{name}",
        "/workloads?name=er",
        "/workloads?phase=Finished",
        "/usage?label=project&by=label",
        "/v1/usage?by=label:project,namespace&format=csv",
        "/v1/workloads?phase=Finished",
        "/v1/workloads?estimate=true",
        "/v1/state?at={id}",
        "/v1/decisions/{id}/replay?all=true",
        "/v1/audit?minWait=1ms&starving=1ms&repeated=2&burst=2",
        "/v1/audit?starving=1ms&format=markdown",
    ];
    let last = daemon.get("/v1/log")["seq"].as_u64().unwrap();
    let mut paths = Vec::new();
    for route in routes.map(|(route, _)| route.as_str()).chain(pages).chain(more) {
        if route.contains("{id}") {
            paths.extend((1..=last).map(|id| route.replace("{id}", &id.to_string())));
        } else if route.contains("{namespace}") {
            let own = ["reclaimer", "borrower", "waiter"];
            paths.extend(own.map(|name| route.replace("{namespace}", "vision").replace("{name}", name)));
        } else {
            paths.push(route.replace("{kind}", "ClusterQueue").replace("{name}", "search"));
        }
    }
    paths
}

#[test]
fn no_call_stream_or_page_names_another_teams_workloads() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("vision", 2), ("search", 2)], &[fair()]));
    let tokens = contest(&daemon);
    let mut revealing = 0;
    for path in readable_paths(&daemon).iter().filter(|path| *path != "/v1/backup") {
        revealing += usize::from(daemon.call("GET", path, "").text.contains(SECRET));
        for token in &tokens {
            let reply = token.call("GET", path, "");
            assert!(reply.status < 500 && !reply.text.contains(SECRET), "{path}: {}", reply.text);
        }
    }
    assert!(revealing > 50, "the admin sees the other team in only {revealing} answers");

    let last = daemon.get("/v1/log")["seq"].take();
    for token in &tokens {
        let streamed: Vec<Value> = token.stream(&format!("/v1/events?to={last}"), &[]).collect();
        assert_eq!(streamed, token.all(&format!("/v1/events?to={last}"), 7));
        for path in ["/v1/export", "/v1/verify"] {
            token.call("GET", path, "").refused(403, &["a token without namespaces"]);
        }
        token.call("POST", "/v1/whatif", "{}").refused(403, &["a token without namespaces"]);
        for name in ["search/secret-waiter", "search/unknown"] {
            for path in ["/v1/workloads/?", "/v1/workloads/?/explain", "/v1/events&workload=?", "/v1/preemptions&by=?"]
            {
                let path = path.replace('?', name).replace('&', "?");
                token.call("GET", &path, "").refused(403, &["sees workloads only in vision"]);
            }
        }
    }
}

#[test]
fn a_team_sees_its_own_workloads_whole_and_the_totals_of_the_others() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("vision", 2), ("search", 2)], &[fair()]));
    for token in contest(&daemon) {
        assert_eq!(token.get("/v1/workloads")["items"], daemon.get("/v1/workloads?namespace=vision")["items"]);
        says(
            &token.get("/v1/workloads/vision/borrower/explain").to_string(),
            &["preempted by a job of the queue search"],
        );
        assert_eq!(token.get("/v1/preemptions")["items"][0]["workload"], "a job of the queue search");
        says(&token.call("GET", "/workloads?queue=search", "").text, &["Your token shows only your own workloads"]);
        let by_label = token.get("/v1/usage?by=label:project");
        assert_eq!(each(&by_label["items"], "workloads"), json!([4, 3]));
        assert_eq!(token.get("/v1/queues/search")["workloads"], daemon.get("/v1/queues/search")["workloads"]);
    }
}

#[test]
fn a_victim_does_not_learn_the_priority_of_another_teams_preemptor() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("vision", 0), ("search", 2)], &[]));
    daemon.submit(ours("borrower", 2));
    daemon.submit(merged(theirs("reclaimer", 2), json!({"priority": 77})));
    let path = "/v1/workloads/vision/borrower/explain";
    says(&daemon.get(path).to_string(), &["the preemptor's was 77"]);
    let viewer = daemon.named(json!({"name": "vision-viewer", "role": "Viewer", "namespaces": ["vision"]}));
    let told = viewer.get(path).to_string();
    assert!(told.contains("it was preempted by") && !told.contains("the preemptor's was"), "{told}");
}
