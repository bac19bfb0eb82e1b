//! `fairlog verify`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::{
    client::{Connection, Query},
    output::{Output, Shown},
    review::difference,
};
use crate::{
    api::VerifyQuery,
    daemon::Daemon,
    render::AddSentences,
    review::{self, Cancel},
};

#[derive(Args)]
pub struct Verify {
    /// The store's folder, which no daemon may be writing. Without it, the daemon checks its own log
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A head that was noted earlier. The log must have grown from it
    #[arg(long, value_name = "SEQ:CHAIN")]
    head: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Verify {
    pub fn run(self, connection: &Connection) -> Result<ExitCode> {
        let verification = match &self.data {
            Some(dir) => {
                let daemon = Daemon::open_read_only(dir)?;
                json!(
                    review::verify(&daemon.review(Cancel::default())?, &VerifyQuery { head: self.head })?
                        .with_sentences()
                )
            }
            None => connection.connect()?.get("/v1/verify", &Query::default().with("head", self.head))?,
        };
        self.output.show(&verification, text)?;
        Ok(match verification["verdict"].as_str() {
            Some("Intact") => ExitCode::SUCCESS,
            _ => ExitCode::FAILURE,
        })
    }
}

fn text(verification: &Value) -> String {
    let mut lines = vec![format!("{}.", verification["summary"].text())];
    lines.extend(verification.get("firstDifference").map(difference));
    lines.extend(
        (verification["verdict"] != "Damaged")
            .then(|| format!("Head: {}:{}", verification["events"], verification["chain"].text())),
    );
    lines.join("\n")
}
