//! What happens to a request before and after its handler, whatever its route.

pub(super) mod connections;
pub(super) mod forwarding;
pub(super) mod layers;
pub(super) mod tls;
