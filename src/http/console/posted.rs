//! Takes a what-if's form as a POST, because its manifests may be too long for an address.
//!
//! A short question is sent on to its address. The manifests of a long one stay in memory, and its address names them.

use std::collections::VecDeque;

use axum::response::{IntoResponse, Redirect, Response};
use parking_lot::Mutex;

use super::{
    WHAT_IF, error_page, render_page,
    view::{PageRequest, Parameters},
};
use crate::http::{
    App,
    extract::{BodyText, MAX_MANIFEST_BYTES, parse_query},
    problem::ApiResult,
};

/// The parameter that names manifests in memory.
pub(super) const PARAMETER: &str = "posted";
/// Proxies take addresses of 8 KiB, and each link of the answer repeats the question.
const MAX_BYTES_IN_ADDRESS: usize = 1000;
/// Past this, the oldest manifests are forgotten.
const MAX_BYTES_KEPT: usize = 32 << 20;

/// The long manifests of the latest what-ifs, each under its hash.
#[derive(Default)]
pub(in crate::http) struct PostedManifests(Mutex<VecDeque<(String, String)>>);

impl PostedManifests {
    /// The manifests of a name, unless they are forgotten.
    pub(super) fn get(&self, name: &str) -> Option<String> {
        self.0.lock().iter().find(|(known, _)| known == name).map(|(_, manifests)| manifests.clone())
    }

    fn keep(&self, manifests: &str) -> String {
        let name = blake3::hash(manifests.as_bytes()).to_string();
        let mut kept = self.0.lock();
        kept.retain(|(known, _)| *known != name);
        let mut bytes: usize = kept.iter().map(|(_, manifests)| manifests.len()).sum();
        while let Some((_, oldest)) = kept.pop_front_if(|_| bytes + manifests.len() > MAX_BYTES_KEPT) {
            bytes -= oldest.len();
        }
        kept.push_back((name.clone(), manifests.into()));
        name
    }
}

/// Answers the form of the page What if.
pub(super) async fn ask_what_if(app: App, body: ApiResult<BodyText<MAX_MANIFEST_BYTES>>) -> Response {
    let allowed = app.visibility().check_unconfined().map_err(Into::into);
    let mut query: Parameters = match allowed.and(body).and_then(|BodyText(form)| parse_query(&form)) {
        Ok(query) => query,
        Err(error) => return error_page(error),
    };
    let Some(manifests) = query.get("manifests").filter(|manifests| manifests.len() > MAX_BYTES_IN_ADDRESS).cloned()
    else {
        let query = serde_urlencoded::to_string(&query).unwrap_or_default();
        return Redirect::to(&format!("{}?{query}", WHAT_IF.route)).into_response();
    };
    query.remove("manifests");
    query.insert(PARAMETER.into(), app.posted_manifests.keep(&manifests));
    // A redirect might reach another daemon of a shared log, which does not have them.
    let request = PageRequest {
        path: WHAT_IF.route.into(),
        path_parameters: Parameters::new(),
        query,
        long_manifests: Some(manifests),
    };
    render_page(WHAT_IF, app, request).await
}
