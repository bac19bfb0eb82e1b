//! The verdict of a verification in words.

use super::AddSentences;
use crate::{
    api::{Verification, VerifyDetails},
    render::words::count,
};

impl AddSentences for Verification {
    fn add_sentences(&mut self) {
        self.first_difference.add_sentences();
        self.summary = match &self.details {
            VerifyDetails::Whole { is_record_of_kueue, entries_decided_for_kueue, has_noted_head } => {
                let replay = if *is_record_of_kueue && self.first_difference.is_none() {
                    record_of_kueue(self, *entries_decided_for_kueue)
                } else {
                    replay(self)
                };
                if *has_noted_head { format!("{replay}. It has grown from the noted head") } else { replay }
            }
            VerifyDetails::EndsBefore(noted) => {
                format!("The log ends at event {}, before the noted event {noted}", self.events)
            }
            VerifyDetails::OtherHashAt(noted) => {
                format!("The log up to event {noted} is not the one whose hash was noted")
            }
            VerifyDetails::Damage(message) => message.clone(),
        };
    }
}

fn record_of_kueue(verification: &Verification, entries_decided: u64) -> String {
    if entries_decided > 0 {
        return format!(
            "The log is whole. fairlog's own decisions, in {}, replay the same. The rest of its {} events were observed on \
             the cluster, and are not decided again",
            count(entries_decided as usize, "entry"),
            verification.events
        );
    }
    format!(
        "The log is whole. Its {} events were observed on the cluster, and are not decided again",
        verification.events
    )
}

fn replay(Verification { events, entries, entries_under_other_rules, first_difference, .. }: &Verification) -> String {
    if let Some(difference) = first_difference {
        return format!(
            "The chain is whole, but event {} does not replay the same: either fairlog has a bug, or the log was \
             rewritten together with its hashes",
            difference.seq
        );
    }
    let older = *entries_under_other_rules as usize;
    let entries = *entries as usize;
    if older == 0 {
        format!("The log is whole, and its {events} events in {} replay the same", count(entries, "entry"))
    } else if older == entries {
        "The log is whole. An older version of the rules decided all its entries, so none is decided again".into()
    } else {
        format!(
            "The log is whole. An older version of the rules decided its first {}, which are not decided again. All later \
             entries replay the same",
            count(older, "entry")
        )
    }
}
