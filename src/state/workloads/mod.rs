//! The live workloads, their life cycle, and the orders in which a queue admits and preempts them.

mod flavor_options;
mod lifecycle;
mod pending_queue;
mod queue_state;
mod table;
mod timers;
mod workload;

pub use flavor_options::{FlavorMismatch, FlavorOption, FlavorOptions, PodSetOptions, ResourceGroupOptions};
pub use lifecycle::{EventPosition, PhaseChange, Transition, UnsavedWork};
pub use pending_queue::{ClassHead, PendingQueue, Withheld};
pub use queue_state::{Candidate, QueueState, SizeClass};
pub use table::{IndexEntry, Slot, Workloads};
pub(super) use timers::Timers;
pub use workload::{CycleId, QueueOrder, VictimOrder, Workload, WorkloadStatus};
