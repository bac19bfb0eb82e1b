//! Headless Chromium, driven over WebDriver.

use std::process::{Command, Stdio};

use serde_json::{Value, json};
use ureq::Agent;

use super::{Owned, Sandbox, eventually, free_port};

pub struct Browser {
    agent: Agent,
    session: String,
    _driver: Owned,
}

impl Browser {
    pub fn start(sandbox: &Sandbox) -> Self {
        let (port, config) = (free_port(), Agent::config_builder().http_status_as_error(false).proxy(None));
        let driver = Command::new("chromedriver").arg(format!("--port={port}")).stdout(Stdio::null()).spawn();
        let (driver, agent) = (Owned(driver.expect("chromedriver must be on the PATH")), Agent::from(config.build()));
        eventually("chromedriver is up", || agent.get(format!("http://127.0.0.1:{port}/status")).call().is_ok());
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --window-size=1280,900";
        let mut flags: Vec<String> = flags.split(' ').map(Into::into).collect();
        flags.push(format!("--user-data-dir={}", sandbox.path("chromium").display()));
        flags.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));
        let mut browser = Self { agent, session: format!("http://127.0.0.1:{port}/session"), _driver: driver };
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "WARNING"}});
        let id = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}))["sessionId"].take();
        browser.session += &format!("/{}", id.as_str().unwrap());
        browser
    }

    fn try_post(&self, path: &str, body: Value) -> Result<Value, Value> {
        let mut reply = self.agent.post(format!("{}{path}", self.session)).send(body.to_string()).unwrap();
        let value = serde_json::from_reader::<_, Value>(reply.body_mut().as_reader()).unwrap()["value"].take();
        if reply.status() == 200 { Ok(value) } else { Err(value) }
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.try_post(path, body).unwrap()
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({"url": url}));
    }

    /// `null` while a page is being left.
    pub fn evaluate(&self, expression: &str) -> Value {
        self.try_post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
            .unwrap_or_default()
    }

    pub fn address(&self) -> String {
        self.evaluate("location.href").as_str().unwrap_or_default().into()
    }

    /// Waits for a page that says all of this.
    #[track_caller]
    pub fn sees(&self, parts: &[&str]) {
        eventually(&format!("a page says {parts:?}"), || {
            let text = self.evaluate("document.readyState == 'complete' && document.body.innerText");
            parts.iter().all(|part| text.as_str().is_some_and(|text| text.contains(part)))
        });
    }

    #[track_caller]
    fn find(&self, xpath: &str) -> Value {
        self.post("/element", json!({"using": "xpath", "value": xpath}))
    }

    #[track_caller]
    fn act_on(&self, xpath: &str, action: &str, body: Value) {
        let element = self.find(xpath);
        // The time control stays at the top, where it would be in the way.
        self.post(
            "/execute/sync",
            json!({"script": "arguments[0].scrollIntoView({block: 'center'})", "args": [element]}),
        );
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{id}/{action}"), body);
    }

    #[track_caller]
    pub fn click(&self, xpath: &str) {
        self.act_on(xpath, "click", json!({}));
    }

    #[track_caller]
    pub fn type_in(&self, xpath: &str, text: &str) {
        self.act_on(xpath, "value", json!({"text": text}));
    }

    /// Moves the mouse to pixels right of an element's middle. With a second place, it presses, goes there and lets go.
    #[track_caller]
    pub fn mouse(&self, xpath: &str, from: i32, to: Option<i32>) {
        let at = |x| json!({"type": "pointerMove", "origin": self.find(xpath), "x": x, "y": 0});
        let drag = to
            .map(|to| [json!({"type": "pointerDown", "button": 0}), at(to), json!({"type": "pointerUp", "button": 0})]);
        let actions: Vec<Value> = [at(from)].into_iter().chain(drag.into_iter().flatten()).collect();
        self.post("/actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}));
    }

    #[track_caller]
    pub fn has_no_errors(&self) {
        assert_eq!(self.post("/se/log", json!({"type": "browser"})), json!([]));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.agent.delete(&self.session).call();
    }
}
