//! Why one workload went before another of its ClusterQueue, where LocalQueues are ordered by usage (rule A5).

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    model::{AdmissionRule, Event, Figure, LocalQueueKey, ObjectKey},
    review::{
        Result, Review,
        words::{count, listed, local_usage},
    },
    scheduler::TraceStep,
    state::{State, Workload},
    store::projections::{Direction, IndexTerm, LoggedEvent},
};

const LOCAL_QUEUES_SHOWN: usize = 3;

/// A workload's LocalQueue beside the others whose workloads it passed, or was passed by.
#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Precedence {
    pub local_queue: LocalQueueKey,
    pub usage: Figure,
    pub others: Vec<OtherLocalQueue>,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct OtherLocalQueue {
    pub local_queue: LocalQueueKey,
    pub usage: Figure,
    /// Those for which priority and age alone would have given the other order.
    pub workloads: usize,
}

impl Precedence {
    fn new<'a>(
        own: LocalQueueKey,
        others: impl Iterator<Item = &'a Workload>,
        usage: impl Fn(&LocalQueueKey) -> Option<Figure>,
    ) -> Option<Self> {
        let mut counts = BTreeMap::<LocalQueueKey, usize>::new();
        others.for_each(|other| *counts.entry(other.submission.local_queue()).or_default() += 1);
        let others = counts.into_iter().filter_map(|(local_queue, workloads)| {
            Some(OtherLocalQueue { usage: usage(&local_queue)?, local_queue, workloads })
        });
        let mut others: Vec<OtherLocalQueue> = others.collect();
        others.sort_by_key(|other| std::cmp::Reverse(other.workloads));
        (!others.is_empty()).then_some(Self { usage: usage(&own)?, local_queue: own, others })
    }

    /// The younger or lower workloads that are ahead of one in its line.
    pub(super) fn passed_by(state: &State, workload: &Workload, ahead: &[&Workload]) -> Option<Self> {
        let juniors = ahead.iter().copied().filter(|other| other.seniority() > workload.seniority());
        Self::new(workload.submission.local_queue(), juniors, |key| {
            Some(Figure(state.local_usage(key, |tab| tab.planned).value()))
        })
    }

    fn comparison(&self) -> (usize, String) {
        let others = self
            .others
            .iter()
            .take(LOCAL_QUEUES_SHOWN)
            .map(|other| format!("{} for {}", local_usage(other.usage), other.local_queue));
        let figures =
            format!("{} for its own, {}, against {}", local_usage(self.usage), self.local_queue, listed(others));
        (self.others.iter().map(|other| other.workloads).sum(), figures)
    }

    pub(super) fn why_behind(&self) -> String {
        let (workloads, figures) = self.comparison();
        format!(
            "It is behind {} that came later or rank lower, for the LocalQueue that has used less goes first: {figures}.",
            count(workloads, "workload")
        )
    }

    pub(super) fn why_ahead(&self) -> String {
        let (workloads, figures) = self.comparison();
        format!(
            "It went before {} that came earlier or rank higher, for the LocalQueue that has used less goes first: {figures}.",
            count(workloads, "workload")
        )
    }
}

impl Review<'_> {
    /// The older or higher workloads that one passed when it was last chosen, by the order that the scheduler saw.
    pub(super) fn went_before(&self, story: &[LoggedEvent]) -> Result<Option<Precedence>> {
        let chosen = story.iter().rev().find_map(|found| match found.event() {
            Event::WorkloadAdmitted { admission, evidence: Some(evidence), .. }
            | Event::QuotaClaimed { admission, evidence, .. }
                if evidence.rule != AdmissionRule::ClaimServed =>
            {
                Some((found, admission))
            }
            _ => None,
        });
        let Some((found, admission)) = chosen else { return Ok(None) };
        // Most logs have never had this order, and need no past state to say so.
        let (latest, configuration) = (self.view.latest(), ObjectKey::configuration());
        let mut changes =
            self.view.postings(IndexTerm::Object(&configuration), found.seq()..=latest.seq(), Direction::NewestFirst);
        if latest.policy().local_sharing.is_none() && changes.next().is_none() {
            return Ok(None);
        }
        let after = self.view.state_at(found.seq())?;
        let queue = after
            .queue(&admission.cluster_queue)
            .filter(|node| node.queue().is_some_and(|queue| queue.orders_by_usage));
        let Some((queue, workload)) = queue.zip(found.event().workload().and_then(|key| after.workload(key))) else {
            return Ok(None);
        };
        let steps = self.steps_of(found)?;
        let order = steps.iter().find_map(|noted| match &noted.step {
            TraceStep::LineOrdered { cluster_queue, usage } if *cluster_queue == admission.cluster_queue => Some(usage),
            _ => None,
        });
        let Some(usage) = order else { return Ok(None) };
        let own = workload.submission.local_queue();
        let passed = |other: &&Workload| {
            other.seniority() < workload.seniority() && usage.get(&other.submission.local_queue()) > usage.get(&own)
        };
        Ok(Precedence::new(own.clone(), after.line_order(queue.place).into_iter().filter(passed), |key| {
            usage.get(key).copied()
        }))
    }
}
