//! The commands that submit and change workloads.

mod submit;
mod update;

pub use submit::{SubmissionFlags, SubmitCommand};
pub use update::{BoostCommand, CheckpointCommand, FinishCommand, PatchCommand, ReleaseCommand, ResizeCommand};
