//! Puts the reason for each decision on its job, as a Kubernetes Event.

use std::sync::Arc;

use kube::api::PostParams;
use serde_json::json;
use tokio::task::block_in_place;

use super::{job::Identity, kind_named};
use crate::{
    daemon::{Daemon, wall},
    kube::{
        Cluster, Result,
        cluster::{PATIENCE, Source},
    },
    model::{Event, Millis, Seq, Time},
    render::sentences,
    review::{Cancel, Review, never_fits},
};

/// A crash may have come between a decision and its Event, so a start goes back this far.
const RECAP: Millis = Millis::MINUTE.times(5);
const MAX_MESSAGE_CHARS: usize = 1000;
const BATCH: u64 = 1000;

pub(super) struct Notice {
    job: Identity,
    is_warning: bool,
    reason: &'static str,
    message: String,
    time: Time,
}

impl Notice {
    pub fn warning(job: &Identity, reason: &'static str, message: String) -> Self {
        Self { job: job.clone(), is_warning: true, reason, message, time: wall() }
    }

    fn of(review: &Review<'_>, seq: Seq, time: Time, event: &Event) -> Option<Self> {
        let (state, key) = (review.latest(), event.workload()?);
        let workload = state.workload(key).filter(|workload| workload.submitted_seq <= seq)?;
        let (reason, is_warning, detail) = match event {
            Event::WorkloadSubmitted { .. } => match never_fits(state, workload) {
                Some(why) => {
                    ("Inadmissible", true, format!(" It cannot start as things are: {}.", sentences::never_fits(&why)))
                }
                None => ("Queued", false, String::new()),
            },
            Event::QuotaClaimed { .. } => ("QuotaClaimed", false, String::new()),
            Event::ClaimLapsed { .. } => ("ClaimLapsed", false, String::new()),
            Event::WorkloadAdmitted { .. } => ("Admitted", false, String::new()),
            Event::WorkloadEvicted { .. } => ("Evicted", true, String::new()),
            Event::WorkloadPreempted(_) => ("Preempted", true, String::new()),
            _ => return None,
        };
        let message = format!("{}.{detail} More: fairlog explain {key} --at {seq}", sentences::event(event));
        Some(Self { job: Identity::of_workload(&workload.submission)?, is_warning, reason, message, time })
    }

    /// Its name follows from what it says, so saying it again adds nothing. A failure holds up no job.
    pub async fn post(self, cluster: &Cluster) {
        let Self { job: Identity { kind, namespace, name, uid }, is_warning, reason, message, time } = self;
        let (digest, time) = (blake3::hash(format!("{uid}{message}").as_bytes()).to_hex(), time.whole_seconds());
        let version = kind_named(&kind).map(|kind| kind.source().api_version());
        let event = json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": format!("{name}.{}", &digest[..16])},
            "involvedObject": {"apiVersion": version, "kind": kind, "namespace": namespace, "name": name, "uid": uid},
            "type": if is_warning { "Warning" } else { "Normal" }, "reason": reason,
            "message": message.chars().take(MAX_MESSAGE_CHARS).collect::<String>(),
            "source": {"component": "fairlog"}, "firstTimestamp": time, "lastTimestamp": time, "count": 1,
        });
        let Ok(event) = serde_json::from_value(event) else { return };
        let events = cluster.within(&Source::v1("", "Event", "events"), &namespace);
        match tokio::time::timeout(PATIENCE, events.create(&PostParams::default(), &event)).await {
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
            Ok(Err(error)) => tracing::warn!(%error, job = name, "an Event could not be posted"),
            _ => {}
        }
    }
}

pub(super) async fn follow(cluster: Cluster, daemon: Arc<Daemon>) -> Result<()> {
    let (mut news, log, mut done) = (daemon.watchers.log(), daemon.projections().log(), Seq(0));
    loop {
        let notices = block_in_place(|| -> Result<Vec<Notice>> {
            let (review, mut notices) = (daemon.review(Cancel::default())?, Vec::new());
            done = done.max(log.seq_at(review.now - RECAP)?);
            for entry in review.entries(done.next(), Seq(done.0 + BATCH)).take_while(|_| daemon.leads()) {
                let entry = entry?;
                notices.extend(entry.numbered().filter_map(|(seq, event)| Notice::of(&review, seq, entry.time, event)));
                done = entry.last();
            }
            Ok(notices)
        })?;
        for notice in notices {
            notice.post(&cluster).await;
        }
        if (done >= log.head().seq || !daemon.leads()) && news.changed().await.is_err() {
            return Ok(());
        }
    }
}
