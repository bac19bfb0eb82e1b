//! Plays a stretch of the log again under other manifests. The log is untouched.

mod changes;
mod fork;
mod observed;
mod question;
mod record;

use changes::Plan;
use fork::Fork;
pub use question::{Alternative, MAX_ALTERNATIVES, WhatIfRequest};
use record::Record;

use super::{Result, summarize};
use crate::{
    api::{Baseline, LogPoint, WhatIfAnswer},
    model::{Entry, Event, LogMode, Millis, RulesVersion, Seq, Time},
    review::{Dimension, Ledger, Review, ReviewError},
    state::State,
};

pub const MAX_WHATIF_EVENTS: u64 = 20_000_000;

pub fn what_if(review: &Review<'_>, question: &WhatIfRequest) -> Result<WhatIfAnswer> {
    let (from, to) = span(review, question)?;
    let start = review.reader.state_at(from.seq)?;
    let record = Record::read(review, &start, to.seq, question.penalty)?;
    // It shows whether the daemon was away at the end of the span.
    let following = review.entries(to.seq.next(), to.seq.next()).next().transpose()?;

    let (mut actual, mut ledger) =
        ((*start).clone(), Ledger::new(&start, from.time, vec![Dimension::Queue], question.penalty));
    let mut alternatives = question.alternatives.clone();
    // The log's own rules are not the what-if's here, so only a run without changes shows what the changes do.
    let has_older_rules = start.rules() < RulesVersion::CURRENT || first_entry_has_older_rules(review, from.seq)?;
    let changes_something =
        |it: &Alternative| !(it.changes.is_empty() && it.patches.is_empty() && it.without.is_empty());
    if review.is_observed() || (has_older_rules && alternatives.iter().all(changes_something)) {
        alternatives.push(Alternative { name: "unchanged".into(), ..Alternative::default() });
    }
    let plans: Vec<Plan> =
        alternatives.into_iter().map(|it| Plan::new(review, &start, from.time, to.seq, it)).collect::<Result<_>>()?;
    let forks = plans.iter().map(|plan| Fork::new(review, &start, from.time, plan, &record));
    let mut forks: Vec<Fork<'_>> = forks.collect::<Result<_>>()?;
    if has_older_rules && !review.is_observed() {
        for fork in &mut forks {
            fork.note(format!(
                "An older version of the rules decided the start of this span. The what-if follows version {} and its \
                 defaults throughout, so it can differ from the log without any change",
                RulesVersion::CURRENT
            ));
        }
    }
    for entry in review.entries(from.seq.next(), to.seq) {
        let entry = entry?;
        if !was_away(&actual, &entry) {
            forks.iter_mut().try_for_each(|fork| fork.run_until(entry.time, &actual))?;
        }
        let transitions = actual.apply_entry(&entry);
        ledger.observe(&entry, &transitions, &actual);
        forks.iter_mut().for_each(|fork| fork.follow(&entry, &actual));
    }
    if following.as_ref().map_or(actual.next_sample() > to.time, |entry| !was_away(&actual, entry)) {
        // If the log goes on at that very time, its timers may come after the span.
        let end = if following.is_some_and(|entry| entry.time == to.time) { to.time } else { Time(to.time.0 + 1) };
        forks.iter_mut().try_for_each(|fork| fork.run_until(end, &actual))?;
    }
    let actual =
        summarize(if review.is_observed() { "observed" } else { "actual" }, ledger.finish(to.time, &actual), &actual);
    let not_modelled = review.not_modelled()?;
    let baseline = forks.pop_if(|_| review.is_observed()).map(|mut fork| {
        let (first_waits, unchanged) = (std::mem::take(&mut fork.first_waits), fork.finish(to.time).summary);
        let agreement = observed::agreement(&record, &first_waits, [&actual, &unchanged]);
        Baseline { unchanged, agreement, not_modelled, not_in_kueue: observed::not_in_kueue(&plans) }
    });
    Ok(WhatIfAnswer {
        from,
        to,
        actual,
        baseline,
        gaps: review.gaps(from.time, to.time)?,
        policies: forks.into_iter().map(|fork| fork.finish(to.time)).collect(),
        unknown_lengths: record.unknown_lengths(),
        warnings: Vec::new(),
    })
}

fn first_entry_has_older_rules(review: &Review<'_>, before: Seq) -> Result<bool> {
    let first = review.entries(before.next(), before.next()).next().transpose()?;
    Ok(first.is_some_and(|entry| entry.rules < RulesVersion::CURRENT))
}

/// Without `from`, it begins just before the first change that is left out, or else with the log.
fn span(review: &Review<'_>, question: &WhatIfRequest) -> Result<(LogPoint, LogPoint)> {
    let (mut from, to) = review.whole_span(question.from.as_ref(), question.to.as_ref())?;
    let mut left_out: Vec<Seq> =
        question.alternatives.iter().flat_map(|alternative| &alternative.without).copied().collect();
    left_out.sort_unstable();
    for (index, seq) in left_out.into_iter().enumerate() {
        let invalid = |message| ReviewError::invalid("without", format!("event {seq} {message}"));
        let found = review.event(seq)?.filter(|found| found.event().object().is_some());
        let found =
            found.ok_or_else(|| invalid("is not a change to an object; `fairlog diff` gives the numbers of those"))?;
        if index == 0 && question.from.is_none() {
            from = LogPoint { time: found.time(), seq: found.entry().first.previous() };
        }
        if seq <= from.seq || seq > to.seq {
            return Err(invalid("is outside the span; widen it with from and to").into());
        }
    }
    if to.seq.0 - from.seq.0 > MAX_WHATIF_EVENTS {
        return Err(ReviewError::invalid(
            "from",
            format!("the span has more than {MAX_WHATIF_EVENTS} events; shorten it"),
        )
        .into());
    }
    Ok((from, to))
}

/// Whether the daemon was down or stalled before this entry, so that no timer fired on time.
fn was_away(before: &State, entry: &Entry) -> bool {
    let protection_ends_now = before.next_protection_end(entry.time - Millis(1)) == Some(entry.time);
    match entry.events.first() {
        // Kueue goes on while its recorder is away.
        _ if before.seq() == Seq(0) || before.mode() == LogMode::Observing => false,
        Some((_, Event::DaemonStarted { .. })) => true,
        // Only the end of a minimum run time or of a preemption delay makes an entry that begins with a cycle.
        Some((1.., _)) if !protection_ends_now => true,
        _ => {
            before.next_sample() < entry.time
                || before.deadlines().next().is_some_and(|(deadline, _)| deadline < entry.time)
        }
    }
}
