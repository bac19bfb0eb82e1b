//! Records what Kueue decides.

mod live;
mod saved;
mod story;
mod tracker;

pub use live::Recorder;
pub use saved::Saved;
