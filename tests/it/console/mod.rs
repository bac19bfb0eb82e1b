//! The web console.

mod in_a_browser;

use serde_json::json;

use crate::support::*;

const PAGES: [&str; 12] = [
    "/",
    "/mine",
    "/shares",
    "/timeline",
    "/preemptions",
    "/lost",
    "/workloads",
    "/diff",
    "/audit",
    "/usage",
    "/whatif?play=1",
    "/pools",
];

#[test]
fn the_console_needs_the_token_and_its_cookie_opens_nothing_else() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve(&[]);
    let stranger = daemon.with_token("");
    for page in PAGES.into_iter().chain(["/decisions/1", "/workloads/a/b"]) {
        let reply = stranger.call("GET", page, "");
        assert!(
            reply.status == 303 && reply.headers["location"].to_str().unwrap().starts_with("/login?next="),
            "{page}"
        );
    }
    let login = |token: &str, next: &str| {
        let form = [("content-type", "application/x-www-form-urlencoded")];
        stranger.open("POST", "/login", &form, &format!("token={token}&next={next}")).unwrap()
    };
    assert_eq!(login("wrong", "/").status(), 401);
    for (next, expected) in
        [("/audit?at=3", "/audit?at=3"), ("//example.com", "/"), ("/%5Cexample.com", "/"), ("http://example.com", "/")]
    {
        assert_eq!(login(&daemon.token, next).headers()["location"], expected);
    }
    let signed_in = login(&daemon.token, "/");
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let status =
        |path: &str, cookie: &str| stranger.open("GET", path, &[("cookie", cookie)], "").unwrap().status().as_u16();
    assert_eq!([status("/", cookie), status("/v1/state", cookie), status("/", &format!("{cookie}0"))], [200, 401, 303]);
    assert!(!cookie.contains(&daemon.token));
    let other_browser = login(&daemon.token, "/");
    let other_cookie = other_browser.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    stranger.open("POST", "/logout", &[("cookie", cookie)], "").unwrap();
    assert_eq!([status("/", cookie), status("/", other_cookie)], [303, 200]);
    let sent_to = stranger.open("GET", "/", &[("cookie", cookie)], "").unwrap().headers()["location"].clone();
    says(&stranger.call("GET", sent_to.to_str().unwrap(), "").text, &["Your session has ended"]);
    for page in PAGES {
        assert_eq!(daemon.call("GET", page, "").status, 200, "{page} of an empty log");
    }
}

#[test]
fn what_users_wrote_stays_text_and_mistakes_get_a_page_that_names_them() {
    let (sandbox, hostile) = (Sandbox::new(), "<script>alert(1)</script>");
    let daemon = sandbox.serve_with(&lab(0, &[("a", 4)], &[]));
    daemon.submit(job("a/x", 1, json!({"owner": hostile})));
    daemon.post(
        &format!("/v1/apply?message={}", hostile.replace('<', "%3C").replace('>', "%3E")),
        queue("a", 5, json!({})),
    );
    for page in ["/", "/diff", "/workloads", "/workloads/a/x", "/whatif", "/workloads?name=%3Cscript%3E"] {
        let reply = daemon.call("GET", page, "");
        assert!(reply.text.contains("&lt;script&gt;") && !reply.text.contains(hostile), "{page}");
        says(reply.headers["content-security-policy"].to_str().unwrap(), &["default-src 'none'", "script-src 'self';"]);
    }
    for (page, status, cause) in [
        ("/?at=noonish", 400, "is not a moment"),
        ("/workloads/a/nope", 404, "no workload a/nope"),
        ("/decisions/1", 404, "is not a decision"),
        ("/whatif?manifests=kind:+Cohort", 400, "apiVersion: this is required"),
    ] {
        let reply = daemon.call("GET", page, "");
        assert_eq!(reply.status, status, "{page}");
        says(&reply.text, &["<html", cause]);
    }
}

/// The rows of a listing's download, without its titles.
fn download(api: &Api, address: &str) -> Vec<Vec<String>> {
    let reply = api.call("GET", address, "");
    assert_eq!(reply.headers["content-type"], "text/csv; charset=utf-8", "{address}: {}", reply.text);
    let mut reader = csv::Reader::from_reader(reply.text.as_bytes());
    reader.records().map(|record| record.unwrap().iter().map(String::from).collect()).collect()
}

#[test]
fn with_hundreds_of_queues_nothing_is_cut_and_those_that_are_owed_come_first() {
    let names: Vec<String> = (0..300).map(|n| format!("team-{n}")).collect();
    let (sandbox, teams) = (Sandbox::new(), names.iter().map(|name| (name.as_str(), 1)).collect::<Vec<_>>());
    let daemon = sandbox.serve_with(&lab(0, &teams, &[]));
    for n in 0..60 {
        daemon.submit(job(&format!("team-{n}/train"), 5, json!({"owner": "=1+1"})));
    }
    daemon.submit(job("team-299/train", 200, json!({})));
    daemon.post("/v1/apply?message=matters", queue("team-7", 1, json!({"fairSharing": {"weight": 2}})));
    let bulk: Vec<_> =
        names.iter().map(|name| local_queue(name, name, json!({"fairSharing": {"weight": 3}}))).collect();
    daemon.post("/v1/apply?message=bulk", json!(bulk));

    let text = |page: &str| daemon.call("GET", page, "").text;
    says(&text("/"), &["1 to 50 of 301 rows", ">team-299<", "matters", "and 297 more objects", "2 changes"]);
    assert!(!text("/").contains(">team-250<") && text("/?queues.q=250").contains(">team-250<"));
    says(&text("/shares"), &["The 7 that used most, of 300", "others"]);
    says(&text("/workloads?name=train&workloads.page=2"), &["51 to 61 of 61 workloads"]);
    says(&text("/diff?changes.q=team-123/"), &["1 found among 2 changes"]);

    let workloads = download(&daemon, "/workloads?csv=workloads&workloads.sort=-Workload");
    assert_eq!((workloads.len(), &*workloads[0][0], &*workloads[1][1]), (61, "team-299/train", "'=1+1"));
    let span = format!("from=0&to={}", daemon.get("/v1/log")["seq"]);
    let usage = download(&daemon, &format!("/usage?{span}&csv=usage&usage.sort=-Used"));
    let exact = daemon.get(&format!("/v1/usage?{span}"))["total"]["resources"][GPU]["usedHours"].as_f64().unwrap();
    assert_eq!((usage.len(), &*usage[0][0], &*usage[300][0]), (301, "team-0", "(all)"));
    assert!((usage[300][2].parse::<f64>().unwrap() - exact).abs() < 1e-6, "{:?} against {exact}", usage[300]);
    assert_eq!(usage[300].last().unwrap(), "false", "the last column says whether the record is incomplete");
}

#[test]
fn lost_work_the_timeline_and_a_teams_own_page_agree_with_the_usage_report() {
    let steps = json!([
        {"at": "0s", "apply": lab(0, &[("vision", 2), ("search", 2)], &[])},
        {"at": "1m", "submit": [job("vision/big", 4, json!({"labels": {"project": "lens"}, "gracePeriod": "0s"}))]},
        {"at": "91m", "submit": [job("search/small", 2, json!({}))]},
        {"at": "2h", "finish": ["search/small"]},
        {"at": "3h", "submit": [job("vision/next", 1, json!({}))]},
    ]);
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_past(&json!({"steps": steps}));
    assert_eq!(daemon.get("/v1/usage")["total"]["resources"][GPU]["unsavedHours"], 6);
    assert_eq!(download(&daemon, "/preemptions?csv=pairs")[0][1..], ["vision", "1"]);
    let preempted = daemon.get("/v1/preemptions")["items"][0]["time"].take();
    let in_tokyo = daemon.call("GET", "/workloads/vision/big?tz=Asia/Tokyo", "").text;
    let after_title = in_tokyo.split_once(&format!("title={preempted}>")).unwrap().1;
    assert_eq!(&after_title[11..19], "10:31:00");
    assert_eq!(download(&daemon, "/lost?csv=queues"), [["vision", "1", "6", "6"]]);
    assert_eq!(
        download(&daemon, "/mine?namespace=vision&csv=costs")[0][1..],
        ["vision/big", "search/small", "5400", "6", "1740"]
    );
    assert_eq!(download(&daemon, "/mine?namespace=vision&csv=waiting")[0][6], "1");
    let runs = download(&daemon, "/timeline?csv=runs");
    let runs: Vec<_> = runs.iter().map(|run| [&*run[0], &run[3], &run[4]].join(" ")).collect();
    assert_eq!(runs, ["vision/big a100 4", "search/small a100 2", "vision/big a100 4"]);
    assert_eq!(download(&daemon, "/usage?label=project&csv=usage&usage.q=lens")[0][..2], ["vision", "lens"]);
}

#[test]
fn a_session_expires_after_twelve_hours() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.start(sandbox.command_with_faults(&["serve", "--data", "data", "--listen", "127.0.0.1:0"]));
    let stranger = daemon.with_token("");
    let signed_in = stranger.open("POST", "/login", &[], &format!("token={}", daemon.token)).unwrap();
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let status = || stranger.open("GET", "/pools", &[("cookie", cookie)], "").unwrap().status();
    assert_eq!(status(), 200);
    sandbox.move_wall_clock(12 * 3600);
    assert_eq!(status(), 303);
}
