//! What each team got, beside what it pays for. `docs/usage.md` defines the figures.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    api::{page::RecordGap, time::When},
    model::{Figure, ResourceName},
};

/// The query of `GET /v1/usage`.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// The start of the span. By default it is the start of the log.
    pub from: Option<When>,
    /// The end of the span. By default it is now. What happens at exactly this time belongs to the next span.
    #[serde(alias = "at")]
    pub to: Option<When>,
    /// Any of `queue` (the default), `cohort`, `namespace`, `localQueue`, `flavor` and `label:KEY`, separated by commas.
    pub by: Option<String>,
    /// Also splits the rows by the calendar of the time zone.
    pub per: Option<Period>,
    /// Such as `Europe/Berlin`. It applies to times without an offset, to `per` and to the times shown.
    #[serde(alias = "tz")]
    pub time_zone: Option<String>,
    /// `csv` is the same as accepting `text/csv`.
    pub format: Option<UsageFormat>,
}

/// A unit of the calendar.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Period {
    /// From midnight to midnight.
    Day,
    /// From Monday to Monday.
    Week,
    /// From the first of one month to the first of the next.
    Month,
}

/// The form of a usage report.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum UsageFormat {
    /// The report as data.
    Json,
    /// A line for each row and resource, for a spreadsheet.
    Csv,
}

/// Who used how much in a span.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsageReport {
    /// The start of the span, in RFC 3339 with the offset of the time zone.
    pub from: String,
    /// The end of the span, in the same form.
    pub to: String,
    /// The time zone of all times in the report.
    pub time_zone: String,
    /// Who took the decisions of the span.
    #[serde(default)]
    pub source: RecordSource,
    /// The dimensions that rows are told apart by.
    pub by: Vec<String>,
    /// The rows, period by period.
    pub items: Vec<UsageItem>,
    /// The whole cluster over the whole span.
    pub total: UsageRow,
    /// Where the record of Kueue may be incomplete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<RecordGap>,
}

/// Who took the decisions of a span of the log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum RecordSource {
    /// A fairlog daemon, about real workloads.
    #[default]
    Actual,
    /// The cluster's own scheduler, such as Kueue or Slurm, apart from any queues that were handed over.
    Observed,
    /// `fairlog simulate` or `fairlog demo`, for the whole span or for its start.
    Simulated,
}

impl RecordSource {
    /// The word by which a table calls the record.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Actual => "actual",
            Self::Observed => "observed",
            Self::Simulated => "simulated",
        }
    }
}

/// One row of a report in one period.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct UsageItem {
    /// The start of the period.
    pub from: String,
    /// The end of the period.
    pub to: String,
    /// Whether a gap in the record touches the period.
    pub incomplete: bool,
    /// The row's figures.
    #[serde(flatten)]
    pub row: UsageRow,
}

/// The figures of one group of workloads, such as those of a queue.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsageRow {
    /// The row's value in each dimension. A value is empty where there is none, as for a missing label.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub group: BTreeMap<String, String>,
    /// How many workloads were submitted in the span. Like `finished` and `stillWaiting`, it is 0 in a row for one flavor.
    pub workloads: usize,
    /// How many workloads finished in the span.
    pub finished: usize,
    /// How many of those were stopped at their run-time limit.
    #[serde(default)]
    pub timed_out: usize,
    /// How often the row's workloads were preempted.
    pub preemptions: usize,
    /// Every wait that an admission in the span ended, whether it began with a submission or after an eviction.
    pub waits: DurationStats,
    /// Those of `waits` that began with a submission.
    pub first_waits: DurationStats,
    /// Those of `waits` that began after a preemption or another eviction.
    pub waits_after_eviction: DurationStats,
    /// The waits so far of the workloads that are Pending at the end of the span.
    pub still_waiting: DurationStats,
    /// The time from submission to finish of the workloads that ran to their end in the span. It is empty in a row for one flavor.
    pub turnaround: DurationStats,
    /// The hours of each resource.
    pub resources: BTreeMap<ResourceName, ResourceUsage>,
}

impl UsageRow {
    /// The hours that the row used of a resource.
    pub fn used_hours(&self, resource: &ResourceName) -> f64 {
        self.resources.get(resource).map_or(0.0, |used| used.used_hours.0)
    }
}

/// A summary of some lengths of time. Percentiles are by nearest rank.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct DurationStats {
    /// How many there are. Without any, the other figures are 0.
    pub count: usize,
    /// The 50th percentile.
    pub median_seconds: Figure,
    /// The 95th percentile.
    pub p95_seconds: Figure,
    /// The longest.
    pub longest_seconds: Figure,
}

/// The hours of one resource: cores, bytes or devices, multiplied by hours.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceUsage {
    /// What Admitted and Stopping workloads held.
    pub used_hours: Figure,
    /// The part of the used hours in which a workload only waited for Kueue's admission checks. Absent if there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved_hours: Option<Figure>,
    /// The nominal quota. Like the next two, it is absent where a row has no quota of its own.
    #[serde(default, deserialize_with = "present_figure", skip_serializing_if = "Option::is_none")]
    pub nominal_hours: Option<Figure>,
    /// Nominal quota that the row did not use itself.
    #[serde(default, deserialize_with = "present_figure", skip_serializing_if = "Option::is_none")]
    pub unused_hours: Option<Figure>,
    /// Use beyond the nominal quota.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub borrowed_hours: Option<Figure>,
    /// Use in runs that ended in preemption.
    pub preempted_hours: Figure,
    /// The unsaved work that the span's preemptions put at risk: each victim's unsaved time, times what it held.
    pub unsaved_hours: Figure,
    /// Work that had to be done again. It is known only where a simulation is told what a preemption costs, and else 0.
    pub lost_hours: Figure,
    /// The used hours divided by the nominal hours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub utilisation: Option<f64>,
    /// In the total, from 0 to 1. For one queue or cohort, from −1 (it got none of its due) to 1 (nothing was due).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fairness_error: Option<f64>,
    /// For one queue or cohort that competed with another: the two amounts that its fairness error compares.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contested: Option<ContestedHours>,
    /// The waits, by how much of the resource each workload got.
    pub waits_by_size: Vec<SizeWaits>,
}

/// The hours of one queue or cohort while it competed with another of the same cohort.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContestedHours {
    /// What it used.
    pub got_hours: Figure,
    /// What a fair split of the same total would have given it.
    pub due_hours: Figure,
}

/// Reads a field that is present. Its `null` is an unlimited figure, and not a missing one.
fn present_figure<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Figure>, D::Error> {
    Figure::deserialize(deserializer).map(Some)
}

/// The waits of the workloads of one class of size.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SizeWaits {
    /// The class has the workloads that got more than half of this amount, and at most this amount.
    pub up_to: Figure,
    /// Their waits.
    #[serde(flatten)]
    pub waits: DurationStats,
}
