//! What an owner reports of the command that it runs under a workload's quota.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::{Time, is_default};

/// Where a workload's command runs, and how it ended. It has no arguments, because those can hold secrets.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommandReport {
    /// The machine that the command runs on.
    pub host: String,
    /// The devices of that machine that the command was given.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(required = false)]
    pub devices: Vec<String>,
    /// The name of the program.
    pub program: String,
    /// The exit status as a shell gives it, once the command has ended.
    #[serde(skip_serializing_if = "is_default")]
    #[schema(maximum = 255)]
    pub exit_status: Option<u8>,
    /// When the command ended, by its machine's clock. The report comes later if the daemon was away.
    #[serde(skip_serializing_if = "is_default")]
    pub ended_at: Option<Time>,
}
