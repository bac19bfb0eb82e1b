//! `fairlog kube`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use clap::{Args, Subcommand};

use super::{
    daemon_flags::{SharedLogFlags, WriterFlags},
    server::{ListenFlags, announce},
};
use crate::{
    api::{EventsQuery, ListOrder},
    cli::{
        connection::ConnectionFlags,
        files,
        output::{note, say},
        text::hand_over,
    },
    daemon::{Daemon, DaemonMode},
    kube::{self, Cluster, ClusterSettings, Controller, DaemonLog, Direction, FileRecorder, HandOver, Recorder},
    model::{
        Event, EventType, Kind, ObjectKey, WorkloadKey,
        parse::{MAX_TEXT_BYTES, Problems},
    },
    render::words::count,
    store::BulkLoader,
};

/// How long `hand-over` waits for each answer of a daemon, which it can do without.
const DAEMON_TIMEOUT: Duration = Duration::from_secs(5);

/// The subcommands of `fairlog kube`.
#[derive(Subcommand)]
pub enum KubeCommand {
    /// Record what Kueue decides, and answer questions about it
    Record(RecordCommand),
    /// Record the cluster, and take Kueue's decisions in the trees that are handed over
    Schedule(ScheduleCommand),
    /// Show what handing a tree over to fairlog would change, and print the patches that do it
    HandOver(HandOverCommand),
}

impl KubeCommand {
    /// Runs the subcommand. A daemon runs until it is told to stop.
    pub fn run(self, connection: &ConnectionFlags) -> Result<()> {
        match self {
            Self::Record(record) => record.run(),
            Self::Schedule(schedule) => schedule.run(connection),
            Self::HandOver(hand_over) => hand_over.run(connection),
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
    /// The words with which kubectl reaches the same cluster.
    fn kubectl(&self) -> Vec<String> {
        let kubeconfig = self.kubeconfig.iter().map(|path| format!("--kubeconfig={}", path.display()));
        let context = self.context.iter().map(|context| format!("--context={context}"));
        ["kubectl".into()].into_iter().chain(kubeconfig).chain(context).collect()
    }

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
    /// The ConfigMap that holds Kueue's Configuration. Otherwise it is found through Kueue's CRD
    #[arg(long, value_name = "NAMESPACE/NAME")]
    config_map: Option<WorkloadKey>,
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
            let cluster = self.cluster.connect().await?;
            let config_map = cluster.config_map_to_watch(self.config_map, &supplied).await?;
            Recorder::list(cluster, (config_map.namespace(), config_map.name()), supplied).await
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

/// The cluster that is to be scheduled, and fairlog's own Configuration for it.
#[derive(Args)]
struct ScheduledClusterFlags {
    /// A Configuration that counts in place of Kueue's. `schedule` applies it if the file has changed since its last start, and `hand-over` only previews it
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The ConfigMap that holds Kueue's Configuration. Otherwise it is found through Kueue's CRD
    #[arg(long, value_name = "NAMESPACE/NAME")]
    config_map: Option<WorkloadKey>,
    #[command(flatten)]
    cluster: KubeconfigFlags,
}

impl ScheduledClusterFlags {
    async fn connect(self) -> Result<ClusterSettings> {
        let mut supplied = files::manifests(&self.files)?;
        if let Some(other) = supplied.iter().find(|object| object.key.kind != Kind::Configuration) {
            bail!(
                "-f takes only a Configuration, because all else comes from the cluster; apply {} with kubectl",
                other.key
            );
        }
        let cluster = self.cluster.connect().await?;
        // Kueue's own Configuration says how requests are counted, whichever is in force.
        let config_map = cluster.config_map_to_watch(self.config_map, &[]).await?;
        Ok(ClusterSettings { cluster, config_map, configuration: supplied.pop() })
    }
}

/// The arguments of `fairlog kube schedule`.
#[derive(Args)]
pub struct ScheduleCommand {
    /// The store's folder, which may be that of `fairlog kube record`. It is made if there is none
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    #[command(flatten)]
    cluster: ScheduledClusterFlags,
    #[command(flatten)]
    shared: SharedLogFlags,
    #[command(flatten)]
    writer: WriterFlags,
    #[command(flatten)]
    listen_flags: ListenFlags,
}

impl ScheduleCommand {
    fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let mut server = self.listen_flags.bind("info")?;
        let replication = self.shared.replication(&mut server, connection)?;
        let settings = server.runtime.block_on(self.cluster.connect())?;
        let mut controller = server.runtime.block_on(Controller::list(settings))?;
        let options = self.writer.options(Vec::new(), replication);
        let daemon =
            Daemon::start_in(&self.data, DaemonMode::SchedulesForKueue, options, |review| controller.catch_up(review))?;
        server.serve_with_task(daemon, &self.data, announce, |daemon| async { Ok(controller.run(daemon).await?) })
    }
}

/// The arguments of `fairlog kube hand-over`.
#[derive(Args)]
pub struct HandOverCommand {
    /// Any Cohort or ClusterQueue of the tree
    name: String,
    /// Give the tree back to Kueue
    #[arg(long)]
    back: bool,
    #[command(flatten)]
    cluster: ScheduledClusterFlags,
}

impl HandOverCommand {
    fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let direction = if self.back { Direction::ToKueue } else { Direction::ToFairlog };
        let kubectl = self.cluster.cluster.kubectl();
        let daemon = if self.back || !self.cluster.files.is_empty() {
            Err("no daemon was asked".into())
        } else {
            ask_daemon(connection).map_err(|error| format!("{error:#}"))
        };
        let plan = tokio::runtime::Runtime::new()?.block_on(async {
            anyhow::Ok(HandOver::plan(self.cluster.connect().await?, &self.name, direction, daemon).await?)
        })?;
        say(hand_over::script(&plan, direction, &kubectl)?)
    }
}

/// Asks a running daemon which cluster it records, and which Configuration is in force there.
fn ask_daemon(connection: &ConnectionFlags) -> Result<DaemonLog> {
    let client = connection.client()?.with_timeout(DAEMON_TIMEOUT);
    let one_event = |object, order| {
        let query = EventsQuery { object, order: Some(order), limit: Some(1), ..EventsQuery::default() };
        anyhow::Ok(client.events(query)?.parse()?.items.pop())
    };
    let title = one_event(None, ListOrder::Oldest)?.and_then(|first| first.message);
    let configuration = match one_event(Some(ObjectKey::configuration()), ListOrder::Newest)?.map(|last| last.event) {
        Some(Event::ObjectApplied { manifest, .. }) => Some(manifest),
        _ => None,
    };
    Ok(DaemonLog { address: client.addresses(), title, configuration })
}
