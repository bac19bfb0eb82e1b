//! Checks that a log is whole, and that it decides the same again.

use std::{panic::resume_unwind, thread};

use super::difference::decide_again;
use crate::{
    api::{Difference, Verification, VerifyDetails, VerifyQuery, VerifyVerdict},
    engine::Engine,
    model::{Entry, RulesVersion, Seq},
    review::{
        error::{Result, ReviewError},
        reader::Review,
    },
    scheduler::DecisionTrace,
    state::State,
    store::{StoreError, format::Chain},
};

/// What deciding a whole log again showed.
#[derive(Default)]
struct Redecided {
    entries: u64,
    entries_under_other_rules: u64,
    /// In a record of Kueue, the entries that hold fairlog's own decisions.
    entries_decided_for_kueue: u64,
    first_difference: Option<Difference>,
}

/// Hashes the whole chain, rebuilds every projection, and decides every entry of today's rules again.
pub fn verify(review: &Review<'_>, query: &VerifyQuery) -> Result<Verification> {
    let head = review.reader.log().head();
    let verification = |verdict, details, redecided: Redecided| Verification {
        verdict,
        summary: String::new(),
        events: head.seq,
        entries: redecided.entries,
        chain: head.chain.to_string(),
        entries_under_other_rules: redecided.entries_under_other_rules,
        first_difference: redecided.first_difference,
        details,
    };
    let checks = || -> Result<Verification> {
        let rewritten = match &query.head {
            Some(noted) => departure_from(review, noted)?,
            None => None,
        };
        // Damage is worth knowing of even in a log that is not the noted one.
        let redecided = check_everything(review)?;
        if let Some(details) = rewritten {
            return Ok(verification(VerifyVerdict::Rewritten, details, Redecided::default()));
        }
        let verdict = if redecided.first_difference.is_some() { VerifyVerdict::Differs } else { VerifyVerdict::Intact };
        let details = VerifyDetails::Whole {
            is_record_of_kueue: review.is_observed(),
            entries_decided_for_kueue: redecided.entries_decided_for_kueue,
            has_noted_head: query.head.is_some(),
        };
        Ok(verification(verdict, details, redecided))
    };
    match checks() {
        Err(ReviewError::Store(damage)) if !matches!(damage, StoreError::Rebuilding { .. }) => {
            Ok(verification(VerifyVerdict::Damaged, VerifyDetails::Damage(damage.to_string()), Redecided::default()))
        }
        result => result,
    }
}

/// Why the log did not grow from a head that was noted as `SEQ:CHAIN`, if it did not.
fn departure_from(review: &Review<'_>, noted: &str) -> Result<Option<VerifyDetails>> {
    let parsed = noted.trim().split_once(':').and_then(|(seq, chain)| Some((seq.parse().ok()?, chain.parse().ok()?)));
    let (seq, chain): (u64, Chain) = parsed.ok_or_else(|| {
        ReviewError::invalid("head", "write it as SEQ:CHAIN, with the `seq` and the `chain` of /v1/log")
    })?;
    let seq = Seq(seq);
    let log = review.reader.log();
    if log.head().seq < seq {
        return Ok(Some(VerifyDetails::EndsBefore(seq)));
    }
    let ends_an_entry = log.cursor().record(seq)?.is_none_or(|record| record.last == seq);
    if ends_an_entry && log.chain_at(seq)? == chain { Ok(None) } else { Ok(Some(VerifyDetails::OtherHashAt(seq))) }
}

fn check_everything(review: &Review<'_>) -> Result<Redecided> {
    review.reader.check_nothing_is_missing()?;
    review.reader.log().check_chain()?;
    thread::scope(|scope| {
        let projections = scope.spawn(|| review.reader.check_projections(|| review.cancel.check()));
        let redecided = decide_everything(review);
        if let Some(path) = projections.join().unwrap_or_else(|panic| resume_unwind(panic))? {
            let cause =
                "it is not what the log gives; remove the folder that it is in, which is then made again".into();
            return Err(StoreError::Damaged { path, cause }.into());
        }
        redecided
    })
}

fn decide_everything(review: &Review<'_>) -> Result<Redecided> {
    let mut redecided = Redecided::default();
    let mut entries = review.entries(Seq::FIRST, review.latest().seq()).peekable();
    if review.is_observed() {
        return decide_handed_over_trees(review, entries);
    }
    // Rules are only ever upgraded, so the entries of older rules come first. Any later one is decided again.
    let mut state = State::default();
    while let Some(entry) =
        entries.next_if(|entry| entry.as_ref().is_ok_and(|entry| entry.rules < RulesVersion::CURRENT))
    {
        let entry = entry?;
        review.apply(&mut state, &entry)?;
        redecided.entries += 1;
        redecided.entries_under_other_rules += 1;
    }
    let mut engine = Engine::new(state);
    for entry in entries {
        redecided.entries += 1;
        redecided.first_difference = decide_again(&mut engine, &entry?, &mut DecisionTrace::default());
        if redecided.first_difference.is_some() {
            break;
        }
    }
    Ok(redecided)
}

/// In a record of Kueue, decides again only the entries in which fairlog's scheduler ran. The others are taken as facts.
fn decide_handed_over_trees(review: &Review<'_>, entries: impl Iterator<Item = Result<Entry>>) -> Result<Redecided> {
    let mut redecided = Redecided::default();
    let mut state = State::default();
    for entry in entries {
        let entry = entry?;
        redecided.entries += 1;
        let has_decisions = entry.events.iter().any(|(cycle, _)| *cycle > 0);
        if !has_decisions || entry.rules < RulesVersion::CURRENT {
            redecided.entries_under_other_rules += u64::from(has_decisions);
            review.apply(&mut state, &entry)?;
            continue;
        }
        let mut engine = Engine::for_replay(state);
        redecided.entries_decided_for_kueue += 1;
        redecided.first_difference = decide_again(&mut engine, &entry, &mut DecisionTrace::default());
        if redecided.first_difference.is_some() {
            break;
        }
        state = engine.into_state();
    }
    Ok(redecided)
}
