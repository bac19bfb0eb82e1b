//! The console in Chromium.

use serde_json::{Value, json};

use super::PAGES;
use crate::support::{browser::Browser, *};

const CHART: &str = "//*[@class='plot']";

fn signed_in(sandbox: &Sandbox, daemon: &Daemon<'_>) -> Browser {
    let browser = Browser::start(sandbox);
    browser.open(&format!("{}/login#{}", daemon.url, daemon.token));
    browser.sees(&["Overview"]);
    browser
}

fn texts(browser: &Browser, selector: &str) -> Value {
    browser.evaluate(&format!("[...document.querySelectorAll({selector:?})].map(element => element.innerText)"))
}

#[test]
#[ignore = "needs Chromium"]
fn the_demos_incident_leads_from_the_overview_to_the_change_and_the_what_if() {
    let sandbox = Sandbox::new();
    let mut daemon = sandbox.start(sandbox.command(&["demo"]));
    let (welcome, browser) = (daemon.welcome(), Browser::start(&sandbox));
    browser.open(welcome.split_whitespace().find(|word| word.contains("/login#")).unwrap());
    browser.sees(&["Live", "Cohorts and queues", "gitops-pipeline"]);
    assert_eq!(browser.address(), format!("{}/", daemon.url));

    browser.click("//tr[contains(., 'gitops-pipeline')]//a[@class='time']");
    browser.sees(&["The past", "▲ over", "Latest preemptions"]);
    browser.click("//h2[.='Latest preemptions']/following::a[starts-with(., 'Decision')]");
    browser.sees(&["The past", "The replay matches", "Shares compared", "taken"]);
    browser.click("//h2[.='Victims']/following::a");
    browser.sees(&["is Stopping", "gitops-pipeline changed Cohort/research: spec.fairSharing.weight from 2 to 0.2"]);
    browser.click("//a[.='What if not?']");
    browser.sees(&["There would have been", "instead of", "simulated", "what-if"]);
    let figures =
        browser.evaluate("[...document.querySelectorAll('.lead')].at(-1).innerText.match(/\\d+/g).map(Number)");
    assert!(figures[0].as_u64().unwrap() + 10 < figures[1].as_u64().unwrap(), "{figures}");
    let is_under_the_bar = "[...document.querySelectorAll('main a')].reverse().some(link => (link.focus(), \
        link.getBoundingClientRect().top < document.getElementById('time').getBoundingClientRect().bottom))";
    assert_eq!(browser.evaluate(is_under_the_bar), false);
    browser.has_no_errors();

    browser.open(&format!("{}/audit", daemon.url));
    let by_uid =
        "[...document.querySelectorAll('main a[href^=\"/workloads/\"]')].map(link => link.search.includes('uid='))";
    let links = browser.evaluate(by_uid);
    assert!(links[0] == true && links.as_array().unwrap().iter().all(|has_uid| has_uid == true), "{links}");
    let burst = texts(&browser, "#PreemptionBurst [data-title=Finding]")[0]
        .as_str()
        .unwrap()
        .split(" in ")
        .next()
        .unwrap()
        .to_owned();
    browser.click("//a[.='Victims']");
    browser.sees(&["Who preempts whom"]);
    assert_eq!(texts(&browser, "#preemptions .total")[0], burst);

    browser.open(&format!("{}/shares", daemon.url));
    browser.mouse(CHART, 0, None);
    browser.sees(&["vision: ", "The highest from"]);
    browser.mouse(CHART, -100, Some(100));
    eventually("it zooms", || browser.address().contains("from=") && browser.address().contains("to="));
    browser.sees(&["Live"]);
    browser.mouse(CHART, 0, Some(0));
    browser.sees(&["The past"]);
    for (xpath, keys) in [
        ("//body", "]"),
        ("//body", "["),
        ("//*[@id='scrub']", "\u{e012}"),
        ("//input[@name='at' and @data-key]", "\u{e009}a\u{e000}3d ago\n"),
    ] {
        let before = browser.address();
        browser.type_in(xpath, keys);
        eventually(&format!("{keys:?} goes to another moment"), || {
            ![before.clone(), String::new()].contains(&browser.address())
        });
        browser.sees(&["The past"]);
    }
    browser.type_in("//body", "l");
    browser.sees(&["Live"]);
    browser.type_in("//header//input[@type='search']", "train-154\n");
    browser.sees(&["vision/train-1542"]);

    daemon.cli(&["apply", "-f", project("examples/pool.yaml").to_str().unwrap()]).ok();
    browser.post("/window/rect", json!({"width": 400, "height": 800}));
    for page in PAGES {
        browser.open(&format!("{}{page}", daemon.url));
        assert_eq!(
            browser.evaluate("document.documentElement.scrollWidth <= innerWidth && !!document.querySelector('h1')"),
            true,
            "{page}"
        );
        let fits = "[...document.querySelectorAll('.scroll:has(.stacks)')].every(table => table.scrollWidth <= table.clientWidth)";
        assert_eq!(browser.evaluate(fits), true, "{page}");
        assert_eq!(browser.evaluate("document.querySelector('main').offsetTop <= innerHeight / 5"), true, "{page}");
    }
    browser.has_no_errors();
}

#[test]
#[ignore = "needs Chromium"]
fn live_pages_follow_the_log_and_say_when_their_session_has_ended() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("vision", 2), ("search", 2)], &[]));
    let browser = signed_in(&sandbox, &daemon);
    let open = |address: &str| browser.open(&format!("{}{address}", daemon.url));
    daemon.submit(job("vision/big", 4, json!({"gracePeriod": "1h"})));
    daemon.submit(job("search/small", 2, json!({})));

    open("/");
    assert_eq!(texts(&browser, ".cards .big").as_array().unwrap()[1..], ["0", "1", "1"]);
    let of_the_cohort = |title: &str| texts(&browser, &format!("#queues [data-title={title}]"))[0].take();
    assert_eq!(["Running", "Stopping", "Waiting"].map(of_the_cohort), ["0", "1", "1"]);
    open("/workloads/search/small");
    browser.sees(&["● Live", "is Pending"]);
    daemon.post("/v1/workloads/vision/big/release", "");
    browser.sees(&["● Live", "is Admitted"]);

    daemon.submit(job("search/borrower", 2, json!({})));
    open("/?queues.q=vision");
    browser.sees(&["1 found among 3 rows", "1 workload of 1 queue would go"]);
    browser.click("//button[@id='theme']");
    daemon.post("/v1/workloads/search/borrower/finish", "");
    browser.sees(&["● Live", "No queue is borrowing"]);

    daemon.post("/v1/apply", json!([queue("gone", 0, json!({})), pool()]));
    let existed = daemon.get("/v1/log")["seq"].take();
    for object in ["ClusterQueue/gone", "ConcurrencyPool/gateway"] {
        daemon.call("DELETE", &format!("/v1/objects/{object}"), "").expect(200);
    }
    open(&format!("/shares?node=gone&at={existed}"));
    browser.sees(&["Weighted share", "gone"]);
    open(&format!("/pools?at={existed}"));
    browser.sees(&["Pool gateway", "peak demand"]);
    open("/audit");
    browser.sees(&["As of"]);

    open("/");
    browser.evaluate("void fetch('/logout', {method: 'POST'})");
    browser.sees(&["Your session has ended"]);
    browser.has_no_errors();
}

fn pool() -> Value {
    json!({"apiVersion": "fairlog.dev/v1", "kind": "ConcurrencyPool", "metadata": {"name": "gateway"},
        "spec": {"seats": 40, "levels": [{"name": "batch", "nominalConcurrencyShares": 10}]}})
}

/// `vision/train` is preempted, ends, and is submitted again by somebody else.
fn past() -> Value {
    let train = |owner| job("vision/train", 4, json!({"owner": owner, "gracePeriod": "0s"}));
    let mut steps = vec![
        json!({"at": "0s", "apply": lab(0, &[("vision", 2), ("search", 2)], &[fair()])}),
        json!({"at": "10m", "apply": [queue("search", 2, json!({"fairSharing": {"weight": 2}}))]}),
        json!({"at": "1h", "submit": [train("user-1")]}),
        json!({"at": "2h", "submit": [job("search/index", 2, json!({}))]}),
        json!({"at": "3h", "finish": ["vision/train", "search/index"]}),
        json!({"at": "4h", "submit": [train("user-2")]}),
        json!({"at": "5h", "apply": [pool()]}),
    ];
    let later_change = |n| json!({"at": format!("{n}d"), "apply": [local_queue("search", "search", json!({"fairSharing": {"weight": n + 1}}))]});
    steps.extend((1..14).map(later_change));
    json!({"start": "2026-03-01T00:00:00Z", "steps": steps})
}

#[test]
#[ignore = "needs Chromium"]
fn links_filters_and_permalinks_lead_to_what_they_name() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&past());
    let browser = signed_in(&sandbox, &daemon);
    let open = |address: &str| browser.open(&format!("{}{address}", daemon.url));
    browser.sees(&["End of the log", "2026-03-01 00:00:00 to 2026-03-14 00:00:00"]);

    let decision = daemon.get("/v1/preemptions")["items"][0]["decision"].take();
    for page in
        ["/preemptions?workload=train", &format!("/decisions/{decision}"), "/preemptions?at=2026-03-01T00:30:00Z"]
    {
        open(page);
        browser.click("//main//a[.='vision/train']");
        browser.sees(&["Owner: user-1", "Other jobs of this name", "user-2"]);
        assert!(browser.evaluate("document.title").as_str().unwrap().starts_with("vision/train"));
    }
    browser.sees(&["It was submitted after the chosen moment"]);

    for (page, field, fault) in [
        ("/preemptions?queue=vison", "queue", "no such queue"),
        ("/workloads?queue=vison", "queue", "no such queue"),
        ("/usage?from=noonish", "from", "is not a moment"),
        ("/?tz=Mars", "tz", "Mars"),
    ] {
        open(page);
        says(&texts(&browser, &format!("[name={field}] + .fault")).to_string(), &[fault]);
        browser.sees(&["What if", "Permalink"]);
    }

    open("/preemptions?tz=Asia/Tokyo&from=2026-03-01 10:59");
    browser.sees(&["2026-03-01 11:00:00", "1 preemption"]);
    open("/?to=2026-03-01T01:00:00Z");
    browser.click("//*[name()='text' and @class='change']");
    browser.sees(&["The past", "simulation changed ClusterQueue/search"]);

    let submitted = daemon.get("/v1/events?type=WorkloadSubmitted")["items"].take();
    let span = format!("from={}&to={}", submitted[0]["seq"], submitted[2]["seq"]);
    let diff = daemon.get(&format!("/v1/diff?{span}"));
    let counts = ["admitted", "preempted", "finished"].map(|kind| diff[kind]["count"].to_string());
    open(&format!("/diff?{span}"));
    assert_eq!(texts(&browser, ".cards .big"), json!(counts));
    browser.click("//a[.='Permalink']");
    browser.sees(&["The past"]);
    assert_eq!(texts(&browser, ".cards .big"), json!(counts));
    says(&browser.address(), &["resource=nvidia.com/gpu"]);
    browser.click("//nav/a[.='Usage']");
    browser.sees(&["Unused"]);
    let used = daemon.get(&format!("/v1/usage?{span}"))["total"]["resources"][GPU]["usedHours"].as_f64().unwrap();
    assert_eq!(texts(&browser, "tfoot [data-title=Used]")[0].as_str().unwrap().parse::<f64>().unwrap(), used);
}

#[test]
#[ignore = "needs Chromium"]
fn a_tooltip_gives_the_time_that_its_values_are_of() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&past());
    let browser = signed_in(&sandbox, &daemon);
    let tooltip = |address: &str, chart: usize| {
        browser.open(&format!("{}{address}", daemon.url));
        browser.mouse(&format!("({CHART})[{chart}]"), 1, None);
        browser.sees(&["2026"]);
        texts(&browser, "#tip")[0].as_str().unwrap().to_owned()
    };
    // The job starts in the very middle of this range.
    let around_the_start = "/shares?node=vision&from=2026-03-01T00:00:00Z&to=2026-03-01T02:00:00Z";
    let usage = tooltip(around_the_start, 2);
    let time = usage.strip_prefix("At ").unwrap()[..19].replace(' ', "T");
    let then = daemon.get(&format!("/v1/queues/vision?at={time}.999Z"))["usage"][GPU].as_u64().unwrap_or(0);
    says(&usage, &[&format!("vision: {then}")]);
    says(&tooltip(around_the_start, 1), &["The highest from 2026-03-01 00:5"]);

    let of_pool = tooltip("/pools?at=2026-03-01T05:30:00Z&from=2026-03-01T05:00:00Z&to=2026-03-01T05:59:00Z", 1);
    let (of_one_moment, peaks) = of_pool.split_once("The highest from").unwrap();
    says(of_one_moment, &["At 2026-03-01 05:", "demand: 0", "limit: 40"]);
    says(peaks, &["peak demand: 0"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_what_if_keeps_its_question_takes_long_manifests_and_names_what_broke_first() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&past());
    let browser = signed_in(&sandbox, &daemon);
    let ask = |manifests: &str| {
        browser.open(&format!("{}/whatif", daemon.url));
        browser.evaluate(&format!("document.querySelector('textarea').value = {}", json!(manifests)));
        browser.click("//button[.='Play it again']");
        browser.sees(&["Ask another"]);
        texts(&browser, "main")[0].as_str().unwrap().to_owned()
    };
    for (broken, cause) in [
        (json!([queue("vision", 2, json!({"resourceGroups": gpus(&[("a1000", 2)])}))]), "a1000"),
        (json!([queue("vision", 2, json!({"cohortName": "lba"}))]), "lba"),
        (
            json!([
                kueue("Cohort", "lab", json!({"parentName": "top"})),
                kueue("Cohort", "top", json!({"parentName": "lab"}))
            ]),
            "each other's parents",
        ),
    ] {
        let answer = ask(&broken.to_string());
        let before_the_headline = answer.split("There would have been").next().unwrap();
        says(before_the_headline, &["What it changes", cause, "fewer jobs would have started"]);
    }

    let flavor = |n| {
        format!("    apiVersion: kueue.x-k8s.io/v1beta2\n    kind: ResourceFlavor\n    metadata: {{name: spare-{n}}}\n")
    };
    let long = (0..600).map(flavor).collect::<Vec<_>>().join("    ---\n");
    assert!(long.len() > 55_000);
    says(&ask(&long), &["1 to 50 of 600 objects", "No workload would have fared differently"]);
    browser.click("//a[.='Next ›']");
    browser.sees(&["51 to 100 of 600 objects"]);

    browser.open(&format!("{}/diff?changes.q=ClusterQueue/search", daemon.url));
    browser.click("//a[.='What if not?']");
    browser.sees(&["Ask another"]);
    browser.click("//button[.='Play it again']");
    eventually("it is asked again", || browser.address().contains("play=1"));
    browser.sees(&["Ask another"]);
    says(&texts(&browser, "label:has(:checked)").to_string(), &["ClusterQueue/search"]);
}

#[test]
#[ignore = "needs Chromium"]
fn shares_that_round_alike_get_enough_digits() {
    let team = |name, weight| queue(name, 0, json!({"fairSharing": {"weight": weight}}));
    let steps = json!([
        {"at": "0s", "apply": lab(2, &[("vision", 0), ("search", 0)], &[fair()])},
        {"at": "1s", "apply": [team("vision", "8.771"), team("search", "8.772")]},
        {"at": "1m", "submit": [job("vision/first", 2, json!({"gracePeriod": "0s"}))]},
        {"at": "2m", "submit": [job("search/second", 2, json!({}))]},
    ]);
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&json!({"steps": steps}));
    let browser = signed_in(&sandbox, &daemon);
    browser.click("//main//a[starts-with(., 'Decision')]");
    browser.sees(&["has a share of 114, less than the 114.01 that"]);
}
