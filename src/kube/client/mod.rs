//! Access to a cluster's API server: which collections there are, and how to list and watch them.

mod cluster;
mod collection;
mod config;
mod config_map;
mod proxy;
mod watch;

pub use cluster::Cluster;
pub(super) use cluster::{FromApiObject, ListError, describe_error};
pub(super) use collection::{ApiKind, Collection};
pub(super) use watch::{CollectionWatch, WatchUpdate};
