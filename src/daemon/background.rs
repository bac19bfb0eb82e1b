//! The threads that keep the projections up to date beside the writer. Each goes on until its channel is closed.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc::{Receiver, RecvTimeoutError},
    time::Duration,
};

use crate::store::{
    Result,
    projections::{Projections, Rebuilder, RestartPointWriter},
    throttle::set_nice,
};

const IDLE_PAUSE: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// Low enough to leave the cores to the writer, and high enough to finish on a busy machine.
const REBUILDER_NICENESS: i32 = 10;

/// Folds new entries even while nobody reads, so that the next query and the next start are quick.
pub(super) fn run_projector(projections: &Projections, stopped: Receiver<()>) {
    let mut restart_point = RestartPointWriter::new(projections);
    repeat("projector", &stopped, || {
        projections.apply_new_entries()?;
        restart_point.step()
    });
}

/// Makes lost files of `cache/` again.
pub(super) fn run_rebuilder(projections: &Projections, stopped: Receiver<()>) {
    set_nice(REBUILDER_NICENESS);
    let mut rebuilder = Rebuilder::new(projections);
    let mut was_rebuilding = false;
    repeat("rebuilder", &stopped, || {
        let events = projections.missing_events();
        match (was_rebuilding, events > 0) {
            (false, true) => tracing::warn!(events, "cache/ is being made again, and reads that need it get 503"),
            (true, false) => tracing::info!("cache/ is whole again"),
            (false, false) | (true, true) => {}
        }
        was_rebuilding = events > 0;
        rebuilder.step()
    });
}

/// Calls `step` again and again, and without a pause while it returns that it has found work.
///
/// A failure, such as having too many files open, may pass. So it is logged once, and the step is tried again.
fn repeat(task: &str, stopped: &Receiver<()>, mut step: impl FnMut() -> Result<bool>) {
    let mut pause = Duration::ZERO;
    let mut is_failing = false;
    while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let result = match catch_unwind(AssertUnwindSafe(&mut step)) {
            Ok(result) => result.map_err(|error| error.to_string()),
            Err(_panic) => Err("fairlog has a bug".into()),
        };
        if let Err(error) = &result
            && !is_failing
        {
            tracing::error!(%error, "the {task} has failed, and will keep trying");
        }
        is_failing = result.is_err();
        pause = match result {
            Ok(true) => Duration::ZERO,
            Ok(false) => IDLE_PAUSE,
            Err(_) => PAUSE_AFTER_FAILURE,
        };
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_task_goes_on_after_a_panic() {
        let (stop, stopped) = mpsc::channel();
        let mut steps = 0;
        repeat("task", &stopped, || {
            steps += 1;
            assert!(steps > 1, "a bug");
            stop.send(()).unwrap();
            Ok(true)
        });
        assert_eq!(steps, 2);
    }
}
