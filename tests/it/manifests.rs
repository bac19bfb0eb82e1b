//! Reading manifests.

use fairlog::model::{
    Object,
    parse::{decode_text, read_manifests},
};
use serde_json::json;

use crate::support::*;

const QUEUE: &str =
    "apiVersion: kueue.x-k8s.io/v1beta2\nkind: ClusterQueue\nmetadata: {name: q}\nspec:\n  namespaceSelector: {}\n";

#[track_caller]
fn objects(text: &str) -> Vec<Object> {
    read_manifests(text).unwrap().value.into_objects()
}

#[test]
fn every_fault_is_reported_at_once_with_its_object_field_line_and_fix() {
    let text = "\
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: vision}
spec:
  cohortName: lab
  queueingStrategy: StrictFifo
  preemtion: {}
  resourceGroups:
    - coveredResources: [cpu, memory]
      flavors:
        - name: a100
          resources:
            - {name: cpu, nominalQuota: 4, lendingLimit: 5}
            - {name: memory, nominalQuota: 16GB}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: Main, namespce: x}
spec: {}
";
    let ran = Sandbox::new().write("m.yaml", text).run(&["validate", "-f", "m.yaml"]);
    ran.fails_with(&[
        "m.yaml: line 6: ClusterQueue/vision: spec.queueingStrategy: \"StrictFifo\" is not one of BestEffortFIFO, StrictFIFO; did you mean StrictFIFO?",
        "line 7: ClusterQueue/vision: spec.preemtion: unknown field; did you mean preemption?",
        "line 13: ClusterQueue/vision: spec.resourceGroups[0].flavors[0].resources[0].lendingLimit: 5 is above the nominalQuota of 4; lower it",
        "line 14: ClusterQueue/vision: spec.resourceGroups[0].flavors[0].resources[1].nominalQuota: \"16GB\" is not a quantity",
        "line 18: LocalQueue/default/Main: metadata.name",
        "metadata.namespce: unknown field; did you mean namespace?",
        "line 19: LocalQueue/default/Main: spec.clusterQueue: this is required",
    ]);
    assert_eq!(ran.stderr().lines().count(), 7);
}

#[test]
fn invalid_values_are_refused() {
    let group = |resources: &str| {
        format!(
            "{QUEUE}  resourceGroups: [{{coveredResources: [cpu, memory], flavors: [{{name: f, resources: [{resources}]}}]}}]"
        )
    };
    let flavor = |spec: &str| {
        format!("apiVersion: kueue.x-k8s.io/v1beta2\nkind: ResourceFlavor\nmetadata: {{name: f}}\nspec: {spec}")
    };
    let sharing =
        |block: &str| format!("apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\nfairSharing: {block}");
    let mut alias_bomb = "a0: &a0 [x, x]\n".to_owned();
    for level in 1..12 {
        alias_bomb += &format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9));
    }
    for (text, message) in [
        (group("{name: memory, nominalQuota: 1}, {name: cpu, nominalQuota: 1}"), "in their order: cpu, memory"),
        (group("{name: cpu, nominalQuota: -1}, {name: memory, nominalQuota: 1}"), "is negative"),
        (
            group("{name: cpu, nominalQuota: 1, borrowingLimit: 1}, {name: memory, nominalQuota: 1}"),
            "a limit needs a cohort",
        ),
        (format!("{QUEUE}  cohort: lab"), "the field is called cohortName"),
        (format!("{QUEUE}  fairSharing: {{weight: 1n}}"), "0, or above 1e-9"),
        (
            format!("{QUEUE}  preemption: {{withinClusterQueue: Any}}"),
            "is not one of Never, LowerPriority, LowerOrNewerEqualPriority",
        ),
        (
            format!("{QUEUE}  preemption: {{borrowWithinCohort: {{policy: LowerPriority}}}}"),
            "while reclaimWithinCohort is Never",
        ),
        (format!("{QUEUE}  flavorFungibility: {{preference: PreemptionOverBorrowing}}"), "needs both"),
        (format!("{QUEUE}  flavorFungibility: {{whenCanBorrow: Borrow}}"), "v1beta1 spelling"),
        (format!("{QUEUE}  namespaceSelector: {{}}"), "line 6: the key \"namespaceSelector\" is given twice"),
        (QUEUE.replace("ClusterQueue", "ClusterQeue"), "did you mean ClusterQueue?"),
        (QUEUE.replace("v1beta2", "v1"), "use kueue.x-k8s.io/v1beta2"),
        (QUEUE.replace("x-k8s", "k8s"), "use kueue.x-k8s.io/v1beta2"),
        (flavor("{tolerations: [{value: x}]}"), "needs the operator Exists"),
        (flavor("{nodeTaints: [{key: a, effect: NoSchedule}, {key: a, effect: NoSchedule}]}"), "an earlier taint"),
        (flavor("{fairSharing: {resourceWeights: {cpu: 0}}}"), "must be above 0"),
        (sharing("{historicalBorrowing: {presentWeight: 0}}"), "presentWeight"),
        (
            sharing("{historicalBorrowing: {borrowingHalfLifeTime: 1h, borrowingSamplingInterval: 15m}}"),
            "use at least 1h15m",
        ),
        (sharing("{strategy: HistoricalBorrowing, minAdmitDuration: -1m}"), "use at least 1m"),
        (format!("{QUEUE}  workloadDefaults: {{checkpointInterval: -1m}}"), "use at least 1ms"),
        (sharing("{historicalBorrowing: {borrowingHalfLifeTime: 1y}}"), "is not a duration"),
        (sharing("{preemptionStrategies: [LessThanInitialShare, LessThanOrEqualToFinalShare]}"), "both in that order"),
        (format!("{}{}", "[".repeat(100), "]".repeat(100)), "nested more than 64 deep"),
        (alias_bomb, "aliases add more than"),
        ("# nothing".into(), "no manifests"),
    ] {
        says(&read_manifests(&text).unwrap_err().to_string(), &[message]);
    }
}

#[test]
fn what_kueue_knows_and_fairlog_does_not_honour_is_named() {
    let text = format!(
        "{QUEUE}  admissionChecksStrategy: {{}}\n---\napiVersion: kueue.x-k8s.io/v1beta2\nkind: Topology\nmetadata: {{name: racks}}\n---\n{}",
        configuration(json!({"waitForPodsReady": {}, "featureGates": {"TopologyAwareScheduling": true}}))
    );
    let ran = Sandbox::new().write("m.yaml", text).run(&["validate", "-f", "m.yaml"]);
    assert_eq!(ran.ok(), "2 objects valid\n");
    says(
        &ran.stderr(),
        &[
            "line 6: ClusterQueue/q: spec.admissionChecksStrategy",
            "Topology/racks",
            "waitForPodsReady",
            "featureGates.TopologyAwareScheduling",
        ],
    );
}

#[test]
fn older_spellings_mean_the_same() {
    let older = |text: &str| objects(&text.replace("v1beta2", "v1beta1"));
    assert_eq!(
        older(&format!(
            "{QUEUE}  cohort: lab\n  flavorFungibility: {{whenCanBorrow: Borrow, whenCanPreempt: Preempt}}"
        )),
        objects(&format!("{QUEUE}  cohortName: lab\n  flavorFungibility: {{whenCanPreempt: MayStopSearch}}"))
    );
    assert_eq!(
        older(&configuration(json!({"fairSharing": {"enable": true}})).to_string()),
        objects(&fair().to_string())
    );
    assert_eq!(older(&fair().to_string()), objects(&configuration(json!({})).to_string()));
}

#[test]
fn every_form_of_a_file_gives_the_same_objects() {
    let yaml = std::fs::read_to_string(project("examples/cluster.yaml")).unwrap();
    let clean = objects(&yaml);
    let manifests: Vec<_> = clean.iter().map(Object::manifest).collect();
    for text in [
        json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string(),
        serde_json::to_string_pretty(&manifests).unwrap().replace("  ", "\t"),
        manifests.iter().map(|manifest| format!("{manifest}\n")).collect(),
        format!("---\n\n---\n{}\n---\n", yaml.replace('\n', "\r\n")),
    ] {
        assert_eq!(objects(&text), clean);
    }
    let utf16: Vec<u8> = format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{yaml}").into_bytes(), utf16] {
        assert_eq!(objects(&decode_text(&bytes).unwrap()), clean);
    }
    assert_eq!(&*objects(&QUEUE.replace("name: q", "name: 6214e9"))[0].key.name, "6214e9");
}

#[test]
#[ignore = "needs Kueue's own manifests in ../shared"]
fn kueues_own_manifests_apply_as_they_are() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve(&[]);
    let dump = daemon.post("/v1/apply", std::fs::read_to_string(shared("kueue/dump.yaml")).unwrap());
    assert_eq!((dump["objects"].as_array().unwrap().len(), &dump["warnings"]), (15, &json!([])));
    for file in std::fs::read_dir(shared("kueue/examples")).unwrap() {
        daemon.cli(&["apply", "--prune", "-f", &shared("kueue/dump.yaml")]).ok();
        says(&daemon.cli(&["apply", "-f", file.unwrap().path().to_str().unwrap()]).ok(), &[" c"]);
    }
}

#[test]
fn a_name_that_leads_nowhere_is_warned_of_and_a_dry_run_shows_the_fields() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("a", 4)], &[]));
    sandbox.write("typo.json", queue("a", 4, json!({"cohortName": "lba"})).to_string());
    let ran = daemon.cli(&["apply", "-f", "typo.json", "--dry-run"]);
    says(&ran.stderr(), &["ClusterQueue/a: it names the Cohort lba, which has no manifest; did you mean lab?"]);
    says(&ran.ok(), &["spec.cohortName: lab -> lba"]);
    let weighted = kueue("ResourceFlavor", "a100", json!({"fairSharing": {"resourceWeights": {"nvidia.com/gpus": 4}}}));
    sandbox.write("weight.json", weighted.to_string());
    let warning = "weight for nvidia.com/gpus has no effect, because it has no quota of that resource; did you mean";
    says(&daemon.cli(&["apply", "-f", "weight.json"]).stderr(), &[warning]);
    says(&daemon.cli(&["submit", "a/x", "--queue", "main", "-r", "cpu=1"]).ok(), &["can never fit", "cpu"]);
}

#[test]
fn a_body_is_json_if_it_can_be_and_its_strings_stay_strings() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve_with(&lab(0, &[("a", 4)], &[]));
    for (more, message) in [
        (json!({"active": "off"}), "true or false, without quotes"),
        (json!({"priority": "7"}), "a whole number, without quotes"),
        (json!({"checkpointInterval": "1ns"}), "use at least 1ms"),
        (json!({"lease": "-1s"}), "a lease is from 1s to 24h"),
    ] {
        daemon.call("POST", "/v1/workloads", job("a/x", 1, more)).refused(400, &[message]);
    }
    let no_comma = "{\"name\": \"x\",\n\"queue\": \"main\"\n\"podSets\": []}";
    daemon.call("POST", "/v1/workloads", no_comma).refused(400, &["line 3", "expected `,`"]);

    let yaml = "{name: x, namespace: a, queue: main, podSets: [{requests: {nvidia.com/gpu: 1}}]}";
    daemon.call("POST", "/v1/workloads", yaml).expect(201);
    assert_eq!(daemon.phase("a/x"), "Admitted");
}

#[test]
fn text_that_is_not_utf8_is_refused_with_its_line_and_the_fix() {
    let latin1 = b"name: x\nowner: Zo\xeb\n";
    let parts = ["line 2", "not valid UTF-8", "iconv -f latin1 -t utf-8"];
    let sandbox = Sandbox::new();
    sandbox.write("input.yaml", latin1).write("input.csv", latin1);
    for command in
        [&["validate", "input.yaml"][..], &["simulate", "input.yaml"], &["simulate", "input.csv", "--capacity=cpu=1"]]
    {
        let ran = sandbox.run(command);
        ran.fails_with(&parts);
        says(&ran.stderr(), &[command[1]]);
    }

    let daemon = sandbox.serve(&[]);
    let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
    let request = agent.post(format!("{}/v1/workloads", daemon.url));
    let mut response = request.header("authorization", format!("Bearer {}", daemon.token)).send(latin1).unwrap();
    assert_eq!(response.status(), 400);
    says(&response.body_mut().read_to_string().unwrap(), &parts);
}

/// A ClusterQueue with one GPU quota, whose fields other than its name are `quota`.
fn gpu_queue(quota: serde_json::Value) -> serde_json::Value {
    let resources = [merged(json!({"name": GPU}), quota)];
    let group = json!({"coveredResources": [GPU], "flavors": [{"name": "f", "resources": resources}]});
    kueue("ClusterQueue", "q", json!({"cohortName": "lab", "namespaceSelector": {}, "resourceGroups": [group]}))
}

#[test]
fn a_fraction_of_a_device_is_refused_by_name() {
    let refusal = "\"500m\" is a fraction, but nvidia.com/gpu cannot be divided; use a whole number, such as 1";
    for key in ["nominalQuota", "borrowingLimit", "lendingLimit"] {
        let manifest = gpu_queue(merged(json!({"nominalQuota": 2}), json!({key: "500m"})));
        says(&read_manifests(&manifest.to_string()).unwrap_err().to_string(), &[key, refusal]);
    }
    let half = json!({"name": "half", "queue": "main", "podSets": [{"requests": {GPU: "500m"}}]});
    simulate(&json!({"steps": [{"at": "0s", "submit": [half]}]}), &[]).fails_with(&[refusal]);

    let sandbox = Sandbox::new();
    let submitted = sandbox.serve(&[]).cli(&["submit", "half", "--queue", "main", "-r", "nvidia.com/gpu=500m"]);
    submitted.fails_with(&[refusal]);
}

#[test]
fn what_is_in_force_in_a_cluster_is_recorded_even_with_fractions_and_control_characters() {
    let container = json!({"resources": {"requests": {GPU: "500m"}}, "env": [{"name": "X", "value": "a\u{80}b"}]});
    let workload = merged(
        kueue("Workload", "odd", json!({"podSets": [{"template": {"spec": {"containers": [container]}}}]})),
        json!({"metadata": {"uid": uuid::Uuid::nil(), "creationTimestamp": "2026-01-01T00:00:00Z"}}),
    );
    let dump = json!({"items": [gpu_queue(json!({"nominalQuota": "1.5"})), workload]});
    let sandbox = Sandbox::new();
    sandbox.write("dump.json", dump.to_string());
    sandbox.run(&["kube", "record", "--from-file", "dump.json", "--data", "data"]).ok();
    let export = sandbox.run(&["export", "--data", "data"]).ok();
    says(&export, &["default/odd", "\"nominalQuota\":\"1.5\""]);
    assert!(!export.contains("NotModelled"), "{export}");
}

#[test]
fn settings_that_undercut_work_protection_are_warned_of() {
    let mut manifest =
        configuration(json!({"fairSharing": {"strategy": "HistoricalBorrowing", "minAdmitDuration": "1h"}}));
    manifest["workProtection"] = json!(null);
    let ran = Sandbox::new().write("m.json", manifest.to_string()).run(&["validate", "-f", "m.json"]);
    assert_eq!(ran.ok(), "1 object valid\n");
    says(&ran.stderr(), &["`workProtection: {}` turns work protection on", "minAdmitDuration", "best removed"]);
}
