//! The edge at which an answer gets its sentences and becomes JSON.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use serde::Serialize;

use crate::render::AddSentences;

/// A typed answer of the API. Turning it into a response adds its sentences.
pub(super) struct Answer<T>(pub T);

impl<T: AddSentences + Serialize> IntoResponse for Answer<T> {
    fn into_response(self) -> Response {
        Json(self.0.with_sentences()).into_response()
    }
}
