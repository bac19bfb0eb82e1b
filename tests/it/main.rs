//! All tests, as one program, so that they are linked once.

mod api;
mod cli;
mod conformance;
mod console;
mod durability;
mod explain;
mod format;
mod history;
mod local_queues;
mod manifests;
mod pools;
mod properties;
mod record;
mod review;
mod scheduling;
mod support;
mod traces;
mod values;
mod whatif;
