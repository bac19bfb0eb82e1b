//! Reads manifests into objects. `object` tells the kinds apart, and the other files read the spec of each kind.

mod configuration;
mod object;
mod patch;
mod pools;
mod queues;
mod quota;
mod references;

use std::collections::{BTreeMap, btree_map};

pub use self::{
    configuration::OPERATIONAL_FIELDS,
    patch::ConfigurationPatch,
    pools::MAX_LEVELS,
    references::{dangling_references, unused_weights},
};
use super::{Checked, Field, Problem, ProblemReport, Problems, documents};
use crate::model::{DEFAULT_NAMESPACE, Kind, Object, ObjectKey};

const MAX_LIST_ITEMS: usize = 100_000;

/// The version of Kueue's API in which a manifest is written. Kinds that have only one version count as the latest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum KueueApiVersion {
    V1Alpha1,
    V1Beta1,
    V1Beta2,
}

/// What a Configuration's manifest stands for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum ConfigurationForm {
    /// The whole Configuration: a setting that is left out has its default.
    #[default]
    Whole,
    /// A what-if's change: a setting that is left out stays as it is, and `null` removes a setting.
    Patch,
}

/// The objects of some manifests. Of two with one name the later counts, as with `kubectl apply`.
#[derive(Debug, Clone, Default)]
pub struct Manifests {
    /// The objects, in the order in which their names first came.
    objects: Vec<Object>,
    /// Where each object is in `objects`.
    indexes: BTreeMap<ObjectKey, usize>,
    /// Each Configuration as it was written, in order.
    patches: Vec<ConfigurationPatch>,
    configuration_form: ConfigurationForm,
}

/// Reads a text of YAML or JSON manifests, of which there must be at least one.
pub fn read_manifests(text: &str) -> Result<Checked<Manifests>, Problems> {
    Manifests::default().read_text(text)
}

/// Reads the manifests of a what-if, like [`read_manifests`], but with each Configuration taken as a patch.
pub fn read_what_if_manifests(text: &str) -> Result<Checked<Manifests>, Problems> {
    Manifests::for_what_if().read_text(text)
}

impl Manifests {
    /// No manifests yet. A Configuration that is read later is a patch, and gets no advice that only suits a whole one.
    pub fn for_what_if() -> Self {
        Self { configuration_form: ConfigurationForm::Patch, ..Self::default() }
    }

    /// The objects, in the order in which their names first came.
    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    /// Gives up the objects, in the order in which their names first came.
    pub fn into_objects(self) -> Vec<Object> {
        self.objects
    }

    /// The objects other than the Configuration, and each Configuration as a change to only the settings that it names.
    pub fn into_changes(mut self) -> (Vec<Object>, Vec<ConfigurationPatch>) {
        self.objects.retain(|object| object.key.kind != Kind::Configuration);
        (self.objects, self.patches)
    }

    /// Adds the objects of later manifests, and returns the keys of those that replaced different ones.
    pub fn append(&mut self, later: Self) -> Vec<ObjectKey> {
        self.patches.extend(later.patches);
        let mut replaced = Vec::new();
        for object in later.objects {
            let key = object.key.clone();
            if self.add(object) {
                replaced.push(key);
            }
        }
        replaced
    }

    /// Adds an object, and returns whether it replaced a different one of the same name.
    pub fn add(&mut self, object: Object) -> bool {
        match self.indexes.entry(object.key.clone()) {
            btree_map::Entry::Occupied(index) => {
                let earlier = &mut self.objects[*index.get()];
                let differs = *earlier != object;
                *earlier = object;
                differs
            }
            btree_map::Entry::Vacant(index) => {
                index.insert(self.objects.len());
                self.objects.push(object);
                false
            }
        }
    }

    /// Reads a manifest, a `kind: List` or a plain list of manifests, and adds the objects.
    pub fn read(&mut self, field: Field<'_>) {
        if field.is_list() {
            for item in field.items(0, MAX_LIST_ITEMS) {
                self.read(item);
            }
        } else if field.peek(&["kind"]).is_some_and(is_list_kind) {
            field.fields(|fields| {
                fields.ignore(&["apiVersion", "kind", "metadata"]);
                self.read(fields.get("items")?);
                Some(())
            });
        } else {
            self.read_single(field);
        }
    }

    fn read_single(&mut self, manifest: Field<'_>) {
        let title = title(&manifest);
        let manifest = manifest.of_object(&title);
        let Some(object) = manifest.fields(|fields| object::read_object(fields, self.configuration_form)) else {
            return;
        };
        if object.key.kind == Kind::Configuration {
            self.patches.push(ConfigurationPatch::new(manifest.node(), &object));
        }
        if self.add(object) {
            manifest.warn("this object is given twice, and the later one counts");
        }
    }

    fn read_text(mut self, text: &str) -> Result<Checked<Self>, Problems> {
        let documents = documents(text)?;
        if documents.is_empty() {
            return Err(Problem::at_line(1, "there are no manifests here; give at least one").into());
        }
        let report = ProblemReport::default();
        for document in &documents {
            self.read(Field::root(document, &report));
        }
        report.finish(Some(self))
    }
}

/// Whether a kind is `List`, or a list of one known kind, such as `ClusterQueueList`.
fn is_list_kind(kind: &str) -> bool {
    kind.strip_suffix("List").is_some_and(|item_kind| item_kind.is_empty() || item_kind.parse::<Kind>().is_ok())
}

/// What problems call a manifest, such as `ClusterQueue/vision`. It is made of unchecked text, since any part may be wrong.
fn title(manifest: &Field<'_>) -> String {
    let kind = manifest.peek(&["kind"]).unwrap_or("manifest");
    let namespace = manifest.peek(&["metadata", "namespace"]).unwrap_or(DEFAULT_NAMESPACE);
    match manifest.peek(&["metadata", "name"]) {
        Some(name) if kind == "LocalQueue" => format!("{kind}/{namespace}/{name}"),
        Some(name) => format!("{kind}/{name}"),
        None => kind.into(),
    }
}
