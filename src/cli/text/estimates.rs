//! Estimated starts, and how well they have held.

use super::layout::wrapped;
use crate::{
    api::{Backtest, SubmissionPreview},
    model::{Millis, Phase},
};

/// What would come of a submission.
pub fn preview(SubmissionPreview { already_submitted, workload }: &SubmissionPreview) -> String {
    let outcome = match (workload.phase, workload.withheld.as_ref().or(workload.never_fits.as_ref())) {
        (phase, _) if *already_submitted => format!("was submitted before, and is {phase}"),
        (Phase::Admitted, _) => "would start at once".into(),
        (_, Some(reason)) => format!("would wait: {reason}"),
        (_, None) => "would wait".into(),
    };
    let mut lines = vec![wrapped(&format!("{} {outcome} (dry run)", workload.workload), "")];
    if let Some(estimate) = &workload.estimated_start {
        lines.extend([&estimate.summary].into_iter().chain(&estimate.assumptions).map(|text| wrapped(text, "  ")));
    }
    lines.join("\n")
}

/// The figures of a back-test.
pub fn backtest(report: &Backtest) -> String {
    let sampled = format!(
        "Sampled {} waiting workloads at {} moments: {} had no estimate, {} never started, and {} are judged.",
        report.cases.len(),
        report.moments,
        report.without_estimate,
        report.never_started,
        report.judged
    );
    if report.judged == 0 {
        return sampled;
    }
    let part = |part: usize, whole: usize| format!("{part} of {whole} ({}%)", part * 100 / whole.max(1));
    let errors = |median: Millis, mean: Millis| format!("median {}, mean {}", median.rounded(), mean.rounded());
    [
        sampled,
        format!("True start in the range:    {}", part(report.in_range, report.judged)),
        format!("  in ranges with both ends: {}", part(report.in_closed_range, report.closed)),
        format!("  their median width:       {}", report.median_width.rounded()),
        format!("Error of the estimate:      {}", errors(report.median_error, report.mean_error)),
        format!("Error of the naive guess:   {}", errors(report.naive_median_error, report.naive_mean_error)),
        format!("The estimate was closer:    {}", part(report.closer_than_naive, report.judged)),
    ]
    .join("\n")
}
