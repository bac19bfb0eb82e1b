//! The sentences in the API's answers, each made from the answer's own data.

mod audit;
mod changes;
mod estimates;
mod events;
mod explain;
mod reasons;
mod steps;
mod verify;

pub use audit::exceptions;
pub use changes::field_change;
pub use events::{event, victim_rule, work_at_risk};
pub use explain::wait_cause;
pub use reasons::never_fits;
pub use steps::candidate_verdict;

use crate::api::{
    Applied, CancelledWorkloads, Diff, Difference, LogView, Manifest, Page, PoolHistory, PoolView, QuotaNodeView,
    Replay, ShareHistory, StateView, SubmissionPreview, UsageReport, WhatIfAnswer, WorkloadView,
};

/// An answer whose sentences can be made from its data.
pub trait AddSentences {
    /// Fills in every sentence of the answer and of its parts.
    fn add_sentences(&mut self);

    /// The same answer with its sentences.
    fn with_sentences(mut self) -> Self
    where
        Self: Sized,
    {
        self.add_sentences();
        self
    }
}

impl<T: AddSentences> AddSentences for Vec<T> {
    fn add_sentences(&mut self) {
        for item in self {
            item.add_sentences();
        }
    }
}

impl<T: AddSentences> AddSentences for Option<T> {
    fn add_sentences(&mut self) {
        if let Some(item) = self {
            item.add_sentences();
        }
    }
}

impl<T: AddSentences> AddSentences for Page<T> {
    fn add_sentences(&mut self) {
        self.items.add_sentences();
        self.gaps.add_sentences();
    }
}

/// Implements the trait for answers that have sentences only in the parts that are named, if any.
macro_rules! sentences_in_parts {
    ($($answer:ty { $($($field:ident).+),* })*) => {$(
        impl AddSentences for $answer {
            fn add_sentences(&mut self) {
                $(self.$($field).+.add_sentences();)*
            }
        }
    )*};
}

sentences_in_parts! {
    Applied { effects }
    CancelledWorkloads { items }
    Difference { logged, replayed }
    LogView {}
    Manifest {}
    PoolHistory {}
    PoolView {}
    Replay { opinion, decision, difference, steps }
    ShareHistory { gaps }
    StateView { usage, workloads, gaps }
    SubmissionPreview { workload }
    UsageReport { gaps }
    WhatIfAnswer { gaps }
}

impl AddSentences for Diff {
    fn add_sentences(&mut self) {
        for object in &mut self.objects {
            object.changes.add_sentences();
        }
        for tally in [&mut self.admitted, &mut self.preempted, &mut self.finished] {
            tally.items.add_sentences();
        }
        self.gaps.add_sentences();
    }
}

impl AddSentences for WorkloadView {
    fn add_sentences(&mut self) {
        self.withheld = self.withheld_because.as_ref().map(reasons::withheld);
        self.never_fits = self.never_fits_because.as_ref().map(reasons::never_fits);
        if let Some(estimate) = &mut self.estimated_start {
            estimate.add_sentences();
        }
    }
}

impl AddSentences for QuotaNodeView {
    fn add_sentences(&mut self) {
        self.inactive = self.inactive_because.as_ref().map(reasons::inactive);
    }
}
