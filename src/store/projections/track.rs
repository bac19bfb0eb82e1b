//! One node's recorded changes, and their playback. It works with the state's own formula, so the two agree.

use std::ops::RangeInclusive;

use bincode::{Decode, Encode};

use crate::{
    model::{FlavorName, FlavorResource, Millis, ResourceName, RulesVersion, Time},
    state::{
        AverageStep, Borrowing, QuotaNodeRef, ResourceTerm, SchedulingPolicy, Share, ShareFormula, ShareParts,
        Smoothing, WideAmount, to_float,
    },
};

/// A usage sample, which every node has.
#[derive(Clone, Encode, Decode)]
pub(super) struct Tick {
    pub entry: u64,
    pub time: i64,
    pub elapsed: i64,
    pub half_life: i64,
    pub rules: u32,
}

impl Tick {
    /// Each with what it does to history, which is the same for every node.
    pub fn blended(ticks: &[Self], half_life: Option<Millis>) -> Vec<(&Self, AverageStep)> {
        let step = |tick: &Self| {
            let half_life = half_life.unwrap_or(Millis(tick.half_life));
            AverageStep::new(Millis(tick.elapsed), half_life, RulesVersion(tick.rules))
        };
        ticks.iter().map(|tick| (tick, step(tick))).collect()
    }
}

#[derive(Clone, Default, Encode, Decode)]
pub(super) struct Track {
    /// Flavors and resources. Changes refer to them by their place.
    pub flavor_resources: Vec<(String, String)>,
    /// Those at entry 0 give the node as the slice finds it.
    pub changes: Vec<Change>,
}

#[derive(Clone, Encode, Decode)]
pub(super) struct Change {
    pub entries_later: u64,
    pub millis_later: i64,
    pub what: What,
}

#[derive(Clone, Encode, Decode)]
pub(super) enum What {
    /// `None` while the node does not exist. All usage returns to 0.
    Terms(Option<Box<Terms>>),
    /// By the place in the terms' cells.
    Usage(usize, WideAmount),
    /// A pair's area of borrowing in this entry's sample.
    Borrowed(usize, u128),
    History(usize, f64),
}

#[derive(Clone, PartialEq, Encode, Decode)]
pub(super) struct Terms {
    present_weight: PresentWeight,
    pub cells: Vec<CellTerms>,
    weight: f64,
    terms: Vec<ResourceTerms>,
}

/// How much present borrowing counts beside history (rule H4).
#[derive(Clone, Copy, PartialEq, Encode, Decode)]
enum PresentWeight {
    Fixed(f64),
    /// As much as one sample counts, which changes when history is asked for under another half-life.
    OfOneSample {
        interval: i64,
        half_life: i64,
    },
}

#[derive(Clone, PartialEq, Encode, Decode)]
pub(super) struct CellTerms {
    flavor_resource: usize,
    listed: bool,
    /// The quota beyond which usage is borrowed, if any can be.
    borrows_beyond: Option<WideAmount>,
}

#[derive(Clone, PartialEq, Encode, Decode)]
struct ResourceTerms {
    resource: String,
    lendable: f64,
    flavors: Vec<(usize, f64)>,
}

impl Terms {
    pub fn of(
        node: QuotaNodeRef<'_>,
        policy: &SchedulingPolicy,
        mut place_of: impl FnMut(&FlavorResource) -> usize,
    ) -> Self {
        let (tree, formula) = (&node.tree_state.tree, &node.node().formula);
        let cells = tree.cell_ids(node.place.node).map(|id| CellTerms {
            flavor_resource: place_of(tree.flavor_resource_of(id)),
            listed: tree[id].listed,
            borrows_beyond: tree[id].borrows_beyond(),
        });
        let term = |ResourceTerm { resource, lendable, flavors }: &ResourceTerm| ResourceTerms {
            resource: resource.to_string(),
            lendable: *lendable,
            flavors: flavors.to_vec(),
        };
        Self {
            present_weight: match policy.fixed_present_weight {
                Some(weight) => PresentWeight::Fixed(weight),
                None => {
                    PresentWeight::OfOneSample { interval: policy.sampling_interval.0, half_life: policy.half_life.0 }
                }
            },
            cells: cells.collect(),
            weight: formula.weight,
            terms: formula.terms.iter().map(term).collect(),
        }
    }
}

/// A node while its track is played.
pub struct QuotaNodeSeries {
    /// In place of the configured one.
    half_life: Option<Millis>,
    flavor_resources: Vec<FlavorResource>,
    history: Vec<f64>,
    exists: bool,
    cells: Vec<(CellTerms, WideAmount)>,
    formula: ShareFormula,
    blend: Smoothing,
}

pub struct FlavorResourceSeries<'a> {
    pub flavor_resource: &'a FlavorResource,
    pub usage: WideAmount,
    pub borrowing: WideAmount,
    pub history: f64,
}

impl QuotaNodeSeries {
    pub(super) fn new(half_life: Option<Millis>) -> Self {
        let (formula, blend) = (ShareFormula::default(), Smoothing::NO_MEMORY);
        Self {
            half_life,
            flavor_resources: Vec::new(),
            history: Vec::new(),
            exists: false,
            cells: Vec::new(),
            formula,
            blend,
        }
    }

    pub fn exists(&self) -> bool {
        self.exists
    }

    pub fn share(&self) -> Share {
        self.formula.share(self.blend, |place| self.borrowing(place))
    }

    pub fn share_parts(&self) -> ShareParts<'_> {
        self.formula.parts(self.blend, |place| self.borrowing(place))
    }

    /// The pairs that are listed or in use.
    pub fn flavor_resources(&self) -> impl Iterator<Item = FlavorResourceSeries<'_>> {
        self.cells.iter().filter(|(cell, used)| cell.listed || *used > 0).map(|(cell, used)| FlavorResourceSeries {
            flavor_resource: &self.flavor_resources[cell.flavor_resource],
            usage: *used,
            borrowing: cell.borrowed(*used),
            history: self.history[cell.flavor_resource],
        })
    }

    fn borrowing(&self, place: usize) -> Borrowing {
        let (cell, used) = &self.cells[place];
        Borrowing { now: to_float(cell.borrowed(*used)), history: self.history[cell.flavor_resource] }
    }

    /// Plays one slice. `held_until` sees the node before each entry that changes it, with that entry's time, and at the end.
    pub(super) fn play(
        &mut self,
        span: RangeInclusive<Time>,
        ticks: &[(&Tick, AverageStep)],
        track: Track,
        mut held_until: impl FnMut(Time, &Self),
    ) {
        let (start, end) = span.into_inner();
        self.begin(track.flavor_resources);
        let mut ticks = ticks.iter().peekable();
        // A sample first decays every history. Those of the pairs that it found borrowed are then worked out anew.
        let mut last_step = None;
        let mut before_sample = Vec::new();
        let (mut entry, mut time, mut shown) = (0, 0, 0);
        for change in track.changes.into_iter().map(Some).chain([None]) {
            (entry, time) = change
                .as_ref()
                .map_or((u64::MAX, time), |change| (entry + change.entries_later, time + change.millis_later));
            while let Some((tick, step)) = ticks.next_if(|(tick, _)| tick.entry <= entry) {
                held_until(start + Millis(tick.time), self);
                shown = tick.entry;
                last_step = Some(step);
                before_sample.clone_from(&self.history);
                for history in &mut self.history {
                    *history = step.next(*history, 0);
                }
            }
            let Some(Change { what, .. }) = change else { return held_until(end, self) };
            if std::mem::replace(&mut shown, entry) != entry {
                held_until(start + Millis(time), self);
            }
            match what {
                What::Terms(terms) => self.set_terms(terms),
                What::Usage(place, used) => self.cells[place].1 = used,
                What::Borrowed(flavor_resource, area) => {
                    if let Some(step) = last_step {
                        self.history[flavor_resource] = step.next(before_sample[flavor_resource], area);
                    }
                }
                What::History(flavor_resource, history) if self.half_life.is_none() => {
                    self.history[flavor_resource] = history
                }
                What::History(..) => {}
            }
        }
    }

    /// Takes on a slice's list of pairs. Only a refolded history is carried over from the slice before.
    fn begin(&mut self, names: Vec<(String, String)>) {
        let flavor_resource = |(flavor, resource)| FlavorResource {
            flavor: FlavorName::trusted(flavor),
            resource: ResourceName::trusted(resource),
        };
        let earlier = std::mem::replace(&mut self.flavor_resources, names.into_iter().map(flavor_resource).collect());
        let remembered = std::mem::replace(&mut self.history, vec![0.0; self.flavor_resources.len()]);
        for (flavor_resource, history) in earlier.into_iter().zip(remembered).filter(|_| self.half_life.is_some()) {
            match self.flavor_resources.iter().position(|other| *other == flavor_resource) {
                Some(place) => self.history[place] = history,
                None => {
                    self.flavor_resources.push(flavor_resource);
                    self.history.push(history);
                }
            }
        }
        self.set_terms(None);
    }

    fn set_terms(&mut self, terms: Option<Box<Terms>>) {
        (self.exists, self.cells, self.formula) = (terms.is_some(), Vec::new(), ShareFormula::default());
        let Some(Terms { present_weight, cells, weight, terms }) = terms.map(|terms| *terms) else { return };
        let term = |ResourceTerms { resource, lendable, flavors }| ResourceTerm {
            resource: ResourceName::trusted(resource),
            lendable,
            flavors: flavors.into(),
        };
        self.cells = cells.into_iter().map(|cell| (cell, 0)).collect();
        self.formula = ShareFormula { weight, terms: terms.into_iter().map(term).collect() };
        self.blend = match present_weight {
            PresentWeight::Fixed(weight) => Smoothing::new(weight),
            PresentWeight::OfOneSample { interval, half_life } => {
                Smoothing::after(Millis(interval), self.half_life.unwrap_or(Millis(half_life)))
            }
        };
    }
}

impl CellTerms {
    fn borrowed(&self, used: WideAmount) -> WideAmount {
        self.borrows_beyond.map_or(0, |quota| (used - quota).max(0))
    }
}
