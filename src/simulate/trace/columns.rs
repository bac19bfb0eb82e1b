//! Which column holds what: `--map`, and each format's defaults.

use std::{collections::BTreeSet, str::FromStr};

use csv::StringRecord;

use super::Format;
use crate::model::{Invalid, ResourceName, closest, quoted};

const FIELDS: [&str; 5] = ["submit", "duration", "queue", "name", "priority"];

/// `FIELD=COLUMN`. A column is a name or a number from 1, and may end in `:KEY` to pick one entry of a TRES list.
#[derive(Debug, Clone)]
pub struct Mapping {
    field: String,
    column: String,
}

impl FromStr for Mapping {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parts = text.split_once('=').map(|(field, column)| (field.trim(), column.trim()));
        let Some((field, column)) = parts.filter(|(_, column)| !column.is_empty()) else {
            return Err(Invalid(format!("{} is not FIELD=COLUMN; write it like submit=timestamp", quoted(text))));
        };
        let field = FIELDS.into_iter().find(|known| known.eq_ignore_ascii_case(field)).unwrap_or(field);
        field.parse::<ResourceName>().map(|_| Self { field: field.into(), column: column.into() })
    }
}

#[derive(Debug)]
pub(super) struct Columns {
    pub submit: usize,
    pub duration: Length,
    pub queue: Option<usize>,
    pub name: Option<usize>,
    pub priority: Option<usize>,
    /// Tells `sacct`'s job steps from its jobs.
    pub job_id: Option<usize>,
    pub resources: Vec<(ResourceName, Vec<Source>)>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Length {
    Column(usize),
    Between { start: usize, end: usize },
}

/// Where an amount stands. Of several, the first whose cell is not empty counts.
#[derive(Debug)]
pub(super) struct Source {
    pub column: usize,
    /// The entry to take if the cell is a TRES list.
    pub key: String,
}

/// Column names are compared without case, spaces and punctuation.
fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn position(header: &StringRecord, column: &str) -> Option<usize> {
    let by_number = || column.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < header.len());
    let loosely = || header.iter().position(|name| !plain(name).is_empty() && plain(name) == plain(column));
    header.iter().position(|name| name == column).or_else(loosely).or_else(by_number)
}

fn defaults(format: Format, field: &str) -> &'static [&'static str] {
    match (format, field) {
        (Format::Sacct, "duration") => &["Elapsed", "ElapsedRaw"],
        (Format::Sacct, "queue") => &["Account", "Partition", "User"],
        (Format::Sacct, "name") => &["JobID", "JobIDRaw"],
        (Format::Sacct, "priority") => &[],
        (Format::Sacct, "cpu") => &["NCPUS", "AllocCPUS", "AllocTRES", "ReqCPUS", "ReqTRES"],
        (Format::Sacct, _) if field == "memory" || field.ends_with("gpu") => &["AllocTRES", "ReqTRES"],
        (Format::Swf, "duration") => &["run"],
        (Format::Swf, "queue") => &["user"],
        (Format::Swf, "name") => &["job"],
        (Format::Swf, "cpu") => &["processors", "requestedProcessors"],
        (Format::Swf, "memory") => &[],
        (_, "submit") => &["submit"],
        (_, "duration") => &["duration"],
        (_, "queue") => &["queue"],
        (_, "name") => &["name"],
        (_, "priority") => &["priority"],
        _ => &[],
    }
}

fn tres_key(resource: &ResourceName) -> String {
    match resource.as_str() {
        "memory" => "mem".into(),
        name if name.ends_with("gpu") => "gres/gpu".into(),
        name => name.into(),
    }
}

impl Columns {
    /// `covered` are the resources that have quota. Others are read only if `map` asks for them.
    pub fn find(
        header: &StringRecord,
        format: Format,
        map: &[Mapping],
        covered: &BTreeSet<ResourceName>,
    ) -> Result<Self, Invalid> {
        let absent = |what: String, column: &str| {
            let hint =
                closest(column, header).map(|name| format!(" (did you mean {}?)", quoted(name))).unwrap_or_default();
            let names = header.iter().take(40).map(quoted).collect::<Vec<_>>().join(", ");
            let fix = "name columns with --map FIELD=COLUMN, and give --header NAMES if the file has no header";
            Invalid(format!("there is no column {what}{hint} among {names}; {fix}"))
        };
        let mapped =
            |field: &str| map.iter().rfind(|mapping| mapping.field == field).map(|mapping| mapping.column.as_str());
        let named = |field: &str, column: &str| {
            position(header, column).ok_or_else(|| absent(format!("{} for {field}", quoted(column)), column))
        };
        let by_default = |field: &str| {
            defaults(format, field).iter().filter_map(|column| position(header, column)).collect::<Vec<_>>()
        };
        let find = |field: &str| {
            mapped(field)
                .map_or_else(|| Ok(by_default(field).first().copied()), |column| named(field, column).map(Some))
        };
        let lacking = |field: &str| absent(format!("for {field}"), field);

        let submit = find("submit")?.ok_or_else(|| lacking("submit"))?;
        let between = || Some(Length::Between { start: position(header, "start")?, end: position(header, "end")? });
        let duration = find("duration")?.map(Length::Column).or_else(between).ok_or_else(|| lacking("duration"))?;
        let queue = find("queue")?;
        if queue.is_none() && format == Format::Csv {
            return Err(lacking("queue"));
        }
        if let Some(Mapping { field, .. }) =
            map.iter().find(|it| !FIELDS.contains(&&*it.field) && !covered.contains(&*it.field))
        {
            let meant = closest(field, FIELDS.into_iter().chain(covered.iter().map(ResourceName::as_str)));
            let fix = meant.map_or(format!("add --capacity {field}=AMOUNT"), |meant| format!("did you mean {meant}?"));
            return Err(Invalid(format!(
                "--map names {field}, which is not a field, nor a resource that has quota; {fix}"
            )));
        }
        let mut resources = Vec::new();
        for resource in covered {
            let (field, key) = (resource.as_str(), tres_key(resource));
            let sources = match mapped(field)
                .map(|column| (column, column.split_once(':').filter(|_| position(header, column).is_none())))
            {
                Some((_, Some((column, key)))) => vec![Source { column: named(field, column)?, key: key.into() }],
                Some((column, None)) => vec![Source { column: named(field, column)?, key }],
                None => {
                    let own_name = position(header, field).filter(|_| format == Format::Csv);
                    by_default(field)
                        .into_iter()
                        .chain(own_name)
                        .map(|column| Source { column, key: key.clone() })
                        .collect()
                }
            };
            resources.extend((!sources.is_empty()).then(|| (resource.clone(), sources)));
        }
        if resources.is_empty() {
            return Err(lacking(&covered.iter().map(ResourceName::as_str).collect::<Vec<_>>().join(" or ")));
        }
        let job_id = by_default("name").first().copied().filter(|_| format == Format::Sacct);
        Ok(Self { submit, duration, queue, name: find("name")?, priority: find("priority")?, job_id, resources })
    }
}
