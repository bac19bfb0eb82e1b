//! The web console.

use serde_json::json;

use crate::support::{browser::Browser, *};

const PAGES: [&str; 9] =
    ["/", "/shares", "/preemptions", "/workloads", "/diff", "/audit", "/usage", "/whatif?play=1", "/pools"];
const CHART: &str = "//*[@class='plot']";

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
        ("/whatif?manifests=kind:+Cohort", 200, "apiVersion: this is required"),
    ] {
        let reply = daemon.call("GET", page, "");
        assert_eq!(reply.status, status, "{page}");
        says(&reply.text, &["<html", cause]);
    }
}

#[test]
fn with_a_thousand_queues_it_shows_the_top_ones_and_finds_the_others() {
    let names: Vec<String> = (0..1000).map(|n| format!("team-{n}")).collect();
    let (sandbox, teams) = (Sandbox::new(), names.iter().map(|name| (name.as_str(), 1)).collect::<Vec<_>>());
    let daemon = sandbox.serve_with(&lab(0, &teams, &[]));
    daemon.submit(job("team-777/big", 50, json!({})));
    let text = |page: &str| daemon.call("GET", page, "").text;
    says(&text("/"), &["The 40 with the highest shares, of 1001", ">team-777<", "team-777/big"]);
    says(&text("/shares"), &["The 7 that used most, of 1000", "team-777", "others"]);
    assert!(!text("/").contains(">team-999<") && text("/?q=999").contains(">team-999<"));
}

#[test]
#[ignore = "needs Chromium"]
fn in_a_browser_the_demos_incident_leads_from_the_overview_to_the_change_and_the_what_if() {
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
    let figures = browser.evaluate("document.querySelector('.lead').innerText.match(/\\d+/g).map(Number)");
    assert!(figures[0].as_u64().unwrap() + 10 < figures[1].as_u64().unwrap(), "{figures}");
    browser.has_no_errors();

    browser.open(&format!("{}/shares", daemon.url));
    browser.mouse(CHART, 0, None);
    browser.sees(&["vision: "]);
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
    browser.type_in("//input[@type='search']", "train-154\n");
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
    }
    browser.has_no_errors();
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
