//! The role that each call needs.

use axum::http::Method;

use crate::model::Role;

/// The lowest role that may call a route. A write that is not named here needs the admin's role.
pub(in crate::http) fn required_role(method: &Method, route: &str) -> Role {
    // A what-if is a POST only because of its body.
    let is_read = matches!(*method, Method::GET | Method::HEAD) || route == "/v1/whatif";
    if matches!(route, "/v1/tokens" | "/v1/backup" | "/v1/workloads/{namespace}/{name}/boost") {
        Role::Admin
    } else if is_read {
        Role::Viewer
    } else if route.starts_with("/v1/workloads") {
        Role::Submitter
    } else {
        Role::Admin
    }
}

/// Whether a route's answer is made from the workloads of every namespace, and cannot be given without their names.
pub(super) fn needs_all_namespaces(route: &str) -> bool {
    matches!(route, "/v1/export" | "/v1/whatif" | "/v1/verify")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_and_unknown_writes_are_for_the_admin_only() {
        for (method, route, role) in [
            (Method::GET, "/v1/state", Role::Viewer),
            (Method::POST, "/v1/whatif", Role::Viewer),
            (Method::POST, "/v1/workloads", Role::Submitter),
            (Method::GET, "/v1/tokens", Role::Admin),
            (Method::HEAD, "/v1/backup", Role::Admin),
            (Method::POST, "/v1/something-new", Role::Admin),
        ] {
            assert_eq!(required_role(&method, route), role, "{method} {route}");
        }
    }
}
