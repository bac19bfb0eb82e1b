//! Preemption loops: workloads that preempt each other in a ring, or one that takes the same victim again and again
//! without ever starting.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use super::{Finding, FindingKind, Findings, preemptions::BURST_WINDOW};
use crate::{
    model::{Entry, Event, Preempted, Seq, Time, WorkloadKey},
    review::words::listed,
};

/// Once round is an ordinary change of turns.
const MIN_TURNS: u64 = 2;
/// How many workloads a search for a ring looks at.
const MAX_VISITED: usize = 64;

#[derive(Default)]
pub(super) struct Loops {
    /// Who last preempted each live workload, and when.
    preemptors: HashMap<WorkloadKey, BTreeMap<WorkloadKey, Time>>,
    /// Whom each has preempted since it last started.
    victims: HashMap<WorkloadKey, BTreeSet<WorkloadKey>>,
    /// By their members. Their counts grow while they go on.
    open: BTreeMap<BTreeSet<WorkloadKey>, Finding>,
}

impl Loops {
    pub fn observe(&mut self, entry: &Entry, findings: &mut Findings) {
        for (seq, event) in entry.numbered() {
            match event {
                Event::WorkloadAdmitted { workload, .. } => _ = self.victims.remove(workload),
                Event::WorkloadFinished { workload, .. } => {
                    self.victims.remove(workload);
                    self.preemptors.remove(workload);
                }
                Event::WorkloadPreempted(it) => {
                    let over = self.open.extract_if(.., |_, finding| entry.time - finding.to > BURST_WINDOW);
                    over.for_each(|(_, finding)| report(finding, findings));
                    self.preempted(it, entry.time, seq);
                }
                _ => {}
            }
        }
    }

    pub fn finish(self, findings: &mut Findings) {
        self.open.into_values().for_each(|finding| report(finding, findings));
    }

    fn preempted(&mut self, it: &Preempted, time: Time, seq: Seq) {
        let in_vain = !self.victims.entry(it.by.clone()).or_default().insert(it.workload.clone());
        let found = match self.ring(it, time) {
            Some(ring) => Some((format!("{} preempted each other in a ring", listed(&ring)), ring)),
            None => in_vain.then(|| {
                let summary = format!("{} kept preempting {} without starting", it.by, it.workload);
                (summary, [it.by.clone(), it.workload.clone()].into())
            }),
        };
        if let Some((summary, members)) = found {
            let first = Finding::new(FindingKind::PreemptionLoop, (time, time), seq, summary);
            let finding = self.open.entry(members).or_insert(first.about(Some(&it.cluster_queue), &it.workload));
            (finding.to, finding.count) = (time, Some(finding.count.unwrap_or(0) + 1));
        }
        let preemptors = self.preemptors.entry(it.workload.clone()).or_default();
        preemptors.retain(|_, earlier| time - *earlier <= BURST_WINDOW);
        preemptors.insert(it.by.clone(), time);
    }

    /// The shortest chain of recent preemptions by which the victim had displaced its preemptor.
    fn ring(&self, it: &Preempted, now: Time) -> Option<BTreeSet<WorkloadKey>> {
        let (mut chains, mut seen) = (VecDeque::from([vec![&it.by]]), BTreeSet::from([&it.by]));
        while let Some(chain) = chains.pop_front() {
            let last = *chain.last()?;
            if *last == it.workload {
                return Some(chain.into_iter().cloned().collect());
            }
            for (by, time) in self.preemptors.get(last).into_iter().flatten() {
                if now - *time <= BURST_WINDOW && seen.len() < MAX_VISITED && seen.insert(by) {
                    chains.push_back([&chain[..], &[by]].concat());
                }
            }
        }
        None
    }
}

fn report(mut finding: Finding, findings: &mut Findings) {
    if let Some(turns) = finding.count.filter(|turns| *turns >= MIN_TURNS) {
        finding.summary += &format!(", {turns} times in {}", (finding.to - finding.from).rounded());
        findings.add(finding);
    }
}
