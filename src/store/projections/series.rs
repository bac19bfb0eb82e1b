//! A chapter's share series, in slices. A history plays only those that hold one of its points, and takes just the
//! lowest and the highest share from the others. So its cost follows its points, not its span.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use bincode::{Decode, Encode};

use super::{
    chunk::{Meta, SERIES},
    slice::Slice,
    track::{QuotaNodeSeries, Tick, Track},
};
use crate::{
    model::{Entry, Millis, QuotaNodeKey, Time},
    state::State,
    store::{
        Result,
        error::At,
        format::{decode, decode_borrowed, encode},
        pack::Pack,
    },
};

/// Each slice begins with every node's condition, so it grows with the nodes.
const SLICE_EVENTS: usize = 512;
const SLICE_EVENTS_PER_NODE: usize = 4;

#[derive(Clone)]
pub(super) struct Series {
    /// Each node's place in the lists of every slice.
    places: BTreeMap<QuotaNodeKey, usize>,
    /// Each with its ticks and tracks, encoded.
    closed: Vec<Arc<(Outline, Vec<u8>)>>,
    open: Slice,
    events: usize,
}

#[derive(Clone, Encode, Decode)]
struct Outline {
    start: i64,
    end: i64,
    /// Rounded: the lowest share, and by how much the highest exceeds it.
    extremes: Vec<Option<(u64, u64)>>,
}

/// What a node went through.
pub enum Passage<'a> {
    /// A condition, which held until just before that time.
    Held(Time, &'a QuotaNodeSeries),
    /// Its lowest and highest share, rounded, in a stretch that holds no point.
    Between(i64, i64),
}

impl Series {
    pub fn after(state: &State) -> Self {
        Self { places: BTreeMap::new(), closed: Vec::new(), open: Slice::after(state), events: 0 }
    }

    pub fn record(&mut self, entry: &Entry, state: &State) {
        self.open.record(entry, state);
        self.events += entry.events.len();
        if self.events >= SLICE_EVENTS.max(SLICE_EVENTS_PER_NODE * self.open.tracks().len()) {
            self.closed.push(Arc::new(close(&self.open, &mut self.places)));
            (self.open, self.events) = (Slice::after(state), 0);
        }
    }

    pub fn sections(&self) -> impl Iterator<Item = Vec<u8>> + use<> {
        let (mut places, mut slices) = (self.places.clone(), self.closed.clone());
        slices.push(Arc::new(close(&self.open, &mut places)));
        let places: BTreeMap<String, usize> =
            places.into_iter().map(|(node, place)| (node.to_string(), place)).collect();
        let outlines: Vec<&Outline> = slices.iter().map(|slice| &slice.0).collect();
        [encode(&(places, outlines))].into_iter().chain(slices.into_iter().map(|slice| slice.1.clone()))
    }
}

fn close(slice: &Slice, places: &mut BTreeMap<QuotaNodeKey, usize>) -> (Outline, Vec<u8>) {
    for (node, _) in slice.tracks() {
        let next = places.len();
        places.entry(node.clone()).or_insert(next);
    }
    let (mut extremes, mut tracks) = (vec![None; places.len()], vec![encode(&Track::default()); places.len()]);
    let ticks = Tick::blended(&slice.ticks, None);
    for (node, track) in slice.tracks() {
        let mut seen = None;
        QuotaNodeSeries::new(None).play(slice.start..=slice.end(), &ticks, track.clone(), |_, node| {
            let share = node.exists().then(|| node.share().rounded().unsigned_abs());
            seen =
                share.map(|share| seen.map_or((share, share), |(min, max)| (share.min(min), share.max(max)))).or(seen);
        });
        (extremes[places[node]], tracks[places[node]]) = (seen.map(|(min, max)| (min, max - min)), encode(track));
    }
    (Outline { start: slice.start.0, end: slice.end().0, extremes }, encode(&(&slice.ticks, tracks)))
}

/// Plays some nodes through the chapters, in order.
pub(super) struct Playback<'a, Show> {
    nodes: &'a [QuotaNodeKey],
    names: Vec<String>,
    /// The points, in order.
    times: &'a [Time],
    half_life: Option<Millis>,
    players: Vec<QuotaNodeSeries>,
    show: Show,
}

/// What a playback needs of one chapter. It is read whole before any of it is shown, so a failed read can be tried again.
pub(super) struct Excerpt {
    /// Of the nodes that are played.
    places: Vec<Option<usize>>,
    slices: Vec<(Outline, Option<Vec<u8>>)>,
}

impl<'a, Show: FnMut(usize, Passage<'_>)> Playback<'a, Show> {
    pub fn new(nodes: &'a [QuotaNodeKey], times: &'a [Time], half_life: Option<Millis>, show: Show) -> Self {
        let players = nodes.iter().map(|_| QuotaNodeSeries::new(half_life)).collect();
        Self { nodes, names: nodes.iter().map(QuotaNodeKey::to_string).collect(), times, half_life, players, show }
    }

    /// The points before a slice, and those up to its end.
    fn passed(&self, outline: &Outline) -> [usize; 2] {
        [outline.start, outline.end].map(|end| self.times.partition_point(|time| time.0 < end))
    }

    /// Under another half-life, no outline holds.
    fn must_play(&self, outline: &Outline) -> bool {
        let [before, by_its_end] = self.passed(outline);
        before < by_its_end || (self.half_life.is_some() && before < self.times.len())
    }

    pub fn read(&self, pack: &Pack<Meta>) -> Result<Excerpt> {
        let bytes = pack.section(SERIES)?;
        let (places, outlines): (Vec<(&str, usize)>, Vec<Outline>) = decode_borrowed(&bytes).at(pack.path())?;
        let place =
            |name: &String| places.binary_search_by_key(&&**name, |(name, _)| name).ok().map(|index| places[index].1);
        let slices = outlines.into_iter().zip(SERIES + 1..).map(|(outline, section)| {
            let bytes = self.must_play(&outline).then(|| pack.section(section)).transpose()?;
            Ok((outline, bytes))
        });
        Ok(Excerpt { places: self.names.iter().map(place).collect(), slices: slices.collect::<Result<_>>()? })
    }

    pub fn play(&mut self, Excerpt { places, slices }: Excerpt, path: &Path) -> Result<()> {
        for (outline, bytes) in slices {
            if let Some(bytes) = bytes {
                let (ticks, tracks): (Vec<Tick>, Vec<&[u8]>) = decode_borrowed(&bytes).at(path)?;
                let track = |place: &Option<usize>| {
                    place.and_then(|place| tracks.get(place)).map_or(Ok(Track::default()), |bytes| decode(bytes))
                };
                let tracks = places.iter().map(track).collect::<std::result::Result<_, _>>().at(path)?;
                self.play_slice(Time(outline.start), Time(outline.end), &ticks, tracks);
            } else if (1..self.times.len()).contains(&self.passed(&outline)[0]) {
                for (node, place) in places.iter().enumerate() {
                    if let Some((min, more)) = place.and_then(|place| *outline.extremes.get(place)?) {
                        (self.show)(node, Passage::Between(min as i64, min.saturating_add(more) as i64));
                    }
                }
            }
        }
        Ok(())
    }

    /// The chapter that is still open. Its last conditions hold for ever.
    pub fn finish(mut self, Series { places, closed, open, .. }: &Series, path: &Path) -> Result<()> {
        let slices =
            closed.iter().map(|slice| (slice.0.clone(), self.must_play(&slice.0).then(|| slice.1.clone()))).collect();
        self.play(Excerpt { places: self.nodes.iter().map(|node| places.get(node).copied()).collect(), slices }, path)?;
        if self.times.last() >= Some(&open.start) {
            self.play_slice(
                open.start,
                Time(i64::MAX),
                &open.ticks,
                self.nodes.iter().map(|node| open.track(node)).collect(),
            );
        }
        Ok(())
    }

    fn play_slice(&mut self, start: Time, end: Time, ticks: &[Tick], tracks: Vec<Track>) {
        let ticks = Tick::blended(ticks, self.half_life);
        for (place, (player, track)) in self.players.iter_mut().zip(tracks).enumerate() {
            player.play(start..=end, &ticks, track, |until, node| (self.show)(place, Passage::Held(until, node)));
        }
    }
}
