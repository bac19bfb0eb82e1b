//! Records, node by node, the few things that a share depends on, over a short stretch that can be played alone.

use std::{collections::BTreeMap, sync::Arc};

use super::track::{Change, Terms, Tick, Track, What};
use crate::{
    model::{Entry, Event, FlavorResource, Millis, QuotaNodeKey, Time},
    state::{QuotaNodeRef, QuotaTree, State, WideAmount},
};

#[derive(Clone)]
pub(super) struct Slice {
    /// The time of the entry before it, from which its times are counted.
    pub start: Time,
    pub ticks: Vec<Tick>,
    nodes: BTreeMap<QuotaNodeKey, BlockRecorder>,
    /// A tree of the state as last seen. All are replaced together whenever objects change.
    witness: Option<Arc<QuotaTree>>,
    last: Stamp,
}

#[derive(Clone, Default)]
struct BlockRecorder {
    track: Track,
    terms: Option<Terms>,
    /// By the place in `terms.cells`.
    used: Vec<WideAmount>,
    last: Stamp,
}

/// An entry: its number in the slice, counted from 1, and its time since the slice's start.
type Stamp = (u64, i64);

impl Slice {
    pub fn after(state: &State) -> Self {
        let mut slice =
            Self { start: state.time(), ticks: Vec::new(), nodes: BTreeMap::new(), witness: None, last: (0, 0) };
        slice.record_all_nodes((0, 0), state);
        for ((node, flavor_resource), memory) in state.memories().into_iter().filter(|(_, memory)| memory.history > 0.0)
        {
            let recording = slice.nodes.entry(node).or_default();
            let flavor_resource = recording.flavor_resource(&flavor_resource);
            recording.push((0, 0), What::History(flavor_resource, memory.history));
        }
        slice
    }

    pub fn record(&mut self, entry: &Entry, state: &State) {
        let stamp = (self.last.0 + 1, (entry.time - self.start).0);
        self.last = stamp;
        if self.witness.as_ref().map(Arc::as_ptr)
            != state.trees().first().map(|tree_state| Arc::as_ptr(&tree_state.tree))
        {
            self.record_all_nodes(stamp, state);
        }
        for (_, event) in &entry.events {
            for node in
                event.charged_queue().and_then(|queue| state.queue(queue)).into_iter().flat_map(QuotaNodeRef::path)
            {
                self.nodes.get_mut(node.key()).into_iter().for_each(|recording| recording.note_usage(stamp, node));
            }
            let Event::UsageSampled(sample) = event else { continue };
            self.ticks.push(Tick {
                entry: stamp.0,
                time: stamp.1,
                elapsed: sample.elapsed.0,
                half_life: state.policy().half_life.0,
                rules: entry.rules.0,
            });
            for (node, flavor_resource, area) in sample.nodes.iter().filter(|(_, _, area)| area.borrowing > 0) {
                let recording = self.nodes.entry(node.clone()).or_default();
                let flavor_resource = recording.flavor_resource(flavor_resource);
                recording.push(stamp, What::Borrowed(flavor_resource, area.borrowing));
            }
        }
    }

    fn record_all_nodes(&mut self, stamp: Stamp, state: &State) {
        self.witness = state.trees().first().map(|tree_state| tree_state.tree.clone());
        for (_, recording) in self.nodes.iter_mut().filter(|(key, _)| state.node(key).is_none()) {
            recording.note_terms(stamp, None);
        }
        for node in state.nodes() {
            let recording = self.nodes.entry(node.key().clone()).or_default();
            let terms = Terms::of(node, state.policy(), |flavor_resource| recording.flavor_resource(flavor_resource));
            recording.note_terms(stamp, Some(terms));
            recording.note_usage(stamp, node);
        }
    }

    /// The time of its last entry.
    pub fn end(&self) -> Time {
        self.start + Millis(self.last.1)
    }

    pub fn tracks(&self) -> impl ExactSizeIterator<Item = (&QuotaNodeKey, &Track)> {
        self.nodes.iter().map(|(node, recording)| (node, &recording.track))
    }

    pub fn track(&self, node: &QuotaNodeKey) -> Track {
        self.nodes.get(node).map(|recording| recording.track.clone()).unwrap_or_default()
    }
}

impl BlockRecorder {
    fn flavor_resource(&mut self, flavor_resource: &FlavorResource) -> usize {
        let (flavor_resources, name) =
            (&mut self.track.flavor_resources, (flavor_resource.flavor.as_str(), flavor_resource.resource.as_str()));
        flavor_resources.iter().position(|(flavor, resource)| (&**flavor, &**resource) == name).unwrap_or_else(|| {
            flavor_resources.push((name.0.into(), name.1.into()));
            flavor_resources.len() - 1
        })
    }

    fn push(&mut self, stamp: Stamp, what: What) {
        self.track.changes.push(Change {
            entries_later: stamp.0 - self.last.0,
            millis_later: stamp.1 - self.last.1,
            what,
        });
        self.last = stamp;
    }

    fn note_terms(&mut self, stamp: Stamp, terms: Option<Terms>) {
        if terms != self.terms {
            self.used = vec![0; terms.as_ref().map_or(0, |terms| terms.cells.len())];
            self.terms.clone_from(&terms);
            self.push(stamp, What::Terms(terms.map(Box::new)));
        }
    }

    fn note_usage(&mut self, stamp: Stamp, node: QuotaNodeRef<'_>) {
        for (place, cell) in node.tree_state.tree.cell_ids(node.place.node).enumerate() {
            let used = node.tree_state.present[cell];
            if std::mem::replace(&mut self.used[place], used) != used {
                self.push(stamp, What::Usage(place, used));
            }
        }
    }
}
