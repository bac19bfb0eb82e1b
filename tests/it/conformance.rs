//! A few cases of each family of the conformance suite, with their right answers.

use serde_json::{Value, json};

use crate::support::*;

/// What is compared, without order or further fields.
fn view(step: &Value, with_shares: bool) -> Value {
    let pod_set = |it: &Value| {
        json!([it["name"], it["count"], merged(json!({}), it.get("flavors").cloned().unwrap_or(json!({})))])
    };
    let admitted = step["admitted"].as_object().unwrap().iter();
    let admitted: serde_json::Map<_, _> = admitted
        .map(|(key, pod_sets)| (key.clone(), pod_sets.as_array().unwrap().iter().map(pod_set).collect()))
        .collect();
    let preempted = step["preempted"].as_array().into_iter().flatten();
    let mut preempted: Vec<String> =
        preempted.map(|it| format!("{} {} {}", it["workload"], it["by"], it["reason"])).collect();
    preempted.sort();
    let mut shares = step["shares"].as_object().filter(|_| with_shares).cloned().unwrap_or_default();
    shares.retain(|_, share| *share != 0);
    json!({"admitted": admitted, "preempted": preempted, "shares": shares})
}

/// Checks every case of one family, and names all that fail.
fn check_family(family: &str) {
    let text = std::fs::read_to_string(project(&format!("tests/cases/{}.jsonl", family.replace('_', "-")))).unwrap();
    let cases: Vec<Value> = text.lines().map(|line| line.parse().unwrap()).collect();
    assert!(!cases.is_empty());
    let failures: Vec<String> =
        cases.iter().filter_map(|case| Some(format!("{}: {}", case["name"], check_case(case).err()?))).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// A case has either the exact answer after each step, or what must hold at its end.
fn check_case(case: &Value) -> Result<(), String> {
    let steps = simulate(&case["scenario"], &["--steps"]).lines();
    assert_eq!(steps.len(), case["scenario"]["steps"].as_array().unwrap().len());
    if case["want"].is_object() {
        return check_end(&steps, &case["want"]);
    }
    let expected = case["expect"].as_array().unwrap();
    assert_eq!(expected.len(), steps.len());
    for (number, (step, expected)) in steps.iter().zip(expected).enumerate() {
        let with_shares = expected.get("shares").is_some();
        if view(step, with_shares) != view(expected, with_shares) {
            return Err(format!("step {number} gave {step}, and should give {expected}"));
        }
    }
    Ok(())
}

fn check_end(steps: &[Value], want: &Value) -> Result<(), String> {
    let last = steps.last().unwrap();
    let runs = |key: &Value| last["admitted"].get(key.as_str().unwrap()).is_some();
    let preemptions: usize = steps.iter().map(|step| step["preempted"].as_array().unwrap().len()).sum();
    let holds = want["admitted"].as_array().unwrap().iter().all(runs)
        && !want["pending"].as_array().unwrap().iter().any(runs)
        && preemptions as u64 <= want["maxPreemptions"].as_u64().unwrap();
    if holds {
        Ok(())
    } else {
        Err(format!("it ended with {last} after {preemptions} preemptions, and should meet {want}"))
    }
}

macro_rules! families {
    ($($family:ident),+) => {
        $(
            #[test]
            fn $family() {
                check_family(stringify!($family));
            }
        )+

        #[test]
        fn every_file_of_cases_has_its_test() {
            assert_eq!(std::fs::read_dir(project("tests/cases")).unwrap().count(), [$(stringify!($family)),+].len());
        }
    };
}

families!(
    borrowing,
    classic_flat,
    classic_tree,
    fair_flat,
    fair_tree,
    flavor_weights,
    flavors,
    grace,
    history,
    loops,
    partial,
    protection,
    quota,
    reconfigure,
    reports
);
