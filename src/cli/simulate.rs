//! `fairlog simulate`.

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    files::{self, MANIFEST_EXTENSIONS},
    output::{Output, note},
    summary,
};
use crate::{
    api::{EventView, SimulationSummary, time_zone},
    daemon::token::Token,
    model::{Entry, Millis, Object, Time, parse::MAX_TEXT_BYTES},
    render::{AddSentences, words::count},
    review::{Dimension, Ledger, PreemptionCost, WorkKept},
    simulate::{
        self, Player, Script, Sink, StepPreemption, StepReport, read_scenario, summarize,
        trace::{self, Capacity, DecimalMark, Mapping, Trace},
    },
    state::{State, Transition},
    store::BulkLoader,
};

const MAX_TRACE_BYTES: usize = 2 << 30;

#[derive(Args)]
pub struct Simulate {
    /// A scenario (YAML or JSON) or a trace (CSV, sacct or SWF), plain or gzipped
    file: PathBuf,
    /// Manifests to apply at the start. They replace those of the same name that a scenario starts with
    #[arg(short = 'f', long = "filename", value_name = "MANIFESTS")]
    files: Vec<PathBuf>,
    /// Manifests of a policy to compare, on top of -f. Each is played in turn, and one table shows them all
    #[arg(long = "policy", value_name = "MANIFESTS", conflicts_with_all = ["data", "steps", "events"])]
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
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    costs: Costs,
    #[command(flatten)]
    trace: TraceFlags,
}

#[derive(Args)]
#[command(next_help_heading = "What a preemption costs (by default, a job keeps its work)")]
pub struct Costs {
    /// A preempted job starts again from nothing, unless it declares checkpoints
    #[arg(long, conflicts_with = "checkpoint")]
    pub restart: bool,
    /// Each job saves its work this often and declares so, unless it has a checkpointInterval. Preempted, it goes back to its last checkpoint
    #[arg(long, value_name = "DURATION", value_parser = Millis::parse_with_days)]
    pub checkpoint: Option<Millis>,
    /// Each preemption adds this much running time
    #[arg(long, value_name = "DURATION", value_parser = Millis::parse_with_days)]
    pub restart_cost: Option<Millis>,
}

#[derive(Args)]
#[command(next_help_heading = "Traces")]
struct TraceFlags {
    /// The columns for submit, duration, queue, name, priority and any resource
    #[arg(long, value_name = "FIELD=COLUMN", value_delimiter = ',')]
    map: Vec<Mapping>,
    /// Quota for a cohort named pool, in which a queue is made for each name that no manifest defines
    #[arg(long, value_name = "RESOURCE=AMOUNT", value_delimiter = ',')]
    capacity: Vec<Capacity>,
    /// The names of the columns, for a file without a header
    #[arg(long, value_name = "NAMES")]
    header: Option<String>,
    /// What the file is, where its name and its text do not tell
    #[arg(value_enum, id = "file_format", value_name = "FORMAT", long = "format")]
    format: Option<FileFormat>,
    /// A strftime pattern, or seconds, milliseconds or spreadsheet
    #[arg(long, value_name = "PATTERN")]
    time_format: Option<String>,
    /// The zone of times that have no offset, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = time_zone)]
    time_zone: Option<TimeZone>,
    #[arg(long, value_enum)]
    decimal_mark: Option<Mark>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum FileFormat {
    Scenario,
    Csv,
    Sacct,
    Swf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mark {
    Point,
    Comma,
}

enum Input {
    Scenario(Script),
    Trace(Trace),
}

impl TraceFlags {
    fn read(&self, path: &Path, objects: &[Object]) -> Result<Input> {
        let flagged = !self.map.is_empty() || !self.capacity.is_empty() || self.header.is_some();
        let is_scenario = self.format.map_or_else(
            || files::extension(path).map_or(!flagged, |extension| MANIFEST_EXTENSIONS.contains(&&*extension)),
            |format| format == FileFormat::Scenario,
        );
        if is_scenario && flagged {
            bail!("{} is a scenario, and --map, --capacity and --header are for traces", path.display());
        }
        if is_scenario {
            return Ok(Input::Scenario(files::checked(path, read_scenario(&files::text(path, MAX_TEXT_BYTES)?))?));
        }
        let options = trace::TraceOptions {
            format: self.format.map(|format| match format {
                FileFormat::Sacct => trace::Format::Sacct,
                FileFormat::Swf => trace::Format::Swf,
                _ => trace::Format::Csv,
            }),
            header: self.header.as_ref().map(|names| names.split([',', '|']).map(Into::into).collect()),
            map: self.map.clone(),
            capacity: self.capacity.clone(),
            time_format: self.time_format.clone(),
            zone: self.time_zone.clone().unwrap_or(TimeZone::UTC),
            decimal_mark: self
                .decimal_mark
                .map(|mark| if matches!(mark, Mark::Comma) { DecimalMark::Comma } else { DecimalMark::Point }),
        };
        let trace = Trace::read(&files::text(path, MAX_TRACE_BYTES)?, &options, objects)
            .with_context(|| path.display().to_string())?;
        for skipped in &trace.unreadable {
            note(
                "warning",
                format_args!(
                    "{}: {} skipped: {} ({})",
                    path.display(),
                    count(skipped.count, "row"),
                    skipped.reason,
                    skipped.examples.join("; ")
                ),
            );
        }
        Ok(Input::Trace(trace))
    }
}

impl Costs {
    fn penalty(&self) -> PreemptionCost {
        let keeps = if self.restart {
            WorkKept::Nothing
        } else {
            self.checkpoint.map_or(WorkKept::Everything, WorkKept::Checkpoints)
        };
        PreemptionCost { keeps, overhead: self.restart_cost.unwrap_or_default() }
    }
}

/// What a policy is called in a table: its file's name, or its path if another has that name too.
pub fn policy_name(path: &Path, all: &[PathBuf]) -> String {
    let is_unique = all.iter().filter(|other| other.file_stem() == path.file_stem()).count() == 1;
    path.file_stem().filter(|_| is_unique).unwrap_or(path.as_os_str()).to_string_lossy().into()
}

impl Simulate {
    pub fn run(self) -> Result<()> {
        let common = files::manifests(&self.files)?;
        let policy = |path: &PathBuf| {
            Ok((
                policy_name(path, &self.policies),
                [common.clone(), files::manifests(std::slice::from_ref(path))?].concat(),
            ))
        };
        let mut policies: Vec<(String, Vec<Object>)> = self.policies.iter().map(policy).collect::<Result<_>>()?;
        if policies.is_empty() {
            policies.push(("simulated".into(), common));
        }
        let input = self
            .trace
            .read(&self.file, &policies.iter().flat_map(|(_, objects)| objects.clone()).collect::<Vec<_>>())?;
        let mut summaries = Vec::new();
        for (name, objects) in policies {
            let script = match &input {
                Input::Scenario(script) => script.clone().with_objects(&objects),
                Input::Trace(trace) => trace.script(&objects)?,
            };
            summaries.extend(self.play(&name, script).with_context(|| self.file.display().to_string())?);
        }
        let mut report: Value = match summaries.as_slice() {
            [] => return Ok(()),
            [only] if self.policies.is_empty() => json!(only),
            several => json!({"policies": several}),
        };
        if let Input::Trace(Trace { rows, skipped, unreadable, .. }) = &input {
            let skipped: Vec<_> = unreadable.iter().chain(skipped).collect();
            report["trace"] = json!({"rows": rows, "skippedRows": skipped.iter().map(|it| it.count).sum::<usize>(), "skipped": skipped});
        }
        self.output.show(&report, summary::simulation)
    }

    fn play(&self, name: &str, mut script: Script) -> Result<Option<SimulationSummary>> {
        if self.steps && self.data.is_none() {
            // Nothing after the last step is shown or kept.
            script.until = Some(script.steps.last().map_or(script.start, |step| step.time));
        }
        let (penalty, summarise) = (self.costs.penalty(), !self.steps && !self.events);
        let mut sinks = Sinks {
            flags: self,
            out: BufWriter::new(io::stdout().lock()),
            ledger: summarise.then(|| Ledger::new(&State::default(), script.start, vec![Dimension::Queue], penalty)),
            recording: self.data.as_deref().map(BulkLoader::new).transpose()?,
            preempted: Vec::new(),
            progress: if summarise { ProgressBar::new(script.steps.len() as u64) } else { ProgressBar::hidden() },
        };
        sinks.progress.set_style(ProgressStyle::with_template("{wide_bar} {percent}% {elapsed}")?);
        let played = Player::play(&script, penalty, &mut sinks);
        sinks.progress.finish_and_clear();
        sinks.out.flush()?;
        let (state, end) = played?;
        if let Some((recording, dir)) = sinks.recording.zip(self.data.as_ref()) {
            recording.finish()?;
            Token::of_folder(dir)?;
        }
        Ok(sinks.ledger.map(|ledger| summarize(name, ledger.finish(end, &state), &state)))
    }
}

struct Sinks<'a> {
    flags: &'a Simulate,
    out: BufWriter<io::StdoutLock<'static>>,
    ledger: Option<Ledger>,
    recording: Option<BulkLoader>,
    preempted: Vec<StepPreemption>,
    progress: ProgressBar,
}

impl Sinks<'_> {
    fn line(&mut self, value: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.out, value)?;
        writeln!(self.out)
    }
}

impl Sink for Sinks<'_> {
    fn entry(&mut self, entry: Entry, transitions: &[Transition], state: &State) -> simulate::Result<()> {
        if let Some(ledger) = &mut self.ledger {
            ledger.observe(&entry, transitions, state);
        }
        if self.flags.steps {
            self.preempted.extend(StepPreemption::of(&entry));
        }
        if self.flags.events {
            EventView::all(&entry).try_for_each(|event| self.line(&event.with_sentences()))?;
        }
        Ok(self.recording.as_mut().map_or(Ok(()), |recording| recording.add(entry))?)
    }

    fn step(&mut self, now: Time, state: &State) -> simulate::Result<()> {
        self.progress.inc(1);
        if self.flags.steps {
            let report = StepReport::new(now, state, std::mem::take(&mut self.preempted));
            if self.flags.output.is_text() {
                writeln!(self.out, "{}", summary::step(&report))
            } else {
                self.line(&report)
            }?;
        }
        Ok(())
    }
}
