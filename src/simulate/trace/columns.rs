//! Finds the column that holds each field of a job, by `--map` or by the format's defaults.

use std::{collections::BTreeSet, str::FromStr};

use csv::StringRecord;

use super::{
    Purpose, QueueSource, TraceFormat, TraceOptions,
    default_columns::{default_column_names, default_tres_key, is_gpu},
    units::{Measure, Unit},
};
use crate::model::{Invalid, Millis, ResourceName, closest, quoted};

/// The fields of a job other than its resources.
const FIELDS: [&str; 15] = [
    "submit",
    "duration",
    "queue",
    "name",
    "priority",
    "maxRunTime",
    "id",
    "eligible",
    "start",
    "wait",
    "end",
    "state",
    "user",
    "partition",
    "qos",
];
/// Columns that may be meant as the queue, so that a file which has one is not put into a single queue unasked.
const LIKELY_QUEUES: [&str; 11] =
    ["team", "account", "group", "project", "tenant", "lab", "department", "namespace", "cluster", "vc", "user"];
/// The resource for the GPUs of a file that does not name their vendor.
const DEFAULT_GPU: &str = "nvidia.com/gpu";
const MAX_COLUMNS_IN_ERROR: usize = 40;

/// One `--map FIELD=COLUMN`, where the field may also be a resource.
///
/// A column is a name or a number from 1. It may end in `:UNIT`, or in `:KEY` to pick one entry of a Slurm TRES list.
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
    pub eligible: Option<usize>,
    pub start: Option<usize>,
    /// The time from submission to start, which stands in for `start`.
    pub wait: Option<DurationColumn>,
    pub end: Option<usize>,
    /// If there is none, there are `start` and `end`.
    pub duration: Option<DurationColumn>,
    pub state: Option<usize>,
    pub queue: Option<usize>,
    pub user: Option<usize>,
    pub partition: Option<usize>,
    pub qos: Option<usize>,
    pub id: Option<usize>,
    pub name: Option<usize>,
    pub priority: Option<usize>,
    pub max_run_time: Option<DurationColumn>,
    /// `sacct`'s job id, which tells the steps and the components of jobs from jobs.
    pub slurm_id: Option<usize>,
    pub job_name: Option<usize>,
    pub cluster: Option<usize>,
    pub node_list: Option<usize>,
    /// The columns that may hold each resource's amount, best first.
    pub resources: Vec<(ResourceName, Vec<AmountColumn>)>,
}

/// A column that holds a length of time.
#[derive(Debug, Clone, Copy)]
pub(super) struct DurationColumn {
    pub index: usize,
    /// The unit of a plain number.
    pub unit: Millis,
}

/// A column that holds the amount of a resource.
#[derive(Debug)]
pub(super) struct AmountColumn {
    pub index: usize,
    /// The entry to take if the cell is a TRES list.
    pub tres_key: String,
    /// Whether the cells are lists such as `gpu:p100:2`, as older versions of Slurm write them.
    pub is_gres: bool,
    /// The unit of a plain number, as the suffix of a quantity.
    pub suffix: Option<&'static str>,
    /// If the amount is for each processor, the columns that may hold their number.
    pub per_processor: Vec<usize>,
}

impl ColumnLayout {
    /// Finds the fields and the resources in a header.
    pub fn find(
        header: &StringRecord,
        format: TraceFormat,
        options: &TraceOptions,
        purpose: &Purpose,
    ) -> Result<Self, Invalid> {
        let finder = ColumnFinder { header, format, mappings: &options.map };
        let of_sacct = |name: &str| finder.position(name).filter(|_| format == TraceFormat::Sacct);
        let submit = finder.field("submit")?.ok_or_else(|| finder.missing_field("submit"))?;
        let (start, end) = (finder.field("start")?, finder.field("end")?);
        let has_both_ends = start.is_some() && end.is_some();
        let prefers_end = finder.mapped_column("end").is_some() && finder.mapped_column("duration").is_none();
        let duration = if has_both_ends && prefers_end { None } else { finder.duration("duration")? };
        if duration.is_none() && !has_both_ends {
            return Err(finder.missing_field("duration"));
        }
        let resources = match purpose {
            Purpose::Simulation(covered) => covered.clone(),
            Purpose::History => finder.recorded_resources(options),
        };
        check_mapped_fields(&options.map, &resources)?;
        Ok(Self {
            submit,
            eligible: finder.field("eligible")?,
            start,
            wait: finder.duration("wait")?,
            end,
            duration,
            state: finder.field("state")?,
            queue: if options.queue == QueueSource::Column { finder.queue()? } else { None },
            resources: finder.resources(&resources)?,
            user: finder.field("user")?,
            partition: finder.field("partition")?,
            qos: finder.field("qos")?,
            id: finder.field("id")?,
            name: finder.field("name")?,
            priority: finder.field("priority")?,
            max_run_time: finder.duration("maxRunTime")?,
            slurm_id: of_sacct("JobID").or_else(|| of_sacct("JobIDRaw")),
            job_name: of_sacct("JobName"),
            cluster: of_sacct("Cluster"),
            node_list: of_sacct("NodeList"),
        })
    }

    pub fn start_or_wait(&self) -> Option<usize> {
        self.start.or(self.wait.map(|column| column.index))
    }

    /// The columns that may hold numbers with a decimal mark.
    pub fn numeric(&self) -> Vec<usize> {
        let amounts = self.resources.iter().flat_map(|(_, columns)| columns).map(|column| column.index);
        let durations = [self.duration, self.wait].into_iter().flatten().map(|column| column.index);
        amounts.chain(durations).chain([self.submit]).collect()
    }

    /// The columns whose values become part of a job.
    pub fn used(&self) -> impl Iterator<Item = usize> {
        let times = [self.eligible, self.start, self.end, self.max_run_time.map(|column| column.index)];
        let names = [self.queue, self.user, self.partition, self.qos, self.id, self.name, self.cluster];
        let others = [self.state, self.priority, self.slurm_id];
        times.into_iter().chain(names).chain(others).flatten().chain(self.numeric())
    }

    /// The columns that tell when a job really ran and how it ended.
    pub fn outcomes(&self) -> Vec<usize> {
        [self.start_or_wait(), self.end, self.state].into_iter().flatten().collect()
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
            None => Ok(default_column_names(self.format, field).iter().find_map(|name| self.position(name))),
        }
    }

    fn queue(&self) -> Result<Option<usize>, Invalid> {
        let queue = self.field("queue")?;
        let likely = LIKELY_QUEUES.iter().find_map(|name| self.header.get(self.position(name)?));
        match likely.or_else(|| closest("queue", self.header)) {
            Some(name) if queue.is_none() => {
                let fix = format!(
                    "add --map {}, or put all jobs into one with --queue NAME",
                    quoted(&format!("queue={name}"))
                );
                Err(Invalid(format!("there is no column for queue; {fix}")))
            }
            _ => Ok(queue),
        }
    }

    fn duration(&self, field: &str) -> Result<Option<DurationColumn>, Invalid> {
        let measure = Measure::Duration;
        let (index, given) = match self.mapped_with_suffix(field)? {
            Some(mapped) => mapped,
            None => match self.measured_columns(default_column_names(self.format, field), measure).first() {
                Some(index) => (*index, None),
                None => return Ok(None),
            },
        };
        let unit = match self.unit(field, index, given, measure)? {
            Some(Unit::Time(unit)) => unit,
            _ if self.position("TimelimitRaw") == Some(index) => Millis::MINUTE,
            _ => Millis::SECOND,
        };
        Ok(Some(DurationColumn { index, unit }))
    }

    /// The unit that `--map` gives, or else the one in the column's name.
    fn unit(&self, field: &str, index: usize, given: Option<&str>, measure: Measure) -> Result<Option<Unit>, Invalid> {
        let name = self.header.get(index).unwrap_or_default();
        let Some(word) = given.or(measure.split_header(name).map(|(_, word)| word)) else { return Ok(None) };
        measure.unit(word).map(Some).ok_or_else(|| {
            let mapping = quoted(&format!("{field}={name}:UNIT"));
            let fix = format!("add --map {mapping}, where UNIT is {}", measure.choices());
            Invalid(format!("{} is not a unit that fairlog knows for {field}; {fix}", quoted(word)))
        })
    }

    /// The resources that the options name, with the file's CPUs and GPUs.
    fn recorded_resources(&self, options: &TraceOptions) -> BTreeSet<ResourceName> {
        let mapped = self.mappings.iter().map(|it| it.field.as_str()).filter(|it| closest(it, FIELDS).is_none());
        let mut names: Vec<&str> = options.capacity.iter().map(|it| it.resource.as_str()).chain(mapped).collect();
        if !names.iter().any(|name| is_gpu(name)) {
            let with_vendor: Vec<&str> = self.header.iter().filter(|name| name.ends_with("/gpu")).collect();
            names.extend(if with_vendor.is_empty() { vec![DEFAULT_GPU] } else { with_vendor });
        }
        names.into_iter().chain(["cpu"]).filter_map(|name| name.parse().ok()).collect()
    }

    /// The resources that have columns. At least one must.
    fn resources(&self, wanted: &BTreeSet<ResourceName>) -> Result<Vec<(ResourceName, Vec<AmountColumn>)>, Invalid> {
        let mut resources = Vec::new();
        for resource in wanted {
            let columns = self.amount_columns(resource.as_str())?;
            if !columns.is_empty() {
                resources.push((resource.clone(), columns));
            }
        }
        if resources.is_empty() {
            let names: Vec<&str> = wanted.iter().map(ResourceName::as_str).collect();
            return Err(self.missing_field(&names.join(" or ")));
        }
        self.check_gpus_count_once(&resources)?;
        Ok(resources)
    }

    /// Refuses to give all the GPUs of a column to one resource while another resource takes some of them too.
    fn check_gpus_count_once(&self, resources: &[(ResourceName, Vec<AmountColumn>)]) -> Result<(), Invalid> {
        let gpus = || resources.iter().filter(|(resource, _)| is_gpu(resource.as_str()));
        for (resource, columns) in gpus().filter(|(resource, _)| self.mapped_column(resource.as_str()).is_none()) {
            let is_shared = |theirs: &[AmountColumn]| theirs.iter().any(|it| it.index == columns[0].index);
            if let Some((other, _)) = gpus().find(|(other, theirs)| other != resource && is_shared(theirs)) {
                let name = self.header.get(columns[0].index).unwrap_or_default();
                let column =
                    if self.format == TraceFormat::Sacct { &format!("{name}:gres/gpu:TYPE") } else { "COLUMN" };
                let fix = format!("say which are which with --map {resource}={column},{other}={column}");
                return Err(Invalid(format!("the GPUs in {name} could be {resource} or {other}; {fix}")));
            }
        }
        Ok(())
    }

    fn amount_columns(&self, resource: &str) -> Result<Vec<AmountColumn>, Invalid> {
        if let Some((index, suffix)) = self.mapped_with_suffix(resource)? {
            return Ok(vec![self.amount_column(resource, index, suffix)?]);
        }
        let measure = Measure::of_resource(resource);
        let mut indexes = Vec::new();
        if self.format == TraceFormat::Csv {
            indexes = self.measured_columns(&[resource], measure);
        }
        if indexes.is_empty() {
            indexes = self.measured_columns(default_column_names(self.format, resource), measure);
        }
        indexes.into_iter().map(|index| self.amount_column(resource, index, None)).collect()
    }

    /// `suffix` is what follows the column in a `--map`: a key if the column holds lists, and else a unit.
    fn amount_column(&self, resource: &str, index: usize, suffix: Option<&str>) -> Result<AmountColumn, Invalid> {
        let measure = Measure::of_resource(resource);
        let name = normalize(self.header.get(index).unwrap_or_default());
        let is_gres = name == "allocgres";
        let is_key =
            |word: &&str| is_gres || name.contains("tres") || word.contains('/') || matches!(*word, "cpu" | "mem");
        let key = suffix.filter(is_key);
        let is_swf_memory = self.format == TraceFormat::Swf && name.ends_with("memory");
        let suffix = match self.unit(resource, index, suffix.filter(|_| key.is_none()), measure)? {
            Some(Unit::Suffix(suffix)) => Some(suffix),
            _ => is_swf_memory.then_some("Ki"),
        };
        let per_processor = if is_swf_memory { default_column_names(self.format, "cpu") } else { &[] };
        Ok(AmountColumn {
            index,
            tres_key: key.unwrap_or(default_tres_key(resource)).into(),
            is_gres,
            suffix,
            per_processor: per_processor.iter().filter_map(|name| self.position(name)).collect(),
        })
    }

    /// The column in the last `--map` for a field.
    fn mapped_column(&self, field: &str) -> Option<&str> {
        self.mappings.iter().rfind(|mapping| mapping.field == field).map(|mapping| mapping.column.as_str())
    }

    /// The column in the last `--map` for a field, and what follows it after a colon.
    fn mapped_with_suffix(&self, field: &str) -> Result<Option<(usize, Option<&str>)>, Invalid> {
        let Some(mapped) = self.mapped_column(field) else { return Ok(None) };
        // A colon may also be part of a column's own name.
        let splits = mapped.match_indices(':').map(|(at, _)| (&mapped[..at], Some(&mapped[at + 1..])));
        let mut readings = [(mapped, None)].into_iter().chain(splits.rev());
        match readings.find_map(|(column, suffix)| Some((self.position(column)?, suffix))) {
            Some(found) => Ok(Some(found)),
            None => self.require(field, mapped.split(':').next().unwrap_or(mapped)).map(|index| Some((index, None))),
        }
    }

    /// The columns that have these names, with or without a unit after the name.
    fn measured_columns(&self, names: &[&str], measure: Measure) -> Vec<usize> {
        let has_stem = |header: &str, name: &str| {
            measure.split_header(header).is_some_and(|(stem, _)| normalize(stem) == normalize(name))
        };
        let find = |name: &&str| self.position(name).or_else(|| self.header.iter().position(|it| has_stem(it, name)));
        names.iter().filter_map(find).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The layout of a header, where only `gpu` has quota.
    fn layout(format: TraceFormat, header: &str, mappings: &[&str]) -> Result<ColumnLayout, Invalid> {
        let map = mappings.iter().map(|text| text.parse().unwrap()).collect();
        let purpose = Purpose::Simulation([ResourceName::trusted("gpu")].into());
        ColumnLayout::find(&header.split(',').collect(), format, &TraceOptions { map, ..Default::default() }, &purpose)
    }

    fn gpu_columns(layout: &ColumnLayout) -> Vec<(usize, &str)> {
        layout.resources[0].1.iter().map(|column| (column.index, column.tres_key.as_str())).collect()
    }

    #[test]
    fn names_match_without_case_or_punctuation_and_start_and_end_replace_a_duration() {
        let layout = layout(TraceFormat::Csv, "Queue,SUB MIT,Start,End,G.P.U.", &[]).unwrap();
        assert_eq!((layout.queue, layout.submit, layout.start, layout.end), (Some(0), 1, Some(2), Some(3)));
        assert_eq!(gpu_columns(&layout), [(4, "gres/gpu")]);
    }

    #[test]
    fn sacct_needs_no_mapping_and_prefers_what_was_allocated() {
        let layout = layout(TraceFormat::Sacct, "JobID,User,Account,Submit,Elapsed,ReqTRES,AllocTRES", &[]).unwrap();
        assert_eq!((layout.id, layout.name, layout.queue), (Some(0), Some(0), Some(2)));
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
            ("submit,duration,team,gpu", "name=1", "there is no column for queue"),
            ("submit,duration,queue", "name=1", "there is no column for gpu"),
            ("submit,duration,queue,gpu", "name=5", "for name"),
            ("submit,duration,queue,gpu", "priorty=1", "did you mean priority?"),
        ] {
            let Invalid(message) = layout(TraceFormat::Csv, header, &[mapping]).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}
