//! Usage that stays above a quota. Lowering a quota evicts nobody (rule Q10), so that can last for good.

use std::collections::BTreeMap;

use super::{Finding, FindingKind, Findings};
use crate::{
    model::{Entry, Figure, FlavorResource, Millis, QuotaNodeKey, Seq, Time},
    state::{State, figure},
};

pub(super) struct Excess {
    min_wait: Millis,
    open: BTreeMap<(QuotaNodeKey, FlavorResource), Episode>,
}

/// A stretch in which one node used more of one pair than it may. The figures are those at its start.
struct Episode {
    began: Time,
    seq: Seq,
    used: Figure,
    limit: Figure,
}

impl Excess {
    pub fn new(state: &State, from: Time, min_wait: Millis) -> Self {
        Self { min_wait, open: episodes(state, from) }
    }

    /// `state` is that after the entry.
    pub fn observe(&mut self, entry: &Entry, state: &State, findings: &mut Findings) {
        // An admission beyond quota is a finding of its own, so only a change to an object begins an episode.
        let may_begin = entry.events.iter().any(|(_, event)| event.object().is_some());
        let may_end = !self.open.is_empty() && entry.events.iter().any(|(_, event)| event.charged_queue().is_some());
        if !may_begin && !may_end {
            return;
        }
        let mut present = episodes(state, entry.time);
        for (key, episode) in self.open.extract_if(.., |key, _| present.remove(key).is_none()) {
            episode.report(&key, entry.time, self.min_wait, findings);
        }
        if may_begin {
            self.open.append(&mut present);
        }
    }

    pub fn finish(self, to: Time, findings: &mut Findings) {
        for (key, episode) in self.open {
            episode.report(&key, to, self.min_wait, findings);
        }
    }
}

/// An episode for each node and pair that is above its limit now.
fn episodes(state: &State, now: Time) -> BTreeMap<(QuotaNodeKey, FlavorResource), Episode> {
    let mut episodes = BTreeMap::new();
    // A record of Kueue may lack a queue's manifest, and then its quota is not known.
    for node in
        state.nodes().filter(|node| node.queue().is_none_or(|queue| state.objects().queue(&queue.name).is_some()))
    {
        for (flavor_resource, used, limit) in node.usage_above_limit() {
            let episode = Episode {
                began: now,
                seq: state.seq(),
                used: figure(&flavor_resource.resource, used),
                limit: figure(&flavor_resource.resource, limit),
            };
            episodes.insert((node.key().clone(), flavor_resource.clone()), episode);
        }
    }
    episodes
}

impl Episode {
    fn report(
        self,
        (node, flavor_resource): &(QuotaNodeKey, FlavorResource),
        end: Time,
        min_wait: Millis,
        findings: &mut Findings,
    ) {
        let Self { began, seq, used, limit } = self;
        if end - began < min_wait {
            return;
        }
        let summary = format!(
            "For {}, {node} used more {} on {} than it may, beginning with {used} against {limit}",
            (end - began).rounded(),
            flavor_resource.resource,
            flavor_resource.flavor
        );
        let cluster_queue = match node {
            QuotaNodeKey::Queue(name) => Some(name.clone()),
            QuotaNodeKey::Cohort(_) => None,
        };
        let cause = Some(
            "Lowering a quota evicts nobody. To free the excess, deactivate some workloads or drain the queue.".into(),
        );
        findings.add(Finding {
            cluster_queue,
            cause,
            ..Finding::new(FindingKind::UsageAboveQuota, (began, end), seq, summary)
        });
    }
}
