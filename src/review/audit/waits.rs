//! Waits that should not be: within nominal quota, beside idle capacity, or for want of tries.

use std::collections::BTreeMap;

use super::findings::{Findings, finding};
use crate::{
    api::{Finding, FindingKind},
    model::{Millis, QueueName, Time},
    scheduler::{WaitAnomaly, wait_anomalies},
    state::{QuotaNodeRef, State},
};

/// The state is looked at no more often than this, so the ends of a wait are good to about as much.
const RESOLUTION: Millis = Millis::SECOND.times(5);

/// A finding that has begun and not ended, for each kind of needless wait in each queue.
type OpenFindings = BTreeMap<(FindingKind, QueueName), Finding>;

/// Watches each queue for needless waits.
pub(super) struct WaitCheck {
    /// The shortest wait that is a finding.
    min_wait: Millis,
    /// Since when the state has been as it is.
    since: Time,
    /// When the state was last looked at.
    looked: Option<Time>,
    open: OpenFindings,
}

impl WaitCheck {
    /// Begins at the start of the span.
    pub fn new(min_wait: Millis, from: Time) -> Self {
        Self { min_wait, since: from, looked: None, open: OpenFindings::new() }
    }

    /// Takes in a state that has held since the last call, and holds until `until`.
    pub fn state_held_until(&mut self, until: Time, state: &State, findings: &mut Findings) {
        let since = self.since;
        self.since = since.max(until);
        if until <= since || self.looked.is_some_and(|looked| until - looked < RESOLUTION.min(self.min_wait)) {
            return;
        }
        self.looked = Some(until);
        let mut ended = std::mem::take(&mut self.open);
        for node in state.nodes() {
            let Some(queue) = node.queue_name() else { continue };
            for (anomaly, workload) in wait_anomalies(node, since) {
                let kind = finding_kind(anomaly);
                let key = (kind, queue.clone());
                let begun = ended.remove(&key).unwrap_or_else(|| Finding {
                    cluster_queue: Some(queue.clone()),
                    workload: Some(workload.key().clone()),
                    ..finding(kind, since..since, state.seq())
                });
                self.open.entry(key).or_insert(begun);
            }
        }
        self.report(ended, since, findings);
    }

    /// Reports the waits that last to the end of the span.
    pub fn finish(mut self, to: Time, state: &State, findings: &mut Findings) {
        self.looked = None;
        self.state_held_until(to, state, findings);
        let open = std::mem::take(&mut self.open);
        self.report(open, to, findings);
    }

    fn report(&self, ended: OpenFindings, end: Time, findings: &mut Findings) {
        for wait in ended.into_values() {
            // Running out of tries means that a loop was stopped, which is worth knowing however briefly it held anybody.
            if wait.kind == FindingKind::HeldBackByTries || end - wait.from >= self.min_wait {
                findings.add(Finding { to: end, ..wait });
            }
        }
    }
}

/// Whether a queue has work waiting that its nominal quota covers.
pub fn waits_within_quota(queue: QuotaNodeRef<'_>, now: Time) -> bool {
    wait_anomalies(queue, now).iter().any(|(anomaly, _)| *anomaly == WaitAnomaly::WithinNominalQuota)
}

fn finding_kind(anomaly: WaitAnomaly) -> FindingKind {
    match anomaly {
        WaitAnomaly::WithinNominalQuota => FindingKind::WaitedWithinQuota,
        WaitAnomaly::IdleCapacity => FindingKind::IdleCapacity,
        WaitAnomaly::IdleOnOtherFlavor => FindingKind::IdleOnOtherFlavor,
        WaitAnomaly::OutOfTries => FindingKind::HeldBackByTries,
    }
}
