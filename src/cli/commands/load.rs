//! `fairlog load`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::simulate::{SetUpFlags, TraceFlags};
use crate::{
    cli::{output::OutputFlag, text},
    daemon::token::Token,
    model::Time,
    simulate::{
        load::{Load, LoadOptions, StoredHistory},
        trace::QueueNames,
    },
    store::{BulkLoader, log::Log},
};

/// The arguments of `fairlog load`.
#[derive(Args)]
pub struct LoadCommand {
    /// The output of sacct, SWF logs, or CSV files with start times, plain or gzipped
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A new folder for the store, or that of an earlier load to extend
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The start of the files' window, as in sacct's --starttime. Jobs count from here on [default: whole jobs]
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// The end of the files' window, as in sacct's --endtime. Jobs count up to here [default: whole jobs]
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
    /// Make each partition a flavor, with its recorded peak as its capacity
    #[arg(long, conflicts_with = "capacity")]
    partitions_as_flavors: bool,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    set_up: SetUpFlags,
    #[command(flatten)]
    trace: TraceFlags,
}

impl LoadCommand {
    /// Writes or extends the store, all or not at all, and says what is in it.
    pub fn run(self) -> Result<()> {
        let (stored, mut store) = open(&self.data)?;
        let mut queue_names = stored.as_ref().map(StoredHistory::queue_names).unwrap_or_default();
        let options = self.options(&mut queue_names)?;
        let load = Load::new(self.trace.read_history(&self.files, queue_names)?, stored, &options)?;

        let span = load.span();
        let style = ProgressStyle::with_template("{wide_bar} {percent}% {elapsed}")?;
        let days = |time: Time| (time - span.start).duration().as_secs() / 86_400;
        let progress = ProgressBar::new(days(span.end)).with_style(style).with_finish(ProgressFinish::AndClear);
        let summary = load.write(|entry| {
            if days(entry.time) > progress.position() {
                progress.set_position(days(entry.time));
            }
            store.add(entry)
        })?;
        store.finish()?;
        drop(progress);
        // A daemon that serves the store can then use the store's own token.
        Token::of_folder(&self.data)?;

        text::load::warn(&summary);
        self.output
            .format
            .show_json_or(&serde_json::to_value(&summary)?, || Ok(text::load::summary(&summary, &self.data)))
    }

    fn options(&self, queue_names: &mut QueueNames) -> Result<LoadOptions> {
        let reading = self.trace.options();
        let time = |flag: &'static str, text: &Option<String>| {
            text.as_ref().map(|text| Time::parse_in(text, &reading.zone)).transpose().context(flag)
        };
        let (from, to) = (time("--from", &self.from)?, time("--to", &self.to)?);
        ensure!(from.zip(to).is_none_or(|(from, to)| from < to), "--from must be before --to");
        Ok(LoadOptions {
            from,
            to,
            capacity: reading.capacity,
            accounts: self.set_up.accounts(queue_names)?,
            weights: self.set_up.weights.clone(),
            priority_classes: self.set_up.priority_classes(),
            partitions_are_flavors: self.partitions_as_flavors,
        })
    }
}

/// What the folder holds already, and the writer of what will take its place.
fn open(dir: &Path) -> Result<(Option<StoredHistory>, BulkLoader)> {
    if !fs::read_dir(dir).is_ok_and(|mut items| items.next().is_some()) {
        return Ok((None, BulkLoader::new(dir)?));
    }
    let log = Log::open_read_only(dir).context("--data must be a new folder, or the store of an earlier load")?;
    let store = BulkLoader::replacing(&log)?;
    let stored = StoredHistory::read(&log)?;
    ensure!(stored.is_some(), "{} holds a log that is not a loaded history; choose a new folder", dir.display());
    Ok((stored, store))
}
