//! A hand-over as a shell script: what it would change as comments, and its patches as commands.

use anyhow::Result;

use super::layout::one_line;
use crate::{
    kube::{Direction, HandOver, PlayedUnder, QueuePatch},
    model::Event,
    render::{
        sentences,
        words::{count, some_of, usage},
    },
};

/// How many decisions or withheld Workloads are listed.
const MAX_LISTED: usize = 30;

/// `kubectl` are the words with which each command begins.
pub fn script(plan: &HandOver, direction: Direction, kubectl: &[String]) -> Result<String> {
    let comments = consequences(plan, direction);
    let mut lines: Vec<String> = comments.iter().map(|comment| format!("# {}", one_line(comment))).collect();
    for QueuePatch { queue, patch } in &plan.patches {
        let patch = patch.to_string();
        let own_words = ["patch", "clusterqueue", queue.as_str(), "--type", "merge", "--patch", &patch];
        lines.push(shlex::try_join(kubectl.iter().map(String::as_str).chain(own_words))?);
    }
    Ok(lines.join("\n"))
}

fn consequences(plan: &HandOver, direction: Direction) -> Vec<String> {
    let HandOver { root, queues, running, waiting, .. } = plan;
    let mut lines = vec![
        format!("The tree of {root} has {}: {}.", count(queues.len(), "ClusterQueue"), some_of(queues)),
        format!("Workloads that run, and go on running as they are: {running}. Workloads that wait: {waiting}."),
    ];
    let new_scheduler = match direction {
        Direction::ToFairlog => "fairlog",
        Direction::ToKueue => "Kueue",
    };
    if plan.patches.is_empty() {
        lines.push(format!("The tree is already {new_scheduler}'s, so there is nothing to patch."));
    }
    if direction == Direction::ToFairlog {
        lines.push(played_under(&plan.played_under));
        if plan.decisions.is_empty() {
            lines.push("fairlog would admit and preempt nothing at once.".into());
        }
        lines.extend(listed("fairlog would at once do this:", plan.decisions.iter().map(decision)));
        let withheld = plan.withheld.iter().map(|(workload, reason)| format!("{workload}, because {reason}"));
        lines.extend(listed("fairlog would not admit these:", withheld));
        lines.push("This knows only the history that the cluster's Workloads show. A daemon also has its log.".into());
    }
    lines.extend(plan.warnings.iter().map(|warning| format!("Warning: {warning}")));
    if !plan.patches.is_empty() {
        lines.push(
            match direction {
                Direction::ToFairlog => {
                    "Nothing has been changed. While `fairlog kube schedule` runs, hand the tree over with:"
                }
                Direction::ToKueue => "Nothing has been changed. Give the tree back to Kueue with:",
            }
            .into(),
        );
    }
    lines
}

fn played_under(played_under: &PlayedUnder) -> String {
    let which = match played_under {
        PlayedUnder::File => "the Configuration that was given with -f".into(),
        PlayedUnder::Daemons(address) => format!("the own Configuration of the daemon at {address}, and not Kueue's"),
        PlayedUnder::KueuesLikeDaemon(address) => {
            format!("Kueue's Configuration, which the daemon at {address} follows")
        }
        PlayedUnder::KueuesWithoutDaemon(cause) => {
            format!("Kueue's Configuration. If your daemon has its own, give --server or -f ({cause})")
        }
    };
    format!("This preview uses {which}.")
}

/// A decision that has not been taken yet, in words that can follow "fairlog would".
fn decision(event: &Event) -> String {
    match event {
        Event::WorkloadAdmitted { workload, admission, .. } => {
            format!("admit {workload} with {} in {}", usage(admission.usage()), admission.cluster_queue)
        }
        Event::WorkloadPreempted(preempted) => {
            format!("preempt {} to make room for {} ({})", preempted.workload, preempted.by, preempted.reason)
        }
        other => sentences::event(other),
    }
}

/// A heading with its items, or nothing if there are none.
fn listed(heading: &str, items: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let total = items.len();
    let mut lines = Vec::from_iter((total > 0).then(|| heading.to_owned()));
    lines.extend(items.take(MAX_LISTED).map(|item| format!("  {item}")));
    if total > MAX_LISTED {
        lines.push(format!("  and {} more", total - MAX_LISTED));
    }
    lines
}
