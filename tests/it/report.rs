//! `fairlog report`, and the report and the CSV of `fairlog simulate`.

use std::{collections::HashMap, fs};

use serde_json::{Value, json};

use crate::support::*;

/// physics holds all four GPUs for ten hours. After one hour, biology asks for two of them for an hour.
fn one_team_blocks_another() -> Value {
    json!({"steps": [
        {"at": "0s", "apply": lab(4, &[("physics", 0), ("biology", 0)], &[]), "submit": [job("physics/long", 4, json!({"runFor": "10h"}))]},
        {"at": "1h", "submit": [job("biology/short", 2, json!({"runFor": "1h"}))]},
    ]})
}

/// That scenario and its store `data`, with a policy that shares fairly and one that leaves too few GPUs for physics.
fn sandbox_with_store() -> Sandbox {
    let sandbox = Sandbox::new();
    let small = kueue("Cohort", "lab", json!({"resourceGroups": gpus(&[("a100", 2)])}));
    sandbox
        .write("scenario.json", one_team_blocks_another().to_string())
        .write("fair.json", fair().to_string())
        .write("small.json", small.to_string());
    sandbox.run(&["simulate", "scenario.json", "--data", "data"]).ok();
    sandbox
}

/// The text of `report.html` without its style and its tags. The cells of a row are divided by `|`.
fn report_text(sandbox: &Sandbox) -> String {
    let html = fs::read_to_string(sandbox.path("report.html")).unwrap();
    let body = html.split_once("<body>").unwrap().1.replace("</td>", "|").replace("</th>", "|").replace("<tr>", "\n");
    body.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text)).collect()
}

#[test]
fn a_report_says_who_got_what_against_their_due_who_waited_and_what_a_policy_would_change() {
    let sandbox = sandbox_with_store();
    sandbox.run(&["report", "--data", "data", "--policy", "fair.json"]).ok();
    let text = report_text(&sandbox);
    says(
        &text,
        &[
            "The figures come from a simulation",
            "2 queues used 42 GPU-hours, which is 95.5% of the capacity",
            "50.0% of the GPU-hours were not where a fair split would have put them",
            "below its due: biology (got 0, due 18)",
            "above its due: physics (got 36, due 18)",
            "the longest waits were in biology (9h, from 1 start)",
            "No job was preempted",
            "the number of preemptions from 0 to 1",
            "The queue biology would gain most: its 95% mark would go from 9h to 0s",
            "Whole cluster|the log (simulated)|fair (simulated)|",
            "Unsaved GPU-hours|0|4|",
            "Under fair, the Configuration sets fairSharing",
        ],
    );
    assert!(!text.contains("actual") && !text.contains("Read this first"), "{text}");

    // A daemon gives the same figures, which are those of `usage` and `whatif`.
    let daemon = sandbox.serve(&["--read-only"]);
    daemon.cli(&["report", "--policy", "fair.json"]).ok();
    let from_daemon = report_text(&sandbox);
    let what_if = daemon.cli(&["whatif", "--policy", "fair.json", "-o", "json"]).json();
    assert_eq!(what_if["actual"]["name"], "simulated");
    let usage = daemon.get("/v1/usage");
    assert_eq!(each(&usage["items"], "workloads"), json!([1, 1]));
    for item in usage["items"].as_array().unwrap() {
        let (queue, gpu) = (item["group"]["queue"].as_str().unwrap(), &item["resources"][GPU]);
        let under_policy = &what_if["policies"][0]["queues"][queue]["resourceHours"][GPU];
        let rows = [
            format!("\n{queue}|1|0|{}|", gpu["usedHours"]),
            format!("%|{}|{}|", gpu["contested"]["gotHours"], gpu["contested"]["dueHours"]),
            format!("\n{queue}|{}|{under_policy}|", gpu["usedHours"]),
        ];
        for report in [&text, &from_daemon] {
            says(report, &rows.each_ref().map(String::as_str));
        }
    }
}

#[test]
fn a_report_of_a_loaded_history_keeps_the_record_apart_from_the_replay_and_says_how_well_they_agree() {
    let sandbox = Sandbox::new();
    // The second job waited for three hours, although there was room after one.
    sandbox.write(
        "jobs.txt",
        "JobID|Account|User|Submit|Start|End|State|NCPUS\n\
         1|physics|user-1|2026-01-05T08:00:00|2026-01-05T08:00:00|2026-01-05T09:00:00|COMPLETED|4\n\
         2|biology|user-2|2026-01-05T08:00:01|2026-01-05T11:00:01|2026-01-05T12:00:01|FAILED|4\n",
    );
    sandbox.run(&["load", "jobs.txt", "--data", "data"]).ok();
    sandbox.run(&["report", "--data", "data", "--policy", "fifo"]).ok();
    says(
        &report_text(&sandbox),
        &[
            "The longest wait was 3h",
            "The split gives every queue the same weight",
            "agrees with the record in 50.0% of the first waits and 100.0% of the CPU-hours",
            "are no forecast for this cluster",
            "Whole cluster|observed|unchanged (simulated)|fifo (simulated)|",
            "95% of waits within|3h|59m59s|59m59s|",
            "The policy fifo is first come, first served",
        ],
    );
}

#[test]
fn jobs_that_never_ran_under_a_policy_come_before_every_finding() {
    let sandbox = sandbox_with_store();
    for command in [
        &["report", "--data", "data", "--policy", "small.json"][..],
        &["simulate", "scenario.json", "--policy", "fair.json", "--policy", "small.json", "--report", "report.html"],
    ] {
        sandbox.run(command).ok();
        let text = report_text(&sandbox);
        let warnings = text.split_once("Findings").unwrap().0;
        says(warnings, &["In small (simulated): 1 job can never run", "physics/long", "Only 1 job started"]);
    }
}

#[test]
fn names_stay_text_in_a_report_that_loads_nothing() {
    let sandbox = sandbox_with_store();
    sandbox.write("<b>fair.json", fair().to_string());
    sandbox.run(&["report", "--data", "data", "--policy", "<b>fair.json", "--title", "R&D <script>"]).ok();
    let html = fs::read_to_string(sandbox.path("report.html")).unwrap();
    says(&html, &["<h1>R&amp;D &lt;script&gt;</h1>", "&lt;b&gt;fair (simulated)"]);
    for outside in ["<script", "<b>", "<link", "src=", "href=", "url(", "@import"] {
        assert!(!html.contains(outside), "{outside}");
    }
}

#[test]
fn a_report_of_300_queues_lists_them_all_and_says_where_a_chart_does_not() {
    let rows: String = (1..=300).map(|team| format!("2026-01-05 08:00:00,600,team-{team},1\n")).collect();
    let sandbox = Sandbox::new();
    sandbox.write("jobs.csv", format!("submit,duration,queue,cpu\n{rows}"));
    sandbox.run(&["simulate", "jobs.csv", "--capacity", "cpu=100", "--data", "data"]).ok();
    sandbox.run(&["report", "--data", "data"]).ok();
    let text = report_text(&sandbox);
    says(&text, &["300 queues used 50 CPU-hours", "the 10 queues that waited longest, of 300"]);
    assert_eq!(text.matches("\nteam-").count(), 2 * 300);
}

#[test]
fn an_empty_store_has_a_report_and_a_refused_report_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.serve(&[]).terminate();
    sandbox.write("fair.json", fair().to_string());
    sandbox.run(&["report", "--data", "data", "--policy", "fair.json"]).ok();
    let before = report_text(&sandbox);
    says(&before, &["fairlog's own decisions", "No job was submitted"]);

    let report = |flags: &[&str]| sandbox.run(&[&["report", "--data", "data"], flags].concat());
    report(&["--resource", "cpu"]).fails_with(&["the span has no cpu"]);
    report(&["-o", "fair.json"]).fails_with(&["must end in .html"]);
    report(&["-o", "missing/report.html"]).fails_with(&["there is no folder missing"]);
    assert_eq!(report_text(&sandbox), before);
}

#[test]
fn a_simulation_as_csv_has_each_queue_under_each_policy_and_no_formula() {
    let sandbox = sandbox_with_store();
    sandbox.write("=fair.json", fair().to_string());
    let ran =
        sandbox.run(&["simulate", "scenario.json", "--policy", "=fair.json", "--policy", "small.json", "-o", "csv"]);
    let output = ran.ok();
    let rows = csv::Reader::from_reader(output.as_bytes()).into_deserialize();
    let cells = |row: csv::Result<_>| {
        let row: HashMap<String, String> = row.unwrap();
        ["policy", "queue", "usedHours", "preemptions", "stillWaiting"].map(|column| row[column].as_str()).join(" ")
    };
    assert_eq!(
        Vec::from_iter(rows.map(cells)),
        [
            "'=fair biology 2 0 0",
            "'=fair physics 40 1 0",
            "'=fair (all) 42 1 0",
            "small biology 2 0 0",
            "small physics 0 0 1",
            "small (all) 2 0 1",
        ]
    );
    says(&ran.stderr(), &["Under small, 1 workload can never be admitted"]);
    sandbox.run(&["simulate", "scenario.json", "--steps", "-o", "csv"]).fails_with(&["-o csv is for the summary"]);
}
