//! Preemption loops: workloads that preempt each other in a ring, or one that takes the same victim again and again
//! without ever starting.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use super::findings::{Findings, finding};
use crate::{
    api::{Finding, FindingDetails, FindingKind},
    model::{Entry, Event, Preempted, Seq, Time, WorkloadKey},
};

/// How often a loop must go round to be a finding. Once round is an ordinary change of turns.
const MIN_TURNS: u64 = 2;
/// How many workloads a search for a ring looks at, and how many of each workload's preemptors are remembered.
const MAX_VISITED: usize = 64;

/// Watches for loops. A loop is found however long each turn takes. It ends when one of its workloads finishes.
#[derive(Default)]
pub(super) struct LoopCheck {
    /// Who has preempted each live workload, each with the event in which it last did.
    preemptors: HashMap<WorkloadKey, BTreeMap<WorkloadKey, Seq>>,
    /// Whom each workload has preempted since it last started.
    victims: HashMap<WorkloadKey, BTreeSet<WorkloadKey>>,
    /// The loops that have not ended, by their members. Their counts grow while they go on.
    open: BTreeMap<BTreeSet<WorkloadKey>, Finding>,
    /// The event that submitted each live workload that came within the span. Earlier preemptions were a namesake's.
    submitted: HashMap<WorkloadKey, Seq>,
}

impl LoopCheck {
    /// Takes in the next entry.
    pub fn observe(&mut self, entry: &Entry, findings: &mut Findings) {
        for (seq, event) in entry.numbered() {
            match event {
                Event::WorkloadSubmitted { submission, .. } => {
                    self.submitted.insert(submission.key.clone(), seq);
                }
                Event::WorkloadAdmitted { workload, .. } => {
                    self.victims.remove(workload);
                }
                Event::WorkloadFinished { workload, .. } => self.forget(workload, findings),
                Event::WorkloadPreempted(preemption) => self.preempted(preemption, entry.time, seq),
                _ => {}
            }
        }
    }

    /// Reports the loops that last to the end of the span.
    pub fn finish(self, findings: &mut Findings) {
        for ended in self.open.into_values() {
            report(ended, findings);
        }
    }

    fn forget(&mut self, workload: &WorkloadKey, findings: &mut Findings) {
        self.submitted.remove(workload);
        let was_preemptor = self.victims.remove(workload).is_some();
        let was_victim = self.preemptors.remove(workload).is_some();
        if was_preemptor || was_victim {
            for (_, ended) in self.open.extract_if(.., |members, _| members.contains(workload)) {
                report(ended, findings);
            }
        }
    }

    fn preempted(&mut self, preemption: &Preempted, time: Time, seq: Seq) {
        let Preempted { workload, by, cluster_queue, .. } = preemption;
        let is_new_victim = self.victims.entry(by.clone()).or_default().insert(workload.clone());
        let found = match self.ring(preemption) {
            Some(ring) => Some((FindingDetails::Ring(ring.iter().cloned().collect()), ring)),
            None if is_new_victim => None,
            None => Some((FindingDetails::PreemptsInVain(by.clone()), [by.clone(), workload.clone()].into())),
        };
        if let Some((details, members)) = found {
            let open = self.open.entry(members).or_insert_with(|| Finding {
                cluster_queue: Some(cluster_queue.clone()),
                workload: Some(workload.clone()),
                details,
                ..finding(FindingKind::PreemptionLoop, time..time, seq)
            });
            open.to = time;
            *open.count.get_or_insert(0) += 1;
        }
        let preemptors = self.preemptors.entry(workload.clone()).or_default();
        preemptors.insert(by.clone(), seq);
        if preemptors.len() > MAX_VISITED
            && let Some(oldest) = preemptors.values().min().copied()
        {
            preemptors.retain(|_, last| *last > oldest);
        }
    }

    /// The shortest chain of preemptions by which the victim has displaced its preemptor, since that last preempted it.
    fn ring(&self, preemption: &Preempted) -> Option<BTreeSet<WorkloadKey>> {
        let last_time_round = self.preemptors.get(&preemption.workload).and_then(|known| known.get(&preemption.by));
        let mut chains = VecDeque::from([vec![&preemption.by]]);
        let mut seen = BTreeSet::from([&preemption.by]);
        while let Some(chain) = chains.pop_front() {
            let last = *chain.last()?;
            if *last == preemption.workload {
                return Some(chain.into_iter().cloned().collect());
            }
            for (by, seq) in self.preemptors.get(last).into_iter().flatten() {
                let counts = Some(seq) > last_time_round && Some(seq) > self.submitted.get(by);
                if counts && seen.len() < MAX_VISITED && seen.insert(by) {
                    chains.push_back([&chain[..], &[by]].concat());
                }
            }
        }
        None
    }
}

fn report(ended: Finding, findings: &mut Findings) {
    if ended.count >= Some(MIN_TURNS) {
        findings.add(ended);
    }
}
