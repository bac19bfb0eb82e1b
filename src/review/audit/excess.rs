//! Usage that stays above a quota. Lowering a quota evicts nobody (rule Q10), so that can last for good.

use std::collections::BTreeMap;

use super::findings::{Findings, finding};
use crate::{
    api::{Finding, FindingDetails, FindingKind},
    model::{Entry, FlavorResource, Millis, QuotaNodeKey, Time},
    state::{State, figure},
};

/// A finding that has begun and not ended, for each quota node and flavor resource that is above its limit.
type OpenFindings = BTreeMap<(QuotaNodeKey, FlavorResource), Finding>;

/// Watches for queues and cohorts that hold more than they may.
pub(super) struct ExcessCheck {
    /// The shortest excess that is a finding.
    min_length: Millis,
    open: OpenFindings,
}

impl ExcessCheck {
    /// Begins with the state at the start of the span.
    pub fn new(state: &State, from: Time, min_length: Millis) -> Self {
        Self { min_length, open: excesses(state, from) }
    }

    /// Takes in the next entry, with the state after it.
    pub fn observe(&mut self, entry: &Entry, state: &State, findings: &mut Findings) {
        // An admission beyond quota is a finding of its own, so only a change to an object begins an excess.
        let may_begin = entry.events.iter().any(|(_, event)| event.object().is_some());
        let may_end = !self.open.is_empty() && entry.events.iter().any(|(_, event)| event.charged_queue().is_some());
        if !may_begin && !may_end {
            return;
        }
        let present = excesses(state, entry.time);
        for (_, ended) in self.open.extract_if(.., |key, _| !present.contains_key(key)) {
            report(ended, entry.time, self.min_length, findings);
        }
        if may_begin {
            for (key, excess) in present {
                self.open.entry(key).or_insert(excess);
            }
        }
    }

    /// Reports every excess that lasts to the end of the span.
    pub fn finish(self, to: Time, findings: &mut Findings) {
        for excess in self.open.into_values() {
            report(excess, to, self.min_length, findings);
        }
    }
}

fn excesses(state: &State, now: Time) -> OpenFindings {
    let mut excesses = OpenFindings::new();
    for node in state.nodes() {
        // A record of Kueue may lack a queue's manifest, and then its quota is not known.
        if node.queue_name().is_some_and(|name| state.objects().queue(name).is_none()) {
            continue;
        }
        for (flavor_resource, used, limit) in node.usage_above_limit() {
            let details = FindingDetails::AboveQuota {
                node: node.key().clone(),
                flavor_resource: flavor_resource.clone(),
                used: figure(&flavor_resource.resource, used),
                limit: figure(&flavor_resource.resource, limit),
            };
            let excess = Finding {
                cluster_queue: node.queue_name().cloned(),
                details,
                ..finding(FindingKind::UsageAboveQuota, now..now, state.seq())
            };
            excesses.insert((node.key().clone(), flavor_resource.clone()), excess);
        }
    }
    excesses
}

fn report(excess: Finding, end: Time, min_length: Millis, findings: &mut Findings) {
    if end - excess.from >= min_length {
        findings.add(Finding { to: end, ..excess });
    }
}
