//! A daemon on loopback, and an HTTP client that costs far less than the daemon.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::Path,
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

/// The path of the binary.
pub const FAIRLOG: &str = env!("CARGO_BIN_EXE_fairlog");
/// A folder on the project's disk. The usual temporary folder may be in memory, where a sync costs nothing.
pub const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");
const CLOCK_TICKS_PER_SECOND: f64 = 100.0;

/// A running `fairlog serve`. Dropping it sends SIGKILL.
pub struct DaemonProcess {
    child: Child,
    address: String,
}

impl DaemonProcess {
    /// Starts a daemon on the store in `dir`, with the default logging, which goes to a file.
    pub fn start(dir: &Path, flags: &[&str]) -> Result<Self> {
        let mut command = Command::new(FAIRLOG);
        command.args(["serve", "--listen", "127.0.0.1:0", "--data"]).arg(dir).args(flags).env("FAIRLOG_TOKEN", "bench");
        let mut child = command.stdout(Stdio::piped()).stderr(tempfile::tempfile()?).spawn()?;
        let output = BufReader::new(child.stdout.take().context("no output")?);
        let line_with_url = output.lines().next().context("it did not start")??;
        Ok(Self { child, address: line_with_url.rsplit('/').next().unwrap_or_default().into() })
    }

    /// Starts a daemon on a new log, and applies `objects`.
    ///
    /// The log is in the empty PostgreSQL database that `FAIRLOG_BENCH_LOG` names, or else in the embedded store.
    pub fn start_fresh(objects: &Value) -> Result<(Self, TempDir)> {
        let dir = tempfile::tempdir_in(SCRATCH)?;
        let daemon = match std::env::var("FAIRLOG_BENCH_LOG") {
            Ok(url) => Self::start(dir.path(), &[&format!("--log={url}")])?,
            Err(_) => Self::start(dir.path(), &[])?,
        };
        daemon.connect()?.call("POST", "/v1/apply", &objects.to_string())?;
        Ok((daemon, dir))
    }

    /// Opens a new connection.
    pub fn connect(&self) -> Result<HttpConnection> {
        let stream = TcpStream::connect(&self.address)?;
        stream.set_nodelay(true)?;
        Ok(HttpConnection { stream: BufReader::new(stream), body: Vec::new() })
    }

    /// The most resident memory that the daemon has had.
    pub fn peak_megabytes(&self) -> Result<u64> {
        let status = self.read_proc_file("status")?;
        let (_, rest) = status.split_once("VmHWM:").context("no peak")?;
        let kibibytes: u64 = rest.split_whitespace().next().context("no peak")?.parse()?;
        Ok(kibibytes * 1024 / 1_000_000)
    }

    /// The user and system time that the daemon has used.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let stat = self.read_proc_file("stat")?;
        let user_and_system = stat.split(' ').skip(13).take(2);
        let ticks = user_and_system.map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        Ok(ticks / CLOCK_TICKS_PER_SECOND)
    }

    fn read_proc_file(&self, name: &str) -> Result<String> {
        Ok(std::fs::read_to_string(format!("/proc/{}/{name}", self.child.id()))?)
    }
}

impl Drop for DaemonProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// One keep-alive connection to a daemon.
pub struct HttpConnection {
    stream: BufReader<TcpStream>,
    /// The body of the last response.
    body: Vec<u8>,
}

impl HttpConnection {
    /// Sends a request and reads the response, which must be a success.
    pub fn call(&mut self, method: &str, path: &str, body: &str) -> Result<()> {
        let length = body.len();
        let request = format!(
            "{method} {path} HTTP/1.1\r\nhost: bench\r\nauthorization: Bearer bench\r\ncontent-length: {length}\r\n\r\n{body}"
        );
        self.stream.get_mut().write_all(request.as_bytes())?;

        let mut head = String::new();
        let mut content_length = 0;
        while !head.ends_with("\r\n\r\n") {
            let line_start = head.len();
            ensure!(self.stream.read_line(&mut head)? > 0, "the daemon hung up");
            if let Some(value) = head[line_start..].strip_prefix("content-length: ") {
                content_length = value.trim().parse()?;
            }
        }
        self.body.resize(content_length, 0);
        self.stream.read_exact(&mut self.body)?;
        ensure!(head.starts_with("HTTP/1.1 2"), "{path}: {}", String::from_utf8_lossy(&self.body));
        Ok(())
    }

    /// Makes a GET request, without parsing the response.
    pub fn get(&mut self, path: &str) -> Result<()> {
        self.call("GET", path, "")
    }

    /// Makes a GET request, and parses the response.
    pub fn get_json(&mut self, path: &str) -> Result<Value> {
        self.get(path)?;
        Ok(serde_json::from_slice(&self.body)?)
    }

    /// Another handle on the socket, by which a call can be broken off.
    pub fn clone_socket(&self) -> Result<TcpStream> {
        Ok(self.stream.get_ref().try_clone()?)
    }

    /// Follows server-sent events. The request is HTTP/1.0, in which they come without chunks.
    pub fn stream(mut self, path: &str) -> Result<impl Iterator<Item = Value> + use<>> {
        write!(
            self.stream.get_mut(),
            "GET {path} HTTP/1.0\r\nauthorization: Bearer bench\r\naccept: text/event-stream\r\n\r\n"
        )?;
        let lines = self.stream.lines().map_while(Result::ok);
        Ok(lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok()))
    }
}
