//! Counts all findings of an audit, and keeps the worst of each kind.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use crate::{
    api::{AuditCheck, Finding, FindingDetails, FindingKind},
    model::{Seq, Time},
    review::Visibility,
};

/// A finding that has only the fields which every kind has.
pub(super) fn finding(kind: FindingKind, span: Range<Time>, seq: Seq) -> Finding {
    Finding {
        kind,
        from: span.start,
        to: span.end,
        summary: String::new(),
        cluster_queue: None,
        workload: None,
        seq,
        count: None,
        cause: None,
        change: None,
        details: FindingDetails::None,
    }
}

/// The findings of one audit.
pub(super) struct Findings {
    /// How many of each kind are kept.
    limit: usize,
    /// A finding about a workload that may not be seen is only counted.
    visibility: Visibility,
    by_kind: BTreeMap<FindingKind, FindingsOfKind>,
}

#[derive(Default)]
struct FindingsOfKind {
    count: usize,
    /// The worst comes first.
    worst: Vec<Finding>,
}

impl Findings {
    /// No findings yet. `limit` of each kind will be kept.
    pub fn new(limit: usize, visibility: Visibility) -> Self {
        Self { limit, visibility, by_kind: BTreeMap::new() }
    }

    /// Counts a finding, and keeps it if it is among the worst of its kind.
    pub fn add(&mut self, finding: Finding) {
        let FindingsOfKind { count, worst } = self.by_kind.entry(finding.kind).or_default();
        *count += 1;
        if finding.workload.as_ref().is_some_and(|key| !self.visibility.sees(key)) {
            return;
        }
        let rank = |finding: &Finding| (Reverse(finding.severity()), finding.seq);
        worst.insert(worst.partition_point(|other| rank(other) <= rank(&finding)), finding);
        worst.truncate(self.limit);
    }

    /// Whether each promise held.
    pub fn checks(&self) -> Vec<AuditCheck> {
        let check = |kind: &FindingKind| {
            let findings = self.by_kind.get(kind).map_or(0, |found| found.count);
            AuditCheck { kind: *kind, promise: String::new(), held: findings == 0, findings }
        };
        FindingKind::ALL.iter().map(check).collect()
    }

    /// The findings that were kept.
    pub fn into_worst(self) -> Vec<Finding> {
        self.by_kind.into_values().flat_map(|found| found.worst).collect()
    }
}
