//! Evidence that the guarantees held over a span, or findings where they did not.

mod excess;
mod loops;
mod markdown;
mod preemptions;
mod starvation;
mod waits;

use std::{cmp::Reverse, collections::BTreeMap};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
pub use waits::waits_within_quota;

use super::{Gap, ObjectChange, Point, Result, Review, Span, When, page::checked_limit};
use crate::{
    model::{Entry, Event, Millis, QueueName, Seq, Time, WorkloadKey, keywords},
    state::{ResourceVector, State},
};

const DEFAULT_FINDINGS: usize = 10;
/// The latest are kept.
const MAX_CHANGES: usize = 1000;

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// By default the start of the log.
    pub from: Option<When>,
    /// By default now.
    #[serde(alias = "at")]
    pub to: Option<When>,
    /// The shortest wait within quota or beside idle capacity, and the shortest usage above quota, that is a finding; 5m by default.
    pub min_wait: Option<Span>,
    /// The shortest wait that counts as starving; 6h by default.
    pub starving: Option<Span>,
    /// The fewest preemptions in 15 minutes that are a burst; 10 by default.
    pub burst: Option<usize>,
    /// The fewest preemptions of one workload that are a finding; 3 by default.
    pub repeated: Option<usize>,
    /// The most findings of each kind to list, the worst first; 10 by default. The checks count all.
    pub limit: Option<usize>,
    /// `markdown` is the same as accepting `text/markdown`.
    pub format: Option<AuditFormat>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum AuditFormat {
    Json,
    Markdown,
}

keywords!(FindingKind {
    QuotaGrantedTwice,
    WaitedWithinQuota,
    IdleCapacity,
    PreemptionBurst,
    RepeatedPreemption,
    PreemptionLoop,
    PreemptedForFarSmaller,
    Starvation,
    HeldBackByTries,
    IdleOnOtherFlavor,
    UsageAboveQuota,
});

#[derive(Debug, Serialize, ToSchema)]
pub struct Audit {
    pub from: Point,
    pub to: Point,
    pub admissions: usize,
    pub preemptions: usize,
    pub checks: Vec<Check>,
    /// In order of time.
    pub findings: Vec<Finding>,
    /// The changes to objects in the span.
    pub changes: Vec<ObjectChange>,
    /// Where the record of Kueue may be incomplete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub gaps: Vec<Gap>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Check {
    pub kind: FindingKind,
    /// What should hold.
    pub promise: String,
    pub held: bool,
    pub findings: usize,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub kind: FindingKind,
    pub from: Time,
    pub to: Time,
    pub summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_queue: Option<QueueName>,
    /// The workload that it is about, or one example.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<WorkloadKey>,
    /// An event at which to look closer, with `at`.
    pub seq: Seq,
    /// Preemptions in a burst or of one workload, turns of a loop, smaller workloads that passed, or how many times larger the victim was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// Why the workload waited, as the scheduler saw it then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// The change that came before a burst.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<ObjectChange>,
}

impl Finding {
    fn new(kind: FindingKind, (from, to): (Time, Time), seq: Seq, summary: String) -> Self {
        Self {
            kind,
            from,
            to,
            summary,
            cluster_queue: None,
            workload: None,
            seq,
            count: None,
            cause: None,
            change: None,
        }
    }

    fn about(self, queue: Option<&QueueName>, workload: &WorkloadKey) -> Self {
        Self { cluster_queue: queue.cloned(), workload: Some(workload.clone()), ..self }
    }

    fn severity(&self) -> (u64, Millis) {
        (if self.kind == FindingKind::Starvation { 0 } else { self.count.unwrap_or(0) }, self.to - self.from)
    }
}

struct Thresholds {
    min_wait: Millis,
    starving: Millis,
    burst: usize,
    repeated: usize,
}

impl Thresholds {
    fn promise(&self, kind: FindingKind) -> String {
        let Self { min_wait, starving, burst, repeated } = self;
        match kind {
            FindingKind::QuotaGrantedTwice => "Every admission fitted beside all that held quota".into(),
            FindingKind::WaitedWithinQuota => format!("No queue waited {min_wait} for what its nominal quota covers"),
            FindingKind::IdleCapacity => format!("No capacity lay idle for {min_wait} while work that fitted waited"),
            FindingKind::PreemptionBurst => {
                format!("There were never {burst} preemptions in {}", preemptions::BURST_WINDOW)
            }
            FindingKind::RepeatedPreemption => format!("No workload was preempted {repeated} times"),
            FindingKind::PreemptionLoop => "No workloads kept preempting each other".into(),
            FindingKind::PreemptedForFarSmaller => {
                format!("No workload was preempted for one {} times smaller", preemptions::FAR_SMALLER)
            }
            FindingKind::Starvation => {
                format!("No workload waited {starving} while {} smaller ones passed", starvation::MIN_PASSED)
            }
            FindingKind::IdleOnOtherFlavor => {
                format!("No workload waited {min_wait} for one flavor while another had room for it")
            }
            FindingKind::UsageAboveQuota => format!("No usage stayed above a lowered quota for {min_wait}"),
            FindingKind::HeldBackByTries => "Rule L1 held no preemption back".into(),
        }
    }
}

/// Counts all findings, and keeps the worst of each kind.
struct Findings {
    limit: usize,
    kinds: BTreeMap<FindingKind, (usize, Vec<Finding>)>,
}

impl Findings {
    fn add(&mut self, finding: Finding) {
        let (count, worst) = self.kinds.entry(finding.kind).or_default();
        *count += 1;
        let rank = |finding: &Finding| (Reverse(finding.severity()), finding.seq);
        worst.insert(worst.partition_point(|other| rank(other) <= rank(&finding)), finding);
        worst.truncate(self.limit);
    }
}

impl Review<'_> {
    pub fn audit(&self, query: &AuditQuery) -> Result<Audit> {
        let (from, to) = self.whole_span(query.from.as_ref(), query.to.as_ref())?;
        let thresholds = Thresholds {
            min_wait: Span::positive(query.min_wait, "minWait")?.unwrap_or(Millis::MINUTE.times(5)),
            starving: Span::positive(query.starving, "starving")?.unwrap_or(Millis::HOUR.times(6)),
            burst: query.burst.unwrap_or(10).max(2),
            repeated: query.repeated.unwrap_or(3).max(2),
        };
        let mut findings = Findings { limit: checked_limit(query.limit, DEFAULT_FINDINGS)?, kinds: BTreeMap::new() };
        let mut state = self.view.own_state_at(from.seq)?;
        let mut waits = waits::Waits::new(thresholds.min_wait, from.time);
        let mut victims = preemptions::Preemptions::new(&state, &thresholds);
        let mut starvation = starvation::Starvation::new(&state, from.time, thresholds.starving);
        let mut excess = excess::Excess::new(&state, from.time, thresholds.min_wait);
        let (mut changes, mut admissions, mut loops) = (Vec::new(), 0, loops::Loops::default());
        for entry in self.entries(from.seq.next(), to.seq) {
            let entry = entry?;
            waits.hold_until(entry.time, &state, &mut findings);
            changes.extend(ObjectChange::all(&entry, state.objects()));
            changes.drain(..changes.len().saturating_sub(MAX_CHANGES));
            state.apply_entry(&entry);
            admissions += check_admissions(&entry, &state, &mut findings);
            victims.observe(&entry, &mut findings);
            excess.observe(&entry, &state, &mut findings);
            loops.observe(&entry, &mut findings);
            starvation.observe(&entry, &state, &mut findings);
        }
        waits.finish(to.time, &state, &mut findings);
        starvation.finish(to.time, &state, &mut findings);
        excess.finish(to.time, &mut findings);
        loops.finish(&mut findings);
        let preemptions = victims.finish(&mut findings);

        let check = |kind: &FindingKind| {
            let count = findings.kinds.get(kind).map_or(0, |(count, _)| *count);
            Check { kind: *kind, promise: thresholds.promise(*kind), held: count == 0, findings: count }
        };
        let checks = FindingKind::ALL.iter().map(check).collect();
        let worst = findings.kinds.into_values().flat_map(|(_, worst)| worst);
        let mut findings: Vec<Finding> = worst.collect();
        findings.sort_by_key(|finding| finding.seq);
        // Only what is listed is looked into, for each look takes a past state.
        findings.iter_mut().try_for_each(|finding| self.look_into(finding))?;
        findings.sort_by_key(|finding| finding.from);
        Ok(Audit { from, to, admissions, preemptions, checks, findings, changes, gaps: self.gaps(from.time, to.time)? })
    }

    fn look_into(&self, finding: &mut Finding) -> Result<()> {
        self.cancel.check()?;
        match finding.kind {
            FindingKind::PreemptionBurst => {
                finding.change = self.change_before(finding)?;
                finding.summary += &preemptions::after_change(finding);
            }
            FindingKind::WaitedWithinQuota
            | FindingKind::IdleCapacity
            | FindingKind::IdleOnOtherFlavor
            | FindingKind::HeldBackByTries => {
                let state = self.view.state_at(finding.seq)?;
                let workload = finding.workload.as_ref().and_then(|key| state.workload(key));
                finding.cause =
                    workload.map(|workload| super::Waiting::of(&state, finding.from.max(state.time()), workload).cause);
            }
            _ => {}
        }
        Ok(())
    }
}

/// Returns how many there were. `state` is that after the entry.
fn check_admissions(entry: &Entry, state: &State, findings: &mut Findings) -> usize {
    let mut admissions = 0;
    for (seq, event) in entry.numbered() {
        let Event::WorkloadAdmitted { workload, admission, .. } = event else { continue };
        admissions += 1;
        // A record of Kueue may lack the queue, and then its quota is not known.
        let is_known = state.objects().queue(&admission.cluster_queue).is_some();
        let Some(queue) = state.queue(&admission.cluster_queue).filter(|_| is_known) else { continue };
        let (tree_state, resources) = (
            queue.tree_state,
            ResourceVector::of(admission, &queue.tree_state.tree, queue.place.node).unwrap_or_default(),
        );
        let still_holds = state.workload(workload).and_then(|it| it.held()) == Some(admission);
        if still_holds && resources.positive().any(|item| tree_state.present.is_overdrawn(&tree_state.tree, item.cell))
        {
            let summary = format!("{workload} was admitted beyond what {} could get", admission.cluster_queue);
            findings.add(
                Finding::new(FindingKind::QuotaGrantedTwice, (entry.time, entry.time), seq, summary)
                    .about(Some(&admission.cluster_queue), workload),
            );
        }
    }
    admissions
}
