//! Posts the reason for each decision as a Kubernetes Event on its job, where `kubectl describe` shows it.

use std::sync::Arc;

use kube::api::PostParams;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{task::block_in_place, time::timeout};

use super::job::{JobRef, job_kind_named};
use crate::{
    daemon::{Daemon, wall},
    kube::{
        Result,
        client::{Cluster, Collection, REQUEST_TIMEOUT},
    },
    model::{Event, Millis, Seq, Time},
    render::sentences,
    review::{Cancel, never_fits},
    state::State,
};

/// A crash may have come between a decision and its Event, so decisions this recent are posted again after a start.
const LOOKBACK: Millis = Millis::MINUTE.times(5);
const MAX_MESSAGE_CHARS: usize = 1000;
/// About how many of the log's events are read at a time.
const BATCH_SIZE: u64 = 1000;

/// A Kubernetes Event about a job.
pub(super) struct JobEvent {
    job: JobRef,
    event_type: JobEventType,
    reason: &'static str,
    message: String,
    time: Time,
}

/// The `type` of a Kubernetes Event.
#[derive(Serialize)]
enum JobEventType {
    Normal,
    Warning,
}

impl JobEvent {
    /// A warning about something that the log does not record.
    pub fn warning(job: &JobRef, reason: &'static str, message: String) -> Self {
        Self { job: job.clone(), event_type: JobEventType::Warning, reason, message, time: wall() }
    }

    /// The Event for one of the log's events, if that is a decision about a job whose workload is still unfinished.
    fn of_decision(state: &State, seq: Seq, time: Time, event: &Event) -> Option<Self> {
        let key = event.workload()?;
        // A workload that was submitted after the event only has the same name.
        let workload = state.workload(key).filter(|workload| workload.submitted_seq <= seq)?;
        let mut detail = String::new();
        let (event_type, reason) = match event {
            Event::WorkloadSubmitted { .. } => match never_fits(state, workload) {
                Some(why) => {
                    detail = format!(" It cannot start as things are: {}.", sentences::never_fits(&why));
                    (JobEventType::Warning, "Inadmissible")
                }
                None => (JobEventType::Normal, "Queued"),
            },
            Event::QuotaClaimed { .. } => (JobEventType::Normal, "QuotaClaimed"),
            Event::ClaimLapsed { .. } => (JobEventType::Normal, "ClaimLapsed"),
            Event::WorkloadAdmitted { .. } => (JobEventType::Normal, "Admitted"),
            Event::WorkloadEvicted { .. } => (JobEventType::Warning, "Evicted"),
            Event::WorkloadPreempted(_) => (JobEventType::Warning, "Preempted"),
            Event::WorkloadUpdated { .. }
            | Event::WorkloadCheckpointed { .. }
            | Event::WorkloadResized { .. }
            | Event::WorkloadWithheld { .. }
            | Event::WaitReported { .. }
            | Event::WorkloadReleased { .. }
            | Event::WorkloadFinished { .. }
            | Event::LogStarted { .. }
            | Event::DaemonStarted { .. }
            | Event::RulesUpgraded { .. }
            | Event::ObjectApplied { .. }
            | Event::ObjectDeleted { .. }
            | Event::UsageSampled(_)
            | Event::DemandSampled { .. }
            | Event::LimitsSet { .. }
            | Event::SchedulingPaused { .. }
            | Event::GapRecorded { .. }
            | Event::FeatureNotModelled { .. }
            | Event::TokenCreated { .. }
            | Event::TokenRevoked { .. } => return None,
        };
        let message = format!("{}.{detail} More: fairlog explain {key} --at {seq}", sentences::event(event));
        Some(Self { job: JobRef::of_workload(&workload.submission)?, event_type, reason, message, time })
    }

    /// Creates the Event on the cluster. A failure must not hold up any job, so it is not returned.
    pub async fn post(self, cluster: &Cluster) {
        let Ok(event) = serde_json::from_value(self.manifest()) else { return };
        let events = cluster.namespaced_api(&Collection::EVENTS, &self.job.namespace);
        let Ok(created) = timeout(REQUEST_TIMEOUT, events.create(&PostParams::default(), &event)).await else { return };
        match created {
            Ok(_) => {}
            // The same Event has been posted before.
            Err(kube::Error::Api(status)) if status.code == 409 => {}
            Err(error) => tracing::warn!(%error, job = self.job.name, "an Event could not be posted"),
        }
    }

    /// The Event as a Kubernetes object. Its name follows from its message, so posting it twice adds nothing.
    fn manifest(&self) -> Value {
        let JobRef { kind, namespace, name, uid } = &self.job;
        let digest = blake3::hash(format!("{uid}{}", self.message).as_bytes()).to_hex();
        let version = job_kind_named(kind).map(|kind| kind.collection().api_version());
        let time = self.time.whole_seconds();
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{name}.{}", &digest[..16])},
            "involvedObject": {"apiVersion": version, "kind": kind, "namespace": namespace, "name": name, "uid": uid},
            "type": self.event_type,
            "reason": self.reason,
            "message": self.message.chars().take(MAX_MESSAGE_CHARS).collect::<String>(),
            "source": {"component": "fairlog"},
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        })
    }
}

/// Follows the log until the daemon stops, and posts an Event for each decision while this daemon leads.
pub(super) async fn post_decisions(cluster: Cluster, daemon: Arc<Daemon>) -> Result<()> {
    let mut log_changes = daemon.watchers.log();
    let mut read_to = Seq(0);
    loop {
        for event in block_in_place(|| read_batch(&daemon, &mut read_to))? {
            event.post(&cluster).await;
        }
        let is_idle = read_to >= daemon.projections().log().head().seq || !daemon.is_leader();
        if is_idle && log_changes.changed().await.is_err() {
            return Ok(());
        }
    }
}

/// Returns the Events for the next batch of recent entries after `read_to`, and moves `read_to` past them.
fn read_batch(daemon: &Daemon, read_to: &mut Seq) -> Result<Vec<JobEvent>> {
    let review = daemon.review(Cancel::default())?;
    let state = review.latest();
    let too_old = daemon.projections().log().seq_at(review.now - LOOKBACK)?;
    *read_to = too_old.max(*read_to);
    let mut events = Vec::new();
    for entry in review.entries(read_to.next(), Seq(read_to.0 + BATCH_SIZE)) {
        if !daemon.is_leader() {
            break;
        }
        let entry = entry?;
        events.extend(entry.numbered().filter_map(|(seq, event)| JobEvent::of_decision(state, seq, entry.time, event)));
        *read_to = entry.last();
    }
    Ok(events)
}
