//! What a page's address asks for: the moment, the range and the filters. Links to other addresses are made here too.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use maud::{Markup, html};

use crate::{
    api::{LogPoint, When},
    http::problem::{ApiError, ApiResult},
    model::{Millis, ResourceName, Time},
    render::html::chart::ChartFrame,
    review::{Moment, Review},
    state::{State, to_float},
};

const DEFAULT_RANGE: Millis = Millis::DAY.times(7);
/// The parameters that go along from page to page.
const SHARED_PARAMETERS: [&str; 4] = ["at", "from", "to", "resource"];

/// All that a page is rendered from: the log, and the page's address.
pub(super) struct PageContext<'a> {
    /// The log.
    pub review: &'a Review<'a>,
    /// The path of the address.
    pub path: String,
    path_parameters: BTreeMap<String, String>,
    query: BTreeMap<String, String>,
    /// The moment that the page shows, with the state at that moment.
    pub moment: Moment,
    /// Whether the address names a moment other than the present.
    pub is_past: bool,
    /// The start of the range that the timeline, the charts and the reports cover.
    pub from: LogPoint,
    /// The end of that range.
    pub to: LogPoint,
}

/// Reading the address.
impl<'a> PageContext<'a> {
    /// Finds the moment and the range that the parameters `at`, `from` and `to` name.
    pub fn new(
        review: &'a Review<'a>,
        path: String,
        path_parameters: BTreeMap<String, String>,
        query: BTreeMap<String, String>,
    ) -> ApiResult<Self> {
        let at = parse_parameter::<When>(&query, "at")?.filter(|at| *at != When::Ago(Millis::ZERO));
        let from = parse_parameter(&query, "from")?;
        let to = parse_parameter(&query, "to")?;
        let moment = review.moment(at.as_ref())?;
        let started = review.latest().started();
        if moment.time < started {
            return Err(ApiError::in_field("at", format!("this is before the log, which begins at {started}")));
        }
        let is_past = at.is_some_and(|at| !is_in_future(&at, review.now));
        let (from, to) = resolve_range(review, moment.time, from, to)?;
        Ok(Self { review, path, path_parameters, query, moment, is_past, from, to })
    }

    /// The state at the page's moment.
    pub fn state(&self) -> &State {
        &self.moment.state
    }

    /// The page's moment, as the API's queries take it.
    pub fn at(&self) -> Option<When> {
        self.get("at").ok().flatten()
    }

    /// The page's range, as the `from` and `to` of the API's queries.
    pub fn span(&self) -> (Option<When>, Option<When>) {
        (Some(self.from.time.into()), Some(self.to.time.into()))
    }

    /// The text of a query parameter.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.query.get(key).map(|text| text.trim())
    }

    /// The parsed value of a query parameter.
    pub fn get<T: FromStr<Err: Display>>(&self, key: &str) -> ApiResult<Option<T>> {
        parse_parameter(&self.query, key)
    }

    /// The parsed value of a placeholder in the page's route.
    pub fn path_parameter<T: FromStr<Err: Display>>(&self, key: &str) -> ApiResult<T> {
        parse_parameter(&self.path_parameters, key)?.ok_or_else(ApiError::bug)
    }

    /// The resource that the page is about: the one that the address names, or else the first of [`Self::resources`].
    pub fn resource(&self) -> ApiResult<ResourceName> {
        let chosen = self.get("resource")?.or_else(|| self.resources().into_iter().next());
        Ok(chosen.unwrap_or_else(|| ResourceName::trusted("cpu")))
    }

    /// The resources that have quota at the page's moment or now, the scarcest first.
    pub fn resources(&self) -> Vec<ResourceName> {
        let mut totals = BTreeMap::<&ResourceName, ResourceTotals>::new();
        for node in self.state().nodes().chain(self.review.latest().nodes()) {
            for status in node.flavor_resources() {
                let total = totals.entry(&status.flavor_resource.resource).or_default();
                total.quota += to_float(status.nominal_quota);
                // A Cohort's usage is that of its queues, which must not count twice.
                if node.is_queue() {
                    total.usage += to_float(status.present_usage);
                }
            }
        }
        let mut ranked: Vec<_> = totals.into_iter().map(|(name, total)| (name, total.scarcity(name))).collect();
        ranked.sort_by(|(_, left), (_, right)| right.total_cmp(left));
        ranked.into_iter().map(|(name, _)| name.clone()).collect()
    }

    /// Where a time is in the range, from 0 at its start to 1 at its end.
    pub fn position(&self, time: Time) -> f64 {
        self.chart_frame().position(time)
    }

    /// The frame of the page's charts.
    pub fn chart_frame(&self) -> ChartFrame {
        let marked = self.is_past.then_some(self.moment.time);
        ChartFrame { from: self.from.time, to: self.to.time, marked, is_interactive: true }
    }
}

/// Making links and forms. In `changes`, an empty value removes a parameter.
impl PageContext<'_> {
    /// The address of another page, at the same moment and range.
    pub fn link(&self, path: &str, changes: &[(&str, &dyn Display)]) -> String {
        self.address(path, |key| SHARED_PARAMETERS.contains(&key), changes)
    }

    /// The address of this page with its filters, back at the start of its list.
    pub fn here(&self, changes: &[(&str, &dyn Display)]) -> String {
        self.address(&self.path, |key| key != "continue", changes)
    }

    /// Hidden inputs that make a form carry along every parameter except its own fields.
    pub fn hidden(&self, own_fields: &[&str]) -> Markup {
        let others = self.query.iter().filter(|(key, _)| *key != "continue" && !own_fields.contains(&key.as_str()));
        html! { @for (key, value) in others { input type="hidden" name=(key) value=(value); } }
    }

    fn address(&self, path: &str, is_kept: impl Fn(&str) -> bool, changes: &[(&str, &dyn Display)]) -> String {
        let kept = self.query.iter().filter(|(key, _)| is_kept(key));
        let mut parameters: BTreeMap<&str, String> = kept.map(|(key, value)| (key.as_str(), value.clone())).collect();
        for (key, value) in changes {
            parameters.insert(key, value.to_string());
        }
        parameters.retain(|_, value| !value.is_empty());
        if parameters.is_empty() {
            return path.into();
        }
        // Colons and slashes are allowed in a query, and keep times and names readable.
        let query = serde_urlencoded::to_string(parameters).unwrap_or_default().replace("%3A", ":").replace("%2F", "/");
        format!("{path}?{query}")
    }
}

/// The usage and the quota of one resource, over all flavors and quota nodes.
#[derive(Default)]
struct ResourceTotals {
    usage: f64,
    quota: f64,
}

impl ResourceTotals {
    /// The fraction in use. A device such as a GPU gets 1 on top, because a cluster that has any is about them.
    fn scarcity(&self, resource: &ResourceName) -> f64 {
        let is_device = resource.as_str().contains('/');
        self.usage / self.quota.max(1.0) + f64::from(is_device)
    }
}

fn is_in_future(at: &When, now: Time) -> bool {
    matches!(at, When::Typed(text) if text.parse::<Time>().is_ok_and(|time| time > now))
}

/// The two ends of the range. By default it is the last week, or the week around a moment before that.
fn resolve_range(
    review: &Review<'_>,
    moment: Time,
    from: Option<When>,
    mut to: Option<When>,
) -> ApiResult<(LogPoint, LogPoint)> {
    if from.is_none() && to.is_none() && review.now - moment > DEFAULT_RANGE {
        to = Some(When::from(moment + Millis(DEFAULT_RANGE.0 / 2)));
    }
    let (start, end) = review.span(from.as_ref(), to.as_ref(), Some(DEFAULT_RANGE))?;
    let from = from.unwrap_or(start.time.into());
    let to = to.unwrap_or(end.time.into());
    Ok(review.whole_span(Some(&from), Some(&to))?)
}

fn parse_parameter<T: FromStr<Err: Display>>(values: &BTreeMap<String, String>, key: &str) -> ApiResult<Option<T>> {
    let Some(text) = values.get(key) else { return Ok(None) };
    text.trim().parse().map(Some).map_err(|invalid| ApiError::in_field(key, invalid))
}
