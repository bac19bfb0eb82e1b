//! Concurrency pools.

#[path = "../../examples/gateway/seats.rs"]
mod gateway;

use std::{collections::BTreeMap, io::Write, net::TcpStream, sync::Arc, thread, time::Duration};

use fairlog::{
    model::{LevelDemand, LevelName, LevelTerms, PoolLevel, PoolRule, Time},
    pools::{LevelAllocation, LevelState, PoolAllocation, PoolState},
};
use serde_json::{Value, json};

use crate::{properties::seeds, support::*};

fn pool(spec: Value) -> Value {
    json!({"apiVersion": "fairlog.dev/v1", "kind": "ConcurrencyPool", "metadata": {"name": "p"}, "spec": spec})
}

fn three_levels(weight_of_b: u32) -> Value {
    pool(
        json!({"seats": 90, "levels": [{"name": "a", "lendablePercent": 100}, {"name": "b", "weight": weight_of_b}, {"name": "c"}]}),
    )
}

fn steady(levels: &[(&str, u32)]) -> Value {
    json!({"levels": levels.iter().map(|(name, seats)| (name.to_string(), json!({"high": seats, "mean": seats}))).collect::<Value>()})
}

fn play_cases(cases: &str) -> usize {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve(&[]);
    for case in cases.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        daemon.post("/v1/apply", &case["pool"]);
        for (sample, expected) in case["samples"].as_array().unwrap().iter().zip(case["expect"].as_array().unwrap()) {
            let limits =
                daemon
                    .post(&format!("/v1/pools/{}/samples", case["pool"]["metadata"]["name"].as_str().unwrap()), sample)
                    ["limits"]
                    .take();
            assert_eq!(limits.as_object().unwrap().len(), expected["unrounded"].as_object().unwrap().len());
            for (level, unrounded) in expected["unrounded"].as_object().unwrap() {
                assert!(
                    (limits[level].as_f64().unwrap() - unrounded.as_f64().unwrap()).abs() <= 0.501,
                    "{}: {level} in {limits}",
                    case["name"]
                );
            }
        }
    }
    says(&daemon.cli(&["verify"]).ok(), &["replay the same"]);
    cases.lines().count()
}

#[test]
fn some_cases_of_the_conformance_suite_get_their_limits() {
    assert_eq!(play_cases(&std::fs::read_to_string(project("tests/pool-cases.jsonl")).unwrap()), 8);
}

fn gunzip(path: &str) -> String {
    std::io::read_to_string(flate2::read::GzDecoder::new(std::fs::File::open(shared(path)).unwrap())).unwrap()
}

#[test]
#[ignore = "needs the conformance cases in ../shared"]
fn all_cases_of_the_conformance_suite_get_their_limits() {
    assert_eq!(play_cases(&gunzip("conformance/pools.jsonl.gz")), 120);
}

#[test]
#[ignore = "needs a real kube-apiserver's files in ../shared"]
fn a_real_api_servers_levels_and_metrics_give_its_own_bounds() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&pool(json!({"seats": 60})));
    assert_eq!(daemon.cli(&["apply", "-f", &shared("apf/priority-levels.yaml")]).stderr(), "");
    let scrapes = (1..=7).map(|n| std::fs::read_to_string(shared(&format!("apf/metrics-{n}.txt"))).unwrap());
    for text in scrapes.chain([gunzip("apf/metrics-whole.txt.gz")]) {
        let levels = daemon.post("/v1/pools/p/samples", &text)["levels"].take();
        assert_eq!(levels.as_array().unwrap().len(), 8);
        for level in levels.as_array().unwrap() {
            let gauge = |name: &str| -> f64 {
                let prefix = format!("apiserver_flowcontrol_{name}{{priority_level={}}} ", level["name"]);
                text.lines().find_map(|line| line.strip_prefix(&prefix)).unwrap().parse().unwrap()
            };
            let gauges =
                ["lower_limit_seats", "nominal_limit_seats", "upper_limit_seats", "demand_seats_average"].map(gauge);
            assert_eq!(
                [&level["min"], &level["nominal"], &level["max"], &level["demand"]["mean"]]
                    .map(|it| it.as_f64().unwrap()),
                gauges,
                "{level}"
            );
        }
    }
}

#[test]
fn a_pool_has_a_past_a_diff_metrics_and_a_what_if() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&three_levels(30));
    let before = daemon.get("/v1/log")["seq"].take();
    let sampled = daemon.post("/v1/pools/p/samples", steady(&[("b", 30), ("c", 30)]));
    assert_eq!((&sampled["limits"], &sampled["rule"]), (&json!({"a": 0, "b": 45, "c": 45}), &json!("PL6")));
    assert_eq!(sampled["loans"], json!([{"from": "a", "to": "b", "seats": 15}, {"from": "a", "to": "c", "seats": 15}]));
    assert_eq!(daemon.get(&format!("/v1/pools/p?at={before}"))["limits"], json!({"a": 30, "b": 30, "c": 30}));
    says(&daemon.cli(&["get", "pools"]).ok(), &["room to borrow", "a 15"]);
    says(&daemon.cli(&["diff", "--from", &before.to_string()]).ok(), &["30 -> 45"]);
    says(&daemon.call("GET", "/metrics", "").text, &["fairlog_pool_limit_seats{pool=\"p\",level=\"b\"} 45"]);

    let answer = daemon.post("/v1/whatif", json!({"from": before, "changes": [three_levels(60)]}));
    assert_eq!(
        [&answer["actual"], &answer["policies"][0]].map(|it| it["pools"]["p"]["b"]["meanLimit"].clone()),
        [45, 50]
    );
    assert_eq!(daemon.post("/v1/whatif", "")["policies"][0]["identical"], true);

    daemon.post("/v1/apply", three_levels(60));
    assert_eq!(daemon.get("/v1/pools/p")["limits"], json!({"a": 0, "b": 50, "c": 40}));
    daemon.post("/v1/pools/p/samples", steady(&[("a", 30)]));
    let last =
        daemon.get("/v1/pools/p/history?step=1h")["series"][1]["points"].as_array().unwrap().last().unwrap().clone();
    assert_eq!([&last["limit"], &last["maxLimit"], &last["maxDemand"]], [30, 50, 30]);
    let now = daemon.get("/v1/pools/p");
    daemon.terminate();
    assert_eq!(sandbox.serve(&[]).get("/v1/pools/p"), now);
}

#[test]
fn a_bad_sample_is_refused_by_name_and_logs_nothing() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&three_levels(30));
    let gauges = |value: &str| {
        ["high_watermark", "average", "stdev"]
            .map(|gauge| format!("apiserver_flowcontrol_demand_seats_{gauge}{{priority_level=\"b\"}} {value}\r\n"))
            .concat()
    };
    for (body, part) in [
        (json!({"levels": {"a": {"high": -1}}}).to_string(), "levels.a.high: \"-1\" is not a number of seats"),
        ("{\"levels\": {\"b\": {\"mean\": NaN}}}".into(), "levels.b.mean"),
        ("{\"levels\": {\"b\": {\"stdev\": 1e999}}}".into(), "levels.b.stdev"),
        (steady(&[("a", 1), ("d", 1)]).to_string(), "has no level d; its levels are a, b, c"),
        (gauges("+Inf"), "high_watermark of \"b\""),
        (gauges("1").repeat(2), "given twice"),
        ("# TYPE up gauge\nup 1\n".into(), "each level needs the gauges"),
    ] {
        daemon.call("POST", "/v1/pools/p/samples", body).refused(400, &[part]);
    }
    daemon.call("POST", "/v1/pools/q/samples", steady(&[])).refused(404, &["ConcurrencyPool/q"]);
    assert_eq!(daemon.get("/v1/events?type=DemandSampled")["items"], json!([]));
    assert_eq!(daemon.post("/v1/pools/p/samples", gauges("7"))["levels"][1]["smoothedDemand"], 14);
}

#[test]
fn priority_levels_take_their_weight_from_a_field_or_an_annotation() {
    let level = |name: &str, more: Value| {
        merged(
            json!({"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "PriorityLevelConfiguration", "metadata": {"name": name}, "spec": {"type": "Limited"}}),
            more,
        )
    };
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&json!([
        pool(json!({"seats": 10})),
        level("a", json!({"spec": {"limited": {"weight": 7, "limitResponse": {"type": "Reject"}}}})),
        level("b", json!({"metadata": {"annotations": {"fairlog.dev/weight": "9"}}})),
        level("c", json!({"spec": {"type": "Exempt"}})),
    ]));
    let levels = daemon.get("/v1/pools/p")["levels"].take();
    assert_eq!((each(&levels, "weight"), each(&levels, "limit")), (json!([7, 9, 30]), json!([5, 5, 0])));
    assert!(!daemon.post("/v1/apply", &daemon.get("/v1/state")["objects"]).to_string().contains("configured"));
    daemon.cli(&["delete", "prioritylevelconfiguration", "a"]).ok();
    assert_eq!(daemon.get("/v1/pools/p")["limits"], json!({"b": 10, "c": 0}));
}

fn random_pool(seed: u64) -> (u32, Vec<PoolLevel>, PoolState) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (seats, mut state) = (rng.u32(1..500), PoolState { sampled_at: Some(Time(0)), ..PoolState::default() });
    let levels = (0..rng.usize(1..9)).map(|n| {
        let (name, exempt) = (LevelName::trusted(format!("l{n}")), n == 1 && rng.bool());
        let high = f64::from(if rng.bool() { rng.u32(..=seats) } else { rng.u32(..3) });
        state.levels.insert(
            name.clone(),
            LevelState { demand: LevelDemand { high, ..LevelDemand::default() }, smoothed: high * 2.0 * rng.f64() },
        );
        let terms = LevelTerms {
            nominal_concurrency_shares: rng.u32(u32::from(n == 0)..100),
            lendable_percent: [0, 33, 50, 100][rng.usize(..4)],
            borrowing_limit_percent: rng.bool().then(|| rng.u32(..200)),
            weight: [1, 10, 30, 1000][rng.usize(..4)],
        };
        PoolLevel { name, exempt, terms }
    });
    (seats, levels.collect(), state)
}

#[test]
fn limits_keep_their_bounds_their_sum_and_their_floors_and_rise_with_weight() {
    let mut rules = BTreeMap::<PoolRule, usize>::new();
    for seed in seeds(20_000) {
        let (seats, levels, state) = random_pool(seed);
        let allocation = PoolAllocation::new(seats, levels.clone(), Some(&state));
        let (limits, limited): (_, Vec<&LevelAllocation>) =
            (allocation.limits(), allocation.levels.iter().filter(|it| !it.level.exempt).collect());
        *rules.entry(allocation.rule).or_default() += 1;
        let sum = |of: &dyn Fn(&LevelAllocation) -> u64| limited.iter().map(|it| of(it)).sum::<u64>() as f64;
        let possible = allocation.left.clamp(sum(&|it| it.min), sum(&|it| it.max));
        assert!((sum(&|it| limits[&it.level.name]) - possible).abs() <= 0.5001 * limited.len() as f64, "seed {seed}");
        let exempt_took_seats = allocation.levels.iter().any(|it| it.level.exempt && it.floor > it.nominal as f64);
        for (place, it) in allocation.levels.iter().enumerate().filter(|(_, it)| !it.level.exempt) {
            let limit = limits[&it.level.name];
            assert!(
                (it.min..=it.max).contains(&limit) && (limit as f64 >= it.floor || exempt_took_seats),
                "seed {seed}"
            );
            let mut heavier = levels.clone();
            heavier[place].terms.weight *= 3;
            assert!(PoolAllocation::new(seats, heavier, Some(&state)).limits()[&it.level.name] >= limit, "seed {seed}");
        }
    }
    assert!(rules.len() == 3 && rules.values().all(|count| *count > 1), "{rules:?}");
}

#[test]
fn through_the_gateway_a_heavy_level_borrows_more_and_an_owner_gets_its_seats_back_in_one_period() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve(&["-f", project("examples/pool.yaml").to_str().unwrap()]);
    let gateway = Arc::new(gateway::Gateway::connect(&daemon.url, "gateway", &daemon.token).unwrap());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let (address, backend) = (
        listener.local_addr().unwrap(),
        axum::Router::new().route("/", axum::routing::get(std::future::pending::<()>)),
    );
    runtime.spawn(axum::serve(listener, gateway.guard(backend)).into_future());

    // A request lasts until its connection is dropped.
    let flood = |level: &str, requests: usize| -> Vec<TcpStream> {
        let send = |mut stream: TcpStream| {
            write!(stream, "GET / HTTP/1.1\r\nhost: x\r\nx-priority-level: {level}\r\n\r\n").map(|()| stream)
        };
        (0..requests).map(|_| TcpStream::connect(address).and_then(send).unwrap()).collect()
    };
    let mut observer = daemon.api.clone();
    (observer.url, observer.token) = (format!("http://{address}"), String::new());
    let settles = |field: &str, wanted: [u64; 3]| {
        let counts =
            || ["interactive", "batch", "backfill"].map(|level| observer.get("/seats")[level][field].as_u64().unwrap());
        assert!(
            (0..2000).any(|_| counts() == wanted || {
                thread::sleep(Duration::from_millis(10));
                false
            }),
            "{field} is {:?}, not {wanted:?}",
            counts()
        );
    };

    let borrowers = (flood("batch", 30), flood("backfill", 30));
    settles("demand", [0, 30, 30]);
    settles("running", [0, 10, 10]);
    // The first period saw the flood rise, so its figures depend on timing. Requests are started afresh after it.
    gateway.report().unwrap();
    let limits = gateway.report().unwrap();
    drop(borrowers);
    settles("demand", [0, 0, 0]);
    let borrowers = (flood("batch", 30), flood("backfill", 30));
    assert!(limits["batch"] >= limits["backfill"] + 10 && limits["batch"] + limits["backfill"] == 40, "{limits:?}");
    settles("running", [0, limits["batch"].min(30), limits["backfill"]]);

    let _owner = flood("interactive", 20);
    settles("demand", [20, 30, 30]);
    assert_eq!(gateway.report().unwrap()["interactive"], 20);
    drop(borrowers);
    settles("demand", [20, 0, 0]);
    let _again = (flood("batch", 30), flood("backfill", 30));
    settles("running", [20, 10, 10]);
}
