//! Takes Kueue's decisions in the trees that an admin has handed over, and records the rest of the cluster.
//!
//! Kueue still makes a Workload of every job, and starts and stops the job as that Workload's status says. fairlog only
//! writes the status. The log is written first, and the cluster is then made to match it.
//!
//! | question | where it is answered |
//! | --- | --- |
//! | Which trees are handed over, and what do their objects mean to fairlog? | `objects.rs`, `annotations.rs` |
//! | Which Configuration is in force? | `configuration.rs` |
//! | What does a Workload ask for, and may it be admitted at all? | `request.rs`, `pod_defaults.rs`, `limit_ranges.rs` |
//! | Do a victim's pods still run? | `pods.rs` |
//! | **What must be logged, or written to the cluster, for the two to agree?** | `reconcile.rs` |
//! | What exactly is written? | `status.rs`, `kueue_writes.rs`, `events.rs` |
//! | In which order does all that happen? | `controller.rs` |

mod annotations;
mod cache;
mod configuration;
mod controller;
mod events;
mod hand_over;
mod kueue_settings;
mod kueue_writes;
mod leader_lease;
mod limit_ranges;
mod objects;
mod pod_defaults;
mod pods;
mod reconcile;
mod request;
mod status;
mod waits;

pub use controller::{ClusterSettings, Controller};
pub use hand_over::{DaemonLog, Direction, HandOver, PlayedUnder, QueuePatch};
