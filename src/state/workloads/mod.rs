//! The live workloads, their life cycle, and the orders in which a queue admits and preempts them.

mod bounded_map;
mod flavor_options;
mod least_requests;
mod lifecycle;
mod line_search;
mod pending_queue;
mod queue_state;
mod table;
mod timers;
mod victim_bounds;
mod workload;

pub use flavor_options::{FlavorMismatch, FlavorOption, FlavorOptions, PodSetOptions, ResourceGroupOptions};
pub use least_requests::{LeastRequest, LeastRequests};
pub use lifecycle::{EventPosition, PhaseChange, Transition, UnsavedWork};
pub use line_search::{LineJudge, SearchLimit};
pub use pending_queue::{ClassHead, LinePosition, PendingQueue, Withheld};
pub use queue_state::{Candidate, QueueState};
pub use table::{IndexEntry, Slot, Workloads};
pub(super) use timers::Timers;
pub use victim_bounds::VictimBound;
pub use workload::{CycleId, Preemptor, QueueOrder, VictimOrder, Workload, WorkloadStatus};
