//! Decides when a long settling is paused, so that it holds up nobody else (rule C12).

use std::time::{Duration, Instant};

use crate::{
    engine::{Pacing, Progress},
    model::{Cycle, Entry, Event, QuotaNodeKey},
};

/// An admission, or a preemption with the start that follows it, takes fewer cycles than this, and is never paused.
const MIN_CYCLES: Cycle = 4;
/// How long an entry's cycles may go on while another request waits.
const TIME_WHILE_OTHERS_WAIT: Duration = Duration::from_millis(5);
/// How long they may go on otherwise. Within this, a lone client's reply comes after all that its command has caused.
const TIME_ALONE: Duration = Duration::from_millis(250);
/// A larger entry would keep the next request waiting for its commit.
const MAX_EVENTS: usize = 2000;

/// The roots of the trees in which scheduling is unfinished.
#[derive(Default)]
pub(super) struct PausedTrees(Vec<QuotaNodeKey>);

impl PausedTrees {
    /// Whether every tree is settled.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Lets the next entry go on in all trees.
    pub fn resume(&mut self) {
        self.0.clear();
    }

    /// The pacing of an entry that begins now. It skips the paused trees, or else each write would pay for them.
    pub fn pacing<'a>(&self, does_another_wait: impl Fn() -> bool + 'a) -> Pacing<'a> {
        let began = Instant::now();
        let should_pause = move |Progress { cycles, events }| {
            let time_allowed = if does_another_wait() { TIME_WHILE_OTHERS_WAIT } else { TIME_ALONE };
            cycles >= MIN_CYCLES && (events >= MAX_EVENTS || began.elapsed() >= time_allowed)
        };
        Pacing { skipped: self.0.clone(), should_pause: Box::new(should_pause) }
    }

    /// Notes the trees that an entry has left unfinished.
    pub fn track(&mut self, entry: &Entry) {
        self.0 = match entry.events.last() {
            Some((_, Event::SchedulingPaused { interrupted, skipped })) => [&skipped[..], interrupted].concat(),
            _ => Vec::new(),
        };
    }
}
