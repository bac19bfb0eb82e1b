//! Takes what a simulation produces while it plays.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::{
    api::EventView,
    cli::{
        output::{OutputFormat, PROGRESS_TICK},
        text,
    },
    model::{Entry, Time},
    render::AddSentences,
    review::Ledger,
    simulate::{self, Sink, StepPreemption, StepReport},
    state::{State, Transition},
    store::BulkLoader,
};

/// What is printed while a simulation plays.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StreamedOutput {
    /// Only a progress bar, on standard error.
    Nothing,
    /// The state after each step.
    Steps(OutputFormat),
    /// Each event, as a line of JSON.
    Events,
}

/// Prints, sums up and stores a simulation, each only if that is wanted.
pub struct SimulationSink {
    /// Sums up usage and waits for the summary.
    pub ledger: Option<Ledger>,
    /// Keeps the log as a store.
    pub store: Option<BulkLoader>,
    streamed: StreamedOutput,
    out: BufWriter<io::StdoutLock<'static>>,
    /// The preemptions since the last step was printed.
    preempted: Vec<StepPreemption>,
    progress: ProgressBar,
}

impl SimulationSink {
    /// A sink for a script of so many steps, without a ledger or a store. `label` stands before the progress bar.
    pub fn new(streamed: StreamedOutput, steps: usize, label: &str) -> Result<Self> {
        let progress = match streamed {
            StreamedOutput::Nothing => ProgressBar::new(steps as u64),
            StreamedOutput::Steps(_) | StreamedOutput::Events => ProgressBar::hidden(),
        };
        progress.set_style(ProgressStyle::with_template("{prefix} {wide_bar} {percent}% {elapsed}")?);
        progress.set_prefix(text::layout::one_line(label));
        // The jobs that still wait after the last step can take long to play, and the clock must go on meanwhile.
        progress.enable_steady_tick(PROGRESS_TICK);
        let out = BufWriter::new(io::stdout().lock());
        Ok(Self { ledger: None, store: None, streamed, out, preempted: Vec::new(), progress })
    }

    /// Removes the progress bar, and prints what is still buffered.
    pub fn finish_output(&mut self) -> io::Result<()> {
        self.progress.finish_and_clear();
        self.out.flush()
    }

    fn write_json_line(&mut self, value: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.out, value)?;
        writeln!(self.out)
    }
}

impl Sink for SimulationSink {
    fn entry(&mut self, entry: Entry, transitions: &[Transition], state: &State) -> simulate::Result<()> {
        if let Some(ledger) = &mut self.ledger {
            ledger.observe(&entry, transitions, state);
        }
        match self.streamed {
            StreamedOutput::Nothing => {}
            StreamedOutput::Steps(_) => self.preempted.extend(StepPreemption::of(&entry)),
            StreamedOutput::Events => {
                for event in EventView::all(&entry) {
                    self.write_json_line(&event.with_sentences())?;
                }
            }
        }
        if let Some(store) = &mut self.store {
            store.add(entry)?;
        }
        Ok(())
    }

    fn step(&mut self, now: Time, state: &State) -> simulate::Result<()> {
        self.progress.inc(1);
        if let StreamedOutput::Steps(format) = self.streamed {
            let report = StepReport::new(now, state, std::mem::take(&mut self.preempted));
            match format {
                OutputFormat::Text => writeln!(self.out, "{}", text::simulation::step(&report))?,
                OutputFormat::Json | OutputFormat::Yaml => self.write_json_line(&report)?,
            }
        }
        Ok(())
    }
}
