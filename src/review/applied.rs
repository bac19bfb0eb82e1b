//! What a change to the objects did, or would do.

use serde::Serialize;
use utoipa::ToSchema;

use super::{EventView, FieldChange, Review, changes::compare};
use crate::{
    engine::{Change, Command, Engine, Origin, Refusal},
    model::{
        Entry, Event, Object, ObjectKey, Objects, Seq,
        parse::{Problem, dangling},
    },
    state::State,
};

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    /// The last event of the log after the change.
    pub seq: Seq,
    pub dry_run: bool,
    pub objects: Vec<ObjectAction>,
    /// What the manifests say that fairlog does not honour, and names in them that lead nowhere.
    pub warnings: Vec<Problem>,
    /// What happened to workloads at once.
    pub effects: Vec<EventView>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct ObjectAction {
    pub object: ObjectKey,
    pub action: Action,
    pub fields: Vec<FieldChange>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Created,
    Configured,
    Unchanged,
    Deleted,
}

impl ObjectAction {
    /// What became of an object, given its two versions. `None` is an object that does not exist.
    pub fn between(object: ObjectKey, before: Option<&Object>, after: Option<&Object>) -> Self {
        let (action, fields) = compare(before, after);
        Self { object, action, fields }
    }
}

impl Applied {
    /// `named` are the objects that were to be applied, and `state` is that after the entry.
    pub fn new(named: Vec<ObjectKey>, before: &Objects, entry: Option<&Entry>, state: &State) -> Self {
        let (after, seq) = (state.objects(), state.seq());
        let events = || entry.into_iter().flat_map(|entry| &entry.events).map(|(_, event)| event);
        let warnings = dangling(named.iter().filter_map(|key| after.get(key)), after);
        let applied =
            named.into_iter().map(|key| ObjectAction::between(key.clone(), before.get(&key), after.get(&key)));
        let deleted = events().filter_map(|event| match event {
            Event::ObjectDeleted { object } => {
                Some(ObjectAction { object: object.clone(), action: Action::Deleted, fields: Vec::new() })
            }
            _ => None,
        });
        let effects =
            entry.into_iter().flat_map(EventView::all).filter(|view| view.event.workload().is_some()).collect();
        Self { seq, dry_run: false, objects: applied.chain(deleted).collect(), warnings, effects }
    }
}

impl Change {
    pub fn named(&self) -> Vec<ObjectKey> {
        self.apply.iter().map(|object| object.key.clone()).collect()
    }
}

impl Review<'_> {
    /// Decides a change on a fork of the present state.
    pub fn dry_run(&self, change: Change, origin: &Origin) -> Result<Applied, Refusal> {
        let (state, named) = (self.view.latest(), change.named());
        let mut fork = Engine::new((**state).clone());
        let decided = fork.decide(self.now, origin, vec![Command::Change(change)]);
        decided.results.into_iter().collect::<Result<(), _>>()?;
        Ok(Applied {
            dry_run: true,
            seq: state.seq(),
            ..Applied::new(named, state.objects(), decided.entry.as_ref(), fork.state())
        })
    }
}
