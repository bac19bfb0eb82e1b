//! Reads YAML and JSON into the model, and reports every problem with its place and its fix.
//!
//! Input passes through three stages:
//!
//! 1. [`decode_text`] turns bytes into text.
//! 2. [`documents`] turns text into trees of [`DocumentNode`], which remember their lines.
//! 3. A reader walks a tree with a [`Field`], builds values of the model, and notes each [`Problem`] in a [`ProblemReport`].
//!    The readers are in `manifests`, `submission`, `template` and `demands`; `labels` and `values` have the parts that
//!    they share.

mod demands;
mod document;
mod encoding;
mod field;
mod labels;
mod manifests;
mod report;
mod submission;
mod template;
mod values;

pub use demands::read_demands;
pub use document::{DocumentNode, MAX_TEXT_BYTES, documents, unlimited_documents};
pub use encoding::decode_text;
pub use field::{Field, Fields};
pub use manifests::{
    ConfigurationPatch, MAX_LEVELS, Manifests, OPERATIONAL_FIELDS, dangling_references, read_manifests,
    read_what_if_manifests, unused_weights,
};
pub use report::{Checked, Problem, ProblemReport, Problems};
pub use submission::{MAX_POD_SETS, SubmissionDefaults, read_submission};
pub use template::{PodTemplate, read_labels};

/// Reads a text that must hold exactly one document, with the reader `read`.
pub fn read_one<T>(text: &str, read: impl FnOnce(Field<'_>) -> Option<T>) -> Result<Checked<T>, Problems> {
    read_sole_document(&documents(text)?, read)
}

/// Reads some documents, of which there must be exactly one, with the reader `read`.
pub fn read_sole_document<T>(
    documents: &[DocumentNode],
    read: impl FnOnce(Field<'_>) -> Option<T>,
) -> Result<Checked<T>, Problems> {
    let problem = match documents {
        [document] => return read_document(document, read),
        [] => Problem::at_line(1, "there is nothing to read; give one YAML or JSON document"),
        [first, _, ..] if first.child("kind").is_some_and(|kind| kind.scalar_text().is_some()) => {
            Problem::at_line(first.line, "these are manifests; apply them, or pass them with -f")
        }
        [_, second, ..] => Problem::at_line(second.line, "this is a second document; give only one"),
    };
    Err(problem.into())
}

/// Reads a document that is already a tree, such as one made from a [`serde_json::Value`], with the reader `read`.
pub fn read_document<T>(
    document: &DocumentNode,
    read: impl FnOnce(Field<'_>) -> Option<T>,
) -> Result<Checked<T>, Problems> {
    let report = ProblemReport::default();
    let value = read(Field::root(document, &report));
    report.finish(value)
}
