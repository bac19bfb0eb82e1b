//! What a page's address asks for: the moment, the range and the filters. Links to other addresses are made here too.

use std::{cell::RefCell, collections::BTreeMap, fmt::Display, str::FromStr};

use jiff::tz::TimeZone;
use maud::{Markup, html};

use super::{parts, time::PageTime};
use crate::{
    api::{LogPoint, When},
    http::problem::{ApiError, ApiResult},
    model::{ResourceName, Time},
    render::html::chart::ChartFrame,
    review::{Moment, Review},
    simulate::Forecasts,
    state::{State, to_float},
};

/// The parameters that go along from page to page.
const SHARED_PARAMETERS: [&str; 5] = ["at", "from", "to", "tz", "resource"];

/// The parameters of a query or of a path.
pub(super) type Parameters = BTreeMap<String, String>;

/// What a reader has asked for.
pub(super) struct PageRequest {
    pub path: String,
    pub path_parameters: Parameters,
    pub query: Parameters,
    /// A what-if's manifests, where the query only names them because they are too long for an address.
    pub long_manifests: Option<String>,
}

/// All that a page is rendered from: the log, and the page's address.
pub(super) struct PageContext<'a> {
    /// The log.
    pub review: &'a Review<'a>,
    /// The latest forecasts of when workloads will start.
    pub forecasts: &'a Forecasts,
    /// The path of the address.
    pub path: String,
    path_parameters: Parameters,
    query: Parameters,
    long_manifests: Option<String>,
    /// The moment that the page shows, with the state at that moment.
    pub moment: Moment,
    at: Option<When>,
    /// Whether the address names a moment other than the present.
    pub is_past: bool,
    /// The start of the range that the timeline, the charts and the reports cover.
    pub from: LogPoint,
    /// The end of that range.
    pub to: LogPoint,
    span: (When, When),
    /// The zone in which times are shown and typed.
    pub zone: TimeZone,
    /// The first error in rendering. It gives the response its status, and is shown beside the field that it is about.
    pub failure: RefCell<Option<ApiError>>,
    /// The CSV that the address asks for in place of the page, once its listing has been drawn.
    pub csv: RefCell<Option<csv::Result<Vec<u8>>>>,
}

/// Reading the address.
impl<'a> PageContext<'a> {
    /// If the moment or the range cannot be read, that is the page's failure, and its frame shows the present.
    pub fn new(review: &'a Review<'a>, forecasts: &'a Forecasts, request: PageRequest) -> ApiResult<Self> {
        let PageRequest { path, path_parameters, query, long_manifests } = request;
        let (time, failure) = match PageTime::read(review, &query) {
            Ok(time) => (time, None),
            Err(error) => (PageTime::read(review, &Parameters::new())?, Some(error)),
        };
        let PageTime { moment, at, span, points: (from, to), zone } = time;
        Ok(Self {
            review,
            forecasts,
            path,
            path_parameters,
            query,
            long_manifests,
            moment,
            is_past: at.is_some(),
            at,
            from,
            to,
            span,
            zone,
            failure: failure.into(),
            csv: RefCell::default(),
        })
    }

    /// Some markup, or the error that stands in for it. A page calls this before it draws the form that may be at fault.
    pub fn attempt(&self, markup: ApiResult<Markup>) -> Markup {
        markup.unwrap_or_else(|error| {
            let shown = parts::failure(&error.detail);
            self.failure.borrow_mut().get_or_insert(error);
            shown
        })
    }

    /// Makes a file the answer, in place of the page.
    pub fn answer_with_csv(&self, csv: csv::Result<Vec<u8>>) {
        self.csv.replace(Some(csv));
    }

    /// The state at the page's moment.
    pub fn state(&self) -> &State {
        &self.moment.state
    }

    /// The page's moment, as the API's queries take it.
    pub fn at(&self) -> Option<When> {
        self.at.clone()
    }

    /// The page's range, as the `from` and `to` of the API's queries.
    pub fn span(&self) -> (Option<When>, Option<When>) {
        (Some(self.span.0.clone()), Some(self.span.1.clone()))
    }

    /// A time in the page's zone, to the second.
    pub fn clock(&self, time: Time) -> String {
        self.zone.to_datetime(time.timestamp()).strftime("%F %T").to_string()
    }

    /// The name of the page's zone.
    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().or(self.text("tz")).unwrap_or("UTC")
    }

    /// The text of a query parameter.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.query.get(key).map(|text| text.trim())
    }

    /// A what-if's manifests, with the spaces at their start.
    pub fn manifests(&self) -> Option<&str> {
        self.long_manifests.as_deref().or(self.query.get("manifests").map(String::as_str))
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
    pub fn chart_frame(&self) -> ChartFrame<'_> {
        let marked = self.is_past.then_some(self.moment.time);
        ChartFrame { from: self.from.time, to: self.to.time, zone: &self.zone, marked, is_interactive: true }
    }
}

/// Making links and forms. In `changes`, an empty value removes a parameter.
impl PageContext<'_> {
    /// The address of another page, at the same moment and range.
    pub fn link(&self, path: &str, changes: &[(&str, &dyn Display)]) -> String {
        self.address(path, |key| SHARED_PARAMETERS.contains(&key), changes)
    }

    /// The address of this page with its filters, back at the start of each list.
    pub fn here(&self, changes: &[(&str, &dyn Display)]) -> String {
        self.address(&self.path, |key| !is_place_in_list(key), changes)
    }

    /// The address of this page, with each list where it is.
    pub fn with_lists(&self, changes: &[(&str, &dyn Display)]) -> String {
        self.address(&self.path, |_| true, changes)
    }

    /// Hidden inputs that make a form carry along every parameter except its own fields, back at the start of each list.
    pub fn hidden(&self, own_fields: &[&str]) -> Markup {
        self.hidden_inputs(|key| !is_place_in_list(key) && !own_fields.contains(&key))
    }

    /// The same, with each list where it is.
    pub fn hidden_with_lists(&self, own_fields: &[&str]) -> Markup {
        self.hidden_inputs(|key| !own_fields.contains(&key))
    }

    /// Hidden inputs for a form that leads to another page.
    pub fn hidden_shared(&self) -> Markup {
        self.hidden_inputs(|key| SHARED_PARAMETERS.contains(&key))
    }

    fn hidden_inputs(&self, is_kept: impl Fn(&str) -> bool) -> Markup {
        let kept = self.query.iter().filter(|(key, _)| is_kept(key));
        html! { @for (key, value) in kept { input type="hidden" name=(key) value=(value); } }
    }

    fn address(&self, path: &str, is_kept: impl Fn(&str) -> bool, changes: &[(&str, &dyn Display)]) -> String {
        // A value that could not be read must not follow the reader to other pages.
        let failure = self.failure.borrow();
        let is_faulty = |key: &str| failure.as_ref().is_some_and(|error| error.fault_in(key).is_some());
        let kept = self.query.iter().filter(|(key, _)| is_kept(key) && !is_faulty(key));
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

fn is_place_in_list(key: &str) -> bool {
    key == "continue" || key.ends_with(".page")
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

/// The parsed value of a parameter. An error names the parameter.
pub(super) fn parse_parameter<T: FromStr<Err: Display>>(values: &Parameters, key: &str) -> ApiResult<Option<T>> {
    let Some(text) = values.get(key) else { return Ok(None) };
    text.trim().parse().map(Some).map_err(|invalid| ApiError::in_field(key, invalid))
}
