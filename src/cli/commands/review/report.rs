//! `fairlog report`.

use std::{num::NonZeroUsize, path::PathBuf, thread};

use anyhow::{Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::{
    api::{
        HistoryQuery, MAX_LIMIT, Page, QuotaNodeView, QuotaNodesQuery, ShareHistory, Span, UsageQuery, UsageReport,
        WhatIfAnswer, WhatIfBody, WhatIfChanges,
    },
    cli::{
        connection::ConnectionFlags,
        flags::{CostFlags, SpanFlags, switch},
        output::PROGRESS_TICK,
        policies,
        report_file::ReportFile,
    },
    client::Client,
    daemon::Daemon,
    model::{Figure, ResourceName, Time, parse::read_one},
    render::{
        AddSentences,
        report::{Comparison, Report, UsageOverTime},
        words::listed,
    },
    review::{self, Cancel, Review},
    simulate::{MAX_ALTERNATIVES, WhatIfRequest, what_if_on_threads},
};

/// The arguments of `fairlog report`.
#[derive(Args)]
pub struct ReportCommand {
    /// A store's folder, which no daemon may be writing. Without it, the running daemon is asked
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    span: SpanFlags,
    /// A policy to simulate on the same jobs: slurm, fifo, borrowing, historical, or manifests as in whatif. Give the flag once for each
    #[arg(long = "policy", value_name = "POLICY")]
    policies: Vec<PathBuf>,
    /// The resource whose hours are compared [default: a device such as a GPU, or else the most used]
    #[arg(long, value_name = "RESOURCE")]
    resource: Option<ResourceName>,
    /// The report's heading [default: Cluster usage report]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// The file to write, or to replace
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
    #[command(flatten)]
    costs: CostFlags,
}

impl ReportCommand {
    /// Writes the report of a store or of the running daemon.
    pub fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let file = ReportFile::prepare(&self.output)?;
        let what_if = self.what_if_body()?;
        let report = match &self.data {
            Some(dir) => self.gather(&Daemon::open_read_only(dir)?.review(Cancel::default())?, what_if)?,
            None => self.gather(&connection.client()?, what_if)?,
        };
        file.write(&report)
    }

    /// One what-if for all policies, so that the unchanged replay is played once. `None` without a policy.
    fn what_if_body(&self) -> Result<Option<WhatIfBody>> {
        ensure!(self.policies.len() <= MAX_ALTERNATIVES, "a report compares at most {MAX_ALTERNATIVES} policies");
        let policies = policies::of_what_if(&self.policies)?;
        Ok((!policies.is_empty()).then(|| WhatIfBody {
            from: self.span.from.clone(),
            to: self.span.to.clone(),
            common: WhatIfChanges::default(),
            policies,
            restart: switch(self.costs.restart),
            checkpoint: self.costs.checkpoint.map(Span),
            restart_cost: self.costs.restart_cost.map(Span),
        }))
    }

    fn gather(&self, log: &impl LogQuestions, what_if: Option<WhatIfBody>) -> Result<Report> {
        let style = ProgressStyle::with_template("{spinner} {msg} {elapsed}")?;
        let progress = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        progress.enable_steady_tick(PROGRESS_TICK);

        progress.set_message("Adding up the hours");
        let usage_by = |dimension: &str| {
            let (from, to) = (self.span.from.clone(), self.span.to.clone());
            log.ask_usage(&UsageQuery { from, to, by: Some(dimension.into()), ..UsageQuery::default() })
        };
        let mut report = Report::of_usage(usage_by("queue")?, usage_by("localQueue")?)?;
        if let Some(title) = &self.title {
            report.title.clone_from(title);
        }
        if let Some(resource) = &self.resource {
            let known = &report.record.total.usage.resources;
            ensure!(
                known.contains_key(resource),
                "--resource: the span has no {resource}; it has {}",
                listed(known.keys())
            );
            report.resource = resource.clone();
        }

        let frame = report.chart_frame();
        let history = log.ask_history(HistoryQuery {
            from: Some(frame.from.into()),
            to: Some(frame.to.into()),
            step: Some(frame.history_step(report.record.queues.len())),
            local_queues: Some(false),
            limit: Some(MAX_LIMIT),
            ..HistoryQuery::default()
        })?;
        let capacity = log.ask_capacity(&report.resource, frame.from, frame.to)?;
        report.over_time = Some(UsageOverTime { history, capacity });
        let at_end =
            QuotaNodesQuery { at: Some(frame.to.into()), limit: Some(MAX_LIMIT), ..QuotaNodesQuery::default() };
        let in_cohorts = log.ask_shares(at_end)?.items.into_iter().filter(|node| node.parent.is_some());
        report.weights = in_cohorts.map(|node| (node.node, node.weight)).collect();

        if let Some(body) = what_if {
            progress.set_message("Simulating the policies");
            report.comparison = Some(Comparison::of_what_if(log.ask_what_if(&body)?, &body.policies));
            report.assumptions.extend(policies::policy_summaries(&self.policies));
            report.assumptions.push(self.costs.in_words());
        }
        Ok(report)
    }
}

/// What a report asks of a log, which is either in a folder or behind a daemon.
trait LogQuestions {
    fn ask_usage(&self, query: &UsageQuery) -> Result<UsageReport>;
    fn ask_history(&self, query: HistoryQuery) -> Result<ShareHistory>;
    fn ask_shares(&self, query: QuotaNodesQuery) -> Result<Page<QuotaNodeView>>;
    fn ask_what_if(&self, body: &WhatIfBody) -> Result<WhatIfAnswer>;
    /// Each level of the capacity with its start, where that can be known.
    fn ask_capacity(&self, resource: &ResourceName, from: Time, to: Time) -> Result<Vec<(Time, Figure)>>;
}

impl LogQuestions for Review<'_> {
    fn ask_usage(&self, query: &UsageQuery) -> Result<UsageReport> {
        Ok(review::usage(self, query)?.with_sentences())
    }

    fn ask_history(&self, query: HistoryQuery) -> Result<ShareHistory> {
        Ok(review::share_history(self, &query)?)
    }

    fn ask_shares(&self, query: QuotaNodesQuery) -> Result<Page<QuotaNodeView>> {
        Ok(review::quota_nodes(self, &query, |_| true)?)
    }

    fn ask_what_if(&self, body: &WhatIfBody) -> Result<WhatIfAnswer> {
        let request = read_one(&serde_json::to_string(body)?, |root| root.fields(WhatIfRequest::read))?;
        let threads = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Ok(WhatIfAnswer { warnings: request.warnings, ..what_if_on_threads(self, &request.value, threads)? })
    }

    fn ask_capacity(&self, resource: &ResourceName, from: Time, to: Time) -> Result<Vec<(Time, Figure)>> {
        let (from, to) = self.whole_span(Some(&from.into()), Some(&to.into()))?;
        Ok(review::capacity(self, resource, from, to)?)
    }
}

impl LogQuestions for Client {
    fn ask_usage(&self, query: &UsageQuery) -> Result<UsageReport> {
        let answer = self.usage(query)?;
        // Without this, a simulation could pass for a record.
        ensure!(
            answer.json().get("source").is_some(),
            "the daemon is too old to say all that a report needs; upgrade it"
        );
        answer.parse()
    }

    fn ask_history(&self, query: HistoryQuery) -> Result<ShareHistory> {
        self.share_history(query)?.parse()
    }

    fn ask_shares(&self, query: QuotaNodesQuery) -> Result<Page<QuotaNodeView>> {
        self.shares(query)?.parse()
    }

    fn ask_what_if(&self, body: &WhatIfBody) -> Result<WhatIfAnswer> {
        self.what_if(body)?.parse()
    }

    /// The API has no history of the capacity, so the chart goes without that line.
    fn ask_capacity(&self, _: &ResourceName, _: Time, _: Time) -> Result<Vec<(Time, Figure)>> {
        Ok(Vec::new())
    }
}
