//! Quantities, durations and log time.

use std::time::{Duration, Instant};

use fairlog::{
    daemon::Clock,
    model::{Figure, Millis, Quantity, ResourceName, Time},
    state::Smoothing,
};

#[test]
fn quantities_are_exact_and_round_up() {
    for (text, resource, amount) in [
        ("5.", "gpu", 5),
        ("+.5", "cpu", 500),
        ("0.1m", "cpu", 1),
        ("500m", "gpu", 1),
        ("1.5Ki", "memory", 1536),
        ("1E", "memory", 1_000_000_000_000_000_000),
        ("1E3", "memory", 1000),
        ("12e-1", "cpu", 1200),
        ("9007199254740993", "memory", 9_007_199_254_740_993),
        ("1e-999999", "gpu", 1),
        ("8Ei", "memory", i64::MAX),
        ("1e999999", "cpu", i64::MAX),
        ("-0", "gpu", 0),
    ] {
        let quantity: Quantity = text.parse().unwrap();
        assert_eq!(quantity.amount(&ResourceName::trusted(resource)), amount, "{text}");
        assert_eq!(quantity.to_string().parse(), Ok(quantity), "{text}");
    }
    for text in ["", ".", "1K", "1KB", "1ki", "1 Gi", "1e", "1.2.3", "-1", "Gi", "0x10", "1e1.5"] {
        assert!(text.parse::<Quantity>().is_err(), "{text}");
    }
}

#[test]
fn durations_are_those_of_go() {
    for (text, millis) in
        [("0", 0), (".5s", 500), ("1.5h30m", 7_200_000), ("30m1h", 5_400_000), ("1500us", 1), ("+2ms", 2)]
    {
        assert_eq!(text.parse(), Ok(Millis(millis)), "{text}");
        assert_eq!(Millis(millis).to_string().parse(), Ok(Millis(millis)));
    }
    for text in ["", "5", "1y", "2 hours", "-1s", "s", ".s", "1..5s", "9999999999h"] {
        assert!(text.parse::<Millis>().is_err(), "{text}");
    }
}

#[test]
fn whatever_parses_as_a_value_prints_as_the_same_value() {
    let mut rng = fastrand::Rng::with_seed(1);
    let pieces = ["0", "1", "9", "99999999999", ".", "e", "E", "-", "+", "Gi", "m", "s", "h", "µ", "n"];
    for _ in 0..50_000 {
        let text: String = (0..rng.usize(..9)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        if let Ok(quantity) = text.parse::<Quantity>() {
            assert_eq!(quantity.to_string().parse(), Ok(quantity), "{text}");
        }
        if let Ok(duration) = text.parse::<Millis>() {
            assert_eq!(duration.to_string().parse(), Ok(duration), "{text}");
        }
    }
}

#[test]
fn decay_has_the_same_bits_on_every_platform() {
    let weight = |minutes, hours| {
        Smoothing::after(Millis::MINUTE.times(minutes), Millis::HOUR.times(hours)).mix(0.0, 1.0).to_bits()
    };
    assert_eq!(
        [weight(5, 24), weight(15, 6), weight(60, 1)],
        [0x3f63b14654c2d000, 0x3f9d26bb16e74980, 0.5f64.to_bits()]
    );
}

#[test]
fn log_time_follows_the_wall_clock_forward_at_once_and_back_only_gradually() {
    for (jump_seconds, advance_millis) in [(3600, 3_700_000), (-3600, 90_000), (2, 102_000)] {
        let clock = Clock::starting_at(Time(1_000_000_000));
        let start = Instant::now();
        let wall = jiff::Timestamp::from_second(1_000_100 + jump_seconds).unwrap();
        let advanced = clock.at(start + Duration::from_secs(100), wall) - Time(1_000_000_000);
        assert!((advanced.0 - advance_millis).abs() < 1000, "{advanced}");
    }
}

#[test]
fn a_figure_keeps_its_millicores_and_is_otherwise_rounded() {
    for (value, text) in
        [(0.004, "0.004"), (4.999, "4.999"), (5.0 - 4.999, "0.001"), (2.0 / 3.0, "0.67"), (1e-7, "0"), (100.0, "100")]
    {
        assert_eq!(Figure(value).to_string(), text);
    }
}
