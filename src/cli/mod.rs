//! The commands: a client of the REST API, and those that need no daemon.

mod client;
mod copies;
mod demo;
mod files;
mod get;
mod kube;
mod log;
mod objects;
mod output;
mod pools;
mod review;
mod run;
mod serve;
mod shares;
mod simulate;
mod summary;
mod tokens;
mod usage;
mod verify;
mod whatif;
mod workloads;

use std::{io, process::ExitCode};

use clap::{Parser, Subcommand};

/// A fair-share scheduler for shared GPU and batch clusters that remembers.
#[derive(Parser)]
#[command(version, after_help = "Begin with `fairlog demo`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: client::Connection,
}

#[derive(Subcommand)]
enum Command {
    /// Play an example week with an incident in it, then go on as a live daemon
    Demo(demo::Demo),
    /// Run the daemon
    Serve(serve::Serve),
    /// Work with a Kubernetes cluster
    #[command(subcommand)]
    Kube(kube::Kube),
    /// Play a scenario or a job trace in virtual time
    Simulate(Box<simulate::Simulate>),
    /// Check manifests without a daemon
    Validate(objects::Validate),
    /// Apply manifests, all or none
    Apply(objects::Apply),
    /// Delete an object, or withdraw a workload
    Delete(objects::Delete),
    /// Run a command once it has quota, and stop it when it is preempted
    Run(Box<run::Run>),
    /// Kills its process group unless `run` keeps telling it to wait
    #[command(hide = true)]
    RunGuard,
    /// Submit a workload
    Submit(Box<workloads::Submit>),
    /// End a workload
    Finish(workloads::Finish),
    /// Give an evicted workload's quota back, once it has stopped
    Release(workloads::Release),
    /// Report that a running workload has just saved its work
    Checkpoint(workloads::Checkpoint),
    /// Change a workload's priority, or whether it is active
    Patch(workloads::Patch),
    /// Show workloads, queues, cohorts, pools, other objects, a decision or the whole state
    Get(get::Get),
    /// Show shares, at one moment or over time
    Shares(shares::Shares),
    /// List preemptions, with their evidence
    Preemptions(log::Preemptions),
    /// List the events of the log, or follow it
    Events(log::Events),
    /// Report one period's demand to a concurrency pool, and show its new limits
    Sample(pools::Sample),
    /// Tell a workload's story: why it waits, or why it was preempted
    Explain(review::Explain),
    /// Decide a past decision again, step by step
    Replay(review::Replay),
    /// Compare two moments
    Diff(review::Diff),
    /// Check that the guarantees held over a span
    Audit(review::Audit),
    /// Report what each team got beside what it pays for
    Usage(usage::Usage),
    /// Play a span again under other manifests, or without a recorded change
    Whatif(whatif::WhatIf),
    /// Check that a log is whole, and replays the same
    Verify(verify::Verify),
    /// Create, list and revoke named tokens
    #[command(subcommand)]
    Token(tokens::Token),
    /// Save the log and the named tokens in one file
    Backup(copies::Backup),
    /// Make a store from a backup
    Restore(copies::Import),
    /// Print the log as JSON Lines, without tokens
    Export(copies::Export),
    /// Make a store from an export
    Import(copies::Import),
    /// Copy the intact part of a damaged store into a new one, and say what is missing
    Salvage(copies::Salvage),
}

pub fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(status) => status,
        // Whoever reads our output has seen enough, as `head` does.
        Err(error) if error.chain().any(is_broken_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            format!("{error:#}").lines().for_each(|line| output::note("error", line));
            ExitCode::FAILURE
        }
    }
}

fn is_broken_pipe(error: &(dyn std::error::Error + 'static)) -> bool {
    let io = match error.downcast_ref() {
        Some(crate::simulate::SimulateError::Output(io)) => Some(io),
        _ => error.downcast_ref::<io::Error>(),
    };
    io.is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe)
}

fn run(Cli { command, connection }: Cli) -> anyhow::Result<ExitCode> {
    // Every file that fairlog or sled makes is private to its owner. A user's command keeps the user's mask.
    if !matches!(command, Command::Run(_)) {
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    }
    #[expect(deprecated, reason = "the other provider takes minutes to build, and more than a Rust toolchain")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = || connection.connect();
    match command {
        Command::Demo(demo) => demo.run(),
        Command::Serve(serve) => serve.run(&connection),
        Command::Kube(kube) => kube.run(&connection),
        Command::Simulate(simulate) => simulate.run(),
        Command::Validate(validate) => validate.run(),
        Command::Apply(apply) => apply.run(&client()?),
        Command::Delete(delete) => delete.run(&client()?),
        Command::Submit(submit) => submit.run(&client()?),
        Command::Finish(finish) => finish.run(&client()?),
        Command::Release(release) => release.run(&client()?),
        Command::Checkpoint(checkpoint) => checkpoint.run(&client()?),
        Command::Patch(patch) => patch.run(&client()?),
        Command::Get(get) => get.run(&client()?),
        Command::Shares(shares) => shares.run(&client()?),
        Command::Preemptions(preemptions) => preemptions.run(&client()?),
        Command::Events(events) => events.run(&client()?),
        Command::Sample(sample) => sample.run(&client()?),
        Command::Explain(explain) => explain.run(&client()?),
        Command::Replay(replay) => replay.run(&client()?),
        Command::Diff(diff) => diff.run(&client()?),
        Command::Audit(audit) => audit.run(&client()?),
        Command::Usage(usage) => usage.run(&client()?),
        Command::Whatif(whatif) => whatif.run(&client()?),
        Command::Token(token) => token.run(&client()?),
        Command::Backup(backup) => backup.run(&connection),
        Command::Restore(restore) => restore.run(true),
        Command::Export(export) => export.run(&connection),
        Command::Import(import) => import.run(false),
        Command::RunGuard => run::guard(),
        Command::Run(run) => return Ok(run.run(&connection)),
        Command::Salvage(salvage) => return salvage.run(),
        Command::Verify(verify) => return verify.run(&connection),
    }
    .map(|()| ExitCode::SUCCESS)
}
