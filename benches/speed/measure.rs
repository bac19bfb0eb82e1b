//! Timing, and its percentiles.

use std::{
    fmt,
    time::{Duration, Instant},
};

use anyhow::Result;

/// The measured durations of one operation, sorted.
pub struct Latencies(Vec<Duration>);

impl Latencies {
    /// Times `rounds` calls of `work`, which is given the number of the round.
    pub fn measure<T>(rounds: usize, mut work: impl FnMut(usize) -> Result<T>) -> Result<Self> {
        let mut durations = Vec::with_capacity(rounds);
        for round in 0..rounds {
            let began = Instant::now();
            // The result is dropped only after the clock is read.
            let _result = work(round)?;
            durations.push(began.elapsed());
        }
        Ok(durations.into())
    }

    /// The duration that `percent` of the measurements do not exceed.
    pub fn percentile(&self, percent: usize) -> Duration {
        self.0[(self.0.len() * percent).div_ceil(100) - 1]
    }
}

impl From<Vec<Duration>> for Latencies {
    fn from(mut durations: Vec<Duration>) -> Self {
        durations.sort();
        Self(durations)
    }
}

impl fmt::Display for Latencies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "median {:.2?}, p99 {:.2?}", self.percentile(50), self.percentile(99))
    }
}
