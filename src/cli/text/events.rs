//! Events, preemptions and decisions.

use super::layout::{in_quotes, one_line, table};
use crate::{
    api::{DecisionView, Difference, EventView, PreemptionView},
    model::{ShareChange, VictimEvidence},
    render::{
        tables::{TableBuilder, cells::optional},
        words,
    },
};

/// A header, and a line for each event.
pub fn list(events: &[EventView]) -> String {
    let mut lines = vec![columns("SEQ", "TIME", "TYPE", "ACTOR", "WHAT")];
    lines.extend(events.iter().map(line));
    lines.join("\n")
}

/// One event in one line.
pub fn line(view: &EventView) -> String {
    let mut what = one_line(&view.summary);
    if view.event.object().is_some()
        && let Some(message) = &view.message
    {
        what += &format!(" ({})", in_quotes(message));
    }
    let time = view.time.whole_seconds().to_string();
    columns(&view.seq.to_string(), &time, view.event.event_type().as_str(), view.actor.as_str(), &what)
}

/// The widths are fixed, so that events line up while the log is being followed.
fn columns(seq: &str, time: &str, event_type: &str, actor: &str, what: &str) -> String {
    format!("{seq:>7}  {time:<20}  {event_type:<17}  {actor:<15}  {what}")
}

/// A table of preemptions, with the shares of both sides.
pub fn preemptions(preemptions: &[PreemptionView]) -> String {
    if preemptions.is_empty() {
        return "No preemptions.".into();
    }
    let columns = TableBuilder::new(preemptions)
        .text("Time", |view| view.time.whole_seconds())
        .number("Decision", |view| view.preempted.decision)
        .text("Workload", |view| &view.preempted.workload)
        .text("By", |view| &view.preempted.by)
        .text("Reason", |view| view.preempted.reason)
        .text("Victim's share", |view| optional(sides(view).map(|evidence| share_change(&evidence.theirs))))
        .text("Preemptor's share", |view| optional(sides(view).map(|evidence| share_change(&evidence.ours))));
    table(&columns.build())
}

fn sides(view: &PreemptionView) -> Option<&VictimEvidence> {
    view.preempted.evidence.as_ref().filter(|evidence| evidence.has_two_sides())
}

fn share_change(change: &ShareChange) -> String {
    format!("{} {} -> {}", change.node, words::share(change.before), words::share(change.after))
}

/// A decision, with its evidence and its victims if fairlog took it.
pub fn decision(decision: &DecisionView) -> String {
    let headline = format!("Decision {} at {}: {}.", decision.id, decision.time, one_line(&decision.summary));
    let Some(evidence) = &decision.evidence else { return headline };
    let mut lines =
        vec![headline, format!("Rule: {}, at borrowing height {}.", evidence.rule, evidence.borrowing_height)];
    if let Some(ours) = &evidence.ours {
        let caveat = if decision.victims.is_empty() { "" } else { ", with its victims still running" };
        lines.push(format!("Share{caveat}: {}.", share_change(ours)));
    }
    if let Some(rival) = &evidence.rival {
        lines.push(format!("It went before {} ({}).", rival.workload, share_change(&rival.share)));
    }
    lines.extend(decision.victims.iter().map(|victim| format!("- {}.", one_line(&victim.summary))));
    lines.join("\n")
}

/// The event at which a replay first differs from the log, as JSON from both sides.
pub fn difference(difference: &Difference) -> String {
    let side = |event: &Option<EventView>| match event {
        Some(event) => serde_json::json!(event).to_string(),
        None => "nothing".into(),
    };
    let Difference { seq, logged, replayed } = difference;
    format!("Event {seq} differs.\n  logged:   {}\n  replayed: {}", side(logged), side(replayed))
}
