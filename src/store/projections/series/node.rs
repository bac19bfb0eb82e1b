//! Plays one quota node's deltas. The share comes from the state's own formula, so a series and a state agree.

use std::ops::RangeInclusive;

use super::deltas::{BlockPosition, CellConfig, NodeConfig, NodeDelta, NodeDeltas, PresentWeight, SampleStep};
use crate::{
    model::{FlavorName, FlavorResource, Millis, ResourceName, Time},
    state::{AverageStep, Borrowing, ResourceTerm, Share, ShareFormula, ShareParts, Smoothing, WideAmount, to_float},
};

/// A quota node at one moment of the playback of its series.
pub struct QuotaNodeSeries {
    /// A half-life to use in place of the configured one.
    half_life: Option<Millis>,
    flavor_resources: Vec<FlavorResource>,
    /// The history of borrowing for each of `flavor_resources`.
    history: Vec<f64>,
    /// The effect of the last sample, and the histories from before it.
    last_step: Option<AverageStep>,
    history_before_sample: Vec<f64>,
    exists: bool,
    /// Each cell with its usage.
    cells: Vec<(CellConfig, WideAmount)>,
    formula: ShareFormula,
    present_weight: Smoothing,
}

/// One flavor resource of a [`QuotaNodeSeries`].
pub struct FlavorResourceSeries<'a> {
    /// The flavor and the resource.
    pub flavor_resource: &'a FlavorResource,
    /// How much the node uses.
    pub usage: WideAmount,
    /// How much of the usage is borrowed.
    pub borrowing: WideAmount,
    /// The moving average of the node's borrowing.
    pub history: f64,
}

impl QuotaNodeSeries {
    /// A node that does not exist yet. A `half_life` replaces the configured one.
    pub(super) fn new(half_life: Option<Millis>) -> Self {
        Self {
            half_life,
            flavor_resources: Vec::new(),
            history: Vec::new(),
            last_step: None,
            history_before_sample: Vec::new(),
            exists: false,
            cells: Vec::new(),
            formula: ShareFormula::default(),
            present_weight: Smoothing::NO_MEMORY,
        }
    }

    /// Whether the node exists at this moment.
    pub fn exists(&self) -> bool {
        self.exists
    }

    /// The node's share.
    pub fn share(&self) -> Share {
        self.formula.share(self.present_weight, |cell| self.borrowing(cell))
    }

    /// The node's share, with the figures that it is made of.
    pub fn share_parts(&self) -> ShareParts<'_> {
        self.formula.parts(self.present_weight, |cell| self.borrowing(cell))
    }

    /// The node's flavor resources that are listed or in use.
    pub fn flavor_resources(&self) -> impl Iterator<Item = FlavorResourceSeries<'_>> {
        self.cells.iter().filter(|(cell, used)| cell.listed || *used > 0).map(|(cell, used)| FlavorResourceSeries {
            flavor_resource: &self.flavor_resources[cell.flavor_resource],
            usage: *used,
            borrowing: cell.borrowed(*used),
            history: self.history[cell.flavor_resource],
        })
    }

    fn borrowing(&self, index: usize) -> Borrowing {
        let (cell, used) = &self.cells[index];
        Borrowing { now: to_float(cell.borrowed(*used)), history: self.history[cell.flavor_resource] }
    }

    /// Plays the block that covers `span`.
    ///
    /// `held_until` sees the node before each entry that changes it, with that entry's time, and once more at the end.
    pub(super) fn play(
        &mut self,
        span: RangeInclusive<Time>,
        samples: &[SampleStep],
        recorded: NodeDeltas,
        mut held_until: impl FnMut(Time, &Self),
    ) {
        let time_of = |position: BlockPosition| *span.start() + Millis(position.millis);
        self.begin_block(recorded.flavor_resources);
        let mut samples = samples.iter().peekable();
        let mut position = BlockPosition::default();
        // An entry can have a sample and several deltas, and the node is not shown between them.
        let mut entry_in_progress = position.entry;

        for timed in recorded.deltas {
            position.entry += timed.entries_later;
            position.millis += timed.millis_later;
            while let Some(sample) = samples.next_if(|sample| sample.position.entry <= position.entry) {
                held_until(time_of(sample.position), self);
                entry_in_progress = sample.position.entry;
                self.decay(sample.step);
            }
            if position.entry != entry_in_progress {
                held_until(time_of(position), self);
                entry_in_progress = position.entry;
            }
            self.apply(timed.delta);
        }
        for sample in samples {
            held_until(time_of(sample.position), self);
            self.decay(sample.step);
        }
        held_until(*span.end(), self);
    }

    /// Resets the node for a block, whose first deltas describe it anew, and takes on the block's flavor resources.
    fn begin_block(&mut self, names: Vec<(String, String)>) {
        let flavor_resources = names.into_iter().map(|(flavor, resource)| FlavorResource {
            flavor: FlavorName::trusted(flavor),
            resource: ResourceName::trusted(resource),
        });
        let earlier_flavor_resources = std::mem::replace(&mut self.flavor_resources, flavor_resources.collect());
        let earlier_history = std::mem::replace(&mut self.history, vec![0.0; self.flavor_resources.len()]);
        self.last_step = None;
        self.configure(None);

        // A block stores the histories under the configured half-life. Under another, they are carried over instead.
        if self.half_life.is_none() {
            return;
        }
        for (flavor_resource, history) in earlier_flavor_resources.into_iter().zip(earlier_history) {
            match self.flavor_resources.iter().position(|other| *other == flavor_resource) {
                Some(index) => self.history[index] = history,
                None => {
                    self.flavor_resources.push(flavor_resource);
                    self.history.push(history);
                }
            }
        }
    }

    /// Applies a sample as if nothing had been borrowed. A [`NodeDelta::Borrowed`] follows for each exception.
    fn decay(&mut self, step: AverageStep) {
        self.last_step = Some(step);
        self.history_before_sample.clone_from(&self.history);
        for history in &mut self.history {
            *history = step.next(*history, 0);
        }
    }

    fn apply(&mut self, delta: NodeDelta) {
        match delta {
            NodeDelta::Configured(config) => self.configure(config.map(|boxed| *boxed)),
            NodeDelta::Usage { cell, used } => self.cells[cell].1 = used,
            NodeDelta::Borrowed { flavor_resource, integral } => {
                if let Some(step) = self.last_step {
                    self.history[flavor_resource] = step.next(self.history_before_sample[flavor_resource], integral);
                }
            }
            NodeDelta::History { flavor_resource, history } => {
                if self.half_life.is_none() {
                    self.history[flavor_resource] = history;
                }
            }
        }
    }

    fn configure(&mut self, config: Option<NodeConfig>) {
        self.exists = config.is_some();
        let Some(config) = config else {
            self.cells.clear();
            self.formula = ShareFormula::default();
            return;
        };
        self.cells = config.cells.into_iter().map(|cell| (cell, 0)).collect();
        let terms = config.resources.into_iter().map(|stored| ResourceTerm {
            resource: ResourceName::trusted(stored.resource),
            lendable: stored.lendable,
            flavors: stored.flavors.into(),
        });
        self.formula = ShareFormula { weight: config.weight, terms: terms.collect() };
        self.present_weight = match config.present_weight {
            PresentWeight::Fixed(weight) => Smoothing::new(weight),
            PresentWeight::OfOneSample { interval, half_life } => {
                Smoothing::after(Millis(interval), self.half_life.unwrap_or(Millis(half_life)))
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::{
        super::deltas::{ResourceConfig, SamplePoint, TimedDelta, sample_steps},
        *,
    };

    const HALF_LIFE: i64 = 1000;

    /// A node with a quota of 4 GPUs, of 8 that can be lent, whose share counts only present borrowing.
    fn configured() -> NodeDelta {
        NodeDelta::Configured(Some(Box::new(NodeConfig {
            present_weight: PresentWeight::Fixed(1.0),
            cells: vec![CellConfig { flavor_resource: 0, listed: true, borrows_beyond: Some(4) }],
            weight: 1.0,
            resources: vec![ResourceConfig { resource: "gpu".into(), lendable: 8.0, flavors: vec![(0, 1.0)] }],
        })))
    }

    /// Plays a block of 10 s in which entry `n` comes after `n` seconds. Each row of `deltas` begins with its entry.
    fn play<T>(
        node: &mut QuotaNodeSeries,
        sampled_entries: &[u64],
        deltas: Vec<(u64, NodeDelta)>,
        look: impl Fn(&QuotaNodeSeries) -> T,
    ) -> Vec<(i64, T)> {
        let mut recorded = NodeDeltas { flavor_resources: vec![("a100".into(), "gpu".into())], deltas: Vec::new() };
        let mut previous = 0;
        for (entry, delta) in deltas {
            let entries_later = entry - previous;
            recorded.deltas.push(TimedDelta { entries_later, millis_later: 1000 * entries_later as i64, delta });
            previous = entry;
        }
        let sample_at = |&entry: &u64| SamplePoint {
            position: BlockPosition { entry, millis: 1000 * entry as i64 },
            elapsed: 1000,
            half_life: HALF_LIFE,
            rules: 2,
        };
        let samples: Vec<_> = sampled_entries.iter().map(sample_at).collect();
        let steps = sample_steps(&samples, node.half_life);
        let mut seen = Vec::new();
        node.play(Time(0)..=Time(10_000), &steps, recorded, |until, node| seen.push((until.0 / 1000, look(node))));
        seen
    }

    fn history(node: &QuotaNodeSeries) -> i64 {
        node.history[0].round() as i64
    }

    #[test]
    fn a_node_is_shown_once_before_each_entry_that_changes_it_and_at_the_end() {
        let deltas = vec![
            (0, configured()),
            (2, NodeDelta::Usage { cell: 0, used: 8 }),
            (2, NodeDelta::Usage { cell: 0, used: 6 }),
            (5, NodeDelta::Configured(None)),
        ];
        let share = |node: &QuotaNodeSeries| node.exists().then(|| node.share().rounded());
        assert_eq!(
            play(&mut QuotaNodeSeries::new(None), &[], deltas, share),
            [(2, Some(0)), (5, Some(250)), (10, None)]
        );
    }

    /// Rule H3.
    #[test]
    fn a_sample_decays_the_history_once_whether_or_not_it_found_borrowing() {
        let deltas = vec![
            (0, configured()),
            (0, NodeDelta::History { flavor_resource: 0, history: 80.0 }),
            (2, NodeDelta::Borrowed { flavor_resource: 0, integral: 20 * 1000 }),
        ];
        let seen = play(&mut QuotaNodeSeries::new(None), &[1, 2, 3], deltas, history);
        assert_eq!(seen, [(1, 80), (2, 40), (3, 30), (10, 15)]);
    }

    #[test]
    fn under_another_half_life_the_history_is_carried_over_and_the_stored_one_is_ignored() {
        let mut node = QuotaNodeSeries::new(Some(Millis(HALF_LIFE / 2)));
        let first = vec![(0, configured()), (1, NodeDelta::Borrowed { flavor_resource: 0, integral: 80 * 1000 })];
        assert_eq!(play(&mut node, &[1], first, history), [(1, 0), (10, 60)]);
        let second = vec![(0, configured()), (0, NodeDelta::History { flavor_resource: 0, history: 40.0 })];
        assert_eq!(play(&mut node, &[1], second, history), [(1, 60), (10, 15)]);
    }
}
