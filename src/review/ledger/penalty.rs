//! What a preemption costs the job that suffers it.

use crate::model::Millis;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Penalty {
    pub keeps: Keeps,
    /// Added to what is left to do, for starting up again.
    pub overhead: Millis,
}

/// How much of its work an evicted job keeps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Keeps {
    #[default]
    Everything,
    Nothing,
    /// Up to the last checkpoint, with this time between two.
    Checkpoints(Millis),
}

impl Penalty {
    /// The running time that must be spent again after a run of this length.
    pub fn lost(self, run: Millis) -> Millis {
        let repeated = match self.keeps {
            Keeps::Everything => Millis::ZERO,
            Keeps::Nothing => run,
            Keeps::Checkpoints(interval) => Millis(run.0.checked_rem(interval.0).unwrap_or(0)),
        };
        repeated + self.overhead
    }
}
