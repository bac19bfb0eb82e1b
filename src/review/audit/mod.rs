//! Evidence that the guarantees held over a span, or findings where they did not.
//!
//! The span is folded once. Each check watches the entries go by, and reports to [`Findings`].

mod bursts;
mod excess;
mod findings;
mod grants;
mod loops;
mod starvation;
mod victims;
mod waits;

use bursts::BurstCheck;
use excess::ExcessCheck;
use findings::Findings;
use grants::GrantCheck;
use loops::LoopCheck;
use starvation::StarvationCheck;
use victims::VictimCheck;
use waits::WaitCheck;
pub use waits::waits_within_quota;

use super::{
    LOADER, error::Result, explain::explain_wait, moments::positive, paging::checked_limit,
    query::changes::changes_of_entry, reader::Review,
};
use crate::{
    api::{Audit, AuditQuery, AuditThresholds, EventView, Finding, FindingDetails, FindingKind},
    model::{Entry, Event, EventType},
};

/// How many findings of each kind are listed unless the query says otherwise.
const DEFAULT_FINDINGS: usize = 10;
/// How many of a span's latest changes to objects are listed, and how many of its latest boosts.
const MAX_CHANGES: usize = 1000;

/// Checks every promise over a span of the log.
pub fn audit(review: &Review<'_>, query: &AuditQuery) -> Result<Audit> {
    let (from, to) = review.whole_span(query.from.as_ref(), query.to.as_ref())?;
    let thresholds = thresholds(query)?;
    let mut findings = Findings::new(checked_limit(query.limit, DEFAULT_FINDINGS)?, review.visibility.clone());
    let mut state = review.reader.own_state_at(from.seq)?;
    let mut waits = WaitCheck::new(thresholds.min_wait, from.time);
    let mut bursts = BurstCheck::new(thresholds.burst);
    let mut victims = VictimCheck::new(&state, thresholds.repeated);
    let mut starvation = StarvationCheck::new(&state, from.time, thresholds.starving);
    let mut excess = ExcessCheck::new(&state, from.time, thresholds.min_wait);
    let gaps = review.gaps(from.time, to.time)?;
    let mut grants = GrantCheck::new(&gaps);
    let mut loops = LoopCheck::default();
    let mut changes = Vec::new();
    let mut admissions = 0;
    let mut preemptions = 0;
    let mut backfills = 0;
    let mut boosts = Vec::new();

    for entry in review.entries(from.seq.next(), to.seq) {
        let entry = entry?;
        waits.state_held_until(entry.time, &state, &mut findings);
        grants.state_held_until(entry.time, &state, &mut findings);
        // The objects that a load makes up are nobody's change to the cluster.
        if entry.actor.as_str() != LOADER {
            changes.extend(changes_of_entry(&entry, state.objects()));
        }
        changes.drain(..changes.len().saturating_sub(MAX_CHANGES));
        review.apply(&mut state, &entry)?;
        admissions += count(&entry, EventType::WorkloadAdmitted);
        preemptions += count(&entry, EventType::WorkloadPreempted);
        backfills += entry.events.iter().filter(|(_, event)| is_backfill(event)).count();
        if count(&entry, EventType::WorkloadBoosted) > 0 {
            boosts.extend(EventView::all(&entry).filter(|view| view.event.event_type() == EventType::WorkloadBoosted));
            boosts.retain(|view| review.visibility.sees_event(&view.event));
            boosts.drain(..boosts.len().saturating_sub(MAX_CHANGES));
        }
        grants.observe(&entry, &state, &mut findings);
        bursts.observe(&entry, &mut findings);
        victims.observe(&entry, &mut findings);
        excess.observe(&entry, &state, &mut findings);
        loops.observe(&entry, &mut findings);
        starvation.observe(&entry, &state, &mut findings);
    }
    waits.finish(to.time, &state, &mut findings);
    grants.finish(&state, &mut findings);
    starvation.finish(to.time, &state, &mut findings);
    excess.finish(to.time, &mut findings);
    loops.finish(&mut findings);
    victims.finish(&mut findings);
    bursts.finish(&mut findings);

    let checks = findings.checks();
    let mut findings = findings.into_worst();
    // Only what is listed gets a cause, because each takes a past state. In this order each state goes on from the last.
    findings.sort_by_key(|finding| finding.seq);
    // Accounting records do not say why a job waited, and fairlog's rules would give reasons that were not the real ones.
    let has_causes = review.loaded_history()?.is_none();
    for finding in &mut findings {
        if has_causes {
            add_cause(review, finding)?;
        }
        review.concealer().finding(finding);
    }
    findings.sort_by_key(|finding| finding.from);
    Ok(Audit {
        from,
        to,
        admissions,
        preemptions,
        backfills,
        boosts,
        checks,
        findings,
        changes,
        gaps,
        not_modelled: review.not_modelled()?,
        thresholds,
    })
}

fn thresholds(query: &AuditQuery) -> Result<AuditThresholds> {
    let defaults = AuditThresholds::default();
    Ok(AuditThresholds {
        min_wait: positive(query.min_wait, "minWait")?.unwrap_or(defaults.min_wait),
        starving: positive(query.starving, "starving")?.unwrap_or(defaults.starving),
        burst: query.burst.unwrap_or(defaults.burst).max(2),
        repeated: query.repeated.unwrap_or(defaults.repeated).max(2),
    })
}

fn count(entry: &Entry, kind: EventType) -> usize {
    entry.events.iter().filter(|(_, event)| event.event_type() == kind).count()
}

fn is_backfill(event: &Event) -> bool {
    matches!(event, Event::WorkloadAdmitted { evidence: Some(evidence), .. } if evidence.backfill.is_some())
}

fn add_cause(review: &Review<'_>, finding: &mut Finding) -> Result<()> {
    review.cancel.check()?;
    match finding.kind {
        FindingKind::PreemptionBurst => finding.change = bursts::change_before(review, finding)?,
        FindingKind::WaitedWithinQuota
        | FindingKind::IdleCapacity
        | FindingKind::IdleOnOtherFlavor
        | FindingKind::HeldBackByTries => {
            let state = review.reader.state_at(finding.seq)?;
            if let Some(workload) = finding.workload.as_ref().and_then(|key| state.workload(key)) {
                let waiting = explain_wait(&state, finding.from.max(state.time()), workload);
                finding.details = FindingDetails::Wait(Box::new(waiting));
            }
        }
        FindingKind::QuotaGrantedTwice
        | FindingKind::RepeatedPreemption
        | FindingKind::PreemptionLoop
        | FindingKind::PreemptedForFarSmaller
        | FindingKind::Starvation
        | FindingKind::UsageAboveQuota => {}
    }
    Ok(())
}
