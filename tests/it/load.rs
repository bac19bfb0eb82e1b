//! `fairlog load`: a history as it was recorded, its set-up, and the built-in policies.

use serde_json::{Value, json};

use crate::support::{Daemon, Sandbox, contents, each, says};

const HEADER: &str = "JobID|Account|User|Partition|QOS|Submit|Eligible|Start|End|State|NCPUS";

/// A failure after a long wait, a dependency, a preemption with its second run, a time-out, and a job that never started.
const MARCH: &[&str] = &[
    "1|physics|user-1|batch|normal|02T08|02T08|02T18|02T19|FAILED|4",
    "2|physics|user-2|batch|normal|02T08|02T19|02T20|02T22|COMPLETED|2",
    "3|biology|user-3|long|scavenge|02T09|02T09|02T09|02T12|PREEMPTED|8",
    "3|biology|user-3|long|scavenge|02T12|02T13|02T17|02T21|COMPLETED|8",
    "4|biology|user-3|batch|urgent|02T12|02T12|02T12|02T14|TIMEOUT|1",
    "5|biology|user-3|batch|normal|02T10|02T10|None|02T23|CANCELLED by 7|6",
];

/// An export of some rows, in which `02T08` is 8:00 on 2 March.
fn sacct(rows: &[&str]) -> String {
    let cell = |cell: &str| match cell.as_bytes() {
        [b'0'..=b'9', _, b'T', _, _] => format!("2026-03-{cell}:00:00"),
        _ => cell.into(),
    };
    let lines = rows.iter().map(|row| row.split('|').map(cell).collect::<Vec<_>>().join("|"));
    [HEADER.into()].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}

fn load(sandbox: &Sandbox, rows: &[&str], flags: &[&str]) -> Value {
    sandbox.write("jobs.txt", sacct(rows));
    sandbox.run(&[&["load", "jobs.txt", "--data", "data", "-o", "json"], flags].concat()).json()
}

/// The CPU-hours and the longest wait in hours of each row of a usage report.
fn hours_and_waits(daemon: &Daemon<'_>, by: &str) -> Vec<(String, f64, f64)> {
    let report = daemon.get(&format!("/v1/usage?by={by}"));
    let row = |item: &Value| {
        let hours = item["resources"]["cpu"]["usedHours"].as_f64().unwrap_or_default();
        (item["group"][by].as_str().unwrap().into(), hours, item["waits"]["longestSeconds"].as_f64().unwrap() / 3600.0)
    };
    report["items"].as_array().unwrap().iter().map(row).collect()
}

fn rows(expected: &[(&str, f64, f64)]) -> Vec<(String, f64, f64)> {
    expected.iter().map(|(name, hours, wait)| (name.to_string(), *hours, *wait)).collect()
}

fn events(sandbox: &Sandbox) -> Value {
    sandbox.serve(&["--read-only"]).all("/v1/events?after=0", 1000).into()
}

#[test]
fn a_history_keeps_its_waits_outcomes_and_preemptions() {
    let sandbox = Sandbox::new();
    let loaded = load(&sandbox, MARCH, &[]);
    assert_eq!([&loaded["jobs"], &loaded["preemptions"], &loaded["requeues"]], [5, 1, 1]);
    assert_eq!(
        loaded["capacity"],
        json!([{"flavor": "pool", "resource": "cpu", "capacity": "12", "source": "Peak", "peak": "12"}])
    );
    says(&sandbox.run(&["verify", "--data", "data"]).ok(), &["The log is whole"]);

    let daemon = sandbox.serve(&["--read-only"]);
    assert_eq!(hours_and_waits(&daemon, "queue"), rows(&[("biology", 58.0, 4.0), ("physics", 8.0, 10.0)]));
    assert_eq!(hours_and_waits(&daemon, "localQueue")[2], ("physics/user-2".into(), 4.0, 1.0));
    assert_eq!(hours_and_waits(&daemon, "label:partition"), rows(&[("batch", 10.0, 10.0), ("long", 56.0, 4.0)]));
    says(&daemon.cli(&["explain", "physics/1"]).ok(), &["(Failed)", "a wait of 10h"]);
    says(&daemon.cli(&["explain", "biology/3"]).ok(), &["2 attempts", "the records do not say by whom"]);
    says(&daemon.cli(&["explain", "biology/4"]).ok(), &["(TimedOut)"]);
    says(&daemon.cli(&["audit"]).ok(), &["5 admissions and 1 preemption", "do not know of the nodes"]);
}

#[test]
fn a_loaded_history_takes_tokens_and_no_other_change() {
    let sandbox = Sandbox::new();
    load(&sandbox, MARCH, &[]);
    let log = events(&sandbox);
    let daemon = sandbox.serve(&[]);
    let create = |name: &str| daemon.cli(&["token", "create", name, "--role", "viewer", "-n", name]).ok();
    let (physics, biology) = (create("physics"), create("biology"));
    daemon.cli(&["token", "revoke", "biology"]).ok();
    daemon.with_token(biology.trim()).call("GET", "/v1/usage", "").refused(401, &[]);
    daemon.cli(&["drain", "pool"]).fails_with(&["only `fairlog load` can change"]);
    drop(daemon);
    assert_eq!(events(&sandbox), log);

    load(&sandbox, MARCH, &[]);
    let daemon = sandbox.serve(&[]);
    daemon.with_token(biology.trim()).call("GET", "/v1/usage", "").refused(401, &[]);
    let physics = daemon.with_token(physics.trim());
    assert_eq!(each(&physics.get("/v1/workloads?phase=Finished")["items"], "owner"), json!(["user-2", "user-1"]));
    physics.call("GET", "/v1/workloads/default/4/explain", "").refused(403, &[]);
    assert!(!physics.get("/v1/usage?by=label:user").to_string().contains("user-3"));
}

#[test]
fn a_job_is_found_by_its_id_alone_unless_two_accounts_have_that() {
    let sandbox = Sandbox::new();
    let reused = "1|biology|user-3|batch|normal|09T08|09T08|09T08|09T09|COMPLETED|1";
    let task = "7_2|biology|user-3|batch|normal|09T08|09T08|09T08|09T09|COMPLETED|1";
    load(&sandbox, &[MARCH, &[reused, task]].concat(), &[]);
    let daemon = sandbox.serve(&[]);
    says(&daemon.cli(&["explain", "4"]).ok(), &["biology/4 is Finished"]);
    daemon.cli(&["explain", "1"]).fails_with(&["check its namespace"]);
    daemon.cli(&["explain", "7_2"]).fails_with(&["did you mean 7-2?"]);
}

#[test]
fn a_resized_job_goes_on_in_the_same_attempt_also_across_loads() {
    let parts = [
        "1|physics|user-1|batch|normal|02T08|02T08|02T09|02T10|RESIZING|8",
        "1|physics|user-1|batch|normal|02T10|02T10|02T10|02T12|RESIZING|2",
        "1|physics|user-1|batch|normal|02T12|02T12|02T12|02T13|COMPLETED|4",
    ];
    let whole = Sandbox::new();
    assert_eq!(load(&whole, &parts, &[])["requeues"], 0);
    let daemon = whole.serve(&[]);
    assert_eq!(hours_and_waits(&daemon, "queue"), rows(&[("physics", 16.0, 1.0)]));
    assert_eq!(daemon.get("/v1/usage")["total"]["waits"]["count"], 1);
    says(&daemon.cli(&["explain", "physics/1"]).ok(), &["(Succeeded)", "after 1 attempt."]);
    drop(daemon);

    let running = "1|physics|user-1|batch|normal|02T12|02T12|02T12|Unknown|RUNNING|4";
    let halves = Sandbox::new();
    load(&halves, &[parts[0], parts[1], running], &[]);
    load(&halves, &parts[2..], &[]);
    assert_eq!(events(&halves), events(&whole));
}

#[test]
fn a_job_may_wait_or_run_while_the_clocks_go_back() {
    let sandbox = Sandbox::new();
    let lines = [
        "queue,submit,start,end,cpus",
        "runs,2026-10-25 02:50,2026-10-25 02:50,2026-10-25 02:20,2",
        "waits,2026-10-25 02:40,2026-10-25 02:10,2026-10-25 02:25,4",
    ];
    sandbox.write("jobs.csv", lines.join("\n"));
    sandbox.run(&["load", "jobs.csv", "--data", "data", "--time-zone", "Europe/Berlin"]).ok();
    assert_eq!(hours_and_waits(&sandbox.serve(&[]), "queue"), rows(&[("runs", 1.0, 0.0), ("waits", 1.0, 0.5)]));
}

#[test]
fn a_what_if_gives_each_job_the_time_that_it_had_and_no_more() {
    let sandbox = Sandbox::new();
    load(&sandbox, MARCH, &[]);
    let daemon = sandbox.serve(&["--read-only"]);
    let answer = daemon
        .cli(&["whatif", "--policy", "fifo", "--policy", "borrowing", "--weight", "physics=3", "-o", "json"])
        .json();
    assert_eq!(answer["actual"]["name"], "observed");
    for summary in [&answer["actual"], &answer["baseline"]["unchanged"], &answer["policies"][0], &answer["policies"][1]]
    {
        assert_eq!(summary["resourceHours"]["cpu"], 66, "{}", summary["name"]);
        assert_eq!(summary["finished"], 5, "{}", summary["name"]);
    }
    assert_eq!(answer["baseline"]["unchanged"]["queues"]["physics"]["waits"]["longestSeconds"], 0);
    says(&answer["baseline"]["notModelled"].to_string(), &["ended before they started (1)"]);
    says(&answer["policies"][0]["notes"].to_string(), &["the weights change no decision"]);
    let page = daemon.call("GET", "/whatif?policy=fifo", "");
    says(&page.text, &["admissionFairSharing", "The 95th percentile of the waits would have been"]);
    daemon.cli(&["whatif", "--weight", "physic=3"]).fails_with(&["physic is given a weight", "nearest are physics"]);
    daemon.cli(&["whatif", "--policy", "slrum"]).fails_with(&["slurm, fifo, borrowing, historical"]);
}

#[test]
fn two_overlapping_exports_give_the_log_of_one_in_either_order() {
    let whole = Sandbox::new();
    load(&whole, MARCH, &["--weight", "physics=3"]);
    let expected = events(&whole);
    let at_one_oclock = [
        "1|physics|user-1|batch|normal|02T08|02T08|Unknown|Unknown|PENDING|4",
        "2|physics|user-2|batch|normal|02T08|Unknown|Unknown|Unknown|PENDING|2",
        MARCH[2],
        "3|biology|user-3|long|scavenge|02T12|02T13|Unknown|Unknown|PENDING|8",
        "4|biology|user-3|batch|urgent|02T12|02T12|02T12|Unknown|RUNNING|1",
        "5|biology|user-3|batch|normal|02T10|02T10|Unknown|Unknown|PENDING|6",
    ];
    let later = [MARCH[0], MARCH[1], MARCH[3], MARCH[4], MARCH[5]];
    for (first, second) in [(&at_one_oclock[..], &later[..]), (&later, &at_one_oclock), (MARCH, MARCH)] {
        let sandbox = Sandbox::new();
        load(&sandbox, first, &["--weight", "physics=3"]);
        let token = std::fs::read(sandbox.path("data/token")).unwrap();
        assert_eq!(load(&sandbox, second, &[])["jobs"], 5);
        assert_eq!(events(&sandbox), expected);
        assert_eq!(std::fs::read(sandbox.path("data/token")).unwrap(), token);
    }
}

#[test]
fn a_job_that_crosses_the_window_counts_for_the_part_inside_and_keeps_its_wait() {
    let sandbox = Sandbox::new();
    let loaded = load(&sandbox, MARCH, &["--from", "2026-03-02T11:00", "--to", "2026-03-02T18:30"]);
    assert_eq!(loaded["unfinished"], 4);
    let usage = || hours_and_waits(&sandbox.serve(&["--read-only"]), "queue");
    assert_eq!(usage(), rows(&[("biology", 8.0 + 2.0 + 12.0, 4.0), ("physics", 2.0, 10.0)]));

    load(&sandbox, MARCH, &["--from", "2026-03-02T18:30", "--to", "2026-03-03"]);
    assert_eq!(usage(), rows(&[("biology", 8.0 + 2.0 + 32.0, 4.0), ("physics", 8.0, 10.0)]));
}

#[test]
fn an_unfinished_job_that_later_files_lack_ends_where_the_store_did() {
    let sandbox = Sandbox::new();
    load(&sandbox, &[MARCH[0], "7|physics|user-1|batch|normal|02T08|02T08|02T09|Unknown|RUNNING|1"], &[]);
    let loaded = load(&sandbox, &["8|physics|user-1|batch|normal|09T08|09T08|09T08|09T09|COMPLETED|1"], &[]);
    assert_eq!(loaded["forgottenJobs"], 1);
    assert_eq!(loaded["uncovered"], json!([["2026-03-02T19:00:00Z", "2026-03-09T08:00:00Z"]]));
    assert_eq!(
        hours_and_waits(&sandbox.serve(&["--read-only"]), "queue"),
        rows(&[("physics", 4.0 + 10.0 + 1.0, 10.0)])
    );
}

#[test]
fn a_failed_load_changes_nothing() {
    let sandbox = Sandbox::new();
    load(&sandbox, MARCH, &[]);
    sandbox.write("accounts.txt", "Parent - 'science'\n");
    let before = contents(&sandbox.path(""));
    for (flags, cause) in [
        (["--weight", "chemistry=2"], "chemistry is given a weight"),
        (["--accounts", "accounts.txt"], "accounts.txt: line 1: no earlier line lists the account"),
        (["--from", "2027-01-01"], "no job lies between"),
        (["--from", "1970-01-01"], "more than 30 years"),
    ] {
        for dir in ["data", "new"] {
            sandbox.run(&[&["load", "jobs.txt", "--data", dir], &flags[..]].concat()).fails_with(&[cause]);
            assert_eq!(contents(&sandbox.path("")), before, "{flags:?}");
        }
    }
    sandbox.run(&["simulate", "jobs.txt", "--data", "simulated"]).ok();
    sandbox.run(&["load", "jobs.txt", "--data", "simulated"]).fails_with(&["not a loaded history"]);
}

#[test]
fn sacctmgr_and_sshare_give_the_same_cohorts_and_weights() {
    let dump = "# Parent - 'root'\r\nCluster - 'c':Fairshare=1\r\nParent - 'root'\r\nUser - 'root':Fairshare=1\r\n\
        Account - 'science':Description='a:Fairshare=9':Fairshare=30\r\nParent - 'science'\r\n\
        Account - 'life':Fairshare=parent\r\nAccount - 'physics':FairShare=5\r\nParent - 'life'\r\nAccount - 'biology'\r\n\
        Parent - 'physics'\r\nUser - 'user-1':Partition='batch':Fairshare=4\r\nUser - 'user-2':Fairshare=parent\r\n";
    let shares = "Account|User|RawShares|NormShares\nroot|||0.0\n root|root|1|0.1\n science||30|0.9\n  life||parent|0.9\n   \
        biology||1|0.2\n  physics||5|0.8\n   physics|user-1|4|1.0\n   physics|user-2|parent|0.8\n";
    for accounts in [dump, shares] {
        let sandbox = Sandbox::new();
        load(sandbox.write("accounts.txt", accounts), MARCH, &["--accounts", "accounts.txt"]);
        let daemon = sandbox.serve(&["--read-only"]);
        let spec = |name: &str| daemon.get(&format!("/v1/objects/{name}"))["spec"].clone();
        for (name, field, parent, weight) in [
            ("Cohort/science", "parentName", "pool", "30"),
            ("ClusterQueue/physics", "cohortName", "science", "5"),
            ("ClusterQueue/biology", "cohortName", "science", "1"),
            ("LocalQueue/user-1?namespace=physics", "clusterQueue", "physics", "4"),
        ] {
            assert_eq!([&spec(name)[field], &spec(name)["fairSharing"]["weight"]], [parent, weight], "{name}");
        }
    }
}

#[test]
fn partitions_can_be_flavors_and_a_qos_a_priority() {
    let sandbox = Sandbox::new();
    let loaded = load(&sandbox, MARCH, &["--partitions-as-flavors", "--qos-priority", "urgent=100"]);
    assert_eq!(each(&loaded["capacity"], "capacity"), json!(["4", "8"]));
    let daemon = sandbox.serve(&["--read-only"]);
    assert_eq!(hours_and_waits(&daemon, "flavor"), rows(&[("batch", 10.0, 10.0), ("long", 56.0, 4.0)]));
    assert_eq!(daemon.get("/v1/workloads/biology/4")["priority"], 100);
    assert_eq!(daemon.post("/v1/whatif", "{}")["baseline"]["unchanged"]["resourceHours"]["cpu"], 66);
}

#[test]
fn a_simulation_takes_a_weight_as_a_flag_or_in_three_lines_and_a_policy_by_name() {
    let sandbox = Sandbox::new();
    let jobs = (0..8).map(|job| {
        format!(
            "{job}|{}|user-1|batch|normal|02T0{}|Unknown|02T08|02T12|COMPLETED|1",
            ["biology", "physics"][job / 4],
            job / 4
        )
    });
    let jobs: Vec<String> = jobs.collect();
    sandbox.write("jobs.txt", sacct(&Vec::from_iter(jobs.iter().map(String::as_str))));
    sandbox.write("weight.yaml", "apiVersion: kueue.x-k8s.io/v1beta2\nkind: ClusterQueue\nmetadata: {name: physics}\nspec: {fairSharing: {weight: 3}}");
    let simulate = |flags: &[&str]| sandbox.run(&[&["simulate", "jobs.txt", "-o", "json"], flags].concat());
    for flags in [["--weight", "physics=3"], ["-f", "weight.yaml"]] {
        let summary = simulate(&[&flags[..], &["--capacity", "cpu=4"]].concat()).json();
        assert_eq!([&summary["preemptions"], &summary["finished"]], [3, 8], "{flags:?}");
    }
    let compared =
        simulate(&["--capacity", "cpu=4", "--policy", "slurm", "--policy", "fifo", "--policy", "borrowing"]).json();
    assert_eq!(each(&compared["policies"], "preemptions"), json!([0, 0, 2]));
    says(&simulate(&[]).stderr(), &["the capacity is taken to be 8 cpu (the recorded peak)"]);
}

#[test]
fn an_swf_log_has_the_capacity_that_it_states() {
    let sandbox = Sandbox::new();
    sandbox.write("jobs.swf", "; MaxProcs: 64\n1 0 7200 3600 4 -1 -1 4 -1 -1 1 7 2 -1 -1 -1 -1 -1\n");
    says(&sandbox.run(&["load", "jobs.swf", "--data", "data"]).ok(), &["The capacity is 64 cpu, as the file states"]);
    let usage = hours_and_waits(&sandbox.serve(&["--read-only"]), "queue");
    assert_eq!((usage[0].1, usage[0].2), (4.0, 2.0));
}

#[test]
fn a_time_between_two_files_is_a_gap_until_a_file_covers_it() {
    let sandbox = Sandbox::new();
    let gaps = || sandbox.serve(&["--read-only"]).get("/v1/usage?from=2026-03-04&to=2026-03-19")["gaps"].take();
    load(&sandbox, MARCH, &[]);
    load(&sandbox, &["6|physics|user-1|batch|normal|20T08|20T08|20T08|20T09|COMPLETED|1"], &[]);
    load(&sandbox, &["7|physics|user-1|batch|normal|20T10|20T10|20T10|20T11|COMPLETED|1"], &[]);
    assert_eq!(
        (each(&gaps(), "from"), each(&gaps(), "to")),
        (json!(["2026-03-02T23:00:00Z"]), json!(["2026-03-20T08:00:00Z"]))
    );
    load(&sandbox, &["8|physics|user-1|batch|normal|03T08|03T08|03T08|20T00|COMPLETED|1"], &[]);
    assert_eq!(gaps().as_array().map_or(0, Vec::len), 0);
}

#[test]
fn a_flag_of_the_earlier_load_that_is_missing_is_named_and_nothing_changes() {
    let sandbox = Sandbox::new();
    load(&sandbox, MARCH, &["--time-zone", "Europe/Berlin", "--map", "memory=NCPUS:GiB"]);
    let before = contents(&sandbox.path("data"));
    let again = |flags: &[&str]| sandbox.run(&[&["load", "jobs.txt", "--data", "data"], flags].concat());
    again(&["--map", "memory=NCPUS:GiB"]).fails_with(&["--time-zone"]);
    again(&["--time-zone", "Europe/Berlin"]).fails_with(&["--map memory"]);
    assert_eq!(contents(&sandbox.path("data")), before);
}

#[test]
fn unfinished_jobs_count_for_their_elapsed_time_and_once_whatever_the_order_of_the_files() {
    let early = "JobID|Account|User|Submit|Eligible|Start|End|Elapsed|State|NCPUS
1|physics|user-1|2026-03-01T00:00:00|2026-03-01T00:00:00|2026-03-01T00:00:00|Unknown|05:00:00|RUNNING|2
2|biology|user-1|2026-03-01T00:00:00|2026-03-01T00:00:00|Unknown|Unknown|00:00:00|PENDING|1
3|biology|user-2|2026-03-01T00:00:00|Unknown|Unknown|Unknown|00:00:00|PENDING|1";
    let moved = ["2|physics|user-1|batch|normal|01T00|01T00|01T01|01T02|COMPLETED|1"];
    let sandbox = Sandbox::new();
    load(&sandbox, &moved, &[]);
    let loaded = sandbox.write("early.txt", early).run(&["load", "early.txt", "--data", "data", "-o", "json"]).json();
    assert_eq!(loaded["jobs"], 3);
    let daemon = sandbox.serve(&["--read-only"]);
    assert_eq!(daemon.get("/v1/usage")["total"]["resources"]["cpu"]["usedHours"], 11);
    assert!(!daemon.cli(&["whatif", "--policy", "fifo"]).ok().contains("never be admitted"));
}

#[test]
fn the_console_charts_the_shares_of_a_cluster_with_thousands_of_users() {
    let row = |n| format!("{n}|account-{}|user-{n}|batch|normal|02T08|02T08|02T08|02T12|COMPLETED|1", n % 200);
    let (sandbox, rows) = (Sandbox::new(), (0..2500).map(row).collect::<Vec<_>>());
    load(&sandbox, &rows.iter().map(String::as_str).collect::<Vec<_>>(), &[]);
    let daemon = sandbox.serve(&["--read-only"]);
    says(&daemon.call("GET", "/shares", "").text, &["The 7 that used most, of 200"]);
    assert_eq!(daemon.get("/v1/shares/history?localQueues=false")["localQueues"], json!([]));
}

#[test]
fn accounts_whose_names_are_alike_stay_apart_in_later_loads_and_keep_their_weights() {
    let job = |id: u32, account: &str| {
        format!("{id}|{account}|user-1|batch|normal|0{id}T08|0{id}T08|0{id}T08|0{id}T09|COMPLETED|{id}")
    };
    let hours = |sandbox: &Sandbox| hours_and_waits(&sandbox.serve(&["--read-only"]), "queue");
    let sandbox = Sandbox::new();
    for (id, account) in [(1, "a_b"), (2, "a-b"), (4, "A_B")] {
        load(&sandbox, &[&job(id, account)], &[]);
    }
    let loaded = hours(&sandbox);
    assert_eq!((loaded.len(), &*loaded[0].0, loaded[0].1, loaded[1].1), (2, "a-b", 5.0, 2.0));

    let sandbox = Sandbox::new();
    sandbox.write("shares.txt", "Account|User|RawShares\nroot||\n a_b||7\n a-b||3\n");
    load(&sandbox, &[&job(1, "a_b")], &["--accounts", "shares.txt"]);
    let (queue, ..) = hours(&sandbox).into_iter().find(|(_, hours, _)| *hours > 0.0).unwrap();
    let shares = sandbox.serve(&["--read-only"]).get(&format!("/v1/shares?node=ClusterQueue/{queue}"));
    assert_eq!(shares["items"][0]["weight"], 7);
}
