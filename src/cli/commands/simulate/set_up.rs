//! The flags that bring a cluster's accounts, weights and priorities, for `simulate` and `load`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use crate::{
    cli::files,
    model::{Object, parse::MAX_TEXT_BYTES},
    simulate::{AccountTree, QosPriority, TeamWeight, trace::QueueNames},
};

/// Who is due how much.
#[derive(Args)]
#[command(next_help_heading = "Set-up")]
pub struct SetUpFlags {
    /// The output of `sacctmgr dump` or `sshare --all --parsable2`, which gives the cohorts and the weights
    #[arg(long, value_name = "FILE")]
    accounts: Option<PathBuf>,
    /// The weight of a queue or a cohort, such as physics=3. The others have 1, or their shares in --accounts
    #[arg(long = "weight", value_name = "NAME=WEIGHT", value_delimiter = ',')]
    pub weights: Vec<TeamWeight>,
    /// The priority of the jobs that have a quality of service, such as urgent=100
    #[arg(long = "qos-priority", value_name = "QOS=PRIORITY", value_delimiter = ',')]
    qos_priorities: Vec<QosPriority>,
}

impl SetUpFlags {
    /// The objects of `--accounts`, if that is given.
    pub fn accounts(&self, queue_names: &mut QueueNames) -> Result<Option<Vec<Object>>> {
        let Some(path) = &self.accounts else { return Ok(None) };
        let objects = AccountTree::read(&files::text(path, MAX_TEXT_BYTES)?).and_then(|tree| tree.objects(queue_names));
        objects.map(Some).with_context(|| path.display().to_string())
    }

    /// The classes of `--qos-priority`.
    pub fn priority_classes(&self) -> Vec<Object> {
        self.qos_priorities.iter().map(QosPriority::object).collect()
    }
}
