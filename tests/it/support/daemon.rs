//! A real daemon on a free loopback port.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    process::{Child, ChildStdout, Command, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use ureq::{Agent, Body, http};

use super::{Ran, Sandbox, postgres::TOKEN};

pub struct Daemon<'a> {
    sandbox: &'a Sandbox,
    child: Child,
    pub stdout: BufReader<ChildStdout>,
    pub api: Api,
}

#[derive(Clone)]
pub struct Api {
    agent: Agent,
    pub url: String,
    pub token: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    /// It is a problem document that says all of this.
    #[track_caller]
    pub fn refused(&self, status: u16, parts: &[&str]) -> Value {
        let problem = self.expect(status);
        assert_eq!(
            (self.headers["content-type"].to_str().unwrap(), &problem["status"]),
            ("application/problem+json", &status.into())
        );
        super::says(problem["detail"].as_str().unwrap(), parts);
        problem
    }
}

impl Sandbox {
    /// On the store in `data`.
    pub fn serve(&self, flags: &[&str]) -> Daemon<'_> {
        self.start(self.command(&[&["serve"], flags].concat()))
    }

    pub fn serve_with(&self, objects: &Value) -> Daemon<'_> {
        self.write("objects.json", objects.to_string()).serve(&["-f", "objects.json"])
    }

    /// Plays a scenario into `data`, and serves that.
    pub fn serve_past(&self, scenario: &Value) -> Daemon<'_> {
        self.write("scenario.json", scenario.to_string()).run(&["simulate", "scenario.json", "--data", "data"]).ok();
        self.serve(&["--read-only"])
    }

    #[track_caller]
    pub fn start(&self, command: Command) -> Daemon<'_> {
        let daemon = self.try_start(command);
        assert!(daemon.url.contains("://"), "{}", daemon.log());
        daemon
    }

    /// Its `url` is empty if it did not come up.
    pub fn try_start(&self, mut command: Command) -> Daemon<'_> {
        for (flag, default) in [("--data", "data"), ("--listen", "127.0.0.1:0")] {
            if command.get_args().all(|argument| argument != flag) {
                command.args([flag, default]);
            }
        }
        command.stdout(Stdio::piped()).stderr(File::create(self.path("log")).unwrap());
        let mut child = command.spawn().unwrap();
        let (mut stdout, mut line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut line).unwrap();
        let url = line.trim().rsplit(' ').next().unwrap().to_owned();
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .timeout_global(Some(Duration::from_secs(120)));
        let signpost = self.path(&format!(".local/state/fairlog/port-{}", url.rsplit(':').next().unwrap()));
        let token = fs::read_to_string(signpost).and_then(fs::read_to_string).unwrap_or_default().trim().into();
        Daemon { sandbox: self, child, stdout, api: Api { agent: config.build().into(), url, token } }
    }
}

impl Api {
    /// With another token, or with none.
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    /// Creates a named token, and calls with it.
    #[track_caller]
    pub fn named(&self, body: Value) -> Self {
        self.with_token(self.call("POST", "/v1/tokens", body).expect(201)["token"].as_str().unwrap())
    }

    pub fn open(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Result<http::Response<Body>, ureq::Error> {
        let mut request = http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        if !self.token.is_empty() {
            request = request.header("authorization", format!("Bearer {}", self.token));
        }
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        // A POST without a length would be chunked, and a server that answers before its last chunk closes the connection.
        if body.is_empty() && !["POST", "PUT", "PATCH"].contains(&method) {
            self.agent.run(request.body(()).unwrap())
        } else {
            self.agent.run(request.body(body).unwrap())
        }
    }

    fn exchange(&self, method: &str, path: &str, body: &str) -> Result<Reply, ureq::Error> {
        let (parts, body) = self.open(method, path, &[], body)?.into_parts();
        Ok(Reply {
            status: parts.status.as_u16(),
            headers: parts.headers,
            text: String::from_utf8_lossy(&body.into_with_config().limit(u64::MAX).read_to_vec()?).into(),
        })
    }

    pub fn try_call(&self, method: &str, path: &str, body: &str) -> Option<Reply> {
        self.exchange(method, path, body).ok()
    }

    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: impl ToString) -> Reply {
        self.exchange(method, path, &body.to_string()).unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, "").expect(200)
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: impl ToString) -> Value {
        self.call("POST", path, body).expect(200)
    }

    #[track_caller]
    pub fn submit(&self, job: Value) -> Value {
        self.call("POST", "/v1/workloads", job).expect(201)
    }

    #[track_caller]
    pub fn phase(&self, key: &str) -> Value {
        self.get(&format!("/v1/workloads/{key}"))["phase"].take()
    }

    /// All items of a list, `limit` at a time. `path` must have a query.
    pub fn all(&self, path: &str, limit: usize) -> Vec<Value> {
        let (mut items, mut next) = (Vec::new(), String::new());
        loop {
            let mut page = self.get(&format!("{path}&limit={limit}&continue={next}"));
            items.append(page["items"].as_array_mut().unwrap());
            match page["continue"].as_str() {
                Some(token) => next = token.into(),
                None => return items,
            }
        }
    }

    pub fn stream(&self, path: &str, headers: &[(&str, &str)]) -> impl Iterator<Item = Value> + use<> {
        let response = self.open("GET", path, &[&[("accept", "text/event-stream")], headers].concat(), "").unwrap();
        assert_eq!(response.status(), 200);
        let lines = BufReader::new(response.into_body().into_reader()).lines().map_while(Result::ok);
        lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok())
    }
}

impl std::ops::Deref for Daemon<'_> {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Daemon<'_> {
    /// The CLI, which must find the token by itself.
    pub fn cli(&self, arguments: &[&str]) -> Ran {
        Ran(self
            .sandbox
            .command(arguments)
            .env("FAIRLOG_SERVER", &self.url)
            .envs((self.token == TOKEN).then_some(("FAIRLOG_TOKEN", TOKEN)))
            .output()
            .unwrap())
    }

    /// What `fairlog demo` prints once it is up.
    pub fn welcome(&mut self) -> String {
        let lines = self.stdout.by_ref().lines().map(Result::unwrap);
        lines.take_while(|line| line != "Ctrl-C stops it.").collect::<Vec<_>>().join("\n")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.sandbox.path("log")).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    #[track_caller]
    pub fn wait(&mut self) -> std::process::ExitStatus {
        let mut status = None;
        super::eventually("the daemon ends", || {
            status = self.child.try_wait().unwrap();
            status.is_some()
        });
        status.unwrap()
    }

    #[track_caller]
    pub fn terminate(mut self) {
        self.signal(Signal::TERM);
        assert!(self.wait().success(), "{}", self.log());
    }
}

/// Dropping it is a SIGKILL.
impl Drop for Daemon<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
