//! What a page's address says: the moment, the range and the filters.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use maud::{Markup, html};

use crate::{
    api::{LogPoint, When},
    http::problem::{ApiError, ApiResult},
    model::{Millis, ResourceName, Time},
    review::{Moment, Review},
    state::{State, to_float},
};

const DEFAULT_RANGE: Millis = Millis::DAY.times(7);
/// The parameters that go along from page to page.
const SHARED: [&str; 4] = ["at", "from", "to", "resource"];

pub(super) struct View<'a> {
    pub review: &'a Review<'a>,
    pub path: String,
    named: BTreeMap<String, String>,
    query: BTreeMap<String, String>,
    pub moment: Moment,
    pub is_past: bool,
    pub from: LogPoint,
    pub to: LogPoint,
}

impl<'a> View<'a> {
    pub fn new(
        review: &'a Review<'a>,
        path: String,
        named: BTreeMap<String, String>,
        query: BTreeMap<String, String>,
    ) -> ApiResult<Self> {
        let [at, from, to] = ["at", "from", "to"].map(|key| parse::<When>(&query, key));
        let (at, from, to) = (at?.filter(|at| *at != When::Ago(Millis::ZERO)), from?, to?);
        let moment = review.moment(at.as_ref())?;
        let (started, is_future) = (
            review.latest().started(),
            |at: &When| matches!(at, When::Typed(text) if text.parse().ok() > Some(review.now)),
        );
        if moment.time < started {
            return Err(ApiError::in_field("at", format!("this is before the log, which begins at {started}")));
        }
        let at = at.filter(|at| !is_future(at));
        // A moment outside the usual range brings the range to itself.
        let is_far = from.is_none() && review.now - moment.time > DEFAULT_RANGE;
        let to = to.or(is_far.then(|| When::from(moment.time + Millis(DEFAULT_RANGE.0 / 2))));
        let (start, end) = review.span(from.as_ref(), to.as_ref(), Some(DEFAULT_RANGE))?;
        let (from, to) =
            review.whole_span(Some(&from.unwrap_or(start.time.into())), Some(&to.unwrap_or(end.time.into())))?;
        Ok(Self { review, path, named, query, moment, is_past: at.is_some(), from, to })
    }

    pub fn state(&self) -> &State {
        &self.moment.state
    }

    pub fn at(&self) -> Option<When> {
        self.get("at").ok().flatten()
    }

    /// The range as the API's queries take it.
    pub fn span(&self) -> (Option<When>, Option<When>) {
        (Some(self.from.time.into()), Some(self.to.time.into()))
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.query.get(key).map(|text| text.trim())
    }

    pub fn get<T: FromStr<Err: Display>>(&self, key: &str) -> ApiResult<Option<T>> {
        parse(&self.query, key)
    }

    /// A part of the path.
    pub fn named<T: FromStr<Err: Display>>(&self, key: &str) -> ApiResult<T> {
        parse(&self.named, key)?.ok_or_else(ApiError::bug)
    }

    /// The resources that have quota at either end, the scarcest first.
    pub fn resources(&self) -> Vec<ResourceName> {
        let mut pressure = BTreeMap::<&ResourceName, (f64, f64)>::new();
        for node in [self.state(), self.review.latest()].into_iter().flat_map(State::nodes) {
            for cell in node.cells() {
                let (used, quota) =
                    pressure.entry(&node.tree_state.tree.flavor_resource_of(cell).resource).or_default();
                *used += if node.queue().is_some() { to_float(node.tree_state.present[cell]) } else { 0.0 };
                *quota += to_float(node.tree_state.tree[cell].nominal);
            }
        }
        let mut resources: Vec<_> =
            pressure.into_iter().map(|(name, (used, quota))| (name.clone(), used / quota.max(1.0))).collect();
        // Devices are what a cluster that has any is about.
        let rank = |(name, pressure): &(ResourceName, f64)| pressure + f64::from(name.as_str().contains('/'));
        resources.sort_by(|left, right| rank(right).total_cmp(&rank(left)));
        resources.into_iter().map(|(name, _)| name).collect()
    }

    pub fn resource(&self) -> ApiResult<ResourceName> {
        let chosen = self.get("resource")?.or_else(|| self.resources().into_iter().next());
        Ok(chosen.unwrap_or_else(|| ResourceName::trusted("cpu")))
    }

    /// Another page at the same moment and range. An empty value removes a parameter.
    pub fn link(&self, path: &str, changes: &[(&str, &dyn Display)]) -> String {
        self.address(path, |key| SHARED.contains(&key), changes)
    }

    /// This page with its filters.
    pub fn here(&self, changes: &[(&str, &dyn Display)]) -> String {
        self.address(&self.path, |key| key != "continue", changes)
    }

    fn address(&self, path: &str, keeps: impl Fn(&str) -> bool, changes: &[(&str, &dyn Display)]) -> String {
        let kept = self.query.iter().filter(|(key, _)| keeps(key)).map(|(key, value)| (&**key, value.clone()));
        let mut query: BTreeMap<&str, String> =
            kept.chain(changes.iter().map(|(key, value)| (*key, value.to_string()))).collect();
        query.retain(|_, value| !value.is_empty());
        match serde_urlencoded::to_string(query).unwrap_or_default().replace("%3A", ":").replace("%2F", "/") {
            query if query.is_empty() => path.into(),
            query => format!("{path}?{query}"),
        }
    }

    /// The parameters that a form must carry along, but for its own.
    pub fn hidden(&self, own: &[&str]) -> Markup {
        let others = self.query.iter().filter(|(key, _)| *key != "continue" && !own.contains(&key.as_str()));
        html! { @for (key, value) in others { input type="hidden" name=(key) value=(value); } }
    }

    /// Where a time is in the range, from 0 to 1.
    pub fn place(&self, time: Time) -> f64 {
        (time - self.from.time).0 as f64 / (self.to.time - self.from.time).0.max(1) as f64
    }
}

fn parse<T: FromStr<Err: Display>>(values: &BTreeMap<String, String>, key: &str) -> ApiResult<Option<T>> {
    values.get(key).map(|text| text.trim().parse().map_err(|invalid| ApiError::in_field(key, invalid))).transpose()
}
