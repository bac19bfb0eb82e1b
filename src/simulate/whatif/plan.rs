//! Works out the objects that a what-if applies at the start of its span, and what they change there.

use std::{collections::BTreeSet, sync::Arc};

use super::request::Alternative;
use crate::{
    api::ObjectAction,
    model::{Event, Object, ObjectKey, Objects, Seq, Spec, Time, parse::Manifests},
    review::{self, Review, ReviewError},
    simulate::{error::Result, policies::completed},
    state::State,
};

/// One alternative, with its Configuration made whole.
pub(super) struct Plan {
    /// What the answer calls the policy.
    pub name: String,
    /// The objects that prevail at the start of the span.
    pub objects: Vec<Object>,
    /// The objects that the record applies at that very instant. The what-if's own replace them there.
    pub applied_at_start: BTreeSet<ObjectKey>,
    /// Recorded changes to leave out.
    pub without: Vec<Seq>,
    /// How `objects` differ from the recorded ones, but for the queues that only a built-in policy changes.
    pub changes: Vec<ObjectAction>,
    /// Whether weights are given although fair sharing is off.
    pub has_idle_weights: bool,
}

impl Plan {
    /// `start` is the state just before the span, which runs from the time `from` to the event `last`.
    pub fn new(review: &Review<'_>, start: &State, from: Time, last: Seq, alternative: Alternative) -> Result<Self> {
        let Alternative { name, built_in, weights, changes, patches, without } = alternative;
        let mut recorded = start.objects().clone();
        let mut applied_at_start = BTreeSet::new();
        for entry in review.entries(start.seq().next(), review.seq_at(from)?.min(last)) {
            for (seq, event) in entry?.numbered() {
                if let Event::ObjectApplied { object, manifest } = event
                    && !without.contains(&seq)
                {
                    recorded.insert(manifest.clone());
                    applied_at_start.insert(object.clone());
                }
            }
        }
        let mut own = Manifests::default();
        let mut changed = recorded.clone();
        let mut change = |changed: &mut Objects, object: Object| {
            changed.insert(object.clone());
            own.add(object);
        };
        let is_loaded = review.loaded_history()?.is_some();
        for mut object in changes {
            // The queues of a loaded history were made by fairlog, so a manifest need not repeat them.
            if is_loaded
                && let Some(Object { spec: Spec::ClusterQueue(whole), .. }) = recorded.get(&object.key)
                && let Spec::ClusterQueue(queue) = &mut object.spec
            {
                *queue = Arc::new(completed(queue, whole));
            }
            change(&mut changed, object);
        }
        let mut unlisted = BTreeSet::new();
        for object in built_in.map(|policy| policy.objects(&changed)).unwrap_or_default() {
            if object.key.node().is_some() && changed.get(&object.key) == recorded.get(&object.key) {
                unlisted.insert(object.key.clone());
            }
            change(&mut changed, object);
        }
        for weight in &weights {
            let object = weight.object(&changed).map_err(|invalid| ReviewError::invalid("weights", invalid))?;
            unlisted.remove(&object.key);
            change(&mut changed, object);
        }
        if !patches.is_empty() {
            let mut configuration = (*changed.configuration()).clone();
            for patch in &patches {
                configuration = patch.applied_to(&configuration).map_err(|problems| {
                    let causes: Vec<String> = problems.0.into_iter().map(|problem| problem.message).collect();
                    ReviewError::invalid(
                        "changes",
                        format!("with the settings that it keeps, the Configuration is invalid: {}", causes.join("; ")),
                    )
                })?;
            }
            change(&mut changed, configuration.into());
        }
        let has_idle_weights = !weights.is_empty() && changed.configuration().fair_sharing.is_none();
        let objects = own.into_objects();
        let changes = objects
            .iter()
            .filter(|object| !unlisted.contains(&object.key))
            .map(|object| review::object_action(object.key.clone(), recorded.get(&object.key), Some(object)));
        Ok(Self { name, changes: changes.collect(), objects, applied_at_start, without, has_idle_weights })
    }
}
