//! The manual: every snippet validates or runs as printed, and every link leads somewhere.

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use crate::support::{Sandbox, free_port, project};

/// A shell block that contains one of these texts is not run, because it needs what stands beside the text.
const NOT_RUN: &[(&str, &str)] = &[
    ("cargo ", "cargo"),
    (".ci/run", "root, and package registries"),
    ("sudo ", "root"),
    ("kubectl ", "a Kubernetes cluster"),
    ("fairlog kube ", "a Kubernetes cluster"),
    ("sacct ", "a Slurm cluster"),
    ("postgres://", "PostgreSQL"),
    ("scheduler.example", "openssl, and a host name that others can reach"),
    ("git ", "a git repository"),
    ("philly", "the Philly trace, which is a third-party file"),
];

/// Stands in for the `jobs.txt` that the manual exports from Slurm.
const SACCT_EXPORT: &str = "\
JobID|Account|User|Partition|Submit|Start|End|Elapsed|State|AllocTRES
101|physics|user-1|gpu|2026-01-05T08:00:00|2026-01-05T08:00:00|2026-01-05T12:00:00|04:00:00|COMPLETED|cpu=64,gres/gpu=256,mem=512G
101.batch|physics|||2026-01-05T08:00:00|2026-01-05T08:00:00|2026-01-05T12:00:00|04:00:00|COMPLETED|cpu=64,gres/gpu=256,mem=512G
102|biology|user-2|gpu|2026-01-05T09:00:00|2026-01-05T12:00:00|2026-01-05T13:00:00|01:00:00|FAILED|cpu=8,gres/gpu=8,mem=64G
";
/// Stands in for the manual's `shares.txt`.
const SSHARE_EXPORT: &str = "Account|User|RawShares\nroot||\n biology||1\n physics||2\n";

const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";

/// Begins each page's script. The script stops at the first failure, and ends the daemons that it has started.
const PREAMBLE: &str = r#"
set -euxo pipefail
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
await_daemon() {
  until curl -sf -o /dev/null "http://$FAIRLOG_SERVER/readyz"; do kill -0 $!; sleep 0.1; done
} 2>/dev/null
"#;

/// One Markdown file.
struct Page {
    path: PathBuf,
    /// The lines outside fenced blocks.
    prose: String,
    blocks: Vec<CodeBlock>,
}

struct CodeBlock {
    language: String,
    text: String,
    /// The file and the line of its opening fence.
    place: String,
}

impl Page {
    fn read(path: &Path) -> Self {
        let mut page = Self { path: path.into(), prose: String::new(), blocks: Vec::new() };
        let mut open: Option<CodeBlock> = None;
        for (index, line) in fs::read_to_string(path).unwrap().lines().enumerate() {
            if let Some(language) = line.trim_start().strip_prefix("```") {
                if let Some(block) = open.take() {
                    page.blocks.push(block);
                } else {
                    let place = format!("{}:{}", path.display(), index + 1);
                    open = Some(CodeBlock { language: language.into(), text: String::new(), place });
                }
                continue;
            }
            let text = open.as_mut().map_or(&mut page.prose, |block| &mut block.text);
            text.push_str(line);
            text.push('\n');
        }
        assert!(open.is_none(), "{} has a block that is never closed", path.display());
        page
    }

    fn blocks_in(&self, language: &str) -> impl Iterator<Item = &CodeBlock> {
        self.blocks.iter().filter(move |block| block.language == language)
    }

    /// The anchors that GitHub makes of the headings.
    fn anchors(&self) -> Vec<String> {
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        let anchor = |heading: &str| {
            let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            title.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).collect()
        };
        headings.map(anchor).collect()
    }
}

impl CodeBlock {
    fn can_run(&self) -> bool {
        NOT_RUN.iter().all(|(text, _need)| !self.text.contains(text))
    }

    /// The name in a first line such as `# lab.yaml`.
    fn file_name(&self) -> Option<&str> {
        self.text.lines().next()?.strip_prefix("# ").filter(|name| name.ends_with(".yaml"))
    }
}

fn manual() -> Vec<Page> {
    let mut paths = Vec::new();
    for folder in [project(""), project("docs")] {
        paths.extend(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    }
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.sort();
    paths.iter().map(|path| Page::read(path)).collect()
}

/// Splits shell text into simple commands, and those into words. It knows quotes and comments, and expands nothing.
fn shell_commands(text: &str) -> Vec<Vec<String>> {
    let text = text.replace("\\\n", " ") + "\n";
    let mut commands = Vec::new();
    let mut words = Vec::new();
    let mut word = String::new();
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '\'' | '"' => word.extend(letters.by_ref().take_while(|inner| *inner != letter)),
            '#' if word.is_empty() => while letters.next_if(|next| *next != '\n').is_some() {},
            ' ' | '\n' | '|' | '&' | ';' | '<' | '>' => {
                if !word.is_empty() {
                    words.push(std::mem::take(&mut word));
                }
                if letter != ' ' && !words.is_empty() {
                    commands.push(std::mem::take(&mut words));
                }
            }
            _ => word.push(letter),
        }
    }
    commands
}

/// The arguments that a command gives to fairlog, directly or through `kubectl exec` or `cargo run`.
fn fairlog_arguments(command: &[String]) -> Option<Vec<&str>> {
    let words: Vec<&str> = command.iter().map(String::as_str).skip_while(|word| word.contains('=')).collect();
    let after_dashes = || words.iter().copied().skip_while(|word| *word != "--").skip(1);
    match words[..] {
        ["fairlog", ref arguments @ ..] => Some(arguments.to_vec()),
        ["kubectl", "exec", ..] if after_dashes().next() == Some("fairlog") => Some(after_dashes().skip(1).collect()),
        ["cargo", "run", ..] if !words.contains(&"--example") => Some(after_dashes().collect()),
        _ => None,
    }
}

/// The page's runnable blocks as one script, in which each daemon gets a free port and is waited for.
fn script_of(page: &Page) -> String {
    let mut address = format!("127.0.0.1:{}", free_port());
    let mut script = format!("{PREAMBLE}export FAIRLOG_SERVER={address}\n");
    for block in page.blocks_in("sh").filter(|block| block.can_run()) {
        assert!(!block.text.contains("--listen"), "{}: the test chooses the address", block.place);
        for line in block.text.replace("\\\n", " ").lines() {
            if line.starts_with("fairlog serve") || line.starts_with("fairlog demo") {
                address = format!("127.0.0.1:{}", free_port());
                let command = line.split(['&', '#']).next().unwrap();
                script += &format!("export FAIRLOG_SERVER={address}\n{command} --listen {address} &\nawait_daemon\n");
            } else {
                script += &line.replace(DEFAULT_ADDRESS, &address);
                script.push('\n');
            }
        }
    }
    script
}

/// Runs a page's script in a folder that has the examples and the files that the page shows.
fn run_commands_of(page: &Page) {
    let sandbox = Sandbox::new();
    sandbox.write("jobs.txt", SACCT_EXPORT).write("shares.txt", SSHARE_EXPORT).write("script.sh", script_of(page));
    symlink(project("examples"), sandbox.path("examples")).unwrap();
    for block in page.blocks_in("yaml") {
        if let Some(name) = block.file_name() {
            sandbox.write(name, &block.text);
        }
    }
    let binaries = Path::new(env!("CARGO_BIN_EXE_fairlog")).parent().unwrap();
    let output = File::create(sandbox.path("output")).unwrap();
    let status = Command::new("bash")
        .arg("script.sh")
        .current_dir(sandbox.path(""))
        .env_clear()
        .env("HOME", sandbox.path(""))
        .env("TMPDIR", sandbox.path(""))
        .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))
        .stdin(Stdio::null())
        .stdout(output.try_clone().unwrap())
        .stderr(output)
        .status()
        .unwrap();
    assert!(status.success(), "{}:\n{}", page.path.display(), fs::read_to_string(sandbox.path("output")).unwrap());
}

#[test]
fn every_block_is_of_a_kind_that_is_checked() {
    for block in manual().iter().flat_map(|page| &page.blocks) {
        let is_checked = ["sh", "yaml", "console"].contains(&block.language.as_str());
        let looks_checkable = block.text.contains("apiVersion:")
            || block.text.lines().any(|line| line.starts_with("$ ") || line.starts_with("fairlog "));
        assert!(is_checked || !looks_checkable, "{}: mark this block as sh, yaml or console", block.place);
    }
}

#[test]
fn every_yaml_block_is_a_whole_manifest_scenario_or_submission() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.serve(&["-f", project("examples/cluster.yaml").to_str().unwrap()]);
    let mut checked = 0;
    for block in manual().iter().flat_map(|page| page.blocks_in("yaml")) {
        sandbox.write("block.yaml", &block.text);
        let has_field = |name: &str| block.text.lines().any(|line| line.starts_with(name));
        let ran = if has_field("steps:") {
            daemon.cli(&["simulate", "block.yaml"])
        } else if has_field("servers:") {
            daemon.cli(&["init", "block.yaml"])
        } else if has_field("podSets:") {
            daemon.cli(&["submit", "-f", "block.yaml"])
        } else {
            daemon.cli(&["validate", "-f", "block.yaml"])
        };
        assert!(ran.0.status.success() && !ran.stderr().contains("warning"), "{}: {}", block.place, ran.stderr());
        checked += 1;
    }
    assert!(checked > 0);
}

#[test]
fn the_shell_blocks_of_each_page_run_in_order() {
    let mut pages = manual();
    // That page has several users and hosts, and `lab.rs` runs it.
    pages.retain(|page| !page.path.ends_with("lab.md"));
    pages.retain(|page| page.blocks_in("sh").any(CodeBlock::can_run));
    assert!(!pages.is_empty());
    for page in &pages {
        run_commands_of(page);
    }
}

#[test]
fn the_fairlog_commands_of_blocks_that_cannot_run_here_still_parse() {
    let sandbox = Sandbox::new();
    let mut checked = 0;
    for block in manual().iter().flat_map(|page| page.blocks_in("sh")).filter(|block| !block.can_run()) {
        for command in shell_commands(&block.text) {
            let Some(mut arguments) = fairlog_arguments(&command) else { continue };
            // The arguments before `--help` are parsed, and nothing is carried out.
            let end = arguments.iter().position(|word| *word == "--").unwrap_or(arguments.len());
            arguments.insert(end, "--help");
            let ran = sandbox.run(&arguments);
            assert!(ran.0.status.success(), "{}: {arguments:?}: {}", block.place, ran.stderr());
            checked += 1;
        }
    }
    assert!(checked > 0);
}

#[test]
fn the_transcripts_are_what_the_demo_prints() {
    let sandbox = Sandbox::new();
    let mut daemon = sandbox.start(sandbox.command(&["demo"]));
    daemon.welcome();
    let is_time = |word: &str| word.trim_end_matches(',').parse::<jiff::Timestamp>().is_ok();
    let mut checked = 0;
    for block in manual().iter().flat_map(|page| page.blocks_in("console")) {
        let (prompt, shown) = block.text.split_once('\n').unwrap();
        let commands = shell_commands(prompt.strip_prefix("$ ").unwrap());
        let printed = daemon.cli(&fairlog_arguments(&commands[0]).unwrap()).ok();
        let mut rest = printed.split_whitespace();
        for word in shown.split_whitespace().filter(|word| *word != "..." && !is_time(word)) {
            assert!(rest.any(|real| real == word), "{}: {word:?} is not in its place in:\n{printed}", block.place);
        }
        checked += 1;
    }
    assert!(checked > 0);
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let mut checked = 0;
    let mut broken = Vec::new();
    for page in manual() {
        let links = page.prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let resolves =
                target.exists() && (anchor.is_empty() || Page::read(&target).anchors().contains(&anchor.into()));
            // The guide for contributors is checked only if it exists.
            if !resolves {
                broken.push(format!("{}: {link}", page.path.display()));
            }
            checked += 1;
        }
    }
    assert!(checked > 0);
    assert!(broken.is_empty(), "{broken:#?}");
}
