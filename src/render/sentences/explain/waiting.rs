//! Why a workload is Pending, in words.

use super::verdicts;
use crate::{
    api::{Holder, Precedence, Shortage, WaitExplanation, WaitReason},
    model::{FlavorResource, Millis, Time},
    render::{
        sentences::{AddSentences, reasons},
        words::{self, count, listed, local_usage, some_of},
    },
    scheduler::{FlavorTrial, FlavorVerdict, TraceStep},
    state::FlavorMismatch,
};

/// How many other LocalQueues a sentence compares a workload's own with.
const LOCAL_QUEUES_NAMED: usize = 3;

impl AddSentences for WaitExplanation {
    fn add_sentences(&mut self) {
        for shortage in &mut self.shortages {
            shortage.passed_over.add_sentences();
        }
        for reason in &self.reasons {
            if let WaitReason::NeverFits(never_fits) = reason {
                self.never_fits = Some(reasons::never_fits(never_fits));
            }
        }
    }
}

/// The paragraph about a wait: the workload's place in line, the causes, and advice.
pub(super) fn sentences(waiting: &WaitExplanation) -> Vec<String> {
    let mut sentences = Vec::new();
    if let (Some(place), Some(queue)) = (waiting.place_in_line, &waiting.queue) {
        sentences.push(format!("It is number {place} of {} in the line of {queue}.", waiting.line_length));
    }
    if let Some(precedence) = &waiting.passed_by {
        sentences.push(why_behind(precedence));
    }
    sentences.extend(waiting.reasons.iter().flat_map(|reason| reason_in_words(waiting, reason)));
    sentences
}

/// Only the sentences that give the causes of a wait, as one text. The explanation must have its sentences already.
pub fn wait_cause(waiting: &WaitExplanation) -> String {
    let is_cause = |reason: &&WaitReason| match reason {
        WaitReason::FlavorRuledOut(step) => {
            matches!(step, TraceStep::FlavorNotEligible { because: FlavorMismatch::Drained { .. }, .. })
        }
        other => !matches!(other, WaitReason::LongWaitHelps { .. }),
    };
    let sentences = waiting.reasons.iter().filter(is_cause).flat_map(|reason| reason_in_words(waiting, reason));
    sentences.collect::<Vec<_>>().join(" ")
}

fn reason_in_words(waiting: &WaitExplanation, reason: &WaitReason) -> Vec<String> {
    let behind = &waiting.behind;
    let sentence = match reason {
        WaitReason::Shortages => return waiting.shortages.iter().flat_map(shortage).collect(),
        WaitReason::LongWaitHelps { hold_after, from } => return long_wait(*hold_after, *from),
        WaitReason::Claim { decision, admission } => format!(
            "Decision {decision} set {} aside for it, and it starts once {} {} stopped{}.",
            words::usage(admission.usage()),
            some_of(&waiting.waits_for),
            if waiting.waits_for.len() == 1 { "has" } else { "have" },
            waiting.starts_by.map(|time| format!(", by {time} at the latest")).unwrap_or_default(),
        ),
        WaitReason::Withheld => {
            let why = waiting.withheld.as_ref().map(reasons::withheld).unwrap_or_default();
            format!("It is in no queue's line, because {why}.")
        }
        WaitReason::NeverFits(never_fits) => {
            format!("It can never fit as things are configured: {}.", reasons::never_fits(never_fits))
        }
        WaitReason::StrictFifo => format!("The queue is StrictFIFO, so it cannot start before {}.", listed(behind)),
        WaitReason::RoomHeldForOthers => format!(
            "There is room for it, but that room is held for {}, which {} first and cannot start yet.",
            some_of(behind),
            if behind.len() == 1 { "goes" } else { "go" }
        ),
        WaitReason::BehindEquivalentWorkload => format!(
            "It is passed over with {}, which asks for the same, is ahead of it, and has used up its tries to preempt \
             (rules P3 and L1).",
            listed(behind)
        ),
        WaitReason::HoldsRoom { limit, start } => format!(
            "It has waited longer than the overtaking limit of {limit}, so room that comes free is held for it against the \
             rest of its queue.{}",
            start
                .map(|time| format!(
                    " Those in its way reach their run-time limits by {}, and then have their grace periods.",
                    time.whole_seconds()
                ))
                .unwrap_or_default()
        ),
        WaitReason::MayNotOvertake { limit, start } => format!(
            "There is room for it, but that room is held for {}, which is ahead of it and has waited longer than the \
             overtaking limit of {limit}.{}",
            listed(behind),
            start
                .map(|time| {
                    format!(
                        " It may use the room if its maxRunTime and its grace period end by {}.",
                        time.whole_seconds()
                    )
                })
                .unwrap_or_default()
        ),
        WaitReason::NotReachedYet => {
            "There is room for it, and the scheduler has not reached it yet, because it starts others first.".into()
        }
        WaitReason::Nothing => "Nothing keeps it from starting.".into(),
        WaitReason::TooLargeAtMinCount { min_pods, all } => {
            format!("It cannot start even with {min_pods} of its {all} pods, which is its minCount.")
        }
        WaitReason::FlavorRuledOut(step) => {
            format!("It cannot use every flavor: {}.", reasons::obstacle(step).unwrap_or_default())
        }
        WaitReason::MinRunTimeOf(victims) => {
            let until = waiting.due_by.map(|time| format!(", by {} as shares stand", time.whole_seconds()));
            format!(
                "It could preempt {} once the minimum run time has passed{}.",
                some_of(victims),
                until.unwrap_or_default()
            )
        }
        WaitReason::ProtectedWorkOf(victims) => {
            format!(
                "It would preempt {} if no running workload were protected, and waits for room instead.",
                some_of(victims)
            )
        }
        WaitReason::RoomHeldForIt => "Meanwhile, room that comes free is held for it.".into(),
    };
    vec![sentence]
}

/// How a long wait gets a workload past work protection (rule W7), and how it could start sooner.
fn long_wait(hold_after: Millis, from: Option<Time>) -> Vec<String> {
    let when = match from {
        Some(time) => format!("From {} on,", time.whole_seconds()),
        None => format!("It has waited over {}, so", hold_after.rounded()),
    };
    vec![
        format!(
            "{when} every hour of waiting lets it preempt 75 minutes more of unsaved work, from a side that keeps twice \
             the share of its own side. Jobs that never save gain 60 minutes in that hour, so this can take days."
        ),
        "To start sooner, ask for less or give a minCount. Work protection never holds back a workload that stays within \
         its queue's nominal quota."
            .into(),
    ]
}

fn shortage(shortage: &Shortage) -> Vec<String> {
    let FlavorTrial { flavor_resource, requested, available, potential, verdict, .. } = &shortage.trial;
    let FlavorResource { flavor, resource } = flavor_resource;
    let why = match verdict {
        FlavorVerdict::TooLarge => {
            return vec![format!(
                "On {flavor}, it needs {requested} {resource}, and its queue can get at most {potential}."
            )];
        }
        FlavorVerdict::Held => "That room is held for another workload.".into(),
        FlavorVerdict::MayNotPreempt => {
            "It would be borrowing, and its queue's policy does not let it preempt in order to borrow.".into()
        }
        FlavorVerdict::Blocked if shortage.out_of_tries => {
            "It may not preempt again until something changes, because it has used up its tries (rule L1).".into()
        }
        FlavorVerdict::Blocked if shortage.passed_over.is_empty() => {
            "Nobody there can be preempted: the room is claimed, or its holders' queues are stopped.".into()
        }
        FlavorVerdict::Blocked => {
            format!("It may not preempt those who hold it: {}.", verdicts::joined(&shortage.passed_over))
        }
        FlavorVerdict::Preempt | FlavorVerdict::Reclaim | FlavorVerdict::Fit => {
            "Preemption could make room for that, but not for all that it needs.".into()
        }
    };
    let missing = format!(
        "On {flavor}, it needs {requested} {resource} and can get {available}, so it is short by {}: {}.",
        shortage.short_by,
        listed(shortage.holders.iter().map(holder))
    );
    vec![missing, why]
}

fn holder(Holder { cluster_queue, usage, borrowing }: &Holder) -> String {
    if borrowing.0 == 0.0 {
        format!("{cluster_queue} has {usage}")
    } else {
        format!("{cluster_queue} has {usage} ({borrowing} borrowed)")
    }
}

fn why_behind(precedence: &Precedence) -> String {
    format!("It is behind {} that came later or rank lower, {}.", workloads(precedence), by_usage(precedence))
}

/// Why a workload was admitted before older ones of its queue (rule A5).
pub(super) fn why_ahead(precedence: &Precedence) -> String {
    format!("It went before {} that came earlier or rank higher, {}.", workloads(precedence), by_usage(precedence))
}

fn workloads(precedence: &Precedence) -> String {
    count(precedence.others.iter().map(|other| other.workloads).sum(), "workload")
}

fn by_usage(Precedence { local_queue, usage, others }: &Precedence) -> String {
    let others = others.iter().take(LOCAL_QUEUES_NAMED);
    let others = others.map(|other| format!("{} for {}", local_usage(other.usage), other.local_queue));
    format!(
        "because the LocalQueue that has used less goes first: {} for its own, {local_queue}, against {}",
        local_usage(*usage),
        listed(others)
    )
}
