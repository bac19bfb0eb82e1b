//! Admissions that do not fit beside all that holds quota.

use std::{collections::VecDeque, sync::Arc};

use super::findings::{Findings, finding};
use crate::{
    api::{Finding, FindingKind, RecordGap},
    model::{Admission, Entry, Event, LogMode, Millis, Time},
    state::State,
};

/// The recorder has one watch for each kind, so it can see an admission this much before the quota that allowed it.
const WATCH_SKEW: Millis = Millis::SECOND.times(2);

/// Watches for quota that is granted twice.
pub(super) struct GrantCheck<'a> {
    gaps: &'a [RecordGap],
    /// Kueue's admissions that did not fit, oldest first. Each is a finding if it still does not after `WATCH_SKEW`.
    doubtful: VecDeque<(Finding, Arc<Admission>)>,
}

impl<'a> GrantCheck<'a> {
    /// Within `gaps`, neither the quota nor the usage is known well enough to blame Kueue.
    pub fn new(gaps: &'a [RecordGap]) -> Self {
        Self { gaps, doubtful: VecDeque::new() }
    }

    /// Takes in the next entry, with the state after it.
    pub fn observe(&mut self, entry: &Entry, state: &State, findings: &mut Findings) {
        for ((seq, event), (cycle, _)) in entry.numbered().zip(&entry.events) {
            let Event::WorkloadAdmitted { workload, admission, .. } = event else { continue };
            let still_holds = state.workload(workload).and_then(|live| live.held()) == Some(admission);
            if !still_holds || !is_overdrawn(state, admission) {
                continue;
            }
            let found = Finding {
                cluster_queue: Some(admission.cluster_queue.clone()),
                workload: Some(workload.clone()),
                ..finding(FindingKind::QuotaGrantedTwice, entry.time..entry.time, seq)
            };
            let is_by_kueue = state.mode() == LogMode::Observing && *cycle == 0;
            if !is_by_kueue {
                findings.add(found);
            } else if !self.gaps.iter().any(|gap| (gap.from..=gap.to).contains(&entry.time)) {
                self.doubtful.push_back((found, admission.clone()));
            }
        }
    }

    /// Takes in a state that has held since the last entry, and holds until `until`.
    pub fn state_held_until(&mut self, until: Time, state: &State, findings: &mut Findings) {
        while let Some((found, admission)) = self.doubtful.pop_front_if(|(found, _)| found.from + WATCH_SKEW < until) {
            if is_overdrawn(state, &admission) {
                findings.add(found);
            }
        }
    }

    /// Judges the last admissions by the state at the end of the span.
    pub fn finish(mut self, state: &State, findings: &mut Findings) {
        self.state_held_until(Time(i64::MAX), state, findings);
    }
}

fn is_overdrawn(state: &State, admission: &Admission) -> bool {
    // A record of Kueue may lack the queue's manifest, and then its quota is not known.
    state.objects().queue(&admission.cluster_queue).is_some()
        && state.queue(&admission.cluster_queue).is_some_and(|queue| queue.is_overdrawn_in(admission))
}
