//! `fairlog kube`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};

use super::{
    client::Connection,
    files,
    output::{note, say},
    serve::{Listening, SharedLog, Writing, announce},
};
use crate::{
    daemon::Daemon,
    kube::{self, Cluster, Controller, Recorder, Saved},
    model::{
        EventType, LogMode, WorkloadKey,
        parse::{MAX_TEXT_BYTES, Problems},
    },
    render::words::count,
    store::BulkLoader,
};

#[derive(Subcommand)]
pub enum Kube {
    /// Record what Kueue decides, and answer questions about it
    Record(Record),
    /// Schedule the cluster's Jobs, in place of Kueue
    Schedule(Schedule),
}

impl Kube {
    pub fn run(self, connection: &Connection) -> Result<()> {
        match self {
            Self::Record(record) => record.run(),
            Self::Schedule(schedule) => schedule.run(connection),
        }
    }
}

#[derive(Args)]
pub struct Access {
    /// The kubeconfig file. Otherwise it is KUBECONFIG, ~/.kube/config or the pod's service account
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, if not the current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Access {
    async fn connect(self) -> Result<Cluster, kube::KubeError> {
        Cluster::connect(self.kubeconfig.as_deref(), self.context).await
    }
}

#[derive(Args)]
pub struct Record {
    /// The store's folder. It is made if there is none
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Make a new store from the output of `kubectl get -o yaml` or from a saved watch stream, and exit
    #[arg(long, value_name = "FILE", conflicts_with_all = ["kubeconfig", "context", "listen"])]
    from_file: Vec<PathBuf>,
    /// Manifests that count in place of the cluster's, such as a Configuration
    #[arg(short = 'f', long = "filename", value_name = "MANIFESTS")]
    files: Vec<PathBuf>,
    /// The ConfigMap that holds Kueue's Configuration
    #[arg(long, value_name = "NAMESPACE/NAME", default_value = "kueue-system/kueue-manager-config")]
    config_map: WorkloadKey,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    listening: Listening,
}

impl Record {
    fn run(self) -> Result<()> {
        if !self.from_file.is_empty() {
            return self.import();
        }
        let supplied = files::manifests(&self.files)?;
        let server = self.listening.bind("info")?;
        let mut recorder = server.runtime.block_on(async {
            let config_map = (self.config_map.namespace(), self.config_map.name());
            Recorder::list(self.access.connect().await?, config_map, supplied).await
        })?;
        let options = self.writing.options(Vec::new(), None);
        let daemon = Daemon::start_in(&self.data, LogMode::Observing, options, |review| recorder.catch_up(review))?;
        server.serve_beside(daemon, &self.data, announce, |daemon| async { Ok(recorder.follow(daemon).await?) })
    }

    fn import(self) -> Result<()> {
        let (mut saved, supplied) = (Saved::default(), files::manifests(&self.files)?);
        for path in &self.from_file {
            let file = path.display().to_string();
            let skipped =
                saved.read(&files::text(path, MAX_TEXT_BYTES)?).map_err(|problems| problems.in_file(&file))?;
            Problems(skipped).in_file(&file).0.iter().for_each(|problem| note("warning", problem));
        }
        let (entries, warnings) = saved.into_entries(supplied);
        warnings.iter().for_each(|warning| note("warning", warning));
        let events =
            |kind| entries.iter().flat_map(|entry| &entry.events).filter(|(_, it)| it.event_type() == kind).count();
        let summary = format!(
            "Recorded {}, {} and {}. To ask about them:\n  fairlog serve --data {} --read-only",
            count(events(EventType::WorkloadSubmitted), "workload"),
            count(events(EventType::WorkloadAdmitted), "admission"),
            count(events(EventType::WorkloadPreempted), "preemption"),
            self.data.display()
        );
        let mut recording = BulkLoader::new(&self.data)?;
        entries.into_iter().try_for_each(|entry| recording.add(entry))?;
        recording.finish()?;
        say(summary)
    }
}

#[derive(Args)]
pub struct Schedule {
    /// The store's folder. It is made if there is none
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Manifests to apply at every start, such as a Configuration. They count in place of the cluster's
    #[arg(short = 'f', long = "filename", value_name = "MANIFESTS")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    shared: SharedLog,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    listening: Listening,
}

impl Schedule {
    fn run(self, connection: &Connection) -> Result<()> {
        let supplied = files::manifests(&self.files)?;
        let mut server = self.listening.bind("info")?;
        let sharing = self.shared.sharing(&mut server, connection)?;
        let controller =
            server.runtime.block_on(async { Controller::list(self.access.connect().await?, &supplied).await })?;
        let daemon = Daemon::start(&self.data, self.writing.options(supplied, sharing))?;
        server.serve_beside(daemon, &self.data, announce, |daemon| async { Ok(controller.run(daemon).await?) })
    }
}
