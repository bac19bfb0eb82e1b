//! `fairlog verify`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::Args;

use crate::{
    api::{VerifyQuery, VerifyVerdict},
    cli::{connection::ConnectionFlags, output::OutputFlag, text},
    client::Received,
    daemon::Daemon,
    render::AddSentences,
    review::{self, Cancel},
};

/// The arguments of `fairlog verify`.
#[derive(Args)]
pub struct VerifyCommand {
    /// The store's folder, which no daemon may be writing. Without it, the daemon checks its own log
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A head that was noted earlier. The log must have grown from it
    #[arg(long, value_name = "SEQ:CHAIN")]
    head: Option<String>,
    #[command(flatten)]
    output: OutputFlag,
}

impl VerifyCommand {
    /// Prints the verdict on the log, and succeeds only if the log is intact.
    pub fn run(self, connection: &ConnectionFlags) -> Result<ExitCode> {
        let query = VerifyQuery { head: self.head };
        let verification = match &self.data {
            Some(dir) => {
                let daemon = Daemon::open_read_only(dir)?;
                let verification = review::verify(&daemon.review(Cancel::default())?, &query)?;
                Received::new(serde_json::to_value(verification.with_sentences())?)
            }
            None => connection.client()?.verify(&query)?,
        };
        self.output.format.show(&verification, text::reports::verification)?;
        Ok(if verification.parse()?.verdict == VerifyVerdict::Intact { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
