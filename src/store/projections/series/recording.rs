//! Cuts a chunk's series into blocks, and summarises and encodes each block when it is full.

use std::{collections::BTreeMap, sync::Arc};

use bincode::{Decode, Encode};

use super::{
    block::SeriesBlock,
    deltas::{NodeDeltas, SampleStep, sample_steps},
    node::QuotaNodeSeries,
};
use crate::{
    model::{Entry, QuotaNodeKey},
    state::State,
    store::format::encode,
};

/// The least number of events in a full block.
const BLOCK_EVENTS: usize = 512;
/// Each block begins by describing every quota node, so blocks grow with the number of nodes.
const BLOCK_EVENTS_PER_NODE: usize = 4;

/// The share series of an open chunk.
#[derive(Clone)]
pub struct ChunkSeries {
    /// Each quota node's column, which is its index in the lists of every block of the chunk.
    pub(super) columns: BTreeMap<QuotaNodeKey, usize>,
    pub(super) finished: Vec<Arc<EncodedBlock>>,
    pub(super) open: SeriesBlock,
    events_in_open: usize,
}

/// A finished block.
pub(super) struct EncodedBlock {
    pub summary: BlockSummary,
    /// The block's samples, and the deltas of each column. Each column is encoded apart, so that it can be decoded alone.
    pub bytes: Vec<u8>,
}

/// What a query can know of a block without playing it.
#[derive(Clone, Encode, Decode)]
pub(super) struct BlockSummary {
    /// The time of the entry before the block.
    pub start: i64,
    /// The time of the block's last entry.
    pub end: i64,
    /// The range of each column's share, or `None` if that node did not exist.
    pub shares: Vec<Option<ShareRange>>,
}

/// The range of a quota node's rounded share within a block.
#[derive(Clone, Copy, Encode, Decode)]
pub(super) struct ShareRange {
    pub lowest: u64,
    /// By how much the highest share exceeds the lowest, which takes fewer bytes than the share itself.
    pub spread: u64,
}

impl ChunkSeries {
    /// An empty series that begins after `state`.
    pub fn after(state: &State) -> Self {
        Self { columns: BTreeMap::new(), finished: Vec::new(), open: SeriesBlock::after(state), events_in_open: 0 }
    }

    /// Records what an entry changed. `state` is the state after the entry.
    pub fn record(&mut self, entry: &Entry, state: &State) {
        self.open.record(entry, state);
        self.events_in_open += entry.events.len();
        if self.events_in_open >= BLOCK_EVENTS.max(BLOCK_EVENTS_PER_NODE * self.open.nodes().len()) {
            self.finished.push(Arc::new(encode_block(&self.open, &mut self.columns)));
            self.open = SeriesBlock::after(state);
            self.events_in_open = 0;
        }
    }

    /// The stored form of the series: a directory of the columns and the summaries, and then each block.
    pub fn sections(&self) -> impl Iterator<Item = Vec<u8>> + use<> {
        let mut columns = self.columns.clone();
        let mut blocks = self.finished.clone();
        blocks.push(Arc::new(encode_block(&self.open, &mut columns)));

        let columns_by_name: BTreeMap<String, usize> =
            columns.into_iter().map(|(node, column)| (node.to_string(), column)).collect();
        let summaries: Vec<&BlockSummary> = blocks.iter().map(|block| &block.summary).collect();
        let directory = encode(&(columns_by_name, summaries));
        std::iter::once(directory).chain(blocks.into_iter().map(|block| block.bytes.clone()))
    }
}

/// Summarises and encodes a block, and gives a column to each of its nodes that has none yet.
fn encode_block(block: &SeriesBlock, columns: &mut BTreeMap<QuotaNodeKey, usize>) -> EncodedBlock {
    for (node, _) in block.nodes() {
        let next_column = columns.len();
        columns.entry(node.clone()).or_insert(next_column);
    }
    let steps = sample_steps(&block.samples, None);
    let mut shares = vec![None; columns.len()];
    let mut encoded_columns = vec![encode(&NodeDeltas::default()); columns.len()];
    for (node, deltas) in block.nodes() {
        let column = columns[node];
        shares[column] = share_range(block, &steps, deltas);
        encoded_columns[column] = encode(deltas);
    }
    EncodedBlock {
        summary: BlockSummary { start: block.start.0, end: block.end().0, shares },
        bytes: encode(&(&block.samples, encoded_columns)),
    }
}

/// Plays one node's deltas to find the range of its share.
fn share_range(block: &SeriesBlock, steps: &[SampleStep], deltas: &NodeDeltas) -> Option<ShareRange> {
    let mut lowest = u64::MAX;
    let mut highest = 0;
    QuotaNodeSeries::new(None).play(block.start..=block.end(), steps, deltas.clone(), |_, node| {
        if node.exists() {
            let share = node.share().rounded().unsigned_abs();
            lowest = lowest.min(share);
            highest = highest.max(share);
        }
    });
    let node_existed = lowest <= highest;
    node_existed.then(|| ShareRange { lowest, spread: highest - lowest })
}
