//! fairlog: a fair-share scheduler for shared clusters that remembers.
//!
//! `docs/architecture.md` gives the order in which the modules import each other, and the whole picture.

#![warn(missing_docs)]

pub mod api;
pub mod cli;
pub mod client;
pub mod daemon;
pub mod engine;
pub mod http;
pub mod kube;
pub mod model;
pub mod pools;
pub mod render;
pub mod review;
pub mod scheduler;
pub mod simulate;
pub mod state;
pub mod store;
