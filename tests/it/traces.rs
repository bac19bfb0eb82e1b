//! Job traces, as people save them.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::*;

const CAPACITY: [&str; 2] = ["--capacity", "nvidia.com/gpu=8"];
const CLEAN: &str = "\
submit,duration,queue,nvidia.com/gpu
2026-03-02 08:00:00,14400,vision,8
2026-03-02 09:00:00,1800.5,speech,4
2026-03-13 10:15:00,3600,speech,2
";

fn run(name: &str, contents: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    Sandbox::new().write(name, contents).run(&[&["simulate", name, "-o", "json"], flags].concat())
}

fn hours(summary: &Value, resource: &str) -> Value {
    summary["queues"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(queue, it)| (queue.clone(), it["resourceHours"][resource].clone()))
        .collect()
}

#[test]
fn a_trace_gives_each_queue_its_hours_and_waits() {
    let summary = run("t.csv", CLEAN, &CAPACITY).json();
    assert_eq!(hours(&summary, GPU), json!({"speech": (4.0 * 1800.5 + 7200.0) / 3600.0, "vision": 32}));
    assert_eq!(
        summary["queues"]["speech"]["waits"],
        json!({"count": 2, "medianSeconds": 0, "p95Seconds": 10_800, "longestSeconds": 10_800})
    );
    assert_eq!((&summary["from"], &summary["finished"]), (&json!("2026-03-02T08:00:00Z"), &json!(3)));
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_files_result() {
    let dates = |[first, second, third]: [&str; 3]| {
        CLEAN
            .replace("2026-03-02 08:00:00", first)
            .replace("2026-03-02 09:00:00", second)
            .replace("2026-03-13 10:15:00", third)
    };
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let texts = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace(',', ";").replace("1800.5", "1.800,5").replace("14400", "14.400"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , ").replace('\n', "\n\n,,,\n"),
        CLEAN.replace("14400", "\"14,400\""),
        format!("GPU jobs of March,,,\nExported from the portal\n\n{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        CLEAN.to_uppercase(),
        CLEAN.replace("14400", "04:00:00").replace("3600", "1h"),
        CLEAN.lines().take(1).chain(CLEAN.lines().rev()).map(|line| format!("{line}\n")).collect(),
        dates(["02/03/2026 08:00", "02/03/2026 09:00", "13/03/2026 10:15"]),
        dates(["3/2/2026 8:00 AM", "3/2/2026 9:00 AM", "3/13/2026 10:15 AM"]),
        dates(["02.03.2026 08:00:00", "2026/03/02 09:00:00", "13 Mar 2026 10:15"]),
        dates(["2026-03-02T09:00:00+01:00", "2026-03-02 09:00:00 UTC", "2026-03-13T10:15:00.000Z"]),
        dates(["1772438400", "1772442000", "1773396900"]),
        dates(["1772438400000", "1772442000000", "1773396900000"]),
    ];
    let clean = run("t.csv", CLEAN, &CAPACITY).json();
    for contents in texts.map(String::into_bytes).into_iter().chain([gzip.finish().unwrap()]) {
        assert_eq!(run("t.csv", &contents, &CAPACITY).json(), clean, "{}", String::from_utf8_lossy(&contents));
    }
}

#[test]
fn what_is_ambiguous_or_missing_is_refused_with_the_way_out() {
    let row = |row: &str| format!("submit;duration;queue;nvidia.com/gpu\n{row}\n");
    for (text, message, flag) in [
        (
            row("01/02/2026 08:00;60;a;1"),
            "line 2: the time \"01/02/2026 08:00\" could be day first or month first",
            "--time-format=day-first",
        ),
        (row("46054,333333;60;a;1"), "a spreadsheet's days", "--time-format=spreadsheet"),
        (
            row("2026-02-01 08:00;1.234;a;1"),
            "line 2: \"1.234\" could have a decimal mark or a thousands mark",
            "--decimal-mark=comma",
        ),
        (row("2026-02-01 08:00;60;a;1").replace("queue", "team"), "no column for queue", "--map=queue=team"),
        ("2026-02-01 08:00,60,a,1".into(), "--header NAMES", "--header=submit,duration,queue,nvidia.com/gpu"),
    ] {
        run("t.csv", &text, &CAPACITY).fails_with(&[message]);
        assert_eq!(run("t.csv", &text, &[&CAPACITY[..], &[flag]].concat()).json()["from"], "2026-02-01T08:00:00Z");
    }
    run("t.csv", CLEAN, &[]).fails_with(&["add --capacity"]);
    run("t.csv", CLEAN, &[&CAPACITY[..], &["--map", "duration=duraton"]].concat())
        .fails_with(&["did you mean \"duration\"?"]);
    run("t.csv", CLEAN, &[&CAPACITY[..], &["--map", "queu=queue"]].concat()).fails_with(&["did you mean queue?"]);
}

#[test]
fn skipped_rows_and_jobs_that_never_fit_come_with_their_reasons() {
    let text = format!(
        "{CLEAN}\n2026-03-14 00:00:00,0,a,1\nsoon,60,a,1\n2026-03-14 00:00:00,60,a,-1\n2026-03-14 00:00:00,60,a,9\n"
    )
    .replace('\n', "\r\n");
    let ran = run("t.csv", text, &CAPACITY);
    says(&ran.stderr(), &["line 7: \"soon\"", "line 8: \"-1\""]);
    let summary = ran.json();
    assert_eq!(
        [&summary["trace"]["rows"], &summary["trace"]["skippedRows"], &summary["workloads"], &summary["finished"]],
        [7, 3, 4, 3]
    );
    assert_eq!(
        summary["trace"]["skipped"][2],
        json!({"reason": "it has no running time", "count": 1, "examples": ["line 6"]})
    );
    assert_eq!(
        summary["neverFit"],
        json!([{"reason": "it needs 9 nvidia.com/gpu, and its queue can get at most 8 on pool", "count": 1, "examples": ["a/line-9"]}])
    );
}

#[test]
fn queues_that_manifests_define_are_used_as_they_are() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", CLEAN).write(
        "m.json",
        json!([kueue("ResourceFlavor", "a100", json!({})), queue("vision", 8, json!({}))]).to_string(),
    );
    let summary = sandbox.run(&["simulate", "t.csv", "-f", "m.json", "-o", "json"]).json();
    assert_eq!(
        (&summary["finished"], &summary["neverFit"][0]["reason"]),
        (&json!(1), &json!("its ClusterQueue speech does not exist"))
    );
}

#[test]
fn sacct_output_is_read_with_its_steps_arrays_and_unknown_times() {
    let text = "\
JobID|JobName|Account|Submit|Start|Elapsed|NCPUS|AllocTRES
100|a \"quote|physics|2026-03-02T08:00:00|2026-03-02T08:00:05|1-02:00:00|4|billing=4,cpu=4,gres/gpu=2,gres/gpu:a100=2,mem=16G,node=1
100.batch|batch|physics|2026-03-02T08:00:05|2026-03-02T08:00:05|1-02:00:00|4|cpu=4,gres/gpu=2,mem=16G,node=1
100.extern|extern|physics|2026-03-02T08:00:05|2026-03-02T08:00:05|1-02:00:00|4|cpu=4,gres/gpu=2,mem=16G,node=1
101_3|array|Bio_Lab|2026-03-02T09:00:00|2026-03-02T09:00:00|30:00|2|cpu=2,gres/gpu:v100=1,mem=512M
101_[4-9]|array|Bio_Lab|2026-03-02T09:00:00|Unknown|00:00:00|2|
102|cpus|physics|2026-03-02T10:00:00|None|01:00:00|8|cpu=8,mem=1G
103|odd|physics|Unknown|Unknown|01:00:00|8|cpu=8
";
    let summary = run("jobs.txt", text, &["--capacity", "cpu=64,memory=1Ti,nvidia.com/gpu=8"]).json();
    assert_eq!(
        (hours(&summary, GPU), hours(&summary, "cpu")),
        (json!({"bio-lab": 0.5, "physics": 52}), json!({"bio-lab": 1, "physics": 112}))
    );
    assert_eq!(
        (&hours(&summary, "memory")["bio-lab"], &summary["trace"]["skippedRows"]),
        (&json!(256 << 20), &json!(4))
    );
    let (header, rows) = text.split_once('\n').unwrap();
    let by_name = run(
        "jobs.txt",
        rows,
        &["--header", header, "--capacity", "gpu=8", "--map", "queue=JobName,gpu=AllocTRES:gres/gpu:a100"],
    )
    .json();
    assert_eq!(hours(&by_name, "gpu"), json!({"a-quote": 52}));
}

#[test]
fn the_standard_workload_format_is_read() {
    let text = "\
; UnixStartTime: 1000000000
   1    0 -1 3600  4 -1 -1 -1 -1 -1 -1  7  1 -1 -1 -1 -1 -1
   2   60 -1 1800 -1 -1 -1  2 -1 -1 -1  8  1 -1 -1 -1 -1 -1
   3  120 -1   -1  4 -1 -1 -1 -1 -1 -1  8  2 -1 -1 -1 -1 -1
";
    let summary = run("log.swf", text, &["--capacity", "cpu=8"]).json();
    assert_eq!((hours(&summary, "cpu"), &summary["from"]), (json!({"7": 4, "8": 1}), &json!("2001-09-09T01:46:40Z")));
    assert_eq!(
        hours(&run("log.swf", text, &["--capacity", "cpu=8", "--map", "queue=13"]).json(), "cpu"),
        json!({"1": 5})
    );
}

#[test]
#[ignore = "needs the public traces in ../shared"]
fn public_traces_give_their_published_sums() {
    let xdmod = "--header=JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,End,Elapsed,ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,JobName";
    let steps = "--header=State,JobID,ReqCPUS,ReqMem,ReqNodes,Constraints,Submit,Eligible,Start,Elapsed,Suspended,End,ExitCode,DerivedExitCode,AllocNodes,NCPUS,MaxDiskRead,MaxDiskWrite,MaxPages,MaxRSS,MaxVMSize,CPUTime,UserCPU,SystemCPU,TotalCPU,Partition";
    let philly = "--map=submit=timestamp,duration=duration,queue=cluster,nvidia.com/gpu=num_gpus";
    for (file, flag, resource, jobs, skipped, seconds, (queue, queue_seconds)) in [
        ("philly.csv.gz", philly, GPU, 82_247, 0, 3_521_082_502u64, ("6214e9", 349_865_361u64)),
        ("NASA-iPSC-1993-3.1-cln.swf.gz", "--map=queue=group", "cpu", 18_066, 173, 474_238_015, ("2", 7_315_949)),
        ("sacct-xdmod.txt.gz", xdmod, "cpu", 10_673, 1031, 259_143_395, ("taifl", 91_290_283)),
        ("sacct-steps.txt.gz", steps, "cpu", 374, 504, 95_925, ("partition1", 4577)),
    ] {
        let (trace, capacity) = (shared(&format!("traces/{file}")), format!("--capacity={resource}=500"));
        let summary = Sandbox::new()
            .run(&["simulate", &trace, flag, &capacity, "-f", &shared("traces/policy.yaml"), "-o", "json"])
            .json();
        let used = |of: &Value| (of["resourceHours"][resource].as_f64().unwrap() * 3600.0).round() as u64;
        assert_eq!([&summary["finished"], &summary["trace"]["skippedRows"]], [jobs, skipped], "{file}");
        assert_eq!((used(&summary), used(&summary["queues"][queue])), (seconds, queue_seconds), "{file}");
    }
}

#[test]
fn half_a_gpu_is_named_and_never_counted_as_a_whole_one() {
    let ran = run("t.csv", format!("{CLEAN}2026-03-14 10:15:00,3600,speech,0.5\n"), &CAPACITY);
    says(&ran.stderr(), &["nvidia.com/gpu", "is not a whole number of devices", "line 5"]);
    assert_eq!(ran.json()["queues"], run("t.csv", CLEAN, &CAPACITY).json()["queues"]);
    run("t.csv", CLEAN, &["--capacity", "nvidia.com/gpu=7.5"]).fails_with(&["7.5 is a fraction", "nvidia.com/gpu"]);
}
