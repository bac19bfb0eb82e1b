//! Checks that a log is whole, and that it decides the same again.

use std::{panic::resume_unwind, thread};

use serde::Serialize;
use utoipa::ToSchema;

use super::{Difference, Result, Review, ReviewError};
use crate::{
    engine::Engine,
    model::{LogMode, Seq, keywords},
    scheduler::{RULES_VERSION, Recorder},
    state::State,
    store::StoreError,
};

keywords!(Verdict {
    /// The log is whole, and replays the same.
    Intact,
    /// It is whole, but some entries were decided under another version of the rules and now go differently.
    OtherRules,
    /// It is whole, and an entry that today's rules decided does not replay the same.
    Differs,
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

impl Review<'_> {
    pub fn verify(&self) -> Result<Verification> {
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
        let Decisions { entries, other_rules, first_under_other_rules, wrong } = match self.check() {
            Ok(decisions) => decisions,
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
