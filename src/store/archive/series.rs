//! Records, node by node, the few things that a share depends on. A share's history then needs no replay.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    chapter::{Meta, SERIES},
    track::{Change, Terms, Tick, Track, What},
};
use crate::{
    model::{Entry, Event, NodeKey, Pair, Time},
    state::{NodeRef, State, Total, Tree},
    store::{Result, format::encode, pack::Pack},
};

#[derive(Clone)]
pub(super) struct Series {
    /// The time of the entry before the chapter, from which its times are counted.
    start: Time,
    ticks: Vec<Tick>,
    nodes: BTreeMap<NodeKey, Recording>,
    /// A tree of the state as last seen. All are replaced together whenever objects change.
    witness: Option<Arc<Tree>>,
}

#[derive(Clone, Default)]
struct Recording {
    track: Track,
    terms: Option<Terms>,
    /// By the place in `terms.cells`.
    used: Vec<Total>,
    last: Stamp,
}

/// An entry: its offset in the chapter, counted from 1, and its time since the chapter's start.
type Stamp = (u64, i64);

/// What a chapter holds for some nodes.
pub(super) struct Excerpt {
    pub start: Time,
    pub ticks: Vec<Tick>,
    pub tracks: Vec<Track>,
}

impl Series {
    pub fn after(state: &State) -> Self {
        let mut series = Self { start: state.time(), ticks: Vec::new(), nodes: BTreeMap::new(), witness: None };
        series.record_all_nodes((0, 0), state);
        for ((node, pair), memory) in state.memories().into_iter().filter(|(_, memory)| memory.history > 0.0) {
            let recording = series.nodes.entry(node).or_default();
            let pair = recording.pair(&pair);
            recording.push((0, 0), What::History(pair, memory.history));
        }
        series
    }

    pub fn record(&mut self, offset: u64, entry: &Entry, state: &State) {
        let stamp = (offset + 1, (entry.time - self.start).0);
        if self.witness.as_ref().map(Arc::as_ptr) != state.trees().first().map(|book| Arc::as_ptr(&book.tree)) {
            self.record_all_nodes(stamp, state);
        }
        for (_, event) in &entry.events {
            for node in event.charged_queue().and_then(|queue| state.queue(queue)).into_iter().flat_map(NodeRef::path) {
                self.nodes.get_mut(node.key()).into_iter().for_each(|recording| recording.note_usage(stamp, node));
            }
            let Event::UsageSampled(sample) = event else { continue };
            self.ticks.push(Tick {
                entry: stamp.0,
                time: stamp.1,
                elapsed: sample.elapsed.0,
                half_life: state.policy().half_life.0,
            });
            for (node, pair, area) in sample.nodes.iter().filter(|(_, _, area)| area.borrowing > 0) {
                let recording = self.nodes.entry(node.clone()).or_default();
                let pair = recording.pair(pair);
                recording.push(stamp, What::Borrowed(pair, area.borrowing));
            }
        }
    }

    fn record_all_nodes(&mut self, stamp: Stamp, state: &State) {
        self.witness = state.trees().first().map(|book| book.tree.clone());
        for (_, recording) in self.nodes.iter_mut().filter(|(key, _)| state.node(key).is_none()) {
            recording.note_terms(stamp, None);
        }
        for node in state.nodes() {
            let recording = self.nodes.entry(node.key().clone()).or_default();
            let terms = Terms::of(node, state.policy(), |pair| recording.pair(pair));
            recording.note_terms(stamp, Some(terms));
            recording.note_usage(stamp, node);
        }
    }

    pub fn sections(&self) -> impl Iterator<Item = Vec<u8>> {
        let names: Vec<String> = self.nodes.keys().map(NodeKey::to_string).collect();
        let tracks = self.nodes.values().map(|recording| encode(&recording.track));
        [encode(&(self.start.0, &self.ticks, names))].into_iter().chain(tracks)
    }

    pub fn excerpt(&self, nodes: &[NodeKey]) -> Excerpt {
        let tracks =
            nodes.iter().map(|node| self.nodes.get(node).map(|recording| recording.track.clone()).unwrap_or_default());
        Excerpt { start: self.start, ticks: self.ticks.clone(), tracks: tracks.collect() }
    }
}

impl Excerpt {
    pub fn read(pack: &Pack<Meta>, nodes: &[NodeKey]) -> Result<Self> {
        let (start, ticks, names): (i64, Vec<Tick>, Vec<String>) = pack.decoded(SERIES)?;
        let sections: BTreeMap<String, usize> = names.into_iter().zip(SERIES + 1..).collect();
        let track = |node: &NodeKey| {
            sections.get(&node.to_string()).map_or(Ok(Track::default()), |section| pack.decoded(*section))
        };
        Ok(Self { start: Time(start), ticks, tracks: nodes.iter().map(track).collect::<Result<_>>()? })
    }
}

impl Recording {
    fn pair(&mut self, pair: &Pair) -> usize {
        let (pairs, name) = (&mut self.track.pairs, (pair.flavor.as_str(), pair.resource.as_str()));
        pairs.iter().position(|(flavor, resource)| (&**flavor, &**resource) == name).unwrap_or_else(|| {
            pairs.push((name.0.into(), name.1.into()));
            pairs.len() - 1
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

    fn note_usage(&mut self, stamp: Stamp, node: NodeRef<'_>) {
        for (place, cell) in node.book.tree.cell_ids(node.place.node).enumerate() {
            let used = node.book.present[cell];
            if std::mem::replace(&mut self.used[place], used) != used {
                self.push(stamp, What::Usage(place, used));
            }
        }
    }
}
