//! The stored form. If a test here fails, stores that people have would no longer open.

use std::{collections::BTreeSet, fs, path::Path, sync::Arc};

use fairlog::{
    api::EventView,
    engine::{Command, Engine, ObjectChanges, ObservedEvents, Origin, Pacing, WorkloadTarget},
    model::{
        Entry, Event, EventType, EvictionReason, GapCause, Millis, Role, RulesVersion, Time, TokenGrant,
        parse::{SubmissionDefaults, read_demands, read_manifests, read_one, read_submission},
    },
    scheduler::DecisionTrace,
    state::State,
    store::{
        Keyring, TokenRecord,
        format::{Chain, EntryRecord},
        log::Appender,
    },
};
use serde_json::{Value, json};

use crate::support::*;

/// A short history with every type of event. It makes the golden files of a new format.
fn sample_entries() -> Vec<Entry> {
    let apply = |objects: Value| Command::apply(read_manifests(&objects.to_string()).unwrap().value.into_objects());
    let submit = |n: u128, body: Value| {
        let defaults = SubmissionDefaults { uid: uuid::Uuid::from_u128(n), grace_period: Millis::HOUR };
        Command::Submit(Arc::new(
            read_one(&body.to_string(), |root| root.fields(|fields| read_submission(fields, defaults))).unwrap().value,
        ))
    };
    let target = |key: &str| WorkloadTarget::from(key.parse::<fairlog::model::WorkloadKey>().unwrap());
    let class = json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "WorkloadPriorityClass", "metadata": {"name": "low"}, "value": -5});
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a", "labels": {"tier": "gold"}}});
    let pool = json!({"apiVersion": "fairlog.dev/v1", "kind": "ConcurrencyPool", "metadata": {"name": "p"}, "spec": {"seats": 9, "levels": [{"name": "l"}]}});
    let level = json!({"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "PriorityLevelConfiguration", "metadata": {"name": "l"}, "spec": {"type": "Exempt"}});
    let sharing = merged(
        historical("1h", "1m"),
        json!({"admissionFairSharing": {"usageHalfLifeTime": "1h", "resourceWeights": {"memory": 1e-9}}}),
    );
    let sharing = merged(sharing, json!({"workProtection": {"enable": true, "preemptionDelay": "0s"}}));
    let by_usage = json!({"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}});
    let by_usage = queue("a", 4, merged(by_usage, json!({"workloadDefaults": {"checkpointInterval": "1h"}})));
    let pod_set = json!({"count": 8, "minCount": 6, "requests": {GPU: 1}, "nodeSelector": {"zone": "west"}, "tolerations": [{"operator": "Exists"}]});
    let limited = json!({
        "cohortName": null, "preemption": null, "overtakingLimit": "0s",
        "workloadDefaults": {"maxRunTime": "1h"}, "workloadLimits": {"maxRunTime": "2h"},
    });
    let report =
        json!({"host": "h", "devices": ["0"], "program": "p", "exitStatus": 3, "endedAt": "2026-01-01T00:19:00Z"});
    let report = serde_json::from_value(report).unwrap();
    let commands = [
        vec![
            Command::Start("0.1.0".into()),
            apply(lab(0, &[("a", 4), ("b", 4)], &[sharing, by_usage, class, namespace])),
        ],
        vec![submit(
            1,
            job(
                "a/big",
                0,
                json!({"priorityClassName": "low", "owner": "Job/big", "labels": {"x": "y"}, "podSets": [pod_set]}),
            ),
        )],
        vec![
            Command::Checkpoint(target("a/big")),
            submit(2, job("b/first", 4, json!({"priority": 3, "checkpointInterval": "10m"}))),
        ],
        vec![
            Command::Resize { target: target("a/big"), counts: [("main".parse().unwrap(), 5)].into() },
            Command::Withhold { target: target("a/big"), reason: Some("it is \"on hold\"".into()) },
            Command::Update { target: target("b/first"), priority: None, active: Some(false) },
        ],
        vec![
            submit(3, job("a/small", 2, json!({}))),
            submit(4, job("b/small", 1, json!({}))),
            Command::Release(target("a/big")),
        ],
        vec![
            apply(json!([pool, level])),
            Command::SampleDemand {
                pool: "p".parse().unwrap(),
                demands: read_demands("levels: {l: {high: 3, mean: 1.5}}").unwrap(),
            },
        ],
        vec![apply(queue("b", 4, json!({"stopPolicy": "HoldAndDrain"})))],
        vec![
            Command::finish(target("a/small").key),
            Command::ChangeObjects(ObjectChanges {
                delete: vec!["Namespace/a".parse().unwrap()],
                ..ObjectChanges::default()
            }),
        ],
        vec![
            apply(json!([queue("c", 3, limited), local_queue("c", "c", json!({}))])),
            submit(5, job("c/first", 2, json!({"maxRunTime": "4m"}))),
            submit(6, job("c/gang", 3, json!({}))),
            submit(7, job("c/short", 1, json!({"maxRunTime": "1m", "gracePeriod": "0s"}))),
        ],
        vec![
            Command::Boost {
                target: target("c/gang"),
                until: Time(1_767_229_200_000),
                reason: "a \"deadline\"".into(),
            },
            apply(kueue("ResourceFlavor", "a100", json!({"drainFrom": "2026-01-02T00:00:00Z"}))),
        ],
        vec![
            submit(8, job("c/leased", 1, json!({"lease": "1m", "onLeaseExpiry": "Requeue"}))),
            apply(local_queue("c", "c", json!({"usageLimit": {GPU: 8}}))),
            Command::ReportCommand { target: target("c/gang"), command: Arc::new(report) },
            Command::Evict { target: target("c/gang"), reason: EvictionReason::LeaseExpired },
            Command::Cancel(target("c/leased")),
        ],
    ];
    let origin = Origin { message: Some("a note".into()), ..Origin::new("admin") };
    let at = |step: i64| Time(1_767_225_600_000) + Millis::MINUTE.times(2 * step);
    // The log begins under the first rules, so that the next start upgrades them.
    let first = Engine::new(State::default()).decide(at(0), &origin, vec![Command::Start("0.1.0".into())]).entry;
    let mut entries = vec![Entry { rules: RulesVersion(1), ..first.unwrap() }];
    let mut state = State::default();
    state.apply_entry(&entries[0]);
    let mut engine = Engine::new(state);
    for (step, commands) in (0..).zip(commands) {
        let pacing = Pacing { skipped: Vec::new(), should_pause: Box::new(|_| step == 1) };
        entries.extend(engine.decide_with(at(step), &origin, commands, pacing, &mut DecisionTrace::default()).entry);
    }
    let informational_events = vec![
        Event::WaitReported { workload: target("a/big").key, reason: Some("insufficient quota".into()) },
        Event::RequestsReported {
            workload: target("a/big").key,
            pod_sets: [fairlog::model::PodSet::simple(8, vec![(GPU.parse().unwrap(), 2)])].into(),
        },
        Event::GapRecorded { since: at(1), cause: GapCause::Downtime },
        Event::FeatureNotModelled { feature: "ResourceFlavor spec.topologyName".into() },
        Event::TokenCreated { name: "ci".parse().unwrap(), role: Role::Submitter },
        Event::TokenRevoked { name: "ci".parse().unwrap() },
    ];
    entries.extend(
        engine.observe(
            at(11),
            ObservedEvents { at: None, source_time: Some(at(8)), origin, events: informational_events },
        ),
    );
    entries
}

/// An entry's bytes, the chain after it, and what it means.
fn line(record: &EntryRecord, chain: Chain) -> Value {
    let mut events: Vec<Value> = EventView::all(&record.entry().unwrap()).map(|event| json!(event)).collect();
    events.iter_mut().for_each(|event| _ = event.as_object_mut().unwrap().shift_remove("summary"));
    json!({"bytes": record.bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>(), "chain": chain.to_string(), "events": events})
}

/// The folders of the formats, the newest last.
const FORMATS: [&str; 2] = ["migrations/0001", "migrations/0002"];

/// With FAIRLOG_UPDATE set, makes the golden files that a new format still lacks.
fn write_golden_files(folder: &Path) {
    if folder.join("golden.jsonl").exists() || std::env::var_os("FAIRLOG_UPDATE").is_none() {
        return;
    }
    let entries = sample_entries();
    let mut chain = Chain::default();
    let mut lines = String::new();
    for record in entries.iter().map(EntryRecord::new) {
        chain = chain.link(&record);
        lines += &format!("{}\n", line(&record, chain));
    }
    let store = folder.join("store");
    let mut appender = Appender::open(&store).unwrap();
    appender.append_sealed(&entries[..4]).unwrap();
    appender.append(&entries[4..]).unwrap();
    appender.close().unwrap();
    let permit = TokenGrant { name: "auditor".parse().unwrap(), role: Role::Viewer, bounds: None };
    Keyring(vec![TokenRecord { permit, created: entries[0].time, hash: blake3::hash(b"golden").into() }])
        .save(&store)
        .unwrap();
    let export = Sandbox::new().run(&["export", "--data", store.to_str().unwrap()]).ok();
    fs::write(folder.join("export.jsonl"), export).unwrap();
    fs::write(folder.join("golden.jsonl"), lines).unwrap();
}

fn golden_lines(folder: &Path) -> Vec<Value> {
    fs::read_to_string(folder.join("golden.jsonl")).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

/// Checks that each golden entry of a format means what it meant.
fn golden_records(folder: &Path) -> Vec<EntryRecord> {
    let mut chain = Chain::default();
    let mut records = Vec::new();
    for golden in golden_lines(folder) {
        let hex = golden["bytes"].as_str().unwrap();
        let bytes: Vec<u8> =
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
        let record = EntryRecord::from_bytes(&bytes).unwrap();
        chain = chain.link(&record);
        assert_eq!(line(&record, chain), golden);
        records.push(record);
    }
    records
}

fn assert_opens_and_imports(folder: &Path) {
    let sandbox = Sandbox::new();
    let export = folder.join("export.jsonl");
    copy_folder(&folder.join("store"), &sandbox.path("data"));
    let last = golden_lines(folder).pop().unwrap();
    let head =
        format!("{}:{}", last["events"].as_array().unwrap().last().unwrap()["seq"], last["chain"].as_str().unwrap());
    says(&sandbox.run(&["import", export.to_str().unwrap(), "--data", "imported"]).ok(), &[&head]);
    for data in ["data", "imported"] {
        let entries = |export: String| export.lines().skip(1).map(str::to_owned).collect::<Vec<_>>();
        assert_eq!(
            entries(sandbox.run(&["export", "--data", data]).ok()),
            entries(fs::read_to_string(&export).unwrap())
        );
    }

    let daemon = sandbox.serve(&["--allow-time-jump"]);
    let verification = daemon.with_token("golden").get(&format!("/v1/verify?head={head}"));
    assert_eq!(verification["verdict"], "Intact", "{verification}");
    assert_eq!(daemon.get("/v1/workloads/a/big")["owner"], "Job/big");
}

#[test]
fn the_golden_files_of_every_format_mean_what_they_meant() {
    let mut newest = Vec::new();
    for folder in FORMATS.map(project) {
        write_golden_files(&folder);
        newest = golden_records(&folder);
        assert_opens_and_imports(&folder);
    }
    let mut types = BTreeSet::new();
    for record in newest {
        let entry = record.entry().unwrap();
        assert_eq!(EntryRecord::new(&entry), record, "the newest format is still what is written");
        types.extend(entry.events.iter().map(|(_, event)| event.event_type()));
    }
    assert_eq!(types, EventType::ALL.iter().copied().collect());
}

#[test]
fn bytes_that_are_cut_short_or_run_on_are_refused() {
    for EntryRecord { bytes, .. } in sample_entries().iter().map(EntryRecord::new) {
        let decodes = |bytes: &[u8]| EntryRecord::from_bytes(bytes).and_then(|record| record.entry()).is_ok();
        assert!(decodes(&bytes) && !decodes(&[&bytes[..], &[0]].concat()));
        assert!((0..bytes.len()).all(|length| !decodes(&bytes[..length])));
    }
}
