//! `fairlog salvage`.

use std::{ops::RangeInclusive, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::Args;

use crate::{
    cli::output::say,
    model::{Seq, Time},
    render::words::listed,
    store::log::salvage,
};

/// The exit status when a store was made, and may lack some events.
const EXIT_INCOMPLETE: u8 = 3;

/// The arguments of `fairlog salvage`.
#[derive(Args)]
pub struct SalvageCommand {
    /// The damaged store. It is only read
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// A new folder for what is intact
    #[arg(long, value_name = "DIR")]
    into: PathBuf,
    /// Leave out the events after this time, such as 2026-03-02T08:00:00Z, to undo a clock that was far ahead
    #[arg(long, value_name = "TIME")]
    until: Option<Time>,
}

impl SalvageCommand {
    /// Copies what is intact, and prints what was found and what is missing.
    pub fn run(self) -> Result<ExitCode> {
        let report = salvage(&self.data, &self.into, self.until)?;
        let mut lines: Vec<String> = report.damage.iter().map(|damage| format!("Found: {damage}.")).collect();
        lines.push(match report.head.seq {
            Seq(0) => format!("{} holds no events.", self.into.display()),
            last => format!("{} holds events 1 to {last}, up to {}.", self.into.display(), report.head.time),
        });
        let is_complete = report.missing.is_empty() && report.knows_end;
        lines.push(if is_complete && report.unlinked.is_some() {
            "No event is damaged.".into()
        } else if is_complete {
            "No event is missing.".into()
        } else if report.missing.is_empty() {
            "No event is known to be missing, but without the head marker the end cannot be vouched for.".into()
        } else {
            format!("Missing: events {}.", list_ranges(&report.missing))
        });
        if let Some((path, ranges)) = &report.unlinked {
            let ranges = list_ranges(ranges);
            let reason = if report.missing.is_empty() { "come after --until" } else { "follow a gap" };
            lines.push(format!("Events {ranges} are intact but {reason}, so they are only in {}.", path.display()));
        }
        if report.is_from_copy {
            let (data, into) = (self.data.display(), self.into.display());
            lines.push(format!(
                "{data} is a copy of a log in PostgreSQL. The database is unchanged, so a daemon with the same --log \
                 gets all its events back. To go on from {into} instead, run `fairlog backup FILE --data {into}` and \
                 `fairlog restore FILE --log URL` with an empty database, and start each daemon on that database with \
                 a new --data."
            ));
        }
        say(lines.join("\n"))?;
        Ok(if is_complete { ExitCode::SUCCESS } else { EXIT_INCOMPLETE.into() })
    }
}

fn list_ranges(ranges: &[RangeInclusive<Seq>]) -> String {
    listed(ranges.iter().map(|range| format!("{} to {}", range.start(), range.end())))
}
