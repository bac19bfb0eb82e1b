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

#[test]
fn every_case_gets_its_answer() {
    let files = std::fs::read_dir(project("tests/cases"))
        .unwrap()
        .map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    let cases: Vec<Value> = files
        .flat_map(|text| text.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<_>>())
        .collect();
    assert!(cases.len() > 50);
    for case in cases {
        let (name, want, steps) = (&case["name"], &case["want"], simulate(&case["scenario"], &["--steps"]).lines());
        assert_eq!(steps.len(), case["scenario"]["steps"].as_array().unwrap().len(), "{name}");
        for (step, expected) in steps.iter().zip(case["expect"].as_array().into_iter().flatten()) {
            let with_shares = expected.get("shares").is_some();
            assert_eq!(view(step, with_shares), view(expected, with_shares), "{name}");
        }
        if want.is_object() {
            let runs = |key: &Value| steps.last().unwrap()["admitted"].get(key.as_str().unwrap()).is_some();
            assert!(
                want["admitted"].as_array().unwrap().iter().all(runs)
                    && !want["pending"].as_array().unwrap().iter().any(runs),
                "{name}"
            );
            let preemptions: usize = steps.iter().map(|step| step["preempted"].as_array().unwrap().len()).sum();
            assert!(preemptions as u64 <= want["maxPreemptions"].as_u64().unwrap(), "{name}");
        }
    }
}
