//! The source of log time, which never goes back.

use std::time::Instant;

use parking_lot::Mutex;

use crate::model::{Millis, Time};

/// The longest downtime that is taken on trust. A clock that claims more is more likely to be wrong, and log time could
/// never be set back.
pub(super) const MAX_PLAUSIBLE_DOWNTIME: Millis = Millis::DAY.times(30);
/// Log time that is ahead of the wall clock runs a tenth slower than real time, so that timers do not freeze.
const SLEW_DIVISOR: i128 = 10;
const NANOS_PER_MILLI: i128 = 1_000_000;

/// The time on the machine's wall clock, which may jump either way.
pub fn wall() -> Time {
    jiff::Timestamp::now().into()
}

/// A clock that follows the wall clock forward at once, and waits gradually for a wall clock that is behind it.
///
/// A host that sleeps stops the monotonic clock, so only the wall clock tells how long it was away.
#[derive(Debug)]
pub struct Clock(Mutex<LastTick>);

/// The log time that the clock last gave, and when.
#[derive(Debug)]
struct LastTick {
    monotonic: Instant,
    log_nanos: i128,
}

impl Clock {
    /// A clock that now shows `time`.
    pub fn starting_at(time: Time) -> Self {
        Self(Mutex::new(LastTick { monotonic: Instant::now(), log_nanos: to_nanos(time) }))
    }

    /// Jumps forward to `time` if the clock is behind it, as when another replica's clock was ahead of this one.
    pub(super) fn advance_to(&self, time: Time) {
        // Tick first, or the time since the last tick would be added on top of `time`.
        self.now();
        let mut last = self.0.lock();
        last.log_nanos = last.log_nanos.max(to_nanos(time));
    }

    /// The present log time.
    pub fn now(&self) -> Time {
        self.at(Instant::now(), jiff::Timestamp::now())
    }

    /// How far log time is ahead of the wall clock. It is negative while an implausible jump is not being followed.
    pub fn skew(&self) -> Millis {
        let wall = jiff::Timestamp::now();
        self.at(Instant::now(), wall) - Time::from(wall)
    }

    /// Advances the clock to the given readings of the machine's two clocks, and returns the log time.
    pub fn at(&self, monotonic: Instant, wall: jiff::Timestamp) -> Time {
        let mut last = self.0.lock();
        let elapsed = monotonic.saturating_duration_since(last.monotonic).as_nanos() as i128;
        let unslewed = last.log_nanos + elapsed;
        let wall = wall.as_nanosecond();
        let is_implausible = wall - unslewed > i128::from(MAX_PLAUSIBLE_DOWNTIME.0) * NANOS_PER_MILLI;
        last.log_nanos = if is_implausible { unslewed } else { wall.max(unslewed - elapsed / SLEW_DIVISOR) };
        last.monotonic = last.monotonic.max(monotonic);
        Time(last.log_nanos.div_euclid(NANOS_PER_MILLI) as i64)
    }
}

fn to_nanos(time: Time) -> i128 {
    i128::from(time.0) * NANOS_PER_MILLI
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const START: Time = Time(1_000_000_000_000);

    /// The seconds of log time since `START`, for each pair of monotonic and wall seconds since then.
    fn log_seconds<const N: usize>(readings: [(u64, i64); N]) -> [i64; N] {
        let began = Instant::now();
        let clock = Clock(Mutex::new(LastTick { monotonic: began, log_nanos: to_nanos(START) }));
        readings.map(|(monotonic, wall)| {
            let wall = (START + Millis::SECOND.times(wall)).timestamp();
            (clock.at(began + Duration::from_secs(monotonic), wall) - START).0 / 1000
        })
    }

    #[test]
    fn log_time_follows_a_wall_clock_that_drifts_a_little() {
        assert_eq!(log_seconds([(100, 100), (200, 205), (300, 297)]), [100, 205, 297]);
    }

    #[test]
    fn a_jump_forward_is_followed_at_once_and_a_jump_back_gradually() {
        assert_eq!(log_seconds([(100, 28_900), (200, 29_000)]), [28_900, 29_000]);
        assert_eq!(log_seconds([(100, -3600), (200, -3500)]), [90, 180]);
    }

    #[test]
    fn an_implausible_jump_forward_leaves_no_trace_once_the_clock_is_right_again() {
        assert_eq!(log_seconds([(100, 300 * 86_400), (200, 200)]), [100, 200]);
    }

    #[test]
    fn readings_that_arrive_out_of_order_do_not_set_log_time_back() {
        assert_eq!(log_seconds([(100, 100), (50, 50), (110, 110)]), [100, 100, 110]);
    }

    #[test]
    fn another_replicas_time_moves_the_clock_only_forward() {
        let clock = Clock::starting_at(wall());
        let ahead = wall() + Millis::HOUR;
        clock.advance_to(ahead);
        clock.advance_to(START);
        assert!(clock.now() >= ahead);
    }
}
