//! The columns of a listing. Each has a value to search, sort and download, and may have markup to show in its place.

use std::cmp::Ordering;

use maud::{Markup, html};

use super::Listing;
use crate::{
    http::console::{parts, view::PageContext},
    model::{Figure, Millis, Preempted, QueueName, QuotaNodeKey, ResourceName, Seq, Time, WorkloadKey},
    render::{
        html::table::cell_text,
        spreadsheet_text,
        tables::{ColumnKind, ReportTable, cells::optional},
        words::{self, compare_names},
    },
};

/// What a cell holds.
pub(super) enum Value {
    Text(String),
    Number { exact: Option<f64>, shown: String },
    Time(Option<Time>),
}

impl Value {
    pub fn shown(self, view: &PageContext<'_>) -> String {
        match self {
            Self::Text(shown) | Self::Number { shown, .. } => shown,
            Self::Time(time) => optional(time.map(|time| view.clock(time))),
        }
    }

    /// The value as a cell of CSV.
    pub fn exact(self) -> String {
        match self {
            Self::Text(text) => spreadsheet_text(&text),
            Self::Number { exact, .. } => optional(exact),
            Self::Time(time) => optional(time),
        }
    }

    /// A missing value is the lowest.
    pub fn compare(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Text(left), Self::Text(right)) => compare_names(left, right),
            (Self::Number { exact: left, .. }, Self::Number { exact: right, .. }) => {
                left.unwrap_or(f64::NEG_INFINITY).total_cmp(&right.unwrap_or(f64::NEG_INFINITY))
            }
            (Self::Time(left), Self::Time(right)) => left.cmp(right),
            _ => Ordering::Equal,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ColumnStyle {
    Plain,
    Number,
    /// Sentences, which may take several lines.
    Words,
}

/// Gives something for the index of a row.
type ByRow<'a, T> = Box<dyn Fn(usize) -> T + 'a>;

pub(super) struct Column<'a> {
    pub title: String,
    /// The unit of the exact figures, where the title does not say it.
    unit: Option<&'static str>,
    pub style: ColumnStyle,
    /// `None` for a column of buttons or pictures.
    pub value: Option<ByRow<'a, Value>>,
    markup: Option<ByRow<'a, Markup>>,
}

impl Column<'_> {
    pub fn value_of(&self, row: usize) -> Option<Value> {
        self.value.as_ref().map(|value| value(row))
    }

    pub fn csv_title(&self) -> String {
        self.unit.map_or(self.title.clone(), |unit| format!("{} ({unit})", self.title))
    }

    /// On a narrow screen each cell is a line, which the stylesheet begins with `data-title`.
    pub fn cell(&self, view: &PageContext<'_>, row: usize) -> Markup {
        html! {
            td.number[self.style == ColumnStyle::Number].words[self.style == ColumnStyle::Words] data-title=(self.title) {
                @match &self.markup {
                    Some(markup) => (markup(row)),
                    None => (cell_text(&optional(self.value_of(row).map(|value| value.shown(view))))),
                }
            }
        }
    }
}

impl<'a, T> Listing<'a, T> {
    /// Adds a column of names.
    pub fn text<Text: ToString>(self, title: &str, text: impl Fn(&'a T) -> Text + 'a) -> Self {
        self.column(title, None, ColumnStyle::Plain, move |item| Value::Text(text(item).to_string()))
    }

    /// Adds a column of sentences.
    pub fn words(self, title: &str, text: impl Fn(&'a T) -> String + 'a) -> Self {
        self.column(title, None, ColumnStyle::Words, move |item| Value::Text(text(item)))
    }

    /// Adds a column of numbers.
    pub fn number(self, title: &str, number: impl Fn(&'a T) -> Option<f64> + 'a) -> Self {
        self.rounded(title, None, number, |exact| Figure(exact).to_string())
    }

    /// Adds a column of counts.
    pub fn count(self, title: &str, count: impl Fn(&'a T) -> usize + 'a) -> Self {
        self.rounded(title, None, move |item| Some(count(item) as f64), |exact| exact.to_string())
    }

    /// Adds a column of weighted shares, in which the highest value stands for infinity.
    pub fn share(self, title: &str, share: impl Fn(&'a T) -> Option<i64> + 'a) -> Self {
        let exact = move |item| share(item).map(|share| if share == i64::MAX { f64::INFINITY } else { share as f64 });
        self.rounded(title, None, exact, |exact| if exact.is_finite() { exact.to_string() } else { "∞".into() })
    }

    /// Adds a column of the hours of a resource.
    pub fn hours(self, title: &str, resource: &'a ResourceName, hours: impl Fn(&'a T) -> Option<f64> + 'a) -> Self {
        self.rounded(title, None, hours, |exact| words::hours(resource.as_str(), exact))
    }

    /// Adds a column of lengths of time.
    pub fn duration(self, title: &str, length: impl Fn(&'a T) -> Option<Millis> + 'a) -> Self {
        let seconds = move |item| length(item).map(|length| length.0 as f64 / 1000.0);
        self.rounded(title, Some("seconds"), seconds, |seconds| Millis((seconds * 1000.0).round() as i64).rounded())
    }

    /// Adds a column of times.
    pub fn time(self, title: &str, time: impl Fn(&'a T) -> Option<Time> + 'a) -> Self {
        self.column(title, None, ColumnStyle::Plain, move |item| Value::Time(time(item)))
    }

    /// Adds a column of the times of events, each a link to the moment of its event.
    pub fn moment(self, title: &str, event: fn(&'a T) -> (Time, Seq)) -> Self {
        let view = self.view;
        self.time(title, move |item| Some(event(item).0)).shown_as(move |item| {
            let (time, seq) = event(item);
            parts::moment(view, time, &seq)
        })
    }

    /// Adds a column of queues, each a link.
    pub fn queue(self, title: &str, queue: fn(&'a T) -> Option<&'a QueueName>) -> Self {
        let view = self.view;
        self.text(title, move |item| optional(queue(item))).shown_as(move |item| match queue(item) {
            Some(name) => parts::node(view, &QuotaNodeKey::Queue(name.clone())),
            None => html! { "–" },
        })
    }

    /// Adds a column of workloads, each a link to the one that had its name at some event.
    pub fn workload(self, title: &str, named: impl Fn(&'a T) -> (&'a WorkloadKey, Seq) + Copy + 'a) -> Self {
        let view = self.view;
        self.text(title, move |item| named(item).0).shown_as(move |item| {
            let (key, seq) = named(item);
            parts::workload(view, key, seq)
        })
    }

    /// Adds the column of the preemptors of some events. A scheduler's records may not name them.
    pub fn preemptor(self, preemption: fn(&'a T) -> (&'a Preempted, Seq)) -> Self {
        let view = self.view;
        let name = move |item| preemption(item).0.preemptor().map_or("not recorded", WorkloadKey::as_str);
        self.text("Preempted by", name).shown_as(move |item| match preemption(item) {
            (preempted, seq) if preempted.preemptor().is_some() => parts::workload(view, &preempted.by, seq),
            _ => html! { (name(item)) },
        })
    }

    /// Gives the last column other markup than its values.
    pub fn shown_as(mut self, markup: impl Fn(&'a T) -> Markup + 'a) -> Self {
        let items = self.items;
        if let Some(column) = self.columns.last_mut() {
            column.markup = Some(Box::new(move |row| markup(&items[row])));
        }
        self
    }

    /// Adds a column of buttons or pictures, which is not searched, sorted or downloaded.
    pub fn extra(mut self, title: &str, markup: impl Fn(&'a T) -> Markup + 'a) -> Self {
        self.columns.push(Column {
            title: title.into(),
            unit: None,
            style: ColumnStyle::Plain,
            value: None,
            markup: None,
        });
        self.shown_as(markup)
    }

    fn rounded(
        self,
        title: &str,
        unit: Option<&'static str>,
        number: impl Fn(&'a T) -> Option<f64> + 'a,
        shown: impl Fn(f64) -> String + 'a,
    ) -> Self {
        self.column(title, unit, ColumnStyle::Number, move |item| {
            let exact = number(item);
            Value::Number { exact, shown: optional(exact.map(&shown)) }
        })
    }

    fn column(
        mut self,
        title: &str,
        unit: Option<&'static str>,
        style: ColumnStyle,
        value: impl Fn(&'a T) -> Value + 'a,
    ) -> Self {
        let items = self.items;
        let value: ByRow<'a, Value> = Box::new(move |row| value(&items[row]));
        self.columns.push(Column { title: title.into(), unit, style, value: Some(value), markup: None });
        self
    }
}

impl<'a> Listing<'a, Vec<String>> {
    /// The listing of a table that the CLI also prints. The names in its columns of queues and cohorts are links.
    pub fn of_report(view: &'a PageContext<'a>, id: &str, table: &'a ReportTable) -> Self {
        let mut listing = Self::new(view, id, "row", &table.rows);
        for (index, column) in table.columns.iter().enumerate() {
            let title =
                column.resource.as_ref().map_or(column.title.clone(), |name| format!("{name} {}", column.title));
            let cell = move |row: usize| table.rows[row][index].clone();
            let (style, value): (_, ByRow<'a, Value>) = match column.kind {
                ColumnKind::Text => (ColumnStyle::Plain, Box::new(move |row| Value::Text(cell(row)))),
                ColumnKind::Number => (
                    ColumnStyle::Number,
                    Box::new(move |row| {
                        let exact =
                            column.exact.as_ref().map_or_else(|| cell(row).parse().ok(), |exact| exact.figures[row]);
                        Value::Number { exact, shown: cell(row) }
                    }),
                ),
            };
            let kind = [("queue", "ClusterQueue"), ("cohort", "Cohort")]
                .into_iter()
                .find(|(name, _)| title.eq_ignore_ascii_case(name));
            let markup = kind.map(|(_, kind)| -> ByRow<'a, Markup> {
                Box::new(move |row| match format!("{kind}/{}", cell(row)).parse() {
                    Ok(node) => parts::node(view, &node),
                    Err(_) => html! { (cell_text(&cell(row))) },
                })
            });
            let unit = column.exact.as_ref().and_then(|exact| exact.unit);
            listing.columns.push(Column { title, unit, style, value: Some(value), markup });
        }
        listing
    }

    /// Highlights each figure of every `period`-th row that differs from the one above it.
    pub fn marking_differences(mut self, period: usize) -> Self {
        let rows = self.items;
        for (index, column) in
            self.columns.iter_mut().enumerate().filter(|(_, column)| column.style == ColumnStyle::Number)
        {
            column.markup = Some(Box::new(move |row| {
                let differs = row > 0 && (row + 1).is_multiple_of(period) && rows[row][index] != rows[row - 1][index];
                html! { span.differs[differs] { (cell_text(&rows[row][index])) } }
            }));
        }
        self
    }
}
