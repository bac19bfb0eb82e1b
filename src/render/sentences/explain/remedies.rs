//! The changes that would admit a waiting workload, in words.

use crate::{
    api::{Remedy, RemedyChange},
    render::{
        sentences::AddSentences,
        words::{count, listed},
    },
};

impl AddSentences for Remedy {
    fn add_sentences(&mut self) {
        self.summary = match &self.change {
            RemedyChange::Activate => "it were active".into(),
            RemedyChange::Priority(priority) => format!("its priority were {priority}"),
            RemedyChange::FewerPods { pod_set, lowers_min_count: true, from, to } => {
                format!("its pod set {pod_set} had a minCount of {to} in place of {from}")
            }
            RemedyChange::FewerPods { pod_set, lowers_min_count: false, from, to } => {
                format!("its pod set {pod_set} had {} in place of {from}", count(*to as usize, "pod"))
            }
            RemedyChange::MoreQuota { queue, flavor, increases } => format!(
                "the nominalQuota of {queue} on {flavor} were {}, up from {}",
                listed(increases.iter().map(|increase| format!("{} {}", increase.to, increase.resource))),
                listed(increases.iter().map(|increase| increase.from))
            ),
            RemedyChange::QueueSetting(queue, setting) => format!("{queue} had `{setting}`"),
            RemedyChange::ResumeLocalQueue(key) => format!("the stopPolicy of LocalQueue/{key} were None"),
        };
    }
}

/// A sentence for each remedy, or one that says that there is none.
pub(super) fn sentences(remedies: &[Remedy]) -> Vec<String> {
    if remedies.is_empty() {
        return vec!["No single change of count, quota or policy that was tried would admit it.".into()];
    }
    let sentence = |Remedy { summary, preempts, .. }: &Remedy| match preempts.len() {
        0 => format!("It would start if {summary}."),
        victims => format!("It would start if {summary}, at the cost of {}.", count(victims, "preemption")),
    };
    remedies.iter().map(sentence).collect()
}
