//! Job traces, as people save them.

use std::io::Write;

use fairlog::simulate::trace::{RecordedHistory, RecordedJob, TraceOptions};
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
    let sandbox = Sandbox::new();
    let loaded =
        sandbox.run(&["load", &shared("traces/sacct-xdmod.txt.gz"), xdmod, "--data", "data", "-o", "json"]).json();
    assert_eq!(loaded["capacity"][0]["peak"], "1159");
    let hours =
        sandbox.serve(&["--read-only"]).get("/v1/usage")["total"]["resources"]["cpu"]["usedHours"].as_f64().unwrap();
    assert_eq!((hours * 3600.0).round(), 259_143_395.0);
}

#[test]
fn half_a_gpu_is_named_and_never_counted_as_a_whole_one() {
    let ran = run("t.csv", format!("{CLEAN}2026-03-14 10:15:00,3600,speech,0.5\n"), &CAPACITY);
    says(&ran.stderr(), &["nvidia.com/gpu", "is not a whole number of devices", "line 5"]);
    assert_eq!(ran.json()["queues"], run("t.csv", CLEAN, &CAPACITY).json()["queues"]);
    run("t.csv", CLEAN, &["--capacity", "nvidia.com/gpu=7.5"]).fails_with(&["7.5 is a fraction", "nvidia.com/gpu"]);
}

/// The hours of each queue, on 64 of one resource.
fn hours_in(text: &str, resource: &str, flags: &[&str]) -> Value {
    let capacity = format!("--capacity={resource}={}", if resource == "memory" { "1Ti" } else { "64" });
    hours(&run("jobs.txt", text, &[&[capacity.as_str()], flags].concat()).json(), resource)
}

const T0: &str = "2026-01-01T00:00:00";

#[test]
fn a_simulation_starts_from_eligibility_and_names_the_columns_that_it_ignores() {
    let text = format!(
        "JobID|Account|Submit|Eligible|Start|Elapsed|State|AllocTRES
1|a|{T0}|{T0}|{T0}|10:00:00|FAILED|gres/gpu=8
2|a|{T0}|2026-01-01T10:00:00|2026-01-01T12:00:00|10:00:00|COMPLETED|gres/gpu=8"
    );
    let ran = run("jobs.txt", text, &CAPACITY);
    says(&ran.stderr(), &["are simulated", "recorded in Start, State;", "fairlog load"]);
    assert_eq!(ran.json()["waits"], json!({"count": 2, "medianSeconds": 0, "p95Seconds": 0, "longestSeconds": 0}));
    assert_eq!(run("t.csv", CLEAN, &CAPACITY).stderr(), "");
}

#[test]
fn a_separator_inside_a_cell_never_moves_a_job_to_another_queue() {
    let job = format!("{T0}|01:00:00|gres/gpu=4");
    let one_text = format!("JobID|Submit|Elapsed|AllocTRES|JobName|Account|QOS\n1|{job}|train|tee|log|physics|\n");
    assert_eq!(hours_in(&one_text, GPU, &[]), json!({"physics": 4}));
    let broken = format!("JobID|JobName|Account|Submit|Elapsed|AllocTRES\n1|a\nb\nc|physics|{job}\n2|d|physics|{job}");
    assert_eq!(hours_in(&broken, GPU, &[]), json!({"physics": 8}));
    let two_texts =
        format!("JobID|Submit|Elapsed|AllocTRES|JobName|Account|Comment\n1|{job}|x|physics|\n2|{job}|x|tee|physics|\n");
    let csv = format!("submit,duration,gpu,name,queue,note\n{T0},1h,4,x,physics,\n{T0},1h,4,x,tee,physics,\n");
    for text in [two_texts, csv] {
        let ran = run("jobs.txt", text, &CAPACITY);
        says(&ran.stderr(), &["more cells than the header", "line 3"]);
        assert_eq!(hours(&ran.json(), GPU), json!({"physics": 4}));
    }
    run("t.csv", CLEAN.replacen("speech", "\"speech", 1), &CAPACITY).fails_with(&["line 3: a quote is never closed"]);
}

#[test]
fn every_form_of_sacct_output_gives_the_same_hours() {
    let bars = format!("JobID|Account|Submit|Elapsed|AllocTRES\n1|geo|{T0}|01:00:00|cpu=4,gres/gpu=3,mem=1G\n");
    let aligned = format!(
        "\
JobID    Account              Submit  Elapsed  AllocTRES
----- ---------- ------------------- -------- ----------
1            geo {T0} 01:00:00 gres/gpu=3
1.ba+        geo {T0} 01:00:00 gres/gpu=3
"
    );
    let without_id = |name| format!("{name}|geo|{T0}|01:00:00|gres/gpu=3\n");
    for text in [
        bars.replace('\n', "|\n"),
        bars.replace('|', ","),
        bars.replace('|', ";"),
        bars.replace("AllocTRES", "AllocGRES").replace("cpu=4,gres/gpu=3,mem=1G", "gpu:p100:2(IDX:0-1),gpu,mic:4"),
        bars.repeat(2),
        aligned.clone(),
        format!("JobName|Account|Submit|Elapsed|AllocTRES\n{}", ["train", "batch", "extern"].map(without_id).concat()),
    ] {
        assert_eq!(hours_in(&text, GPU, &[]), json!({"geo": 3}), "{text}");
    }
    run("jobs.txt", aligned.replace("       geo", "geophysic+"), &CAPACITY).fails_with(&[
        "line 3",
        "cut the Account \"geophysic+\" short",
        "--parsable2",
    ]);
}

#[test]
fn the_components_of_a_heterogeneous_job_are_one_job() {
    let rows = ["7+0", "7+0.0", "7+1"].map(|id| format!("{id}|a|{T0}|01:00:00|gres/gpu=3\n")).concat();
    let summary = run("jobs.txt", format!("JobID|Account|Submit|Elapsed|AllocTRES\n{rows}"), &CAPACITY).json();
    assert_eq!((&summary["workloads"], hours(&summary, GPU)), (&json!(1), json!({"a": 6})));
}

#[test]
fn a_gpu_counts_for_one_resource_and_a_share_of_one_is_named() {
    let text = format!(
        "JobID|Account|Submit|Elapsed|AllocTRES
1|a|{T0}|01:00:00|gres/gpu:a100=2,gres/gpu=2
2|a|{T0}|01:00:00|gres/gpu:mi250=4,gres/gpu=4
3|a|{T0}|01:00:00|cpu=1,gres/shard=4"
    );
    let both = "--capacity=nvidia.com/gpu=8,amd.com/gpu=8";
    let [amd, nvidia] = ["--map=amd.com/gpu=AllocTRES:gres/gpu:mi250", "--map=nvidia.com/gpu=AllocTRES:gres/gpu:a100"];
    run("jobs.txt", &text, &[both]).fails_with(&["could be amd.com/gpu or nvidia.com/gpu", "AllocTRES:gres/gpu:TYPE"]);
    run("jobs.txt", &text, &[both, amd]).fails_with(&["could be nvidia.com/gpu or amd.com/gpu"]);
    let ran = run("jobs.txt", &text, &[both, amd, nvidia]);
    assert_eq!(ran.json()["resourceHours"], json!({"amd.com/gpu": 4, "nvidia.com/gpu": 2}));
    says(&ran.stderr(), &["gres/shard", "line 4"]);
}

#[test]
fn swf_counts_a_swapped_job_once_and_its_memory_for_each_processor() {
    let text = "\
1  0   0 7200 4 -1 524288 4 -1 -1 1 1 1 -1 -1 -1 -1 -1
1  0   0 3600 4 -1 524288 4 -1 -1 2 1 1 -1 -1 -1 -1 -1
1 -1 600 3600 4 -1 524288 4 -1 -1 3 1 1 -1 -1 -1 -1 -1
";
    assert_eq!(hours_in(text, "cpu", &[]), json!({"1": 8}));
    assert_eq!(hours_in(text, "memory", &[]), json!({"1": 4u64 << 30}));
}

#[test]
fn a_unit_comes_from_the_header_or_the_flag_or_is_asked_for() {
    let file = |names: &str, cells: &str| format!("submit,queue,{names}\n{T0},a,{cells}\n");
    for (names, cells, resource, flags, expected) in [
        ("Duration (h),gpu", "12,4", GPU, &[][..], 48u64),
        ("duration_minutes,gpu", "90,4", GPU, &[], 6),
        ("Duration (hh:mm),gpu", "01:30,4", GPU, &[], 6),
        ("runHours,gpu", "2,4", GPU, &["--map=duration=runHours"], 8),
        ("took,gpu", "0.5,4", GPU, &["--map=duration=took:d"], 48),
        ("began,stopped,gpu", "2026-01-02,2026-01-03,1", GPU, &["--map=start=began,end=stopped"], 24),
        ("duration,cpu_milli", "2h,1500", "cpu", &[], 3),
        ("duration,cores", "2h,1500", "cpu", &["--map=cpu=cores:millicores"], 3),
        ("duration,Memory [GiB]", "1h,2", "memory", &[], 2 << 30),
        ("duration,memory", "1h,2 GB", "memory", &[], 2_000_000_000),
    ] {
        assert_eq!(hours_in(&file(names, cells), resource, flags), json!({"a": expected}), "{names}");
    }
    run("t.csv", file("Duration (weeks),gpu", "1,1"), &CAPACITY)
        .fails_with(&["\"weeks\" is not a unit", "duration=Duration (weeks):UNIT"]);
    run("t.csv", file("duration,memory", "1h,64"), &["--capacity=memory=1Ti"])
        .fails_with(&["line 2: the memory \"64\" has no unit", "memory=memory:UNIT"]);
}

#[test]
fn different_names_stay_different_queues_and_readable() {
    let rows =
        ["Team_A,1", "team-a,2", "Müller,3", "视觉,4", "MÜLLER,2"].map(|row| format!("{T0},1h,{row}\n")).concat();
    let ran = run("t.csv", format!("submit,duration,queue,gpu\n{rows}"), &CAPACITY);
    let suffixed = format!("team-a-{}", &blake3::hash(b"team_a").to_hex()[..6]);
    says(&ran.stderr(), &[&format!("\"Team_A\" is the queue {suffixed}")]);
    assert_eq!(hours(&ran.json(), GPU), json!({"muller": 5, "shi-jue": 4, "team-a": 2, suffixed: 1}));
}

#[test]
fn several_files_are_one_trace_whose_queue_may_be_a_constant_or_the_files_name() {
    let sandbox = Sandbox::new();
    let sacct = |elapsed: &str| format!("JobID|Account|Submit|Elapsed|AllocTRES\n1|geo|{T0}|{elapsed}|gres/gpu=1\n");
    sandbox.write("jan.txt", sacct("01:00:00")).write("feb.txt", sacct("03:00:00"));
    sandbox.write("physics.csv", format!("submit,duration,gpu\n{T0},1h,1\nsoon,1h,1\n"));
    sandbox.write("biology.csv", format!("gpu;submit;duration\n2;{T0};1h\n"));
    let simulate = |flags: &[&str]| sandbox.run(&[&["simulate", "-o", "json"], &CAPACITY[..], flags].concat());
    for (flags, expected) in [
        (&["feb.txt", "jan.txt"][..], json!({"geo": 3})),
        (&["physics.csv", "biology.csv", "--queue-from-file-name"], json!({"biology": 2, "physics": 1})),
        (&["physics.csv", "jan.txt", "--queue=lab"], json!({"lab": 2})),
    ] {
        assert_eq!(hours(&simulate(flags).json(), GPU), expected, "{flags:?}");
    }
    let ran = simulate(&["physics.csv", "biology.csv"]);
    says(&ran.stderr(), &["biology.csv has no column for queue", "physics.csv line 3: \"soon\""]);
    assert_eq!(hours(&ran.json(), GPU), json!({"none": 3}));
    simulate(&["physics.csv", "queues.yaml"]).fails_with(&["queues.yaml is not a trace", "-f"]);
}

#[test]
fn a_missing_cell_and_an_unknown_amount_are_named() {
    let text = format!("submit,duration,cpu,gpu,queue\n{T0},1h,NaN,1,a\n{T0},1h,1,2\n");
    let ran = run("t.csv", text, &["--capacity=cpu=8,gpu=8"]);
    says(&ran.stderr(), &["counts as 0 (in 1 of the rows, such as line 2)", "fewer cells than the header"]);
    assert_eq!(hours(&ran.json(), "gpu"), json!({"a": 1, "none": 2}));
}

#[test]
fn an_archive_is_named_as_one() {
    let mut tar = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    tar.write_all(&[&[0; 257][..], b"ustar", &[0; 250], CLEAN.as_bytes()].concat()).unwrap();
    run("t.tar.gz", tar.finish().unwrap(), &CAPACITY).fails_with(&["t.tar.gz: it is a tar archive"]);
    run("t.csv", b"PK\x03\x04\xff", &CAPACITY).fails_with(&["t.csv: it is a zip archive"]);
}

/// Each job of a history: its id, its state, and its eligibility, start and end in minutes after its submission.
fn recorded(text: &str) -> Result<Vec<String>, String> {
    let sandbox = Sandbox::new();
    let files = [sandbox.write("jobs.txt", text).path("jobs.txt")];
    let history = RecordedHistory::read(&files, &TraceOptions::default()).map_err(|error| error.to_string())?;
    let describe = |job: RecordedJob| {
        let minutes = [job.eligible, job.start, job.end]
            .map(|time| time.map_or("-".into(), |time| ((time - job.submit).0 / 60_000).to_string()));
        format!("{} {:?} {}", job.id.unwrap_or_default(), job.state, minutes.join(" "))
    };
    Ok(history.jobs.into_iter().map(describe).collect())
}

#[test]
fn a_history_has_each_attempt_with_its_recorded_times_and_outcome() {
    let sacct = "\
JobID|JobIDRaw|Cluster|Account|Submit|Eligible|Start|End|Elapsed|State|NodeList|NCPUS
5_1|6|x|a|@00:00|@00:10|@01:00|@02:00|01:00:00|PREEMPTED|n1|4
5_1|6|x|a|@02:00|@02:00|@03:00|Unknown|00:30:00|RUNNING|n1|4
6|6|y|a|@00:00|@00:00|@00:20|@00:20|00:00:00|CANCELLED by 1000|None assigned|4
7|7|x|a|@00:00|@00:00|Unknown|Unknown|00:00:00|PENDING|None assigned|4
7|7|x|a|@00:00|@00:00|@00:20|@00:20|00:00:00|FAILED|n1|4
8|8|x|a|@00:00|Unknown|Unknown|Unknown|00:00:00|PENDING|None assigned|4
9|9|x|a|@00:00|@00:00|@02:40|@02:10|00:30:00|TIMEOUT|n1|4
"
    .replace('@', "2026-01-01T");
    let expected = [
        "x-6 Preempted 10 60 120",
        "x-6 Unfinished 0 60 -",
        "y-6 Cancelled 0 - 20",
        "x-7 Failed 0 20 20",
        "x-8 Unfinished - - -",
        "x-9 TimedOut 0 160 190",
    ];
    assert_eq!(recorded(&sacct).unwrap(), expected);
    let swf = |wait: i32| format!("1 0 {wait} 3600 4 -1 -1 4 -1 -1 0 1 1 -1 -1 -1 -1 -1\n");
    let cancelled = "2 0 120 -1 -1 -1 -1 4 -1 -1 5 1 1 -1 -1 -1 -1 -1\n";
    assert_eq!(recorded(&(swf(60) + cancelled)).unwrap(), ["1 Failed - 1 61", "2 Cancelled - - 2"]);
    for text in [CLEAN, &swf(-1)] {
        says(&recorded(text).unwrap_err(), &["jobs.txt: it records no start times"]);
    }
}
