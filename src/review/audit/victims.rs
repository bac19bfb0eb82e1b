//! Workloads that are preempted again and again, and those that are preempted for far smaller ones.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::findings::{Findings, finding};
use crate::{
    api::{AuditThresholds, Finding, FindingDetails, FindingKind},
    model::{Admission, Entry, Event, Preempted, ResourceName, Seq, Time, WorkloadKey},
    state::{State, WideAmount},
};

/// Watches what happens to each victim.
pub(super) struct VictimCheck {
    /// The fewest preemptions of one workload that are a finding.
    repeated: u64,
    /// What each live workload holds or claims.
    admissions: HashMap<WorkloadKey, Arc<Admission>>,
    /// For each live workload that was preempted, the finding that it would be if it ended now.
    repeats: BTreeMap<WorkloadKey, Finding>,
}

impl VictimCheck {
    /// Begins with the state at the start of the span.
    pub fn new(state: &State, repeated: usize) -> Self {
        let admissions = state
            .workloads()
            .iter()
            .filter_map(|workload| Some((workload.key().clone(), workload.admission()?.clone())));
        Self { repeated: repeated as u64, admissions: admissions.collect(), repeats: BTreeMap::new() }
    }

    /// Takes in the next entry.
    pub fn observe(&mut self, entry: &Entry, findings: &mut Findings) {
        for (seq, event) in entry.numbered() {
            match event {
                Event::WorkloadAdmitted { workload, admission, .. }
                | Event::WorkloadResized { workload, admission: Some(admission), .. }
                | Event::QuotaClaimed { workload, admission, .. } => {
                    self.admissions.insert(workload.clone(), admission.clone());
                }
                Event::WorkloadPreempted(preempted) => {
                    self.compare_sizes(preempted, entry.time, seq, findings);
                    let first = || about_victim(FindingKind::RepeatedPreemption, preempted, entry.time, seq);
                    let repeats = self.repeats.entry(preempted.workload.clone()).or_insert_with(first);
                    repeats.to = entry.time;
                    *repeats.count.get_or_insert(0) += 1;
                }
                Event::WorkloadFinished { workload, .. } => {
                    self.admissions.remove(workload);
                    if let Some(repeats) = self.repeats.remove(workload)
                        && repeats.count >= Some(self.repeated)
                    {
                        findings.add(repeats);
                    }
                }
                _ => {}
            }
        }
    }

    /// Reports the victims that are still live at the end of the span.
    pub fn finish(self, findings: &mut Findings) {
        for repeats in self.repeats.into_values().filter(|repeats| repeats.count >= Some(self.repeated)) {
            findings.add(repeats);
        }
    }

    fn compare_sizes(&self, preempted: &Preempted, time: Time, seq: Seq, findings: &mut Findings) {
        let Some(held) = self.admissions.get(&preempted.workload) else { return };
        let Some(got) = self.admissions.get(&preempted.by) else { return };
        if let Some(ratio) = times_larger(held, got)
            && ratio >= AuditThresholds::FAR_SMALLER
        {
            findings.add(Finding {
                count: Some(ratio),
                details: FindingDetails::FarSmaller {
                    held: held.clone(),
                    preemptor: preempted.by.clone(),
                    got: got.clone(),
                },
                ..about_victim(FindingKind::PreemptedForFarSmaller, preempted, time, seq)
            });
        }
    }
}

fn about_victim(kind: FindingKind, preempted: &Preempted, time: Time, seq: Seq) -> Finding {
    Finding {
        cluster_queue: Some(preempted.cluster_queue.clone()),
        workload: Some(preempted.workload.clone()),
        ..finding(kind, time..time, seq)
    }
}

/// How many times larger a victim is than its preemptor, in the resource that both use where that is least.
fn times_larger(victim: &Admission, preemptor: &Admission) -> Option<u64> {
    let resources = preemptor.usage().map(|(flavor_resource, _)| &flavor_resource.resource);
    let ratios = resources
        .filter(|resource| total(victim, resource) > 0)
        .filter_map(|resource| total(victim, resource).checked_div(total(preemptor, resource)));
    ratios.min()?.try_into().ok()
}

fn total(admission: &Admission, resource: &ResourceName) -> WideAmount {
    let amounts = admission.usage().filter(|(flavor_resource, _)| flavor_resource.resource == *resource);
    amounts.map(|(_, amount)| WideAmount::from(*amount)).sum()
}
