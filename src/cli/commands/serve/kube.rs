//! `fairlog kube`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};

use super::{
    daemon_flags::{SharedLogFlags, WriterFlags},
    server::{ListenFlags, announce},
};
use crate::{
    cli::{
        files,
        flags::ConnectionFlags,
        output::{note, say},
    },
    daemon::{Daemon, DaemonMode},
    kube::{self, Cluster, Controller, FileRecorder, Recorder},
    model::{
        EventType, WorkloadKey,
        parse::{MAX_TEXT_BYTES, Problems},
    },
    render::words::count,
    store::BulkLoader,
};

/// The subcommands of `fairlog kube`.
#[derive(Subcommand)]
pub enum KubeCommand {
    /// Record what Kueue decides, and answer questions about it
    Record(RecordCommand),
    /// Schedule the cluster's Jobs, in place of Kueue
    Schedule(ScheduleCommand),
}

impl KubeCommand {
    /// Records or schedules a cluster, until the daemon is told to stop.
    pub fn run(self, connection: &ConnectionFlags) -> Result<()> {
        match self {
            Self::Record(record) => record.run(),
            Self::Schedule(schedule) => schedule.run(connection),
        }
    }
}

/// How to reach the cluster.
#[derive(Args)]
struct KubeconfigFlags {
    /// The kubeconfig file. Otherwise it is KUBECONFIG, ~/.kube/config or the pod's service account
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, if not the current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl KubeconfigFlags {
    async fn connect(self) -> Result<Cluster, kube::KubeError> {
        Cluster::connect(self.kubeconfig.as_deref(), self.context).await
    }
}

/// The arguments of `fairlog kube record`.
#[derive(Args)]
pub struct RecordCommand {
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
    writer: WriterFlags,
    #[command(flatten)]
    cluster: KubeconfigFlags,
    #[command(flatten)]
    listen_flags: ListenFlags,
}

impl RecordCommand {
    fn run(self) -> Result<()> {
        if !self.from_file.is_empty() {
            return self.record_from_files();
        }
        let supplied = files::manifests(&self.files)?;
        let server = self.listen_flags.bind("info")?;
        let mut recorder = server.runtime.block_on(async {
            let config_map = (self.config_map.namespace(), self.config_map.name());
            Recorder::list(self.cluster.connect().await?, config_map, supplied).await
        })?;
        let options = self.writer.options(Vec::new(), None);
        let daemon =
            Daemon::start_in(&self.data, DaemonMode::RecordsKueue, options, |review| recorder.catch_up(review))?;
        server.serve_with_task(daemon, &self.data, announce, |daemon| async { Ok(recorder.follow(daemon).await?) })
    }

    fn record_from_files(self) -> Result<()> {
        let supplied = files::manifests(&self.files)?;
        let mut saved = FileRecorder::default();
        for path in &self.from_file {
            let file = path.display().to_string();
            let skipped =
                saved.read(&files::text(path, MAX_TEXT_BYTES)?).map_err(|problems| problems.in_file(&file))?;
            for problem in Problems(skipped).in_file(&file).0 {
                note("warning", problem);
            }
        }
        let (entries, warnings) = saved.into_entries(supplied);
        for warning in warnings {
            note("warning", warning);
        }
        let events = |kind| {
            entries.iter().flat_map(|entry| &entry.events).filter(|(_, event)| event.event_type() == kind).count()
        };
        let summary = format!(
            "Recorded {}, {} and {}. To ask about them:\n  fairlog serve --data {} --read-only",
            count(events(EventType::WorkloadSubmitted), "workload"),
            count(events(EventType::WorkloadAdmitted), "admission"),
            count(events(EventType::WorkloadPreempted), "preemption"),
            self.data.display()
        );
        let mut store = BulkLoader::new(&self.data)?;
        for entry in entries {
            store.add(entry)?;
        }
        store.finish()?;
        say(summary)
    }
}

/// The arguments of `fairlog kube schedule`.
#[derive(Args)]
pub struct ScheduleCommand {
    /// The store's folder. It is made if there is none
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// Manifests to apply at every start, such as a Configuration. They count in place of the cluster's
    #[arg(short = 'f', long = "filename", value_name = "MANIFESTS")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    shared: SharedLogFlags,
    #[command(flatten)]
    writer: WriterFlags,
    #[command(flatten)]
    cluster: KubeconfigFlags,
    #[command(flatten)]
    listen_flags: ListenFlags,
}

impl ScheduleCommand {
    fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let supplied = files::manifests(&self.files)?;
        let mut server = self.listen_flags.bind("info")?;
        let replication = self.shared.replication(&mut server, connection)?;
        let controller =
            server.runtime.block_on(async { Controller::list(self.cluster.connect().await?, &supplied).await })?;
        let daemon = Daemon::start(&self.data, self.writer.options(supplied, replication))?;
        server.serve_with_task(daemon, &self.data, announce, |daemon| async { Ok(controller.run(daemon).await?) })
    }
}
