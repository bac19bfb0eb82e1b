//! Many preemptions in a short time.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
};

use super::findings::{Findings, finding};
use crate::{
    api::{AuditThresholds, Finding, FindingDetails, FindingKind, ObjectChange},
    model::{Entry, Event, EventType, QueueName, Seq, Time, WorkloadKey},
    review::{
        error::Result,
        query::{changes::last_change, timeline::first_of_types},
        reader::Review,
    },
    store::projections::Direction,
};

/// Watches for bursts. A burst is every preemption that lies in a full window, for as long as those windows overlap.
pub(super) struct BurstCheck {
    /// How many preemptions make a window full.
    burst_size: usize,
    /// The preemptions within one window's length before the latest.
    window: VecDeque<BurstVictim>,
    /// The burst that may still be growing.
    burst: Vec<BurstVictim>,
}

#[derive(Clone)]
struct BurstVictim {
    time: Time,
    seq: Seq,
    queue: QueueName,
    workload: WorkloadKey,
}

impl BurstCheck {
    /// Begins with no preemptions.
    pub fn new(burst_size: usize) -> Self {
        Self { burst_size, window: VecDeque::new(), burst: Vec::new() }
    }

    /// Takes in the next entry.
    pub fn observe(&mut self, entry: &Entry, findings: &mut Findings) {
        for (seq, event) in entry.numbered() {
            if let Event::WorkloadPreempted(preempted) = event {
                let queue = preempted.cluster_queue.clone();
                self.add(BurstVictim { time: entry.time, seq, queue, workload: preempted.workload.clone() }, findings);
            }
        }
    }

    /// Reports the last burst.
    pub fn finish(mut self, findings: &mut Findings) {
        self.report(findings);
    }

    fn add(&mut self, victim: BurstVictim, findings: &mut Findings) {
        while self.window.front().is_some_and(|oldest| victim.time - oldest.time > AuditThresholds::BURST_WINDOW) {
            self.window.pop_front();
        }
        self.window.push_back(victim);
        if self.window.len() < self.burst_size {
            return;
        }
        let last_in_burst = self.burst.last().map_or(Seq(0), |last| last.seq);
        if self.window.front().is_some_and(|oldest| oldest.seq > last_in_burst) {
            self.report(findings);
        }
        let first_new = self.window.partition_point(|victim| victim.seq <= last_in_burst);
        self.burst.extend(self.window.range(first_new..).cloned());
    }

    fn report(&mut self, findings: &mut Findings) {
        let burst = std::mem::take(&mut self.burst);
        let (Some(first), Some(last)) = (burst.first(), burst.last()) else { return };
        let mut by_queue = BTreeMap::<QueueName, usize>::new();
        for victim in &burst {
            *by_queue.entry(victim.queue.clone()).or_default() += 1;
        }
        let mut by_queue: Vec<_> = by_queue.into_iter().collect();
        by_queue.sort_by_key(|(_, victims)| Reverse(*victims));
        // A rush of work may run into a mistake, so the cause is sought from the middle of the burst.
        let middle = burst[(burst.len() - 1) / 2].seq;
        findings.add(Finding {
            count: Some(burst.len() as u64),
            cluster_queue: by_queue.first().map(|(queue, _)| queue.clone()),
            workload: Some(first.workload.clone()),
            details: FindingDetails::Burst(by_queue),
            ..finding(FindingKind::PreemptionBurst, first.time..last.time, middle)
        });
    }
}

/// The last change to an object before the middle of a burst, even if that was before the audit's span.
pub(super) fn change_before(review: &Review<'_>, burst: &Finding) -> Result<Option<ObjectChange>> {
    let range = review.seq_at(burst.from - AuditThresholds::CAUSE_WINDOW)?.next()..=burst.seq;
    let types = [EventType::ObjectApplied, EventType::ObjectDeleted];
    let Some(last) = first_of_types(review, &types, range, Direction::NewestFirst, 1)?.pop() else { return Ok(None) };
    // The objects that a record of Kueue begins with were there before.
    if review.is_observed() && last.time() <= review.latest().started() {
        return Ok(None);
    }
    last.event().object().map_or(Ok(None), |key| last_change(review, key, burst.seq))
}
