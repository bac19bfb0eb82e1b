//! `fairlog sample`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::{
    cli::{files, output::OutputFlag, text},
    client::Client,
    model::{PoolName, parse::MAX_TEXT_BYTES},
};

/// The arguments of `fairlog sample`.
#[derive(Args)]
pub struct SampleCommand {
    /// The name of the ConcurrencyPool
    pool: PoolName,
    /// A sample as JSON or YAML, or a kube-apiserver's /metrics
    #[arg(short = 'f', long = "filename", value_name = "FILE", default_value = "-")]
    file: PathBuf,
    #[command(flatten)]
    output: OutputFlag,
}

impl SampleCommand {
    /// Reports the demand, and prints the pool with its new limits.
    pub fn run(self, client: &Client) -> Result<()> {
        let sample = files::text(&self.file, MAX_TEXT_BYTES)?;
        self.output.format.show(&client.sample(&self.pool, &sample)?, text::pools::one)
    }
}
