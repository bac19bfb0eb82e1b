//! Follows why a Workload does not run.

use std::sync::Arc;

use super::WorkloadTracker;
use crate::{
    kube::observation::KueueWorkload,
    model::{Event, Phase, Time},
};

/// How many reasons are logged for one wait.
const MAX_REPORTS: usize = 10;

impl WorkloadTracker {
    pub(super) fn update_withheld(&mut self, observed: &KueueWorkload) {
        let back_off =
            || observed.is_backing_off.then(|| "Kueue waits for a back-off to end before it tries again".into());
        let reason = observed.withheld.clone().or_else(back_off);
        if self.phase == Phase::Pending && self.withheld != reason {
            self.withheld.clone_from(&reason);
            self.add_fact(None, None, Event::WorkloadWithheld { workload: self.key(), reason });
        }
    }

    /// Adds Kueue's reason why the Workload does not run, or that its admission checks have passed.
    pub(super) fn update_wait(&mut self, observed: &KueueWorkload) {
        match (self.phase, &observed.reservation, &observed.wait) {
            (Phase::Pending, None, Some(reason)) if observed.finished.is_none() => self.report_wait(None, reason),
            (Phase::Admitted, Some(reservation), Some(reason)) => {
                // The wait began with the reservation, which matters if that is filled in.
                let began = reservation.time.filter(|_| self.wait_reports.is_empty());
                self.report_wait(began, reason);
            }
            (Phase::Admitted, Some(reservation), None) if self.wait_reports.end() => {
                let event = Event::WaitReported { workload: self.key(), reason: None };
                self.add_fact(reservation.checks_passed, None, event);
            }
            _ => {}
        }
    }

    pub(super) fn report_wait(&mut self, time: Option<Time>, reason: &Arc<str>) {
        if let Some(reason) = self.wait_reports.report(reason) {
            self.add_fact(time, None, Event::WaitReported { workload: self.key(), reason: Some(reason) });
        }
    }
}

/// The reasons that have been logged since a Workload entered its phase.
///
/// Kueue's figures change whenever another Workload starts or ends, so not every message can be logged.
#[derive(Default)]
pub(super) struct WaitReports {
    last: Option<Arc<str>>,
    count: usize,
}

impl WaitReports {
    /// Notes a reason that is in the log already.
    pub fn recall(&mut self, reason: Option<Arc<str>>) {
        self.last = reason;
        self.count += 1;
    }

    /// Returns the text to log, if a reason differs from the last in more than its figures.
    fn report(&mut self, reason: &Arc<str>) -> Option<Arc<str>> {
        let is_repeated = self.last.as_deref().is_some_and(|last| words(last).eq(words(reason)));
        if is_repeated || self.count >= MAX_REPORTS {
            return None;
        }
        self.recall(Some(reason.clone()));
        Some(if self.count < MAX_REPORTS {
            reason.clone()
        } else {
            format!("{reason}; later reasons are not recorded").into()
        })
    }

    /// Whether no reason has been logged.
    fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Ends the wait, and returns whether the log has one.
    fn end(&mut self) -> bool {
        self.last.take().is_some()
    }
}

/// The words of a text that are no quantities.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', '(']).filter(|word| !word.starts_with(|first: char| first.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_figures_are_not_logged_and_nor_is_an_eleventh_reason() {
        let mut reports = WaitReports::default();
        let mut report = |reason: &str| reports.report(&reason.into());
        assert!(report("flavor a100 needs 3 more").is_some());
        assert_eq!(report("flavor a100 needs 500m more"), None);
        let logged: Vec<_> = (0..50).filter_map(|n| report(&format!("flavor h{n} needs 3 more"))).collect();
        assert_eq!(logged.len(), MAX_REPORTS - 1);
        assert!(logged[MAX_REPORTS - 2].ends_with("later reasons are not recorded"));
    }
}
