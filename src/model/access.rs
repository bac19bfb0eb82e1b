//! What the holder of a token may do.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{DEFAULT_NAMESPACE, Millis, NamespaceName, TokenName, keywords};

keywords! {
    /// What a token may do. A Viewer reads, a Submitter also manages workloads, and an Admin may do everything.
    Role {
        /// Reads the state and its history, and changes nothing.
        Viewer,
        /// Also submits and ends workloads, within the token's bounds.
        Submitter,
        /// May do everything, which includes applying manifests and managing tokens.
        Admin,
    }
}

/// The name of a token, and what the token allows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenGrant {
    /// The token's name, which the log records as the actor of everything that is done with the token.
    pub name: TokenName,
    /// What the token may do.
    pub role: Role,
    /// A Submitter has bounds, a Viewer may have some, and an Admin has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bounds: Option<TokenBounds>,
}

impl TokenGrant {
    /// The name of the built-in administrator's token.
    pub const ADMIN: &str = "admin";
    /// The actors that fairlog itself uses, which no new token may take as its name.
    pub const RESERVED: [&str; 4] = [Self::ADMIN, "fairlog", "kubernetes", "simulation"];

    /// What the built-in administrator's token allows.
    pub fn admin() -> Self {
        Self { name: TokenName::trusted(Self::ADMIN), role: Role::Admin, bounds: None }
    }

    /// The namespace that the token's holder means when naming none: the token's only one, or else `default`.
    pub fn default_namespace(&self) -> &str {
        let namespaces = self.bounds.as_ref().map(|limits| &limits.namespaces).filter(|all| all.len() == 1);
        namespaces.and_then(BTreeSet::first).map_or(DEFAULT_NAMESPACE, NamespaceName::as_str)
    }
}

/// The workloads that a token may see and submit. A Viewer submits none, so its priority and grace period are 0.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenBounds {
    /// The namespaces whose workloads the token may see, and as a Submitter also submit and end.
    pub namespaces: BTreeSet<NamespaceName>,
    /// The highest priority that the token may give a workload.
    pub max_priority: i32,
    /// The longest `gracePeriod` that the token may give a workload.
    pub max_grace_period: Millis,
}
