//! A daemon's role among the replicas of a shared log.

use std::{fmt, time::Instant};

/// Whether a replica writes the shared log, or only copies it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ReplicaRole {
    /// The replica writes the log.
    Leader,
    /// The replica copies the log. The value is the leader's term and URL, while there is a leader.
    Follower(Option<(i64, String)>),
    /// The replica cannot reach the database.
    CutOff,
}

/// A replica's role, and how fresh its copy of the log is.
#[derive(Debug, Clone)]
pub struct ReplicaStatus {
    /// The replica's role.
    pub role: ReplicaRole,
    /// When the replica last knew that it had the whole log.
    pub up_to_date_at: Instant,
}

impl fmt::Display for ReplicaRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Leader => f.write_str("leads"),
            Self::Follower(Some((term, leader))) => write!(f, "follows {leader}, in term {term}"),
            Self::Follower(None) => f.write_str("waits for a leader"),
            Self::CutOff => f.write_str("is cut off from the database"),
        }
    }
}
