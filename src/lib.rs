//! fairlog: a fair-share scheduler for shared clusters that remembers.
//!
//! Modules import only those listed before them. `docs/architecture.md` gives the whole picture.

pub mod cli;
pub mod daemon;
pub mod engine;
pub mod http;
pub mod kube;
pub mod model;
pub mod review;
pub mod scheduler;
pub mod simulate;
pub mod state;
pub mod store;
