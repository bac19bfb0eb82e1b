//! The weighted dominant resource share (rules S3 to S6, H4 and H5).

use smallvec::SmallVec;

use crate::{
    model::{PreemptionStrategy, ResourceName},
    state::history::Smoothing,
};

/// A share, unrounded. The derived order is that of rule S5: floats that are not negative sort as their bits do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share {
    value_bits: u64,
    /// The ratio, which tells two infinite shares apart.
    infinite_ratio_bits: u64,
}

impl Share {
    /// The share of a quota node that neither borrows nor has any history.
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

    /// The share as a number. Borrowing all that can be borrowed gives 1000, at a weight of 1.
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

    /// The share as it is shown (rule S6). The cast saturates, which gives an infinite share its 2^63 − 1.
    pub fn rounded(self) -> i64 {
        self.value().ceil() as i64
    }
}

/// Everything about a quota node's share that follows from manifests alone.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ShareFormula {
    /// The quota node's `fairSharing.weight`.
    pub weight: f64,
    /// One term for each resource of which something can be borrowed, in order of name. A root has none.
    pub terms: SmallVec<[ResourceTerm; 1]>,
}

/// How one resource counts towards a quota node's share.
#[derive(Debug, Clone, PartialEq)]
pub struct ResourceTerm {
    /// The resource that the term is for.
    pub resource: ResourceName,
    /// What the quota node could borrow of the resource, summed over flavors with their weights (rule S2).
    pub lendable: f64,
    /// For each flavor, its offset among the quota node's cells, and its weight.
    pub flavors: SmallVec<[(usize, f64); 1]>,
}

/// A quota node's borrowing in one flavor resource.
#[derive(Debug, Clone, Copy)]
pub struct Borrowing {
    /// What is borrowed at present.
    pub now: f64,
    /// The moving average of what was borrowed.
    pub history: f64,
}

/// A share with what it is made of.
#[derive(Debug, Clone, Copy, Default)]
pub struct ShareParts<'a> {
    /// The whole share.
    pub share: Share,
    /// The resource that sets the share. It is `None` for a share of 0.
    pub dominant_resource: Option<&'a ResourceName>,
    /// What the dominant resource would give if nothing were borrowed now.
    pub from_history: Share,
}

impl ResourceTerm {
    /// Effective borrowing, in thousandths of what could be borrowed (rules S3 and H4).
    fn ratio(&self, smoothing: Smoothing, borrowing: impl Fn(usize) -> Borrowing) -> f64 {
        let mut effective = 0.0;
        for (offset, weight) in &self.flavors {
            let Borrowing { now, history } = borrowing(*offset);
            effective += weight * smoothing.mix(history, now);
        }
        effective * 1000.0 / self.lendable
    }
}

impl ShareFormula {
    /// The share of a quota node. `borrowing` gives its borrowing in the cell at an offset, and `smoothing` says how
    /// much the present counts beside history.
    pub fn share(&self, smoothing: Smoothing, borrowing: impl Fn(usize) -> Borrowing) -> Share {
        let (ratio, _) = self.dominant_term(smoothing, &borrowing);
        Share::new(ratio, self.weight)
    }

    /// The same as [`Self::share`], with what the share is made of.
    pub fn parts(&self, smoothing: Smoothing, borrowing: impl Fn(usize) -> Borrowing) -> ShareParts<'_> {
        let (ratio, term) = self.dominant_term(smoothing, &borrowing);
        let only_history = |offset| Borrowing { now: 0.0, ..borrowing(offset) };
        let history_ratio = term.map_or(0.0, |term| term.ratio(smoothing, only_history));
        ShareParts {
            share: Share::new(ratio, self.weight),
            dominant_resource: term.map(|term| &term.resource),
            from_history: Share::new(history_ratio, self.weight),
        }
    }

    /// The highest ratio, and the first term that has it.
    fn dominant_term(
        &self,
        smoothing: Smoothing,
        borrowing: &impl Fn(usize) -> Borrowing,
    ) -> (f64, Option<&ResourceTerm>) {
        let mut highest = 0.0;
        let mut dominant = None;
        for term in &self.terms {
            let ratio = term.ratio(smoothing, borrowing);
            if ratio > highest {
                highest = ratio;
                dominant = Some(term);
            }
        }
        (highest, dominant)
    }
}

#[cfg(test)]
mod tests {
    use smallvec::smallvec;

    use super::*;

    /// 100 CPUs can be borrowed in cell 0, and 10 GPUs in cells 1 and 2, of which the second counts double.
    fn formula(weight: f64) -> ShareFormula {
        let cpu =
            ResourceTerm { resource: ResourceName::trusted("cpu"), lendable: 100.0, flavors: smallvec![(0, 1.0)] };
        let gpu = ResourceTerm {
            resource: ResourceName::trusted("gpu"),
            lendable: 10.0,
            flavors: smallvec![(1, 1.0), (2, 2.0)],
        };
        ShareFormula { weight, terms: smallvec![cpu, gpu] }
    }

    fn borrowing_now(amounts: [f64; 3]) -> impl Fn(usize) -> Borrowing {
        move |offset| Borrowing { now: amounts[offset], history: 0.0 }
    }

    fn share(weight: f64, amounts: [f64; 3]) -> Share {
        formula(weight).share(Smoothing::NO_MEMORY, borrowing_now(amounts))
    }

    #[test]
    fn s3_the_highest_ratio_dominates_and_the_first_name_wins_a_tie() {
        let formula = formula(1.0);
        let expected = [
            ([0.0, 0.0, 0.0], 0.0, None),
            ([50.0, 1.0, 0.0], 500.0, Some("cpu")),
            ([10.0, 1.0, 1.0], 300.0, Some("gpu")),
            ([10.0, 1.0, 0.0], 100.0, Some("cpu")),
        ];
        for (amounts, share, resource) in expected {
            let parts = formula.parts(Smoothing::NO_MEMORY, borrowing_now(amounts));
            assert_eq!(parts.share.value(), share);
            assert_eq!(parts.dominant_resource.map(ResourceName::as_str), resource);
        }
    }

    #[test]
    fn s4_the_weight_divides_the_share_and_a_weight_of_0_makes_any_borrowing_infinite() {
        assert_eq!(share(4.0, [50.0, 0.0, 0.0]).value(), 125.0);
        assert_eq!(share(0.0, [1.0, 0.0, 0.0]).value(), f64::INFINITY);
        assert_eq!(share(0.0, [0.0; 3]), Share::ZERO);
    }

    #[test]
    fn s5_shares_compare_unrounded_and_infinite_ones_by_their_ratios() {
        assert!(share(1.0, [1.01, 0.0, 0.0]) < share(1.0, [1.02, 0.0, 0.0]));
        assert!(share(0.001, [100.0, 0.0, 0.0]) < share(0.0, [1.0, 0.0, 0.0]));
        assert!(share(0.0, [1.0, 0.0, 0.0]) < share(0.0, [2.0, 0.0, 0.0]));
    }

    #[test]
    fn s6_shares_are_shown_rounded_up() {
        assert_eq!(share(1.0, [1.01, 0.0, 0.0]).rounded(), 11);
        assert_eq!(share(0.0, [1.0, 0.0, 0.0]).rounded(), i64::MAX);
    }

    #[test]
    fn h4_effective_borrowing_mixes_history_with_the_present() {
        let formula = formula(1.0);
        let borrowing = |offset| Borrowing { now: [40.0, 0.0, 0.0][offset], history: [80.0, 0.0, 0.0][offset] };
        let parts = formula.parts(Smoothing::new(0.25), borrowing);
        assert_eq!(parts.share.value(), 700.0);
        assert_eq!(parts.from_history.value(), 600.0);
    }
}
