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
    daemon::Daemon,
    review::{Cancel, VerifyQuery},
};

/// The log is whole, and only entries of other versions of the rules go differently.
const OTHER_RULES: u8 = 3;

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
                json!(Daemon::open_read_only(dir)?.review(Cancel::default())?.verify(&VerifyQuery { head: self.head })?)
            }
            None => connection.connect()?.get("/v1/verify", &Query::default().with("head", self.head))?,
        };
        self.output.show(&verification, text)?;
        Ok(match verification["verdict"].as_str() {
            Some("Intact") => ExitCode::SUCCESS,
            Some("OtherRules") => OTHER_RULES.into(),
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
