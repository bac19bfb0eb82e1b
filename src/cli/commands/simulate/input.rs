//! Reads the file that is simulated, as a scenario or as a trace.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use jiff::tz::TimeZone;

use crate::{
    api::{ReasonCount, time_zone},
    cli::{
        files::{self, MANIFEST_EXTENSIONS},
        output::note,
    },
    model::{Object, QueueName, parse::MAX_TEXT_BYTES},
    render::words::count,
    simulate::{
        Script, read_scenario,
        trace::{
            self, Capacity, ColumnMapping, DecimalMark, QueueNames, QueueSource, RecordedHistory, Trace, TraceFile,
            TraceOptions,
        },
    },
};

/// The workloads to simulate.
pub enum SimulationInput {
    /// A scenario, which may bring its own objects.
    Scenario(Script),
    /// A trace of jobs.
    Trace(Trace),
}

impl SimulationInput {
    /// The script that plays the input, starting with these objects.
    pub fn script(&self, objects: &[Object]) -> Result<Script> {
        match self {
            Self::Scenario(script) => Ok(script.clone().with_objects(objects)),
            Self::Trace(trace) => Ok(trace.script(objects)?),
        }
    }
}

/// The flags that say how to read a trace.
#[derive(Args)]
#[command(next_help_heading = "Traces")]
pub struct TraceFlags {
    /// The column for a field, such as submit, start, end, duration, queue or user, or for a resource. Add :UNIT to give its unit, as in duration=runtime:h
    #[arg(long, value_name = "FIELD=COLUMN", value_delimiter = ',')]
    map: Vec<ColumnMapping>,
    /// Quota for a cohort named pool, in which a queue is made for each name that no manifest defines
    #[arg(long, value_name = "RESOURCE=AMOUNT", value_delimiter = ',')]
    capacity: Vec<Capacity>,
    /// Put every job into this queue
    #[arg(long, value_name = "NAME", conflicts_with = "queue_from_file_name")]
    queue: Option<QueueName>,
    /// Put the jobs of each file into a queue with the file's name
    #[arg(long)]
    queue_from_file_name: bool,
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
    /// The mark before a number's fraction, where the file's numbers do not tell
    #[arg(long, value_enum)]
    decimal_mark: Option<DecimalMarkFlag>,
}

/// The values of `--format`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum FileFormat {
    Scenario,
    Csv,
    Sacct,
    Swf,
}

/// The values of `--decimal-mark`.
#[derive(Clone, Copy, ValueEnum)]
enum DecimalMarkFlag {
    Point,
    Comma,
}

impl TraceFlags {
    /// Reads a scenario or a trace. `objects` are those of all policies, whose resources a trace's columns may name.
    pub fn read(
        &self,
        first: &Path,
        others: &[PathBuf],
        objects: &[Object],
        queue_names: QueueNames,
    ) -> Result<SimulationInput> {
        let paths = [&[first.to_owned()], others].concat();
        let Some(path) = paths.iter().find(|path| self.is_scenario(path)) else {
            return Ok(SimulationInput::Trace(self.read_trace(&paths, objects, queue_names)?));
        };
        ensure!(
            others.is_empty(),
            "{} is not a trace, and only traces can be read together; pass manifests with -f",
            path.display()
        );
        ensure!(
            !self.has_trace_only_flags(),
            "{} is a scenario, and --map, --capacity, --queue and --header are for traces",
            path.display()
        );
        let scenario = read_scenario(&files::text(path, MAX_TEXT_BYTES)?);
        Ok(SimulationInput::Scenario(files::report_warnings(path, scenario)?))
    }

    fn has_trace_only_flags(&self) -> bool {
        !self.map.is_empty()
            || !self.capacity.is_empty()
            || self.header.is_some()
            || self.queue_source() != QueueSource::Column
    }

    fn is_scenario(&self, path: &Path) -> bool {
        match (self.format, files::extension(path)) {
            (Some(format), _) => format == FileFormat::Scenario,
            (None, Some(extension)) => MANIFEST_EXTENSIONS.contains(&extension.as_str()),
            (None, None) => !self.has_trace_only_flags(),
        }
    }

    fn read_trace(&self, paths: &[PathBuf], objects: &[Object], queue_names: QueueNames) -> Result<Trace> {
        let trace =
            Trace::read(&TraceFile::open_all(paths)?, &TraceOptions { queue_names, ..self.options() }, objects)?;
        print_warnings(paths, &trace.unreadable, &trace.warnings);
        if !trace.ignored_columns.is_empty() {
            let columns = trace.ignored_columns.join(", ");
            let simulated = "the starts, waits and outcomes here are simulated, and ignore those recorded in";
            note("note", format_args!("{simulated} {columns}; `fairlog load` shows what really happened"));
        }
        Ok(trace)
    }

    /// Reads files as the history that they record, and warns of the rows that cannot be read.
    pub fn read_history(&self, paths: &[PathBuf], queue_names: QueueNames) -> Result<RecordedHistory> {
        let history = RecordedHistory::read(paths, &TraceOptions { queue_names, ..self.options() })?;
        print_warnings(paths, &history.unreadable, &history.warnings);
        Ok(history)
    }

    fn queue_source(&self) -> QueueSource {
        match &self.queue {
            Some(queue) => QueueSource::Constant(queue.clone()),
            None if self.queue_from_file_name => QueueSource::FileName,
            None => QueueSource::Column,
        }
    }

    /// The flags as the reader takes them.
    pub fn options(&self) -> TraceOptions {
        TraceOptions {
            format: self.format.and_then(|format| match format {
                FileFormat::Scenario => None,
                FileFormat::Csv => Some(trace::TraceFormat::Csv),
                FileFormat::Sacct => Some(trace::TraceFormat::Sacct),
                FileFormat::Swf => Some(trace::TraceFormat::Swf),
            }),
            header: self.header.as_ref().map(|names| names.split([',', '|']).map(Into::into).collect()),
            map: self.map.clone(),
            capacity: self.capacity.clone(),
            time_format: self.time_format.clone(),
            zone: self.time_zone.clone().unwrap_or(TimeZone::UTC),
            decimal_mark: self.decimal_mark.map(|mark| match mark {
                DecimalMarkFlag::Point => DecimalMark::Point,
                DecimalMarkFlag::Comma => DecimalMark::Comma,
            }),
            queue: self.queue_source(),
            queue_names: QueueNames::default(),
        }
    }
}

fn print_warnings(paths: &[PathBuf], unreadable: &[ReasonCount], warnings: &[String]) {
    // With several files, each example names its own.
    let file = if let [only] = paths { format!("{}: ", only.display()) } else { String::new() };
    for skipped in unreadable {
        let rows = count(skipped.count, "row");
        note("warning", format_args!("{file}{rows} skipped: {} ({})", skipped.reason, skipped.examples.join("; ")));
    }
    for warning in warnings {
        note("warning", warning);
    }
}
