//! Backups, exports, noted heads and migrations.

use std::{fs, path::Path};

use fairlog::store::{
    Result, StoreError,
    migrations::{self, MigrationStep},
};
use serde_json::json;

use crate::support::*;

#[test]
fn a_backup_under_load_restores_with_its_tokens_and_an_export_has_none() {
    let (sandbox, other) = (Sandbox::new(), Sandbox::new());
    let daemon = sandbox.serve_with(&contended());
    let (viewer, mut before) = (daemon.named(json!({"name": "auditor", "role": "Viewer"})), Acknowledged::default());
    one_job(&daemon, "a/early", |it| _ = before.0.insert(it)).unwrap();
    let (backup, export) = (other.path("backup"), daemon.cli(&["export"]).ok());
    Acknowledged::default().until(daemon.api.clone(), 0, 100, || {
        says(&daemon.cli(&["backup", backup.to_str().unwrap()]).ok(), &["Saved and checked", "1 named token"]);
        drop(daemon);
    });
    let hash = blake3::hash(viewer.token.as_bytes()).to_string();
    assert!(export.contains("auditor") && !export.contains(&hash) && !export.contains(&viewer.token));

    let text = std::io::read_to_string(flate2::read::GzDecoder::new(fs::File::open(&backup).unwrap())).unwrap();
    other
        .write("raised", text.replacen("Viewer", "Admin", 1))
        .run(&["restore", "raised", "--data", "data"])
        .fails_with(&["checksum"]);
    other.run(&["restore", "backup", "--data", "data"]).ok();
    other.run(&["restore", "backup", "--data", "data"]).fails_with(&["is not empty"]);
    before.check(&other.serve(&[]).with_token(&viewer.token), "restored");
    other.write("export", export).run(&["restore", "export", "--data", "new"]).fails_with(&["use `fairlog import`"]);
}

#[test]
fn an_export_imports_to_the_same_state_and_head_and_a_changed_one_is_refused() {
    let (sandbox, other) = (Sandbox::new(), Sandbox::new());
    let answers = |daemon: Daemon<'_>| {
        (daemon.get("/v1/state"), daemon.get("/v1/state?at=200"), daemon.get("/v1/log")["chain"].take())
    };
    let expected = answers(sandbox.serve_past(&random::scenario(11, 200)));
    let export = sandbox.run(&["export", "--data", "data"]).ok();
    other
        .write("export", format!("\u{feff}{}\r\n", export.replace('\n', "\r\n")))
        .run(&["import", "export", "--data", "data"])
        .ok();
    assert!(answers(other.serve(&["--read-only"])) == expected);

    let lines: Vec<&str> = export.lines().collect();
    for (text, message) in [
        (export.replacen("\"priority\":0", "\"priority\":9", 1), "does not hash to the chain"),
        (lines[..50].join("\n"), "it is cut short"),
        ([&lines[..5], &lines[6..]].concat().join("\n"), "line 6: event"),
        (export.replacen("\"fairlog\":2", "\"fairlog\":99", 1), "it has format 99"),
        ("kind: Cohort".into(), "line 1"),
    ] {
        other.write("bad", text).run(&["import", "bad", "--data", "refused"]).fails_with(&["bad: ", message]);
        assert!(!other.path("refused").exists());
    }
}

#[test]
fn a_noted_head_proves_that_history_was_not_rewritten() {
    let (sandbox, forger) = (Sandbox::new(), Sandbox::new());
    let head = |daemon: &Api| {
        let log = daemon.get("/v1/log");
        format!("{}:{}", log["seq"], log["chain"].as_str().unwrap())
    };
    let daemon =
        sandbox.write("objects.json", contended().to_string()).serve(&["-f", "objects.json", "--seal-events", "16"]);
    let noted: Vec<String> =
        (0..20).map(|n| one_job(&daemon, &format!("a/w{n}"), drop).map(|()| head(&daemon)).unwrap()).collect();
    noted.iter().for_each(|head| says(&daemon.cli(&["verify", "--head", head]).ok(), &["grown from the noted head"]));
    daemon.cli(&["verify", "--head", "7"]).fails_with(&["SEQ:CHAIN"]);

    let forged = forger.serve_with(&contended());
    (0..10).for_each(|n| one_job(&forged, &format!("a/w{n}"), drop).unwrap());
    for (head, why) in [(&noted[3], "is not the one"), (&noted[19], "ends at event")] {
        let answer = forged.get(&format!("/v1/verify?head={head}"));
        assert_eq!(answer["verdict"], "Rewritten");
        says(answer["summary"].as_str().unwrap(), &[why]);
    }
}

#[test]
fn a_migration_that_is_cut_off_leaves_the_old_store_or_the_new() {
    fn rewrite(old: &Path, new: &Path) -> Result<()> {
        fs::create_dir(new.join("log")).unwrap();
        fs::write(new.join("log/new"), "").unwrap();
        fs::write(new.join("head"), fs::read_to_string(old.join("head")).unwrap() + "+").unwrap();
        Ok(())
    }
    let cut_off: MigrationStep = |old, new| rewrite(old, new).and(Err(StoreError::Missing(old.into())));
    let (sandbox, id) = (Sandbox::new(), uuid::Uuid::nil());
    let dir = sandbox.write("data/head", "1").write("data/log/old", "").write("data/store.json", "{}").path("data");
    let look = || (fs::read_to_string(dir.join("head")).unwrap(), dir.join("log/old").exists());

    assert!(migrations::run(&dir, 1, id, &[cut_off]).is_err() && migrations::finish(&dir).is_ok());
    assert_eq!(look(), ("1".into(), true));
    migrations::run(&dir, 1, id, &[rewrite, rewrite]).unwrap();
    assert_eq!(look(), ("1++".into(), false));
    migrations::run(&dir, 3, id, &[cut_off, cut_off]).unwrap();
    says(&fs::read_to_string(dir.join("store.json")).unwrap(), &["\"format\":3"]);

    // A crash after the commit, with the old folder gone and the new one not yet in its place.
    sandbox.write("data/migration/log/newest", "").write("data/migration/store.json", "done");
    fs::remove_dir_all(dir.join("log")).unwrap();
    migrations::finish(&dir).unwrap();
    let names: Vec<_> =
        contents(&dir).into_keys().map(|path| path.strip_prefix(&dir).unwrap().to_str().unwrap().to_owned()).collect();
    assert_eq!(names, ["head", "log/newest", "store.json"]);
}
