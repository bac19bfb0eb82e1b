//! A real PostgreSQL with a password, on loopback and on a socket in its folder.

use std::{
    fs::{self, File},
    os::unix::{fs::chown, process::CommandExt},
    process::{Child, Command},
};

use rustix::process::{Pid, Signal, geteuid, kill_process};

use super::{Daemon, Ran, Sandbox, eventually, free_port};

pub const PASSWORD: &str = "swordfish-7";
pub const TOKEN: &str = "shared-admin";
/// It refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Postgres {
    pub sandbox: Sandbox,
    pub port: u16,
    server: Option<Child>,
}

impl Postgres {
    pub fn start() -> Self {
        let mut it = Self { sandbox: Sandbox::new(), port: free_port(), server: None };
        it.sandbox.write("password", PASSWORD);
        if geteuid().is_root() {
            chown(it.sandbox.path(""), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        it.run("initdb -D pg -U fairlog --auth=scram-sha-256 --pwfile=password --no-sync --locale=C");
        it.resume();
        it
    }

    fn command(&self, line: &str) -> Command {
        let (program, arguments) = line.split_once(' ').unwrap();
        let debian = fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .map(|it| it.unwrap().path().join("bin").join(program));
        let mut command = Command::new(debian.filter(|path| path.exists()).max().unwrap_or(program.into()));
        command.args(arguments.split(' ')).current_dir(self.sandbox.path(""));
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// In its folder, and as its user.
    pub fn run(&self, line: &str) -> String {
        Ran(self.command(line).output().unwrap()).ok()
    }

    pub fn sql(&self, statement: &str) -> String {
        Ran(self.command(&format!("psql -At {} -c", self.url("postgres"))).arg(statement).output().unwrap()).ok()
    }

    pub fn resume(&mut self) {
        let mut command = self.command(&format!("postgres -D pg -h 127.0.0.1 -p {} -k", self.port));
        command.arg(self.sandbox.path(""));
        self.server = Some(command.stderr(File::create(self.sandbox.path("postgres.log")).unwrap()).spawn().unwrap());
        let ask = format!("pg_isready -h 127.0.0.1 -p {}", self.port);
        eventually("PostgreSQL is ready", || self.command(&ask).output().unwrap().status.success());
    }

    /// As in a crash: nothing is written on the way out.
    pub fn halt(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = kill_process(Pid::from_child(&server), Signal::QUIT);
            let _ = server.wait();
        }
    }

    pub fn restart(&mut self) {
        self.halt();
        self.resume();
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://fairlog:{PASSWORD}@127.0.0.1:{}/{database}", self.port)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.halt();
    }
}

impl Sandbox {
    /// With the admin token that daemons on one log have in common.
    pub fn serve_shared(&self, flags: &[&str]) -> Daemon<'_> {
        let mut command = self.command(&[&["serve"], flags].concat());
        command.env("FAIRLOG_TOKEN", TOKEN);
        let mut daemon = self.start(command);
        daemon.api.token = TOKEN.into();
        daemon
    }
}
