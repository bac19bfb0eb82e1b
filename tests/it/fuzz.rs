//! Seeded mutations of good input, for each parser that is ours. Any answer will do but a panic.

use fairlog::{
    api::When,
    model::{
        Millis, Quantity, ResourceName,
        parse::{documents, read_demands, read_manifests},
    },
    simulate::{
        read_scenario,
        trace::{Trace, TraceFile, TraceOptions},
    },
    state::State,
    store::{backup, format::EntryRecord, log::Log},
};
use fastrand::Rng;

use crate::{properties::seeds, support::*};

/// Pieces of text that parsers tend to trip over.
const TRICKY_TOKENS: [&str; 26] = [
    "9223372036854775807",
    "340282366920938463463374607431768211456",
    "e",
    "E-",
    "e999999999999",
    ".",
    ",",
    "-",
    "+",
    "0",
    "Ki",
    "Ei",
    "n",
    "ms",
    "d",
    ":",
    "\n",
    ";",
    "|",
    "\"",
    "é",
    "\u{feff}",
    "NaN",
    "inf",
    "&a [*a]",
    "{",
];

/// A copy of `good` in which a few short stretches are deleted, randomised, repeated or replaced.
fn mutated(rng: &mut Rng, good: &[u8]) -> Vec<u8> {
    let mut bytes = good.to_vec();
    for _ in 0..rng.usize(1..5) {
        let start = rng.usize(..=bytes.len());
        let end = (start + rng.usize(..8)).min(bytes.len());
        let new: Vec<u8> = match rng.u8(..5) {
            0 => Vec::new(),
            1 => (start..end).map(|_| rng.u8(..)).collect(),
            2 => bytes[start..end].repeat(rng.usize(2..40)),
            _ => TRICKY_TOKENS[rng.usize(..TRICKY_TOKENS.len())].into(),
        };
        bytes.splice(start..end, new);
    }
    bytes
}

/// Feeds mutations of the corpus to `accepts`, which says whether it took its input, and fails if that panics.
///
/// Some mutations must be accepted, or none has reached past the first check.
fn fuzz(
    corpus: &[impl AsRef<[u8]>],
    inputs_per_seed: usize,
    accepts: impl Fn(&[u8]) -> bool + std::panic::RefUnwindSafe,
) {
    assert!(corpus.iter().all(|good| accepts(good.as_ref())));
    let mut accepted = 0;
    for seed in seeds(20) {
        let mut rng = Rng::with_seed(seed);
        for good in corpus.iter().cycle().take(inputs_per_seed) {
            let input = mutated(&mut rng, good.as_ref());
            match std::panic::catch_unwind(|| accepts(&input)) {
                Ok(true) => accepted += 1,
                Ok(false) => {}
                Err(_) => panic!("seed {seed}: {:?}", text(&input)),
            }
        }
    }
    assert!(accepted > 0);
}

fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

#[test]
fn a_quantity_that_is_read_is_written_back_the_same() {
    fuzz(&["4", "500m", "1.5Gi", "12e6", "0.000000001", "7Ei"], 2000, |input| {
        let Ok(quantity) = text(input).parse::<Quantity>() else { return false };
        assert_eq!(quantity.to_string().parse(), Ok(quantity));
        for resource in ["cpu", "memory"] {
            assert!(quantity.amount(&ResourceName::trusted(resource)) >= 0);
        }
        true
    });
}

#[test]
fn a_duration_that_is_read_is_written_back_the_same() {
    fuzz(&["30s", "1h30m", "1.5h", "250ms", "7d12h"], 2000, |input| {
        let _ = format!("{} ago", text(input)).parse::<When>();
        let Ok(span) = text(input).parse::<Millis>() else { return false };
        assert_eq!(span.to_string().parse(), Ok(span));
        true
    });
}

#[test]
fn traces_are_read_or_refused() {
    let corpus = [
        "submit,duration,queue,cpu\n2026-01-02 08:00:00,60,a,1\n2026-01-02T09:00:00Z,1h30m,b,2\n",
        "submit;duration;queue;cpu\n13.03.2026 08:00;1.234,5;a;0,5\n14.03.2026 08:00;1-02:03:04;b;2\n",
        "JobID|Account|Submit|Elapsed|AllocTRES\n7_1|a|2026-01-02T08:00:00|00:10:00|cpu=4,mem=8G\n7.batch|a|Unknown|00:10:00|\n",
        "; UnixStartTime: 749458803\n1 0 -1 1451 128 -1 -1 -1 -1 -1 -1 1 1 -1 -1 -1 -1 -1\n2 1460 -1 3726 8 -1 -1 -1 -1 -1 -1 2 1 -1 -1 -1 -1 -1\n",
    ];
    fuzz(&corpus, 300, |input| {
        let options = TraceOptions { capacity: vec!["cpu=8".parse().unwrap()], ..TraceOptions::default() };
        Trace::read(&[TraceFile::in_memory("trace", text(input).as_bytes().into())], &options, &[])
            .and_then(|trace| trace.script(&[]))
            .is_ok()
    });
}

#[test]
fn manifests_scenarios_and_samples_are_read_or_refused() {
    let example = |name: &str| std::fs::read(project("examples").join(name)).unwrap();
    fuzz(&[example("cluster.yaml"), example("pool.yaml")], 30, |input| read_manifests(&text(input)).is_ok());
    fuzz(&[example("scenario.yaml"), example("flood.yaml")], 30, |input| read_scenario(&text(input)).is_ok());
    fuzz(&["levels: {a: {high: 3, mean: 1.5}}"], 100, |input| read_demands(&text(input)).is_ok());
}

#[test]
fn whatever_is_valid_json_is_read() {
    let corpus =
        [r#"{"name": "é\u00e9\n", "podSets": [{"count": 12, "requests": {"cpu": 1.5e3}}], "active": [true, null]}"#];
    fuzz(&corpus, 1000, |input| {
        let is_json = serde_json::from_str::<serde_json::Value>(&text(input)).is_ok();
        let Err(problem) = documents(&text(input)) else { return true };
        assert!(!is_json || problem.message.contains("given twice") || problem.message.contains("nested"), "{problem}");
        false
    });
}

#[test]
fn stored_entries_and_exports_are_read_or_refused() {
    let sandbox = Sandbox::new();
    copy_folder(&project("migrations/0001/store"), &sandbox.path("data"));
    let log = Log::open_read_only(&sandbox.path("data")).unwrap();
    let records: Vec<_> = log.records(Default::default(), log.head().seq).map(|record| record.unwrap().bytes).collect();
    fuzz(&records, 500, |input| EntryRecord::from_bytes(input).and_then(|record| record.entry()).is_ok());
    let whole = std::fs::read(project("migrations/0001/export.jsonl")).unwrap();
    fuzz(&[whole], 30, |mut input| backup::read(&mut input, |_| Ok(())).is_ok());
}

#[test]
fn a_mutated_entry_that_decodes_is_applied_or_refused() {
    let history = crate::properties::history(3, 12).0;
    for index in (1..history.len()).step_by(3) {
        let before = State::from(history[index - 1].1.clone());
        let good = EntryRecord::new(&history[index].0).bytes;
        fuzz(&[good], 40, |input| {
            let entry = EntryRecord::from_bytes(input).and_then(|record| record.entry());
            entry.is_ok_and(|entry| before.clone().try_apply_entry(&entry).is_ok())
        });
    }
}
