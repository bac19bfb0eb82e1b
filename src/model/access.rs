//! Who may do what.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Millis, NamespaceName, TokenName, keywords};

keywords!(Role {
    /// Asks any question.
    Viewer,
    /// Also submits and ends workloads, within its bounds.
    Submitter,
    Admin,
});

/// What a token allows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenGrant {
    /// The actor of all that it does.
    pub name: TokenName,
    pub role: Role,
    /// Of a submitter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bounds: Option<SubmitterLimits>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubmitterLimits {
    pub namespaces: BTreeSet<NamespaceName>,
    pub max_priority: i32,
    pub max_grace_period: Millis,
}

impl TokenGrant {
    pub const ADMIN: &str = "admin";
    /// Actors that are no named token's.
    pub const RESERVED: [&str; 4] = [Self::ADMIN, "fairlog", "kubernetes", "simulation"];

    pub fn admin() -> Self {
        Self { name: TokenName::trusted(Self::ADMIN), role: Role::Admin, bounds: None }
    }
}
