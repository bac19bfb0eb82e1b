//! The edge at which an answer gets its sentences and becomes JSON.
//!
//! `review` and the daemon leave every sentence empty, so each answer must leave through this file.

use axum::{
    Json,
    response::{IntoResponse, Response, sse},
};
use serde::Serialize;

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
        Json(self.0.with_sentences()).into_response()
    }
}
