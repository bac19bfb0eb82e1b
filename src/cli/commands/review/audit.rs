//! `fairlog audit`.

use anyhow::Result;
use clap::{Args, ValueEnum};

use crate::{
    api::AuditQuery,
    cli::{
        flags::{SpanFlags, parse_field},
        output::{OutputFormat, say},
        text,
    },
    client::Client,
};

/// How many findings of each kind the text lists, unless `--limit` says otherwise.
const FINDINGS_IN_TEXT: usize = 3;

/// The arguments of `fairlog audit`.
#[derive(Args)]
pub struct AuditCommand {
    #[command(flatten)]
    span: SpanFlags,
    /// The shortest wait within quota, or beside idle capacity, that is a finding [default: 5m]
    #[arg(long, value_name = "DURATION")]
    min_wait: Option<String>,
    /// The shortest wait that counts as starving [default: 6h]
    #[arg(long, value_name = "DURATION")]
    starving: Option<String>,
    /// The fewest preemptions in 15 minutes that are a burst [default: 10]
    #[arg(long, value_name = "N")]
    burst: Option<usize>,
    /// The fewest preemptions of one workload that are a finding [default: 3]
    #[arg(long, value_name = "N")]
    repeated: Option<usize>,
    /// The most findings of each kind to list, the worst first [default: 10, or 3 as text]
    #[arg(long)]
    limit: Option<usize>,
    /// How to print the audit
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    output: AuditOutput,
}

/// The forms in which an audit can be printed.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum AuditOutput {
    Text,
    Json,
    Markdown,
}

impl AuditCommand {
    /// Prints which guarantees held over the span.
    pub fn run(self, client: &Client) -> Result<()> {
        let default_limit = if self.output == AuditOutput::Text { Some(FINDINGS_IN_TEXT) } else { None };
        let query = AuditQuery {
            from: self.span.from,
            to: self.span.to,
            min_wait: parse_field("minWait", self.min_wait.as_deref())?,
            starving: parse_field("starving", self.starving.as_deref())?,
            burst: self.burst,
            repeated: self.repeated,
            limit: self.limit.or(default_limit),
            format: None,
        };
        let format = match self.output {
            AuditOutput::Markdown => return say(client.audit_markdown(query)?),
            AuditOutput::Json => OutputFormat::Json,
            AuditOutput::Text => OutputFormat::Text,
        };
        format.show(&client.audit(&query)?, text::reports::audit)
    }
}
