//! The types of `fairlog::api` and the server say the same, in both directions.

use std::collections::{BTreeMap, BTreeSet};

use fairlog::{
    api::*,
    model::{LevelDemand, Millis, Outcome, Phase, Role, Seq},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::support::*;

/// Reads JSON into its type, and checks that nothing is lost on the way back and that no sentence is missing.
#[track_caller]
fn read_as<T: DeserializeOwned + Serialize>(what: &str, json: &Value) -> T {
    assert_has_sentences(what, json);
    let typed: T = serde_path_to_error::deserialize(json).unwrap_or_else(|error| panic!("{what}: {error}"));
    assert_same(what, json, &serde_json::to_value(&typed).unwrap());
    typed
}

/// Like `assert_eq!`, but names the first place that differs, because answers are long.
#[track_caller]
fn assert_same(place: &str, sent: &Value, written: &Value) {
    match (sent, written) {
        (Value::Object(sent), Value::Object(written)) if sent.keys().eq(written.keys()) => {
            for (key, value) in sent {
                assert_same(&format!("{place}.{key}"), value, &written[key]);
            }
        }
        (Value::Array(sent), Value::Array(written)) if sent.len() == written.len() => {
            for (sent, written) in sent.iter().zip(written) {
                assert_same(&format!("{place}[]"), sent, written);
            }
        }
        _ => assert_eq!(sent, written, "{place}"),
    }
}

#[track_caller]
fn assert_has_sentences(place: &str, json: &Value) {
    match json {
        Value::Object(fields) => {
            for (key, value) in fields {
                let place = format!("{place}.{key}");
                if matches!(key.as_str(), "summary" | "promise" | "paragraphs") {
                    assert!(!has_blank(value), "{place} is {value}");
                }
                assert_has_sentences(&place, value);
            }
        }
        Value::Array(items) => {
            for item in items {
                assert_has_sentences(place, item);
            }
        }
        _ => {}
    }
}

fn has_blank(json: &Value) -> bool {
    match json {
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty() || items.iter().any(has_blank),
        _ => false,
    }
}

/// Reads typed answers from a daemon, and notes which addresses it has read.
struct TypedReader<'a> {
    api: &'a Api,
    paths: BTreeSet<String>,
}

impl<'a> TypedReader<'a> {
    /// Reads every kind of answer that the daemon has something to say for.
    fn read_everything(api: &'a Api) -> Self {
        let mut reader = Self { api, paths: BTreeSet::new() };
        let log: LogView = reader.get("/v1/log");
        reader.read_objects_and_pools();
        reader.read_reports(log.seq);
        for at in [log.seq.0 / 3, log.seq.0 * 2 / 3, log.seq.0] {
            reader.read_moment(at);
        }
        reader.read_decisions();
        reader
    }

    #[track_caller]
    fn get<T: DeserializeOwned + Serialize>(&mut self, address: &str) -> T {
        self.paths.insert(address.split('?').next().unwrap().into());
        read_as(address, &self.api.get(address))
    }

    fn read_objects_and_pools(&mut self) {
        self.get::<TokenList>("/v1/tokens");
        self.get::<fairlog::api::CallerView>("/v1/whoami?namespace=a");
        for Manifest(object) in self.get::<Page<Manifest>>("/v1/objects").items {
            let key = object.key.to_string();
            if key.starts_with("ClusterQueue/") {
                self.get::<Manifest>(&format!("/v1/objects/{key}"));
            }
        }
        for pool in self.get::<Page<PoolView>>("/v1/pools").items {
            self.get::<PoolView>(&format!("/v1/pools/{}", pool.name));
            self.get::<PoolHistory>(&format!("/v1/pools/{}/history", pool.name));
        }
    }

    fn read_reports(&mut self, end: Seq) {
        self.get::<ShareHistory>("/v1/shares/history");
        self.get::<Diff>(&format!("/v1/diff?from={}", end.0 / 3));
        self.get::<Audit>("/v1/audit?minWait=1s&starving=1m&burst=1&repeated=2");
        self.get::<UsageReport>("/v1/usage");
        self.get::<UsageReport>("/v1/usage?by=flavor&per=day");
        self.get::<Verification>("/v1/verify");
        let policies = json!([{"name": "fair", "changes": [fair()]}, {"name": "same"}]);
        read_as::<WhatIfAnswer>("the what-if", &self.api.post("/v1/whatif", json!({"policies": policies})));
    }

    fn read_moment(&mut self, at: u64) {
        self.get::<StateView>(&format!("/v1/state?at={at}"));
        self.get::<Page<QuotaNodeView>>(&format!("/v1/shares?at={at}"));
        for kind in ["queues", "cohorts"] {
            for node in self.get::<Page<QuotaNodeView>>(&format!("/v1/{kind}?at={at}&limit=2")).items {
                self.get::<QuotaNodeView>(&format!("/v1/{kind}/{}?at={at}", node.name));
            }
        }
        for phase in Phase::ALL {
            let page: Page<WorkloadView> = self.get(&format!("/v1/workloads?at={at}&phase={phase}&limit=6"));
            for WorkloadView { workload, .. } in page.items {
                self.get::<WorkloadView>(&format!("/v1/workloads/{workload}?at={at}"));
                self.get::<Explanation>(&format!("/v1/workloads/{workload}/explain?at={at}"));
            }
        }
    }

    fn read_decisions(&mut self) {
        let events = self.get::<Page<EventView>>("/v1/events?limit=5000").items;
        for event in self.api.stream("/v1/events", &[]).take(events.len().min(300)) {
            read_as::<EventView>("a streamed event", &event);
        }
        let admissions = self.get::<Page<EventView>>("/v1/events?type=WorkloadAdmitted&order=newest&limit=5").items;
        let mut decisions: BTreeSet<Seq> = admissions.iter().map(|event| event.seq).collect();
        for PreemptionView { seq, preempted, .. } in self.get::<Page<PreemptionView>>("/v1/preemptions?limit=10").items
        {
            self.get::<Explanation>(&format!("/v1/workloads/{}/explain?at={seq}", preempted.workload));
            self.get::<Explanation>(&format!("/v1/workloads/{}/explain?at={seq}", preempted.by));
            decisions.insert(preempted.decision);
        }
        for id in decisions {
            self.get::<DecisionView>(&format!("/v1/decisions/{id}"));
            self.get::<Replay>(&format!("/v1/decisions/{id}/replay?all=true"));
        }
    }

    /// Whether some address that was read fits a route such as `/v1/pools/{name}`.
    fn has_read(&self, route: &str) -> bool {
        let pattern: Vec<&str> = route.split('/').collect();
        self.paths.iter().any(|path| {
            let segments: Vec<&str> = path.split('/').collect();
            segments.len() == pattern.len()
                && segments.iter().zip(&pattern).all(|(segment, wanted)| segment == wanted || wanted.starts_with('{'))
        })
    }
}

/// Two teams with two GPUs each, a priority class, and the example's pool.
fn live_daemon(sandbox: &Sandbox) -> Daemon<'_> {
    let class = json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "WorkloadPriorityClass", "metadata": {"name": "high"}, "value": 100});
    let daemon = sandbox.serve_with(&lab(0, &[("a", 2), ("b", 2)], &[class]));
    daemon.post("/v1/apply", std::fs::read_to_string(project("examples/pool.yaml")).unwrap());
    daemon
}

/// Sends a typed request, and reads its typed answer.
#[track_caller]
fn send<T: DeserializeOwned + Serialize>(api: &Api, method: &str, address: &str, body: impl Serialize) -> T {
    let reply = api.call(method, address, serde_json::to_string(&body).unwrap());
    assert!(matches!(reply.status, 200 | 201), "{method} {address}: {}", reply.text);
    read_as(address, &serde_json::from_str(&reply.text).unwrap())
}

fn with_query(path: &str, query: impl Serialize) -> String {
    format!("{path}?{}", serde_urlencoded::to_string(query).unwrap())
}

#[test]
fn every_route_that_gives_json_has_a_type_that_keeps_all_of_it() {
    let sandbox = Sandbox::new();
    let daemon = live_daemon(&sandbox);
    daemon.named(json!({"name": "team-a", "role": "Submitter", "namespaces": ["a"]}));
    daemon.post("/v1/pools/gateway/samples", json!({"levels": {"batch": {"high": 35, "mean": 30.5}}}));
    daemon.submit(job("a/borrower", 4, json!({})));
    daemon.submit(job("b/owner", 2, json!({})));
    daemon.submit(job("b/too-large", 9, json!({})));
    daemon.submit(job("nowhere/lost", 1, json!({})));

    let reader = TypedReader::read_everything(&daemon);
    for (route, methods) in daemon.get("/openapi.json")["paths"].as_object().unwrap() {
        let gives_json = methods["get"]["responses"]["200"]["content"].get("application/json").is_some();
        assert!(!gives_json || reader.has_read(route), "{route} is not checked");
    }
    let watched = daemon.stream("/v1/workloads/nowhere/lost", &[]).next().unwrap();
    assert!(read_as::<WorkloadView>("a watched workload", &watched).withheld.is_some());
    let refusal = daemon.call("POST", "/v1/workloads", "{}").expect(400);
    assert_eq!(read_as::<ProblemDocument>("an error", &refusal).errors.len(), 3);
}

#[test]
fn the_answers_about_random_histories_fit_their_types() {
    for seed in 0..rounds("FAIRLOG_SEEDS", 6) {
        let sandbox = Sandbox::new();
        let daemon = sandbox.serve_past(&random::scenario(seed, 80));
        assert!(TypedReader::read_everything(&daemon).has_read("/v1/workloads/{namespace}/{name}/explain"));
    }
}

#[test]
fn the_answers_about_the_demo_fit_their_types() {
    let sandbox = Sandbox::new();
    let mut daemon = sandbox.start(sandbox.command(&["demo"]));
    daemon.welcome();
    assert!(TypedReader::read_everything(&daemon).has_read("/v1/decisions/{id}/replay"));
}

#[test]
fn a_gap_in_a_record_of_kueue_has_its_sentence_in_the_api_and_in_the_console() {
    let time = |minute: u32| format!("2026-01-05T10:{minute:02}:00Z");
    let workload = |name: &str, minute: u32| {
        let pod = json!({"containers": [{"name": "main", "resources": {"limits": {GPU: 1}}}]});
        let spec = json!({"queueName": "main", "podSets": [{"name": "main", "count": 1, "template": {"spec": pod}}]});
        let metadata = json!({"namespace": "a", "uid": Uuid::new_v4(), "creationTimestamp": time(minute)});
        merged(kueue("Workload", name, spec), json!({"metadata": metadata}))
    };
    let items = lab(0, &[("a", 2)], &[workload("first", 0), workload("last", 30)]);
    let sandbox = Sandbox::new();
    sandbox.write("dump", json!({"kind": "List", "items": items}).to_string());
    sandbox.run(&["kube", "record", "--from-file", "dump", "--data", "data"]).ok();
    let daemon = sandbox.serve(&["--read-only"]);

    let report: UsageReport = TypedReader::read_everything(&daemon).get("/v1/usage");
    assert!(!report.gaps.is_empty());
    for page in ["/", "/shares", "/preemptions", "/workloads/a/first", "/diff", "/audit", "/usage"] {
        let html = daemon.call("GET", &format!("{page}?at={}", time(10)), "").text;
        let notice = html.split(r#"<p class="notice">"#).nth(1).unwrap_or_else(|| panic!("{page} has no notice"));
        assert!(notice.starts_with(char::is_alphabetic), "{page} has an empty notice");
    }
}

// The requests below name every field, without `..Default::default()`, so that a new field fails to compile here.

#[test]
fn every_field_of_a_request_about_a_workload_takes_effect() {
    let sandbox = Sandbox::new();
    let daemon = live_daemon(&sandbox);
    let uid = Some(Uuid::new_v4());
    let request = SubmitRequest {
        on_lease_expiry: Some(fairlog::model::LeaseExpiry::Requeue),
        name: "w".into(),
        namespace: Some("a".into()),
        queue: "main".into(),
        uid,
        priority: Some(7),
        priority_class_name: Some("high".into()),
        active: Some(true),
        labels: BTreeMap::from([("team".into(), "vision".into())]),
        owner: Some("ada".into()),
        grace_period: Some(Millis::MINUTE),
        lease: Some(Millis::HOUR),
        checkpoint_interval: Some(Millis::MINUTE.times(10)),
        max_run_time: Some(Millis::HOUR),
        pod_sets: vec![PodSetRequest {
            count: Some(2),
            min_count: Some(1),
            requests: BTreeMap::from([(GPU.into(), "1".into())]),
            node_selector: BTreeMap::from([("zone".into(), "north".into())]),
        }],
    };
    let submitted: WorkloadView = send(&daemon, "POST", "/v1/workloads", &request);
    let answer = serde_json::to_value(&submitted).unwrap();
    for (field, value) in json!(request.pod_sets[0]).as_object().unwrap() {
        assert_eq!(answer["podSets"][0][field], *value, "{field}");
    }
    for (field, value) in json!(request).as_object().unwrap() {
        assert!(field == "podSets" || answer[field] == *value, "{field} is {}", answer[field]);
    }

    let path = "/v1/workloads/a/w";
    let precondition = Precondition { uid, attempt: Some(submitted.attempt) };
    let query = WorkloadQuery { at: Some(When::Ago(Millis::ZERO)), watch: Some(false) };
    assert_eq!(daemon.get(&with_query(path, query))["phase"], "Admitted");
    assert_eq!(daemon.post(&with_query(&format!("{path}/renew"), RenewQuery { uid }), "")["phase"], "Admitted");
    let saved: WorkloadView = send(&daemon, "POST", &format!("{path}/checkpoint"), precondition);
    assert!(saved.checkpointed_at.is_some());
    let patch = PatchRequest { precondition, priority: Some(9), active: Some(false) };
    let evicted: WorkloadView = send(&daemon, "PATCH", path, patch);
    assert_eq!((evicted.priority, evicted.phase), (9, Phase::Stopping));
    assert_eq!(daemon.post(&with_query(&format!("{path}/release"), precondition), "")["phase"], "Pending");
    let finish = FinishRequest { precondition, outcome: Some(Outcome::Failed) };
    let finished: WorkloadView = send(&daemon, "POST", &format!("{path}/finish"), finish);
    assert_eq!(finished.outcome, Some(Outcome::Failed));
}

#[test]
fn every_field_of_a_request_about_objects_tokens_and_pools_takes_effect() {
    let sandbox = Sandbox::new();
    let daemon = live_daemon(&sandbox);

    let query = ApplyQuery { message: Some("a note".into()), prune: Some(true), dry_run: Some(true) };
    let tried: Applied = send(&daemon, "POST", &with_query("/v1/apply", query), fair());
    assert!(tried.dry_run && tried.objects.iter().any(|object| object.action == ChangeKind::Deleted));
    let path = "/v1/objects/LocalQueue/main";
    let query = ObjectQuery { namespace: Some("a".into()), at: Some(When::Ago(Millis::ZERO)) };
    assert_eq!(daemon.get(&with_query(path, query))["metadata"]["namespace"], "a");
    let query = DeleteQuery { namespace: Some("a".into()), message: Some("a note".into()), dry_run: Some(false) };
    let deleted = daemon.call("DELETE", &with_query(path, query), "").expect(200);
    assert_eq!(read_as::<Applied>(path, &deleted).objects[0].object.to_string(), "LocalQueue/a/main");

    let request = TokenRequest {
        name: "team-a".into(),
        role: Role::Submitter,
        namespaces: vec!["a".into()],
        max_priority: Some(5),
        max_grace_period: Some(Millis::MINUTE),
    };
    let token: TokenView = send(&daemon, "POST", "/v1/tokens", &request);
    let bounds = json!({"namespaces": ["a"], "maxPriority": 5, "maxGracePeriod": "1m"});
    assert_eq!(json!(token.grant), json!({"name": "team-a", "role": "Submitter", "bounds": bounds}));

    let demand = LevelDemand { high: 35.0, mean: 30.5, stdev: 2.0 };
    let sample = DemandSample { levels: BTreeMap::from([("batch".into(), demand)]) };
    let pool: PoolView = send(&daemon, "POST", "/v1/pools/gateway/samples", sample);
    assert!(pool.levels.iter().any(|level| level.demand == demand));
}

#[test]
fn every_field_of_a_what_if_is_accepted() {
    let sandbox = Sandbox::new();
    let daemon = live_daemon(&sandbox);
    let start = daemon.get("/v1/log")["seq"].as_u64().unwrap();
    let change_quota = |name| daemon.post("/v1/apply", queue(name, 3, json!({})))["seq"].as_u64().unwrap();
    let changes = [change_quota("a"), change_quota("b")];
    // `restart` and `checkpoint` exclude each other.
    for (restart, checkpoint) in [(true, None), (false, Some(Span(Millis::HOUR)))] {
        let own_changes = WhatIfChanges {
            changes: vec![queue("b", 4, json!({}))],
            without: vec![changes[1]],
            built_in: Some("historical".into()),
            weights: [("a".into(), "2".parse().unwrap())].into(),
        };
        let body = WhatIfBody {
            from: Some(When::Seq(Seq(start))),
            to: Some(When::Ago(Millis::ZERO)),
            common: WhatIfChanges {
                changes: vec![fair()],
                without: vec![changes[0]],
                built_in: Some("fifo".into()),
                weights: [("b".into(), "2".parse().unwrap())].into(),
            },
            policies: vec![WhatIfPolicy { name: "larger".into(), changes: own_changes }],
            restart: Some(restart),
            checkpoint,
            restart_cost: Some(Span(Millis::MINUTE)),
        };
        let answer: WhatIfAnswer = send(&daemon, "POST", "/v1/whatif", body);
        assert_eq!(answer.policies[0].summary.name, "larger");
        assert!(answer.warnings.is_empty(), "{:?}", answer.warnings);
    }
}

#[test]
fn no_schema_forbids_the_fields_of_another_that_includes_it() {
    let schemas = json!(fairlog::http::openapi())["components"]["schemas"].take();
    for (name, schema) in schemas.as_object().unwrap() {
        for reference in schema["allOf"].as_array().into_iter().flatten().filter_map(|part| part["$ref"].as_str()) {
            let included = reference.rsplit('/').next().unwrap();
            assert_ne!(schemas[included]["additionalProperties"], false, "{included} in {name}");
        }
    }
}
