//! Whether a pending workload could be admitted at all.

use crate::{
    api::NeverFits,
    scheduler::{DecisionTrace, Examination, TraceFocus, TraceStep},
    state::{State, Workload, WorkloadStatus},
};

/// Why a pending workload would not be admitted even if nothing else ran. `None` if it would be.
pub fn never_fits(state: &State, workload: &Workload) -> Option<NeverFits> {
    if workload.status != WorkloadStatus::Waiting {
        return None;
    }
    let queue = match state.queueing(workload) {
        (Some(queue), None) => queue,
        (Some(queue), Some(withheld)) if withheld.is_waiting_for_own_workloads() => queue,
        (_, withheld) => return withheld.map(NeverFits::Withheld),
    };
    // Nearly every workload fits, and a run without a trace is quicker.
    if Examination::new(queue, workload).fits_when_idle(&mut DecisionTrace::default()) {
        return None;
    }
    let mut trace = DecisionTrace::new(TraceFocus::default());
    Examination::new(queue, workload).fits_when_idle(&mut trace);
    let (steps, _) = trace.into_steps();
    // Partial admission tries the fewest pods last. Of that try, the pod sets' own order says most.
    let last_try = steps.iter().rposition(|recorded| matches!(recorded.step, TraceStep::Assigning { .. }));
    let steps = steps.into_iter().skip(last_try.unwrap_or(0)).map(|recorded| recorded.step);
    Some(NeverFits::NoFlavor(steps.take_while(|step| !matches!(step, TraceStep::PodSetMovedFirst { .. })).collect()))
}
