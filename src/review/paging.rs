//! Cuts lists into pages, all of one moment.

use std::str::FromStr;

use super::{
    error::{Result, ReviewError},
    reader::Review,
};
use crate::api::{ContinueToken, DEFAULT_LIMIT, LogPoint, MAX_LIMIT, Page, When};

/// The moment that a list is of. Every later page has that of the first.
pub(super) fn list_point(review: &Review<'_>, at: Option<&When>, token: Option<&ContinueToken>) -> Result<LogPoint> {
    match token {
        Some(token) if token.at.seq <= review.latest().seq() => Ok(token.at),
        Some(_) => Err(foreign_token()),
        None => review.point(at, "at"),
    }
}

/// The key of the last item on the page before, if there was one.
pub(super) fn last_key<K: FromStr>(token: Option<&ContinueToken>) -> Result<Option<K>> {
    token.map(|token| token.after.parse().map_err(|_| foreign_token())).transpose()
}

fn foreign_token() -> ReviewError {
    ReviewError::invalid("continue", ContinueToken::FOREIGN)
}

/// The `limit` of a query, if it is in range.
pub(super) fn checked_limit(limit: Option<usize>, default: usize) -> Result<usize> {
    match limit.unwrap_or(default) {
        limit @ 1..=MAX_LIMIT => Ok(limit),
        limit => Err(ReviewError::invalid("limit", format!("{limit} is out of range; use 1 to {MAX_LIMIT}"))),
    }
}

/// Takes one page from items that each come with their key in the list.
pub(super) fn page<K: ToString, T>(
    at: LogPoint,
    limit: Option<usize>,
    keyed_items: impl Iterator<Item = Result<(K, T)>>,
) -> Result<Page<T>> {
    let limit = checked_limit(limit, DEFAULT_LIMIT)?;
    let mut keyed_items = keyed_items.take(limit + 1).collect::<Result<Vec<_>>>()?;
    let has_more = keyed_items.len() > limit;
    keyed_items.truncate(limit);
    let next = match keyed_items.last() {
        Some((key, _)) if has_more => Some(ContinueToken { at, after: key.to_string() }),
        _ => None,
    };
    let items = keyed_items.into_iter().map(|(_, item)| item).collect();
    Ok(Page { seq: at.seq, time: at.time, items, gaps: Vec::new(), next })
}
