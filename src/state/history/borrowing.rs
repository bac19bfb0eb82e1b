//! What a quota node has borrowed in the past (rules H2 and H3).

use std::collections::BTreeMap;

use super::average::integrate;
use crate::{
    model::{FlavorResource, QuotaNodeKey, Time, UsageIntegral},
    state::amount::WideAmount,
};

/// What a quota node remembers about one flavor resource.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct BorrowingHistory {
    /// The moving average of borrowing, as of the last usage sample.
    pub history: f64,
    /// The usage and the borrowing since the last sample, each multiplied by milliseconds.
    pub integral: UsageIntegral,
}

/// The borrowing history of each quota node in each flavor resource.
pub type BorrowingHistories = BTreeMap<(QuotaNodeKey, FlavorResource), BorrowingHistory>;

/// Adds up usage over time. It is advanced only when the usage changes, so an unchanged queue costs nothing.
#[derive(Debug, Clone, Copy)]
pub(in crate::state) struct UsageMeter {
    integral: UsageIntegral,
    counted_until: Time,
}

impl UsageMeter {
    /// A meter that shows `integral` at `now`.
    pub fn new(integral: UsageIntegral, now: Time) -> Self {
        Self { integral, counted_until: now }
    }

    /// What the meter shows at `now`, if usage and borrowing have stayed at these amounts since it was set.
    pub fn reading(&self, usage: WideAmount, borrowing: WideAmount, now: Time) -> UsageIntegral {
        let elapsed = now - self.counted_until;
        UsageIntegral {
            usage: integrate(self.integral.usage, usage, elapsed),
            borrowing: integrate(self.integral.borrowing, borrowing, elapsed),
        }
    }
}
