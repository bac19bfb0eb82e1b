//! The examples of `--help`, and `fairlog completions` and `man`.

use std::{fs, io, path::PathBuf};

use anyhow::{Context, Result};
use clap::{Args, Command};
use clap_complete::Shell;

use super::output::print;

/// Each example goes under the help of the command that its second word names.
const EXAMPLES: &[&str] = &[
    "fairlog init lab.yaml",
    "fairlog login student-1.yaml",
    "fairlog login --server https://gpu1:7420 --token-file token --ca-file cert.pem",
    "fairlog serve --data data -f cluster.yaml",
    "fairlog simulate jobs.csv --capacity nvidia.com/gpu=256",
    "fairlog load jobs.txt --data history --accounts shares.txt",
    "fairlog load february.txt --data history --from 2026-02-01 --to 2026-03-01",
    "fairlog apply -f cluster.yaml --dry-run",
    "fairlog run --gpus 2 -- python train.py",
    "fairlog run --gpus 1 --detach --name lr-3 --label sweep=lr -- python train.py --lr 3e-4",
    "fairlog run --gpus 1 --max-run-time 2h -- bash",
    "fairlog queue --watch",
    "fairlog logs -f lr-3",
    "fairlog cancel lr-3 lr-4",
    "fairlog cancel --label sweep=lr",
    "fairlog submit vision/train --queue main --request nvidia.com/gpu=4",
    "fairlog patch vision/train --priority 10",
    "fairlog boost vision/train --for 6h --reason 'the paper is due'",
    "fairlog drain gpu2 --from 2099-03-01T08:00:00Z",
    "fairlog get workloads --phase finished",
    "fairlog get clusterqueues -o yaml",
    "fairlog shares --from '7d ago'",
    "fairlog preemptions --from yesterday --queue vision",
    "fairlog events --follow --type WorkloadPreempted",
    "fairlog explain vision/train --at 'yesterday 03:12'",
    "fairlog diff --from '2h ago'",
    "fairlog audit --from '7d ago'",
    "fairlog usage --by namespace --per month",
    "fairlog report --data store --policy slurm --policy historical -o report.html",
    "fairlog whatif --from '7d ago' -f policy.yaml",
    "fairlog token create vision-ci --role submitter -n vision",
    "fairlog backup fairlog.backup",
    "fairlog completions bash",
    "fairlog man --dir ~/.local/share/man/man1",
];

/// Adds the examples to the help of each command that has any.
pub fn with_examples(root: Command) -> Command {
    root.mut_subcommands(|command| {
        let is_own = |example: &&&str| example.split(' ').nth(1) == Some(command.get_name());
        let lines: String = EXAMPLES.iter().filter(is_own).map(|example| format!("\n  {example}")).collect();
        if lines.is_empty() { command } else { command.after_help(format!("Examples:{lines}")) }
    })
}

/// The arguments of `fairlog completions`.
#[derive(Args)]
pub struct CompletionsCommand {
    /// The shell. For bash, put `source <(fairlog completions bash)` into ~/.bashrc
    shell: Shell,
}

impl CompletionsCommand {
    /// Prints the script.
    pub fn run(self, mut root: Command) -> Result<()> {
        // The generator panics if it cannot write, as when its reader has seen enough.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut root, "fairlog", &mut script);
        print(&String::from_utf8(script)?)
    }
}

/// The arguments of `fairlog man`.
#[derive(Args)]
pub struct ManCommand {
    /// Write a page for each command into this folder
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

impl ManCommand {
    /// Prints the main page, or writes all pages.
    pub fn run(self, root: Command) -> Result<()> {
        let Some(dir) = self.dir else { return Ok(clap_mangen::Man::new(root).render(&mut io::stdout())?) };
        let written = fs::create_dir_all(&dir).and_then(|()| clap_mangen::generate_to(root, &dir));
        written.with_context(|| dir.display().to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::command_line;

    fn without_text(command: &Command) -> Vec<String> {
        let bare = command.get_arguments().filter(|argument| argument.get_help().is_none() && !argument.is_hide_set());
        let own = bare.map(|argument| format!("{} {}", command.get_name(), argument.get_id()));
        own.chain(command.get_subcommands().flat_map(without_text)).collect()
    }

    #[test]
    fn every_flag_has_a_text() {
        assert_eq!(without_text(&command_line()), Vec::<String>::new());
    }

    #[test]
    fn every_example_parses() {
        for example in EXAMPLES {
            if let Err(error) = command_line().try_get_matches_from(shlex::split(example).unwrap()) {
                panic!("{example}: {error}");
            }
        }
    }
}
