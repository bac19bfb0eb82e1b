//! Checks that a log is whole, and that it decides the same again.

use std::{panic::resume_unwind, thread};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Difference, Result, Review, ReviewError};
use crate::{
    engine::Engine,
    model::{LogMode, RulesVersion, Seq, keywords},
    scheduler::DecisionTrace,
    state::State,
    store::{StoreError, format::Chain},
};

keywords!(Verdict {
    /// The log is whole, and every entry that today's rules decided replays the same.
    Intact,
    /// It is whole, and an entry that today's rules decided does not replay the same.
    Differs,
    /// It is whole in itself, and not the log whose head was noted.
    Rewritten,
    Damaged,
});

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub verdict: Verdict,
    pub summary: String,
    pub events: Seq,
    pub entries: u64,
    /// The hash of the whole log.
    pub chain: String,
    /// The entries that an older version of the rules decided. Their hashes and their projections are checked, and they
    /// are not decided again.
    pub entries_under_other_rules: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_difference: Option<Difference>,
}

#[derive(Default)]
struct Decisions {
    entries: u64,
    other_rules: u64,
    wrong: Option<Box<Difference>>,
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct VerifyQuery {
    /// A head that was noted earlier, as `SEQ:CHAIN`. The log must have grown from it.
    pub head: Option<String>,
}

impl Review<'_> {
    /// Why the log did not grow from a head, if it did not.
    fn against(&self, noted: &str) -> Result<Option<String>> {
        let parts = noted
            .trim()
            .split_once(':')
            .and_then(|(seq, chain)| Some((Seq(seq.parse().ok()?), chain.parse::<Chain>().ok()?)));
        let fix = "write it as SEQ:CHAIN, with the `seq` and the `chain` of /v1/log";
        let ((seq, chain), log) = (parts.ok_or_else(|| ReviewError::invalid("head", fix))?, self.view.log());
        if log.head().seq < seq {
            return Ok(Some(format!("The log ends at event {}, before the noted event {seq}", log.head().seq)));
        }
        let ends_there = log.cursor().record(seq)?.is_none_or(|record| record.last == seq);
        Ok((!ends_there || log.chain_at(seq)? != chain)
            .then(|| format!("The log up to event {seq} is not the one whose hash was noted")))
    }

    pub fn verify(&self, query: &VerifyQuery) -> Result<Verification> {
        let head = self.view.log().head();
        let mut verification = Verification {
            verdict: Verdict::Damaged,
            summary: String::new(),
            events: head.seq,
            entries: 0,
            chain: head.chain.to_string(),
            entries_under_other_rules: 0,
            first_difference: None,
        };
        let against = query.head.as_deref().map_or(Ok(None), |noted| self.against(noted));
        let Decisions { entries, other_rules, wrong } = match against.and_then(|why| Ok((why, self.check()?))) {
            Ok((Some(summary), _)) => return Ok(Verification { verdict: Verdict::Rewritten, summary, ..verification }),
            Ok((None, decisions)) => decisions,
            Err(ReviewError::Store(damage)) => return Ok(Verification { summary: damage.to_string(), ..verification }),
            Err(other) => return Err(other),
        };
        (verification.entries, verification.entries_under_other_rules) = (entries, other_rules);
        let mut summary = match &wrong {
            Some(wrong) => format!(
                "The chain is whole, but event {} does not replay the same: either fairlog has a bug, or the log was \
                 rewritten together with its hashes",
                wrong.seq
            ),
            None if self.is_observed() => {
                format!("The log is whole. Its {} events are Kueue's, and are not decided again", head.seq)
            }
            None if other_rules > 0 => format!(
                "The log is whole. An older version of the rules decided its first {other_rules} entries, which are \
                 not decided again. The {} entries after them replay the same",
                entries - other_rules
            ),
            None => format!("The log is whole, and its {} events in {entries} entries replay the same", head.seq),
        };
        if query.head.is_some() {
            summary += ". It has grown from the noted head";
        }
        let verdict = if wrong.is_some() { Verdict::Differs } else { Verdict::Intact };
        Ok(Verification { verdict, summary, first_difference: wrong.map(|wrong| *wrong), ..verification })
    }

    fn check(&self) -> Result<Decisions> {
        self.view.log().check_chain()?;
        let (decisions, projections) = thread::scope(|scope| {
            let projections = scope.spawn(|| self.view.check_projections(|| self.cancel.check()));
            (self.decide_everything(), projections.join().unwrap_or_else(|panic| resume_unwind(panic)))
        });
        match projections? {
            Some(path) => {
                let cause =
                    "it is not what the log gives; remove the folder that it is in, which is then made again".into();
                Err(StoreError::Damaged { path, cause }.into())
            }
            None => decisions,
        }
    }

    fn decide_everything(&self) -> Result<Decisions> {
        let mut decisions = Decisions::default();
        let mut entries = self.entries(Seq::FIRST, self.view.latest().seq()).peekable();
        // Rules are only ever upgraded, so the entries of older rules come first. A later one is decided again.
        let mut state = State::default();
        let is_observed = self.view.latest().mode() == LogMode::Observing;
        while let Some(Ok(entry)) = entries
            .next_if(|entry| entry.as_ref().is_ok_and(|entry| is_observed || entry.rules < RulesVersion::CURRENT))
        {
            decisions.entries += 1;
            if !is_observed {
                decisions.other_rules += 1;
                state.apply_entry(&entry);
            }
        }
        let mut engine = Engine::new(state);
        for entry in entries {
            let entry = entry?;
            decisions.entries += 1;
            let again = engine.decide_again(&entry, &mut DecisionTrace::default());
            decisions.wrong = Difference::between(&entry, again.as_ref());
            if decisions.wrong.is_some() {
                break;
            }
        }
        Ok(decisions)
    }
}
