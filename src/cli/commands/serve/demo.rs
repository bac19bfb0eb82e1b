//! `fairlog demo`.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use clap::Args;

use super::server::ListenFlags;
use crate::{
    cli::output::say,
    client::DEFAULT_ADDRESS,
    daemon::{Daemon, DaemonOptions, token::Token},
    model::{Entry, Event, EventType, Millis, Time, WorkloadKey},
    review::PreemptionCost,
    simulate::{DemoIncident, Player, demo_week},
    store::BulkLoader,
};

/// The arguments of `fairlog demo`.
#[derive(Args)]
pub struct DemoCommand {
    /// Keep the demo's store in this new folder. Otherwise it is removed at the end
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    listen_flags: ListenFlags,
}

impl DemoCommand {
    /// Plays the example week into a new store, and serves that store.
    pub fn run(self) -> Result<()> {
        let server = self.listen_flags.bind("warn")?;
        let temporary = tempfile::Builder::new().prefix("fairlog-demo-").tempdir()?;
        let dir = self.data.unwrap_or_else(|| temporary.path().join("store"));
        let mut store = BulkLoader::new(&dir)?;

        let (script, incident) = demo_week(jiff::Timestamp::now().into());
        let mut entries = Vec::<Entry>::new();
        Player::play(&script, PreemptionCost::default(), &mut entries)?;
        let summary = DemoSummary::new(&entries, incident);
        for entry in entries {
            store.add(entry)?;
        }
        store.finish()?;
        let daemon = Daemon::start(&dir, DaemonOptions::default())?;
        server.serve(daemon, &dir, |url, token| say(summary.welcome(url, token)))
    }
}

/// What the welcome text says about the example week.
struct DemoSummary {
    workloads: usize,
    preemptions: usize,
    incident: Time,
    victim: Option<WorkloadKey>,
}

impl DemoSummary {
    fn new(entries: &[Entry], incident: DemoIncident) -> Self {
        let count_events = |event_type| {
            entries.iter().flat_map(|entry| &entry.events).filter(|(_, event)| event.event_type() == event_type).count()
        };
        Self {
            workloads: count_events(EventType::WorkloadSubmitted),
            preemptions: count_events(EventType::WorkloadPreempted),
            incident: incident.from,
            victim: worst_hit(entries, incident),
        }
    }

    fn welcome(&self, url: &str, token: &Token) -> String {
        // A token of the user's own choosing may open other things too, so it is never printed.
        let is_generated = Token::from_environment().is_ok_and(|chosen| chosen.is_none());
        let link = format!("{url}/{}", if is_generated { format!("login#{}", token.reveal()) } else { String::new() });
        let Self { workloads, preemptions, incident, victim } = self;
        let program = std::env::args().next().unwrap_or_else(|| "fairlog".into());
        let fairlog = if url.strip_prefix("http://") == Some(DEFAULT_ADDRESS) {
            program
        } else {
            format!("{program} --server {url}")
        };
        let victim = victim.as_ref().map_or("", WorkloadKey::as_str);
        format!(
            "fairlog is listening on {url}\n\n\
             It has played a week in which five teams shared 160 GPUs: {workloads} jobs and {preemptions} preemptions.\n\
             At {incident}, something went wrong. See it in a browser:\n\n  {link}\n\n\
             Or, in another terminal, try:\n\n  \
             # Who got what over the week?\n  {fairlog} shares --from '7d ago'\n\n  \
             # Why was this job killed?\n  {fairlog} explain {victim}\n\n  \
             # What else happened, and what had changed?\n  {fairlog} audit --from '2d ago'\n\n\
             Ctrl-C stops it."
        )
    }
}

/// The workload that lost the most work to preemptions during the incident.
fn worst_hit(entries: &[Entry], incident: DemoIncident) -> Option<WorkloadKey> {
    let mut losses = BTreeMap::<&WorkloadKey, Millis>::new();
    for entry in entries.iter().filter(|entry| (incident.from..incident.to).contains(&entry.time)) {
        for (_, event) in &entry.events {
            if let Event::WorkloadPreempted(preempted) = event
                && let Some(work) = preempted.evidence.as_ref().and_then(|evidence| evidence.work)
            {
                let loss = losses.entry(&preempted.workload).or_default();
                *loss += work.unsaved_time;
            }
        }
    }
    losses.into_iter().max_by_key(|(_, loss)| *loss).map(|(key, _)| key.clone())
}
