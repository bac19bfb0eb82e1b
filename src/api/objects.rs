//! Objects such as queues and flavors, and the changes to them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use super::{events::EventView, page::ContinueToken, time::When};
use crate::model::{Actor, Object, ObjectKey, Seq, Time, parse::Problem};

/// A manifest that can be applied as it is.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(value_type = Object)]
pub struct Manifest(pub Object);

/// The query of `GET /v1/objects`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ObjectsQuery {
    /// The moment to read at. By default it is the present.
    pub at: Option<When>,
    /// Only objects of this kind.
    pub kind: Option<String>,
    /// The most items on a page.
    pub limit: Option<usize>,
    /// The `continue` of the page before.
    #[serde(rename = "continue")]
    pub next: Option<ContinueToken>,
}

/// What applying or deleting objects did, or would do.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    /// The last event of the log after the change.
    pub seq: Seq,
    /// Whether the change was only tried, and nothing was logged.
    pub dry_run: bool,
    /// What became of each object.
    pub objects: Vec<ObjectAction>,
    /// What the manifests say that fairlog does not honour, and names in them that lead nowhere.
    pub warnings: Vec<Problem>,
    /// What happened to workloads at once. If more is to follow, the last is a `SchedulingPaused`.
    pub effects: Vec<EventView>,
}

/// What became of one object.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ObjectAction {
    /// The object's kind and name.
    pub object: ObjectKey,
    /// Whether the object is new, changed, the same or gone.
    pub action: ChangeKind,
    /// The fields that changed, if the object existed before and still does.
    pub fields: Vec<FieldChange>,
}

/// How an object differs between two moments.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    /// The object is new.
    Created,
    /// Some of the object's fields changed.
    Configured,
    /// The object is as it was.
    Unchanged,
    /// The object is gone.
    Deleted,
}

impl ChangeKind {
    /// The word that the JSON has.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Configured => "configured",
            Self::Unchanged => "unchanged",
            Self::Deleted => "deleted",
        }
    }
}

/// One field of a manifest that changed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FieldChange {
    /// Where the field is. Items of a list that have names are shown by name, as in `flavors[h100]`.
    pub path: String,
    /// The earlier value, or `null` if the field was not set.
    pub from: Value,
    /// The later value, or `null` if the field is no longer set.
    pub to: Value,
}

/// One event that changed an object.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ObjectChange {
    /// The number of the event.
    pub seq: Seq,
    /// When the object changed.
    pub time: Time,
    /// Who changed the object.
    pub actor: Actor,
    /// The actor's note.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub message: Option<Arc<str>>,
    /// The object's kind and name.
    pub object: ObjectKey,
    /// Whether the object was created, changed or deleted.
    pub action: ChangeKind,
    /// The fields that changed.
    pub fields: Vec<FieldChange>,
    /// The change in a sentence.
    pub summary: String,
}
