//! Reads the file that is simulated, as a scenario or as a trace.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use jiff::tz::TimeZone;

use crate::{
    api::time_zone,
    cli::{
        files::{self, MANIFEST_EXTENSIONS},
        output::note,
    },
    model::{Object, parse::MAX_TEXT_BYTES},
    render::words::count,
    simulate::{
        Script, read_scenario,
        trace::{self, Capacity, ColumnMapping, DecimalMark, Trace, TraceOptions},
    },
};

const MAX_TRACE_BYTES: usize = 2 << 30;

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
    /// The columns for submit, duration, queue, name, priority and any resource
    #[arg(long, value_name = "FIELD=COLUMN", value_delimiter = ',')]
    map: Vec<ColumnMapping>,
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
    pub fn read(&self, path: &Path, objects: &[Object]) -> Result<SimulationInput> {
        if !self.is_scenario(path) {
            return Ok(SimulationInput::Trace(self.read_trace(path, objects)?));
        }
        ensure!(
            !self.has_trace_only_flags(),
            "{} is a scenario, and --map, --capacity and --header are for traces",
            path.display()
        );
        let scenario = read_scenario(&files::text(path, MAX_TEXT_BYTES)?);
        Ok(SimulationInput::Scenario(files::report_warnings(path, scenario)?))
    }

    fn has_trace_only_flags(&self) -> bool {
        !self.map.is_empty() || !self.capacity.is_empty() || self.header.is_some()
    }

    fn is_scenario(&self, path: &Path) -> bool {
        match (self.format, files::extension(path)) {
            (Some(format), _) => format == FileFormat::Scenario,
            (None, Some(extension)) => MANIFEST_EXTENSIONS.contains(&extension.as_str()),
            (None, None) => !self.has_trace_only_flags(),
        }
    }

    fn read_trace(&self, path: &Path, objects: &[Object]) -> Result<Trace> {
        let text = files::text(path, MAX_TRACE_BYTES)?;
        let trace = Trace::read(&text, &self.options(), objects).with_context(|| path.display().to_string())?;
        for skipped in &trace.unreadable {
            let rows = count(skipped.count, "row");
            let examples = skipped.examples.join("; ");
            note("warning", format_args!("{}: {rows} skipped: {} ({examples})", path.display(), skipped.reason));
        }
        Ok(trace)
    }

    fn options(&self) -> TraceOptions {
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
        }
    }
}
