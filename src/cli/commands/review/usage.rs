//! `fairlog usage`.

use anyhow::Result;
use clap::{Args, ValueEnum};

use crate::{
    api::{Period, UsageQuery},
    cli::{
        flags::{SpanFlags, comma_separated},
        output::{OutputFormat, print},
        text,
    },
    client::Client,
    render::tables::UsageGrouping,
};

/// The arguments of `fairlog usage`.
#[derive(Args)]
pub struct UsageCommand {
    #[command(flatten)]
    span: SpanFlags,
    /// Any of queue, cohort, namespace, localQueue, flavor and label:KEY [default: queue]
    #[arg(long, value_name = "DIMENSIONS")]
    by: Vec<String>,
    /// Also split by the calendar
    #[arg(long, value_enum)]
    per: Option<PeriodFlag>,
    /// For times without an offset, for --per, and for the times shown [default: UTC]
    #[arg(long, value_name = "ZONE", alias = "tz")]
    time_zone: Option<String>,
    /// How to print the report
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    output: UsageOutput,
}

/// The forms in which a usage report can be printed.
#[derive(Clone, Copy, ValueEnum)]
enum UsageOutput {
    Text,
    Json,
    Csv,
}

/// The values of `--per`.
#[derive(Clone, Copy, ValueEnum)]
enum PeriodFlag {
    Day,
    Week,
    Month,
}

impl From<PeriodFlag> for Period {
    fn from(flag: PeriodFlag) -> Self {
        match flag {
            PeriodFlag::Day => Self::Day,
            PeriodFlag::Week => Self::Week,
            PeriodFlag::Month => Self::Month,
        }
    }
}

impl UsageCommand {
    /// Prints who used how much in the span.
    pub fn run(self, client: &Client) -> Result<()> {
        let grouping = if self.per.is_some() { UsageGrouping::ByPeriod } else { UsageGrouping::WholeSpan };
        let query = UsageQuery {
            from: self.span.from,
            to: self.span.to,
            by: comma_separated(&self.by),
            per: self.per.map(Period::from),
            time_zone: self.time_zone,
            format: None,
        };
        let format = match self.output {
            UsageOutput::Csv => return print(&client.usage_csv(query)?),
            UsageOutput::Json => OutputFormat::Json,
            UsageOutput::Text => OutputFormat::Text,
        };
        format.show(&client.usage(&query)?, |report| text::reports::usage(report, grouping))
    }
}
