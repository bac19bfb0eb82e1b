//! An answer of the daemon, kept as it came.

use std::marker::PhantomData;

use anyhow::{Context, Result};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    api::{Page, RecordGap},
    model::Seq,
};

/// The field of a [`Page`] that holds its items.
pub(super) const PAGE_ITEMS: &str = "items";

/// The JSON of an answer of the type `T`.
///
/// It is read as a `T` only on demand, so an answer from another version of fairlog can always be passed on whole.
pub struct Received<T> {
    json: Value,
    answer_type: PhantomData<fn() -> T>,
}

/// The fields that many answers have. They can be read even if the rest of an answer cannot.
#[derive(Default, Deserialize)]
pub(super) struct CommonFields {
    seq: Option<Seq>,
    #[serde(default)]
    gaps: Vec<RecordGap>,
    #[serde(rename = "continue")]
    pub next: Option<String>,
}

impl<T> Received<T> {
    /// Takes JSON that is meant to be a `T`.
    pub fn new(json: Value) -> Self {
        Self { json, answer_type: PhantomData }
    }

    /// The answer as it came, with any fields that this version does not know.
    pub fn json(&self) -> &Value {
        &self.json
    }

    /// Reads the answer as its type.
    pub fn parse(&self) -> Result<T>
    where
        T: DeserializeOwned,
    {
        serde_path_to_error::deserialize(&self.json)
            .context("the daemon's answer cannot be read; the daemon may be older or newer than this CLI")
    }

    /// The number of an event, or of the last event that a list takes into account.
    pub fn seq(&self) -> Option<Seq> {
        self.common_fields().seq
    }

    /// Where the record of Kueue that the answer comes from may be incomplete.
    pub fn gaps(&self) -> Vec<RecordGap> {
        self.common_fields().gaps
    }

    pub(super) fn common_fields(&self) -> CommonFields {
        CommonFields::deserialize(&self.json).unwrap_or_default()
    }

    /// The list in a field of the answer.
    pub(super) fn list_mut(&mut self, field: &str) -> Result<&mut Vec<Value>> {
        self.json.get_mut(field).and_then(Value::as_array_mut).context("the daemon's answer is not a list")
    }
}

impl<T> Received<Page<T>> {
    /// Whether the list goes on after these items.
    pub fn has_more(&self) -> bool {
        self.common_fields().next.is_some()
    }

    /// The same page with its items in the opposite order.
    pub fn reversed(mut self) -> Result<Self> {
        self.list_mut(PAGE_ITEMS)?.reverse();
        Ok(self)
    }

    /// Each item as it came.
    pub fn into_items(mut self) -> Result<Vec<Received<T>>> {
        Ok(self.list_mut(PAGE_ITEMS)?.drain(..).map(Received::new).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::EventView;

    #[test]
    fn a_page_of_a_newer_daemon_can_be_followed_even_if_its_items_cannot_be_read() {
        let json = json!({"seq": 7, "time": "2026-01-01T00:00:00Z", "items": [{"type": "Novel"}], "continue": "x"});
        let page = Received::<Page<EventView>>::new(json);
        assert_eq!(page.seq(), Some(Seq(7)));
        assert!(page.has_more());
        assert!(page.parse().unwrap_err().to_string().contains("older or newer"));
    }
}
