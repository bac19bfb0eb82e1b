//! Lists, a page at a time.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Gap, Moment, Point, Result, Review, ReviewError, When};
use crate::model::{Invalid, Seq, Time, as_string};

pub const DEFAULT_LIMIT: usize = 500;
pub const MAX_LIMIT: usize = 10_000;

#[derive(Debug, Serialize, ToSchema)]
pub struct Page<T> {
    /// The last event that the list takes into account.
    pub seq: Seq,
    pub time: Time,
    pub items: Vec<T>,
    /// Where the record of Kueue may be incomplete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub gaps: Vec<Gap>,
    /// Present while there is more. Pass it back with the same filters.
    #[serde(rename = "continue", skip_serializing_if = "Option::is_none")]
    pub next: Option<Continue>,
}

/// Where a list goes on. It names the moment too, so that all pages are of one state.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Continue {
    pub(super) at: Point,
    pub(super) after: String,
}

as_string!(Continue, "The `continue` of the page before");

impl fmt::Display for Continue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}_{}", self.at.seq, self.at.time.0, self.after.replace('/', "_"))
    }
}

impl FromStr for Continue {
    type Err = Invalid;

    fn from_str(text: &str) -> std::result::Result<Self, Invalid> {
        let mut parts = text.splitn(3, '_');
        let mut read = || {
            let (seq, time) = (Seq(parts.next()?.parse().ok()?), Time(parts.next()?.parse().ok()?));
            Some(Self { at: Point { time, seq }, after: parts.next()?.replace('_', "/") })
        };
        read().ok_or_else(|| Invalid(FOREIGN_TOKEN.into()))
    }
}

const FOREIGN_TOKEN: &str = "this did not come from this list; pass back the `continue` of the page before";

impl Continue {
    pub(super) fn after<T: FromStr>(token: Option<&Self>) -> Result<Option<T>> {
        token.map(|token| token.after.parse().map_err(|_| ReviewError::invalid("continue", FOREIGN_TOKEN))).transpose()
    }
}

/// Which end of the log a list begins with.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    #[default]
    Oldest,
    Newest,
}

pub(super) fn checked_limit(limit: Option<usize>, default: usize) -> Result<usize> {
    match limit.unwrap_or(default) {
        limit @ 1..=MAX_LIMIT => Ok(limit),
        limit => Err(ReviewError::invalid("limit", format!("{limit} is out of range; use 1 to {MAX_LIMIT}"))),
    }
}

impl<T> Page<T> {
    /// Takes a page from items that come with their places in the list.
    pub(super) fn of<K: ToString>(
        at: Point,
        limit: Option<usize>,
        items: impl Iterator<Item = Result<(K, T)>>,
    ) -> Result<Self> {
        let limit = checked_limit(limit, DEFAULT_LIMIT)?;
        let mut items = items.take(limit + 1).collect::<Result<Vec<_>>>()?;
        let next = (items.len() > limit).then(|| Continue { at, after: items[limit - 1].0.to_string() });
        items.truncate(limit);
        Ok(Self {
            seq: at.seq,
            time: at.time,
            items: items.into_iter().map(|(_, item)| item).collect(),
            gaps: Vec::new(),
            next,
        })
    }
}

impl Review<'_> {
    /// The point that a list is of: that of its first page.
    pub(super) fn list_point(&self, at: Option<&When>, token: Option<&Continue>) -> Result<Point> {
        match token {
            Some(token) if token.at.seq <= self.view.latest().seq() => Ok(token.at),
            Some(_) => Err(ReviewError::invalid("continue", FOREIGN_TOKEN)),
            None => self.point(at, "at"),
        }
    }
}

impl Moment {
    pub fn point(&self) -> Point {
        Point { time: self.time, seq: self.state.seq() }
    }
}
