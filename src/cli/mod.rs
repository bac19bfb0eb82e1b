//! The `fairlog` program: a client of the REST API, the daemon's entry point, and the commands that need no daemon.
//!
//! - `commands` and `run` hold each command's flags, and carry it out.
//! - `connection`, `flags`, `files` and `policies` read what several commands are given, and `machine` knows the host.
//! - `help` has the examples, the shell completions and the man pages.
//! - `text` words the API's answers, and `output` prints them. `report_file` saves a report.

mod commands;
mod connection;
mod files;
mod flags;
mod help;
mod machine;
mod output;
mod policies;
mod report_file;
mod run;
mod text;

use std::{io, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use commands::{
    get::GetCommand,
    init::InitCommand,
    load::LoadCommand,
    login::{self, LoginCommand},
    objects,
    queue::QueueCommand,
    review,
    sample::SampleCommand,
    serve,
    simulate::SimulateCommand,
    store::{self, NamedTokens},
    tokens::TokenCommand,
    workloads,
};
use connection::ConnectionFlags;

/// A fair-share scheduler for shared GPU and batch clusters that remembers.
#[derive(Parser)]
#[command(version, after_help = "Begin with `fairlog demo`.")]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,
    #[command(flatten)]
    connection: ConnectionFlags,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Play an example week with an incident in it, then go on as a live daemon
    Demo(serve::DemoCommand),
    /// Set up a lab from a short file: its queues, its tokens and a certificate
    Init(InitCommand),
    /// Keep a daemon's address, a token and a certificate for later commands
    Login(LoginCommand),
    /// Forget what `fairlog login` has kept
    Logout,
    /// Run the daemon
    Serve(serve::ServeCommand),
    /// Work with a Kubernetes cluster
    #[command(subcommand)]
    Kube(serve::KubeCommand),
    /// Play a scenario or a job trace in virtual time
    Simulate(Box<SimulateCommand>),
    /// Load a cluster's history as it was recorded, from sacct, SWF or CSV
    Load(Box<LoadCommand>),
    /// Check manifests without a daemon
    Validate(objects::ValidateCommand),
    /// Apply manifests, all or none
    Apply(objects::ApplyCommand),
    /// Delete an object, or withdraw a workload
    Delete(objects::DeleteCommand),
    /// Run a command once it has quota, and stop it when it is preempted
    Run(Box<run::RunCommand>),
    /// Outlives a `run`, to stop its command and to report its outcome
    #[command(hide = true)]
    RunGuard,
    /// Goes on with a `run --detach`
    #[command(hide = true)]
    RunDetached(run::DetachedCommand),
    /// Show the free room, who runs where, and who waits
    Queue(QueueCommand),
    /// Show the output of a command that was run with --detach
    Logs(run::LogsCommand),
    /// Stop workloads for good, after their grace period
    Cancel(workloads::CancelCommand),
    /// Ask for quota for a job that you start yourself. This runs nothing
    Submit(Box<workloads::SubmitCommand>),
    /// End a workload
    Finish(workloads::FinishCommand),
    /// Give an evicted workload's quota back, once it has stopped
    Release(workloads::ReleaseCommand),
    /// Report that a running workload has just saved its work
    Checkpoint(workloads::CheckpointCommand),
    /// Lower the number of a workload's pods, and free their quota
    Resize(workloads::ResizeCommand),
    /// Change a workload's priority, or whether it is active
    Patch(workloads::PatchCommand),
    /// Let one workload go first and take from borrowers, whatever the shares, for some time
    Boost(workloads::BoostCommand),
    /// Keep new work off a flavor, now or from a given time
    Drain(objects::DrainCommand),
    /// Show workloads, queues, cohorts, pools, other objects, a decision or the whole state
    Get(GetCommand),
    /// Show shares, at one moment or over time
    Shares(review::SharesCommand),
    /// List preemptions, with their evidence
    Preemptions(review::PreemptionsCommand),
    /// List the events of the log, or follow it
    Events(review::EventsCommand),
    /// Report one period's demand to a concurrency pool, and show its new limits
    Sample(SampleCommand),
    /// Tell a workload's story: why it waits, or why it was preempted
    Explain(review::ExplainCommand),
    /// Decide a past decision again, step by step
    Replay(review::ReplayCommand),
    /// Compare two moments
    Diff(review::DiffCommand),
    /// Check that the guarantees held over a span
    Audit(review::AuditCommand),
    /// Report what each team got beside what it pays for
    Usage(review::UsageCommand),
    /// Write a report to send, as one HTML file: who got what, who waited, and what other policies would change
    Report(review::ReportCommand),
    /// Play a span again under other manifests, or without a recorded change
    Whatif(review::WhatIfCommand),
    /// Check that a log is whole, and replays the same
    Verify(store::VerifyCommand),
    /// Measure how well estimated starts would have held in a store
    Backtest(store::BacktestCommand),
    /// Create, list and revoke named tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Save the log and the named tokens in one file
    Backup(store::BackupCommand),
    /// Make a store from a backup
    Restore(store::RestoreCommand),
    /// Print the log as JSON Lines, without tokens
    Export(store::ExportCommand),
    /// Make a store from an export
    Import(store::RestoreCommand),
    /// Copy the intact part of a damaged store into a new one, and say what is missing
    Salvage(store::SalvageCommand),
    /// Print the script with which a shell completes fairlog's commands
    Completions(help::CompletionsCommand),
    /// Print the man page, or write those of all commands
    Man(help::ManCommand),
}

/// All commands and flags, with their examples.
fn command_line() -> clap::Command {
    help::with_examples(Cli::command())
}

/// Runs the command that the arguments name, and returns the status with which to exit.
pub fn main() -> ExitCode {
    match run(Cli::from_arg_matches(&command_line().get_matches()).unwrap_or_else(|error| error.exit())) {
        Ok(status) => status,
        // Whoever reads our output has seen enough, as `head` does.
        Err(error) if error.chain().any(is_broken_pipe) => ExitCode::SUCCESS,
        Err(error) => {
            for line in format!("{error:#}").lines() {
                output::note("error", line);
            }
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
    if !matches!(command, CliCommand::Run(_) | CliCommand::RunDetached(_)) {
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    }
    #[expect(deprecated, reason = "the other provider takes minutes to build, and more than a Rust toolchain")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = || connection.client();
    let result = match command {
        CliCommand::Demo(demo) => demo.run(),
        CliCommand::Init(init) => init.run(),
        CliCommand::Login(login) => login.run(&connection),
        CliCommand::Logout => login::logout(),
        CliCommand::Queue(queue) => queue.run(&client()?),
        CliCommand::Logs(logs) => logs.run(&connection),
        CliCommand::Cancel(cancel) => cancel.run(&client()?),
        CliCommand::Completions(completions) => completions.run(command_line()),
        CliCommand::Man(man) => man.run(command_line()),
        CliCommand::Serve(serve) => serve.run(&connection),
        CliCommand::Kube(kube) => kube.run(&connection),
        CliCommand::Simulate(simulate) => simulate.run(),
        CliCommand::Load(load) => load.run(),
        CliCommand::Validate(validate) => validate.run(),
        CliCommand::Apply(apply) => apply.run(&client()?),
        CliCommand::Delete(delete) => delete.run(&client()?),
        CliCommand::Submit(submit) => submit.run(&client()?),
        CliCommand::Finish(finish) => finish.run(&client()?),
        CliCommand::Release(release) => release.run(&client()?),
        CliCommand::Resize(resize) => resize.run(&client()?),
        CliCommand::Checkpoint(checkpoint) => checkpoint.run(&client()?),
        CliCommand::Patch(patch) => patch.run(&client()?),
        CliCommand::Boost(boost) => boost.run(&client()?),
        CliCommand::Drain(drain) => drain.run(&client()?),
        CliCommand::Get(get) => get.run(&client()?),
        CliCommand::Shares(shares) => shares.run(&client()?),
        CliCommand::Preemptions(preemptions) => preemptions.run(&client()?),
        CliCommand::Events(events) => events.run(&client()?),
        CliCommand::Sample(sample) => sample.run(&client()?),
        CliCommand::Explain(explain) => explain.run(&client()?),
        CliCommand::Replay(replay) => replay.run(&client()?),
        CliCommand::Diff(diff) => diff.run(&client()?),
        CliCommand::Audit(audit) => audit.run(&client()?),
        CliCommand::Usage(usage) => usage.run(&client()?),
        CliCommand::Report(report) => report.run(&connection),
        CliCommand::Whatif(whatif) => whatif.run(&client()?),
        CliCommand::Token(token) => token.run(&client()?),
        CliCommand::Backup(backup) => backup.run(&connection),
        CliCommand::Restore(restore) => restore.run(NamedTokens::Keep),
        CliCommand::Export(export) => export.run(&connection),
        CliCommand::Import(import) => import.run(NamedTokens::LeaveOut),
        CliCommand::RunGuard => run::guard(),
        CliCommand::Run(run) => return Ok(run.run(&connection)),
        CliCommand::RunDetached(detached) => return Ok(detached.run()),
        CliCommand::Salvage(salvage) => return salvage.run(),
        CliCommand::Backtest(backtest) => backtest.run(),
        CliCommand::Verify(verify) => return verify.run(&connection),
    };
    result.map(|()| ExitCode::SUCCESS)
}
