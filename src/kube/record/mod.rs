//! Records what Kueue decides, from a live cluster or from saved files.
//!
//! Both recorders hand their observations to a `ClusterTracker`, which compares them with what has been logged and
//! returns the difference as *facts*: events, each with the time and the actor that the cluster gives for it.

mod cluster_tracker;
mod files;
mod live;
mod missed_runs;
mod ordering;
mod owners;
mod past;
mod reader;
mod saved_objects;
mod watched_until;
mod workload_tracker;

pub(super) use cluster_tracker::ClusterTracker;
pub use files::FileRecorder;
pub use live::Recorder;
pub(super) use live::{ClusterUpdate, MAX_BATCH, cluster_title, write_facts};

use crate::{
    engine::ObservedEvents,
    model::{Event, GapCause, Time},
};

/// The fact that events may have been missed between `since` and the moment at which the fact is logged.
fn gap(since: Time, cause: GapCause) -> ObservedEvents {
    ObservedEvents::own(Event::GapRecorded { since, cause })
}
