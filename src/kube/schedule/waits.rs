//! Tells the owner of each waiting Workload why it waits. Kueue's own condition says only that its queue is held.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::Value;
use uuid::Uuid;

use super::events::{Notice, REPEAT_INTERVAL};
use crate::{
    model::Time,
    render::sentences::{AddSentences, wait_cause},
    review::explain_wait,
    state::{State, Workload},
};

/// A wait that is over within this time needs no explanation.
pub(super) const DELAY: Duration = Duration::from_secs(2);

/// What a notice depends on, other than the rest of the cluster.
#[derive(PartialEq)]
struct Wait {
    attempt: u32,
    has_claim: bool,
    is_active: bool,
    withheld: Option<Arc<str>>,
}

/// When the next notice is due for each waiting Workload.
#[derive(Default)]
pub(super) struct WaitNotices {
    waits: HashMap<Uuid, (Wait, Instant)>,
    by_time: BTreeSet<(Instant, Uuid)>,
}

impl WaitNotices {
    /// Notes that a workload waits. A notice is soon due, unless it already waited in the same way.
    pub fn note(&mut self, workload: &Workload) {
        let uid = workload.submission.uid;
        let wait = Wait {
            attempt: workload.attempt,
            has_claim: workload.admission().is_some(),
            is_active: workload.active,
            withheld: workload.withheld.clone(),
        };
        if self.waits.get(&uid).is_none_or(|(known, _)| *known != wait) {
            self.schedule(uid, wait, DELAY);
        }
    }

    /// Notes that a workload does not wait.
    pub fn forget(&mut self, uid: Uuid) {
        self.take(uid);
    }

    /// A workload whose notice is due. The next one is due before the API server drops this one.
    pub fn next_due(&mut self) -> Option<Uuid> {
        let &(_, uid) = self.by_time.first().filter(|(due, _)| *due <= Instant::now())?;
        let wait = self.take(uid)?;
        self.schedule(uid, wait, REPEAT_INTERVAL.duration());
        Some(uid)
    }

    fn schedule(&mut self, uid: Uuid, wait: Wait, delay: Duration) {
        self.take(uid);
        let due = Instant::now() + delay;
        self.waits.insert(uid, (wait, due));
        self.by_time.insert((due, uid));
    }

    fn take(&mut self, uid: Uuid) -> Option<Wait> {
        let (wait, due) = self.waits.remove(&uid)?;
        self.by_time.remove(&(due, uid));
        Some(wait)
    }
}

/// Why a Pending workload waits, for its Workload and for its job.
pub(super) fn notices(state: &State, now: Time, workload: &Workload, raw: &Value) -> Vec<Notice> {
    let mut waiting = explain_wait(state, now, workload);
    waiting.add_sentences();
    let message = format!("{} More: fairlog explain {}", wait_cause(&waiting), workload.key());
    let is_stuck = workload.withheld.is_some() || waiting.never_fits.is_some();
    let notice =
        if is_stuck { Notice::warning(raw, "Inadmissible", message) } else { Notice::normal(raw, "Pending", message) };
    notice.with_owners(raw)
}

/// Tells a Workload and its job that nobody schedules it. `why` is the sentence about its tree.
pub(super) fn stranded_notices(why: &str, raw: &Value) -> Vec<Notice> {
    Notice::warning(raw, "PartlyHandedOver", format!("Its ClusterQueue admits nothing. {why}")).with_owners(raw)
}
