//! The commands that submit and change workloads.

mod submit;
mod update;

pub use submit::{SubmissionFlags, SubmitCommand};
pub use update::{CheckpointCommand, FinishCommand, PatchCommand, ReleaseCommand, ResizeCommand};
