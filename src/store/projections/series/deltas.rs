//! The stored form of a block of a series. Times are in milliseconds.

use bincode::{Decode, Encode};

use crate::{
    model::{Millis, RulesVersion},
    state::{AverageStep, WideAmount},
};

/// An entry's position in a block. The default position is the block's start, before its first entry.
#[derive(Clone, Copy, Default, Encode, Decode)]
pub(super) struct BlockPosition {
    /// The entry's number in the block, counted from 1.
    pub entry: u64,
    /// The entry's time since the block's start.
    pub millis: i64,
}

/// A usage sample. Each one decays the history of every quota node, so a block stores it once for all of them.
#[derive(Clone, Encode, Decode)]
pub(super) struct SamplePoint {
    pub position: BlockPosition,
    /// The time that the sample covers.
    pub elapsed: i64,
    /// The half-life that was configured at the time.
    pub half_life: i64,
    /// The version of the rules under which the sample was logged.
    pub rules: u32,
}

/// A usage sample with its effect on a history worked out.
pub(super) struct SampleStep {
    pub position: BlockPosition,
    pub step: AverageStep,
}

/// Works out the effect of each sample, under `half_life` if one is given, or else under the configured one.
pub(super) fn sample_steps(samples: &[SamplePoint], half_life: Option<Millis>) -> Vec<SampleStep> {
    let step_of = |sample: &SamplePoint| {
        let half_life = half_life.unwrap_or(Millis(sample.half_life));
        let step = AverageStep::new(Millis(sample.elapsed), half_life, RulesVersion(sample.rules));
        SampleStep { position: sample.position, step }
    };
    samples.iter().map(step_of).collect()
}

/// All that happened to one quota node in one block.
#[derive(Clone, Default, Encode, Decode)]
pub(super) struct NodeDeltas {
    /// The names of flavors and resources, which the deltas refer to by index.
    pub flavor_resources: Vec<(String, String)>,
    /// The deltas in order. Those at the block's start describe the node from nothing, so a block can be played alone.
    pub deltas: Vec<TimedDelta>,
}

/// A delta, with its distance from the one before.
#[derive(Clone, Encode, Decode)]
pub(super) struct TimedDelta {
    pub entries_later: u64,
    pub millis_later: i64,
    pub delta: NodeDelta,
}

/// A change to something that a quota node's share depends on.
#[derive(Clone, Encode, Decode)]
pub(super) enum NodeDelta {
    /// The node has new quotas or weights, or with `None` no longer exists. All its usage returns to 0.
    Configured(Option<Box<NodeConfig>>),
    /// The usage has changed in the cell with this index in [`NodeConfig::cells`].
    Usage { cell: usize, used: WideAmount },
    /// This entry's sample found that the node had borrowed this amount multiplied by milliseconds.
    Borrowed { flavor_resource: usize, integral: u128 },
    /// The node has this history of borrowing at the block's start.
    History { flavor_resource: usize, history: f64 },
}

/// The quotas and weights from which a quota node's share is computed.
#[derive(Clone, PartialEq, Encode, Decode)]
pub(super) struct NodeConfig {
    pub present_weight: PresentWeight,
    pub cells: Vec<CellConfig>,
    /// The node's fair-sharing weight.
    pub weight: f64,
    pub resources: Vec<ResourceConfig>,
}

/// How much present borrowing counts beside history (rule H4).
#[derive(Clone, Copy, PartialEq, Encode, Decode)]
pub(super) enum PresentWeight {
    /// The weight is configured.
    Fixed(f64),
    /// As much as one sample counts, which changes when history is asked for under another half-life.
    OfOneSample { interval: i64, half_life: i64 },
}

/// The quota of one cell, which is one flavor resource at one quota node.
#[derive(Clone, PartialEq, Encode, Decode)]
pub(super) struct CellConfig {
    /// An index into [`NodeDeltas::flavor_resources`].
    pub flavor_resource: usize,
    /// Whether the flavor resource is shown even while it is not in use.
    pub listed: bool,
    /// The quota beyond which usage is borrowed, if any can be.
    pub borrows_beyond: Option<WideAmount>,
}

impl CellConfig {
    /// How much of a usage is borrowed.
    pub fn borrowed(&self, used: WideAmount) -> WideAmount {
        self.borrows_beyond.map_or(0, |quota| (used - quota).max(0))
    }
}

/// One resource's term of the share formula.
#[derive(Clone, PartialEq, Encode, Decode)]
pub(super) struct ResourceConfig {
    pub resource: String,
    pub lendable: f64,
    /// The index of each flavor's cell, and the flavor's weight.
    pub flavors: Vec<(usize, f64)>,
}
