//! Calls a fairlog daemon over HTTP.

mod outbound;

pub use outbound::{agent, tls_advice, was_not_sent};
