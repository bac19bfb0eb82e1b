//! Lists, a page at a time.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::time::LogPoint;
use crate::model::{GapCause, Invalid, Seq, Time, as_string};

/// How many items a page has unless the query says otherwise.
pub const DEFAULT_LIMIT: usize = 500;
/// The most items that a page can have.
pub const MAX_LIMIT: usize = 10_000;

/// One page of a list.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    /// The last event that the list takes into account.
    pub seq: Seq,
    /// The moment that the list is of.
    pub time: Time,
    /// The items of this page.
    pub items: Vec<T>,
    /// Where the record of Kueue may be incomplete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<RecordGap>,
    /// Present while there is more. Pass it back with the same filters.
    #[serde(rename = "continue", skip_serializing_if = "Option::is_none")]
    pub next: Option<ContinueToken>,
}

/// A stretch of time in which a record of Kueue may be incomplete.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RecordGap {
    /// When the gap began.
    pub from: Time,
    /// When the gap ended.
    pub to: Time,
    /// Why events may be missing.
    pub cause: GapCause,
    /// The gap in a sentence.
    pub summary: String,
}

/// Where a list goes on. It names the moment too, so that all pages are of one state.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ContinueToken {
    /// The moment of the first page.
    pub at: LogPoint,
    /// The key of the last item that was given.
    pub after: String,
}

as_string!(ContinueToken, "The `continue` of the page before");

impl ContinueToken {
    /// What a caller is told about a token that no list gave.
    pub const FOREIGN: &str = "this did not come from this list; pass back the `continue` of the page before";

    fn read(text: &str) -> Option<Self> {
        let mut parts = text.splitn(3, '_');
        let seq = Seq(parts.next()?.parse().ok()?);
        let time = Time(parts.next()?.parse().ok()?);
        Some(Self { at: LogPoint { time, seq }, after: parts.next()?.replace('_', "/") })
    }
}

impl fmt::Display for ContinueToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}_{}", self.at.seq, self.at.time.0, self.after.replace('/', "_"))
    }
}

impl FromStr for ContinueToken {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::read(text).ok_or_else(|| Invalid(Self::FOREIGN.into()))
    }
}

/// Which end of the log a list begins with.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ListOrder {
    /// The oldest item comes first.
    #[default]
    Oldest,
    /// The newest item comes first.
    Newest,
}
