//! Controls `faults.c`, the library that makes a daemon's calls to the system fail or wait.

use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use super::{Ran, Sandbox, eventually, project};

/// Builds the library.
pub fn shim(sandbox: &Sandbox) -> PathBuf {
    let (library, mut cc) = (sandbox.path("faults.so"), Command::new("cc"));
    cc.args(["-shared", "-fPIC", "-Wall", "-Werror"]).arg(project("tests/it/support/faults.c"));
    Ran(cc.args(["-ldl", "-o"]).arg(&library).output().unwrap()).ok();
    library
}

/// Some of a daemon's calls wait until this is dropped.
pub struct Stall(PathBuf);

impl Stall {
    pub fn await_calls(&self, count: u64) {
        let waiting = || fs::metadata(self.0.with_extension("waiting")).map_or(0, |file| file.len());
        eventually("the calls wait", || waiting() >= count);
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
        let _ = fs::remove_file(self.0.with_extension("waiting"));
    }
}

impl Sandbox {
    /// A command on which the methods below have an effect.
    pub fn command_with_faults(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(arguments);
        command.env("LD_PRELOAD", shim(self));
        command.env("FAULT_CLOCK", self.path("clock")).env("FAULT_STALL", self.path("stall"));
        command
    }

    pub fn move_wall_clock(&self, seconds: i64) {
        symlink(seconds.to_string(), self.path("clock")).unwrap();
    }

    /// Holds up each `read`, `write` or `fdatasync` of the files whose names have this ending.
    pub fn stall(&self, call: &str, ending: &str) -> Stall {
        symlink(format!("{call}:{ending}"), self.path("stall")).unwrap();
        Stall(self.path("stall"))
    }
}
