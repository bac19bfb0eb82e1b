//! Bounds that let a search for victims skip candidates. None may change a decision, which a property test checks by
//! deciding random histories again with [`Pruning::Off`].

mod borrowers;
mod next_greater;
mod share_bounds;

pub(super) use borrowers::{BorrowerIndex, FirstCandidate, RankedBorrowers, VictimQueueRank};
pub(super) use share_bounds::{MinRunTime, ShareThreshold, WorkLimit};

/// Whether the scheduler skips work that cannot change a decision.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Pruning {
    /// Work is skipped wherever a bound allows it.
    #[default]
    On,
    /// Every rule is followed to the letter, in every tree. This is slow, and is the yardstick for the bounds.
    Off,
}
