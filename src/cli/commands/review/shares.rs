//! `fairlog shares`.

use anyhow::Result;
use clap::Args;

use crate::{
    api::{HistoryQuery, QuotaNodesQuery, When},
    cli::{
        flags::{comma_separated, parse_field},
        output::OutputFlag,
        text,
    },
    client::Client,
    model::QuotaNodeKey,
};

/// The arguments of `fairlog shares`.
#[derive(Args)]
pub struct SharesCommand {
    /// Only these: ClusterQueue/NAME, Cohort/NAME, or the name of a queue
    nodes: Vec<QuotaNodeKey>,
    /// A time, a sequence number, or a span such as '2h ago'
    #[arg(long, value_name = "WHEN", conflicts_with_all = ["from", "to", "step"])]
    at: Option<When>,
    /// Show the history from this moment
    #[arg(long, value_name = "WHEN")]
    from: Option<When>,
    /// Show the history up to this moment
    #[arg(long, value_name = "WHEN")]
    to: Option<When>,
    /// Show the history as a row for each step
    #[arg(long, value_name = "DURATION")]
    step: Option<String>,
    /// Fold the history again with this half-life
    #[arg(long, value_name = "DURATION")]
    half_life: Option<String>,
    #[command(flatten)]
    output: OutputFlag,
}

impl SharesCommand {
    /// Prints the shares at one moment, or their history if a flag asks for that.
    pub fn run(self, client: &Client) -> Result<()> {
        let node = comma_separated(&self.nodes);
        let half_life = parse_field("halfLife", self.half_life.as_deref())?;
        if self.from.is_none() && self.to.is_none() && self.step.is_none() {
            let shares =
                client.shares(QuotaNodesQuery { at: self.at, node, half_life, ..QuotaNodesQuery::default() })?;
            return self.output.format.show(&shares, |page| text::quota::shares(&page.items));
        }
        let step = parse_field("step", self.step.as_deref())?;
        let query = HistoryQuery { node, from: self.from, to: self.to, step, half_life, ..HistoryQuery::default() };
        let as_text = if self.step.is_some() { text::history::points } else { text::history::chart };
        self.output.format.show(&client.share_history(query)?, as_text)
    }
}
