//! The commands that submit and change workloads.

mod cancel;
mod submission;
mod submit;
mod update;

pub use cancel::CancelCommand;
pub use submission::{SubmissionFlags, is_gpu, offer_of};
pub use submit::SubmitCommand;
pub use update::{BoostCommand, CheckpointCommand, FinishCommand, PatchCommand, ReleaseCommand, ResizeCommand};
