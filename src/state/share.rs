//! The weighted dominant resource share (rules S3 to S6, H4 and H5).

use smallvec::SmallVec;

use super::Smoothing;
use crate::model::{PreemptionStrategy, ResourceName};

/// A share, unrounded. The derived order is that of rule S5: floats that are not negative sort as their bits do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share {
    value_bits: u64,
    /// The ratio, which tells two infinite shares apart.
    infinite_ratio_bits: u64,
}

impl Share {
    pub const ZERO: Self = Self { value_bits: 0, infinite_ratio_bits: 0 };

    fn new(ratio: f64, weight: f64) -> Self {
        if ratio <= 0.0 {
            Self::ZERO
        } else if weight == 0.0 {
            Self { value_bits: f64::INFINITY.to_bits(), infinite_ratio_bits: ratio.to_bits() }
        } else {
            Self { value_bits: (ratio / weight).to_bits(), infinite_ratio_bits: 0 }
        }
    }

    pub fn value(self) -> f64 {
        f64::from_bits(self.value_bits)
    }

    /// Whether a preemptor's side with this share passes a strategy against the share of a victim's side (rule FP5).
    pub fn passes(self, strategy: PreemptionStrategy, theirs: Self) -> bool {
        match strategy {
            PreemptionStrategy::LessThanOrEqualToFinalShare => self <= theirs,
            PreemptionStrategy::LessThanInitialShare => self < theirs,
        }
    }

    /// This share divided by another, which is infinite if the other is 0 (rule W3).
    pub fn ratio_to(self, other: Self) -> f64 {
        if other == Self::ZERO {
            f64::INFINITY
        } else if self.value().is_infinite() && other.value().is_infinite() {
            f64::from_bits(self.infinite_ratio_bits) / f64::from_bits(other.infinite_ratio_bits)
        } else {
            self.value() / other.value()
        }
    }

    /// For display (rule S6). The cast saturates, which gives an infinite share its 2^63 − 1.
    pub fn rounded(self) -> i64 {
        self.value().ceil() as i64
    }
}

/// Everything about a node's share that follows from manifests alone.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ShareFormula {
    pub weight: f64,
    /// In order of resource, and only those of which something can be lent. A root has none.
    pub terms: SmallVec<[ResourceTerm; 1]>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ResourceTerm {
    pub resource: ResourceName,
    pub lendable: f64,
    /// For each flavor, its place among the node's cells and its weight.
    pub flavors: SmallVec<[(usize, f64); 1]>,
}

/// A node's borrowing in one pair.
#[derive(Debug, Clone, Copy)]
pub struct Borrowing {
    pub now: f64,
    pub history: f64,
}

/// A share with what it is made of.
#[derive(Debug, Clone, Copy, Default)]
pub struct ShareParts<'a> {
    pub share: Share,
    pub dominant_resource: Option<&'a ResourceName>,
    /// What the dominant resource would give if nothing were borrowed now.
    pub from_history: Share,
}

impl ResourceTerm {
    fn ratio(&self, blend: Smoothing, borrowing: impl Fn(usize) -> Borrowing) -> f64 {
        let effective = |(offset, weight): &(usize, f64)| {
            let Borrowing { now, history } = borrowing(*offset);
            weight * blend.mix(history, now)
        };
        self.flavors.iter().map(effective).fold(0.0, |sum, part| sum + part) * 1000.0 / self.lendable
    }
}

impl ShareFormula {
    pub fn share(&self, blend: Smoothing, borrowing: impl Fn(usize) -> Borrowing) -> Share {
        Share::new(self.dominant(blend, &borrowing).0, self.weight)
    }

    pub fn parts(&self, blend: Smoothing, borrowing: impl Fn(usize) -> Borrowing) -> ShareParts<'_> {
        let (ratio, term) = self.dominant(blend, &borrowing);
        let remembered =
            term.map_or(0.0, |term| term.ratio(blend, |offset| Borrowing { now: 0.0, ..borrowing(offset) }));
        ShareParts {
            share: Share::new(ratio, self.weight),
            dominant_resource: term.map(|term| &term.resource),
            from_history: Share::new(remembered, self.weight),
        }
    }

    fn dominant(&self, blend: Smoothing, borrowing: &impl Fn(usize) -> Borrowing) -> (f64, Option<&ResourceTerm>) {
        let ratios = self.terms.iter().map(|term| (term.ratio(blend, borrowing), Some(term)));
        ratios.fold((0.0, None), |best, next| if next.0 > best.0 { next } else { best })
    }
}
