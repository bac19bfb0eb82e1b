//! Calls a fairlog daemon over HTTP.
//!
//! - `calls` has [`Client`], with one typed method for each call of the REST API.
//! - `json_api` encodes queries and bodies, joins pages, and reads streams.
//! - `received` holds an answer as it came, and reads it as its type.
//! - `transport` sends a request to the first daemon that answers, and words the failures.
//! - `outbound` sets up connections. Daemons also use it to call each other.

mod calls;
mod json_api;
mod outbound;
mod received;
mod transport;

pub use calls::Client;
pub use outbound::{Certificates, agent, tls_advice, was_not_sent};
pub use received::Received;
pub use transport::{DEFAULT_ADDRESS, Login, Unauthorized, Unavailable};
