//! What the writer thread is doing, for the threads that must know while it is too busy to say.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A part of the writer's round.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum WriterPhase {
    /// The engine is deciding timers and commands.
    Deciding,
    /// The writer is waiting for the database or the disk.
    Committing,
}

/// The phase of the writer's round, and when the round began. There is no round while the writer waits for work.
#[derive(Debug, Default)]
pub(super) struct WriterActivity(Mutex<Option<(WriterPhase, Instant)>>);

impl WriterActivity {
    /// Notes that the writer has entered a phase, which begins a round if none is under way.
    pub fn enter(&self, phase: WriterPhase) {
        let mut round = self.0.lock();
        let began = round.map_or_else(Instant::now, |(_, began)| began);
        *round = Some((phase, began));
    }

    /// Notes that the writer's round is over.
    pub fn end_round(&self) {
        *self.0.lock() = None;
    }

    /// How long the present round has lasted. Every write waits for at least that long.
    pub fn busy_for(&self) -> Duration {
        self.0.lock().map_or(Duration::ZERO, |(_, began)| began.elapsed())
    }

    /// Whether the engine is deciding.
    pub fn is_deciding(&self) -> bool {
        self.0.lock().is_some_and(|(phase, _)| phase == WriterPhase::Deciding)
    }
}
