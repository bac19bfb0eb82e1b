//! The layering that `docs/architecture.md` describes.

use std::path::PathBuf;

use crate::support::{contents, project};

/// The modules in the order of the page's table, the highest first.
fn layers() -> Vec<String> {
    let page = std::fs::read_to_string(project("docs/architecture.md")).unwrap();
    let rows = page.lines().skip_while(|line| *line != "| module | job |").skip(2);
    rows.map_while(|row| row.split('`').nth(1)).map(str::to_owned).collect()
}

/// Each source file of a module, without its comments and its unit tests.
fn sources(module: &str) -> Vec<(PathBuf, String)> {
    let mut sources = Vec::new();
    for (path, bytes) in contents(&project("src").join(module)) {
        if path.extension().is_some_and(|extension| extension == "rs") && !path.ends_with("tests.rs") {
            let text = String::from_utf8(bytes).unwrap();
            let lines = text.lines().take_while(|line| *line != "mod tests {");
            let code: Vec<&str> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
            sources.push((path, code.join("\n")));
        }
    }
    sources
}

/// The first name of every path that begins with `crate::`.
fn modules_used(code: &str) -> Vec<&str> {
    let mut modules = Vec::new();
    let first_name = |path: &'_ str| path.trim_start().find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(0);
    for rest in code.split("crate::").skip(1) {
        if !rest.starts_with('{') {
            modules.push(&rest[..first_name(rest)]);
            continue;
        }
        let mut depth = 0;
        for (index, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            if depth == 0 {
                break;
            }
            if depth == 1 && matches!(character, '{' | ',') {
                let path = rest[index + 1..].trim_start();
                modules.push(&path[..first_name(path)]);
            }
        }
    }
    modules
}

#[test]
fn every_module_is_in_the_table_and_imports_only_those_below_it() {
    let layers = layers();
    let folders = std::fs::read_dir(project("src")).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(folders.filter(|path| path.is_dir()).count(), layers.len());
    for (index, module) in layers.iter().enumerate() {
        for (path, code) in sources(module) {
            for used in modules_used(&code) {
                assert!(!layers[..index].iter().any(|higher| higher == used), "{} imports {used}", path.display());
            }
        }
    }
}

#[test]
fn only_the_scheduler_reaches_into_the_quota_trees() {
    let internals = ["TreeState", "QueueState", "TreeUsage", "CellId", "NodeLocation", "ResourceVector", ".tree_state"];
    for module in layers().iter().take_while(|module| *module != "scheduler") {
        for (path, code) in sources(module) {
            for name in internals {
                assert!(!code.contains(name), "{} uses {name}; ask the state or the scheduler instead", path.display());
            }
        }
    }
}

#[test]
fn the_core_has_no_clock_no_files_and_no_randomness() {
    for module in layers().iter().skip_while(|module| *module != "engine") {
        for (path, code) in sources(module) {
            for name in
                ["::now()", "std::fs", "std::thread", "std::env", "fastrand", "new_v4", ".powf(", ".exp(", ".ln("]
            {
                assert!(!code.contains(name), "{} uses {name}", path.display());
            }
        }
    }
}
