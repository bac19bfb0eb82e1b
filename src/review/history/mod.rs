//! Shares, the usage of LocalQueues and the limits of pools, over time.

mod local_queues;
mod plot;
mod pools;
mod shares;

pub use pools::pool_history;
pub use shares::share_history;

use super::{error::Result, reader::Review};
use crate::{
    model::{Event, EventType, Seq},
    state::{Refold, State},
    store::projections::{Direction, IndexTerm},
};

/// A state as it would be if its history had always had other half-lives.
pub fn refolded(review: &Review<'_>, state: &State, mut refold: Refold) -> Result<State> {
    let samples =
        review.find(IndexTerm::Type(EventType::UsageSampled), Seq::FIRST..=state.seq(), Direction::OldestFirst);
    for logged in samples {
        let logged = logged?;
        if let Event::UsageSampled(sample) = logged.event() {
            refold.add(sample, logged.entry().rules);
        }
    }
    Ok(refold.replace_history_of(state))
}
