//! Bursts of preemptions, workloads preempted again and again, and those preempted for far smaller ones.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

use super::{Finding, FindingKind, Findings, Thresholds};
use crate::{
    model::{Admission, Entry, Event, EventType, Millis, Preempted, QueueName, ResourceName, Seq, Time, WorkloadKey},
    review::{
        ObjectChange, Result, Review,
        words::{self, listed},
    },
    state::State,
    store::projections::{Direction, IndexTerm},
};

pub(super) const BURST_WINDOW: Millis = Millis::MINUTE.times(15);
pub(super) const FAR_SMALLER: u64 = 8;
/// How long before a burst a change is offered as its cause.
const CAUSE_WINDOW: Millis = Millis::HOUR.times(2);

#[derive(Clone)]
struct Hit {
    time: Time,
    seq: Seq,
    queue: QueueName,
    workload: WorkloadKey,
}

pub(super) struct Preemptions {
    burst_size: usize,
    repeated: usize,
    count: usize,
    /// What each live workload holds or claims.
    grants: HashMap<WorkloadKey, Arc<Admission>>,
    /// The first and the last preemption of each live workload, and their number.
    victims: BTreeMap<WorkloadKey, (Hit, Time, usize)>,
    window: VecDeque<Hit>,
    burst: Vec<Hit>,
}

impl Preemptions {
    pub fn new(state: &State, thresholds: &Thresholds) -> Self {
        let grants = state
            .workloads()
            .iter()
            .filter_map(|workload| Some((workload.key().clone(), workload.admission()?.clone())))
            .collect();
        let (victims, window, burst) = Default::default();
        Self { burst_size: thresholds.burst, repeated: thresholds.repeated, count: 0, grants, victims, window, burst }
    }

    pub fn observe(&mut self, entry: &Entry, findings: &mut Findings) {
        for (seq, event) in entry.numbered() {
            match event {
                Event::WorkloadAdmitted { workload, admission, .. }
                | Event::QuotaClaimed { workload, admission, .. } => {
                    self.grants.insert(workload.clone(), admission.clone());
                }
                Event::WorkloadPreempted(it) => {
                    let hit =
                        Hit { time: entry.time, seq, queue: it.cluster_queue.clone(), workload: it.workload.clone() };
                    self.count += 1;
                    self.compare_sizes(it, &hit, findings);
                    let (_, last, times) =
                        self.victims.entry(it.workload.clone()).or_insert((hit.clone(), entry.time, 0));
                    (*last, *times) = (entry.time, *times + 1);
                    self.slide(hit, findings);
                }
                Event::WorkloadFinished { workload, .. } => {
                    self.grants.remove(workload);
                    self.victims.remove(workload).into_iter().for_each(|victim| self.report_repeats(victim, findings));
                }
                _ => {}
            }
        }
    }

    /// Returns how many preemptions there were.
    pub fn finish(mut self, findings: &mut Findings) -> usize {
        std::mem::take(&mut self.victims).into_values().for_each(|victim| self.report_repeats(victim, findings));
        self.report_burst(findings);
        self.count
    }

    /// The victim must be far larger in every resource that both use.
    fn compare_sizes(&self, it: &Preempted, hit: &Hit, findings: &mut Findings) {
        let Some((victim, preemptor)) = self.grants.get(&it.workload).zip(self.grants.get(&it.by)) else { return };
        let total = |admission: &Admission, resource: &ResourceName| -> i128 {
            admission
                .usage()
                .filter(|(flavor_resource, _)| flavor_resource.resource == *resource)
                .map(|(_, amount)| i128::from(*amount))
                .sum()
        };
        let ratios = preemptor.usage().filter_map(|(flavor_resource, _)| {
            total(victim, &flavor_resource.resource)
                .checked_div(total(preemptor, &flavor_resource.resource))
                .filter(|_| total(victim, &flavor_resource.resource) > 0)
        });
        let Some(ratio) =
            ratios.min().and_then(|ratio| u64::try_from(ratio).ok()).filter(|ratio| *ratio >= FAR_SMALLER)
        else {
            return;
        };
        let summary = format!(
            "{}, with {}, was preempted for {}, with {}",
            it.workload,
            words::usage(victim.usage()),
            it.by,
            words::usage(preemptor.usage())
        );
        let finding = Finding::new(FindingKind::PreemptedForFarSmaller, (hit.time, hit.time), hit.seq, summary);
        findings.add(Finding { count: Some(ratio), ..finding.about(Some(&hit.queue), &hit.workload) });
    }

    fn report_repeats(&self, (first, last, times): (Hit, Time, usize), findings: &mut Findings) {
        if times >= self.repeated {
            let summary =
                format!("{} was preempted {times} times in {}", first.workload, (last - first.time).rounded());
            let finding = Finding::new(FindingKind::RepeatedPreemption, (first.time, last), first.seq, summary);
            findings.add(Finding { count: Some(times as u64), ..finding.about(Some(&first.queue), &first.workload) });
        }
    }

    /// A burst is every preemption that lies in a full window, for as long as those windows overlap.
    fn slide(&mut self, hit: Hit, findings: &mut Findings) {
        while self.window.front().is_some_and(|old| hit.time - old.time > BURST_WINDOW) {
            self.window.pop_front();
        }
        self.window.push_back(hit);
        if self.window.len() < self.burst_size {
            return;
        }
        let known = self.burst.last().map_or(Seq(0), |last| last.seq);
        if self.window.front().is_some_and(|first| first.seq > known) {
            self.report_burst(findings);
        }
        self.burst.extend(self.window.range(self.window.partition_point(|hit| hit.seq <= known)..).cloned());
    }

    fn report_burst(&mut self, findings: &mut Findings) {
        let burst = std::mem::take(&mut self.burst);
        let Some((first, last)) = burst.first().zip(burst.last()) else { return };
        let mut queues = BTreeMap::<&QueueName, usize>::new();
        burst.iter().for_each(|hit| *queues.entry(&hit.queue).or_default() += 1);
        let mut queues: Vec<_> = queues.into_iter().collect();
        queues.sort_by_key(|(_, hits)| std::cmp::Reverse(*hits));
        let elsewhere = Some(queues.iter().skip(3).map(|(_, hits)| hits).sum::<usize>()).filter(|hits| *hits > 0);
        let most = queues.iter().take(3).map(|(queue, hits)| format!("{hits} in {queue}"));
        let most = listed(most.chain(elsewhere.map(|hits| format!("{hits} elsewhere"))));
        let pace = if last.time == first.time {
            "at once".into()
        } else {
            format!("in {}", (last.time - first.time).rounded())
        };
        let finding = Finding::new(
            FindingKind::PreemptionBurst,
            (first.time, last.time),
            // A rush of work may run into a mistake, so the cause is sought from the middle of the burst.
            burst[(burst.len() - 1) / 2].seq,
            format!("{} preemptions {pace}: {most}", burst.len()),
        );
        findings.add(Finding { count: Some(burst.len() as u64), ..finding.about(Some(queues[0].0), &first.workload) });
    }
}

pub(super) fn after_change(burst: &Finding) -> String {
    match &burst.change {
        None => format!(". No object had changed in the {CAUSE_WINDOW} before"),
        Some(change) if change.time == burst.from => format!(". It began when {}", change.summary),
        Some(change) if change.time > burst.from => format!(". In the course of it, {}", change.summary),
        Some(change) => format!(". It began {} after {}", (burst.from - change.time).rounded(), change.summary),
    }
}

impl Review<'_> {
    /// The last change before most of a burst, even if that was before the span.
    pub(super) fn change_before(&self, burst: &Finding) -> Result<Option<ObjectChange>> {
        let range = self.view.log().seq_at(burst.from - CAUSE_WINDOW)?.next()..=burst.seq;
        let last =
            |kind| self.view.find(IndexTerm::Type(kind), range.clone(), Direction::NewestFirst).next().transpose();
        let found = [last(EventType::ObjectApplied)?, last(EventType::ObjectDeleted)?]
            .into_iter()
            .flatten()
            // The objects that a record of Kueue begins with were there before.
            .filter(|found| !self.is_observed() || found.time() > self.view.latest().started())
            .max_by_key(|found| found.seq());
        found.as_ref().and_then(|found| found.event().object()).map_or(Ok(None), |key| self.last_change(key, burst.seq))
    }
}
