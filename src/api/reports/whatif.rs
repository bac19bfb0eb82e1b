//! How a span went, or would have gone, under one policy or several.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::usage::UsageRow;
use crate::{
    api::{
        objects::ObjectAction,
        page::RecordGap,
        pools::{LevelOutcome, PoolOutcomes},
        time::LogPoint,
    },
    model::{Figures, ResourceName, Time, parse::Problem},
};

/// A span of the log, played again under other manifests.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WhatIfAnswer {
    /// The start of the span.
    pub from: LogPoint,
    /// The end of the span.
    pub to: LogPoint,
    /// What the log holds. Its `name` is `actual`, `observed` or `simulated`, by who took the decisions.
    pub actual: SimulationSummary,
    /// If Kueue took the decisions: how well fairlog's rules reproduce them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Baseline>,
    /// What would have happened under each policy.
    pub policies: Vec<PolicyOutcome>,
    /// How many workloads had timed out, or had not finished by the end of the log. Once started, they run to the end of the span.
    pub unknown_lengths: usize,
    /// What the changes say that fairlog does not honour.
    pub warnings: Vec<Problem>,
    /// Where the record of Kueue may be incomplete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<RecordGap>,
}

/// What would have happened under one policy.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PolicyOutcome {
    /// The policy's figures.
    #[serde(flatten)]
    pub summary: SimulationSummary,
    /// What the policy's manifests change at the start of the span, field by field.
    pub changes: Vec<ObjectAction>,
    /// How far the policy strayed from the log.
    #[serde(flatten)]
    pub divergence: Divergence,
}

/// How far a what-if strayed from the log.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Divergence {
    /// Whether the what-if gave exactly the events of the log.
    pub identical: bool,
    /// How many workloads were admitted or evicted otherwise than in the log.
    pub diverged_workloads: usize,
    /// When the first of those workloads fared differently.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_divergence: Option<Time>,
    /// Recorded inputs that undid a change, or that could not be played.
    pub notes: Vec<String>,
}

/// How one policy fared in a simulation or a what-if.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SimulationSummary {
    /// The policy's name.
    pub name: String,
    /// The start of the span.
    pub from: Time,
    /// The end of the span.
    pub to: Time,
    /// The figures of the whole cluster.
    #[serde(flatten)]
    pub total: SimulatedUsage,
    /// For each resource, what was used divided by all nominal quota.
    pub utilisation: BTreeMap<ResourceName, f64>,
    /// The figures of each ClusterQueue.
    pub queues: BTreeMap<String, SimulatedUsage>,
    /// The workloads that are still pending at the end, and that no waiting would admit.
    pub never_fit: Vec<ReasonCount>,
    /// By pool and level, what was wanted and got in the pools that had samples.
    #[schema(value_type = BTreeMap<String, BTreeMap<String, LevelOutcome>>)]
    pub pools: PoolOutcomes,
}

/// The figures of one queue, or of the whole cluster, under one policy.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SimulatedUsage {
    /// The used hours of each resource.
    pub resource_hours: Figures,
    /// All other figures, as in a usage report.
    #[serde(flatten)]
    pub usage: UsageRow,
}

impl From<UsageRow> for SimulatedUsage {
    fn from(usage: UsageRow) -> Self {
        let hours = usage.resources.iter().map(|(resource, used)| (resource.clone(), used.used_hours));
        Self { resource_hours: hours.collect(), usage }
    }
}

/// The workloads, or the rows of a trace, that share a reason.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ReasonCount {
    /// The reason in words.
    pub reason: String,
    /// How many share the reason.
    pub count: usize,
    /// The first few of them.
    pub examples: Vec<String>,
}

impl ReasonCount {
    const MAX_EXAMPLES: usize = 10;

    /// Counts cases, each of which is a reason and an example. The commonest reason comes first.
    pub fn tally(cases: impl IntoIterator<Item = (String, String)>) -> Vec<Self> {
        let mut by_reason = BTreeMap::<String, Self>::new();
        for (reason, example) in cases {
            let tally = by_reason.entry(reason).or_insert_with_key(|reason| Self {
                reason: reason.clone(),
                count: 0,
                examples: Vec::new(),
            });
            tally.count += 1;
            if tally.count <= Self::MAX_EXAMPLES {
                tally.examples.push(example);
            }
        }
        let mut tallies: Vec<Self> = by_reason.into_values().collect();
        tallies.sort_by_key(|tally| std::cmp::Reverse(tally.count));
        tallies
    }
}

/// A record of Kueue, played through fairlog's rules with no change. Its distance from the record is the model's error.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    /// The figures with no change.
    pub unchanged: SimulationSummary,
    /// How near those are to the record.
    pub agreement: Agreement,
    /// What the cluster uses, and the simulation leaves out.
    pub not_modelled: Vec<String>,
    /// Settings of the what-if that Kueue lacks.
    pub not_in_kueue: BTreeSet<String>,
}

/// How near a simulation is to a record of Kueue. Each figure is from 0 to 1.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Agreement {
    /// Of the workloads that first started in either, the part whose waits differ by at most 5s or a tenth.
    pub waits: Option<f64>,
    /// For each resource, the sum of the lesser of each queue's two figures, divided by the sum of the greater.
    pub hours: BTreeMap<ResourceName, f64>,
}
