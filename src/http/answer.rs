//! The edge at which an answer gets its sentences and becomes JSON.
//!
//! `review` and the daemon leave every sentence empty, so each answer must leave through this file.

use axum::{
    http::header,
    response::{IntoResponse, Response, sse},
};
use serde::Serialize;

use super::problem::ApiError;
use crate::render::AddSentences;

/// The media type of server-sent events.
pub(super) const EVENT_STREAM: &str = "text/event-stream";

/// A typed answer of the API. Turning it into a response adds its sentences.
pub(super) struct Answer<T>(pub T);

impl<T: AddSentences + Serialize> Answer<T> {
    /// The answer with its sentences, as one server-sent event.
    pub fn into_event(self) -> sse::Event {
        // `json_data` would look for line ends in every little piece that the serializer writes.
        sse::Event::default().data(serde_json::to_string(&self.0.with_sentences()).unwrap_or_default())
    }
}

impl<T: AddSentences + Serialize> IntoResponse for Answer<T> {
    fn into_response(self) -> Response {
        // axum's `Json` writes to a buffer that is slow at the many little pieces of a large answer.
        match serde_json::to_vec(&self.0.with_sentences()) {
            Ok(json) => ([(header::CONTENT_TYPE, "application/json")], json).into_response(),
            Err(_) => ApiError::bug().into_response(),
        }
    }
}
