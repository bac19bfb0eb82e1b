//! What a change to the objects did, or would do.

use super::changes::object_action;
use crate::{
    api::{Applied, ChangeKind, EventView, ObjectAction},
    engine::{Command, Engine, ObjectChanges, Origin, Refusal},
    model::{
        Entry, Event, Kind, Object, ObjectKey, Objects, Spec,
        parse::{Problem, dangling_references},
    },
    review::reader::Review,
    state::State,
};

const MAX_STOPPED_QUEUES: usize = 20;

/// Describes a change that was decided.
///
/// `named` are the objects that were to be applied. `entry` is `None` if nothing changed, and `state` is the state after it.
pub fn applied(named: Vec<ObjectKey>, before: &Objects, entry: Option<&Entry>, state: &State) -> Applied {
    let after = state.objects();
    let mut warnings = dangling_references(named.iter().filter_map(|key| after.get(key)), after);
    let mut objects: Vec<ObjectAction> =
        named.into_iter().map(|key| object_action(key.clone(), before.get(&key), after.get(&key))).collect();
    let mut effects = Vec::new();
    for view in entry.into_iter().flat_map(EventView::all) {
        if let Event::ObjectDeleted { object } = view.event {
            warnings.extend(stopped_queues(&object, after));
            objects.push(ObjectAction { object, action: ChangeKind::Deleted, fields: Vec::new() });
        } else if view.event.workload().is_some() || matches!(view.event, Event::SchedulingPaused { .. }) {
            effects.push(view);
        }
    }
    Applied { seq: state.seq(), dry_run: false, objects, warnings, effects }
}

/// If a deleted object is a flavor, a warning for each of the first few ClusterQueues that still list it.
fn stopped_queues(deleted: &ObjectKey, objects: &Objects) -> Vec<Problem> {
    if deleted.kind != Kind::ResourceFlavor {
        return Vec::new();
    }
    let lists_it = |object: &&Object| match &object.spec {
        Spec::ClusterQueue(queue) => queue
            .resource_groups
            .iter()
            .flat_map(|group| &group.flavors)
            .any(|flavor| flavor.name.as_str() == &*deleted.name),
        _ => false,
    };
    let message = format!("it lists {deleted}, and admits nothing on any flavor while that is missing");
    let warning =
        |queue: &Object| Problem { object: Some(queue.key.to_string()), ..Problem::without_place(message.clone()) };
    objects.of_kind(Kind::ClusterQueue).filter(lists_it).take(MAX_STOPPED_QUEUES).map(warning).collect()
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
