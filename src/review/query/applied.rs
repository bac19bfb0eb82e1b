//! What a change to the objects did, or would do.

use super::changes::object_action;
use crate::{
    api::{Applied, ChangeKind, EventView, ObjectAction},
    engine::{Command, Engine, ObjectChanges, Origin, Refusal},
    model::{Entry, Event, ObjectKey, Objects, parse::dangling_references},
    review::reader::Review,
    state::State,
};

/// Describes a change that was decided.
///
/// `named` are the objects that were to be applied. `entry` is `None` if nothing changed, and `state` is the state after it.
pub fn applied(named: Vec<ObjectKey>, before: &Objects, entry: Option<&Entry>, state: &State) -> Applied {
    let after = state.objects();
    let warnings = dangling_references(named.iter().filter_map(|key| after.get(key)), after);
    let mut objects: Vec<ObjectAction> =
        named.into_iter().map(|key| object_action(key.clone(), before.get(&key), after.get(&key))).collect();
    let mut effects = Vec::new();
    for view in entry.into_iter().flat_map(EventView::all) {
        if let Event::ObjectDeleted { object } = view.event {
            objects.push(ObjectAction { object, action: ChangeKind::Deleted, fields: Vec::new() });
        } else if view.event.workload().is_some() || matches!(view.event, Event::SchedulingPaused { .. }) {
            effects.push(view);
        }
    }
    Applied { seq: state.seq(), dry_run: false, objects, warnings, effects }
}

/// Decides a change on a copy of the present state, and logs nothing.
pub fn dry_run(review: &Review<'_>, change: ObjectChanges, origin: &Origin) -> Result<Applied, Refusal> {
    let state = review.latest();
    let named = change.apply.iter().map(|object| object.key.clone()).collect();
    let mut fork = Engine::new(State::clone(state));
    let decided = fork.decide(review.now, origin, vec![Command::ChangeObjects(change)]);
    for result in decided.results {
        result?;
    }
    let would_be = applied(named, state.objects(), decided.entry.as_ref(), fork.state());
    Ok(Applied { dry_run: true, seq: state.seq(), ..would_be })
}
