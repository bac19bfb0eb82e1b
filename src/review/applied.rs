//! What a change to the objects did, or would do.

use std::collections::BTreeSet;

use serde::Serialize;
use utoipa::ToSchema;

use super::{EventView, Review};
use crate::{
    engine::{Change, Command, Engine, Origin, Refusal},
    model::{Entry, Event, ObjectKey, Objects, Seq, read::Problem},
};

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    /// The last event of the log after the change.
    pub seq: Seq,
    pub dry_run: bool,
    pub objects: Vec<ObjectAction>,
    /// What the manifests say that fairlog does not honour.
    pub warnings: Vec<Problem>,
    /// What happened to workloads at once.
    pub effects: Vec<EventView>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct ObjectAction {
    pub object: ObjectKey,
    pub action: Action,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Created,
    Configured,
    Unchanged,
    Deleted,
}

impl Applied {
    /// `named` are the objects that were to be applied.
    pub fn new(named: Vec<ObjectKey>, before: &Objects, entry: Option<&Entry>, seq: Seq) -> Self {
        let events = || entry.into_iter().flat_map(|entry| &entry.events).map(|(_, event)| event);
        let changed: BTreeSet<&ObjectKey> = events().filter_map(Event::object).collect();
        let applied = named.into_iter().map(|object| {
            let action = match before.get(&object) {
                None => Action::Created,
                Some(_) if changed.contains(&object) => Action::Configured,
                Some(_) => Action::Unchanged,
            };
            ObjectAction { object, action }
        });
        let deleted = events().filter_map(|event| match event {
            Event::ObjectDeleted { object } => Some(ObjectAction { object: object.clone(), action: Action::Deleted }),
            _ => None,
        });
        let effects =
            entry.into_iter().flat_map(EventView::all).filter(|view| view.event.workload().is_some()).collect();
        Self { seq, dry_run: false, objects: applied.chain(deleted).collect(), warnings: Vec::new(), effects }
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
        let decided = Engine::new((**state).clone()).decide(self.now, origin, vec![Command::Change(change)]);
        decided.results.into_iter().collect::<Result<(), _>>()?;
        Ok(Applied { dry_run: true, ..Applied::new(named, state.objects(), decided.entry.as_ref(), state.seq()) })
    }
}
