//! The sequence numbers of events.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A sequence number: the position of an event in the log. The first event is 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct Seq(pub u64);

impl Seq {
    /// The sequence number of the first event of a log.
    pub const FIRST: Self = Self(1);

    /// The sequence number that follows this one.
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// The sequence number before this one, or 0 if there is none.
    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl fmt::Display for Seq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
