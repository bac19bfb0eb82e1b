//! Looking things up: lists and single items, at one moment or along the log.

pub(super) mod applied;
pub(super) mod changes;
pub(super) mod deactivation;
pub(super) mod events;
pub(super) mod namesakes;
pub(super) mod objects;
pub(super) mod offers;
pub(super) mod pools;
pub(super) mod quota;
pub(super) mod search;
pub(super) mod timeline;
pub(super) mod workloads;
