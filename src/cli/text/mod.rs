//! The API's answers as text for a terminal. Nothing here calls the daemon or prints.

pub mod changes;
pub mod colour;
pub mod estimates;
pub mod events;
pub mod hand_over;
pub mod history;
pub mod layout;
pub mod load;
pub mod objects;
pub mod pools;
pub mod queue;
pub mod quota;
pub mod replay;
pub mod reports;
pub mod simulation;
pub mod workloads;
