//! Log time. It runs with the monotonic clock and follows the wall clock only gradually.

use std::time::Instant;

use parking_lot::Mutex;

use crate::model::Time;

/// Log time runs at most a tenth faster or slower than real time, so a jump neither fires nor freezes timers.
const SLEW_DIVISOR: i64 = 10;
const NANOS_PER_MILLI: i128 = 1_000_000;

pub fn wall() -> Time {
    jiff::Timestamp::now().into()
}

#[derive(Debug)]
pub struct Clock(Mutex<Reading>);

#[derive(Debug)]
struct Reading {
    taken: Instant,
    nanos: i128,
}

impl Clock {
    pub fn starting_at(time: Time) -> Self {
        Self(Mutex::new(Reading { taken: Instant::now(), nanos: i128::from(time.0) * NANOS_PER_MILLI }))
    }

    /// Another daemon's clock may have been ahead.
    pub fn not_before(&self, time: Time) {
        let _ = self.now();
        let mut reading = self.0.lock();
        reading.nanos = reading.nanos.max(i128::from(time.0) * NANOS_PER_MILLI);
    }

    pub fn now(&self) -> Time {
        self.at(Instant::now(), jiff::Timestamp::now())
    }

    /// The log time when the two clocks of the machine read so.
    pub fn at(&self, monotonic: Instant, wall: jiff::Timestamp) -> Time {
        let mut reading = self.0.lock();
        let elapsed = monotonic.saturating_duration_since(reading.taken).as_nanos() as i128;
        let (unslewed, most) = (reading.nanos + elapsed, elapsed / i128::from(SLEW_DIVISOR));
        *reading = Reading {
            taken: monotonic.max(reading.taken),
            nanos: wall.as_nanosecond().clamp(unslewed - most, unslewed + most),
        };
        Time(reading.nanos.div_euclid(NANOS_PER_MILLI) as i64)
    }
}
