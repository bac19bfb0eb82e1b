//! Reads what a cluster holds. It is in force there, so nothing is refused: what cannot be read is named and left out.

use std::collections::BTreeSet;

use kube::api::DynamicObject;

use super::{cluster::Seen, workload::KueueWorkload};
use crate::model::{
    Actor, Kind, Object, Time,
    parse::{DocumentNode, Field, Manifests, OPERATIONAL_FIELDS, Problem, Report, documents},
};

const CONFIGURATION_KEY: &str = "controller_manager_config.yaml";
const MAX_MANAGERS: usize = 1000;

#[derive(Debug, Clone)]
pub(super) struct Observation {
    pub item: Item,
    pub created: Option<Time>,
    /// Such as `ResourceFlavor spec.topologyName`.
    pub not_modelled: Vec<String>,
}

#[derive(Debug, Clone)]
pub(super) enum Item {
    Object(SeenObject),
    Workload(Box<KueueWorkload>),
}

#[derive(Debug, Clone)]
pub(super) struct SeenObject {
    pub object: Object,
    pub uid: Option<String>,
    /// The field manager that last wrote anything but its status, and when.
    pub writer: Option<(Time, Actor)>,
}

impl Seen for Observation {
    fn of(object: DynamicObject) -> Option<Self> {
        let nodes = documents(&serde_json::to_string(&object).ok()?).ok()?;
        let skipped = |problems: Vec<Problem>| problems.iter().for_each(|problem| tracing::warn!(%problem, "skipped"));
        Self::read(nodes.first()?).map_err(skipped).ok()?
    }
}

impl Observation {
    /// `None` for a kind that says nothing about quota.
    pub fn read(node: &DocumentNode) -> Result<Option<Self>, Vec<Problem>> {
        let report = Report::default();
        let root = Field::root(node, &report);
        let (mut kind, created) =
            (root.peek(&["kind"]).unwrap_or_default(), time(&root, &["metadata", "creationTimestamp"]));
        let seen = |manifests: Manifests| {
            let (object, uid) = (manifests.into_objects().pop()?, root.peek(&["metadata", "uid"]).map(Into::into));
            Some(Item::Object(SeenObject { object, uid, writer: last_writer(&root) }))
        };
        let mut manifests = Manifests::default();
        let item = match (kind, root.peek(&["data", CONFIGURATION_KEY])) {
            ("Workload", _) => {
                let title = ["namespace", "name"].map(|key| root.peek(&["metadata", key]).unwrap_or_default());
                KueueWorkload::read(&root.clone().of_object(&format!("Workload/{}", title.join("/"))))
                    .map(Box::new)
                    .map(Item::Workload)
            }
            ("ConfigMap", Some(text)) => {
                kind = Kind::Configuration.as_str();
                let nodes = documents(text).map_err(|problem| vec![problem])?;
                nodes.iter().for_each(|node| manifests.read(Field::root(node, &report)));
                seen(manifests)
            }
            _ if kind.parse::<Kind>().is_ok() => {
                manifests.read(root.clone());
                seen(manifests)
            }
            _ => return Ok(None),
        };
        let problems = report.take_problems();
        let Some(item) = item else { return Err(problems) };
        let fields = problems.into_iter().filter_map(|problem| problem.field);
        let fields = fields.filter(|field| !field.starts_with("metadata") && !OPERATIONAL_FIELDS.contains(&&**field));
        let not_modelled = fields.map(|field| format!("{kind} {}", without_indexes(&field))).collect();
        Ok(Some(Self { item, created, not_modelled }))
    }
}

pub(super) fn time(field: &Field<'_>, path: &[&str]) -> Option<Time> {
    field.peek(path)?.parse().ok()
}

fn without_indexes(path: &str) -> String {
    path.split('[').map(|part| part.split_once(']').map_or(part, |(_, rest)| rest)).collect()
}

/// A field manager is a program's own name for itself. It says nothing of who ran it.
fn last_writer<'a>(object: &Field<'a>) -> Option<(Time, Actor)> {
    let entries = object.below(&["metadata", "managedFields"])?.items(0, MAX_MANAGERS);
    let writes_spec = |entry: &&Field<'_>| {
        let paths: [&[&str]; 4] = [&["f:spec"], &["f:data"], &["f:value"], &["f:metadata", "f:labels"]];
        entry.below(&["fieldsV1"]).is_some_and(|fields| paths.iter().any(|path| fields.below(path).is_some()))
    };
    let writer = |entry: &Field<'a>| Some((time(entry, &["time"])?, entry.peek(&["manager"])?));
    let writers: BTreeSet<(Time, &str)> = entries.iter().filter(writes_spec).filter_map(writer).collect();
    // Times are whole seconds, so two may have written last.
    let last = writers.last()?.0;
    let names: Vec<&str> = writers.range((last, "")..).map(|(_, name)| *name).collect();
    Some((last, format!("field manager {}", names.join(" or ")).parse().ok()?))
}
