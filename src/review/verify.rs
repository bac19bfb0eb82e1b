//! Checks that a log is whole, and that it decides the same again.

use std::{panic::resume_unwind, thread};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Difference, Result, Review, ReviewError};
use crate::{
    engine::Engine,
    model::{LogMode, Seq, keywords},
    scheduler::{RULES_VERSION, Recorder},
    state::State,
    store::{StoreError, format::Chain},
};

keywords!(Verdict {
    /// The log is whole, and replays the same.
    Intact,
    /// It is whole, but some entries were decided under another version of the rules and now go differently.
    OtherRules,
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
    /// Entries of other versions of the rules that today's decide differently.
    pub entries_under_other_rules: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_difference: Option<Difference>,
}

#[derive(Default)]
struct Decisions {
    entries: u64,
    other_rules: u64,
    first_under_other_rules: Option<(u32, Box<Difference>)>,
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
        let Decisions { entries, other_rules, first_under_other_rules, wrong } = match against
            .and_then(|why| Ok((why, self.check()?)))
        {
            Ok((Some(summary), _)) => return Ok(Verification { verdict: Verdict::Rewritten, summary, ..verification }),
            Ok((None, decisions)) => decisions,
            Err(ReviewError::Store(damage)) => return Ok(Verification { summary: damage.to_string(), ..verification }),
            Err(other) => return Err(other),
        };
        (verification.entries, verification.entries_under_other_rules) = (entries, other_rules);
        let (verdict, summary, difference) = match (wrong, first_under_other_rules) {
            (Some(wrong), _) => {
                let cause = "either fairlog has a bug, or the log was rewritten together with its hashes";
                (
                    Verdict::Differs,
                    format!("The chain is whole, but event {} does not replay the same: {cause}", wrong.seq),
                    Some(wrong),
                )
            }
            (None, Some((rules, first))) => {
                let summary = format!(
                    "The log is whole. {other_rules} of its entries were decided under other rules and go differently under version \
                     {RULES_VERSION}, which is no damage. The first is at event {}, under version {rules}",
                    first.seq
                );
                (Verdict::OtherRules, summary, Some(first))
            }
            (None, None) if self.is_observed() => (
                Verdict::Intact,
                format!("The log is whole. Its {} events are Kueue's, and are not decided again", head.seq),
                None,
            ),
            (None, None) => (
                Verdict::Intact,
                format!("The log is whole, and its {} events in {entries} entries replay the same", head.seq),
                None,
            ),
        };
        let summary = summary + query.head.as_ref().map_or("", |_| ". It has grown from the noted head");
        Ok(Verification { verdict, summary, first_difference: difference.map(|it| *it), ..verification })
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
        let (mut logged, mut engine, mut decisions) =
            (State::default(), Engine::new(State::default()), Decisions::default());
        for entry in self.entries(Seq::FIRST, self.view.latest().seq()) {
            let entry = entry?;
            decisions.entries += 1;
            logged.apply_entry(&entry);
            if logged.mode() == LogMode::Observing {
                continue;
            }
            let Some(difference) =
                Difference::between(&entry, engine.decide_again(&entry, &mut Recorder::default()).as_ref())
            else {
                continue;
            };
            if entry.rules == RULES_VERSION {
                return Ok(Decisions { wrong: Some(difference), ..decisions });
            }
            decisions.other_rules += 1;
            decisions.first_under_other_rules.get_or_insert((entry.rules, difference));
            // Events are facts, so the next entry starts from what was logged.
            engine = Engine::new(logged.clone());
        }
        Ok(decisions)
    }
}
