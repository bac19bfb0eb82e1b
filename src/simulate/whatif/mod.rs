//! Plays a span of the log again under other manifests. The log is untouched.
//!
//! Each policy gets a fork of the state at the start of the span. The log's entries are then read once, and every fork is
//! given the inputs of each.

mod baseline;
mod fork;
mod plan;
mod recorded;
mod request;

use std::{collections::BTreeSet, num::NonZeroUsize, panic::resume_unwind, thread};

use fork::Fork;
use plan::Plan;
use recorded::{RecordedEnd, RecordedWorkloads};
pub use request::{Alternative, MAX_ALTERNATIVES, WhatIfRequest};

use super::{error::Result, summary::summarize};
use crate::{
    api::{Baseline, LogPoint, SimulationSummary, WhatIfAnswer},
    model::{Entry, Event, LogMode, Millis, RulesVersion, Seq},
    review::{Dimension, Ledger, PreemptionCost, Review, ReviewError},
    state::State,
};

/// The most events that the span of a what-if may have.
pub const MAX_WHATIF_EVENTS: u64 = 20_000_000;

/// What happened in a span, beside what would have happened under each policy.
pub fn what_if(review: &Review<'_>, request: &WhatIfRequest) -> Result<WhatIfAnswer> {
    what_if_on_threads(review, request, NonZeroUsize::MIN)
}

/// Like [`what_if`], with the policies divided between so many threads. Each thread reads the log for itself.
pub fn what_if_on_threads(review: &Review<'_>, request: &WhatIfRequest, threads: NonZeroUsize) -> Result<WhatIfAnswer> {
    let (from, to) = span(review, request)?;
    let start = review.reader.state_at(from.seq)?;
    let recorded = RecordedWorkloads::read(review, &start, to.seq, request.cost)?;
    let first_entry = entry_after(review, from.seq)?;
    let has_older_rules =
        first_entry.map_or(start.rules(), |entry| entry.rules.min(start.rules())) < RulesVersion::CURRENT;

    let mut alternatives = request.alternatives.clone();
    // Where other rules decided the log, only a run without changes shows what the changes do.
    if review.is_observed() || (has_older_rules && !alternatives.iter().any(Alternative::changes_nothing)) {
        alternatives.push(Alternative { name: "unchanged".into(), ..Alternative::default() });
    }
    let plans = alternatives.into_iter().map(|alternative| Plan::new(review, &start, from.time, to.seq, alternative));
    let plans: Vec<Plan> = plans.collect::<Result<_>>()?;
    let mut forks = Vec::new();
    for plan in &plans {
        let mut fork = Fork::new(review, &start, from.time, plan, &recorded)?;
        if has_older_rules && !review.is_observed() {
            fork.note(format!(
                "An older version of the rules decided the start of this span. The what-if follows version {} and its \
                 defaults throughout, so it can differ from the log without any change",
                RulesVersion::CURRENT
            ));
        }
        if plan.has_idle_weights {
            fork.note("Fair sharing is off in this policy, so the weights change no decision".into());
        }
        forks.push(fork);
    }

    let play = |forks: &mut [Fork<'_>]| play(review, &start, (from, to), forks, request.cost);
    let forks_per_thread = forks.len().div_ceil(threads.get()).max(1);
    let actual = thread::scope(|scope| {
        let mut groups = forks.chunks_mut(forks_per_thread);
        let own = groups.next().unwrap_or_default();
        let others: Vec<_> = groups.map(|forks| scope.spawn(|| play(forks))).collect();
        let actual = play(own);
        for other in others {
            other.join().unwrap_or_else(|panic| resume_unwind(panic))?;
        }
        actual
    })?;
    let mut baseline = None;
    if review.is_observed()
        && let Some(mut fork) = forks.pop()
    {
        let first_waits = std::mem::take(&mut fork.first_waits);
        let unchanged = fork.finish(to.time).summary;
        let mut not_modelled = review.not_modelled()?;
        if let count @ 1.. = recorded.count(RecordedEnd::NeverStarted) {
            not_modelled.insert(0, format!("the demand of the jobs that ended before they started ({count})"));
        }
        baseline = Some(Baseline {
            agreement: baseline::agreement(&recorded, &first_waits, &actual, &unchanged),
            unchanged,
            not_modelled,
            not_in_kueue: if recorded.is_loaded { BTreeSet::new() } else { baseline::not_in_kueue(&plans) },
        });
    }
    Ok(WhatIfAnswer {
        from,
        to,
        actual,
        baseline,
        gaps: review.gaps(from.time, to.time)?,
        policies: forks.into_iter().map(|fork| fork.finish(to.time)).collect(),
        unknown_lengths: recorded.count(RecordedEnd::Unknown),
        warnings: Vec::new(),
    })
}

/// Takes every fork through a span in step with the log, and returns the summary of what really happened.
fn play(
    review: &Review<'_>,
    start: &State,
    (from, to): (LogPoint, LogPoint),
    forks: &mut [Fork<'_>],
    cost: PreemptionCost,
) -> Result<SimulationSummary> {
    let mut actual = start.clone();
    let mut ledger = Ledger::new(start, from.time, vec![Dimension::Queue], cost);
    for entry in review.entries(from.seq.next(), to.seq) {
        let entry = entry?;
        if !daemon_was_away(&actual, &entry) {
            for fork in &mut *forks {
                fork.fire_timers_before(entry.time, &actual)?;
            }
        }
        let transitions = review.apply(&mut actual, &entry)?;
        ledger.observe(&entry, &transitions, &actual);
        for fork in &mut *forks {
            fork.follow(&entry, &actual);
        }
    }
    // The forks' own timers go on after the span's last entry, unless the daemon was away then.
    let timers_end = match entry_after(review, to.seq)? {
        Some(next) if daemon_was_away(&actual, &next) => None,
        // The log goes on at that very time, so its timers may come after the span.
        Some(next) if next.time == to.time => Some(to.time),
        None if actual.next_sample() <= to.time => None,
        _ => Some(to.time + Millis(1)),
    };
    if let Some(end) = timers_end {
        for fork in forks {
            fork.fire_timers_before(end, &actual)?;
        }
    }
    let name = review.source(from.seq)?.as_str();
    Ok(summarize(name, ledger.finish(to.time, &actual), &actual))
}

fn entry_after(review: &Review<'_>, seq: Seq) -> Result<Option<Entry>> {
    Ok(review.entries(seq.next(), seq.next()).next().transpose()?)
}

/// The span of a what-if. Without `from`, it begins just before the first change that is left out, or else with the log.
fn span(review: &Review<'_>, request: &WhatIfRequest) -> Result<(LogPoint, LogPoint)> {
    let (mut from, to) = review.whole_span(request.from.as_ref(), request.to.as_ref())?;
    let mut left_out: Vec<Seq> = request.alternatives.iter().flat_map(|policy| &policy.without).copied().collect();
    left_out.sort_unstable();
    for (index, seq) in left_out.into_iter().enumerate() {
        let invalid = |message| ReviewError::invalid("without", format!("event {seq} {message}"));
        let change = review.event(seq)?.filter(|logged| logged.event().object().is_some());
        let change =
            change.ok_or_else(|| invalid("is not a change to an object; `fairlog diff` gives the numbers of those"))?;
        if index == 0 && request.from.is_none() {
            from = LogPoint { time: change.time(), seq: change.entry().first.previous() };
        }
        if seq <= from.seq || seq > to.seq {
            return Err(invalid("is outside the span; widen it with from and to").into());
        }
    }
    if to.seq.0 - from.seq.0 > MAX_WHATIF_EVENTS {
        let message = format!("the span has more than {MAX_WHATIF_EVENTS} events; shorten it");
        return Err(ReviewError::invalid("from", message).into());
    }
    Ok((from, to))
}

/// Whether the daemon was down or stalled before an entry, so that no timer fired on time.
fn daemon_was_away(before: &State, entry: &Entry) -> bool {
    // Kueue goes on while its recorder is away.
    if before.seq() == Seq(0) || before.mode() == LogMode::Observing {
        return false;
    }
    let protection_ends_now = before.next_protection_end(entry.time - Millis(1)) == Some(entry.time);
    match entry.events.first() {
        Some((_, Event::DaemonStarted { .. })) => true,
        // Only the end of a minimum run time or of a preemption delay makes an entry that begins with a cycle.
        Some((1.., _)) if !protection_ends_now => true,
        _ => before.next_sample() < entry.time || before.next_deadline().is_some_and(|end| end < entry.time),
    }
}
