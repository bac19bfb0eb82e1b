//! Answers about the service itself: its log, its tokens and its errors.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::model::{LogMode, Seq, Time, TokenGrant, parse::Problem};

/// The two ends of a log.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LogView {
    /// Tells this log from every other.
    pub id: Uuid,
    /// Whether fairlog schedules, or only records what Kueue does.
    pub mode: LogMode,
    /// Whether the daemon refuses every write.
    pub read_only: bool,
    /// The time of the first event.
    pub started: Time,
    /// The last event.
    pub seq: Seq,
    /// The time of the last event.
    pub time: Time,
    /// The hash of everything up to the last event.
    pub chain: String,
    /// The time that `now` and `2h ago` count from.
    pub now: Time,
}

/// A named token.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TokenView {
    /// The token's name, and what it allows.
    #[serde(flatten)]
    pub grant: TokenGrant,
    /// When the token was created.
    pub created: Time,
    /// The secret itself. Only the reply to the token's creation has it, because the daemon keeps just a hash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

/// All named tokens.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TokenList {
    /// The tokens, without their secrets.
    pub items: Vec<TokenView>,
}

/// An error, as a problem document of RFC 9457.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ProblemDocument {
    /// Always `about:blank`: the status says what kind of error it is.
    #[serde(rename = "type")]
    pub kind: String,
    /// The name of the HTTP status.
    pub title: String,
    /// The HTTP status.
    pub status: u16,
    /// The cause and the fix.
    pub detail: String,
    /// Each fault of the request, with its place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<Problem>,
}
