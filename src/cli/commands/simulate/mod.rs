//! `fairlog simulate`.

pub(super) mod input;
mod policy;
mod set_up;
mod sink;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use input::SimulationInput;
pub use input::TraceFlags;
use policy::SimulatedPolicy;
use serde::Serialize;
pub use set_up::SetUpFlags;
use sink::{SimulationSink, StreamedOutput};

use crate::{
    api::{ReasonCount, SimulationSummary},
    cli::{
        files,
        flags::{CostFlags, policy_name},
        output::{OutputFormat, note, print},
        policies::policy_summaries,
        report_file::ReportFile,
        text,
    },
    daemon::token::Token,
    render::{report::Report, simulation_csv, words::listed},
    review::{Dimension, Ledger},
    simulate::{Player, Script, summarize, trace::QueueNames, trace::Trace},
    state::State,
    store::BulkLoader,
};

/// The arguments of `fairlog simulate`.
#[derive(Args)]
pub struct SimulateCommand {
    /// A scenario (YAML or JSON) or a trace (CSV, sacct or SWF), plain or gzipped
    file: PathBuf,
    /// More files of the same trace
    more_files: Vec<PathBuf>,
    /// Manifests to apply at the start. They replace those of the same name that a scenario starts with
    #[arg(short = 'f', long = "filename", value_name = "MANIFESTS")]
    files: Vec<PathBuf>,
    /// A policy to compare, on top of -f: slurm, fifo, borrowing, historical, or manifests. A manifest replaces the object of its name, so a Configuration replaces the whole Configuration, unlike in whatif. Each policy is played in turn, and one table shows them all
    #[arg(long = "policy", value_name = "POLICY", conflicts_with_all = ["data", "steps", "events"])]
    policies: Vec<PathBuf>,
    /// Keep the log as a store in this new folder
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Print the state after each step
    #[arg(long, conflicts_with = "events")]
    steps: bool,
    /// Print the log as JSON Lines
    #[arg(long)]
    events: bool,
    /// How to print the results
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT")]
    output: SimulateOutput,
    /// Also write the results as a report to send, in this HTML file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["steps", "events"])]
    report: Option<PathBuf>,
    #[command(flatten)]
    costs: CostFlags,
    #[command(flatten)]
    set_up: SetUpFlags,
    #[command(flatten)]
    trace: TraceFlags,
}

/// The forms in which the results can be printed.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum SimulateOutput {
    #[value(alias = "table")]
    Text,
    Json,
    Yaml,
    Csv,
}

impl SimulateOutput {
    /// The format that all commands know, unless this is CSV.
    fn common_format(self) -> Option<OutputFormat> {
        match self {
            Self::Text => Some(OutputFormat::Text),
            Self::Json => Some(OutputFormat::Json),
            Self::Yaml => Some(OutputFormat::Yaml),
            Self::Csv => None,
        }
    }
}

impl SimulateCommand {
    /// Plays the scenario or the trace under each policy, and prints the results.
    pub fn run(self) -> Result<()> {
        ensure!(
            self.output != SimulateOutput::Csv || self.streamed_output() == StreamedOutput::Nothing,
            "-o csv is for the summary, and not for --steps or --events; use -o json"
        );
        let report_file = self.report.as_deref().map(ReportFile::prepare).transpose()?;
        let mut queue_names = QueueNames::default();
        let accounts = self.set_up.accounts(&mut queue_names)?.unwrap_or_default();
        let common = [accounts, self.set_up.priority_classes(), files::manifests(&self.files)?].concat();
        let policies = self.read_policies()?;
        let mut all_objects = Vec::new();
        for policy in &policies {
            all_objects.extend(policy.on_top_of(&common));
        }
        let input = self.trace.read(&self.file, &self.more_files, &all_objects, queue_names)?;
        for policy in &policies {
            policy.warn_of_dropped_settings(&common, &input);
        }
        let mut summaries = Vec::new();
        for (index, policy) in policies.iter().enumerate() {
            let label = format!("{} ({} of {})", policy.name, index + 1, policies.len());
            let script = policy.script(&input, &common, &self.set_up.weights)?;
            if let Some(summary) =
                self.play(&policy.name, &label, script).with_context(|| self.file.display().to_string())?
            {
                summaries.push(summary);
            }
        }
        let results = match summaries.as_slice() {
            [] => return Ok(()),
            [only] if self.policies.is_empty() => SimulationResults::One(only),
            policies => SimulationResults::Compared { policies },
        };
        let trace = match &input {
            SimulationInput::Trace(trace) => Some(TraceRowCounts::new(trace)),
            SimulationInput::Scenario(_) => None,
        };
        let report = SimulationReport { results, trace };
        if let (Some(file), [first, others @ ..]) = (report_file, summaries.as_slice()) {
            let mut page = Report::of_simulations(first, others);
            page.assumptions.extend(policy_summaries(&self.policies));
            page.assumptions.extend([self.costs.in_words()].into_iter().chain(report.skipped_rows()));
            if let SimulationInput::Trace(trace) = &input
                && !trace.ignored_columns.is_empty()
            {
                let columns = listed(&trace.ignored_columns);
                page.assumptions.push(format!("The simulations ignore what the trace records in {columns}."));
            }
            file.write(&page)?;
        }
        match self.output.common_format() {
            Some(format) => format.show_json_or(&serde_json::to_value(&report)?, || Ok(report.text())),
            None => {
                // The table has no place for what was left out of it.
                for remark in
                    text::simulation::unfinished(&Vec::from_iter(&summaries)).into_iter().chain(report.skipped_rows())
                {
                    note("note", remark);
                }
                print(&String::from_utf8(simulation_csv(&summaries)?)?)
            }
        }
    }

    /// The policies of `--policy`, or else one that changes nothing.
    fn read_policies(&self) -> Result<Vec<SimulatedPolicy>> {
        if self.policies.is_empty() {
            return Ok(vec![SimulatedPolicy::empty("simulated")]);
        }
        self.policies.iter().map(|path| SimulatedPolicy::read(policy_name(path, &self.policies), path)).collect()
    }

    /// Plays a script. It has a summary unless its steps or its events are printed.
    fn play(&self, name: &str, progress_label: &str, mut script: Script) -> Result<Option<SimulationSummary>> {
        if self.steps && self.data.is_none() {
            // Nothing after the last step is shown or kept.
            script.until = Some(script.steps.last().map_or(script.start, |step| step.time));
        }
        let cost = self.costs.preemption_cost();
        let mut sink = SimulationSink::new(self.streamed_output(), script.steps.len(), progress_label)?;
        if self.streamed_output() == StreamedOutput::Nothing {
            sink.ledger = Some(Ledger::new(&State::default(), script.start, vec![Dimension::Queue], cost));
        }
        if let Some(dir) = &self.data {
            sink.store = Some(BulkLoader::new(dir)?);
        }
        let played = Player::play(&script, cost, &mut sink);
        sink.finish_output()?;
        let (state, end) = played?;
        if let Some(store) = sink.store {
            store.finish()?;
        }
        if let Some(dir) = &self.data {
            // A daemon that serves the store read-only can then use the store's own token.
            Token::of_folder(dir)?;
        }
        Ok(sink.ledger.map(|ledger| summarize(name, ledger.finish(end, &state), &state)))
    }

    fn streamed_output(&self) -> StreamedOutput {
        if self.steps {
            StreamedOutput::Steps(self.output.common_format().unwrap_or_default())
        } else if self.events {
            StreamedOutput::Events
        } else {
            StreamedOutput::Nothing
        }
    }
}

/// What `simulate` prints at the end.
#[derive(Serialize)]
struct SimulationReport<'a> {
    #[serde(flatten)]
    results: SimulationResults<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace: Option<TraceRowCounts>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum SimulationResults<'a> {
    One(&'a SimulationSummary),
    Compared { policies: &'a [SimulationSummary] },
}

impl SimulationReport<'_> {
    fn text(&self) -> String {
        let results = match self.results {
            SimulationResults::One(summary) => text::simulation::one_policy(summary),
            SimulationResults::Compared { policies } => text::simulation::comparison(&Vec::from_iter(policies)),
        };
        match self.skipped_rows() {
            Some(skipped) => format!("{results}\n\n{skipped}"),
            None => results,
        }
    }

    fn skipped_rows(&self) -> Option<String> {
        self.trace.as_ref().map(|trace| text::simulation::skipped_rows(trace.rows, &trace.skipped))
    }
}

/// How many rows a trace has, and how many of them were not played.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TraceRowCounts {
    rows: usize,
    skipped_rows: usize,
    skipped: Vec<ReasonCount>,
}

impl TraceRowCounts {
    fn new(trace: &Trace) -> Self {
        let skipped = [&trace.unreadable[..], &trace.skipped[..]].concat();
        Self { rows: trace.rows, skipped_rows: skipped.iter().map(|reason| reason.count).sum(), skipped }
    }
}
