//! Whether a log is whole, and decides the same again.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    api::explain::replay::Difference,
    model::{Seq, keywords},
};

/// The query of `GET /v1/verify`.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct VerifyQuery {
    /// A head of the log that was noted earlier, as `SEQ:CHAIN`. The log must have grown from it.
    pub head: Option<String>,
}

keywords!(
    /// What a verification found.
    VerifyVerdict {
        /// The log is whole, and every entry that today's rules decided replays the same.
        Intact,
        /// The log is whole, and an entry that today's rules decided does not replay the same.
        Differs,
        /// The log is whole in itself, but it is not the log whose head was noted.
        Rewritten,
        /// A file of the store fails its checks.
        Damaged,
    }
);

/// The result of checking a whole log.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    /// What was found.
    pub verdict: VerifyVerdict,
    /// The verdict in a few sentences.
    pub summary: String,
    /// How many events the log has.
    pub events: Seq,
    /// How many entries were checked.
    pub entries: u64,
    /// The hash of the whole log.
    pub chain: String,
    /// How many entries an older version of the rules decided. Their hashes and their projections are checked, and they
    /// are not decided again.
    pub entries_under_other_rules: u64,
    /// The first event that does not replay the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_difference: Option<Difference>,
    /// The further data that `summary` is made from.
    #[serde(skip)]
    pub details: VerifyDetails,
}

/// What is particular to a verdict.
#[derive(Debug)]
pub enum VerifyDetails {
    /// The log is whole.
    Whole {
        /// Whether the log is a record of Kueue, whose decisions are not taken again.
        is_record_of_kueue: bool,
        /// How many entries of such a record hold fairlog's own decisions, which were taken again.
        entries_decided_for_kueue: u64,
        /// Whether a noted head was given, which the log has grown from.
        has_noted_head: bool,
    },
    /// The log ends before the noted head, which is this event.
    EndsBefore(Seq),
    /// The log up to the noted head, which is this event, has another hash.
    OtherHashAt(Seq),
    /// The store's own message about the damage.
    Damage(String),
}

impl Default for VerifyDetails {
    fn default() -> Self {
        Self::Whole { is_record_of_kueue: false, entries_decided_for_kueue: 0, has_noted_head: false }
    }
}
