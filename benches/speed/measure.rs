//! Timing, a daemon on loopback, and a client that costs far less than the daemon.

use std::{
    fmt,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub const FAIRLOG: &str = env!("CARGO_BIN_EXE_fairlog");
/// On the same disk as the project. The usual temporary folder may be in memory, where a sync costs nothing.
pub const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

pub struct Times(Vec<Duration>);

impl Times {
    pub fn of<T>(rounds: usize, mut work: impl FnMut(usize) -> Result<T>) -> Result<Self> {
        let each = (0..rounds).map(|round| {
            let began = Instant::now();
            work(round).map(|_| began.elapsed())
        });
        each.collect::<Result<Vec<_>>>().map(Self::from)
    }

    pub fn at(&self, percent: usize) -> Duration {
        self.0[(self.0.len() * percent).div_ceil(100) - 1]
    }
}

impl From<Vec<Duration>> for Times {
    fn from(mut times: Vec<Duration>) -> Self {
        times.sort();
        Self(times)
    }
}

impl fmt::Display for Times {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "median {:.2?}, p99 {:.2?}", self.at(50), self.at(99))
    }
}

/// Dropping it is a SIGKILL.
pub struct Daemon {
    child: Child,
    address: String,
}

impl Daemon {
    /// With the default logging, which goes to a file.
    pub fn start(dir: &Path, flags: &[&str]) -> Result<Self> {
        let mut command = Command::new(FAIRLOG);
        command.args(["serve", "--listen", "127.0.0.1:0", "--data"]).arg(dir).args(flags).env("FAIRLOG_TOKEN", "bench");
        let mut child = command.stdout(Stdio::piped()).stderr(tempfile::tempfile()?).spawn()?;
        let line =
            BufReader::new(child.stdout.take().context("no output")?).lines().next().context("it did not start")??;
        Ok(Self { child, address: line.rsplit('/').next().unwrap_or_default().into() })
    }

    pub fn client(&self) -> Result<Client> {
        let stream = TcpStream::connect(&self.address)?;
        stream.set_nodelay(true)?;
        Ok(Client { stream: BufReader::new(stream), body: Vec::new() })
    }

    fn about(&self, file: &str) -> Result<String> {
        Ok(std::fs::read_to_string(format!("/proc/{}/{file}", self.child.id()))?)
    }

    pub fn peak_megabytes(&self) -> Result<u64> {
        let status = self.about("status")?;
        let kibibytes: u64 = status
            .split("VmHWM:")
            .nth(1)
            .and_then(|rest| rest.split_whitespace().next())
            .context("no peak")?
            .parse()?;
        Ok(kibibytes * 1024 / 1_000_000)
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        let ticks = self.about("stat")?.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        Ok(ticks / 100.0)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Client {
    stream: BufReader<TcpStream>,
    body: Vec<u8>,
}

impl Client {
    fn send(&mut self, method: &str, path: &str, body: &str) -> Result<()> {
        let head = format!(
            "{method} {path} HTTP/1.1\r\nhost: bench\r\nauthorization: Bearer bench\r\ncontent-length: {}",
            body.len()
        );
        Ok(self.stream.get_mut().write_all(format!("{head}\r\n\r\n{body}").as_bytes())?)
    }

    pub fn call(&mut self, method: &str, path: &str, body: &str) -> Result<usize> {
        self.send(method, path, body)?;
        let (mut head, mut length) = (String::new(), 0);
        while !head.ends_with("\r\n\r\n") {
            let start = head.len();
            ensure!(self.stream.read_line(&mut head)? > 0, "the daemon hung up");
            length = head[start..].strip_prefix("content-length: ").map_or(Ok(length), |text| text.trim().parse())?;
        }
        self.body.resize(length, 0);
        self.stream.read_exact(&mut self.body)?;
        ensure!(head.starts_with("HTTP/1.1 2"), "{path}: {}", String::from_utf8_lossy(&self.body));
        Ok(length)
    }

    /// Another handle on its connection, by which a call can be broken off.
    pub fn handle(&self) -> Result<TcpStream> {
        Ok(self.stream.get_ref().try_clone()?)
    }

    pub fn get(&mut self, path: &str) -> Result<usize> {
        self.call("GET", path, "")
    }

    pub fn json(&mut self, path: &str) -> Result<Value> {
        self.get(path)?;
        Ok(serde_json::from_slice(&self.body)?)
    }

    /// Server-sent events. In HTTP/1.0 they come without chunks.
    pub fn stream(mut self, path: &str) -> Result<impl Iterator<Item = Value> + use<>> {
        write!(
            self.stream.get_mut(),
            "GET {path} HTTP/1.0\r\nauthorization: Bearer bench\r\naccept: text/event-stream\r\n\r\n"
        )?;
        let lines = self.stream.lines().map_while(Result::ok);
        Ok(lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok()))
    }
}
