//! One type for each command: its flags, and a `run` method.

pub mod get;
pub mod init;
pub mod load;
pub mod login;
pub mod objects;
pub mod queue;
pub mod review;
pub mod sample;
pub mod serve;
pub mod simulate;
pub mod store;
pub mod tokens;
pub mod workloads;
