//! Finds the column that holds each field of a job, by `--map` or by the format's defaults.

use std::{collections::BTreeSet, str::FromStr};

use csv::StringRecord;

use super::TraceFormat;
use crate::model::{Invalid, ResourceName, closest, quoted};

/// The fields of a job other than its resources.
const FIELDS: [&str; 6] = ["submit", "duration", "queue", "name", "priority", "maxRunTime"];
const MAX_COLUMNS_IN_ERROR: usize = 40;

/// One `--map FIELD=COLUMN`, where the field may also be a resource.
///
/// A column is a name or a number from 1. It may end in `:KEY`, to pick one entry of a Slurm TRES list.
#[derive(Debug, Clone)]
pub struct ColumnMapping {
    field: String,
    column: String,
}

impl FromStr for ColumnMapping {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let Some((field, column)) = text.split_once('=').filter(|(_, column)| !column.trim().is_empty()) else {
            return Err(Invalid(format!("{} is not FIELD=COLUMN; write it like submit=timestamp", quoted(text))));
        };
        let field = field.trim();
        let field = FIELDS.into_iter().find(|known| known.eq_ignore_ascii_case(field)).unwrap_or(field);
        // The names of the fields are valid as resource names too.
        field.parse::<ResourceName>()?;
        Ok(Self { field: field.into(), column: column.trim().into() })
    }
}

/// The index of each field's column.
#[derive(Debug)]
pub(super) struct ColumnLayout {
    pub submit: usize,
    pub duration: DurationColumns,
    pub queue: Option<usize>,
    pub name: Option<usize>,
    pub priority: Option<usize>,
    pub max_run_time: Option<usize>,
    /// `sacct`'s job id, which tells job steps from jobs.
    pub job_id: Option<usize>,
    /// The columns that may hold each resource's amount. In each row, the first that has a value counts.
    pub resources: Vec<(ResourceName, Vec<AmountColumn>)>,
}

/// Where a job's running time comes from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum DurationColumns {
    Elapsed(usize),
    Between { start: usize, end: usize },
}

/// A column that holds the amount of a resource.
#[derive(Debug)]
pub(super) struct AmountColumn {
    pub index: usize,
    /// The entry to take if the cell is a TRES list.
    pub tres_key: String,
}

impl ColumnLayout {
    /// Finds the fields in a header, and the `covered` resources, which are those that have quota.
    pub fn find(
        header: &StringRecord,
        format: TraceFormat,
        mappings: &[ColumnMapping],
        covered: &BTreeSet<ResourceName>,
    ) -> Result<Self, Invalid> {
        let finder = ColumnFinder { header, format, mappings };
        let submit = finder.field("submit")?.ok_or_else(|| finder.missing_field("submit"))?;
        let duration = finder.duration()?;
        let queue = finder.field("queue")?;
        if queue.is_none() && format == TraceFormat::Csv {
            return Err(finder.missing_field("queue"));
        }
        check_mapped_fields(mappings, covered)?;
        let resources = finder.resources(covered)?;
        let job_id = if format == TraceFormat::Sacct { finder.default_columns("name").next() } else { None };
        let name = finder.field("name")?;
        let priority = finder.field("priority")?;
        let max_run_time = finder.field("maxRunTime")?;
        Ok(Self { submit, duration, queue, name, priority, max_run_time, job_id, resources })
    }
}

/// Looks columns up in one header.
struct ColumnFinder<'a> {
    header: &'a StringRecord,
    format: TraceFormat,
    mappings: &'a [ColumnMapping],
}

impl ColumnFinder<'_> {
    /// The column that `--map` gives for a field, or else the first of the format's defaults that exists.
    fn field(&self, field: &str) -> Result<Option<usize>, Invalid> {
        match self.mapped_column(field) {
            Some(column) => self.require(field, column).map(Some),
            None => Ok(self.default_columns(field).next()),
        }
    }

    fn duration(&self) -> Result<DurationColumns, Invalid> {
        if let Some(column) = self.field("duration")? {
            return Ok(DurationColumns::Elapsed(column));
        }
        match (self.position("start"), self.position("end")) {
            (Some(start), Some(end)) => Ok(DurationColumns::Between { start, end }),
            _ => Err(self.missing_field("duration")),
        }
    }

    /// The covered resources that have columns. At least one must.
    fn resources(&self, covered: &BTreeSet<ResourceName>) -> Result<Vec<(ResourceName, Vec<AmountColumn>)>, Invalid> {
        let mut resources = Vec::new();
        for resource in covered {
            let columns = self.amount_columns(resource.as_str())?;
            if !columns.is_empty() {
                resources.push((resource.clone(), columns));
            }
        }
        if resources.is_empty() {
            let names: Vec<&str> = covered.iter().map(ResourceName::as_str).collect();
            return Err(self.missing_field(&names.join(" or ")));
        }
        Ok(resources)
    }

    fn amount_columns(&self, resource: &str) -> Result<Vec<AmountColumn>, Invalid> {
        let default_key = default_tres_key(resource);
        if let Some(mapped) = self.mapped_column(resource) {
            // A colon may also be part of a column's own name.
            let (column, key) = match mapped.split_once(':') {
                Some(column_and_key) if self.position(mapped).is_none() => column_and_key,
                _ => (mapped, default_key),
            };
            return Ok(vec![AmountColumn { index: self.require(resource, column)?, tres_key: key.into() }]);
        }
        let namesake = if self.format == TraceFormat::Csv { self.position(resource) } else { None };
        let indexes = self.default_columns(resource).chain(namesake);
        Ok(indexes.map(|index| AmountColumn { index, tres_key: default_key.into() }).collect())
    }

    /// The column in the last `--map` for a field.
    fn mapped_column(&self, field: &str) -> Option<&str> {
        self.mappings.iter().rfind(|mapping| mapping.field == field).map(|mapping| mapping.column.as_str())
    }

    fn default_columns(&self, field: &str) -> impl Iterator<Item = usize> {
        default_column_names(self.format, field).iter().filter_map(|column| self.position(column))
    }

    /// Finds a column by its exact name, else by its name without case and punctuation, else by its number.
    fn position(&self, column: &str) -> Option<usize> {
        if let Some(index) = self.header.iter().position(|name| name == column) {
            return Some(index);
        }
        let wanted = normalize(column);
        if !wanted.is_empty()
            && let Some(index) = self.header.iter().position(|name| normalize(name) == wanted)
        {
            return Some(index);
        }
        let index = column.parse::<usize>().ok()?.checked_sub(1)?;
        (index < self.header.len()).then_some(index)
    }

    fn require(&self, field: &str, column: &str) -> Result<usize, Invalid> {
        self.position(column).ok_or_else(|| self.no_column(&format!("{} for {field}", quoted(column)), column))
    }

    fn missing_field(&self, field: &str) -> Invalid {
        self.no_column(&format!("for {field}"), field)
    }

    /// The error for a missing column, which suggests the name that is closest to `sought`.
    fn no_column(&self, description: &str, sought: &str) -> Invalid {
        let suggestion = closest(sought, self.header);
        let hint = suggestion.map(|name| format!(" (did you mean {}?)", quoted(name))).unwrap_or_default();
        let names = self.header.iter().take(MAX_COLUMNS_IN_ERROR).map(quoted).collect::<Vec<_>>().join(", ");
        let fix = "name columns with --map FIELD=COLUMN, and give --header NAMES if the file has no header";
        Invalid(format!("there is no column {description}{hint} among {names}; {fix}"))
    }
}

/// Refuses a `--map` that would have no effect.
fn check_mapped_fields(mappings: &[ColumnMapping], covered: &BTreeSet<ResourceName>) -> Result<(), Invalid> {
    for ColumnMapping { field, .. } in mappings {
        if FIELDS.contains(&field.as_str()) || covered.contains(field.as_str()) {
            continue;
        }
        let fix = match closest(field, FIELDS.into_iter().chain(covered.iter().map(ResourceName::as_str))) {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("add --capacity {field}=AMOUNT"),
        };
        return Err(Invalid(format!(
            "--map names {field}, which is not a field, nor a resource that has quota; {fix}"
        )));
    }
    Ok(())
}

fn normalize(column_name: &str) -> String {
    column_name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The columns in which a format usually has a field or a resource, best first.
fn default_column_names(format: TraceFormat, field: &str) -> &'static [&'static str] {
    match (format, field) {
        (TraceFormat::Sacct, "duration") => &["Elapsed", "ElapsedRaw"],
        (TraceFormat::Sacct, "queue") => &["Account", "Partition", "User"],
        (TraceFormat::Sacct, "name") => &["JobID", "JobIDRaw"],
        (TraceFormat::Sacct, "priority") => &[],
        (TraceFormat::Sacct, "maxRunTime") => &["Timelimit"],
        (TraceFormat::Sacct, "cpu") => &["NCPUS", "AllocCPUS", "AllocTRES", "ReqCPUS", "ReqTRES"],
        (TraceFormat::Sacct, _) if field == "memory" || field.ends_with("gpu") => &["AllocTRES", "ReqTRES"],
        (TraceFormat::Swf, "duration") => &["run"],
        (TraceFormat::Swf, "queue") => &["user"],
        (TraceFormat::Swf, "name") => &["job"],
        (TraceFormat::Swf, "cpu") => &["processors", "requestedProcessors"],
        (TraceFormat::Swf, "memory") => &[],
        (TraceFormat::Swf, "maxRunTime") => &["requestedTime"],
        (_, "submit") => &["submit"],
        (_, "duration") => &["duration"],
        (_, "queue") => &["queue"],
        (_, "name") => &["name"],
        (_, "priority") => &["priority"],
        (_, "maxRunTime") => &["maxRunTime"],
        _ => &[],
    }
}

/// Slurm's name for a resource in a TRES list.
fn default_tres_key(resource: &str) -> &str {
    match resource {
        "memory" => "mem",
        name if name.ends_with("gpu") => "gres/gpu",
        name => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The layout of a header, where only `gpu` has quota.
    fn layout(format: TraceFormat, header: &str, mappings: &[&str]) -> Result<ColumnLayout, Invalid> {
        let mappings: Vec<ColumnMapping> = mappings.iter().map(|text| text.parse().unwrap()).collect();
        ColumnLayout::find(&header.split(',').collect(), format, &mappings, &[ResourceName::trusted("gpu")].into())
    }

    fn gpu_columns(layout: &ColumnLayout) -> Vec<(usize, &str)> {
        layout.resources[0].1.iter().map(|column| (column.index, column.tres_key.as_str())).collect()
    }

    #[test]
    fn names_match_without_case_or_punctuation_and_start_and_end_replace_a_duration() {
        let layout = layout(TraceFormat::Csv, "Queue,SUB MIT,Start,End,G.P.U.", &[]).unwrap();
        assert_eq!((layout.queue, layout.submit), (Some(0), 1));
        assert_eq!(layout.duration, DurationColumns::Between { start: 2, end: 3 });
        assert_eq!(gpu_columns(&layout), [(4, "gres/gpu")]);
    }

    #[test]
    fn sacct_needs_no_mapping_and_prefers_what_was_allocated() {
        let layout = layout(TraceFormat::Sacct, "JobID,User,Account,Submit,Elapsed,ReqTRES,AllocTRES", &[]).unwrap();
        assert_eq!((layout.job_id, layout.name, layout.queue), (Some(0), Some(0), Some(2)));
        assert_eq!(gpu_columns(&layout), [(6, "gres/gpu"), (5, "gres/gpu")]);
    }

    #[test]
    fn the_last_mapping_picks_a_column_by_name_number_or_tres_key() {
        for (mapping, expected) in [
            ("gpu=tres", (3, "gres/gpu")),
            ("gpu=5", (4, "gres/gpu")),
            ("gpu=tres:x", (3, "x")),
            ("gpu=a:b", (4, "gres/gpu")),
        ] {
            let layout = layout(TraceFormat::Csv, "submit,duration,queue,tres,a:b", &["gpu=1", mapping]).unwrap();
            assert_eq!(gpu_columns(&layout), [expected], "{mapping}");
        }
    }

    #[test]
    fn an_error_says_which_column_or_field_is_wrong() {
        for (header, mapping, expected) in [
            ("submit,queue,gpu", "name=1", "there is no column for duration"),
            ("submit,duration,gpu", "name=1", "there is no column for queue"),
            ("submit,duration,queue", "name=1", "there is no column for gpu"),
            ("submit,duration,queue,gpu", "name=5", "for name"),
            ("submit,duration,queue,gpu", "priorty=1", "did you mean priority?"),
        ] {
            let Invalid(message) = layout(TraceFormat::Csv, header, &[mapping]).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}
