//! All tests, as one program, so that they are linked once.

mod access;
mod api;
mod cli;
mod conformance;
mod console;
mod copies;
mod durability;
mod explain;
mod faults;
mod format;
mod fuzz;
mod history;
mod local_queues;
mod manifests;
mod pools;
mod properties;
mod record;
mod review;
mod run;
mod schedule;
mod scheduling;
mod simulation;
mod support;
mod traces;
mod values;
mod whatif;
