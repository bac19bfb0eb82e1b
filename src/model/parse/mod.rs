//! Reads YAML and JSON into the model, and reports every problem with its place and its fix.

mod configuration;
mod document;
mod field;
mod labels;
mod manifest;
mod patch;
mod pools;
mod queues;
mod references;
mod report;
mod submission;
mod template;

pub use configuration::OPERATIONAL_FIELDS;
pub use document::{DocumentNode, MAX_TEXT_BYTES, documents};
pub use field::{Field, Fields};
pub use manifest::{Manifests, read_manifests};
pub use patch::ConfigurationPatch;
pub use pools::{MAX_LEVELS, read_demands};
pub use references::dangling;
pub use report::{Checked, Problem, Problems, Report};
pub use submission::{MAX_POD_SETS, SubmissionDefaults, read_submission};
pub use template::{PodTemplate, read_labels};

/// UTF-8, or what a byte order mark says.
pub fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Reads a text that holds one document.
pub fn read_one<T>(text: &str, read: impl FnOnce(Field<'_>) -> Option<T>) -> Result<Checked<T>, Problems> {
    let report = Report::default();
    let value = match documents(text)?.as_slice() {
        [node] => read(Field::root(node, &report)),
        [] => return Err(Problem::at_line(1, "there is nothing to read; give one YAML or JSON document").into()),
        [first, _, ..] if Field::root(first, &report).peek(&["kind"]).is_some() => {
            return Err(Problem::at_line(first.line, "these are manifests; apply them, or pass them with -f").into());
        }
        [_, second, ..] => return Err(Problem::at_line(second.line, "this is a second document; give only one").into()),
    };
    report.finish(value)
}
