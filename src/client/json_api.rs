//! The kinds of exchange that the REST API has: one JSON answer, pages, a stream, and a download.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Result, anyhow};
use serde::Serialize;
use ureq::http::Method;

use super::{
    received::{PAGE_ITEMS, Received},
    transport::{ApiCall, Transport, Unauthorized, Unavailable},
};
use crate::api::{MAX_LIMIT, Page};

/// Encodes requests and decodes answers, without knowing any particular call.
#[derive(Clone)]
pub(super) struct JsonApi {
    pub transport: Transport,
}

/// The parameters that choose a page.
#[derive(Serialize)]
struct PageQuery {
    limit: usize,
    #[serde(rename = "continue")]
    next: Option<String>,
}

impl JsonApi {
    /// Reads one answer.
    pub fn get<T>(&self, path: &str, query: &impl Serialize) -> Result<Received<T>> {
        self.send(Method::GET, path, query, "")
    }

    /// Sends a text as the body, and reads one answer.
    pub fn send<T>(&self, method: Method, path: &str, query: &impl Serialize, body: &str) -> Result<Received<T>> {
        self.exchange(method, path, &serde_urlencoded::to_string(query)?, body)
    }

    /// Sends a value as the body. No user wrote the one line of its JSON, so errors do not name that line.
    pub fn send_json<T>(&self, method: Method, path: &str, body: &impl Serialize) -> Result<Received<T>> {
        match self.exchange(method, path, "", &serde_json::to_string(body)?) {
            Err(error) if !error.is::<Unavailable>() && !error.is::<Unauthorized>() => {
                Err(anyhow!(error.to_string().replace("line 1: ", "")))
            }
            answer => answer,
        }
    }

    fn exchange<T>(&self, method: Method, path: &str, query: &str, body: &str) -> Result<Received<T>> {
        let answer = self.transport.send(&ApiCall { method, path, query, accept: "application/json", body })?;
        match serde_json::from_reader(BufReader::new(answer.into_reader())) {
            Ok(json) => Ok(Received::new(json)),
            Err(error) => {
                Err(Unavailable(format!("the answer is not whole JSON ({error}); is it a fairlog daemon?")).into())
            }
        }
    }

    /// Reads a list as one page of at most `limit` items.
    pub fn list<T>(&self, path: &str, limit: Option<usize>, query: &impl Serialize) -> Result<Received<Page<T>>> {
        self.join_pages(path, &[PAGE_ITEMS], MAX_LIMIT, limit, query)
    }

    /// Reads page after page, and gives the last with the items of all.
    ///
    /// `fields` name the lists that each page adds to, and `limit` counts the items of the first.
    pub fn join_pages<T>(
        &self,
        path: &str,
        fields: &[&str],
        page_size: usize,
        limit: Option<usize>,
        query: &impl Serialize,
    ) -> Result<Received<T>> {
        let filters = serde_urlencoded::to_string(query)?;
        let mut lists = vec![Vec::new(); fields.len()];
        let mut wanted = limit.unwrap_or(usize::MAX);
        let mut next = None;
        loop {
            let paging = serde_urlencoded::to_string(PageQuery { limit: wanted.min(page_size), next })?;
            let query = if filters.is_empty() { paging } else { format!("{filters}&{paging}") };
            let mut page = self.exchange(Method::GET, path, &query, "")?;
            wanted = wanted.saturating_sub(page.list_mut(fields[0])?.len());
            for (field, list) in fields.iter().zip(&mut lists) {
                list.append(page.list_mut(field)?);
            }
            next = page.common_fields().next;
            if next.is_none() || wanted == 0 {
                for (field, list) in fields.iter().zip(lists) {
                    *page.list_mut(field)? = list;
                }
                return Ok(page);
            }
        }
    }

    /// Reads server-sent events, until the connection ends. The query is already encoded.
    pub fn stream<T>(&self, path: &str, query: &str) -> Result<impl Iterator<Item = Received<T>> + use<T>> {
        let call = ApiCall { method: Method::GET, path, query, accept: "text/event-stream", body: "" };
        let lines = BufReader::new(self.transport.send(&call)?.into_reader()).lines().map_while(io::Result::ok);
        Ok(lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data:")?).ok()).map(Received::new))
    }

    /// Reads an answer of any media type. The query is already encoded.
    pub fn download(&self, path: &str, query: &str) -> Result<impl Read + use<>> {
        let call = ApiCall { method: Method::GET, path, query, accept: "*/*", body: "" };
        Ok(self.transport.send(&call)?.into_reader())
    }
}
