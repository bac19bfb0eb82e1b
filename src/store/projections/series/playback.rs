//! Picks the blocks of a series that a query needs, and plays them.

use std::{ops::RangeInclusive, path::Path};

use super::{
    deltas::{NodeDeltas, SamplePoint, sample_steps},
    node::QuotaNodeSeries,
    recording::{BlockSummary, ChunkSeries, ShareRange},
};
use crate::{
    model::{Millis, QuotaNodeKey, Time},
    store::{
        Result,
        error::AtPath,
        format::{Undecodable, decode, decode_borrowed},
    },
};

/// What a quota node went through in one span of time.
pub enum SeriesSpan<'a> {
    /// The node was like this until just before this time.
    Held(Time, &'a QuotaNodeSeries),
    /// The node's rounded share was between these two, in a block that holds none of the query's points.
    Between(i64, i64),
}

/// Which quota nodes' shares are wanted, and at which points in time.
pub struct SeriesQuery<'a> {
    nodes: &'a [QuotaNodeKey],
    /// The name of each of `nodes`, as a stored series has it.
    names: Vec<String>,
    /// The points, in ascending order.
    times: &'a [Time],
    /// A half-life to use in place of the configured one.
    half_life: Option<Millis>,
}

/// What a query needs of one chunk. It is read whole before any of it is played, so a failed read can be tried again.
pub struct PlaybackInput {
    /// The column of each of the query's nodes, if the chunk knows that node.
    columns: Vec<Option<usize>>,
    /// Each block's summary, with its bytes if it must be played.
    blocks: Vec<(BlockSummary, Option<Vec<u8>>)>,
}

impl<'a> SeriesQuery<'a> {
    /// A query for the shares of `nodes` at `times`, which must ascend. A `half_life` replaces the configured one.
    pub fn new(nodes: &'a [QuotaNodeKey], times: &'a [Time], half_life: Option<Millis>) -> Self {
        Self { nodes, names: nodes.iter().map(QuotaNodeKey::to_string).collect(), times, half_life }
    }

    /// Reads what the query needs of a stored series, whose sections `read_section` gives. Errors name `path`.
    pub fn read(&self, read_section: impl Fn(usize) -> Result<Vec<u8>>, path: &Path) -> Result<PlaybackInput> {
        let directory = read_section(0)?;
        let (columns, summaries): (Vec<(&str, usize)>, Vec<BlockSummary>) = decode_borrowed(&directory).at(path)?;
        let column_of = |wanted: &String| {
            let index = columns.binary_search_by_key(&wanted.as_str(), |(name, _)| name).ok()?;
            Some(columns[index].1)
        };
        let mut blocks = Vec::with_capacity(summaries.len());
        for (section, summary) in (1..).zip(summaries) {
            let bytes = if self.must_play(&summary) { Some(read_section(section)?) } else { None };
            blocks.push((summary, bytes));
        }
        Ok(PlaybackInput { columns: self.names.iter().map(column_of).collect(), blocks })
    }

    /// Copies what the query needs of the finished blocks of a series in memory.
    fn copy_from(&self, series: &ChunkSeries) -> PlaybackInput {
        let columns = self.nodes.iter().map(|node| series.columns.get(node).copied());
        let blocks = series.finished.iter().map(|block| {
            let bytes = self.must_play(&block.summary).then(|| block.bytes.clone());
            (block.summary.clone(), bytes)
        });
        PlaybackInput { columns: columns.collect(), blocks: blocks.collect() }
    }

    fn points_before(&self, time: i64) -> usize {
        self.times.partition_point(|point| point.0 < time)
    }

    fn must_play(&self, block: &BlockSummary) -> bool {
        let points_before = self.points_before(block.start);
        if self.half_life.is_some() {
            // No summary or stored history applies under another half-life, so every block up to the last point counts.
            return points_before < self.times.len();
        }
        points_before < self.points_before(block.end)
    }

    /// Whether a block that holds no point comes after the first point and before the last.
    fn is_between_points(&self, block: &BlockSummary) -> bool {
        (1..self.times.len()).contains(&self.points_before(block.start))
    }
}

/// Plays a query's nodes through the chunks, in order.
pub struct Playback<'a, Visit> {
    query: &'a SeriesQuery<'a>,
    /// Each of the query's nodes, as far as it has been played.
    nodes: Vec<QuotaNodeSeries>,
    visit: Visit,
}

impl<'a, Visit: FnMut(usize, SeriesSpan<'_>)> Playback<'a, Visit> {
    /// A playback that gives `visit` a node's index in the query, and each of that node's spans in order.
    pub fn new(query: &'a SeriesQuery<'a>, visit: Visit) -> Self {
        Self { query, nodes: query.nodes.iter().map(|_| QuotaNodeSeries::new(query.half_life)).collect(), visit }
    }

    /// Plays the next chunk. Errors name `path`.
    pub fn play(&mut self, input: PlaybackInput, path: &Path) -> Result<()> {
        for (summary, bytes) in &input.blocks {
            if let Some(bytes) = bytes {
                self.play_encoded_block(summary, bytes, &input.columns).at(path)?;
            } else if self.query.is_between_points(summary) {
                self.visit_summary(summary, &input.columns);
            }
        }
        Ok(())
    }

    /// Plays the open chunk, which comes last. The nodes stay for ever as it leaves them. Errors name `path`.
    pub fn finish(mut self, series: &ChunkSeries, path: &Path) -> Result<()> {
        self.play(self.query.copy_from(series), path)?;
        let block = &series.open;
        if self.query.times.last().is_some_and(|last| *last >= block.start) {
            let deltas = self.query.nodes.iter().map(|node| block.deltas_of(node)).collect();
            self.play_block(block.start..=Time(i64::MAX), &block.samples, deltas);
        }
        Ok(())
    }

    fn visit_summary(&mut self, summary: &BlockSummary, columns: &[Option<usize>]) {
        for (index, column) in columns.iter().enumerate() {
            let Some(column) = column else { continue };
            if let Some(Some(ShareRange { lowest, spread })) = summary.shares.get(*column).copied() {
                (self.visit)(index, SeriesSpan::Between(lowest as i64, lowest.saturating_add(spread) as i64));
            }
        }
    }

    fn play_encoded_block(
        &mut self,
        summary: &BlockSummary,
        bytes: &[u8],
        columns: &[Option<usize>],
    ) -> std::result::Result<(), Undecodable> {
        let (samples, encoded_columns): (Vec<SamplePoint>, Vec<&[u8]>) = decode_borrowed(bytes)?;
        let mut deltas = Vec::with_capacity(columns.len());
        for column in columns {
            deltas.push(match column.and_then(|column| encoded_columns.get(column)) {
                Some(encoded) => decode(encoded)?,
                None => NodeDeltas::default(),
            });
        }
        self.play_block(Time(summary.start)..=Time(summary.end), &samples, deltas);
        Ok(())
    }

    fn play_block(&mut self, span: RangeInclusive<Time>, samples: &[SamplePoint], deltas: Vec<NodeDeltas>) {
        let steps = sample_steps(samples, self.query.half_life);
        for (index, (node, deltas)) in self.nodes.iter_mut().zip(deltas).enumerate() {
            node.play(span.clone(), &steps, deltas, |until, node| (self.visit)(index, SeriesSpan::Held(until, node)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_played_only_if_it_holds_a_point_or_the_half_life_is_another() {
        let times = [Time(100), Time(200)];
        let configured = SeriesQuery::new(&[], &times, None);
        let another = SeriesQuery::new(&[], &times, Some(Millis(1)));
        // The block's span, whether it is played, and whether it is played under another half-life.
        let rows = [
            (0..100, false, true),
            (100..110, true, true),
            (110..200, false, true),
            (200..210, true, true),
            (210..300, false, false),
        ];
        for (span, played, played_under_another) in rows {
            let block = BlockSummary { start: span.start, end: span.end, shares: Vec::new() };
            assert_eq!(configured.must_play(&block), played, "{span:?}");
            assert_eq!(another.must_play(&block), played_under_another, "{span:?}");
        }
    }

    #[test]
    fn only_the_summaries_between_the_first_and_the_last_point_are_visited() {
        let nodes = [QuotaNodeKey::Queue(crate::model::QueueName::trusted("a"))];
        let times = [Time(100), Time(200)];
        let query = SeriesQuery::new(&nodes, &times, None);
        let block = |start, lowest| {
            (BlockSummary { start, end: start + 10, shares: vec![Some(ShareRange { lowest, spread: 5 })] }, None)
        };
        let input = PlaybackInput { columns: vec![Some(0)], blocks: vec![block(0, 1), block(150, 2), block(250, 3)] };
        let mut ranges = Vec::new();
        let mut playback = Playback::new(&query, |_, span| {
            if let SeriesSpan::Between(lowest, highest) = span {
                ranges.push((lowest, highest));
            }
        });
        playback.play(input, Path::new("")).unwrap();
        assert_eq!(ranges, [(2, 7)]);
    }
}
