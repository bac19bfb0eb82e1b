//! Chooses the Configuration that is in force.
//!
//! It is Kueue's own until an admin gives fairlog one. That stays, through restarts too, until the admin gives another or
//! deletes it.

use crate::{
    engine::{ObservedEvents, Origin},
    model::{Event, Object, ObjectKey, Seq},
    review::{Result, Review},
    store::projections::{Direction, IndexTerm, LoggedEvent},
};

const FROM_FILE: &str = "kube schedule -f";
const FROM_CLUSTER: &str = "Kueue's ConfigMap";

/// The fact that puts a file's Configuration in force, if the file has changed since it was last given.
pub(super) fn from_file(review: &Review<'_>, supplied: &Object) -> Result<Option<ObservedEvents>> {
    let event = Event::applied(supplied.clone());
    for logged in changes(review) {
        let logged = logged?;
        if logged.entry().actor.as_str() == FROM_FILE {
            return Ok((*logged.event() != event).then(|| fact(FROM_FILE, event)));
        }
    }
    Ok(Some(fact(FROM_FILE, event)))
}

/// The fact that puts Kueue's Configuration in force, if it differs from the log's and no admin has given one.
pub(super) fn from_cluster(review: &Review<'_>, kueues: Option<&Object>) -> Result<Option<ObservedEvents>> {
    let Some(kueues) = kueues.filter(|kueues| review.latest().objects().get(&kueues.key) != Some(kueues)) else {
        return Ok(None);
    };
    let is_admins = changes(review).next().transpose()?.is_some_and(|last| is_given_by_admin(&last));
    Ok((!is_admins).then(|| fact(FROM_CLUSTER, Event::applied(kueues.clone()))))
}

/// The events that changed the Configuration, the latest first.
fn changes<'a>(review: &'a Review<'_>) -> impl Iterator<Item = Result<LoggedEvent>> + 'a {
    static KEY: std::sync::LazyLock<ObjectKey> = std::sync::LazyLock::new(ObjectKey::configuration);
    review.find(IndexTerm::Object(&KEY), Seq::FIRST..=review.latest().seq(), Direction::NewestFirst)
}

fn is_given_by_admin(change: &LoggedEvent) -> bool {
    let actor = &change.entry().actor;
    // The recorder names the program that wrote the ConfigMap, or itself for what it found at its first start.
    let is_from_cluster =
        actor.as_str() == FROM_CLUSTER || actor.as_str().contains("field manager") || *actor == Origin::fairlog().actor;
    matches!(change.event(), Event::ObjectApplied { .. }) && !is_from_cluster
}

fn fact(actor: &str, event: Event) -> ObservedEvents {
    ObservedEvents { origin: Origin::new(actor), ..ObservedEvents::own(event) }
}
